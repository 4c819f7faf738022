"""The parts of a report that are neither tables nor plots. Each is a macro in pieces.html.j2 and in pieces.md.j2."""

from __future__ import annotations

import base64
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd

from perfkit.case import spell
from perfkit.comparison import frames
from perfkit.comparison.comparing import Comparison
from perfkit.comparison.headline import SETTLE
from perfkit.comparison.side_by_side import SideBySide
from perfkit.records import Notice
from perfkit.reporting import circumstances
from perfkit.reporting.rendering import macros
from perfkit.reporting.writers import frame_as_csv

MOST_SCRIPTS = 50
MOST_INLINE = 5  # reproducers in an issue
_LABELS = {  # where a finding's kind does not speak for itself
    "added_failing": "new and failing",
    "backend_unavailable": "not available",
    "bisection_contradicts": "doubtful culprit",
    "common_shift": "all moved",
    "culprit_range": "culprit",
    "metrics_changed": "other metrics",
}
_ALARMING = {"outage", "broke", "culprit", "culprit_range", "drift", "unexplained", "regression"}
_ALARMING |= {"compile_latency", "memory", "graph_counts"}


class Piece:
    """A cell's output. JupyterLab and the page show its HTML, and issue.md takes its Markdown."""

    def __init__(self, macro: str, /, **values: Any) -> None:
        self.macro, self.values = macro, values
        self.metadata: dict[str, str] = {}

    @property
    def html(self) -> str:
        return str(getattr(macros("pieces.html.j2"), self.macro)(**self.values)).strip()

    @property
    def markdown(self) -> str:
        write = getattr(macros("pieces.md.j2"), self.macro, None)
        return write(**self.values).strip() if write else ""

    def _repr_mimebundle_(self, **_: Any) -> tuple[dict[str, str], dict[str, Any]]:
        dressed = macros("pieces.html.j2").dressed(self.html)
        return {"text/html": str(dressed), "text/markdown": self.markdown}, {"perfkit": self.metadata}

    def __repr__(self) -> str:
        return f"<perfkit's {self.macro}>"


class Bullet(NamedTuple):
    """A line under a headline."""

    label: str
    text: str
    is_alarm: bool = False
    is_named: bool = False  # its label is a run's name, and no kind of finding


def opening(
    title: str,
    headline: str,
    answer: str,
    about: Iterable[str],
    warnings: Iterable[Notice],
    bullets: Iterable[Bullet] = (),
) -> Piece:
    """The top of a page. `answer` gives its colour, and `title` is that of the browser's tab."""
    sentence, advice, command = headline.partition(SETTLE)
    piece = Piece(
        "opening",
        headline=sentence.strip(),
        answer=answer,
        about=" · ".join(filter(None, about)),
        advice=advice,
        command=command,
        warnings=[notice.text for notice in warnings],
        bullets=list(bullets),
    )
    piece.metadata = {"title": title, "headline": headline, "answer": answer}
    return piece


def verdict(result: Comparison | SideBySide) -> Piece:
    """The answer in a sentence, what qualifies it, and the findings."""
    if isinstance(result, SideBySide):
        title = f"{len(result.runs)} runs, each against {result.names[0]}"
        runs = result.by_name().items()
        bullets = [Bullet(name, one.headline().partition(SETTLE)[0], one.regressed, True) for name, one in runs]
        return opening(title, result.headline(), result.answer, [title], result.warnings, bullets)
    shared = [spell(name, value) for name, value in result.name.shared.items() if name not in ("model", "variant")]
    title, basis = result.target_title, "with no baseline, so it says nothing of regressions"
    if result.has_baseline:
        title, basis = (
            f"{title} against {result.baseline_title}",
            f"threshold {circumstances.latency_threshold(result)}",
        )
    answer = result.answer if result.has_baseline else "one_run"
    return opening(
        title, result.headline(), answer, [title, ", ".join(shared), basis], result.warnings, _bullets(result)
    )


def _bullets(result: Comparison) -> list[Bullet]:
    findings, causes = result.findings, []
    if not result.has_baseline:
        findings = findings[findings.kind != "added"]
    if diagnosis := result.diagnosis:  # its conclusion speaks for the rows
        findings = findings[findings.kind.isin(["culprit", "culprit_range", "workaround"])]
        causes = [Bullet("also", one.text) for one in diagnosis.causes if one.text not in diagnosis.conclusion.text]
    labels = findings.kind.replace(_LABELS).str.replace("_", " ")
    return [*map(Bullet, labels, findings.text, findings.kind.isin(_ALARMING)), *causes]


def builds(result: Comparison | SideBySide, headings: Sequence[str] = ("Baseline", "Target")) -> Piece:
    """The builds, the commits between them, the machine, the configuration, and the links that the source gives."""
    if isinstance(result, SideBySide):
        runs, headings = result.runs, result.names
        facts = circumstances.ranges(result) + circumstances.conditions(result.comparisons[-1])
    else:
        runs = [result.baseline, result.target] if result.has_baseline else [result.target]
        facts = circumstances.links(result) + circumstances.conditions(result)
    return Piece("builds", headings=headings[-len(runs) :], lines=circumstances.builds(runs), facts=facts)


def commands(result: Comparison | SideBySide, most: int = MOST_SCRIPTS) -> Piece:
    """For each row that got worse, the commands that compare both builds, explain it and bisect it."""
    scripts = [(name, "\n".join(lines)) for name, lines in result.commands(most).items()]
    remarks, published = [], []
    if isinstance(result, Comparison):
        remarks = list(filter(None, (supplement.why_no_commands() for supplement in result.supplements)))
        published = list(result.target.details.source_text.repro_lines)
    return Piece("commands", scripts=scripts, is_cut=len(scripts) == most, remarks=remarks, published=published)


def reproducers(result: Comparison) -> Piece:
    """Each script, with what it printed on both builds. The issue gets one for each of the worst operators."""
    builds = [run.software.get("torch", "") for run in (result.baseline, result.target)]
    leading = {one.title.partition(" (")[0]: one for one in reversed(result.reproducers)}
    shown = [one for one in result.reproducers if one in leading.values()][:MOST_INLINE]
    return Piece("reproducers", scripts=result.reproducers, shown=shown, builds=builds)


def logs(result: Comparison) -> Piece:
    """The end of each failure's output, folded. One that several share is shown once."""
    rows = frames.failing(result.frame)
    first = rows[rows.new_log != ""].drop_duplicates("new_log")
    return Piece("logs", logs=[(result.name(row, row.backend), row.new_log) for row in first.itertuples()])


def diffs(named_diffs: Iterable[tuple[str, list[str]]]) -> Piece:
    """Each is a name, and the lines of a unified diff. The issue gets the first."""
    return Piece("diffs", diffs=list(named_diffs))


def attach(files: Mapping[str, str | pd.DataFrame]) -> Piece:
    """Links that download these files. An export writes them beside its page. A DataFrame is written as CSV."""
    encoded = {}
    for name, content in files.items():
        text = frame_as_csv(content) if isinstance(content, pd.DataFrame) else content
        encoded[name] = base64.b64encode(text.encode(errors="replace")).decode()
    return Piece("attachments", files=encoded)
