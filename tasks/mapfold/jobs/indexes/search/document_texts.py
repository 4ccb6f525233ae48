"""Reads the text of hits: from the kept columns if they have all of it, or else from the unchanged input."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mapfold.catalog.manifest import InputEntry
from mapfold.catalog.version import Version
from mapfold.common.errors import BadInput, MapfoldError
from mapfold.inputs.layout import Layout
from mapfold.jobs.indexes.document_records import find_kept_column, list_text_columns, read_document_records
from mapfold.jobs.indexes.search.numbering import has_search_files
from mapfold.jobs.indexes.search.stored_records import StoredRecords
from mapfold.kernels.jit import Array
from mapfold.query.input_lines import iter_unchanged_splits


def iter_file_texts(version: Version, name: str) -> Iterator[str]:
    for entry in (entry for entry in version.manifest.inputs if entry.name == name):
        for split in iter_unchanged_splits(entry, version.manifest.params["encoding"]):
            yield str(split.data[: split.size].data, "utf-8")


def read_document_texts(version: Version, records: StoredRecords, numbers: Array, ids: pa.Array) -> list[list[str]]:
    """Return the texts of the columns of each document's records."""
    if not has_search_files(version):
        raise MapfoldError(f"{version.label} has format 1, which cannot locate a document's text. Run the job again.")
    texts: dict[object, list[str]] = {doc_id: [] for doc_id in ids.to_pylist()}
    hits_by_file: dict[str, tuple[InputEntry, list[tuple[object, int]]]] = {}
    for doc_id, number in zip(ids.to_pylist(), numbers.tolist(), strict=True):
        record_indices = records.find_records(number)
        for record_index, entry in zip(record_indices.tolist(), records.get_input_entries(record_indices), strict=True):
            hits_by_file.setdefault(entry.name, (entry, []))[1].append((doc_id, record_index))
    for _, (entry, hits) in sorted(hits_by_file.items()):
        for doc_id, text in _read_file_hits(version, records, entry, hits, ids):
            texts[doc_id].append(text)
    return [texts[doc_id] for doc_id in ids.to_pylist()]


def _read_file_hits(
    version: Version, records: StoredRecords, entry: InputEntry, hits: Sequence[tuple[object, int]], ids: pa.Array
) -> list[tuple[object, str]]:
    layout = Layout(**entry.layout or {})
    columns = layout.columns or {}
    sources = {columns.get(name) for name in list_text_columns(layout) if name in (layout.labels or columns)}
    kept_names = [
        name for name in records.kept_types if columns.get(find_kept_column(layout, name) or "", -1) in sources
    ]
    if not kept_names or len(kept_names) < len(sources):
        try:
            return list(_iter_input_texts(version, entry, ids))
        except BadInput as error:
            if not kept_names:
                advice = " To store a table's text, name its columns in `keep_columns`." * (layout.format != "text")
                raise BadInput(f"{error}{advice}") from None
    values = records.read_values(np.array([record_index for _, record_index in hits]))
    return [
        (doc_id, str(values[name][row].as_py() or "")) for row, (doc_id, _) in enumerate(hits) for name in kept_names
    ]


def _iter_input_texts(version: Version, entry: InputEntry, ids: pa.Array) -> Iterator[tuple[object, str]]:
    for split in iter_unchanged_splits(entry, version.manifest.params["encoding"]):
        record_ids, parts, part_count, _ = read_document_records(split, version.manifest.side_data["id_type"])
        for index in np.flatnonzero(pc.is_in(record_ids, ids)):
            for text in parts[index * part_count : (index + 1) * part_count].to_arrow().to_pylist():
                yield record_ids[index].as_py(), text
