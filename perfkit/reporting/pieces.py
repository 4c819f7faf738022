"""The parts of a page that are neither tables nor plots, as HTML."""

from __future__ import annotations

import html
from collections.abc import Iterable
from pathlib import Path

from perfkit.case import spell
from perfkit.comparison.comparing import Comparison
from perfkit.comparison.headline import SETTLE
from perfkit.comparison.side_by_side import SideBySide
from perfkit.privacy import without_folders
from perfkit.records import Notice
from perfkit.reporting import circumstances, tables
from perfkit.reporting.circumstances import Fact
from perfkit.reporting.markup import linked, printable, to_html

TEMPLATE = Path(__file__).parent / "template"
STYLE = f"<style>{(TEMPLATE / 'pieces.css').read_text('utf-8')}</style>"
NONE = '<p class="quiet none">none</p>'  # a report leaves out the section that shows this
MOST_LOGS = 20
MOST_SCRIPTS = 50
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


def dressed(body: str) -> str:
    """Each output brings its own style, so that it looks right whichever other cells were run."""
    # The last two classes keep JupyterLab from typesetting what stands between dollar signs.
    return f'{STYLE}<div class="perfkit tex2jax_ignore mathjax_ignore">{body or NONE}</div>'


def opening(headline: str, answer: str, about: str, cautions: Iterable[Notice] = ()) -> str:
    """The top of a page. `answer` gives its colour; `about` is HTML."""
    headline, settle, settling_command = headline.partition(SETTLE)
    subtitle = f'<p class="quiet">{about}</p>' if about else ""
    return (
        f'<p class="verdict {answer}">{to_html(headline.strip())}</p>'
        + subtitle
        + (f"<p>{settle}</p>{command(settling_command)}" if settle else "")
        + listing("ul", "cautions", (f"<li>{to_html(without_folders(notice.text))}</li>" for notice in cautions))
    )


def verdict(result: Comparison) -> str:
    """The sentence, and what qualifies it."""
    runs = f"<b>{to_html(result.target_title)}</b>"
    shared = [spell(name, value) for name, value in result.name.shared.items() if name not in ("model", "variant")]
    about = [to_html(", ".join(shared))] if shared else []
    if not result.has_baseline:
        about.append("with no baseline, so it says nothing of regressions")
        return opening(result.headline(), "one_run", " · ".join([runs, *about]), result.warnings)
    runs += f" against <b>{to_html(result.baseline_title)}</b>"
    about.append(f"threshold {circumstances.latency_threshold(result)}")
    return opening(result.headline(), result.answer, " · ".join([runs, *about]), result.warnings)


def findings(result: Comparison) -> str:
    items = (
        _finding(_LABELS.get(found.kind, found.kind.replace("_", " ")), found.text, found.kind in _ALARMING)
        for found in result.findings.itertuples()
        if result.has_baseline or found.kind != "added"
    )
    return listing("ol", "findings", items)


def verdict_of_runs(runs: SideBySide) -> str:
    """The overall sentence, and under it each run's own."""
    items = (_finding(name, one.headline(), one.regressed) for name, one in runs.by_name().items())
    top = opening(runs.headline(), runs.answer, f"{len(runs.runs)} runs, each against the first", runs.warnings)
    return top + listing("ol", "findings runs", items)


def _finding(kind: str, text: str, alarming: bool) -> str:
    label = f'<span class="kind">{to_html(kind)}</span>'
    return f'<li class="{"alarm" if alarming else ""}">{label}<span>{to_html(text)}</span></li>'


def facts(found: Iterable[Fact]) -> str:
    items = (f"<li>{to_html(fact.label)}: {linked(to_html(fact.text), fact.link)}</li>" for fact in found)
    return listing("ul", "facts", items)


def logs(result: Comparison) -> str:
    """The end of each failure's output, folded. One that several share is shown once."""
    rows = tables.failing(result)
    first = rows[rows.new_log != ""].drop_duplicates("new_log")
    folds = [
        fold(f"Log of {result.name(row, row.backend)}", code(row.new_log)) for row in first.head(MOST_LOGS).itertuples()
    ]
    if len(first) > MOST_LOGS:
        folds.append(quiet(f"These are {MOST_LOGS} of {len(first)} logs; the run's samples have them all."))
    return "".join(folds)


def commands(result: Comparison | SideBySide) -> str:
    """The script of the worst row, and those of the next ones folded."""
    scripts = list(result.commands(MOST_SCRIPTS + 1).items())
    parts = [heading(name) + command("\n".join(lines)) for name, lines in scripts[:1]]
    if others := [fold(name, command("\n".join(lines))) for name, lines in scripts[1:MOST_SCRIPTS]]:
        if len(scripts) > MOST_SCRIPTS:
            others.append(quiet("In a notebook, result.commands() has those of the remaining rows."))
        parts.append(fold("The same for the other rows", "".join(others)))
    if isinstance(result, Comparison):
        parts[:0] = [quiet(text) for one in result.supplements if (text := one.why_no_commands())]
        if own := result.target.details.source_text.repro_lines:
            parts.append(heading("The source's own commands") + command("\n".join(own)))
    return "".join(parts)


def fold(summary: str, body: str, shown: bool = False) -> str:
    tag = "<details open>" if shown else "<details>"
    return f"{tag}<summary>{to_html(summary)}</summary>{body}</details>"


def heading(text: str) -> str:
    return f"<h3>{to_html(text)}</h3>"


def quiet(text: str) -> str:
    return f'<p class="quiet">{to_html(text)}</p>'


def listing(tag: str, name: str, items: Iterable[str]) -> str:
    body = "".join(items)
    return f'<{tag} class="{name}">{body}</{tag}>' if body else ""


def code(text: str) -> str:
    return f"<pre>{html.escape(printable(text))}</pre>"


def command(text: str) -> str:
    """A report gives it a button that copies it."""
    return f'<pre class="command">{html.escape(printable(text))}</pre>'
