"""Rows as a page shows them. Only credentials are changed, and every truncation is marked."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import pyarrow as pa
import pyarrow.compute as pc

from mapfold.common.errors import mask_credentials
from mapfold.formats.text import is_numeric, to_strings

MAX_PREVIEW_LENGTH = 210  # a snippet and its ellipses fit
MAX_FIELD_LENGTH = 50_000
DISPLAYED_DECIMALS = {"distance_m": 1, "score": 4}


class DisplayField(NamedTuple):
    text: str
    preview: str | None
    """Set if the text is long enough to be collapsed."""
    size_label: str
    is_truncated: bool


@dataclass(frozen=True)
class DisplayTable:
    names: list[str]
    is_numeric: list[bool]
    rows: list[tuple[DisplayField, ...]]
    has_masked_text: bool

    @classmethod
    def from_arrow(cls, rows: pa.Table) -> Self:
        columns, has_masked_text = [], False
        for name, column in zip(rows.column_names, rows.columns, strict=True):
            if name in DISPLAYED_DECIMALS and pa.types.is_floating(column.type):
                texts = [
                    "" if value is None else f"{value:,.{DISPLAYED_DECIMALS[name]}f}" for value in column.to_pylist()
                ]
            else:
                texts = to_strings(column).to_pylist()
            item_counts = (
                pc.list_value_length(column).to_pylist() if pa.types.is_list(column.type) else [None] * len(rows)
            )
            # The margin keeps a credential that straddles the limit recognizable.
            masked_texts = [mask_credentials(text[: 2 * MAX_FIELD_LENGTH]) for text in texts]
            has_masked_text |= any(
                masked != text[: 2 * MAX_FIELD_LENGTH] for masked, text in zip(masked_texts, texts, strict=True)
            )
            columns.append(list(map(_build_field, masked_texts, map(len, texts), item_counts, strict=True)))
        return cls(
            rows.column_names,
            list(map(is_numeric, rows.schema.types)),
            list(zip(*columns, strict=True)),
            has_masked_text,
        )


def _build_field(text: str, length: int, item_count: int | None) -> DisplayField:
    def shorten(max_length: int) -> str:
        """A list ends after an item, since part of an id may be another id."""
        return text[:max_length] if item_count is None else text[: text.rfind(",", 0, max_length) + 1]

    is_truncated = length > MAX_FIELD_LENGTH
    return DisplayField(
        text=shorten(MAX_FIELD_LENGTH) if is_truncated else text,
        preview=shorten(MAX_PREVIEW_LENGTH) if len(text) > MAX_PREVIEW_LENGTH else None,
        size_label=f"{length:,} characters" if item_count is None else f"{item_count:,} items",
        is_truncated=is_truncated,
    )
