"""Exit with status 1 if a peer's result for a workload of fields.py differs from mapfold's.

Usage: python -m peers.fields_agree WORKLOAD PEER_OUTPUT_DIRECTORY MAPFOLD_RESULT
"""

import sys

import duckdb
import numpy as np
import rasterio


def compare_rasters(left_path: str, right_path: str) -> bool:
    with rasterio.open(left_path) as left, rasterio.open(right_path) as right:
        windows = (((row, min(row + 1024, left.height)), (0, left.width)) for row in range(0, left.height, 1024))
        return (left.shape, left.crs, left.transform) == (right.shape, right.crs, right.transform) and all(
            np.allclose(left.read(1, window=window), right.read(1, window=window), rtol=1e-12, atol=0)
            for window in windows
        )


def compare_scores(left_glob: str, right_glob: str) -> bool:
    """Compare each person's scores in order, since partners with equal scores are interchangeable."""
    sql = "SELECT hash(a) AS person, score FROM read_parquet(?) ORDER BY a, score"
    left, right = (duckdb.execute(sql, [glob]).fetchnumpy() for glob in (left_glob, right_glob))
    return np.array_equal(left["person"], right["person"]) and np.allclose(
        left["score"], right["score"], rtol=1e-12, atol=0
    )


def compare_pairs(left_glob: str, right_glob: str) -> bool:
    sql = "SELECT count(*), sum(hash(*COLUMNS(* EXCLUDE (c)))), round(avg(c), 4) FROM read_parquet(?) t(a, b, c)"
    return duckdb.execute(sql, [left_glob]).fetchall() == duckdb.execute(sql, [right_glob]).fetchall()


if __name__ == "__main__":
    workload, peer_output, mapfold_result = sys.argv[1:]
    compare = {"geotiff": compare_rasters, "adamic_adar": compare_scores}.get(workload, compare_pairs)
    peer_result = f"{peer_output}/result.{'tif' if workload == 'geotiff' else 'parquet'}"
    sys.exit(0 if compare(peer_result, mapfold_result) else f"{workload}: the results differ")
