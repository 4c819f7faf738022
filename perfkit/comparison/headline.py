"""A comparison's answer in words."""

from __future__ import annotations

import math

from perfkit.comparison import answer
from perfkit.comparison.results import Comparison, Row, geomean
from perfkit.units import count, digits, listed, percent, show

SAME_SIDES = "Both sides are the same, so this only checks the noise."
SETTLE = "To settle it, run: "  # what follows this in a headline is a shell command


def headline(result: Comparison) -> str:
    if result.target.details.same_sides and result.target.baseline is result.baseline:
        return f"{SAME_SIDES} {_answer(result)}"
    return _answer(result)


def _answer(result: Comparison) -> str:
    if not result.has_baseline:
        return _one_run(result)
    if result.answer == answer.WORSE:
        return _worse(result)
    if result.answer == answer.CANNOT_TELL:
        return _cannot_tell(result)
    return _not_worse(result)


def _one_run(result: Comparison) -> str:
    speedups: dict[str, list[float]] = {}
    for row in result.results:
        if row.metric == "speedup" and row.new and not row.level.failed:
            speedups.setdefault(row.backend, []).append(row.new)
    news = [
        f"{backend} is {show(geomean(own), 'x')} as fast as eager (geomean of {count(len(own), 'case')})"
        for backend, own in speedups.items()
    ]
    failed = [row for row in result.results if row.level.failed]
    news.append(f"{_cases(failed)} failed" if failed else f"nothing failed in {_cases(result.results)}")
    return f"In {result.target.name}, {'; '.join(news)}."


def _worse(result: Comparison) -> str:
    if result.findings and result.findings[0].kind == "outage":
        return f"The run mostly failed against {result.baseline_title}: this is one outage, not a set of regressions."
    worse, broke = result.having("regression"), result.having("broke")
    news = []
    if broke:
        news.append(f"{_cases(broke)} newly failed")
    if worse:
        news.append(f"{_cases(worse)} regressed ({_worst(result, worse)})")
    news += _asides(result)
    told = {row.case for row in worse + broke}
    if unsure := [row for row in answer.open_rows(result) if row.case not in told]:
        news.append(f"{_cases(unsure)} could not be judged")
    return f"Against {result.baseline_title}, {'; '.join(news)}."


def _not_worse(result: Comparison) -> str:
    opening = f"No regression was found against {result.baseline_title}"
    timings = [row for row in result.results if answer.is_timing(row, result) and row.change is not None]
    if any(row.evidence == "threshold" for row in timings):
        opening += " (unconfirmed: too few repeats to know the noise)"
    news = _asides(result)
    unsettled = [row for row in result.having("inconclusive") if row.metric != "speedup"]
    if others := [row for row in unsettled if "not_slower" not in row.flags]:
        news.append(f"inconclusive in {_cases(others)}: {listed(row.title for row in others)}")
    return "; ".join([opening, *news]) + "."


def _cannot_tell(result: Comparison) -> str:
    opening = f"Cannot tell whether anything regressed against {result.baseline_title}"
    rows = answer.open_rows(result)
    lack = answer.lack_of_results(result)
    if not rows:
        if any(notice.code in answer.MISLEADING for notice in result.warnings):
            return f"{opening}: {lack}."
        return f"{opening}: {lack}. Fix the benchmark job, or choose another baseline."
    open_cases = {row.case for row in rows}
    cases = {row.case for row in result.results if row.change is not None} | open_cases
    clear = len(cases - open_cases)
    news = _doubts(result, rows)
    if clear:
        news.insert(0, f"{clear} of {count(len(cases), 'case')} {'is' if clear == 1 else 'are'} not worse")
    return f"{opening}: {'; '.join(news + _asides(result))}. {_next_step(result, rows)}"


def _doubts(result: Comparison, rows: list[Row]) -> list[str]:
    groups: dict[str, list[Row]] = {}
    for row in sorted(rows, key=lambda row: not answer.is_timing(row, result)):
        groups.setdefault(_doubt(row, result), []).append(row)
    said = []
    for doubt, own in groups.items():
        worst = max(map(answer.worst_possible, own))
        titles = listed(row.title for row in own)
        words = doubt.format(size=f"{worst:.0%}" if worst < 9 else f"{digits(1 + worst)} times", titles=titles)
        said.append(f"{_cases(own)} {words}")
    return said


def _doubt(row: Row, result: Comparison) -> str:
    if "new_failed_repeats" in row.flags:
        return "failed in some repeats"
    if "implausible" in row.flags:
        return "moved too far to be credible"
    if row.verdict != "inconclusive":
        return "cannot be compared"
    if not answer.is_timing(row, result):
        return "may have worse {titles}"
    if math.isinf(answer.worst_possible(row)):
        return "may be slower by an unknown amount"
    return "may be up to {size} slower"


def _next_step(result: Comparison, rows: list[Row]) -> str:
    measurable = [row for row in rows if row.verdict == "inconclusive"]
    if not measurable and all("batch_size_changed" in row.flags for row in rows):
        return "The batch size changed, so measure both builds at one size."
    if not measurable:
        return "Measure both sides again, in the same way."
    for supplement in result.supplements:
        if command := supplement.settling_command(measurable):
            return SETTLE + command
    return "More repeats on both sides would settle it."


def _asides(result: Comparison) -> list[str]:
    news = []
    if gone := answer.gone_models(result):
        news.append(f"results are missing for {count(len(gone), 'model')}")
    if result.shift is not None:
        news.append(f"nearly everything moved together, by {percent(result.shift)}")
    return news


def _cases(rows: list[Row]) -> str:
    return count(len({row.case for row in rows}), "case")


def _worst(result: Comparison, worse: list[Row]) -> str:
    worst = worse[0]
    what = f"{worst.title} {percent(worst.change)}" if worst.change is not None else worst.title
    if worst.metric == "latency":
        what = f"slower by {math.expm1(abs(worst.harm)):,.0%}"
    text = f"{result.name.model(worst.case)}, " + f"{worst.backend} {what}".strip()
    return f"worst: {text}" if len({row.case for row in worse}) > 1 else text
