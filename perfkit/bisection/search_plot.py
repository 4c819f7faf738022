"""A plot of every commit that a bisection measured."""

from __future__ import annotations

from typing import NamedTuple

from matplotlib import ticker

from perfkit.bisection.search_records import BLAMING
from perfkit.case import Key
from perfkit.comparison.results import Comparison
from perfkit.details import SearchAnswer, SearchRecord, SearchStep, Stretch
from perfkit.metrics import metric_info
from perfkit.reporting.drawing import BLUE, GREY, ORANGE, labels, new_axes, ratio_axis, svg

MOST_PLOTS = 6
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


def search_plots(search: SearchRecord, result: Comparison) -> str:
    """For each test, every commit that was measured."""
    groups: dict[PlotKey, list[SearchStep]] = {}
    for step in search.steps:
        groups.setdefault(PlotKey.of(step), []).append(step)
    plots = []
    for key in list(groups)[:MOST_PLOTS]:
        answers = [answer for answer in search.answers if PlotKey.of(answer) == key]
        plots.append(_plot(result, groups[key], answers))
    return "".join(plots)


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


def _plot(result: Comparison, steps: list[SearchStep], answers: list[SearchAnswer]) -> str:
    ends = steps[0]
    metric = metric_info(ends.key.metric)
    fails = isinstance(ends.old, str) or isinstance(ends.new, str)
    bars: list[ErrorBar] = []
    if fails:
        by_place = _failures(steps)
    elif metric.unit == "count":
        by_place = _counts(steps)
    else:
        by_place, bars = _ratios(steps)
    if len(by_place) < 3:
        return ""
    places = sorted(by_place)
    heights = [by_place[place] for place in places]
    lows = [bar.low for bar in bars]
    highs = [bar.high for bar in bars]
    names = {point.place: point.id for step in steps for point in (step.left, step.right)}

    with new_axes(2.9) as axes:
        axes.plot(places, heights, "o:", color=BLUE, markersize=6, linewidth=1)
        if bars:
            axes.vlines([bar.place for bar in bars], lows, highs, color=BLUE, linewidth=1.2)
        for answer in answers:
            color = ORANGE if answer.kind in BLAMING else GREY
            axes.axvspan(answer.left.place, answer.right.place, color=color, alpha=0.25, linewidth=0)
        if ends.among == "builds" and len(places) <= MOST_NAMED_BUILDS:
            axes.set_xticks(places, [name[-LABEL_LENGTH:] for name in labels(names[place] for place in places)])
        else:
            axes.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
            (start,) = labels([names[0]])
            axes.set(xlabel=f"{ends.among} after {start}")
        if fails:
            axes.set_yticks([0, 1], ["works", "fails"])
        elif metric.unit != "count":
            axes.set_yscale("log")
            axes.set_ylim(ratio_axis(axes.yaxis, heights + lows + highs, 0.01))

        caption = f"{result.name(ends.key.case, ends.key.backend, metric.title)}, at each place measured."
        if bars:
            caption += " Bars are each step's 95% interval."
        if answers:
            shaded = ", ".join(f"{answer.left.id}..{answer.right.id}" for answer in answers)
            caption += f" Shaded: {shaded}."
        return svg(axes, caption)
