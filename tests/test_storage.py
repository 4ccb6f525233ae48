"""The contract of both storage backends. `slow/test_s3.py` runs these tests on S3."""

import errno
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import fsspec
import pytest

import mapfold
from helpers import run_job, to_rows, write_file
from mapfold.catalog import dataset
from mapfold.storage import get_storage
from mapfold.storage.json_files import create_record, read_record


def write_object(path, content):
    get_storage(path).make_directory(path.parent)
    with get_storage(path).open_writer(path) as file:
        file.write(content)
    return path


def test_exactly_one_concurrent_create_succeeds(store):
    with ThreadPoolExecutor(8) as pool:
        created = list(
            pool.map(lambda index: create_record(store / "a.json", {"index": index}, durable=True), range(16))
        )
    assert (created.count(True), read_record(store / "a.json")["index"], get_storage(store).list_names(store)) == (
        1,
        created.index(True),
        ["a.json"],
    )


def test_linked_file_supports_range_read_after_source_removal(store):
    get_storage(store).link_or_copy_file(write_object(store / "a/[x].bin", b"0123456789"), store / "ab/y.bin")
    get_storage(store).remove(store / "a")
    buffer = bytearray(3)
    get_storage(store).read_into(store / "ab/y.bin", 4, memoryview(buffer))
    assert (buffer, list(get_storage(store).list_mtimes(store))) == (b"456", ["ab"])
    with pytest.raises(FileNotFoundError):
        read_record(store / "missing.json")


def test_file_status_detects_same_size_rewrite(store):
    old_status = get_storage(store).get_status(write_object(store / "a", b"one"))
    get_storage(store).remove(store / "a")
    assert old_status.size == 3
    assert get_storage(store).get_status(write_object(store / "a", b"two")) != old_status


def test_concurrent_runs_each_publish_complete_version(store):
    with ThreadPoolExecutor(4) as pool:
        versions = list(
            pool.map(lambda path: mapfold.run("bitset", path), [write_file(f"{n}.txt", str(n)) for n in range(4)])
        )
    assert sorted(version.label for version in versions) == [f"bitset@{number}" for number in range(1, 5)]
    assert [to_rows(version.table()) for version in versions] == [[(number,)] for number in range(4)]


def test_commit_retries_after_version_conflict(store, monkeypatch):
    original_encode_json, concurrent_inputs = dataset.encode_json, [write_file("concurrent.txt", "1")]

    def encode_after_concurrent_commit(manifest):
        if concurrent_inputs:
            mapfold.run("bitset", concurrent_inputs.pop())
        return original_encode_json(manifest)

    monkeypatch.setattr(dataset, "encode_json", encode_after_concurrent_commit)
    published = run_job("bitset", "2")
    assert (published.label, to_rows(published.table()), mapfold.verify("bitset")) == ("bitset@2", [(2,)], [])


def test_dataset_lifecycle(store):
    first, second, _ = (run_job("file_index", text, exports="hadoop") for text in ("tea", "tea rice", "milk"))
    assert to_rows(first.diff(second)) == [("rice", "in.txt", 1, "added")]
    assert run_job("file_index", "tea", dataset="again").manifest["counters"]["splits_reused"] == 1
    assert to_rows(mapfold.rollback("file_index@2").lookup("rice")) == [("rice", "in.txt", 1)]
    assert (mapfold.prune("file_index", keep=1), mapfold.verify("file_index")) == ([1], [])
    assert get_storage(store).list_mtimes(first.path) == get_storage(store).list_mtimes(store / "work/runs") == {}
    assert len(mapfold.run("bloom_filter", "dataset:file_index").table())


def test_prune_reports_a_failed_deletion(store, monkeypatch):
    first, _ = (run_job("bitset", text) for text in "12")

    def deny_deletion(*arguments, **options):
        raise PermissionError(errno.EACCES, "Access Denied")

    with monkeypatch.context() as patch:
        patch.setattr(fsspec.AbstractFileSystem, "cachable", False)
        patch.setattr("s3fs.S3FileSystem._rm_file" if "://" in str(store) else "os.unlink", deny_deletion)
        patch.setattr(Path, "unlink", lambda path, missing_ok=False: None)
        with pytest.raises(PermissionError, match="Access Denied"):
            mapfold.prune("bitset", keep=1)
    mapfold.prune("bitset", keep=1)
    assert not get_storage(store).exists(first.path)
