"""The charts of each job's result. Each function draws on Matplotlib axes."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mapfold.catalog.rows import iter_rows, read_unordered_rows
from mapfold.catalog.version import Version
from mapfold.jobs.matrix.steps import get_preview_stride
from mapfold.query.bitmaps import compute_density
from mapfold.report.charts import draw_density, draw_histogram, draw_rank_curve, draw_top_bars
from mapfold.storage.parquet import iter_batches

MAX_SCATTER_POINTS = 200_000

type Chart = Callable[[Version, Any], None]


def list_charts(version: Version) -> dict[str, Chart]:
    """Return the charts by name: those of the result, and then those of the stages."""
    job = version.manifest.job
    has_data = version.get_row_count("hotels" if job == "nearby_landmarks" else "result") > 0
    charts = {f"result-{index}": chart for index, chart in enumerate(JOB_CHARTS.get(job, ()) if has_data else ())}
    return charts | {"stage-seconds": draw_stage_seconds, "stage-rows": draw_file_rows}


def draw_top_keys(table: str, version: Version, axes: Any) -> None:
    rows = read_unordered_rows(version, table)
    draw_top_bars(axes, rows, rows.column_names[0], rows.column_names[1], f"The most frequent {table}")


def draw_key_ranks(table: str, version: Version, axes: Any) -> None:
    draw_rank_curve(axes, read_unordered_rows(version, table)[1].to_numpy(), f"The frequency of {table} by rank")


def draw_bitset(version: Version, axes: Any) -> None:
    origin, edges, fractions = compute_density(version, version.manifest.stats["min"], version.manifest.stats["length"])
    # Floats cannot tell close 64-bit values apart, so the axis then shows their distance from the first.
    is_offset = origin > 1000 * edges[-1]
    label = f"value - {origin:,}" if is_offset else "value"
    draw_density(axes, edges if is_offset else edges + origin, fractions, "The fraction of integers in the set", label)


def draw_bloom_filter(version: Version, axes: Any) -> None:
    _, edges, fractions = compute_density(version, 0, version.manifest.side_data["bits"])
    draw_density(axes, edges, fractions, "The fraction of bits that are set", "bit")


def draw_friends(version: Version, axes: Any) -> None:
    pair_counts = np.zeros(1, np.int64)
    for file in version.list_files():
        for batch in iter_batches(file, 1 << 20, ["count"]):
            batch_counts = np.bincount(batch["count"].to_numpy(), minlength=len(pair_counts))
            pair_counts = batch_counts + np.pad(pair_counts, (0, len(batch_counts) - len(pair_counts)))
    draw_histogram(axes, pair_counts, "Pairs by their number of common friends", "common friends", "pairs")


def draw_matrix(version: Version, axes: Any, shows_input: bool = False) -> None:
    shape, preview = version.manifest.side_data, pa.concat_tables(iter_rows(version, "preview"))
    grid = pc.list_flatten(preview["before"]).to_numpy().reshape(len(preview), -1)
    steps, values = version.manifest.params["steps"], grid[~np.isnan(grid)]
    if not shows_input:
        stride, sampled_rows = get_preview_stride(shape), []
        for rows in filter(len, iter_rows(version)):
            cells = pc.list_flatten(rows["values"]).to_numpy().reshape(len(rows), -1)
            sampled_rows.append(cells[rows["row"].to_numpy() % stride == 0, ::stride].copy())
        grid = np.concatenate(sampled_rows)
    color_range = {"vmin": values.min(), "vmax": values.max()} if len(values) else {}
    extent = (-0.5, shape["cols"] - 0.5, shape["rows"] - 0.5, -0.5)
    axes.figure.colorbar(axes.imshow(grid, extent=extent, aspect="auto", interpolation="nearest", **color_range))
    axes.set(title="Before" if shows_input else f"After {steps:,} step{'s' * (steps != 1)}", xlabel="col", ylabel="row")
    axes.locator_params(integer=True, nbins=5)


def draw_hotels(version: Version, axes: Any) -> None:
    points, hotels = (read_unordered_rows(version, table) for table in ("spots", "hotels"))
    stride = len(points) // MAX_SCATTER_POINTS + 1
    lat, lon, counts = (column.to_numpy()[::stride] for column in (points["lat"], points["lon"], hotels["landmarks"]))
    order, marker_size = np.argsort(counts), np.clip(8000 / len(counts), 1, 60)
    colors = {"c": counts[order], "cmap": "cool", "vmin": 0, "vmax": max(1, np.ceil(np.quantile(counts, 0.99)))}
    markers = axes.scatter(lon[order], lat[order], marker_size, linewidths=0, rasterized=True, **colors)
    axes.set(title="The hotels", xlabel="longitude", ylabel="latitude")
    axes.ticklabel_format(useOffset=False)
    axes.locator_params(nbins=4)
    ticks = np.unique(np.linspace(0, markers.norm.vmax, 6).round())
    axes.figure.colorbar(markers, label="landmarks within the radius", ticks=ticks)


def draw_landmark_counts(version: Version, axes: Any) -> None:
    hotel_counts = np.bincount(read_unordered_rows(version, "hotels")["landmarks"].to_numpy())
    draw_histogram(axes, hotel_counts, "Hotels by their number of landmarks", "landmarks", "hotels")


def draw_stage_seconds(version: Version, axes: Any) -> None:
    seconds = version.manifest.seconds
    axes.bar_label(axes.barh(list(seconds), list(seconds.values())), fmt="%.2f", padding=3)
    axes.invert_yaxis()
    axes.set(title="Seconds in each stage", xmargin=0.2)
    axes.locator_params(axis="x", nbins=5)


def draw_file_rows(version: Version, axes: Any) -> None:
    row_counts = [file.entry.rows or 0 for file in version.list_files()]
    file_count = len(row_counts)
    axes.bar(range(1, file_count + 1), row_counts, width=0.8 if file_count > 3 else 0.4)
    axes.set(title="Rows stored in each file", xlim=(0, file_count + 1))
    axes.set_xticks(range(1, file_count + 1, file_count // 8 + 1))
    axes.locator_params(axis="y", integer=True, nbins=4)
    axes.yaxis.set_major_formatter("{x:,.0f}")


WORD_CHARTS = partial(draw_top_keys, "words"), partial(draw_key_ranks, "words")
JOB_CHARTS: dict[str, Sequence[Chart]] = {
    **dict.fromkeys(("positional_index", "file_index", "document_index"), WORD_CHARTS),
    "urls_by_domain": [partial(draw_top_keys, "domains"), partial(draw_key_ranks, "domains")],
    "bitset": [draw_bitset],
    "bloom_filter": [draw_bloom_filter],
    "common_friends": [draw_friends],
    "neighbor_average": [partial(draw_matrix, shows_input=True), draw_matrix],
    "nearby_landmarks": [draw_hotels, draw_landmark_counts],
}
