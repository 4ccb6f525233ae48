import json
import os
import random
import runpy
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import s3fs

ROOT = Path(__file__).parents[2]
HOST = "127.0.0.1"
# Below the ephemeral range, so that no outgoing connection takes a port before its server binds it. None is used twice.
CANDIDATE_PORTS = iter(random.sample(range(10_000, 22_000), 12_000))


def find_free_port():
    for port in CANDIDATE_PORTS:
        with suppress(OSError), socket.create_server((HOST, port)):
            return port
    raise AssertionError("No port is free")


def wait_until(condition, description, timeout=300, poll_interval=0.5):
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        with suppress(OSError, httpx.TransportError):
            if result := condition():
                return result
        time.sleep(poll_interval)
    raise AssertionError(f"Timed out after {timeout} s waiting for {description}")


def is_listening(port):
    socket.create_connection((HOST, port), 1).close()
    return True


def kill_with_descendants(process):
    import psutil

    with suppress(psutil.NoSuchProcess):
        for member in [*psutil.Process(process.pid).children(recursive=True), psutil.Process(process.pid)]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
    process.wait()


class ServerGroup(ExitStack):
    def __init__(self, directory):
        super().__init__()
        self.directory, self.secrets_directory = directory, directory / "secrets"
        self.postgres_port, self.redis_port = find_free_port(), find_free_port()
        self.secrets_directory.mkdir()
        make_secrets = runpy.run_path(str(ROOT / "deploy/make_secrets.py"))["make_secrets"]
        make_secrets(self.secrets_directory, f"{HOST}:{self.postgres_port}", f"{HOST}:{self.redis_port}")

    def start(self, name, command, **options):
        log = self.enter_context((self.directory / f"{name}.log").open("w"))
        process = subprocess.Popen(
            list(map(str, command)), **{"stdout": log, "stderr": log, "cwd": self.directory} | options
        )
        self.callback(kill_with_descendants, process)
        return process


def start_s3(servers):
    port = find_free_port()
    port_options = [
        f"-{component}.port{protocol_suffix}={find_free_port()}"
        for component in ("master", "volume", "filer")
        for protocol_suffix in ("", ".grpc")
    ]
    options = [
        f"-ip={HOST}",
        f"-ip.bind={HOST}",
        "-master.telemetry=false",
        "-master.volumeSizeLimitMB=256",
        "-volume.max=256",
    ]
    s3_options = [
        f"-s3.port={port}",
        f"-s3.port.grpc={find_free_port()}",
        "-s3.port.iceberg=0",
        f"-s3.config={servers.secrets_directory}/s3.json",
    ]
    servers.start("s3", ["weed", "server", f"-dir={servers.directory}", *options, *port_options, "-s3", *s3_options])
    client_options = {
        "key": "mapfold",
        "secret": (servers.secrets_directory / "s3_key").read_text(),
        "endpoint_url": f"http://{HOST}:{port}",
    }
    wait_until(lambda: is_listening(port), "S3")
    file_system = s3fs.S3FileSystem(**client_options, skip_instance_cache=True)
    wait_until(lambda: file_system.mkdir("mapfold") is None, "bucket creation")
    wait_until(lambda: file_system.pipe_file("mapfold/ready", b"ready" * 1000) or True, "the first S3 write")
    return {
        "AWS_SHARED_CREDENTIALS_FILE": str(servers.secrets_directory / "aws_credentials"),
        "AWS_ENDPOINT_URL": client_options["endpoint_url"],
        "AWS_EC2_METADATA_DISABLED": "true",
    }


def start_postgres(servers):
    bin_directory = Path(shutil.which("initdb")).parent
    directory = Path(servers.enter_context(tempfile.TemporaryDirectory()))
    password_file = Path(shutil.copy(servers.secrets_directory / "postgres_password", directory))
    process_options = {"cwd": directory}
    if os.geteuid() == 0:  # Postgres refuses to run as root
        process_options["user"] = "nobody"
        for path in (directory, password_file):
            shutil.chown(path, "nobody")
    initdb_command = [
        bin_directory / "initdb",
        "-D",
        "data",
        "-U",
        "airflow",
        "-A",
        "scram-sha-256",
        "-E",
        "UTF8",
        f"--pwfile={password_file}",
    ]
    subprocess.run(initdb_command, check=True, capture_output=True, **process_options)
    subprocess.run(
        [bin_directory / "postgres", "--single", "-D", "data", "postgres"],
        input=b"CREATE DATABASE airflow",
        check=True,
        capture_output=True,
        **process_options,
    )
    server = servers.start(
        "postgres",
        [bin_directory / "postgres", "-D", "data", "-h", HOST, "-p", servers.postgres_port, "-k", "", "-F"],
        **process_options,
    )
    servers.callback(lambda: server.send_signal(signal.SIGQUIT) or server.wait())
    wait_until(lambda: is_listening(servers.postgres_port), "Postgres")


def start_redis(servers):
    servers.start(
        "redis",
        ["redis-server", servers.secrets_directory / "redis.conf", "--bind", HOST, "--port", servers.redis_port],
    )
    wait_until(lambda: is_listening(servers.redis_port), "Redis")


def start_airflow(servers, name, settings, *command):
    """Start the Airflow `command` with its own AIRFLOW_HOME, MAPFOLD_HOME and TMPDIR, to simulate a separate host."""
    (service_directory := servers.directory / name).mkdir()
    service_environment = {
        "AIRFLOW_HOME": str(service_directory / "airflow"),
        "MAPFOLD_HOME": str(service_directory / "home"),
        "TMPDIR": str(service_directory),
    }
    inherited_environment = {
        key: value for key, value in os.environ.items() if not key.startswith(("AIRFLOW", "MAPFOLD"))
    }
    return servers.start(
        name, [sys.executable, "-m", "airflow", *command], env=inherited_environment | settings | service_environment
    )


class AirflowClient:
    def __init__(self, port, passwords_file):
        self.client = httpx.Client(base_url=f"http://{HOST}:{port}", timeout=120, trust_env=False)
        credentials = {"username": "admin", "password": json.loads(passwords_file.read_text())["admin"]}
        token = wait_until(
            lambda: self.client.post("/auth/token", json=credentials).json()["access_token"], "the API server"
        )
        self.client.headers["Authorization"] = f"Bearer {token}"

    def get(self, path):
        return self.client.get(f"/api/v2/{path}").json()

    def trigger_dag(self, dag_id, **conf):
        wait_until(lambda: "dag_id" in self.get(f"dags/{dag_id}"), f"the DAG {dag_id}")
        response = self.client.post(f"/api/v2/dags/{dag_id}/dagRuns", json={"logical_date": None, "conf": conf})
        assert response.is_success, response.text
        return f"dags/{dag_id}/dagRuns/{response.json()['dag_run_id']}"

    def wait_for_final_state(self, run_path):
        wait_until(lambda: self.get(run_path)["state"] in ("success", "failed"), run_path, timeout=900, poll_interval=2)
        return self.get(run_path)["state"]

    def list_task_instances(self, run_path):
        return self.get(f"{run_path}/taskInstances?limit=100")["task_instances"]
