"""The columns of `keep_columns`. Work files name them by index, as in `hotel_0`, since SQL ignores letter case."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from mapfold.common.errors import BadCall
from mapfold.inputs.input_file import InputFile
from mapfold.inputs.layout import KEPT_PREFIX
from mapfold.inputs.records import Records
from mapfold.kernels.spans import Spans

SIDE_DATA_KEY = "kept_columns"
STORED_TYPE_PATTERN = re.compile(r"bool|u?int\d+|float|double|date32\[day]|timestamp\[\w+]")
"""The Arrow types that have an alias, and that DuckDB and Parquet preserve."""


class KeptColumn(NamedTuple):
    name: str
    work_name: str
    result_name: str
    data_type: pa.DataType


def infer_kept_types(
    files_by_side: Mapping[str, Sequence[InputFile]], names: Sequence[str]
) -> dict[str, dict[str, str]]:
    """Return, for each side, the type of each of `names` that any of its files has."""
    types: dict[str, dict[str, str]] = {side: {} for side in files_by_side}
    for name in names:
        key, is_found = KEPT_PREFIX + name, False
        for side, files in files_by_side.items():
            layouts = [
                file.layout for file in files if key in (file.layout.columns or {}) | (file.layout.constants or {})
            ]
            is_found |= bool(layouts)
            if layouts and name != "id":
                types[side][name] = _unify_types({(layout.column_types or {}).get(key, "string") for layout in layouts})
            elif any((layout.labels or {}).get(key) != (layout.labels or {}).get("id") for layout in layouts):
                raise BadCall(
                    f"`keep_columns` cannot have id, since {side}_id is another column. Rename it in the input."
                )
        if not is_found:
            layouts = [file.layout for files in files_by_side.values() for file in files]
            known = (
                name for layout in layouts for name in (*(layout.labels or {}).values(), *(layout.unused_columns or ()))
            )
            raise BadCall(
                f"No input file has the column {name!r} of `keep_columns`. "
                f"The named columns are: {', '.join(dict.fromkeys(known))[:500] or 'none'}."
            )
    return types


def iter_kept_columns(side_data: Mapping[str, Any], side: str) -> Iterator[KeptColumn]:
    for index, (name, type_name) in enumerate(side_data[SIDE_DATA_KEY][side]):
        yield KeptColumn(name, f"{side}_{index}", f"{side}_{name}", _parse_type(type_name))


def read_kept_columns(records: Records, side_data: Mapping[str, Any], side: str) -> dict[str, pa.Array]:
    return {column.work_name: _read_column(records, column) for column in iter_kept_columns(side_data, side)}


def _read_column(records: Records, column: KeptColumn) -> pa.Array:
    key, layout = KEPT_PREFIX + column.name, records.split.layout
    if not len(records) or key not in (layout.columns or {}) | (layout.constants or {}):
        return pa.nulls(len(records), column.data_type)
    values = records.get_values(key)
    if isinstance(values, Spans):
        texts = values.strip().to_arrow()
        return pc.if_else(pc.equal(texts, ""), None, texts)
    if not pa.types.is_nested(values.type) and "binary" in str(values.type):
        return pa.array((None if value is None else value.hex() for value in values.to_pylist()), pa.string())
    with suppress(pa.ArrowNotImplementedError, pa.ArrowInvalid):
        return values.cast(column.data_type, safe=pa.types.is_string(column.data_type))
    texts = (
        value if value is None else json.dumps(value, default=str, ensure_ascii=False) for value in values.to_pylist()
    )
    return pa.array(texts, pa.string())


def _unify_types(type_names: set[str]) -> str:
    types = [_parse_type(name) for name in sorted(type_names - {"null"})]
    with suppress(pa.ArrowException):
        schemas = [pa.schema({"column": data_type}) for data_type in types]
        if types and (pa.string() not in types) and (len(types) == 1 or pa.uint64() not in types):
            return str(pa.unify_schemas(schemas, promote_options="permissive").field(0).type)
    return "string"


def _parse_type(name: str) -> pa.DataType:
    """Return the type in which a column of the Arrow type `name` is kept. Any that is not listed becomes text."""
    if match := re.fullmatch(r"decimal(?:32|64|128)\((\d+), (\d+)\)", name):
        return pa.decimal128(int(match[1]), int(match[2]))
    if re.fullmatch(r"timestamp\[\w+, tz=.*]", name):
        return pa.timestamp("us", "UTC")
    return pa.type_for_alias(name) if STORED_TYPE_PATTERN.fullmatch(name) else pa.string()
