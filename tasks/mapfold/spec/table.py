"""The declaration of a published table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True)
class Table:
    """The reduce yields the rows sorted by `key`. If `key` is empty, one partition yields them all."""

    schema: pa.Schema
    key: Sequence[str]
    is_hash_partitioned: bool = False
    """Whether the bucket of the first key column determines a row's file, so that a lookup opens only that file."""
    is_additive: bool = False
    """Whether it is a key and a count, which each version sums over its segments."""
    is_user_defined: bool = False
    """Whether its columns may have nulls and any type."""
    is_internal: bool = False
    """Whether only the job's queries read it. Its files are listed in each segment, and not among the tables."""
    is_raw: bool = False
    """Whether its file is the bytes of its one uint8 column instead of Parquet. It must be internal."""
    incompressible_columns: Sequence[str] = ()
    nullable_columns: Sequence[str] = ()
    prefix_encoded_columns: Sequence[str] = ()
    """String columns in which consecutive values tend to have a common prefix."""
    zstd_columns: Sequence[str] = ()
    """Columns for which zstd saves much over Snappy, and which are small enough for its cost."""
    key_alignment: int = 1
    """Rows of a batch whose integer keys have the same quotient by this stay in one row group."""
    compute_batch_stats: Callable[[pa.Table], Sequence[int]] | None = None
    """Called on each batch as it is written, so that `Steps.summarize` need not read the table again."""

    @property
    def suffix(self) -> str:
        return ".bin" if self.is_raw else ".parquet"
