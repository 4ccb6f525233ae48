"""`urls_by_domain`, `bitset` and `bloom_filter` on other tools."""

from pathlib import Path

from peers.tools import (
    build_duckdb_line_scan,
    create_spark_session,
    list_files,
    register_peer,
    run_clickhouse_query,
    run_duckdb_query,
    scan_polars_lines,
)


@register_peer("urls_by_domain", "clickhouse")
def run_urls_by_domain_on_clickhouse(input_directory: str, output_directory: str) -> None:
    run_clickhouse_query(
        f"select lower(domain(line)) host, line from file('{input_directory}/*', LineAsString) order by 1",
        output_directory,
    )


@register_peer("urls_by_domain", "duckdb")
def run_urls_by_domain_on_duckdb(input_directory: str, output_directory: str) -> None:
    run_duckdb_query(
        f"select lower(split_part(text, '/', 3)) as domain, text url from {build_duckdb_line_scan(input_directory)} order by 1",
        output_directory,
    )


@register_peer("urls_by_domain", "polars")
def run_urls_by_domain_on_polars(input_directory: str, output_directory: str) -> None:
    pl, lines = scan_polars_lines(f"{input_directory}/*")
    urls = lines.select(domain=pl.col("text").str.split("/").list.get(2).str.to_lowercase(), url="text")
    urls.sort("domain", maintain_order=True).sink_parquet(f"{output_directory}/result.parquet")


@register_peer("urls_by_domain", "spark")
def run_urls_by_domain_on_spark(input_directory: str, output_directory: str) -> None:
    session, F = create_spark_session()
    session.read.text(input_directory).select(
        F.lower(F.split_part("value", F.lit("/"), F.lit(3))).alias("domain"), "value"
    ).sort("domain").write.parquet(f"{output_directory}/result")


@register_peer("bitset", "pyroaring")
def run_bitset_on_pyroaring(input_directory: str, output_directory: str) -> None:
    import array

    import polars as pl
    from pyroaring import BitMap

    bitmap = BitMap()
    for path in list_files(input_directory):
        column = pl.read_csv(path, has_header=False, schema={"value": pl.UInt32})["value"].sort()
        bitmap |= BitMap(array.array("I", column.to_numpy().tobytes()))
    Path(output_directory, "result.roaring").write_bytes(bitmap.serialize())


@register_peer("bloom_filter", "abloom")
def run_bloom_filter_on_abloom(input_directory: str, output_directory: str) -> None:
    from abloom import BloomFilter

    bloom = BloomFilter(1_000_000 * len(list_files(input_directory)), 0.01, serializable=True)
    for path in list_files(input_directory):
        bloom.update(Path(path).read_bytes().splitlines())
    Path(output_directory, "result.bloom").write_bytes(bloom.to_bytes())


@register_peer("bloom_filter", "spark")
def run_bloom_filter_on_spark(input_directory: str, output_directory: str) -> None:
    session, _ = create_spark_session()
    for limit in ("maxNumItems", "maxNumBits"):  # Spark silently clamps the filter size to these limits
        session.conf.set(f"spark.sql.optimizer.runtime.bloomFilter.{limit}", 2**40)
    bloom = (
        session.read.text(input_directory)
        ._jdf.stat()
        .bloomFilter("value", 1_000_000 * len(list_files(input_directory)), 0.01)
    )
    file = session._jvm.java.io.BufferedOutputStream(
        session._jvm.java.io.FileOutputStream(f"{output_directory}/result.bloom")
    )
    bloom.writeTo(file)
    file.close()
