"""A comparison's answer in words."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
import pandas as pd

from perfkit.case import Namer
from perfkit.comparison.answer import ALARMS
from perfkit.comparison.notes import NO_MORE_PAIRS
from perfkit.comparison.phrases import cases, first_rows, largest_first, titles
from perfkit.comparison.verdicts import shift_in
from perfkit.metrics import metric_info
from perfkit.units import count, percent, show, slower_by

SAME_SIDES = "Both sides are the same, so this only checks the noise."
SETTLE = "To measure further, run: "  # what follows this in a headline is a shell command

# A doubt -> what its cases did, and the next step. The first that a comparison has gives the step.
DOUBTS = {
    "missing": ("had a result that the target lacks", "Find out why. To leave cases out on purpose, use --only."),
    "outputs_differ": ("gave different results on the two sides", "Make both sides compute the same thing."),
    "unsettled": ("", ""),
    "implausible": ("moved too far to be credible", ""),
    "common_shift": ("got slower together, each within its threshold", ""),
    "failed_repeats": ("failed in some repeats", "Measure both sides again, in the same way."),
    "direction": ("moved, and it is not known which way is better", "Say which with --column."),
    "incomparable": ("cannot be compared", "Measure both sides with the same batch size, unit and machine."),
}


def one_run(rows: pd.DataFrame, run: str) -> str:
    speedups = rows[(rows.metric == "speedup") & (rows.new > 0) & ~rows.new_failed]
    news = [
        f"{backend} is {show(np.exp(np.log(own).mean()), 'x')} as fast as eager (geomean of {count(len(own), 'case')})"
        for backend, own in speedups.new.groupby(speedups.backend, sort=False)
    ]
    failed = rows[rows.new_failed]
    news.append(f"{cases(failed)} failed" if len(failed) else f"nothing failed in {cases(rows)}")
    return f"In {run}, {'; '.join(news)}."


def outage(baseline: str) -> str:
    return f"The run mostly failed against {baseline}: this is one outage, not a set of regressions."


def worse(rows: pd.DataFrame, baseline: str, name: Namer) -> str:
    news = []
    if len(broke := rows[rows.verdict == "broke"]):
        news.append(f"{cases(broke)} newly failed")
    if len(regressed := rows[rows.verdict == "regression"]):
        news.append(f"{cases(regressed)} regressed ({_largest(regressed, name, 'worst')})")
    in_doubt = (rows.doubt != "") & ~rows.case_id.isin(rows.case_id[rows.verdict.isin(ALARMS)])
    for doubt in ("missing", "common_shift"):
        if len(told := rows[in_doubt & (rows.doubt == doubt)]):
            news.append(f"{cases(told)} {DOUBTS[doubt][0]}")
            in_doubt &= ~rows.case_id.isin(told.case_id)
    if in_doubt.any():
        news.append(f"{cases(rows[in_doubt])} could not be judged")
    return f"Against {baseline}, {'; '.join(news + _shift(rows))}."


def not_worse(rows: pd.DataFrame, baseline: str, name: Namer) -> str:
    text = f"No regression was found against {baseline}"
    if len(improved := rows[rows.verdict == "improvement"]):
        text = (
            f"Against {baseline}, {cases(improved)} improved ({_largest(improved, name, 'best')}), and none regressed"
        )
    if (rows.is_timing & rows.change.notna() & (rows.evidence == "threshold")).any():
        text += " (unconfirmed: too few repeats to know the noise)"
    news = _shift(rows)
    if len(others := rows[(rows.verdict == "inconclusive") & ~rows.not_slower & ~rows.is_derived]):
        news.append(f"inconclusive in {cases(others)}: {titles(others)}")
    return "; ".join([text, *news]) + "."


def cannot_tell(rows: pd.DataFrame, baseline: str, lack: str, command_for: Callable[[pd.DataFrame], str]) -> str:
    """`lack` is why the whole says too little, if it does. `command_for` gives the command that measures rows again."""
    opening = f"Cannot tell whether anything regressed against {baseline}"
    in_doubt = rows[rows.doubt != ""]
    if in_doubt.empty:
        return f"{opening}: {lack}. See the warnings and the failures, or choose another baseline."
    every = rows.case_id[rows.change.notna() | (rows.doubt != "")].nunique()
    clear = every - in_doubt.case_id.nunique()
    news = [lack] if lack else []
    if clear and not lack:
        news.append(f"{clear:,} of {count(every, 'case')} {'is' if clear == 1 else 'are'} not worse")
    by_doubt = dict(iter(in_doubt.groupby("doubt")))
    doubts = [doubt for doubt in DOUBTS if doubt in by_doubt]
    news += [f"{cases(by_doubt[doubt])} {DOUBTS[doubt][0] or _how_bad(by_doubt[doubt])}" for doubt in doubts]
    step = DOUBTS[doubts[0]][1] or _measuring(in_doubt, command_for)
    return f"{opening}: {'; '.join(news + _shift(rows))}. {step}"


def _how_bad(rows: pd.DataFrame) -> str:
    timings = rows[rows.is_timing]
    if timings.empty:
        return f"may have worse {titles(rows)}"
    if not (timings.has_interval & np.isfinite(timings.most_harm)).all():
        return "may be slower by an unknown amount"
    return f"may be up to {slower_by(math.expm1(min(timings.most_harm.max(), 100)))}"


def _measuring(rows: pd.DataFrame, command_for: Callable[[pd.DataFrame], str]) -> str:
    """It offers more measuring only for rows that their own notes say it can settle."""
    rows = rows[rows.doubt.isin(["unsettled", "implausible", "common_shift"])]
    is_measured = rows.evidence == "paired"
    is_stuck = (rows.note.str.endswith(NO_MORE_PAIRS)) | (is_measured & (rows.doubt == "common_shift"))
    said = []
    if (rows.doubt == "common_shift").any():
        said.append("A lower --threshold would count that as a regression.")
    if len(stuck := rows[is_stuck & (rows.doubt != "common_shift")]):
        said.append(f"More pairs would not settle {cases(stuck)}: use a quieter machine, or another --threshold.")
    if not is_stuck.all():
        command = command_for(rows[~is_stuck])
        said.append(SETTLE + command if command else "A paired run, with `perfkit ab`, would settle it.")
    return " ".join(said)


def _shift(rows: pd.DataFrame) -> list[str]:
    shift = shift_in(rows)
    if not shift or (rows.doubt == "common_shift").any():  # that doubt says so already
        return []
    return [f"nearly everything got {slower_by(shift)} together"]


def _largest(rows: pd.DataFrame, name: Namer, label: str) -> str:
    (row,) = first_rows(largest_first(rows), 1)
    title = metric_info(row.metric).title
    if math.isnan(row.change) or row.unit == "count":
        what = f"{title} {show(row.old, row.unit)} → {show(row.new, row.unit)}"
    else:
        what = slower_by(row.change) if row.metric == "latency" else f"{title} {percent(row.change)}"
    text = f"{name.model(row)} on {row.backend}, {what}" if row.backend else f"{name.model(row)}, {what}"
    return f"{label}: {text}" if rows.case_id.nunique() > 1 else text
