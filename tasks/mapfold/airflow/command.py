"""Runs Airflow's CLI with garbage collector settings that reduce its startup time, and two workarounds."""

import atexit
import gc
import sqlite3
import sys
from contextlib import suppress
from typing import Any


def repair_in_process_paths() -> None:
    """Airflow 3.4.1 and httpx2 both encode the paths of `dags test`'s API, which corrupts a non-ASCII DAG id."""
    from a2wsgi import asgi

    build_scope = asgi.build_scope

    def build_decoded_scope(environ: Any) -> Any:
        scope = build_scope(environ)
        with suppress(UnicodeError):
            scope["path"] = scope["path"].encode("latin-1").decode()
        return scope

    asgi.build_scope = build_decoded_scope


def lock_sqlite_before_savepoints() -> None:
    """A backfill reads and then writes in a savepoint. Without the lock, it fails if the scheduler writes between."""
    from sqlalchemy import Connection, Engine, event

    @event.listens_for(Engine, "savepoint")
    def acquire_write_lock(connection: Connection, name: str) -> None:
        driver_connection = connection.connection.driver_connection
        if isinstance(driver_connection, sqlite3.Connection) and not driver_connection.in_transaction:
            driver_connection.execute("PRAGMA busy_timeout = 60000")
            driver_connection.execute("BEGIN IMMEDIATE")


if __name__ == "__main__":
    # Airflow allocates millions of objects at startup, and GC takes a third of a short command's time.
    gc.set_threshold(200_000, 20, 20)
    atexit.register(gc.freeze)

    from airflow.__main__ import main
    from airflow.sdk.exceptions import ParamValidationError

    if sys.argv[1:3] == ["dags", "test"]:
        repair_in_process_paths()
    if sys.argv[1:2] in (["backfill"], ["api-server"]):
        lock_sqlite_before_savepoints()
    try:
        main()  # type: ignore[no-untyped-call]
    except ParamValidationError as error:
        print(f"Error: {str(error).splitlines()[0]}", file=sys.stderr)
        sys.exit(2)
