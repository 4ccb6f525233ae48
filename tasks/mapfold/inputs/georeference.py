"""The position of a raster's cells."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self


class Transform(NamedTuple):
    """The top left corner of the cell `row, col` is at `x = a * col + b * row + c`, `y = d * col + e * row + f`."""

    a: float
    b: float
    c: float
    d: float
    e: float
    f: float

    @property
    def determinant(self) -> float:
        return self.a * self.e - self.b * self.d

    def locate_point(self, x: float, y: float) -> tuple[float, float]:
        """Return the fractional row and column."""
        dx, dy = x - self.c, y - self.f
        return (self.a * dy - self.d * dx) / self.determinant, (self.e * dx - self.b * dy) / self.determinant


class Georeference(NamedTuple):
    transform: Transform | None
    crs: str | None

    @classmethod
    def from_json(cls, values: Mapping[str, Any]) -> Self:
        """Read a layout's details or a version's side data, in which both keys are optional."""
        return cls(Transform(*values["transform"]) if values.get("transform") else None, values.get("crs"))

    def to_json(self) -> dict[str, Any]:
        values = {"transform": self.transform and list(self.transform), "crs": self.crs}
        return {name: value for name, value in values.items() if value}
