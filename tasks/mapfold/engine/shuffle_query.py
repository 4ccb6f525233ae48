"""The declaration of a shuffle statement."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mapfold.common.package_data import SQL_DIRECTORY
from mapfold.shuffle.map_output_view import register_map_output
from mapfold.sql.database import Database
from mapfold.sql.statement import Statement
from mapfold.storage.checked_file import CheckedFile


@dataclass(frozen=True)
class ShuffleQuery:
    """One SELECT over the map output and the side tables, run for each partition."""

    sql_path: Path
    is_global: bool = False
    """Whether it instead runs once over all buckets, for the reduce of every partition to read."""

    def execute(
        self,
        database: Database,
        tables: Mapping[str, Sequence[CheckedFile]],
        buckets: range | None,
        target: Path,
        params: Mapping[str, Any],
    ) -> int:
        """Write the rows for `buckets`, by default all, to `target`, and return their count."""
        statement = Statement.read(self.sql_path)
        for name in tables.keys() & statement.identifiers:
            register_map_output(database, name, tables[name], statement.identifiers, buckets)
        return database.copy_to_file(statement, target, params)


GROUP_BY_KEY = {"groups": ShuffleQuery(SQL_DIRECTORY / "shared" / "group_by_key.sql")}
"""The shuffle of a packed table, which `Partition.iter_packed_batches` reads."""
