"""Questions about a user's SELECT, answered from DuckDB's parse tree. Where that is not certain, the answer is no."""

import json
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

from mapfold.common.package_data import SQL_DIRECTORY
from mapfold.sql.database import open_database
from mapfold.sql.statement import Statement

ROW_WISE_CLASSES = {
    *("BETWEEN", "CASE", "CAST", "COLUMN_REF", "COMPARISON", "CONJUNCTION", "CONSTANT"),
    *("FUNCTION", "LAMBDA", "OPERATOR", "PARAMETER", "STAR", "TYPE"),
}
"""The expressions that read only their own row or group. Windows, subqueries and collations are absent."""

ROW_WISE_CLAUSES = {
    *("type", "modifiers", "cte_map", "select_list", "from_table", "where_clause"),
    *("group_expressions", "group_sets", "aggregate_handling", "having"),
}
ROW_WISE_JOINS = {"INNER", "LEFT", "SEMI", "ANTI"}

type Node = dict[str, Any]


class ParseTree:
    def __init__(self, statement: Statement) -> None:
        self._text, self._root = statement.text.lower(), _parse_select(statement.text)
        self._nodes = list(_iter_nodes(self._root))

    def may_read_column(self, name: str) -> bool:
        tables = {
            node.get(field, "").lower()
            for node in self._nodes
            if "table_name" in node
            for field in ("table_name", "alias")
        }
        reads_whole_rows = not self._root or any(
            node.get("class") in ("STAR", "POSITIONAL_REFERENCE")
            or node.get("ref_type") == "NATURAL"
            or node.get("type") in ("PIVOT", "TABLE_FUNCTION")
            or "column_name_alias" in node
            or node.get("column_names", [" "])[-1].lower() in tables
            for node in self._nodes
        )
        return reads_whole_rows or name.lower().replace('"', '""') in self._text

    def is_sorted_by(self, key: Sequence[str]) -> bool:
        modifiers = self._root.get("modifiers", ())
        orders: list[Node] = next(
            (modifier["orders"] for modifier in modifiers if modifier["type"] == "ORDER_MODIFIER"), []
        )
        names = [
            _get_column_name(order["expression"])
            if order["type"] != "DESCENDING" and "FIRST" not in order["null_order"]
            else None
            for order in orders
        ]
        return names[: len(key)] == [name.lower() for name in key]

    def is_partitionable(self, column: str) -> bool:
        """Return whether the rows for one value of `column` depend only on the rows of `mapped` with that value."""
        root, column = self._root, column.lower()
        if root.get("type") != "SELECT_NODE" or root.keys() - ROW_WISE_CLAUSES or root["cte_map"]:
            return False
        is_row_wise = all(node["class"] in ROW_WISE_CLASSES for node in self._nodes if "class" in node)
        keeps_all_rows = all(
            modifier["type"] == "ORDER_MODIFIER" or modifier == {"type": "DISTINCT_MODIFIER"}
            for modifier in root.get("modifiers", ())
        )
        # If the column is selected as it is, then the one grouping set must include it.
        has_one_grouping_set = len(root.get("group_sets", ())) <= 1
        return (
            is_row_wise
            and keeps_all_rows
            and has_one_grouping_set
            and _reads_mapped_once(root["from_table"])
            and _selects_column(root["select_list"], column)
        )


def _selects_column(expressions: Sequence[Node], column: str) -> bool:
    """A plain `*` must come first, so that no other column can take the name."""
    for expression in expressions:
        if expression["class"] == "STAR":
            return not any(
                expression.get(field)
                for field in expression.keys() - {"class", "type", "query_location", "query_location_length"}
            )
        if expression.get("alias", _get_column_name(expression) or "").lower() == column:
            return _get_column_name(expression) == column
        if (
            expression["class"] == "COLUMN_REF"
            and expression["column_names"][-1].lower() == column
            and "alias" not in expression
        ):
            return False  # it may belong to another table
    return False


def _reads_mapped_once(table: Node) -> bool:
    """Accept `mapped`, joined to any number of side inputs."""
    if table["type"] == "JOIN":
        is_plain_join = table["join_type"] in ROW_WISE_JOINS and table["ref_type"] in ("REGULAR", "NATURAL", "CROSS")
        is_side_input = _get_table_name(table["right"]) not in (None, "mapped")
        return is_plain_join and is_side_input and "sample" not in table and _reads_mapped_once(table["left"])
    return _get_table_name(table) == "mapped"


def _get_table_name(table: Node) -> str | None:
    is_plain = table["type"] == "BASE_TABLE" and table.keys().isdisjoint({"sample", "column_name_alias"})
    return table["table_name"].lower() if is_plain else None


def _get_column_name(expression: Node) -> str | None:
    names = expression.get("column_names", ())
    return names[0].lower() if len(names) == 1 else None


def _iter_nodes(value: Any) -> Iterator[Node]:
    if isinstance(value, dict):
        yield value
    for child in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _iter_nodes(child)


@lru_cache(16)
def _parse_select(sql: str) -> Node:
    """Return an empty node if DuckDB cannot serialize the statement, as for PIVOT."""
    with open_database(memory=1) as database:
        tree = json.loads(database.select(SQL_DIRECTORY / "sql_job" / "parse_tree.sql", sql=sql)[0][0].as_py())
    return dict(tree["statements"][0]["node"]) if tree.get("statements") else {}
