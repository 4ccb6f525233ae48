"""The services of docker-compose.yaml as local processes."""

import json

import yaml

from slow.servers import HOST, ROOT, AirflowClient, find_free_port, start_airflow, start_postgres, start_redis

COMPOSE = yaml.safe_load((ROOT / "docker-compose.yaml").read_text())
STORE_URL = "s3://mapfold/cluster"


def build_local_overrides(servers, port):
    """Return the settings that differ from the containers': addresses, paths, and no health server on 0.0.0.0."""
    return {
        "AIRFLOW__CORE__DAGS_FOLDER": str(ROOT / "dags"),
        "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"http://{HOST}:{port}/execution/",
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(servers.secrets_directory / "passwords.json"),
        "AIRFLOW__SCHEDULER__ENABLE_HEALTH_CHECK": "False",
        "MAPFOLD_SECRETS": str(servers.secrets_directory),
        "MAPFOLD_INPUT_ROOTS": "s3://mapfold/input",
        "MAPFOLD_STORE": STORE_URL,
        "NUMBA_CACHE_DIR": "",
        "MPLCONFIGDIR": str(servers.directory / "matplotlib"),
    }


class Cluster:
    """Starts every service but the workers."""

    def __init__(self, servers, s3_endpoint_url):
        start_postgres(servers)
        start_redis(servers)
        port, password = find_free_port(), (servers.secrets_directory / "s3_key").read_text()
        connection = {"conn_type": "generic", "login": "mapfold", "password": password}
        self._servers = servers
        self._settings = {name: value.replace("$$", "$") for name, value in COMPOSE["x-settings"].items()}
        self._settings |= build_local_overrides(servers, port) | {
            "AWS_SHARED_CREDENTIALS_FILE": str(servers.directory / "none"),
            "AWS_EC2_METADATA_DISABLED": "true",
            "MAPFOLD_S3_CONNECTION": "store",
            "AIRFLOW_CONN_STORE": json.dumps(connection | {"extra": {"endpoint_url": s3_endpoint_url}}),
        }
        assert self._start_service("migrate").wait() == 0, (servers.directory / "migrate.log").read_text()
        self._start_service("api-server", "--host", HOST, "--port", port)
        self._start_service("dag-processor")
        self.api = AirflowClient(port, servers.secrets_directory / "passwords.json")
        self._start_service("scheduler", "--skip-serve-logs")

    def start_worker(self, name):
        return self._start_service("worker", "--skip-serve-logs", "--celery-hostname", name, name=name)

    def _start_service(self, service, *extra_arguments, name=None):
        command = COMPOSE["services"][service]["command"].split()
        return start_airflow(self._servers, name or service, self._settings, *command, *extra_arguments)
