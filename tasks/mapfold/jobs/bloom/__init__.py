"""A Bloom filter of all keys."""

from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal, Self

from pydantic import model_validator

from mapfold.spec.job import Job
from mapfold.spec.params import (
    ColumnNames,
    CommaSeparated,
    TableFormat,
    TableParams,
    define_column_option,
    define_exports_option,
    option,
)

MAX_BIT_COUNT = 2**37


class BloomParams(TableParams):
    CLASSIC_DEFAULTS: ClassVar[Mapping[str, object]] = {"scheme": "java"}

    column: ColumnNames = define_column_option("keys")
    scheme: Literal["parquet", "java"] = option(
        "parquet", "`parquet`: Parquet's split-block filter. `java`: the classic MD5 and `java.util.Random` filter."
    )
    error_rate: float = option(0.01, "The maximum false-positive rate.", ge=1e-9, le=1)
    capacity: int | None = option(
        None, "The key count to size the filter for. Default: the input's distinct key count.", ge=1, le=2**36
    )
    bits: int | None = option(
        None,
        "The filter size in bits. Default: derived from `capacity`, or 100,000,000 for `java`.",
        ge=1,
        le=MAX_BIT_COUNT,
    )
    hashes: int | None = option(None, "The number of bits that each key sets, for `java`. Default: 6.", ge=1, le=32)
    exports: Annotated[list[Literal[TableFormat, "raw"]], CommaSeparated] = define_exports_option()

    @model_validator(mode="after")
    def _check_scheme_limits(self) -> Self:
        if self.scheme == "parquet" and self.hashes not in (None, 8):
            raise ValueError(f"`hashes` must be 8 for `scheme` parquet; got {self.hashes}. Use `scheme` java.")
        if self.scheme == "java" and (self.bits or 0) >= 2**31:
            raise ValueError(
                f"`bits` must be below 2^31 for `scheme` java, the limit of `nextInt`; got {self.bits:,}. "
                "Use `scheme` parquet."
            )
        return self


JOB = Job(
    name="bloom_filter",
    summary="A Bloom filter of all keys in the input.",
    details="Reads one key per line, or a table. Publishes a filter to query with `mapfold contains` or to export raw.",
    params=BloomParams,
    package=__name__,
    has_prescan=True,
)
