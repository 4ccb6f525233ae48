"""Writes the DAG file for an existing Airflow deployment."""

from pathlib import Path

from mapfold.common.errors import BadCall
from mapfold.storage.home import Home

FIRST_LINE = '"""The Airflow DAGs of mapfold\'s jobs and pipelines, written by `mapfold init`."""\n'
BODY_TEMPLATE = """
import os

from mapfold.airflow.factory import build_dags

os.environ.setdefault("MAPFOLD_HOME", {home!r})
globals().update(build_dags())
"""


def install_dags(dags_directory: Path, home: Home) -> Path:
    path = dags_directory / "mapfold_dags.py"
    if path.exists() and not path.read_text(encoding="utf-8").startswith(FIRST_LINE):
        raise BadCall(f"{path} exists, and `mapfold init` did not write it. Move or delete it first.")
    dags_directory.mkdir(parents=True, exist_ok=True)
    path.write_text(FIRST_LINE + BODY_TEMPLATE.format(home=str(home.root)), encoding="utf-8")
    return path
