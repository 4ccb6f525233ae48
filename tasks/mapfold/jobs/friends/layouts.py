"""Detects how a file lists a graph: as a table, as an edge list with further data, or as adjacency lists."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import zip_longest

from mapfold.common.errors import BadInput
from mapfold.inputs.column_resolver import ColumnResolver
from mapfold.inputs.detection import DELIMITED, Detectors, build_table_detectors
from mapfold.inputs.head import Head
from mapfold.inputs.input_file import InputFile
from mapfold.inputs.layout import WHITESPACE, Layout
from mapfold.inputs.readers import delimited_layout, jsonl
from mapfold.inputs.record_spec import Column, RecordSpec
from mapfold.jobs.friends import FriendParams
from mapfold.jobs.friends.row_layouts import (
    COMMENT_MARKERS,
    NULL_MARKERS_AMONG_NUMBERS,
    Rows,
    detect_row_layout,
    is_number,
)

SOURCE_NAMES = "source src from fromnodeid fromid fromuser sourceid sender person user userid id name 用户"
TARGET_NAMES = "target dst to tonodeid toid touser targetid destination receiver recipient friend friendid 好友"
RECORD_SPEC = RecordSpec(
    (
        Column("source", "source_column", SOURCE_NAMES),
        Column("target", "target_column", TARGET_NAMES, list_names="friends neighbors neighbours 好友列表"),
    ),
    WHITESPACE,
    has_variable_width=True,
    comment_markers=COMMENT_MARKERS,
)
FOREIGN_SYNTAX_PATTERN = re.compile(r"[^\s|,]+(\|[^\s|,]+)+$|\d+(::\d+)+$|([^\s,]+[:,]? +)?[(\[][^,]+,.*[)\]],?$")
"""Matches `1|2`, `1::2`, `(1, 2)` and `1: [2, 3]`."""

TRAILING_COMMENT_PATTERN = re.compile(r'^((?:[^"\r\n]|"[^"]*")*?\S)[ \t]+#(?:[ \t].*|(?=\r?$))')


def get_detectors(params: FriendParams) -> Detectors:
    return {
        **build_table_detectors(RECORD_SPEC, params),
        DELIMITED: lambda head: _detect_text_layout(head, params),
        "jsonl": lambda head: _detect_json_layout(head, params),
        "Matrix Market": lambda head: _detect_matrix_market(head, params),
    }


def _detect_text_layout(head: Head, params: FriendParams) -> InputFile:
    if head.file.suffix in (".graph", ".metis") and not params.layout:
        raise BadInput(
            f"{head.file.name} is named as a METIS graph, in which a line's number is its person. Write that number at "
            "the start of each line; if the file is in another format, set `layout`."
        )
    if konect_match := re.match(r"% *(sym|asym|bip)\b", "".join(head.lines[:1])):
        if konect_match[1] == "bip" and not params.bipartite:
            raise _build_bipartite_error(head)
        return head.apply_layout(_build_edge_list_layout("a KONECT edge list", konect_match[1] == "sym"))
    file = delimited_layout.detect_layout(head, RECORD_SPEC, params)
    layout, has_trailing_comments = file.layout, file.layout.format == "lines" or not file.layout.has_header
    lines = [line for line in head.lines[file.first_line - 1 :] if not RECORD_SPEC.is_comment(line.lstrip())]
    if has_trailing_comments:
        lines = [TRAILING_COMMENT_PATTERN.sub(r"\1", line) if "#" in line else line for line in lines]
    body = head.with_lines(lines)
    if layout.format == "lines" and not layout.columns:
        layout = _refine_line_layout(body, layout)
    rows = [row.fields for row in body.get_rows(layout.delimiter)]
    if layout.columns:
        name_rows = [[row[index] for index in layout.columns.values() if index < len(row)] for row in rows]
    else:
        _check_no_header(head, rows, layout, params)
        _check_no_quoted_lists(head, rows, layout)
        row_layout = params.layout or detect_row_layout(
            head, body, rows, ColumnResolver(head.file, RECORD_SPEC, params)
        )
        layout = layout.add_details(rows=row_layout, description="edges" if row_layout == "edges" else "lists")
        name_rows = [row[:2] for row in rows] if row_layout == "edges" else rows
    return file._replace(
        layout=_add_number_rules(layout, name_rows).add_details(has_trailing_comments=has_trailing_comments)
    )


def _refine_line_layout(body: Head, layout: Layout) -> Layout:
    """Split at tabs or at commas alone where that keeps names with spaces whole."""
    lines = [line.strip(" \r\n") for line in body.nonblank_lines]
    if sum(bool(re.search("[;\uff0c\uff1a\u3001]", line)) for line in lines) > len(lines) / 2:
        raise BadInput(
            f"{body.file.name}: most lines have a semicolon or a full-width comma or colon, which would be read as "
            "part of a name. Put spaces or commas between names, or set `delimiter`."
        )
    if sum(bool(FOREIGN_SYNTAX_PATTERN.match(line)) for line in lines) > len(lines) / 2:
        raise BadInput(
            f"{body.file.name}: most lines resemble {lines[-1][:80]!r}, whose bars, brackets or double colons would be "
            "read as parts of names. Put spaces or commas between names, or set `delimiter`."
        )
    tab_rows = [line.split("\t") for line in lines if "\t" in line]
    if any(re.search(r"\S[ ,]+\S", row[0]) and not re.fullmatch(r"[\d ]+|\S+ ?:.*", row[0]) for row in tab_rows):
        layout = layout._replace(format="csv", delimiter="\t", has_quotes=body.has_quotes("\t"))
        is_list = all(len(row) == 2 and "," not in row[0] for row in tab_rows) and any(
            "," in row[1] for row in tab_rows
        )
        if is_list:  # as in `Ann Lee<tab>Bo Li,Cy Fox`
            return layout._replace(columns={"source": 0, "target": 1}, width=2).add_details(list_columns=["target"])
        return layout
    if tab_rows:
        return layout.add_details(has_tabs=True)
    is_comma_separated = _has_spaces_between_commas(lines) or any(
        re.match(r"[^\d:,{]+ [^\d:,{ ]+ ?:( |$)", line) for line in lines
    )
    return layout._replace(format="csv", delimiter=",", has_quotes=True) if is_comma_separated else layout


def _has_spaces_between_commas(lines: Sequence[str]) -> bool:
    """Return True for `Ann Lee,Bo Li`, and False for the lists `A B,C` and `A: B,C`."""
    rows = [[field.strip() for field in line.split(",")] for line in lines]
    if any(len(row) == 1 or re.search('[:{"]', row[0]) for row in rows):
        return False
    return any(" " in field for row in rows for field in row[1:]) or len({" " in row[0] for row in rows}) > 1


def _check_no_header(head: Head, rows: Rows, layout: Layout, params: FriendParams) -> None:
    if params.header is None and not layout.has_header and len(rows) > 2 and len(set(map(len, rows))) == 1:
        is_numeric_column = [all(map(is_number, column[1:])) for column in zip(*rows, strict=True)]
        if not any(map(is_number, rows[0])) and (all(is_numeric_column[:2]) or any(is_numeric_column[2:])):
            raise BadInput(
                f"{head.file.name}: {' '.join(rows[0])[:200]!r} may be a header or a record. "
                "Set `header` to true or false."
            )


def _check_no_quoted_lists(head: Head, rows: Rows, layout: Layout) -> None:
    """Refuse `A,"B,C"`, which is more likely a list than a name."""
    has_lists = any(len(row) == 2 and re.search(r",\S", row[1]) for row in rows) and not any(
        "," in row[0] for row in rows
    )
    if layout.delimiter == "," and has_lists:
        raise BadInput(
            f"{head.file.name}: a quoted field has commas. Add a header: `person,friends` if it is a list of names, "
            "or `person,friend` if it is one name."
        )


def _add_number_rules(layout: Layout, name_rows: Rows) -> Layout:
    """Among whole numbers, `NA` is a missing name, and a column that pandas wrote as floats has integer names."""
    markers = ("", r"\N", *NULL_MARKERS_AMONG_NUMBERS)
    columns = [[name for name in column if name not in markers] for column in zip_longest(*name_rows, fillvalue="")]
    if not any(columns) or not all(re.fullmatch(r"-?\d+(\.0)?", name) for column in columns for name in column):
        return layout
    if layout.format != "jsonl":
        layout = layout._replace(null_markers=list(markers[1:]))
    has_float_column = any(column and all(name.endswith(".0") for name in column) for column in columns)
    return layout.add_details(has_whole_floats=True) if has_float_column else layout


def _detect_json_layout(head: Head, params: FriendParams) -> InputFile:
    file, name_rows = jsonl.detect_layout(head, RECORD_SPEC, params), []
    for line in head.nonblank_lines:
        with suppress(ValueError, AttributeError, RecursionError):  # the map rejects it
            record = json.loads(line, parse_float=str, parse_int=str)
            name_rows.append([str(record.get(key)) for key in (file.layout.columns or {}).values()])
    return file._replace(layout=_add_number_rules(file.layout, name_rows))


def _detect_matrix_market(head: Head, params: FriendParams) -> InputFile:
    banner = head.nonblank_lines[0].lower().split()
    size_line = next((number for number, line in enumerate(head.lines, 1) if line.strip() and line[0] != "%"), 1)
    sizes = head.lines[size_line - 1].split()
    if "coordinate" not in banner or len(sizes) != 3 or not all(map(str.isdecimal, sizes)):
        raise BadInput(
            f"{head.file.name}:{size_line}: a graph in Matrix Market needs the format `coordinate`, and a line of its "
            "row, column and entry counts. Save it as a sparse matrix."
        )
    if sizes[0] != sizes[1] and not params.bipartite:
        raise _build_bipartite_error(head)
    return head.apply_layout(_build_edge_list_layout("Matrix Market", "general" not in banner), size_line + 1)


def _build_edge_list_layout(description: str, is_symmetric: bool) -> Layout:
    details = {"rows": "edges", "is_symmetric": is_symmetric, "description": description}
    return Layout("lines", WHITESPACE, comment_markers=COMMENT_MARKERS, details=details)


def _build_bipartite_error(head: Head) -> BadInput:
    return BadInput(
        f"{head.file.name} is a bipartite graph, in which equal ids in the two columns are different things. "
        "Set `bipartite`."
    )
