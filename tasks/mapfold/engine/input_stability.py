"""Checks that the input files did not change while tasks were reading them."""

from mapfold.engine.input_entries import summarize_ranges
from mapfold.engine.run import Run
from mapfold.engine.scan_output import ScanOutput
from mapfold.inputs.detection import detect_layout
from mapfold.inputs.file_ranges import plan_map_tasks
from mapfold.storage.checksums import compute_checksum


def check_inputs_unchanged(run: Run, output: ScanOutput) -> None:
    """A new status may be only a `touch` or a new link. The run stands if all its stages read the present bytes."""
    plan, prescan_records = run.plan, run.collect_output("prescan", run.prescan_tasks).records
    for index, map_records in output.records.items():
        file, reads = plan.files[index], [map_records, *filter(None, [prescan_records.get(index)])]
        if file.expected_checksum or all(record.is_pinned for records in reads for record in records):
            continue
        file.get_current_status()
        checksum, range_offsets = summarize_ranges(file, map_records)
        is_unchanged = compute_checksum(file.path, range_offsets) == checksum == summarize_ranges(file, reads[-1])[0]
        if is_unchanged and file.layout.format != "text":  # ingest has read the head or the footer
            detectors = run.steps.get_detectors(run.params)
            current_file = detect_layout(file, detectors, run.params.encoding, run.directory / "input")
            is_unchanged = (current_file.layout, current_file.content_start) == (file.layout, file.content_start)
        if is_unchanged and not file.layout.is_text:
            tasks = plan_map_tasks(plan.files, range(index, index + 1), plan.split_size, run.params.encoding, 1)
            planned_ranges = {file_range for task in plan.map_tasks for file_range in task}
            is_unchanged = all(file_range in planned_ranges for task in tasks for file_range in task)
        if not is_unchanged:
            raise file.build_changed_error()
