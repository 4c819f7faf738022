"""A stored bisection in words: its headline, a finding for each answer, and the change at a step."""

from __future__ import annotations

from collections.abc import Iterator

from perfkit.bisection.search_records import BLAMING
from perfkit.case import keys_in
from perfkit.comparison.comparing import Comparison
from perfkit.comparison.findings import Finding
from perfkit.details import SearchAnswer, SearchRecord, Stretch
from perfkit.metrics import metric_info
from perfkit.units import count, percent, percent_range, show

MOST_TESTS_NAMED = 4  # in one finding
_GO_ON = "It stopped at --time-limit; run the same command to resume."
_FINDING_KINDS = {"culprit": "culprit", "range": "culprit_range", "drift": "drift", "unsettled": "unexplained"}


def headline(search: SearchRecord) -> str:
    start, end = search.start.id, search.end.id
    if search.outcome == "not reproduced":
        return f"Not reproduced: {start} and {end} do not show the change searched for, so nothing is blamed."
    if search.outcome == "inconclusive":
        advice = _GO_ON if search.out_of_time else "Raise --budget."
        return f"Inconclusive: {start} and {end} could not be told apart, so nothing is blamed. {advice}"
    answers = sorted(search.answers, key=lambda answer: -answer.share)
    blamed = dict.fromkeys(_short_name(answer) for answer in answers)
    text = f"From {start} to {end}, the search blames {' and '.join(blamed) or 'nothing'}."
    return f"{text} {_GO_ON}" if search.out_of_time else text


def _short_name(answer: SearchAnswer) -> str:
    if answer.kind == "culprit":
        return answer.right.id
    if answer.kind == "range":
        return f"a range, {answer.left.id}..{answer.right.id}"
    if answer.kind == "drift":
        return "gradual drift"
    return f"a range that it could not narrow, {answer.left.id}..{answer.right.id}"


def findings(search: SearchRecord, result: Comparison) -> Iterator[Finding]:
    """One for each commit or stretch, with all the tests that it explains. The largest share comes first.

    A test that broke or was fixed brings the other metrics of its backend with it.
    """
    rows = result.frame
    labels = dict(zip(keys_in(rows), rows.index, strict=True))
    groups: dict[tuple[str, str, str], list[SearchAnswer]] = {}
    for answer in search.answers:
        groups.setdefault((answer.kind, answer.left.id, answer.right.id), []).append(answer)
    for group in sorted(groups.values(), key=_largest_share, reverse=True):
        answers = [answer for answer in group if answer.key in labels]
        if not answers:
            continue
        effects = "; ".join(
            _effect(answer, rows.unit[labels[answer.key]], result) for answer in answers[:MOST_TESTS_NAMED]
        )
        if len(answers) > MOST_TESTS_NAMED:
            effects += f" and {len(answers) - MOST_TESTS_NAMED} more"
        is_named = rows.index.isin([labels[answer.key] for answer in answers])
        failed = rows.backend_id[is_named & rows.verdict.isin(["broke", "fixed"])]
        explained = rows.index[is_named | rows.backend_id.isin(failed)]
        text = f"{_opening(answers[0], search.out_of_time)}: {effects}."
        yield Finding(_FINDING_KINDS[answers[0].kind], text, explained)


def _largest_share(answers: list[SearchAnswer]) -> float:
    return max(answer.share for answer in answers)


def _opening(answer: SearchAnswer, out_of_time: bool) -> str:
    left, right = answer.left.id, answer.right.id
    noun = answer.among.removesuffix("s")
    if answer.kind == "culprit":
        subject = f" ({answer.right.subject})" if answer.right.subject else ""
        return f"{noun.capitalize()} {right}{subject} did it, confirmed against {left}"
    many = count(answer.right.place - answer.left.place, noun)
    if answer.kind == "range":
        return f"One of the {many} after {left}, up to {right}, did it; those between cannot be measured"
    if answer.kind == "drift":
        return f"Gradual drift over the {many} from {left} to {right}, with none to blame"
    if out_of_time:
        return f"Time ran out before the {many} from {left} to {right} were narrowed, so none is blamed. They affect"
    return (
        f"Noise kept the search from narrowing the {many} from {left} to {right}, so none is blamed. "
        "Raise --budget, or use a quieter machine. They affect"
    )


def _effect(answer: SearchAnswer, unit: str, result: Comparison) -> str:
    case, backend, metric = answer.key
    text = result.name(case, backend, "" if metric == "latency" else metric_info(metric).title)
    if answer.kind in BLAMING:
        text += f" {change_text(answer, unit)}"
    return f"{text}, {answer.share:.0%} of its change"


def change_text(stretch: Stretch, unit: str) -> str:
    """A percentage and its interval or, for a count or a failure, the two sides."""
    if stretch.change is None or unit == "count":
        return f"{_side_text(stretch.old, unit)} → {_side_text(stretch.new, unit)}"
    if stretch.low is None:
        return percent(stretch.change)
    return f"{percent(stretch.change)} ({percent_range(stretch.low, stretch.high)})"


def _side_text(value: float | str | None, unit: str) -> str:
    return value if isinstance(value, str) else show(value, unit)
