"""Reads JSON Lines."""

import json
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mapfold.common.package_data import SQL_DIRECTORY
from mapfold.inputs.column_resolver import PART_SEPARATOR, ColumnResolver
from mapfold.inputs.head import Head
from mapfold.inputs.input_file import InputFile
from mapfold.inputs.layout import KEPT_PREFIX, Layout
from mapfold.inputs.record_spec import NUMBER_PATTERN, RecordSpec, normalize_name
from mapfold.inputs.records import Records
from mapfold.inputs.split_data import SplitData
from mapfold.spec.params import TableParams
from mapfold.sql.database import open_database


def read_head_values(head: Head) -> dict[str, Any]:
    """Return a value for each key of the first records."""
    keys: dict[str, Any] = {}
    for line in head.nonblank_lines:
        with suppress(ValueError, TypeError, RecursionError):  # the map rejects it, with its line number
            keys |= {**json.loads(line)}
    return keys


def detect_layout(head: Head, spec: RecordSpec, params: TableParams) -> InputFile:
    names = list({normalize_name(key): key for key in reversed(read_head_values(head))}.values())[::-1]
    if not names:
        return head.apply_layout(Layout("jsonl", columns={column.name: column.name for column in spec.columns}))
    resolver = ColumnResolver(head.file, spec, params)
    layout = resolver.build_layout("jsonl", names, line=1)
    columns = dict(layout.columns or {})
    for column in spec.columns:  # an optional key may first appear after the head
        optional_keys = resolver.requested_names.get(column.name, column.title_names.split()[:1])
        for key in optional_keys if column.title_names else ():
            if normalize_name(key) not in map(normalize_name, names) and not key.isdecimal():
                columns[f"{column.name}{PART_SEPARATOR}{key}"] = key
    float_columns = [column.name for column in spec.columns if column.value_pattern == NUMBER_PATTERN]
    return head.apply_layout(layout._replace(columns=columns).add_details(number_columns=float_columns))


def read_records(split: SplitData) -> Records:
    lines, keys = split.read_record_lines(), split.layout.columns or {}
    pointers = ["/" + key.replace("~", "~0").replace("/", "~1") for key in keys.values()]
    with open_database(memory=1 << 30) as database:
        database.register_table("lines", pa.table({"line": lines.to_arrow()}))
        parsed = database.select(SQL_DIRECTORY / "shared" / "json_fields.sql", pointers=pointers)
    fields, type_codes = (parsed[name].combine_chunks() for name in ("fields", "type_codes"))
    codes_by_column = dict(zip(keys, type_codes.flatten().to_numpy().reshape(-1, len(keys)).T, strict=True))

    def read_column(name: str) -> pa.Array:
        values = pc.list_element(fields, list(keys).index(name))
        is_float = codes_by_column[name] == JsonType.FLOAT
        if name in split.layout.details.get("number_columns", ()) or not is_float.any():
            return values
        # DuckDB normalizes these, which would merge the ids 1.10 and 1.1.
        objects = (json.loads(line, parse_float=str, parse_int=str) for line in lines[is_float].to_arrow().to_pylist())
        return pc.replace_with_mask(values, is_float, pa.array(str(record[keys[name]]) for record in objects))

    is_invalid, is_absent = np.zeros(len(lines), np.bool_), dict[str, Any]()
    for name, codes in codes_by_column.items():
        if name.startswith(KEPT_PREFIX):
            continue
        is_list = name in split.layout.details.get("list_columns", ())
        is_invalid |= (codes == JsonType.OBJECT) | ((codes == JsonType.ARRAY) & (not is_list))
        column_name = name.partition(PART_SEPARATOR)[0]  # one part of a concatenated column suffices
        is_absent[column_name] = is_absent.get(column_name, True) & (codes == JsonType.ABSENT)
    expected_keys = " and ".join(
        repr(key) for name, key in (split.layout.labels or keys).items() if not name.startswith(KEPT_PREFIX)
    )
    return Records(split, lines.starts, read_column).reject(
        np.logical_or.reduce([is_invalid, *is_absent.values()]),
        f"not a JSON object with text or a number for {expected_keys}",
    )


class JsonType:
    """The codes of `json_fields.sql`."""

    ABSENT, OBJECT, ARRAY, FLOAT, OTHER = range(5)
