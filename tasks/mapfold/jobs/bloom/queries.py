"""Queries on a Bloom filter."""

from collections.abc import Sequence
from typing import Any, NoReturn

import pyarrow as pa

from mapfold.catalog.version import Version
from mapfold.common.errors import BadCall
from mapfold.jobs.bloom.steps import compute_positions, read_keys
from mapfold.kernels.jit import Array
from mapfold.kernels.spans import Spans
from mapfold.query.bitmaps import probe_positions
from mapfold.query.job_queries import JobQueries, Membership


def parse_keys(keys: Sequence[Any]) -> pa.Array:
    try:
        return pa.array((key.decode() if isinstance(key, bytes) else str(key) for key in keys), pa.string())
    except UnicodeError:
        raise BadCall("A key is not valid UTF-8. For a file in another encoding, use --file and --encoding.") from None


def probe_keys(version: Version, keys: pa.Array) -> Array:
    filter_spec = version.manifest.side_data
    return probe_positions(version, compute_positions(Spans.from_arrow(keys), filter_spec), filter_spec["bits"])


def lookup_key(version: Version, key: Sequence[str]) -> pa.Table:
    keys = parse_keys(key)
    return pa.table({"key": keys, "present": probe_keys(version, keys)})


def check_combination(operation: str, left: Version, right: Version) -> None:
    if operation != "or":
        raise BadCall(
            "Bloom filters can be combined with `or` alone: "
            f"the result of `{operation}` is not the filter of a key set."
        )
    if left.manifest.side_data != right.manifest.side_data:
        descriptions = (
            f"{version.label} has "
            + "scheme {scheme}, {bits:,} bits and {hashes} hashes".format(**version.manifest.side_data)
            for version in (left, right)
        )
        raise BadCall(
            f"The filters are not built alike: {'; '.join(descriptions)}. "
            "Build both with the same `capacity` or `bits`."
        )


def reject_diff(version: Version) -> NoReturn:
    raise BadCall(
        "A Bloom filter does not keep its keys, so there are no rows to compare. "
        "Compare `bits_set` with `show`, or query both versions with `contains --file`."
    )


QUERIES = JobQueries(
    lookup_key,
    get_identity_columns=reject_diff,
    membership=Membership(lambda split: read_keys(split).to_arrow(), parse_keys, probe_keys, check_combination),
)
