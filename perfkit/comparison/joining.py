"""From the results of two runs to changes: an outer join on the case, the backend and the metric.

Each column of a result comes twice, as `old_status` and `new_status`. A side that lacks the result has no status.
"""

from __future__ import annotations

import numpy as np
import pandas as pd

from perfkit.case import CASE, DYNAMO_HARNESS, EAGER, KEY, Case
from perfkit.grouping import group_numbers, shared
from perfkit.metrics import DIAGNOSTICS
from perfkit.results import is_fatal, with_failures_spread

_TEXTS = ["reason", "log", "batch_size", "unit", "better", "label", "hardware", "lost_to"]
_IF_MISSING = dict.fromkeys(_TEXTS, "") | {"ran": False, "failed": False, "worked": False, "repeats": 0, "lost": 0}


def join(old: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    """One row for each result that either run has, the target's first, with `old`, `new`, `change` and `harm`.

    `case_id` and `backend_id` number the cases, and the backends of each, for grouping.
    """
    old, new = with_same_dimensions(old, new)
    keys = pd.concat([new[KEY], old[KEY]], ignore_index=True)
    keys["case_id"] = group_numbers(keys, CASE)
    keys["backend_id"] = group_numbers(keys, ["case_id", "backend"])
    row = group_numbers(keys, ["backend_id", "metric"])
    keys = keys[~row.duplicated()].reset_index(drop=True)
    old, new = _side(old, row[len(new) :], keys), _side(new, row[: len(new)], keys)

    is_kept = (old.ran | new.ran) & ~keys.metric.isin(DIAGNOSTICS)
    is_kept &= ~((keys.backend == EAGER) & _failure_took_eager(old, new))
    latest = {name: new[name].where(new.status.notna(), old[name]) for name in ("unit", "better", "label")}
    drift = shared(_log_ratio(old.value, new.value), keys.metric == "probe", keys.case_id)
    sides = [with_failures_spread(side).drop(columns=[*keys.columns, "label"]) for side in (old, new)]
    rows = pd.concat([keys, sides[0].add_prefix("old_"), sides[1].add_prefix("new_")], axis="columns")
    rows = rows.assign(**latest, drift=drift)
    return _with_changes(rows[is_kept].reset_index(drop=True))


def _side(results: pd.DataFrame, places: pd.Series, keys: pd.DataFrame) -> pd.DataFrame:
    """One run's results, each in its place among the `keys` of both."""
    side = results.drop(columns=KEY).set_axis(places.to_numpy())
    if len(side) < len(keys):
        side = side.reindex(keys.index).fillna(_IF_MISSING).astype({"ran": bool, "failed": bool, "worked": bool})
    return pd.concat([keys, side], axis="columns")


def _failure_took_eager(old: pd.DataFrame, new: pd.DataFrame) -> pd.Series:
    """Whether a case lacks eager's results because a backend broke or was fixed, so that eager is no news itself."""
    old_fails, new_fails = (side.case_id.isin(side.case_id[is_fatal(side)]) for side in (old, new))
    old_lacks, new_lacks = (~side.case_id.isin(side.case_id[side.ran & (side.backend == EAGER)]) for side in (old, new))
    return (old_fails & old_lacks) | (new_fails & new_lacks & ~old_fails)


def _log_ratio(old: pd.Series, new: pd.Series) -> pd.Series:
    return np.log(new.where(new > 0)) - np.log(old.where(old > 0))


def _with_changes(rows: pd.DataFrame) -> pd.DataFrame:
    old, new = rows.old_value.where(rows.old_ran), rows.new_value.where(rows.new_ran)
    both_worked = rows.old_worked & rows.new_worked
    is_check = (rows.metric == "accuracy") & (rows.unit == "pass")
    unit_changed = both_worked & ~is_check & (rows.old_unit.str.lower() != rows.new_unit.str.lower())
    change = (new / old - 1).where((old > 0) & (new >= 0)).replace(np.inf, np.nan)
    change = rows.new_change.fillna(change.mask(is_check | (old == new), 0.0))  # a report may give only the change
    rows = rows.drop(columns=["old_change", "new_change", "old_better", "new_better"]).assign(
        direction_unknown=rows.better == "",
        better=rows.better.replace("", "lower"),
        old=old,
        new=new,
        change=change.where(both_worked & ~unit_changed),
        both_worked=both_worked,
        unit_changed=unit_changed,
    )
    return rows.assign(harm=harm_of(rows))


def sign_of(rows: pd.DataFrame) -> pd.Series:
    """1 where a rise is worse, and -1 where a fall is."""
    return 1 - 2 * (rows.better == "higher").astype(int)


def harm_of(rows: pd.DataFrame) -> pd.Series:
    """The logarithm of how many times worse each row got: negative for better, infinite from or to 0, else NaN."""
    with np.errstate(divide="ignore", invalid="ignore"):
        effect = np.log1p(rows.change.clip(lower=-1))
    can_be_zero = (rows.unit == "count") | (rows.better == "higher")
    from_zero = rows.both_worked & ~rows.unit_changed & can_be_zero & (rows.old == 0) & (rows.new > 0)
    harm = sign_of(rows) * effect.mask(from_zero, np.inf)
    return harm.mask((rows.metric == "graphs") & np.isinf(harm), -harm)  # fewer is better, but none is no compiling


def with_same_dimensions(old: pd.DataFrame, new: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Where one run never states a dimension, its cases take the other's, wherever that is unambiguous."""
    unsaid = [name for name in CASE if (old[name] != "").any() != (new[name] != "").any()]
    if "variant" in unsaid and any(side.variant.str.startswith(DYNAMO_HARNESS).any() for side in (old, new)):
        unsaid.remove("variant")  # a case without it is other work
    said = [name for name in CASE if name not in unsaid]
    if not unsaid or old.empty or new.empty:
        return old, new
    before, after = (side[CASE].drop_duplicates().drop_duplicates(said, keep=False) for side in (old, new))
    matches = before.merge(after, on=said, suffixes=("", "_new"))
    matches = matches[said].assign(**{name: matches[name] + matches[f"{name}_new"] for name in unsaid})  # one is empty

    def filled(side: pd.DataFrame) -> pd.DataFrame:
        matched = side[said].merge(matches, "left", said).set_axis(side.index)
        return side.assign(**{name: matched[name].fillna(side[name]) for name in unsaid})

    return filled(old), filled(new)


def share_cases(old: set[Case], new: set[Case]) -> bool:
    """Whether a join of runs with these cases would match any."""
    if old & new:
        return True
    before, after = with_same_dimensions(*(pd.DataFrame(list(side), columns=CASE, dtype=str) for side in (old, new)))
    return not before.merge(after).empty
