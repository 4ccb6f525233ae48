"""Runs a user's SELECTs on empty tables, which finds their errors and their columns before any work starts."""

import io
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from mapfold.common.errors import MapfoldError
from mapfold.jobs.sql_job import SqlParams
from mapfold.jobs.sql_job.parse_tree import ParseTree
from mapfold.sql.database import Database, open_database
from mapfold.sql.statement import Statement

LINES_SCHEMA = pa.schema({"line_id": pa.uint32(), "text": pa.string(), "file": pa.string()})
REJECT_COLUMNS = ["line_id", "reject"]


class Binding(NamedTuple):
    mapped: pa.Schema
    result: pa.Schema
    """The published columns."""
    partition_column: str | None
    """The column of `mapped` by which the reduce may run on each partition alone."""
    sort_positions: list[int]
    """The columns, from 1, by which the reduce's rows must still be sorted."""


def get_map_input(params: SqlParams, schemas: Mapping[str, pa.Schema], statement: Statement) -> tuple[str, pa.Schema]:
    """Return the name and the columns of the table that the map reads. The source's own columns take precedence."""
    if params.DEFINITION.input_format == "lines":
        return "lines", LINES_SCHEMA
    added_names = {"file"} | statement.identifiers & {"line_id"}
    added_names -= set(map(str.lower, schemas["input"].names))
    return "records", pa.schema([*schemas["input"], *(field for field in LINES_SCHEMA if field.name in added_names)])


def has_reject_columns(names: Sequence[str]) -> bool:
    return set(REJECT_COLUMNS) <= set(names)


def bind_statements(params: SqlParams, schemas: Mapping[str, pa.Schema]) -> Binding:
    """`schemas` has the columns of each source, by parameter name."""
    definition, values, mapped = params.DEFINITION, params.model_dump(mode="json"), pa.schema([])
    statement, is_pipeline = Statement.read(definition.reduce_sql), definition.input_format == "sources"
    with open_database(memory=1) as database:
        for name in params.TABLE_PARAMS:
            database.register_table(name, schemas[name].empty_table())
        if not is_pipeline:
            mapped = _bind_map(database, params, schemas)
            database.register_renamed(
                "mapped", database.scan_stream(lambda: [to_work_table(mapped.empty_table())]), mapped
            )
        schema, sum_names = database.describe_user_statement(statement, values)
    result = _choose_result_schema(statement, schema, sum_names, definition.columns, definition.key)
    tree, key_field = (
        ParseTree(statement),
        next((field for field in mapped if field.name.lower() == definition.key[0].lower()), None),
    )
    is_partitionable = (
        key_field is not None and _has_exact_text(key_field.type) and tree.is_partitionable(key_field.name)
    )
    positions = dict.fromkeys(schema.names.index(name) + 1 for name in (*definition.key, *result.names))
    return Binding(
        mapped,
        result,
        key_field.name if key_field and is_partitionable else None,
        [] if tree.is_sorted_by(definition.key) else list(positions),
    )


def to_work_table(table: pa.Table) -> pa.Table:
    """Name the columns by their indices, so that a user's names never collide with the engine's."""
    return table.rename_columns([f"column_{index}" for index in range(table.num_columns)])


def _bind_map(database: Database, params: SqlParams, schemas: Mapping[str, pa.Schema]) -> pa.Schema:
    statement = Statement.read(params.DEFINITION.map_sql)
    table_name, input_schema = get_map_input(params, schemas, statement)
    database.register_table(table_name, input_schema.empty_table())
    schema, _ = database.describe_user_statement(statement, params.model_dump(mode="json"))
    database.unregister_table(table_name)
    schema = pa.schema(
        field for field in schema if not (has_reject_columns(schema.names) and field.name in REJECT_COLUMNS)
    )
    _check_storable(statement, schema)
    return schema


def _choose_result_schema(
    statement: Statement, schema: pa.Schema, sum_names: Sequence[str], columns: Mapping[str, str], key: Sequence[str]
) -> pa.Schema:
    if missing_names := [name for name in (*key, *columns) if name not in schema.names]:
        raise MapfoldError(
            f"{statement.file_name} must return the column {missing_names[0]}; it returns {', '.join(schema.names)}."
        )
    types = {
        field.name: field.type.value_type if pa.types.is_dictionary(field.type) else field.type for field in schema
    }
    result = pa.schema(dict(columns) or types | dict.fromkeys(sum_names, pa.int64()))
    for name in key:
        if pa.types.is_nested(result.field(name).type):
            raise MapfoldError(
                f"{statement.file_name}: the `key` column {name} is a {result.field(name).type}, which has no order."
            )
    _check_storable(statement, result)
    return result


def _check_storable(statement: Statement, schema: pa.Schema) -> None:
    for field in schema:
        try:
            pq.write_table(pa.schema([field]).empty_table(), io.BytesIO())
        except pa.ArrowException:
            raise MapfoldError(
                f"{statement.file_name}: Parquet cannot store {field.name}, a {field.type}. Cast it."
            ) from None


def _has_exact_text(data_type: pa.DataType) -> bool:
    """Return whether equal values have equal text, from which the bucket is computed. Floats do not: 0 equals -0."""
    return bool(
        data_type == pa.string()
        or pa.types.is_integer(data_type)
        or pa.types.is_date(data_type)
        or pa.types.is_timestamp(data_type)
    )
