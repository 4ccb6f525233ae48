"""The sources of a user's job. The prescan decides their types, and stores each side input as a side table."""

import json
import re
from collections.abc import Sequence
from itertools import chain

import pyarrow as pa

from mapfold.common.errors import BadCall, BadInput, MapfoldError
from mapfold.engine.context import Context, SideData
from mapfold.engine.prescan_result import PrescanResult
from mapfold.engine.steps import Prescan
from mapfold.inputs.detection import Detectors
from mapfold.inputs.file_splits import iter_file_splits
from mapfold.inputs.input_file import InputFile
from mapfold.inputs.sources.layouts import build_source_detectors
from mapfold.inputs.sources.rows import SplitTypes, infer_schema, read_rows, scan_types
from mapfold.inputs.split_data import SplitData
from mapfold.jobs.sql_job import SqlParams
from mapfold.jobs.sql_job.binding import bind_statements
from mapfold.jobs.sql_job.parse_tree import ParseTree
from mapfold.spec.params import TableParams
from mapfold.sql.statement import Statement
from mapfold.storage.parquet import read_table, write_batches

MAPPED_SCHEMA, RESULT_SCHEMA = "mapped-schema", "result-schema"
"""Side tables without rows. So is that of each source, named after its parameter, unless it is a side input."""

TYPE_INDEPENDENT_ERROR_PATTERN = re.compile(
    "Parser Error|Catalog Error|Permission Error|must (have|return)|not found|does not (exist|have a column)"
)


def get_detectors(params: SqlParams) -> Detectors:
    if not isinstance(params, TableParams) or not _list_roles(params):
        return {}
    trees = [ParseTree(Statement.read(path)) for path in (params.DEFINITION.map_sql, params.DEFINITION.reduce_sql)]
    if not params.TABLE_PARAMS:
        trees.pop()
    return build_source_detectors(params, lambda name: any(tree.may_read_column(name) for tree in trees))


def is_plain_text(file: InputFile, params: SqlParams) -> bool:
    return file.role not in _list_roles(params)


def check_statements(files: Sequence[InputFile], params: SqlParams) -> SideData:
    """Raise the errors that are certain before the prescan: the types of text are unknown, and the keys of JSON."""
    if params.input and not params.INPUT_PARAMS:
        raise BadCall(f"This pipeline has no `input`. Set its sources instead: {', '.join(params.TABLE_PARAMS)}.")
    formats = {file.layout.format for file in files if not is_plain_text(file, params)}
    header_types = [
        {"role": file.role, "texts": dict.fromkeys(file.layout.columns or (), ())}
        for file in files
        if file.layout.format == "csv"
    ]
    if formats.isdisjoint({"jsonl", "binary"}):
        try:
            bind_statements(params, _infer_schemas(files, header_types, params))
        except MapfoldError as error:
            if "csv" not in formats or TYPE_INDEPENDENT_ERROR_PATTERN.search(str(error)):
                raise
    return {}


def load_side_table(context: Context[SqlParams], name: str) -> pa.Table:
    return context.get_shared(_load_side_tables)[name]


def _load_side_tables(context: Context[SqlParams]) -> dict[str, pa.Table]:
    return {name: read_table(file) for name, file in context.side_tables.items()}


def _list_roles(params: SqlParams) -> list[str]:
    return [*["input"] * (params.DEFINITION.input_format == "table"), *params.TABLE_PARAMS]


def _infer_schemas(
    files: Sequence[InputFile], split_types: Sequence[SplitTypes], params: SqlParams
) -> dict[str, pa.Schema]:
    schemas = {}
    for role in _list_roles(params):
        role_files = [file for file in files if file.role == role]
        schemas[role] = infer_schema(role_files, [types for types in split_types if types["role"] == role])
        if not schemas[role]:
            names = ", ".join(file.name for file in role_files[:3])
            raise BadInput(f"`{role}` has no columns: {names} must be CSV with a header, JSON Lines or Parquet.")
    return schemas


def _scan_split(split: SplitData, context: Context[SqlParams]) -> pa.Table:
    return pa.table({"types": [json.dumps(scan_types(split) | {"role": split.role})]})


def _store_sources(prescan: PrescanResult, context: Context[SqlParams]) -> SideData:
    params, split_types = context.params, [json.loads(table[0][0].as_py()) for table in prescan.read_tables()]
    schemas = _infer_schemas(prescan.files, split_types, params)
    binding = bind_statements(params, schemas)
    for name, schema in (schemas | {MAPPED_SCHEMA: binding.mapped, RESULT_SCHEMA: binding.result}).items():
        is_side_input = name in params.TABLE_PARAMS and params.DEFINITION.input_format != "sources"
        files = [
            file for file in prescan.files if is_side_input and file.role == name and file.layout.format != "binary"
        ]
        batches = (read_rows(split, schema)[1] for split in iter_file_splits(files, params.encoding))
        write_batches(prescan.output_directory / f"{name}.parquet", chain([schema.empty_table()], batches))
    return {"partition_column": binding.partition_column, "sort_positions": binding.sort_positions}


PRESCAN = Prescan[SqlParams](lambda file, params: file.layout.format in ("csv", "jsonl"), _scan_split, _store_sources)
