"""Time jobs of a user's own beside the same SQL in plain DuckDB, and the opening of a year of dates."""

import os
import sys
from pathlib import Path

import click
import duckdb

import mapfold
from compare import ensure_input
from timing import BENCHMARK_DIRECTORY, MAPFOLD, Measurement, measure_command, print_header, print_row, reset_directory

WORD_COUNT_JOB = BENCHMARK_DIRECTORY.parent / "examples/word_count/word_count.py"
WORD_COUNT_SQL = """
SELECT word, count(*) AS count
FROM (
    SELECT unnest(regexp_extract_all(lower(text), '[\\pL\\pM\\pN]+')) AS word
    FROM read_csv('{input}/*', columns = {{text: VARCHAR}}, header = false, delim = '\\t', quote = '')
)
GROUP BY word ORDER BY word
"""
JOIN_SQL = "SELECT region, sum(amount) AS amount FROM records JOIN shops USING (shop) GROUP BY region"
JOIN_JOB = """
from pathlib import Path
import mapfold
files = {name: Path(__file__).with_name(name + ".sql") for name in ("map_sql", "reduce_sql")}
JOB = mapfold.sql_job("totals", "Sums by region.", **files, key=["region"], input_format="table", side_inputs=["shops"])
"""
ORDER_FILE_COUNT, ORDERS_PER_FILE, SHOP_COUNT = 20, 5_000_000, 100_000


def write_join_inputs(directory: Path) -> None:
    (directory / "orders").mkdir(parents=True)
    shops = f"SELECT range AS shop, 'r' || hash(range) % 1000 AS region FROM range({SHOP_COUNT})"
    duckdb.sql(f"COPY ({shops}) TO '{directory}/shops.parquet'")
    for index in range(ORDER_FILE_COUNT):
        columns = (
            f"(hash(range, {index}) % {SHOP_COUNT})::BIGINT AS shop, (hash({index}, range, 1) % 9999)::BIGINT AS amount"
        )
        duckdb.sql(f"COPY (SELECT {columns} FROM range({ORDERS_PER_FILE})) TO '{directory}/orders/{index}.parquet'")
    (directory / "map_sql.sql").write_text(JOIN_SQL)
    (directory / "reduce_sql.sql").write_text("SELECT region, sum(amount) AS amount FROM mapped GROUP BY region")
    (directory / "totals.py").write_text(JOIN_JOB)


def compare_with_duckdb(title: str, arguments: list[object], sql: str, directory: Path, run_count: int) -> None:
    home, output = directory / "home", directory / "duckdb.parquet"
    script = "import duckdb, sys; duckdb.sql(sys.argv[1]).write_parquet(sys.argv[2])"
    turns = [
        (
            measure_command([MAPFOLD, "run", *arguments], reset_directory(home)),
            measure_command([sys.executable, "-c", script, sql, output]),
        )
        for _ in range(run_count)
    ]
    ours, peer = map(Measurement.aggregate, zip(*turns, strict=True))
    paths = home / "datasets/*/latest/result/*.parquet", output
    rows, expected = (duckdb.execute("FROM read_parquet(?) ORDER BY ALL", [str(path)]).fetchall() for path in paths)
    if rows != expected:
        raise SystemExit(f"{title}: the results differ.")
    print_row(
        title,
        f"{ours.seconds:.2f}",
        f"{ours.megabytes:.0f}",
        f"{peer.seconds:.2f}",
        f"{ours.seconds / peer.seconds:.2f}",
    )


def measure_year(directory: Path) -> Measurement:
    os.environ["MAPFOLD_HOME"] = str(home := reset_directory(directory / "home"))
    (directory / "urls.txt").write_text("http://a.example/")
    mapfold.run("urls_by_domain", directory / "urls.txt", dataset="days", date="2025-01-01..2025-12-31")
    return measure_command(
        [MAPFOLD, "query", "days", "SELECT count(*) FROM year", "--with", "year=dataset:days@.."], home
    )


@click.command(help=__doc__)
@click.option("--directory", type=Path, default=BENCHMARK_DIRECTORY.parent / ".bench")
@click.option("--runs", "run_count", default=3)
def main(directory: Path, run_count: int) -> None:
    directory, join_directory = directory.absolute(), directory.absolute() / "join"
    ensure_input(directory / "inputs-1", "text", 1, 1)
    if not join_directory.exists():
        write_join_inputs(join_directory)
    text, orders, shops = directory / "inputs-1/text", join_directory / "orders", join_directory / "shops.parquet"
    join_sql = f"WITH records AS (FROM '{orders}/*.parquet'), shops AS (FROM '{shops}') {JOIN_SQL} ORDER BY region"
    print_header("Job", "mapfold s", "Peak MB", "DuckDB s", "Ratio")
    compare_with_duckdb("word count", [WORD_COUNT_JOB, text], WORD_COUNT_SQL.format(input=text), directory, run_count)
    compare_with_duckdb(
        "join and group", [join_directory / "totals.py", orders, "--shops", shops], join_sql, directory, run_count
    )
    print(f"\nA query over 365 dates: {measure_year(directory).seconds:.2f} s")


if __name__ == "__main__":
    main()
