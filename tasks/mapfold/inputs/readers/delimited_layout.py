"""Detects the layout of delimited or plain text from its head, and raises where that is ambiguous."""

import re
from collections.abc import Sequence
from typing import Any

from mapfold.common.errors import BadInput
from mapfold.inputs.column_resolver import MAX_COLUMN_COUNT, ColumnResolver
from mapfold.inputs.head import DELIMITERS, Head, Row
from mapfold.inputs.input_file import InputFile
from mapfold.inputs.layout import FIRST_TAB, WHITESPACE, WHOLE_LINE, FileFormat, Layout
from mapfold.inputs.record_spec import RecordSpec
from mapfold.spec.params import TableParams

MAX_TITLE_ROWS = 20
COLUMN_NAME_PATTERN = re.compile(r"([^\W\d]|#)[\w .:#-]*([(\[].*[)\]])?")


def detect_layout(head: Head, spec: RecordSpec, params: TableParams) -> InputFile:
    return _LayoutDetector(head, spec, params).detect()


def list_null_markers(head: Head, delimiter: str, first_line: int) -> list[str]:
    """Return MySQL's and Postgres's marker, and R's if the file quotes its strings."""
    return [r"\N", *["NA"] * head.has_quoted_strings(delimiter, first_line)]


class _LayoutDetector:
    def __init__(self, head: Head, spec: RecordSpec, params: TableParams) -> None:
        self._head, self._spec, self._params = head, spec, params
        self._resolver = ColumnResolver(head.file, spec, params)
        self._requested_names = self._resolver.requested_names
        # A job that splits its lines needs no suffix to see the tabs.
        is_tsv = head.file.suffix == ".tsv" and spec.line_delimiter == WHOLE_LINE and head.detect_delimiter() == "\t"
        self._is_table = bool(head.file.suffix == ".csv" or is_tsv or params.delimiter or self._requested_names)

    def detect(self) -> InputFile:
        head, spec, params = self._head, self._spec, self._params
        if params.header or (params.header is None and (self._is_table or spec.allows_header_in_lines)):
            candidates = [*head.list_delimiters(), *[WHITESPACE] * (spec.line_delimiter == WHITESPACE)]
            for delimiter in [params.delimiter] if params.delimiter else candidates:
                if header := self._find_known_header(delimiter):
                    return self._use_header(header, delimiter, self._is_table)
        if table_delimiter := params.delimiter or self._detect_table_delimiter():
            return self._use_unknown_columns(table_delimiter)
        has_several_columns = len(spec.columns) > 1
        if self._is_table and not spec.has_variable_width:
            return self._use_unknown_columns(head.list_delimiters()[0] if has_several_columns else WHOLE_LINE)
        if self._is_table and (self._requested_names or self._has_header(self._skip_title(head.get_rows(WHOLE_LINE)))):
            return self._use_unknown_columns(
                WHITESPACE if self._requested_names and has_several_columns else WHOLE_LINE
            )
        rows = head.get_rows(spec.line_delimiter)
        if params.header is None and spec.line_delimiter == FIRST_TAB and _has_names_above_numbers(rows):
            raise self._build_header_error(
                rows[0].line, f"{', '.join(rows[0].fields)[:200]!r} may be a header or a record"
            )
        first_line = rows[0].line + 1 if params.header and rows else 1
        return self._finish(self._build_positional_layout("lines", spec.line_delimiter), first_line, first_line > 1)

    def _detect_table_delimiter(self) -> str | None:
        """Without known column names, a file that is not declared a table needs clear evidence of being one."""
        head, spec = self._head, self._spec
        if self._is_table and spec.has_variable_width:
            delimiters = head.list_delimiters(default=())
            is_line_format = {"\t", ","} <= set(delimiters) and not self._requested_names  # as in `A<tab>B,C`
            return None if is_line_format else next(iter(delimiters), None)
        if self._is_table:
            return head.detect_delimiter()
        if spec.line_delimiter == WHITESPACE:
            has_semicolons = head.detect_delimiter(0.9) == ";" or head.matches_all_lines(r"[^\s,:;]*+;[^\s,:]*+\s*")
            return ";" if has_semicolons else None
        if spec.identifying_pattern and head.matches_all_lines(r"\d+[,;]\S+\s*", spec.comment_markers):  # `rank,domain`
            return head.detect_delimiter()
        tab_pattern = r'"[^"\t]*"\t".*"\s*' if spec.line_delimiter == FIRST_TAB else r"\s*\S+\t\S.*\s*"
        is_tsv = spec.allows_header_in_lines and head.matches_all_lines(tab_pattern, spec.comment_markers)
        return "\t" if is_tsv else None

    def _find_known_header(self, delimiter: str) -> Row | None:
        """Return the first row that names every column, if all rows above it are titles."""
        rows, column_count = self._head.get_rows(delimiter), len(self._spec.columns)
        for index, row in enumerate(rows[:MAX_TITLE_ROWS]):
            if not self._resolver.is_header(row.fields) or self._spec.is_comment(row.fields[0]):
                continue
            if row.nonempty_count == 1 and any(self._has_wider_header(other, row.line) for other in DELIMITERS):
                continue  # a title that equals a usual name
            next_count = rows[index + 1].nonempty_count if index + 1 < len(rows) else row.nonempty_count
            if delimiter == WHITESPACE and column_count < row.nonempty_count != next_count:
                continue  # a title that contains a usual name
            if any(map(self._spec.is_value, row.fields)) and not self._is_table:
                return None
            follows_gap = self._is_table and 0 < index <= column_count and rows[index - 1].next_line < row.line
            records_above = [above for above in rows[:index] if not self._is_title(above, row, follows_gap)]
            if records_above and self._is_table and not self._params.header:
                cause = f"this line resembles a header, but line {records_above[0].line} resembles a record"
                raise self._build_header_error(row.line, cause)
            return None if records_above else row
        return None

    def _has_wider_header(self, delimiter: str, first_line: int) -> bool:
        rows = self._head.get_rows(delimiter)[:MAX_TITLE_ROWS]
        return any(
            row.line >= first_line and row.nonempty_count > 1 and self._resolver.is_header(row.fields) for row in rows
        )

    def _is_title(self, row: Row, header: Row, follows_gap: bool) -> bool:
        if self._spec.is_comment(row.fields[0]):
            return True
        if typed_columns := [column for column in self._spec.columns if column.value_pattern]:
            is_record = all(any(map(column.matches_value, row.fields)) for column in typed_columns)
            return not is_record and not all(map(self._spec.is_value, " ".join(row.fields).split()))
        return row.nonempty_count < min(2, header.nonempty_count) or follows_gap

    def _use_header(self, header: Row, delimiter: str, is_table: bool) -> InputFile:
        rows = [row for row in self._head.get_rows(delimiter) if row.line > header.line]
        rows = [row for row in rows if not self._spec.is_comment(row.fields[0])]
        names = ["", *header.fields] if has_row_names(header.fields, rows) else header.fields
        width = len(names)
        is_whitespace = delimiter == WHITESPACE and not self._params.delimiter
        file_format: FileFormat = "lines" if is_whitespace else "csv"
        layout = self._resolver.build_layout(
            file_format, names, header.line, delimiter=delimiter if width > 1 else WHOLE_LINE, width=width
        )
        if self._spec.line_delimiter == FIRST_TAB:
            is_line_format = delimiter == FIRST_TAB and '"' not in self._head.lines[header.line - 1]
        else:  # a delimiter that gives every row the header's width is the only one, and spaces are then text
            is_list = "list_columns" in layout.details
            is_ragged = any(len(row.fields) != width for row in rows)
            is_line_format = width == 1 or (is_whitespace and is_list) or (is_ragged and (is_list or not is_whitespace))
        is_in_order = list((layout.columns or {}).values()) == list(range(width)) and not layout.constants
        if (
            not is_table
            and is_line_format
            and delimiter not in ";|"
            and is_in_order
            and width == len(self._spec.columns)
        ):
            layout = self._build_positional_layout("lines", self._spec.line_delimiter)._replace(labels=layout.labels)
        return self._finish(layout, header.next_line, has_header=True)

    def _use_unknown_columns(self, delimiter: str) -> InputFile:
        """Detect the layout of a table that has no header, or one without the usual names."""
        rows = self._skip_title(self._head.get_rows(delimiter))
        file_format: FileFormat = "lines" if delimiter == WHITESPACE and not self._params.delimiter else "csv"
        layout = self._build_positional_layout(file_format, delimiter)
        if not rows:
            return self._finish(layout, 1, has_header=False)
        first_row, column_count = rows[0], len(self._spec.columns) - len(layout.constants or ())
        width, has_header = len(first_row.fields), self._has_header(rows)
        if has_header:
            has_unknown_names = width == column_count and not self._resolver.match_columns(first_row.fields)
            is_adjacency_list = self._spec.has_variable_width and width > column_count
            is_positional = column_count > 1 and not self._requested_names and (has_unknown_names or is_adjacency_list)
            if not (self._params.header and is_positional):
                return self._use_header(first_row, delimiter, is_table=True)
        if self._requested_names or (first_row.nonempty_count > column_count and not self._spec.has_variable_width):
            names = [str(number) for number in range(1, width + 1)]
            if (index := self._find_column_by_values(rows[has_header:], delimiter)) is not None:
                layout = layout._replace(columns={self._spec.columns[0].name: index}, width=width)
            else:
                layout = self._resolver.build_layout(
                    file_format, names, first_row.line, delimiter=delimiter, width=width
                )
        return self._finish(layout, first_row.next_line if has_header else first_row.line, has_header)

    def _find_column_by_values(self, rows: Sequence[Row], delimiter: str) -> int | None:
        pattern = self._spec.identifying_pattern
        if not pattern or self._requested_names or not rows:
            return None
        columns = _transpose_rows(rows, len(rows[0].fields))
        indices = [
            index
            for index, values in enumerate(columns)
            if sum(bool(re.fullmatch(pattern, value)) for value in values) > len(values) / 2
        ]
        # In `http://a.example/1,2`, the comma may belong to the value.
        is_delimited = len(indices) == 1 and (indices[0] > 0 or delimiter != ",")
        return indices[0] if is_delimited else None

    def _skip_title(self, rows: list[Row]) -> list[Row]:
        """Without known names, a title is a single field that is not a value, above a certain header."""
        rows = [row for row in rows if not self._spec.is_comment(row.fields[0])]
        if len(rows) > 2 and rows[0].nonempty_count == 1 and not self._spec.is_value(rows[0].fields[0]):
            precedes_gap = rows[0].next_line < rows[1].line and rows[1].next_line == rows[2].line
            is_distinct = rows[1].nonempty_count > 1 or precedes_gap
            header = self._params.header
            if is_distinct and header is not False and (header or self._is_certain_header(rows[1:])):
                return rows[1:]
        return rows

    def _has_header(self, rows: Sequence[Row]) -> bool:
        if not rows or self._params.header is not None:
            return bool(rows and self._params.header)
        has_named_columns = any(not name.isdecimal() for names in self._requested_names.values() for name in names)
        has_numbered_columns = any(name.isdecimal() for names in self._requested_names.values() for name in names)
        first_fields = rows[0].fields
        if has_named_columns and (
            not has_numbered_columns or self._resolver.match_columns(first_fields, allows_numbers=False)
        ):
            return True
        if self._is_certain_header(rows):
            return True
        columns = _transpose_rows(rows[1:], len(first_fields))
        has_numeric_column = any(len(values) > 1 and all(value[:1].isdigit() for value in values) for values in columns)
        has_only_names = all(COLUMN_NAME_PATTERN.fullmatch(field) for field in first_fields if field)
        if has_only_names and (has_numeric_column or self._resolver.match_columns(first_fields, allows_numbers=False)):
            raise self._build_header_error(
                rows[0].line, f"{', '.join(first_fields)[:200]!r} may be a header or a record"
            )
        return False

    def _is_certain_header(self, rows: Sequence[Row]) -> bool:
        """Return whether the first row has names above values, or the empty corner of a pandas index."""
        first_fields = rows[0].fields
        columns = _transpose_rows(rows[1:], len(first_fields))
        if not first_fields[0] and is_consecutive(columns[0], start=0):
            return True
        is_value = self._spec.is_value
        has_only_names = all(
            COLUMN_NAME_PATTERN.fullmatch(field) and not is_value(field) for field in first_fields if field
        )
        return has_only_names and any(sum(map(is_value, values)) > len(values) / 2 for values in columns)

    def _build_positional_layout(self, file_format: FileFormat, delimiter: str) -> Layout:
        """Assign the fields to the job's columns in order."""
        if self._spec.has_variable_width:
            return Layout(file_format, delimiter)
        rows = self._head.get_rows(delimiter) if len(self._spec.columns) > 2 else []
        constants = (
            self._resolver.get_partition_columns() if rows and len(rows[-1].fields) < len(self._spec.columns) else {}
        )
        names = [column.name for column in self._spec.columns if column.name not in constants]
        columns: dict[str, Any] = {name: index for index, name in enumerate(names)}
        return Layout(file_format, delimiter, columns, len(columns), constants=constants or None)

    def _finish(self, layout: Layout, first_line: int, has_header: bool) -> InputFile:
        is_whole_line = layout.format == "lines" and layout.delimiter == WHOLE_LINE
        layout = layout._replace(
            has_header=has_header,
            has_quotes=layout.format == "csv" and self._head.has_quotes(layout.delimiter),
            null_markers=None if is_whole_line else list_null_markers(self._head, layout.delimiter, first_line),
            comment_markers=self._spec.comment_markers,
        )
        return self._head.apply_layout(layout, first_line)

    def _build_header_error(self, line: int, cause: str) -> BadInput:
        return BadInput(f"{self._head.file.name}:{line}: {cause}. Set `header` to true or false.")


def is_consecutive(texts: Sequence[str], start: int) -> bool:
    return len(texts) > 0 and list(texts) == [str(number) for number in range(start, start + len(texts))]


def has_row_names(header: Sequence[str], rows: Sequence[Row]) -> bool:
    """Return whether each row starts with its number and the header lacks that field, as R writes a table."""
    is_wider = all(len(row.fields) == len(header) + 1 for row in rows)
    return len(rows) > 1 and is_wider and is_consecutive([row.fields[0] for row in rows], start=1)


def _has_names_above_numbers(rows: Sequence[Row]) -> bool:
    has_names = len(rows) > 2 and all(re.fullmatch(r"[^\W\d]+", field) for field in rows[0].fields)
    return has_names and len(rows[0].fields) > 1 and all(row.fields[0].isdecimal() for row in rows[1:])


def _transpose_rows(rows: Sequence[Row], width: int) -> list[list[str]]:
    return [
        [row.fields[index] for row in rows if index < len(row.fields)] for index in range(min(width, MAX_COLUMN_COUNT))
    ]
