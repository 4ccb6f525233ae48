"""A user's SELECT over the tables of a version."""

from collections.abc import Callable, Iterable, Iterator, Mapping

import pyarrow as pa

from mapfold.catalog.rows import ResultEncoding, iter_rows
from mapfold.catalog.version import Version
from mapfold.common.errors import BadCall
from mapfold.common.resources import ResourceBudget
from mapfold.sql.database import open_database


def run_user_query(
    version: Version,
    encoding: ResultEncoding | None,
    sql: str,
    sources: Mapping[str, Callable[[], Iterable[pa.Table]]] = {},
) -> Iterator[pa.Table]:
    for name in sources:
        if name.lower() in version.manifest.tables:
            raise BadCall(f"{version.label} has a table named {name}. Give the source another name.")
    budget = ResourceBudget.resolve()
    with open_database(budget.memory, budget.workers) as database:
        for table in version.manifest.tables:
            if table == "result" and encoding:
                database.register_restartable_stream(table, lambda: iter_rows(version, "result", encoding))
            else:
                database.register_read_only_files(table, version.list_files(table))
        for name, iter_tables in sources.items():
            database.register_restartable_stream(name, iter_tables)
        yield from database.run_user_query(sql)
