"""Exit with status 1 if a peer's result differs from mapfold's.

Usage: python -m peers.agree JOB PEER PEER_OUTPUT_DIRECTORY VERSION_DIRECTORY
"""

import math
import sys
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

# Columns are aliased by index (a, b, ...), because their names differ between peers. The sums ignore row order.
CHECKSUM_EXPRESSIONS = {
    "positional_index": "sum(hash(a, parse_filename(b::VARCHAR), c::BIGINT, d::BIGINT))",
    "file_index": "sum(hash(a, parse_filename(b::VARCHAR), c::BIGINT))",
    "document_index": "sum(hash(a, b, c::BIGINT))",
    "urls_by_domain": "sum(hash(if('.' IN a, a, ''), b))",  # ClickHouse gives no domain for a host without a dot
    "common_friends": "sum(hash(a, b, COLUMNS(lambda name: name = $last)))",
    "nearby_landmarks": "sum(hash(a::BIGINT, b::BIGINT)), round(avg(c), 4)",
}


def compute_result_checksum(job: str, parquet_glob: str) -> Any:
    column_names = "abcd"[: len(duckdb.read_parquet(parquet_glob).columns)]
    sql = f"SELECT count(*), {CHECKSUM_EXPRESSIONS[job].replace('$last', repr(column_names[-1]))} FROM read_parquet(?) t({', '.join(column_names)})"
    return duckdb.execute(sql, [parquet_glob]).fetchall()


def compare_doc_counts(peer_name: str, peer_output: Path, mapfold_glob: str) -> bool:
    """Compare the number of documents that contain each word of a sample."""
    import tantivy

    searcher = tantivy.Index.open(str(peer_output)).searcher()
    sql = """SELECT term, count(DISTINCT doc) FROM (SELECT lower(word) term, doc FROM read_parquet(?) t(word, doc))
             WHERE hash(term) % 500 = 0 AND regexp_full_match(term, '[a-z0-9]{1,39}') GROUP BY 1"""
    rows = duckdb.execute(sql, [mapfold_glob]).fetchall()
    match_count = sum(searcher.doc_freq("text", term) == doc_count for term, doc_count in rows)
    # tantivy's default tokenizer joins a word to adjacent Chinese characters, and mapfold's does not.
    return match_count >= len(rows) * (0.99 if peer_name == "tantivy_words" else 1)


def compare_results(job: str, peer_name: str, peer_output: Path, mapfold_glob: str) -> bool:
    """Return True if the result in `peer_output` matches the Parquet files of `mapfold_glob`."""
    if peer_name.startswith("tantivy"):
        return compare_doc_counts(peer_name, peer_output, mapfold_glob)
    if job == "bitset":
        from pyroaring import BitMap

        peer_bitmap = BitMap.deserialize((peer_output / "result.roaring").read_bytes())
        ((count,),) = duckdb.execute("SELECT sum(bit_count(bits)) FROM read_parquet(?)", [mapfold_glob]).fetchall()
        words = duckdb.execute("SELECT word, bits FROM read_parquet(?) USING SAMPLE 2000", [mapfold_glob]).fetchall()
        return count == len(peer_bitmap) and all(
            bits >> bit & 1 == (64 * word + bit in peer_bitmap) for word, bits in words for bit in range(64)
        )
    if job == "bloom_filter":  # the hash functions differ, so compare only the filter sizes
        ((max_word_index,),) = duckdb.execute("SELECT max(word) FROM read_parquet(?)", [mapfold_glob]).fetchall()
        return math.isclose(8 * max_word_index, (peer_output / "result.bloom").stat().st_size, rel_tol=0.25)
    if job == "neighbor_average":
        grid = np.load(peer_output / "result.npy", mmap_mode="r")
        rows = duckdb.execute(
            'SELECT row, "values" FROM read_parquet(?) WHERE row % 101 = 0', [mapfold_glob]
        ).fetchall()
        return all(np.allclose(grid[row], values, rtol=1e-12) for row, values in rows)
    return bool(
        compute_result_checksum(job, mapfold_glob) == compute_result_checksum(job, f"{peer_output}/**/*.parquet")
    )


if __name__ == "__main__":
    job, peer_name, peer_output, version_directory = sys.argv[1:]
    is_match = compare_results(job, peer_name, Path(peer_output), f"{version_directory}/result/*.parquet")
    sys.exit(0 if is_match else f"{job}: the results differ")
