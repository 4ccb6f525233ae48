"""An Airflow DAG that keeps a SQLite table equal to a dataset."""

import sqlite3
from contextlib import closing
from typing import Any

from airflow.sdk import DAG, task

import mapfold
from mapfold.airflow import build_task_group


@task
def extract() -> str:
    return "urls.txt"


@task
def load(output: dict[str, Any]) -> None:
    version = mapfold.open(output["version_id"])
    with closing(sqlite3.connect("urls.db")) as database, database:
        database.execute("CREATE TABLE IF NOT EXISTS urls (url PRIMARY KEY, domain)")
        database.execute("CREATE TABLE IF NOT EXISTS loaded (version_id)")
        (loaded_id,) = database.execute("SELECT max(version_id) FROM loaded").fetchone()
        for batch in version.stream.diff_since(loaded_id, distinct=True):
            for row in batch.to_pylist():
                if row["change"] == "removed":
                    database.execute("DELETE FROM urls WHERE url = :url", row)
                else:
                    database.execute("REPLACE INTO urls VALUES (:url, :domain)", row)
        database.execute("DELETE FROM loaded")
        database.execute("INSERT INTO loaded VALUES (?)", [version.version_id])


with DAG("sync_sqlite", schedule=None):
    load(build_task_group("urls_by_domain", input=extract(), dataset="urls").output)  # type: ignore[arg-type]
