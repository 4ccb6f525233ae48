"""Infers and applies the types of JSON Lines, as DuckDB's *structures*: type names nested in objects and lists."""

import json
from typing import Any

import pyarrow as pa

from mapfold.common.package_data import SQL_DIRECTORY
from mapfold.sql.database import open_database

NUMBER_TYPES = ["BIGINT", "HUGEINT", "DOUBLE"]
"""In widening order."""


def select_json(name: str, lines: pa.Array, **params: Any) -> pa.Table:
    with open_database(memory=1 << 30) as database:
        database.register_table("lines", pa.table({"line": lines}))
        return database.select(SQL_DIRECTORY / "sources" / f"{name}.sql", **params)


def infer_structure(lines: pa.Array) -> Any:
    structure, has_long_integers = select_json("json_structure", lines).to_pylist()[0].values()
    return _normalize_structure(json.loads(structure or '"NULL"'), "HUGEINT" if has_long_integers else "BIGINT")


def merge_structures(left: Any, right: Any) -> Any:
    if "NULL" in (left, right) or left == right:
        return right if left == "NULL" else left
    if isinstance(left, dict) and isinstance(right, dict):
        return {key: merge_structures(left.get(key, "NULL"), right.get(key, "NULL")) for key in left | right}
    if isinstance(left, list) and isinstance(right, list):
        return [merge_structures(left[0], right[0])]
    return max(left, right, key=NUMBER_TYPES.index) if left in NUMBER_TYPES and right in NUMBER_TYPES else "VARCHAR"


def parse_objects(lines: pa.Array, structure: Any) -> pa.Table:
    if not isinstance(structure, dict):
        return pa.table({})
    return select_json("json_rows", lines, structure=json.dumps(_replace_null_types(structure)))


def _normalize_structure(structure: Any, integer_type: str) -> Any:
    if isinstance(structure, dict):
        return {key: _normalize_structure(value, integer_type) for key, value in structure.items()}
    if isinstance(structure, list):
        return [_normalize_structure(structure[0], integer_type)]
    return integer_type if structure.endswith("INT") else "VARCHAR" if structure == "JSON" else structure


def _replace_null_types(structure: Any) -> Any:
    if isinstance(structure, dict):
        return {key: _replace_null_types(value) for key, value in structure.items()}
    return [_replace_null_types(structure[0])] if isinstance(structure, list) else structure.replace("NULL", "VARCHAR")
