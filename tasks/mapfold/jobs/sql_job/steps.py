"""The map runs the user's first SELECT, and the shuffle the second. The reduce validates the rows.

A SQL pipeline has only the second: its map converts each source to Parquet.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mapfold.common.errors import CheckFailed, MapfoldError
from mapfold.common.resources import ResourceBudget
from mapfold.engine.context import Context
from mapfold.engine.partition import Partition
from mapfold.engine.shuffle_query import ShuffleQuery
from mapfold.engine.steps import Steps
from mapfold.inputs.sources.rows import read_rows
from mapfold.inputs.split_data import SplitData
from mapfold.jobs.sql_job import SqlParams, sources
from mapfold.jobs.sql_job.binding import REJECT_COLUMNS, get_map_input, has_reject_columns, to_work_table
from mapfold.jobs.sql_job.sources import MAPPED_SCHEMA, RESULT_SCHEMA, load_side_table
from mapfold.kernels.spans import Spans
from mapfold.shuffle.map_output_view import scan_map_output
from mapfold.shuffle.packed_writer import compute_buckets
from mapfold.spec.table import Table
from mapfold.sql.database import Database
from mapfold.sql.database_pool import DatabasePool
from mapfold.sql.statement import Statement
from mapfold.storage.checked_file import CheckedFile
from mapfold.storage.parquet import write_batches

SOURCE_PREFIX = "source-"


def map_split(split: SplitData, context: Context[SqlParams]) -> dict[str, pa.Table]:
    params = context.params
    if split.role in params.TABLE_PARAMS:  # a side input is read here only to count and reject its records
        _, rows = read_rows(split, load_side_table(context, split.role).schema)
        return {SOURCE_PREFIX + split.role: to_work_table(rows)} if params.DEFINITION.input_format == "sources" else {}
    statement = Statement.read(params.DEFINITION.map_sql)
    input_name, input_rows = _read_map_input(split, statement, context)
    with context.get_shared(_create_pool).acquire() as database:
        database.register_table(input_name, input_rows)
        for name in params.TABLE_PARAMS:
            database.store_table(name, load_side_table(context, name))
        rows = pa.concat_tables(database.stream_user_statement(statement, params.model_dump(mode="json")))
        database.unregister_table(input_name)
    if has_reject_columns(rows.column_names):
        rows = _reject_records(rows, split)
    if rows.column_names != load_side_table(context, MAPPED_SCHEMA).column_names:
        raise MapfoldError(f"{statement.file_name}: its columns depend on the data. Select them by name.")
    if (partition_column := context.side_data["partition_column"]) is None:
        return {"mapped": to_work_table(rows)}
    keys = Spans.from_arrow(rows[partition_column].cast(pa.string()).fill_null("").combine_chunks())
    return {"mapped": to_work_table(rows).append_column("bucket", [compute_buckets(keys)])}


def _create_pool(context: Context[SqlParams]) -> DatabasePool:
    return DatabasePool(ResourceBudget.resolve(context.params.memory, context.params.workers).memory_per_worker // 2)


def _read_map_input(split: SplitData, statement: Statement, context: Context[SqlParams]) -> tuple[str, pa.Table]:
    if context.params.DEFINITION.input_format == "lines":
        lines = split.read_record_lines()
        offsets, rows = lines.starts, pa.table({"text": lines.to_arrow()})
    else:
        offsets, rows = read_rows(split, load_side_table(context, "input").schema)
    name, schema = get_map_input(context.params, {"input": rows.schema}, statement)
    columns = {"line_id": offsets}
    if "file" in schema.names:
        row_counts = np.diff(offsets.searchsorted(split.offsets.astype(offsets.dtype)))
        file_indices = np.repeat(np.arange(len(split.ranges), dtype=np.int32), row_counts)
        columns["file"] = pa.DictionaryArray.from_arrays(file_indices, pa.array(split.file_names), safe=False)
    columns |= dict(zip(rows.column_names, rows.columns, strict=True))
    return name, pa.table({column_name: columns[column_name] for column_name in schema.names})


def _reject_records(rows: pa.Table, split: SplitData) -> pa.Table:
    """Reject each record that has a row with a `reject` reason, and return the rows of the other records."""
    rejected_rows = rows.filter(rows["reject"].is_valid())
    record_offsets, first_indices = np.unique(rejected_rows["line_id"].to_numpy(), return_index=True)
    reasons = rejected_rows["reject"].take(first_indices)
    for reason in reasons.unique():
        split.reject(record_offsets[np.asarray(pc.equal(reasons, reason))], str(reason))
    is_accepted = pc.invert(pc.is_in(rows["line_id"], rejected_rows["line_id"]))
    return rows.filter(is_accepted).drop_columns(REJECT_COLUMNS)


@dataclass(frozen=True, kw_only=True)
class UserQuery(ShuffleQuery):
    context: Context[SqlParams]

    def execute(
        self,
        database: Database,
        tables: Mapping[str, Sequence[CheckedFile]],
        buckets: range | None,
        target: Path,
        params: Mapping[str, Any],
    ) -> int:
        context, statement = self.context, Statement.read(self.sql_path)

        def register_map_output(name: str, files: Sequence[CheckedFile], schema: pa.Schema) -> None:
            empty_table = to_work_table(schema.empty_table())
            relation = (
                scan_map_output(database, files, set(empty_table.column_names), buckets)
                if files
                else database.scan_stream(lambda: [empty_table])
            )
            database.register_renamed(name, relation, schema)

        is_pipeline = context.params.DEFINITION.input_format == "sources"
        for name in context.params.TABLE_PARAMS:
            if is_pipeline:
                register_map_output(name, tables.get(SOURCE_PREFIX + name, ()), load_side_table(context, name).schema)
            else:
                database.register_table(name, load_side_table(context, name))
        if not is_pipeline:
            register_map_output("mapped", tables.get("mapped", ()), load_side_table(context, MAPPED_SCHEMA).schema)
        values, sort_positions = context.params.model_dump(mode="json"), context.side_data["sort_positions"]
        batches = database.stream_user_statement(statement, values, sort_positions)
        return write_batches(target, batches, compression="none", use_dictionary=False, write_statistics=False)


def get_shuffles(context: Context[SqlParams]) -> dict[str, ShuffleQuery]:
    is_global = context.side_data["partition_column"] is None
    return {"result": UserQuery(context.params.DEFINITION.reduce_sql, is_global, context=context)}


def get_tables(context: Context[SqlParams]) -> dict[str, Table]:
    schema = load_side_table(context, RESULT_SCHEMA).schema
    return {"result": Table(schema, context.params.DEFINITION.key, is_user_defined=True)}


def reduce_rows(partition: Partition, context: Context[SqlParams]) -> Iterator[tuple[str, pa.Table]]:
    table, definition = get_tables(context)["result"], context.params.DEFINITION
    file_name, last_key = definition.reduce_sql.name, table.schema.empty_table().select(table.key)
    for batch in partition.iter_shuffled("result"):
        names = set(batch.column_names)
        if not (names >= set(table.schema.names) if definition.columns else names == set(table.schema.names)):
            raise CheckFailed(f"{file_name}: its columns depend on the data. Select them by name.")
        batch = pa.table(
            [_cast_result(batch[field.name], field, file_name) for field in table.schema], schema=table.schema
        )
        keys = pa.concat_tables([last_key, batch.select(table.key)])
        if np.any(np.diff(pc.sort_indices(keys, [(name, "ascending") for name in table.key]).to_numpy()) != 1):
            raise CheckFailed(f"{file_name} must sort {', '.join(table.key)} as the types that `columns` gives them.")
        last_key = keys[-1:]
        yield "result", batch


def _cast_result(values: pa.ChunkedArray, field: pa.Field, file_name: str) -> pa.ChunkedArray:
    try:
        return values.cast(field.type)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise CheckFailed(
            f"{file_name}: the column {field.name} does not fit {field.type} ({error}). Cast it in the SQL."
        ) from None


STEPS = Steps(
    get_detectors=sources.get_detectors,
    is_plain_text=sources.is_plain_text,
    get_side_data=sources.check_statements,
    prescan=sources.PRESCAN,
    map=map_split,
    get_shuffles=get_shuffles,
    reduce=reduce_rows,
    get_tables=get_tables,
    reduce_size_factor=1 / 4,
    map_memory_factor=8,
)
