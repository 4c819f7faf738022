"""From two runs to their judged changes: one row for each case, backend and metric. Start reading here."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pandas as pd

from perfkit.case import CASE, KEY, Case, keys_in
from perfkit.comparison import intervals
from perfkit.comparison.answer import ALARMS, doubts
from perfkit.comparison.intervals import updated
from perfkit.comparison.joining import join
from perfkit.comparison.notes import notes
from perfkit.comparison.pairs import from_pairs
from perfkit.comparison.thresholds import GivenThresholds, Thresholds, beyond_noise, is_timing
from perfkit.comparison.verdicts import MOVED, judged
from perfkit.errors import PerfkitError
from perfkit.grouping import first_that_holds, group_numbers, with_columns
from perfkit.metrics import DOUBT
from perfkit.records import Run
from perfkit.units import percent

LARGE_GAIN = 0.10  # an improvement of this size is worth the pairs that prove it


def changes_between(
    baseline: Run,
    target: Run,
    thresholds: Thresholds,
    given: GivenThresholds,
    past: pd.DataFrame | None = None,
    confirmation: Run | None = None,
) -> pd.DataFrame:
    """`past` is what earlier runs say of each series, and `confirmation` a paired run that measured some rows again."""
    unjudged = _with_intervals(baseline, target, thresholds, given, past)
    rows = _with_verdicts(unjudged, target)
    if confirmation is None:
        return rows
    assert confirmation.baseline
    first = worth_pairing(rows)
    again = _matching(
        first, _with_intervals(confirmation.baseline, confirmation, thresholds, given, None), confirmation
    )

    def judged_with(paired: pd.DataFrame) -> pd.DataFrame:
        return _with_verdicts(pd.concat([unjudged.drop(paired.index), paired]).sort_index(), target)

    rows = judged_with(again)
    caveats = _caveats(first, again, target, confirmation)
    shown_again = again.index[rows.verdict[again.index].isin(ALARMS)]
    caveats = caveats[(caveats != "") & ~caveats.index.isin(shown_again)]
    if len(caveats):  # these rows keep their verdicts
        again = again.drop(caveats.index, errors="ignore")
        rows = judged_with(again)
        rows.loc[caveats.index, "note"] = (caveats + " " + rows.note[caveats.index]).str.strip()
    return updated(rows, _confirmations(first.loc[again.index], rows.loc[again.index]))


def _with_intervals(
    baseline: Run, target: Run, thresholds: Thresholds, given: GivenThresholds, past: pd.DataFrame | None
) -> pd.DataFrame:
    """The joined results with their intervals. Each kind of evidence takes the place of those before it."""
    is_carried = target.baseline is baseline
    is_paired = is_carried and target.origin == "paired"
    old = baseline.results()
    rows = join(old if past is None else intervals.at_levels(old, past), target.results())
    if not is_carried:
        _require_overlap(rows, baseline, target)
    rows = _with_thresholds(_with_conditions(rows, baseline, target, is_paired), baseline, target, thresholds, given)
    rows = intervals.from_one_value(rows, evidence="paired" if is_paired else "threshold")
    rows = updated(rows, intervals.from_repeats(rows))
    if past is not None:
        rows = intervals.with_past(rows, past)
    if is_paired:
        shards = target.details.shard.of if target.details.shard else 1
        rows = updated(rows, from_pairs(rows, baseline.samples, target.samples, shards))
    rows = updated(rows, intervals.from_speedup(rows))
    return updated(rows, intervals.from_worst_repeat(rows))


def _with_verdicts(rows: pd.DataFrame, target: Run) -> pd.DataFrame:
    rows = judged(rows, partial=target.origin == "published")
    unconfirmed = dict.fromkeys(["confirmed", "not_reproduced", "confirmation_inconclusive"], False)
    return with_columns(rows, note=notes(rows), doubt=doubts(rows), **unconfirmed)


def _require_overlap(rows: pd.DataFrame, baseline: Run, target: Run) -> None:
    in_old, in_new = (rows.case_id[status.notna()] for status in (rows.old_status, rows.new_status))
    if in_old.empty or in_new.empty or in_old.isin(in_new).any():
        return
    apart = []
    for name in CASE:
        before, after = (set(run.samples[name].unique()) - {""} for run in (baseline, target))
        if before and after and not before & after:
            apart.append(f"{name} {', '.join(sorted(before)[:3])} against {', '.join(sorted(after)[:3])}")
    how = f": {'; '.join(apart)}" if apart else ""
    rereads = [dict(run.notices).get("read_anew", "") for run in (baseline, target)]
    why = "" if all(rereads) or not any(rereads) else f"{max(rereads)} "
    old_name, new_name = (" ".join(filter(None, run.samples.iloc[0][CASE])) for run in (baseline, target))
    raise PerfkitError(
        f"{baseline.name} and {target.name} have no case in common{how}. "
        f"The first has “{old_name}”, for example, and the second “{new_name}”. {why}"
        "Choose two runs of the same workloads and configuration; `perfkit runs` lists them. "
        f"{target.column_roles}".strip()
    )


def _with_conditions(rows: pd.DataFrame, baseline: Run, target: Run, is_paired: bool) -> pd.DataFrame:
    """Whether the two sides of each row measured the same thing in the same way."""

    def differ(old: pd.Series, new: pd.Series) -> pd.Series:
        return rows.both_worked & (rows.unit != "pass") & (old != new) & (old != "") & (new != "")

    # Where each run has one kind of machine, a warning on the whole speaks for every row.
    spans_machines = any(len(set(side.unique()) - {""}) > 1 for side in (rows.old_hardware, rows.new_hardware))
    both_measured = bool(baseline.details.measurement and target.details.measurement)
    threads_differ = both_measured and baseline.compiled_serially != target.compiled_serially
    changed = {
        "batch_size_changed": differ(rows.old_batch_size, rows.new_batch_size),
        "machine_changed": differ(rows.old_hardware, rows.new_hardware) & (rows.unit != "count") & spans_machines,
        "compile_threads_changed": rows.both_worked & (rows.metric == "compile_latency") & threads_differ,
    }
    return rows.assign(
        **changed,
        is_comparable=rows.both_worked & ~rows.unit_changed & ~np.logical_or.reduce(list(changed.values())),
        outputs_differ=_outputs_differ(rows, target.samples),
        drift=np.nan if is_paired else rows.drift,  # both sides of a pair felt the same machine
    )


def _outputs_differ(rows: pd.DataFrame, samples: pd.DataFrame) -> pd.Series:
    differing = samples.loc[(samples.metric == DOUBT) & (samples.label == "outputs_differ"), [*CASE, "backend"]]
    if differing.empty:
        return pd.Series(False, rows.index)
    return rows.both_worked & pd.MultiIndex.from_frame(rows[list(differing)]).isin(pd.MultiIndex.from_frame(differing))


def _with_thresholds(
    rows: pd.DataFrame, baseline: Run, target: Run, thresholds: Thresholds, given: GivenThresholds
) -> pd.DataFrame:
    """A row's threshold comes from its metric and its source, and never from the other rows.

    `limit` is the threshold as a harm. A regression must be as large as `least_move`, which a history may lower to
    `beyond_noise`.
    """
    kind = group_numbers(rows, ["metric", "unit"])
    kinds = rows.loc[~kind.duplicated(), ["metric", "unit"]].to_numpy().tolist()

    def by_kind(value_of: Callable[[str, str], float]) -> pd.Series:
        return pd.Series(np.array([value_of(metric, unit) for metric, unit in kinds], float)[kind], rows.index)

    threshold = by_kind(thresholds.of)
    lowered = by_kind(lambda metric, unit: beyond_noise(metric, unit, thresholds.of(metric, unit), given))
    margins = [*target.details.source_text.margins, *baseline.details.source_text.margins]
    if margins and given.threshold is None:  # the source gives some results a threshold of their own
        stated = pd.DataFrame(margins, columns=["model", "metric", "margin"])
        stated = stated.drop_duplicates(["model", "metric"], keep="last")
        margin = rows[["model", "metric"]].merge(stated, "left").margin
        threshold, lowered = margin.fillna(threshold), margin.fillna(lowered)

    has_latency = rows.backend_id.isin(rows.backend_id[rows.both_worked & (rows.metric == "latency")])
    is_derived = (rows.metric == "speedup") & has_latency  # it only restates two latencies
    return with_columns(
        rows,
        threshold=threshold,
        limit=np.log1p(threshold),
        least_move=np.log1p(threshold),
        beyond_noise=np.log1p(lowered),
        is_derived=is_derived,
        is_timing=by_kind(is_timing).astype(bool) & ~is_derived,
    )


def _matching(first: pd.DataFrame, paired: pd.DataFrame, confirmation: Run) -> pd.DataFrame:
    """The confirmation's row for each of `first` that it measured, under that row's label and key."""
    assert confirmation.details.confirms
    measured_as = dict(confirmation.details.confirms.cases)
    cases = [measured_as.get(case, case) for case in map(Case._make, first[CASE].to_numpy().tolist())]
    wanted = pd.DataFrame(cases, first.index, CASE, str).join(first[["backend", "metric"]])
    again = wanted.reset_index(names="row").merge(paired, on=KEY).set_index("row").rename_axis(None)
    return again.assign(**first.loc[again.index, [*CASE, "case_id", "backend_id", "least_move"]])[list(paired)]


def _caveats(first: pd.DataFrame, again: pd.DataFrame, target: Run, confirmation: Run) -> pd.Series:
    """For each row of `first`, why the confirmation cannot clear it. Empty where it can."""
    assert confirmation.details.confirms
    stated = confirmation.details.confirms.caveats
    by_case = dict(stated or [])
    caveats = pd.Series([by_case.get(key.case, "") for key in keys_in(first)], first.index, str)
    if target.details.measurement:  # which is measured again by its own recipe
        return caveats
    if stated is None:
        caveats[again.index] = "An earlier perfkit measured it again, perhaps as another workload. Confirm it anew."
    caveats[again.index[~again.old_worked]] = "The baseline failed when it was measured again, which clears nothing."
    return caveats


def _confirmations(first: pd.DataFrame, again: pd.DataFrame) -> pd.DataFrame:
    """Whether each paired row bears out what the first comparison claimed of it."""
    leaning = first_that_holds([(first.harm < 0, "improvement")], otherwise="regression")
    claimed = first.verdict.mask(first.verdict == "inconclusive", leaning)
    reach = np.maximum(again.most_harm, -again.least_harm)
    is_far_smaller = (again.least_harm <= 0) & (again.most_harm >= 0) & (reach < first.harm.abs() / 2)
    is_ruled_out = is_far_smaller | ((claimed == "regression") & again.not_slower)
    rules = [
        (~is_flagged(first), ""),  # there was no claim to bear out
        (again.verdict == claimed, "confirmed"),
        ((again.verdict == "inconclusive") & ~is_ruled_out, "confirmation_inconclusive"),
    ]
    outcome = first_that_holds(rules, otherwise="not_reproduced")
    earlier = [f"The first comparison gave {percent(change)}. " if pd.notna(change) else "" for change in first.change]
    flags = {flag: outcome == flag for flag in ("confirmed", "not_reproduced", "confirmation_inconclusive")}
    return pd.DataFrame(flags).assign(note=(pd.Series(earlier, first.index, str) + again.note).str.strip())


# Which rows are worth measuring.


def is_flagged(rows: pd.DataFrame) -> pd.Series:
    """Whether a row claims a change that a paired run could check. The baseline's build has an absorbed one too."""
    return (rows.verdict.isin([*MOVED, "broke"]) | rows.uncertain | rows.implausible) & ~rows.absorbed


def worth_pairing(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows that `confirm` measures: the flagged ones, and those whose doubt measuring could lift."""
    is_open = ((rows.verdict == "inconclusive") & (rows.doubt != "")) | (rows.doubt == "common_shift")
    return rows[is_flagged(rows) | is_open]


def unsettled(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows of an unfinished paired run that need more pairs: those that may be worse, or are much better."""
    is_much_better = -rows.harm > np.maximum(rows.limit, np.log1p(LARGE_GAIN))
    is_time = rows.metric.isin(["latency", "compile_latency"])
    is_wanted = is_time & (~rows.not_slower | is_much_better)
    is_wanted |= ~is_time & (rows.metric != "speedup") & (rows.harm > rows.limit)
    return rows[(rows.verdict == "inconclusive") & (rows.pairs > 0) & is_wanted]
