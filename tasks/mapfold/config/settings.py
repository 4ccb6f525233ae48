"""Loads and validates `mapfold.toml`."""

import difflib
import os
import tomllib
from collections.abc import Mapping, Set
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, ValidationError

from mapfold.common.errors import BadCall
from mapfold.common.urls import is_url
from mapfold.config.pipeline import DEFAULT_SCHEDULE, MANUAL_SCHEDULE, Pipeline, parse_schedule, resolve_location
from mapfold.config.registry import JOBS, get_job, load_job_file
from mapfold.config.templates import SAMPLE_DATE, has_template
from mapfold.engine.request import RunRequest
from mapfold.inputs.path_policy import PathPolicy
from mapfold.jobs.sql_job import define_sql_pipeline
from mapfold.spec.job import Job
from mapfold.spec.params import DATASET_NAME_PATTERN, DATASET_PREFIX, CommaSeparated, Locations, Size
from mapfold.spec.policy import DEFAULT_CACHE_SIZE, Checks, Policy, Retention, StrictModel
from mapfold.storage.home import Home

FILE_ERROR_KEY = ""
"""The key in `Settings.errors` of an error outside any pipeline."""


class _PipelineSection(StrictModel):
    job: str | None = None
    sql: str | None = None
    sources: dict[str, Locations] = Field(default_factory=dict)
    key: Annotated[list[str], CommaSeparated] = Field(default_factory=list)
    schedule: str = DEFAULT_SCHEDULE
    input: Locations = Field(default_factory=list)
    params: dict[str, Any] = Field(default_factory=dict)
    checks: Checks = Field(default_factory=Checks)
    retention: Retention = Field(default_factory=Retention)
    tags: list[str] = Field(default_factory=list)
    owner: str | None = None
    retries: int | None = Field(None, ge=0)
    pool: str | None = None


class _SettingsFile(StrictModel):
    cache_size: Size = DEFAULT_CACHE_SIZE
    input_roots: Locations = Field(default_factory=list)
    pipelines: dict[str, Any] = Field(default_factory=dict)


class Settings:
    """An error in one pipeline leaves the others usable."""

    def __init__(self, home: Home) -> None:
        self.home, self.path = home, home.root / "mapfold.toml"
        self.pipelines = {name: Pipeline(name, job) for name, job in JOBS.items()}
        self.errors: dict[str, str] = {}
        """Error messages by pipeline name."""
        self._has_syntax_error = False
        self._file = self._read_file()
        for name, section in self._file.pipelines.items():
            try:
                self.pipelines[name] = self._parse_pipeline(name, section)
            except ValidationError as error:
                self.errors[name] = self._format_validation_error(error, f"pipelines.{name}.")
            except BadCall as error:
                self.errors[name] = f"{self.path}: pipelines.{name}.{error}"
        for name, pipeline in self.pipelines.items():
            if pipeline.upstream_dataset and (cause := self._find_follower_error(pipeline, pipeline.upstream_dataset)):
                self.errors[name] = f"{self.path}: pipelines.{name}.{cause}"

    def get_pipeline(self, reference: str | Job) -> Pipeline:
        """Return a pipeline by its name, or for a user's job by the job or its file."""
        self._raise_if_invalid(reference if isinstance(reference, str) else reference.name)
        if isinstance(reference, str) and reference in self.pipelines:
            return self.pipelines[reference]
        if isinstance(reference, str) and not reference.endswith(".py"):
            raise BadCall(f"There is no job or pipeline {reference!r}. The names are {', '.join(self.pipelines)}.")
        job = load_job_file(Path(reference)) if isinstance(reference, str) else reference
        configured = self.pipelines.get(job.name)
        return configured if configured and configured.job is job else Pipeline(job.name, job)

    def get_policy(self, dataset: str) -> Policy:
        """Return the checks and the retention of `dataset`, which apply to any run that publishes to it."""
        sections = self._file.pipelines
        publishers = [name for name, section in sections.items() if _get_dataset_name(name, section) == dataset]
        self._raise_if_invalid(*publishers)
        owners = [name for name in publishers if sections[name].keys() & {"checks", "retention"}]
        if len(owners) > 1:
            raise BadCall(
                f"{self.path}: {' and '.join(owners)} both set `checks` or `retention` for {dataset}. Remove one."
            )
        if not owners:
            return Policy(cache_size=self._file.cache_size)
        owner = self.pipelines[owners[0]]
        return Policy(cache_size=self._file.cache_size, checks=owner.checks, retention=owner.retention)

    def create_request(
        self,
        pipeline: Pipeline,
        raw_params: Mapping[str, Any],
        date: str | None = None,
        path_policy: PathPolicy | None = None,
        cleared_names: Set[str] = frozenset(),
    ) -> RunRequest:
        params, inbox = pipeline.resolve_params(raw_params, date, cleared_names), self.home.inbox / pipeline.name
        if missing_names := [name for name in params.TABLE_PARAMS if not getattr(params, name)]:
            raise BadCall(f"`{missing_names[0]}` is required: a file, a directory, a glob or dataset:NAME.")
        policy = self.get_policy(params.dataset or pipeline.dataset)
        return RunRequest(pipeline.job, params, self.home, inbox, policy, path_policy or PathPolicy(), get_job, date)

    def get_schedule(self, name: str) -> str:
        """Return the schedule of a pipeline that may have an error elsewhere."""
        section = self._file.pipelines.get(name)
        try:
            return (
                parse_schedule(str(section.get("schedule", DEFAULT_SCHEDULE)))
                if isinstance(section, dict)
                else DEFAULT_SCHEDULE
            )
        except BadCall:
            return MANUAL_SCHEDULE

    def list_input_roots(self, date: str | None = None) -> list[str]:
        """Return the paths and the globs that a triggered run for `date` may read."""
        roots = [str(self.home.inbox), *(resolve_location(root, self.home.root) for root in self._file.input_roots)]
        roots += filter(None, os.environ.get("MAPFOLD_INPUT_ROOTS", "").splitlines())
        for pipeline in (pipeline for pipeline in self.pipelines.values() if date or not pipeline.is_dated):
            model, presets = pipeline.job.params, pipeline.render_presets(date)
            for name in (*model.INPUT_PARAMS, *model.TABLE_PARAMS, *model.SIDE_FILE_PARAMS):
                value = presets.get(name, [])
                roots += [value] if isinstance(value, str) else value
        return [root for root in roots if not root.startswith(DATASET_PREFIX)]

    def _raise_if_invalid(self, *pipeline_names: str) -> None:
        for name in [FILE_ERROR_KEY] if self._has_syntax_error else pipeline_names:
            if name in self.errors:
                raise BadCall(self.errors[name])

    def _read_file(self) -> _SettingsFile:
        try:
            content = tomllib.loads(self.path.read_text(encoding="utf-8-sig"))
        except FileNotFoundError:
            return _SettingsFile()
        except (tomllib.TOMLDecodeError, UnicodeError) as error:
            self.errors[FILE_ERROR_KEY], self._has_syntax_error = f"{self.path}: {error}", True
            return _SettingsFile()
        try:
            return _SettingsFile.model_validate(content)
        except ValidationError as error:
            self.errors[FILE_ERROR_KEY] = self._format_validation_error(error, "")
            invalid_keys = {details["loc"][0] for details in error.errors()}
            return _SettingsFile.model_validate({key: content[key] for key in content.keys() - invalid_keys})

    def _parse_pipeline(self, name: str, content: Any) -> Pipeline:
        if not DATASET_NAME_PATTERN.fullmatch(name):
            raise BadCall(" is not a valid pipeline name: use letters, digits, _ and -.")
        section = _PipelineSection.model_validate(content)
        presets = section.params | section.sources | ({"input": section.input} if section.input else {})
        if has_template(presets.get("dataset")):
            raise BadCall("params.dataset: this cannot be a template. The dates of a pipeline are one dataset.")
        task_options = section.model_dump(include={"owner", "retries", "pool"}, exclude_none=True)
        job, schedule = self._load_job(name, section), parse_schedule(section.schedule)
        pipeline = Pipeline(
            name,
            job,
            schedule,
            presets,
            section.checks,
            section.retention,
            self.home.root,
            set(section.tags),
            task_options,
        )
        try:
            pipeline.render_presets(SAMPLE_DATE)
        except BadCall as error:
            raise BadCall(f"params: {error}") from None
        return pipeline

    def _load_job(self, name: str, section: _PipelineSection) -> Job:
        job_name = section.job or name
        if section.sql:
            if section.job or section.input or name in JOBS:
                raise BadCall("sql: a SQL pipeline has `sources`, and neither `job`, `input` nor the name of a job.")
            return define_sql_pipeline(
                name,
                self.home.root / os.path.expanduser(section.sql),
                list(section.sources),
                section.key,
                section.params,
            )
        if section.sources or section.key:
            raise BadCall("sql: this is required with `sources` and `key`.")
        if job_name not in JOBS and not job_name.endswith(".py"):
            raise BadCall(f"job: {job_name!r} is neither a job's .py file nor one of {', '.join(JOBS)}.")
        if name in JOBS and job_name != name:
            raise BadCall(f"job: a pipeline that is named after a job must run that job; got {job_name!r}.")
        return JOBS.get(job_name) or load_job_file(self.home.root / os.path.expanduser(job_name))

    def _find_follower_error(self, pipeline: Pipeline, upstream: str) -> str | None:
        if pipeline.resolve_params({}, SAMPLE_DATE).reads_inbox:
            return f'input: a pipeline that follows a dataset needs one, such as "{DATASET_PREFIX}{upstream}".'
        names = [*JOBS, *(_get_dataset_name(name, section) for name, section in self._file.pipelines.items())]
        # On S3, a dataset that another DAG publishes cannot be looked up without that DAG's connection.
        matches = difflib.get_close_matches(upstream, map(str, names), n=1, cutoff=0.8)
        is_possible = not matches if is_url(self.home.store) else (self.home.datasets / upstream).exists()
        if upstream in names or is_possible:
            return None
        return f"schedule: no pipeline or DAG has published {upstream!r}." + "".join(
            f" Did you mean {name!r}?" for name in matches
        )

    def _format_validation_error(self, error: ValidationError, key_prefix: str) -> str:
        messages = {"extra_forbidden": "there is no such key", "model_type": "this must be a table"}
        return "\n".join(
            f"{self.path}: {key_prefix}{'.'.join(map(str, details['loc']))}: "
            + messages.get(details["type"], details["msg"])
            for details in error.errors()
        )


def _get_dataset_name(pipeline_name: str, section: Any) -> Any:
    """Return the dataset of a pipeline's section, which may be invalid."""
    params = section.get("params") if isinstance(section, dict) else None
    return params.get("dataset", pipeline_name) if isinstance(params, dict) else pipeline_name
