"""Prints rows to stdout, as a table or in a text format."""

import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mapfold.common.errors import escape_control_characters

if TYPE_CHECKING:
    import pyarrow as pa

MAX_TABLE_ROWS = 1000
FILE_PATH = click.Path(dir_okay=False, path_type=Path)

_format_option = click.option(
    "--format",
    "output_format",
    type=click.Choice(["table", "tsv", "csv", "jsonl"]),
    help="Default: table on a terminal, else tsv.",
)


escape_option = click.option(
    "--no-escape-formulas",
    is_flag=True,
    expose_value=False,
    callback=lambda context, parameter, value: context.meta.update(escape_formulas=not value),
    help="In CSV, do not prefix fields that start like a formula with an apostrophe.",
)


def format_option[Command: Callable[..., Any]](command: Command) -> Command:
    return _format_option(escape_option(command))


def should_escape_formulas() -> bool:
    return bool(click.get_current_context().meta["escape_formulas"])


def is_table_format(output_format: str | None) -> bool:
    return output_format == "table" or (output_format is None and sys.stdout.isatty())


def print_rows(batches: Iterable[pa.Table], output_format: str | None) -> None:
    from mapfold.formats.exports import render_table

    if is_table_format(output_format):
        _print_table(batches)
    else:
        write_stdout(render_table(batches, output_format or "tsv", should_escape_formulas()))


def write_stdout(chunks: Iterable[bytes | memoryview]) -> None:
    sys.stdout.buffer.writelines(chunks)
    sys.stdout.buffer.flush()


def _print_table(batches: Iterable[pa.Table]) -> None:
    import pyarrow as pa
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from mapfold.formats.text import to_strings

    table = Table(box=None, pad_edge=False)
    for batch in batches:
        if not table.columns:
            for field in batch.schema:
                is_numeric = pa.types.is_integer(field.type) or pa.types.is_floating(field.type)
                table.add_column(
                    Text(escape_control_characters(field.name)),
                    justify="right" if is_numeric else "left",
                    overflow="fold",
                )
        visible_rows = batch.slice(0, MAX_TABLE_ROWS - table.row_count)
        for row in zip(*(to_strings(column).to_pylist() for column in visible_rows.columns), strict=True):
            table.add_row(*(Text(escape_control_characters(text)) for text in row))
        if len(visible_rows) < len(batch):
            table.caption = f"Truncated to {MAX_TABLE_ROWS:,} rows. Use --format tsv to print all rows."
            break
    Console().print(table)
