"""The docker-compose.yaml settings on real services: Postgres, Redis, S3 and two workers with no shared directory."""

import json
import shutil
import subprocess

import fsspec
import pytest

import mapfold
from cases import JOBS, build_case
from helpers import to_rows
from slow.cluster import COMPOSE, STORE_URL, Cluster, build_local_overrides
from slow.servers import (
    HOST,
    ROOT,
    kill_with_descendants,
    wait_until,
)


@pytest.fixture(scope="module")
def cluster(servers, s3):
    services = Cluster(servers, s3["AWS_ENDPOINT_URL"])
    return services.api, {name: services.start_worker(name) for name in ("one", "two")}


@pytest.fixture(autouse=True)
def shared_store(s3, home, monkeypatch):
    for name, value in (s3 | {"MAPFOLD_STORE": STORE_URL}).items():
        monkeypatch.setenv(name, value)
    type(fsspec.filesystem("s3")).clear_instance_cache()


def upload_input(name, text):
    fsspec.filesystem("s3").pipe_file(f"mapfold/input/{name}/in.txt", text.encode())
    return f"s3://mapfold/input/{name}"


def test_all_dags_match_local_runner(cluster, servers):
    api, workers = cluster
    cases = {job: build_case(job) for job in JOBS}
    run_paths = {
        job: api.trigger_dag(job, input=upload_input(job, case.text), split_size="500B", partitions=2, **case.params)
        for job, case in cases.items()
    }
    for job, case in cases.items():
        assert api.wait_for_final_state(run_paths[job]) == "success", api.list_task_instances(run_paths[job])
        local = mapfold.run(job, f"s3://mapfold/input/{job}", dataset="local", force=True, **case.params)
        assert to_rows(mapfold.open(job).table()) == to_rows(local.table()) == case.expected
    for name in workers:
        assert list((servers.directory / name).glob("airflow/logs/*/run_id=manual*/task_id=map")), name
    secret = (servers.secrets_directory / "s3_key").read_text()
    assert not [log for log in servers.directory.rglob("*.log") if secret in log.read_text(errors="replace")]
    assert secret not in json.dumps(mapfold.open("bitset").manifest)


def test_run_succeeds_after_worker_is_killed_during_map(cluster, servers):
    api, workers = cluster
    values = list(range(0, 3000, 3))
    run_path = api.trigger_dag(
        "bitset", input=upload_input("many", "\n".join(map(str, values))), split_size="200B", dataset="survivor"
    )

    def find_map_worker():
        for task in api.list_task_instances(run_path):
            if (task["task_id"], task["state"]) == ("map", "running"):
                log_pattern = f"*/airflow/logs/*/run_id={task['dag_run_id']}/task_id=map/map_index={task['map_index']}"
                return next(
                    (log.relative_to(servers.directory).parts[0] for log in servers.directory.glob(log_pattern)), None
                )
        return None

    kill_with_descendants(workers[wait_until(find_map_worker, "a map task", poll_interval=0.1)])
    assert api.wait_for_final_state(run_path) == "success"
    assert any(task["try_number"] > 1 for task in api.list_task_instances(run_path))
    assert mapfold.open("survivor").table()["value"].to_pylist() == values


def test_compose_file_is_valid_and_has_tested_settings(servers):
    command = ["docker-compose", "--profile", "s3", "config", "--format", "json"]
    services = json.loads(subprocess.check_output(command, cwd=ROOT))["services"]
    assert build_local_overrides(servers, 0).keys() <= services["worker"]["environment"].keys()
    assert not any(name.startswith("AWS_") for name in services["worker"]["environment"])  # they outrank a role
    literal_settings = {name: value for name, value in COMPOSE["x-settings"].items() if "${" not in value}
    for name in ("migrate", "api-server", "scheduler", "dag-processor", "worker"):
        assert literal_settings.items() <= services[name]["environment"].items()
    assert [port["host_ip"] for service in services.values() for port in service.get("ports", [])] == [HOST]
    assert "container_name" not in services["worker"]


def test_cluster_env_file_overrides_the_defaults(tmp_path):
    shutil.copy(ROOT / "docker-compose.yaml", tmp_path)
    shutil.copytree(ROOT / "deploy", tmp_path / "deploy")
    overrides = {"MAPFOLD_STORE": STORE_URL, "MAPFOLD_INPUT_ROOTS": "/data/other"}
    (tmp_path / ".env.cluster").write_text("".join(f"{name}={value}\n" for name, value in overrides.items()))
    config = json.loads(subprocess.check_output(["docker-compose", "config", "--format", "json"], cwd=tmp_path))
    assert overrides.items() <= config["services"]["worker"]["environment"].items()
