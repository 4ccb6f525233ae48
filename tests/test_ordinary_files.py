"""Files as other programs write them give the right rows, or an error that names the cause."""

import gzip
import io
import json
import lzma
import os
import uuid
import zipfile
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import mapfold
from helpers import compute_rows, run_job, to_rows, write_file
from mapfold.inputs import listing

NAN = float("nan")
ESRI_HEADER = "ncols 3\nnrows 2\nxllcorner 0\nyllcorner 0\ncellsize 1\n"
SPLIT_SIZES = pytest.mark.parametrize("split_size", [None, 7])


def to_npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def build_zip():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("keys.txt", "tea\n")
    return buffer.getvalue()


def read_matrix(path, **params):
    return np.load(io.BytesIO(b"".join(mapfold.run("neighbor_average", path, steps=0, **params).stream.export("npy"))))


@SPLIT_SIZES
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("g.txt", "7 9 0.25\n8 9 3\n1 2 1e-05\n"),
        ("g.txt", "7 9 2026-01-05 10:00:00\n8 9 2026-01-06 11:30:00\n"),
        ("g.txt", "7 9 {}\n8 9 {'color': 'red', 'weight': 2}\n"),
        ("g.txt", "7 9 # since school\n8 9 #\n% the end\n"),
        ("g.txt", "# FromNodeId\tToNodeId\tSign\n7\t9\t-1\n8\t9\t1\n"),
        ("g.txt", "sender receiver time\n7 9 1500\n8 9 1500\n"),
        ("g.txt", "7 9\n8 9\n1 NA\n2 NA\n"),
        ("g.csv", "7,9,0.5 # close\n8,9,1.5\n"),
        ("g.csv", '"from","to"\n7,9\n8,9\n1,NA\n2,NA\n'),
        ("g.csv", "source,target\n7,9.0\n9,8.0\n3,\n"),
        ("g.tsv", "7\t9\n8\t9\n1\t\\N\n2\t\\N\n"),
        ("g.mtx", "%%MatrixMarket matrix coordinate integer general\n%\n9 9 2\n7 9 4\n8 9 4\n"),
        ("out.g", "% asym positive\n% 2 9 9\n7 9 4 1500\n8 9 4 1501\n"),
        ("part-0.json", '{"source": 7, "target": 9.0}\n{"source": 9, "target": 8.0}\n{"source": 3, "target": null}\n'),
        ("g.parquet", {"source": [7, 9, 3], "target": [9.0, 8.0, None]}),
    ],
)
def test_edge_data_and_comments_are_not_people(name, content, split_size):
    assert compute_rows("common_friends", content, name, split_size=split_size) == [("7", "8", 1, ["9"])]


@pytest.mark.parametrize(
    ("name", "content", "friend"),
    [
        ("g.tsv", "Al Ray\tOld Mill\nBo\tOld Mill\n", "Old Mill"),
        ("g.txt", "Al Ray,Old Mill\nBo,Old Mill\n", "Old Mill"),
        ("g.txt", "Al Ray: Old Mill\nBo: Old Mill\n", "Old Mill"),
        ("g.txt", '"Al Ray" "Pier # 5"\n"Bo" "Pier # 5"\n', "Pier # 5"),
        ("g.csv", 'Al Ray,"Lee, K"\nBo,"Lee, K"\n', "Lee, K"),
        ("g.csv", "user,friends\nAl Ray,\"['Lee, K']\"\nBo,\"['Lee, K']\"\n", "Lee, K"),
        ("g.jsonl", '{"user": "Al Ray", "friends": ["Lee, K"]}\n{"user": "Bo", "friends": ["Lee, K", null]}', "Lee, K"),
        ("g.parquet", {"user": ["Al Ray", "Bo"], "friends": [["Lee, K"], ["Lee, K", None]]}, "Lee, K"),
    ],
)
def test_names_keep_spaces_and_commas(name, content, friend):
    assert compute_rows("common_friends", content, name) == [("Al Ray", "Bo", 1, [friend])]


def test_uniform_numeric_rows_need_layout():
    content = "7 9 50\n8 9 60\n"
    with pytest.raises(mapfold.BadInput, match="`layout`"):
        run_job("common_friends", content)
    assert compute_rows("common_friends", content, layout="edges") == [("7", "8", 1, ["9"])]
    assert len(compute_rows("common_friends", content, layout="adjacency")) == 3
    assert (
        len(compute_rows("common_friends", "7:9,50\n8:9,60\n"))
        == len(compute_rows("common_friends", "7\t9,50\n8\t9,60\n"))
        == 3
    )


def test_rules_apply_beyond_the_head():
    head = "".join(f"a{number}\tb{number}\n" for number in range(5000))
    assert compute_rows("common_friends", head + "x\tz\t0.5\ny\tz\t0.5\n") == [("x", "y", 1, ["z"])]
    with pytest.raises(mapfold.BadInput, match=r"in\.txt:5001: .*`delimiter`"):
        run_job("common_friends", head + "Al Ray\tBo\n")


def test_symmetric_formats_list_both_directions():
    content = "%%MatrixMarket matrix coordinate pattern symmetric\n3 3 2\n2 1\n3 2\n"
    assert compute_rows("common_friends", content, direction="listed_by") == [("1", "3", 1, ["2"])]


@pytest.mark.parametrize(
    ("job", "name", "content", "message"),
    [
        ("bloom_filter", "k.txt", '[\n "tea",\n "rice"\n]\n', "is JSON"),
        ("bloom_filter", "k", build_zip(), "ZIP archive"),
        ("urls_by_domain", "sitemap.gz", gzip.compress(b'<?xml version="1.0"?>\n<urlset/>\n'), "is XML"),
        ("bitset", "n.txt", b"\x89PNG\r\n\x1a\n\0", "image"),
        ("common_friends", "g.net", "*Vertices 2\n1 a\n2 b\n", "Pajek"),
        ("common_friends", "out.g", "% bip unweighted\n1 1\n", "bipartite"),
        ("common_friends", "g.mtx", "%%MatrixMarket matrix coordinate pattern general\n2 3 1\n1 1\n", "bipartite"),
        ("common_friends", "g.txt", "u v w\n1 2 5\n2 3 5\n", "`header`"),
        ("neighbor_average", "m.txt", "10 70 1\n20 70 2\n10 60 3\n20 60 4\n", "XYZ"),
        ("neighbor_average", "m.csv", "X,Y,Elevation\n10,70,1\n", "XYZ"),
        ("neighbor_average", "m.mtx", "%%MatrixMarket matrix array real general\n1 1\n5\n", "Matrix Market"),
        ("neighbor_average", "m.asc", ESRI_HEADER + "1 2 3 4 5\n", "has 5 cells"),
        ("neighbor_average", "m.txt", "1 -3.40282e+38\n", "`nodata`"),
        ("neighbor_average", "m.npy", to_npy(np.array([[1, np.finfo(float).min]])), "`nodata`"),
        ("bitset", "n.gz", b"", "truncated or corrupt"),
        ("bitset", "n.txt", "tea\nrice\n", "Every record is bad"),
    ],
)
def test_unreadable_file_is_refused_whatever_max_rejects_is(job, name, content, message):
    with pytest.raises(mapfold.BadInput, match=message):
        run_job(job, content, name, max_rejects=100)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("n.gz", gzip.compress(b"1\n5\n") + bytes(500)),
        ("n.dat", lzma.compress(b"1\n5\n")),
        ("000000_0", {"id": [1, 5]}),
        ("n.parquet", {"id": [Decimal("1.00"), Decimal("5.00")]}),
        ("n.parquet", {"id": pa.array(np.array([1, 5], np.float16))}),
        ("n.csv", "id,name\n1.0,a\n5.0,b\n"),
        ("n.txt", "001,005\n"),
    ],
)
def test_integers_are_read_from_any_container(name, content):
    assert compute_rows("bitset", content, name) == [(1,), (5,)]


@SPLIT_SIZES
@pytest.mark.parametrize(
    ("name", "content", "bad_text"),
    [
        ("n.txt", "5\n1,234,007\n", "1,234,007"),
        ("n.csv", "5\n12,045\n", "12,045"),
        ("n.txt", "5\n1 001\n", "1 001"),
        ("n.csv", "name,value\nx,5\nTotal,9\n,\n", "Total,9"),
    ],
)
def test_grouped_digits_and_totals_are_one_bad_record(name, content, bad_text, split_size):
    published = run_job("bitset", content, name, max_rejects=1, split_size=split_size)
    assert (to_rows(published.table()), published.table("rejects")["text"].to_pylist()) == ([(5,)], [bad_text])
    assert published.manifest["counters"]["records_read"] == 2


@SPLIT_SIZES
@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("m.csv", "a,b\n1,2\n,\n\n3,4\n,\n", [[1, 2], [NAN, NAN], [3, 4]]),
        ("m.csv", 'a\n1\n""\n3\n', [[1], [NAN], [3]]),
        ("m.asc", ESRI_HEADER + "1\n2 3 4 -9999\n6\n", [[1, 2, 3], [4, NAN, 6]]),
        ("m.asc", ESRI_HEADER + "nodata_value 2\n1 2 3 4 -9999 6\n", [[1, NAN, 3], [4, -9999, 6]]),
        ("m.parquet", {"a": [Decimal("1.5"), None], "b": pa.array(np.array([2, 4], np.float16))}, [[1.5, 2], [NAN, 4]]),
    ],
)
def test_grid_keeps_cell_positions(name, content, expected, split_size):
    np.testing.assert_array_equal(read_matrix(write_file(name, content), split_size=split_size), expected)


@pytest.mark.parametrize("nodata", [-9999.9, -3.4028235e38])
def test_nodata_matches_float32_cells(nodata):
    path = write_file("m.npy", to_npy(np.array([[1, nodata]], np.float32)))
    np.testing.assert_array_equal(read_matrix(path, nodata=nodata), [[1, NAN]])


@SPLIT_SIZES
def test_matrix_files_stack_in_natural_order(split_size):
    for name, content in {
        "b10.txt": "5 6\n",
        "b2.txt": "3 4\n",
        "b1.npy": to_npy(np.array([1, 2])),
        "b11.txt": "7 8\n",
    }.items():
        write_file(f"in/{name}", content)
    assert read_matrix("in", split_size=split_size).tolist() == [[1, 2], [3, 4], [5, 6], [7, 8]]


def test_all_text_columns_are_indexed_and_json_ids_stay_as_typed():
    content = '{"_id": 1.10, "text": "b", "title": "a"}\n{"_id": 1.1, "text": "c"}\n'
    assert compute_rows("document_index", content, "c.json") == [("a", "1.10", 1), ("b", "1.10", 1), ("c", "1.1", 1)]
    rows = compute_rows("document_index", "id,x,y,z\n1,a,b,c\n", "d.csv", text_column=["x", "z"])
    assert rows == [("a", "1", 1), ("c", "1", 1)]


def test_uuid_is_canonical_text():
    key = uuid.UUID(int=0xABCDEF << 70)
    rows = compute_rows("document_index", {"id": pa.array([key.bytes], pa.uuid()), "text": ["tea"]}, "d.parquet")
    assert rows == [("tea", str(key), 1)]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("u.txt", "# seeds\na.example\n  # down\nb.example\n"),
        ("u.csv", "1,a.example\n2,b.example\n"),
        ("u.txt", "1,a.example\n2,b.example\n"),
        ("u.tsv", "a.example\t0.5\nb.example\t0.25\n"),
        ("u.csv", "Rank,Host\n1,a.example\n2,b.example\n"),
    ],
)
def test_url_list_column_is_detected(name, content):
    assert compute_rows("urls_by_domain", content, name) == [("a.example",) * 2, ("b.example",) * 2]


def test_each_file_uses_its_own_columns_and_summary_names_them():
    hotels = write_file("h.csv", "name,Code,North,East\nInn,h,10,20\n")
    landmarks = write_file("l.csv", "NAME,OBJECTID,LAT,LON\nCafe,1,10,20\nCafe,2,10,20\n")
    columns = {"lat_column": ["North", "lat"], "lon_column": ["East", "lon"]}
    published = mapfold.run("nearby_landmarks", hotels=hotels, landmarks=landmarks, **columns)
    assert to_rows(published.table()) == [("Inn", "1", 0), ("Inn", "2", 0)]
    assert "with a header; id from OBJECTID, lat from LAT, lon from LON; unused: NAME" in repr(published)


def test_partition_directory_gives_a_column():
    write_file("in/type=hotel/0.csv", "id,lat,lon\nh,10,20\n")
    write_file("in/type=landmark/0.parquet", {"id": ["m"], "lat": [10], "lon": [20]})
    assert to_rows(mapfold.run("nearby_landmarks", "in").table()) == [("h", "m", 0)]


def test_writer_metadata_and_excluded_files_are_skipped_and_counted():
    skipped_names = ["_temporary/0/x", "_metadata", "_committed_1", "_started_1", "x._COPYING_", "build/x", "a/x.pdf"]
    for name in [*skipped_names, "__init__.py", "a/keep.pdf"]:
        write_file(f"in/{name}", "tea")
    published = mapfold.run("file_index", "in", exclude=["build/", "*.pdf", "!keep.pdf"])
    assert published.table()["file"].to_pylist() == ["__init__.py", "a/keep.pdf"]
    assert "7 files or directories skipped" in repr(published)


@pytest.mark.parametrize(("marker", "name"), [("_delta_log/0.json", "Delta"), ("metadata/v1.metadata.json", "Iceberg")])
def test_table_format_directory_is_refused(marker, name):
    write_file(f"t/{marker}", json.dumps({}))
    path = write_file("t/data/0.parquet", {"id": [1]})
    for location in ("t", "t/data/*.parquet"):
        with pytest.raises(mapfold.BadInput, match=name):
            mapfold.run("bitset", location)
    assert to_rows(mapfold.run("bitset", path).table()) == [(1,)]


@pytest.mark.parametrize("location", ["in", "in/*/*.txt", "in/**/*.txt"])
def test_unlistable_directory_and_broken_link_fail(location, monkeypatch, tmp_path):
    write_file("in/a/1.txt", "1")
    (tmp_path / "in/link").symlink_to("gone")
    with pytest.raises(mapfold.BadInput, match="link is a broken link"):
        mapfold.run("bitset", location)
    (tmp_path / "in/link").unlink()
    original_list_entries = listing.list_entries

    def deny_listing(path):
        if path.endswith("/a"):
            raise PermissionError(13, "Permission denied", path)
        return original_list_entries(path)

    monkeypatch.setattr(listing, "list_entries", deny_listing)
    with pytest.raises(mapfold.BadInput, match="in/a cannot be read"):
        mapfold.run("bitset", location)


def test_undecodable_file_names_stay_distinct():
    for name in (b"in/\xe9", b"in/\xe8"):
        write_file(os.fsdecode(name), "tea")
    assert mapfold.run("file_index", "in").table()["file"].to_pylist() == ["\\xe8", "\\xe9"]


@SPLIT_SIZES
def test_undecodable_files_are_counted_and_leave_no_rows(split_size):
    for name, content in {"a": "tea", "b": b"rice\n" * 9 + b"caf\xe9", "c": b"\0"}.items():
        write_file(f"in/{name}", content)
    with pytest.raises(mapfold.BadInput, match=r"(?s)2 files .*b:10: .*c:1: .*`exclude`"):
        mapfold.run("positional_index", "in", split_size=split_size)
    assert to_rows(mapfold.run("positional_index", "in", split_size=split_size, max_rejects=2).table()) == [
        ("tea", "a", 1, 0)
    ]


def test_empty_input_and_other_job_need_force():
    run_job("bitset", "1", dataset="d")
    for job, content in (("bitset", ""), ("file_index", "tea")):
        with pytest.raises(mapfold.MapfoldError, match="`force`"):
            run_job(job, content, dataset="d")
    assert run_job("file_index", "tea", dataset="d", force=True).label == "d@2"


def test_stop_word_of_several_tokens_is_removed_only_as_a_sequence():
    stop_words = write_file("stop.txt", "Don't\n我们\nthe\n")
    rows = compute_rows("positional_index", "DON'T go, Don\nt the 我 x 我们", stopwords=stop_words)
    assert [(word, line, position) for word, _, line, position in rows] == [
        ("Don", 1, 3),
        ("go", 1, 2),
        ("t", 2, 0),
        ("x", 2, 3),
        ("我", 2, 2),
    ]


@pytest.mark.parametrize(
    ("name", "template", "message"),
    [
        ("g.sif", "a{0} pp b{0}", "Field 2 resembles a label"),
        ("g.txt", "a{0} -> b{0}", "Field 2 resembles a label"),
        ("g.col", "e {0} {0}1", "`layout`"),
        ("routes.dat", "X{0},{0},A{0},B{0},,0,CR{0}", "resembles a label"),
        ("g.txt", "{0}|{0}1|-1", "bars, brackets"),
        ("g.txt", "({0}, {0}1)", "bars, brackets"),
        ("g.txt", "{0}: [{0}1, 5]", "bars, brackets"),
        ("g.txt", "0 1 0 1 1 0", "adjacency matrix"),
        ("g.graph", "{0} {0}1", "METIS"),
    ],
)
def test_graph_in_another_syntax_is_refused(name, template, message):
    with pytest.raises(mapfold.BadInput, match=message):
        run_job("common_friends", "\n".join(map(template.format, range(2, 14))), name)


def test_line_of_counts_does_not_hide_the_weights():
    with pytest.raises(mapfold.BadInput, match="`layout`"):
        run_job("common_friends", "12 12\n" + "".join(f"{person} {person + 1} 50\n" for person in range(12)))


@pytest.mark.parametrize(
    ("job", "name", "content", "expected"),
    [
        ("common_friends", "g.txt", "A C 1.0\nB C 2.0\nD E", [("A", "B", 1, ["C"])]),
        ("common_friends", "g.txt", "# person friend ...\nC A B\n", [("A", "B", 1, ["C"])]),
        ("bitset", "n.csv", "order_id,n\n1001,5\n", [(1001,)]),
        ("neighbor_average", "m.csv", "Year,Jan\n2001,1\n2002,5\n", [(0, 0, 5), (1, 0, 1)]),
        (
            "nearby_landmarks",
            "stops.txt",
            "type,stop_id,stop_lat,stop_lon\nhotel,a,1,2\nlandmark,b,1,2\n",
            [("a", "b", 0)],
        ),
    ],
)
def test_header_or_comment_selects_the_right_fields(job, name, content, expected):
    assert compute_rows(job, content, name) == expected


def test_tab_separated_header_is_not_a_record():
    assert to_rows(run_job("bloom_filter", "key\tcount\ntea\t1\n", "k.tsv").contains(["tea"])) == [("tea", True)]
    with pytest.raises(mapfold.BadInput, match="`header`"):
        run_job("document_index", "review_id\tremarks\n1\ttea\n2\trice\n")


def test_parquet_batches_are_bounded_when_long_values_repeat():
    pq.write_table(pa.table({"key": ["a"] * 100 + ["b" * 10_000] * 2000}), "k.parquet")
    assert mapfold.run("bloom_filter", "k.parquet", split_size="1MB").manifest["counters"]["splits"] >= 20
