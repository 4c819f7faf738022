"""Optimizer by flags. Each figure is "" if it has nothing to show."""

from __future__ import annotations

from typing import Any

import pandas as pd
import seaborn as sns
from matplotlib import colors

from perfkit.case import EAGER, split_variant
from perfkit.comparison.results import Comparison, Row
from perfkit.reporting.drawing import WIDTH, labels, new_axes, svg, with_ratio
from perfkit.units import digits, percent


def optimizer_changes(result: Comparison) -> str:
    """Optimizer by flags, for each backend. With several models a cell shows the largest change."""
    rows = sorted(with_ratio(row for row in result.results if row.metric == "latency"), key=lambda row: abs(row.harm))
    reach = max(0.5, 2 * result.thresholds.latency)
    figures = []
    for backend in sorted({row.backend for row in rows}, key=lambda name: name != EAGER):
        cells = {
            split_variant(row.case.variant): (max(-reach, min(reach, row.harm)), percent(row.change))
            for row in rows
            if row.backend == backend
        }
        name = backend if backend == EAGER else f"{backend} (pt2)"
        caption = f"Change in step time, {name}. Plus is slower."
        if len({row.case.model for row in rows}) > 1:
            caption += " Where several models have a cell, it shows the largest change."
        figures.append(_heatmap(cells, "vlag", colors.Normalize(-1.8 * reach, 1.8 * reach), caption))
    return "".join(figures)


def optimizer_times(result: Comparison) -> str:
    """Step times of the model that has the most of them, from the target or else from the baseline."""
    rows = [row for row in result.results if row.metric == "latency" and (row.new or row.old or 0) > 0]
    groups: dict[tuple[str, str], list[Row]] = {}
    for row in rows:
        groups.setdefault((result.name(row.case._replace(variant="")), row.backend), []).append(row)
    figures = []
    for (model, backend), own in sorted(groups.items(), key=lambda item: -len(item[1]))[:2]:
        times = {split_variant(row.case.variant): 1e3 * (row.new or row.old or 0) for row in own}
        caption = (
            f"Step time (ms) of {model}, {backend}, in the {'target' if any(row.new for row in own) else 'baseline'}."
        )
        cells = {cell: (time, digits(time)) for cell, time in times.items()}
        figures.append(
            _heatmap(
                cells,
                "Blues",
                colors.LogNorm(min(times.values()) * 0.9, max(times.values()) ** 2 / min(times.values()) * 1.1),
                caption,
            )
        )
    return "".join(figures)


def _heatmap(cells: dict[tuple[str, str], tuple[float, str]], palette: str, norm: Any, caption: str) -> str:
    """`norm` must keep the cells pale enough for dark text."""
    values = pd.Series({cell: value for cell, (value, _) in cells.items()}).unstack(0)
    texts = pd.Series({cell: text for cell, (_, text) in cells.items()}).unstack(0)
    order = values.notna().sum(axis=1).sort_values(ascending=False, kind="stable").index
    with new_axes(0.7 + 0.32 * len(values), min(WIDTH + 1.5, 3.0 + 0.8 * values.shape[1])) as axes:
        sns.heatmap(
            values.loc[order],
            annot=texts.loc[order],
            fmt="",
            cmap=palette,
            norm=norm,
            cbar=False,
            linewidths=1,
            linecolor=(0.5, 0.5, 0.5, 0.15),
            annot_kws={"size": 8.5, "color": "#111111"},
            xticklabels=labels(values.columns),
            yticklabels=labels(order),
            ax=axes,
        )
        axes.grid(False)
        axes.tick_params(length=0, rotation=0, labeltop=True, labelbottom=False)
        return svg(axes, caption)
