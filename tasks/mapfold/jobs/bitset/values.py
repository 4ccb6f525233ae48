"""Reads the integers of a split."""

import numpy as np

from mapfold.inputs.layout import WHITESPACE
from mapfold.inputs.read_records import read_records
from mapfold.inputs.readers.delimited import read_fields
from mapfold.inputs.record_spec import NUMBER_PATTERN, Column, RecordSpec
from mapfold.inputs.split_data import SplitData
from mapfold.kernels.fields import split_words
from mapfold.kernels.jit import Array
from mapfold.kernels.numbers import parse_unsigned
from mapfold.kernels.spans import Spans

COLUMN_NAMES = "value values id ids number numbers integer int userid uid key 值 数字 编号"
RECORD_SPEC = RecordSpec(
    (Column("value", "column", COLUMN_NAMES, NUMBER_PATTERN, fallback_names="n num"),),
    WHITESPACE,
    has_variable_width=True,
)
NOT_AN_INTEGER = "not an integer from 0 to 2^64-1"
HAS_SEPARATORS = "an integer with thousands separators (remove them, or write each integer on its own line)"


def read_values(split: SplitData) -> Array:
    """Without a header, each field is a record."""
    if split.layout.columns:
        records = read_records(split)
        values, is_invalid = records.get_unsigned("value")
        records.reject(is_invalid, NOT_AN_INTEGER)
        return values[~is_invalid]
    if split.layout.format == "csv":
        texts = read_fields(split).spans.strip()
        texts = texts[texts.lengths > 0]
    else:
        texts = split_words(split.data)
    values, is_invalid = parse_unsigned(texts)
    is_grouped = _reject_grouped_digits(split, texts, values, is_invalid)
    if is_grouped is not None or is_invalid.any():
        split.reject(texts.starts[is_invalid], NOT_AN_INTEGER, texts[is_invalid])
        values = values[~(is_invalid if is_grouped is None else is_invalid | is_grouped)]
    split.record_count = len(values) + split.reject_count
    return values


def _reject_grouped_digits(split: SplitData, texts: Spans, values: Array, is_invalid: Array) -> Array | None:
    """Reject each number such as `12,045`, whose leading zero shows that it is not a list. Return its fields' mask."""
    padded_indices = np.flatnonzero(values < 100)
    padded_indices = padded_indices[texts[padded_indices].lengths == 3]
    if not len(padded_indices):
        return None
    lengths, separators = texts.lengths, texts.data[texts.ends[:-1]]
    is_adjacent = (texts.starts[1:] == texts.ends[:-1] + 1) & np.isin(separators, list(b", "))
    continues_group = np.append(False, is_adjacent & (lengths[1:] == 3) & ~is_invalid[1:] & ~is_invalid[:-1])
    group_indices, first_fields = np.cumsum(~continues_group) - 1, np.flatnonzero(~continues_group)
    is_number = np.zeros(len(first_fields), np.bool_)
    is_number[group_indices[padded_indices[continues_group[padded_indices]]]] = True
    is_number &= (lengths[first_fields] <= 3) & (texts.data[texts.starts[first_fields]] != ord("0"))
    last_fields = np.append(first_fields[1:], len(texts)) - 1
    numbers = Spans(texts.data, texts.starts[first_fields[is_number]], texts.ends[last_fields[is_number]])
    split.reject(numbers.starts, HAS_SEPARATORS, numbers)
    return np.asarray(is_number[group_indices])
