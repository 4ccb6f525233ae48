"""Helpers for the peers. Each tool is imported by the function that uses it, so only its own import is timed."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

PeerFunction = Callable[[str, str], None]
PEERS: dict[tuple[str, str], PeerFunction] = {}


def register_peer(job: str, name: str) -> Callable[[PeerFunction], PeerFunction]:
    return lambda function: PEERS.setdefault((job, name), function)


def iter_lines(path: str) -> Iterator[str]:
    with open(path) as file:
        yield from file


def list_files(directory: str) -> list[str]:
    return sorted(str(path) for path in Path(directory).iterdir())


def run_duckdb_query(query: str, output_directory: str) -> None:
    import duckdb

    duckdb.sql(
        f"set enable_progress_bar=false; set temp_directory='{output_directory}/spill'; copy ({query}) to '{output_directory}/result.parquet'"
    )


def build_duckdb_line_scan(input_directory: str) -> str:
    return f"read_csv('{input_directory}/*', columns={{'text': 'varchar'}}, delim='\x01', quote='', escape='', auto_detect=false, filename=true)"


def scan_polars_lines(path_pattern: str, **options: Any) -> Any:
    import polars as pl

    return pl, pl.scan_csv(
        path_pattern, has_header=False, separator="\x01", quote_char=None, schema={"text": pl.String}, **options
    )


def create_spark_session() -> Any:
    from pyspark.sql import SparkSession, functions

    settings = {
        "spark.driver.memory": "8g",
        "spark.sql.shuffle.partitions": "8",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
    }
    return SparkSession.builder.master("local[*]").config(map=settings).getOrCreate(), functions


def run_clickhouse_query(query: str, output_directory: str) -> None:
    import chdb

    chdb.query(
        f"insert into function file('{output_directory}/result.parquet', Parquet) {query} settings output_format_parquet_compression_method='snappy'"
    )
