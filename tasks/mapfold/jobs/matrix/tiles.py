"""Positions georeferenced files in one matrix by their coordinates."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from mapfold.common.errors import BadInput
from mapfold.inputs.crs import describe_crs, is_same_crs
from mapfold.inputs.georeference import Georeference, Transform
from mapfold.inputs.input_file import InputFile
from mapfold.inputs.sidecar_paths import list_sidecar_paths

CELL_SIZE_TOLERANCE = 1e-6
"""Relative. Text headers round a size such as 1/3600."""
ALIGNMENT_TOLERANCE = 1e-3
"""In cells."""
MAX_ALIGNMENT_TOLERANCE = 0.05


class Tile(NamedTuple):
    name: str
    row: int
    col: int
    height: int
    width: int

    def contains(self, row: int, col: int) -> bool:
        return 0 <= row - self.row < self.height and 0 <= col - self.col < self.width


class Mosaic(NamedTuple):
    tiles: list[Tile]
    georeference: Georeference

    @property
    def shape(self) -> tuple[int, int]:
        return max(tile.row + tile.height for tile in self.tiles), max(tile.col + tile.width for tile in self.tiles)


def build_mosaic(files: Sequence[InputFile]) -> Mosaic | None:
    """Return None if no file has a position."""
    sidecars = {file.path: file for file in files if file.layout.format == "sidecar"}
    rasters = [file for file in files if file.layout.width]
    georeferences = {file.name: _get_georeference(file, sidecars) for file in rasters}
    transforms = {name: transform for name, (transform, _) in georeferences.items() if transform}
    if not transforms:
        return None
    first_name = next(iter(transforms))
    first, crs = transforms[first_name], georeferences[first_name].crs
    tiles = []
    for file in rasters:
        _check_compatible(file.name, georeferences[file.name], first_name, georeferences[first_name])
        row, col = _locate_tile(file.name, transforms[file.name], first_name, first)
        height = file.layout.details.get("row_count") or file.layout.details["esri_rows"]
        tiles.append(Tile(file.name, row, col, height, file.layout.width))
    top, left = min(tiles, key=lambda tile: tile.row), min(tiles, key=lambda tile: tile.col)
    # Taking each coordinate from an outermost tile keeps it free of rounding errors.
    x = transforms[left.name].c + first.b * (top.row - left.row)
    y = transforms[top.name].f + first.d * (left.col - top.col)
    tiles = [tile._replace(row=tile.row - top.row, col=tile.col - left.col) for tile in tiles]
    return Mosaic(tiles, Georeference(first._replace(c=x, f=y), crs))


def build_overlap_error(tiles: Sequence[Tile], row: int, col: int) -> BadInput:
    names = " and ".join([tile.name for tile in tiles if tile.contains(row, col)][:5])
    return BadInput(
        f"{names} overlap, and differ at row {row}, column {col} of the matrix. "
        "Merge them first, for example with gdalwarp, or run the job on each separately."
    )


def _get_georeference(file: InputFile, sidecars: dict[str, InputFile]) -> Georeference:
    """A sidecar supplies what a raster lacks. Plain grids have no sidecars."""
    if file.layout.format != "geotiff" and "esri_rows" not in file.layout.details:
        return Georeference(None, None)
    sources = [file, *(sidecars[path] for path in list_sidecar_paths(file.path) if path in sidecars)]
    transforms, crs_texts = zip(*(Georeference.from_json(source.layout.details) for source in sources), strict=True)
    transform = next(filter(None, transforms), None)
    if transform and not (all(map(math.isfinite, transform)) and transform.determinant):
        raise BadInput(f"{file.name}: its position or its cell size is zero or not finite. Correct its header.")
    return Georeference(transform, next(filter(None, crs_texts), None))


def _check_compatible(name: str, georeference: Georeference, first_name: str, first: Georeference) -> None:
    assert first.transform
    if not georeference.transform:
        raise BadInput(
            f"{name} has no position, but {first_name} has one. Omit either with `exclude`, or georeference both."
        )
    if not is_same_crs(georeference.crs, first.crs):
        raise BadInput(
            f"{name} has the CRS {describe_crs(georeference.crs)}, but {first_name} has {describe_crs(first.crs)}. "
            "Convert the tiles to one CRS, for example with gdalwarp."
        )
    cell, first_cell = ((t.a, t.b, t.d, t.e) for t in (georeference.transform, first.transform))
    if math.dist(cell, first_cell) > CELL_SIZE_TOLERANCE * math.hypot(*first_cell):
        raise BadInput(
            f"{name} has a cell size of {_format_cell(georeference.transform)}, but {first_name} has "
            f"{_format_cell(first.transform)}. Resample the tiles to one grid, for example with gdalwarp."
        )


def _locate_tile(name: str, transform: Transform, first_name: str, first: Transform) -> tuple[int, int]:
    row, col = first.locate_point(transform.c, transform.f)
    for index in (row, col):
        tolerance = min(ALIGNMENT_TOLERANCE + CELL_SIZE_TOLERANCE * abs(index), MAX_ALIGNMENT_TOLERANCE)
        if not math.isfinite(index) or abs(index - round(index)) > tolerance:
            raise BadInput(
                f"{name} is off the grid of {first_name}: it starts at row {row:z.3f}, column {col:z.3f} of that. "
                "Resample the tiles to one grid, for example with gdalwarp -tap."
            )
    return round(row), round(col)


def _format_cell(transform: Transform) -> str:
    return f"{transform.a:.9g} x {-transform.e:.9g}" + " (rotated)" * bool(transform.b or transform.d)
