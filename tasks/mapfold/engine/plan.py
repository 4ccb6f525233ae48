"""The decisions of ingest. They are stored, so that every later task uses the same plan on any machine."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from mapfold.inputs.file_ranges import FileRange, MapTask
from mapfold.inputs.input_file import InputFile
from mapfold.spec.params import BUCKET_COUNT


class SegmentPlan(NamedTuple):
    start: int
    stop: int
    """The range of file indices."""
    base_index: int | None
    """The index of the base version's segment, if that is shared."""
    map_tasks: list[MapTask]
    partition_count: int = 0
    """Chosen after the map."""

    @classmethod
    def from_json(cls, content: list[Any]) -> Self:
        segment = cls(*content)
        return segment._replace(map_tasks=[[FileRange(*values) for values in task] for task in segment.map_tasks])

    def get_buckets(self, partition_index: int) -> range:
        start, stop = (index * BUCKET_COUNT // self.partition_count for index in (partition_index, partition_index + 1))
        return range(start, stop)


@dataclass(frozen=True)
class Plan:
    run_id: str
    dataset: str
    date: str | None
    params: dict[str, Any]
    policy: dict[str, Any]
    side_data: dict[str, Any]
    """All but the result of the prescan."""
    code_fingerprint: str
    fingerprint: str
    """Of the code, the parameters and the side files."""
    segment_fingerprint: str
    """Of all that determines a segment, besides its input files."""
    files: list[InputFile]
    skipped_file_count: int
    segments: list[SegmentPlan]
    split_size: int
    segment_size: int | None
    memory: int
    workers: int
    """The resources of ingest, from which every task derives the same partition counts."""
    base_version: int | None
    start_event: int
    keeps_rollback: bool
    ingest_seconds: float

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> Self:
        files, segments = map(InputFile.from_json, content["files"]), map(SegmentPlan.from_json, content["segments"])
        return replace(cls(**content), files=list(files), segments=list(segments))

    @property
    def map_tasks(self) -> list[MapTask]:
        return [task for segment in self.segments for task in segment.map_tasks]
