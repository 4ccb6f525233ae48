"""The checks that every staged version must pass."""

from collections import Counter
from collections.abc import Set

from mapfold.catalog.dataset import Dataset
from mapfold.catalog.log_state import LogState
from mapfold.catalog.rows import ResultEncoding
from mapfold.catalog.user_query import run_user_query
from mapfold.catalog.version import Version
from mapfold.common.errors import BadCall, CheckFailed
from mapfold.spec.job import Job
from mapfold.spec.params import Params
from mapfold.spec.policy import Checks


def check_target(dataset: Dataset, state: LogState, job: Job, date: str | None, force: bool) -> None:
    if date is None and (dates := state.list_dates()):
        raise BadCall(
            f"The dataset {dataset.name} has dates, up to {dates[-1]}, and this run has none. "
            "Set `date`, or choose another `dataset`."
        )
    if not force and (event := state.current_event) and event["job"] != job.name:
        raise BadCall(
            f"The dataset {dataset.name} belongs to the job {event['job']}, and this run's is {job.name}. "
            "Choose another `dataset`, or set `force` to replace it."
        )


def check_has_records(
    dataset: Dataset, date: str | None, counters: Counter[str], roles: Set[str], params: Params
) -> None:
    """Raise if an input has no records, as after a truncation, and the current version has rows."""
    empty_roles = sorted(role for role in roles if role not in params.TABLE_PARAMS and not counters[f"{role}_records"])
    if (
        empty_roles
        and not params.force
        and (event := dataset.log.read_state().get_current_event(date))
        and event["rows"]
    ):
        raise CheckFailed(
            f"`{empty_roles[0]}` has no records, and {dataset.name}@{event['version']} has {event['rows']:,} rows. "
            "If the input is meant to be empty, set `force`."
        )


def run_user_checks(staged: Version, encoding: ResultEncoding | None, checks: Checks, dataset: Dataset) -> None:
    row_count = staged.get_row_count()
    if row_count < checks.min_rows:
        raise CheckFailed(f"The result has {row_count:,} rows, and `checks.min_rows` is {checks.min_rows:,}.")
    state, date = dataset.log.read_state(), staged.manifest.date
    baseline_date = max(state.list_dates(last=date), default=None)  # a new date is compared with the one before
    if checks.max_drop is not None and (event := state.get_current_event(baseline_date)):
        current_count = event["rows"]
        if row_count < (1 - checks.max_drop) * current_count:
            raise CheckFailed(
                f"The result has {row_count:,} rows, {1 - row_count / current_count:.1%} fewer than the "
                f"{current_count:,} of {dataset.name}@{event['version']}, "
                f"and `checks.max_drop` is {checks.max_drop:.1%}."
            )
    for sql in checks.sql:
        try:
            invalid_rows = next(filter(len, run_user_query(staged, encoding, sql)), None)
        except BadCall as error:
            raise CheckFailed(f"The check {sql!r} in `checks.sql` failed to run: {error}") from None
        if invalid_rows is not None:
            raise CheckFailed(f"The check {sql!r} must return no rows, and returned {invalid_rows[:3].to_pylist()}.")
