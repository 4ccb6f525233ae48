"""Decides whether rows without a header are edges with further data or adjacency lists."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile

from mapfold.common.errors import BadInput
from mapfold.inputs.column_resolver import ColumnResolver
from mapfold.inputs.head import Head
from mapfold.inputs.record_spec import NUMBER_PATTERN

COMMENT_MARKERS = "#%"
EDGE_DATA_PATTERN = (
    r"[-+]?(\d*[.,]\d+|\d+\.)([eE][-+]?\d+)?|[-+]?\d+[eE][-+]\d+"
    r"|\d{4}[-/]\d\d?[-/]\d\d?([T ].*)?|\d\d?[-/.]\d\d?[-/.]\d{4}( .*)?|\d\d?/\d\d?/\d\d( .*)?|\d\d?:\d\d(:.*)?|\{.*"
)
"""A fraction, a date, a time, or the start of networkx's attributes."""

NULL_MARKERS_AMONG_NUMBERS = ["NA", "NaN", "nan", "NULL", "null", "None"]
AMBIGUOUS_WIDTHS = range(3, 6)
MIN_UNIFORM_FRACTION = 0.9
"""Allows for a line of counts at the top, and for a few rows without a weight."""
MIN_ROWS_PER_LABEL = 5

type Rows = Sequence[Sequence[str]]


def detect_row_layout(head: Head, body: Head, rows: Rows, resolver: ColumnResolver) -> str | None:
    """Return `edges`, or None for lists, in which a row that has edge data is still one edge."""
    ((width, count),) = Counter(map(len, rows)).most_common(1) or [(0, 0)]
    is_uniform = count >= MIN_UNIFORM_FRACTION * len(rows)
    if any(map(_has_edge_data, rows)) or (is_uniform and _has_commented_header(head, resolver, width)):
        return "edges"
    is_list_format = any(re.match(r'[^\s,"<]+ ?:(?!//)|[^\t,]+\t[^\t]*,', line) for line in body.nonblank_lines)
    if is_uniform and width >= AMBIGUOUS_WIDTHS.start and not is_list_format:
        _check_lists(head.file.name, [row for row in rows if len(row) == width])
    return None


def is_number(text: str) -> bool:
    return bool(re.fullmatch(NUMBER_PATTERN, text))


def _check_lists(file_name: str, rows: Rows) -> None:
    """Raise if `rows`, which have one width, may be something other than adjacency lists."""
    prefix = f"{file_name}: the rows have {len(rows[0])} fields, as in {' '.join(rows[0])[:100]!r}."
    if len(rows) > 2 and all(field in ("0", "1") for row in rows for field in row):
        raise BadInput(f"{prefix} This resembles an adjacency matrix. Convert it to an edge list, or set `layout`.")
    further_fields = [
        field for row in rows for field in row[2:] if field not in ("", r"\N", *NULL_MARKERS_AMONG_NUMBERS)
    ]
    is_padded = not all(field for row in rows for field in row[2:]) and all(is_number(row[0]) for row in rows)
    if len(rows[0]) in AMBIGUOUS_WIDTHS and not is_padded and further_fields and all(map(is_number, further_fields)):
        raise BadInput(
            f"{prefix} Set `layout` to edges if the numbers after the first two are weights or times, "
            "or to adjacency if they are friends."
        )
    if (label_index := _find_label_column(rows)) is not None:
        raise BadInput(
            f"{prefix} Field {label_index + 1} resembles a label and not a person. Set `source_column` and "
            "`target_column` to numbers from 1, or `layout` to adjacency if every field is a person."
        )


def _find_label_column(rows: Rows) -> int | None:
    """A label, as in `A likes B` or `A -> B`, has few values, and they occur in no other column."""
    columns = [set(column) - {""} for column in zip(*rows, strict=True)]
    column_counts = Counter(value for column in columns for value in column)
    label_indices = [
        index
        for index, column in enumerate(columns)
        if column
        and all(column_counts[value] == 1 for value in column)
        and (len(column) * MIN_ROWS_PER_LABEL <= len(rows) or not re.search(r"\w", "".join(column)))
    ]
    # A sorted first column also has few values. Labels leave two columns for the people.
    label_indices = [
        index for index in label_indices if index or not any(re.search(r"\d|\w{2}", value) for value in columns[0])
    ]
    return label_indices[0] if 0 < len(label_indices) <= len(columns) - 2 else None


def _has_edge_data(row: Sequence[str]) -> bool:
    """Beside numeric names, `2.0` may be a name that pandas wrote as a float."""

    def is_data(text: str) -> bool:
        is_whole_float = re.fullmatch(r"\d+\.0", text) and is_number(row[0])
        return bool(re.fullmatch(EDGE_DATA_PATTERN, text)) and not is_whole_float

    return any(map(is_data, row[2:])) and not any(map(is_data, row[:2]))


def _has_commented_header(head: Head, resolver: ColumnResolver, width: int) -> bool:
    """Return whether a leading comment names the columns, as in SNAP's `# FromNodeId ToNodeId Sign`."""
    comments = takewhile(lambda line: line[0] in COMMENT_MARKERS, head.nonblank_lines)
    headers = (re.split(r"[\s,;]+", comment.lstrip(COMMENT_MARKERS).strip()) for comment in comments)
    return any(
        len(names) == width
        and resolver.match_columns(names) == {"source": [0], "target": [1]}
        and not re.search(r"friends|neighbo|\.\.", " ".join(names))
        for names in headers
    )
