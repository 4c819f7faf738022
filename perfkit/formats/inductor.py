"""Intel's Inductor report: the tables of 2023, with `*` rows, or those of 2024, with suite and thread columns."""

from __future__ import annotations

from collections.abc import Iterable

from perfkit.case import EAGER, spell
from perfkit.comparison.results import MOVED, Comparison, Row
from perfkit.measuring.repro_commands import repro_commands
from perfkit.reporting import tables
from perfkit.reporting.markup import fenced, unlinked

THRESHOLD = 0.1
_SIDE_COLUMNS = ("batch_size", "speed_up", "inductor", "eager", "compilation_latency")
COLUMNS = [
    "name",
    *(f"{column}_{side}" for side in ("new", "old") for column in _SIDE_COLUMNS),
    "Ratio Speedup(New/old)",
    "Eager Ratio(old/new)",
    "Inductor Ratio(old/new)",
    "Compilation_latency_Ratio(old/new)",
]
_SUITE_ORDER = {"torchbench": 0, "huggingface": 1, "timm_models": 2}


def write(result: Comparison, form: str = "") -> str:
    """`form` is 2023 or 2024; by default that of the report that was read, else 2023."""
    form = form or result.target.details.get("inductor_form", "2023")
    compiled = [row for row in result.results if row.metric == "latency" and row.backend != EAGER]
    by_verdict = {
        verdict: [row for row in compiled if _upstream_verdict(result, row) == verdict] for verdict in (*MOVED, "")
    }
    against = f"{result.baseline.date.replace('-', '_')} nightly" if result.baseline.date else result.baseline.name
    found = "perf regression found" if by_verdict["regression"] else "no perf regression found"
    parts = [_paragraph(f"{found} - compare with {against}")]
    parts += [_paragraph(f"Note: {notice.text}") for notice in result.warnings]
    dated = f" in {result.target.date}" if result.target.date else ""
    sections = {"new_perf_regression": by_verdict["regression"], "new_perf_improvement": by_verdict["improvement"]}
    if result.target.origin in ("measured", "paired"):
        sections["other_models"] = [row for row in by_verdict[""] if row.change is not None]
    for label, rows in sections.items():
        for caption, own in _by_configuration(rows).items() or [("", [])] * (label == "new_perf_regression"):
            parts += [_paragraph(label + dated), _paragraph(caption), _timings(result, own, form)]
    failing = [row for row in tables.failing(result) if row.backend != EAGER]
    broke = [row for row in failing if row.verdict == "broke" or (row.verdict == "added" and "failing" in row.flags)]
    for label, rows in (
        ("new_failures", broke),
        ("new_fixed_failures", [row for row in failing if row.verdict == "fixed"]),
    ):
        for caption, own in _by_configuration(rows).items():
            parts += [_paragraph(label + dated), _paragraph(caption), _failures(result, own)]
    if summary := tables.summary(result):
        parts += [
            _paragraph("Summary"),
            _table(summary.headings, ([cell.text for cell in row] for row in summary.rows)),
        ]
    for header, *lines in result.target.details.get("sw_tables") or [_software(result, form)]:
        parts += [_paragraph("Reference SW info" if header[0] == "item" else "SW info"), _table(header, lines)] * bool(
            lines
        )
    if commands := repro_commands(result, [row for rows in sections.values() for row in rows] + broke):
        parts += [_paragraph("Repro"), "\n" + fenced("\n".join(commands), "sh")]
    return "\n".join(filter(None, parts)) + "\n"


def _upstream_verdict(result: Comparison, row: Row) -> str:
    """Upstream's rule on the unrounded ratio. A paired row has a better verdict of its own."""
    if row.change is None or row.change <= -1:
        return ""
    if row.evidence == "paired":
        return row.verdict if row.verdict in MOVED else ""
    ratio, threshold = 1 / (1 + row.change), THRESHOLD if result.asked is None else result.asked
    return "regression" if ratio < 1 - threshold else "improvement" if ratio > 1 + threshold else ""


def _by_configuration(rows: Iterable[Row]) -> dict[str, list[Row]]:
    """One table for each configuration, which the caption names."""
    groups: dict[str, list[Row]] = {}
    for row in sorted(
        rows,
        key=lambda row: (row.case.threads == "single", _SUITE_ORDER.get(row.case.suite, 3), row.case.model.lower()),
    ):
        named = ("device", "mode", "dtype", "shape", "wrapper", "layout")
        words = [" ".join(spell(name, getattr(row.case, name)) for name in named if getattr(row.case, name))]
        words += [f"backend: {row.backend}"] * (row.backend != "inductor") + [f"variant: {row.case.variant}"] * bool(
            row.case.variant
        )
        groups.setdefault("; ".join(words), []).append(row)
    return groups


def _timings(result: Comparison, rows: list[Row], form: str) -> str:
    if form == "2024":
        lines = [[row.case.suite, row.case.model, row.case.threads, *_figures(result, row)] for row in rows]
        return _table(["suite", "name", "thread", *COLUMNS[1:]], lines)
    lines = []
    for single in (False, True):
        lines += [[row.case.model, *_figures(result, row)] for row in rows if (row.case.threads == "single") == single]
        lines.append(["*"] * len(COLUMNS))
    return _table(COLUMNS, lines)


def _figures(result: Comparison, row: Row) -> list[str]:
    speedup, compiling = (result.sibling(row, row.backend, metric) for metric in ("speedup", "compile_latency"))
    eager = result.sibling(row, EAGER, "latency")
    cells = []
    for side, level in (("new", row.after), ("old", row.before)):
        cells.append(level.batch_size if level and level.batch_size else "N/A")
        cells += [_float(getattr(other, side, None)) for other in (speedup, row, eager, compiling)]
    for other, over, under in (
        (speedup, "new", "old"),
        (eager, "old", "new"),
        (row, "old", "new"),
        (compiling, "old", "new"),
    ):
        top, bottom = getattr(other, over, None), getattr(other, under, None)
        cells.append(_float(round(100 * (top / bottom)) / 100 if top and bottom else None))  # as NumPy rounds
    return cells


def _float(value: float | None) -> str:
    return "N/A" if value is None else repr(float(value))


def _failures(result: Comparison, rows: list[Row]) -> str:
    def line(row: Row) -> list[str]:
        side = "before" if row.verdict == "fixed" else "after"
        cause, accuracy = getattr(row, side), getattr(result.sibling(row, row.backend, "accuracy"), side, None)
        wrong = accuracy is not None and accuracy.failed
        crashed = not wrong or (row.metric == "latency" and cause.value is None)
        marks = ["X" if wrong else "√" if accuracy else "N/A", "X" if crashed else "√"]
        case = row.case
        return [case.suite, case.model, case.threads, *marks, f"{case.model}, {cause.reason or cause.status}"]

    return _table(["suite", "name", "thread", "accuracy", "perf", "reason(reference only)"], map(line, rows))


def _software(result: Comparison, form: str) -> list[list[str]]:
    old, new = result.baseline, result.target
    names = sorted(new.software | new.commits | old.software | old.commits, key=lambda name: name != "torch")

    def build(software: dict[str, str], commits: dict[str, str], name: str) -> str:
        return commits.get(name, "")[:10] or software.get(name, "/")

    if form == "2024":
        header = ["name", "target_branch", "target_commit", "refer_branch", "refer_commit"]
        sides = [
            [
                text
                for run in (new, old)
                for text in (run.software.get(name, "/"), build(run.software, run.commits, name))
            ]
            for name in names
        ]
        return [header, *([name, *cells] for name, cells in zip(names, sides, strict=True))]
    lines = [["Pytorch" if name == "torch" else name, build(new.software, new.commits, name), "/"] for name in names]
    return [["SW", "Nightly commit", "Main commit"], *lines]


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
