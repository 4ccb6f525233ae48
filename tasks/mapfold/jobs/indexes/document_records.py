"""Reads the records of `document_index`: rows of a table, or with `document_unit="file"` whole files."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, NoReturn

import numpy as np
import pyarrow as pa

from mapfold.common.errors import BadInput
from mapfold.inputs.column_resolver import PART_SEPARATOR
from mapfold.inputs.detection import DELIMITED, Detectors, build_table_detectors
from mapfold.inputs.head import Head
from mapfold.inputs.input_file import InputFile
from mapfold.inputs.layout import FIRST_TAB, KEPT_PREFIX, Layout
from mapfold.inputs.read_records import read_records
from mapfold.inputs.record_spec import Column, RecordSpec, normalize_name
from mapfold.inputs.records import Records
from mapfold.inputs.split_data import SplitData
from mapfold.jobs.indexes import DocumentParams
from mapfold.jobs.indexes.html_text import HTML_SUFFIXES, extract_visible_text, is_html
from mapfold.kernels.spans import Spans

TEXT_NAMES = "text content contents body abstract passage sentence document 文本 正文 内容"
RECORD_SPEC = RecordSpec(
    (
        Column("id", "id_column", "id docid documentid docno doc key 编号"),
        Column("text", "text_column", TEXT_NAMES, title_names="title headline subject 标题"),
    ),
    line_delimiter=FIRST_TAB,
)
WHOLE_FILE_LAYOUT = Layout(details={"is_one_record": True, "description": "one document each"})
MARKUP_NAMES = dict.fromkeys(HTML_SUFFIXES, "HTML") | dict.fromkeys((".md", ".markdown", ".mdx"), "Markdown")
PRESERVED_TYPES = {"bool", "float", "double", *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))}


class DocumentRecords(NamedTuple):
    ids: pa.Array
    parts: Spans
    """The text of each record's columns, record by record."""
    part_count: int
    records: Records


def get_detectors(params: DocumentParams) -> Detectors:
    if params.document_unit == "file":
        return {}
    detectors = build_table_detectors(replace(RECORD_SPEC, kept_names=tuple(params.keep_columns)), params)

    def detect_delimited(head: Head) -> InputFile:
        if head.file.suffix in MARKUP_NAMES and not head.matches_all_lines(r"(?s)[^\t]+\t.*"):
            _reject_markup(head, MARKUP_NAMES[head.file.suffix])
        file = build_table_detectors(RECORD_SPEC, params)[DELIMITED](head)
        # Lines of an id and a text must stay lines, whose text may have tabs and quotes.
        return detectors[DELIMITED](head) if params.keep_columns and file.layout.format == "csv" else file

    def detect_jsonl(head: Head) -> InputFile:
        file = detectors["jsonl"](head)  # a kept key may first appear after the head
        columns = file.layout.columns or {}
        keys = {KEPT_PREFIX + name: name for name in params.keep_columns}
        keys = {key: name for key, name in keys.items() if key not in columns | (file.layout.constants or {})}
        return file._replace(layout=file.layout._replace(columns=columns | keys))

    return {
        **detectors,
        DELIMITED: detect_delimited,
        "jsonl": detect_jsonl,
        "HTML": lambda head: _reject_markup(head, "HTML"),
        "XML": lambda head: _reject_markup(head, MARKUP_NAMES.get(head.file.suffix, "XML")),
    }


def _reject_markup(head: Head, format_name: str) -> NoReturn:
    raise BadInput(
        f"{head.file.name} is {format_name}, which this job cannot read as records. To index each file as one "
        "document, set `document_unit` to `file`. Otherwise convert it to CSV or Parquet, or omit it with `exclude`."
    )


def infer_kept_types(files: Sequence[InputFile], names: Sequence[str]) -> dict[str, str]:
    """Return the type of each kept column: a numeric or boolean one that all its files have, or else `string`."""
    types = {}
    for name in names:
        columns = [(file.layout, find_kept_column(file.layout, name)) for file in files]
        # JSON Lines has a column for each kept name, and a label only if the file's head has that key.
        columns = [
            (layout, key)
            for layout, key in columns
            if key and (layout.format != "jsonl" or key in (layout.labels or {}) | (layout.constants or {}))
        ]
        if not columns:
            raise BadInput(f"No input file has the column {name!r}. Correct `keep_columns`, or add a header.")
        first_type, *other_types = {(layout.column_types or {}).get(key or "", "string") for layout, key in columns}
        types[name] = first_type if first_type in PRESERVED_TYPES and not other_types else "string"
    return types


def find_kept_column(layout: Layout, name: str) -> str | None:
    """Return the column of the records that has the kept `name`. Without a header, their names are `id` and `text`."""
    if KEPT_PREFIX + name in (layout.columns or {}) | (layout.constants or {}):
        return KEPT_PREFIX + name
    labels = layout.labels or {column: column for column in layout.columns or ()}
    return next((column for column, label in labels.items() if normalize_name(label) == normalize_name(name)), None)


def list_text_columns(layout: Layout) -> list[str]:
    return ["text", *(name for name in layout.columns or () if name.startswith(f"text{PART_SEPARATOR}"))]


def read_document_records(split: SplitData, id_type: str) -> DocumentRecords:
    if split.layout.format == "text":
        records = _read_files(split)
        return DocumentRecords(pa.array(split.file_names, pa.string()), records.get_text("text"), 1, records)
    records = read_records(split)
    records = records.reject(records.is_empty("id"), "the id is empty")
    names, parts = list_text_columns(split.layout), records.get_concatenated_text("text")
    if len(names) > 1:
        lengths = np.stack([records.get_text(name).lengths for name in names], axis=1)
        ends = (parts.starts[:, None] + np.cumsum(lengths + 1, axis=1) - 1).ravel().astype(np.uint32)
        parts = Spans(parts.data, ends - lengths.ravel(), ends)
    return DocumentRecords(records.get_ids("id", id_type), parts, len(names), records)


def read_kept_column(records: Records, name: str, type_name: str) -> pa.Array:
    """A file that lacks the column gives nulls."""
    if (key := find_kept_column(records.split.layout, name)) is None:
        return pa.nulls(len(records), type_name)
    values = records.get_values(key)
    if isinstance(values, pa.Array) and str(values.type) == type_name:
        return values
    return records.get_text(key).to_arrow()


def _read_files(split: SplitData) -> Records:
    texts, split.record_count = Spans(split.data, split.offsets[:-1], split.offsets[1:]), len(split.ranges)
    html_indices = [
        index
        for index, split_range in enumerate(split.ranges)
        if is_html(split_range.file.suffix, split.data[texts.starts[index] : texts.ends[index]].data)
    ]
    if html_indices:
        contents = texts.to_arrow().to_pylist()
        for index in html_indices:
            contents[index] = extract_visible_text(contents[index]) + "\n"
        texts = Spans.from_arrow(pa.array(contents, pa.string()))
    return Records(split, split.offsets[:-1], lambda name: texts)
