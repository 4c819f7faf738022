"""What a bisection adds to the comparison of its ends: findings, a table of steps, JSON and commands."""

from __future__ import annotations

from typing import Any

import pandas as pd

from perfkit.bisection import search_text
from perfkit.bisection.result_json import result_json
from perfkit.comparison.comparing import Comparison, Supplement
from perfkit.comparison.findings import Finding
from perfkit.metrics import metric_info
from perfkit.reporting.columns import Look, table

_STAGES = {"ends": "the two ends", "step": "narrowing", "check": "confirming"}


class SearchReport(Supplement):
    def __init__(self, result: Comparison) -> None:
        assert result.target.details.search
        self.result = result
        self.search = result.target.details.search

    def findings(self) -> list[Finding]:
        return list(search_text.findings(self.search, self.result))

    def conclusion(self) -> str:
        return search_text.headline(self.search)

    def tables(self) -> dict[str, pd.DataFrame]:
        return {"The search": steps_table(self.result)}

    def json_fields(self) -> dict[str, Any]:
        return {"bisection": result_json(self.search, self.result)}


def steps_table(result: Comparison) -> pd.DataFrame:
    """Each paired comparison that a bisection made. Empty for a run that is no bisection."""
    search = result.target.details.search
    steps = search.steps if search and result.searched else ()
    several_tests = len({step.key for step in steps}) > 1
    lines = []
    for step in steps:
        metric = metric_info(step.key.metric)
        name = result.name(step.key.case, step.key.backend, metric.title) if several_tests else ""
        change = search_text.change_text(step, metric.unit)
        lines.append([name, _STAGES[step.stage], step.left.id, step.right.id, change, str(step.pairs or "")])
    figures = {"measured": Look("Change (95% interval)", "{}"), "pairs": Look("Pairs", "{}")}
    return table(lines, test="Test", step="Step", left="From", right="To", **figures)
