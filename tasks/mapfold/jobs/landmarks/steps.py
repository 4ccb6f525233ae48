"""The steps of `nearby_landmarks`. The map keeps the landmarks in cells near a hotel, and the reduce joins by cell."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mapfold.catalog.version import Version
from mapfold.common.errors import BadInput
from mapfold.common.package_data import SQL_DIRECTORY
from mapfold.engine.context import Context
from mapfold.engine.duplicate_records import find_duplicates
from mapfold.engine.partition import Partition
from mapfold.engine.shuffle_query import ShuffleQuery
from mapfold.engine.staged_version import StagedVersion
from mapfold.engine.steps import MapTotals, Steps
from mapfold.formats.exports import Exporter, JobFormat
from mapfold.formats.hadoop import build_hadoop_format
from mapfold.inputs.read_records import read_records
from mapfold.inputs.split_data import SplitData
from mapfold.jobs.landmarks import LandmarkParams
from mapfold.jobs.landmarks.cells import filter_landmarks, match_cells
from mapfold.jobs.landmarks.geojson_export import ENDPOINTS_TABLE, export_geojson
from mapfold.jobs.landmarks.hotels import PRESCAN, Hotels, get_side_data, load_hotels
from mapfold.jobs.landmarks.join import PartitionJoin, compute_chunk_row_count
from mapfold.jobs.landmarks.kept_columns import iter_kept_columns, read_kept_columns
from mapfold.jobs.landmarks.layouts import get_detectors
from mapfold.jobs.landmarks.points import HOTEL, LANDMARK, UNKNOWN, parse_points, select_by_type
from mapfold.kernels.jit import Array
from mapfold.spec.params import BUCKET_COUNT
from mapfold.spec.table import Table

JOB_SQL_DIRECTORY = SQL_DIRECTORY / "nearby_landmarks"
SHUFFLES = {
    "hotels": ShuffleQuery(JOB_SQL_DIRECTORY / "sorted_hotels.sql"),
    "landmarks": ShuffleQuery(JOB_SQL_DIRECTORY / "landmarks_by_cell.sql"),
}
PAIRS_PER_PARTITION = 4_000_000
MAX_PARTITIONS_FOR_DENSITY = 64
LANDMARK_SAMPLE_SIZE = 2048
COMPARISONS_PER_PAIR = 16
"""The number of distance comparisons that count as one pair toward `max_pairs`, because they cost much less."""


def get_tables(context: Context[LandmarkParams]) -> dict[str, Table]:
    hotel_id, landmark_id = context.side_data["hotel_id_type"], context.side_data["landmark_id_type"]
    kept_types = {
        column.result_name: column.data_type
        for side in ("hotel", "landmark")
        for column in iter_kept_columns(context.side_data, side)
    }
    result_schema = pa.schema(
        {"hotel_id": hotel_id, "landmark_id": landmark_id, "distance_m": pa.float64(), **kept_types}
    )
    point_schema = pa.schema({"hotel_id": hotel_id, "lat": pa.float64(), "lon": pa.float64()})
    return {
        "result": Table(
            result_schema, key=["hotel_id"], incompressible_columns=["distance_m"], nullable_columns=list(kept_types)
        ),
        "hotels": Table(pa.schema({"hotel_id": hotel_id, "landmarks": pa.int64()}), key=["hotel_id"]),
        "spots": Table(point_schema, key=["hotel_id"]),
        ENDPOINTS_TABLE: Table(point_schema, key=["hotel_id"], incompressible_columns=["lat", "lon"]),
    }


def map_landmarks(split: SplitData, context: Context[LandmarkParams]) -> dict[str, pa.Table]:
    unknown_records, hotel_records, landmark_records = select_by_type(read_records(split), UNKNOWN, HOTEL, LANDMARK)
    unknown_records.reject(
        np.ones(len(unknown_records), np.bool_), "the type is none of hotel, landmark, 酒店 and 地标"
    )
    hotel_points = parse_points(hotel_records)
    hotel_points.reject(find_duplicates(hotel_points.records, context), "an earlier hotel has this id")
    records, lat, lon = parse_points(landmark_records)
    split.counters.update(landmarks=len(records))

    hotels = context.get_shared(load_hotels)
    row_indices, cells = filter_landmarks(hotels.grid, hotels.key_index, lat, lon)
    split.counters["pairs_expected"] += _estimate_pair_count(hotels, cells, lat[row_indices], lon[row_indices])
    check_map_counters(split.counters, context)
    cell_indices, slot_indices = _find_all_matches(hotels, cells)
    join_keys = hotels.key_index.slots[slot_indices, 0]
    buckets = (join_keys % BUCKET_COUNT).astype(np.uint16)
    order = np.argsort(buckets, kind="stable")
    row_indices = row_indices[cell_indices[order]]
    records = records[row_indices]
    columns = {
        "bucket": buckets[order],
        "join_key": join_keys[order],
        "landmark_id": records.get_ids("id", context.side_data["landmark_id_type"]),
        "lat": lat[row_indices],
        "lon": lon[row_indices],
        **read_kept_columns(records, context.side_data, "landmark"),
    }
    return {"landmarks": pa.table(columns)}


def _find_all_matches(hotels: Hotels, cells: Array) -> tuple[Array, Array]:
    cell_indices, slot_indices, match_count = match_cells(hotels.key_index, cells, capacity=2 * len(cells))
    if match_count > len(cell_indices):
        cell_indices, slot_indices, _ = match_cells(hotels.key_index, cells, capacity=match_count)
    return cell_indices, slot_indices


def _estimate_pair_count(hotels: Hotels, cells: Array, lat: Array, lon: Array) -> int:
    """Extrapolate from a sample of the landmarks, each compared with one sampled hotel per join key."""
    stride = len(cells) // LANDMARK_SAMPLE_SIZE + 1
    sample_indices, slot_indices = _find_all_matches(hotels, cells[::stride].copy())
    landmark_indices = sample_indices * stride
    hotel_counts, hotel_indices = np.divmod(hotels.key_index.slots[slot_indices, 1], 1 << 32)
    lat1, lon1, lat2, lon2 = np.radians(
        [lat[landmark_indices], lon[landmark_indices], hotels.lat[hotel_indices], hotels.lon[hotel_indices]]
    )
    haversine = np.sin((lat2 - lat1) / 2) ** 2 + np.cos(lat1) * np.cos(lat2) * np.sin((lon2 - lon1) / 2) ** 2
    pair_count = hotel_counts[4 * haversine <= hotels.grid.chord**2].sum()
    return stride * int(max(pair_count, hotel_counts.sum() // COMPARISONS_PER_PAIR))


def check_map_counters(counters: Counter[str], context: Context[LandmarkParams]) -> None:
    if counters["pairs_expected"] > context.params.max_pairs:
        raise BadInput(
            f"An estimated {counters['pairs_expected']:,} pairs or more are within `radius_m` "
            f"({context.params.radius_m:g} m), and `max_pairs` is {context.params.max_pairs:,}. Check the input for "
            "placeholder coordinates such as 0,0, decrease `radius_m`, or increase `max_pairs`."
        )


def get_min_partition_count(totals: MapTotals, context: Context[LandmarkParams]) -> int:
    """Most partitions should fit in memory even if they are uneven, and a dense city needs several."""
    return 1 + max(
        int(1.25 * totals.row_counts["landmarks"]) // compute_chunk_row_count(totals.memory_per_worker, context.params),
        min(totals.counters["pairs_expected"] // PAIRS_PER_PARTITION, MAX_PARTITIONS_FOR_DENSITY - 1),
    )


def reduce_pairs(partition: Partition, context: Context[LandmarkParams]) -> Iterator[tuple[str, pa.Table]]:
    hotels = partition.read_shuffled("hotels").combine_chunks()
    join, ids = PartitionJoin(hotels, context.params), hotels["hotel_id"]
    for pairs in join.iter_pairs(partition):
        hotel_indices = pairs["hotel_index"]
        columns = {"hotel_id": ids.take(hotel_indices), **{name: pairs[name] for name in ("landmark_id", "distance_m")}}
        for column in iter_kept_columns(context.side_data, "hotel"):
            columns[column.result_name] = hotels[column.work_name].take(hotel_indices).cast(column.data_type)
        for column in iter_kept_columns(context.side_data, "landmark"):
            columns[column.result_name] = pairs[column.work_name].cast(column.data_type)
        yield "result", pa.table(columns)
        yield ENDPOINTS_TABLE, pa.table({"hotel_id": columns["hotel_id"], "lat": pairs["lat"], "lon": pairs["lon"]})
    partition.counters.update(pairs=int(join.counts.sum()), hotels_with_none=int((join.counts == 0).sum()))
    yield "hotels", pa.table({"hotel_id": ids, "landmarks": join.counts})
    yield "spots", hotels


def summarize_run(counters: Counter[str], staged: StagedVersion, context: Context[LandmarkParams]) -> dict[str, Any]:
    stats = {name: counters[name] for name in ("landmarks", "pairs", "hotels_with_none")}
    return {"hotels": staged.get_row_count("hotels")} | stats


def _format_hadoop_item(rows: pa.Table, version: Version) -> list[pa.Array | str]:
    return [rows["landmark_id"], ":", pc.round(rows["distance_m"], round_mode="half_up").cast(pa.int64()), ";"]


STEPS = Steps(
    get_detectors=get_detectors,
    get_side_data=get_side_data,
    prescan=PRESCAN,
    map=map_landmarks,
    check_map_counters=check_map_counters,
    get_shuffles=lambda context: SHUFFLES,
    get_min_partition_count=get_min_partition_count,
    reduce=reduce_pairs,
    get_tables=get_tables,
    summarize=summarize_run,
    exporter=Exporter(
        {
            "hadoop": build_hadoop_format("hotel_id", _format_hadoop_item),
            "geojson": JobFormat(".geojson", export_geojson),
        }
    ),
    reduce_size_factor=1 / 32,
)
