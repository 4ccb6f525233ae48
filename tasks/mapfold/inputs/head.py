"""The first lines of a file, from which its layout is detected."""

import codecs
import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from copy import copy
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from mapfold.common.errors import BadInput
from mapfold.inputs.input_file import InputFile
from mapfold.inputs.layout import WHITESPACE, Layout
from mapfold.inputs.rejects import describe_decode_error
from mapfold.inputs.streams import RangeReader, iter_decompressed, transcode_chunks

DELIMITERS = ("\t", ";", ",", "|")
"""In descending priority, so that `1,5;2` is two numbers."""

HEAD_SIZE = 32 << 10
MAX_HEAD_SIZE = 32 << 20
MIN_LINE_COUNT = 10
MAX_ROW_COUNT = 100
WHITESPACE_FIELD_PATTERN = re.compile(r'"([^"]*)"(?![^ \t,\r\n])|((?:^#\s*)?[^ \t,\r\n]+)')

csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_HEAD_SIZE))


class Row(NamedTuple):
    fields: list[str]
    line: int
    next_line: int

    @property
    def nonempty_count(self) -> int:
        return sum(map(bool, self.fields))


class Head:
    """`raw` is the first chunk of decompressed bytes. `load_lines` must precede any method that reads text.

    `copy_directory` receives the copy of a file that tasks cannot read in place.
    """

    def __init__(self, file: InputFile, encoding: str, copy_directory: Path = Path()) -> None:
        self.file, self.encoding, self.copy_directory = file, encoding, copy_directory
        self._chunks = filter(None, iter_decompressed(RangeReader(file, 0, file.status.size), HEAD_SIZE))
        self.raw = next(self._chunks, b"")
        self.lines: list[str] = []
        self._bom_size = 0
        self._rows: dict[str, list[Row]] = {}

    def load_lines(self) -> bool:
        """Decode whole lines. Return False if the file is binary."""
        content, line_count, is_complete = bytearray(), 0, True
        for chunk in transcode_chunks(self._iter_chunks(), self.encoding):
            content += chunk
            line_count += max(chunk.count(b"\n"), chunk.count(b"\r"))
            if len(content) >= (HEAD_SIZE // 2 if line_count > MIN_LINE_COUNT else MAX_HEAD_SIZE) or 0 in chunk:
                is_complete = False
                break
        # UTF-16 has NUL bytes too, but its error is the encoding.
        if 0 in content and not content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)):
            return False
        self._bom_size = len(codecs.BOM_UTF8) * content.startswith(codecs.BOM_UTF8)
        raw_lines = content[self._bom_size :].splitlines(keepends=True)
        if not is_complete and len(raw_lines) > 1:
            raw_lines.pop()
        try:
            for raw_line in raw_lines:
                self.lines.append(codecs.utf_8_decode(raw_line, "strict", is_complete)[0])
        except UnicodeDecodeError:
            location = f"{self.file.name}:{len(self.lines) + 1}"
            raise BadInput(f"{location}: {describe_decode_error(self.encoding)}.") from None
        return True

    def with_lines(self, lines: list[str]) -> Head:
        """Return a copy that has only `lines`, for further detection."""
        head = copy(self)
        head.lines, head._rows = lines, {}
        return head

    @property
    def nonblank_lines(self) -> list[str]:
        return list(islice(filter(str.strip, self.lines), MAX_ROW_COUNT))

    def get_rows(self, delimiter: str) -> list[Row]:
        """Return the first non-empty rows, with their fields stripped."""
        if delimiter not in self._rows:
            rows = (row for row in self._split_rows(delimiter) if row.nonempty_count)
            self._rows[delimiter] = list(islice(rows, MAX_ROW_COUNT))
        return self._rows[delimiter]

    def detect_delimiter(self, min_fraction: float = 0.5) -> str | None:
        """Return the delimiter that splits the most rows to one width, if that is over `min_fraction` of them."""

        def compute_consistency(delimiter: str) -> float:
            widths = Counter(len(row.fields) for row in self.get_rows(delimiter))
            return max((count / widths.total() for width, count in widths.items() if width > 1), default=0)

        best_delimiter = max(DELIMITERS, key=compute_consistency)
        return best_delimiter if compute_consistency(best_delimiter) > min_fraction else None

    def list_delimiters(self, default: Sequence[str] = (",",)) -> Sequence[str]:
        """Return the delimiters that occur, the most probable first."""
        text = "".join(self.nonblank_lines)
        delimiters = [delimiter for delimiter in DELIMITERS if delimiter in text]
        best_delimiter = self.detect_delimiter() if len(delimiters) > 1 else None
        return sorted(delimiters, key=lambda delimiter: delimiter != best_delimiter) or default

    def has_quotes(self, delimiter: str) -> bool:
        """Return whether quotes delimit fields. Between tabs, most programs write them as plain text."""
        if delimiter != "\t":
            return True
        text = "".join(self.lines)
        opening_count = len(re.findall(r'(?<![^\t\r\n])"', text))
        quoted_field_count = len(re.findall(r'(?<![^\t\r\n])"(?:[^"]|"")*+"(?![^\t\r\n])', text))
        return quoted_field_count > opening_count // 2

    def has_quoted_strings(self, delimiter: str, first_line: int) -> bool:
        """Return whether every string from `first_line` on is quoted, as R writes them."""
        text = "".join(self.lines[first_line - 1 :][:MAX_ROW_COUNT])
        unquoted_text, quoted_count = re.subn(r'"[^"]*+(?:"|\Z)', "", text)
        if not quoted_count:
            return False
        unquoted_fields = re.split(rf"[\s{re.escape(delimiter)}]+", unquoted_text)
        return all(re.fullmatch(r"NA|TRUE|FALSE|[-+\d.,:eE]*", text) for text in unquoted_fields)

    def matches_all_lines(self, pattern: str, comment_markers: str = "") -> bool:
        lines = [line for line in self.nonblank_lines if not line.lstrip().startswith(tuple(comment_markers))]
        return bool(lines) and all(len(line) < HEAD_SIZE and re.fullmatch(pattern, line) for line in lines)

    def apply_layout(self, layout: Layout, first_line: int = 1) -> InputFile:
        """Return the file with `layout`, and with the lines before `first_line` skipped."""
        skipped_lines = self.lines[: first_line - 1]
        return self.file._replace(
            layout=layout,
            content_start=self._bom_size + len("".join(skipped_lines).encode()),
            first_line=first_line,
            skipped_lines=[line.rstrip("\r\n")[:200] for line in skipped_lines if line.strip()][:MAX_ROW_COUNT],
        )

    def _iter_chunks(self) -> Iterator[bytes]:
        yield self.raw
        yield from self._chunks

    def _split_rows(self, delimiter: str) -> Iterator[Row]:
        if delimiter == WHITESPACE:
            for line, text in enumerate(self.lines, 1):
                yield Row([quoted or bare for quoted, bare in WHITESPACE_FIELD_PATTERN.findall(text)], line, line + 1)
            return
        quoting: Any = csv.QUOTE_MINIMAL if self.has_quotes(delimiter) else csv.QUOTE_NONE
        reader, line = csv.reader(self.lines, delimiter=delimiter or "\0", skipinitialspace=True, quoting=quoting), 1
        for fields in reader:
            yield Row([field.strip() for field in fields], line, reader.line_num + 1)
            line = reader.line_num + 1
