"""The pieces that investigate.ipynb shows, for a run that `explain` or `bisect` made."""

from __future__ import annotations

import html
from typing import Any

import pandas as pd
import seaborn as sns

from perfkit.bisection.bisection_page import BisectionPage
from perfkit.comparison.results import Comparison
from perfkit.diagnosis import cause_tables
from perfkit.reporting import tables
from perfkit.reporting.drawing import GREY, ORANGE, labels, new_axes, svg
from perfkit.reporting.markup import printable, to_html
from perfkit.reporting.pieces import Html, fold, folded, listing, picker, piece
from perfkit.units import count, show

MOST_BARS, MOST_DIFFS, MOST_DIFF_LINES = 12, 12, 300


def _diff(changes: list[str]) -> str:
    tags = {"+": "ins", "-": "del"}
    shown = [(tags.get(line[:1]), html.escape(printable(line))) for line in changes[:MOST_DIFF_LINES]]
    body = "".join(f"<{tag}>{text}</{tag}>" if tag else f"{text}\n" for tag, text in shown)
    return (
        f'<pre class="diff">{body}{f"… and {len(changes) - len(shown)} more lines" * (len(changes) > len(shown))}</pre>'
    )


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
        shown = [row for row in self.comparison.results if row.metric.endswith("latency") or row.verdict != "unchanged"]
        rows = sorted((row for row in shown if row.metric != "speedup"), key=lambda row: -row.harm)
        latencies = [row for row in rows if row.metric == "latency" or row.verdict not in ("broke", "inconclusive")]
        return piece(tables.details(self.comparison, latencies))

    def operator_plot(self) -> Html | None:
        costs = self.diagnosis.costs if self.diagnosis else []
        costs = sorted(sorted(costs, key=lambda cost: -abs(cost.extra))[:MOST_BARS], key=lambda cost: -cost.extra)
        if not costs:
            return None
        sides = (("baseline", "old"), ("target", "new"))
        bars = [(at, run, getattr(cost, side) or 0.0) for at, cost in enumerate(costs) for run, side in sides]
        with new_axes(1.1 + 0.36 * len(costs)) as axes:
            frame = pd.DataFrame(bars, columns=["line", "run", "seconds"])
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
        table = self.diagnosis and cause_tables.operators(self.diagnosis)
        return piece(folded(table, 16)) if table else None

    def compiled_code(self) -> Html | None:
        return self.diagnosis and piece(cause_tables.counts(self.diagnosis), cause_tables.reasons(self.diagnosis))

    def diff(self) -> Html | None:
        if not (self.diagnosis and self.diagnosis.old.get("code") and self.diagnosis.new.get("code")):
            return None
        found = list(self.diagnosis.diffs())
        shown = found[: MOST_DIFFS - 1] + found[MOST_DIFFS - 1 :][-1:]
        folds = (
            fold(
                f"{name}: {count(sum(line[0] in '+-' for line in own), 'changed line')}",
                _diff(own),
                not at and len(own) < 60,
            )
            for at, (name, own) in enumerate(shown)
        )
        more = f'<p class="quiet">{count(len(found) - len(shown), "cheaper kernel")} changed too.</p>'
        return piece(*folds, more * (len(found) > len(shown)), otherwise="The generated code is the same.")

    def phases(self) -> Html | None:
        return self.diagnosis and piece(cause_tables.phases(self.diagnosis))

    def differences(self) -> Html | None:
        whole, differing = tables.software(self.comparison), tables.software(self.comparison, only_differences=True)
        same = '<p class="quiet">No recorded version or setting differs.</p>'
        return piece(differing or same, fold("Everything recorded", whole.html()))

    def traces(self) -> Html | None:
        names = [
            f"{side}.trace.json"
            for side in ("baseline", "target")
            if "trace.json" in getattr(self.comparison, side).files
        ]
        return piece(f"<p>{' · '.join(f'<a href={name!r} download>{name}</a>' for name in names)}</p>" * bool(names))

    def picker(self) -> Any:
        diffs = dict(self.diagnosis.diffs()) if self.diagnosis else {}
        return picker("Kernel", diffs, lambda own: piece(_diff(own))) if len(diffs) > 1 else super().picker()
