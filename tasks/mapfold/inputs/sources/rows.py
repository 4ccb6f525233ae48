"""Reads a source in two passes: the first finds each split's possible types, and the second converts to common ones."""

import json
import re
from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mapfold.common.errors import BadInput
from mapfold.inputs.input_file import InputFile
from mapfold.inputs.read_records import read_records
from mapfold.inputs.readers import parquet
from mapfold.inputs.readers.delimited import is_quoted
from mapfold.inputs.sources.json_types import infer_structure, merge_structures, parse_objects, select_json
from mapfold.inputs.sources.text_types import choose_type, list_candidate_types
from mapfold.inputs.split_data import SplitData
from mapfold.kernels.jit import Array
from mapfold.kernels.spans import Spans

DATED_NAME_PATTERN = re.compile(r"dataset:[^@/]+@([\d-]*)/")
"""Matches the name of a file in a range of dates."""

STRUCTURE_KEY = b"json_structure"

type SplitTypes = dict[str, Any]
"""`texts` has the candidate types of each CSV column, and `structure` that of JSON Lines."""


def scan_types(split: SplitData) -> SplitTypes:
    if split.layout.format == "jsonl":
        return {"structure": infer_structure(_read_json_lines(split).to_arrow())}
    return {"texts": {name: list_candidate_types(texts) for name, texts in _read_csv_columns(split)[1].items()}}


def infer_schema(files: Sequence[InputFile], split_types: Sequence[SplitTypes]) -> pa.Schema:
    """Return the schema of the source `files`, whose text splits have `split_types`. Names are case-insensitive."""
    structure = reduce(merge_structures, (types.get("structure", "NULL") for types in split_types), "NULL")
    csv_fields = _choose_text_fields(item for types in split_types for item in types.get("texts", {}).items())
    fields = [*csv_fields, *parse_objects(pa.array([], pa.string()), structure).schema]
    for file in {
        json.dumps(file.layout.column_types): file for file in files if file.layout.format == "parquet"
    }.values():
        with parquet.open_input(file) as parquet_file:
            fields += map(parquet_file.schema_arrow.field, file.layout.columns or ())
    constants = {item: None for file in files for item in (file.layout.constants or {}).items()}
    fields += _choose_text_fields(
        (name, list_candidate_types(pa.array([value or None], pa.string()))) for name, value in constants
    )
    if any(DATED_NAME_PATTERN.match(file.name) for file in files) and all(
        field.name.lower() != "date" for field in fields
    ):
        fields.append(pa.field("date", pa.date32()))
    return pa.schema(_unify_fields(fields), {STRUCTURE_KEY: json.dumps(structure)})


def read_rows(split: SplitData, schema: pa.Schema) -> tuple[Array, pa.Table]:
    """Return the offsets of the split's valid records, and their rows in `schema`."""
    if split.layout.format == "csv":
        offsets, columns = _read_csv_columns(split)
    elif split.layout.format == "jsonl":
        lines = _read_json_lines(split)
        table = parse_objects(lines.to_arrow(), json.loads(schema.metadata[STRUCTURE_KEY]))
        offsets, columns = lines.starts, dict(zip(table.column_names, table.columns, strict=True))
    else:
        offsets, columns = (
            read_records(split).offsets,
            dict(zip(split.table.column_names, split.table.columns, strict=True)),
        )
    constants = {
        name: pa.repeat(pa.scalar(value or None, pa.string()), len(offsets))
        for name, value in (split.layout.constants or {}).items()
    }
    columns = {name.lower(): values for name, values in (constants | columns).items()}
    if "date" not in columns and (matches := list(map(DATED_NAME_PATTERN.match, split.file_names))) and any(matches):
        dates = pa.array([match and (match[1] or None) for match in matches], pa.string()).cast(pa.date32())
        columns["date"] = dates.take(split.get_range_indices(offsets))
    arrays = [_cast_column(split, columns.get(field.name.lower(), pa.nulls(len(offsets))), field) for field in schema]
    return offsets, pa.table(arrays, names=schema.names)


def _read_csv_columns(split: SplitData) -> tuple[Array, dict[str, pa.Array]]:
    """Unquoted fields are stripped, and an empty field is null."""
    records, columns = read_records(split), {}
    for name in split.layout.columns or ():
        fields = records.get_text(name)
        stripped = fields.strip()
        if np.any(stripped.lengths != fields.lengths):
            keeps_spaces = is_quoted(fields)
            fields = Spans(
                fields.data,
                np.where(keeps_spaces, fields.starts, stripped.starts),
                np.where(keeps_spaces, fields.ends, stripped.ends),
            )
        columns[name] = (
            fields.to_arrow() if fields.lengths.all() else pc.if_else(fields.lengths > 0, fields.to_arrow(), None)
        )
    return records.offsets, columns


def _read_json_lines(split: SplitData) -> Spans:
    lines = split.read_record_lines()
    is_object = select_json("json_objects", lines.to_arrow())[0].to_numpy()
    split.reject(lines.starts[~is_object], "not a JSON object")
    return lines[is_object]


def _choose_text_fields(candidates: Iterable[tuple[str, list[str]]]) -> list[pa.Field]:
    columns: dict[str, tuple[str, set[str]]] = {}
    for name, type_names in candidates:
        columns.setdefault(name.lower(), (name, set(type_names)))[1].intersection_update(type_names)
    return [pa.field(name, choose_type(type_names)) for name, type_names in columns.values()]


def _unify_fields(fields: Iterable[pa.Field]) -> list[pa.Field]:
    """Types that have no common one become text, as does a column without values."""
    columns: dict[str, tuple[str, list[pa.Schema]]] = {}
    for field in fields:
        data_type = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
        columns.setdefault(field.name.lower(), (field.name, []))[1].append(pa.schema({"column": data_type}))
    unified = []
    for name, schemas in columns.values():
        try:
            data_type = pa.unify_schemas(schemas, promote_options="permissive").types[0]
        except pa.ArrowException:
            data_type = pa.string()
        unified.append(pa.field(name, pa.string() if data_type == pa.null() else data_type))
    return unified


def _cast_column(split: SplitData, values: pa.Array, field: pa.Field) -> pa.Array:
    try:
        return values.cast(field.type)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise BadInput(
            f"{split.file_names[0]}: the column {field.name!r} cannot be read as {field.type}, the common type of all "
            f"the files ({error}). Write it with one type in every file."
        ) from None
