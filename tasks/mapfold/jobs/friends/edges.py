"""Reads a split's records as edges from a person to a friend."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mapfold.inputs.read_records import read_records
from mapfold.inputs.readers.delimited import is_quoted, read_fields
from mapfold.inputs.records import strip_zero_fractions
from mapfold.inputs.split_data import SplitData
from mapfold.jobs.friends.name_lists import split_name_lists
from mapfold.jobs.friends.row_layouts import EDGE_DATA_PATTERN
from mapfold.kernels.fields import QUOTE, RecordFields
from mapfold.kernels.jit import PADDING, Array, compile_kernel
from mapfold.kernels.numbers import parse_unsigned
from mapfold.kernels.spans import CR, LF, SPACE, TAB, Spans, compute_offsets

HASH, COLON = b"#:"
EMPTY_NAME = "the person's name is empty"


class Edges(NamedTuple):
    names: Spans
    sources: Array
    targets: Array
    """Indices into `names`."""


def read_edges(split: SplitData) -> Edges:
    details = split.layout.details
    if details.get("has_trailing_comments") and np.any(split.data == HASH):
        _erase_trailing_comments(split.data)
    names, sources, targets = _read_columns(split) if split.layout.columns else _read_rows(split)
    if details.get("has_whole_floats"):
        names = strip_zero_fractions(names)
    if details.get("is_symmetric"):
        sources, targets = np.concatenate([sources, targets]), np.concatenate([targets, sources])
    return Edges(names, sources, targets)


def _read_columns(split: SplitData) -> Edges:
    records = read_records(split)
    records = records.reject(records.is_empty("source"), EMPTY_NAME)
    people, values = records.get_ids("source", "string"), records.get_values("target")
    is_native_list = isinstance(values, pa.Array) and pa.types.is_list(values.type)
    if is_native_list or "target" in split.layout.details.get("list_columns", ()):
        lists = values if is_native_list else records.get_ids("target", "string")
        friends, record_indices = split_name_lists(lists, people)
    else:
        friends, record_indices = records.get_ids("target", "string"), np.arange(len(records))
    names = Spans.from_arrow(pa.concat_arrays([people, friends]))
    friend_indices = np.flatnonzero(names.lengths[len(people) :])
    return Edges(names, record_indices[friend_indices], len(people) + friend_indices)


def _read_rows(split: SplitData) -> Edges:
    rows, row_layout = read_fields(split), split.layout.details["rows"]
    if split.layout.details.get("has_tabs"):
        rows = _reject_names_with_spaces(split, rows)
    if row_layout != "adjacency" and rows.field_counts.max(initial=0) > 2:
        rows = _truncate_to_edges(rows, np.ones(len(rows), np.bool_) if row_layout else _find_rows_with_data(rows))
    names, targets, row_indices = _split_at_colons(rows)
    is_unnamed = names.lengths[rows.field_offsets[:-1]] == 0
    split.reject(rows.record_offsets[is_unnamed], EMPTY_NAME)
    is_edge = (names.lengths[targets] > 0) & ~is_unnamed[row_indices]
    return Edges(names, rows.field_offsets[row_indices[is_edge]], targets[is_edge])


def _reject_names_with_spaces(split: SplitData, rows: RecordFields) -> RecordFields:
    """The head had no space in a first field, so spaces separate names. A later line may contradict that."""
    if not np.any(split.data == SPACE):
        return rows
    lines = split.lines[split.lines.starts.searchsorted(rows.record_offsets, side="right") - 1].strip()
    first_fields = Spans(lines.data, lines.starts, lines.find(TAB))
    has_tab, first_fields = first_fields.ends < lines.ends, first_fields.strip()
    is_invalid = (
        has_tab & (first_fields.find(SPACE) < first_fields.ends) & ~is_quoted(rows.spans[rows.field_offsets[:-1]])
    )
    if is_invalid.any():
        is_invalid[is_invalid] = ~np.asarray(
            pc.match_substring_regex(first_fields[is_invalid].to_arrow(), r"^([\d ]+|\S+ ?:.*)$")
        )
    split.reject(rows.record_offsets[is_invalid], "this name has a space, unlike those above (set `delimiter` to tab)")
    return rows.filter(~is_invalid)


def _find_rows_with_data(rows: RecordFields) -> Array:
    """Return a mask of the rows that have edge data after two names that are not such data themselves."""
    first_bytes = rows.spans.data[rows.spans.starts]
    is_data = np.isin(first_bytes, list(b"0123456789+-.{"))
    is_data[is_data] = parse_unsigned(strip_zero_fractions(rows.spans[is_data].strip()))[1]
    is_data[is_data] = np.asarray(
        pc.match_substring_regex(rows.spans[is_data].strip().to_arrow(), f"^({EDGE_DATA_PATTERN})$")
    )
    data_offsets, starts, ends = compute_offsets(is_data), rows.field_offsets[:-1], rows.field_offsets[1:]
    after_names = data_offsets[np.minimum(starts + 2, ends)]
    return np.asarray((after_names == data_offsets[starts]) & (data_offsets[ends] > after_names))


def _truncate_to_edges(rows: RecordFields, is_edge: Array) -> RecordFields:
    field_counts = np.where(is_edge, np.minimum(rows.field_counts, 2), rows.field_counts)
    field_offsets = compute_offsets(field_counts)
    field_indices = np.repeat(rows.field_offsets[:-1] - field_offsets[:-1], field_counts) + np.arange(field_offsets[-1])
    return RecordFields(rows.spans[field_indices], field_offsets, rows.record_offsets)


def _split_at_colons(rows: RecordFields) -> tuple[Spans, Array, Array]:
    """Return the names, the indices of those that are friends, and the row index of each friend.

    A colon ends the person's name, unless it is quoted or other names in the row have one, as in `user:1 user:2`.
    """
    names, first_fields = rows.spans.strip(), rows.field_offsets[:-1]
    row_indices, colons = np.repeat(np.arange(len(rows)), rows.field_counts), names.find(COLON)
    is_friend, has_colon = np.ones(len(names), np.bool_), colons < names.ends
    is_friend[first_fields] = False
    if not has_colon.any():
        return names, np.flatnonzero(is_friend), row_indices[is_friend]
    starts, ends, second_fields = names.starts.copy(), names.ends.copy(), (first_fields + 1)[rows.field_counts > 1]
    has_one_colon = np.diff(compute_offsets(has_colon)[rows.field_offsets]) == 1
    starts_with_colon = has_colon[second_fields] & (colons[second_fields] == starts[second_fields])  # as in `A : B`
    starts[second_fields] += has_one_colon[row_indices[second_fields]] & starts_with_colon
    split_fields = first_fields[has_one_colon & has_colon[first_fields] & ~is_quoted(rows.spans[first_fields])]
    starts, ends = np.append(starts, colons[split_fields] + 1), np.append(ends, ends[split_fields])
    ends[split_fields] = colons[split_fields]
    is_friend = np.append(is_friend, np.ones(len(split_fields), np.bool_))
    row_indices = np.append(row_indices, row_indices[split_fields])
    return Spans(names.data, starts, ends).strip(), np.flatnonzero(is_friend), row_indices[is_friend]


@compile_kernel
def _erase_trailing_comments(data: Array) -> None:
    """Overwrite with spaces from each unquoted ` # ` to the end of its line."""
    in_quotes = in_comment = False
    for offset in range(len(data) - PADDING):
        if data[offset] == LF or data[offset] == CR:
            in_quotes = in_comment = False
        in_quotes ^= data[offset] == QUOTE
        if data[offset] == HASH and not in_quotes and (data[offset - 1] == SPACE or data[offset - 1] == TAB):
            in_comment |= data[offset + 1] <= SPACE
        if in_comment:
            data[offset] = SPACE
