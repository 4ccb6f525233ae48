"""The `nearby_landmarks` job: the landmarks within a radius of each hotel."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import field_validator, model_validator

from mapfold.spec.job import Job
from mapfold.spec.params import (
    ColumnNames,
    CommaSeparated,
    Locations,
    TableFormat,
    TableParams,
    define_column_option,
    define_exports_option,
    define_max_pairs_option,
    option,
)


class LandmarkParams(TableParams):
    INPUT_PARAMS: ClassVar[tuple[str, ...]] = ("input", "hotels", "landmarks")

    hotels: Locations = option([], "With `landmarks`, instead of `input`: files of `id latitude longitude`.", "Input")
    landmarks: Locations = option([], "With `hotels`, instead of `input`.", "Input")
    type_column: ColumnNames = define_column_option("types")
    id_column: ColumnNames = define_column_option("ids")
    lat_column: ColumnNames = define_column_option("latitudes")
    lon_column: ColumnNames = define_column_option("longitudes")
    geometry_column: ColumnNames = define_column_option("points as WKT or WKB, in place of latitudes and longitudes")
    crs: str | None = option(
        None, "The CRS of geometries whose file declares none, such as `EPSG:3857`. Default: WGS 84.", "Input"
    )
    layer: ColumnNames = option(
        [],
        "A GeoPackage's layer. Of two in one file, the first has the hotels. Default: its only layer of points.",
        "Input",
    )
    keep_columns: ColumnNames = option(
        [], "Columns to carry into `result`, as `hotel_NAME` and `landmark_NAME`, from each side that has them."
    )
    radius_m: float = option(1000, "The maximum distance, in metres.", ge=0, le=20_100_000)
    earth: Literal["sphere", "wgs84"] = option("sphere", "A sphere of radius 6,371,008.8 m, or the WGS-84 ellipsoid.")
    nearest: int | None = option(None, "Keep only each hotel's K nearest landmarks.", ge=1, le=100_000)
    counts_only: bool = option(False, "Write only the counts in the table `hotels`; `result` is empty.")
    max_pairs: int = define_max_pairs_option()
    exports: Annotated[list[Literal[TableFormat, "hadoop", "geojson"]], CommaSeparated] = define_exports_option()

    @field_validator("keep_columns")
    @classmethod
    def _split_keep_columns(cls, values: list[str]) -> list[str]:
        return list(dict.fromkeys(name.strip() for value in values for name in value.split(",") if name.strip()))

    @model_validator(mode="after")
    def _validate_inputs(self) -> Self:
        if bool(self.hotels) != bool(self.landmarks) or (self.input and self.hotels):
            raise ValueError("Set either `input`, or both `hotels` and `landmarks`.")
        return self


JOB = Job(
    name="nearby_landmarks",
    summary="The landmarks within 1 km of each hotel.",
    details="Reads lines `type id latitude longitude` or tables, the type being `hotel` or `landmark`; "
    "or points in GeoJSON, GeoParquet, GeoPackage, WKT or WKB. "
    "Publishes `result(hotel_id, landmark_id, distance_m)` and `hotels(hotel_id, landmarks)`.",
    params=LandmarkParams,
    package=__name__,
    has_prescan=True,
)
