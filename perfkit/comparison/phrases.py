"""Rows in words, for headlines and findings."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from perfkit.case import EAGER, KEY, Namer
from perfkit.grouping import each_row, shared
from perfkit.metrics import metric_info
from perfkit.units import count, listed, percent, show

MOST_EXAMPLES, MOST_MODELS = 3, 5
_NAMING = [*KEY, "unit", "old", "new", "change", "old_failed", "new_failed", "old_status", "new_status"]


def largest_first(rows: pd.DataFrame) -> pd.DataFrame:
    """Latencies and throughputs before other metrics, and among those the largest change first."""
    is_other = ~rows.metric.isin(["latency", "throughput"])
    return rows.take(np.lexsort((-rows.harm.abs().fillna(0), is_other)))


def cases(rows: pd.DataFrame) -> str:
    """Every sentence counts cases, so that the counts of a report can be added up."""
    return count(rows.case_id.nunique(), "case")


def titles(rows: pd.DataFrame) -> str:
    return listed(metric_info(metric).title for metric in rows.metric.unique())


def backends(rows: pd.DataFrame) -> str:
    return listed(filter(None, rows.backend.unique()), MOST_MODELS)


def on_backends(rows: pd.DataFrame) -> str:
    named = backends(rows)
    return f" on {named}" if named else ""


def causes_of(rows: pd.DataFrame) -> pd.Series:
    """Why each row fails, in the fewest words. A metric that went with its latency has the latency's cause."""
    status, reason = rows.new_status.fillna(""), rows.new_reason
    cause = (status + ": " + reason).mask(status.isin(["failed", "error"]), reason).mask(reason == "", status)
    cause = cause.str.rstrip(".")
    return shared(cause, rows.new_failed & (rows.metric == "latency"), rows.backend_id).fillna(cause)


def causes(rows: pd.DataFrame) -> str:
    return listed(causes_of(rows).value_counts().index, 2, "; ")


class Phrases:
    """Names some rows of a comparison by what tells them from the rest of it."""

    def __init__(self, rows: pd.DataFrame, name: Namer) -> None:
        self.name = name
        every = set(rows.backend.unique())
        self.obvious_backends = every if len(every) == 1 else set()
        if every == {EAGER, "inductor"} and (rows.metric == "speedup").any():  # eager is only the reference
            self.obvious_backends = {"inductor"}

    def example(self, row: Any, with_metric: bool = True) -> str:
        """Such as `resnet18 (eager) +12.0%`. `row` is one of `itertuples`."""
        backend = "" if row.backend in self.obvious_backends else row.backend
        metric = metric_info(row.metric).title if with_metric and row.metric != "latency" else ""
        name = self.name(row, backend, metric)
        if row.unit != "count" and not math.isnan(row.change) and row.new != 0:
            return f"{name} {percent(row.change)}"
        old = row.old_status if row.old_failed else show(row.old, row.unit)
        new = row.new_status if row.new_failed else show(row.new, row.unit)
        return f"{name} {old} → {new}"

    def examples(self, rows: pd.DataFrame) -> str:
        """The first few of `rows`. A speedup is only its latencies again."""
        is_speedup = rows.metric == "speedup"
        if is_speedup.any() and not is_speedup.all():
            rows = rows[~is_speedup]
        if len(rows) > MOST_EXAMPLES + 1:  # "and 9 more" then counts cases, as the sentence does
            rows = rows.drop_duplicates("case_id")
        with_metric = rows.metric.nunique() > 1 or rows.metric.iloc[0] == "latency"
        texts = [self.example(row, with_metric) for row in first_rows(rows, MOST_EXAMPLES + 1)]
        return _with_rest(texts, len(rows), MOST_EXAMPLES, "; ")

    def models(self, rows: pd.DataFrame) -> str:
        """Such as `7 cases of 2 models: resnet18, vit`."""
        models = rows.drop_duplicates(["suite", "model"])
        names = [self.name.model(row) for row in first_rows(models, MOST_MODELS + 1)]
        of_models = f" of {count(len(models), 'model')}" if len(models) < rows.case_id.nunique() else ""
        return f"{cases(rows)}{of_models}: {_with_rest(names, len(models), MOST_MODELS, ', ')}"


def first_rows(rows: pd.DataFrame, most: int) -> Iterator[Any]:
    """With only the columns that it takes to name a row and its change."""
    return each_row(rows[_NAMING].head(most))


def _with_rest(texts: list[str], total: int, most: int, separator: str) -> str:
    if total <= most + 1:  # "and 1 more" is as long as the name
        return separator.join(texts)
    return f"{separator.join(texts[:most])} and {total - most:,} more"
