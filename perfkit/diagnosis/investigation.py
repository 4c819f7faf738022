"""The pieces that investigate.ipynb shows, for a run that `explain` or `bisect` made."""

from __future__ import annotations

import html
from typing import Any

import pandas as pd
import seaborn as sns

from perfkit.bisection.bisection_page import BisectionPage
from perfkit.comparison.results import Comparison, Row
from perfkit.diagnosis import cause_tables
from perfkit.reporting import tables
from perfkit.reporting.drawing import GREY, ORANGE, labels, new_axes, svg
from perfkit.reporting.markup import printable, to_html
from perfkit.reporting.pieces import Html, fold, folded, listing, picker, piece
from perfkit.units import count, show

MOST_BARS = 12
MOST_DIFFS = 12
MOST_DIFF_LINES = 300
SHORT_DIFF = 60  # lines; the first diff is shown unfolded if it has fewer


def _diff(changes: list[str]) -> str:
    body = "".join(_diff_line(line) for line in changes[:MOST_DIFF_LINES])
    if len(changes) > MOST_DIFF_LINES:
        body += f"… and {len(changes) - MOST_DIFF_LINES} more lines"
    return f'<pre class="diff">{body}</pre>'


def _diff_line(line: str) -> str:
    text = html.escape(printable(line))
    if line.startswith("+"):
        return f"<ins>{text}</ins>"
    if line.startswith("-"):
        return f"<del>{text}</del>"
    return f"{text}\n"


def _worth_showing(row: Row) -> bool:
    """Latency always, compile time if it was judged, and other metrics only if they changed."""
    if row.metric == "latency":
        return True
    if row.metric == "speedup" or row.verdict in ("broke", "inconclusive"):
        return False
    return row.metric.endswith("latency") or row.verdict != "unchanged"


class Investigation(BisectionPage):
    def __init__(self, comparison: Comparison) -> None:
        super().__init__(comparison)
        self.diagnosis = comparison.diagnosis

    def findings(self) -> str:
        """The conclusion speaks for the rows, so only a bisection's answers and the lesser causes follow it."""
        if not self.diagnosis:
            return super().findings()
        answers = [f.text for f in self.comparison.findings if f.kind in ("culprit", "culprit_range")]
        others = [cause.text for cause in self.diagnosis.causes if cause.text not in self.comparison.conclusion]
        return listing("ul", "besides", (f"<li>{to_html(text)}</li>" for text in answers + others))

    def timing(self) -> Html | None:
        rows = sorted(filter(_worth_showing, self.comparison.results), key=lambda row: -row.harm)
        return piece(tables.details(self.comparison, rows))

    def operator_plot(self) -> Html | None:
        if not (self.diagnosis and self.diagnosis.costs):
            return None
        most_changed = sorted(self.diagnosis.costs, key=lambda cost: -abs(cost.extra))[:MOST_BARS]
        costs = sorted(most_changed, key=lambda cost: -cost.extra)
        bars = []
        for line, cost in enumerate(costs):
            bars.append({"line": line, "run": "baseline", "seconds": cost.old or 0.0})
            bars.append({"line": line, "run": "target", "seconds": cost.new or 0.0})
        with new_axes(1.1 + 0.36 * len(costs)) as axes:
            frame = pd.DataFrame(bars)
            sns.barplot(
                frame,
                x="seconds",
                y="line",
                hue="run",
                orient="y",
                palette=[GREY, ORANGE],
                errorbar=None,
                saturation=1,
                ax=axes,
            )
            axes.set_yticks(range(len(costs)), labels(cost.name for cost in costs))
            axes.set(xlabel="time in one call, under the profiler", ylabel=None)
            axes.xaxis.set_major_formatter(lambda value, _: show(value, "s"))
            sns.move_legend(axes, "lower left", bbox_to_anchor=(0, 1), ncols=2, title=None)
            return piece(svg(axes, "Those that changed most. In each pair the baseline is above the target."))

    def operators(self) -> Html | None:
        if not self.diagnosis:
            return None
        table = cause_tables.operators(self.diagnosis)
        return piece(folded(table, 16)) if table else None

    def compiled_code(self) -> Html | None:
        if not self.diagnosis:
            return None
        return piece(cause_tables.counts(self.diagnosis), cause_tables.reasons(self.diagnosis))

    def diff(self) -> Html | None:
        if not (self.diagnosis and self.diagnosis.old_profile.code and self.diagnosis.new_profile.code):
            return None
        found = list(self.diagnosis.diffs())
        shown = found
        if len(found) > MOST_DIFFS:
            shown = [*found[: MOST_DIFFS - 1], found[-1]]  # the last is of the code that calls the kernels
        parts = []
        for index, (name, lines) in enumerate(shown):
            changed = [line for line in lines if line.startswith(("+", "-"))]
            unfolded = index == 0 and len(lines) < SHORT_DIFF
            parts.append(fold(f"{name}: {count(len(changed), 'changed line')}", _diff(lines), unfolded))
        if len(found) > len(shown):
            parts.append(f'<p class="quiet">{count(len(found) - len(shown), "cheaper kernel")} changed too.</p>')
        return piece(*parts, otherwise="The generated code is the same.")

    def phases(self) -> Html | None:
        return piece(cause_tables.phases(self.diagnosis)) if self.diagnosis else None

    def differences(self) -> Html | None:
        whole = tables.software(self.comparison)
        differing = tables.software(self.comparison, only_differences=True)
        same = '<p class="quiet">No recorded version or setting differs.</p>'
        return piece(differing or same, fold("Everything recorded", whole.html()))

    def traces(self) -> Html | None:
        links = []
        for side, run in (("baseline", self.comparison.baseline), ("target", self.comparison.target)):
            if "trace.json" in run.files:
                links.append(f"<a href='{side}.trace.json' download>{side}.trace.json</a>")
        return piece(f"<p>{' · '.join(links)}</p>") if links else None

    def picker(self) -> Any:
        diffs = dict(self.diagnosis.diffs()) if self.diagnosis else {}
        if len(diffs) > 1:
            return picker("Kernel", diffs, lambda lines: piece(_diff(lines)))
        return super().picker()
