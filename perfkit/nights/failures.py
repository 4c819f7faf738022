"""The ledger's rules for cases that fail or vanish: which are new tonight, and which work again."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

from perfkit.case import Case, Key, keys_in
from perfkit.comparison.common_causes import is_outage
from perfkit.comparison.comparing import Comparison
from perfkit.comparison.phrases import causes_of
from perfkit.metrics import DECISIVE
from perfkit.nights.ledger import Issue, NewFinding, Watch
from perfkit.nights.wording import between
from perfkit.trends.history import FAILED, PASSED
from perfkit.trends.recent_runs import RecentRuns
from perfkit.trends.settled import LONGEST
from perfkit.units import listed

KINDS = ("outage", "broke", "backend_unavailable", "added_failing", "removed")
MOST_FINDINGS = 5  # for one night's new failures, by cause
LONGEST_GAP = 3  # a failure that came back after this many working runs, or fewer, comes and goes


class FailureRules:
    def __init__(self, result: Comparison, recent: RecentRuns) -> None:
        self.recent = recent
        self.rows = recent.rows_in(result).assign(kind=result.finding_of_rows.map(result.findings.kind))

    def recovered(self, issue: Issue) -> list[Watch]:
        watches = list(issue.watches.values())
        working = [watch for watch in watches if self._works_again(watch.key)]
        if issue.kind == "outage":  # it ends as one, and what still fails then has a cause of its own
            return [] if is_outage(issue.size - len(watches) + len(working), issue.size) else watches
        if issue.kind == "removed":  # one that is back and fails is a failure
            return [watch for watch in watches if watch in working or self._states(watch.key)[-1] == FAILED]
        return working

    def _states(self, key: Key) -> list[int]:
        return self.recent.states.get((key.case, key.backend), [0])

    def _works_again(self, key: Key) -> bool:
        """For two runs, and for longer than it did between its latest failures."""
        if key.metric:
            return key in self._working
        history = "".join("+" if state == PASSED else "-" for state in self._states(key)).lstrip("+")
        if not history:  # no run with these settings has the failure
            return True
        *gaps, streak = (len(stay) for stay in history.split("-"))
        last_gap = next((gap for gap in reversed(gaps) if gap), 0)
        return streak >= (last_gap + 1 if 0 < last_gap <= LONGEST_GAP else 2)

    @cached_property
    def _working(self) -> set[Key]:
        """The results that worked tonight in every repeat."""
        return set(keys_in(self.rows[self.rows.new_worked & (self.rows.new_lost_to == "")]))

    def new(self, watched: set[Key]) -> Iterator[NewFinding]:
        """`watched` are the rows of the findings that stay open."""
        kinds = self._by_comparison()
        kinds |= {key: kind for key, kind in self._by_history() if key not in kinds}
        groups: dict[tuple[str, str], list[Key]] = {}
        for key, kind in kinds.items():
            if key not in watched:
                groups.setdefault((kind, self._cause(key) if kind == "broke" else ""), []).append(key)
        causes = sorted((group for group in groups if group[0] == "broke"), key=lambda group: -len(groups[group]))
        for rare in causes[MOST_FINDINGS:]:
            groups[causes[MOST_FINDINGS - 1]] += groups.pop(rare)
        for (kind, _), keys in groups.items():
            yield NewFinding(kind, [Watch(key) for key in keys], self._remark(kind, keys))

    def _by_comparison(self) -> dict[Key, str]:
        """Each case and backend, or single metric, that tonight's comparison finds failing or gone -> the kind."""
        rows = self.rows
        is_told = rows.kind.isin(KINDS) & rows.verdict.isin(["broke", "removed", "added"]) & ~rows.metric_only
        told = rows[is_told]
        kinds: dict[Key, str] = {}
        for key, verdict, kind in zip(keys_in(told), told.verdict, told.kind, strict=True):
            whole = key._replace(metric="")
            if verdict == "removed" and kind != "outage":
                kinds[whole] = "removed"
            else:
                kinds[key if self._states(whole)[-1] == PASSED else whole] = kind
        kinds |= dict.fromkeys(keys_in(rows[rows.new_failed_repeats]), "broke")
        return kinds | dict.fromkeys(keys_in(rows[rows.metric_only & (rows.doubt == "missing")]), "removed")

    def _by_history(self) -> Iterator[tuple[Key, str]]:
        """Those that the baseline has too, as when they began on a night that the job missed."""
        compared = {(key.case, key.backend) for key in keys_in(self.rows[self.rows.old_status.notna()])}
        failing = {case for (case, _), states in self.recent.states.items() if states[-1] == FAILED}
        for (case, backend), states in self.recent.states.items():
            has_gone = not states[-1] and PASSED in states[-LONGEST:] and (case, backend) not in compared
            if states[-1] == FAILED and PASSED in states:
                yield Key(case, backend, ""), "broke"
            elif states[-1] == FAILED and (case, backend) not in self._failing_at_first:
                yield Key(case, backend, ""), "added_failing"
            elif has_gone and case not in failing:  # a backend's failure may take eager's result with it
                yield Key(case, backend, ""), "removed"

    @cached_property
    def _failing_at_first(self) -> set[tuple[Case, str]]:
        """Those that failed in the first run that had any result."""
        states = self.recent.states
        first = next(run for run in range(len(self.recent.runs)) if any(own[run] for own in states.values()))
        return {subject for subject, own in states.items() if own[first] == FAILED}

    @cached_property
    def _causes(self) -> dict[Key, str]:
        """For each result that fails tonight, if only in some repeats."""
        rows = self.rows[self.rows.new_failed | (self.rows.new_lost_to != "")]
        if rows.empty:
            return {}
        causes = causes_of(rows).where(rows.new_failed, rows.new_lost_to + " in some repeats")
        return dict(zip(keys_in(rows), causes, strict=True))

    def _cause(self, key: Key) -> str:
        causes = (self._causes.get(key._replace(metric=metric)) for metric in (key.metric, *DECISIVE))
        return next(filter(None, causes), "")

    def _remark(self, kind: str, keys: list[Key]) -> str:
        said = []
        if causes := listed(filter(None, map(self._cause, keys)), 2, "; "):
            said.append(f"Cause: {causes}.")
        if kind == "removed":
            said.append("A crash can look like this too.")
        if kind == "outage":
            said.append("Fix the job before trusting any timing.")
        elif ends := self.recent.failure_range((keys[0].case, keys[0].backend)):
            said.append(between(*ends))
        return " ".join(said)
