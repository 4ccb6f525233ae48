"""The publish stage: assembles new and shared segments into a staged version, and passes it to the publisher."""

from collections import Counter
from collections.abc import Iterator, Sequence

from mapfold.catalog.manifest import Counters, FileEntry, InputEntry, Manifest, SegmentEntry
from mapfold.catalog.retention import SEGMENT_DIRECTORY
from mapfold.catalog.version import EXTERNAL_PREFIX, Version, VersionFile
from mapfold.common.threads import map_requests
from mapfold.engine.checks import check_has_records
from mapfold.engine.fingerprint import compute_sql_fingerprint
from mapfold.engine.input_entries import build_input_entry
from mapfold.engine.publisher import publish_version
from mapfold.engine.run import Run, get_task_key
from mapfold.engine.segment_build import Segment, list_partitions, load_segments, sum_counters
from mapfold.engine.staged_version import StagedVersion
from mapfold.engine.status_cache import StatusCache
from mapfold.engine.task_manifest import TaskManifest
from mapfold.engine.totals import write_totals
from mapfold.inputs.rejects import REJECTS_TABLE
from mapfold.spec.policy import Policy
from mapfold.spec.table import Table
from mapfold.storage.checked_file import CheckedFile

SEGMENT_TOTALS_DIRECTORY = "segment_totals"
INTERNAL_DIRECTORY = "search"


def publish_run(run: Run) -> Version:
    plan, segments = run.plan, load_segments(run)
    check_has_records(run.dataset, plan.date, sum_counters(segments), {file.role for file in plan.files}, run.params)
    reduced = (task for segment in segments for task in _list_manifests(segment, "reduce"))
    map_requests(
        CheckedFile.verify_if_modified, [file for task in reduced for file in task.files.values()], run.directory
    )
    staged = StagedVersion(run.directory, _build_manifest(run, segments))
    for name, table in {**run.steps.get_tables(run.context), "rejects": REJECTS_TABLE}.items():
        _add_table(staged, segments, name, table)
    counters: Counter[str] = Counter()
    for entry in staged.manifest.segments:
        counters.update(entry.counters)
    checks = Policy(**plan.policy).checks
    version = publish_version(staged, run.dataset, run.context, counters, checks, plan.start_event, plan.keeps_rollback)
    _save_statuses(run, segments, version.manifest.inputs)
    for segment, index in list_partitions(run):  # cached only so that a rerun could finish this run
        for stage in filter(run.is_cached, ("shuffle", "reduce")):
            run.cache.remove_entry(segment.get_cache_key(stage, index))
    return version


def _list_manifests(segment: Segment, stage: str) -> list[TaskManifest]:
    return segment.run.list_manifests(stage, map(segment.get_task_key, range(segment.plan.partition_count)))


def _add_table(staged: StagedVersion, segments: Sequence[Segment], name: str, table: Table) -> None:
    run, file_names = segments[0].run, list[str]()
    is_summed = table.is_additive and len(segments) > 1
    for segment, entry in zip(segments, staged.manifest.segments, strict=True):
        entry.tables[name] = []
        for file in _iter_segment_files(staged, segment, name, table):
            if file.path.parent.parent == run.segment_directory:
                file_name = f"{EXTERNAL_PREFIX}{SEGMENT_DIRECTORY}/{file.path.parent.name}/{file.path.name}"
            elif run.segment_directory:  # the rejects, which `publish` writes
                file_name = (
                    f"{EXTERNAL_PREFIX}{SEGMENT_DIRECTORY}/{staged.run_name}-{segment.plan.start}/{name}.parquet"
                )
            elif table.is_internal:
                file_name = f"{INTERNAL_DIRECTORY}/{name}-{len(file_names):05}{table.suffix}"
            else:
                file_name = f"{f'{SEGMENT_TOTALS_DIRECTORY}/' * is_summed}{name}/part-{len(file_names):05}.parquet"
            entry.tables[name].append(staged.add_file(file_name, file))
            file_names.append(file_name)
    if is_summed and file_names:
        shared_indices = {segment.plan.base_index for segment in segments if segment.plan.base_index is not None}
        write_totals(run, staged, name, table, list(map(staged.get_file, file_names)), shared_indices)
    elif not table.is_internal:
        staged.add_table(name, table, file_names)


def _iter_segment_files(staged: StagedVersion, segment: Segment, name: str, table: Table) -> Iterator[VersionFile]:
    if entry := segment.base_entry:
        yield from map(segment.run.base.get_file, entry.tables[name])
    elif name == "rejects":
        if segment.counters["records_rejected"]:
            yield staged.write_rows(table, segment.iter_rejects())
    else:
        for index, task in enumerate(_list_manifests(segment, "reduce")):
            if output := task.files.get(name):
                buckets = segment.plan.get_buckets(index)
                fields = {
                    "rows": task.row_counts[name],
                    "buckets": [buckets.start, buckets.stop] if table.is_hash_partitioned else None,
                }
                staged.batch_stats += task.metadata["batch_stats"][name]
                yield VersionFile(output.path, FileEntry.model_validate({**output.digest, **fields}))


def _build_manifest(run: Run, segments: Sequence[Segment]) -> Manifest:
    plan, counters, entries = run.plan, sum_counters(segments), list(map(_build_segment_entry, segments))
    stage_manifests = {
        "prescan": run.list_manifests("prescan", map(get_task_key, run.prescan_tasks)),
        "map": [manifest for segment in segments for manifest in segment.output.manifests],
        **{
            stage: [manifest for segment in segments for manifest in _list_manifests(segment, stage)]
            for stage in ("shuffle", "reduce")
        },
    }
    seconds = {"ingest": plan.ingest_seconds}
    for stage, manifests in stage_manifests.items():
        if manifests:
            seconds[stage] = max(task.finished_at for task in manifests) - min(task.started_at for task in manifests)
    entries[0].cache_ids += [manifest.cache_id for manifest in stage_manifests["prescan"]]
    shared_entries = [entry for segment, entry in zip(segments, entries, strict=True) if segment.base_entry]
    cached_split_count = sum(split.is_reused for segment in segments for split in segment.output.splits)
    return Manifest(
        dataset=plan.dataset,
        date=plan.date,
        job=run.job.name,
        run=plan.run_id,
        fingerprint=plan.fingerprint,
        code_fingerprint=plan.code_fingerprint,
        segment_fingerprint=plan.segment_fingerprint,
        sql_fingerprint=compute_sql_fingerprint(run.job),
        params=plan.params,
        side_data=dict(run.context.side_data),
        counters=Counters(
            **{name: counters[name] for name in ("records_read", "records_used", "records_rejected")},
            files_skipped=plan.skipped_file_count,
            splits=sum(entry.split_count for entry in entries),
            splits_reused=cached_split_count + sum(entry.split_count for entry in shared_entries),
            partitions=sum(entry.partition_count for entry in entries),
            segments=len(entries),
            segments_shared=len(shared_entries),
        ),
        seconds={stage: round(duration, 3) for stage, duration in seconds.items()},
        split_size=plan.split_size,
        segments=entries,
        inputs=[entry for segment in segments for entry in _iter_input_entries(segment)],
    )


def _build_segment_entry(segment: Segment) -> SegmentEntry:
    """Return the entry without its tables."""
    if entry := segment.base_entry:
        return entry.model_copy(update={"tables": {}, "cache_ids": list(entry.cache_ids)})
    counters = segment.counters.copy()
    for manifest in _list_manifests(segment, "reduce"):
        counters.update(manifest.counters)
    return SegmentEntry(
        input_count=segment.plan.stop - segment.plan.start,
        max_size=segment.run.plan.segment_size,
        split_count=len(segment.output.splits),
        partition_count=segment.plan.partition_count,
        counters=counters,
        cache_ids=[manifest.cache_id for manifest in segment.output.manifests],
    )


def _iter_input_entries(segment: Segment) -> Iterator[InputEntry]:
    files, plan = segment.run.plan.files, segment.plan
    if plan.base_index is None:
        start_indices = {task[0].file_index for task in plan.map_tasks}
        for index, records in segment.output.records.items():
            yield build_input_entry(files[index], records, starts_split=index in start_indices)
        return
    entries = segment.run.base.manifest.get_segment_inputs(plan.base_index)
    for file, entry in zip(files[plan.start : plan.stop], entries, strict=True):
        yield entry if entry.path == file.path else entry.model_copy(update={"path": file.path})


def _save_statuses(run: Run, segments: Sequence[Segment], entries: Sequence[InputEntry]) -> None:
    status_cache = StatusCache(run.home, run.plan.dataset, run.plan.date)
    for segment in segments:
        for index, records in segment.output.records.items():
            file, checksum = run.plan.files[index], entries[index].checksum
            if checksum and not file.expected_checksum and all(record.status for record in records):
                status_cache.add_entry(file.path, file.status, checksum)
    status_cache.save(keeps_stored=True)
