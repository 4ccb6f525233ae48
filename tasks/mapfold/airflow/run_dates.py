"""The dates that a DAG run processes."""

from typing import TYPE_CHECKING, Any

from mapfold.catalog.dataset import Dataset
from mapfold.catalog.reference import Reference, parse_dataset_location
from mapfold.config.pipeline import Pipeline
from mapfold.spec.params import DATASET_PREFIX
from mapfold.storage.home import Home

if TYPE_CHECKING:
    from airflow.sdk import Context


def list_run_dates(pipeline: Pipeline, context: Context, home: Home) -> list[str]:
    """Return the run's own date, and then for a follower the published dates whose sources include it."""
    upstream = pipeline.upstream_dataset
    events: Any = context["triggering_asset_events"].values() if upstream else ()
    changed_dates = sorted({event.extra["date"] for group in events for event in group if event.extra.get("date")})
    if not upstream or not changed_dates:
        moment = context["dag_run"].logical_date or context["dag_run"].run_after
        return [moment.astimezone(context["dag"].timezone).date().isoformat()]
    retained_dates = set(Dataset.from_name(home, upstream).log.read_state().list_dates())
    changed_dates = [date for date in changed_dates if date in retained_dates]
    published_dates = Dataset.from_name(home, pipeline.dataset).log.read_state().list_dates()
    stale_dates = (date for date in published_dates if _reads_any_date(pipeline, date, upstream, changed_dates))
    return list(dict.fromkeys([*changed_dates, *stale_dates]))


def _reads_any_date(pipeline: Pipeline, date: str, dataset: str, dates: list[str]) -> bool:
    locations = (location for group in pipeline.resolve_params({}, date).get_inputs().values() for location in group)
    references = (
        Reference.parse(parse_dataset_location(location)[0])
        for location in locations
        if location.startswith(DATASET_PREFIX)
    )
    return any(reference.name == dataset and any(map(reference.includes_date, dates)) for reference in references)
