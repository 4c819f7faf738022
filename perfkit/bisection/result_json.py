"""A bisection in the form of TorchBench's result JSON, with some more fields."""

from __future__ import annotations

from typing import Any

from perfkit.bisection.search_records import BLAMING
from perfkit.bisection.search_text import headline
from perfkit.case import cases_in
from perfkit.comparison.comparing import Comparison
from perfkit.details import SearchAnswer, SearchRecord
from perfkit.formats.torchbench_names import Labeller


def result_json(search: SearchRecord, result: Comparison) -> dict[str, Any]:
    label = Labeller(cases_in(result.frame))
    answers = sorted(search.answers, key=lambda answer: answer.right.place)
    return {
        "start": search.start.commit or search.start.id,
        "end": search.end.commit or search.end.id,
        "threshold": round(100 * result.thresholds.latency, 6),  # percent
        "timeout": round(search.timeout / 60, 6),  # minutes
        "torchbench_branch": "",
        "result": _entries([answer for answer in answers if answer.kind in BLAMING], label),
        "drift": _entries([answer for answer in answers if answer.kind == "drift"], label),
        "unsettled": _entries([answer for answer in answers if answer.kind == "unsettled"], label),
        "outcome": search.outcome,
        "headline": headline(search),
        "skipped": dict(search.skipped),
    }


def _entries(answers: list[SearchAnswer], label: Labeller) -> list[dict[str, Any]]:
    """One for each pair of commits, with all of its tests."""
    by_pair: dict[tuple[str, str], list[SearchAnswer]] = {}
    for answer in answers:
        by_pair.setdefault((answer.left.id, answer.right.id), []).append(answer)
    return [_entry(group, label) for group in by_pair.values()]


def _entry(answers: list[SearchAnswer], label: Labeller) -> dict[str, Any]:
    old_values = {}
    new_values = {}
    tests = {}
    for answer in answers:
        key = answer.key
        name = label(key.case, key.backend, key.metric, suffix=key.metric != "latency")
        tests[name] = {"change": answer.change, "low": answer.low, "high": answer.high, "share": answer.share}
        if answer.old is not None:
            old_values[name] = answer.old
        if answer.new is not None:
            new_values[name] = answer.new
    first = answers[0]
    return {
        "commit1": first.left.id,
        "commit1_time": first.left.time,
        "commit1_digest": old_values,
        "commit2": first.right.id,
        "commit2_time": first.right.time,
        "commit2_digest": new_values,
        "exact": first.kind == "culprit",
        "candidates": list(first.candidates),
        "tests": tests,
    }
