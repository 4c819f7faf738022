"""`History`: many runs of the same series, their levels, and the changes between those."""

from __future__ import annotations

import html
import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from perfkit.case import KEY, Key, Namer, keys_in
from perfkit.comparison import thresholds
from perfkit.comparison.answer import CANNOT_TELL, NOT_WORSE, WORSE
from perfkit.comparison.common_causes import is_outage
from perfkit.grouping import group_numbers
from perfkit.metrics import SCORES, metric_info
from perfkit.records import Notice, Run
from perfkit.trends import history_frames, noise
from perfkit.trends.finding_steps import EVERYTHING, changes_in
from perfkit.trends.levels import ALL, exact_levels, find_levels
from perfkit.trends.series import FAILED, PASSED, latency_pairs, matrices
from perfkit.units import count, listed, percent

ENOUGH_RUNS = 8  # for a series' noise to be known
NOT_COMPILED = 30.0  # the harm of compiling no graph at all: worse than any number of them
_PEERS = ["settings", "hardware", "metric", "unit", "better"]  # series that share these are searched together


@dataclass(repr=False)
class History:
    """Runs over time. `values` and `states` have a row for each of `series`, and a column for each run.

    >>> perfkit.history().changes
    """

    headers: list[Run]  # oldest first, without their samples
    series: pd.DataFrame
    values: np.ndarray
    states: np.ndarray
    threshold: float = thresholds.STEP
    since: str = ""  # changes before this date are left out
    notices: list[Notice] = field(default_factory=list)

    @classmethod
    def of(cls, runs: Iterable[tuple[Run, Any]], **options: Any) -> History:
        """From each run and its summary."""
        return cls(*matrices(runs), **options)

    @cached_property
    def runs(self) -> pd.DataFrame:
        facts = [
            (run.name, run.day, run.software.get("torch", ""), run.commits.get("torch", "")) for run in self.headers
        ]
        return pd.DataFrame(facts, columns=["name", "date", "torch", "commit"])

    @cached_property
    def keys(self) -> list[Key]:
        return keys_in(self.series)

    # Values as harms, in which up is always worse.

    @cached_property
    def harms(self) -> np.ndarray:
        return self.harm_of(np.arange(len(self.series))[:, None], self.values)

    def harm_of(self, series: Any, values: Any) -> Any:
        """The logarithm of each value, negated where higher is better. A count may be 0, so it is taken plus 1."""
        is_count, is_graphs, sign = (kind[series] for kind in self._kinds)
        values = values + is_count
        harms = sign * np.log(np.where(values > 0, values, np.nan))
        return np.where(is_graphs & (values == 1), NOT_COMPILED, harms)

    def value_of(self, series: Any, harms: Any) -> Any:
        is_count, is_graphs, sign = (kind[series] for kind in self._kinds)
        values = np.exp(sign * np.where(is_graphs & (harms > NOT_COMPILED / 2), 0, harms))
        return np.where(is_count, np.round(values - 1), values)

    @cached_property
    def _kinds(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        is_count = (self.series.unit == "count").to_numpy()
        is_graphs = is_count & (self.series.metric == "graphs").to_numpy()
        return is_count, is_graphs, np.where(self.series.better == "higher", -1, 1)

    # Levels, and the changes between them.

    @cached_property
    def level_table(self) -> pd.DataFrame:
        """One row for each level of each series, as `levels.py` describes it. A speedup only repeats its latencies.

        `like` is the series itself, or for a common change one of those that share it.
        """
        series = self.series.drop(self._derived.speedup.astype(int))
        found = []
        for (*_, metric, unit, _), peers in series[series.unit != "pass"].groupby(_PEERS):
            rows = peers.index.to_numpy()
            runs = np.flatnonzero(noise.present(self.harms[rows].T))
            if not len(runs):
                continue
            harms, threshold = self.harms[np.ix_(rows, runs)], self._threshold_of(metric, unit)
            if unit == "count":
                levels = exact_levels(harms, threshold)
            else:
                levels = find_levels(harms, threshold, models=len(set(zip(peers.suite, peers.model, strict=True))))
            like = rows[levels.series.clip(lower=0)]
            own = np.where(levels.series == ALL, ALL, like)
            found.append(levels.assign(series=own, like=like, first=runs[levels["first"]], last=runs[levels["last"]]))
        nothing = exact_levels(np.zeros((0, 1)), 0).assign(like=0)
        return pd.concat(found or [nothing]).sort_values(["series", "first"], ignore_index=True)

    def _threshold_of(self, metric: str, unit: str) -> float:
        if unit == "count":
            return thresholds.OPERATORS if metric == "operators" else thresholds.COUNTS
        if metric == "compile_latency" or unit == "B":
            return max(self.threshold, thresholds.COARSE_STEP)
        return min(self.threshold, thresholds.SCORE) if SCORES.fullmatch(metric) else self.threshold

    @cached_property
    def _derived(self) -> pd.DataFrame:
        return latency_pairs(self.series).dropna().astype(int)

    def noise_within_levels(self, runs: slice = slice(None)) -> np.ndarray:
        """For each series, the standard deviation of one of these runs about its level. NaN if it has too few."""
        steps = self.level_table[(self.level_table.kind == "step") & (self.level_table.series != ALL)]
        cuts = np.zeros(self.values.shape, bool)
        cuts[steps.series, steps["first"]] = True
        cuts[self._derived.speedup] = cuts[self._derived.compiled] | cuts[self._derived.eager]
        harms = self.harms[:, runs]
        is_known = (noise.present(harms) >= ENOUGH_RUNS) & ~self.series.unit.isin(["count", "pass"]).to_numpy()
        if not is_known.any():
            return np.full(len(harms), np.nan)
        return np.where(is_known, noise.spread(noise.without_steps(harms, cuts[:, runs])), np.nan)

    @cached_property
    def spreads(self) -> np.ndarray:
        return self.noise_within_levels()

    def last_good(self, series: int, run: int) -> int:
        """The series' last run with a value before `run`."""
        return int(np.flatnonzero(~np.isnan(self.values[series, :run]))[-1])

    @cached_property
    def changes(self) -> pd.DataFrame:
        """One row for each step, drift and common shift since `since`, the newest first."""
        found = self._since(changes_in(self.level_table))
        found = found.sort_values("effect", key=abs, ascending=False).sort_values(
            "first", ascending=False, kind="stable"
        )
        found = found.reset_index(drop=True)
        is_common = found.series == ALL
        frame = self.series.loc[found.like, KEY].reset_index(drop=True).astype(str)
        frame.loc[is_common, KEY[:-1]] = ""
        frame.loc[is_common, "model"] = EVERYTHING
        before, after = (self.value_of(found.like, harms) for harms in (found.before, found.before + found.effect))
        with np.errstate(divide="ignore", invalid="ignore"):
            change = after / before - 1
        ends = pd.DataFrame(map(self._ends, found.itertuples()), columns=["old", "new", "runs_since"], dtype=int)
        old, new = (self.runs.loc[ends[side]].reset_index(drop=True) for side in ("old", "new"))
        return frame.assign(
            kind=found.kind,
            verdict=np.where(found.effect > 0, "regression", "improvement"),
            date=self.runs.date[found["first"]].to_numpy(),
            change=change,
            noise=np.where(is_common, np.nan, self.spreads[found.like]),
            runs_since=ends.runs_since,
            sure=found.sure,
            series=found.series,
            position=found["first"],
            old_name=old.name,
            old_commit=old.commit,
            new_name=new.name,
            new_commit=new.commit,
        )

    def _since(self, changes: pd.DataFrame) -> pd.DataFrame:
        """Of a drift that began earlier, only the later part counts. It was steady, so that is in proportion."""
        first = int((self.runs.date < self.since).sum())
        is_cut = changes.kind.str.endswith("drift") & (changes["first"] < first)
        part = changes.effect * (changes["last"] - first + 1).clip(lower=0) / changes.runs
        changes = changes.assign(effect=changes.effect.mask(is_cut, part))
        is_kept = (changes["first"] >= first) | (is_cut & (part.abs() >= np.log1p(self.threshold)))
        return changes.assign(first=changes["first"].mask(is_cut, first - 1))[is_kept]

    def _ends(self, change: Any) -> tuple[int, int, int]:
        """The runs between which a change came, and how many have a value since. An outage is no end of a range."""
        has_value = ~np.isnan(self.values[change.like])
        if change.series == ALL:
            attendance = noise.present(self.values[self.peers(change.like)].T)
            has_value = ~np.vectorize(is_outage)(attendance, attendance[change.first])
        seen = np.flatnonzero(has_value)
        since = int((seen >= change.first).sum())
        if change.kind.endswith("drift"):
            return change.first, seen[-1], since
        return seen[-since - 1], change.first, since

    def peers(self, series: int) -> np.ndarray:
        """The series with the same metric, machine and settings as this one."""
        group = group_numbers(self.series, _PEERS).to_numpy()
        return np.flatnonzero(group == group[series])

    # Tables for a reader.

    def frame(self) -> pd.DataFrame:
        """Every value, one to a row."""
        series, run = np.nonzero(~np.isnan(self.values))
        parts = [self.series.astype("category").iloc[series], self.runs.astype("category").iloc[run]]
        joined = pd.concat([part.reset_index(drop=True) for part in parts], axis=1)
        return joined.assign(series=series, position=run, value=self.values[series, run])

    def trends(self) -> pd.DataFrame:
        """For each run, suite, configuration and compiled backend: geomean speedup, pass rate and compile latency."""
        return history_frames.trends(self)

    def change_table(self, findings: pd.DataFrame | None = None) -> pd.DataFrame:
        """`changes` in words, each with a link to its commits, and to its finding among `notebook.findings(...)`."""
        return history_frames.change_table(self, findings)

    def spikes(self, findings: pd.DataFrame | None = None) -> pd.DataFrame:
        """The single runs that were far worse than their level. The ledger tells of those, until the next run."""
        return history_frames.spikes(self, findings)

    def levels(self, series: int, metric: str = "latency") -> pd.DataFrame:
        """For each run of one series: its value, its level, and the band of its usual noise. -1 is all of `metric`."""
        return history_frames.levels(self, series, metric)

    def usual_noise(self) -> pd.DataFrame:
        """For each series with enough runs, the band that holds about 95% of them."""
        return history_frames.usual_noise(self)

    # In words.

    @cached_property
    def name(self) -> Namer:
        return Namer(self.series)

    @cached_property
    def setups(self) -> list[str]:
        """For each series, what tells its machine and settings from the others'."""
        pairs = list(zip(self.series.hardware, self.series.settings, strict=True))
        facts = pd.DataFrame({pair: {"on": pair[0]} | json.loads(pair[1]) for pair in set(pairs)}).fillna("")
        facts = facts[facts.nunique(axis="columns") > 1]
        words = {
            pair: ", ".join(f"{name} {value}" for name, value in own.items() if value) for pair, own in facts.items()
        }
        return [words[pair] for pair in pairs]

    def title(self, series: int, metric: str = "") -> str:
        """A series in words. For -1, all those of `metric`."""
        if series == ALL:
            return f"nearly every {metric_info(metric).title}"
        key = self.keys[series]
        title = "" if key.metric == "latency" else metric_info(key.metric).title
        return self.name(key.case, key.backend, title, self.setups[series])

    @property
    def answer(self) -> str:
        """As a comparison's: `worse`, `not_worse` or `cannot_tell`."""
        if (self.changes.verdict == "regression").any() or self._newly_failing():
            return WORSE
        return CANNOT_TELL if len(self.runs) < ENOUGH_RUNS else NOT_WORSE

    def _newly_failing(self) -> list[str]:
        """The cases that fail in the last run, and worked since the run before `since`."""
        if not self.values.size:
            return []
        first = max(int((self.runs.date < self.since).sum()) - 1, 0)
        worked = pd.Series((self.states[:, first:] == PASSED).any(1))
        worked = worked.groupby(group_numbers(self.series, [*KEY, "hardware", "settings"])).transform("any")
        return sorted({self.name(row) for row in self.series[worked & (self.states[:, -1] == FAILED)].itertuples()})

    def headline(self) -> str:
        span = f"since {self.since}" if self.since else f"in {count(len(self.runs), 'run')}"
        worse = self.changes[self.changes.verdict == "regression"]
        said = []
        if not worse.empty:
            size = np.log((1 + worse.change).clip(lower=1e-9)).abs()
            worst = worse.loc[size.replace(np.inf, 0).idxmax()]  # a count that left 0 has no ratio
            name = self.title(worst.series, worst.metric)
            if np.isfinite(worst.change):
                name += f" {percent(worst.change)}"
            said.append(f"{count(len(worse), 'regression')} {span}; the largest is {name}, from {worst.date}.")
        if failing := self._newly_failing():
            said.append(f"{count(len(failing), 'case')} worked before, and failed in the last run: {listed(failing)}.")
        if len(self.runs) < ENOUGH_RUNS:
            said.append(f"{count(len(self.runs), 'run')} can show only large changes; small ones take {ENOUGH_RUNS}.")
        return " ".join(said) or f"Nothing regressed {span}."

    def __repr__(self) -> str:
        return self.headline()

    def _repr_html_(self) -> str:
        return f"<p><b>{html.escape(self.headline())}</b></p>"
