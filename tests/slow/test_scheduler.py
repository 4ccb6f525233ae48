"""Backfills, followers, clearing and a user's own DAG, under the real scheduler in a time zone east of UTC."""

import json
import shutil
import subprocess
from types import SimpleNamespace

import pytest
import s3fs

import mapfold
from conftest import ROOT
from helpers import write_file
from slow.servers import AirflowClient, find_free_port, wait_until

PAGES_BY_DATE = {"2024-03-01": "ab", "2024-03-02": "bc", "2024-03-03": "cd", "2024-03-04": "ade", "2024-03-05": "ef"}
USER_DAG = """
from airflow.sdk import DAG, task
from mapfold.airflow import build_task_group

with DAG("etl", schedule=None):
    @task
    def extract():
        return "s3://mapfold/etl/ids.txt"

    @task
    def load(output):
        return output

    load(build_task_group("bitset", input=extract(), dataset="loaded", conn_id="lake").output)
"""


@pytest.fixture(scope="module")
def airflow(servers, s3):
    from mapfold.airflow.private_home import AIRFLOW_COMMAND, build_environment, migrate_database
    from mapfold.storage.home import Home

    root = shutil.copytree(ROOT / "examples/daily_crawl", servers.directory / "project/.mapfold")
    home, port, dags_directory = Home(root, root), find_free_port(), servers.directory / "dags"
    with (root / "mapfold.toml").open("a") as settings:
        settings.write('[pipelines."集合"]\njob = "bitset"\ninput = "ids.txt"\nschedule = "manual"\n')
    for name in ("pipelines.py", "bitset.py"):
        write_file(dags_directory / name, (ROOT / "dags" / name).read_text())
    write_file(dags_directory / "etl.py", USER_DAG)
    secret = (servers.secrets_directory / "s3_key").read_text()
    connection = {
        "conn_type": "aws",
        "login": "mapfold",
        "password": secret,
        "extra": {"endpoint_url": s3["AWS_ENDPOINT_URL"]},
    }
    migrate_database(home)
    passwords_file = write_file(home.airflow / "passwords.json", json.dumps({"admin": "test"}))
    environment = build_environment(home) | {
        "AIRFLOW__CORE__DAGS_FOLDER": str(dags_directory),
        "AIRFLOW__CORE__DEFAULT_TIMEZONE": "Asia/Tokyo",
        "AIRFLOW__API__PORT": str(port),
        "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"http://127.0.0.1:{port}/execution/",
        "AIRFLOW__LOGGING__LOGGING_LEVEL": "INFO",
        "AIRFLOW_CONN_LAKE": json.dumps(connection),
        "AWS_EC2_METADATA_DISABLED": "true",
    }

    def run_command(*arguments):
        return subprocess.run([*AIRFLOW_COMMAND, *arguments], env=environment, capture_output=True, text=True)

    servers.start("api", [*AIRFLOW_COMMAND, "api-server"], env=environment)
    assert run_command("dags", "reserialize").returncode == 0
    api = AirflowClient(port, passwords_file)
    servers.start("scheduler", [*AIRFLOW_COMMAND, "scheduler", "--skip-serve-logs"], env=environment)
    file_system = s3fs.S3FileSystem(key="mapfold", secret=secret, endpoint_url=s3["AWS_ENDPOINT_URL"])
    return SimpleNamespace(api=api, home=root, run_command=run_command, file_system=file_system)


@pytest.fixture(autouse=True)
def project_home(airflow, home, monkeypatch):
    monkeypatch.setenv("MAPFOLD_HOME", str(airflow.home))


def clear_tasks(api, run_path, *task_ids):
    _, dag_id, _, run_id = run_path.split("/")
    options = {
        "dag_run_id": run_id,
        "task_ids": task_ids,
        "include_downstream": True,
        "only_failed": False,
        "dry_run": False,
    }
    assert api.client.post(f"/api/v2/dags/{dag_id}/clearTaskInstances", json=options).is_success
    return api.wait_for_final_state(run_path)


def list_runs(api, dag_id, run_type):
    return [run for run in api.get(f"dags/{dag_id}/dagRuns")["dag_runs"] if run["run_type"] == run_type]


def test_backfill_out_of_order_with_a_retried_date_feeds_a_sql_follower(airflow):
    def write_pages(date, pages):
        write_file(
            airflow.home.parent / "crawl" / date / "1.txt",
            "".join(f"{page}\n" if page == "?" else f"a.example/{page}\n" for page in pages),
        )

    def has_finished(dag_id, run_type):
        states = [run["state"] for run in list_runs(airflow.api, dag_id, run_type)]
        return len(states) == 5 and set(states) <= {"success", "failed"}

    for date, pages in (PAGES_BY_DATE | {"2024-03-02": "b?"}).items():
        write_pages(date, pages)
    dates = ["--from-date", "2024-03-01", "--to-date", "2024-03-05"]
    process = airflow.run_command(
        "backfill", "create", "--dag-id", "crawl", *dates, "--run-backwards", "--max-active-runs", "2"
    )
    assert process.returncode == 0, process.stderr
    wait_until(lambda: has_finished("crawl", "backfill"), "the backfill", timeout=900)
    (failed_run,) = (run for run in list_runs(airflow.api, "crawl", "backfill") if run["state"] == "failed")
    write_pages("2024-03-02", PAGES_BY_DATE["2024-03-02"])
    assert clear_tasks(airflow.api, f"dags/crawl/dagRuns/{failed_run['dag_run_id']}", "map") == "success"
    wait_until(lambda: has_finished("new_urls", "asset_triggered"), "the follower", timeout=900)
    new_urls = (mapfold.open(f"new_urls@{date}").table()["url"].to_pylist() for date in PAGES_BY_DATE)
    assert ["".join(url[-1] for url in urls) for urls in new_urls] == ["ab", "c", "d", "e", "f"]
    assert airflow.run_command("backfill", "create", "--dag-id", "bitset", *dates).returncode != 0


def test_failure_is_explained_and_clearing_is_safe(airflow):
    api = airflow.api
    write_file(airflow.home / "ids.txt", "1\nx\n")
    run_path = api.trigger_dag("集合")
    assert api.wait_for_final_state(run_path) == "failed"
    (failed_task,) = (task for task in api.list_task_instances(run_path) if task["state"] == "failed")
    for text in (api.get(run_path)["note"], json.dumps(failed_task)):
        assert ("ids.txt:2" in text, "rejects" in text) == (True, True)
    assert "frames" not in json.dumps(api.get(f"{run_path}/taskInstances/map/logs/1?map_index=0")["content"])
    write_file(airflow.home / "ids.txt", "1\n2\n")
    assert (clear_tasks(api, run_path, "map"), "集合@1: 2 rows" in api.get(run_path)["note"]) == ("success", True)
    for task_id in ("reduce", "ingest"):
        assert (clear_tasks(api, run_path, task_id), "Nothing has changed" in api.get(run_path)["note"]) == (
            "success",
            True,
        )
    assert api.get("assets/events?source_dag_id=集合")["total_entries"] == len(mapfold.versions("集合")) == 1


def test_task_group_reads_s3_through_a_connection(airflow):
    airflow.file_system.pipe_file("mapfold/etl/ids.txt", b"4 5")
    for expected_change in (True, False):
        run_path = airflow.api.trigger_dag("etl")
        assert airflow.api.wait_for_final_state(run_path) == "success"
        assert (
            airflow.api.get(f"{run_path}/taskInstances/load/xcomEntries/return_value")["value"]["changed"]
            == expected_change
        )
    assert mapfold.open("loaded").table()["value"].to_pylist() == [4, 5]
