"""Sums the segments' tables of counts by key into the one table of a version."""

from collections.abc import Sequence
from contextlib import suppress

from mapfold.catalog.version import VersionFile
from mapfold.common.errors import CorruptFile
from mapfold.common.package_data import SQL_DIRECTORY
from mapfold.engine.run import Run
from mapfold.engine.staged_version import StagedVersion
from mapfold.spec.table import Table
from mapfold.sql.database import open_database

type Files = Sequence[VersionFile]


def write_totals(
    run: Run, staged: StagedVersion, name: str, table: Table, files: Files, shared_indices: set[int]
) -> None:
    """Write the sum of `files`. `shared_indices` are the base version's segments that are among them."""
    if shared_indices:
        base = run.base
        base_files = [list(map(base.get_file, segment.tables.get(name, ()))) for segment in base.manifest.segments]
        shared_files = {file for index in shared_indices for file in base_files[index]}
        added = [*base.list_files(name), *(file for file in files if file not in shared_files)]
        subtracted = [file for segment_files in base_files for file in segment_files if file not in shared_files]
        if _count_rows([*added, *subtracted]) < _count_rows(files):  # updating the base's totals reads fewer rows
            with suppress(CorruptFile):
                return _write_sum(run, staged, name, table, added, subtracted)
    return _write_sum(run, staged, name, table, files, [])


def _count_rows(files: Files) -> int:
    return sum(file.entry.rows or 0 for file in files)


def _write_sum(run: Run, staged: StagedVersion, name: str, table: Table, added: Files, subtracted: Files) -> None:
    with open_database(run.budget.database_memory, run.budget.workers, run.directory) as database:
        for view, files in (("added", added), ("subtracted", subtracted)):
            if files:
                database.register_files(view, files)
            else:
                database.register_table(view, table.schema.empty_table())
        batches = database.stream(SQL_DIRECTORY / "shared" / "sum_totals.sql")
        staged.write_table(name, table, (batch.rename_columns(table.schema.names) for batch in batches))
