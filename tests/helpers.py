from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

import mapfold

SMALL_SPLITS = {"split_size": "300B", "partitions": 3}


def write_file(name, content):
    path = Path(name).absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, dict):
        pq.write_table(pa.table(content), path, row_group_size=2)
    else:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def to_rows(table):
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


def run_job(job, content, name="in.txt", **params):
    return mapfold.run(job, write_file(name, content), **params)


def compute_rows(job, content, name="in.txt", **params):
    return to_rows(run_job(job, content, name, **params).table())


def export_bytes(published, output_format):
    return b"".join(published.stream.export(output_format))
