"""The tables of the terminal and the issue text, as DataFrames."""

from __future__ import annotations

import math

import pandas as pd

from perfkit.case import CASE, EAGER
from perfkit.comparison import frames
from perfkit.comparison.comparing import Comparison
from perfkit.reporting.formatting import Look, table
from perfkit.units import MISSING, listed

MOST_MODELS = 12  # that are named in one cell


def latencies(result: Comparison, rows: pd.DataFrame) -> pd.DataFrame:
    """Some latencies of `result.frame`, each with the four ratios of its case if it has a speedup."""
    of_cases = result.frame[result.frame.case_id.isin(rows.case_id)]
    speedups = of_cases.backend_id[(of_cases.metric == "speedup") & (of_cases.backend != EAGER)]
    leads = rows[rows.backend_id.isin(speedups)]
    frame = frames.details(rows).drop(columns=["metric", "unit", "note"])
    frame[frames.RATIOS] = math.nan
    if len(leads):
        frame[frames.RATIOS] = frames.ratios(of_cases, leads)[frames.RATIOS].reindex(rows.index).to_numpy()
    frame = frame[list(dict.fromkeys([*CASE, "change", "backend", *frames.RATIOS, *frame.columns]))]
    frame.attrs["looks"] = {side: Look(f"{side.capitalize()} (ms)", scale=1e3) for side in frames.SIDES}
    return frame


def failing(result: Comparison) -> pd.DataFrame:
    """The rows of `result.frame` that `result.failures()` is made from."""
    return frames.failing(result.frame if result.has_baseline else result.frame[result.frame.new_failed])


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
    is_empty = result.partial or (result.frame.backend == EAGER).all()
    lines = [
        [line.suite, line.configuration, line.backend]
        + [_passes(line.passed_old, line.cases_old), _passes(line.passed_new, line.cases_new)]
        + [line.geomean_old, line.geomean_new, line.geomean_change]
        for line in ([] if is_empty else result.summary().itertuples())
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
