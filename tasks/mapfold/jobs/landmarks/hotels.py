"""The prescan, which collects all hotels so that the map can drop landmarks that are not near any."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mapfold.common.package_data import SQL_DIRECTORY
from mapfold.engine.context import Context, SideData
from mapfold.engine.duplicate_records import get_position_columns, store_duplicates
from mapfold.engine.prescan_result import PrescanResult
from mapfold.engine.steps import Prescan
from mapfold.inputs.id_types import infer_id_type
from mapfold.inputs.input_file import InputFile
from mapfold.inputs.read_records import read_records
from mapfold.inputs.records import Records
from mapfold.inputs.split_data import SplitData
from mapfold.jobs.landmarks import LandmarkParams
from mapfold.jobs.landmarks.cells import (
    Grid,
    JoinKeyIndex,
    assign_buckets,
    build_join_key_index,
    compute_join_keys,
)
from mapfold.jobs.landmarks.kept_columns import SIDE_DATA_KEY, infer_kept_types, iter_kept_columns, read_kept_columns
from mapfold.jobs.landmarks.points import (
    HOTEL,
    LANDMARK,
    can_contain_hotels,
    can_have_type,
    parse_points,
    select_by_type,
)
from mapfold.kernels.jit import Array
from mapfold.storage.parquet import read_table

HOTELS_PER_PARTITION = 125_000
"""Keeps the join's hash table within the CPU cache."""


class Hotels(NamedTuple):
    grid: Grid
    key_index: JoinKeyIndex
    lat: Array
    lon: Array


def get_side_data(files: Sequence[InputFile], params: LandmarkParams) -> SideData:
    files_by_side = {
        "hotel": [file for file in files if can_have_type(file, HOTEL)],
        "landmark": [file for file in files if can_have_type(file, LANDMARK)],
    }
    kept_types = infer_kept_types(files_by_side, params.keep_columns)
    return {
        SIDE_DATA_KEY: {side: list(map(list, types.items())) for side, types in kept_types.items()},
        "hotel_id_type": infer_id_type((file for file in files if file.role != "landmarks"), "id"),
        "landmark_id_type": infer_id_type((file for file in files if file.role != "hotels"), "id"),
    }


def scan_hotels(split: SplitData, context: Context[LandmarkParams]) -> pa.Table:
    records = (
        select_by_type(read_records(split), HOTEL)[0] if can_contain_hotels(split) else Records.create_empty(split)
    )
    records, lat, lon = parse_points(records)
    ids = records.get_ids("id", context.side_data["hotel_id_type"])
    kept_columns = read_kept_columns(records, context.side_data, "hotel")
    return pa.table({"key": ids, "lat": lat, "lon": lon, **kept_columns, **get_position_columns(records)})


def store_hotels(prescan: PrescanResult, context: Context[LandmarkParams]) -> SideData:
    """Store the side table `hotels`, whose column `hotel` is the rank of `hotel_id`."""
    grid = Grid.from_radius(context.params.radius_m, context.params.earth)
    kept_types = {column.work_name: column.data_type for column in iter_kept_columns(context.side_data, "hotel")}
    schema = pa.schema(
        {"key": context.side_data["hotel_id_type"], "lat": pa.float64(), "lon": pa.float64(), **kept_types}
    )
    hotels = prescan.select(SQL_DIRECTORY / "nearby_landmarks" / "hotels_by_id.sql", schema.empty_table())
    hotels = _drop_repeated_ids(hotels)
    store_duplicates(prescan, distinct_count=len(hotels))
    order, buckets = assign_buckets(grid, hotels["lat"].to_numpy(), hotels["lon"].to_numpy())
    bucket_order = np.argsort(buckets, kind="stable")
    order, buckets = order[bucket_order], buckets[bucket_order]
    hotels = hotels.take(order).append_column("hotel", [order.astype(np.int32)]).append_column("bucket", [buckets])
    prescan.store_side_table("hotels", hotels)
    prescan.min_partition_count = len(hotels) // HOTELS_PER_PARTITION
    return {}


def _drop_repeated_ids(hotels: pa.Table) -> pa.Table:
    """Keep the first of adjacent equal ids. For text columns, this is much faster than an aggregate in SQL."""
    is_new = np.asarray(pc.not_equal(hotels["hotel_id"][1:], hotels["hotel_id"][:-1]))
    return hotels if is_new.all() else hotels.filter(np.append(True, is_new))


def load_hotels(context: Context[LandmarkParams]) -> Hotels:
    table = read_table(context.side_tables["hotels"], ["lat", "lon", "bucket"])
    lat, lon, buckets = (column.to_numpy() for column in table.columns)
    grid = Grid.from_radius(context.params.radius_m, context.params.earth)
    return Hotels(grid, build_join_key_index(*compute_join_keys(grid, lat, lon, buckets)), lat, lon)


PRESCAN = Prescan[LandmarkParams](lambda file, params: can_have_type(file, HOTEL), scan_hotels, store_hotels)
