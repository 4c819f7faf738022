"""Write several runs side by side: a terminal's table, the issue text, JSON and CSV."""

from __future__ import annotations

from collections.abc import Callable

import pandas as pd

from perfkit.case import CASE, Namer
from perfkit.comparison.build_names import commit_range
from perfkit.comparison.frames import failing
from perfkit.comparison.headline import SETTLE
from perfkit.comparison.results import MOVED
from perfkit.comparison.side_by_side import SideBySide
from perfkit.reporting import issue, writers
from perfkit.reporting.circumstances import Fact, conditions
from perfkit.reporting.formatting import SIGNS, Look, metric_title, value_text
from perfkit.units import percent

_ALWAYS_SHOWN = ("latency", "throughput")  # other metrics are shown where they are news


def table(runs: SideBySide) -> pd.DataFrame:
    """A line for each result, the worst first, and a column for each run, with its change from the first."""
    lines: dict[tuple[str, ...], dict[str, str]] = {}
    urgency: dict[tuple[str, ...], tuple[bool, float]] = {}
    for place, one in enumerate(runs.comparisons, 1):
        timed = any(row.metric in _ALWAYS_SHOWN for row in one.results)
        failed = {row.key for row in failing(one)}
        for row in one.results:
            key = (*row.case, row.backend, metric_title(row.metric, row.unit))
            line = lines.setdefault(key, {})
            for column, level, value in (("run_0", row.before, row.old), (f"run_{place}", row.after, row.new)):
                line[column] = value_text(value, row.metric, row.unit, level and level.status)
            outcome = row.verdict.replace("_", " ") if row.change is None else percent(row.change)
            line[f"run_{place}_note"] = f"{SIGNS[row.verdict]}\xa0{outcome}"
            is_news = (row.verdict in MOVED and row.metric != "speedup") or row.key in failed
            if row.metric in _ALWAYS_SHOWN or not timed or is_news:
                own = row.verdict in ("regression", "broke"), abs(row.harm)
                urgency[key] = max(own, urgency.get(key, own))
    order = sorted(urgency, key=lambda key: urgency[key], reverse=True)
    columns = [f"run_{place}{part}" for place in range(len(runs.runs)) for part in ("", "_note")]
    frame = pd.DataFrame(order, columns=[*CASE, "backend", "metric"])
    frame = frame.join(pd.DataFrame([lines[key] for key in order], columns=columns))
    frame.attrs["looks"] = {f"run_{place}": Look(name, "{}") for place, name in enumerate(runs.names)}
    return frame


def _namer(runs: SideBySide) -> Namer:
    return Namer(row.case for one in runs.comparisons for row in one.results)


def _headlines(runs: SideBySide) -> list[str]:
    return [f"{name}: {one.headline()}" for name, one in runs.by_name().items()]


def as_table(runs: SideBySide) -> str:
    parts = [
        "\n".join(writers.wrapped(notice.text, "! ") for notice in runs.warnings),
        writers.wrapped(runs.headline()),
        "\n".join(writers.wrapped(text, "- ") for text in _headlines(runs)),
        writers.shortened(table(runs), _namer(runs)),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def issue_text(runs: SideBySide) -> str:
    opening = [
        issue.sentences([runs.headline()], "## "),
        issue.sentences([notice.text for notice in runs.warnings], "> - "),
        issue.sentences([text.partition(SETTLE)[0] for text in _headlines(runs)], "- "),
    ]
    name = _namer(runs)
    software = runs.software().reset_index()
    builds = software[software["item"].isin(["torch", "date", "torch commit", "torch commit on main"])]
    ranges = [
        Fact(f"Commits up to {run}", *commit_range(one.baseline, one.target)) for run, one in runs.by_name().items()
    ]
    sections = issue.table_section("Builds", builds, name)
    sections += issue.fact_section("Builds", [fact for fact in ranges if fact.text])
    sections += issue.fact_section("Machine and configuration", conditions(runs.comparisons[-1]))
    sections += issue.table_section("Side by side", table(runs), name, 0.8)
    sections += issue.table_section("Failures and missing results", runs.failures(), name)
    sections += issue.script_section(runs.commands(most=1))
    sections += issue.table_section("SW info", software, name, folded=True)
    return issue.fitted(opening, sections)


def as_json(runs: SideBySide) -> str:
    each = [writers.json_document(one) for one in runs.comparisons]
    return writers.json_text({"answer": runs.answer, "headline": runs.headline(), "comparisons": each})


def as_csv(runs: SideBySide) -> str:
    lines = ([name, *row.record().values()] for name, one in runs.by_name().items() for row in one.results)
    return writers.csv_text(list(runs.rows.columns), lines)


FORMATS: dict[str, Callable[[SideBySide], str]] = {
    "table": as_table,
    "json": as_json,
    "csv": as_csv,
    "markdown": issue_text,
}
