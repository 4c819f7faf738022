"""From the values that a program wrote to the long table, a column at a time."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from perfkit.metrics import NO_VALUE, OK, metric_info
from perfkit.records import COLUMNS, find_date

PASSING = ("pass", "pass_due_to_skip")


def outcomes(cells: pd.Series, scale: pd.Series | float, is_accuracy: pd.Series) -> pd.DataFrame:
    """The `value`, `status` and `reason` of each cell. A number is a value, and any word but a pass is a failure."""
    text = cells.map(str, na_action="ignore").fillna("").astype(object).str.strip()
    lower = text.str.lower()
    text = text.mask(is_accuracy & (lower == "false"), "fail_accuracy")
    numbers = text.where(pd.to_numeric(text, errors="coerce").abs() < np.inf).astype(float)
    scales = pd.Series(scale, cells.index, float)
    # Dividing by 1000 gives the very digits that the upstream scripts print; multiplying by 0.001 does not.
    values = (numbers * scales).mask(scales < 1, numbers / (1 / scales).round())
    values = values.mask(is_accuracy & lower.isin([*PASSING, "true"]), 1.0)
    is_blank = lower.isin(["", "nan", "inf", "-inf", OK])
    is_word = text.str.fullmatch(r"[\w./]{1,60}") & ~is_blank
    status = text.where(is_word, "failed").mask(values.notna(), OK)
    reason = text.str[:400].mask(is_blank, NO_VALUE).where(values.isna() & ~is_word, "")
    reason = reason.mask(is_accuracy & (lower == "pass_due_to_skip"), "not checked")
    return pd.DataFrame({"value": values, "status": status, "reason": reason})


def samples_of(rows: pd.DataFrame) -> pd.DataFrame:
    """The long table for rows with some of its columns. A missing unit or direction is the metric's usual one."""
    given = dict(zip(COLUMNS, rows.reindex(columns=list(COLUMNS)).to_numpy(object).T, strict=True))
    infos = list(map(metric_info, given["metric"], np.where(pd.isna(given["unit"]), "", given["unit"])))
    usual = COLUMNS | {"unit": [info.unit for info in infos], "better": [info.better for info in infos]}
    filled = {name: np.where(pd.isna(cells), usual[name], cells) for name, cells in given.items()}
    return pd.DataFrame({name: pd.Series(filled[name], dtype=type(blank)) for name, blank in COLUMNS.items()})


def build(version: Any = "", commit: Any = "") -> dict[str, Any]:
    """The fields of a run that torch's version and commit give."""
    version, commit = (str(text or "").strip() for text in (version, commit))
    return {"software": stated(torch=version), "commits": stated(torch=commit), "date": find_date(version)}


def stated(**facts: Any) -> dict[str, str]:
    """Those of the facts that a source gives, as text."""
    return {name: str(value) for name, value in facts.items() if value}
