"""Reads one layer of a GeoPackage."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from mapfold.common.errors import BadInput
from mapfold.common.geo_extra import import_geo_module
from mapfold.inputs.head import Head
from mapfold.inputs.input_file import InputFile
from mapfold.inputs.readers.features import FEATURES_PER_BATCH, FeatureLayer
from mapfold.inputs.streams import write_decompressed
from mapfold.storage import get_storage
from mapfold.storage.local import create_scratch_directory


@contextmanager
def open_layer(head: Head, requested_names: Sequence[str], default_name: str) -> Iterator[FeatureLayer]:
    """Open the first of `requested_names` that the file has. By default: `default_name`, or the only point layer."""
    file, pyogrio = head.file, import_geo_module("pyogrio", f"{head.file.name} is a GeoPackage, which")
    _check_no_pending_writes(file)
    with create_scratch_directory(head.copy_directory) as directory:
        # SQLite needs a local file, and may write beside it.
        checksum = write_decompressed(file, path := directory / "copy.gpkg")
        try:
            layer_name = _select_layer(file, dict(pyogrio.list_layers(path)), requested_names, default_name)
            yield _describe_layer(pyogrio, file, path, layer_name, checksum)
        except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError, pa.ArrowInvalid, OSError) as error:
            if getattr(error, "errno", None):  # an I/O error, which a retry may fix
                raise
            raise _build_corrupt_error(file, str(error).replace(str(path), file.name)[:300]) from None


def _describe_layer(pyogrio: Any, file: InputFile, path: Path, layer_name: str, checksum: str) -> FeatureLayer:
    def open_stream(**options: Any) -> Any:
        return pyogrio.raw.open_arrow(path, layer=layer_name, return_fids=True, use_pyarrow=True, **options)

    def iter_batches(names: Sequence[str]) -> Iterator[pa.Table]:
        row_count = 0
        with open_stream(columns=[name for name in info["fields"] if name in names], batch_size=FEATURES_PER_BATCH) as (
            _,
            batches,
        ):
            for batch in batches:
                row_count += len(batch)
                yield pa.Table.from_batches([batch])
        if row_count < info["features"]:  # GDAL ends the stream at a corrupt page
            raise _build_corrupt_error(file, f"{row_count:,} of its {info['features']:,} features can be read")

    info = pyogrio.read_info(path, layer=layer_name, force_feature_count=True)
    with open_stream() as (_, reader):
        schema = pa.schema((field.name, getattr(field.type, "storage_type", field.type)) for field in reader.schema)
    description = f"GeoPackage layer {layer_name}"
    return FeatureLayer(
        description, schema, info["geometry_name"], info["crs"], info["features"], checksum, iter_batches
    )


def _select_layer(
    file: InputFile, geometry_types: dict[str, str | None], requested_names: Sequence[str], default_name: str
) -> str:
    names = [name for name, geometry_type in geometry_types.items() if geometry_type]
    point_names = [name for name in names if str(geometry_types[name]).startswith(("Point", "Unknown"))]
    matches = [name for name in requested_names or [default_name] if name in names][:1]
    candidates = matches or ([] if requested_names and len(names) > 1 else point_names or names)
    if len(candidates) != 1:
        raise BadInput(
            f"{file.name} has {len(names)} layers with geometries: {', '.join(names)[:500]}. Set `layer` to one."
        )
    return candidates[0]


def _check_no_pending_writes(file: InputFile) -> None:
    storage, log_path = get_storage(file.path), f"{file.path}-wal"
    if storage.is_file(log_path) and storage.get_status(log_path).size:
        raise BadInput(
            f"{file.name} has changes in {file.name}-wal. Close the program that has it open, and run again."
        )


def _build_corrupt_error(file: InputFile, cause: str) -> BadInput:
    return BadInput(f"{file.name}: this GeoPackage is incomplete or corrupt ({cause}). Export it again.")
