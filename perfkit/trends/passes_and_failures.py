"""Whether each case worked, night by night."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from perfkit.case import Case, Key
from perfkit.comparison.common_causes import is_outage
from perfkit.metrics import DECISIVE
from perfkit.records import Run
from perfkit.trends.history import History
from perfkit.trends.series import FAILED, PASSED


class Outcomes:
    def __init__(self, history: History) -> None:
        self.history = history

    @cached_property
    def states(self) -> dict[Key, np.ndarray]:
        """PASSED, FAILED or 0 in each run: for each result, and with no metric for each case and backend as a whole."""
        rows: dict[Key, list[int]] = {}
        for row, key in enumerate(self.history.keys):
            rows.setdefault(key, []).append(row)
            rows.setdefault(key._replace(metric=""), []).append(row)
        found = {}
        for key, own in rows.items():
            states = self.history.states[[row for row in own if self.history.keys[row].metric in DECISIVE] or own]
            found[key] = np.where((states == FAILED).any(0), FAILED, states.max(0))
        return found

    @cached_property
    def working(self) -> np.ndarray:
        """For each run, how many cases worked on every backend that they ever have."""
        works: dict[Case, np.ndarray] = {}
        for key, states in self.states.items():
            if not key.metric and PASSED in states:
                works[key.case] = works.get(key.case, True) & (states == PASSED)
        return sum(works.values(), np.zeros(len(self.history.headers), int))

    def ends_of(self, key: Key) -> tuple[Run, Run] | None:
        """The last run in which it worked, and the first in which it did not. An outage says nothing of one case."""
        states = self.states.get(key, np.zeros(1))
        if PASSED not in states or states[-1] == PASSED:
            return None
        good = np.flatnonzero(states == PASSED)[-1]
        later = (run for run in range(good + 1, len(states)) if states[run] == states[-1])
        bad = next(run for run in later if not is_outage(self.working[run], self.working[-1]))
        return self.history.headers[good], self.history.headers[bad]
