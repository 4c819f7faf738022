"""The ledger's rules for cases that fail or vanish: which are new tonight, and which work again."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

from perfkit.case import Case, Key
from perfkit.comparison.answer import open_rows
from perfkit.comparison.results import Comparison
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
        self.result, self.recent = result, recent

    def recovered(self, issue: Issue) -> list[Watch]:
        watches = list(issue.watches.values())
        working = [watch for watch in watches if self._works_again(watch.key)]
        if issue.kind == "outage":  # it ends as one, and what still fails then has a cause of its own
            return watches if 2 * (issue.size - len(watches) + len(working)) > issue.size else []
        if issue.kind == "removed":  # one that is back and fails is a failure
            return [watch for watch in watches if watch in working or self._states(watch.key)[-1] == FAILED]
        return working

    def _states(self, key: Key) -> list[int]:
        return self.recent.states.get((key.case, key.backend), [0])

    def _works_again(self, key: Key) -> bool:
        """For two runs, and for longer than it did between its latest failures."""
        if key.metric:
            row = self.result.by_key.get(key)
            return bool(row and row.after and row.after.usable and not row.after.failed_repeats)
        history = "".join("+" if state == PASSED else "-" for state in self._states(key)).lstrip("+")
        if not history:  # no run with these settings has the failure
            return True
        *gaps, streak = (len(stay) for stay in history.split("-"))
        last_gap = next((gap for gap in reversed(gaps) if gap), 0)
        return streak >= (last_gap + 1 if 0 < last_gap <= LONGEST_GAP else 2)

    def new(self, watched: set[Key]) -> Iterator[NewFinding]:
        """`watched` are the rows of the findings that stay open."""
        kinds = self._by_comparison()
        kinds |= {key: kind for key, kind in self._by_history() if key not in kinds}
        failing = {case for (case, _), states in self.recent.states.items() if states[-1] == FAILED}
        groups: dict[tuple[str, str], list[Key]] = {}
        for key, kind in kinds.items():
            if key not in watched and not (kind == "removed" and key.case in failing):
                groups.setdefault((kind, self._cause(key) if kind == "broke" else ""), []).append(key)
        causes = sorted((group for group in groups if group[0] == "broke"), key=lambda group: -len(groups[group]))
        for rare in causes[MOST_FINDINGS:]:
            groups[causes[MOST_FINDINGS - 1]] += groups.pop(rare)
        for (kind, _), keys in groups.items():
            yield NewFinding(kind, [Watch(key) for key in keys], self._remark(kind, keys))

    def _by_comparison(self) -> dict[Key, str]:
        """Each case and backend, or single metric, that tonight's comparison finds failing or gone -> the kind."""
        kinds: dict[Key, str] = {}
        for finding in (finding for finding in self.result.findings if finding.kind in KINDS):
            for row in (row for row in finding.rows if row.verdict in ("broke", "removed", "added")):
                whole = row.level.key._replace(metric="")
                only_metric = self._states(whole)[-1] == PASSED
                if row.verdict == "removed" and finding.kind != "outage":
                    kinds[whole] = "removed"
                else:
                    kinds[row.level.key if only_metric else whole] = finding.kind
        for row in open_rows(self.result):
            if "new_failed_repeats" in row.flags:
                kinds[row.level.key] = "broke"
            elif row.verdict == "removed":  # the case ran, but its time is gone
                kinds[row.level.key] = "removed"
        return kinds

    def _by_history(self) -> Iterator[tuple[Key, str]]:
        """Those that the baseline has too, as when they began on a night that the job missed."""
        compared = {(row.before.key.case, row.backend) for row in self.result.results if row.before}
        for (case, backend), states in self.recent.states.items():
            if states[-1] == FAILED and PASSED in states:
                yield Key(case, backend, ""), "broke"
            elif states[-1] == FAILED and (case, backend) not in self._failing_at_first:
                yield Key(case, backend, ""), "added_failing"
            elif not states[-1] and PASSED in states[-LONGEST:] and (case, backend) not in compared:
                yield Key(case, backend, ""), "removed"

    @cached_property
    def _failing_at_first(self) -> set[tuple[Case, str]]:
        """Those that failed in the first run that had any result."""
        states = self.recent.states
        first = next(run for run in range(len(self.recent.runs)) if any(own[run] for own in states.values()))
        return {subject for subject, own in states.items() if own[first] == FAILED}

    def _cause(self, key: Key) -> str:
        rows = (self.result.by_key.get(key._replace(metric=metric)) for metric in (key.metric, *DECISIVE))
        for level in (row.after for row in rows if row and row.after):
            if level.failed:
                return level.cause
            if level.failed_repeats:
                return f"{listed(level.failed_repeats)} in some repeats"
        return ""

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
