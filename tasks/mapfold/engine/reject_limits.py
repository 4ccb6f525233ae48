"""Reads a run's rejects, and enforces `max_rejects`."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from mapfold.catalog.merge import merge_streams
from mapfold.common.errors import BadInput
from mapfold.engine.run import Run
from mapfold.engine.scan_output import ScanOutput, SplitOutput, list_split_outputs
from mapfold.engine.task_manifest import TaskManifest
from mapfold.inputs.file_ranges import MapTask
from mapfold.inputs.line_boundaries import count_lines_before
from mapfold.inputs.rejects import REJECTS_TABLE, Reject, build_bad_files_error, build_limit_error, format_reject
from mapfold.storage.parquet import iter_batches

BATCH_ROW_COUNT = 1 << 16


def limit_task_rejects(run: Run, tasks: Sequence[MapTask], manifests: Iterable[TaskManifest]) -> Iterator[TaskManifest]:
    """Yield `manifests` until their bad records exceed `max_rejects`, so that a run fails without mapping the rest."""
    remaining_count = run.params.max_rejects
    for task, manifest in zip(tasks, manifests, strict=True):
        reject_count = sum(split["counters"]["records_rejected"] for split in manifest.metadata["splits"])
        if reject_count > remaining_count:
            file, start = run.plan.files[task[0].file_index], manifest.metadata["ranges"][0]["start"]
            splits = list_split_outputs(task, manifest, [count_lines_before(file, start)] * len(task))
            raise build_limit_error(
                _get_row(_iter_record_rejects(run, splits), remaining_count), run.params.max_rejects
            )
        remaining_count -= reject_count
        yield manifest


def check_reject_count(
    batches: Iterable[pa.Table], bad_files: Sequence[Reject], counters: Counter[str], max_rejects: int
) -> None:
    """Apply the limits of a whole version, whose rejects are `batches`. `bad_files` are from its new segments."""
    reject_count, record_count = counters["records_rejected"], counters["records_read"]
    if reject_count > max_rejects and bad_files:
        raise build_bad_files_error(bad_files, counters["files_rejected"], max_rejects)
    if reject_count > max_rejects:
        raise build_limit_error(_get_row(batches, max_rejects), max_rejects)
    if reject_count == record_count > 0:
        raise BadInput(
            f"{format_reject(_get_row(batches, 0))}. Every record is bad, so nothing is published "
            "whatever `max_rejects` is. Check the input's format and the job's parameters."
        )


def iter_rejects(run: Run, output: ScanOutput) -> Iterator[pa.Table]:
    """Yield the rows of `REJECTS_TABLE` in input order."""
    bad_files = [pa.Table.from_pylist(output.bad_files, REJECTS_TABLE.schema)] if output.bad_files else []
    return merge_streams([iter(bad_files), _iter_record_rejects(run, output.splits)], ["file"])


def _iter_record_rejects(run: Run, splits: Iterable[SplitOutput]) -> Iterator[pa.Table]:
    for split in (split for split in splits if "rejects" in split.files):
        file_names = pa.array(run.plan.files[index].name for index in split.file_indices)
        for batch in iter_batches(split.files["rejects"], BATCH_ROW_COUNT):
            range_indices = batch["range_index"].to_numpy()
            lines = batch["line"].to_numpy() + np.array(split.line_shifts)[range_indices]
            columns = [file_names.take(range_indices), lines, batch["reason"], batch["text"]]
            yield pa.table(columns, schema=REJECTS_TABLE.schema)


def _get_row(batches: Iterable[pa.Table], row_index: int) -> Reject:
    for batch in batches:
        if row_index < len(batch):
            return dict(batch.slice(row_index, 1).to_pylist()[0])
        row_index -= len(batch)
    raise IndexError(row_index)
