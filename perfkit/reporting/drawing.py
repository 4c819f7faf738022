"""What all figures share: they are inline SVG whose text takes the page's colour."""

from __future__ import annotations

import contextlib
import html
import io
import math
import re
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import matplotlib
from matplotlib import ticker
from matplotlib.figure import Figure

from perfkit.comparison.results import COMPARED, Row
from perfkit.reporting.markup import one_line
from perfkit.units import percent

LONGEST_LABEL = 64
WIDTH = 10.0  # inches
_INK = "#010203"  # becomes currentColor
# Mid tones of the Okabe-Ito palette: they show on white and on black. Marker shapes repeat what they say.
GREY, ORANGE, BLUE = "#8a919c", "#e06c1f", "#2f8fd0"
PALETTE = [ORANGE, BLUE, "#1aa179", "#cc79a7", "#c9a400"]
MARKERS = "oD^vPX"
_STYLE = {
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color", "grid.color"), _INK),
    **dict.fromkeys(
        ("axes.spines.top", "axes.spines.right", "axes.spines.left", "text.parse_math", "legend.frameon"), False
    ),
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.alpha": 0.1,
    "ytick.major.size": 0,
    "font.size": 9.5,
    "svg.fonttype": "none",
    "svg.hashsalt": "perfkit",
}


@contextlib.contextmanager
def new_axes(height: float, width: float = WIDTH, rows: int = 1) -> Iterator[Any]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser, not matplotlib, draws the text
        yield Figure(figsize=(width, height), layout="constrained").subplots(rows, sharex=True)


def svg(axes: Any, caption: str) -> str:
    text = io.StringIO()
    axes.figure.savefig(
        text, format="svg", transparent=True, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
    )
    drawing = text.getvalue()[text.getvalue().index("<svg") :].replace(_INK, "currentColor")
    drawing = re.sub(r"font-family: [^;\"]+", "font-family: inherit", drawing)
    drawing = drawing.replace("<svg", f'<svg role="img" aria-label="{html.escape(caption)}"', 1)
    return f"<figure>{drawing}<figcaption>{html.escape(caption)}</figcaption></figure>"


def ratio_axis(axis: Any, ratios: Iterable[float], at_least: float) -> tuple[float, float]:
    """A logarithmic axis of new over old, labelled in percent. Returns its limits."""
    logs = [math.log(ratio) for ratio in ratios] + [math.log1p(at_least) * 1.3, -math.log1p(at_least) * 1.3]
    pad = max(0.08 * (max(logs) - min(logs)), 0.005)
    low, high = math.exp(min(logs) - pad), math.exp(max(logs) + pad)
    if high / low < 3:
        ticks = 1 + ticker.MaxNLocator(8, steps=[1, 2, 5, 10]).tick_values(low - 1, high - 1)
    elif high / low < 40:
        ticks = [0.02, 0.05, 0.1, 0.2, 1 / 3, 0.5, 0.75, 1, 1.5, 2, 3, 5, 10, 20, 50]
    else:
        ticks = [10.0**power for power in range(-12, 13)]
    axis.set_major_locator(ticker.FixedLocator([tick for tick in ticks if low <= tick <= high]))
    axis.set_minor_locator(ticker.NullLocator())
    axis.set_major_formatter(lambda ratio, _: re.sub(r"\.0+(?=%|$)", "", percent(ratio - 1)))
    return low, high


def labels(names: Iterable[str]) -> list[str]:
    half = LONGEST_LABEL // 2
    return [name if len(name) <= LONGEST_LABEL else f"{name[:half]}…{name[-half:]}" for name in map(one_line, names)]


def with_ratio(rows: Iterable[Row]) -> list[Row]:
    return [row for row in rows if row.verdict in COMPARED and row.change is not None and 1e-9 < 1 + row.change < 1e9]
