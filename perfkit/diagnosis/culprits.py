"""Search a graph for the smallest parts that carry a slowdown. The paired measurement is the test."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import pandas as pd

from perfkit.diagnosis.operator_graph import Graph, Part

LEAST_SHARE = 0.15  # of the workload's slowdown, that a cause must hold
MOST_CAUSES = 4
MOST = 0.65  # of a part's slowdown; a smaller part that holds this much takes its place
LITTLE = 0.25
FEW = 12  # operators; a slowdown that needs more of them at once is in none of them


class Timing(NamedTuple):
    """The seconds of one call."""

    old: float
    new: float

    @property
    def extra(self) -> float:
        return self.new - self.old


class Culprit(NamedTuple):
    part: Part
    timing: Timing  # of the part alone
    extra: float  # the seconds that the workload loses to it, and to its operators wherever else they run
    calls: int  # how often they run


def in_eager(graph: Graph, times: pd.DataFrame, extra: float) -> list[Culprit]:
    """Each operator that holds enough of `extra`, as its call that lost the most. `times` is as `replayed` gives it."""
    calls = graph.distinct_calls().merge(times[["signature", "old", "new", "low"]])
    calls = calls[calls.low > 0].assign(extra=lambda calls: calls.calls * (calls.new - calls.old))
    found = []
    for _, own in calls.groupby("operator"):
        worst = own.loc[own.extra.idxmax()]
        found.append(
            Culprit(
                [int(worst.place)], Timing(float(worst.old), float(worst.new)), own.extra.sum(), int(own.calls.sum())
            )
        )
    found = [culprit for culprit in found if culprit.extra >= LEAST_SHARE * extra]
    return sorted(found, key=lambda culprit: -culprit.extra)[:MOST_CAUSES]


def when_compiled(graph: Graph, time: Callable[[Part], Timing], extra: float) -> Iterator[Culprit]:
    """`time` compiles a part, and times it on both sides. After each culprit, the search goes on in what is left."""
    rest: Part = range(len(graph.calls))
    unexplained = extra
    for _ in range(MOST_CAUSES):
        part = _narrowed(graph, rest, unexplained, time)
        if part is None:
            return
        everywhere = graph.repeats_of(part, rest)
        repeats = len(graph.working(everywhere)) // len(graph.working(part))
        lost = max(time(everywhere).extra, time(part).extra) if repeats > 1 else time(part).extra
        if lost < LEAST_SHARE * extra:
            return
        yield Culprit(part, time(part), lost, repeats)
        rest = [place for place in rest if place not in everywhere]
        unexplained -= lost
        if unexplained < LITTLE * extra or not graph.working(rest):
            return


def _narrowed(graph: Graph, part: Part, extra: float, time: Callable[[Part], Timing]) -> Part | None:
    """Follow the half that holds `extra`. Operators that are fused across the middle are found by cutting less."""
    is_measured = False
    while len(places := graph.working(part)) > 1:
        half, quarter = len(places) // 2, max(len(places) // 4, 1)
        halves = [_between(part, places[:half]), _between(part, places[half:])]
        smaller = next((one for one in halves if time(one).extra >= MOST * extra), None)
        if smaller is None and sum(time(one).extra for one in halves) >= MOST * extra:  # each has some of it
            smaller = max(halves, key=lambda one: time(one).extra)
        if smaller is None:
            cuts = [
                _between(part, own) for own in (places[quarter:-quarter], places[quarter:], places[:-quarter]) if own
            ]
            smaller = next((one for one in cuts if time(one).extra >= MOST * extra), None)
        if smaller is None:
            break
        part, extra, is_measured = smaller, time(smaller).extra, True
    if not places:
        return None
    part = _between(part, places)
    if len(places) > FEW or not (is_measured or time(part).extra >= LITTLE * extra):
        return None
    return part


def _between(part: Part, places: list[int]) -> Part:
    return tuple(place for place in part if places[0] <= place <= places[-1])
