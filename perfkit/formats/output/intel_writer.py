"""Write Intel's Inductor report: that of 2023, with `*` rows, or that of 2024, with suite and thread columns."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from perfkit.case import EAGER, case_of, spell
from perfkit.comparison import frames, thresholds
from perfkit.comparison.answer import NOT_WORSE
from perfkit.comparison.comparing import Comparison
from perfkit.comparison.verdicts import MOVED
from perfkit.formats.intel_report import COLUMNS
from perfkit.formats.output.dynamo_writer import in_upstream_words
from perfkit.grouping import first_that_holds, shared
from perfkit.measuring.repro_commands import repro_commands
from perfkit.reporting.rendering import render
from perfkit.reporting.writers import csv_text
from perfkit.units import MISSING, percent, show

_SUITE_ORDER = {"torchbench": 0, "huggingface": 1, "timm_models": 2}
_IN_CAPTION = ("device", "mode", "dtype", "shape", "wrapper", "layout")
_FIGURES = ("batch_size", "speedup", "compiled", "eager", "compile")  # of one side, in the order of COLUMNS
_MARKS = {True: "X", False: "√"}  # by whether it failed


def write(result: Comparison, form: str = "") -> str:
    """`form` is 2023 or 2024; by default that of the report that was read, else 2023."""
    source = result.target.details.source_text
    form = form or source.inductor_form
    rows = result.frame
    timed = _timings(result)
    regressions, improvements = timed[timed.verdict == "regression"], timed[timed.verdict == "improvement"]
    others = timed[(timed.verdict == "unchanged") & (result.target.origin in ("measured", "paired"))]
    failing = frames.failing(rows[rows.backend != EAGER])
    broke = failing[(failing.verdict == "broke") | ((failing.verdict == "added") & failing.failing)]

    notes = [notice.text for notice in result.warnings]
    if regressions.empty and result.answer != NOT_WORSE:  # upstream's rule is not the whole answer
        notes.insert(0, result.headline())
    return render(
        "intel_report.md.j2",
        result=result,
        form=form,
        notes=notes,
        figures=COLUMNS[1:],
        regressions=_captioned(regressions),
        improvements=_captioned(improvements),
        others=_captioned(others),
        broke=_captioned(_failures(rows, broke, "new")),
        fixed=_captioned(_failures(rows, failing[failing.verdict == "fixed"], "old")),
        summary=_summary(result),
        software=source.sw_tables or [_software(result, form)],
        commands=repro_commands(result, rows.loc[pd.concat([regressions, improvements, others, broke]).index]),
    )


write_2023 = partial(write, form="2023")
write_2024 = partial(write, form="2024")


def write_search_list(result: Comparison) -> str:
    """guilty_commit_search_model_list.csv, from which Intel's job starts its bisections."""
    rows = result.frame
    is_latency, is_accuracy = rows.metric == "latency", rows.metric == "accuracy"
    failure = rows.verdict.map({"broke": "crash", "fixed": "fixed"})
    move = _upstream_verdicts(result).map({"regression": "drop", "improvement": "improve"})
    has_times = is_latency & (rows.old > 0) & (rows.new > 0)
    only_wrong = has_times & failure.notna() & (shared(rows.verdict, is_accuracy, rows.backend_id) == rows.verdict)
    rows = rows.assign(kind=failure.fillna(move.where(is_latency)))
    lines = []
    for row in rows[
        rows.kind.notna() & (rows.backend != EAGER) & (is_latency | is_accuracy) & ~only_wrong
    ].itertuples():
        case, _ = in_upstream_words(result.target, case_of(row), row.backend)
        scenario = "accuracy" if row.metric == "accuracy" else "performance"
        lines.append((case.suite, case.model, scenario, case.threads or "multiple", row.kind, case.dtype))
    return csv_text(["suite", "name", "scenario", "thread", "kind", "precision"], dict.fromkeys(lines))


def _upstream_verdicts(result: Comparison) -> pd.Series:
    """Upstream's rule on the unrounded ratio, or empty text. A paired row has a better verdict of its own."""
    rows = result.frame
    ratio = 1 / (1 + rows.change.where(rows.change > -1))
    threshold = thresholds.UPSTREAM["inductor"] if result.given.threshold is None else result.given.threshold
    by_rule = first_that_holds([(ratio < 1 - threshold, "regression"), (ratio > 1 + threshold, "improvement")], "")
    return by_rule.mask(rows.evidence == "paired", rows.verdict.where(rows.verdict.isin(MOVED) & ratio.notna(), ""))


def _captioned(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows in upstream's order, each with the caption of its table."""
    return rows.assign(
        caption=list(map(_caption, rows.itertuples())),
        is_single=rows.threads == "single",
        suite_place=rows.suite.map(_SUITE_ORDER),
        lower_name=rows.model.str.lower(),
    ).sort_values(["is_single", "suite_place", "lower_name"], kind="stable")


def _caption(row: Any) -> str:
    words = [" ".join(spell(name, getattr(row, name)) for name in _IN_CAPTION if getattr(row, name))]
    if row.backend != "inductor":
        words.append(f"backend: {row.backend}")
    if row.variant:
        words.append(f"variant: {row.variant}")
    return "; ".join(words)


def _timings(result: Comparison) -> pd.DataFrame:
    """The compiled latencies, with upstream's verdict and its COLUMNS as text. It compares any two batch sizes."""
    rows = result.frame.assign(verdict=_upstream_verdicts(result).replace("", "unchanged"))
    wide = frames.ratios(rows, rows[(rows.metric == "latency") & (rows.backend != EAGER) & rows.change.notna()])
    sides = wide[[f"{name}_{side}" for side in ("new", "old") for name in _FIGURES]]
    ratios = wide[frames.RATIOS]
    figures = sides.join(ratios.where((ratios > 0) & np.isfinite(100 * ratios)).round(2))
    wide[COLUMNS[1:]] = figures.astype("string").fillna("N/A")
    return wide


def _failures(rows: pd.DataFrame, listed: pd.DataFrame, side: str) -> pd.DataFrame:
    """`listed`, with the marks and the cause of what failed on `side`."""
    status, reason = f"{side}_status", listed[f"{side}_reason"]
    checks = rows[(rows.metric == "accuracy") & rows[status].notna()].set_index("backend_id")
    is_wrong = listed.backend_id.map(checks[f"{side}_failed"])
    crashed = is_wrong.ne(True) | ((listed.metric == "latency") & listed[side].isna())
    cause = listed.model + ", " + reason.mask(reason == "", listed[status])
    return listed.assign(accuracy=is_wrong.map(_MARKS).fillna("N/A"), perf=crashed.map(_MARKS), cause=cause)


def _summary(result: Comparison) -> pd.DataFrame:
    """Pass rates and geomean speedups. A published report lists only what it flagged, so it has none."""
    if result.partial or (result.frame.backend == EAGER).all():
        return pd.DataFrame()
    summary = result.summary()
    table = summary[["suite", "configuration", "backend"]].copy()
    for side in frames.SIDES:
        table[f"{side} pass rate"] = list(map(_pass_rate, summary[f"passed_{side}"], summary[f"cases_{side}"]))
    for side in frames.SIDES:
        table[f"{side} geomean speedup"] = summary[f"geomean_{side}"].apply(show, unit="x")
    table["change, same models"] = summary.geomean_change.map(percent)
    if not result.has_baseline:
        table.columns = table.columns.str.removeprefix("new ")
    return table.loc[:, ~table.isin(["", MISSING]).all()].rename(columns=str.capitalize)


def _pass_rate(passed: int, cases: int) -> str:
    return f"{100 * passed // cases}%, {passed}/{cases}" if cases else MISSING


def _software(result: Comparison, form: str) -> list[list[str]]:
    """The header, then a line for each package."""
    old, new = result.baseline, result.target
    lines = [["name", "target_branch", "target_commit", "refer_branch", "refer_commit"]]
    for name in sorted(new.software | new.commits | old.software | old.commits, key=lambda name: name != "torch"):
        lines.append([name])
        for run in (new, old):
            version = run.software.get(name, "/")
            lines[-1] += [version, run.commits.get(name, "")[:10] or version]
    if form == "2024":
        return lines
    nightly = [["Pytorch" if name == "torch" else name, commit, "/"] for name, _, commit, *_ in lines[1:]]
    return [["SW", "Nightly commit", "Main commit"], *nightly]
