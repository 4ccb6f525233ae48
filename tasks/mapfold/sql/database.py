"""DuckDB connections. mapfold's own statements come only from files, with bound parameters."""

import glob
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from mapfold.common.errors import BadCall, MapfoldError
from mapfold.common.urls import is_url
from mapfold.sql.arrow_stream import RestartableStream, to_batch_reader
from mapfold.sql.statement import Statement
from mapfold.storage.checked_file import CheckedFile
from mapfold.storage.local import create_scratch_directory
from mapfold.storage.parquet import iter_batches, open_parquet

MIN_MEMORY_PER_THREAD = 128 << 20
"""With less, DuckDB cannot allocate the buffers through which it spills."""

BATCH_ROW_COUNT = 1 << 16
HUGEINT_IN_ARROW = pa.decimal128(38, 0)


class Database:
    def __init__(self, connection: duckdb.DuckDBPyConnection, scratch_directory: Path) -> None:
        self.scratch_directory = scratch_directory
        self._connection = connection
        self._stored_names: set[str] = set()
        self._allowed_paths: list[str] = []
        self._is_restricted = False
        self._file_system: Any = None
        self._stream_errors: list[MapfoldError] = []

    def register_table(self, name: str, table: pa.Table) -> None:
        self._connection.register(name, table)

    def store_table(self, name: str, table: pa.Table) -> None:
        """Copy `table` into DuckDB unless it is there. Its statistics make a join faster than with an Arrow view."""
        if name not in self._stored_names:
            self._connection.from_arrow(table).create(f'"{name}"')
            self._stored_names.add(name)

    def unregister_table(self, name: str) -> None:
        self._connection.unregister(name)

    def register_renamed(self, name: str, relation: duckdb.DuckDBPyRelation, schema: pa.Schema) -> None:
        """Register the first columns of `relation` under the names of `schema`. Integer sums become integers again."""
        columns = map(duckdb.ColumnExpression, relation.columns)
        expressions = (
            (column.cast(duckdb.sqltypes.HUGEINT) if field.type == HUGEINT_IN_ARROW else column).alias(field.name)
            for column, field in zip(columns, schema, strict=False)
        )
        relation.select(*expressions).create_view(name)

    def register_stream(self, name: str, tables: Iterable[pa.Table]) -> None:
        """Register a view that can be scanned once. The first of `tables` is required and gives the schema."""
        self._connection.register(name, to_batch_reader(self._record_errors(tables)))

    def register_restartable_stream(self, name: str, iter_tables: Callable[[], Iterable[pa.Table]]) -> None:
        self.register_relation(name, self.scan_stream(iter_tables))

    def register_relation(self, name: str, relation: duckdb.DuckDBPyRelation) -> None:
        relation.create_view(name)

    def register_files(self, name: str, files: Sequence[CheckedFile]) -> None:
        self.register_relation(name, self.scan_files(files))

    def register_read_only_files(self, name: str, files: Sequence[CheckedFile]) -> None:
        """Register a view for a user's statement, which can neither write `files` nor read corrupt bytes."""
        from mapfold.sql.read_only_files import ReadOnlyFileSystem

        if self._file_system is None:
            self._file_system = ReadOnlyFileSystem()
            self._connection.register_filesystem(self._file_system)
        self._allowed_paths += (urls := list(map(self._file_system.add_file, files)))
        with self.translate_file_errors():
            self._connection.read_parquet(urls).create_view(name)

    def register_struct_view(self, name: str, sql_path: Path, plain_column: str, **structs: Sequence[str]) -> None:
        """Register a SELECT's `plain_column`, and for each of `structs` a struct of the columns that it lists."""
        struct_columns = (
            duckdb.FunctionExpression("struct_pack", *map(duckdb.ColumnExpression, columns)).alias(struct_name)
            for struct_name, columns in structs.items()
        )
        relation = self._connection.sql(Statement.read(sql_path).text)
        relation.select(duckdb.ColumnExpression(plain_column), *struct_columns).create_view(name)

    def scan_stream(self, iter_tables: Callable[[], Iterable[pa.Table]]) -> duckdb.DuckDBPyRelation:
        return self._connection.from_arrow(RestartableStream(lambda: self._record_errors(iter_tables())))

    def scan_files(self, files: Sequence[CheckedFile]) -> duckdb.DuckDBPyRelation:
        """Scan files that the statement reads whole."""
        if is_url(files[0].path):  # DuckDB has no built-in S3 client
            return self.scan_stream(lambda: _iter_file_tables(files))
        for file in files:
            file.verify()
        # DuckDB reads each path as a glob, and by default a directory named `a=b` as a column.
        patterns = [glob.escape(str(file.path)) for file in files]
        self._allowed_paths += {*patterns, *(str(file.path) for file in files)}
        return self._connection.read_parquet(patterns, hive_partitioning=False)

    def select(self, sql_path: Path, **params: Any) -> pa.Table:
        statement = Statement.read(sql_path)
        with _translate_sql_errors(statement), self.translate_file_errors():
            used_params = self._filter_params(statement.text, params)
            return self._connection.sql(statement.text, params=used_params).to_arrow_table()

    def stream(self, sql_path: Path) -> Iterator[pa.Table]:
        """Yield a SELECT's rows in batches. The first is empty and gives the schema."""
        return _iter_relation(self._connection.sql(Statement.read(sql_path).text))

    def copy_to_file(self, statement: Statement, target: Path, params: Mapping[str, Any]) -> int:
        """Write the rows of `statement` to the work file `target`, and return their count."""
        options = "FORMAT parquet, COMPRESSION uncompressed, DICTIONARY_SIZE_LIMIT 0"
        sql = f"COPY ({statement.text}\n) TO $target ({options})"
        with _translate_sql_errors(statement), self.translate_file_errors():
            cursor = self._connection.execute(sql, self._filter_params(sql, {**params, "target": str(target)}))
        return int(cursor.fetchall()[0][0])

    def run_user_query(self, sql: str) -> Iterator[pa.Table]:
        """Run a user's SELECT, which can read the registered views and no other file."""
        self._restrict_file_access()
        try:
            statement_types = [statement.type.name for statement in self._connection.extract_statements(sql)]
            if statement_types not in (["SELECT"], ["EXPLAIN"]):
                raise BadCall(f"`sql` must be one SELECT, since a version is read-only; got {statement_types}.")
            with self.translate_file_errors():
                yield from _iter_relation(self._connection.sql(sql))
        except (duckdb.Error, OSError) as error:
            raise BadCall(str(error)) from None

    def describe_user_statement(self, statement: Statement, params: Mapping[str, Any]) -> tuple[pa.Schema, list[str]]:
        """Return the schema, and the names of the HUGEINT columns, which is the type of an integer sum."""
        with _translate_sql_errors(statement), self.translate_file_errors():
            relation = self._open_user_statement(statement, params, "LIMIT 0")
            sum_names = [
                name
                for name, data_type in zip(relation.columns, relation.types, strict=True)
                if data_type.id == "hugeint"
            ]
            return relation.to_arrow_table().schema, sum_names

    def stream_user_statement(
        self, statement: Statement, params: Mapping[str, Any], sort_positions: Sequence[int] = ()
    ) -> Iterator[pa.Table]:
        """Yield an empty batch and then the rows. The statement can read only the registered tables."""
        order = f"ORDER BY {', '.join(map(str, sort_positions))}" if sort_positions else ""
        with _translate_sql_errors(statement), self.translate_file_errors():
            yield from _iter_relation(self._open_user_statement(statement, params, order))

    def _open_user_statement(
        self, statement: Statement, params: Mapping[str, Any], suffix: str
    ) -> duckdb.DuckDBPyRelation:
        self._restrict_file_access()
        if [part.type.name for part in self._connection.extract_statements(statement.text)] not in (
            ["SELECT"],
            ["MULTI"],
        ):
            raise MapfoldError(f"{statement.file_name} must have one SELECT.")
        sql = f"FROM ({statement.text}\n) {suffix}"
        return self._connection.sql(sql, params=self._filter_params(sql, params))

    def _restrict_file_access(self) -> None:
        if not self._is_restricted:
            self._connection.execute("SET allowed_paths = $paths", {"paths": self._allowed_paths})
            self._connection.execute("SET enable_external_access = false; SET lock_configuration = true")
            self._is_restricted = True

    @contextmanager
    def translate_file_errors(self) -> Iterator[None]:
        """Raise the original error of a stream or a file, of which DuckDB keeps only the text."""
        try:
            yield
        except Exception:
            if error := next(iter(self._stream_errors), self._file_system and self._file_system.error):
                raise error from None
            raise

    def _record_errors(self, tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
        try:
            yield from tables
        except MapfoldError as error:
            self._stream_errors.append(error)
            raise

    def _filter_params(self, sql: str, params: Mapping[str, Any]) -> dict[str, Any]:
        """Keep only the `params` that `sql` names, because DuckDB rejects any other."""
        (statement,) = self._connection.extract_statements(sql)
        return {name: params[name] for name in statement.named_parameters if name in params}


@contextmanager
def open_database(memory: int, threads: int = 1, spill_directory: Path | None = None) -> Iterator[Database]:
    with create_scratch_directory(spill_directory) as scratch_directory:
        config: dict[str, Any] = {
            "threads": threads,
            "memory_limit": f"{max(memory, MIN_MEMORY_PER_THREAD * threads)}B",
            "temp_directory": str(scratch_directory / "spill"),
            "autoinstall_known_extensions": False,
            "python_enable_replacements": False,
        }
        try:
            with duckdb.connect(config=config) as connection:
                connection.execute("SET enable_progress_bar = false")
                database = Database(connection, scratch_directory)
                with database.translate_file_errors():
                    yield database
        except duckdb.IOException as error:
            raise OSError(str(error)) from None
        except duckdb.OutOfMemoryException as error:
            raise MapfoldError(f"{str(error).splitlines()[0]}. Increase `memory` or `partitions`.") from None


@contextmanager
def _translate_sql_errors(statement: Statement) -> Iterator[None]:
    """Prefix an error with the statement's file name, since it most likely belongs to a user's job."""
    try:
        yield
    except duckdb.PermissionException as error:
        remedy = "SQL reads only its named tables: declare the file in `side_inputs`, or in a pipeline's `sources`."
        raise MapfoldError(f"{statement.file_name}: {str(error).splitlines()[0]}. {remedy}") from None
    except (duckdb.ProgrammingError, duckdb.DataError, duckdb.NotSupportedError) as error:
        raise MapfoldError(f"{statement.file_name}: {error}") from None
    except OSError as error:  # Arrow's form of an error that DuckDB raises after the first batch
        if not re.match(r"(Conversion|Invalid Input|Out of Range) Error", str(error)):
            raise
        raise MapfoldError(f"{statement.file_name}: {error}") from None


def _iter_relation(relation: duckdb.DuckDBPyRelation) -> Iterator[pa.Table]:
    reader: Any = relation.to_arrow_reader(BATCH_ROW_COUNT)
    yield pa.Table.from_batches([], reader.schema)
    yield from (pa.Table.from_batches([batch]) for batch in reader)


def _iter_file_tables(files: Sequence[CheckedFile]) -> Iterator[pa.Table]:
    with open_parquet(files[0]) as parquet_file:
        yield parquet_file.schema_arrow.empty_table()
    for file in files:
        yield from iter_batches(file, BATCH_ROW_COUNT)
