"""What the writers of TorchBench's and BladeDISC's formats share: which rows are signals, their names, and escaping."""

from __future__ import annotations

import html
import re

import pandas as pd

from perfkit.case import keys_in
from perfkit.comparison.comparing import Comparison
from perfkit.comparison.verdicts import MOVED
from perfkit.formats import torchbench_names
from perfkit.reporting.markup import one_line, without_autolinks


def escape(text: str) -> str:
    """Scripts read these lines as well as people, so only what could act is escaped."""
    escaped = html.escape(one_line(text), quote=False).replace("-&gt;", "->")
    return without_autolinks(re.sub(r"[`*$~\\]|(?<=\])\(", r"\\\g<0>", escaped))


def is_signal(result: Comparison, threshold: float | pd.Series, inclusive: bool = False) -> pd.Series:
    """For each row, whether an upstream with this threshold would list it. A paired row goes by its verdict."""
    rows = result.frame
    limit = pd.Series(threshold, rows.index, float)
    if result.partial:  # it was published, so it passed the rule of its day
        limit[:] = -1.0
    if result.given.threshold is not None:
        limit[rows.metric != "compile_latency"] = result.given.threshold
    size = rows.change.abs().clip(upper=1e9).round(12)
    is_past = size >= limit if inclusive else size > limit
    return is_past.mask(rows.evidence == "paired", rows.verdict.isin(MOVED)) & rows.change.notna()


def has_torchbench_key(rows: pd.DataFrame) -> pd.Series:
    """Whether a row's label is the key that TorchBench gave it. Other sources use the label for other things."""
    models = {label: torchbench_names.parse(label).columns["model"] for label in rows.label.unique()}
    return (rows.label != "") & (rows.label.map(models) == rows.model)


def made_keys(rows: pd.DataFrame, suffix: bool = True) -> pd.Series:
    """The key that TorchBench would give each row."""
    label = torchbench_names.Labeller(rows)
    return pd.Series([label(*key, suffix) for key in keys_in(rows)], rows.index, str)


def torchbench_keys(rows: pd.DataFrame, suffix: bool = True) -> pd.Series:
    """The key that TorchBench gave each row, or else the one that it would give."""
    return rows.label.where(has_torchbench_key(rows), made_keys(rows, suffix))
