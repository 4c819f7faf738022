"""The parts of a page that are neither tables nor plots, as HTML."""

from __future__ import annotations

import html
from collections.abc import Iterable
from pathlib import Path

from perfkit.case import spell
from perfkit.comparison.frames import failing
from perfkit.comparison.results import Comparison
from perfkit.comparison.side_by_side import SideBySide
from perfkit.comparison.thresholds import BEYOND_NOISE
from perfkit.records import Notice
from perfkit.reporting.markup import printable, to_html
from perfkit.units import count, threshold_text

TEMPLATE = Path(__file__).parent / "template"
STYLE = f"<style>{(TEMPLATE / 'pieces.css').read_text('utf-8')}</style>"
NONE = '<p class="quiet none">none</p>'  # a report leaves out the section that shows this
MOST_LOGS = 20
UNFOLDED_COMMANDS = 3
_ALARMING = "outage broke culprit culprit_range drift regression compile_latency memory graph_counts".split()  # noqa: SIM905


def dressed(body: str) -> str:
    """Each output brings its own style, so that it looks right whichever other cells were run."""
    # The last two classes keep JupyterLab from typesetting what stands between dollar signs.
    return f'{STYLE}<div class="perfkit tex2jax_ignore mathjax_ignore">{body or NONE}</div>'


def opening(headline: str, answer: str, about: str, cautions: Iterable[Notice] = ()) -> str:
    """The top of a page. `answer` gives its colour; `about` is HTML."""
    subtitle = f'<p class="quiet">{about}</p>' if about else ""
    return (
        f'<p class="verdict {answer}">{to_html(headline)}</p>'
        + subtitle
        + listing("ul", "cautions", (f"<li>{to_html(notice.text)}</li>" for notice in cautions))
    )


def verdict(result: Comparison) -> str:
    """The sentence, and what qualifies it."""
    runs = f"<b>{to_html(result.target.name)}</b>"
    shared = [spell(name, value) for name, value in result.name.shared.items() if name not in ("model", "variant")]
    about = [to_html(", ".join(shared))] if shared else []
    if not result.has_baseline:
        about.append("with no baseline, so it says nothing of regressions")
        return opening(result.headline(), "one_run", " · ".join([runs, *about]), result.warnings)
    threshold = f"threshold {threshold_text(result.thresholds.latency)}"
    noise_known = any(row.evidence == "history" for row in result.results)
    if result.asked is None and noise_known and result.thresholds.latency > BEYOND_NOISE:
        threshold += f", or {threshold_text(BEYOND_NOISE)} beyond a known noise"
    runs += f" against <b>{to_html(result.baseline.name)}</b>"
    return opening(result.headline(), result.answer, " · ".join([runs, *about, threshold]), result.warnings)


def findings(result: Comparison) -> str:
    items = (
        _finding(found.kind.replace("_", " "), found.text, count(len(found.rows), "row"), found.kind in _ALARMING)
        for found in result.findings
        if result.has_baseline or found.kind != "added"
    )
    return listing("ol", "findings", items)


def verdict_of_runs(runs: SideBySide) -> str:
    """The overall sentence, and under it each run's own."""
    items = (
        _finding(name, one.headline(), count(len(one.results), "row"), one.regressed)
        for name, one in runs.by_name().items()
    )
    top = opening(runs.headline(), runs.answer, f"{len(runs.runs)} runs, each against the first", runs.warnings)
    return top + listing("ol", "findings runs", items)


def _finding(kind: str, text: str, size: str, alarming: bool) -> str:
    return (
        f'<li class="{"alarm" if alarming else ""}"><span class="kind">{to_html(kind)}</span>'
        f'<span>{to_html(text)}</span><span class="size">{size}</span></li>'
    )


def logs(result: Comparison) -> str:
    """The end of each failure's output, folded. One that several share is shown once."""
    first: dict[str, str] = {}
    for row in failing(result):
        if row.after and row.after.log:
            first.setdefault(row.after.log, result.name(row.case, row.backend))
    folds = [fold(f"Log of {name}", code(log)) for log, name in list(first.items())[:MOST_LOGS]]
    if len(first) > MOST_LOGS:
        folds.append(quiet(f"These are {MOST_LOGS} of {len(first)} logs; the run's samples have them all."))
    return "".join(folds)


def commands(result: Comparison | SideBySide) -> str:
    blocks = [heading(name) + code("\n".join(own)) for name, own in result.commands().items()]
    shown = blocks[:UNFOLDED_COMMANDS]
    if rest := blocks[UNFOLDED_COMMANDS:]:
        shown.append(fold(count(len(rest), "more row"), "".join(rest)))
    return "".join(shown)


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
