"""Three things that the steps do with the rows of any DataFrame."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd


def group_numbers(frame: pd.DataFrame, columns: list[str]) -> pd.Series:
    """A number for each row, equal where `columns` are. The numbers count from 0, in order of appearance."""
    return frame.groupby(columns, sort=False, dropna=False).ngroup()


def shared(values: pd.Series, of: pd.Series, within: pd.Series) -> pd.Series:
    """Give each row the value of the first row of its group for which `of` holds, or NaN if there is none.

    `shared(rows.new, of=rows.backend == "eager", within=rows.case_id)` sets eager's value beside each row of a case.
    """
    return values.where(of).groupby(within).transform("first")


def first_that_holds(rules: Sequence[tuple[pd.Series, Any]], otherwise: Any) -> pd.Series:
    """For each row, the outcome of the first rule whose condition holds. It is a faster `Series.case_when`."""
    conditions, outcomes = zip(*rules, strict=True)
    chosen = np.select(conditions, range(len(rules)), len(rules))
    return pd.Series([*outcomes, otherwise]).take(chosen).set_axis(conditions[0].index)
