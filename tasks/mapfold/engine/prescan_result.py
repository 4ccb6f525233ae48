"""The output of a prescan, from which a job computes its side data."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from mapfold.common.resources import ResourceBudget
from mapfold.engine.scan_output import ScanOutput
from mapfold.inputs.input_file import InputFile
from mapfold.shuffle.map_output import write_map_output
from mapfold.shuffle.map_output_view import register_map_output
from mapfold.sql.database import open_database
from mapfold.sql.statement import Statement
from mapfold.storage.parquet import read_table

SCANNED_TABLE = "scanned"


@dataclass
class PrescanResult:
    files: Sequence[InputFile]
    output: ScanOutput
    budget: ResourceBudget
    output_directory: Path
    run_directory: Path
    min_partition_count: int = 1
    """Increased by a job whose work is larger than the input size suggests."""

    @property
    def row_count(self) -> int:
        return sum(split.row_counts[SCANNED_TABLE] for split in self.output.splits)

    def read_tables(self) -> list[pa.Table]:
        """Return the rows of each split."""
        return list(map(read_table, self.output.list_files(SCANNED_TABLE)))

    def select(self, sql_path: Path, empty_table: pa.Table, **params: Any) -> pa.Table:
        """Run a SELECT over the view `scanned`. `empty_table` gives its columns if no split was scanned."""
        with open_database(self.budget.database_memory, self.budget.workers, self.run_directory) as database:
            if files := self.output.list_files(SCANNED_TABLE):
                register_map_output(database, SCANNED_TABLE, files, Statement.read(sql_path).identifiers)
            else:
                database.register_table(SCANNED_TABLE, empty_table.append_column("record_id", pa.array([], pa.int64())))
            return database.select(sql_path, **params)

    def store_side_table(self, name: str, table: pa.Table) -> None:
        """Make `table` available in `Context.side_tables`, and to the shuffle as a view."""
        write_map_output(self.output_directory / f"{name}.parquet", table)
