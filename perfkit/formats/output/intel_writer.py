"""Write Intel's Inductor report: that of 2023, with `*` rows, or that of 2024, with suite and thread columns."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import Any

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
from perfkit.records import Run
from perfkit.reporting import tables
from perfkit.reporting.markup import fenced, unlinked
from perfkit.reporting.text_tables import filled_columns
from perfkit.reporting.writers import csv_text

_SUITE_ORDER = {"torchbench": 0, "huggingface": 1, "timm_models": 2}
_IN_CAPTION = ("device", "mode", "dtype", "shape", "wrapper", "layout")


def write(result: Comparison, form: str = "") -> str:
    """`form` is 2023 or 2024; by default that of the report that was read, else 2023."""
    form = form or result.target.details.source_text.inductor_form
    rows = result.frame.assign(upstream=_upstream_verdicts(result))
    compiled = rows[(rows.metric == "latency") & (rows.backend != EAGER) & rows.change.notna()]
    regressions = compiled[compiled.upstream == "regression"]
    sections = {
        "new_perf_regression": regressions,
        "new_perf_improvement": compiled[compiled.upstream == "improvement"],
    }
    if result.target.origin in ("measured", "paired"):
        sections["other_models"] = compiled[compiled.upstream == ""]
    failing = frames.failing(rows[rows.backend != EAGER])
    broke = failing[(failing.verdict == "broke") | ((failing.verdict == "added") & failing.failing)]
    fixed = failing[failing.verdict == "fixed"]

    against = f"{result.baseline.date.replace('-', '_')} nightly" if result.baseline.date else result.baseline_title
    found = "no perf regression found" if regressions.empty else "perf regression found"
    parts = [_paragraph(f"{found} - compare with {against}")]
    if regressions.empty and result.answer != NOT_WORSE:  # upstream's rule is not the whole answer
        parts.append(_paragraph(f"Note: {result.headline()}"))
    parts += [_paragraph(f"Note: {notice.text}") for notice in result.warnings]
    dated = f" in {result.target.date}" if result.target.date else ""
    if regressions.empty:  # upstream always has this table
        parts += [_paragraph("new_perf_regression" + dated), _timing_table(rows, regressions, form)]
    for label, section in sections.items():
        for caption, own in _by_configuration(section):
            parts += [_paragraph(label + dated), _paragraph(caption), _timing_table(rows, own, form)]
    for label, section in (("new_failures", broke), ("new_fixed_failures", fixed)):
        for caption, own in _by_configuration(section):
            parts += [_paragraph(label + dated), _paragraph(caption), _failure_table(rows, own)]
    if summary := filled_columns(tables.summary(result)):
        texts = zip(*(column.texts for column in summary), strict=True)
        parts += [_paragraph("Summary"), _table([column.heading for column in summary], texts)]
    for header, *lines in result.target.details.source_text.sw_tables or [_software(result, form)]:
        if lines:
            parts += [_paragraph("Reference SW info" if header[0] == "item" else "SW info"), _table(header, lines)]
    if commands := repro_commands(result, pd.concat([*sections.values(), broke])):
        parts += [_paragraph("Repro"), "\n" + fenced("\n".join(commands), "sh")]
    return "\n".join(filter(None, parts)) + "\n"


def write_2023(result: Comparison) -> str:
    return write(result, "2023")


def write_2024(result: Comparison) -> str:
    return write(result, "2024")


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


def _by_configuration(rows: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """The caption and the rows of each table, in upstream's order."""
    order = pd.DataFrame(
        {
            "is_single": rows.threads == "single",
            "suite": rows.suite.map(_SUITE_ORDER).fillna(len(_SUITE_ORDER)),
            "model": rows.model.str.lower(),
        }
    )
    rows = rows.loc[order.sort_values(list(order), kind="stable").index]
    captions = pd.Series(map(_caption, rows.itertuples()), rows.index, str)
    return iter(rows.groupby(captions, sort=False))


def _caption(row: Any) -> str:
    words = [" ".join(spell(name, getattr(row, name)) for name in _IN_CAPTION if getattr(row, name))]
    if row.backend != "inductor":
        words.append(f"backend: {row.backend}")
    if row.variant:
        words.append(f"variant: {row.variant}")
    return "; ".join(words)


def _timing_table(rows: pd.DataFrame, listed: pd.DataFrame, form: str) -> str:
    """`listed` are the latencies among `rows` that the table shows."""
    as_upstream = listed.assign(verdict=listed.upstream.replace("", "unchanged"))  # it compares any two batch sizes
    ratios = list(frames.ratios(rows, as_upstream).itertuples())
    if form == "2024":
        lines = [[line.suite, line.model, line.threads, *_figures(line)] for line in ratios]
        return _table(["suite", "name", "thread", *COLUMNS[1:]], lines)
    lines = []
    for single in (False, True):
        lines += [[line.model, *_figures(line)] for line in ratios if (line.threads == "single") == single]
        lines.append(["*"] * len(COLUMNS))
    return _table(COLUMNS, lines)


def _figures(line: Any) -> list[str]:
    """The cells of COLUMNS after the name, from a line of `result.ratios()`."""
    cells = []
    for side in ("new", "old"):
        size = getattr(line, f"batch_size_{side}")
        cells.append("N/A" if pd.isna(size) else str(size))
        cells += [_float(getattr(line, f"{name}_{side}")) for name in ("speedup", "compiled", "eager", "compile")]
    return cells + [_ratio(getattr(line, f"{name}_ratio")) for name in ("speedup", "eager", "inductor", "compile")]


def _ratio(ratio: float) -> str:
    return _float(round(100 * ratio) / 100) if 0 < 100 * ratio < math.inf else "N/A"  # as NumPy rounds


def _float(value: float) -> str:
    return "N/A" if math.isnan(value) else repr(float(value))


def _failure_table(rows: pd.DataFrame, listed: pd.DataFrame) -> str:
    """Each line tells of the side that failed: the baseline for what was fixed, else the target."""
    checks = rows[rows.metric == "accuracy"].set_index("backend_id")
    is_wrong = {side: checks[f"{side}_failed"][checks[f"{side}_status"].notna()].to_dict() for side in frames.SIDES}
    lines = []
    for row in listed.itertuples():
        side = "old" if row.verdict == "fixed" else "new"
        wrong = is_wrong[side].get(row.backend_id)
        crashed = not wrong or (row.metric == "latency" and math.isnan(getattr(row, side)))
        cause = getattr(row, f"{side}_reason") or getattr(row, f"{side}_status")
        marks = ["N/A" if wrong is None else _mark(wrong), _mark(crashed)]
        lines.append([row.suite, row.model, row.threads, *marks, f"{row.model}, {cause}"])
    return _table(["suite", "name", "thread", "accuracy", "perf", "reason(reference only)"], lines)


def _mark(failed: bool) -> str:
    return "X" if failed else "√"


def _software(result: Comparison, form: str) -> list[list[str]]:
    old, new = result.baseline, result.target
    names = sorted(new.software | new.commits | old.software | old.commits, key=lambda name: name != "torch")

    def build(run: Run, name: str) -> str:
        return run.commits.get(name, "")[:10] or run.software.get(name, "/")

    if form == "2024":
        header = ["name", "target_branch", "target_commit", "refer_branch", "refer_commit"]
        lines = [
            [name, new.software.get(name, "/"), build(new, name), old.software.get(name, "/"), build(old, name)]
            for name in names
        ]
    else:
        header = ["SW", "Nightly commit", "Main commit"]
        lines = [["Pytorch" if name == "torch" else name, build(new, name), "/"] for name in names]
    return [header, *lines]


def _paragraph(text: str) -> str:
    return f"<p>{unlinked(text)}</p>" if text else ""


def _table(header: Iterable[str], lines: Iterable[Iterable[str]]) -> str:
    def row(cells: Iterable[str], tag: str, opening: str = "<tr>") -> str:
        return "\n".join([f"    {opening}", *(f"      <{tag}>{unlinked(cell)}</{tag}>" for cell in cells), "    </tr>"])

    head = row(header, "th", '<tr style="text-align: right;">')
    body = [row(cells, "td") for cells in lines]
    return "\n".join(
        [
            '<table border="1" class="dataframe table">',
            "  <thead>",
            head,
            "  </thead>",
            "  <tbody>",
            *body,
            "  </tbody>",
            "</table>",
        ]
    )
