"""Detects the columns of a source's files."""

import re
from collections import Counter
from collections.abc import Callable, Sequence

from mapfold.common.errors import BadInput
from mapfold.inputs.column_resolver import parse_partition_values
from mapfold.inputs.detection import DELIMITED, Detectors
from mapfold.inputs.head import Head
from mapfold.inputs.input_file import InputFile
from mapfold.inputs.layout import WHOLE_LINE, Layout
from mapfold.inputs.readers import parquet
from mapfold.inputs.readers.delimited_layout import MAX_TITLE_ROWS, has_row_names, list_null_markers
from mapfold.inputs.record_spec import NUMBER_PATTERN
from mapfold.spec.params import TableParams

VALUE_PATTERN = re.compile(r"[-+]?\d*[.,]\d+|\d{4}-\d\d-\d\d[T ].*|\w+://.*|\S+@\S+\.\S+")
"""Unlike a year or a date, these are never a column's name."""

type ColumnFilter = Callable[[str], bool]


def build_source_detectors(params: TableParams, is_used: ColumnFilter = lambda name: True) -> Detectors:
    """Only the columns that pass `is_used` are read."""
    return {
        DELIMITED: lambda head: _detect_csv_layout(head, params, is_used),
        "jsonl": lambda head: head.apply_layout(Layout("jsonl", constants=_get_constants(head.file))),
        "parquet": lambda head: _detect_parquet_layout(head.file, is_used),
    }


def _detect_parquet_layout(file: InputFile, is_used: ColumnFilter) -> InputFile:
    with parquet.open_input(file) as parquet_file:
        schema = parquet_file.schema_arrow
    names = [name for name in schema.names if not name.startswith("__index_level_")]
    columns = {name: name for name in _select_names(file, names, is_used)}
    layout = Layout("parquet", columns=columns, constants=_get_constants(file, names))
    return file._replace(layout=parquet.add_column_types(layout, schema))


def _detect_csv_layout(head: Head, params: TableParams, is_used: ColumnFilter) -> InputFile:
    delimiter = params.delimiter or head.detect_delimiter() or head.detect_delimiter(0.3) or WHOLE_LINE
    if not (rows := head.get_rows(delimiter)):
        return head.apply_layout(Layout("csv", delimiter, columns={}))
    has_header = params.header is not False
    titles_end = next((index for index, row in enumerate(rows[:MAX_TITLE_ROWS]) if row.nonempty_count > 1), 0)
    if has_header and titles_end and not rows[titles_end - 1].fields[0]:  # the header of a pandas Series
        titles_end -= 1
    first_row, *records = rows[titles_end * has_header :]
    is_record = re.fullmatch(NUMBER_PATTERN, first_row.fields[0]) or any(map(VALUE_PATTERN.fullmatch, first_row.fields))
    if params.header is None and is_record:
        raise BadInput(
            f"{head.file.name}:{first_row.line}: this line resembles a record, and SQL needs a header. "
            "Add one, or in a job set `header` to true or false."
        )
    header = ["", *first_row.fields] if has_header and has_row_names(first_row.fields, records) else first_row.fields
    names = [(name if has_header else "") or f"column{number}" for number, name in enumerate(header, 1)]
    selected_names, first_line = _select_names(head.file, names, is_used), first_row.next_line if has_header else 1
    layout = Layout(
        "csv",
        delimiter,
        columns={name: names.index(name) for name in selected_names},
        width=len(names),
        has_header=has_header,
        has_quotes=head.has_quotes(delimiter),
        null_markers=list_null_markers(head, delimiter, first_line),
        constants=_get_constants(head.file, names),
    )
    return head.apply_layout(layout, first_line)


def _select_names(file: InputFile, names: Sequence[str], is_used: ColumnFilter) -> list[str]:
    """Keep at least one, so that the rows can be counted."""
    selected_names = list(filter(is_used, names)) or list(names[:1])
    for name, count in Counter(map(str.lower, selected_names)).items():
        if count > 1:
            raise BadInput(f"{file.name}: {count} columns are named {name!r}. Rename all but one.")
    return selected_names


def _get_constants(file: InputFile, names: Sequence[str] = ()) -> dict[str, str] | None:
    """Return the columns that `name=value` directories add."""
    values = {} if file.expected_checksum else parse_partition_values(file.path)
    return {name: value for name, value in values.items() if name.lower() not in map(str.lower, names)} or None
