"""`perfkit.plots`. A plot takes a DataFrame, draws on `ax` or on a new figure, and returns the Axes.

`THEME` is the reports' look, as matplotlib's settings. `names`, `grid`, `mark_ratios` and `VERDICT_COLOURS`
help with plots of your own.
"""

from perfkit.bisection.search_plot import trail
from perfkit.diagnosis.operator_plot import operators
from perfkit.reporting.comparison_plots import bars, changes, compile_latency, mark_ratios, samples, sides
from perfkit.reporting.drawing import THEME, VERDICT_COLOURS, grid, names
from perfkit.reporting.heatmaps import optimizer_changes, optimizer_times
from perfkit.trends.history_plots import series, trend

__all__ = [
    "THEME",
    "VERDICT_COLOURS",
    "bars",
    "changes",
    "compile_latency",
    "grid",
    "mark_ratios",
    "names",
    "operators",
    "optimizer_changes",
    "optimizer_times",
    "samples",
    "series",
    "sides",
    "trail",
    "trend",
]
