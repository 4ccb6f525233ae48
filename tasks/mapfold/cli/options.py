"""Builds command-line options from a job's parameters."""

import click

from mapfold.spec.fields import ParamField, list_param_fields
from mapfold.spec.params import Params

CLICK_TYPES = {"integer": click.INT, "number": click.FLOAT}


def build_options(model: type[Params]) -> list[click.Parameter]:
    return [_build_option(field) for field in list_param_fields(model)]


def _build_option(field: ParamField) -> click.Option:
    """Return an option whose default is None (unset), because the model applies the defaults and validates."""
    flag = "--" + field.name.replace("_", "-")
    help_text = field.description.replace("`", "")
    if field.json_type == "boolean":
        return click.Option([f"{flag}/--no-{flag[2:]}"], is_flag=True, default=None, help=help_text)
    if field.default not in (None, []):
        help_text += f"  [default: {field.default}]"
    metavar = f"[{'|'.join(field.choices)}]" if field.choices else "SIZE" if field.json_type == "size" else None
    return click.Option(
        [flag],
        type=CLICK_TYPES.get(field.json_type, click.STRING),
        multiple=field.json_type == "array",
        metavar=metavar,
        help=help_text,
    )
