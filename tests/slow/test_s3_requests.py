"""The requests that a run makes to S3, and how its errors are reported."""

import gzip

import numpy as np
import pytest
import s3fs
from botocore.exceptions import ClientError
from fsspec.asyn import sync_wrapper

import mapfold
from helpers import write_file
from mapfold.storage.protocol import generate_unique_name


@pytest.fixture
def root(s3, home, monkeypatch):
    url = f"s3://mapfold/{generate_unique_name()}"
    for name, value in (s3 | {"MAPFOLD_STORE": url}).items():
        monkeypatch.setenv(name, value)
    return url


@pytest.fixture
def requests(monkeypatch):
    calls, original_call = [], s3fs.S3FileSystem._call_s3

    async def record_call(self, method, *arguments, **options):
        calls.append((method, options.get("Key") or options.get("Prefix") or ""))
        return await original_call(self, method, *arguments, **options)

    monkeypatch.setattr(s3fs.S3FileSystem, "_call_s3", record_call)
    monkeypatch.setattr(s3fs.S3FileSystem, "call_s3", sync_wrapper(record_call))
    return calls


def upload_files(root, numbers):
    s3fs.S3FileSystem().pipe({f"{root}/in/{number:03}.txt": f"tea {number} ".encode() * 40 for number in numbers})


def test_request_count(root, requests):
    upload_files(root, range(8))
    requests.clear()
    mapfold.run("positional_index", f"{root}/in", split_size=300, partitions=4)
    assert len(requests) < 300


def test_requests_for_an_added_file_do_not_grow_with_the_dataset(root, requests, monkeypatch):
    counts = []
    for file_count in (4, 160):
        monkeypatch.setenv("MAPFOLD_STORE", f"{root}/{file_count}")
        upload_files(f"{root}/{file_count}", range(file_count))
        for added_numbers in ([], [999]):
            upload_files(f"{root}/{file_count}", added_numbers)
            requests.clear()
            mapfold.run("file_index", f"{root}/{file_count}/in")
        counts.append(len(requests))
    assert counts[1] <= counts[0] + 5


def test_denied_deletion_fails_prune(root, monkeypatch):
    for number in range(2):
        upload_files(root, [number])
        mapfold.run("file_index", f"{root}/in")
    response = {"Errors": [{"Key": "key", "Code": "AccessDenied", "Message": "Access Denied"}]}
    original_call = s3fs.S3FileSystem._call_s3

    async def deny_deletion(self, method, *arguments, **options):
        return response if method == "delete_objects" else await original_call(self, method, *arguments, **options)

    monkeypatch.setattr(s3fs.S3FileSystem, "call_s3", sync_wrapper(deny_deletion))
    with pytest.raises(PermissionError, match="Access Denied"):
        mapfold.prune("file_index", keep=1)


@pytest.mark.parametrize(("code", "error_type"), [("AccessDenied", mapfold.BadInput), ("ExpiredToken", OSError)])
def test_refused_read_names_its_cause_and_an_expired_token_is_retried(code, error_type, root, monkeypatch):
    s3fs.S3FileSystem().pipe_file(f"{root}/n.gz", gzip.compress(b"1"))
    original_call = s3fs.S3FileSystem._call_s3

    async def refuse_input(self, method, *arguments, **options):
        if method == "get_object" and options["Key"].endswith(".gz"):
            raise s3fs.errors.translate_boto_error(ClientError({"Error": {"Code": code, "Message": "Refused"}}, method))
        return await original_call(self, method, *arguments, **options)

    monkeypatch.setattr(s3fs.S3FileSystem, "_call_s3", refuse_input)
    with pytest.raises(error_type, match=code):
        mapfold.run("bitset", f"{root}/n.gz")


def test_publish_copies_no_segment_and_a_failed_run_leaves_none(root, requests, home):
    upload_files(root, range(3))
    published = mapfold.run("file_index", f"{root}/in")
    assert not [key for method, key in requests if method == "copy_object" and "/segments/" in key]
    file_system, segment_directory = s3fs.S3FileSystem(use_listings_cache=False), f"{root}/datasets/file_index/segments"
    stored_keys = file_system.find(segment_directory)
    assert len(stored_keys) == sum(name.startswith("../segments/") for name in published.manifest["files"]) > 0

    upload_files(root, [3])
    write_file(home / "mapfold.toml", "[pipelines.file_index.checks]\nmin_rows = 1000")
    with pytest.raises(mapfold.CheckFailed):
        mapfold.run("file_index", f"{root}/in")
    assert file_system.find(segment_directory) == stored_keys
    assert mapfold.open("file_index").table() == published.table()


def test_reads_of_large_map_output_do_not_grow_with_partitions(root, requests):
    values = np.random.default_rng(0).integers(0, 1 << 30, 3_000_000)
    s3fs.S3FileSystem().pipe_file(f"{root}/n.txt", "\n".join(map(str, values.tolist())).encode())
    published = mapfold.run("bitset", f"{root}/n.txt", partitions=16, split_size="64MB")
    assert published.manifest["stats"]["cardinality"] == len(set(values.tolist()))
    assert 2 <= sum(method == "get_object" and "/packed-" in key for method, key in requests) <= 5
