"""The classic MapReduce jobs as Airflow pipelines that publish versioned Parquet datasets."""

from typing import TYPE_CHECKING

from mapfold import airflow
from mapfold.api import combine, datasets, open, prune, rollback, verify, versions
from mapfold.common.errors import BadCall, BadInput, CheckFailed, MapfoldError
from mapfold.jobs.sql_job import sql_job
from mapfold.spec.params import Params, option

if TYPE_CHECKING:
    from mapfold.typed_run import run
else:
    from mapfold.api import run

__all__ = [
    "BadCall",
    "BadInput",
    "CheckFailed",
    "MapfoldError",
    "Params",
    "airflow",
    "combine",
    "datasets",
    "open",
    "option",
    "prune",
    "rollback",
    "run",
    "sql_job",
    "verify",
    "versions",
]
