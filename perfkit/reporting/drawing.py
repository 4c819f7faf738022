"""What all plots share: the theme, axes of ratios, labels, and colours."""

from __future__ import annotations

import io
import math
import re
import warnings
from collections.abc import Iterable
from typing import Any

import matplotlib
import pandas as pd
import seaborn as sns
from matplotlib import pyplot, ticker

from perfkit.case import EAGER, Namer
from perfkit.errors import PerfkitError
from perfkit.reporting.columns import cases_of
from perfkit.reporting.markup import one_line
from perfkit.reporting.page import EMPTY, INK, PAPER, inline_figure
from perfkit.units import percent

LONGEST_LABEL = 64
WIDTH = 10.0  # inches
_TICKS_IN_A_DECADE = ((300, (1, 2, 5)), (10_000, (1, 3)), (math.inf, (1,)))  # for an axis of up to this span
# Mid tones of the Okabe-Ito palette: they show on white and on black. Marker shapes repeat what they say.
GREY, ORANGE, BLUE, GREEN, PINK, YELLOW = "#8a919c", "#e06c1f", "#2f8fd0", "#1aa179", "#cc79a7", "#c9a400"
PALETTE = [ORANGE, BLUE, GREEN, PINK, YELLOW]
MARKERS = "oD^vPX"
VERDICT_COLOURS = {
    **dict.fromkeys(("regression", "broke"), ORANGE),
    **dict.fromkeys(("improvement", "fixed"), BLUE),
    **dict.fromkeys(("inconclusive", "incomparable", "removed"), YELLOW),
    **dict.fromkeys(("unchanged", "added", "still_failing"), GREY),
}
THEME = {
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color", "grid.color"), INK),
    **dict.fromkeys(("axes.spines.top", "axes.spines.right", "axes.spines.left"), False),
    **dict.fromkeys(("figure.facecolor", "axes.facecolor"), PAPER),
    "svg.fonttype": "none",
    "figure.figsize": (WIDTH, 3.6),
    "figure.constrained_layout.use": True,
    "axes.prop_cycle": matplotlib.cycler(color=[*PALETTE, GREY]),
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "grid.alpha": 0.1,
    "legend.frameon": False,
    "ytick.major.size": 0,
    "font.size": 9.5,
    "text.parse_math": False,
}


def axes_for(ax: Any, height: float, width: float = WIDTH) -> Any:
    """`ax`, or else the Axes of a new figure of this size."""
    return ax or pyplot.subplots(figsize=(width, height), layout="constrained")[1]


def nothing(ax: Any) -> Any:
    """What a plot gives for a frame with nothing to draw."""
    ax = axes_for(ax, 0.4)
    ax.set_axis_off()
    if len(ax.figure.axes) == 1:
        ax.figure.set_gid(EMPTY)  # a report leaves it out
        ax.figure.set_figheight(0.4)
    ax.text(0, 0.5, "none", color=GREY, transform=ax.transAxes)
    return ax


def grid(count: int, columns: int = 1, height: float = 2.0) -> list[Any]:
    """The Axes of a new figure with `count` panels, each of this height in inches."""
    if not count:
        nothing(None)
        return []
    rows = math.ceil(count / columns)
    figure = pyplot.figure(figsize=(WIDTH + columns - 1, height * rows), layout="constrained")
    figure.get_layout_engine().set(hspace=0.1, wspace=0.06)
    return [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def require(frame: Any, columns: str, source: str) -> None:
    """Refuse a frame that lacks one of `columns`, which are set apart by spaces."""
    if missing := [name for name in columns.split() if name not in getattr(frame, "columns", ())]:
        raise PerfkitError(f"This plot needs a DataFrame with {', '.join(missing)}. Give it {source}, or a part of it.")


def names(frame: pd.DataFrame) -> pd.Series:
    """A label for each row's case: its model, and whatever tells it from the frame's other cases."""
    cases = cases_of(frame)
    name = Namer(cases)
    return pd.Series([name(case) for case in cases], index=frame.index, dtype=object, name="model")


def labels(texts: Iterable[str]) -> list[str]:
    """Short enough for an axis, and never read as mathematics."""
    half = LONGEST_LABEL // 2
    short = [text if len(text) <= LONGEST_LABEL else f"{text[:half]}…{text[-half:]}" for text in map(one_line, texts)]
    return list(map(literal, short))


def literal(text: str) -> str:
    return text.replace("$", r"\$") if matplotlib.rcParams["text.parse_math"] else text


def backend_looks(backends: Iterable[str]) -> dict[str, Any]:
    """seaborn's keywords that give each backend its colour and marker. Eager is grey, and last."""
    order = sorted(set(backends), key=lambda name: (name == EAGER, name))
    palette = {name: GREY if name == EAGER else PALETTE[at % len(PALETTE)] for at, name in enumerate(order)}
    markers = {name: "s" if name == EAGER else MARKERS[at % len(MARKERS)] for at, name in enumerate(order)}
    return {"palette": palette, "markers": markers, "hue_order": order, "style_order": order}


def legend_above(ax: Any, columns: int = 6) -> None:
    if ax.get_legend():
        sns.move_legend(ax, "lower left", bbox_to_anchor=(0, 1), ncols=columns, title=None, handletextpad=0.3)


def ratio_axis(axis: Any, ratios: Iterable[float], at_least: float, in_percent: bool = True) -> tuple[float, float]:
    """Ticks for a logarithmic axis of ratios. Returns its limits, which reach beyond `at_least` either way."""
    logs = [math.log(ratio) for ratio in ratios] + [math.log1p(at_least) * 1.3, -math.log1p(at_least) * 1.3]
    pad = max(0.08 * (max(logs) - min(logs)), 0.005)
    low, high = math.exp(min(logs) - pad), math.exp(max(logs) + pad)
    if high / low < 3:
        ticks = 1 + ticker.MaxNLocator(8, steps=[1, 2, 5, 10]).tick_values(low - 1, high - 1)
    elif high / low < 12:
        ticks = [0.1, 0.2, 1 / 3, 0.5, 0.75, 1, 1.5, 2, 3, 5, 10]
    else:
        steps = next(steps for widest, steps in _TICKS_IN_A_DECADE if high / low < widest)
        ticks = [step * 10.0**power for power in range(-12, 13) for step in steps]
    axis.set_major_locator(ticker.FixedLocator([tick for tick in ticks if low <= tick <= high]))
    axis.set_minor_locator(ticker.NullLocator())
    if in_percent:
        axis.set_major_formatter(lambda ratio, _: re.sub(r"\.0+(?=%|$)", "", percent(ratio - 1)))
    else:
        axis.set_major_formatter("{x:.3g}")
    return low, high


def threshold_band(span: Any, threshold: float) -> None:
    """`span` is `ax.axvspan` or `ax.axhspan`."""
    span(1 / (1 + threshold), 1 + threshold, color=GREY, alpha=0.14, linewidth=0)


def figure_html(figure: Any) -> str:
    """For a page that has no kernel. Draw the figure under `THEME`."""
    svg = io.StringIO()
    with matplotlib.rc_context(THEME | {"svg.hashsalt": "perfkit"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser, not matplotlib, draws the text
        figure.savefig(svg, format="svg")
    return inline_figure(svg.getvalue())
