"""Detects a file's format and layout. A file in a format that the job cannot read is refused by that format's name."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from mapfold.common.errors import BadInput
from mapfold.inputs.head import Head
from mapfold.inputs.input_file import InputFile
from mapfold.inputs.layout import Layout
from mapfold.inputs.readers import delimited_layout, jsonl, parquet, sidecar
from mapfold.inputs.record_spec import RecordSpec
from mapfold.inputs.signatures import (
    BINARY_SIGNATURES,
    COMPRESSION_SIGNATURES,
    JSON_LINES_SUFFIXES,
    detect_text_format,
    match_signature,
)
from mapfold.inputs.streams import write_decompressed
from mapfold.spec.params import TableParams
from mapfold.storage.protocol import generate_unique_name

DELIMITED = "delimited"
BINARY_SUFFIXES = {".parquet": "parquet", ".npy": "npy", ".tif": "geotiff", ".tiff": "geotiff", ".gpkg": "a GeoPackage"}
RANDOM_ACCESS_FORMATS = ("parquet", "npy", "geotiff")
FORMAT_NAMES = {"npy": "a NumPy array", "geotiff": "a TIFF image", "jsonl": "JSON Lines"}

type Detectors = Mapping[str, Callable[[Head], InputFile]]
"""For each format that a job reads, the function that returns the file with its layout."""


class DetectedFormat(NamedTuple):
    name: str
    head: Head


def build_table_detectors(spec: RecordSpec, params: TableParams) -> Detectors:
    return {
        DELIMITED: lambda head: delimited_layout.detect_layout(head, spec, params),
        "jsonl": lambda head: jsonl.detect_layout(head, spec, params),
        "parquet": lambda head: parquet.detect_layout(head.file, spec, params),
    }


def detect_layout(file: InputFile, detectors: Detectors, encoding: str, copy_directory: Path) -> InputFile:
    """Return `file` with its layout. `copy_directory` receives the copies of files that tasks cannot read in place."""
    if "sidecar" in detectors and file.name.lower().endswith(sidecar.SUFFIXES):
        return detectors["sidecar"](Head(file, encoding))
    format_name, head = _detect_format(file, encoding, copy_directory)
    if format_name == "GeoJSON" and format_name not in detectors and file.suffix in JSON_LINES_SUFFIXES:
        format_name = "jsonl"
    if format_name == "binary":
        return head.file._replace(layout=Layout("binary"))
    if format_name not in detectors:
        raise BadInput(
            f"{file.name} is {FORMAT_NAMES.get(format_name, format_name)}, which this job cannot read as records. "
            "Convert it to CSV or Parquet, or omit it with `exclude`."
        )
    if head.file.compression and format_name in RANDOM_ACCESS_FORMATS:
        head.file = _copy_decompressed(head.file, copy_directory)
    return detectors[format_name](head)


def _detect_format(file: InputFile, encoding: str, copy_directory: Path) -> DetectedFormat:
    head = Head(file, encoding, copy_directory)
    if not file.compression and (compression := match_signature(COMPRESSION_SIGNATURES, head.raw)):
        head = Head(file._replace(compression=compression), encoding, copy_directory)
    if binary_format := match_signature(BINARY_SIGNATURES, head.raw) or BINARY_SUFFIXES.get(file.suffix):
        return DetectedFormat(binary_format, head)
    if not head.load_lines():
        return DetectedFormat("binary", head)
    return DetectedFormat(detect_text_format(head) or DELIMITED, head)


def _copy_decompressed(file: InputFile, directory: Path) -> InputFile:
    path = directory / generate_unique_name()
    return file._replace(copy_path=str(path), expected_checksum=write_decompressed(file, path))
