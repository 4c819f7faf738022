"""A plot of every commit that a bisection measured."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import pandas as pd
from matplotlib import ticker

from perfkit.bisection.search_report import BLAMING, title_of
from perfkit.comparison.comparing import Comparison
from perfkit.details import SearchStep
from perfkit.metrics import metric_info
from perfkit.reporting.drawing import BLUE, GREY, ORANGE, axes_for, labels, literal, nothing, ratio_axis, require

_COLUMNS = "search test among kind place point value low high answer_until answer blamed"
MOST_NAMED_BUILDS = 6  # on one axis; more are numbered
LABEL_LENGTH = 24  # the end of a build's name tells most


def trail_points(result: Comparison) -> pd.DataFrame:
    """Every commit or build that a bisection measured. `search` numbers the tests, each along one line of them.

    `value` is the ratio to the first point, or a count, or 1 for a failure, as `kind` says. A point at which an
    answer's stretch begins has its end in `answer_until`.
    """
    search = result.target.details.search
    steps, answers = (search.steps, search.answers) if search and result.searched else ([], [])
    trails: dict[Any, dict[int, dict[str, Any]]] = defaultdict(lambda: defaultdict(dict))  # by test and line, and place
    for step in steps:
        _add_step(trails[step.key, step.among, step.line], step)
    for answer in answers:
        start = trails[answer.key, answer.among, answer.line][answer.left.place]
        name = f"{answer.left.id}..{answer.right.id}"
        start.update(answer_until=answer.right.place, answer=name, blamed=answer.kind in BLAMING)
    lines = []
    for number, ((test, among, _), points) in enumerate(trails.items()):
        shared = {"search": number, "test": title_of(test, result), "among": among, "kind": points[0]["kind"]}
        lines += [shared | {"place": place, "answer": "", "blamed": False} | points[place] for place in sorted(points)]
    numbers = dict.fromkeys(("value", "low", "high", "answer_until"), float)
    return pd.DataFrame(lines, columns=_COLUMNS.split()).astype(numbers)


def _add_step(points: dict[int, dict[str, Any]], step: SearchStep) -> None:
    """The first step, between the ends, sets the `kind`. A point has the ratio of the first step that reached it."""
    left, right = points[step.left.place], points[step.right.place]
    left["point"], right["point"] = step.left.id, step.right.id
    if "kind" not in points[0]:
        kind = "count" if metric_info(step.key.metric).unit == "count" else "ratio"
        left.update(kind="failure" if isinstance(step.old, str) or isinstance(step.new, str) else kind, value=1)
    for point, value in ((left, step.old), (right, step.new)):
        if points[0]["kind"] == "failure":
            point["value"] = isinstance(value, str)
        elif points[0]["kind"] == "count" and isinstance(value, int | float):
            point["value"] = value
    if points[0]["kind"] == "ratio" and "value" in left and "value" not in right:
        for name, change in {"value": step.change, "low": step.low, "high": step.high}.items():
            if change is not None and change > -1:
                right[name] = left["value"] * (1 + change)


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
