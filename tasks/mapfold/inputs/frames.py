"""Stores tables and arrays that are in memory as files, so that they are read as any other input."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from mapfold.storage.local import create_scratch_directory


def is_table(value: object) -> bool:
    """Arrow, pandas, Polars and DuckDB all export this protocol."""
    return hasattr(value, "__arrow_c_stream__")


@contextmanager
def store_frames(values: Mapping[str, Any]) -> Iterator[dict[str, str]]:
    """Yield the path of a temporary file for each of `values` that is a table or an array."""
    frames = {name: value for name, value in values.items() if is_table(value) or hasattr(value, "__array__")}
    with ExitStack() as stack:
        directory = stack.enter_context(create_scratch_directory()) if frames else Path()
        yield {
            name: str(
                _write_table(frame, directory / f"{name}.parquet")
                if is_table(frame)
                else _write_array(frame, directory / f"{name}.npy")
            )
            for name, frame in frames.items()
        }


def _write_table(frame: Any, path: Path) -> Path:
    import pyarrow as pa
    import pyarrow.parquet as pq

    reader = pa.RecordBatchReader.from_stream(frame.to_frame() if hasattr(frame, "to_frame") else frame)
    # Without the Arrow schema, views and large types are read as the plain ones.
    with pq.ParquetWriter(path, reader.schema, store_schema=False) as writer:
        writer.add_key_value_metadata(reader.schema.metadata or {})
        for batch in reader:
            writer.write_batch(batch)
    return path


def _write_array(array: Any, path: Path) -> Path:
    import numpy as np

    np.save(path, np.ma.filled(array.astype(np.float64), np.nan) if np.ma.isMaskedArray(array) else np.asarray(array))
    return path
