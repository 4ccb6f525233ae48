"""Queries on URLs grouped by domain."""

from collections.abc import Sequence

import pyarrow as pa

from mapfold.catalog.version import Version
from mapfold.query.job_queries import JobQueries
from mapfold.query.lookup import lookup_single_key, read_rows_by_key


def lookup_domain(version: Version, key: Sequence[str]) -> pa.Table:
    """Return the URLs of the domain `key`. On a miss, retry with the normalized host (lowercase, punycode)."""
    rows = lookup_single_key(version, key)
    return rows if len(rows) else read_rows_by_key(version, {_normalize_host(key[0])} - {key[0]})


def explain_miss(version: Version, key: Sequence[str]) -> str | None:
    from mapfold.jobs.urls.domains import get_site

    host = _normalize_host(key[0])
    for similar_domain in read_rows_by_key(version, [get_site(host), f"www.{host}"], "domains")["domain"]:
        return f"`group_by` is {version.manifest.params['group_by']}, and the result contains {similar_domain}."
    return None


def _normalize_host(domain: str) -> str:
    from mapfold.jobs.urls.domains import parse_host

    return parse_host(domain if "://" in domain else f"http://{domain}")


QUERIES = JobQueries(
    lookup_domain,
    "domain",
    explain_miss,
    get_identity_columns=lambda version: ["domain", "url"],
    has_duplicate_rows=True,
)
