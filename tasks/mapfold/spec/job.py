"""The declaration of a job: all that a DAG file or `--help` needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from mapfold.spec.params import Params


@dataclass(frozen=True)
class SqlDefinition:
    """The arguments of `sql_job` that determine its result."""

    map_sql: Path
    """In a SQL pipeline, which has one SELECT, the same as `reduce_sql`."""
    reduce_sql: Path
    columns: Mapping[str, str]
    """Empty if they are those of `reduce_sql`."""
    key: Sequence[str]
    input_format: Literal["lines", "table", "sources"]


@dataclass(frozen=True)
class Job:
    name: str
    summary: str
    """One line."""
    details: str
    """Markdown that describes the input and the result, for the DAG's page and `--help`."""
    params: type[Params]
    package: str
    """The package whose modules implement the job. They import Arrow, DuckDB and Numba, so they load on demand."""
    steps_module: str = "steps"
    """The module of `package` that defines `STEPS`."""
    has_prescan: bool = False
    sql: SqlDefinition | None = None
