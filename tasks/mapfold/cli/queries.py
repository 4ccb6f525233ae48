"""Commands that read a version."""

from pathlib import Path
from typing import Any

import click

import mapfold
from mapfold.cli.rows import (
    FILE_PATH,
    escape_option,
    format_option,
    is_table_format,
    print_rows,
    should_escape_formulas,
    write_stdout,
)
from mapfold.common.errors import BadCall


@click.command()
@click.argument("dataset")
@format_option
def show(dataset: str, output_format: str | None) -> None:
    """Summarise a version, with its first rows."""
    version = mapfold.open(dataset)
    click.echo(f"{version}\n", err=output_format not in (None, "table"))
    print_rows([version.head()], output_format)


@click.command()
@click.argument("dataset")
@click.option("--table", default="result", show_default=True)
@click.option(
    "--format",
    "output_format",
    help="table, tsv, csv, jsonl, parquet, hadoop, or a job-specific format. "
    "Default: inferred from the suffix of --output; otherwise table on a terminal, else tsv.",
)
@click.option("--output", "-o", type=FILE_PATH, help="Default: stdout.")
@escape_option
def export(dataset: str, table: str, output_format: str | None, output: Path | None) -> None:
    """Stream a table, ordered by its key."""
    version = mapfold.open(dataset)
    if output:
        version.export(output, output_format, table, escape_formulas=should_escape_formulas())
    elif is_table_format(output_format):
        print_rows(version.stream.table(table), "table")
    else:
        write_stdout(version.stream.export(output_format or "tsv", table, escape_formulas=should_escape_formulas()))


@click.command()
@click.argument("dataset")
@click.argument("sql")
@click.option("--with", "sources", metavar="NAME=SOURCE", multiple=True, help="Add a table: files, or dataset:NAME.")
@format_option
def query(dataset: str, sql: str, sources: tuple[str, ...], output_format: str | None) -> None:
    """Run a SELECT statement on a version's tables."""
    locations: dict[str, list[str]] = {}
    for source in sources:
        name, _, location = source.partition("=")
        if not name.isidentifier() or not location:
            raise BadCall(f"--with must be NAME=SOURCE, as in owners=owners.csv; got {source!r}.")
        locations.setdefault(name, []).append(location)
    print_rows(mapfold.open(dataset).stream.query(sql, **locations), output_format)


@click.command()
@click.argument("dataset")
@click.argument("key", nargs=-1, required=True)
@format_option
def lookup(dataset: str, key: tuple[str, ...], output_format: str | None) -> None:
    """Print the rows of one key.

    KEY is a word, a domain, one or two people, a hotel, or a row and a column.
    """
    print_rows([mapfold.open(dataset).lookup(*key)], output_format)


@click.command()
@click.argument("dataset")
@click.argument("keys", nargs=-1)
@click.option("--file", help="Read the keys from a file in the job's input format, or from dataset:NAME.")
@click.option("--encoding", help="The encoding of --file.")
@click.option("--column", help="The key column of --file, if it is a table.")
@click.option("--delimiter", help="The field delimiter of --file.")
@click.option("--header/--no-header", default=None, help="Whether --file has a header row.")
@format_option
def contains(
    dataset: str, keys: tuple[str, ...], file: str | None, output_format: str | None, **read_options: Any
) -> None:
    """Test keys for membership in a bitset or a Bloom filter."""
    if not keys and file is None:
        raise BadCall("KEYS or --file is required.")
    print_rows(mapfold.open(dataset).stream.contains(keys, file=file, **read_options), output_format)


@click.command()
@click.argument("dataset")
@click.argument("new", required=False)
@click.option("--since", metavar="VERSION_ID", help="Instead of NEW: the older version. If empty, every row is added.")
@click.option("--table", default="result", show_default=True)
@click.option("--distinct", is_flag=True, help="Compare sets of rows, ignoring how often a row occurs.")
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["table", "tsv", "csv", "jsonl", "parquet"]),
    help="Default: inferred from the suffix of --output; otherwise table on a terminal, else tsv.",
)
@click.option("--output", "-o", type=FILE_PATH, help="Default: stdout.")
@escape_option
def diff(
    dataset: str,
    new: str | None,
    since: str | None,
    table: str,
    distinct: bool,
    output_format: str | None,
    output: Path | None,
) -> None:
    """List the rows that are added, removed or changed from DATASET to NEW, or from --since to DATASET."""
    from mapfold.formats.exports import Exporter, render_table
    from mapfold.formats.output_file import write_output_file

    if (new is None) == (since is None):
        raise BadCall("Exactly one of NEW and --since is required.")
    version = mapfold.open(dataset)
    streams = version.stream
    changes = (
        streams.diff_since(since, table, distinct=distinct)
        if new is None
        else streams.diff(new, table, distinct=distinct)
    )
    if output is None:
        return print_rows(changes, output_format)
    if output_format in (None, "table"):
        output_format = Exporter().infer_format(output.suffix)
    return write_output_file(render_table(changes, str(output_format), should_escape_formulas()), output, version.home)


@click.command()
@click.argument("dataset")
@click.option("--output", "-o", type=FILE_PATH, required=True)
def report(dataset: str, output: Path) -> None:
    """Write a version's report as one HTML page."""
    mapfold.open(dataset).report(output)


COMMANDS = [show, export, query, lookup, contains, diff, report]
