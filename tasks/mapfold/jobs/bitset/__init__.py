"""A set of unsigned 64-bit integers."""

from typing import Annotated, Literal

from mapfold.spec.job import Job
from mapfold.spec.params import (
    ColumnNames,
    CommaSeparated,
    TableFormat,
    TableParams,
    define_column_option,
    define_exports_option,
)


class BitsetParams(TableParams):
    column: ColumnNames = define_column_option("integers")
    exports: Annotated[list[Literal[TableFormat, "roaring", "java"]], CommaSeparated] = define_exports_option()


JOB = Job(
    name="bitset",
    summary="The set of all integers in the input.",
    details="Reads integers from 0 to 2^64-1 separated by whitespace or commas, or a table. "
    "Publishes a compact set, which exports as rows `(value)`, as Roaring or as a Java BitSet.",
    params=BitsetParams,
    package=__name__,
)
