"""The ingest stage: pins the input files, finds what has changed, detects layouts, and plans segments and map tasks.

It reads the head of each new file. A file of an earlier run is hashed only if its status has changed.
"""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from mapfold.catalog.log_state import LogState
from mapfold.catalog.manifest import InputEntry
from mapfold.catalog.version import Version
from mapfold.common.errors import CorruptFile
from mapfold.common.fingerprint import compute_fingerprint
from mapfold.common.resources import DEFAULT_MEMORY_PER_WORKER, ResourceBudget
from mapfold.common.threads import REQUEST_THREAD_COUNT, map_parallel_if
from mapfold.common.urls import is_url
from mapfold.engine.change_detection import SEGMENT_NEUTRAL_PARAMS, Changes, compare_with_base
from mapfold.engine.checks import check_target
from mapfold.engine.context import SideData
from mapfold.engine.fingerprint import compute_code_fingerprint
from mapfold.engine.input_entries import restore_layout
from mapfold.engine.pinning import pin_inputs
from mapfold.engine.plan import Plan, SegmentPlan
from mapfold.engine.request import RunRequest
from mapfold.engine.run import Run
from mapfold.engine.segment_planner import SegmentRange, choose_segment_size, plan_segments
from mapfold.engine.steps import load_steps
from mapfold.engine.workspace import mark_versions_in_use
from mapfold.inputs.detection import detect_layout
from mapfold.inputs.file_ranges import estimate_content_size, plan_map_tasks
from mapfold.inputs.input_file import InputFile
from mapfold.inputs.listing import read_lines
from mapfold.inputs.table_directories import check_table_directories
from mapfold.spec.params import Params, SegmentedParams

MIN_SPLIT_SIZE = 4 << 20
MAX_SPLIT_SIZE = 512 << 20
"""Also caps `split_size`, so that a split with its longest line has 32-bit offsets."""
TARGET_SPLIT_COUNT = 64
"""Every partition opens every split of its segment, so above this count splits grow as far as memory allows."""


def ingest_inputs(request: RunRequest, run_directory: Path, run_id: str) -> Run | Version:
    """Return the run to continue, or the current version if nothing has changed."""
    job, params, home, started_at = request.job, request.params, request.home, time.time()
    budget = ResourceBudget.resolve(params.memory, params.workers)
    inputs = params.get_inputs()
    if params.reads_inbox:
        inputs["input"] = [str(home.storage.make_directory(request.inbox))]
    files, skipped_count = pin_inputs(inputs, request, run_directory)
    thread_count = max(budget.workers, REQUEST_THREAD_COUNT * any(is_url(file.path) for file in files))
    side_files = _read_side_files(request)
    code_fingerprint, result_params = compute_code_fingerprint(job), params.dump_result_params()
    fingerprint = compute_fingerprint(code_fingerprint, job.name, result_params, side_files)

    state, base = _start_run(request, run_directory)
    changes = compare_with_base(request, files, side_files, base, budget.workers)
    has_same_inputs = base is not None and base.manifest.date == request.date and changes.has_same_inputs
    keeps_rollback = has_same_inputs and state.get_lineage(request.date).is_rolled_back
    if base and has_same_inputs and base.manifest.fingerprint == fingerprint and not changes.corrupt_names:
        if current := _confirm_version(request, base, state, run_directory):
            return current
        keeps_rollback = False

    steps = load_steps(job)
    has_same_code = base is not None and base.manifest.code_fingerprint == code_fingerprint
    files = _detect_layouts(
        request, files, changes.entries if has_same_code else [None] * len(files), run_directory, thread_count
    )
    side_data = side_files | steps.get_side_data(files, params)
    segment_fingerprint = compute_fingerprint(
        code_fingerprint, job.name, result_params | SEGMENT_NEUTRAL_PARAMS, side_data
    )
    segment_size, segments = _choose_segments(params, files, changes, segment_fingerprint)
    split_size = min(
        params.split_size or _choose_split_size(files, segment_size, steps.map_memory_factor, budget), MAX_SPLIT_SIZE
    )
    start_files = base.manifest.list_split_start_files(split_size) if base else set()

    def plan_segment(segment: SegmentRange) -> SegmentPlan:
        indices = range(segment.start, segment.stop) if segment.base_index is None else range(0)
        return SegmentPlan(
            *segment, plan_map_tasks(files, indices, split_size, params.encoding, thread_count, start_files)
        )

    plan = Plan(
        run_id=run_id,
        dataset=request.dataset.name,
        date=request.date,
        params=params.model_dump(mode="json") | inputs,
        policy=request.policy.model_dump(mode="json"),
        side_data=side_data,
        code_fingerprint=code_fingerprint,
        fingerprint=fingerprint,
        segment_fingerprint=segment_fingerprint,
        files=files,
        skipped_file_count=skipped_count,
        segments=list(map(plan_segment, segments)),
        split_size=split_size,
        segment_size=segment_size,
        memory=budget.memory,
        workers=budget.workers,
        base_version=base.manifest.version if base else None,
        start_event=state.event_count,
        keeps_rollback=keeps_rollback,
        ingest_seconds=time.time() - started_at,
    )
    return Run.start(job, home, run_directory, plan)


def _read_side_files(request: RunRequest) -> SideData:
    paths = {name: getattr(request.params, name) for name in request.params.SIDE_FILE_PARAMS}
    return {
        name: read_lines(path, request.params.encoding, request.path_policy) for name, path in paths.items() if path
    }


def _confirm_version(request: RunRequest, base: Version, state: LogState, run_directory: Path) -> Version | None:
    """Return the current version, unless a concurrent run has replaced `base` or a rollback's target is corrupt."""
    is_only_run = request.home.storage.list_names(request.home.runs) in ([], [run_directory.name])
    if is_only_run or request.dataset.log_confirmation(base, state.event_count):
        with suppress(CorruptFile):
            return request.dataset.load_current_version(request.date)
    return None


def _choose_segments(
    params: Params, files: Sequence[InputFile], changes: Changes, segment_fingerprint: str
) -> tuple[int | None, list[SegmentRange]]:
    if not (isinstance(params, SegmentedParams) and params.is_segmented):
        return None, [SegmentRange(0, len(files))]
    file_sizes = [file.status.size for file in files]
    segment_size = params.segment_size or choose_segment_size(sum(file_sizes))
    shareable = changes.find_shareable_segments(segment_fingerprint, params.segment_size)
    return segment_size, plan_segments(file_sizes, shareable, segment_size)


def _start_run(request: RunRequest, run_directory: Path) -> tuple[LogState, Version | None]:
    """Log the start, and return the state and the base version, which is protected from pruning."""
    dataset = request.dataset

    def protect_base(state: LogState) -> None:
        check_target(dataset, state, request.job, request.date, request.params.force)
        mark_versions_in_use(run_directory, [f"{dataset.name}@{state.get_base_version(request.date)}"])

    state = dataset.log_start(protect_base)
    with suppress(CorruptFile, KeyError):
        return state, dataset.load_event_version(state.versions[state.get_base_version(request.date)])
    return state, None


def _detect_layouts(
    request: RunRequest,
    files: Sequence[InputFile],
    entries: Sequence[InputEntry | None],
    run_directory: Path,
    thread_count: int,
) -> list[InputFile]:
    """Take the layout of an unchanged file from its entry, and detect the others."""
    params, steps = request.params, load_steps(request.job)
    if not (detectors := steps.get_detectors(params)):
        return [file._replace(layout=steps.text_layout) for file in files]
    copy_directory = request.home.storage.make_directory(run_directory / "input")
    locations = [location for locations in params.get_inputs().values() for location in locations]
    explicit_paths = {*locations, *map(os.path.abspath, locations)}
    check_table_directories(
        file.path
        for file, entry in zip(files, entries, strict=True)
        if not entry and not file.expected_checksum and file.path not in explicit_paths
    )

    def get_layout(index: int) -> InputFile:
        if steps.is_plain_text(files[index], params):
            return files[index]
        restored = (entry := entries[index]) and restore_layout(files[index], entry)
        return restored or detect_layout(files[index], detectors, params.encoding, copy_directory)

    return map_parallel_if(
        get_layout, range(len(files)), thread_count, lambda index: not entries[index] and files[index].is_slow_to_read
    )


def _choose_split_size(
    files: Sequence[InputFile], segment_size: int | None, memory_factor: int, budget: ResourceBudget
) -> int:
    """Return a power of two, which stays the same when the input grows slightly."""
    input_size = sum(map(estimate_content_size, files))
    parallel_size = max(MIN_SPLIT_SIZE, input_size // (2 * budget.workers))
    shuffled_size = min(input_size, segment_size or input_size)
    preferred_size = max(DEFAULT_MEMORY_PER_WORKER // memory_factor, shuffled_size // TARGET_SPLIT_COUNT)
    return 1 << min(parallel_size, preferred_size, budget.memory_per_worker // memory_factor).bit_length() - 1
