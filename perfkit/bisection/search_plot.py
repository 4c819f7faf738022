"""A plot of every commit that a bisection measured."""

from __future__ import annotations

from typing import Any

from matplotlib import ticker

from perfkit.bisection import trail
from perfkit.comparison.results import Comparison
from perfkit.metrics import metric_info
from perfkit.reporting.drawing import BLUE, GREY, ORANGE, labels, new_axes, ratio_axis, svg

MOST_TRAILS = 6


def trail_plots(result: Comparison) -> str:
    """For each test, every commit that was measured."""
    groups: dict[Any, list[trail.Record]] = {}
    for step in result.target.details["search"]["steps"]:
        groups.setdefault(_line_of(step), []).append(step)
    return "".join(_trail(result, steps) for steps in list(groups.values())[:MOST_TRAILS])


def _line_of(record: trail.Record) -> tuple[Any, ...]:
    return trail.key_of(record), record["among"], record["line"]


def _heights(steps: list[trail.Record], form: str) -> tuple[dict[int, float], list[tuple[int, float, float]]]:
    """For each place, whether it fails, its count, or its ratio to the start; and the ratios' intervals."""
    heights, bars = {0: 1.0}, []
    for step in steps:
        left, right = step["left"]["place"], step["right"]["place"]
        if form != "ratio":
            values = [isinstance(step[side], str) if form == "status" else step[side] for side in ("old", "new")]
            heights |= {at: float(v) for at, v in zip((left, right), values, strict=True) if isinstance(v, int | float)}
        elif left in heights and right not in heights and step["change"] is not None and step["change"] > -1:
            heights[right] = heights[left] * (1 + step["change"])
            if step["low"] is not None and step["low"] > -1:
                bars.append((right, heights[left] * (1 + step["low"]), heights[left] * (1 + step["high"])))
    return dict(sorted(heights.items())), bars


def _trail(result: Comparison, steps: list[trail.Record]) -> str:
    ends, key = steps[0], trail.key_of(steps[0])
    failed = isinstance(ends["old"], str) or isinstance(ends["new"], str)
    form = "status" if failed else "count" if metric_info(key.metric).unit == "count" else "ratio"
    heights, bars = _heights(steps, form)
    if len(heights) < 3:
        return ""
    names = {step[end]["place"]: step[end]["id"] for step in steps for end in ("left", "right")}
    blamed = [answer for answer in result.target.details["search"]["answers"] if _line_of(answer) == _line_of(ends)]
    with new_axes(2.9) as axes:
        axes.plot(list(heights), list(heights.values()), "o:", color=BLUE, markersize=6, linewidth=1)
        if bars:
            axes.vlines(*zip(*bars, strict=True), color=BLUE, linewidth=1.2)
        for answer in blamed:
            tone = ORANGE if answer["kind"] in ("culprit", "range") else GREY
            axes.axvspan(answer["left"]["place"], answer["right"]["place"], color=tone, alpha=0.25, linewidth=0)
        if ends["among"] == "builds" and len(heights) < 7:
            axes.set_xticks(list(heights), [name[-24:] for name in labels(names[at] for at in heights)])
        else:
            axes.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
            axes.set(xlabel=f"{ends['among']} after {labels([names[0]])[0]}")
        if form == "status":
            axes.set_yticks([0, 1], ["works", "fails"])
        elif form == "ratio":
            axes.set_yscale("log")
            axes.set_ylim(ratio_axis(axes.yaxis, [*heights.values(), *(end for bar in bars for end in bar[1:])], 0.01))
        shaded = ", ".join(f"{answer['left']['id']}..{answer['right']['id']}" for answer in blamed)
        caption = f"{result.name(key.case, key.backend, metric_info(key.metric).title)}, at each place measured."
        return svg(
            axes, caption + " Bars are each step's 95% interval." * bool(bars) + f" Shaded: {shaded}." * bool(shaded)
        )
