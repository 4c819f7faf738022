"""All that is wrong tonight, whether or not it was told before: as the history has it, and as the comparison does."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from perfkit.case import Key, keys_in
from perfkit.comparison.build_names import main_commit
from perfkit.comparison.comparing import Comparison
from perfkit.comparison.phrases import causes_of
from perfkit.comparison.thresholds import family
from perfkit.comparison.verdicts import IMPLAUSIBLE
from perfkit.metrics import DECISIVE
from perfkit.nights.ledger import Row
from perfkit.records import Run
from perfkit.trends.recent_runs import STANDS_FOR, RecentRuns
from perfkit.trends.series import FAILED, PASSED
from perfkit.trends.steps import LARGE

CONFIRMED = "Confirmed by a paired run."
OTHER_BATCH_SIZE = "The batch size changed too; this is only the part of the slowdown that it cannot explain."
_KINDS = {"latency": "regression", "compile": "compile_latency", "memory": "memory", "counts": "graph_counts"}


class Sighting(NamedTuple):
    kind: str  # of the finding that would tell of it
    row: Row
    cause: str = ""  # of a failure
    remark: str = ""  # what a reader should know besides
    is_step: bool = False  # it is one of the history's, and so has its own night
    is_latest: bool = True  # no other step of its series came after it


def sightings(recent: RecentRuns, result: Comparison, own_baseline: bool) -> list[Sighting]:
    """Of several for one result, the history's come first, and the oldest first."""
    rows = recent.rows_in(result)
    confirmed = set(keys_in(rows[rows.confirmed]))
    # One night's jump may be the measuring machine's, which the comparison can tell by its probe or by pairs.
    doubted = set(keys_in(rows[(rows.verdict != "regression") & (rows.drift.notna() | (rows.evidence == "paired"))]))
    return [
        *slowdowns_in(recent, confirmed, doubted),
        *failures_in(recent, _failing_in(rows), _causes(rows)),
        *_regressions(rows, recent, result, own_baseline),
        *_at_another_batch_size(rows, result),
    ]


def row_between(key: Key, ends: tuple[Run, Run] | None, **facts: Any) -> Row:
    if ends is None:
        return Row(key, **facts)
    good, bad = ends
    row = Row(key, after=good.day, good_run=good.name, good_commit=main_commit(good), **facts)
    return row._replace(since=bad.day, bad_run=bad.name, bad_commit=main_commit(bad))


def slowdowns_in(recent: RecentRuns, confirmed: set[Key], doubted: set[Key]) -> Iterator[Sighting]:
    history = recent.history
    for key, level in zip(keys_in(recent.slowdowns), recent.slowdowns.itertuples(), strict=True):
        if not (level.sure or key in confirmed) or (level.runs == 1 and key in doubted):
            continue
        kind = _KINDS[family(key.metric, level.unit)]
        if level.kind == "drift":
            kind = "drift"
        elif level.common:
            kind = "common_shift"
        is_latest = level.last == len(history.headers) - 1
        ends, worst = recent.ends_of(level), level.lowest
        if is_latest and level.runs == 2 and LARGE / 2 < level.harm - level.level < math.log(IMPLAUSIBLE) / 2:
            ends, worst = (ends[0], recent.target), level.harm  # most of it came only tonight
        good, bad = history.value_of(level.series, np.array([level.before, worst])).tolist()
        setup = history.series.loc[level.series, ["batch_size", "hardware"]].to_dict()
        row = row_between(key, ends, good=good, bad=bad, **setup)
        remark = CONFIRMED if key in confirmed else ""
        yield Sighting(kind, row, remark=remark, is_step=level.kind == "step", is_latest=is_latest)


def failures_in(recent: RecentRuns, in_comparison: dict[Key, str], causes: dict[Key, str]) -> Iterator[Sighting]:
    """A case and backend that fails or has gone is one row. So is each metric that does so on its own."""
    states = recent.outcomes.states
    first_run = np.flatnonzero(recent.history.states.any(0))[0]
    failing_cases = {key.case for key, own in states.items() if own[-1] == FAILED}
    kinds = {}
    for key, own in states.items():
        if own[-1] == FAILED and PASSED in own:
            kinds[key] = "broke"
        elif own[-1] == FAILED and own[first_run] != FAILED:
            kinds[key] = "added_failing"
        elif own[-1] == 0 and PASSED in own[-STANDS_FOR:] and key.case not in failing_cases:
            kinds[key] = "removed"  # else a backend's failure may have taken eager's result with it
    for key, kind in (in_comparison | kinds).items():
        whole = key._replace(metric="")
        if key.metric and (whole not in states or states[whole][-1] != PASSED):
            if whole in kinds or key not in in_comparison:
                continue
            key = whole
        cause = next(filter(None, (causes.get(key._replace(metric=name)) for name in (key.metric, *DECISIVE))), "")
        yield Sighting(kind, row_between(key, recent.outcomes.ends_of(key)), cause)


def _failing_in(rows: pd.DataFrame) -> dict[Key, str]:
    """What only a comparison sees: failures against a baseline of the user's, and in some repeats."""
    broke = keys_in(rows[(rows.verdict == "broke") | rows.new_failed_repeats])
    return dict.fromkeys(keys_in(rows[rows.doubt == "missing"]), "removed") | dict.fromkeys(broke, "broke")


def _causes(rows: pd.DataFrame) -> dict[Key, str]:
    rows = rows[rows.new_failed | (rows.new_lost_to != "")]
    if rows.empty:
        return {}
    causes = causes_of(rows).where(rows.new_failed, rows.new_lost_to + " in some repeats")
    return dict(zip(keys_in(rows), causes, strict=True))


def _regressions(rows: pd.DataFrame, recent: RecentRuns, result: Comparison, own_baseline: bool) -> Iterator[Sighting]:
    """Those that a series' own past need not show: paired ones, and those against a baseline that is not in it."""
    rows = rows[(rows.verdict == "regression") & ~rows.is_derived]
    is_same_machine = result.baseline.machine == result.target.machine
    for key, row in zip(keys_in(rows), rows.itertuples(), strict=True):
        series = recent.series_of.get(key)
        harms = recent.history.harms[series] if series is not None else np.zeros(0)
        harms = harms[~np.isnan(harms)]
        good, bad = row.old, row.new
        if row.evidence == "paired" and len(harms) and row.unit != "count" and row.change > -1:
            bad = recent.history.values[series, -1]  # later nights are judged by the job's own figures
            good = bad / (1 + row.change)
        elif row.evidence != "paired":
            if not (is_same_machine or row.unit == "count"):
                continue
            is_plain = len(harms) < 2 or row.harm > math.log(IMPLAUSIBLE)  # the comparison has found it credible
            if not (is_plain or (own_baseline and _lasts(row, harms))):
                continue
        if math.isnan(good) or math.isnan(bad):  # a published report may give only the change
            good, bad = 1.0, 1.0 + row.change
        facts = {"good": float(good), "bad": float(bad), "batch_size": row.new_batch_size, "hardware": row.new_hardware}
        told = row_between(key, result.ranges.get(key), **facts)
        remark = CONFIRMED if row.confirmed else f"The baseline is {result.baseline.name}."
        yield Sighting(_KINDS[family(row.metric, row.unit)], told, remark=remark)


def _lasts(row: Any, harms: np.ndarray) -> bool:
    """Whether a regression is large, or the run before has it too."""
    return bool(row.unit == "count" or row.harm >= LARGE or harms[-1] - harms[-2] < row.harm / 2)


def _at_another_batch_size(rows: pd.DataFrame, result: Comparison) -> Iterator[Sighting]:
    """A new batch size starts a new series. It explains no latency that is far worse per call and per sample."""
    rows = rows[rows.batch_size_changed & (rows.metric == "latency")]
    for key, row in zip(keys_in(rows), rows.itertuples(), strict=True):
        if row.old_batch_size.isdecimal() and row.new_batch_size.isdecimal():
            explained = row.old * max(1, int(row.new_batch_size) / max(int(row.old_batch_size), 1))
            if row.new > explained * math.exp(LARGE) > 0:
                told = Row(key, explained, row.new, row.new_batch_size, row.new_hardware)
                yield Sighting("regression", told, remark=OTHER_BATCH_SIZE)
