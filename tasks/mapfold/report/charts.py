"""The kinds of chart that several jobs share. Each draws on Matplotlib axes."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

BAR_COUNT = 15
MAX_LABEL_LENGTH = 22


def draw_top_bars(axes: Any, rows: pa.Table, label_column: str, value_column: str, title: str) -> None:
    sort_keys = [(value_column, "descending"), (label_column, "ascending")]
    top_rows = rows.take(pc.select_k_unstable(rows, BAR_COUNT, sort_keys))
    labels = [
        "".join(filter(str.isprintable, text[:MAX_LABEL_LENGTH])) + "…" * (len(text) > MAX_LABEL_LENGTH)
        for text in top_rows[label_column].to_pylist()
    ]
    axes.barh(range(len(top_rows)), top_rows[value_column].to_numpy(), tick_label=labels)
    axes.invert_yaxis()
    axes.set_title(title)
    axes.locator_params(axis="x", integer=True, nbins=3)
    axes.xaxis.set_major_formatter("{x:,.0f}")


def draw_rank_curve(axes: Any, counts: NDArray[Any], title: str) -> None:
    ranks = np.unique(np.geomspace(1, len(counts), 400).round().astype(np.int64))
    axes.loglog(ranks, np.sort(counts)[::-1][ranks - 1], marker="." if len(ranks) < 50 else "")
    axes.set(title=title, xlabel="rank", ylim=(0.8, None))
    _format_log_axis(axes.xaxis, len(counts))
    _format_log_axis(axes.yaxis, counts.max())


def draw_density(axes: Any, edges: NDArray[Any], fractions: NDArray[Any], title: str, x_label: str) -> None:
    axes.stairs(100 * fractions, edges, fill=True)
    axes.set(title=title, xlabel=x_label, ylabel="%", xmargin=0)
    axes.xaxis.set_major_formatter("{x:,.0f}" if edges[-1] < 1e10 else "{x:.4g}")
    axes.locator_params(axis="x", nbins=5 if edges[-1] < 1e6 else 3)


def draw_histogram(axes: Any, counts: NDArray[Any], title: str, x_label: str, y_label: str) -> None:
    """Draw `counts[n]`, the frequency of the value n."""
    values = np.flatnonzero(counts)
    axes.vlines(values, 0.5, counts[values], linewidth=np.clip(180 / len(counts), 1, 30))
    axes.set(title=title, xlabel=x_label, ylabel=y_label, yscale="log", xlim=(0, len(counts)), ylim=(0.5, None))
    axes.locator_params(axis="x", integer=True, nbins=6)
    _format_log_axis(axes.yaxis, counts.max())


def _format_log_axis(axis: Any, max_value: int) -> None:
    """Label the ticks with plain integers instead of powers."""
    axis.set_major_formatter("{x:,.0f}")
    axis.set_minor_formatter(lambda value, position: f"{value:.0f}" if max_value < 10 and value >= 1 else "")
