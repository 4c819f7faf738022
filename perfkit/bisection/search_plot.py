"""A plot of every commit that a bisection measured."""

from __future__ import annotations

from typing import Any, NamedTuple

import pandas as pd
from matplotlib import ticker

from perfkit.bisection.search_records import BLAMING
from perfkit.case import Key
from perfkit.comparison.comparing import Comparison
from perfkit.details import SearchAnswer, SearchStep, Stretch
from perfkit.metrics import metric_info
from perfkit.reporting.drawing import BLUE, GREY, ORANGE, axes_for, labels, literal, nothing, ratio_axis, require

_COLUMNS = "search test among kind place point value low high answer_until answer blamed"
MOST_NAMED_BUILDS = 6  # on one axis; more are numbered
LABEL_LENGTH = 24  # the end of a build's name tells most


class PlotKey(NamedTuple):
    """One test, along one sequence of builds or commits."""

    test: Key
    among: str
    first_point: str

    @classmethod
    def of(cls, stretch: Stretch) -> PlotKey:
        return cls(stretch.key, stretch.among, stretch.line)


class ErrorBar(NamedTuple):
    place: int
    low: float
    high: float


def trail_points(result: Comparison) -> pd.DataFrame:
    """Every commit or build that a bisection measured. `search` numbers the tests, each along one line of them.

    `value` is the ratio to the first point, or a count, or 1 for a failure, as `kind` says. A point at which an
    answer's stretch begins has its end in `answer_until`.
    """
    search = result.target.details.search
    groups: dict[PlotKey, list[SearchStep]] = {}
    for step in search.steps if search and result.searched else ():
        groups.setdefault(PlotKey.of(step), []).append(step)
    lines = []
    for number, (key, steps) in enumerate(groups.items()):
        answers = [answer for answer in search.answers if PlotKey.of(answer) == key] if search else []
        test = result.name(key.test.case, key.test.backend, metric_info(key.test.metric).title)
        lines += [[number, test, key.among, *point] for point in _points(steps, answers)]
    return pd.DataFrame(lines, columns=_COLUMNS.split()).astype(dict.fromkeys(("low", "high", "answer_until"), float))


def _failures(steps: list[SearchStep]) -> dict[int, float]:
    """For each place, 1 if it fails and 0 if it works."""
    heights = {}
    for step in steps:
        heights[step.left.place] = 1.0 if isinstance(step.old, str) else 0.0
        heights[step.right.place] = 1.0 if isinstance(step.new, str) else 0.0
    return heights


def _counts(steps: list[SearchStep]) -> dict[int, float]:
    heights = {0: 1.0}
    for step in steps:
        if isinstance(step.old, int | float):
            heights[step.left.place] = step.old
        if isinstance(step.new, int | float):
            heights[step.right.place] = step.new
    return heights


def _ratios(steps: list[SearchStep]) -> tuple[dict[int, float], list[ErrorBar]]:
    """For each place, its ratio to the start, by the first step that reached it; and those steps' intervals."""
    heights = {0: 1.0}
    bars = []
    for step in steps:
        left, right = step.left.place, step.right.place
        if left not in heights or right in heights:
            continue
        if step.change is not None and step.change > -1:
            heights[right] = heights[left] * (1 + step.change)
            if step.low is not None and step.high is not None and step.low > -1:
                bars.append(ErrorBar(right, heights[left] * (1 + step.low), heights[left] * (1 + step.high)))
    return heights, bars


def _points(steps: list[SearchStep], answers: list[SearchAnswer]) -> list[list[Any]]:
    ends = steps[0]
    bars: list[ErrorBar] = []
    if isinstance(ends.old, str) or isinstance(ends.new, str):
        kind, values = "failure", _failures(steps)
    elif metric_info(ends.key.metric).unit == "count":
        kind, values = "count", _counts(steps)
    else:
        kind = "ratio"
        values, bars = _ratios(steps)
    ids = {point.place: point.id for step in steps for point in (step.left, step.right)}
    intervals = {bar.place: (bar.low, bar.high) for bar in bars}
    begun = {
        one.left.place: (one.right.place, f"{one.left.id}..{one.right.id}", one.kind in BLAMING) for one in answers
    }
    return [
        [kind, place, ids.get(place, ""), values.get(place), *intervals.get(place, (None, None))]
        + list(begun.get(place, (None, "", False)))
        for place in sorted(values.keys() | begun.keys())
    ]


def trail(points: pd.DataFrame, ax: Any = None) -> Any:
    """One search of `notebook.trail_points(result)`: its test at each commit that was measured."""
    require(points, _COLUMNS, "notebook.trail_points(result)")
    if points.empty:
        return nothing(ax)
    first = points.iloc[0]
    points = points[points["search"] == first["search"]]
    measured, bars = points.dropna(subset="value"), points.dropna(subset="low")
    answers = points.dropna(subset="answer_until")
    if len(measured) < 3:
        return nothing(ax)

    ax = axes_for(ax, 3.2)
    ax.plot(measured["place"], measured["value"], "o:", color=BLUE, markersize=6, linewidth=1)
    ax.vlines(bars["place"], bars["low"], bars["high"], color=BLUE, linewidth=1.2)
    for answer in answers.itertuples():
        ax.axvspan(answer.place, answer.answer_until, color=ORANGE if answer.blamed else GREY, alpha=0.25, linewidth=0)
    notes = []
    if first["among"] == "builds" and len(measured) <= MOST_NAMED_BUILDS:
        ax.set_xticks(measured["place"], labels(point[-LABEL_LENGTH:] for point in measured["point"]))
    else:
        ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
        notes.append(f"{first['among']} after {first['point']}")
    if first["kind"] == "failure":
        ax.set_yticks([0, 1], ["works", "fails"])
    elif first["kind"] == "ratio":
        ax.set_yscale("log")
        ax.set_ylim(ratio_axis(ax.yaxis, [*measured["value"], *bars["low"], *bars["high"]], 0.01))
    if len(bars):
        notes.append("Bars are each step's 95% interval.")
    if len(answers):
        notes.append(f"Shaded: {', '.join(answers['answer'])}.")
    ax.set_title(labels([first["test"]])[0], loc="left")
    ax.set_xlabel(literal("\n".join(notes)))
    return ax
