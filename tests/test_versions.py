"""Task cache reuse and the version lifecycle."""

import os
import shutil
import time
from pathlib import Path

import pytest

import mapfold
import oracles
from cases import JOBS, build_case
from helpers import run_job, to_rows, write_file
from mapfold.catalog.dataset import Dataset
from mapfold.engine.workspace import mark_versions_in_use

STORED_DIRECTORY = Path(__file__).with_name("stored")


def publish_words(*words):
    return [run_job("file_index", word) for word in words]


def read_current_word():
    return mapfold.open("file_index").table()["word"][0].as_py()


def test_edit_with_same_size_and_mtime_is_detected():
    old_stat = (publish_words("one"), Path("in.txt").stat())[1]
    os.utime(write_file("in.txt", "two"), ns=(old_stat.st_atime_ns, old_stat.st_mtime_ns))
    assert mapfold.run("file_index", "in.txt").label == "file_index@2"
    assert mapfold.run("file_index", "in.txt").label == "file_index@2"
    assert mapfold.run("file_index", "in.txt", force=True).manifest["counters"]["splits_reused"] == 0


def test_only_changed_files_are_remapped():
    files = {f"{index:02}.txt": f"tea {index} " * 20 for index in range(1, 40)}
    for changed_files in ({}, {"00.txt": "first", "20.txt": "rewritten"}):
        files |= changed_files
        for name, text in files.items():
            write_file(f"in/{name}", text)
        published = mapfold.run("positional_index", "in", split_size=400)
    counters = published.manifest["counters"]
    assert counters["splits"] > counters["splits_reused"] >= counters["splits"] - 4
    assert to_rows(published.table()) == oracles.compute_positional_index(files)


def test_corrupt_cache_entry_is_not_reused(home):
    publish_words("tea")
    for file in (home / "work/cache").glob("*/packed-0.parquet"):
        file.write_bytes(file.read_bytes().replace(b"tea", b"sea"))
    rerun = run_job("file_index", "tea", dataset="again")
    assert (rerun.manifest["counters"]["splits_reused"], rerun.table()["word"].to_pylist()) == (0, ["tea"])


def test_cache_is_trimmed_to_cache_size(home):
    write_file(home / "mapfold.toml", 'cache_size = "300KB"')
    publish_words("aaaaa", "bbbb", "ccc", "dd", "e")
    assert len(list((home / "work/cache").glob("*.json"))) == 2
    assert run_job("file_index", "e", dataset="again").manifest["counters"]["splits_reused"] == 1


def test_rollback_persists_until_input_changes(home):
    first, _ = publish_words("one", "two")
    mapfold.rollback("file_index@1")
    publish_words("two")
    assert (read_current_word(), (home / "datasets/file_index/latest").resolve()) == ("one", first.path)
    publish_words("three")
    assert read_current_word() == "three"


def test_prune_keeps_current_and_in_use_versions(home):
    versions = publish_words(*"abcde")
    mapfold.rollback("file_index@2")
    mark_versions_in_use(write_file(home / "work/runs/live/plan.json", "").parent, ["file_index@3"])
    assert mapfold.prune("file_index", keep_days=1) == []
    assert mapfold.prune("file_index", keep=1) == [1, 4]
    assert [version.path.exists() for version in versions] == [False, True, True, False, True]
    assert publish_words("f")[0].label == "file_index@6"
    with pytest.raises(mapfold.MapfoldError, match="no version 1"):
        mapfold.rollback("file_index@1")


def test_garbage_collection_removes_only_idle_runs(home):
    for name, age_seconds in (("idle", 3 * 24 * 3600), ("busy", 3600)):
        plan = write_file(home / "work/runs" / name / "plan.json", "")
        for path in (plan, plan.parent):
            os.utime(path, (time.time() - age_seconds,) * 2)
    publish_words("tea")
    assert os.listdir(home / "work/runs") == ["busy"]


def test_verify_names_each_corrupt_file():
    first, second = publish_words("one", "two")
    changed, missing = first.path / "result/part-00000.parquet", second.path / "words/part-00000.parquet"
    changed.chmod(0o644)
    changed.write_bytes(changed.read_bytes().replace(b"one", b"won"))
    missing.unlink()
    assert [error.split()[0] for error in mapfold.verify("file_index")] == [str(changed), str(missing)]
    assert publish_words("two")[0].verify() == []


def test_newer_format_version_is_rejected():
    (published,) = publish_words("tea")
    log = Dataset(published.path.parent).log
    log.append(log.read_state(), {"event": "start", "format": 99})
    (published.path.parent / "head.json").unlink()
    with pytest.raises(mapfold.MapfoldError, match="newer mapfold"):
        mapfold.open("file_index")


@pytest.mark.parametrize("stored_format", ["format-1", "format-2"])
@pytest.mark.parametrize("job", JOBS)
def test_stored_datasets_are_readable_and_accept_runs(job, stored_format, home):
    shutil.copytree(STORED_DIRECTORY / stored_format, home / "datasets")
    published, case = mapfold.open(job), build_case(job)
    assert (published.verify(), to_rows(published.table())) == ([], case.expected)
    if job == "bloom_filter":
        for name in (job, "java_filter"):
            assert all(mapfold.open(name).contains(case.lines)["present"].to_pylist())
    else:
        assert len(published.lookup(case.expected[-1][0]))
    if job.endswith("index"):
        assert len(published.search("tea"))
    published.report("report.html")
    assert published.query("SELECT count(*) AS n FROM result")["n"].to_pylist() == [len(case.expected)]
    new_case = build_case(job, 1)
    new_version = run_job(job, new_case.text, **new_case.params)
    assert (new_version.label, to_rows(mapfold.open(job).table())) == (f"{job}@2", new_case.expected)
    assert job == "bloom_filter" or len(published.diff(new_version))
    assert to_rows(mapfold.rollback(f"{job}@1").table()) == case.expected


def test_format_1_home_with_cache_accepts_runs_and_trims_old_entries(home):
    shutil.copytree(STORED_DIRECTORY / "format-1", home / "datasets")
    shutil.copytree(STORED_DIRECTORY / "format-1-cache", home / "work/cache")
    (old_entry,) = (home / "work/cache").glob("*.json")
    assert (publish_words("tea")[0].label, old_entry.exists()) == ("file_index@2", False)
    write_file(home / "mapfold.toml", 'cache_size = "1B"')
    assert (publish_words("rice")[0].label, list(home.glob("work/cache/*.json"))) == ("file_index@3", [])


def test_stored_segments_are_read_as_one_table(home):
    shutil.copytree(STORED_DIRECTORY / "format-2", home / "datasets")
    published = mapfold.open("segmented")
    assert to_rows(published.table()) == [("rice", "a.txt", 1), ("tea", "a.txt", 1), ("tea", "b.txt", 1)]
    assert to_rows(published.table("words")) == [("rice", 1), ("tea", 2)]
