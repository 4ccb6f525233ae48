"""The output format of most classic Hadoop programs: each key once, followed by all its values."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain, pairwise

import pyarrow as pa
import pyarrow.compute as pc

from mapfold.catalog.rows import iter_rows
from mapfold.catalog.version import Version
from mapfold.formats.exports import JobFormat
from mapfold.formats.text import Chunks, escape_line_breaks, iter_string_buffers, join_columns, render_parallel

type ValueFormatter = Callable[[pa.Table, Version], Sequence[pa.Array | str]]
"""Returns the columns and the literals whose concatenation is each row's text."""


def join_escaped(parts: Iterable[pa.Array | str]) -> pa.Array:
    """Concatenate columns and literals row by row, and escape the tabs and line breaks of the columns."""
    return join_columns(map(_escape_part, parts))


def _escape_part(part: pa.Array | str) -> pa.Array | str:
    return escape_line_breaks(part) if not isinstance(part, str) and pa.types.is_string(part.type) else part


def build_hadoop_format(
    key_column: str, format_value: ValueFormatter, key_suffix: str = "\t", terminator: str = "\n"
) -> JobFormat:
    """Build a format that streams: the rows of one key may span batches."""

    def render_version(version: Version) -> Chunks:
        def render_batch(adjacent_batches: tuple[pa.Table, pa.Table]) -> pa.Array:
            previous_batch, batch = adjacent_batches
            keys = batch[key_column].combine_chunks()
            previous_keys = pa.concat_arrays([previous_batch[key_column][-1:].combine_chunks(), keys[:-1]])
            is_new_key = pc.not_equal(keys, previous_keys)
            key_texts = join_escaped([terminator, keys.filter(is_new_key), key_suffix])
            prefixes = pc.replace_with_mask(pa.repeat("", len(keys)), is_new_key, key_texts)
            return join_columns([prefixes, *map(_escape_part, format_value(batch, version))])

        batches = filter(len, iter_rows(version))
        if (first_batch := next(batches, None)) is not None:
            yield from iter_string_buffers(join_escaped([first_batch[key_column][:1], key_suffix]))
            yield from render_parallel(render_batch, pairwise(chain([first_batch[:1], first_batch], batches)))
            yield terminator.encode()

    return JobFormat(".txt", render_version)
