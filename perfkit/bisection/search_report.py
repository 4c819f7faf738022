"""What a stored bisection adds to the comparison of its ends: a headline, findings, a table of steps, and JSON."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import pandas as pd

from perfkit.case import Key, cases_in, keys_in
from perfkit.comparison.comparing import Comparison, Supplement
from perfkit.comparison.findings import Finding
from perfkit.details import SearchAnswer, Stretch
from perfkit.formats.torchbench_names import Labeller
from perfkit.metrics import metric_info
from perfkit.reporting.columns import Look, table
from perfkit.units import count, listed, percent, percent_range, show

BLAMING = ("culprit", "range")  # the kinds of answer that were confirmed by a measurement of their own
MOST_TESTS_NAMED = 4  # in one finding
_GO_ON = "It stopped at --time-limit; run the same command to resume."
_STAGES = {"ends": "the two ends", "step": "narrowing", "check": "confirming"}
_FINDING_KINDS = {"culprit": "culprit", "range": "culprit_range", "drift": "drift", "unsettled": "unexplained"}
_IN_HEADLINE = {
    "culprit": "{right}",
    "range": "a range, {left}..{right}",
    "drift": "gradual drift",
    "unsettled": "a range that it could not narrow, {left}..{right}",
}
_IN_FINDING = {
    "culprit": "{noun} {right}{subject} did it, confirmed against {left}",
    "range": "One of the {many} after {left}, up to {right}, did it; those between cannot be measured",
    "drift": "Gradual drift over the {many} from {left} to {right}, with none to blame",
    "unsettled": "Noise kept the search from narrowing the {many} from {left} to {right}, so none is blamed. "
    "Raise --budget, or use a quieter machine. They affect",
}
_IN_LATE_FINDING = _IN_FINDING | {
    "unsettled": "Time ran out before the {many} from {left} to {right} were narrowed, so none is blamed. They affect"
}


class SearchReport(Supplement):
    def __init__(self, result: Comparison) -> None:
        assert result.target.details.search
        self.result = result
        self.search = result.target.details.search
        self.largest_first = sorted(self.search.answers, key=lambda answer: -answer.share)

    def conclusion(self) -> str:
        search = self.search
        start, end = search.start.id, search.end.id
        if search.outcome == "not reproduced":
            return f"Not reproduced: {start} and {end} do not show the change searched for, so nothing is blamed."
        if search.outcome == "inconclusive":
            advice = _GO_ON if search.out_of_time else "Raise --budget."
            return f"Inconclusive: {start} and {end} could not be told apart, so nothing is blamed. {advice}"
        blamed = dict.fromkeys(_in_words(answer, _IN_HEADLINE) for answer in self.largest_first)
        text = f"From {start} to {end}, the search blames {' and '.join(blamed) or 'nothing'}."
        return f"{text} {_GO_ON}" if search.out_of_time else text

    def findings(self) -> list[Finding]:
        """One for each commit or stretch. A test that broke or was fixed brings its backend's other metrics with it."""
        rows = self.result.frame
        labels = dict(zip(keys_in(rows), rows.index, strict=True))
        findings = []
        for answers in _by_stretch(answer for answer in self.largest_first if answer.key in labels):
            opening = _in_words(answers[0], _IN_LATE_FINDING if self.search.out_of_time else _IN_FINDING)
            effects = listed(map(self._effect, answers), MOST_TESTS_NAMED, "; ")
            is_named = rows.index.isin([labels[answer.key] for answer in answers])
            failed = rows.backend_id[is_named & rows.verdict.isin(["broke", "fixed"])]
            explained = rows.index[is_named | rows.backend_id.isin(failed)]
            findings.append(Finding(_FINDING_KINDS[answers[0].kind], f"{opening}: {effects}.", explained))
        return findings

    def _effect(self, answer: SearchAnswer) -> str:
        case, backend, metric = answer.key
        text = self.result.name(case, backend, "" if metric == "latency" else metric_info(metric).title)
        if answer.kind in BLAMING:
            text += f" {change_text(answer)}"
        return f"{text}, {answer.share:.0%} of its change"

    def tables(self) -> dict[str, pd.DataFrame]:
        return {"The search": steps_table(self.result)}

    def json_fields(self) -> dict[str, Any]:
        """TorchBench's result JSON, with some more fields."""
        search = self.search
        label = Labeller(cases_in(self.result.frame))
        entries: dict[str, list[Any]] = {"result": [], "drift": [], "unsettled": []}
        for answers in _by_stretch(sorted(search.answers, key=lambda answer: answer.right.place)):
            kind = answers[0].kind
            entries["result" if kind in BLAMING else kind].append(_entry(answers, label))
        document = {
            "start": search.start.commit or search.start.id,
            "end": search.end.commit or search.end.id,
            "threshold": round(100 * self.result.thresholds.latency, 6),  # percent
            "timeout": round(search.timeout / 60, 6),  # minutes
            "torchbench_branch": "",
            **entries,
            "outcome": search.outcome,
            "headline": self.conclusion(),
            "skipped": dict(search.skipped),
        }
        return {"bisection": document}


def _by_stretch(answers: Iterable[SearchAnswer]) -> list[list[SearchAnswer]]:
    """Those that say the same of the same two points, for different tests, go together."""
    groups = defaultdict(list)
    for answer in answers:
        groups[answer.kind, answer.left.id, answer.right.id].append(answer)
    return list(groups.values())


def _in_words(answer: SearchAnswer, sentences: dict[str, str]) -> str:
    noun = answer.among.removesuffix("s")
    return sentences[answer.kind].format(
        left=answer.left.id,
        right=answer.right.id,
        subject=answer.right.subject and f" ({answer.right.subject})",
        noun=noun.capitalize(),
        many=count(answer.right.place - answer.left.place, noun),
    )


def _entry(answers: list[SearchAnswer], label: Labeller) -> dict[str, Any]:
    named = {label(*answer.key, suffix=answer.key.metric != "latency"): answer for answer in answers}
    first = answers[0]
    return {
        "commit1": first.left.id,
        "commit1_time": first.left.time,
        "commit1_digest": {name: answer.old for name, answer in named.items() if answer.old is not None},
        "commit2": first.right.id,
        "commit2_time": first.right.time,
        "commit2_digest": {name: answer.new for name, answer in named.items() if answer.new is not None},
        "exact": first.kind == "culprit",
        "candidates": list(first.candidates),
        "tests": {
            name: {field: getattr(answer, field) for field in ("change", "low", "high", "share")}
            for name, answer in named.items()
        },
    }


def change_text(stretch: Stretch) -> str:
    """A percentage and its interval or, for a count or a failure, the two sides."""
    unit = metric_info(stretch.key.metric).unit
    if stretch.change is None or unit == "count":
        return " → ".join(side if isinstance(side, str) else show(side, unit) for side in (stretch.old, stretch.new))
    if stretch.low is None:
        return percent(stretch.change)
    return f"{percent(stretch.change)} ({percent_range(stretch.low, stretch.high)})"


def steps_table(result: Comparison) -> pd.DataFrame:
    """Each paired comparison that a bisection made. Empty for a run that is no bisection."""
    search = result.target.details.search
    steps = search.steps if search and result.searched else ()
    several_tests = len({step.key for step in steps}) > 1
    lines = []
    for step in steps:
        name = title_of(step.key, result) if several_tests else ""
        lines.append([name, _STAGES[step.stage], step.left.id, step.right.id, change_text(step), str(step.pairs or "")])
    figures = {"measured": Look("Change (95% interval)", "{}"), "pairs": Look("Pairs", "{}")}
    return table(lines, test="Test", step="Step", left="From", right="To", **figures)


def title_of(test: Key, result: Comparison) -> str:
    return result.name(test.case, test.backend, metric_info(test.metric).title)
