"""The committed output of the tasks of a stage that reads input: the prescan or the map."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from mapfold.engine.task_manifest import TaskManifest
from mapfold.inputs.file_ranges import MapTask
from mapfold.inputs.input_file import InputFile
from mapfold.inputs.rejects import Reject
from mapfold.inputs.task_reader import RangeRecord
from mapfold.storage.checked_file import CheckedFile


@dataclass(frozen=True)
class SplitOutput:
    files: dict[str, CheckedFile]
    """By table name."""
    row_counts: dict[str, int]
    counters: Counter[str]
    size: int
    is_reused: bool
    file_indices: list[int]
    """For each range of the split."""
    first_lines: list[int]
    line_shifts: list[int]
    """The lines before each range's file range, which other tasks have counted."""


@dataclass(frozen=True)
class ScanOutput:
    """The splits of a file that has proved not to be text are omitted, and the file is one of `bad_files`."""

    manifests: Sequence[TaskManifest]
    splits: list[SplitOutput]
    records: dict[int, list[RangeRecord]]
    """By file index."""
    bad_files: list[Reject]

    @classmethod
    def collect(cls, files: Sequence[InputFile], tasks: Sequence[MapTask], manifests: Sequence[TaskManifest]) -> Self:
        """`tasks` must cover each file from its start."""
        records: dict[int, list[RangeRecord]] = {}
        line_counts: Counter[int] = Counter()
        bad_files: dict[int, Reject] = {}
        splits = []
        for task, manifest in zip(tasks, manifests, strict=True):
            line_shifts = []
            for (file_index, *_), values in zip(task, manifest.metadata["ranges"], strict=True):
                record = RangeRecord(**values)
                records.setdefault(file_index, []).append(record)
                line_shifts.append(line_counts[file_index])
                if record.error and file_index not in bad_files:
                    line = record.error_line + line_counts[file_index]
                    bad_files[file_index] = {
                        "file": files[file_index].name,
                        "line": line,
                        "reason": record.error,
                        "text": "",
                    }
                line_counts[file_index] += record.line_count
            splits += list_split_outputs(task, manifest, line_shifts)
        valid_splits = [split for split in splits if split.file_indices[0] not in bad_files]
        return cls(manifests, valid_splits, records, list(bad_files.values()))

    def sum_counters(self) -> Counter[str]:
        counters = Counter(dict.fromkeys(("records_read", "records_rejected", "files_rejected"), len(self.bad_files)))
        for split in self.splits:
            counters.update(split.counters)
        return counters

    def list_files(self, table: str) -> list[CheckedFile]:
        """Return each split's file, in the order of the file indices of record ids."""
        return [split.files[table] for split in self.splits if table in split.files]


def list_split_outputs(task: MapTask, manifest: TaskManifest, line_shifts: Sequence[int]) -> list[SplitOutput]:
    return [
        SplitOutput(
            files={table: manifest.files[f"{table}-{index}"] for table in split["rows"]},
            row_counts=split["rows"],
            counters=Counter(split["counters"]),
            size=split["size"],
            is_reused=manifest.is_reused,
            file_indices=[task[range_index].file_index for range_index in split["range_indices"]],
            first_lines=split["first_lines"],
            line_shifts=[line_shifts[range_index] for range_index in split["range_indices"]],
        )
        for index, split in enumerate(manifest.metadata["splits"])
    ]
