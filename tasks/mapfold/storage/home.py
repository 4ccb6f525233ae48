"""The home directory, which contains everything that mapfold writes."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from mapfold.common.errors import BadCall
from mapfold.common.urls import is_url
from mapfold.storage import get_storage, to_path
from mapfold.storage.protocol import Storage


@dataclass(frozen=True)
class Home:
    root: Path
    """The local directory of the settings and the private Airflow."""
    store: Path
    """The parent of the inbox, the work files and the datasets: `root`, or an S3 URL."""

    @classmethod
    def from_environment(cls) -> Self:
        home, store = os.environ.get("MAPFOLD_HOME") or ".mapfold", os.environ.get("MAPFOLD_STORE")
        if is_url(home) or (store and not re.fullmatch(r"s3://[\w.-]+(/.*)?", store)):
            raise BadCall(
                "MAPFOLD_HOME must be a local directory, and MAPFOLD_STORE empty or s3://BUCKET/PREFIX; "
                f"got {home!r} and {store!r}."
            )
        root = Path(os.path.abspath(os.path.expanduser(home)))
        return cls(root, to_path(store) if store else root)

    @property
    def storage(self) -> Storage:
        return get_storage(self.store)

    @property
    def inbox(self) -> Path:
        return self.store / "inbox"

    @property
    def datasets(self) -> Path:
        return self.store / "datasets"

    @property
    def work(self) -> Path:
        return self.store / "work"

    @property
    def runs(self) -> Path:
        return self.work / "runs"

    @property
    def cache(self) -> Path:
        return self.work / "cache"

    @property
    def airflow(self) -> Path:
        return self.root / "airflow"

    @property
    def output_directories(self) -> tuple[Path, ...]:
        """The directories that a listing of input files skips."""
        return self.datasets, self.work, self.airflow
