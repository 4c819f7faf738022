"""Write several runs side by side: a terminal's table, the issue text, JSON and CSV."""

from __future__ import annotations

from collections.abc import Callable

import pandas as pd

from perfkit.case import CASE, KEY, Namer
from perfkit.comparison.answer import ALARMS
from perfkit.comparison.build_names import commit_range
from perfkit.comparison.frames import failing
from perfkit.comparison.headline import SETTLE
from perfkit.comparison.side_by_side import SideBySide
from perfkit.comparison.verdicts import COMPARED, MOVED
from perfkit.grouping import group_numbers
from perfkit.reporting import issue, writers
from perfkit.reporting.circumstances import Fact, conditions
from perfkit.reporting.formatting import Look, metric_title, outcome_text, value_text

_ALWAYS_SHOWN = ("latency", "throughput")  # other metrics are shown where they are news


def table(runs: SideBySide) -> pd.DataFrame:
    """A line for each result, the worst first, and a column for each run, with its change from the first."""
    rows = _numbered(runs)
    return _pivoted(rows, _lines_shown(rows), runs.names)


def _numbered(runs: SideBySide) -> pd.DataFrame:
    """The rows of all runs. Those of one result share a `line`, and no two runs share a `backend_id`."""
    rows = runs.frame
    return rows.assign(line=group_numbers(rows, [*KEY, "unit"]), backend_id=group_numbers(rows, ["run", "backend_id"]))


def _lines_shown(rows: pd.DataFrame) -> pd.DataFrame:
    """The most urgent row of each line that is shown, the worst first."""
    is_timing = rows.metric.isin(_ALWAYS_SHOWN)
    is_news = (rows.verdict.isin(MOVED) & (rows.metric != "speedup")) | rows.index.isin(failing(rows).index)
    is_shown = is_timing | is_news | ~rows.run.isin(rows.run[is_timing])
    size = rows.harm.abs().where(rows.verdict.isin(COMPARED)).fillna(0)
    lines = rows[[*KEY, "unit", "line"]].assign(is_alarm=rows.verdict.isin(ALARMS), size=size)[is_shown]
    return lines.sort_values(["is_alarm", "size"], ascending=False, kind="stable").drop_duplicates("line")


def _pivoted(rows: pd.DataFrame, lines: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    rows = rows[rows.line.isin(lines.line)]
    texts = rows[["line", "run"]].assign(
        old=list(map(value_text, rows.old, rows.metric, rows.unit, rows.old_status)),
        new=list(map(value_text, rows.new, rows.metric, rows.unit, rows.new_status)),
        outcome=list(map(outcome_text, rows.verdict, rows.change)),
    )
    cells = texts.pivot(index="line", columns="run", values=["new", "outcome"])
    cells = cells.reindex(index=lines.line, columns=pd.MultiIndex.from_product([["new", "outcome"], names[1:]]))

    frame = lines.set_index("line")[[*CASE, "backend"]]
    frame["metric"] = list(map(metric_title, lines.metric, lines.unit))
    frame["run_0"], frame["run_0_note"] = texts.groupby("line").old.last(), ""
    for place, name in enumerate(names[1:], 1):
        frame[f"run_{place}"], frame[f"run_{place}_note"] = cells["new", name], cells["outcome", name]
    frame.attrs["looks"] = {f"run_{place}": Look(name, "{}") for place, name in enumerate(names)}
    return frame.reset_index(drop=True)


def _headlines(runs: SideBySide) -> list[str]:
    return [f"{name}: {one.headline()}" for name, one in runs.by_name().items()]


def as_table(runs: SideBySide) -> str:
    rows = _numbered(runs)
    parts = [
        "\n".join(writers.wrapped(notice.text, "! ") for notice in runs.warnings),
        writers.wrapped(runs.headline()),
        "\n".join(writers.wrapped(text, "- ") for text in _headlines(runs)),
        writers.shortened(_lines_shown(rows), Namer(rows), lambda lines: _pivoted(rows, lines, runs.names)),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def issue_text(runs: SideBySide) -> str:
    opening = [
        issue.sentences([runs.headline()], "## "),
        issue.sentences([notice.text for notice in runs.warnings], "> - "),
        issue.sentences([text.partition(SETTLE)[0] for text in _headlines(runs)], "- "),
    ]
    name = Namer(runs.frame)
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
    rows = [
        {"run": name, **row} for name, document in zip(runs.names[1:], each, strict=True) for row in document["rows"]
    ]
    summary = {"answer": runs.answer, "headline": runs.headline(), "warnings": [w._asdict() for w in runs.warnings]}
    return writers.json_text({**summary, "rows": rows, "comparisons": each})


FORMATS: dict[str, Callable[[SideBySide], str]] = {
    "table": as_table,
    "json": as_json,
    "csv": writers.as_csv,
    "markdown": issue_text,
}
