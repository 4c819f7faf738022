"""The plot of an explanation."""

from __future__ import annotations

from typing import Any

import pandas as pd
import seaborn as sns

from perfkit.reporting.drawing import GREY, ORANGE, axes_for, labels, legend_above, nothing, require
from perfkit.units import show

MOST_BARS = 12


def operators(costs: pd.DataFrame, ax: Any = None, *, most: int = MOST_BARS) -> Any:
    """Old and new time of the operators and kernels that changed most. `costs` is as `notebook.operators(result)`."""
    require(costs, "name old new extra", "notebook.operators(result)")
    if costs.empty:
        return nothing(ax)
    shown = costs.sort_values("extra", key=abs, ascending=False).head(most).sort_values("extra", ascending=False)
    sides = shown.assign(line=range(len(shown)), baseline=shown["old"], target=shown["new"])
    bars = sides.melt("line", ["baseline", "target"], var_name="run", value_name="seconds").fillna(0)
    ax = axes_for(ax, 1.3 + 0.36 * len(shown))
    looks = {"palette": [GREY, ORANGE], "errorbar": None, "saturation": 1}
    sns.barplot(bars, x="seconds", y="line", hue="run", orient="y", ax=ax, **looks)
    ax.set_yticks(range(len(shown)), labels(shown["name"]))
    note = "The operators that changed most. In each pair the baseline is above the target."
    ax.set(xlabel=f"time in one call\n{note}", ylabel=None)
    ax.xaxis.set_major_formatter(lambda value, _: show(value, "s"))
    legend_above(ax)
    return ax
