"""The tables of the terminal and the issue text, as DataFrames."""

from __future__ import annotations

import math

import pandas as pd

from perfkit.case import CASE, EAGER
from perfkit.comparison import frames
from perfkit.comparison.results import Comparison, Row
from perfkit.reporting.formatting import Look, table
from perfkit.units import MISSING, listed

_RATIOS = ["speedup_ratio", "eager_ratio", "inductor_ratio", "compile_ratio"]
MOST_MODELS = 12  # that are named in one cell


def moved(result: Comparison, *verdicts: str) -> list[pd.DataFrame]:
    """The rows with these verdicts, largest first: latencies with their ratios, then what those do not show."""
    rows = frames.moved(result, *verdicts)
    timed = [row for row in rows if frames.is_moved_latency(row)]
    others = [row for row in rows if not frames.is_moved_latency(row)]
    found = []
    if timed:
        found.append(latencies(result, timed))
    if others:
        found.append(frames.details(others))
    return found


def latencies(result: Comparison, rows: list[Row]) -> pd.DataFrame:
    """Latency rows, each with the four ratios of its case if it has a speedup."""
    ratios = frames.with_ratios(frames.wide(result, rows))[_RATIOS]
    ratios[[row.backend == EAGER or not result.sibling(row, row.backend, "speedup") for row in rows]] = math.nan
    frame = frames.details(rows).drop(columns=["metric", "unit", "note"]).join(ratios)
    frame = frame[list(dict.fromkeys([*CASE, "change", "backend", *_RATIOS, *frame.columns]))]
    frame.attrs["looks"] = {side: Look(f"{side.capitalize()} (ms)", scale=1e3) for side in frames.SIDES}
    return frame


def grouped_failures(failures: pd.DataFrame) -> pd.DataFrame:
    """A line for each verdict and cause among `result.failures()`."""
    causes = failures["reason"].where(failures["reason"] != "", failures["new_status"])
    lines = []
    for (verdict, cause), own in failures.groupby([failures["verdict"], causes], sort=False):
        cases = len(own[CASE].drop_duplicates())
        lines.append([verdict, cases, listed(own["model"], MOST_MODELS), listed(own["backend"], 6), cause])
    return table(lines, verdict=None, cases=None, models=None, backends="Backends", cause="Cause or status")


def summary(result: Comparison) -> pd.DataFrame:
    """Pass rates and geomean speedups. A published report lists only what it flagged, so it has none."""
    lines = [
        [line.suite, line.configuration, line.backend]
        + [_passes(line.passed_old, line.cases_old), _passes(line.passed_new, line.cases_new)]
        + [line.geomean_old, line.geomean_new, line.geomean_change]
        for line in ([] if result.partial else result.summary().itertuples())
    ]
    old, new = ("Old ", "New ") if result.has_baseline else ("", "")
    return table(
        lines,
        suite=None,
        configuration="Configuration",
        backend=None,
        pass_rate_old=Look(f"{old}pass rate".capitalize(), "{}"),
        pass_rate_new=Look(f"{new}pass rate".capitalize(), "{}"),
        geomean_old=Look(f"{old}geomean speedup".capitalize(), "x"),
        geomean_new=Look(f"{new}geomean speedup".capitalize(), "x"),
        geomean_change=Look("Change, same models", "%"),
    )


def _passes(passed: int, cases: int) -> str:
    return f"{math.floor(100 * passed / cases)}%, {passed}/{cases}" if cases else MISSING


def of_supplements(result: Comparison) -> dict[str, pd.DataFrame]:
    """The tables that an explanation or a bisection adds, by title."""
    return {title: frame for one in result.supplements for title, frame in one.tables().items() if len(frame)}
