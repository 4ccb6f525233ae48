"""A flat description of each parameter, for the trigger form, the command-line options and the reference page."""

from dataclasses import dataclass
from typing import Any

from mapfold.spec.params import Params

SECTIONS = ("Input", "Job", "Tables", "Output", "Resources")


@dataclass(frozen=True)
class ParamField:
    name: str
    section: str
    description: str
    default: Any
    json_type: str
    """A JSON Schema type, or `size`."""
    choices: list[str]
    """The allowed values of the parameter or of its items. Empty if they are unrestricted."""
    bounds: dict[str, float]


def list_param_fields(model: type[Params]) -> list[ParamField]:
    """Return the fields of `model` in display order."""
    fields = []
    for name, schema in model.model_json_schema()["properties"].items():
        constraints = schema.get("anyOf", [schema])[0]
        fields.append(
            ParamField(
                name=name,
                section=schema.get("section", "Job"),
                description=schema.get("description", ""),
                default=schema.get("default"),
                json_type="size" if constraints.get("format") == "size" else constraints["type"],
                choices=constraints.get("items", constraints).get("enum", []),
                bounds={bound: constraints[bound] for bound in ("minimum", "maximum") if bound in constraints},
            )
        )
    return sorted(fields, key=lambda field: (SECTIONS.index(field.section), field.name == "classic"))
