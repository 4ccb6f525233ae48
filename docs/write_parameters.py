"""Print docs/parameters.md, generated from the jobs' parameter models."""

from collections.abc import Iterable

from mapfold.config.registry import JOBS
from mapfold.spec.fields import ParamField, list_param_fields
from mapfold.spec.params import Params, TableParams

PAGE_HEADER = """# Parameters

`some_param` in `--conf`, the trigger form, `mapfold.toml` and Python is `--some-param` on the command line, where a
boolean is a flag. An unknown name is an error everywhere. `make docs` writes this page from the models."""


def render_section(title: str, fields: Iterable[ParamField]) -> str:
    rows = ["| Name | Values | Default | Meaning |", "|---|---|---|---|"]
    for field in fields:
        values = ", ".join(f"`{choice}`" for choice in field.choices) or field.json_type.replace(
            "array", "one or a list"
        )
        default = "" if field.default is None or field.default == [] else f"`{str(field.default).lower()}`"
        rows.append(f"| `{field.name}` | {values} | {default} | {field.description} |")
    return f"## {title}\n\n" + "\n".join(rows)


def list_added_fields(model: type[Params], base: type[Params]) -> list[ParamField]:
    return [field for field in list_param_fields(model) if field not in list_param_fields(base)]


def render_page() -> str:
    common_sections = [
        render_section("Every job", list_param_fields(Params)),
        render_section("Every job that reads tables", list_added_fields(TableParams, Params)),
    ]
    job_sections = [
        render_section(f"`{name}`", list_added_fields(job.params, TableParams)) for name, job in JOBS.items()
    ]
    return "\n\n".join([PAGE_HEADER, *common_sections, *job_sections])


if __name__ == "__main__":
    print(render_page())
