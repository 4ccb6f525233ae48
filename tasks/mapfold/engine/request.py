"""A request to run a job."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from mapfold.catalog.dataset import Dataset
from mapfold.inputs.path_policy import PathPolicy
from mapfold.spec.job import Job
from mapfold.spec.params import Params
from mapfold.spec.policy import Policy
from mapfold.storage.home import Home


@dataclass(frozen=True)
class RunRequest:
    job: Job
    params: Params
    home: Home
    inbox: Path
    """The input if `params` has none."""
    policy: Policy
    path_policy: PathPolicy
    get_job: Callable[[str], Job]
    """Returns the job of a version that is an input."""
    date: str | None = None

    @cached_property
    def dataset(self) -> Dataset:
        return Dataset.from_name(self.home, self.params.dataset or self.job.name)
