"""The date templates of `mapfold.toml`, which are a subset of Airflow's."""

from typing import Any

from mapfold.common.dates import add_days
from mapfold.common.errors import BadCall

SAMPLE_DATE = "2000-01-01"
"""Stands in for the date where a template is only validated."""


def has_template(value: Any) -> bool:
    return any(map(has_template, value)) if isinstance(value, list) else isinstance(value, str) and "{{" in value


def render_templates(value: Any, date: str) -> Any:
    if not has_template(value):
        return value
    if isinstance(value, list):
        return [render_templates(item, date) for item in value]

    from jinja2 import StrictUndefined, TemplateError
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    try:
        template = ImmutableSandboxedEnvironment(undefined=StrictUndefined).from_string(value)
        return template.render(ds=date, ds_nodash=date.replace("-", ""), macros={"ds_add": add_days})
    except (TemplateError, TypeError, ValueError, ArithmeticError) as error:
        raise BadCall(f"{value!r}: {error}. A template may use ds, ds_nodash and macros.ds_add(ds, DAYS).") from None
