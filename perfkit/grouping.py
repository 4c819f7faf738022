"""What the steps do with the rows of any DataFrame, in less time than pandas' own ways take on a small one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

_CHUNK = 10_000  # rows that are Python objects at one time


def group_numbers(frame: pd.DataFrame, columns: list[str]) -> pd.Series:
    """A number for each row, equal where `columns` are. The numbers count from 0, in order of appearance."""
    numbers = np.zeros(len(frame), np.int64)
    for name in columns:
        codes, distinct = pd.factorize(frame[name], use_na_sentinel=False)
        if len(distinct) > 1:
            numbers, _ = pd.factorize(numbers * len(distinct) + codes)
    return pd.Series(numbers, frame.index)


def with_columns(frame: pd.DataFrame, **columns: Any) -> pd.DataFrame:
    """As `frame.assign`, for many new columns at once."""
    return pd.concat([frame, pd.DataFrame(columns, frame.index)], axis="columns")


def each_row(frame: pd.DataFrame) -> Iterator[Any]:
    """As `frame.itertuples`, for a frame of many columns."""
    names = list(frame.columns)
    for start in range(0, len(frame), _CHUNK):
        for values in frame[start : start + _CHUNK].to_numpy(object).tolist():
            yield SimpleNamespace(**dict(zip(names, values, strict=True)))


def shared(values: pd.Series, of: pd.Series, within: pd.Series) -> pd.Series:
    """Give each row the value of the first row of its group for which `of` holds, or NaN if there is none.

    `shared(rows.new, of=rows.backend == "eager", within=rows.case_id)` sets eager's value beside each row of a case.
    """
    return values.where(of).groupby(within).transform("first")


def first_that_holds(rules: Sequence[tuple[pd.Series, Any]], otherwise: Any) -> pd.Series:
    """For each row, the outcome of the first rule whose condition holds. It is as `Series.case_when`."""
    conditions, outcomes = zip(*rules, strict=True)
    chosen = np.select(conditions, range(len(rules)), len(rules))
    return pd.Series([*outcomes, otherwise]).take(chosen).set_axis(conditions[0].index)
