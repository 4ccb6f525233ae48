"""Input listing, decompression and decoding."""

import bz2
import gzip
import os

import pyarrow as pa
import pytest

import mapfold
from helpers import compute_rows, run_job, write_file
from mapfold.inputs import line_boundaries, streams


def list_input_names(inputs):
    return [input_file["name"] for input_file in mapfold.run("file_index", inputs).manifest["inputs"]]


def test_directories_and_globs_resolve_to_relative_names(tmp_path):
    for name in ("a.txt", "sub/b.txt", "sub/x=[1].md", ".hidden", "_SUCCESS", "c.part", ".git/d.txt"):
        write_file(f"in/{name}", "tea")
    (tmp_path / "in/sub/loop").symlink_to("..")
    assert list_input_names("in") == ["a.txt", "sub/b.txt", "sub/x=[1].md"]
    assert list_input_names("in/*/*.txt") == ["sub/b.txt"]
    assert list_input_names("in/sub/x=[1].md") == ["x=[1].md"]
    assert list_input_names(["in/sub/b.txt", "in/a.txt", "in/a.txt"]) == ["a.txt", "sub/b.txt"]
    assert list_input_names(".") == ["in/a.txt", "in/sub/b.txt", "in/sub/x=[1].md"]


def test_non_utf8_file_name_is_escaped():
    write_file(os.fsdecode(b"in/caf\xe9.txt"), "tea")
    assert list_input_names("in") == ["caf\\xe9.txt"]


@pytest.mark.parametrize(
    ("suffix", "compress"),
    [("gz", gzip.compress), ("bz2", bz2.compress), ("zst", lambda data: pa.compress(data, "zstd", asbytes=True))],
)
def test_multi_stream_compressed_file_is_read_and_truncation_rejected(suffix, compress):
    compressed = compress(b"1\n") + compress(b"2\n")
    assert compute_rows("bitset", compressed, f"n.{suffix}") == [(1,), (2,)]
    with pytest.raises(mapfold.BadInput, match=f"n.{suffix}.*truncated or corrupt"):
        run_job("bitset", compressed[:-3], f"n.{suffix}")


@pytest.mark.parametrize(
    ("content", "encoding", "line_number"),
    [(b"a\nb\n\xbe\xc6", "utf-8", 3), (b"a\r\n\xff\xff", "gb18030", 2), ("a".encode("utf-16"), "utf-8", 1)],
)
def test_decode_error_names_line_and_encoding_parameter(content, encoding, line_number):
    with pytest.raises(mapfold.BadInput, match=f"in.txt:{line_number}: .*`encoding`"):
        run_job("file_index", content, encoding=encoding, max_rejects=9, split_size=2)


@pytest.mark.parametrize(("name", "compress"), [("a.txt", bytes), ("a.gz", gzip.compress)])
def test_line_over_length_limit_is_rejected(name, compress, monkeypatch):
    monkeypatch.setattr(line_boundaries, "MAX_LINE_SIZE", 1 << 20)
    with pytest.raises(mapfold.BadInput, match=f"{name}:2: this line is longer"):
        run_job("file_index", compress(b"a\n" + b"b" * 5_000_000), name)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"lowrcase": True}, "Did you mean 'lowercase'"),
        ({"dataset": "../x"}, "dataset"),
        ({"encoding": "rot13"}, "not a text codec"),
        ({"input": ""}, "input"),
        ({"exports": ["raw"]}, "exports"),
        ({"input": "ftp://me:hunter2@localhost/a"}, r"ftp://\*\*\*@localhost.*must not contain credentials"),
    ],
)
def test_invalid_parameter_raises_bad_call(params, message):
    with pytest.raises(mapfold.BadCall, match=message):
        mapfold.run("file_index", **params)


def test_input_can_be_on_any_fsspec_file_system():
    import fsspec

    fsspec.filesystem("memory").pipe({"/books/a.txt": b"tea\nrice\n", "/books/b.md": b"x", "/books/.c.txt": b"x"})
    assert mapfold.run("file_index", "memory://books/*.txt", split_size=4).table()["word"].to_pylist() == [
        "rice",
        "tea",
    ]


def test_dataset_can_be_input_of_another_job():
    run_job("urls_by_domain", "http://a.example/1")
    assert mapfold.run("bloom_filter", "dataset:urls_by_domain@1").contains(["http://a.example/1", "a.example"])[
        "present"
    ].to_pylist() == [True, False]
    run_job("bitset", "1")
    assert mapfold.run("bloom_filter", "dataset:bitset").contains([1, 2])["present"].to_pylist() == [True, False]


def test_file_over_decompression_ratio_limit_is_rejected(monkeypatch):
    monkeypatch.setattr(streams, "UNCHECKED_DECOMPRESSED_SIZE", 1 << 20)
    with pytest.raises(mapfold.BadInput, match="200 times its size"):
        run_job("bitset", gzip.compress(b"1\n" * 5_000_000), "n.gz")
