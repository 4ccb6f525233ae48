"""The interface through which a job reads a split's records, in any format."""

from mapfold.inputs.readers import delimited, jsonl, parquet
from mapfold.inputs.records import Records
from mapfold.inputs.split_data import SplitData

READERS = {
    "lines": delimited.read_records,
    "csv": delimited.read_records,
    "jsonl": jsonl.read_records,
    "parquet": parquet.read_records,
}


def read_records(split: SplitData) -> Records:
    """Return the well-formed records of a split whose layout has columns. The others are counted and rejected."""
    return READERS[split.layout.format](split)
