"""Infers the type of a column of text. A type is chosen only if every value converts to it without loss."""

from collections.abc import Set

import pyarrow as pa
import pyarrow.compute as pc

SAMPLE_SIZE = 64
TIME_PATTERN = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?"
TEXT_TYPES = {
    "integer": (pa.int64(), r"0|-?[1-9]\d*"),
    "float": (pa.float64(), r"-?(0|[1-9]\d{0,14})|-?(0|[1-9]\d*)?\.\d+([eE][-+]?\d+)?|-?\d[eE][-+]\d+"),
    "boolean": (pa.bool_(), "(?i:true|false)"),
    "date": (pa.date32(), r"\d{4}-\d\d-\d\d"),
    "timestamp": (pa.timestamp("us"), TIME_PATTERN),
    "instant": (pa.timestamp("us", "UTC"), TIME_PATTERN + r"(Z|[-+]\d\d(:?\d\d)?)"),
}
"""In descending priority. `007`, and an integer too long for a number type, match none and stay text."""

ANY_TYPE = "null"
"""Is among the candidates of a column that has no value."""


def list_candidate_types(texts: pa.Array) -> list[str]:
    if not len(texts := texts.drop_null()):
        return [ANY_TYPE, *TEXT_TYPES]
    names = [name for name in TEXT_TYPES if _can_convert(texts[:SAMPLE_SIZE], name)]
    if "integer" in names and _can_convert(texts, "integer"):
        is_short = pc.max(pc.binary_length(texts)).as_py() <= 15
        return ["integer", *["float"] * (is_short or _can_convert(texts, "float"))]
    return [name for name in names if name != "integer" and _can_convert(texts, name)]


def choose_type(candidates: Set[str]) -> pa.DataType:
    types = (data_type for name, (data_type, _) in TEXT_TYPES.items() if name in candidates)
    return pa.null() if ANY_TYPE in candidates else next(types, pa.string())


def _can_convert(texts: pa.Array, type_name: str) -> bool:
    data_type, pattern = TEXT_TYPES[type_name]
    try:
        values = texts.cast(data_type)
    except pa.ArrowInvalid:
        return False
    # For integers, comparing with the canonical text is several times faster than the pattern.
    matches = (
        pc.equal(values.cast(pa.string()), texts)
        if type_name == "integer"
        else pc.match_substring_regex(texts, f"^({pattern})$")
    )
    return bool(pc.all(matches).as_py())
