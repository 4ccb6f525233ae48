"""The workloads of fields.py on other tools.

Usage: python -m peers.fields WORKLOAD PEER INPUT_DIRECTORY OUTPUT_DIRECTORY
"""

import sys
from functools import partial
from itertools import pairwise

from peers.neighbors import EARTH_RADIUS_M
from peers.tools import PEERS, build_duckdb_line_scan, list_files, register_peer, run_duckdb_query

TOP = 10


def run_points_on_duckdb(input_directory: str, output_directory: str, kept_columns: tuple[str, ...]) -> None:
    def build_cell_query(side: str) -> str:
        return f"""(select *, floor(x / 2000)::int i, floor(y / 2000)::int j, floor(z / 2000)::int k from (select * exclude (lat, lon),
                    {EARTH_RADIUS_M} * cos(lat) * cos(lon) x, {EARTH_RADIUS_M} * cos(lat) * sin(lon) y, {EARTH_RADIUS_M} * sin(lat) z
                    from (select {", ".join(("id", *kept_columns))}, radians(vertex_extract(geometry, 'x')) lon, radians(vertex_extract(geometry, 'y')) lat
                    from '{input_directory}/{side}/*.parquet')))"""

    kept = "".join(f", {side}.{name} {side}_{name}" for side in "hl" for name in kept_columns)
    run_duckdb_query(
        f"""with hotels as materialized (select * exclude (i, j, k, a, b, c), floor((x + a) / 2000)::int i, floor((y + b) / 2000)::int j, floor((z + c) / 2000)::int k
               from {build_cell_query("hotels")}, (values (-1000), (1000)) s(a), (values (-1000), (1000)) t(b), (values (-1000), (1000)) u(c))
             select h.id hotel, l.id landmark, 2 * {EARTH_RADIUS_M} * asin(sqrt((h.x-l.x)*(h.x-l.x) + (h.y-l.y)*(h.y-l.y) + (h.z-l.z)*(h.z-l.z)) / 2 / {EARTH_RADIUS_M}) metres{kept}
             from {build_cell_query("landmarks")} l join hotels h using (i, j, k) where metres <= 1000 order by 1, 3""",
        output_directory,
    )


def run_points_on_sedonadb(input_directory: str, output_directory: str, kept_columns: tuple[str, ...]) -> None:
    import sedonadb

    db, radius_ratio = sedonadb.connect(), 6_371_010 / EARTH_RADIUS_M  # SedonaDB's Earth radius is 6,371,010 m
    for side in ("hotels", "landmarks"):
        db.read_parquet(list_files(f"{input_directory}/{side}")).to_view(side)
    columns = f"{', '.join(('id', *kept_columns))}, ST_GeogPoint(ST_X(geometry), ST_Y(geometry)) g"
    kept = "".join(f", {side}.{name} {side}_{name}" for side in "hl" for name in kept_columns)
    db.sql(f"""with h as (select {columns} from hotels), l as (select {columns} from landmarks)
              select h.id hotel, l.id landmark, ST_Distance(h.g, l.g) / {radius_ratio} metres{kept} from h join l on ST_DWithin(h.g, l.g, {1000 * radius_ratio}) order by 1, 3""").to_parquet(
        f"{output_directory}/result.parquet"
    )


for workload, names in {"geoparquet": (), "geoparquet_kept": ("name", "kind")}.items():
    register_peer(workload, "duckdb")(partial(run_points_on_duckdb, kept_columns=names))
    register_peer(workload, "sedonadb")(partial(run_points_on_sedonadb, kept_columns=names))


@register_peer("adamic_adar", "duckdb")
def run_adamic_adar_on_duckdb(input_directory: str, output_directory: str) -> None:
    run_duckdb_query(
        f"""with lists as materialized (select string_split(text, ' ') as names from {build_duckdb_line_scan(input_directory)}),
             people as materialized (select names[1] as name, row_number() over (order by names[1])::int id from lists),
             edges as materialized (select p.id person, f.id friend, weight from (select names[1] a, unnest(names[2:]) b, 1 / ln(greatest(len(names) - 1, 2)) weight from lists) join people p on p.name = a join people f on f.name = b),
             pairs as (select x.friend a, y.friend b, count(*) n, sum(x.weight) score from edges x join edges y using (person) where x.friend != y.friend group by all),
             best as (select a, unnest(max({{'score': score, 'b': -b, 'n': n}}, {TOP}), recursive := true) from pairs group by a)
             select p.name a, q.name b, n, score from best join people p on p.id = a join people q on q.id = -b order by p.id, score desc, q.id""",
        output_directory,
    )


@register_peer("adamic_adar", "scipy")
def run_adamic_adar_on_scipy(input_directory: str, output_directory: str, rows_per_block: int = 256) -> None:
    from concurrent.futures import ThreadPoolExecutor
    from os import process_cpu_count

    import numpy as np
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.parquet as pq
    from scipy.sparse import csr_array

    with open(list_files(input_directory)[0]) as file:
        lists = pc.split_pattern(pa.array(file.read().splitlines()), " ")
    lists = lists.take(pc.sort_indices(pc.list_element(lists, 0)))
    names, friends = pc.list_element(lists, 0), pc.list_slice(lists, 1)
    indices, offsets = pc.index_in(friends.values, names).to_numpy(), friends.offsets.to_numpy()
    weights = 1 / np.log(np.maximum(np.diff(offsets), 2))
    adjacency = csr_array((np.ones(len(indices)), indices, offsets), shape=(len(names),) * 2)
    # The imaginary part counts the common friends in the same product.
    weighted = csr_array((weights[indices] + 1j, indices, offsets), shape=adjacency.shape)
    adjacency = adjacency.astype(np.complex128)

    def rank_block(start: int) -> pa.Table:
        product = weighted[start : start + rows_per_block] @ adjacency
        scores, rows = product.data.real.copy(), np.repeat(np.arange(product.shape[0]), np.diff(product.indptr))
        scores[product.indices == rows + start] = 0
        bounds = product.indptr.tolist()
        top = np.concatenate(
            [low + scores[low:high].argpartition(max(high - low - TOP, 0))[-TOP:] for low, high in pairwise(bounds)]
        )
        top = top[scores[top] > 0]
        top = top[np.lexsort((-scores[top], rows[top]))]
        return pa.table(
            {
                "a": names.take(rows[top] + start),
                "b": names.take(product.indices[top]),
                "n": product.data.imag[top].astype(np.int64),
                "score": scores[top],
            }
        )

    with ThreadPoolExecutor(process_cpu_count()) as pool:
        pq.write_table(
            pa.concat_tables(pool.map(rank_block, range(0, len(names), rows_per_block))),
            f"{output_directory}/result.parquet",
        )


@register_peer("geotiff", "opencv")
def run_geotiff_on_opencv(input_directory: str, output_directory: str, steps: int = 20) -> None:
    import cv2
    import numpy as np
    import rasterio

    with rasterio.open(list_files(input_directory)[0], num_threads="all_cpus") as file:
        grid, profile = file.read(1, out_dtype="float64"), file.profile
    kernel = np.array([[1.0, 1, 1], [1, 0, 1], [1, 1, 1]])
    neighbor_counts, sums = (
        cv2.filter2D(np.ones_like(grid), -1, kernel, borderType=cv2.BORDER_CONSTANT),
        np.empty_like(grid),
    )
    for _ in range(steps):
        cv2.divide(cv2.filter2D(grid, -1, kernel, dst=sums, borderType=cv2.BORDER_CONSTANT), neighbor_counts, dst=grid)
    # The type and the compression of mapfold's export.
    profile.update(dtype="float64", compress="deflate", zlevel=1, predictor=3, num_threads="all_cpus")
    with rasterio.open(f"{output_directory}/result.tif", "w", **profile) as file:
        file.write(grid[None])


if __name__ == "__main__":
    workload, peer_name, input_directory, output_directory = sys.argv[1:]
    PEERS[workload, peer_name](input_directory, output_directory)
