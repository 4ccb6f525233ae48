"""After any failure, readers see one complete version, and a rerun succeeds with no lock to release manually."""

import errno
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import killed_run
import mapfold
from cases import build_case
from helpers import SMALL_SPLITS, run_job, to_rows, write_file
from mapfold.config.settings import Settings
from mapfold.engine.ingest import ingest_inputs
from mapfold.engine.publish import publish_run
from mapfold.engine.run import Run, TaskBatch, get_task_key
from mapfold.engine.runner import STAGE_FUNCTIONS, run_stage
from mapfold.engine.workspace import create_run_directory
from mapfold.sql.database import open_database
from mapfold.storage.home import Home
from mapfold.storage.local import LocalStorage

CASE = build_case("file_index")
OLD_ROWS = [("old", "in.txt", 1)]


@pytest.fixture(autouse=True)
def old_version(home):
    run_job("file_index", "old")
    write_file("in.txt", CASE.text)


def read_current_rows():
    assert mapfold.verify("file_index") == []
    return to_rows(mapfold.open("file_index").table())


def start_run(path="in.txt", **params):
    settings = Settings(Home.from_environment())
    pipeline = settings.get_pipeline("file_index")
    request = settings.create_request(pipeline, {"input": path, **SMALL_SPLITS, **params})
    return ingest_inputs(request, create_run_directory(settings.home), "test")


def run_stages(run, *stages):
    """Run `stages` (default: all), resuming `run` from its name for each stage, as an Airflow task does."""
    for stage in stages or STAGE_FUNCTIONS:
        resumed_run = Run.resume(run.job, run.home, run.directory.name)
        run_stage(resumed_run, stage, TaskBatch())
    return run


@pytest.mark.parametrize("kill_point", killed_run.KILL_POINTS)
def test_rerun_recovers_after_sigkill(kill_point, home):
    assert subprocess.run([sys.executable, killed_run.__file__, kill_point]).returncode == -9
    assert read_current_rows() == (CASE.expected if kill_point == "after the commit" else OLD_ROWS)
    rerun = mapfold.run("file_index", "in.txt", **SMALL_SPLITS)
    assert (read_current_rows(), rerun.label) == (CASE.expected, "file_index@2")
    counters = rerun.manifest["counters"]
    assert counters["splits_reused"] == {"ingest": 0, "map": 3, "after the commit": 0}.get(
        kill_point, counters["splits"]
    )
    assert os.listdir(home / "work/runs") == []
    assert len(list((home / "datasets/file_index").glob("v*"))) == 2
    assert (home / "datasets/file_index/latest").resolve() == rerun.path


@pytest.mark.parametrize(
    ("method_name", "path_substring"),
    [("open_arrow_file", "/map/"), ("create_exclusive", "manifest"), ("create_exclusive", "/log/")],
)
def test_disk_full_error_keeps_current_version(method_name, path_substring, monkeypatch, home):
    original_method = getattr(LocalStorage, method_name)

    def raise_disk_full(self, path, *arguments, **options):
        if path_substring in str(path) and arguments:
            raise OSError(errno.ENOSPC, "No space left on device")
        return original_method(self, path, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(LocalStorage, method_name, raise_disk_full)
        with pytest.raises(OSError, match="No space"):
            mapfold.run("file_index", "in.txt", **SMALL_SPLITS)
    assert (read_current_rows(), os.listdir(home / "work/runs")) == (OLD_ROWS, [])
    mapfold.run("file_index", "in.txt", **SMALL_SPLITS)
    assert read_current_rows() == CASE.expected


@pytest.mark.parametrize("buffer_size", [0, 1 << 20])
def test_disk_full_error_in_result_writer_keeps_current_version(buffer_size, monkeypatch, home):
    monkeypatch.setattr(LocalStorage, "open_writer", lambda self, path: open("/dev/full", "wb", buffer_size))  # noqa: SIM115
    with pytest.raises(OSError, match="No space"):
        mapfold.run("file_index", "in.txt", **SMALL_SPLITS)
    assert (read_current_rows(), os.listdir(home / "work/runs")) == (OLD_ROWS, [])


def test_disk_full_error_in_duckdb_spill_removes_scratch_directory(tmp_path):
    def sort_with_spill():
        with open_database(1, spill_directory=tmp_path / "home") as database:
            (database.scratch_directory / "spill").symlink_to("/dev/full")
            list(database.stream(write_file("sort.sql", "SELECT md5(range::VARCHAR) FROM range(9000000) ORDER BY 1")))

    with pytest.raises(OSError, match="spill"):
        sort_with_spill()
    assert not list((tmp_path / "home").glob("mapfold-*"))


def test_concurrent_attempts_publish_one_version():
    run = start_run(force=True)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(run_stages, [run] * 2))
        versions = list(pool.map(publish_run, [run] * 2))
    assert [version.label for version in versions] == ["file_index@2"] * 2
    assert read_current_rows() == CASE.expected


def test_map_task_reruns_after_reduce_task_finishes():
    run = run_stages(start_run(force=True), "map", "shuffle")
    run_stage(run, "reduce", TaskBatch(0, 3))
    run.home.storage.remove(run.get_manifest("map", get_task_key(run.plan.map_tasks[1])).directory)
    publish_run(run_stages(run))
    assert read_current_rows() == CASE.expected


def test_missing_run_directory_error_names_task_to_clear():
    run = run_stages(start_run(), "map")
    run.home.storage.remove(run.directory)
    with pytest.raises(mapfold.MapfoldError, match="Clear `ingest`"):
        run_stages(run, "shuffle")
    assert read_current_rows() == OLD_ROWS


@pytest.mark.parametrize("new_content", [CASE.text.replace("tea", "sea"), "tea"])
def test_modified_or_truncated_input_fails_run(new_content):
    run = start_run()
    run_stage(run, "map", TaskBatch(0, 2))
    write_file("in.txt", new_content)
    with pytest.raises(mapfold.BadInput, match=r"in\.txt changed"):
        run_stages(run)
    assert read_current_rows() == OLD_ROWS


def test_latest_input_stays_current_when_oldest_run_commits_last():
    runs = [run_stages(start_run(write_file(f"{word}.txt", word))) for word in ("backfill", "scheduled", "manual")]
    assert [publish_run(runs[index]).manifest.version for index in (1, 2, 0)] == [2, 3, 4]
    assert read_current_rows() == [("manual", "manual.txt", 1)]
    assert mapfold.run("file_index", "backfill.txt").label == "file_index@5"


def test_run_started_before_rollback_does_not_revert_it():
    run = run_stages(start_run())
    mapfold.rollback("file_index@1")
    assert publish_run(run).label == "file_index@2"
    assert read_current_rows() == OLD_ROWS


def test_unchanged_rerun_prevents_stale_run_from_becoming_current():
    stale_run = run_stages(start_run())
    run_job("file_index", "old")
    publish_run(stale_run)
    assert read_current_rows() == OLD_ROWS


def test_rollback_persists_when_newest_version_has_stale_input():
    stale_run = run_stages(start_run(write_file("stale.txt", "stale")))
    mapfold.run("file_index", "in.txt")
    publish_run(stale_run)
    mapfold.rollback("file_index@1")
    assert mapfold.run("file_index", "in.txt").label == "file_index@1"


def test_missing_manifest_blocks_neither_listing_nor_rerun(home):
    write_file(home / "mapfold.toml", "[pipelines.file_index.checks]\nmax_drop = 0.5")
    (mapfold.open("file_index").path / "manifest.json").unlink()
    assert mapfold.datasets()["rows"].to_pylist() == [1]
    assert run_job("file_index", "old").label == "file_index@2"
    with pytest.raises(mapfold.MapfoldError, match="corrupt"):
        mapfold.rollback("file_index@1")
