"""Parses cell values, and applies the rules for missing ones."""

import math

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mapfold.common.errors import BadInput
from mapfold.inputs.records import Records
from mapfold.inputs.split_data import SplitData
from mapfold.jobs.matrix.layouts import MISSING_MARKERS
from mapfold.kernels.jit import Array
from mapfold.kernels.numbers import parse_floats
from mapfold.kernels.spans import Spans

MAX_MAGNITUDE = 1e307
"""The sum of eight such values is finite."""

ESRI_DEFAULT_NODATA = -9999.0
HUGE_VALUE_TOLERANCE = 1e-5
"""Programs print the lowest float with six digits or more."""

NOT_A_NUMBER = "a value is not a number, or exceeds 1e307 (for decimal commas, put semicolons between the cells)"


def parse_values(texts: Spans, decimal_comma: bool) -> tuple[Array, Array]:
    """Return the values, and a mask of the texts that are neither a number nor a missing value."""
    values, is_invalid = parse_floats(texts, decimal_comma)
    is_invalid[is_invalid] = ~_is_missing_marker(texts[is_invalid])
    return values, is_invalid


def read_column_values(records: Records, name: str) -> tuple[Array, Array]:
    values = records.get_floats(name, decimal_comma=records.split.layout.delimiter == ";")
    is_invalid = np.isnan(values)
    is_invalid[is_invalid] = ~_is_missing_marker(records[np.flatnonzero(is_invalid)].get_text(name))
    return values, is_invalid


def apply_nodata(split: SplitData, values: Array, nodata: float | None) -> tuple[Array, Array | None]:
    """Return `values` with NaN for the missing ones, and a mask of those that are too large if there are any."""
    details = split.layout.details
    declared_values = [float(value) for value in (nodata, details.get("nodata")) if value is not None]
    has_default = "esri_rows" in details and "nodata" not in details
    for missing_value in declared_values + [ESRI_DEFAULT_NODATA] * has_default:
        if not math.isnan(missing_value) and (is_missing := _is_equal(values, missing_value)).any():
            values = np.where(is_missing, np.nan, values)
    if "scale_and_offset" in details:
        scale, offset = details["scale_and_offset"]
        values = values * scale + offset
    if not values.size:
        return values, None
    min_value, max_value = np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)
    has_float16 = details.get("dtype", "").endswith("f2") or "halffloat" in (split.layout.column_types or {}).values()
    for dtype in () if declared_values else ("float64", "float32", *["float16"] * has_float16):
        lowest = float(np.finfo(dtype).min)
        if min_value <= lowest * (1 - HUGE_VALUE_TOLERANCE) and (is_lowest := _is_equal(values, lowest)).any():
            files = " to ".join(dict.fromkeys([split.file_names[0], split.file_names[-1]]))
            raise BadInput(
                f"{files}: {np.count_nonzero(is_lowest):,} or more cells are {lowest!r}, the lowest "
                f"{dtype}, which usually marks missing cells. "
                "Set `nodata` to that, or to an unused value if they are data."
            )
    return values, np.abs(values) > MAX_MAGNITUDE if max(max_value, -min_value) > MAX_MAGNITUDE else None


def _is_equal(values: Array, target: float) -> Array:
    if 1e30 < abs(target) < math.inf:
        return np.asarray(np.abs(values / target - 1) <= HUGE_VALUE_TOLERANCE)
    return np.asarray((values == target) | (values == float(np.float32(target))))


def _is_missing_marker(texts: Spans) -> Array:
    return np.asarray(pc.is_in(pc.ascii_lower(texts.strip().to_arrow()), pa.array(MISSING_MARKERS)))
