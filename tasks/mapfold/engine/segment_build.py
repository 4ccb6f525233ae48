"""The segments of a run after the map, when their sizes and their document ids are known."""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pyarrow as pa

from mapfold.catalog.manifest import SegmentEntry
from mapfold.common.fingerprint import compute_fingerprint
from mapfold.common.threads import MemoCache
from mapfold.engine.input_stability import check_inputs_unchanged
from mapfold.engine.map import run_map_tasks
from mapfold.engine.plan import SegmentPlan
from mapfold.engine.reject_limits import BATCH_ROW_COUNT, check_reject_count, iter_rejects
from mapfold.engine.run import Run
from mapfold.engine.scan_output import ScanOutput
from mapfold.engine.shared_ids import find_linked_segments
from mapfold.engine.steps import MapTotals
from mapfold.inputs.file_ranges import plan_map_tasks
from mapfold.spec.params import BUCKET_COUNT
from mapfold.storage.checked_file import CheckedFile
from mapfold.storage.parquet import iter_batches

MIN_PARTITION_SIZE = 4 << 20
MAX_INPUT_TO_OUTPUT_RATIO = 16
"""A map that shrinks its input more than this needs fewer partitions than the input's size suggests."""


@dataclass(frozen=True)
class Segment:
    run: Run
    plan: SegmentPlan
    memo: MemoCache = field(default_factory=MemoCache)
    """Values that its partitions share."""

    @property
    def base_entry(self) -> SegmentEntry | None:
        return None if self.plan.base_index is None else self.run.base.manifest.segments[self.plan.base_index]

    @cached_property
    def output(self) -> ScanOutput:
        return self.run.collect_output("map", self.plan.map_tasks)

    @cached_property
    def counters(self) -> Counter[str]:
        """The map's, or all those of a shared segment."""
        return Counter(entry.counters) if (entry := self.base_entry) else self.output.sum_counters()

    @cached_property
    def fingerprint(self) -> str:
        """The shuffle and the reduce depend on the exact files that the map wrote."""
        splits = [(split.row_counts, split.first_lines, split.line_shifts) for split in self.output.splits]
        names = [self.run.plan.files[index].name for split in self.output.splits for index in split.file_indices]
        digests = [manifest.digests for manifest in self.output.manifests]
        return compute_fingerprint(self.run.config_fingerprint, self.plan.partition_count, splits, names, digests)

    def get_task_key(self, partition_index: int) -> str:
        return f"{self.plan.start}-{partition_index}"

    def get_cache_key(self, stage: str, partition_index: int) -> str:
        return compute_fingerprint(stage, self.fingerprint, partition_index)

    def list_files(self, map_table: str, published_table: str) -> Sequence[CheckedFile]:
        if entry := self.base_entry:
            return list(map(self.run.base.get_file, entry.tables.get(published_table, ())))
        return self.output.list_files(map_table)

    def iter_rejects(self) -> Iterator[pa.Table]:
        if self.base_entry is None:
            return iter_rejects(self.run, self.output)
        return (batch for file in self.list_files("", "rejects") for batch in iter_batches(file, BATCH_ROW_COUNT))


def load_segments(run: Run) -> list[Segment]:
    """Return the final segments. The first task that needs them checks the map's output and plans them."""
    if "segments" not in run.memo:
        manifest = run.execute_once("shuffle", "segments", lambda directory: _plan_shuffle(run))
        run.memo["segments"] = [Segment(run, SegmentPlan.from_json(values)) for values in manifest.metadata["segments"]]
    return list(run.memo["segments"])


def list_partitions(run: Run) -> list[tuple[Segment, int]]:
    return [(segment, index) for segment in load_segments(run) for index in range(segment.plan.partition_count)]


def sum_counters(segments: Sequence[Segment]) -> Counter[str]:
    counters: Counter[str] = Counter()
    for segment in segments:
        counters.update(segment.counters)
    return counters


def _plan_shuffle(run: Run) -> dict[str, Any]:
    segments = [Segment(run, plan) for plan in run.plan.segments]
    counters = sum_counters(segments)
    rejects = (batch for segment in segments for batch in segment.iter_rejects())
    bad_files = [reject for segment in segments for reject in segment.output.bad_files]
    check_reject_count(rejects, bad_files, counters, run.params.max_rejects)
    run.steps.check_map_counters(counters, run.context)
    if (ids := run.steps.unique_ids) and len(segments) > 1:
        tables = [
            (segment.list_files(ids.map_table, ids.published_table), not segment.base_entry) for segment in segments
        ]
        for first, last in reversed(find_linked_segments(tables, ids.column, run.budget, run.directory)):
            segments[first : last + 1] = [_merge_segments(run, segments[first : last + 1])]
    for segment in segments:
        check_inputs_unchanged(run, segment.output)
    built_count = sum(segment.base_entry is None for segment in segments)
    plans = (
        segment.plan._replace(partition_count=_choose_partition_count(segment, built_count)) for segment in segments
    )
    return {"segments": list(plans)}


def _merge_segments(run: Run, segments: Sequence[Segment]) -> Segment:
    """Return one segment for all, and map the files of those that were to be shared, mostly from the cache."""
    plan, tasks = run.plan, []
    for segment in segments:
        if segment.base_entry is None:
            tasks += segment.plan.map_tasks
            continue
        start_files = run.base.manifest.list_split_start_files(plan.split_size)
        indices = range(segment.plan.start, segment.plan.stop)
        new_tasks = plan_map_tasks(plan.files, indices, plan.split_size, run.params.encoding, plan.workers, start_files)
        deque(run_map_tasks(run, new_tasks), maxlen=0)
        tasks += new_tasks
    return Segment(run, SegmentPlan(segments[0].plan.start, segments[-1].plan.stop, None, tasks))


def _choose_partition_count(segment: Segment, built_count: int) -> int:
    """Unless `partitions` is more, return a power of two, which aligns with the row groups of the map output."""
    run, splits = segment.run, segment.output.splits
    if not splits:
        return 0
    if all(query.is_global for query in run.steps.get_shuffles(run.context).values()):
        return 1
    memory, row_counts = run.planning_budget.memory_per_worker, Counter[str]()
    for split in splits:
        row_counts.update(split.row_counts)
    totals = MapTotals(sum(split.size for split in splits), row_counts, segment.counters, memory)
    output_size = sum(file.size for split in splits for file in split.files.values())
    reduce_size = int(run.steps.reduce_size_factor * min(totals.input_size, MAX_INPUT_TO_OUTPUT_RATIO * output_size))
    min_count = max(
        -(-reduce_size // (memory // 8)),
        min(-(-2 * run.planning_budget.workers // built_count), reduce_size // MIN_PARTITION_SIZE),
        run.steps.get_min_partition_count(totals, run.context),
        run.prescan_summary.metadata["min_partition_count"] if run.prescan_summary else 1,
    )
    return max(run.params.partitions or 1, min(BUCKET_COUNT, 1 << (min_count - 1).bit_length()))
