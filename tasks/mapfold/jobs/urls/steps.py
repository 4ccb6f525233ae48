"""The steps of `urls_by_domain`. DuckDB sorts references to each split's URLs, so the text is copied only once."""

from collections import Counter
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from typing import Any

import numpy as np
import pyarrow as pa

from mapfold.common.errors import CheckFailed
from mapfold.engine.context import Context, SideData
from mapfold.engine.partition import Partition
from mapfold.engine.shuffle_query import GROUP_BY_KEY
from mapfold.engine.staged_version import StagedVersion
from mapfold.engine.steps import MapTotals, Steps
from mapfold.formats.exports import Exporter
from mapfold.formats.hadoop import build_hadoop_format
from mapfold.inputs.detection import build_table_detectors
from mapfold.inputs.input_file import InputFile
from mapfold.inputs.layout import WHOLE_LINE
from mapfold.inputs.read_records import read_records
from mapfold.inputs.record_spec import Column, RecordSpec
from mapfold.inputs.split_data import SplitData
from mapfold.jobs.urls import UrlParams, duplicates
from mapfold.jobs.urls.domains import extract_domains
from mapfold.jobs.urls.prefix_encoding import decode_urls, encode_urls
from mapfold.kernels.spans import Spans
from mapfold.shuffle.packed_table import BYTES_PER_PACKED_ROW, PACKED_TABLE
from mapfold.shuffle.packed_writer import compute_buckets, pack_groups
from mapfold.spec.table import Table

URL_PATTERN = r"(?i)['\"]?([a-z][a-z0-9+.-]*://.+|[\w-]+(\.[\w-]+)+([:/?#]\S*)?)['\"]?"
HOST_PATTERN = r"(?i)[a-z][a-z0-9+.-]*://.+|([\w-]+\.)+[^\W\d][\w-]+([:/?#]\S*)?"
"""Unlike `URL_PATTERN`, it matches no number."""
COLUMN_NAMES = "url urls uri link links href address website 网址 链接 domain host hostname origin 域名"
RECORD_SPEC = RecordSpec(
    (Column("url", "column", COLUMN_NAMES, URL_PATTERN),),
    WHOLE_LINE,
    comment_markers="#",
    identifying_pattern=HOST_PATTERN,
)

TABLES = {
    "result": Table(
        pa.schema({"domain": pa.string(), "url": pa.string()}),
        ["domain"],
        is_hash_partitioned=True,
        prefix_encoded_columns=["url"],
    ),
    "domains": Table(
        pa.schema({"domain": pa.string(), "urls": pa.int64()}),
        key=["domain"],
        is_hash_partitioned=True,
        is_additive=True,
    ),
}
BATCH_URL_COUNT = 1 << 17


def get_library_versions(files: Sequence[InputFile], params: UrlParams) -> SideData:
    return {name: version(name) for name in ("ada-url", "publicsuffixlist")}


def get_min_partition_count(totals: MapTotals, context: Context[UrlParams]) -> int:
    """With `dedupe`, DuckDB may need several copies of the text in memory."""
    size = max(16 * totals.input_size * context.params.dedupe, BYTES_PER_PACKED_ROW * totals.row_counts[PACKED_TABLE])
    return 1 + size // totals.memory_per_worker


def map_urls(split: SplitData, context: Context[UrlParams]) -> dict[str, pa.Table]:
    records = read_records(split)
    urls = _unquote_urls(records.get_text("url").strip())
    domains, domain_indices, verbatim_lengths = extract_domains(urls, context.params.group_by)
    if not domains.lengths.all():
        is_invalid = (domains.lengths == 0)[domain_indices]
        records.reject(is_invalid, "not a URL with a host")
        is_valid = ~is_invalid
        urls, domain_indices, verbatim_lengths = urls[is_valid], domain_indices[is_valid], verbatim_lengths[is_valid]
    if context.params.dedupe and not (is_first := duplicates.mark_first_occurrences(urls)).all():
        urls, domain_indices, verbatim_lengths = urls[is_first], domain_indices[is_first], verbatim_lengths[is_first]
    packed = pack_groups(
        domains.to_arrow(), compute_buckets(domains), domain_indices, encode_urls(urls, verbatim_lengths)
    )
    return duplicates.build_map_output(packed) if context.params.dedupe else {PACKED_TABLE: packed}


def reduce_urls(partition: Partition, context: Context[UrlParams]) -> Iterator[tuple[str, pa.Table]]:
    duplicate_ids = np.zeros(0)
    if context.params.dedupe:
        duplicate_ids = partition.read_shuffled("duplicates", ["record_id"])[0].to_numpy()
    for batch in partition.iter_packed_batches(item_count=BATCH_URL_COUNT):
        rows = pa.table({"domain": batch.get_item_keys(), "url": decode_urls(batch)})
        yield "result", rows.filter(~duplicates.mark_duplicates(batch, duplicate_ids)) if len(duplicate_ids) else rows
    domains = partition.read_key_counts().rename_columns(["domain", "urls"])
    yield "domains", duplicates.subtract_duplicates(domains, partition) if len(duplicate_ids) else domains


def summarize_urls(counters: Counter[str], staged: StagedVersion, context: Context[UrlParams]) -> dict[str, Any]:
    dropped_count = counters["records_used"] - staged.get_row_count()
    if dropped_count < 0 or (dropped_count and not context.params.dedupe):
        raise CheckFailed(
            f"The input has {counters['records_used']:,} URLs, but the result has {staged.get_row_count():,}."
        )
    stats = {"urls": staged.get_row_count(), "domains": staged.get_row_count("domains")}
    return stats | ({"repeats_dropped": dropped_count} if context.params.dedupe else {})


def _unquote_urls(urls: Spans) -> Spans:
    first_bytes = urls.data[urls.starts]
    is_quoted = (first_bytes == ord('"')) | (first_bytes == ord("'"))
    if not is_quoted.any():
        return urls
    is_quoted &= (urls.lengths > 1) & (urls.data[np.maximum(urls.ends, 1) - 1] == first_bytes)
    return Spans(urls.data, urls.starts + is_quoted, urls.ends - is_quoted).strip()


STEPS = Steps(
    get_detectors=lambda params: build_table_detectors(RECORD_SPEC, params),
    get_side_data=get_library_versions,
    get_min_partition_count=get_min_partition_count,
    map=map_urls,
    get_shuffles=lambda context: GROUP_BY_KEY | (duplicates.SHUFFLES if context.params.dedupe else {}),
    reduce=reduce_urls,
    get_tables=lambda context: TABLES,
    summarize=summarize_urls,
    reduce_size_factor=1 / 2,
    map_memory_factor=8,
    exporter=Exporter(
        {
            "hadoop": build_hadoop_format(
                "domain", lambda rows, version: ["\n", rows["url"]], key_suffix="", terminator="\n\n"
            )
        }
    ),
)
