"""What a bisection adds to the comparison of its ends: findings, a table of steps, and TorchBench's result JSON."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from typing import Any

from perfkit.bisection import trail
from perfkit.case import EAGER
from perfkit.comparison.findings import FindingRules
from perfkit.comparison.results import Comparison, Finding, Supplement
from perfkit.formats.torchbench_names import Labeller
from perfkit.measuring.repro_commands import leading_rows
from perfkit.metrics import metric_info
from perfkit.reporting.markup import Table


class SearchReport(Supplement):
    explains_failures = True

    def __init__(self, result: Comparison) -> None:
        self.result = result

    @classmethod
    def of(cls, result: Comparison) -> SearchReport | None:
        return cls(result) if result.searched else None

    def findings(self, rules: FindingRules) -> Iterator[Finding]:
        """A test with two culprits has its row under the first, so a finding may have none."""
        for kind, text, rows in trail.findings(self.result):
            failed = {row.case_and_backend for row in rows if row.verdict in ("broke", "fixed")}
            rows += [row for row in rules.left.values() if row.case_and_backend in failed]
            yield Finding(kind, text, rules.with_speedups(rules.claim(rows)))

    def conclusion(self) -> str:
        return trail.headline(self.result)

    def tables(self) -> dict[str, Table]:
        return {"The search": steps(self.result)}

    def json_fields(self) -> dict[str, Any]:
        return {"bisection": bisection_record(self.result)}

    def commands(self) -> dict[str, list[str]]:
        """Its sides are checkouts in a cache, so `explain` starts from the stored search."""
        result, found = self.result, {}
        for row in leading_rows(result):
            words = ["perfkit", "explain", f"--from={result.target.name}", f"--backends={row.backend or EAGER}"]
            words += [f"--{name}={getattr(row.case, name)}" for name in result.name.varying if name != "variant"]
            found[result.name(row.case, row.backend)] = [shlex.join([*words, "--", row.case.model])]
        return found


def steps(result: Comparison) -> Table:
    found = result.target.details["search"]["steps"] if result.searched else []
    several = len({trail.key_of(step) for step in found}) > 1
    stages = {"ends": "the two ends", "step": "narrowing", "check": "confirming"}

    def line(step: trail.Record) -> list[str]:
        key = trail.key_of(step)
        name = result.name(key.case, key.backend, metric_info(key.metric).title) * several
        change = trail.moved(step, metric_info(key.metric).unit)
        return [name, stages[step["stage"]], step["left"]["id"], step["right"]["id"], change, str(step["pairs"] or "")]

    return Table(["Test", "Step", "From", "To", ">Change (95% interval)", ">Pairs"], map(line, found))


def bisection_record(result: Comparison) -> dict[str, Any]:
    """It has more fields than TorchBench's."""
    search, label = result.target.details["search"], _test_names(result)
    groups: dict[str, dict[Any, dict[str, Any]]] = {"result": {}, "drift": {}, "unsettled": {}}
    for answer in sorted(search["answers"], key=lambda answer: answer["right"]["place"]):
        entry: dict[str, Any] = {}
        for number, end in enumerate((answer["left"], answer["right"]), 1):
            entry |= {f"commit{number}": end["id"], f"commit{number}_time": end["time"], f"commit{number}_digest": {}}
        entry |= {"exact": answer["kind"] == "culprit", "candidates": answer["candidates"], "tests": {}}
        entry = groups.get(answer["kind"], groups["result"]).setdefault((entry["commit1"], entry["commit2"]), entry)
        name = label[trail.key_of(answer)]
        entry["tests"][name] = {field: answer[field] for field in ("change", "low", "high", "share")}
        for number, side in enumerate(("old", "new"), 1):
            entry[f"commit{number}_digest"] |= {name: answer[side]} if answer[side] is not None else {}
    return {
        **{end: search[end]["commit"] or search[end]["id"] for end in ("start", "end")},
        "threshold": round(100 * result.thresholds.latency, 6),
        "timeout": round(search["timeout"] / 60, 6),
        "torchbench_branch": "",
        **{name: list(entries.values()) for name, entries in groups.items()},
        "outcome": search["outcome"],
        "headline": trail.headline(result),
        "skipped": search["skipped"],
    }


def _test_names(result: Comparison) -> dict[Any, str]:
    """TorchBench's name for each test of a search."""
    label = Labeller(row.case for row in result.results)
    tests = map(trail.key_of, result.target.details["search"]["steps"])
    return {key: label(*key, suffix=key.metric != "latency") for key in tests}
