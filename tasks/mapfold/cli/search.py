"""The command that searches an index."""

import re
from pathlib import Path

import click

import mapfold
from mapfold.cli.rows import (
    FILE_PATH,
    MAX_TABLE_ROWS,
    escape_option,
    is_table_format,
    print_rows,
    write_stdout,
)
from mapfold.common.errors import BadCall


class SearchCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Keep `-word` from being parsed as options. The parser of queries ignores the added space."""
        return super().parse_args(
            ctx, [f" {arg}" if re.match(r"-(?!h$)[^-]", arg) and not arg[1:].isdecimal() else arg for arg in args]
        )


@click.command(cls=SearchCommand)
@click.argument("dataset")
@click.argument("terms", metavar="[QUERY]", nargs=-1)
@click.option("--queries", type=FILE_PATH, help="Instead of QUERY: a file of lines ID<TAB>WORDS, or a table.")
@click.option("--top", type=int, help="The maximum row count per query. Default: 10, or all matching lines.")
@click.option("--snippets", is_flag=True, help="Add a column with the line, or the passage around the best hits.")
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["table", "tsv", "csv", "jsonl", "trec"]),
    help="Default: table on a terminal, else tsv. trec requires --queries.",
)
@escape_option
def search(
    dataset: str,
    terms: tuple[str, ...],
    queries: Path | None,
    top: int | None,
    snippets: bool,
    output_format: str | None,
) -> None:
    """Search an index.

    Case and Latin accents are ignored, and the default operator is OR. A query may also contain AND, OR, NOT, +word,
    -word, parentheses, prefix* and "a phrase".
    """
    if bool(terms) == bool(queries):
        raise BadCall("Exactly one of QUERY and --queries is required.")
    if output_format == "trec" and (snippets or not queries):
        raise BadCall("--format trec requires --queries, and has no field for --snippets.")
    version = mapfold.open(dataset)
    if queries:
        batches = version.stream.search_many(queries, top, snippets=snippets)
        if output_format == "trec":
            from mapfold.formats.trec import render_trec

            return write_stdout(render_trec(batches))
        return print_rows(batches, output_format)
    matches = version.search(" ".join(term.strip() for term in terms), top, snippets=snippets)
    if is_table_format(output_format):
        matches = version.add_line_texts(matches[: MAX_TABLE_ROWS + 1])
    return print_rows([matches], output_format)


COMMANDS = [search]
