"""The pieces that the notebooks show, one for each cell. A piece with nothing to show is None."""

from __future__ import annotations

from typing import Any

from perfkit.case import spell
from perfkit.comparison.results import MOVED, Comparison, Row
from perfkit.comparison.thresholds import BEYOND_NOISE
from perfkit.reporting import breakdowns, heatmaps, plots, tables
from perfkit.reporting.markup import to_html
from perfkit.reporting.pieces import UNFOLDED_ROWS, Html, code, fold, folded, heading, listing, opening, picker, piece
from perfkit.units import count

MOST_LOGS = 20
UNFOLDED_COMMANDS = 3
_ALARMING = (
    "outage",
    "broke",
    "culprit",
    "culprit_range",
    "drift",
    "regression",
    "compile_latency",
    "memory",
    "graph_counts",
)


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
        if shared:
            about.append(to_html(", ".join(shared)))
        threshold = f"threshold {100 * result.thresholds.latency:.3g}%"
        noise_known = any(row.evidence == "history" for row in result.results)
        if result.asked is None and noise_known and result.thresholds.latency > BEYOND_NOISE:
            threshold += f", or {BEYOND_NOISE:.0%} beyond a known noise"
        about.append(threshold)
        return Html(opening(result.headline(), result.answer, " · ".join(about), result.warnings) + self.findings())

    def findings(self) -> str:
        items = (
            f'<li class="{"alarm" if finding.kind in _ALARMING else ""}">'
            f'<span class="kind">{finding.kind.replace("_", " ")}</span>'
            f'<span>{to_html(finding.text)}</span><span class="size">{count(len(finding.rows), "row")}</span></li>'
            for finding in self.comparison.findings
        )
        return listing("ol", "findings", items)

    def regressions(self) -> Html | None:
        return piece(*tables.moved(self.comparison, "regression"))

    def improvements(self) -> Html | None:
        return piece(*tables.moved(self.comparison, "improvement"))

    def unsettled(self) -> Html | None:
        return piece(*tables.moved(self.comparison, "inconclusive", "incomparable"))

    def confirmation(self) -> Html | None:
        outcomes = {"confirmed", "not_reproduced", "confirmation_inconclusive"}
        rows = [row for row in self.comparison.having(*tables.MARKS) if outcomes & {*row.flags}]
        return piece(tables.details(self.comparison, rows))

    def summary(self) -> Html | None:
        return piece(tables.summary(self.comparison))

    def ratios(self) -> Html | None:
        return piece(plots.ratios(self.comparison))

    def sides(self) -> Html | None:
        return piece(plots.sides(self.comparison))

    def compile_latency(self) -> Html | None:
        return piece(plots.compile_latency(self.comparison))

    def samples(self) -> Html | None:
        return piece(plots.samples(self.comparison))

    def failures(self) -> Html | None:
        result = self.comparison
        rows = tables.failing(result)
        logs = {row.after.log: row for row in reversed(rows) if row.after and row.after.log}
        folds = "".join(
            fold(f"Log of {result.name(row.case, row.backend)}", code(log))
            for log, row in list(logs.items())[::-1][:MOST_LOGS]
        )
        nothing = "The report lists none." if result.partial else "Nothing fails, and both runs have the same cases."
        table = tables.failures(result, rows)
        return piece(folded(table, self.unfolded) if table else "", folds, otherwise=nothing)

    def repro(self) -> Html | None:
        found = self.comparison.commands()
        blocks = [f"<h3>{to_html(name)}</h3>{code(chr(10).join(commands))}" for name, commands in found.items()]
        shown = blocks[:UNFOLDED_COMMANDS]
        if rest := blocks[UNFOLDED_COMMANDS:]:
            shown.append(fold(count(len(rest), "more row"), "".join(rest)))
        return piece(*shown)

    def all_rows(self) -> Html | None:
        table = tables.details(self.comparison, self.comparison.results, notes=False)
        return piece(fold(count(len(table.rows), "row"), table.html())) if table else None

    def picker(self) -> Any:
        """For JupyterLab: all the rows of one model. The worst is picked first."""
        result = self.comparison
        models: dict[str, list[Row]] = {}
        for row in sorted(result.results, key=lambda row: -row.harm):
            models.setdefault(result.name.model(row.case), []).append(row)
        if len(models) == 1:
            models = {
                title: [r for r in result.results if r.title == title] for title in (r.title for r in result.results)
            }
        return picker("Show", models, lambda rows: piece(tables.details(result, rows)))

    def software(self) -> Html | None:
        return piece(tables.software(self.comparison).html())

    def matrix(self, *metrics: str) -> Html | None:
        """Model by backend: one table for each metric and mode."""
        rows = [row for row in self.comparison.results if row.metric in metrics]
        titles = {
            (row.metric, row.case.mode): f"{row.title.capitalize()}, {row.case.mode}".rstrip(", ") for row in rows
        }
        return piece(
            *(
                heading(title, breakdowns.matrix(self.comparison, *key), self.unfolded)
                for key, title in sorted(titles.items())
            )
        )

    def status_changes(self) -> Html | None:
        return piece(breakdowns.status_changes(self.comparison))

    def optimizer_changes(self) -> Html | None:
        return piece(heatmaps.optimizer_changes(self.comparison))

    def optimizer_times(self) -> Html | None:
        return piece(heatmaps.optimizer_times(self.comparison))

    def shared_traits(self) -> Html | None:
        anything = any(row.verdict in MOVED for row in self.comparison.results)
        nothing_shared = "The changes share nothing." if anything else ""
        return piece(breakdowns.shared_traits(self.comparison), otherwise=nothing_shared)

    def coverage(self) -> Html | None:
        """The tests that are no longer run, the new ones, and the failures."""
        result = self.comparison
        parts = []
        groups = {
            "No longer run": ("removed",),
            "Newly added": ("added",),
            "Failures": ("broke", "fixed", "still_failing"),
        }
        for title, verdicts in groups.items():
            rows = [row for row in tables.failing(result) if row.verdict in verdicts]
            whole = tables.failures(result, rows)
            if len(rows) > UNFOLDED_ROWS:
                parts += [heading(title, breakdowns.tests_by_model(result, rows)), folded(whole, most=0)]
            else:
                parts.append(heading(title, whole))
        return piece(*parts, otherwise="No test was lost or added, and none fails.")
