"""Run `file_index` on `in.txt` and send SIGKILL to this process at KILL_POINT. Usage: killed_run.py KILL_POINT"""

import os
import re
import signal
import sys

import mapfold
from mapfold.storage.local import LocalStorage

KILL_POINTS = {
    "ingest": ("plan", False),
    "map": (r"map/3-0-[7-9]\d\d", False),
    "shuffle": ("shuffle/3-0-1", False),
    "reduce": ("reduce/3-0-1", False),
    "manifest": ("manifest", False),
    "before the commit": ("log/000004", False),
    "after the commit": ("log/000004", True),
}

if __name__ == "__main__":
    (path_pattern, kill_after_create), original_create = KILL_POINTS[sys.argv[1]], LocalStorage.create_exclusive

    def create_or_kill(self, path, record, **options):
        if not re.search(rf"{path_pattern}\.json$", str(path)):
            return original_create(self, path, record, **options)
        if kill_after_create:
            original_create(self, path, record, **options)
        return os.kill(os.getpid(), signal.SIGKILL)

    LocalStorage.create_exclusive = create_or_kill
    mapfold.run("file_index", "in.txt", split_size="300B", partitions=3)
