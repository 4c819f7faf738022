"""From a table's cells to columns of the samples. Python sees each distinct cell once, and never each row."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from perfkit.grouping import group_numbers
from perfkit.metrics import NO_VALUE, OK

Columns = dict[str, Any]

PASSING = ("pass", "pass_due_to_skip")
# In `round`, marks a row that counts only if no other file of the run gives the same case, backend and metric.
SECOND_HAND = -1


def mapped(meaning: Callable[..., Columns], *columns: pd.Series) -> pd.DataFrame:
    """What `meaning` gives for each row of `columns`. It is called once for each distinct row."""
    given = pd.concat(columns, axis="columns", ignore_index=True)
    numbers = group_numbers(given, list(given))
    distinct = given[~numbers.duplicated()].to_numpy(object).tolist()
    return pd.DataFrame([meaning(*row) for row in distinct], range(len(distinct))).take(numbers).set_axis(given.index)


def joined(cases: pd.DataFrame, results: list[pd.DataFrame]) -> pd.DataFrame:
    """Each result, in the order of the lines, with what its line's row of `cases` says and it does not."""
    rows = pd.concat([part for part in results if len(part)] or [cases[:0]]).sort_index(kind="stable")
    of_lines = cases if rows.index.equals(cases.index) else cases.loc[rows.index]
    rows, of_lines = rows.reset_index(drop=True), of_lines.reset_index(drop=True)
    both = {name: rows[name].where(rows[name].notna(), of_lines[name]) for name in rows if name in of_lines}
    return pd.DataFrame({**of_lines, **rows, **both})


def beside(first: Any, second: pd.Series) -> pd.Series:
    """Two parts of a variant, with a comma where there are both."""
    return (first + ", " + second).where((second != "") & (first != ""), first + second)


def scaled(values: pd.Series, scale: Any) -> pd.Series:
    """Dividing by 1000 gives the very digits that the upstream scripts print; multiplying by 0.001 does not."""
    return values * np.maximum(scale, 1) / np.maximum(np.round(1 / scale), 1)


def outcome(word: str) -> Columns:
    """A word in place of a value is a failure, and is its status or its reason."""
    if word.lower() in ("", "nan", "inf", "-inf", OK):
        return {"status": "failed", "reason": NO_VALUE}
    return {"status": word} if re.fullmatch(r"[\w./]{1,60}", word) else {"status": "failed", "reason": word[:400]}


def accuracy(word: Any) -> Columns:
    text = str(word).strip()
    if text.lower() in (*PASSING, "true"):
        return {"value": 1.0, "reason": "not checked" if text.lower() == "pass_due_to_skip" else ""}
    if re.fullmatch(r"0([.,]0*)?", text):
        return {"status": "failed", "reason": "the harness wrote zeros and no cause"}
    return outcome({"false": "fail_accuracy"}.get(text.lower(), text.lower() if "OOM" not in text.upper() else text))
