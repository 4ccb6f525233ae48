"""The bitset and the Bloom filter."""

import operator
from pathlib import Path
from random import Random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pyroaring
import pytest

import mapfold
import oracles
from helpers import SMALL_SPLITS, compute_rows, export_bytes, run_job, to_rows, write_file


def read_values(published):
    return published.table()["value"].to_pylist()


def test_bitset_stats_and_bytes_match_java():
    published = run_job("bitset", "3,5,6,9,9")
    expected = {"cardinality": 4, "min": 3, "max": 9, "length": 10, "java_size": 64, "java_hash_code": 1234 ^ 0x268}
    assert published.manifest["stats"] == expected
    assert export_bytes(published, "java") == b"\x68\x02"
    assert export_bytes(run_job("bitset", f"1 {2**27}"), "java") == (2 + 2**2**27).to_bytes(2**24 + 1, "little")


@pytest.mark.parametrize(("max_value", "bitmap_class"), [(2**32 - 1, pyroaring.BitMap), (2**32, pyroaring.BitMap64)])
def test_roaring_export_uses_narrowest_integer_width(max_value, bitmap_class):
    assert list(bitmap_class.deserialize(export_bytes(run_job("bitset", f"7 {max_value}"), "roaring"))) == [
        7,
        max_value,
    ]


def test_dense_set_on_one_line_uses_about_one_bit_per_value():
    values = np.random.default_rng(1).permutation(2_000_000)[:1_200_000]
    published = run_job("bitset", ",".join(map(str, values)), partitions=2)
    assert np.array_equal(published.table()["value"], np.sort(values))
    assert sum(file["bytes"] for file in published.manifest["files"].values()) < 1.1 * 2_000_000 / 8
    probes = np.arange(0, 2_100_000, 997)
    assert np.array_equal(published.contains(probes)["present"], np.isin(probes, values))


@pytest.mark.parametrize("column", [[1, -1, None], [1.0, 2.5, 2.0**60], ["1", "x", ""]])
def test_invalid_parquet_values_are_rejected(column):
    published = run_job("bitset", {"n": column}, "n.parquet", max_rejects=2)
    assert (read_values(published), published.table("rejects")["line"].to_pylist()) == ([1], [2, 3])


@pytest.mark.parametrize(
    ("name", "operation"),
    {"and": operator.and_, "or": operator.or_, "xor": operator.xor, "andnot": operator.sub}.items(),
)
def test_set_operations_match_python_sets(name, operation):
    random = Random(name)
    sets = [{random.choice([0, 2**63]) + random.randrange(500) for _ in range(300)} for _ in "ab"]
    for values in sets:
        run_job("bitset", " ".join(map(str, values)), **SMALL_SPLITS)
    combined = mapfold.combine(name, "bitset@1", "bitset", "c")
    assert read_values(combined) == sorted(operation(*sets))
    assert combined.manifest["stats"]["cardinality"] == len(operation(*sets))
    assert combined.manifest["combined"]["sources"] == ["bitset@1", "bitset@2"]


@pytest.mark.parametrize(("bits", "hashes"), [(100_000_000, 6), (2**20, 3), (2**30 + 1, 9)])
def test_java_scheme_matches_oracle_bits(bits, hashes):
    keys = ["é" * (length % 3) + "k" * length for length in range(1, 200)]
    published = run_job("bloom_filter", "\n".join(keys), classic=True, bits=bits, hashes=hashes)
    assert to_rows(published.table()) == oracles.pack_bits(
        bit for key in keys for bit in oracles.compute_java_bits(key, bits, hashes)
    )
    assert published.contains([*keys[:3], "stranger"])["present"].to_pylist() == [True, True, True, False]


def test_filter_supports_more_than_2_to_the_32_bits():
    keys, bit_count = [f"key {n}" for n in range(100)], 2**35 + 256
    published = run_job("bloom_filter", "\n".join(keys), bits=bit_count)
    assert to_rows(published.table()) == oracles.pack_bits(
        bit for key in keys for bit in oracles.compute_split_block_bits(key, bit_count)
    )
    assert all(published.contains(keys)["present"].to_pylist())


@pytest.mark.parametrize("key_count", [1, 30, 2000, 60_000])
def test_filter_meets_error_rate_without_false_negatives(key_count):
    members, non_members = (
        write_file("in.txt", "".join(f"in {n}\n" for n in range(key_count)) * 2),
        write_file("out.txt", "\n".join(map(str, range(200_000)))),
    )
    published = mapfold.run("bloom_filter", members, split_size="200KB")
    assert np.all(published.contains(file=members)["present"])
    measured_error_rate, stats = np.mean(published.contains(file=non_members)["present"]), published.manifest["stats"]
    assert measured_error_rate == pytest.approx(stats["estimated_error_rate"], abs=0.001)
    assert stats["estimated_error_rate"] <= 0.01
    assert stats["bits"] <= 1.25 * 10.6 * key_count + 256
    assert len(export_bytes(published, "raw")) * 8 == stats["bits"]


def test_filter_key_preserves_whitespace():
    assert to_rows(run_job("bloom_filter", "key\n a \n").contains(["key", " a ", "a"])) == [
        ("key", True),
        (" a ", True),
        ("a", False),
    ]


def test_filter_over_capacity_is_not_published():
    with pytest.raises(mapfold.CheckFailed, match="too full"):
        compute_rows("bloom_filter", "\n".join(map(str, range(5000))), capacity=100)
    assert not len(mapfold.datasets())


def test_filter_union_requires_equal_parameters():
    for key, capacity in (("a", 50), ("b", 50), ("c", 500)):
        run_job("bloom_filter", key, dataset=key, capacity=capacity)
    assert mapfold.combine("or", "a", "b", "both").contains(list("abc"))["present"].to_pylist() == [True, True, False]
    for arguments, message in ((("or", "a", "c"), "not built alike"), (("and", "a", "b"), "`or` alone")):
        with pytest.raises(mapfold.BadCall, match=message):
            mapfold.combine(*arguments, "wrong")


def test_contains_reads_file_with_build_column():
    published = run_job("bloom_filter", "id,email\nann,a@x\n", "c.csv", column="email")
    assert (
        to_rows(published.contains(file="c.csv"))
        == to_rows(published.contains(file=write_file("k.txt", "a@x")))
        == [("a@x", True)]
    )


def test_power_of_two_filter_equals_that_of_arrow():
    keys = [f"key {index}" for index in range(1000)]
    pq.write_table(pa.table({"key": keys}), "k.parquet", bloom_filter_options={"key": {"ndv": 1000, "fpp": 0.01}})
    bitset = b"".join(mapfold.run("bloom_filter", "k.parquet", bits=2**14).stream.export("raw"))
    assert len(bitset) == 2048
    assert bitset in Path("k.parquet").read_bytes()


def test_contains_of_a_few_keys_does_not_load_the_filter(monkeypatch):
    published = run_job("bloom_filter", "".join(f"key{index}\n" for index in range(1000)))
    monkeypatch.delattr("mapfold.query.bitmaps._load_dense")
    keys = [f"key{index}" for index in range(50)]
    assert published.contains(keys)["present"].to_pylist() == [True] * 50
