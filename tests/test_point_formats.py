"""Points in GeoJSON, GeoParquet, GeoPackage, WKT and WKB; `keep_columns`; and the GeoJSON export."""

import datetime
import gzip
import json
import math
import shutil
import struct
import subprocess
import sys
from decimal import Decimal
from pathlib import Path
from random import Random

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pyogrio
import pyproj
import pytest

import mapfold
import oracles
from helpers import SMALL_SPLITS, export_bytes, to_rows, write_file

HOTELS = "id,name,lat,lon\nh,Inn,31.2,121.5\n"
LANDMARKS = [("tower", "Tower", 121.5, 31.205), ("far", "Far Hill", 116.0, 40.0), ("gate", None, 121.508, 31.2)]
EXPECTED_ROWS = [
    ("h", key, pytest.approx(oracles.compute_great_circle_distance(31.2, 121.5, lat, lon), abs=1e-3), "Inn", name)
    for key, name, lon, lat in LANDMARKS[::2]
]
LINE_WKB = struct.pack("<BII4d", 1, 2, 2, 0, 0, 1, 1)


def project_to_mercator(lon, lat):
    return 6378137 * math.radians(lon), 6378137 * math.asinh(math.tan(math.radians(lat)))


def to_wkb(x, y):
    return struct.pack("<BIdd", 1, 1, x, y)


def build_table(rows, encode=to_wkb):
    return pa.Table.from_pylist([{"id": key, "name": name, "geometry": encode(x, y)} for key, name, x, y in rows])


def build_feature(x, y, **properties):
    return {"type": "Feature", "properties": properties, "geometry": {"type": "Point", "coordinates": [x, y]}}


def format_collection(features, **members):
    return json.dumps({"type": "FeatureCollection", "features": features, **members}, indent=1, sort_keys=True)


def write_geojson(rows, crs):
    features = [build_feature(x, y, id=key, name=name) for key, name, x, y in rows]
    members = {"crs": {"type": "name", "properties": {"name": crs}}} if crs else {}
    return write_file("l.json", "\ufeff" + format_collection(features, **members))


def write_geojson_sequence(rows, crs):
    members = {"crs": {"type": "name", "properties": {"name": crs}}} if crs else {}
    lines = (json.dumps(build_feature(x, y, name=name) | {"id": key} | members) for key, name, x, y in rows)
    return write_file("l.jsonl.gz", gzip.compress("".join(f"\x1e{line}\n" for line in lines).encode()))


def write_geoparquet_table(table, **column):
    geo = {"version": "1.1.0", "primary_column": "geometry", "columns": {"geometry": {"encoding": "WKB", **column}}}
    pq.write_table(table.replace_schema_metadata({"geo": json.dumps(geo)}), "l.parquet", row_group_size=2)
    return "l.parquet"


def write_geoparquet(rows, crs, encode=to_wkb, **column):
    table = build_table(rows, encode)
    return write_geoparquet_table(table, **column, **({"crs": pyproj.CRS(crs).to_json_dict()} if crs else {}))


def write_big_endian_3d(rows, crs):
    return write_geoparquet(rows, crs, lambda x, y: struct.pack(">BIddd", 0, 1001, x, y, 12))


def write_geoarrow_points(rows, crs):
    return write_geoparquet(rows, crs, lambda x, y: {"x": x, "y": y}, encoding="point")


def write_parquet_geometry(rows, crs):
    with duckdb.connect() as connection:
        connection.register("points", build_table(rows))
        crs_json = pyproj.CRS(crs or "OGC:CRS84").to_json().replace("'", "''")
        connection.sql(
            f"COPY (SELECT id, name, st_setcrs(st_geomfromwkb(geometry), '{crs_json}') AS location FROM points) "
            "TO 'l.parquet' (geoparquet_version 'NONE')"
        )
    return "l.parquet"


def write_geopackage(rows, crs, layer="sights"):
    options = {"geometry_name": "geometry", "geometry_type": "Point", "crs": crs or "EPSG:4326"}
    pyogrio.write_arrow(build_table(rows), "l.gpkg", layer=layer, **options)
    return "l.gpkg"


def format_ewkt(x, y, crs):
    return f"{crs.replace('EPSG:', 'SRID=') + ';' if crs else ''}POINT ({x} {y})"


def write_wkt(rows, crs):
    lines = (f"{key},{format_ewkt(x, y, crs)},{name or ''}\n" for key, name, x, y in rows)
    return write_file("l.csv", "id,Position,NAME\n" + "".join(lines))


def write_json_wkt(rows, crs):
    records = ({"id": key, "at": format_ewkt(x, y, crs)} | ({"name": name} if name else {}) for key, name, x, y in rows)
    return write_file("l.jsonl", "\n".join(map(json.dumps, records)))


def write_hex_ewkb(rows, crs):
    srid = int((crs or "EPSG:4326")[5:])
    lines = (
        f"{key}\t{name or r'\N'}\t{struct.pack('<BIIdd', 1, 0x20000001, srid, x, y).hex()}\n"
        for key, name, x, y in rows
    )
    return write_file("l.tsv", "id\tname\tgeom\n" + "".join(lines))


def run_join(landmarks, **params):
    return mapfold.run("nearby_landmarks", hotels=write_file("h.csv", HOTELS), landmarks=landmarks, **params)


@pytest.mark.parametrize("crs", [None, "EPSG:4326", "EPSG:3857"])
@pytest.mark.parametrize(
    "write",
    [
        *(write_geojson, write_geojson_sequence, write_geopackage, write_wkt, write_json_wkt, write_hex_ewkb),
        *(write_geoparquet, write_big_endian_3d, write_geoarrow_points, write_parquet_geometry),
    ],
)
def test_formats_give_the_same_pairs_in_any_crs(write, crs):
    rows = [(*row[:2], *(project_to_mercator(*row[2:]) if crs == "EPSG:3857" else row[2:])) for row in LANDMARKS]
    path = write(rows, crs)
    for split_size in (None, 40):
        table = run_join(path, keep_columns="name", split_size=split_size, force=True).table()
        assert table.column_names == ["hotel_id", "landmark_id", "distance_m", "hotel_name", "landmark_name"]
        assert to_rows(table) == EXPECTED_ROWS


@pytest.mark.parametrize("value", [to_wkb(121.5, 31.2), "POINT(121.5 31.2)"])
def test_geometry_column_is_found_by_its_values(value):
    path = write_file("l.parquet", {"id": ["m"], "note": ["point"], "location": [value]})
    assert to_rows(run_join(path, keep_columns="location").table()) == [
        ("h", "m", 0, value if isinstance(value, str) else value.hex())
    ]


def test_version_without_endpoints_refuses_geojson(home):
    shutil.copytree(Path(__file__).with_name("stored") / "format-1", home / "datasets")
    with pytest.raises(mapfold.BadCall, match="Run the job again"):
        mapfold.open("nearby_landmarks").export("pairs.geojson")


def test_converted_file_is_reused_and_converted_again_as_needed():
    path = write_geojson(LANDMARKS, None)
    assert run_join(path).label == run_join(path).label == "nearby_landmarks@1"
    published = mapfold.run("nearby_landmarks", hotels=write_file("h.csv", "id,lat,lon\ng,40,116\n"), landmarks=path)
    assert to_rows(published.table()) == [("g", "far", 0)]
    assert "GeoJSON in WGS 84; id from id, geometry from geometry; unused: name" in repr(published)


@pytest.mark.parametrize(
    ("features", "expected"),
    [
        ('"id": 7, "properties": null', [7, 7]),
        ('"id": 0, "properties": {"id": "a"}', ["a", "a"]),
        ('"properties": {"id": 1.10}', ["1.10", "1.10"]),
        ('"properties": {"id": 18446744073709551615}', ["18446744073709551615"] * 2),
        ('"properties": {"name": "Cafe"}', ["Cafe", "Cafe"]),
        ('"properties": {"id": null, "name": "Cafe"}', ["Cafe", "Cafe"]),
        ('"properties": {}', [1, 2]),
    ],
)
def test_geojson_ids_stay_as_typed(features, expected):
    line = f'{{"type": "Feature", {features}, "geometry": {{"type": "Point", "coordinates": [121.5, 31.2, 5]}}}}\n'
    assert run_join(write_file("l.geojsonl", line * 2)).table()["landmark_id"].to_pylist() == expected


def test_one_input_has_both_types_and_empty_layers():
    features = [build_feature(1, 2, id=key, type=kind) for key, kind in (("h", "hotel"), ("m", "landmark"))]
    write_file("in/a.geojson", format_collection(features))
    write_file("in/b.geojson", format_collection([]))
    write_file("in/c.txt", "landmark,n,SRID=4326;POINT(1 2)\n")
    write_file("in/d.csv", "type,id,wkt\n")
    assert to_rows(mapfold.run("nearby_landmarks", "in").table()) == [("h", "m", 0), ("h", "n", 0)]


def test_other_geometries_are_bad_records():
    point = build_feature(121.5, 31.2, id="ok")
    geometries = [None, {"type": "MultiPoint", "coordinates": [[1, 2]]}, {"type": "Point", "coordinates": []}]
    write_file("in/a.geojson", format_collection([point, *(point | {"geometry": value} for value in geometries)]))
    write_file(
        "in/b.csv", 'id,wkt\nok,point z (121.5 31.2 9)\na,"LINESTRING (0 0, 1 1)"\nb,POINT EMPTY\nc,POINT (1\nd,\n'
    )
    curve = struct.pack("<BII6d", 1, 8, 3, 0, 0, 1, 1, 2, 0)
    values = [to_wkb(121.5, 31.2), LINE_WKB, None, to_wkb(math.nan, math.nan), b"\1\1", curve]
    write_file("in/c.parquet", {"id": ["ok"] * len(values), "geometry": values})
    with pytest.raises(mapfold.BadInput, match=r"a\.geojson:2: the geometry is not a point"):
        run_join("in")
    published = run_join("in", max_rejects=12)
    assert published.table()["landmark_id"].to_pylist() == ["ok"] * 3
    assert published.table("rejects")["line"].to_pylist() == [2, 3, 4, 3, 4, 5, 6, 2, 3, 4, 5, 6]


def test_undeclared_crs_needs_the_parameter():
    rows = [(*row[:2], *project_to_mercator(*row[2:])) for row in LANDMARKS]
    for path in (
        write_wkt(rows, None),
        write_geoparquet_table(build_table(rows), crs=None),
        write_geojson(rows, "EPSG:1"),
    ):
        with pytest.raises(mapfold.BadInput, match="`crs`"):
            run_join(path)
        assert to_rows(run_join(path, crs="EPSG:3857", keep_columns=["name"]).table()) == EXPECTED_ROWS
    with pytest.raises(mapfold.BadCall, match="`crs` must be"):
        run_join("l.csv", crs="mercator")


def test_geopackage_layer_is_selected():
    write_geopackage([("h", "Inn", 121.5, 31.2)], None, "inns")
    path = write_geopackage(LANDMARKS, None)
    with pytest.raises(mapfold.BadInput, match=r"inns, sights\. Set `layer`"):
        run_join(path)
    published = mapfold.run(
        "nearby_landmarks", hotels=path, landmarks=path, layer=["inns", "sights"], keep_columns="name"
    )
    assert to_rows(published.table()) == EXPECTED_ROWS


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("write", [write_geojson, write_geopackage, write_geoparquet])
def test_truncated_file_is_refused_by_name(write):
    path = Path(write(LANDMARKS * 300, None))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 4 // 5])
    with pytest.raises(mapfold.BadInput, match=rf"{path.name}: .*incomplete"):
        run_join(path, max_rejects=1000)


@pytest.mark.parametrize("nearest", [None, 1])
def test_kept_columns_keep_their_types_and_nulls(nearest):
    values = {
        "stars": 4,
        "Open Now": True,
        "price": Decimal("1.50"),
        "since": datetime.date(2020, 1, 2),
        "seen": datetime.datetime(2020, 1, 2, tzinfo=datetime.UTC),
    }
    columns = {name: [value] for name, value in values.items()}
    write_file("in/0.parquet", {"id": ["a"], "lat": [31.2], "lon": [121.5], "tags": [["x", "y"]], **columns})
    write_file("in/kind=park/1.parquet", {"id": ["b"], "lat": [31.201], "lon": [121.5], "stars": [2.5]})
    published = run_join("in", keep_columns=["id,name,lat", *values, "tags", "kind"], nearest=nearest)
    rows = published.table().drop_columns("distance_m").to_pylist()
    hotel = {"hotel_id": "h", "hotel_name": "Inn", "hotel_lat": "31.2"}
    first = {"id": "a", "lat": 31.2, **values, "tags": '["x", "y"]', "kind": None}
    second = dict.fromkeys(first) | {"id": "b", "lat": 31.201, "stars": 2.5, "kind": "park"}
    expected = [hotel | {f"landmark_{name}": value for name, value in row.items()} for row in (first, second)]
    assert rows == expected[:nearest]
    assert published.lookup("h").to_pylist() == published.table().to_pylist()
    with pytest.raises(mapfold.BadCall, match="'nmae' of `keep_columns`"):
        run_join("in", keep_columns="nmae")


@pytest.mark.parametrize("options", [{}, SMALL_SPLITS | {"nearest": 2}, {"counts_only": True}])
def test_geojson_export_joins_each_pair_to_its_coordinates(options):
    random = Random(1)
    points = {f'"{index}é': [random.uniform(10, 10.3), random.uniform(50, 50.3)] for index in range(600)}
    features = [build_feature(*point, id=key, note="a\nb") for key, point in points.items()]
    path = write_file("p.geojson", format_collection(features))
    published = mapfold.run("nearby_landmarks", hotels=path, landmarks=path, keep_columns="note", **options)
    exported, rows = json.loads(export_bytes(published, "geojson"))["features"], published.table().to_pylist()
    assert [feature["properties"] for feature in exported] == rows
    lines = [[points[row["hotel_id"]], points[row["landmark_id"]]] for row in rows]
    assert [feature["geometry"] for feature in exported] == [
        {"type": "LineString", "coordinates": line} for line in lines
    ]
    published.export("pairs.geojson")
    assert pyogrio.read_info("pairs.geojson")["features"] == len(rows)
    assert len(rows) > 600 or "counts_only" in options


@pytest.mark.parametrize("write", [write_geojson, write_geopackage, write_geoparquet, write_wkt])
def test_missing_extra_is_one_line(write):
    script = (
        "import sys; sys.modules.update(dict.fromkeys(['ijson', 'pyogrio', 'rasterio', 'shapely']));"
        "from mapfold.cli.main import main; main()"
    )
    arguments = [
        "run",
        "nearby_landmarks",
        "--hotels",
        write_file("h.csv", HOTELS),
        "--landmarks",
        write(LANDMARKS, None),
    ]
    process = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)
    assert process.returncode > 0
    assert "mapfold[geo]" in process.stderr
    assert len(process.stderr.splitlines()) == 1
