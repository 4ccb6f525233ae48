"""Queries on a version of `nearby_landmarks`."""

from collections.abc import Sequence

from mapfold.catalog.version import Version
from mapfold.query.job_queries import JobQueries
from mapfold.query.lookup import cast_keys, read_rows_by_key


def explain_miss(version: Version, key: Sequence[str]) -> str:
    counts, params = read_rows_by_key(version, cast_keys(version, key), "hotels")["landmarks"], version.manifest.params
    if not len(counts):
        return f"There is no hotel {key[0]!r}."
    if params["counts_only"]:
        return f"This version was built with `counts_only`. The hotel's landmark count is {counts[0]}."
    return f"This hotel has no landmark within {params['radius_m']:g} m."


QUERIES = JobQueries(
    key_name="hotel", explain_miss=explain_miss, get_identity_columns=lambda version: ["hotel_id", "landmark_id"]
)
