"""Behaviour common to all jobs."""

import gzip
from pathlib import Path

import duckdb
import pyarrow.parquet as pq
import pytest

import mapfold
from cases import JOBS, build_case
from conftest import ROOT
from helpers import SMALL_SPLITS, compute_rows, export_bytes, run_job, to_rows, write_file
from mapfold.catalog import merge
from mapfold.engine import reduce
from mapfold.query import diff
from mapfold.shuffle import map_output, packed_reader, packed_table

pytestmark = pytest.mark.parametrize("job", [*JOBS, "sums"])


@pytest.fixture(autouse=True)
def sums_pipeline(home):
    write_file(home / "mapfold.toml", f'[pipelines.sums]\njob = "{ROOT}/tests/sums_job/sums.py"')


@pytest.mark.parametrize("seed", range(2))
def test_result_matches_oracle_for_any_split_size(job, seed):
    case = build_case(job, seed)
    single_split_rows = compute_rows(job, case.text, **case.params)
    assert single_split_rows == case.expected
    assert (
        compute_rows(job, case.text, dataset="cut", workers=1 + seed, memory="64MB", **SMALL_SPLITS, **case.params)
        == single_split_rows
    )


def test_partition_can_span_row_groups_windows_and_chunks(job, monkeypatch):
    monkeypatch.setattr(map_output, "MAX_ROW_GROUP_SIZE", 200)
    monkeypatch.setattr(packed_reader, "MAX_WINDOW_SIZE", 100)
    monkeypatch.setattr(packed_table, "MAX_CHUNK_SIZE", 150)
    case = build_case(job)
    assert compute_rows(job, case.text, partitions=3, **case.params) == case.expected


@pytest.mark.parametrize("content", ["", "\n \r\n"])
def test_empty_input_produces_empty_result_with_schema(job, content):
    case = build_case(job)
    empty, non_empty = run_job(job, content, partitions=2), run_job(job, case.text, **case.params)
    assert (len(empty.table()), empty.table().schema) == (0, non_empty.table().schema)
    assert all(
        isinstance(export_bytes(empty, output_format), bytes)
        for output_format in ["csv", "jsonl", "parquet", *empty.exporter.job_formats]
        if output_format != "geotiff"  # TIFF has no empty image
    )
    empty.report("empty.html")
    assert ("0</b>keys read" if job == "bloom_filter" else "The result is empty") in Path("empty.html").read_text()


def test_rejected_records_are_counted_and_stored(job):
    case = build_case(job)
    bad_file = (
        write_file("in/z.txt", "\0")
        if case.bad_line is None
        else write_file("in/in.txt", f"{case.text}\n{case.bad_line}\n")
    )
    write_file("in/a.txt", case.text if case.bad_line is None else "")
    bad_line_number = 1 if case.bad_line is None else len(case.lines) + 2
    with pytest.raises(mapfold.BadInput, match=f"(?s){bad_file.name}:{bad_line_number}: .*max_rejects"):
        mapfold.run(job, "in", **SMALL_SPLITS, **case.params)
    assert not len(mapfold.datasets())
    published = mapfold.run(job, "in", max_rejects=1, **SMALL_SPLITS, **case.params)
    counters = published.manifest["counters"]
    assert (counters["records_read"], counters["records_used"]) == (case.record_count + 1, case.record_count)
    assert [(file, line_number, text) for file, line_number, _, text in to_rows(published.table("rejects"))] == [
        (bad_file.name, bad_line_number, case.bad_line or "")
    ]


def test_bom_crlf_utf16_and_gzip_inputs_produce_same_result(job):
    case = build_case(job)
    crlf_text = case.text.replace("\n", "\r\n")
    assert compute_rows(job, "\ufeff" + crlf_text, **SMALL_SPLITS, **case.params) == case.expected
    assert compute_rows(job, crlf_text.encode("utf-16"), encoding="utf-16", **case.params) == case.expected
    gzip_rows = compute_rows(job, gzip.compress(case.text.encode()), "in.txt.gz", **case.params)
    assert [tuple("in.txt" if value == "in.txt.gz" else value for value in row) for row in gzip_rows] == case.expected


def test_output_files_are_sorted_standard_parquet(job, home):
    case = build_case(job)
    published = run_job(job, case.text, exports=["csv"], **SMALL_SPLITS, **case.params)
    for name, table in published.manifest["tables"].items():
        assert duckdb.execute("SELECT count(*) FROM read_parquet(?)", [f"{published.path}/{name}/*"]).fetchall() == [
            (table["rows"],)
        ]
        for file in table["files"]:
            keys = to_rows(pq.read_table(published.path / file, columns=table["key"]))
            assert keys == sorted(keys)
    assert (published.path / "exports/result.csv").read_bytes() == export_bytes(published, "csv")
    assert published.query("SELECT count(*) AS n FROM result")["n"].to_pylist() == [len(case.expected)]
    assert published.verify() == []
    assert list((home / "work/runs").iterdir()) == []


def test_rerun_reuses_splits_of_failed_run_and_skips_unchanged_input(job, monkeypatch):
    case = build_case(job)
    with monkeypatch.context() as patch:
        patch.setattr(reduce, "Partition", None)
        with pytest.raises(TypeError):
            run_job(job, case.text, **SMALL_SPLITS, **case.params)
    published = run_job(job, case.text, **SMALL_SPLITS, **case.params)
    assert to_rows(published.table()) == case.expected
    assert published.manifest["counters"]["splits_reused"] == published.manifest["counters"]["splits"] > 1
    assert run_job(job, case.text, **case.params).label == f"{job}@1"


@pytest.mark.parametrize("key_range_size", [2000, diff.KEY_RANGE_SIZE])
def test_diff_lists_added_removed_and_changed_rows(job, key_range_size, monkeypatch):
    monkeypatch.setattr(diff, "KEY_RANGE_SIZE", key_range_size)
    monkeypatch.setattr(merge, "BUFFER_SIZE", key_range_size)
    old, new = (
        run_job(job, case.text, **SMALL_SPLITS, **case.params) for case in (build_case(job, 0), build_case(job, 1))
    )
    if job == "bloom_filter":
        with pytest.raises(mapfold.BadCall, match="does not keep its keys"):
            old.diff(new)
        return
    key_column_count = len(old.job_queries.get_identity_columns(old.version))
    old_rows, new_rows = (
        {row[:key_column_count]: row for row in to_rows(published.table())} for published in (old, new)
    )
    expected = [(*row, "removed") for key, row in old_rows.items() if key not in new_rows]
    expected += [
        (*row, "changed" if key in old_rows else "added") for key, row in new_rows.items() if old_rows.get(key) != row
    ]
    assert to_rows(old.diff(new)) == sorted(expected, key=lambda row: row[:key_column_count])
    assert not len(new.diff(new))


def test_report_embeds_charts_and_has_no_external_resources(job):
    case = build_case(job)
    run_job(job, build_case(job, 1).text, **case.params)
    run_job(job, case.text, **case.params).report("report.html")
    page = Path("report.html").read_text()
    assert page.count('src="data:image/svg+xml') == page.count("src=") >= (2 if job == "sums" else 3)
    assert f"{job}@1" in page
    assert "href=" not in page
