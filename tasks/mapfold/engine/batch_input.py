"""The map output that the partitions of one task batch read."""

from collections import deque
from collections.abc import Sequence
from functools import partial

from mapfold.common.threads import MemoCache, map_parallel, map_requests
from mapfold.common.urls import is_url
from mapfold.engine.run import Run
from mapfold.engine.segment_build import Segment
from mapfold.shuffle.map_output import download_buckets
from mapfold.storage.checked_file import CheckedFile
from mapfold.storage.spool import Spool


class BatchInput:
    def __init__(self, run: Run, partitions: Sequence[tuple[Segment, int]]) -> None:
        self._run, self._partitions, self._memo = run, partitions, MemoCache()

    def list_files(self, segment: Segment, table: str) -> Sequence[CheckedFile]:
        """Return the files of a table of the map output, or of a side table. The first call prepares them."""
        return self._memo.get((segment.plan.start, table), partial(self._prepare_files, segment, table))

    def _prepare_files(self, segment: Segment, table: str) -> Sequence[CheckedFile]:
        """On a disk, verify the files whole if all of their bytes are read; otherwise each block is when it is read.

        From an object store, download the part for all partitions, each of which would make several requests for it.
        """
        run, side_table = self._run, self._run.context.side_tables.get(table)
        files = [side_table] if side_table else segment.output.list_files(table)
        ranges = [segment.plan.get_buckets(index) for owner, index in self._partitions if owner is segment]
        if is_url(run.directory):
            buckets = range(ranges[0].start, ranges[-1].stop)
            map_requests(partial(download_buckets, buckets=buckets, spool=Spool()), files, run.directory)
        elif len(ranges) == segment.plan.partition_count:
            deque(map_parallel(CheckedFile.verify, files, run.budget.workers), maxlen=0)
        return files
