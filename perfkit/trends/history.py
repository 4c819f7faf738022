"""Many runs side by side: a matrix of series by run, its changes, and what is usual for each series."""

from __future__ import annotations

import html
import json
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from perfkit.case import CASE, EAGER, KEY, Case, Key, Namer, keys_in
from perfkit.comparison import thresholds
from perfkit.comparison.answer import CANNOT_TELL, NOT_WORSE, WORSE
from perfkit.comparison.common_causes import is_outage
from perfkit.comparison.earlier_runs import settings_of
from perfkit.grouping import group_numbers
from perfkit.metrics import ABSENT, DECISIVE, DIAGNOSTICS, OK, SKIPPED, is_speed, metric_info
from perfkit.records import Notice, Run
from perfkit.trends import history_frames, noise
from perfkit.trends.change_points import EVERYTHING, Change, find_changes
from perfkit.units import count, listed, percent

ENOUGH_RUNS = 8  # for a series' noise to be known
JUMP_RUNS = 3  # on each side of a step, for its size without the drift around it
IDENTITY = [*KEY, "batch_size", "unit", "better", "hardware"]
_PEERS = ["settings", "hardware", "metric", "unit"]
PASSED, FAILED = 1, -1


@dataclass(repr=False)
class History:
    runs: pd.DataFrame  # name, date, torch, commit; oldest first
    series: pd.DataFrame  # IDENTITY, and `settings`
    values: np.ndarray  # series by run; NaN where there is none, or the backend failed
    states: np.ndarray  # the same shape: PASSED, FAILED, or 0 for not run
    threshold: float = thresholds.STEP
    since: str = ""  # changes before this date are left out
    notices: list[Notice] = field(default_factory=list)
    asked: dict[str, Any] = field(default_factory=dict)  # the source and the options that it was made from

    @classmethod
    def of(cls, runs: Iterable[tuple[Run, pd.DataFrame]], **options: Any) -> History:
        """From each run, of which no samples are read, and its summary. Only one summary is held at a time."""
        rows: dict[tuple[str, ...], int] = {}
        described, columns = [], []
        known: tuple[dict[str, str], pd.DataFrame, np.ndarray] | None = None
        for about, summary in runs:
            names = summary[IDENTITY]
            settings = {metric: settings_of(about, metric) for metric in names["metric"].unique()}
            if known is None or known[0] != settings or not known[1].equals(names):  # most nights repeat the last
                keys = zip(*(names[name].tolist() for name in IDENTITY), names["metric"].map(settings), strict=True)
                known = settings, names, np.array([rows.setdefault(key, len(rows)) for key in keys], int)
            status = summary["status"]
            states = np.where(status == OK, PASSED, np.where(status.isin([SKIPPED, ABSENT]), 0, FAILED))
            columns.append((known[2], summary["value"].to_numpy(float, copy=True), states.astype(np.int8)))
            torch, commit = about.software.get("torch", ""), about.commits.get("torch", "")
            described.append((about.name, about.day, torch, commit))
        values, states = np.full((len(rows), len(columns)), np.nan), np.zeros((len(rows), len(columns)), np.int8)
        for column, (at, measured, outcome) in enumerate(columns):
            values[at, column], states[at, column] = measured, outcome
        table = pd.DataFrame(described, columns=["name", "date", "torch", "commit"])
        return cls(table, *_completed(list(rows), values, states), **options)

    @cached_property
    def keys(self) -> list[Key]:
        return keys_in(self.series)

    @cached_property
    def logs(self) -> np.ndarray:
        """As `noise` takes it. Counts and passes have no noise, so they are left out."""
        measured = ~self.series["unit"].isin(["count", "pass"]).to_numpy()[:, None]
        return np.log(self.values, where=measured & (self.values > 0), out=np.full(self.values.shape, np.nan))

    @cached_property
    def spreads(self) -> np.ndarray:
        """For each series, its noise once its steps are taken out; NaN if it has too few runs."""
        if not self.values.size:
            return np.full(len(self.series), np.nan)
        flat = noise.without_steps(self.logs, self._steps())
        return np.where(noise.present(self.logs) >= ENOUGH_RUNS, noise.spread(flat), np.nan)

    def _steps(self) -> np.ndarray:
        """Series by run: True where a new level begins. A speedup steps with either of its latencies."""
        steps = np.zeros(self.values.shape, bool)
        for change, row in self.found:
            if not change.kind.endswith("drift"):
                steps[row if change.series >= 0 else self.peers(row), change.run] = True
        stepped: dict[Case, list[int]] = {}
        for row in np.flatnonzero(steps.any(1)).tolist():
            if self.keys[row].metric == "latency":
                stepped.setdefault(self.keys[row].case, []).append(row)
        for row, key in enumerate(self.keys):
            if key.metric == "speedup" and key.case in stepped:
                steps[row] |= steps[stepped[key.case]].any(0)
        return steps

    def noise_of(self, samples: pd.DataFrame) -> pd.DataFrame:
        """KEY, `noise` and `runs`, for the series whose noise is known and that go on in the run with these samples."""
        setup = [*CASE, "batch_size", "hardware"]
        known = self.series.assign(noise=self.spreads, runs=noise.present(self.logs))
        known = known[known["noise"] > 0].merge(samples[setup].drop_duplicates(), on=setup)
        return known[[*KEY, "noise", "runs"]].drop_duplicates(KEY, keep="last")

    @cached_property
    def found(self) -> list[tuple[Change, int]]:
        """Each change, in terms of this history, with a series that it concerns. Speedups only repeat latencies."""
        found = []
        derived = (self.series["metric"] == "speedup") & (self.series["metric"] == "latency").any()
        for (*_, metric, unit), group in self.series[~derived].groupby(_PEERS):
            rows = group.index.to_numpy()
            runs = np.flatnonzero(noise.present(self.logs[rows].T))
            coarse = metric == "compile_latency" or unit == "B"
            threshold = max(self.threshold, thresholds.COARSE_STEP) if coarse else self.threshold
            models = len(group.drop_duplicates(["suite", "model"]))
            for change in find_changes(self.logs[np.ix_(rows, runs)], threshold, models):
                placed = change._replace(run=runs[change.run])
                if change.series < 0:
                    found.append((placed, int(rows[0])))
                else:
                    found.append((placed._replace(series=int(rows[change.series])), int(rows[change.series])))
        return found

    @cached_property
    def changes(self) -> pd.DataFrame:
        """One row for each step, drift and common shift since `since`, the newest first."""
        series, runs = self.series.to_dict("records"), self.runs.to_dict("records")
        recent = [(part, row) for change, row in self.found if (part := self._part_since(change, row))]
        records = [self._record(change, row, series[row], runs) for change, row in recent]
        names = [*KEY, "kind", "verdict", "date", "change", "noise", "runs_since", "series", "position"]
        frame = pd.DataFrame(records, columns=[*names, "old_name", "old_commit", "new_name", "new_commit"])
        order = frame.assign(size=np.log1p(frame["change"].astype(float)).abs())
        return frame.loc[order.sort_values(["position", "size"], ascending=False).index].reset_index(drop=True)

    def _part_since(self, change: Change, row: int) -> Change | None:
        """What came of a change since `since`. Of a drift that began earlier, that is only its later part."""
        first = int((self.runs["date"] < self.since).sum())
        if change.run >= first:
            return change
        if not change.kind.endswith("drift"):
            return None
        logs = self.logs_of(change.series, self.keys[row].metric)
        seen = np.flatnonzero(~np.isnan(logs))
        values = logs[seen]
        for step, other in self.found:  # a step is told on its own, and is no part of the drift
            shared = step.series < 0 and self.keys[other].metric == self.keys[row].metric
            at = int(np.searchsorted(seen, step.run))
            if not step.kind.endswith("drift") and (shared or step.series == change.series >= 0) and 0 < at < len(seen):
                values[at:] -= np.median(values[at : at + JUMP_RUNS]) - np.median(values[:at][-JUMP_RUNS:])
        level = noise.running_median(values[None])[0]
        start = max(int(np.searchsorted(seen, first)) - 1, 0)
        size = min((level[-1] - level[start]) * np.sign(change.effect), abs(change.effect))
        if size < np.log1p(self.threshold):
            return None
        return change._replace(run=int(seen[start]), effect=float(size * np.sign(change.effect)))

    def logs_of(self, series: int, metric: str) -> np.ndarray:
        """One series' logarithms. For -1, the median of all that have `metric`, each about its own level."""
        if series >= 0:
            return self.logs[series]
        every = self.logs[(self.series["metric"] == metric).to_numpy()]
        return noise.median((every - noise.median(every)[:, None]).T)

    def _record(self, change: Change, row: int, series: dict[str, Any], runs: list[dict[str, Any]]) -> dict[str, Any]:
        """A row of `changes`. `row` is a series that the change concerns, and `series` its description."""
        common = change.series < 0
        if common:  # an outage is no end of a range
            attendance = noise.present(self.values[self.peers(row)].T)
            seen = np.flatnonzero([not is_outage(working, attendance[change.run]) for working in attendance])
        else:
            seen = np.flatnonzero(~np.isnan(self.values[row]))
        earlier = seen[seen < change.run]
        if change.kind.endswith("drift"):
            before, after = runs[change.run], runs[seen[-1]]
        else:
            before, after = runs[earlier[-1] if len(earlier) else change.run], runs[change.run]
        named = {"model": EVERYTHING, "metric": series["metric"]} if common else series
        worse = (change.effect > 0) == (series["better"] == "lower")
        return {name: named.get(name, "") for name in KEY} | {
            "kind": change.kind,
            "verdict": "regression" if worse else "improvement",
            "date": runs[change.run]["date"],
            "change": float(np.expm1(change.effect)),
            "noise": np.nan if common else self.spreads[row],
            "runs_since": int((seen >= change.run).sum()),
            "series": change.series,
            "position": change.run,
            "old_name": before["name"],
            "old_commit": before["commit"],
            "new_name": after["name"],
            "new_commit": after["commit"],
        }

    def starting(self, since: str) -> History:
        """The same history without the changes before a date. Its steps are not sought again."""
        later = replace(self, since=since)
        later.found, later.spreads = self.found, self.spreads
        return later

    def peers(self, row: int) -> np.ndarray:
        """The series with the same metric, machine and settings as this one."""
        return np.flatnonzero((self.series[_PEERS] == self.series.loc[row, _PEERS]).all(axis=1))

    def trends(self) -> pd.DataFrame:
        """For each run, suite, configuration and compiled backend: geomean speedup, pass rate and compile latency."""
        records = []
        for (suite, configuration, backend), rows in self._groups().items():
            metrics = self.series["metric"].to_numpy()[rows]
            decisive = next((name for name in DECISIVE if name in metrics), None)
            lead = rows[metrics == decisive]
            ran, passed = (self.states[lead] != 0).sum(0), (self.states[lead] == PASSED).sum(0)
            speedup, compiling = (_geomean(self.logs[rows[metrics == m]]) for m in ("speedup", "compile_latency"))
            records += [
                (self.runs["name"][at], self.runs["date"][at], suite, configuration, backend)
                + (speedup[at], passed[at] / ran[at], compiling[at])
                for at in np.flatnonzero(ran)
            ]
        names = ["run", "date", "suite", "configuration", "backend", "geomean_speedup", "pass_rate", "compile_latency"]
        return pd.DataFrame(records, columns=names)

    def _groups(self) -> dict[tuple[str, str, str], np.ndarray]:
        groups: dict[tuple[str, str, str], list[int]] = {}
        compiled = {key.backend for key in self.keys} - {EAGER}
        for row, key in enumerate(self.keys):
            if key.backend != EAGER or not compiled:
                configuration = [self._namer.configuration(key.case._replace(variant="")), self._setups[row]]
                groups.setdefault((key.case.suite, ", ".join(filter(None, configuration)), key.backend), []).append(row)
        return {name: np.array(rows) for name, rows in groups.items()}

    def frame(self) -> pd.DataFrame:
        """Every value, one to a row."""
        series, run = np.nonzero(~np.isnan(self.values))
        parts = [self.series.astype("category").iloc[series], self.runs.astype("category").iloc[run]]
        joined = pd.concat([part.reset_index(drop=True) for part in parts], axis=1)
        return joined.assign(series=series, position=run, value=self.values[series, run])

    def change_table(self) -> pd.DataFrame:
        """`changes` for a reader: each with its series in words, its usual noise, and the range to bisect."""
        return history_frames.change_table(self.changes, self.title)

    def changed_series(self) -> pd.DataFrame:
        """The `series` and `metric` of each that changed, for `levels`: regressions first, and the largest first."""
        return history_frames.changed_series(self.changes)

    def levels(self, series: int, metric: str = "latency") -> pd.DataFrame:
        """For each run of one series: its value, its level, and the band of its usual noise. -1 is all of `metric`."""
        logs = self.logs_of(series, metric)
        if series >= 0:
            metric, unit, spread = self.keys[series].metric, self.series["unit"][series], self.spreads[series]
        else:
            shifts = [change.run for change, _ in self.found if change.kind == "common_shift"]
            unit = "x"
            spread = noise.spread(noise.without_steps(logs[None], np.isin(np.arange(len(logs)), shifts)[None]))[0]
        own = [change for change, row in self.found if change.series == series and self.keys[row].metric == metric]
        told = self.changes[(self.changes["series"] == series) & (self.changes["metric"] == metric)]
        frame = history_frames.levels(logs, self.runs["date"], own, spread)
        return frame.assign(unit=unit, title=self.title(series, metric), changes=history_frames.in_words(told))

    def usual_noise(self) -> pd.DataFrame:
        """For each series with enough runs, the band that holds about 95% of them."""
        rows = np.flatnonzero((self.series["metric"] != "speedup").to_numpy() & (self.spreads > 0)).tolist()
        return history_frames.usual_noise(list(map(self.title, rows)), self.logs[rows], self.spreads[rows])

    @cached_property
    def _namer(self) -> Namer:
        return Namer(key.case for key in self.keys)

    @cached_property
    def _setups(self) -> list[str]:
        """For each series, what tells its machine and settings from the others'."""
        pairs = list(zip(self.series["hardware"], self.series["settings"], strict=True))
        facts = {pair: {"on": pair[0]} | json.loads(pair[1]) for pair in set(pairs)}
        words = {
            pair: ", ".join(f"{k} {v}" for k, v in own.items() if v and any(o.get(k) != v for o in facts.values()))
            for pair, own in facts.items()
        }
        return [words[pair] for pair in pairs]

    def title(self, series: int, metric: str = "") -> str:
        """A series in words. For -1, all those of `metric`."""
        if series < 0:
            return f"nearly every {metric_info(metric).title}"
        key = self.keys[series]
        title = "" if key.metric == "latency" else metric_info(key.metric).title
        return self._namer(key.case, key.backend, title, self._setups[series])

    @property
    def answer(self) -> str:
        """As a comparison's: `worse`, `not_worse` or `cannot_tell`."""
        if (self.changes["verdict"] == "regression").any() or self._newly_failing():
            return WORSE
        return CANNOT_TELL if len(self.runs) < ENOUGH_RUNS else NOT_WORSE

    def _newly_failing(self) -> set[Case]:
        """The cases that fail in the last run, or have no throughput, and worked since the run before `since`."""
        if not self.values.size:
            return set()
        first = max(int((self.runs["date"] < self.since).sum()) - 1, 0)
        setups = list(zip(self.series["hardware"], self.series["settings"], strict=True))
        rates = np.array([is_speed(key.metric, unit) for key, unit in zip(self.keys, self.series["unit"], strict=True)])
        stopped = (self.values == 0) & (rates & (self.series["better"] == "higher").to_numpy())[:, None]
        passed = (self.states == PASSED) & ~stopped
        worked = {(self.keys[row], setups[row]) for row in np.flatnonzero(passed[:, first:].any(1))}
        failing = np.flatnonzero((self.states[:, -1] == FAILED) | stopped[:, -1])
        return {self.keys[row].case for row in failing if (self.keys[row], setups[row]) in worked}

    def headline(self) -> str:
        span = f"since {self.since}" if self.since else f"in {count(len(self.runs), 'run')}"
        worse = self.changes[self.changes["verdict"] == "regression"]
        said = []
        if not worse.empty:
            worst = worse.loc[np.log1p(worse["change"]).abs().idxmax()]
            name = f"{self.title(worst['series'], worst['metric'])} {percent(worst['change'])}"
            said.append(f"{count(len(worse), 'regression')} {span}; the largest is {name}, from {worst['date']}.")
        if failing := self._newly_failing():
            names = listed(sorted(map(self._namer, failing)))
            said.append(f"{count(len(failing), 'case')} worked before, and failed in the last run: {names}.")
        if len(self.runs) < ENOUGH_RUNS:
            said.append(f"{count(len(self.runs), 'run')} cannot separate changes from noise; that takes {ENOUGH_RUNS}.")
        return " ".join(said) or f"Nothing regressed {span}."

    def __repr__(self) -> str:
        return self.headline()

    def _repr_html_(self) -> str:
        return f"<p><b>{html.escape(self.headline())}</b></p>"


def _geomean(logs: np.ndarray) -> np.ndarray:
    return np.where(noise.present(logs.T) > 0, np.exp(noise.mean(logs.T)), np.nan)


def _completed(
    rows: list[tuple[str, ...]], values: np.ndarray, states: np.ndarray
) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """Apply to all runs at once the two rules that results.py applies to one: spread failures, and add speedups."""
    series = pd.DataFrame(rows, columns=[*IDENTITY, "settings"], dtype=object)
    owner = series.groupby([*CASE, "backend", "hardware", "settings"]).ngroup().to_numpy(int)
    failed = np.zeros(values.shape, bool)
    at, run = np.nonzero((states == FAILED) & series["metric"].isin(DECISIVE).to_numpy()[:, None])
    failed[owner[at], run] = True
    spoilt = ~series["metric"].isin(["accuracy", *DIAGNOSTICS]).to_numpy()[:, None]
    states[failed[owner] & spoilt & (states != 0)] = FAILED
    values[states != PASSED] = np.nan

    eager, compiled = _speedup_rows(series)
    with np.errstate(divide="ignore", invalid="ignore"):
        values = np.vstack([values, values[eager] / values[compiled]])
    values[np.isinf(values)] = np.nan
    states = np.vstack([states, states[compiled]])
    speedups = series.iloc[compiled].assign(metric="speedup", unit="x", better="higher")
    series = pd.concat([series, speedups], ignore_index=True)
    keep = ~series["metric"].isin(DIAGNOSTICS).to_numpy()
    return series[keep].reset_index(drop=True), values[keep], states[keep]


def _speedup_rows(series: pd.DataFrame) -> tuple[list[int], list[int]]:
    """The rows of the eager and the compiled latencies that imply a speedup, within each batch size and machine."""
    setup = [*CASE, "batch_size", "hardware", "settings"]
    is_latency, is_eager = series["metric"] == "latency", series["backend"] == EAGER
    is_stated = (series["metric"] == "speedup").groupby(group_numbers(series, [*setup, "backend"])).transform("any")
    rows = series[[*setup, "unit"]].assign(row=series.index)
    eager, compiled = rows[is_latency & is_eager], rows[is_latency & ~is_eager & ~is_stated]
    pairs = compiled.merge(eager, on=[*setup, "unit"], suffixes=("", "_eager")).drop_duplicates("row", keep="last")
    return pairs["row_eager"].tolist(), pairs["row"].tolist()
