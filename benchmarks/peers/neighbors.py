"""`common_friends`, `neighbor_average` and `nearby_landmarks` on other tools."""

from typing import Any

from peers.tools import (
    build_duckdb_line_scan,
    create_spark_session,
    list_files,
    register_peer,
    run_duckdb_query,
    scan_polars_lines,
)

EARTH_RADIUS_M = 6_371_008.8


@register_peer("common_friends", "duckdb")
def run_common_friends_on_duckdb(input_directory: str, output_directory: str) -> None:
    run_duckdb_query(
        f"""with edges as materialized (select distinct names[1] person, unnest(names[2:]) friend from (select string_split(text, ' ') as names from {build_duckdb_line_scan(input_directory)}))
             select a.friend, b.friend, list_sort(list(person)) from edges a join edges b using (person) where a.friend < b.friend group by all order by 1, 2""",
        output_directory,
    )


@register_peer("common_friends", "polars")
def run_common_friends_on_polars(input_directory: str, output_directory: str) -> None:
    pl, lines = scan_polars_lines(f"{input_directory}/*")
    names = pl.col("text").str.split(" ")
    edges = lines.select(person=names.list.first(), a=names.list.slice(1).list.unique()).explode("a")
    pairs = edges.join(edges.rename({"a": "b"}), on="person").filter(pl.col("a") < pl.col("b"))
    pairs.group_by("a", "b").agg("person").with_columns(pl.col("person").list.sort()).sort("a", "b").sink_parquet(
        f"{output_directory}/result.parquet"
    )


@register_peer("common_friends", "spark")
def run_common_friends_on_spark(input_directory: str, output_directory: str) -> None:
    session, F = create_spark_session()
    edges = (
        session.read.text(input_directory)
        .selectExpr("split(value, ' ') names")
        .selectExpr("names[0] person", "explode(array_distinct(slice(names, 2, size(names)))) a")
    )
    pairs = edges.join(edges.withColumnRenamed("a", "b"), "person").where("a < b")
    pairs.groupBy("a", "b").agg(F.sort_array(F.collect_list("person"))).sort("a", "b").write.parquet(
        f"{output_directory}/result"
    )


@register_peer("neighbor_average", "scipy")
def run_neighbor_average_on_scipy(input_directory: str, output_directory: str, steps: int = 20) -> None:
    import numpy as np
    from scipy.ndimage import convolve

    grid, kernel = np.load(list_files(input_directory)[0]), np.array([[1.0, 1, 1], [1, 0, 1], [1, 1, 1]])
    neighbor_counts = convolve(np.ones_like(grid), kernel, mode="constant")
    for _ in range(steps):
        grid = convolve(grid, kernel, mode="constant")
        grid /= neighbor_counts
    np.save(f"{output_directory}/result.npy", grid)


@register_peer("neighbor_average", "opencv")
def run_neighbor_average_on_opencv(input_directory: str, output_directory: str, steps: int = 20) -> None:
    import cv2
    import numpy as np

    grid, kernel = np.load(list_files(input_directory)[0]), np.array([[1.0, 1, 1], [1, 0, 1], [1, 1, 1]])
    neighbor_counts, sums = (
        cv2.filter2D(np.ones_like(grid), -1, kernel, borderType=cv2.BORDER_CONSTANT),
        np.empty_like(grid),
    )
    for _ in range(steps):
        cv2.divide(cv2.filter2D(grid, -1, kernel, dst=sums, borderType=cv2.BORDER_CONSTANT), neighbor_counts, dst=grid)
    np.save(f"{output_directory}/result.npy", grid)


@register_peer("nearby_landmarks", "scipy")
def run_nearby_landmarks_on_scipy(input_directory: str, output_directory: str) -> None:
    import numpy as np
    import polars as pl
    from scipy.spatial import cKDTree

    def build_tree(points: Any) -> Any:
        lat, lon = np.radians(points["lat"].to_numpy()), np.radians(points["lon"].to_numpy())
        return cKDTree(
            np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)]),
            balanced_tree=False,
            compact_nodes=False,
        )

    def join_landmark_file(path: str) -> Any:
        landmarks = pl.read_parquet(path).filter(type="landmark")
        matches = hotel_tree.sparse_distance_matrix(
            build_tree(landmarks), 2 * np.sin(500 / EARTH_RADIUS_M), output_type="ndarray"
        )
        return pl.DataFrame(
            {
                "hotel": hotels["id"][matches["i"]],
                "landmark": landmarks["id"][matches["j"]],
                "metres": 2 * EARTH_RADIUS_M * np.arcsin(matches["v"] / 2),
            }
        )

    from concurrent.futures import ThreadPoolExecutor

    hotels = pl.scan_parquet(f"{input_directory}/*").filter(type="hotel").collect()
    hotel_tree = build_tree(hotels)
    pl.concat(ThreadPoolExecutor(2).map(join_landmark_file, list_files(input_directory)[1:])).sort(
        "hotel", "metres"
    ).write_parquet(f"{output_directory}/result.parquet")


@register_peer("nearby_landmarks", "duckdb")
def run_nearby_landmarks_on_duckdb(input_directory: str, output_directory: str) -> None:
    def build_cell_query(kind: str) -> str:
        return f"""(select id, x, y, z, floor(x / 2000)::int i, floor(y / 2000)::int j, floor(z / 2000)::int k from (select id,
                    {EARTH_RADIUS_M} * cos(radians(lat)) * cos(radians(lon)) x, {EARTH_RADIUS_M} * cos(radians(lat)) * sin(radians(lon)) y,
                    {EARTH_RADIUS_M} * sin(radians(lat)) z from '{input_directory}/*.parquet' where type = '{kind}'))"""

    run_duckdb_query(
        f"""with hotels as materialized (select id, x, y, z, floor((x + a) / 2000)::int i, floor((y + b) / 2000)::int j, floor((z + c) / 2000)::int k
               from {build_cell_query("hotel")}, (values (-1000), (1000)) s(a), (values (-1000), (1000)) t(b), (values (-1000), (1000)) u(c))
             select h.id hotel, l.id landmark, 2 * {EARTH_RADIUS_M} * asin(sqrt((h.x-l.x)*(h.x-l.x) + (h.y-l.y)*(h.y-l.y) + (h.z-l.z)*(h.z-l.z)) / 2 / {EARTH_RADIUS_M}) metres
             from {build_cell_query("landmark")} l join hotels h using (i, j, k) where metres <= 1000 order by 1, 3""",
        output_directory,
    )


@register_peer("nearby_landmarks", "sedonadb")
def run_nearby_landmarks_on_sedonadb(input_directory: str, output_directory: str) -> None:
    import sedonadb

    db, radius_ratio = sedonadb.connect(), 6_371_010 / EARTH_RADIUS_M  # SedonaDB's Earth radius is 6,371,010 m
    db.read_parquet(list_files(input_directory)).to_view("points")
    db.sql(f"""with h as (select id, ST_GeogPoint(lon, lat) g from points where type = 'hotel'),
                   l as (select id, ST_GeogPoint(lon, lat) g from points where type = 'landmark')
              select h.id hotel, l.id landmark, ST_Distance(h.g, l.g) / {radius_ratio} metres from h join l on ST_DWithin(h.g, l.g, {1000 * radius_ratio}) order by 1, 3""").to_parquet(
        f"{output_directory}/result.parquet"
    )
