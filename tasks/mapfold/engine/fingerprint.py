"""The fingerprint of the code that determines a job's rows, so that no output of other code is reused."""

import sys
from functools import cache
from importlib.metadata import PackageNotFoundError, version

import xxhash

from mapfold.common.fingerprint import compute_fingerprint
from mapfold.common.package_data import PACKAGE_DIRECTORY, SQL_DIRECTORY
from mapfold.spec.job import Job
from mapfold.storage.checksums import compute_checksum

LIBRARIES = (
    *("ada-url", "duckdb", "numba", "publicsuffixlist", "pyarrow", "pyproj", "pystemmer", "rjieba"),
    *("ijson", "pyogrio", "rasterio", "selectolax", "shapely"),
)
ROW_CODE_PATTERNS = ("kernels/*.py", "inputs/**/*.py", "shuffle/*.py", "engine/*.py", "formats/table_writer.py")
QUERY_FILE_NAMES = {
    *("queries.py", "query_parser.py"),
    *(
        "changes.sql",
        "combine_bits.sql",
        "json_lines.sql",
        "net_rows.sql",
        "net_distinct_rows.sql",
        "reject_reasons.sql",
    ),
}
"""These only read a version."""


def compute_code_fingerprint(job: Job) -> str:
    return compute_fingerprint(_hash_row_code(job.package), compute_sql_fingerprint(job))


def compute_sql_fingerprint(job: Job) -> str | None:
    """Return the fingerprint of a user's job definition."""
    if (sql := job.sql) is None:
        return None
    checksums = [compute_checksum(path) for path in (sql.map_sql, sql.reduce_sql)]
    return compute_fingerprint(checksums, repr(list(sql.columns.items())), list(sql.key))


@cache
def _hash_row_code(job_package: str) -> str:
    hasher = xxhash.xxh3_128(repr([sys.version_info[:2], *map(_get_library_version, LIBRARIES)]).encode())
    patterns = *ROW_CODE_PATTERNS, f"jobs/{job_package.rpartition('.')[2]}/*.py"
    paths = [path for pattern in patterns for path in sorted(PACKAGE_DIRECTORY.glob(pattern))]
    for path in (*paths, *sorted(SQL_DIRECTORY.rglob("*.sql"))):
        if path.name not in QUERY_FILE_NAMES:
            hasher.update(path.read_bytes())
    return hasher.hexdigest()


def _get_library_version(library: str) -> str | None:
    try:
        return version(library)
    except PackageNotFoundError:
        return None
