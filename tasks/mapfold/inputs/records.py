"""A split's records by column, independent of the file format."""

from collections.abc import Callable
from functools import cache
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mapfold.common.errors import BadInput
from mapfold.inputs.column_resolver import PART_SEPARATOR
from mapfold.inputs.layout import KEPT_PREFIX
from mapfold.inputs.split_data import SplitData
from mapfold.kernels.interning import intern_strings
from mapfold.kernels.jit import Array
from mapfold.kernels.numbers import parse_floats, parse_unsigned
from mapfold.kernels.spans import Spans

type Values = Spans | pa.Array


class Records:
    """Columns are read on demand. A missing value is the empty string."""

    def __init__(self, split: SplitData, offsets: Array, read_column: Callable[[str], Values]) -> None:
        self.split, self.offsets, self._read_column = split, offsets, cache(read_column)
        self._constants = split.layout.constants or {}

    @classmethod
    def create_empty(cls, split: SplitData) -> Self:
        return cls(split, np.zeros(0, np.uint32), lambda name: pa.array([], pa.string()))

    def __len__(self) -> int:
        return len(self.offsets)

    def __getitem__(self, indices: Array) -> Records:
        def read_column(name: str) -> Values:
            values = self._read_column(name)
            return values[indices] if isinstance(values, Spans) else values.take(indices)

        return Records(self.split, self.offsets[indices], read_column)

    def reject(self, is_invalid: Array, reason: str) -> Records:
        """Reject the records where `is_invalid` is true, and return the others."""
        if not is_invalid.any():
            return self
        rejected = self[np.flatnonzero(is_invalid)]
        self.split.reject(rejected.offsets, reason, None if self.split.layout.is_text else rejected._format_rows())
        return self[np.flatnonzero(~is_invalid)]

    def get_values(self, name: str) -> Values:
        return pa.repeat(self._constants[name], len(self)) if name in self._constants else self._read_column(name)

    def get_text(self, name: str) -> Spans:
        values = self.get_values(name)
        return values if isinstance(values, Spans) else Spans.from_arrow(self._cast(name, pa.string()).fill_null(""))

    def get_concatenated_text(self, name: str) -> Spans:
        """Return the parts of a column that has `title_names`, separated by line breaks."""
        parts = [column for column in self.split.layout.columns or () if column.startswith(name + PART_SEPARATOR)]
        return self._join_columns([name, *parts], "\n") if parts else self.get_text(name)

    def is_empty(self, name: str) -> Array:
        values = self.get_values(name)
        if isinstance(values, pa.Array) and pa.types.is_integer(values.type):
            return np.asarray(values.is_null()) if values.null_count else np.zeros(len(self), np.bool_)
        return np.asarray(self.get_text(name).get_initials() == 0)

    def get_ids(self, name: str, id_type: str) -> pa.Array:
        """Return the column as `id_type`, the result of `infer_id_type`."""
        return self.get_text(name).strip().to_arrow() if id_type == "string" else self._cast(name, id_type)

    def get_categories(self, name: str) -> tuple[Array, list[str]]:
        """Return each record's index into the distinct values of a low-cardinality column, and those values."""
        if name in self._constants:
            return np.zeros(len(self), np.uint8), [self._constants[name]]
        indices, distinct_values = intern_strings(self.get_text(name))
        return indices, distinct_values.to_arrow().to_pylist()

    def get_floats(self, name: str, decimal_comma: bool) -> Array:
        """Return float64 values, with NaN for any that is not a number."""
        values = self.get_values(name)
        if isinstance(values, pa.Array) and (pa.types.is_floating(values.type) or pa.types.is_integer(values.type)):
            return np.asarray(values.cast(pa.float64(), safe=False))
        return parse_floats(self.get_text(name).strip(), decimal_comma)[0]

    def get_unsigned(self, name: str) -> tuple[Array, Array]:
        """Return integers from 0 to 2^64-1, and a mask of the records that have none."""
        values = self.get_values(name)
        if isinstance(values, pa.Array) and pa.types.is_integer(values.type):
            integers = np.asarray(values.fill_null(0))
            return integers.astype(np.uint64), (integers < 0) | self.is_empty(name)
        texts = self.get_text(name).strip()
        integers, is_invalid = parse_unsigned(texts)
        if isinstance(values, pa.Array) and pa.types.is_floating(values.type):  # a larger one may have been rounded
            is_invalid |= integers > 2 ** np.finfo(values.type.to_pandas_dtype()).nmant
        elif is_invalid.any():
            indices = np.flatnonzero(is_invalid)
            integers[indices], is_still_invalid = parse_unsigned(strip_zero_fractions(texts[indices]))
            is_invalid[indices] = is_still_invalid | (integers[indices] >= 2**53)
        return integers, is_invalid

    def _cast(self, name: str, target_type: pa.DataType | str) -> pa.Array:
        try:
            values: pa.Array = self.get_values(name)
            if pa.types.is_floating(values.type):  # pandas stores integers as floats if some are missing
                values = pc.if_else(pc.is_nan(values), None, values)
                is_whole = pc.and_(pc.equal(pc.floor(values), values), pc.less(pc.abs(values), 2.0**63))
                return _cast_whole_numbers(values, is_whole, pa.int64(), target_type)
            if pa.types.is_decimal(values.type):
                values = values.cast(pa.decimal256(76, values.type.scale))
                return _cast_whole_numbers(values, pc.equal(pc.floor(values), values), pa.decimal256(76), target_type)
            return values.cast(target_type)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            label = (self.split.layout.labels or {}).get(name, name)
            raise BadInput(
                f"{self.split.file_names[0]}: the column {label!r} cannot be read as {target_type} ({error}). "
                "Select another column, or convert this one."
            ) from None

    def _format_rows(self) -> Spans | None:
        """Join the columns that have a text form, which a geometry, for example, lacks."""
        names = [
            name
            for name in self.split.layout.columns or ()
            if not name.startswith(KEPT_PREFIX) and _has_text_form(self.get_values(name))
        ]
        return self._join_columns(names, ",") if names else None

    def _join_columns(self, names: list[str], separator: str) -> Spans:
        columns = (self.get_text(name).to_arrow() for name in names)
        return Spans.from_arrow(pc.binary_join_element_wise(*columns, separator))


def strip_zero_fractions(texts: Spans) -> Spans:
    """Turn `2.0` into `2`."""
    suffix_starts = np.maximum(texts.ends, 2) - np.uint32(2)
    has_suffix = (
        (texts.lengths > 2) & (texts.data[suffix_starts] == ord(".")) & (texts.data[suffix_starts + 1] == ord("0"))
    )
    return Spans(texts.data, texts.starts, np.where(has_suffix, suffix_starts, texts.ends))


def _has_text_form(values: Values) -> bool:
    return isinstance(values, Spans) or not (pa.types.is_nested(values.type) or "binary" in str(values.type))


def _cast_whole_numbers(
    values: pa.Array, is_whole: pa.Array, integer_type: pa.DataType, target_type: pa.DataType | str
) -> pa.Array:
    integers = pc.if_else(is_whole, values, None).cast(integer_type)
    return pc.coalesce(integers.cast(target_type), values.cast(target_type))
