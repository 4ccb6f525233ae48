"""A version that shares segments answers as one that was made in a full rebuild. `slow/test_s3.py` runs these on S3."""

import os
from contextlib import suppress
from itertools import count
from pathlib import Path
from random import Random

import fsspec
import pytest

import mapfold
from cases import WORDS
from helpers import to_rows, write_file
from mapfold.engine import fingerprint, segment_planner
from mapfold.inputs import streams
from mapfold.query import diff
from mapfold.storage import get_storage, protocol

SEGMENTED_JOBS = ["positional_index", "file_index", "document_index", "urls_by_domain"]
PARAMS = {"segment_size": 700, "split_size": 256, "max_rejects": 100}


class Interrupt(BaseException):
    pass


def generate_content(job, random):
    """Return about 150 bytes. A few document ids are in several files, and a few records are bad."""
    if job == "urls_by_domain":
        lines = [f"http://s{random.randrange(5)}.example/{random.randrange(99)}" for _ in range(7)]
    else:
        lines = [" ".join(random.choices(WORDS, k=4)) for _ in range(4)]
    if job == "document_index":
        lines = [f"d{random.randrange(3 if random.random() < 0.04 else 10**6)}\t{line}" for line in lines]
    return "\n".join([*lines, *["bad\0"[: 4 - (job in SEGMENTED_JOBS[2:])]] * (random.random() < 0.1)])


def write_files(job, file_count, random):
    return [write_file(f"in/{index:02}.txt", generate_content(job, random)) for index in range(file_count)]


def collect_answers(published):
    answers = {name: to_rows(published.table(name)) for name in published.manifest["tables"]}
    counters = {name: value for name, value in published.manifest["counters"].items() if name.startswith("records")}
    is_index = published.manifest["job"] != "urls_by_domain"
    hits = published.search("tea OR ric*", top=30) if is_index else published.query("FROM domains ORDER BY ALL")
    key_rows = published.lookup("tea" if is_index else "s1.example")
    return (
        answers,
        counters,
        published.manifest["stats"],
        to_rows(hits),
        to_rows(key_rows),
        b"".join(published.stream.export("hadoop")),
    )


def run_interrupted(job, write_count, storage, monkeypatch):
    """Fail the run at its write number `write_count`, and every write or removal after it, as a kill would."""
    write_numbers = count()

    def wrap_method(method):
        def call_or_interrupt(*arguments, **options):
            if next(write_numbers) >= write_count:
                raise Interrupt
            return method(*arguments, **options)

        return call_or_interrupt

    with monkeypatch.context() as patch, suppress(Interrupt):
        for name in ("create_exclusive", "replace_file", "link_or_copy_file", "remove"):
            patch.setattr(type(storage), name, wrap_method(getattr(type(storage), name)))
        mapfold.run(job, "in", **PARAMS)


@pytest.mark.parametrize("job", SEGMENTED_JOBS)
def test_random_history_matches_full_rebuild(job, store, monkeypatch):
    random, shared_count = Random(job), 0
    write_files(job, 16, random)
    for step in range(9):
        path, new_path = random.choice(sorted(Path("in").iterdir())), f"in/{random.randrange(30):02}-{step}.txt"
        match step % 4:
            case 0:
                write_file(new_path, generate_content(job, random))
            case 1:
                write_file(path, generate_content(job, random))
            case 2:
                path.rename(new_path)
            case 3:
                path.unlink()
        if random.random() < 0.5:
            run_interrupted(job, random.randrange(40), get_storage(store), monkeypatch)
        published = mapfold.run(job, "in", **PARAMS)
        shared_count += published.manifest["counters"]["segments_shared"]
        if step % 2 == 0:
            rebuilt = mapfold.run(job, "in", dataset="rebuilt", force=True, max_rejects=100)
            assert collect_answers(published) == collect_answers(rebuilt)
            assert not len(published.diff(rebuilt))
        if random.random() < 0.3:
            mapfold.rollback(f"{job}@{random.choice(mapfold.versions(job)['version'].to_pylist())}")
        if random.random() < 0.4:
            mapfold.prune(job, keep=1)
    assert (mapfold.verify(job), shared_count > 4) == ([], True)


def test_prune_leaves_only_files_of_retained_versions(store):
    paths = write_files("urls_by_domain", 12, Random(0))
    for path in paths[::5]:
        write_file(path, f"http://a.example/{path.name}")
        published = mapfold.run("urls_by_domain", "in", **PARAMS)
    mapfold.prune("urls_by_domain", keep=1)
    file_system, root = fsspec.url_to_fs(str(store / "datasets"))
    assert sum(name.endswith(".parquet") for name in file_system.find(root)) == len(published.manifest["files"])
    assert all(map(get_storage(store).is_file, published.list_files()))


@pytest.mark.parametrize("job", SEGMENTED_JOBS)
def test_run_reads_only_the_added_file(job, store, monkeypatch):
    monkeypatch.setattr(protocol.FileStatus, "is_settled", lambda self: True)
    write_files(job, 12, Random(1))
    first = mapfold.run(job, "in", **PARAMS)
    read_names, original_read = set(), streams.read_file_into
    monkeypatch.setattr(
        streams, "read_file_into", lambda file, *arguments: read_names.add(file.name) or original_read(file, *arguments)
    )
    monkeypatch.setattr("mapfold.engine.status_cache.compute_checksum", None)
    assert (mapfold.run(job, "in", **PARAMS).label, read_names) == (first.label, set())
    write_file("in/99.txt", "http://z.example/" if job == "urls_by_domain" else "z\tzebra")
    second = mapfold.run(job, "in", **PARAMS)
    assert (read_names, second.manifest["counters"]["segments_shared"]) == (
        {"99.txt"},
        first.manifest["counters"]["segments"],
    )
    compared_files, original_merge = [], diff.merge_files
    monkeypatch.setattr(
        diff, "merge_files", lambda files, key: compared_files.extend(files) or original_merge(files, key)
    )
    assert (len(first.diff(second)) > 0, len(compared_files)) == (True, 1)


def test_max_rejects_counts_shared_segments(store):
    write_file("in/a.txt", "http://a.example\nbad")
    mapfold.run("urls_by_domain", "in", max_rejects=1)
    write_file("in/b.txt", "http://a.example\nworse")
    with pytest.raises(mapfold.BadInput, match=r"b\.txt:2"):
        mapfold.run("urls_by_domain", "in", max_rejects=1)


def test_touch_and_hard_link_make_no_version(store):
    path = write_file("a.txt", "tea")
    mapfold.run("file_index", path)
    os.utime(path, (1, 1))
    os.link(path, "backup")
    assert mapfold.run("file_index", path).label == "file_index@1"


def test_daily_files_are_rewritten_few_times_and_segments_stay_few():
    shareable, rewritten_count = {}, 0
    for day in range(1, 366):
        segments = segment_planner.plan_segments([1] * day, shareable, max_size=1000)
        rewritten_count += sum(segment.stop - segment.start for segment in segments if segment.base_index is None)
        shareable = {index: range(segment.start, segment.stop) for index, segment in enumerate(segments)}
        assert len(segments) <= 14
    assert rewritten_count <= 5 * 365


def test_code_fingerprint_omits_code_that_only_reads(monkeypatch):
    hashed_paths = []
    monkeypatch.setattr(Path, "read_bytes", lambda path: hashed_paths.append(path) or b"")
    fingerprint._hash_row_code.__wrapped__("mapfold.jobs.indexes")
    directories = {path.parent.name for path in hashed_paths}
    assert {"kernels", "indexes", "readers"} <= directories
    assert not directories & {"report", "cli", "query", "airflow", "urls"}
