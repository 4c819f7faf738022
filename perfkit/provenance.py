"""Tell perfkit's own figures from those that a user made or rescaled. Only the first are known to have a unit."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import pandas as pd


class Original(str):
    """The numbers that a frame was handed out with. pandas copies `attrs` at every step, and saves them as JSON.

    So this is a short text, which is never copied.
    """

    numbers: pd.DataFrame

    def __deepcopy__(self, memo: Any) -> Original:
        return self


def as_original(frame: pd.DataFrame) -> pd.DataFrame:
    """Mark the frame's numbers as perfkit's. The mark stays through filtering, sorting and new columns."""
    mark = Original("perfkit")
    mark.numbers = frame.select_dtypes("number").copy()
    mark.numbers.attrs = {}
    frame.attrs["original"] = mark
    return frame


def is_original(frame: pd.DataFrame, column: Hashable) -> bool:
    """Whether each of the column's values is one that perfkit put there."""
    values = frame[column].dropna()
    mark = frame.attrs.get("original")
    if isinstance(mark, Original) and column in mark.numbers:
        given = mark.numbers[column]
        return bool(values.dtype == given.dtype and values.isin(given).all())
    return values.empty
