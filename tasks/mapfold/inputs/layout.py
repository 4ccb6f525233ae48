"""How the records of a file are laid out."""

from typing import Any, Literal, NamedTuple, Self

WHOLE_LINE, FIRST_TAB, WHITESPACE = "", "\t", " "
"""The delimiters of the format `lines`. `WHITESPACE` includes commas."""

KEPT_PREFIX = "kept:"
"""Starts the key in `Layout.columns` of a column that the job only carries into its result."""

type FileFormat = Literal["text", "binary", "lines", "csv", "jsonl", "parquet", "npy", "geotiff", "sidecar"]
"""`text` is not parsed into records. `binary` is a file of no known format, which is one bad record."""


class Layout(NamedTuple):
    """Only files with equal layouts share a split. The containers are never mutated, and survive JSON unchanged."""

    format: FileFormat = "text"
    delimiter: str = WHOLE_LINE
    columns: dict[str, Any] | None = None
    """The field index of each of the job's columns, or in JSON and Parquet its name. None selects every field."""
    width: int = 0
    has_header: bool = False
    has_quotes: bool = False
    null_markers: list[str] | None = None
    """Unquoted fields that are read as empty."""
    comment_markers: str = ""
    constants: dict[str, str] | None = None
    """The columns that have one value for the whole file, such as those of `name=value` directories."""
    labels: dict[str, str] | None = None
    """The name in the file of each of the job's columns."""
    unused_columns: list[str] | None = None
    column_types: dict[str, str] | None = None
    """In Parquet, the Arrow type of each of the job's columns."""
    details: dict[str, Any] = {}  # noqa: RUF012
    """Values that are specific to one job or format."""

    @property
    def is_text(self) -> bool:
        return self.format not in ("parquet", "npy", "geotiff", "sidecar")

    def add_details(self, **details: Any) -> Self:
        return self._replace(details=self.details | details)

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in self._asdict().items() if value}
