"""Reads the files that GIS programs write beside a raster. They have no records; the layout has their content."""

from collections.abc import Iterator
from xml.etree import ElementTree

import numpy as np

from mapfold.common.errors import BadInput
from mapfold.inputs.georeference import Georeference, Transform
from mapfold.inputs.head import Head
from mapfold.inputs.input_file import InputFile
from mapfold.inputs.layout import Layout
from mapfold.inputs.sidecar_paths import WORLD_FILE_SUFFIXES
from mapfold.inputs.streams import RangeReader
from mapfold.kernels.jit import Array

SUFFIXES = (".prj", *WORLD_FILE_SUFFIXES, ".aux.xml", ".tif.xml", ".ovr")


def detect_layout(head: Head) -> InputFile:
    file, name = head.file, head.file.name.lower()
    georeference = Georeference(None, None)
    if not name.endswith((".ovr", ".tif.xml")):  # overviews and descriptions do not affect the cells
        try:
            georeference = _parse_georeference(name, RangeReader(file, 0, file.status.size).readall())
        except (ValueError, ElementTree.ParseError) as error:
            raise BadInput(
                f"{file.name}: this sidecar is invalid ({error}). Correct it, or omit it with `exclude`."
            ) from None
    details = {"description": "a raster's sidecar", **georeference.to_json()}
    return file._replace(layout=Layout("sidecar", details=details))


def divide_file(file: InputFile, split_size: int) -> Iterator[tuple[int, int, int, int, int]]:
    yield 0, file.status.size, 0, 0, 0


def iter_batches(file: InputFile, rows: range, split_size: int) -> Iterator[Array]:
    yield np.zeros((0, 0))


def _parse_georeference(name: str, content: bytes) -> Georeference:
    if name.endswith(".prj"):
        return Georeference(None, content.decode("utf-8-sig", "replace").strip() or None)
    if name.endswith(WORLD_FILE_SUFFIXES):
        a, d, b, e, center_x, center_y = map(float, content.split())
        return Georeference(Transform(a, b, center_x - (a + b) / 2, d, e, center_y - (d + e) / 2), None)
    root, transform = ElementTree.fromstring(content), None
    if coefficients := root.findtext("GeoTransform"):
        c, a, b, f, d, e = map(float, coefficients.split(","))
        transform = Transform(a, b, c, d, e, f)
    return Georeference(transform, root.findtext("SRS") or None)
