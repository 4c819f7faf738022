"""Optimizer by flags. Each plot takes a part of `result.rows`, and returns its Axes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib import colors

from perfkit.case import split_variant
from perfkit.comparison.verdicts import COMPARED
from perfkit.reporting.drawing import WIDTH, axes_for, labels, literal, names, nothing, require
from perfkit.units import digits, listed, percent

FULL_COLOUR = 0.5  # the change, either way, at which a cell's colour stops getting deeper


def optimizer_changes(rows: pd.DataFrame, ax: Any = None) -> Any:
    """The change in step time. Of several rows in one cell, it shows the largest slowdown, if there is one."""
    require(rows, "model variant backend metric verdict change", "result.rows")
    rows = rows[(rows["metric"] == "latency") & rows["verdict"].isin(COMPARED) & (rows["change"] > -1)]
    if rows.empty:
        return nothing(ax)
    slower = (rows["change"] > 0) & (rows["verdict"] != "unchanged")
    rows = rows.assign(slower=slower, size=np.abs(np.log1p(rows["change"]))).sort_values(["slower", "size"])
    cells = _cells(rows, rows["change"])
    title = f"Change in step time, {listed(rows['backend'])}. Plus is slower."
    if len(rows) > cells.count().sum():
        title += "\nWith several models, a cell shows the largest slowdown, or else the largest change."
    norm = colors.Normalize(-1.8 * FULL_COLOUR, 1.8 * FULL_COLOUR)
    return _heatmap(ax, cells, cells.clip(-FULL_COLOUR, FULL_COLOUR), percent, "vlag", norm, title)


def optimizer_times(rows: pd.DataFrame, ax: Any = None) -> Any:
    """Step times of the model and backend that have the most of them, from the target or else from the baseline."""
    require(rows, "model variant backend metric old new", "result.rows")
    rows = rows.assign(name=names(rows.drop(columns="variant")), time=1e3 * rows["new"].fillna(rows["old"]))
    rows = rows[(rows["metric"] == "latency") & (rows["time"] > 0)]
    if rows.empty:
        return nothing(ax)
    (name, backend), own = max(rows.groupby(["name", "backend"], sort=False), key=lambda group: len(group[1]))
    cells = _cells(own, own["time"])
    least, most = own["time"].min(), own["time"].max()
    title = f"Step time (ms) of {name}, {backend}, in the {'target' if own['new'].notna().any() else 'baseline'}."
    return _heatmap(ax, cells, cells, digits, "Blues", colors.LogNorm(least * 0.9, most**2 / least * 1.1), title)


def _cells(rows: pd.DataFrame, values: pd.Series) -> pd.DataFrame:
    """Flags down, the commonest first, and optimizers across. Of several values for a cell, the last counts."""
    cells = pd.Series(dict(zip(map(split_variant, rows["variant"]), values, strict=True))).unstack(0)
    return cells.loc[cells.count(axis=1).sort_values(ascending=False, kind="stable").index]


def _heatmap(
    ax: Any,
    cells: pd.DataFrame,
    shades: pd.DataFrame,
    text: Callable[[float], str],
    palette: str,
    norm: Any,
    title: str,
) -> Any:
    """`norm` must keep the cells pale enough for dark text."""
    ax = axes_for(ax, 1.0 + 0.32 * len(cells), min(WIDTH + 1.5, max(8.5, 3.0 + 0.8 * cells.shape[1])))
    sns.heatmap(
        shades,
        annot=cells.map(text, na_action="ignore"),
        fmt="",
        cmap=palette,
        norm=norm,
        cbar=False,
        linewidths=1,
        linecolor=(0.5, 0.5, 0.5, 0.15),
        annot_kws={"size": 8.5, "color": "#111111"},
        xticklabels=labels(cells.columns),
        yticklabels=labels(cells.index),
        ax=ax,
    )
    ax.grid(False)
    ax.tick_params(length=0, rotation=0, labeltop=True, labelbottom=False)
    ax.set(xlabel=literal(title), ylabel=None)
    return ax
