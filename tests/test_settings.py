"""mapfold.toml: pipelines, checks and retention."""

import pytest

import mapfold
from helpers import run_job, to_rows, write_file
from mapfold.config.settings import Settings
from mapfold.storage.home import Home

NIGHTLY_PIPELINE = '[pipelines.nightly]\njob = "file_index"\ninput = "books"\nparams = {lowercase = true}\n'


def test_pipeline_defines_input_parameters_and_dataset(home):
    write_file(home / "mapfold.toml", NIGHTLY_PIPELINE)
    write_file(home / "books/a.txt", "Tea")
    assert to_rows(mapfold.run("nightly").table()) == [("tea", "a.txt", 1)]
    assert to_rows(run_job("nightly", "Rice", lowercase=False).table()) == [("Rice", "in.txt", 1)]
    assert mapfold.datasets()["dataset"].to_pylist() == ["nightly"]


@pytest.mark.parametrize(
    ("line", "key"),
    [
        ('schedul = "@daily"', "pipelines.bitset.schedul: there is no such key"),
        ('schedule = "often"', "pipelines.bitset.schedule"),
        ('job = "sort"', "pipelines.bitset.job"),
        ("params = {colum = 1}", "pipelines.bitset.params: Unknown parameter 'colum'"),
        ("retention = {keep = 0}", "pipelines.bitset.retention.keep"),
    ],
)
def test_invalid_setting_names_key_and_affects_only_its_pipeline(home, line, key):
    write_file(home / "mapfold.toml", f"{NIGHTLY_PIPELINE}[pipelines.bitset]\n{line}")
    with pytest.raises(mapfold.BadCall, match=key):
        run_job("bitset", "1")
    assert list(Settings(Home.from_environment()).errors) == ["bitset"]
    assert run_job("nightly", "tea").label == "nightly@1"


def test_invalid_toml_error_names_file(home):
    write_file(home / "mapfold.toml", "\n[pipelines")
    with pytest.raises(mapfold.BadCall, match=r"mapfold\.toml"):
        run_job("bitset", "1")


@pytest.mark.parametrize(
    ("check", "message"),
    [
        ("min_rows = 3", "has 2 rows"),
        ("max_drop = 0.4", "50.0% fewer than the 4 of bitset@1"),
        ('sql = "SELECT value FROM result WHERE value > 8"', "'value': 9"),
    ],
)
def test_failed_check_keeps_current_version(home, check, message):
    write_file(home / "mapfold.toml", f"[pipelines.bitset.checks]\n{check}")
    run_job("bitset", "1 2 3 4")
    with pytest.raises(mapfold.CheckFailed, match=message):
        run_job("bitset", "1 9")
    assert mapfold.versions("bitset")["version"].to_pylist() == [1]


def test_versions_are_pruned_only_with_retention_policy(home):
    write_file(home / "mapfold.toml", "[pipelines.bitset.retention]\nkeep = 2")
    for content in "1234":
        run_job("bitset", content)
        run_job("bitset", content, dataset="kept")
    assert [mapfold.versions(name)["version"].to_pylist() for name in ("bitset", "kept")] == [[3, 4], [1, 2, 3, 4]]


@pytest.mark.parametrize(
    "settings",
    [
        '[pipelines.p]\njob = "bitset"\nparams = {dataset = "d"}\n'
        '[pipelines.d]\njob = "bitset"\nchecks = {min_rows = 9}',
        '[pipelines.p]\njob = "bitset"\nschedule = "often"\n'
        'params = {dataset = "d", exports = 5}\nchecks = {min_rows = 9}',
    ],
)
def test_dataset_checks_cannot_be_bypassed(home, settings):
    write_file(home / "mapfold.toml", settings)
    with pytest.raises(mapfold.MapfoldError, match=r"min_rows|pipelines\.p"):
        run_job("bitset", "1", dataset="d")
