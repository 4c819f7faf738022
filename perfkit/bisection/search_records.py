"""Turn what the algorithm saw and found, which it knows by place, into the records that a run stores."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

from perfkit.bisection.algorithm import Answer, Observation
from perfkit.bisection.builds import BuildSequence
from perfkit.case import Key
from perfkit.details import Point, SearchAnswer, SearchBuild, SearchEnd, SearchStep
from perfkit.records import Run

BLAMING = ("culprit", "range")  # the kinds of answer that were confirmed by a measurement of their own


def step_record(seen: Observation, sequence: BuildSequence) -> SearchStep:
    fields = _stretch_fields(seen.key, seen.left, seen.right, seen.row, sequence)
    return SearchStep(**fields, stage=seen.stage, pairs=int(seen.row.pairs))


def answer_record(answer: Answer, sequence: BuildSequence) -> SearchAnswer:
    candidates = []
    if answer.kind == "range":
        candidates = [point.id for point in sequence.points[answer.left + 1 : answer.right + 1]]
    fields = _stretch_fields(answer.key, answer.left, answer.right, answer.row, sequence)
    return SearchAnswer(**fields, kind=answer.kind, share=float(answer.share), candidates=candidates)


def end_record(point: Point) -> SearchEnd:
    return SearchEnd(point.id, point.commit, point.time, point.subject)


def build_record(run: Run) -> SearchBuild:
    measurement = run.details.measurement
    assert measurement
    return SearchBuild(measurement.side, measurement.executable, run.commits.get("torch", ""))


def _stretch_fields(key: Key, left: int, right: int, row: Any, sequence: BuildSequence) -> dict[str, Any]:
    """The arguments that a step and an answer share."""
    fields: dict[str, Any] = {
        "key": key,
        "among": sequence.among,
        "line": sequence.points[0].id,
        "left": replace(sequence.points[left], place=left),
        "right": replace(sequence.points[right], place=right),
    }
    if row is not None:
        fields["old"] = row.old_status if row.old_failed else _plain(row.old)
        fields["new"] = row.new_status if row.new_failed else _plain(row.new)
        fields["change"] = _plain(row.change)
        fields["low"] = _plain(row.low)
        fields["high"] = _plain(row.high)
    return fields


def _plain(number: float) -> float | None:
    """msgspec does not write NumPy's floats, and a record has None for what is unknown."""
    return None if math.isnan(number) else float(number)
