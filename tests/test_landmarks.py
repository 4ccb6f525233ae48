from collections import Counter
from itertools import groupby
from random import Random

import pyproj
import pytest

import mapfold
import oracles
from helpers import compute_rows, export_bytes, run_job, to_rows, write_file


def compute_geodesic_distance(lat1, lon1, lat2, lon2, ellipsoid=pyproj.Geod(ellps="WGS84")):  # noqa: B008
    return ellipsoid.inv(lon1, lat1, lon2, lat2)[2]


def generate_points(random, radius):
    """Return clusters of points, about `radius` metres wide, at the poles, on the antimeridian and at mid-latitude."""
    spread, points = min(radius / 60_000, 60), [(90.0, 0.0), (0.0, 180.0), (0.0, -180.0)]
    for lat, lon, lon_spread in (
        (90, 0, 180),
        (-90, 0, 180),
        (0, 180, spread),
        (75, 180, 4 * spread),
        (-33, 18, spread),
    ):
        for _ in range(22):
            jittered_lat = lat + random.uniform(-spread, spread)
            points.append(
                (
                    jittered_lat if abs(jittered_lat) <= 90 else 2 * lat - jittered_lat,
                    (lon + random.uniform(-lon_spread, lon_spread) + 180) % 360 - 180,
                )
            )
    return [(f"{index:03}", *point) for index, point in enumerate(points)]


def format_points(points):
    return "".join(f"{name} {lat!r} {lon!r}\n" for name, lat, lon in points)


@pytest.mark.parametrize("radius", [2, 1000, 400_000, 15_000_000])
@pytest.mark.parametrize(
    ("earth", "compute_distance"),
    [("sphere", oracles.compute_great_circle_distance), ("wgs84", compute_geodesic_distance)],
)
def test_polar_and_antimeridian_points_match_brute_force(radius, earth, compute_distance):
    random = Random(radius)
    hotels, landmarks = generate_points(random, radius), generate_points(random, radius)
    input_files = {
        "hotels": write_file("h.txt", format_points(hotels)),
        "landmarks": write_file("l.txt", format_points(landmarks)),
    }
    published = mapfold.run(
        "nearby_landmarks", **input_files, radius_m=radius, earth=earth, split_size="2KB", partitions=2
    )
    actual, expected = (
        to_rows(published.table()),
        oracles.find_nearby_landmarks(hotels, landmarks, radius, compute_distance),
    )
    assert {row[:2]: row[2] for row in actual} == pytest.approx({row[:2]: row[2] for row in expected}, abs=1e-5)
    assert len(actual) == len(expected) > 100
    assert actual == sorted(actual, key=lambda row: (row[0], row[2]))


def test_dense_cluster_spans_partitions_and_options_match_oracle(monkeypatch):
    monkeypatch.setattr("mapfold.jobs.landmarks.steps.PAIRS_PER_PARTITION", 8000)
    random = Random(0)
    hotels, landmarks = (
        [(f"{n:04}", random.gauss(48, 0.004), random.gauss(2, 0.004)) for n in range(count)] for count in (1500, 20)
    )
    input_files = {
        "hotels": write_file("h.txt", format_points([*hotels, ("far", 0, 0)])),
        "landmarks": write_file("l.txt", format_points(landmarks)),
    }
    expected = oracles.find_nearby_landmarks(hotels, landmarks)
    counts = Counter(hotel for hotel, *_ in expected)
    nearest = [row[:2] for index, row in enumerate(expected) if index < 2 or expected[index - 2][0] != row[0]]
    for options, expected_pairs in (
        ({}, [row[:2] for row in expected]),
        ({"nearest": 2}, nearest),
        ({"counts_only": True}, []),
    ):
        published = mapfold.run("nearby_landmarks", **input_files, **options)
        assert [row[:2] for row in to_rows(published.table())] == expected_pairs
        assert to_rows(published.table("hotels")) == [(name, counts[name]) for name, *_ in [*hotels, ("far",)]]
        assert len(published.manifest["tables"]["hotels"]["files"]) > 1


def test_parquet_keeps_integer_ids_and_reports_rejected_rows():
    table = {
        "Type": ["hotel", "LANDMARK", None, "landmark"],
        "id": [10, 7, 8, 9],
        "lng": [0.0, 0.001, 0, None],
        "lat": [0, 0, 0, 0],
    }
    published = run_job("nearby_landmarks", table, "p.parquet", max_rejects=2, split_size=1)
    assert export_bytes(published, "hadoop") == b"10\t7:111;\n"
    assert published.lookup(10)["landmark_id"].to_pylist() == [7]
    assert published.table("rejects")["line"].to_pylist() == [3, 4]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("hotel 1 0 1", "an earlier hotel has this id"),
        ("landmark 2 121.5 31.2", "swapped"),
        ("landmark 2 0 181", "out of range"),
        ("landmark 2 nan 0", "not a number"),
        ("museum 2 0 0", "the type is none of"),
        ("landmark 2 0", "not 4 fields"),
    ],
)
def test_bad_record_error_names_line_and_cause(line, message):
    with pytest.raises(mapfold.BadInput, match=f"in.txt:3: .*{message}"):
        run_job("nearby_landmarks", f"hotel 1 0 0\nlandmark a 0 0\n{line}", split_size=12)
    assert compute_rows("nearby_landmarks", f"hotel 1 0 0\nlandmark a 0 0\n{line}", max_rejects=1) == [("1", "a", 0)]


def test_max_pairs_is_checked_before_join():
    text = "".join(f"{kind} {n} 0 0\n" for kind in ("hotel", "landmark") for n in range(300))
    with pytest.raises(mapfold.BadInput, match=r"90,000 pairs.*max_pairs"):
        run_job("nearby_landmarks", text, max_pairs=89_999, split_size="1KB")
    assert len(compute_rows("nearby_landmarks", text, max_pairs=90_000)) == 90_000


def test_diff_matches_duplicate_landmark_ids_one_to_one():
    old, new = (
        run_job("nearby_landmarks", f"hotel h {lat} 0\nlandmark x 0 0.001\nlandmark x 0 0.002") for lat in (0, 0.001)
    )
    assert old.diff(new)["change"].to_pylist() == ["changed"] * 2


@pytest.mark.parametrize("chunk_row_count", [7, 1000])
@pytest.mark.parametrize("options", [{}, {"nearest": 3}, {"counts_only": True}])
def test_ties_and_landmark_chunks_match_oracle(monkeypatch, chunk_row_count, options):
    monkeypatch.setattr("mapfold.jobs.landmarks.join.MEMORY_PER_LANDMARK", (256 << 20) // chunk_row_count)
    monkeypatch.setattr("mapfold.jobs.landmarks.join.COMPARISONS_PER_BATCH", 50)
    random = Random(1)
    positions = [(random.gauss(48, 0.006), random.gauss(2, 0.006)) for _ in range(25)]
    hotels = [(f"{index:02}", *position) for index, position in enumerate(positions[:20])]
    landmarks = [(f"{index:02}", *random.choice(positions)) for index in random.sample(range(90), 90)]
    published = mapfold.run(
        "nearby_landmarks",
        hotels=write_file("h.txt", format_points(hotels)),
        landmarks=write_file("l.txt", format_points(landmarks)),
        memory="256MB",
        workers=1,
        **options,
    )
    pairs = sorted(oracles.find_nearby_landmarks(hotels, landmarks), key=lambda row: (row[0], row[2], row[1]))
    limit = 0 if "counts_only" in options else options.get("nearest")
    expected = [row[:2] for _, rows in groupby(pairs, lambda row: row[0]) for row in list(rows)[:limit]]
    assert [row[:2] for row in to_rows(published.table())] == expected
    assert dict(to_rows(published.table("hotels"))) == Counter(hotel for hotel, *_ in pairs)
