"""Dated pipelines, ranges of dates, and SQL over named sources."""

from datetime import date
from types import SimpleNamespace

import pyarrow as pa
import pytest

import mapfold
from helpers import run_job, to_rows, write_file
from mapfold.airflow.run_dates import list_run_dates
from mapfold.config.settings import Settings
from mapfold.engine.ingest import ingest_inputs
from mapfold.engine.publish import publish_run
from mapfold.engine.workspace import create_run_directory
from mapfold.storage.home import Home
from test_faults import run_stages

DAYS = {"2020-02-28": "1 2 3", "2020-02-29": "2 3 4", "2020-03-01": "3 4 9"}
SETTINGS = """
[pipelines.active]
job = "bitset"
input = "logs/{{ ds }}/*"

[pipelines.fresh]
sql = "fresh.sql"
sources = { today = "dataset:active@{{ ds }}", before = "dataset:active@..{{ macros.ds_add(ds, -1) }}" }
params = { day = "{{ ds_nodash }}" }
key = "value"
schedule = "dataset:active"
"""


@pytest.fixture(autouse=True)
def active(home):
    write_file(home / "mapfold.toml", SETTINGS)
    write_file(home / "fresh.sql", "SELECT value, $day AS day FROM today ANTI JOIN before USING (value)")
    for day, ids in DAYS.items():
        write_file(home / "logs" / day / "ids", ids)
    mapfold.run("active", date="2020-02-29..2020-03-01")
    mapfold.run("active", date=date(2020, 2, 28))


def read_values(reference):
    return mapfold.open(reference).table()["value"].to_pylist()


def test_each_date_has_its_own_current_version_and_rollback(home):
    assert [read_values(f"active@{day}") for day in DAYS] == [[1, 2, 3], [2, 3, 4], [3, 4, 9]]
    assert mapfold.run("active", date="2020-02-28").label == "active@3"
    write_file(home / "logs/2020-02-29/late", "7")
    assert mapfold.run("active", date="2020-02-29").label == "active@4"
    assert (read_values("active@2020-02-29"), read_values("active")) == ([2, 3, 4, 7], [3, 4, 9])
    mapfold.rollback("active@1")
    assert (mapfold.run("active", date="2020-02-29").label, mapfold.open("active").label) == ("active@1", "active@2")
    assert mapfold.versions("active")["current"].to_pylist() == [True, True, True, False]
    assert (home / "datasets/active/latest").resolve() == mapfold.open("active@2020-03-01").path


def test_equal_input_on_a_new_date_is_a_new_version():
    labels = [run_job("file_index", "tea", date=day).label for day in (None, "2020-01-01", "2020-01-02", "2020-01-02")]
    assert labels == ["file_index@1", "file_index@2", "file_index@3", "file_index@3"]
    with pytest.raises(mapfold.BadCall, match="has dates"):
        run_job("file_index", "rice", force=True)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mapfold.run("active"), "is dated"),
        (lambda: mapfold.run("active", date="2020-02-30"), "not a date"),
        (lambda: mapfold.run("active", date="2020-03-02..2020-03-01"), "earlier date first"),
        (lambda: mapfold.run("active", date="2020-03-02"), "No file matches .*2020-03-02"),
        (lambda: mapfold.run("fresh", date="2020-03-02"), "active has no version for 2020-03-02"),
        (lambda: mapfold.open("active@2020-02-28.."), "is a range"),
        (lambda: mapfold.combine("and", "active@2021-01-01..", dataset="x"), "has a date"),
    ],
)
def test_error_names_the_date(call, message):
    with pytest.raises(mapfold.MapfoldError, match=message):
        call()


@pytest.mark.parametrize(
    ("operation", "expected"), [("and", [3]), ("or", [1, 2, 3, 4, 9]), ("xor", [1, 3, 9]), ("andnot", [1])]
)
def test_combine_takes_many_sets_and_ranges(operation, expected):
    for references in (["active@.."], ["active@3", "active@2020-02-29", "active"]):
        assert mapfold.combine(operation, *references, dataset="all").table()["value"].to_pylist() == expected


def test_range_is_a_source_of_any_job_and_of_query():
    assert mapfold.run("bitset", "dataset:active@2020-02-29..").table()["value"].to_pylist() == [2, 3, 4, 9]
    assert not len(mapfold.run("bitset", "dataset:active@..2019-01-01", dataset="none").table())
    names = write_file("names.csv", "value,code\n9,007\n4,1\n")
    sql = "SELECT date, code FROM days JOIN names USING (value) SEMI JOIN frame USING (value) ORDER BY ALL"
    rows = mapfold.open("active").query(sql, days="dataset:active@..", names=names, frame=pa.table({"value": [9]}))
    assert to_rows(rows) == [(date(2020, 3, 1), "007")]
    assert mapfold.open("active").contains(file="dataset:active@2020-02-28")["present"].to_pylist() == [
        False,
        False,
        True,
    ]


def test_sql_pipeline_runs_again_only_when_a_source_or_the_sql_changes(home):
    mapfold.run("fresh", date="2020-02-28..2020-03-01")
    assert [read_values(f"fresh@{day}") for day in DAYS] == [[1, 2, 3], [4], [9]]
    assert to_rows(mapfold.run("fresh", date="2020-03-01").table()) == [(9, "20200301")]
    write_file(home / "logs/2020-02-28/late", "9")
    mapfold.run("active", date="2020-02-28")
    assert (mapfold.run("fresh", date="2020-03-01").label, read_values("fresh")) == ("fresh@4", [])
    write_file(
        home / "fresh.sql", "SELECT value, max(date) AS last, $day AS day FROM before WHERE value = 2 GROUP BY value"
    )
    assert to_rows(mapfold.run("fresh", date="2020-03-01").table()) == [(2, date(2020, 2, 29), "20200301")]


def test_follower_also_runs_published_dates_that_read_the_changed_one():
    mapfold.run("fresh", date="2020-02-28..2020-03-01")
    settings, context = (
        Settings(Home.from_environment()),
        {"triggering_asset_events": {"active": [SimpleNamespace(extra={"date": "2020-02-29"})]}},
    )
    assert list_run_dates(settings.get_pipeline("fresh"), context, settings.home) == ["2020-02-29", "2020-03-01"]


def test_retention_counts_within_dates_and_spares_what_a_run_reads(home):
    write_file(home / "logs/2020-03-01/late", "7")
    mapfold.run("active", date="2020-03-01")
    assert mapfold.prune("active", keep=1) == [2]
    settings = Settings(Home.from_environment())
    request = settings.create_request(settings.get_pipeline("fresh"), {}, "2020-02-29")
    run = ingest_inputs(request, create_run_directory(settings.home), "test")
    assert mapfold.prune("active", max_dates=1) == []
    publish_run(run_stages(run))
    settings.home.storage.remove(run.directory)
    assert (mapfold.prune("active", max_dates=1), read_values("fresh"), read_values("active")) == (
        [1, 3],
        [4],
        [3, 4, 7, 9],
    )


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ('job = "bitset"\ninput = "{{ dss }}"', "'dss' is undefined"),
        ('job = "bitset"\ninput = "{{ ds.__class__.__name__ }}"', "unsafe"),
        ('job = "bitset"\nschedule = "0 0 31 2 *"', "never run"),
        ('job = "bitset"\nschedule = "dataset:active"', "input: .*needs one"),
        ('job = "bitset"\ninput = "x"\nschedule = "dataset:actvie"', "Did you mean 'active'"),
        ('sql = "gone.sql"\nsources = { a = "a" }\nkey = "a"', r"gone\.sql cannot be read"),
        ('sql = "fresh.sql"\nsources = { force = "a" }\nkey = "a"', "'force' is reserved"),
    ],
)
def test_settings_error_names_key_and_cause(section, message, home):
    write_file(
        home / "mapfold.toml", f'{SETTINGS}\n[pipelines.other]\n{section}\n[pipelines.bitset]\nschedule = "@quarterly"'
    )
    assert list(Settings(Home.from_environment()).errors) == ["other"]
    with pytest.raises(mapfold.BadCall, match=message):
        mapfold.run("other")
