"""`mapfold ui`: Airflow's API server, scheduler and DAG processor on the private home, on loopback only."""

import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from http.client import HTTPConnection
from pathlib import Path

from mapfold.airflow.private_home import AIRFLOW_COMMAND, build_environment, ensure_secret_file, migrate_database
from mapfold.common.errors import MapfoldError
from mapfold.storage.home import Home

HOST = "127.0.0.1"
START_TIMEOUT_SECONDS = 300
STOP_TIMEOUT_SECONDS = 20


def serve_ui(home: Home, port: int) -> None:
    _check_port_available(port)
    migrate_database(home)
    passwords_path = ensure_secret_file(
        home.airflow / "passwords.json", json.dumps({"admin": secrets.token_urlsafe(18)})
    )
    environment = build_environment(home) | {
        "AIRFLOW__API__PORT": str(port),
        "AIRFLOW__API__BASE_URL": f"http://{HOST}:{port}",
        "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"http://{HOST}:{port}/execution/",
        "AIRFLOW__LOGGING__LOGGING_LEVEL": "INFO",  # also the level of the task logs in the UI
        "MAPFOLD_INPUT_ROOTS": "\n".join([os.getcwd(), os.environ.get("MAPFOLD_INPUT_ROOTS", "")]),
    }
    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(signal_number, signal.default_int_handler)
    print("Starting Airflow...", file=sys.stderr)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        processes: dict[Path, subprocess.Popen[bytes]] = {}
        stack.callback(_stop_processes, processes)

        def start_process(*command: str) -> subprocess.Popen[bytes]:
            log_path = home.airflow / f"{command[0]}.log"
            log_file = stack.enter_context(log_path.open("wb"))
            processes[log_path] = subprocess.Popen(
                [*AIRFLOW_COMMAND, *command],
                env=environment,
                stdout=log_file,
                stderr=log_file,
                stdin=subprocess.DEVNULL,
                process_group=0,
            )
            return processes[log_path]

        start_process("api-server")
        if start_process("dags", "reserialize").wait():  # register the DAGs before the address is printed
            raise MapfoldError(f"Airflow could not register the DAGs. See {home.airflow / 'dags.log'}.")
        del processes[home.airflow / "dags.log"]
        start_process("dag-processor")
        deadline = time.monotonic() + START_TIMEOUT_SECONDS
        while not _is_healthy(port):
            _poll_processes(processes, timed_out=time.monotonic() > deadline)
        start_process("scheduler", "--skip-serve-logs")
        password = json.loads(passwords_path.read_text())["admin"]
        print(f"Address   http://{HOST}:{port}\nUser      admin\nPassword  {password}", flush=True)
        print(f"The password is stored in {passwords_path}. Ctrl-C stops Airflow.", file=sys.stderr)
        while True:
            _poll_processes(processes)


def _check_port_available(port: int) -> None:
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise MapfoldError(
            f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}. Set a different --port."
        ) from None


def _is_healthy(port: int) -> bool:
    connection = HTTPConnection(HOST, port, timeout=5)
    try:
        connection.request("GET", "/api/v2/monitor/health")
        return connection.getresponse().status == 200
    except OSError:
        return False
    finally:
        connection.close()


def _poll_processes(processes: dict[Path, subprocess.Popen[bytes]], timed_out: bool = False) -> None:
    time.sleep(0.5)
    for log_path, process in processes.items():
        if process.poll() is not None or timed_out:
            status = f"did not start within {START_TIMEOUT_SECONDS} s" if timed_out else "has exited"
            raise MapfoldError(f"Airflow's {log_path.stem} {status}. See {log_path}.")


def _stop_processes(processes: dict[Path, subprocess.Popen[bytes]]) -> None:
    """Terminate each process group. The API server is last, because running tasks report to it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for process in reversed(processes.values()):
        with suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(process.pid, signal.SIGTERM)
            process.wait(STOP_TIMEOUT_SECONDS)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
