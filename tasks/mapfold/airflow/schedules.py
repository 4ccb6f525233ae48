"""Converts a pipeline's schedule to the arguments of its DAG."""

from datetime import timedelta
from typing import Any, cast

from airflow.sdk import CronDataIntervalTimetable, CronTriggerTimetable, timezone
from airflow.sdk.definitions.timetables.assets import AssetTriggeredTimetable

from mapfold.airflow.assets import build_asset
from mapfold.common.urls import is_url
from mapfold.config.pipeline import MANUAL_SCHEDULE, Pipeline
from mapfold.config.templates import SAMPLE_DATE
from mapfold.storage.home import Home

RUN_TYPES_WITHOUT_BACKFILL = ("manual", "scheduled", "operator_triggered", "asset_triggered", "asset_materialization")


def build_schedule_arguments(pipeline: Pipeline, home: Home) -> dict[str, Any]:
    """There is no `start_date`, before which a run would succeed without running any task."""
    arguments: dict[str, Any] = {"catchup": False, "allowed_run_types": RUN_TYPES_WITHOUT_BACKFILL}
    if pipeline.schedule == MANUAL_SCHEDULE:
        return arguments | {"schedule": None}
    earliest_time = cast(Any, timezone).datetime(1900, 1, 1)  # in Airflow's default time zone
    if pipeline.upstream_dataset:
        timetable = AssetTriggeredTimetable(
            assets=build_asset(pipeline.upstream_dataset), batch_asset_events=not pipeline.is_dated
        )
        if pipeline.is_dated:
            # `catchup` replays the events of a pause. Runs are serial, so that each sees the dates of the last.
            arguments |= {"catchup": True, "start_date": earliest_time, "max_active_runs": 1}
        return arguments | {"schedule": timetable}
    if pipeline.is_dated:
        return {"catchup": False, "schedule": CronDataIntervalTimetable(pipeline.schedule, earliest_time.tzinfo)}
    # A new DAG that has nothing to read waits for its next scheduled time.
    has_inbox_files = not is_url(home.store) and bool(home.storage.list_names(home.inbox / pipeline.name))
    has_input = has_inbox_files or not pipeline.resolve_params({}, SAMPLE_DATE).reads_inbox
    return arguments | {
        "schedule": CronTriggerTimetable(pipeline.schedule, timezone="UTC", run_immediately=has_input or timedelta(0))
    }
