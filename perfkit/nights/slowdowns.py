"""The ledger's rules for results that got worse: which are new tonight, and which are worse still.

Each series is judged against its own last settled level, and never against the baseline, which may have absorbed it.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from statistics import median
from typing import Any

from perfkit.case import Key, keys_in
from perfkit.comparison import frames
from perfkit.comparison.common_causes import MOST_DRIFT, is_outage
from perfkit.comparison.comparing import Comparison
from perfkit.comparison.thresholds import family
from perfkit.comparison.verdicts import IMPLAUSIBLE
from perfkit.nights.ledger import Issue, NewFinding, Watch
from perfkit.nights.recoveries import series_of, shift_of
from perfkit.nights.wording import between
from perfkit.trends import settled
from perfkit.trends.history import History
from perfkit.trends.recent_runs import RecentRuns, Series
from perfkit.trends.settled import DISTINCT, Slowdown

_CONFIRMED = "Confirmed by a paired run."
COMPANION_ERRORS = 3.5  # standard errors for a row that moved in the same run as a sure one
WORSE_ERRORS = 4.0  # and for a further step of a row that has a finding
_KINDS = {"latency": "regression", "compile": "compile_latency", "memory": "memory", "counts": "graph_counts"}


class SlowdownRules:
    """`issues` are the job's findings of values, with tonight's recoveries."""

    def __init__(self, result: Comparison, recent: RecentRuns, issues: list[Issue]) -> None:
        self.result, self.recent = result, recent
        self.rows = rows = recent.rows_in(result)
        self.verdicts = dict(zip(keys_in(rows), rows.verdict, strict=True))
        self.confirmed = set(keys_in(rows[rows.confirmed]))
        self.cleared = set(keys_in(rows[(rows.evidence == "paired") & (rows.verdict != "regression")]))
        self.standing: dict[Key, tuple[Issue, Watch]] = {}  # a row's own finding, or else a common shift that has it
        self.since: dict[Key, str] = {}  # when the ledger last saw the series take a new level
        over: dict[Key, list[tuple[str, str]]] = {}
        for issue in issues:
            for key, date in issue.recovered.items():
                over.setdefault(key, []).append((issue.began.get(key, issue.since), date))
            for watch in issue.open_watches():
                if series_of(watch, recent):
                    self.since[watch.key] = max(self.since.get(watch.key, ""), watch.since)
                    if issue.kind != "common_shift" or watch.key not in self.standing:
                        self.standing[watch.key] = issue, watch
        # A slowdown that is over is no part of the series' level, so one that returns is seen at once.
        self.series = {key: recent.without(series, over.get(key, [])) for key, series in recent.series.items()}
        self.speeds = [self.series[series.key] for series in recent.speeds]

    def new(self, own_baseline: bool) -> list[NewFinding]:
        """`own_baseline` says that the user named the baseline, or that the run carries it."""
        found = {key: slowdown for key, series in self.series.items() if (slowdown := self._slowdown(series))}
        taken, shift = self._common_shift(found)
        findings = [shift] if shift else []
        groups: dict[tuple[str, int, str], list[Watch]] = {}
        for key, slowdown in found.items():
            series = self.series[key]
            if key in taken or self._must_wait(series, slowdown):
                continue
            watch, worsens = self._watch(series, slowdown), ""
            if key in self.standing and self.standing[key][0].kind != "common_shift":
                issue, before = self.standing[key]
                watch, worsens = watch._replace(good=before.good, runs=0), issue.id
            kind = _KINDS[family(key.metric, series.unit)]
            groups.setdefault((kind, series.runs[slowdown.start], worsens), []).append(watch)
            taken.add(key)
        taken |= self.standing.keys()
        for (kind, run, worsens), watches in groups.items():
            if kind == "regression" and not worsens:
                watches += self._companions(run, taken | found.keys())
                taken |= {watch.key for watch in watches}
            findings.append(NewFinding(kind, watches, self._remark(watches, run), worsens))
        return [*findings, *self._by_comparison(taken, own_baseline), *self._at_another_batch_size(taken)]

    def _slowdown(self, series: Series) -> Slowdown | None:
        found = self.recent.slowdown(series, self.since.get(series.key, ""))
        if found is None or series.key not in self.standing:
            return found
        if found.effect < WORSE_ERRORS * found.error:
            return None
        issue, watch = self.standing[series.key]
        earlier = series.harms[self.recent.place_of(series, watch.since) : found.start]
        times_there = sum(harm > found.bad - found.effect / 3 for harm in earlier)
        if found.good - series.harm_of(watch.good or 0.0) <= series.least:  # it comes and goes
            return None if times_there else found
        # Going back to a level that the finding has had is news only after a fix of a large part of it.
        return found if times_there < 2 or (found.effect >= settled.LARGE and not issue.accepted) else None

    def _must_wait(self, series: Series, slowdown: Slowdown) -> bool:
        """Whether a first bad night is in doubt, however large: not credible, or perhaps the measuring machine's."""
        if slowdown.start < len(series.harms) - 1 or series.unit == "count":
            return False
        verdict = self.verdicts.get(series.key)
        if verdict == "regression":
            return False
        implausible = slowdown.effect > math.log(IMPLAUSIBLE)
        return implausible or bool(verdict == "inconclusive" and self.result.target.details.measurement)

    def _moves(self, run: int) -> dict[Key, Slowdown]:
        """What each speed did at that run, significant or not."""
        moves = {}
        for series in self.speeds:
            first = self.recent.place_of(series, self.since.get(series.key, ""))
            start = sum(own < run for own in series.runs)
            if start > first:
                moves[series.key] = settled.move_at(series.harms, start, series.scatter(start), first)
        return moves

    def _common_shift(self, found: dict[Key, Slowdown]) -> tuple[set[Key], NewFinding | None]:
        """The speeds that moved together, but for any with a cause of its own; and their finding, if it is time."""
        starts = {series.key: series.runs[found[series.key].start] for series in self.speeds if series.key in found}
        if not starts:
            return set(), None
        run = Counter(starts.values()).most_common(1)[0][0]
        moves = self._moves(run)
        shift = shift_of({key: move.effect for key, move in moves.items()})
        if shift <= 0 or is_outage(len(moves), len(self.speeds)):
            return set(), None
        spread = median(abs(move.effect - shift) for move in moves.values())
        one_night = run == len(self.recent.runs) - 1
        watches = []
        for key, move in moves.items():
            beyond = key in found and found[key].effect - shift > max(DISTINCT, 4 * move.error, 6 * spread)
            earlier = one_night and starts.get(key, run) < run
            if not (beyond or earlier) and move.effect > max(min(shift / 3, shift - 3 * move.error), 0):
                watches.append(self._watch(self.series[key], move))
        keys = {watch.key for watch in watches}
        if one_night:  # it may be only a bad night
            confirmed = len(keys & self.confirmed) > len(watches) / 2
            due = confirmed or math.log1p(MOST_DRIFT) < shift < math.log(IMPLAUSIBLE)
        else:
            due = median(self.series[key].harms[-1] - move.good for key, move in moves.items()) > 2 / 3 * shift
        if not (due and watches):
            return keys, None
        return keys, NewFinding("common_shift", watches, self._remark(watches, run))

    def _companions(self, run: int, taken: set[Key]) -> list[Watch]:
        """The noisier speeds that moved in the same run as a sure one, so that one cause makes one finding."""
        watches = []
        for key, move in self._moves(run).items():
            series = self.series[key]
            least = max(series.least, DISTINCT, COMPANION_ERRORS * move.error)
            has_moved = min(move.effect, series.harms[-1] - move.good) > least
            if has_moved and key not in taken and key not in self.cleared:
                watches.append(self._watch(series, move))
        return watches

    def _watch(self, series: Series, slowdown: Slowdown) -> Watch:
        """If tonight is far worse than the nights since the start, it is tonight that must not be told again."""
        start, bad = slowdown.start, slowdown.bad
        further = series.harms[-1] - bad
        if max(DISTINCT, 4 * slowdown.scatter.sigma) < further < math.log(IMPLAUSIBLE):
            start, bad = len(series.harms) - 1, series.harms[-1]
        since = self.recent.runs[series.runs[start]].day
        values = series.value_of(slowdown.good), series.value_of(bad)
        return Watch(series.key, *values, series.batch_size, series.hardware, since, slowdown.runs_before)

    def _remark(self, watches: list[Watch], run: int) -> str:
        """The range runs from the last night on which all the rows were good, to the first on which all were bad."""
        since = max(watch.since for watch in watches)
        first_bad = next(one for one in self.recent.runs[run:] if one.day >= since)
        last_good = min(self._last_good(watch, run) for watch in watches)
        remark = between(self.recent.runs[last_good], first_bad)
        return f"{remark} {_CONFIRMED}" if all(watch.key in self.confirmed for watch in watches) else remark

    def _last_good(self, watch: Watch, run: int) -> int:
        series = self.recent.series[watch.key]
        halfway = (series.harm_of(watch.good or 0.0) + series.harm_of(watch.bad or 0.0)) / 2
        earlier = zip(series.runs, series.harms, strict=True)
        return max((own for own, harm in earlier if own < run and harm < halfway), default=0)

    def _by_comparison(self, taken: set[Key], own_baseline: bool) -> Iterator[NewFinding]:
        """Regressions that a series' own past does not show: paired ones, and those against another baseline."""
        rows = self.rows[self.rows.verdict == "regression"]
        if self.result.baseline.machine != self.result.target.machine:
            rows = rows[(rows.evidence == "paired") | (rows.unit == "count")]
        if rows.empty:
            return
        rows = frames.having(rows[~rows.is_derived], "regression")
        groups: dict[str, list[Watch]] = {}
        for key, row in zip(keys_in(rows), rows.itertuples(), strict=True):
            if key in taken:
                continue
            series = self.recent.series.get(key)
            if (
                row.evidence == "paired"
                or not series
                or len(series.harms) < 2
                or (own_baseline and _lasts(row, series))
            ):
                groups.setdefault(_KINDS[family(row.metric, row.unit)], []).append(self._watch_of_row(key, row))
        for kind, watches in groups.items():
            said = [f"The baseline is {self.result.baseline.name}."]
            if ends := self.result.ranges.get(watches[0].key):
                said.append(between(*ends))
            if all(watch.key in self.confirmed for watch in watches):
                said.append(_CONFIRMED)
            yield NewFinding(kind, watches, " ".join(said))

    def _at_another_batch_size(self, taken: set[Key]) -> Iterator[NewFinding]:
        """A new batch size starts a new series. It explains no latency that is far worse per call and per sample."""
        rows = self.rows[self.rows.batch_size_changed & (self.rows.metric == "latency")]
        if rows.empty:
            return
        watches = []
        for key, row in zip(keys_in(rows), rows.itertuples(), strict=True):
            if key in taken or not (row.old_batch_size.isdecimal() and row.new_batch_size.isdecimal()):
                continue
            explained = row.old * max(1, int(row.new_batch_size) / max(int(row.old_batch_size), 1))
            if row.new > explained * math.exp(settled.LARGE) > 0:
                day = self.result.target.day
                watches.append(Watch(key, explained, row.new, row.new_batch_size, row.new_hardware, day))
        if watches:
            yield NewFinding(
                "regression",
                watches,
                "The batch size changed too; this is only the part of the slowdown that it cannot explain.",
            )

    def _watch_of_row(self, key: Key, row: Any) -> Watch:
        """Its values are at the level of tonight's run, even where a paired run gave the size of the change."""
        series = self.recent.series.get(key)
        good, bad = row.old, row.new
        if series and row.evidence == "paired" and row.unit != "count" and row.change > -1:
            bad = series.value_of(series.harms[-1])
            good = bad / (1 + row.change)
        if math.isnan(good) or math.isnan(bad):  # a published report may give only the change
            good, bad = 1.0, 1.0 + row.change
        batch_size, hardware = (
            (series.batch_size, series.hardware) if series else (row.new_batch_size, row.new_hardware)
        )
        return Watch(key, good, bad, batch_size, hardware, self.result.target.day)


def _lasts(row: Any, series: Series) -> bool:
    """Whether a regression is large, or the run before has it too. `row` is one of `itertuples`."""
    if math.isnan(row.old) or row.unit == "count" or row.harm >= settled.LARGE:
        return True
    return bool(series.harms[-2] - series.harm_of(row.old) > row.harm / 2)


def drifts(history: History, recent: RecentRuns, issues: list[Issue], taken: set[Key]) -> Iterator[NewFinding]:
    """Slow drift, which only a long history shows. It is told once, however long it goes on."""
    changes = history.changes
    changes = changes[(changes["verdict"] == "regression") & changes["kind"].isin(["drift", "common_drift"])]
    for (date, kind), rows in changes.groupby(["date", "kind"]):
        told = taken | {key for issue in issues if issue.since >= date for key in issue.began}
        watches = {}
        for change in rows.itertuples():
            common = [key for key in recent.series if key.metric == change.metric]
            for key in common if change.series < 0 else [history.keys[change.series]]:
                series = recent.series.get(key)
                if series and key not in told and abs(math.log1p(change.change)) > series.least:
                    bad = series.value_of(median(series.harms[-3:]))
                    good = bad / (1 + change.change)
                    watches[key] = Watch(key, good, bad, series.batch_size, series.hardware, recent.target.day)
        if watches:
            remark = f"It has crept up since {date}."
            yield NewFinding("drift" if kind == "drift" else "common_shift", list(watches.values()), remark)
