"""From the values that a program wrote to the long table, a column at a time."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from perfkit.formats.common.cells import PASSING, Columns, accuracy, mapped, outcome, scaled
from perfkit.metrics import OK
from perfkit.records import find_date


def outcomes(cells: pd.Series, scale: pd.Series | float, is_accuracy: pd.Series) -> pd.DataFrame:
    """The `value`, `status` and `reason` of each cell. A number is a value, and any word but a pass is a failure."""
    text = cells.map(str, na_action="ignore").fillna("").astype(object).str.strip()
    numbers = text.where(pd.to_numeric(text, errors="coerce").abs() < np.inf).astype(float)
    words = mapped(_of_word, text.where(numbers.isna()), is_accuracy).reindex(columns=["value", "status", "reason"])
    return words.assign(value=scaled(numbers, scale).fillna(words["value"]))


def _of_word(word: str | float, is_accuracy: bool) -> Columns:
    worked = {"status": OK, "reason": ""}
    if not isinstance(word, str):  # the cell is a number
        return worked
    return worked | (accuracy(word) if is_accuracy and word.lower() in (*PASSING, "true", "false") else outcome(word))


def build(version: Any = "", commit: Any = "") -> dict[str, Any]:
    """The fields of a run that torch's version and commit give."""
    version, commit = (str(text or "").strip() for text in (version, commit))
    return {"software": stated(torch=version), "commits": stated(torch=commit), "date": find_date(version)}


def stated(**facts: Any) -> dict[str, str]:
    """Those of the facts that a source gives, as text."""
    return {name: str(value) for name, value in facts.items() if value}
