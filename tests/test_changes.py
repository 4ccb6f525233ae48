"""Loading a dataset's changes into another system, and inputs from Python."""

import json
import shutil

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import mapfold
from helpers import run_job, to_rows, write_file


def test_run_prints_json_and_diff_writes_changes_since_its_version_id(cli):
    outputs = [
        json.loads(cli("run", "file_index", write_file("a.txt", text), "--json").stdout)
        for text in ("a b", "a b", "b b c")
    ]
    assert [(output["version"], output["changed"]) for output in outputs] == [(1, True), (1, False), (2, True)]
    cli("diff", "file_index", "--since", outputs[0]["version_id"], "--table", "words", "--output", "changes.parquet")
    assert to_rows(pq.read_table("changes.parquet")) == [("a", 1, "removed"), ("b", 2, "changed"), ("c", 1, "added")]


def test_empty_version_id_adds_every_row_and_a_stale_one_says_why(home):
    old_id, new = run_job("bitset", "1").version_id, run_job("bitset", "2")
    assert to_rows(new.diff_since("")) == [(2, "added")]
    mapfold.prune("bitset", keep=1)
    with pytest.raises(mapfold.MapfoldError, match=f"{old_id} has been pruned"):
        new.diff_since(old_id)
    shutil.rmtree(home)
    for version_id in (old_id, "bitset@1"):
        with pytest.raises(mapfold.MapfoldError, match=f"{version_id} is unknown"):
            run_job("bitset", "3").diff_since(version_id)


def test_distinct_diff_keeps_a_row_that_a_shared_segment_has():
    write_file("in/a.txt", "a.example/1")
    old, new = (
        mapfold.run("urls_by_domain", write_file("in/b.txt", text).parent)
        for text in ("a.example/1\na.example/2", "a.example/3\na.example/3")
    )
    assert [row[1:] for row in to_rows(old.diff(new, distinct=True))] == [
        ("a.example/2", "removed"),
        ("a.example/3", "added"),
    ]
    assert len(old.diff(new)) == 4


def test_root_keeps_file_names_when_another_directory_is_added():
    paths = [write_file("docs/a/x.txt", "tea"), write_file("docs/b/y.txt", "tea")]
    old, new = (mapfold.run("file_index", paths[:count], root="docs") for count in (1, 2))
    assert to_rows(old.diff(new)) == [("tea", "b/y.txt", 1, "added")]
    with pytest.raises(mapfold.BadCall, match="not under `root`"):
        mapfold.run("file_index", paths, root="docs/a")


def test_tables_and_arrays_are_inputs():
    hotels = pa.table({"id": pa.array(["h"], pa.string_view()), "lat": [1.0], "lon": [2.0]})
    for _ in range(2):
        published = mapfold.run(
            "nearby_landmarks", hotels=hotels, landmarks=duckdb.sql("SELECT 7 AS id, 1.0 AS lat, 2.0 AS lon")
        )
    assert (published.label, to_rows(published.table())) == ("nearby_landmarks@1", [("h", 7, 0)])
    grid = np.ma.array([[1, 5, 3]], mask=[[False, True, False]])
    assert mapfold.run("neighbor_average", grid, steps=0).table()["value"].to_pylist() == [1, None, 3]
