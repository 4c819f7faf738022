"""The plots of a comparison. Each takes a frame, draws on `ax` or on a new figure, and returns the Axes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns

from perfkit.case import EAGER
from perfkit.comparison.verdicts import COMPARED
from perfkit.metrics import metric_info
from perfkit.reporting import drawing
from perfkit.reporting.drawing import BLUE, GREY, ORANGE, axes_for, labels, names, nothing, ratio_axis, require
from perfkit.units import percent, show, threshold_text

MOST_LINES = 24
MOST_SAMPLED = 10
MOST_BLOCKS = 120  # of one row and run
FEWEST_BLOCKS = 6
MOST_LABELS = 6
LARGEST_RATIO = 1e9


def changes(
    rows: pd.DataFrame, ax: Any = None, *, threshold: float = 0, shift: float | None = None, most: int = MOST_LINES
) -> Any:
    """Each case's change in latency, or else in the first metric that is measured. `rows` is as `result.rows`."""
    require(rows, "model backend metric unit better verdict flags change low high", "result.rows")
    rows = rows.assign(name=names(rows), ratio=1 + rows["change"], backend=rows["backend"].replace("", "result"))
    rows = _drawable(rows[~rows["unit"].isin(["count", "pass"])], "ratio")
    if rows.empty:
        return nothing(ax)
    metric = "latency" if "latency" in set(rows["metric"]) else rows["metric"].iloc[0]
    rows = rows[rows["metric"] == metric]
    credible = rows[["implausible" not in flags for flags in rows["flags"]]]
    notes = ["Changes of over 100 times are left out."] if 0 < len(credible) < len(rows) else []
    rows = _urgent_first(credible if len(credible) else rows, "ratio")
    every = rows["name"].unique()
    rows = rows[rows["name"].isin(every[:most])]

    lower_is_better = rows["better"].iloc[0] == "lower"
    order = rows.assign(eager=rows["backend"] == EAGER).sort_values(
        ["eager", "ratio"], ascending=[True, not lower_is_better]
    )
    cases = list(order["name"].unique())
    looks = drawing.backend_looks(rows["backend"])
    backends = looks["hue_order"]
    offsets = (rows["backend"].map(backends.index) - (len(backends) - 1) / 2) * 0.6 / len(backends)
    rows = rows.assign(line=rows["name"].map(cases.index) + offsets)
    bars = rows.dropna(subset=["low", "high"])
    lows, highs = np.maximum(1 + bars["low"], bars["ratio"] / 3), np.minimum(1 + bars["high"], bars["ratio"] * 3)

    ax = axes_for(ax, 1.4 + 0.32 * len(cases))
    ax.set_xscale("log")
    ax.axvline(1, color=GREY, linewidth=1)
    if threshold:
        drawing.threshold_band(ax.axvspan, threshold)
        notes.append(f"The band is the {threshold_text(threshold)} threshold.")
    if len(bars):
        ax.hlines(bars["line"], lows, highs, colors=list(bars["backend"].map(looks["palette"])), linewidth=1.5)
        notes.append("Bars are 95% intervals.")
    if shift is not None:
        ax.axvline(1 + shift, color=BLUE, linestyle="--", linewidth=1)
        notes.append("The dashed line is the median change.")
    sns.scatterplot(rows, x="ratio", y="line", hue="backend", style="backend", s=48, linewidth=0, ax=ax, **looks)
    ax.set_xlim(ratio_axis(ax.xaxis, [*rows["ratio"], *lows, *highs], threshold))
    worse = "right" if lower_is_better else "left"
    title = f"change in {metric_info(metric).title}, new against old (to the {worse} is worse)"
    _finish(ax, cases, title, " ".join(notes), _cut(len(cases), len(every)))
    return ax


def mark_ratios(ax: Any, threshold: float = 0) -> Any:
    """Finish a plot whose x axis is of ratios: a logarithmic scale, a line at 1, and a band for the threshold."""
    ratios = [
        x for points in ax.collections for x, _ in np.ma.compress_rows(np.ma.masked_invalid(points.get_offsets()))
    ]
    ratios = [ratio for ratio in ratios if 1 / LARGEST_RATIO < ratio < LARGEST_RATIO]
    if not ratios:
        ax.clear()
        return nothing(ax)
    ax.set_xscale("log")
    ax.axvline(1, color=GREY, linewidth=1)
    label = "ratio (below 1 is worse)"
    if threshold:
        drawing.threshold_band(ax.axvspan, threshold)
        label += f"\nThe band is the {threshold_text(threshold)} threshold for latency."
    ax.set(xlim=ratio_axis(ax.xaxis, ratios, threshold, in_percent=False), xlabel=label, ylabel=None)
    drawing.legend_above(ax)
    return ax


def sides(ratios: pd.DataFrame, ax: Any = None, *, threshold: float = 0) -> Any:
    """The change in compiled latency against the change in eager's. `ratios` is as `result.ratios()`."""
    require(ratios, "model backend verdict eager_ratio inductor_ratio", "result.ratios()")
    points = ratios.assign(name=names(ratios), eager=1 / ratios["eager_ratio"], compiled=1 / ratios["inductor_ratio"])
    points = _drawable(points, "eager", "compiled")
    if points.empty:
        return nothing(ax)
    backends = points["backend"].unique()
    ax = axes_for(ax, 4.8)
    ax.set(xscale="log", yscale="log")
    xlim = ratio_axis(ax.xaxis, points["eager"], max(2 * threshold, math.sqrt(max(points["compiled"].max(), 1)) - 1))
    ylim = ratio_axis(ax.yaxis, points["compiled"], threshold)
    drawing.threshold_band(ax.axvspan, threshold)
    drawing.threshold_band(ax.axhspan, threshold)
    ax.plot(xlim, xlim, color=GREY, linestyle="--", linewidth=1)
    looks = drawing.backend_looks(backends) | {"s": 44, "alpha": 0.85, "linewidth": 0, "legend": len(backends) > 1}
    sns.scatterplot(points, x="eager", y="compiled", hue="backend", style="backend", ax=ax, **looks)
    note = "Straight above the centre, only the compiled side got slower. On the dashed line, both moved alike."
    (backend,) = labels(backends) if len(backends) == 1 else ["compiled"]
    ax.set(xlim=xlim, ylim=ylim, xlabel=f"change in eager latency\n{note}", ylabel=f"change in {backend} latency")
    drawing.legend_above(ax)

    placed: list[float] = []  # the heights of the labels, as shares of the axis
    for point in _urgent_first(points, "compiled").head(MOST_LABELS).itertuples():
        height = _share_of_axis(point.compiled, ylim)
        if point.verdict != "unchanged" and all(abs(height - other) > 0.04 for other in placed):
            placed.append(height)
            to_the_right = _share_of_axis(point.eager, xlim) < 0.6
            _annotate(ax, labels([point.name])[0], point.eager, point.compiled, to_the_right)
    return ax


def compile_latency(ratios: pd.DataFrame, ax: Any = None, *, threshold: float = 0, most: int = MOST_LINES) -> Any:
    """Compile latency before and after, for the cases where it changed most. `ratios` is as `result.ratios()`."""
    require(ratios, "model backend compile_old compile_new", "result.ratios()")
    if "compile_ratio" in ratios:  # which is missing where the two compilations cannot be compared
        ratios = ratios[ratios["compile_ratio"].notna()]
    every = ratios.assign(name=_with_backends(ratios), ratio=ratios["compile_new"] / ratios["compile_old"])
    every = _drawable(every, "ratio")
    if every.empty:
        return nothing(ax)
    every = every.assign(verdict=np.where(every["ratio"] > 1 + threshold, "regression", ""))  # only to choose by
    rows = _urgent_first(every, "ratio").head(most).sort_values("ratio", ascending=False, kind="stable")
    rows = rows.assign(line=range(len(rows)), baseline=rows["compile_old"], target=rows["compile_new"])
    points = rows.melt("line", ["baseline", "target"], var_name="side", value_name="seconds")

    ax = axes_for(ax, 1.4 + 0.28 * len(rows))
    ax.hlines(rows["line"], rows["baseline"], rows["target"], color=GREY, linewidth=1.5, zorder=1)
    looks = {"palette": [GREY, ORANGE], "markers": ["s", "o"], "s": 48, "linewidth": 0}
    sns.scatterplot(points, x="seconds", y="line", hue="side", style="side", ax=ax, **looks)
    for row in rows.itertuples():
        _annotate(ax, percent(row.ratio - 1), max(row.baseline, row.target), row.line)
    ax.set_xlim(0, points["seconds"].max() * 1.12)
    note = f"The threshold for compile latency is {threshold_text(threshold)}." if threshold else ""
    _finish(ax, list(rows["name"]), "compile latency (s)", note, _cut(len(rows), len(every)))
    return ax


def samples(blocks: pd.DataFrame, ax: Any = None, *, most: int = MOST_SAMPLED) -> Any:
    """Each timed block, with each process on a line of its own within the row. `blocks` is as `result.samples()`."""
    require(blocks, "model backend verdict change run process ratio", "result.samples()")
    blocks = blocks.assign(name=_with_backends(blocks), moved=1 + blocks["change"])
    blocks = _drawable(blocks, "ratio", "moved")
    sizes = blocks.loc[blocks["run"] == "baseline", "name"].value_counts()
    every = _urgent_first(blocks[blocks["name"].isin(sizes[sizes >= FEWEST_BLOCKS].index)], "moved")["name"].unique()
    shown = list(every[:most])
    if not shown:
        return nothing(ax)
    blocks = blocks[blocks["name"].isin(shown)]
    of_side = blocks.groupby(["name", "run"])["process"]
    place = (of_side.rank(method="dense") - 0.5) / of_side.transform("nunique")
    blocks = blocks.assign(line=blocks["name"].map(shown.index) + 0.32 * place)
    blocks = blocks[of_side.cumcount() % (of_side.transform("size") // MOST_BLOCKS).clip(lower=1) == 0]

    ax = axes_for(ax, 1.4 + 0.55 * len(shown))
    ax.set_xscale("log")
    ax.axvline(1, color=GREY, linewidth=1)
    for run, colour, marker, offset in (("baseline", GREY, "s", -0.36), ("target", ORANGE, "o", 0.04)):
        own = blocks[blocks["run"] == run]
        looks = {"color": colour, "markersize": 3, "alpha": 0.55, "markeredgewidth": 0, "label": run}
        ax.plot(own["ratio"], own["line"] + offset, marker, **looks)
    ax.set_xlim(ratio_axis(ax.xaxis, blocks["ratio"], 0.02))
    note = "An even subset of samples: one row per process, baseline above target."
    _finish(ax, shown, "time of each sample, against the baseline's median", note, _cut(len(shown), len(every)))
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, markerscale=2.4, handletextpad=0.1)
    return ax


def bars(measured: pd.DataFrame, ax: Any = None, *, metric: str = "speedup", most: int = MOST_LINES) -> Any:
    """One metric of each case, with a bar for each backend, the worst first. `measured` is as `result.measured()`."""
    require(measured, f"model backend {metric}", "result.measured()")
    info = metric_info(metric)
    rows = measured.assign(name=names(measured), backend=measured["backend"].replace("", "result"))
    rows = rows[np.isfinite(rows[metric])].sort_values(metric, ascending=info.better == "higher", kind="stable")
    every = rows["name"].unique()
    shown = list(every[:most])
    if not shown:
        return nothing(ax)
    rows = rows[rows["name"].isin(shown)]
    looks = drawing.backend_looks(rows["backend"])
    ax = axes_for(ax, 1.3 + len(shown) * (0.12 + 0.18 * len(looks["hue_order"])))
    keywords = {"palette": looks["palette"], "hue_order": looks["hue_order"], "errorbar": None, "saturation": 1}
    sns.barplot(rows, x=metric, y="name", hue="backend", order=shown, ax=ax, **keywords)
    for container in ax.containers:
        ax.bar_label(container, fmt=lambda value: show(value, info.unit), padding=4, fontsize=8.5)
    if metric == "speedup":
        ax.axvline(1, color=GREY, linewidth=1)
    ax.set_xlim(0, max(rows[metric].max(), 1 if metric == "speedup" else 1e-12) * 1.12)
    ax.xaxis.set_major_formatter(lambda value, _: show(value, info.unit) if value else "0")
    _finish(
        ax, shown, info.title, f"It shows the worst {len(shown)} of {len(every)}." if len(shown) < len(every) else ""
    )
    return ax


def _drawable(frame: pd.DataFrame, *ratios: str) -> pd.DataFrame:
    """The rows that were compared, and whose ratios fit a logarithmic axis."""
    kept = frame["verdict"].isin(COMPARED) if "verdict" in frame else pd.Series(True, frame.index)
    for name in ratios:
        kept &= frame[name].between(1 / LARGEST_RATIO, LARGEST_RATIO)
    return frame[kept]


def _urgent_first(frame: pd.DataFrame, ratio: str) -> pd.DataFrame:
    """A plot has room for only so many rows. A small regression comes before a large improvement."""
    order = np.lexsort((-np.abs(np.log(frame[ratio].to_numpy(float))), (frame["verdict"] != "regression").to_numpy()))
    return frame.iloc[order]


def _with_backends(frame: pd.DataFrame) -> pd.Series:
    return names(frame) + " · " + frame["backend"].astype(object) if frame["backend"].nunique() > 1 else names(frame)


def _share_of_axis(ratio: float, limits: tuple[float, float]) -> float:
    low, high = limits
    return math.log(ratio / low) / math.log(high / low)


def _annotate(ax: Any, text: str, x: float, y: float, to_the_right: bool = True) -> None:
    offset, side = (8, "left") if to_the_right else (-8, "right")
    ax.annotate(text, (x, y), (offset, 0), textcoords="offset points", ha=side, va="center", fontsize=8.5)


def _cut(shown: int, total: int) -> str:
    return f"It shows {shown} of {total}: regressions first, then the largest changes." if shown < total else ""


def _finish(ax: Any, lines: list[str], title: str, *notes: str) -> None:
    """Name each line from the top down, and put the notes under the axis' title."""
    ax.set_yticks(range(len(lines)), labels(lines))
    ax.set(ylim=(len(lines) - 0.5, -0.5), ylabel=None, xlabel=drawing.literal("\n".join(filter(None, [title, *notes]))))
    drawing.legend_above(ax)
