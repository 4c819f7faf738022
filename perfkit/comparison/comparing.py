"""Compare two runs: match their results, weigh the evidence, judge each row, and group the rows into findings."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from perfkit.case import EAGER, Case, Key
from perfkit.comparison import differences, thresholds
from perfkit.comparison.common_shift import find_shift
from perfkit.comparison.evidence import Noise, gather
from perfkit.comparison.findings import find_findings
from perfkit.comparison.matching import match, require_overlap
from perfkit.comparison.results import MOVED, Comparison, Row, Supplement, timed_rows
from perfkit.comparison.thresholds import GivenThresholds
from perfkit.comparison.verdicts import judge, worth_confirming
from perfkit.records import Run
from perfkit.values import levels_of

NOTHING_GIVEN = GivenThresholds()


def compare_runs(
    baseline: Run,
    target: Run,
    given: GivenThresholds = NOTHING_GIVEN,
    *,
    confirmation: Run | None = None,
    noise: Mapping[Key, Noise] | None = None,
    supplements: Iterable[Callable[[Comparison], Supplement | None]] = (),
) -> Comparison:
    """`confirmation` is an A/B run of the rows that this comparison flags, and `noise` comes from earlier runs.

    Each of `supplements` is asked, once the rows are judged, whether its feature has something to add.
    """
    carried = target.baseline is baseline
    if not carried:
        require_overlap(baseline, target)
    paired = carried and target.origin == "paired"
    if paired:
        measurement = target.details.measurement
        limits = given.filled(thresholds.paired_defaults(measurement.threshold if measurement else None))
    else:
        limits = given.filled(thresholds.unpaired_defaults(target.kind))

    old, new = levels_of(baseline), levels_of(target)
    evidence = gather(match(old, new), old, new, limits, given, noise or {}, paired)
    shift = None if target.origin == "published" else find_shift(evidence.values())
    again = _measured_again(confirmation, evidence) if confirmation else {}
    rows = _with_sides([judge(own, evidence, shift, again.get(key)) for key, own in evidence.items()])

    result = Comparison(baseline, target, limits, rows, differences.warnings(baseline, target), given=given)
    result.asked = given.threshold
    result.confirmed = confirmation is not None
    if shift:
        result.shift = shift.change
        result.warnings.append(shift.notice())
    result.supplements = [found for supplement in supplements if (found := supplement(result))]
    for added in result.supplements:
        result.conclusion = result.conclusion or added.conclusion()
        result.diagnosis = result.diagnosis or added.diagnosis
    result.findings = find_findings(result)
    return result


def _measured_again(confirmation: Run, keys: Iterable[Key]) -> dict[Key, Row]:
    """The confirmation's rows, under the keys that they have in the comparison that it confirms."""
    assert confirmation.baseline and confirmation.details.confirms
    rows = compare_runs(confirmation.baseline, confirmation).by_key
    measured_as = dict(confirmation.details.confirms.cases)
    names = {key: key._replace(case=measured_as.get(key.case, key.case)) for key in keys}
    return {key: rows[name] for key, name in names.items() if name in rows}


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


def undecided(run: Run) -> set[tuple[Case, str]]:
    """The cases and metrics of an unfinished A/B run that more pairs could settle."""
    assert run.baseline
    return {(row.case, row.metric) for row in compare_runs(run.baseline, run).having("inconclusive")}
