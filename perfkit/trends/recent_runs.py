"""A run with the stored runs before it: the slowdowns that still stand, and what a comparison is told of them."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from perfkit.case import CASE, KEY, Key, keys_in
from perfkit.comparison import earlier_runs, thresholds
from perfkit.comparison.answer import ALARMS
from perfkit.comparison.comparing import Comparison, compare_runs
from perfkit.comparison.intervals import PAST
from perfkit.comparison.joining import with_same_dimensions
from perfkit.comparison.thresholds import GivenThresholds, beyond_noise, unpaired_defaults
from perfkit.comparison.verdicts import IMPLAUSIBLE, TINY_BYTES
from perfkit.records import Run
from perfkit.store import Store
from perfkit.trends import noise
from perfkit.trends.history import History
from perfkit.trends.levels import ALL
from perfkit.trends.passes_and_failures import Outcomes
from perfkit.trends.series import latency_pairs

REMEMBERED = 120  # the most earlier runs that are read
NOISE_RUNS = 30  # that a comparison's noise is taken from
STANDS_FOR = 14  # runs; until then a slowdown is set against the level that it left


class RecentRuns:
    def __init__(self, target: Run, store: Store, given: GivenThresholds) -> None:
        self.target, self.store, self.given = target, store, given
        self._cleared: dict[str, set[Key]] = {}

    @cached_property
    def history(self) -> History:
        """Its last run is the target."""
        earlier = earlier_runs.summaries(self.target, earlier_runs.alike(self.target, self.store), REMEMBERED)
        runs = [*((entry.header, summary) for entry, summary in earlier), (self.target, self.target.summary())]
        return History.of(runs, threshold=min(thresholds.STEP, self.given.threshold or thresholds.STEP))

    @cached_property
    def outcomes(self) -> Outcomes:
        return Outcomes(self.history)

    @cached_property
    def tonight(self) -> pd.DataFrame:
        """The series that the target has a value of: that `harm`, the `least` that counts, and its present level."""
        history = self.history
        limits = self.given.filled(unpaired_defaults(self.target.kind, self.target.origin))
        series = history.series.assign(harm=history.harms[:, -1]).dropna(subset="harm")
        kinds = zip(series.metric, series.unit, strict=True)
        series["least"] = np.log1p([beyond_noise(*kind, limits.of(*kind), self.given) for kind in kinds])
        levels = history.level_table
        present = levels[levels.kind != "drift"].drop_duplicates("series", keep="last").set_index("series")
        return series.join(present[["first", "level", "jitter"]])

    @cached_property
    def series_of(self) -> dict[Key, int]:
        return dict(zip(keys_in(self.tonight), self.tonight.index, strict=True))

    @cached_property
    def slowdowns(self) -> pd.DataFrame:
        """The recent steps and the drifts for the worse that have not been undone, as rows of the level table.

        `lowest` is the best level since. One is not `sure` if a paired run has found it no slower since.
        """
        levels = self.history.level_table
        levels = levels[levels.series != ALL]
        steps = levels[levels.kind != "drift"][::-1]
        lowest = steps.level.groupby(steps.series).cummin().reindex(levels.index).fillna(levels.level)
        is_undone = (levels["last"] < len(self.history.headers) - 1) & (lowest - levels.before < 2.5 * levels.jitter)
        age = steps.runs.groupby(steps.series).cumsum().reindex(levels.index, fill_value=0)
        found = levels[(levels.effect > 0) & (age <= STANDS_FOR) & ~is_undone]
        found = found.join(self.tonight[[*KEY, "unit", "harm", "least"]], on="series", how="inner")
        found = found[(lowest[found.index] - found.before > found.least / 2) & (found.harm > found.before)]
        gap = self.history.value_of(found.series, found.harm) - self.history.value_of(found.series, found.before)
        is_large = np.minimum(lowest[found.index], found.harm) - found.before > found.least
        is_cleared = list(map(self._was_cleared, keys_in(found), found["first"]))
        is_sure = found.sure & is_large & ~np.array(is_cleared, bool) & ((found.unit != "B") | (abs(gap) >= TINY_BYTES))
        return found.assign(lowest=lowest[found.index], sure=is_sure, cleared=is_cleared).astype({"cleared": bool})

    def _was_cleared(self, key: Key, first: int) -> bool:
        return any(key in self._cleared_in(run) for run in self.history.headers[first:] if run.details.measurement)

    def _cleared_in(self, run: Run) -> set[Key]:
        """The results that a paired run found no slower on that run's night."""
        if run.name not in self._cleared:
            entry = self.store.find(f"confirm-{run.name}") if run.created else None
            check = entry.open() if entry else None
            self._cleared[run.name] = set()
            if check and check.baseline:
                rows = compare_runs(check.baseline, check, self.given).frame
                self._cleared[run.name] = set(keys_in(rows[(rows.verdict == "unchanged") | rows.not_slower]))
        return self._cleared[run.name]

    def past(self, baseline: Run) -> pd.DataFrame | None:
        """What a comparison with `baseline` is told, as the columns KEY and PAST. None if there is no earlier run."""
        history, tonight = self.history, self.tonight
        if len(history.headers) < 2:
            return None
        earlier = slice(-NOISE_RUNS - 1, -1)
        past = tonight[KEY].assign(
            noise=history.noise_within_levels(earlier)[tonight.index],
            runs=noise.present(history.harms[tonight.index, earlier]),
            nights=baseline.details.nights,
            previous=pd.DataFrame(history.values[tonight.index, earlier], tonight.index)
            .ffill(axis="columns")
            .iloc[:, -1],
        )
        past = past.join(self._baseline_levels(baseline)).reindex(columns=[*KEY, *PAST])
        past = past.fillna({"slow_since": "", "is_sure": False, "absorbed": False})
        types = dict.fromkeys([*KEY, "slow_since"], "str") | {"is_sure": "bool", "absorbed": "bool", "level": "float"}
        return with_same_dimensions(baseline.samples, past.astype(types))[1]  # as the comparison's rows will name them

    def _baseline_levels(self, baseline: Run) -> pd.DataFrame:
        """For each series, the `level` that takes the place of the baseline's value.

        In a rolling baseline that is the level that a standing slowdown left, or else the last nights of the present
        one. A named baseline keeps its values, but for a jump that was not believed, and has now lasted.
        """
        history, nights = self.history, baseline.details.nights
        slow = self.slowdowns[~self.slowdowns.cleared]
        slow = (
            slow.sort_values(["sure", "before"], ascending=[False, True]).drop_duplicates("series").set_index("series")
        )
        since = pd.Series(history.runs.date[slow["first"]].to_numpy(), slow.index)
        if nights > 1:
            harms = slow.before.combine_first(self._usual_harms(nights))
        else:
            is_previous = (baseline.name, baseline.created) == (history.headers[-2].name, history.headers[-2].created)
            harms = slow.before[is_previous & (slow.runs == 2) & (slow.effect > math.log(IMPLAUSIBLE))]
            slow = slow[slow.index.isin(harms.index) | (since > baseline.day) & bool(baseline.created)]
        level = pd.Series(history.value_of(harms.index.to_numpy(int), harms), harms.index, float)
        pairs = latency_pairs(history.series).dropna().astype(int)
        speedups = level.reindex(pairs.eager).to_numpy() / level.reindex(pairs.compiled).to_numpy()
        level = pd.concat([level, pd.Series(speedups, pairs.speedup)])
        # The build of a rolling baseline is its middle run's, which `confirm` would measure against.
        absorbed = (slow["first"] <= len(history.headers) - 2 - nights // 2) & slow.index.isin(harms.index)
        is_lasting = slow["first"] < len(history.headers) - 1
        facts = {
            "level": level,
            "slow_since": since[slow.index[is_lasting]],
            "is_sure": slow.sure,
            "absorbed": absorbed,
        }
        return pd.DataFrame(facts)

    def _usual_harms(self, nights: int) -> pd.Series:
        """For each series, the median of the last nights before the target that are of one level."""
        levels, last = self.history.level_table, len(self.history.headers) - 1
        levels = levels[(levels.kind != "drift") & (levels["first"] < last) & levels.series.isin(self.tonight.index)]
        starts = levels.groupby("series")["first"].max()
        runs = np.arange(max(last - nights, 0), last)
        harms = np.where(runs >= starts.to_numpy()[:, None], self.history.harms[np.ix_(starts.index, runs)], np.nan)
        return pd.Series(noise.median(harms), starts.index).dropna()

    def rows_in(self, result: Comparison) -> pd.DataFrame:
        """The comparison's rows under the keys of their series: without the dimensions that only the baseline gave."""
        rows = result.frame
        unstated = [name for name in CASE if not any(self.target.samples[name].unique()) and any(rows[name].unique())]
        is_in_target = rows.case_id.isin(rows.case_id[rows.new_status.notna()])
        return rows.assign(**{name: rows[name].mask(is_in_target, "") for name in unstated})

    def ends_of(self, level: Any) -> tuple[Run, Run]:
        """The last run before a step and the first after it. A drift has come about by the last run."""
        runs = self.history.headers
        if level.kind == "drift":
            return runs[level.first], runs[level.last]
        return runs[self.history.last_good(level.series, level.first)], runs[level.first]

    def ranges(self, result: Comparison) -> dict[Key, tuple[Run, Run]]:
        """For each row that got worse, the last run in which it was good and the first in which it was bad."""
        rows = result.frame[result.frame.verdict.isin(ALARMS)]
        if rows.empty:
            return {}
        levels = self.history.level_table
        steps = levels[(levels.kind == "step") & (levels.effect > 0) & (levels.series != ALL)]
        if result.baseline.details.nights > 1:
            steps = self.slowdowns
        else:
            steps = steps[self.history.runs.date[steps["first"]].to_numpy() > result.baseline.day]
        largest = {level.series: level for level in steps.sort_values("effect").itertuples()}
        found = {}
        for key, verdict in zip(keys_in(rows), rows.verdict, strict=True):
            if verdict == "broke" and (ends := self.outcomes.ends_of(key._replace(metric=""))):
                found[key] = ends
            elif verdict != "broke" and self.series_of.get(key) in largest:
                found[key] = self.ends_of(largest[self.series_of[key]])
        return found
