"""Renders batches of rows as TSV, CSV and JSON Lines, with vectorized operations only."""

import logging
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mapfold.common.package_data import SQL_DIRECTORY
from mapfold.common.threads import map_parallel

type Chunks = Iterator[bytes | memoryview]

FORMULA_REGEX = r"^(\s*[=+\-@]|[\t\r])"
NUMBER_REGEX = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


def to_strings(column: pa.Array) -> pa.Array:
    """Cast `column` to strings. A list's items are joined as a CSV row, and bytes are hexadecimal."""
    data_type = column.type
    if pa.types.is_list(data_type) and _can_cast(data_type.value_type) and not pc.list_flatten(column).null_count:
        column = _join_list_items(column)
    elif not _can_cast(data_type):  # only a user's query produces these types
        values = (value.hex() if isinstance(value, bytes) else value for value in column.to_pylist())
        column = pa.array(("" if value is None else str(value) for value in values), pa.string())
    return column.cast(pa.string()).fill_null("")


def is_numeric(data_type: pa.DataType) -> bool:
    return bool(pa.types.is_integer(data_type) or pa.types.is_floating(data_type) or pa.types.is_decimal(data_type))


def join_columns(parts: Iterable[pa.Array | str], separator: str = "") -> pa.Array:
    """Concatenate columns and literals row by row."""
    strings = (part if isinstance(part, str) else to_strings(part) for part in parts)
    return pc.binary_join_element_wise(*strings, separator)


def iter_string_buffers(strings: pa.Array | pa.ChunkedArray) -> Chunks:
    """Yield the concatenation of `strings` as views of Arrow's memory."""
    for chunk in filter(len, strings.chunks if isinstance(strings, pa.ChunkedArray) else [strings]):
        offsets = np.frombuffer(chunk.buffers()[1], np.int32)
        yield memoryview(chunk.buffers()[2])[offsets[chunk.offset] : offsets[chunk.offset + len(chunk)]].cast("B")


def render_parallel[Batch](render: Callable[[Batch], pa.Array], batches: Iterable[Batch], threads: int = 2) -> Chunks:
    """Render each batch while the next is read. Reading takes about half as long as rendering."""
    for strings in map_parallel(render, batches, threads, buffer_per_worker=1):
        yield from iter_string_buffers(strings)


def render_tsv(batches: Iterable[pa.Table]) -> Chunks:
    return _render_delimited(batches, "\t", _escape_tsv)


def render_csv(batches: Iterable[pa.Table], escape_formulas: bool = True) -> Chunks:
    """With `escape_formulas`, prefix formulas with an apostrophe so that a spreadsheet shows them as text."""
    escaped_counts: list[int] = []

    def escape_fields(fields: pa.Array) -> pa.Array:
        if escape_formulas and _contains_any(fields, "=+-@\t\r"):
            is_formula = pc.and_not(
                *(pc.match_substring_regex(fields, regex) for regex in (FORMULA_REGEX, NUMBER_REGEX))
            )
            escaped_counts.append(pc.sum(is_formula).as_py())
            fields = pc.if_else(is_formula, join_columns(["'", fields]), fields)
        # A spreadsheet that splits at semicolons or tabs could otherwise find a formula inside a field.
        return _quote_fields(fields, '",;\t\r\n')

    yield from _render_delimited(batches, ",", escape_fields)
    if escaped_count := sum(escaped_counts):
        logging.getLogger("mapfold").warning(
            f"{escaped_count:,} CSV fields start like a formula, and were prefixed with '. "
            "--no-escape-formulas writes them unchanged."
        )


def escape_line_breaks(strings: pa.Array) -> pa.Array:
    """Escape the tabs and line breaks with which data could forge the records of a line-based format."""
    for character in "\t\n\r":
        if _contains_any(strings, character):
            strings = pc.replace_substring(strings, character, repr(character)[1:-1])
    return strings


def render_jsonl(batches: Iterable[pa.Table]) -> Chunks:
    from mapfold.sql.database import open_database  # the other formats do not need DuckDB

    def render_batch(batch: pa.Table) -> pa.Array:
        columns = list(map(_replace_non_finite, batch.columns))
        database.register_table("batch", pa.table(columns, names=batch.column_names))
        return database.select(SQL_DIRECTORY / "shared" / "json_lines.sql")[0]

    with open_database(memory=1 << 30) as database:
        yield from render_parallel(render_batch, batches, threads=1)


def _can_cast(data_type: pa.DataType) -> bool:
    return not (pa.types.is_nested(data_type) or pa.types.is_interval(data_type) or "binary" in str(data_type))


def _replace_non_finite(column: pa.Array) -> pa.Array:
    """Replace NaN and infinity, which JSON lacks, with null."""
    return pc.if_else(pc.is_finite(column), column, None) if pa.types.is_floating(column.type) else column


def _render_delimited(batches: Iterable[pa.Table], delimiter: str, escape: Callable[[pa.Array], pa.Array]) -> Chunks:
    def render_batch(batch: pa.Table) -> pa.Array:
        fields = [column if is_numeric(column.type) else escape(to_strings(column)) for column in batch.columns]
        return join_columns([*fields[:-1], join_columns([fields[-1], "\n"])], delimiter)

    batches = iter(batches)
    if (first_batch := next(batches, None)) is not None:
        yield (delimiter.join(escape(pa.array(first_batch.column_names)).to_pylist()) + "\n").encode()
        yield from render_parallel(render_batch, chain([first_batch], batches))


def _contains_any(strings: pa.Array, characters: str) -> bool:
    """Search the raw buffer, which is far faster than the replacement that a miss avoids."""
    return any(byte in buffer for buffer in map(bytes, iter_string_buffers(strings)) for byte in characters.encode())


def _escape_tsv(fields: pa.Array) -> pa.Array:
    return escape_line_breaks(pc.replace_substring(fields, "\\", r"\\") if _contains_any(fields, "\\") else fields)


def _quote_fields(fields: pa.Array, special_characters: str) -> pa.Array:
    """Quote as CSV does the fields that contain any of `special_characters`."""
    if not _contains_any(fields, special_characters):
        return fields
    quoted = join_columns(['"', pc.replace_substring(fields, '"', '""'), '"'])
    return pc.if_else(pc.match_substring_regex(fields, f"[{special_characters}]"), quoted, fields)


def _join_list_items(lists: pa.Array) -> pa.Array:
    lists = (lists.combine_chunks() if isinstance(lists, pa.ChunkedArray) else lists).cast(pa.list_(pa.string()))
    items = _quote_fields(lists.values.fill_null(""), '",')
    return pc.if_else(lists.is_valid(), pc.binary_join(pa.ListArray.from_arrays(lists.offsets, items), ","), None)
