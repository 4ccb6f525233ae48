"""Corruption, clock skew and unreliable file systems never produce a wrong result or delete a version."""

import errno
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from random import Random

import pytest

import mapfold
from cases import build_case
from helpers import compute_rows, export_bytes, run_job, to_rows, write_file
from mapfold.catalog.dataset import Dataset
from mapfold.engine.publish import publish_run
from mapfold.storage import checksums
from mapfold.storage.local import LocalStorage
from test_faults import run_stages, start_run

DOCUMENTS, KEYS = build_case("document_index").text, build_case("bloom_filter").lines
COMMANDS = {
    "export": lambda: export_bytes(mapfold.open("docs"), "tsv"),
    "old export": lambda: export_bytes(mapfold.open("docs@1"), "hadoop"),
    "query": lambda: to_rows(mapfold.open("docs").query("FROM result JOIN documents USING (doc_id) ORDER BY ALL")),
    "lookup": lambda: to_rows(mapfold.open("docs").lookup("tea")),
    "search": lambda: to_rows(mapfold.open("docs").search("tea rice")),
    "diff": lambda: to_rows(mapfold.open("docs@1").diff("docs")),
    "versions": lambda: mapfold.versions("docs")["rows"].to_pylist()[:2],
    "contains": lambda: to_rows(mapfold.open("keys").contains([*KEYS, "absent"])),
    "combine": lambda: to_rows(mapfold.combine("or", "keys", "keys", "union").table()),
    "dataset input": lambda: to_rows(mapfold.run("bloom_filter", "dataset:docs", column="doc_id").table()),
    "rerun": lambda: to_rows(mapfold.run("document_index", "in", dataset="docs", split_size=900).table()),
    "cached run": lambda: to_rows(mapfold.run("document_index", "in", dataset="copy", split_size=900).table()),
}


def corrupt_file(path, random):
    content = bytearray(path.read_bytes())
    path.chmod(0o644)
    match random.randrange(4) if content else 0:
        case 0:
            path.unlink()
        case 1:
            path.write_bytes(content[: random.randrange(len(content))])
        case _:
            content[random.randrange(len(content))] ^= 1 << random.randrange(8)
            path.write_bytes(content)


def list_stored_files(directory):
    return sorted(path for path in directory.rglob("*") if path.is_file() and "latest" not in path.parts)


@pytest.mark.parametrize("seed", range(2))
def test_each_command_is_right_or_names_the_corrupt_file(seed, home, tmp_path, monkeypatch):
    monkeypatch.setattr(checksums, "BLOCK_SIZE", 512 if seed else checksums.BLOCK_SIZE)
    for name, content in (("a", DOCUMENTS), ("b", "new\ttea leaves")):
        write_file(f"in/{name}", content)
        mapfold.run("document_index", "in", dataset="docs", split_size=900)
    run_job("bloom_filter", "\n".join(KEYS), dataset="keys")
    paths, version_directories = list_stored_files(home), list(home.glob("datasets/*/v*"))
    shutil.copytree(home, tmp_path / "intact", symlinks=True)
    expected, random = {name: run_command() for name, run_command in COMMANDS.items()}, Random(seed)
    for path in paths[seed::2]:
        shutil.rmtree(home)
        shutil.copytree(tmp_path / "intact", home, symlinks=True)
        corrupt_file(path, random)
        for name, run_command in COMMANDS.items():
            try:
                outcome = run_command()
            except mapfold.MapfoldError as error:
                outcome = expected[name] if str(path) in str(error) else error
            assert outcome == expected[name], (name, path)
        assert all(directory.exists() for directory in version_directories), path


@pytest.mark.parametrize("stage", ["map", "shuffle", "reduce"])
def test_corrupt_work_file_is_never_published(stage, home):
    case, random, stages = build_case("file_index"), Random(stage), ["map", "shuffle", "reduce"]
    write_file("in.txt", case.text)
    for _ in range(6):
        run = run_stages(start_run(force=True), *stages[: stages.index(stage) + 1])
        corrupt_file(path := random.choice(list_stored_files(run.directory / stage)), random)
        try:
            publish_run(
                run_stages(run, *stages[stages.index(stage) + 1 :])
                if stage != "reduce"
                else run.resume(run.job, run.home, run.directory.name)
            )
            outcome = to_rows(mapfold.open("file_index").table())
        except mapfold.MapfoldError as error:
            outcome = case.expected if str(path) in str(error) else error
        assert outcome == case.expected


def test_rerun_rebuilds_bit_rot_that_verify_has_found():
    path = Path(run_job("file_index", "tea").list_files()[0])
    status = path.stat()
    path.chmod(0o644)
    path.write_bytes(path.read_bytes().replace(b"tea", b"sea"))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert (mapfold.run("file_index", "in.txt").label, len(mapfold.verify("file_index"))) == ("file_index@1", 1)
    assert to_rows(mapfold.run("file_index", "in.txt").table()) == [("tea", "in.txt", 1)]


def test_fast_clock_does_not_freeze_current_version(monkeypatch):
    with monkeypatch.context() as patch:
        future = time.time() + 8 * 3600
        patch.setattr(time, "time", lambda: future)
        run_job("bitset", "1")
    run_job("bitset", "2")
    assert to_rows(mapfold.open("bitset").table()) == [(2,)]


def test_copied_latest_directory_becomes_a_link_again(home, tmp_path, monkeypatch):
    run_job("bitset", "1")
    monkeypatch.setenv("MAPFOLD_HOME", str(shutil.copytree(home, tmp_path / "copy")))
    assert run_job("bitset", "2").path == (tmp_path / "copy/datasets/bitset/latest").resolve()


def test_link_that_reports_eexist_after_succeeding_commits_once(monkeypatch):
    original_link = os.link

    def link_and_fail(source, target):
        original_link(source, target)
        raise FileExistsError(errno.EEXIST, "File exists")

    monkeypatch.setattr(os, "link", link_and_fail)
    assert [compute_rows("bitset", text) for text in "12"] == [[(1,)], [(2,)]]
    assert (len(mapfold.versions("bitset")), mapfold.verify("bitset")) == (2, [])


def test_prune_frees_space_on_a_full_disk(monkeypatch):
    first, original_create = [run_job("bitset", text) for text in "123"][0], LocalStorage.create_exclusive  # noqa: RUF015

    def create_if_space_is_free(self, path, content, **options):
        if first.path.exists():
            raise OSError(errno.ENOSPC, "No space left on device")
        return original_create(self, path, content, **options)

    monkeypatch.setattr(LocalStorage, "create_exclusive", create_if_space_is_free)
    assert (mapfold.prune("bitset", keep=1), mapfold.verify("bitset")) == ([1, 2], [])


def test_prune_removes_pruned_rows_from_the_cache(home):
    for name, text in (("a.txt", "confidential"), ("b.txt", "public")):
        run_job("file_index", text, name)
    mapfold.prune("file_index", keep=1)
    contents = b"".join(path.read_bytes() for path in list_stored_files(home))
    assert (b"confidential" in contents, b"public" in contents) == (False, True)


def test_changing_only_exports_keeps_a_rollback():
    for text in "12":
        run_job("bitset", text)
    mapfold.rollback("bitset@1")
    assert (mapfold.run("bitset", "in.txt", exports="csv").label, mapfold.open("bitset").label) == (
        "bitset@3",
        "bitset@1",
    )


def test_opening_a_dataset_reads_few_records_of_a_long_log(home, monkeypatch):
    run_job("bitset", "1")
    dataset, read_paths, original_read = Dataset(home / "datasets/bitset"), [], LocalStorage.read_bytes
    for _ in range(200):
        dataset.log_start()
    monkeypatch.setattr(
        LocalStorage, "read_bytes", lambda self, path: read_paths.append(path) or original_read(self, path)
    )
    mapfold.open("bitset")
    assert len(read_paths) == 2
    mapfold.versions("bitset")
    assert len(read_paths) < 24


def test_kernel_is_recompiled_when_a_kernel_that_it_calls_changes(tmp_path):
    header = "from mapfold.kernels.jit import compile_inline, compile_kernel\n"
    write_file(
        "code/caller.py",
        header + "from callee import get_value\n@compile_kernel\ndef call(): return get_value()\nprint(call())",
    )
    for value in ("1", "22"):
        write_file("code/callee.py", header + f"@compile_inline\ndef get_value(): return {value}")
        assert subprocess.check_output([sys.executable, "code/caller.py"], text=True).strip() == value


def test_prune_reports_a_failed_deletion(monkeypatch):
    first, _ = (run_job("bitset", text) for text in "12")

    def deny_deletion(*arguments, **options):
        raise PermissionError(errno.EACCES, "Access Denied")

    with monkeypatch.context() as patch:
        patch.setattr("os.unlink", deny_deletion)
        patch.setattr(Path, "unlink", lambda path, missing_ok=False: None)
        with pytest.raises(PermissionError, match="Access Denied"):
            mapfold.prune("bitset", keep=1)
    mapfold.prune("bitset", keep=1)
    assert not first.path.exists()
