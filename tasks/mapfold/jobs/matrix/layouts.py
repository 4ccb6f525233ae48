"""Detects which kind of grid a file has, and where its numbers start."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import groupby, pairwise, takewhile

from mapfold.common.errors import BadInput
from mapfold.inputs.detection import DELIMITED, Detectors, build_table_detectors
from mapfold.inputs.georeference import Georeference, Transform
from mapfold.inputs.head import Head, Row
from mapfold.inputs.input_file import InputFile
from mapfold.inputs.layout import WHITESPACE, Layout
from mapfold.inputs.readers import geotiff, npy, parquet, sidecar
from mapfold.inputs.readers.delimited_layout import has_row_names, is_consecutive
from mapfold.inputs.record_spec import NUMBER_PATTERN, Column, RecordSpec, normalize_name
from mapfold.jobs.matrix import MatrixParams

CELL_SPEC = RecordSpec(
    (
        Column("row", "row_column", "row i r y 行", r"\d+"),
        Column("col", "col_column", "col column j c x 列", r"\d+"),
        Column("value", "value_column", "value val v z 值"),
    ),
    WHITESPACE,
)
MISSING_MARKERS = ("", "nan", "-nan", "na", "n/a", "#n/a", "null", "nodata", r"\n")
"""In lowercase."""
ESRI_KEY_PATTERN = re.compile(r"(?i)n(cols|rows)|[xy]ll(corner|center)|cellsize|d[xy]|nodata_value")
POINT_HEADER_PATTERN = re.compile(r"(?=.*\b(x|lon|long|longitude|easting)\b)(?=.*\b(y|lat|latitude|northing)\b)")
MIN_SCAN_LINE_LENGTH = 20


def get_detectors(params: MatrixParams) -> Detectors:
    def refuse(head: Head, content: str, layout: str) -> InputFile:
        raise BadInput(f"{head.file.name}: {content}, and `layout` is {params.layout}. Set `layout` to {layout}.")

    if params.layout == "cells":
        return {
            **build_table_detectors(CELL_SPEC, params),
            "npy": lambda head: refuse(head, "a .npy file is a grid", "dense"),
            "geotiff": lambda head: refuse(head, "a GeoTIFF is a grid", "dense"),
        }
    return {
        DELIMITED: lambda head: _detect_text_layout(head, params),
        "npy": lambda head: npy.detect_layout(head.file),
        "geotiff": lambda head: geotiff.detect_layout(head.file, params.band),
        "sidecar": sidecar.detect_layout,
        "parquet": lambda head: _detect_parquet_layout(head.file),
        "jsonl": lambda head: refuse(head, "JSON Lines can only list cells", "cells"),
    }


def _detect_text_layout(head: Head, params: MatrixParams) -> InputFile:
    if head.file.suffix == ".xyz":
        raise _build_points_error(head.file)
    if not (rows := head.get_rows(WHITESPACE)):
        return head.apply_layout(Layout("lines", WHITESPACE))
    return (
        _detect_esri_layout(head)
        if ESRI_KEY_PATTERN.fullmatch(rows[0].fields[0])
        else _detect_grid_layout(head, params)
    )


def _detect_parquet_layout(file: InputFile) -> InputFile:
    with parquet.open_input(file) as parquet_file:
        schema, row_count = parquet_file.schema_arrow, parquet_file.metadata.num_rows
    index_names = (schema.pandas_metadata or {}).get("index_columns", [])
    names = [name for name in schema.names if name not in index_names]
    _check_not_records(file, names)
    if len(set(names)) < len(names):
        raise BadInput(f"{file.name}: two columns have the same name. Rename one.")
    layout = Layout(
        "parquet", columns={name: name for name in names}, width=len(names), details={"row_count": row_count}
    )
    return file._replace(layout=parquet.add_column_types(layout, schema))


def _detect_esri_layout(head: Head) -> InputFile:
    rows = list(takewhile(lambda row: ESRI_KEY_PATTERN.fullmatch(row.fields[0]), head.get_rows(WHITESPACE)))
    try:
        header = {key.lower(): float(value) for key, value in (row.fields for row in rows)}
        width, details = int(header["ncols"]), {"esri_rows": int(header["nrows"]), "description": "ESRI ASCII"}
    except KeyError, ValueError, OverflowError:
        raise BadInput(
            f"{head.file.name}:1: an ESRI header needs ncols and nrows, and one number on each line."
        ) from None
    nodata = {"nodata": repr(header["nodata_value"])} if "nodata_value" in header else {}
    position = Georeference(_compute_esri_transform(header), None).to_json()
    layout = Layout("lines", WHITESPACE, width=width, has_header=True, details=details | nodata | position)
    return head.apply_layout(layout, rows[-1].next_line)


def _compute_esri_transform(header: Mapping[str, float]) -> Transform | None:
    """Return None if the header lacks the position or the cell size."""
    with suppress(KeyError):
        dx, dy = (header[key] if key in header else header["cellsize"] for key in ("dx", "dy"))
        left = header["xllcorner"] if "xllcorner" in header else header["xllcenter"] - dx / 2
        bottom = header["yllcorner"] if "yllcorner" in header else header["yllcenter"] - dy / 2
        return Transform(dx, 0.0, left, 0.0, -dy, bottom + dy * header["nrows"])
    return None


def _detect_grid_layout(head: Head, params: MatrixParams) -> InputFile:
    """A grid has titles and a header, and then rows of numbers, each of which may start with a label."""
    delimiter = params.delimiter or _detect_delimiter(head)
    rows = head.get_rows(delimiter)
    headings = _find_headings(head, rows, params)
    body, header = rows[len(headings) :], headings[-1].fields if headings else []
    first_line = headings[-1].next_line if headings else 1
    if not body:
        return head.apply_layout(Layout("lines", WHITESPACE), first_line)
    _check_not_records(head.file, header)
    if params.header is None and _is_lattice(body):
        raise _build_points_error(head.file, " If it is a matrix of three columns, set `header` to true or false.")
    width, header = len(body[0].fields), ["", *header] if header and has_row_names(header, body) else header
    has_labels = len(header) == width > 1 and _is_label_column(header[0], [row.fields[0] for row in body])
    has_trailing_delimiter = len(rows) > 1 and not any(row.fields[-1] for row in rows[max(len(headings) - 1, 0) :])
    # Between tabs, 1,234 may have a thousands separator, so another number must show that a comma is a decimal one.
    decimal_commas = (re.fullmatch(r"-?\d+,(\d{1,2}|\d{4,})", field) for row in rows for field in row.fields)
    layout = Layout(
        "lines" if delimiter == WHITESPACE else "csv",
        delimiter,
        width=width - has_labels - has_trailing_delimiter,
        has_header=bool(headings),
        has_quotes=delimiter != WHITESPACE and '"' in "".join(head.lines[first_line - 1 :]),
        details={
            "has_labels": has_labels,
            "has_trailing_delimiter": has_trailing_delimiter,
            "decimal_comma": delimiter == ";" or (delimiter == "\t" and any(decimal_commas)),
        },
    )
    return head.apply_layout(layout, first_line)


def _is_label_column(name: str, texts: Sequence[str]) -> bool:
    is_counter = texts[0].isdecimal() and is_consecutive(texts, int(texts[0]))
    return name in ("", "Unnamed: 0") or (is_counter and normalize_name(name) in ("id", "index", "row", "year"))


def _detect_delimiter(head: Head) -> str:
    """Return `WHITESPACE` if only a title, or a stray tab, has a delimiter."""
    rows = head.get_rows(delimiter := head.detect_delimiter(min_fraction=0) or WHITESPACE)
    body = rows[len(_list_text_rows(rows)) :]
    has_spaces = any(
        re.search(r"\d +[-+.\d]", field) for row in body if row.nonempty_count == 1 for field in row.fields
    )
    return delimiter if any(len(row.fields) > 1 for row in body) and not has_spaces else WHITESPACE


def _find_headings(head: Head, rows: Sequence[Row], params: MatrixParams) -> Sequence[Row]:
    """Return the titles and the header."""
    headings, location = _list_text_rows(rows), f"{head.file.name}:{rows[0].line}"
    if params.header is not None:
        headings = (headings or rows[:1]) if params.header else []
    elif not headings:
        corner, *names = rows[0].fields
        if (
            not corner
            and is_consecutive(names, start=0)
            and is_consecutive([row.fields[0] for row in rows[1:]], start=0)
        ):
            return rows[:1]
        if _may_be_numbered_header(rows, head.file.suffix):
            raise BadInput(f"{location}: this line may be a header. Set `header` to true or false.")
    if len(headings) == len(rows) > 1:
        raise BadInput(f"{location}: no row of numbers follows. If the fields are split wrongly, set `delimiter`.")
    return headings


def _list_text_rows(rows: Sequence[Row]) -> Sequence[Row]:
    return list(takewhile(lambda row: _is_heading(row, len(rows[-1].fields)), rows))


def _is_heading(row: Row, width: int) -> bool:
    is_number = [bool(re.fullmatch(NUMBER_PATTERN, field)) for field in row.fields]
    words = (
        field for field in row.fields if re.search(r"[^\W\d_]|#", field) and not re.fullmatch(NUMBER_PATTERN, field)
    )
    if all(word.lower().lstrip("+-") in (*MISSING_MARKERS, "inf", "infinity") for word in words):
        return False
    if any(is_number) and len(row.fields) == width > 1:  # a row with a bad cell, unless it is a comment
        return bool(re.match(r"#(\s|$)", row.fields[0]))
    return not is_number[0]


def _may_be_numbered_header(rows: Sequence[Row], suffix: str) -> bool:
    """Recognize a pandas frame whose index does not start at 0, or a CSV of fractions without an index."""
    first_fields, labels = rows[0].fields, [row.fields[0] for row in rows[1:]]
    if (
        not first_fields[0]
        and len(first_fields) > 2
        and first_fields[1].isdecimal()
        and labels
        and labels[0].isdecimal()
    ):
        has_numbered_rows = len(labels) > 1 and is_consecutive(labels, int(labels[0]))
        return is_consecutive(first_fields[1:], int(first_fields[1])) and (first_fields[1] == "0" or has_numbered_rows)
    has_fractions = any("." in "".join(row.fields) for row in rows)
    return suffix == ".csv" and len(first_fields) > 1 and is_consecutive(first_fields, start=0) and has_fractions


def _is_lattice(rows: Sequence[Row]) -> bool:
    """Return whether the rows are points `x y z` in scan order: one coordinate steps evenly while the other stays."""
    if len(rows) < 4 or any(len(row.fields) != 3 for row in rows):
        return False
    try:
        points = [(float(row.fields[0]), float(row.fields[1])) for row in rows]
    except ValueError:
        return False
    for outer in (0, 1):
        scan_lines = [[point[1 - outer] for point in group] for _, group in groupby(points, lambda point: point[outer])]  # noqa: B023
        first_line, steps = scan_lines[0], [right - left for left, right in pairwise(scan_lines[0])]
        is_even = bool(steps) and all(step != 0 and abs(step - steps[0]) <= abs(steps[0]) / 100 for step in steps)
        repeats = (
            all(line == first_line for line in scan_lines[:-1]) and scan_lines[-1] == first_line[: len(scan_lines[-1])]
        )
        if is_even and repeats and (len(first_line) >= MIN_SCAN_LINE_LENGTH or first_line in scan_lines[1:]):
            return True
    return False


def _check_not_records(file: InputFile, names: Sequence[str]) -> None:
    normalized_names = list(map(normalize_name, names))
    if len(names) == 3 and {"row", "value"} <= set(normalized_names):
        raise BadInput(f"{file.name}: the columns {', '.join(names)} are cells, not a grid. Set `layout` to cells.")
    if len(names) == 3 and POINT_HEADER_PATTERN.match(" ".join(normalized_names)):
        raise _build_points_error(file, " If x and y are column and row indices, set `layout` to cells.")


def _build_points_error(file: InputFile, alternative: str = "") -> BadInput:
    return BadInput(
        f"{file.name} lists XYZ points, and is not a grid. Convert it to GeoTIFF, ESRI ASCII or .npy.{alternative}"
    )
