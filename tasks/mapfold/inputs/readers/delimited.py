"""Reads the formats `lines` and `csv`."""

import re

import numpy as np

from mapfold.common.errors import BadInput
from mapfold.inputs.layout import FIRST_TAB, KEPT_PREFIX, WHITESPACE, WHOLE_LINE
from mapfold.inputs.record_spec import NUMBER_PATTERN
from mapfold.inputs.records import Records
from mapfold.inputs.split_data import SplitData
from mapfold.kernels.fields import NO_ERROR, QUOTE, UNCLOSED_QUOTE, RecordFields, split_csv, split_on_whitespace
from mapfold.kernels.jit import Array
from mapfold.kernels.spans import TAB, Spans, compute_offsets

TOTAL_LABEL_PATTERN = re.compile(r"(?i)((grand|sub) ?)?(totals?|sum(me)?|gesamt(ergebnis)?|合计|总计)[:\uff1a]?")


def read_records(split: SplitData) -> Records:
    layout = split.layout
    if layout.format == "csv" or layout.delimiter == WHITESPACE:
        return _select_columns(split, read_fields(split))
    lines = split.read_record_lines()
    if layout.delimiter == WHOLE_LINE:
        return Records(split, lines.starts, lambda name: lines)
    assert layout.delimiter == FIRST_TAB
    tabs, (first_name, second_name) = lines.find(TAB), list(layout.columns or {})
    columns = {first_name: Spans(lines.data, lines.starts, tabs), second_name: Spans(lines.data, tabs + 1, lines.ends)}
    records = Records(split, lines.starts, lambda name: _clear_null_markers(columns[name], layout.null_markers))
    return records.reject(tabs == lines.ends, f"no tab between the {first_name} and the {second_name}")


def read_fields(split: SplitData, keeps_empty_rows: bool = False) -> RecordFields:
    """Return all fields of the well-formed records, without comments and with null markers cleared."""
    layout = split.layout
    if layout.format == "lines":
        rows = split_on_whitespace(split.data)
        error_codes = np.zeros(len(rows), np.uint8)
    else:
        rows, error_codes = split_csv(
            split.data, split.offsets[1:], layout.delimiter, layout.has_quotes, keeps_empty_rows
        )
    for offset in rows.record_offsets[error_codes == UNCLOSED_QUOTE]:  # fatal, since it may contain many records
        location = split.format_location(offset)
        raise BadInput(f'{location}: a quote opens here and is not closed. Close it, and write " inside it as "".')
    if layout.comment_markers and (is_comment := _find_comments(split, rows)).any():
        rows, error_codes = rows.filter(~is_comment), error_codes[~is_comment]
    split.record_count = len(rows)
    is_valid = error_codes == NO_ERROR
    split.reject(rows.record_offsets[~is_valid], 'text follows a closing quote (inside quotes, write " as "")')
    rows = rows.filter(is_valid)
    if layout.format == "csv":
        rows = _reject_total_rows(split, rows)
    return RecordFields(_clear_null_markers(rows.spans, layout.null_markers), rows.field_offsets, rows.record_offsets)


def is_quoted(fields: Spans) -> Array:
    return np.asarray((fields.data[np.maximum(fields.starts, 1) - 1] == QUOTE) & (fields.starts > 0))


def _select_columns(split: SplitData, rows: RecordFields) -> Records:
    columns, width = split.layout.columns or {}, split.layout.width
    if np.all(rows.field_counts == width):
        return Records(split, rows.record_offsets, lambda name: rows.spans[columns[name] :: width].compact())
    # Surplus fields are harmless if they are empty.
    nonempty_offsets = compute_offsets(rows.spans.strip().lengths > 0)
    starts, ends = rows.field_offsets[:-1], rows.field_offsets[1:]
    has_surplus = nonempty_offsets[ends] > nonempty_offsets[np.minimum(starts + width, ends)]
    is_invalid = (rows.field_counts < width) | has_surplus
    names = ", ".join(name.removeprefix(KEPT_PREFIX) for name in columns)
    hint = "" if split.layout.has_header else " (the column parameters select among more)"
    split.reject(rows.record_offsets[is_invalid], f"not {width} field{'s' * (width > 1)}, for the {names}{hint}")
    valid_starts = starts[~is_invalid]
    return Records(split, rows.record_offsets[~is_invalid], lambda name: rows.spans[valid_starts + columns[name]])


def _find_comments(split: SplitData, rows: RecordFields) -> Array:
    """Under a header, a row of the table's width is a record unless a space follows the marker, as in `#tag,5`."""
    first_fields = rows.spans[rows.field_offsets[:-1]]
    is_comment = np.isin(first_fields.get_initials(), list(split.layout.comment_markers.encode()))
    if is_comment.any():
        first_fields = first_fields.strip()
        is_comment &= ~is_quoted(first_fields)
        if split.layout.has_header and split.layout.width > 1:
            is_bare_marker = np.isin(first_fields.data[first_fields.starts + 1], list(b" \t\r\n"))
            is_comment &= is_bare_marker | (rows.field_counts != split.layout.width)
    return is_comment


def _clear_null_markers(fields: Spans, markers: list[str] | None) -> Spans:
    for marker in markers or ():
        indices = np.flatnonzero(fields.lengths == len(marker))
        for position, byte in enumerate(marker.encode()):
            indices = indices[fields.data[fields.starts[indices] + position] == byte]
        if len(indices := indices[~is_quoted(fields[indices])]):
            fields = Spans(fields.data, fields.starts, fields.ends.copy())
            fields.ends[indices] = fields.starts[indices]
    return fields


def _reject_total_rows(split: SplitData, rows: RecordFields) -> RecordFields:
    """Reject a file's last row if it is a label such as `Total` followed only by numbers."""
    is_total, row_offsets = np.zeros(len(rows), np.bool_), rows.record_offsets.searchsorted(split.offsets)
    for index, split_range in enumerate(split.ranges):
        if split_range.is_file_end and (last_row := row_offsets[index + 1] - 1) >= row_offsets[index]:
            fields = rows.spans[rows.field_offsets[last_row] : rows.field_offsets[last_row + 1]].strip()
            fields = fields[fields.lengths > 0]
            if len(fields) > 1 and TOTAL_LABEL_PATTERN.fullmatch(fields[:1].to_arrow()[0].as_py()):
                values = fields[1:].to_arrow().to_pylist()
                is_total[last_row] = all(re.fullmatch(rf"{NUMBER_PATTERN}|\W?[\d,. ]+\W?", value) for value in values)
    split.reject(rows.record_offsets[is_total], "a spreadsheet's total row (delete it; if it is data, move it up)")
    return rows.filter(~is_total)
