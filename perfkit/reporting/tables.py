"""The tables that the terminal, the issue and the notebooks share."""

from __future__ import annotations

import math
from collections.abc import Iterable

from perfkit.case import EAGER, Case, Key, Namer
from perfkit.comparison.answer import open_rows
from perfkit.comparison.results import COMPARED, MOVED, Comparison, Row
from perfkit.metrics import OK
from perfkit.records import Run
from perfkit.reporting.markup import Cell, Table
from perfkit.units import MISSING, digits, percent, percent_range, show
from perfkit.values import Level, levels_of

# Verdict -> its sign and tone. The sign and the word carry the meaning; colour only repeats it.
MARKS = {
    "regression": ("▲", "bad"),
    "broke": ("✕", "bad"),
    "improvement": ("▼", "good"),
    "fixed": ("✓", "good"),
    "inconclusive": ("?", "unsure"),
    "incomparable": ("≠", "unsure"),
    "removed": ("−", "unsure"),
    "still_failing": ("✕", ""),
    "added": ("+", ""),
    "unchanged": ("=", ""),
}
_EVIDENCE = {"threshold": "threshold, unconfirmed", "samples": "samples", "paired": "paired", "history": "history"}
_CONFIRMATION = {
    "confirmed": "confirmed",
    "not_reproduced": "not reproduced",
    "confirmation_inconclusive": "inconclusive",
}
FAILURES = ("broke", "removed", "fixed", "added", "still_failing")


def verdict(row: Row) -> Cell:
    sign, tone = MARKS[row.verdict]
    outcome = [text for flag, text in _CONFIRMATION.items() if flag in row.flags]
    estimated = row.verdict in (*MOVED, "inconclusive") and row.unit != "count"
    if estimated:
        evidence = _EVIDENCE[row.evidence]
    elif row.verdict in COMPARED or outcome:
        evidence = row.evidence
    else:
        evidence = ""
    return Cell(f"{sign}\xa0{row.verdict.replace('_', ' ')}", ", ".join([evidence, *outcome]), tone)


def change(row: Row | None) -> Cell:
    if row is None or row.change is None:
        return Cell(MISSING)
    interval = percent_range(row.low, row.high) if row.low is not None and row.low != row.high else ""
    _, tone = MARKS[row.verdict]
    return Cell(percent(row.change), interval, tone if row.verdict in MOVED else "")


def scale(row: Row) -> tuple[float, str]:
    """One unit for each metric, so that a column can be read down and sorted."""
    if row.unit == "s":
        return (1.0, "s") if row.metric == "compile_latency" else (1e3, "ms")
    return {"B": (1e-6, "MB"), "x": (1.0, "×"), "count": (1.0, ""), "pass": (1.0, "")}.get(row.unit, (1.0, row.unit))


def value_cell(row: Row, level: Level | None, value: float | None) -> str:
    if level and level.status != OK and row.verdict not in COMPARED:
        return level.status
    if value is None or row.unit in ("count", "pass"):
        return show(value, row.unit)
    return digits(value * scale(row)[0])


def model_cell(result: Comparison, case: Case) -> Cell:
    return Cell(result.name.model(case), result.name.configuration(case))


def _ratio(row: Row | None, invert: bool = True) -> str:
    if row is None or row.change is None or row.change <= -1:
        return MISSING
    ratio = 1 / (1 + row.change) if invert else 1 + row.change
    return f"{ratio:.2f}" if 0.01 <= ratio < 100 else digits(ratio)


def latencies(result: Comparison, rows: Iterable[Row]) -> Table:
    """Latency rows, each with upstream's four ratios. Below 1 is worse in all four."""
    rows = list(rows)
    backends = {row.backend for row in rows} - {EAGER}
    compiled = "Inductor" if backends == {"inductor"} else "Compiled"
    headings = ["Model", "Backend", "Verdict", ">Old (ms)", ">New (ms)", ">Change", ">Against the shift"]
    headings += [
        f">{compiled} ratio (old/new)",
        ">Eager ratio (old/new)",
        ">Speedup ratio (new/old)",
        ">Compile ratio (old/new)",
    ]

    def line(row: Row) -> list[str | Cell]:
        ratios = [MISSING] * 4
        if speedup := result.sibling(row, row.backend, "speedup"):
            eager = result.sibling(row, EAGER, "latency")
            compiling = result.sibling(row, row.backend, "compile_latency")
            ratios = [_ratio(row), _ratio(eager), _ratio(speedup, invert=False), _ratio(compiling)]
        values = value_cell(row, row.before, row.old), value_cell(row, row.after, row.new)
        return [
            model_cell(result, row.case),
            row.backend,
            verdict(row),
            *values,
            change(row),
            percent(row.relative),
            *ratios,
        ]

    return Table(headings, map(line, rows))


def details(result: Comparison, rows: Iterable[Row], notes: bool = True) -> Table:
    """Rows of any metric."""

    def line(row: Row) -> list[str | Cell]:
        unit = scale(row)[1]
        metric = f"{row.title} ({unit})" if unit else row.title
        values = value_cell(row, row.before, row.old), value_cell(row, row.after, row.new)
        note = row.note if notes else ""
        return [
            model_cell(result, row.case),
            row.backend,
            metric,
            verdict(row),
            *values,
            change(row),
            percent(row.relative),
            note,
        ]

    headings = ["Model", "Backend", "Metric (unit)", "Verdict", ">Old", ">New", ">Change", ">Against the shift", "Note"]
    return Table(headings, map(line, rows))


def moved(result: Comparison, *verdicts: str) -> list[Table]:
    """The rows with these verdicts, largest first: latencies with their ratios, then what those do not show."""
    doubted = {row.key for row in open_rows(result)}
    rows = [
        row
        for row in result.having(*verdicts)
        if row.verdict != "inconclusive" or row.key in doubted or (row.flags and "not_slower" not in row.flags)
    ]
    timed = [row for row in rows if row.metric == "latency" and row.unit == "s" and row.verdict in MOVED]
    shown = {row.key for row in timed} | {row.key._replace(metric="speedup") for row in timed}
    return [
        table for table in (latencies(result, timed), details(result, (r for r in rows if r.key not in shown))) if table
    ]


def failing(result: Comparison) -> list[Row]:
    """One row for each case and backend whose status changed or is a failure, the newly broken first."""
    lead: dict[tuple[Case, str], Row] = {}
    for row in sorted(result.having(*FAILURES), key=lambda row: (FAILURES.index(row.verdict), row.metric != "latency")):
        if "metric_only" not in row.flags:
            lead.setdefault(row.case_and_backend, row)
    return list(lead.values())


def failures(result: Comparison, rows: Iterable[Row]) -> Table:
    def status(level: Level | None, row: Row) -> str:
        if level is None or level.status != OK:
            return level.status if level else "not run"
        return show(level.value, row.unit) if level.value is not None else OK

    def line(row: Row) -> list[str | Cell]:
        sides = status(row.before, row), status(row.after, row)
        return [model_cell(result, row.case), row.backend, verdict(row), *sides, row.record()["reason"]]

    return Table(["Model", "Backend", "Verdict", "Baseline", "Target", "Reason"], map(line, rows))


def summary(result: Comparison) -> Table:
    def passes(passed: int, cases: int) -> str:
        return f"{math.floor(100 * passed / cases)}%, {passed}/{cases}" if cases else MISSING

    headings = ["Suite", "Configuration", "Backend", ">Old pass rate", ">New pass rate"]
    headings += [">Old geomean speedup", ">New geomean speedup", ">Change, same models"]
    lines = (
        [
            r.suite,
            r.configuration,
            r.backend,
            passes(r.passed_old, r.cases_old),
            passes(r.passed_new, r.cases_new),
            show(r.geomean_old, "x"),
            show(r.geomean_new, "x"),
            percent(r.geomean_change),
        ]
        for r in ([] if result.partial else result.summary().itertuples())
    )
    return Table(headings, lines)


def software(result: Comparison, only_differences: bool = False) -> Table:
    def facts(run: Run) -> dict[str, str]:
        versions = dict(sorted(run.software.items(), key=lambda item: item[0] != "torch"))
        commits = {f"{name} commit": commit for name, commit in run.commits.items()}
        return {"run": run.name, "date": run.date, **versions, **commits, **run.machine, **run.settings}

    old, new = facts(result.baseline), facts(result.target)

    def line(name: str) -> list[str | Cell]:
        differs = name not in ("run", "date") and old.get(name) and new.get(name) and old[name] != new[name]
        return [
            name.replace("instruction_set", "instruction set"),
            old.get(name) or MISSING,
            Cell(new.get(name) or MISSING, "differs" if differs else "", "unsure" if differs else ""),
        ]

    names = [name for name in new | old if old.get(name) or new.get(name)]
    if only_differences:
        names = [name for name in names if old.get(name) != new.get(name) and name not in ("run", "date")]
    return Table(["Item", "Baseline", "Target"], map(line, names))


def of_supplements(result: Comparison) -> dict[str, Table]:
    """The tables that an explanation or a bisection adds, by title."""
    return {title: table for one in result.supplements for title, table in one.tables().items() if table}


def measured(run: Run) -> Table:
    """A run on its own: one line for each case and backend."""
    found = levels_of(run)
    name = Namer(key.case for key in found)

    def line(key: Key, level: Level) -> list[str | Cell]:
        others = (
            found.get(key._replace(metric=m)) for m in ("speedup", "compile_latency", "peak_memory", "gpu_peak_memory")
        )
        values = [show(other.value, other.unit) if other else MISSING for other in (level, *others)]
        return [name(key.case), key.backend, *values, "" if level.status == OK else f"{level.status}: {level.reason}"]

    order = {case: place for place, case in enumerate(dict.fromkeys(key.case for key in found))}
    timed = sorted(
        (key for key in found if key.metric == "latency"), key=lambda k: (order[k.case], k.backend != EAGER, k.backend)
    )
    headings = [
        "Case",
        "Backend",
        ">Latency",
        ">Speedup",
        ">Compile latency",
        ">Peak memory",
        ">GPU peak memory",
        "Status",
    ]
    return Table(headings, (line(key, found[key]) for key in timed))
