"""A pipeline: a job with a schedule, parameters, checks and a retention."""

import os
from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mapfold.common.errors import BadCall
from mapfold.common.urls import is_url
from mapfold.config.templates import has_template, render_templates
from mapfold.spec.job import Job
from mapfold.spec.params import DATASET_NAME_PATTERN, DATASET_PREFIX, Params
from mapfold.spec.policy import Checks, Retention

DEFAULT_SCHEDULE = "@daily"
MANUAL_SCHEDULE = "manual"
PRESET_ALIASES = {"@quarterly": "0 0 1 */3 *", "@annually": "@yearly", "@midnight": "@daily"}
"""The presets that only one of Airflow and croniter has."""


@dataclass(frozen=True)
class Pipeline:
    name: str
    job: Job
    schedule: str = DEFAULT_SCHEDULE
    preset_params: Mapping[str, Any] = field(default_factory=dict)
    """As written: values may be templates, and paths relative to `base_directory`."""
    checks: Checks = field(default_factory=Checks)
    retention: Retention = field(default_factory=Retention)
    base_directory: Path = Path()
    tags: Set[str] = frozenset()
    task_options: Mapping[str, Any] = field(default_factory=dict)
    """Airflow's `default_args`."""

    @property
    def dataset(self) -> str:
        return str(self.preset_params.get("dataset", self.name))

    @property
    def is_dated(self) -> bool:
        return any(map(has_template, self.preset_params.values()))

    @property
    def upstream_dataset(self) -> str | None:
        return self.schedule.removeprefix(DATASET_PREFIX) if self.schedule.startswith(DATASET_PREFIX) else None

    def separate_date(self, raw_params: Mapping[str, Any]) -> tuple[dict[str, Any], Any]:
        """Return the job's parameters and the run's `date`. A user's job may have a parameter of that name."""
        job_params = dict(raw_params)
        return job_params, None if "date" in self.job.params.model_fields else job_params.pop("date", None)

    def render_presets(self, date: str | None) -> dict[str, Any]:
        """Return the presets with their templates rendered and their paths absolute."""
        if self.is_dated and date is None:
            raise BadCall(f"The pipeline {self.name} is dated. Set `date`, as in 2026-08-20 or 2026-08-01..2026-08-20.")
        presets, model = (
            {name: render_templates(value, date or "") for name, value in self.preset_params.items()},
            self.job.params,
        )
        params, root_params = model.parse(presets), () if model.is_redefined("root") else ("root",)
        for role, locations in params.get_inputs().items():
            presets[role] = [resolve_location(location, self.base_directory) for location in locations]
        for name in presets.keys() & {*model.SIDE_FILE_PARAMS, *root_params}:
            presets[name] = resolve_location(getattr(params, name), self.base_directory)
        return presets

    def resolve_params(
        self, raw_params: Mapping[str, Any], date: str | None = None, cleared_names: Set[str] = frozenset()
    ) -> Params:
        """Override the presets, except `cleared_names`. Any input among `raw_params` replaces all preset inputs."""
        overrides = {name: value for name, value in raw_params.items() if value is not None and value != []}
        input_names = set(self.job.params.INPUT_PARAMS)
        dropped_names = cleared_names | (input_names if overrides.keys() & input_names else set())
        presets = {name: value for name, value in self.render_presets(date).items() if name not in dropped_names}
        return self.job.params.parse({"dataset": self.name} | presets | overrides)


def resolve_location(location: str, base_directory: Path) -> str:
    if location.startswith(DATASET_PREFIX) or is_url(location):
        return location
    return os.path.join(base_directory, os.path.expanduser(location))


def parse_schedule(schedule: str) -> str:
    from croniter import CroniterError, croniter

    upstream_name, schedule = schedule.removeprefix(DATASET_PREFIX), PRESET_ALIASES.get(schedule, schedule)
    if schedule == MANUAL_SCHEDULE or (
        schedule.startswith(DATASET_PREFIX) and DATASET_NAME_PATTERN.fullmatch(upstream_name)
    ):
        return schedule
    if not croniter.is_valid(schedule):
        raise BadCall(
            f"schedule: {schedule!r} is not a cron expression, a preset such as @hourly, dataset:NAME or manual."
        )
    try:
        croniter(schedule).get_next()
    except CroniterError:
        raise BadCall(f"schedule: {schedule!r} matches no date, so the pipeline would never run.") from None
    return schedule
