"""Print tasks/mapfold/typed_run.pyi, generated from the jobs' parameter models."""

from collections.abc import Iterable

from mapfold.config.registry import JOBS
from mapfold.spec.fields import ParamField, list_param_fields
from mapfold.spec.params import Params

HEADER = """# The signatures of `mapfold.run`, for editors and type checkers. `make docs` generates this file.
import datetime
import os
from collections.abc import Sequence
from typing import Any, Literal, TypedDict, Unpack, overload

from mapfold.published import Published
from mapfold.spec.job import Job

type _Item = str | int | os.PathLike[str]
"""
SCALAR_TYPES = {"string": "_Item", "integer": "int", "number": "float", "boolean": "bool", "size": "str | int"}
UNTYPED_NAMES = {"hotels", "landmarks", "shape"}
"""These also take tables or tuples."""


def render_type(field: ParamField) -> str:
    if field.name in UNTYPED_NAMES:
        return "Any"
    item_type = f"Literal[{', '.join(map(repr, field.choices))}]" if field.choices else "_Item"
    if field.json_type == "array":
        return f"{item_type} | Sequence[{item_type}] | None"
    return f"{item_type if field.choices else SCALAR_TYPES[field.json_type]} | None"


def render_class(name: str, base: str, attributes: Iterable[tuple[str, str]]) -> str:
    return f"class {name}({base}, total=False):\n" + "".join(f"    {key}: {value}\n" for key, value in attributes)


def render_overload(job_type: str, options: str) -> str:
    return f"@overload\ndef run(job: {job_type}, input: Any = None, **params: {options}) -> Published: ...\n"


def render_stub() -> str:
    common_fields = [field for field in list_param_fields(Params) if field.name not in ("input", "exports")]
    common = {field.name: render_type(field) for field in common_fields} | {"date": "str | datetime.date | None"}
    classes, overloads = [render_class("_Options", "TypedDict", common.items())], []
    pipeline_types: dict[str, str] = {}
    for name, job in JOBS.items():
        fields = [field for field in list_param_fields(job.params) if field.name not in ("input", *common)]
        class_name = f"_{name.title().replace('_', '')}Options"
        classes.append(render_class(class_name, "_Options", ((field.name, render_type(field)) for field in fields)))
        overloads.append(render_overload(f"Literal[{name!r}]", f"Unpack[{class_name}]"))
        for field in fields:
            pipeline_types[field.name] = (
                "Any"
                if pipeline_types.get(field.name, render_type(field)) != render_type(field)
                else render_type(field)
            )
    classes.append(render_class("_PipelineOptions", "_Options", pipeline_types.items()))
    overloads += [render_overload("str", "Unpack[_PipelineOptions]"), render_overload("Job", "Any")]
    return "\n".join([HEADER, *classes, "".join(overloads)])


if __name__ == "__main__":
    print(render_stub())
