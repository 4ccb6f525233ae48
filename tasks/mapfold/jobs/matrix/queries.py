"""Queries on a version of `neighbor_average`."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from mapfold.catalog.version import Version
from mapfold.common.errors import BadCall
from mapfold.jobs.matrix.steps import unpack_cells
from mapfold.query.job_queries import JobQueries
from mapfold.query.lookup import cast_keys, read_rows_by_key


def lookup_cells(version: Version, key: Sequence[str]) -> pa.Table:
    """Return one cell, or all cells of one row."""
    indices = cast_keys(version, key)
    if len(indices) != len(key) or len(key) not in (1, 2):
        raise BadCall(f"A key of {version.label} must be ROW or ROW COLUMN, as indices from 0; got {list(key)}.")
    (cells,) = unpack_cells(read_rows_by_key(version, indices[:1]))
    return cells.filter(pc.equal(cells["col"], indices[1])) if len(indices) == 2 else cells


def explain_miss(version: Version, key: Sequence[str]) -> str:
    return "The matrix has {rows:,} rows and {cols:,} columns, numbered from 0.".format(**version.manifest.stats)


QUERIES = JobQueries(lookup_cells, "row and column", explain_miss, get_identity_columns=lambda version: ["row", "col"])
