"""Converts a job's parameters to and from Airflow's trigger form."""

from collections.abc import Mapping
from typing import Any

from airflow.sdk import Param

from mapfold.config.pipeline import Pipeline
from mapfold.config.templates import SAMPLE_DATE, has_template
from mapfold.spec.fields import ParamField, list_param_fields


def build_form(pipeline: Pipeline) -> dict[str, Param]:
    defaults = _get_defaults(pipeline)
    return {field.name: _build_param(field, defaults[field.name]) for field in list_param_fields(pipeline.job.params)}


def parse_form(pipeline: Pipeline, conf: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """Return the parameters that `conf` sets, and the presets that it empties.

    If it has every field, as the form's does, a default counts as unset so that `classic` applies.
    """
    defaults = _get_defaults(pipeline)
    is_from_form = defaults.keys() <= conf.keys()
    raw_params = {
        name: value for name, value in conf.items() if not (is_from_form and value == defaults.get(name, ...))
    }
    for field in list_param_fields(pipeline.job.params):
        if field.json_type == "array" and isinstance(text := raw_params.get(field.name), str) and text:
            raw_params[field.name] = [line.strip() for line in text.splitlines() if line.strip()]
    cleared_names = [
        name for name, value in raw_params.items() if value in (None, "", []) and defaults.get(name) is not None
    ]
    return {name: value for name, value in raw_params.items() if name not in cleared_names}, cleared_names


def _get_defaults(pipeline: Pipeline) -> dict[str, Any]:
    """Return what the form shows. Templates and inputs, whose URLs may contain passwords, are shown as empty."""
    model, presets = pipeline.job.params, pipeline.render_presets(SAMPLE_DATE)
    hidden_names = {
        *model.INPUT_PARAMS,
        *model.TABLE_PARAMS,
        *(name for name, value in pipeline.preset_params.items() if has_template(value)),
    }
    defaults = {field.name: field.default for field in list_param_fields(model)}
    defaults |= model.parse(presets).model_dump(mode="json", include=set(presets)) | dict.fromkeys(hidden_names)
    return {name: None if value == [] else value for name, value in defaults.items()}


def _build_param(field: ParamField, default: Any) -> Param:
    """The form accepts an empty field only if it is nullable."""
    schema, is_nullable = dict[str, Any](field.bounds), field.default is None or default is None
    if field.json_type == "array":  # `--conf` may pass one value instead of a list
        schema = {"type": ["array", "string", "integer", "null"], "items": {"type": "string"}}
        schema |= {"examples": field.choices} if field.choices else {}
    elif field.choices and is_nullable:
        schema |= {"enum": [None, *field.choices], "values_display": {"null": "default"}}
    elif field.choices:
        schema |= {"type": "string", "enum": field.choices}
    elif field.json_type == "boolean" and is_nullable:  # a toggle cannot represent null
        schema = {"enum": [None, True, False], "values_display": {"null": "detect for each file"}}
    elif field.json_type not in ("size", "string"):  # these stay untyped: a text input that accepts any `--conf`
        schema["type"] = [field.json_type, "null"] if is_nullable else field.json_type
    title = field.name.replace("_", " ").capitalize()
    return Param(default, title=title, description_md=field.description, section=field.section, **schema)
