"""Explain a comparison in a few findings. Each rule in turn claims rows, so that every row belongs to exactly one."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any

from perfkit.case import EAGER
from perfkit.comparison.results import MOVED, SIDES, Comparison, Finding, Row
from perfkit.metrics import UNSUPPORTED
from perfkit.units import count, listed, percent, show

OUTAGE_MODELS, PUBLISHED_OUTAGE_MODELS = 3, 10  # a published report hides how many models passed
MAX_FAILURE_GROUPS = 5
MOST_EXAMPLES = 4  # that `listed` names in full

# Most urgent first.
RANKING = (
    "outage", "broke", "backend_unavailable", "culprit", "culprit_range", "drift", "workaround", "regression",
    "common_shift", "compile_latency", "memory", "graph_counts", "removed", "implausible", "bisection_contradicts",
    "unexplained", "uncertain", "incomparable", "added_failing", "tiny", "fixed", "improvement", "not_reproduced",
    "still_failing", "added", "metrics_changed", "inconclusive", "not_slower", "unchanged",
)  # fmt: skip


def find_findings(result: Comparison) -> list[Finding]:
    """The findings, ranked."""
    rules = FindingRules(result)
    found: list[Finding] = []

    def apply(*in_order: Callable[[], Iterator[Finding]]) -> None:
        found.extend(finding for rule in in_order for finding in rule() if finding.rows)

    def supplement(explains_failures: bool) -> None:
        for one in result.supplements:
            if one.explains_failures == explains_failures:
                found.extend(one.findings(rules))

    supplement(explains_failures=True)
    apply(rules.unavailable, rules.outage)
    supplement(explains_failures=False)
    apply(rules.failures, rules.coverage, rules.cautions, rules.moves, rules.rest)
    return sorted(found, key=lambda finding: RANKING.index(finding.kind))


def _grouped(rows: Iterable[Row], key: Callable[[Row], Hashable]) -> dict[Any, list[Row]]:
    groups: dict[Any, list[Row]] = {}
    for row in rows:
        groups.setdefault(key(row), []).append(row)
    return groups


def _models(rows: Iterable[Row]) -> int:
    return len({row.model for row in rows})


def _on_backends(rows: Iterable[Row], most: int = 3) -> str:
    backends = listed((row.backend for row in rows if row.backend), most)
    return f" on {backends}" if backends else ""


def _cases(rows: Iterable[Row]) -> str:
    return count(len({row.case for row in rows}), "case")


def _cases_of_models(rows: list[Row]) -> str:
    """The headline counts cases, and a list after this names models."""
    if len({row.case for row in rows}) == _models(rows):
        return _cases(rows)
    return f"{_cases(rows)} of {count(_models(rows), 'model')}"


class FindingRules:
    """Each rule claims some of the rows that are left, and says what they have in common."""

    def __init__(self, result: Comparison) -> None:
        self.result, self.name = result, result.name
        self.left = {row.key: row for row in result.having(*{row.verdict for row in result.results})}
        self.backends = {row.backend for row in result.results}

    def take(self, test: Callable[[Row], object]) -> list[Row]:
        return self.claim([row for row in self.left.values() if test(row)])

    def claim(self, rows: Iterable[Row]) -> list[Row]:
        return [row for row in rows if self.left.pop(row.key, None)]

    def cause(self, row: Row) -> str:
        """Why the row fails. A count that went missing with the latency shares the latency's cause."""
        lead = self.result.sibling(row, row.backend, "latency")
        row = lead if lead and lead.verdict == row.verdict else row
        level = row.before if row.verdict == "fixed" and row.before else row.level
        return level.cause

    def causes(self, rows: list[Row]) -> str:
        return listed((cause for cause, _ in Counter(map(self.cause, rows)).most_common()), 2, "; ")

    def models(self, rows: Iterable[Row]) -> str:
        return listed((self.name.model(row.case) for row in rows), 5)

    def example(self, row: Row, with_metric: bool = True) -> str:
        obvious = len(self.backends) == 1 or (row.backend == "inductor" and self.result.target.kind == "inductor")
        metric = row.title if with_metric and row.metric != "latency" else ""
        name = self.name(row.case, "" if obvious else row.backend, metric)
        if row.unit == "count" or row.change is None or row.new == 0:
            sides = ((row.before, row.old), (row.after, row.new))
            return f"{name} " + " → ".join(s.status if s and s.failed else show(value, row.unit) for s, value in sides)
        return f"{name} {percent(row.change)}"

    def examples(self, rows: list[Row], with_metric: bool = True) -> str:
        """The largest changes; a speedup is only its latencies again."""
        chosen = [row for row in rows if row.metric != "speedup"] or rows
        if len(chosen) > MOST_EXAMPLES:  # "and 9 more" then counts cases, as the finding does
            chosen = [own[0] for own in _grouped(chosen, lambda row: row.case).values()]
        return listed((self.example(row, with_metric) for row in chosen), separator="; ")

    def unavailable(self) -> Iterator[Finding]:
        def lacks_backend(row: Row) -> bool:
            return bool(row.after and row.after.status == "not_installed" and "backend" in row.after.reason)

        for backend, rows in _grouped(self.take(lacks_backend), lambda row: row.backend).items():
            text = f"{backend} did not run in {_cases(rows)}: {rows[0].level.reason}"
            yield Finding("backend_unavailable", text, rows)
        yield from self.unsupported()

    def unsupported(self) -> Iterator[Finding]:
        """One finding for each backend that a build lacks, and one for the metrics that it lacks for one reason."""
        backend_rows, metric_rows = [], []
        for row in self.left.values():
            if not _lacking_sides(row):
                continue
            latency = self.result.sibling(row, row.backend, "latency")
            if not (latency and _lacking_sides(latency)):
                metric_rows.append(row)
            elif "target" in _lacking_sides(latency) or not latency.level.failed:
                backend_rows.append(row)  # if the target has the backend and fails on it, that is the news
        for backend, rows in _grouped(self.claim(backend_rows), lambda row: row.backend).items():
            yield _unsupported_finding(f"{backend} did not run", rows)
        for rows in _grouped(self.claim(metric_rows), _why_unsupported).values():
            yield _unsupported_finding(f"No figure for {listed(row.title for row in rows)}", rows)

    def outage(self) -> Iterator[Finding]:
        """Eager is only the reference, so it has no vote where there are other backends."""
        voting = self.backends - {EAGER} or self.backends
        worked = (row for row in self.result.results if row.before and not row.before.failed)
        ran = {row.case_and_backend for row in worked if row.backend in voting}
        broke = [row for row in self.left.values() if row.verdict == "broke"]
        gone = [row for row in self.left.values() if row.verdict == "removed" and not row.flags]
        # The dynamo harness writes no row for a crash. perfkit's own runs do, so what they lack was never asked for.
        crashed = self.result.target.samples.empty or (broke and self.result.target.origin == "imported")
        lost = broke + (gone if crashed and not self.result.partial else [])
        least = PUBLISHED_OUTAGE_MODELS if self.result.partial else OUTAGE_MODELS
        if _models(lost) >= least and len(ran & {row.case_and_backend for row in lost}) > len(ran) / 2:
            cause = f"Cause: {self.causes(broke)}" if broke else "The run is empty"
            text = f"One outage: {count(_models(lost), 'model')} stopped working{_on_backends(lost, 5)}."
            yield Finding("outage", f"{text} {cause}. Fix the job before trusting any timing.", self.claim(lost))

    def failures(self) -> Iterator[Finding]:
        working = {row.backend for row in self.result.results if row.after and row.after.value is not None}
        for backend in sorted(self.backends - working) if working and not self.result.partial else ():
            rows = self.claim(r for r in self.result.having("broke", "removed") if r.backend == backend)
            broke = [row for row in rows if row.verdict == "broke"]
            how = f"now fails in every case ({self.causes(broke)})" if broke else "is gone from the run"
            yield Finding("broke" if broke else "removed", f"The backend {backend} {how}: {self.models(rows)}.", rows)
        by_cause = _grouped(self.take(lambda row: row.verdict == "broke"), self.cause)
        groups = sorted((rows for rows in by_cause.values() if _models(rows) > 1), key=lambda rows: -_models(rows))
        alone = [row for rows in by_cause.values() if _models(rows) == 1 for row in rows]
        groups += _grouped(alone, lambda row: row.model).values()
        if len(groups) > MAX_FAILURE_GROUPS:
            largest, rest = groups[: MAX_FAILURE_GROUPS - 1], groups[MAX_FAILURE_GROUPS - 1 :]
            groups = [*largest, [row for rows in rest for row in rows]]
        for rows in groups:
            where = _cases_of_models(rows) + _on_backends(rows)
            yield Finding("broke", f"New failure of {where}: {self.models(rows)}. Cause: {self.causes(rows)}.", rows)

    def coverage(self) -> Iterator[Finding]:
        def tests(rows: list[Row]) -> str:
            by_model = _grouped(rows, lambda row: self.name.model(row.case))
            sizes = {model: len({row.case for row in own}) for model, own in by_model.items()}
            many = len({row.case for row in rows}) > len(by_model)
            return listed((f"{model} ({count(size, 'case')})" if many else model for model, size in sizes.items()), 5)

        rows = self.take(lambda row: "metric_only" in row.flags)
        yield Finding("metrics_changed", f"Only one run records {listed(row.title for row in rows)}.", rows)
        rows = self.take(lambda row: row.verdict == "removed")
        text = f"No longer run, from {count(_models(rows), 'model')}: {tests(rows)}. A crash may be why."
        yield Finding("removed", text, rows)
        rows = self.take(lambda row: row.verdict == "added" and "failing" in row.flags)
        failing, added = ("New and failing", "Newly run") if self.result.has_baseline else ("Failing", "Run")
        text = f"{failing}, {_cases_of_models(rows)}: {self.models(rows)}. Cause: {self.causes(rows)}."
        yield Finding("added_failing", text, rows)
        rows = self.take(lambda row: row.verdict == "added")
        yield Finding("added", f"{added}, from {count(_models(rows), 'model')}: {tests(rows)}.", rows)
        rows = self.take(lambda row: row.verdict == "fixed")
        yield Finding("fixed", f"Fixed, {_cases_of_models(rows)}: {self.models(rows)}.", rows)
        rows = self.take(lambda row: row.verdict == "still_failing")
        changed = self.models(row for row in rows if "cause_changed" in row.flags)
        text = f"Still failing, {_cases_of_models(rows)}: {self.models(rows)}."
        if self.result.target.origin == "paired":  # there is no earlier report that gave the cause
            text += f" Cause: {self.causes(rows)}."
        yield Finding("still_failing", text + (f" The cause changed for {changed}." if changed else ""), rows)

    def cautions(self) -> Iterator[Finding]:
        rows = self.take(lambda row: row.verdict == "incomparable")
        if rows:
            lead = next((row for row in rows if row.backend != EAGER and row.metric == "latency"), rows[0])
            names = listed(self.name(row.case) for row in [lead, *rows])
            first = f"For {self.name(lead.case)}: " if len({row.case for row in rows}) > 1 else ""
            yield Finding("incomparable", f"Not comparable, {_cases(rows)}: {names}. {first}{lead.note}", rows)
        rows = self.take(lambda row: "not_reproduced" in row.flags and row.verdict not in (*MOVED, "broke"))
        text = f"Not reproduced when measured again side by side, {_cases(rows)}: {self.models(rows)}."
        yield Finding("not_reproduced", text, rows)
        rows = self.take(lambda row: "implausible" in row.flags and row.verdict == "inconclusive")
        text = f"Not credible, since they moved by over 100 times, {_cases(rows)}: {self.examples(rows)}."
        yield Finding("implausible", f"{text} Suspect a measuring fault, such as a compilation being timed.", rows)
        if (shift := self.result.shift) is not None:
            rows = self.take(lambda row: "common_shift" in row.flags or self.follows(row, shift))
            way = "slower" if shift > 0 else "faster"
            text = f"Nearly everything got {way} together, by {percent(shift)} at the median."
            yield Finding("common_shift", f"{text} Look for one cause. The largest: {self.examples(rows)}.", rows)
        rows = self.with_speedups(self.take(lambda row: "tiny" in row.flags and row.verdict in MOVED))
        gaps = (
            f"{self.example(row)} ({show(abs((row.new or 0) - (row.old or 0)), 's')})"
            for row in rows
            if row.unit == "s"
        )
        text = f"The change is only microseconds per call in {_cases(rows)}: {listed(gaps, separator='; ')}."
        yield Finding("tiny", text, rows)

    def follows(self, row: Row, shift: float) -> bool:
        """Whether a speedup or compile latency needs no cause but the common shift."""
        if row.metric == "speedup":
            latency = self.result.sibling(row, row.backend, "latency")
            return row.verdict in (*MOVED, "inconclusive") and latency is not None and "common_shift" in latency.flags
        same_way = "improvement" if shift < 0 else "regression"
        if row.metric != "compile_latency" or row.change is None or row.verdict != same_way:
            return False
        return shift < 0 or 1 + row.change < (1 + shift) * (1 + self.result.thresholds.compile)

    def with_speedups(self, rows: list[Row]) -> list[Row]:
        """`rows`, and the speedups that moved because of them."""
        compiled, eager = {row.case_and_backend for row in rows}, {row.case for row in rows if row.backend == EAGER}
        return rows + self.take(
            lambda row: (
                row.metric == "speedup"
                and (
                    row.verdict in MOVED and row.case_and_backend in compiled or _eager_moved(row) and row.case in eager
                )
            )
        )

    def moves(self) -> Iterator[Finding]:
        for verdict, way in zip(MOVED, ("slower", "faster"), strict=True):
            latencies = self.claim(row for row in self.result.having(verdict) if row.metric == "latency")
            for side, rows in _grouped(latencies, _side).items():
                text = f"{self._which_moved(side, way, rows)}: {self.examples(rows)}.{_certainty(rows)}"
                yield Finding(verdict, text, self.with_speedups(rows))
        for (verdict, family), rows in _grouped(self.take(lambda row: row.verdict in MOVED), _family).items():
            titles = listed(row.title for row in rows)
            examples = self.examples(rows, with_metric=len({row.metric for row in rows}) > 1)
            text = f"{'Worse' if verdict == 'regression' else 'Better'} {titles} in {_cases(rows)}: {examples}."
            notes = listed(row.note for row in rows if row.unit == "count" and row.note)
            kind = family if verdict == "regression" and family in RANKING else verdict
            yield Finding(kind, f"{text} {notes}".strip() + _certainty(rows), rows)

    def _which_moved(self, side: str, way: str, rows: list[Row]) -> str:
        if side == "compiled_only":
            return (
                f"{listed(row.backend for row in rows if row.backend)} got {way} in {_cases(rows)}, and eager did not"
            )
        if side == "both_sides":
            compiled = listed(row.backend for row in rows if row.backend != EAGER) or "compiled"
            return f"Both eager and {compiled} got {way} in {_cases(rows)}; look outside the compiler"
        if side == "eager_only":
            return f"Only eager got {way} in {_cases(rows)}, so the compiler is not the cause"
        where = _on_backends(rows) if len(self.backends) > 1 else ""
        return f"{_cases(rows)} got {way}{where}"

    def rest(self) -> Iterator[Finding]:
        rows = self.take(lambda row: "uncertain" in row.flags)
        if rows:
            yield Finding(
                "uncertain", f"Large but uncertain, in {_cases(rows)}: {self.examples(rows)}. {rows[0].note}", rows
            )
        rows = self.take(lambda row: "not_slower" in row.flags)
        yield Finding("not_slower", f"Not slower, and perhaps faster, in {_cases(rows)}: {self.examples(rows)}.", rows)
        rows = self.take(lambda row: "usual_noise" in row.flags and row.verdict == "inconclusive")
        yield Finding("inconclusive", f"Within their usual noise, {_cases(rows)}: {self.examples(rows)}.", rows)
        rows = self.take(lambda row: row.verdict == "inconclusive")
        if rows:
            text = f"Inconclusive {listed(row.title for row in rows)} in {_cases(rows)}."
            yield Finding("inconclusive", f"{text} For {self.example(rows[0])}: {rows[0].note}", rows)
        rows = self.take(lambda row: True)
        if len(rows) == len(self.result.results):
            yield Finding("unchanged", f"Nothing moved past its threshold in {_cases(rows)}.", rows)
        else:
            yield Finding("unchanged", "Nothing else moved past its threshold.", rows)


def _lacking_sides(row: Row) -> dict[str, str]:
    """Which of `baseline` and `target` has a build that lacks the row's backend or metric, and the reason."""
    levels = {"baseline": row.before, "target": row.after}
    return {side: level.reason for side, level in levels.items() if level and level.status == UNSUPPORTED}


def _why_unsupported(row: Row) -> str:
    reasons = _lacking_sides(row)
    return reasons.get("target") or reasons.get("baseline", "")


def _unsupported_finding(what: str, rows: list[Row]) -> Finding:
    sides = sorted({side for row in rows for side in _lacking_sides(row)})
    reasons = listed(map(_why_unsupported, rows), 2, "; ")
    text = f"{what} in {_cases(rows)} of the {' and the '.join(sides)}: {reasons}."
    if any(row.verdict == "broke" for row in rows):
        text += " It worked in the baseline."
    return Finding("backend_unavailable", text, rows)


def _side(row: Row) -> str:
    return next((flag for flag in row.flags if flag in SIDES), "")


def _eager_moved(row: Row) -> bool:
    return "eager_faster" in row.flags or "eager_slower" in row.flags


def _family(row: Row) -> tuple[str, str]:
    if row.unit == "B" or row.metric == "compression_ratio":
        return row.verdict, "memory"
    if row.unit == "count":
        return row.verdict, "graph_counts"
    return row.verdict, row.metric if row.metric in ("compile_latency", "speedup") else "other"


def _certainty(rows: list[Row]) -> str:
    if all("confirmed" in row.flags for row in rows):
        return " Confirmed by a paired run."
    unconfirmed = any(row.evidence == "threshold" and row.unit != "count" for row in rows)
    return " Unconfirmed: there are too few repeats to tell this from noise." if unconfirmed else ""
