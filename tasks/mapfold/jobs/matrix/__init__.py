"""The `neighbor_average` job: replaces each cell of a matrix with the mean of its eight neighbors."""

import re
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, model_validator

from mapfold.common.geo_extra import check_geo_module
from mapfold.spec.job import Job
from mapfold.spec.params import (
    ColumnNames,
    CommaSeparated,
    TableFormat,
    TableParams,
    define_column_option,
    define_exports_option,
    option,
)


def _normalize_shape(value: Any) -> str:
    text = "x".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    if not (match := re.fullmatch(r"\s*(\d{1,20})\s*[xX, ]\s*(\d{1,20})\s*", text)):
        raise ValueError(f"expected ROWSxCOLUMNS, as in 100x200; got {text!r}")
    return f"{int(match[1])}x{int(match[2])}"


class MatrixParams(TableParams):
    READS_SIDECARS: ClassVar[bool] = True

    layout: Literal["dense", "cells"] = option(
        "dense",
        "`dense`: a grid as text, CSV, `.npy`, GeoTIFF or ESRI ASCII. `cells`: records `row col value`, from 0.",
        "Input",
    )
    shape: Annotated[str, BeforeValidator(_normalize_shape)] | None = option(
        None,
        "For `cells`: the minimum row and column counts, as in `100x200`. Default: the extent of the cells.",
        "Input",
    )
    band: int | None = option(None, "The band of a GeoTIFF, from 1. Required if it has several.", "Input", ge=1)
    nodata: float | None = option(
        None, "The value that marks a missing cell, such as `-9999`.", "Input", allow_inf_nan=False
    )
    row_column: ColumnNames = define_column_option("row indices, for `cells`")
    col_column: ColumnNames = define_column_option("column indices, for `cells`")
    value_column: ColumnNames = define_column_option("values, for `cells`")
    steps: int = option(1, "The number of averaging iterations.", ge=0, le=10_000_000)
    edge: Literal["existing", "zero", "wrap", "reflect"] = option(
        "existing",
        "The boundary condition. `existing`: ignore out-of-bounds neighbors. `zero`: pad with zeros. "
        "`wrap`: periodic. `reflect`: repeat the edge cell.",
    )
    exports: Annotated[list[Literal[TableFormat, "npy", "grid", "geotiff", "asc"]], CommaSeparated] = (
        define_exports_option()
    )

    @model_validator(mode="after")
    def _validate_shape(self) -> Self:
        if self.shape and self.layout != "cells":
            raise ValueError(f"`shape` ({self.shape}) requires `layout` cells: a dense grid determines its own shape.")
        if "geotiff" in self.exports:
            check_geo_module("rasterio", "The format geotiff")
        return self


JOB = Job(
    name="neighbor_average",
    summary="A matrix with each cell set to the mean of its 8 neighbours.",
    details="Reads a dense grid (text, CSV, `.npy`, GeoTIFF, ESRI ASCII) or cells. "
    "Publishes the matrix, which exports as rows `(row, col, value)`, or as a grid in any of those formats.",
    params=MatrixParams,
    package=__name__,
    has_prescan=True,
)
