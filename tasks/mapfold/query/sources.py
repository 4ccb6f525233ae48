"""Opens a source outside any run: files, a dataset or a range of its dates, or a table in memory."""

import os
import weakref
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa

from mapfold.catalog.reference import open_versions, parse_dataset_location
from mapfold.catalog.rows import iter_rows
from mapfold.catalog.version import Version
from mapfold.common.errors import BadCall, BadInput
from mapfold.engine.steps import load_steps
from mapfold.inputs.detection import detect_layout
from mapfold.inputs.file_splits import check_no_rejects, iter_file_splits
from mapfold.inputs.frames import is_table
from mapfold.inputs.input_file import InputFile
from mapfold.inputs.listing import list_files
from mapfold.inputs.path_policy import PathPolicy
from mapfold.inputs.sources.layouts import build_source_detectors
from mapfold.inputs.sources.rows import infer_schema, read_rows, scan_types
from mapfold.inputs.table_directories import check_table_directories
from mapfold.spec.job import Job
from mapfold.spec.params import DATASET_PREFIX, TableParams
from mapfold.storage.home import Home

type TableStream = Callable[[], Iterable[pa.Table]]
"""Each call yields all the rows, in at least one batch."""


def open_source(source: Any, home: Home, get_job: Callable[[str], Job]) -> TableStream:
    if is_table(source):
        table = pa.table(source)
        return lambda: [table]
    params = TableParams.parse({"input": source})
    if not any(location.startswith(DATASET_PREFIX) for location in params.input):
        return _open_files(params)
    if len(params.input) > 1:
        raise BadCall(f"A source is one `dataset:` name, or else files; got {', '.join(params.input)}.")
    return _open_dataset(params.input[0], home, get_job)


def _open_dataset(location: str, home: Home, get_job: Callable[[str], Job]) -> TableStream:
    reference, table = parse_dataset_location(location)
    versions, template, is_range = open_versions(home, reference)

    def iter_version(version: Version) -> Iterator[pa.Table]:
        is_encoded = version.get_table_entry(table).decoded_rows is not None
        encoding = load_steps(get_job(version.manifest.job)).exporter.encoding if is_encoded else None
        date = pa.scalar(version.manifest.date, pa.string()).cast(pa.date32())
        for batch in iter_rows(version, table, encoding):
            adds_date = is_range and "date" not in map(str.lower, batch.column_names)
            yield batch.append_column("date", pa.repeat(date, len(batch))) if adds_date else batch

    empty_batch = next(iter_version(template))

    def iter_tables() -> Iterator[pa.Table]:
        yield empty_batch
        for version in versions:
            for batch in iter_version(version):
                if (batch.schema.names, batch.schema.types) != (empty_batch.schema.names, empty_batch.schema.types):
                    raise BadCall(
                        f"{version.label} and {template.label} differ in their columns. Use a narrower range."
                    )
                yield batch.cast(empty_batch.schema)

    return iter_tables


def _open_files(params: TableParams) -> TableStream:
    copies, detectors = TemporaryDirectory(prefix="mapfold-"), build_source_detectors(params)
    listed_files = sorted(list_files(params.get_inputs(), PathPolicy()).files)
    check_table_directories(file.path for file in listed_files if file.path not in map(os.path.abspath, params.input))
    files = [
        detect_layout(InputFile.pin(*file), detectors, params.encoding, Path(copies.name)) for file in listed_files
    ]
    text_splits = iter_file_splits([file for file in files if file.layout.is_text], params.encoding)
    if not (schema := infer_schema(files, list(map(scan_types, text_splits)))):
        raise BadInput(f"{', '.join(params.input)} has no columns. Add a header.")

    def iter_tables() -> Iterator[pa.Table]:
        for split in iter_file_splits(files, params.encoding):
            _, rows = read_rows(split, schema)
            check_no_rejects(split)
            yield rows

    weakref.finalize(iter_tables, copies.cleanup)
    return iter_tables
