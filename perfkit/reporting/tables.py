"""The tables of the terminal and of `--format markdown`, in the order in which they are read."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import pandas as pd

from perfkit.case import CASE, EAGER, KEY
from perfkit.comparison import frames
from perfkit.comparison.answer import ALARMS, CANNOT_TELL
from perfkit.comparison.comparing import Comparison
from perfkit.comparison.phrases import largest_first
from perfkit.comparison.side_by_side import SideBySide
from perfkit.comparison.verdicts import COMPARED, FLAGS, MOVED
from perfkit.grouping import group_numbers
from perfkit.provenance import as_original
from perfkit.reporting.columns import SIGNS, Look, signed, value_formatter, verdict_text
from perfkit.units import listed, percent

MOST_ROWS = 40  # of one table
MOST_FAILURES = 20  # more are grouped by their cause
MOST_NAMES = 12  # in one cell


class Table(NamedTuple):
    title: str
    frame: pd.DataFrame
    more: int  # rows that were left out
    folded: bool  # few readers need it


def tables_of(result: Comparison | SideBySide) -> list[Table]:
    if isinstance(result, SideBySide):
        rows = _numbered(result)
        return [
            *first_rows("Side by side", _lines_shown(rows), functools.partial(_pivoted, rows, result.names)),
            *first_rows("Failures and missing results", result.failures()),
        ]
    if not result.has_baseline:
        return [*first_rows("Results", result.measured()), *failure_tables(result), *_summary(result)]
    rows = result.frame
    is_lost = result.outage or (rows.verdict == "broke").any() or (rows.doubt == "missing").any()
    tables = failure_tables(result) if is_lost else []
    tables += _with_verdicts("Regressions", result, "regression")
    for supplement in result.supplements:
        for title, frame in supplement.tables().items():
            tables += first_rows(title, frame)
    tables += _with_verdicts("Not settled", result, "inconclusive", "incomparable", folded=result.answer != CANNOT_TELL)
    if not is_lost:
        tables += failure_tables(result, folded=True)
    tables += _with_verdicts("Improvements", result, "improvement", folded=True)
    return tables + _other_latencies(result) + _summary(result)


def first_rows(
    title: str, rows: pd.DataFrame, shape: Callable[[pd.DataFrame], pd.DataFrame] | None = None, folded: bool = False
) -> list[Table]:
    """One table, or none if there are no rows. `shape` makes the frame of only those rows that are shown."""
    if rows.empty:
        return []
    first = rows.head(MOST_ROWS)
    return [Table(title, shape(first) if shape else first, len(rows) - len(first), folded)]


def moved_tables(title: str, result: Comparison, rows: pd.DataFrame, folded: bool = False) -> list[Table]:
    """Of some rows of `result.frame`: the latencies that moved, with their four ratios, and then the others."""
    is_latency = frames.is_moved_latency(rows)
    latencies = first_rows(title, rows[is_latency], functools.partial(_with_ratios, result), folded)
    return latencies + first_rows(title, rows[~is_latency], frames.details, folded)


def failure_tables(result: Comparison, folded: bool = False) -> list[Table]:
    if not result.frame.verdict.isin(frames.FAILURES).any():
        return []
    failures = result.failures()
    if len(failures) > MOST_FAILURES:
        names = functools.partial(listed, most=MOST_NAMES)
        causes = failures.assign(case=group_numbers(failures, CASE)).groupby(
            ["verdict", "new_status", "reason"], sort=False
        )
        failures = causes.agg(cases=("case", "nunique"), models=("model", names), backends=("backend", names))
        failures = as_original(failures.reset_index())
    return first_rows("Failures and missing results", failures, folded=folded)


def _with_verdicts(title: str, result: Comparison, *verdicts: str, folded: bool = False) -> list[Table]:
    if not result.frame.verdict.isin(verdicts).any():
        return []
    return moved_tables(title, result, frames.moved(result.frame, *verdicts), folded)


def _with_ratios(result: Comparison, latencies: pd.DataFrame) -> pd.DataFrame:
    of_cases = result.frame[result.frame.case_id.isin(latencies.case_id)]
    speedups = of_cases.backend_id[(of_cases.metric == "speedup") & (of_cases.backend != EAGER)]
    compiled = latencies[latencies.backend_id.isin(speedups)]
    frame = frames.details(latencies).drop(columns=["metric", "note"])
    frame[frames.RATIOS] = math.nan
    if len(compiled):
        frame[frames.RATIOS] = frames.ratios(of_cases, compiled)[frames.RATIOS].reindex(latencies.index).to_numpy()
    return frame[list(dict.fromkeys([*CASE, "change", "backend", *frames.RATIOS, *frame.columns]))]


def _other_latencies(result: Comparison) -> list[Table]:
    rows = result.frame
    is_steady = rows.not_slower | ((rows.verdict == "unchanged") & ~rows[FLAGS].any(axis="columns"))
    order = largest_first(
        rows.loc[is_steady & (rows.metric == "latency"), ["metric", "harm"]]
    )  # most rows, so copy little
    return first_rows("Other latencies", order, lambda first: frames.details(rows.loc[first.index]), result.regressed)


def _summary(result: Comparison) -> list[Table]:
    """A published report lists only what it flagged, so it has no rates."""
    if result.partial or (result.frame.backend == EAGER).all():
        return []
    summary = result.summary().drop(columns=["passed_old", "passed_new"])
    return first_rows("Pass rate and geomean speedup", summary, folded=True)


def side_by_side(runs: SideBySide) -> pd.DataFrame:
    """A line for each result, the worst first, and a column for each run, with its change from the first."""
    rows = _numbered(runs)
    return _pivoted(rows, runs.names, _lines_shown(rows))


def _numbered(runs: SideBySide) -> pd.DataFrame:
    """The rows of all runs. Those of one result share a `line`, and no two runs share a `backend_id`."""
    rows = runs.frame
    return rows.assign(line=group_numbers(rows, [*KEY, "unit"]), backend_id=group_numbers(rows, ["run", "backend_id"]))


def _lines_shown(rows: pd.DataFrame) -> pd.DataFrame:
    """The most urgent row of each line, the worst first. Other metrics than timings are shown where they are news."""
    is_timing = rows.metric.isin(["latency", "throughput"])
    is_news = (rows.verdict.isin(MOVED) & (rows.metric != "speedup")) | rows.index.isin(frames.failing(rows).index)
    is_shown = is_timing | is_news | ~rows.run.isin(rows.run[is_timing])
    size = rows.harm.abs().where(rows.verdict.isin(COMPARED)).fillna(0)
    lines = rows[[*KEY, "line"]].assign(is_alarm=rows.verdict.isin(ALARMS), size=size)[is_shown]
    return lines.sort_values(["is_alarm", "size"], ascending=False, kind="stable").drop_duplicates("line")


def _pivoted(rows: pd.DataFrame, names: list[str], lines: pd.DataFrame) -> pd.DataFrame:
    rows = rows[rows.line.isin(lines.line)].set_index("line")
    frame = lines.set_index("line")[KEY]
    frame["run_0"] = _values(rows, "old").groupby("line").last()
    for place, name in enumerate(names[1:], 1):
        own = rows[rows.run == name]
        frame[f"run_{place}"] = _values(own, "new")
        frame[f"run_{place}_note"] = pd.Series(list(map(_outcome, own.verdict, own.change)), own.index, object)
    frame.attrs["looks"] = {f"run_{place}": Look(name, "{}") for place, name in enumerate(names)}
    return frame.reset_index(drop=True)


def _values(rows: pd.DataFrame, side: str) -> pd.Series:
    cells = zip(rows[side], rows.unit, rows[f"{side}_status"].fillna(""), strict=True)
    return pd.Series([value_formatter(unit, status)(value) for value, unit, status in cells], rows.index, object)


def _outcome(verdict: str, change: float) -> str:
    if verdict in COMPARED and not math.isnan(change):
        return signed(SIGNS[verdict], percent(change))
    return verdict_text(verdict)
