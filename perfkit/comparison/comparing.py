"""Compare two runs: match their results, weigh the evidence, judge each row, and group the rows into findings."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable
from dataclasses import replace

from perfkit.case import EAGER, Case, Key
from perfkit.comparison import differences, thresholds
from perfkit.comparison.answer import open_rows
from perfkit.comparison.common_shift import find_shift
from perfkit.comparison.evidence import Evidence, Past, gather
from perfkit.comparison.findings import find_findings
from perfkit.comparison.matching import require_overlap
from perfkit.comparison.narrowing import Only
from perfkit.comparison.results import MOVED, Comparison, Row, Supplement, timed_rows
from perfkit.comparison.thresholds import GivenThresholds
from perfkit.comparison.verdicts import judge, worth_confirming
from perfkit.records import Run

NOTHING_GIVEN = GivenThresholds()
LARGE_GAIN = 0.10  # an improvement of this size is worth the pairs that prove it
_NOTICES_OF_ROWS = ("narrowed", "lost_repeats", "bisection_contradicts")  # these depend on which rows there are


def compare_runs(
    baseline: Run,
    target: Run,
    given: GivenThresholds = NOTHING_GIVEN,
    *,
    confirmation: Run | None = None,
    past: Past | None = None,
    supplements: Iterable[Callable[[Comparison], Supplement | None]] = (),
) -> Comparison:
    """`confirmation` is an A/B run of the rows that this comparison flags, and `past` comes from earlier runs.

    Each of `supplements` is asked, once the rows are judged, whether its feature has something to add.
    """
    carried = target.baseline is baseline
    if not carried:
        require_overlap(baseline, target)
    if carried and target.origin == "paired":
        measurement = target.details.measurement
        limits = given.filled(thresholds.paired_defaults(measurement.threshold if measurement else None))
    else:
        limits = given.filled(thresholds.unpaired_defaults(target.kind))

    evidence = gather(baseline, target, limits, given, past or Past())
    shift = None if target.origin == "published" else find_shift(evidence.values())
    result = Comparison(baseline, target, limits, [judge(own, evidence, shift) for own in evidence.values()])
    if confirmation:
        first = {row.key: row for row in worth_pairing(result)}
        again = _measured_again(confirmation, [evidence[key] for key in first], result, given)
        evidence |= again
        shift = None if target.origin == "published" else find_shift(evidence.values())
        rows = [judge(own, evidence, shift, first[key] if key in again else None) for key, own in evidence.items()]
    else:
        rows = result.results

    result = Comparison(baseline, target, limits, _with_sides(rows), given=given, asked=given.threshold)
    result.confirmed = confirmation is not None
    result.warnings = differences.warnings(baseline, target)
    result.warnings += differences.lost_repeats(result) + differences.assumed_directions(result)
    if confirmation:  # what its workers warned of holds for the rows that it replaces
        result.warnings += [notice for notice in confirmation.notices if notice not in result.warnings]
    if shift:
        result.shift = shift.change
        result.warnings.append(shift.notice())
    result.supplement_sources = tuple(supplements)
    return _concluded(result)


def narrowed(result: Comparison, only: Only) -> Comparison:
    """The rows that `only` keeps, with the verdicts that they got among all the rows, and findings of their own."""
    if not only:
        return result
    kept = list(itertools.compress(result.results, only.keeps([row.key for row in result.results])))
    keys = [row.key for row in kept]
    part = replace(result, results=kept, only=only.after(result.only, keys), conclusion="", diagnosis=None)
    lasting = [notice for notice in result.warnings if notice.code not in _NOTICES_OF_ROWS]
    part.warnings = [part.only.notice(keys), *lasting, *differences.lost_repeats(part)]
    return _concluded(part)


def with_rows(result: Comparison, rows: list[Row]) -> Comparison:
    """The comparison with other rows, and the findings of those."""
    return _concluded(replace(result, results=rows, conclusion="", diagnosis=None, shift=None))


def _concluded(result: Comparison) -> Comparison:
    """Add what follows from the rows: what the features have to say, and the findings."""
    result.supplements = [found for source in result.supplement_sources if (found := source(result))]
    for added in result.supplements:
        result.conclusion = result.conclusion or added.conclusion()
        result.diagnosis = result.diagnosis or added.diagnosis
    result.findings = find_findings(result)
    return result


def _measured_again(
    confirmation: Run, rows: list[Evidence], result: Comparison, given: GivenThresholds
) -> dict[Key, Evidence]:
    """The confirmation's evidence for those of `rows` that it has, to be judged by the comparison's own thresholds."""
    assert confirmation.baseline and confirmation.details.confirms
    paired = gather(confirmation.baseline, confirmation, result.thresholds, given, Past())
    measured_as = dict(confirmation.details.confirms.cases)
    again = {}
    for row in rows:
        if found := paired.get(row.key._replace(case=measured_as.get(row.key.case, row.key.case))):
            again[row.key] = replace(found, key=row.key, least_move=row.least_move)
    return again


def _with_sides(rows: list[Row]) -> list[Row]:
    """Flag each latency that moved as `compiled_only`, `eager_only` or `both_sides`, where the other side is known."""
    by_case: dict[Case, list[Row]] = {}
    for row in timed_rows(rows):
        by_case.setdefault(row.case, []).append(row)
    flagged = {}
    for latencies in by_case.values():
        for row in latencies:
            others = [other for other in latencies if (other.backend == EAGER) != (row.backend == EAGER)]
            if row.verdict in MOVED and others:
                flagged[row.key] = replace(row, flags=[*row.flags, _side(row, others)])
    return [flagged.get(row.key, row) for row in rows]


def _side(row: Row, others: list[Row]) -> str:
    for other in others:
        if other.verdict == row.verdict or (other.verdict == "inconclusive" and other.harm / row.harm > 0.5):
            return "both_sides"
    return "eager_only" if row.backend == EAGER else "compiled_only"


def flagged(result: Comparison) -> list[Row]:
    """The rows that are worth measuring again."""
    return [row for row in result.results if worth_confirming(row)]


def worth_pairing(result: Comparison) -> list[Row]:
    """The rows that `confirm` measures: the flagged ones, and those that keep the answer open."""
    unsettled = {row.key for row in open_rows(result) if row.verdict == "inconclusive"}
    return [row for row in result.results if worth_confirming(row) or row.key in unsettled]


def unsettled(result: Comparison) -> list[Row]:
    """The rows of an unfinished A/B run that need more pairs: those that may be worse, or are much better."""
    found = []
    for row in result.having("inconclusive"):
        threshold = result.thresholds.of(row.metric, row.unit)
        if row.metric in ("latency", "compile_latency"):
            wanted = "not_slower" not in row.flags or -row.harm > math.log1p(max(threshold, LARGE_GAIN))
        else:
            wanted = row.metric != "speedup" and row.harm > math.log1p(threshold)
        if wanted and row.pairs:
            found.append(row)
    return found
