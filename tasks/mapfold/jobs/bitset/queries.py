"""Queries on a bitset."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from mapfold.catalog.version import Version
from mapfold.common.errors import BadCall
from mapfold.jobs.bitset.values import NOT_AN_INTEGER, read_values
from mapfold.kernels.jit import Array
from mapfold.kernels.numbers import parse_unsigned
from mapfold.kernels.spans import Spans
from mapfold.query.bitmaps import probe_positions
from mapfold.query.job_queries import JobQueries, Membership


def parse_keys(keys: Sequence[Any]) -> pa.Array:
    values, is_invalid = parse_unsigned(Spans.from_arrow(pa.array(map(str, keys), pa.string())).strip())
    if is_invalid.any():
        raise BadCall(f"{keys[int(is_invalid.argmax())]!r} is {NOT_AN_INTEGER}.")
    return pa.array(values)


def probe_keys(version: Version, keys: pa.Array) -> Array:
    return probe_positions(version, keys.to_numpy().reshape(-1, 1).copy(), version.manifest.stats["length"])


def lookup_value(version: Version, key: Sequence[str]) -> pa.Table:
    values = parse_keys(key)
    return pa.table({"value": values.filter(probe_keys(version, values))})


QUERIES = JobQueries(
    lookup_value,
    key_name="integer",
    get_identity_columns=lambda version: ["value"],
    membership=Membership(lambda split: pa.array(read_values(split)), parse_keys, probe_keys),
)
