"""The Python interface. Each function defers its heavy imports, so that `import mapfold` is fast."""

import logging
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from mapfold.catalog.dataset import Dataset, list_current_events
from mapfold.catalog.reference import Reference, open_version
from mapfold.common.dates import expand_dates
from mapfold.common.errors import BadCall
from mapfold.config.registry import get_job
from mapfold.config.settings import FILE_ERROR_KEY, Settings
from mapfold.spec.job import Job
from mapfold.spec.policy import Retention
from mapfold.storage.home import Home

if TYPE_CHECKING:
    import pyarrow as pa

    from mapfold.engine.runner import ProgressTracker, RunOutcome
    from mapfold.published import Published


def run(job: str | Job, input: Any = None, **params: Any) -> Published:
    """Run a job, or a pipeline of `mapfold.toml`, in this process. If nothing has changed, nothing is published.

    An input may be a table or an array in memory. With a range for `date`, the last date's version is returned.
    """
    for outcome in run_pipeline(job, params | {"input": input}):
        if not outcome.is_current:
            logging.getLogger("mapfold").warning(outcome.describe())
    return open(outcome.version.label)


def run_pipeline(
    job: str | Job, raw_params: Mapping[str, Any], track_progress: ProgressTracker | None = None
) -> Iterator[RunOutcome]:
    """Yield the outcome of each date in turn, or of the one undated run."""
    from mapfold.inputs.frames import store_frames

    settings = Settings(_load_home())
    pipeline = settings.get_pipeline(job)
    raw_params, date_range = pipeline.separate_date(raw_params)
    if error := settings.errors.get(FILE_ERROR_KEY):
        logging.getLogger("mapfold").warning(error)
    input_names = (*pipeline.job.params.INPUT_PARAMS, *pipeline.job.params.TABLE_PARAMS)
    with store_frames({name: raw_params.get(name) for name in input_names}) as frame_paths:
        for date in [None] if date_range is None else expand_dates(date_range):
            request = settings.create_request(pipeline, raw_params | frame_paths, date)

            from mapfold.engine.runner import run_job

            yield run_job(request, track_progress)


def open(reference: str) -> Published:
    """Open `DATASET` at its current version, `DATASET@N`, `DATASET@DATE`, or a version id."""
    from mapfold.published import Published

    home = _load_home()
    return Published(open_version(home, reference), home)


def datasets() -> pa.Table:
    """List each dataset with its current version."""
    rows = [event | {"dataset": name} for name, event in list_current_events(_load_home()).items()]
    return _to_table(rows, ("dataset", "job", "version", "created", "rows"))


def versions(dataset: str) -> pa.Table:
    """List a dataset's versions. Each date has a current one."""
    state = _open_dataset(dataset).read_published_state()
    rows = [
        event | {"current": number == state.get_lineage(event.get("date")).current_version, "run": event["run_id"]}
        for number, event in state.versions.items()
    ]
    return _to_table(rows, ("version", "current", "created", "rows", "run"))


def combine(operation: str, *references: str, dataset: str | None = None, force: bool = False) -> Published:
    """Publish bitsets (`and`, `or`, `xor`, `andnot`) or Bloom filters of one shape (`or`) as one.

    A reference may be a range of dates. Without `dataset`, the last argument is the name to publish under.
    """
    from mapfold.query.combine import combine_versions

    if dataset is None:
        if len(references) < 3:
            raise BadCall("`dataset` is required: the name to publish under.")
        references, dataset = references[:-1], references[-1]
    home = _load_home()
    target, policy = Dataset.from_name(home, dataset), Settings(home).get_policy(dataset)
    return open(combine_versions(operation, references, get_job, home, target, policy, force).label)


def rollback(reference: str) -> Published:
    """Make `DATASET@N` the current version of its date."""
    (name, selector), dataset = Reference.parse(reference), _open_dataset(reference)
    if not selector.isdecimal():
        raise BadCall(f"A version number is required, as in {name}@1. See `mapfold versions {name}`.")
    return open(dataset.rollback(int(selector)).label)


def prune(
    dataset: str, keep: int | None = None, keep_days: float | None = None, max_dates: int | None = None
) -> list[int]:
    """Delete old versions and return their numbers. Each retained date keeps its current version."""
    from mapfold.engine.garbage import prune_dataset

    limits = [limit for limit in (keep, keep_days, max_dates) if limit is not None]
    if not limits or not all(limit > 0 for limit in limits):
        raise BadCall(
            f"A positive `keep`, `keep_days` or `max_dates` is required; got {keep=}, {keep_days=}, {max_dates=}."
        )
    (target := _open_dataset(dataset)).read_published_state()  # raises if the dataset does not exist
    return prune_dataset(
        _load_home(), target, Retention(keep=keep, keep_days=keep_days, max_dates=max_dates), is_explicit=True
    )


def verify(reference: str) -> list[str]:
    """Return an error message for each missing or corrupt file of one version, or of every version of `DATASET`."""
    dataset, selector = _open_dataset(reference), Reference.parse(reference).selector
    if not selector:
        return dataset.verify_versions(dataset.read_published_state().versions) + dataset.log.verify()
    return dataset.verify_versions([int(selector)]) if selector.isdecimal() else open(reference).verify()


def _load_home() -> Home:
    if os.environ.get("MAPFOLD_S3_CONNECTION") and "airflow.sdk" in sys.modules:
        from mapfold.airflow.connection import configure_s3_connection

        configure_s3_connection(keeps_existing=True)
    return Home.from_environment()


def _open_dataset(reference: str) -> Dataset:
    return Dataset.from_name(_load_home(), Reference.parse(reference).name)


def _to_table(rows: Sequence[Mapping[str, Any]], columns: Sequence[str]) -> pa.Table:
    import pyarrow as pa

    columns = [*columns, *["date"] * any(row.get("date") for row in rows)]
    return pa.table({column: [row.get(column) for row in rows] for column in columns})
