"""A private AIRFLOW_HOME in mapfold's home, with SQLite, error-level logging, loopback only, and mapfold's DAGs."""

import fcntl
import os
import secrets
import subprocess
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from mapfold.common.errors import MapfoldError
from mapfold.common.package_data import DAGS_DIRECTORY
from mapfold.storage.home import Home

AIRFLOW_COMMAND = [sys.executable, "-P", "-m", "mapfold.airflow.command"]

# Without --skip-serve-logs, these start a log server on all interfaces, regardless of the configuration.
LOG_SERVING_COMMANDS = {"scheduler", "triggerer", "worker"}

INHERITED_SETTINGS = ("AIRFLOW__LOGGING__", "AIRFLOW__CORE__DEFAULT_TIMEZONE")
LOGGING_DEFAULTS = {
    "AIRFLOW__LOGGING__LOGGING_LEVEL": "ERROR",
    "AIRFLOW__LOGGING__NAMESPACE_LEVELS": "py.warnings=ERROR",
}


def build_environment(home: Home) -> dict[str, str]:
    """Return Airflow's environment. Drop most inherited settings, since they may select another database."""
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith(("AIRFLOW__", "AIRFLOW_CONFIG"))
    }
    overrides = {name: value for name, value in os.environ.items() if name.startswith(INHERITED_SETTINGS)}
    jwt_secret_path = ensure_secret_file(home.airflow / "jwt_secret", secrets.token_hex(32))
    return (
        inherited
        | LOGGING_DEFAULTS
        | overrides
        | {
            "MAPFOLD_HOME": str(home.root),
            "AIRFLOW_HOME": str(home.airflow),
            "AIRFLOW__CORE__DAGS_FOLDER": str(DAGS_DIRECTORY),
            "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
            "AIRFLOW__CORE__PARALLELISM": "2",
            # The default, forkserver, would import Airflow again in each worker, without the GC settings of `command`.
            "AIRFLOW__CORE__MP_START_METHOD": "fork",
            "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "False",
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(home.airflow / "passwords.json"),
            "AIRFLOW__API_AUTH__JWT_SECRET": jwt_secret_path.read_text(),
            "AIRFLOW__API__HOST": "127.0.0.1",
            "AIRFLOW__DATABASE__SQL_ALCHEMY_POOL_ENABLED": "False",
        }
    )


def ensure_secret_file(path: Path, content: str) -> Path:
    """Create `path` with mode 0600 if it is missing, write `content` if it is empty, and return `path`."""
    with open(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        if not file.read():
            file.write(content)
    return path


def migrate_database(home: Home) -> None:
    """Create or upgrade the database, once for each release of Airflow."""
    home.airflow.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (home.airflow / "migrated").open("a+") as marker:
        fcntl.flock(marker, fcntl.LOCK_EX)
        marker.seek(0)
        if marker.read() == version("apache-airflow-core") and (home.airflow / "airflow.db").exists():
            return
        if sys.stderr.isatty():
            print("Setting up Airflow. Later commands skip this.", file=sys.stderr)
        result = subprocess.run(
            [*AIRFLOW_COMMAND, "db", "migrate"], env=build_environment(home), capture_output=True, text=True
        )
        if result.returncode:
            raise MapfoldError(f"`airflow db migrate` failed in {home.airflow}:\n{result.stdout}{result.stderr}")
        marker.truncate(0)
        marker.write(version("apache-airflow-core"))


def run_airflow(home: Home, arguments: Sequence[str]) -> None:
    """Replace this process with `airflow ARGUMENTS`."""
    if arguments[:1] == ("standalone",):
        raise MapfoldError("`airflow standalone` serves logs on every network interface. Use `mapfold ui`.")
    migrate_database(home)
    serves_logs = LOG_SERVING_COMMANDS & set(arguments[:1]) or arguments[:2] == ("celery", "worker")
    extra_arguments = ["--skip-serve-logs"] if serves_logs else []
    os.execve(sys.executable, [*AIRFLOW_COMMAND, *arguments, *extra_arguments], build_environment(home))
