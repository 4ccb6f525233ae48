"""The storage and segment tests, run again with inputs, run directories and datasets on S3."""

import fsspec
import pytest

import mapfold
from cases import JOBS, build_case
from helpers import SMALL_SPLITS, to_rows
from mapfold.storage import get_storage, object_store, to_path
from mapfold.storage.json_files import create_record
from mapfold.storage.protocol import generate_unique_name
from test_segments import *  # noqa: F403
from test_storage import *  # noqa: F403


@pytest.fixture(autouse=True)
def store(s3, home, monkeypatch):
    url = f"s3://mapfold/{generate_unique_name()}"
    for name, value in (s3 | {"MAPFOLD_STORE": url}).items():
        monkeypatch.setenv(name, value)
    return to_path(url)


@pytest.mark.parametrize("job", JOBS)
def test_job_reads_inbox_and_publishes_on_s3(job, store, home):
    case = build_case(job)
    fsspec.filesystem("s3").pipe_file(f"{store}/inbox/{job}/in.txt", case.text.encode())
    published = mapfold.run(job, **SMALL_SPLITS | {"split_size": "900B"}, **case.params)
    assert to_rows(published.table()) == case.expected
    assert published.query("SELECT count(*) AS n FROM result")["n"].to_pylist() == [len(case.expected)]
    assert (str(published.path).startswith("s3://mapfold/"), home.exists()) == (True, False)


def test_paginated_listing_and_glob(store):
    files = {f"{store}/in/{index:04}.txt": str(index).encode() for index in range(1100)}
    fsspec.filesystem("s3").pipe(files | {f"{store}/in/x.part": b"x", f"{store}/in-other/y.txt": b"y"})
    assert len(get_storage(store).list_names(store / "in")) == 1101
    assert mapfold.run("bitset", f"{store}/in/10?[05].txt").table()["value"].to_pylist() == list(range(1000, 1100, 5))


def test_store_without_conditional_writes_is_rejected(store, monkeypatch):
    file_system_class = type(fsspec.filesystem("s3"))
    original_pipe_file = file_system_class._pipe_file

    async def put_unconditionally(self, path, data, **options):
        return await original_pipe_file(self, path, data)

    monkeypatch.setattr(file_system_class, "_pipe_file", put_unconditionally)
    monkeypatch.setattr(object_store, "_checked_buckets", set())
    file_system_class.clear_instance_cache()
    with pytest.raises(mapfold.MapfoldError, match="conditional writes"):
        create_record(store / "a.json", {})
    file_system_class.clear_instance_cache()
