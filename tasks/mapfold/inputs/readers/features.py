"""A layer of a vector format. Those cannot be read from an offset, so ingest streams each into a Parquet copy."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from mapfold.inputs.head import Head
from mapfold.inputs.input_file import InputFile
from mapfold.inputs.layout import Layout
from mapfold.inputs.readers.parquet import add_column_types
from mapfold.storage import get_storage
from mapfold.storage.protocol import generate_unique_name

FEATURES_PER_BATCH = 1 << 14
FEATURE_NUMBER_COLUMN = "fid"


class FeatureLayer(NamedTuple):
    description: str
    schema: pa.Schema
    geometry_column: str
    crs: str | None
    feature_count: int
    checksum: str
    """Of the bytes from which the features are read."""
    iter_batches: Callable[[Sequence[str]], Iterator[pa.Table]]
    """Takes the names of the columns to read."""


def write_parquet_copy(head: Head, layer: FeatureLayer, layout: Layout) -> InputFile:
    """Copy the columns that `layout` uses, and return the file, which is then read as Parquet."""
    names = list(dict.fromkeys((layout.columns or {}).values()))
    schema, path = pa.schema(map(layer.schema.field, names)), head.copy_directory / generate_unique_name()
    with (
        get_storage(path).open_arrow_file(path, "wb") as file,
        pq.ParquetWriter(file, schema, write_page_checksum=True) as writer,
    ):
        for batch in layer.iter_batches(names):
            writer.write_table(batch.select(names).cast(schema))
    layout = add_column_types(layout, schema).add_details(is_converted=True)
    return head.file._replace(layout=layout, copy_path=str(path), expected_checksum=layer.checksum)
