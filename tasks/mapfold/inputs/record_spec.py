"""The records that a job expects in its input."""

import re
from dataclasses import dataclass
from functools import cached_property, lru_cache

NUMBER_PATTERN = r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?"
ID_LIKE_PATTERN = re.compile(r"(?i:.*[\s_.:-]id|[@_]id)|.*[a-z]I[dD]")
"""Matches `store_id`, `Stop ID` and `shopId`, but not `valid`."""


@lru_cache(256)
def normalize_name(name: str) -> str:
    """Map `Doc ID`, `doc_id` and `docId` to one name, and drop a unit in brackets."""
    return re.sub(r"^#|[(\[\uff08].*[)\]\uff09]$|[\s_-]", "", name.strip()).casefold()


@dataclass(frozen=True)
class Column:
    """Each `*_names` is a space-separated list of normalized names, in descending priority."""

    name: str
    param: str
    """The parameter that selects the column explicitly."""
    usual_names: str
    value_pattern: str | None = None
    """Distinguishes the column's values from a header."""
    list_names: str = ""
    """Further usual names, under which each field is a list."""
    fallback_names: str = ""
    """Used only if no usual name and no id-like name, such as `store_id`, is present."""
    title_names: str = ""
    """If set, the column is the concatenation of all fields with these or the usual names, titles first."""
    is_categorical: bool = False
    """Whether a file often has only one value."""

    @cached_property
    def ranks(self) -> dict[str, int]:
        return {name: rank for rank, name in enumerate(f"{self.usual_names} {self.list_names}".split())}

    def matches_value(self, text: str) -> bool:
        return bool(self.value_pattern and re.fullmatch(self.value_pattern, text))


@dataclass(frozen=True)
class RecordSpec:
    columns: tuple[Column, ...]
    line_delimiter: str
    """How a line of plain text is split."""
    has_variable_width: bool = False
    """Whether a record without a header may have any number of fields."""
    allows_header_in_lines: bool = True
    comment_markers: str = ""
    """The characters that start a comment line."""
    identifying_pattern: str | None = None
    """For a job with one column: in a table without a header, the only field whose values match this is used."""
    kept_names: tuple[str, ...] = ()
    """Further columns to read from each file that has them. Each is the column `KEPT_PREFIX + name`."""

    def is_value(self, text: str) -> bool:
        return any(column.matches_value(text) for column in self.columns)

    def is_comment(self, first_field: str) -> bool:
        return first_field.startswith(tuple(self.comment_markers))
