"""The pieces that the notebooks show, one for each cell. A piece with nothing to show is None."""

from __future__ import annotations

import html
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from perfkit.analyse.results import MOVED, Comparison, spell
from perfkit.render import breakdowns, heatmaps, plots, tables
from perfkit.render.markup import Table, printable, to_html
from perfkit.units import count

STYLE = Path(__file__).parent / "template" / "pieces.css"
UNFOLDED_ROWS = 30
MOST_LOGS = 20
_ALARMING = ("outage", "broke", "culprit", "regression", "compile_latency", "memory", "graph_counts")


@dataclass(frozen=True)
class Html:
    body: str

    def _repr_html_(self) -> str:
        # The last two classes keep JupyterLab from typesetting what stands between dollar signs.
        return f'<div class="perfkit tex2jax_ignore mathjax_ignore">{self.body}</div>'

    def __repr__(self) -> str:
        return "(shown as HTML)"


def _piece(*parts: str | Table, otherwise: str = "") -> Html | None:
    body = "".join(part if isinstance(part, str) else _folded(part) for part in parts if part)
    return Html(body or f'<p class="quiet">{otherwise}</p>') if body or otherwise else None


def _folded(table: Table, most: int = UNFOLDED_ROWS) -> str:
    """A long table shows its first rows, and holds the whole in a fold."""
    whole, size = table.html(), len(table.rows)
    if size <= most:
        return whole
    del table.rows[most // 2 :]
    top = f'<div class="first-rows">{table.html()}</div>' if table.rows else ""
    return f'<div class="long">{top}<details><summary>All {size:,} rows</summary>{whole}</details></div>'


def _heading(text: str, table: Table, most: int = UNFOLDED_ROWS) -> str:
    return f"<h3>{to_html(text)}</h3>{_folded(table, most)}" if table else ""


class Page:
    """A comparison, ready to be shown. `page.comparison.rows` is the whole of it as a DataFrame."""

    def __init__(self, comparison: Comparison) -> None:
        self.comparison = comparison
        outage = any(finding.kind == "outage" for finding in comparison.findings)
        self.unfolded = 0 if outage else UNFOLDED_ROWS  # an outage's rows all say the same

    def verdict(self) -> Html:
        """The sentence, what qualifies it, and the findings."""
        result = self.comparison
        shared = [spell(name, value) for name, value in result.name.shared.items() if name not in ("model", "variant")]
        about = [f"<b>{to_html(result.target.name)}</b> against <b>{to_html(result.baseline.name)}</b>"]
        about += [to_html(", ".join(shared))] * bool(shared) + [f"threshold {100 * result.thresholds.latency:.3g}%"]
        cautions = _list("ul", "cautions", (f"<li>{to_html(notice.text)}</li>" for notice in result.warnings))
        findings = _list(
            "ol",
            "findings",
            (
                f'<li class="{"alarm" * (finding.kind in _ALARMING)}">'
                f'<span class="kind">{finding.kind.replace("_", " ")}</span>'
                f'<span>{to_html(finding.text)}</span><span class="size">{count(len(finding.rows), "row")}</span></li>'
                for finding in result.findings
            ),
        )
        tone = "worse" if result.regressed else "fine"
        return Html(
            f'<style>{STYLE.read_text()}</style><p class="verdict {tone}">{to_html(result.headline())}</p>'
            f'<p class="quiet">{" · ".join(about)}</p>{cautions}{findings}'
        )

    def regressions(self) -> Html | None:
        return _piece(*tables.moved(self.comparison, "regression"))

    def improvements(self) -> Html | None:
        return _piece(*tables.moved(self.comparison, "improvement"))

    def unsettled(self) -> Html | None:
        return _piece(*tables.moved(self.comparison, "inconclusive", "incomparable"))

    def confirmation(self) -> Html | None:
        outcomes = {"confirmed", "not_reproduced", "confirmation_inconclusive"}
        rows = [row for row in self.comparison.having(*tables.MARKS) if outcomes & {*row.flags}]
        return _piece(tables.details(self.comparison, rows))

    def summary(self) -> Html | None:
        return _piece(tables.summary(self.comparison))

    def ratios(self) -> Html | None:
        return _piece(plots.ratios(self.comparison))

    def sides(self) -> Html | None:
        return _piece(plots.sides(self.comparison))

    def compile_latency(self) -> Html | None:
        return _piece(plots.compile_latency(self.comparison))

    def samples(self) -> Html | None:
        return _piece(plots.samples(self.comparison))

    def failures(self) -> Html | None:
        result, rows = self.comparison, tables.failing(self.comparison)
        logs = {row.after.log: row for row in reversed(rows) if row.after and row.after.log}
        folds = "".join(
            f"<details><summary>Log of {to_html(result.name(row.case, row.backend))}</summary>{_code(log)}</details>"
            for log, row in list(logs.items())[::-1][:MOST_LOGS]
        )
        nothing = "The report lists none." if result.partial else "Nothing fails, and both runs have the same cases."
        table = tables.failures(result, rows)
        return _piece(_folded(table, self.unfolded) if table else "", folds, otherwise=nothing)

    def repro(self) -> Html | None:
        commands = tables.commands(self.comparison, self.comparison.having("regression", "broke"))
        code = _code("\n".join(commands))
        folded = f"<details><summary>{len(commands)} commands</summary>{code}</details>" if len(commands) > 12 else code
        return _piece(folded * bool(commands))

    def all_rows(self) -> Html | None:
        table = tables.details(self.comparison, self.comparison.results, notes=False)
        size = len(table.rows)
        return _piece(f"<details><summary>{count(size, 'row')}</summary>{table.html()}</details>" * bool(size))

    def software(self) -> Html | None:
        return _piece(tables.software(self.comparison).html())

    def matrix(self, *metrics: str) -> Html | None:
        """Model by backend: one table for each metric and mode."""
        rows = [row for row in self.comparison.results if row.metric in metrics]
        titles = {
            (row.metric, row.case.mode): f"{row.title.capitalize()}, {row.case.mode}".rstrip(", ") for row in rows
        }
        return _piece(
            *(
                _heading(title, breakdowns.matrix(self.comparison, *key), self.unfolded)
                for key, title in sorted(titles.items())
            )
        )

    def status_changes(self) -> Html | None:
        return _piece(breakdowns.status_changes(self.comparison))

    def bisection(self) -> Html | None:
        return _piece(breakdowns.bisection(self.comparison))

    def optimizer_changes(self) -> Html | None:
        return _piece(heatmaps.optimizer_changes(self.comparison))

    def optimizer_times(self) -> Html | None:
        return _piece(heatmaps.optimizer_times(self.comparison))

    def shared_traits(self) -> Html | None:
        anything = any(row.verdict in MOVED for row in self.comparison.results)
        return _piece(breakdowns.shared_traits(self.comparison), otherwise="The changes share nothing." * anything)

    def coverage(self) -> Html | None:
        """The tests that are no longer run, the new ones, and the failures."""
        result, parts = self.comparison, []
        groups = {
            "No longer run": ("removed",),
            "Newly added": ("added",),
            "Failures": ("broke", "fixed", "still_failing"),
        }
        for title, verdicts in groups.items():
            rows = [row for row in tables.failing(result) if row.verdict in verdicts]
            whole = tables.failures(result, rows)
            if len(rows) > UNFOLDED_ROWS:
                parts += [_heading(title, breakdowns.tests_by_model(result, rows)), _folded(whole, most=0)]
            else:
                parts.append(_heading(title, whole))
        return _piece(*parts, otherwise="No test was lost or added, and none fails.")


def _list(tag: str, name: str, items: Iterable[str]) -> str:
    body = "".join(items)
    return f'<{tag} class="{name}">{body}</{tag}>' if body else ""


def _code(text: str) -> str:
    return f"<pre>{html.escape(printable(text))}</pre>"
