"""Renders a chart as SVG that follows the page's light or dark theme."""

import io
import threading
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib
from matplotlib.figure import Figure

FIGURE_SIZE = 4.6, 3.4
"""In inches. One chart is legible on a phone, and two fit side by side on a desktop."""

PLACEHOLDER_COLOR = "#010101"
THEME_STYLE = "<style>svg{color:#1e293b}@media(prefers-color-scheme:dark){svg{color:#e2e8f0}}</style>"
CHART_STYLE: Any = {
    **dict.fromkeys(
        ("text.color", "axes.edgecolor", "axes.labelcolor", "xtick.color", "ytick.color"), PLACEHOLDER_COLOR
    ),
    "axes.prop_cycle": "cycler(color=['#3b82f6'])",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 10.5,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "sans-serif"],
    "font.size": 9.5,
    "svg.fonttype": "none",  # the browser's fonts cover Chinese
    "text.parse_math": False,
    "axes.formatter.use_mathtext": False,
}

_MATPLOTLIB_LOCK = threading.Lock()  # its settings are global


def render_svg(draw_chart: Callable[[Any], None]) -> bytes:
    svg = io.StringIO()
    with _MATPLOTLIB_LOCK, matplotlib.rc_context(CHART_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=FIGURE_SIZE, layout="constrained")
        draw_chart(axes := figure.subplots())
        figure.suptitle(axes.get_title(), x=0.01, ha="left", size="large")
        axes.set_title("")
        metadata = dict.fromkeys(("Date", "Creator", "Type", "Format"))
        figure.savefig(svg, format="svg", dpi=150, transparent=True, metadata=metadata)
    return (
        svg.getvalue()
        .replace(f": {PLACEHOLDER_COLOR}", ": currentColor")
        .replace("</svg>", f"{THEME_STYLE}</svg>")
        .encode()
    )
