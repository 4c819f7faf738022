"""A comparison in one sentence."""

from __future__ import annotations

import math

from perfkit.comparison.results import COMPARED, Comparison, Row
from perfkit.units import count, percent


def headline(result: Comparison) -> str:
    baseline = result.baseline.name
    if result.findings and result.findings[0].kind == "outage":
        return f"The run mostly failed against {baseline}: this is one outage, not a set of regressions."
    worse, broke = result.having("regression"), result.having("broke")
    unsure = [row for row in result.having("inconclusive") if "uncertain" in row.flags or "implausible" in row.flags]
    gone = {row.model for row in result.having("removed") if "metric_only" not in row.flags}
    news = []
    if broke:
        news.append(f"{_cases(broke)} newly failed")
    if worse:
        news.append(f"{_cases(worse)} regressed ({_worst(result, worse)})")
    if gone:
        news.append(f"results are missing for {count(len(gone), 'model')}")
    if result.shift is not None:
        news.append(f"nearly everything moved together, by {percent(result.shift)}")
    if unsure:
        news.append(f"{_cases(unsure)} moved but could not be judged")
    if not news and not any(row.verdict in COMPARED and row.change is not None for row in result.results):
        return f"No timing could be compared against {baseline}."
    mostly_gone = len(gone) > len({row.model for row in result.results if row.before}) / 2 and not result.partial
    if worse or broke or mostly_gone:
        return f"Against {baseline}, {'; '.join(news)}."
    return "; ".join([f"No regression was found against {baseline}", *news]) + "."


def _cases(rows: list[Row]) -> str:
    return count(len({row.case for row in rows}), "case")


def _worst(result: Comparison, worse: list[Row]) -> str:
    worst = worse[0]
    what = f"slower by {math.expm1(abs(worst.harm)):.0%}" if worst.metric == "latency" else worst.title
    text = f"{result.name.model(worst.case)}, " + f"{worst.backend} {what}".strip()
    return f"worst: {text}" if len({row.case for row in worse}) > 1 else text
