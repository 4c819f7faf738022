"""Many runs as matrices, with a row for each series and a column for each run."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from perfkit.case import CASE, EAGER, KEY
from perfkit.comparison.earlier_runs import settings_of
from perfkit.grouping import group_numbers
from perfkit.metrics import ABSENT, DECISIVE, DIAGNOSTICS, OK, SKIPPED, is_speed
from perfkit.records import Run

IDENTITY = [*KEY, "batch_size", "unit", "better", "hardware"]
PASSED, FAILED = 1, -1
_STATUSES, _STATES = pa.array([OK, SKIPPED, ABSENT]), np.array([PASSED, 0, 0, FAILED], np.int8)


class Matrices(NamedTuple):
    headers: list[Run]  # oldest first; their samples are not read
    series: pd.DataFrame  # IDENTITY, and `settings`
    values: np.ndarray  # NaN where there is none, or the backend failed
    states: np.ndarray  # PASSED, FAILED, or 0 for not run


def with_summaries(runs: list[Run]) -> Iterator[tuple[Run, pa.Table | pd.DataFrame]]:
    """A run with no repeat and no failure is its own summary, which saves most of the time for a thousand."""
    samples = pd.concat([run.samples for run in runs], ignore_index=True)
    sizes = np.array([len(run.samples) for run in runs])
    samples["run"] = np.repeat(np.arange(len(runs)), sizes)
    is_odd = (samples.status != OK) | ~np.isfinite(samples.value) | group_numbers(samples, ["run", *KEY]).duplicated()
    odd_runs = set(samples.run[is_odd])
    samples["better"] = samples.better.replace("", "lower")
    table = pa.Table.from_pandas(samples[[*IDENTITY, "status", "value"]]).combine_chunks()
    for place, (run, end) in enumerate(zip(runs, sizes.cumsum(), strict=True)):
        yield run, run.summary() if place in odd_runs else table.slice(end - sizes[place], sizes[place])


def matrices(runs: Iterable[tuple[Run, pa.Table | pd.DataFrame]]) -> Matrices:
    """From each run and its summary. Only one summary is held at a time."""
    rows: dict[tuple[str, ...], int] = {}
    headers, columns = [], []
    last_names, last_settings, places = None, ("", ""), np.zeros(0, int)
    for run, summary in runs:
        if isinstance(summary, pd.DataFrame):
            summary = pa.Table.from_pandas(summary, preserve_index=False)
        names = summary.select(IDENTITY)
        usual, compiling = settings_of(run), settings_of(run, "compile_latency")
        if last_names is None or (usual, compiling) != last_settings or not names.equals(last_names):  # most repeat
            settings = [compiling if metric == "compile_latency" else usual for metric in names["metric"].to_pylist()]
            keys = zip(*names.to_pydict().values(), settings, strict=True)
            places = np.array([rows.setdefault(key, len(rows)) for key in keys], int)
            last_names, last_settings = names, (usual, compiling)
        statuses = pc.index_in(summary["status"].cast(pa.string()), _STATUSES).fill_null(len(_STATUSES)).to_numpy()
        columns.append((places, summary["value"].cast(pa.float64()).to_numpy(), _STATES[statuses]))
        headers.append(run)
    values, states = np.full((len(rows), len(columns)), np.nan), np.zeros((len(rows), len(columns)), np.int8)
    for column, (places, measured, outcomes) in enumerate(columns):
        values[places, column], states[places, column] = measured, outcomes
    series = pd.DataFrame(list(rows), columns=[*IDENTITY, "settings"], dtype=object)
    return Matrices(headers, *_with_speedups(series, *_with_failures_spread(series, values, states)))


def _with_failures_spread(
    series: pd.DataFrame, values: np.ndarray, states: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A backend that crashed has failed in all its metrics, as in results.py. So has one whose throughput is 0."""
    is_rate = np.array(list(map(is_speed, series.metric, series.unit)), bool) & (series.better == "higher").to_numpy()
    states[(values == 0) & is_rate[:, None]] = FAILED
    backend = group_numbers(series, [*CASE, "backend", "hardware", "settings"]).to_numpy()
    failed = np.zeros(values.shape, bool)
    row, run = np.nonzero((states == FAILED) & series.metric.isin(DECISIVE).to_numpy()[:, None])
    failed[backend[row], run] = True
    can_be_spoilt = ~series.metric.isin(["accuracy", *DIAGNOSTICS]).to_numpy()[:, None]
    states[failed[backend] & can_be_spoilt & (states != 0)] = FAILED
    values[states != PASSED] = np.nan
    return values, states


def _with_speedups(
    series: pd.DataFrame, values: np.ndarray, states: np.ndarray
) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """With the speedups that latencies imply and no run states, and without what is never judged."""
    pairs = latency_pairs(series)
    pairs = pairs[pairs.speedup.isna()]
    with np.errstate(divide="ignore", invalid="ignore"):
        values = np.vstack([values, values[pairs.eager] / values[pairs.compiled]])
    values[np.isinf(values)] = np.nan
    states = np.vstack([states, states[pairs.compiled]])
    speedups = series.iloc[pairs.compiled].assign(metric="speedup", unit="x", better="higher")
    series = pd.concat([series, speedups], ignore_index=True)
    keep = ~series.metric.isin(DIAGNOSTICS).to_numpy()
    return series[keep].reset_index(drop=True), values[keep], states[keep]


def latency_pairs(series: pd.DataFrame) -> pd.DataFrame:
    """The rows of each `compiled` latency, of its `eager` one, and of their `speedup` if there is one."""
    setup = group_numbers(series, [*CASE, "batch_size", "hardware", "settings"])
    rows = series[["backend", "metric", "unit"]].assign(setup=setup, row=series.index)
    latencies = rows[rows.metric == "latency"]
    eager = latencies[latencies.backend == EAGER][["setup", "unit", "row"]].rename(columns={"row": "eager"})
    speedups = rows[rows.metric == "speedup"][["setup", "backend", "row"]].rename(columns={"row": "speedup"})
    compiled = latencies[latencies.backend != EAGER].rename(columns={"row": "compiled"})
    return compiled.merge(eager).merge(speedups, "left")[["compiled", "eager", "speedup"]]
