"""The plots of a comparison. Each is "" if it has nothing to show."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd
import seaborn as sns

from perfkit.case import EAGER
from perfkit.comparison.results import Comparison, Row
from perfkit.reporting.drawing import (
    BLUE,
    GREY,
    MARKERS,
    ORANGE,
    PALETTE,
    labels,
    new_axes,
    ratio_axis,
    svg,
    with_ratio,
)
from perfkit.units import percent

MOST_LINES = 24
MOST_SAMPLED = 10
MOST_LABELS = 6


def _legend(axes: Any) -> None:
    if axes.get_legend():
        sns.move_legend(axes, "lower left", bbox_to_anchor=(0, 1), ncols=6, title=None, handletextpad=0.1)


def _looks(backends: Iterable[str]) -> dict[str, Any]:
    names = sorted(set(backends), key=lambda name: (name == EAGER, name))
    palette = {name: GREY if name == EAGER else PALETTE[at % len(PALETTE)] for at, name in enumerate(names)}
    markers = {name: "s" if name == EAGER else MARKERS[at % len(MARKERS)] for at, name in enumerate(names)}
    return {"palette": palette, "markers": markers, "hue_order": names, "style_order": names}


def _urgency(row: Row) -> tuple[bool, float]:
    """A plot has room for only so many rows. A small regression comes before a large improvement."""
    return row.verdict != "regression", -abs(row.harm)


def _ratio(row: Row) -> float:
    return 1 + (row.change or 0.0)


def _share_of_axis(ratio: float, limits: tuple[float, float]) -> float:
    low, high = limits
    return math.log(ratio / low) / math.log(high / low)


def _rows_axis(axes: Any, names: list[str]) -> None:
    axes.set_yticks(range(len(names)), labels(names))
    axes.set(ylim=(len(names) - 0.5, -0.5), ylabel=None)


def _cut(shown: int, total: int) -> str:
    return f" It shows {shown} of {total}: regressions first, then the largest changes." if shown < total else ""


def ratios(result: Comparison) -> str:
    metrics = [row.metric for row in with_ratio(result.results) if row.unit != "count" and row.unit != "pass"]
    metric = "latency" if "latency" in metrics else next(iter(metrics), "")
    rows = with_ratio(row for row in result.results if row.metric == metric)
    plausible = [row for row in rows if "implausible" not in row.flags] or rows
    every = list(dict.fromkeys(row.case for row in sorted(plausible, key=_urgency)))
    if not every:
        return ""
    chosen = set(every[:MOST_LINES])
    shown = [row for row in plausible if row.case in chosen]
    cases = list(
        dict.fromkeys(
            row.case
            for row in sorted(
                shown, key=lambda row: (row.backend == EAGER and result.target.kind == "inductor", -row.harm)
            )
        )
    )
    looks = _looks(row.backend or "result" for row in shown)
    order = looks["hue_order"]
    threshold = result.thresholds.of(metric, shown[0].unit)
    lines = [
        cases.index(row.case) + (order.index(row.backend or "result") - (len(order) - 1) / 2) * 0.6 / len(order)
        for row in shown
    ]
    frame = pd.DataFrame(
        {"ratio": map(_ratio, shown), "line": lines, "backend": [row.backend or "result" for row in shown]}
    )
    with new_axes(1.2 + 0.32 * len(cases)) as axes:
        axes.set_xscale("log")
        axes.axvspan(1 / (1 + threshold), 1 + threshold, color=GREY, alpha=0.15, linewidth=0)
        axes.axvline(1, color=GREY, linewidth=1)
        if result.shift is not None:
            axes.axvline(1 + result.shift, color=BLUE, linestyle="--", linewidth=1)
        reach = list(frame["ratio"])
        for row, line in zip(shown, lines, strict=True):
            if row.low is not None and row.high is not None:
                ends = max(1 + row.low, _ratio(row) / 3), min(1 + row.high, _ratio(row) * 3)
                axes.hlines(line, *ends, color=looks["palette"][row.backend or "result"], linewidth=1.5)
                reach += ends
        sns.scatterplot(frame, x="ratio", y="line", hue="backend", style="backend", s=48, linewidth=0, ax=axes, **looks)
        worse = "right" if shown[0].level.better == "lower" else "left"
        axes.set(
            xlim=ratio_axis(axes.xaxis, reach, threshold),
            xlabel=f"change in {shown[0].title}, new against old (to the {worse} is worse)",
        )
        _rows_axis(axes, [result.name(case) for case in cases])
        _legend(axes)
        caption = f"The band is the {threshold:.0%} threshold."
        if any(row.low is not None for row in shown):
            caption += " Bars are 95% intervals."
        if result.shift is not None:
            caption += " The dashed line is the common shift."
        if len(plausible) < len(rows):
            caption += " Changes of over 100x are left out."
        return svg(axes, caption + _cut(len(cases), len(every)))


def sides(result: Comparison) -> str:
    timed = {row.key: row for row in with_ratio(result.results) if row.metric == "latency"}
    pairs = [
        (timed[e], row)
        for key, row in timed.items()
        if key.backend != EAGER and (e := key._replace(backend=EAGER)) in timed
    ]
    if not pairs:
        return ""
    frame = pd.DataFrame(
        [(_ratio(eager), _ratio(row), row.backend) for eager, row in pairs], columns=["eager", "compiled", "backend"]
    )
    threshold = result.thresholds.latency
    backends = set(frame["backend"])
    with new_axes(4.6) as axes:
        axes.set(xscale="log", yscale="log")
        xlim = ratio_axis(
            axes.xaxis, frame["eager"], max(threshold * 2, math.sqrt(max(frame["compiled"].max(), 1)) - 1)
        )
        ylim = ratio_axis(axes.yaxis, frame["compiled"], threshold)
        axes.axvspan(1 / (1 + threshold), 1 + threshold, color=GREY, alpha=0.12, linewidth=0)
        axes.axhspan(1 / (1 + threshold), 1 + threshold, color=GREY, alpha=0.12, linewidth=0)
        axes.plot(xlim, xlim, color=GREY, linestyle="--", linewidth=1)
        sns.scatterplot(
            frame,
            x="eager",
            y="compiled",
            hue="backend",
            style="backend",
            s=44,
            alpha=0.85,
            linewidth=0,
            legend=len(backends) > 1,
            ax=axes,
            **_looks(backends),
        )
        axes.set(
            xlim=xlim,
            ylim=ylim,
            xlabel="change in eager latency",
            ylabel=f"change in {backends.pop() if len(backends) == 1 else 'compiled'} latency",
        )
        _legend(axes)
        placed: list[float] = []  # the heights of the labels, as shares of the axis
        for eager, row in sorted(pairs, key=lambda pair: _urgency(pair[1]))[:MOST_LABELS]:
            across = _share_of_axis(_ratio(eager), xlim)
            height = _share_of_axis(_ratio(row), ylim)
            if row.verdict != "unchanged" and all(abs(height - other) > 0.04 for other in placed):
                placed.append(height)
                axes.annotate(
                    labels([result.name(row.case)])[0],
                    (_ratio(eager), _ratio(row)),
                    (8 if across < 0.6 else -8, 0),
                    textcoords="offset points",
                    ha="left" if across < 0.6 else "right",
                    va="center",
                    fontsize=8.5,
                )
        return svg(
            axes, "Straight above the centre, only the compiled side got slower. On the dashed line, both moved alike."
        )


def compile_latency(result: Comparison) -> str:
    every = with_ratio(row for row in result.results if row.metric == "compile_latency" and row.old and row.new)
    rows = sorted(sorted(every, key=_urgency)[:MOST_LINES], key=lambda row: -row.harm)
    if not rows:
        return ""
    points = [
        (line, getattr(row, side), name)
        for line, row in enumerate(rows)
        for side, name in (("old", "baseline"), ("new", "target"))
    ]
    frame = pd.DataFrame(points, columns=["line", "seconds", "run"])
    several_backends = len({row.backend for row in every}) > 1
    with new_axes(1.2 + 0.28 * len(rows)) as axes:
        axes.hlines(
            range(len(rows)), [row.old for row in rows], [row.new for row in rows], color=GREY, linewidth=1.5, zorder=1
        )
        sns.scatterplot(
            frame,
            x="seconds",
            y="line",
            hue="run",
            style="run",
            s=48,
            linewidth=0,
            ax=axes,
            palette={"baseline": GREY, "target": ORANGE},
            markers={"baseline": "s", "target": "o"},
        )
        for line, row in enumerate(rows):
            axes.annotate(
                percent(row.change),
                (max(row.old or 0, row.new or 0), line),
                (8, 0),
                textcoords="offset points",
                va="center",
                fontsize=8.5,
            )
        axes.set(xlim=(0, frame["seconds"].max() * 1.12), xlabel="compile latency (s)")
        _rows_axis(axes, [result.name(row.case, row.backend if several_backends else "") for row in rows])
        _legend(axes)
        return svg(
            axes, f"The threshold for compile latency is {result.thresholds.compile:.0%}." + _cut(len(rows), len(every))
        )


def samples(result: Comparison) -> str:
    """Each timed block, with each process on a line of its own within the row."""

    def blocks(row: Row) -> Iterator[tuple[str, float, float]]:
        for name, level, offset in (("baseline", row.before, -0.36), ("target", row.after, 0.04)):
            if level is None:
                continue
            for place, rounds in enumerate(level.samples.values()):
                step = max(1, len(rounds) * len(level.samples) // 120)
                height = offset + 0.32 * (place + 0.5) / len(level.samples)
                yield from (
                    (name, value / (row.old or 1), height) for value in list(rounds.values())[::step] if value > 0
                )

    every = [
        row
        for row in with_ratio(result.results)
        if row.metric == "latency" and row.before and sum(map(len, row.before.samples.values())) > 5
    ]
    rows = sorted(every, key=_urgency)[:MOST_SAMPLED]
    if not rows:
        return ""
    points = [(name, ratio, line + height) for line, row in enumerate(rows) for name, ratio, height in blocks(row)]
    frame = pd.DataFrame(points, columns=["run", "ratio", "line"])
    with new_axes(1.2 + 0.55 * len(rows)) as axes:
        axes.set_xscale("log")
        axes.axvline(1, color=GREY, linewidth=1)
        for name, colour, marker in (("baseline", GREY, "s"), ("target", ORANGE, "o")):
            own = frame[frame["run"] == name]
            axes.plot(
                own["ratio"], own["line"], marker, color=colour, markersize=3, alpha=0.55, markeredgewidth=0, label=name
            )
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, markerscale=2.4, handletextpad=0.1)
        axes.set(
            xlim=ratio_axis(axes.xaxis, frame["ratio"], 0.02), xlabel="time of a block, against the baseline's median"
        )
        _rows_axis(axes, [result.name(row.case, row.backend) for row in rows])
        return svg(
            axes,
            "Raw samples, thinned evenly: the baseline's above the target's, a line for each process."
            + _cut(len(rows), len(every)),
        )
