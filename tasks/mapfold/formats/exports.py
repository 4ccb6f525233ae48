"""Exports a version's table in any format that its job supports."""

import io
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from mapfold.catalog.rows import ResultEncoding, iter_rows
from mapfold.catalog.version import Version
from mapfold.common.errors import BadCall
from mapfold.formats.text import Chunks, render_csv, render_jsonl, render_tsv


@dataclass(frozen=True)
class JobFormat:
    """An output format that is specific to one job."""

    suffix: str
    render: Callable[[Version], Iterable[bytes | memoryview]]
    further_suffixes: Sequence[str] = ()
    render_sidecars: Callable[[Version], Mapping[str, bytes]] = lambda version: {}
    """Returns the content of each file that belongs beside the output, by suffix."""


def render_parquet(batches: Iterable[pa.Table]) -> Chunks:
    buffer, writer = io.BytesIO(), None
    for batch in batches:
        writer = writer or pq.ParquetWriter(buffer, batch.schema)
        if len(batch):
            writer.write_table(batch)
        yield buffer.getvalue()
        buffer.seek(0)
        buffer.truncate()
    if writer:
        writer.close()
    yield buffer.getvalue()


TABLE_FORMATS = ("tsv", "csv", "jsonl", "parquet")


def render_table(batches: Iterable[pa.Table], output_format: str, escape_formulas: bool = True) -> Chunks:
    if output_format == "csv":
        return render_csv(batches, escape_formulas)
    return {"tsv": render_tsv, "jsonl": render_jsonl, "parquet": render_parquet}[output_format](batches)


@dataclass(frozen=True)
class Exporter:
    """The output formats of one job."""

    job_formats: Mapping[str, JobFormat] = field(default_factory=dict)
    encoding: ResultEncoding | None = None

    def get_suffix(self, output_format: str) -> str:
        return self.job_formats[output_format].suffix if output_format in self.job_formats else f".{output_format}"

    def infer_format(self, suffix: str) -> str:
        names = [*TABLE_FORMATS, *self.job_formats]
        formats = {Path(f"_{self.get_suffix(name)}").suffix: name for name in reversed(names)}
        formats |= {f".{name}": name for name in names} | {"": "tsv", ".txt": "tsv", ".ndjson": "jsonl"}
        formats |= {
            other: name for name, job_format in self.job_formats.items() for other in job_format.further_suffixes
        }
        if suffix.lower() not in formats:
            raise BadCall(f"The suffix {suffix} names no format. Set `format` to one of {', '.join(names)}.")
        return formats[suffix.lower()]

    def render_sidecars(self, version: Version, output_format: str) -> Mapping[str, bytes]:
        return self.job_formats[output_format].render_sidecars(version) if output_format in self.job_formats else {}

    def render(
        self, version: Version, output_format: str, table: str = "result", escape_formulas: bool = True
    ) -> Iterable[bytes | memoryview]:
        if output_format in TABLE_FORMATS:
            return render_table(iter_rows(version, table, self.encoding), output_format, escape_formulas)
        if output_format not in self.job_formats:
            supported = ", ".join([*TABLE_FORMATS, *self.job_formats])
            raise BadCall(f"{version.manifest.job} has no format {output_format!r}. Its formats are {supported}.")
        if table != "result":
            raise BadCall(f"The format {output_format!r} supports only the table `result`; got {table=}.")
        return self.job_formats[output_format].render(version)
