"""From judged rows to findings: a few sentences, each with the rows that it explains. Every row has exactly one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from perfkit.case import EAGER
from perfkit.comparison.answer import is_under_test
from perfkit.comparison.common_causes import LEAST_MODELS, is_outage
from perfkit.comparison.phrases import (
    Phrases,
    backends,
    cases,
    causes,
    causes_of,
    first_rows,
    largest_first,
    on_backends,
    titles,
)
from perfkit.comparison.verdicts import IMPLAUSIBLE, MOVED, shift_in
from perfkit.grouping import first_that_holds, group_numbers, shared
from perfkit.metrics import UNSUPPORTED
from perfkit.records import Run
from perfkit.units import listed, slower_by

PUBLISHED_OUTAGE_MODELS = 10  # a published report hides how many models passed
MOST_FAILURE_GROUPS = 5


class Rule(NamedTuple):
    kind: str
    holds: pd.Series
    says: Callable[[pd.DataFrame, Phrases], str]  # of its rows, the largest change first
    by: Callable[[pd.DataFrame], pd.Series] | None = None  # what splits its rows into several findings


class Finding(NamedTuple):
    """One that a feature such as a bisection brings. It comes before those of the rules."""

    kind: str
    text: str
    rows: Sequence[int]  # labels of the comparison's rows


def rules(rows: pd.DataFrame, in_outage: pd.Series) -> list[Rule]:
    """The first rule that holds claims a row. The findings come in this order too, and last the unchanged rows."""
    verdict = rows.verdict
    is_worse, is_open = (verdict == "regression") & ~rows.common_shift, verdict == "inconclusive"
    is_memory = (rows.unit == "B") | (rows.metric == "compression_ratio")
    is_compiling = rows.metric == "compile_latency"
    return [
        Rule("outage", in_outage, _outage),
        Rule("broke", (verdict == "broke") & ~_is_unavailable(rows), _broke, by=_shared_cause),
        Rule("backend_unavailable", _is_unavailable(rows), _unavailable, by=_why_unavailable),
        Rule("regression", is_worse & ~is_compiling & ~is_memory & (rows.unit != "count"), _moved, by=_what_moved),
        Rule("common_shift", rows.common_shift | _follows_shift(rows), _common_shift),
        Rule("compile_latency", is_worse & is_compiling, _moved),
        Rule("memory", is_worse & is_memory, _moved),
        Rule("graph_counts", is_worse, _moved),
        Rule("metrics_changed", rows.metric_only, _one_sided_metric, by=lambda own: own.verdict),
        Rule("removed", verdict == "removed", _removed),
        Rule("not_reproduced", rows.not_reproduced & ~verdict.isin(MOVED), _listing("Not reproduced side by side in")),
        Rule("implausible", rows.implausible & is_open, _implausible),
        Rule("uncertain", rows.uncertain, _with_note("Large but uncertain"), by=_can_be_settled),
        Rule("incomparable", verdict == "incomparable", _incomparable),
        Rule("added_failing", (verdict == "added") & rows.failing, _with_causes("Failing, with no earlier result, in")),
        Rule("fixed", verdict == "fixed", _listing("Fixed in")),
        Rule("improvement", verdict == "improvement", _moved, by=_what_moved),
        Rule("still_failing", rows.cause_changed, _with_causes("Still failing, but in another way, in")),
        Rule("still_failing", verdict == "still_failing", _with_causes("Failing on both sides in")),
        Rule("added", verdict == "added", _listing("No earlier result for")),
        Rule("inconclusive", is_open & ~rows.not_slower, _with_note("Inconclusive"), by=_can_be_settled),
        Rule("not_slower", is_open, _with_note("Not slower, and perhaps faster,")),
    ]


def findings_of(
    rows: pd.DataFrame, in_outage: pd.Series, say: Phrases, brought: Sequence[Finding] = ()
) -> tuple[pd.DataFrame, pd.Series]:
    """The findings, with their `kind`, `text` and number of `rows`; and for each row, the place of its finding."""
    leader = _leaders(rows)
    owner = pd.Series(-1, rows.index)
    is_free = leader == rows.index
    found: list[tuple[str, str]] = []

    def add(kind: str, text: str, claimed: pd.Series) -> None:
        owner[claimed] = len(found)
        is_free[claimed] = False
        found.append((kind, text))

    for finding in brought:
        add(finding.kind, finding.text, is_free & rows.index.isin(finding.rows))
    for rule in rules(rows, in_outage):
        if not (is_free & rule.holds).any():
            continue
        claimed = largest_first(rows[is_free & rule.holds])
        groups = [own for _, own in claimed.groupby(rule.by(claimed), sort=False)] if rule.by else [claimed]
        for own in groups:
            add(rule.kind, rule.says(own, say), is_free & rows.index.isin(own.index))
    if is_free.any():
        rest = "else moved past its threshold" if found else f"moved past its threshold in {cases(rows)}"
        add("unchanged", f"Nothing {rest}.", is_free.copy())
    owner = owner.loc[leader].set_axis(rows.index)
    findings = pd.DataFrame(found, columns=["kind", "text"], dtype=str)
    return findings.assign(rows=np.bincount(owner, minlength=len(found))), owner


def _leaders(rows: pd.DataFrame) -> pd.Series:
    """The row whose finding each row shares: its own, but for a speedup that moved because a latency did."""
    own = rows.index.to_series()
    follows = (rows.metric == "speedup") & rows.verdict.isin([*MOVED, "inconclusive"])
    if not follows.any():
        return own
    has_moved = (rows.metric == "latency") & (rows.verdict.isin(MOVED) | rows.common_shift)
    eager = shared(own, has_moved & (rows.backend == EAGER), rows.case_id).where(rows.eager_faster | rows.eager_slower)
    leader = eager.fillna(shared(own, has_moved, rows.backend_id))
    return leader.where(follows).fillna(own).astype(int)


def outage_rows(rows: pd.DataFrame, target: Run) -> pd.Series:
    """The rows that stopped working, if so many did that they have one cause. Otherwise none."""
    broke = (rows.verdict == "broke") & ~_is_unavailable(rows)
    # The dynamo harness writes no row for a crash. perfkit's own runs do, so what they lack was never asked for.
    crashed = target.samples.empty or (target.origin == "imported" and broke.any())
    lost = broke | (crashed & (rows.verdict == "removed") & ~rows.metric_only & ~rows.failing)
    if not lost.any():
        return lost
    worked = rows.backend_id[is_under_test(rows) & rows.old_ran & ~rows.old_failed].drop_duplicates()
    least = PUBLISHED_OUTAGE_MODELS if target.origin == "published" else LEAST_MODELS
    is_enough = len(rows[lost].drop_duplicates(["suite", "model"])) >= least
    return lost & (is_enough and is_outage((~worked.isin(rows.backend_id[lost])).sum(), len(worked)))


# Conditions and groupings.


def _is_unavailable(rows: pd.DataFrame) -> pd.Series:
    """Whether a build lacks the row's backend or metric. If the target has it and fails on it, that is the news."""
    not_installed = (rows.new_status == "not_installed") & rows.new_reason.str.contains("backend", regex=False)
    return not_installed | (rows.new_status == UNSUPPORTED) | ((rows.old_status == UNSUPPORTED) & ~rows.new_failed)


def _why_unavailable(rows: pd.DataFrame) -> pd.Series:
    return rows.new_reason.where(rows.new_failed, rows.old_reason)


def _follows_shift(rows: pd.DataFrame) -> pd.Series:
    """Whether a compile latency needs no cause but the common shift."""
    shift = np.log1p(rows.shift_of_all)
    is_along = (rows.metric == "compile_latency") & rows.verdict.isin(MOVED) & (rows.harm * shift > 0)
    return is_along & (rows.harm < shift + rows.limit)


def _shared_cause(rows: pd.DataFrame) -> pd.Series:
    """A number for each cause that several models share, and else for each model. The last takes all the rest."""
    model, cause = group_numbers(rows, ["suite", "model"]), causes_of(rows)
    is_shared = model.groupby(cause).transform("nunique") > 1
    group = pd.DataFrame({"cause": cause.where(is_shared), "model": model.mask(is_shared)})
    group = group_numbers(group, ["cause", "model"])
    by_size = model.groupby(group).nunique().rank(method="first", ascending=False)
    return group.map(by_size).clip(upper=MOST_FAILURE_GROUPS)


def _what_moved(rows: pd.DataFrame) -> pd.Series:
    sides = [(rows[flag], flag) for flag in ("compiled_only", "both_sides", "eager_only")]
    families = [(rows.metric == name, name) for name in ("latency", "compile_latency")]
    return first_that_holds([*sides, *families, (rows.unit == "B", "memory")], otherwise="other")


def _can_be_settled(rows: pd.DataFrame) -> pd.Series:
    return (rows.pairs < 2) | rows.pairs_needed.notna()


# Sentences.


def _listing(opening: str) -> Callable[[pd.DataFrame, Phrases], str]:
    return lambda rows, say: f"{opening} {say.models(rows)}."


def _with_causes(opening: str) -> Callable[[pd.DataFrame, Phrases], str]:
    return lambda rows, say: f"{opening} {say.models(rows)}. Cause: {causes(rows)}."


def _with_note(opening: str) -> Callable[[pd.DataFrame, Phrases], str]:
    def sentence(rows: pd.DataFrame, say: Phrases) -> str:
        what = "" if (rows.metric == "latency").any() else f" ({titles(rows)})"
        note = rows.note.iloc[0]
        if rows.note.nunique() > 1 and len(rows[rows.metric == rows.metric.iloc[0]]) > 1:
            note = f"For the first: {note}"
        return f"{opening} in {cases(rows)}{what}: {say.examples(rows)}. {note}"

    return sentence


def _outage(rows: pd.DataFrame, say: Phrases) -> str:
    failed = rows[rows.new_failed]
    cause = f"Cause: {causes(failed)}" if len(failed) else "The run is empty"
    if 0 < failed.case_id.nunique() < rows.case_id.nunique():
        cause += f", in {cases(failed)}; the others have no result"
    text = f"One outage: {cases(rows)} stopped working{on_backends(rows)}."
    return f"{text} {cause}. Fix the job before trusting any timing."


def _broke(rows: pd.DataFrame, say: Phrases) -> str:
    return f"New failure{on_backends(rows)} in {say.models(rows)}. Cause: {causes(rows)}."


def _unavailable(rows: pd.DataFrame, say: Phrases) -> str:
    latencies = rows[rows.metric == "latency"]
    what = f"{backends(latencies)} did not run" if len(latencies) else f"No figure for {titles(rows)}"
    sides = {"baseline": (rows.old_status == UNSUPPORTED).any(), "target": rows.new_failed.any()}
    where = " and the ".join(side for side, lacks in sides.items() if lacks)
    text = f"{what} in {cases(rows)} of the {where}: {_why_unavailable(rows).iloc[0].rstrip('.')}."
    return f"{text} It worked in the baseline." if (rows.verdict == "broke").any() else text


def _moved(rows: pd.DataFrame, say: Phrases) -> str:
    first = rows.iloc[0]
    is_worse = first.verdict == "regression"
    got = f"got {'slower' if is_worse else 'faster'} in {cases(rows)}"
    if first.compiled_only:
        text = f"{backends(rows)} {got}, and eager did not"
    elif first.both_sides:
        text = f"Both eager and {backends(rows[rows.backend != EAGER]) or 'compiled'} {got}; look outside the compiler"
    elif first.eager_only:
        text = f"Only eager {got}, so the compiler is not the cause"
    elif first.metric == "latency":
        text = f"{'Slower' if is_worse else 'Faster'}{on_backends(rows)} in {cases(rows)}"
    else:
        text = f"{'Worse' if is_worse else 'Better'} {titles(rows)} in {cases(rows)}"
    said = [f"{text}: {say.examples(rows)}.", listed(filter(None, rows.note[rows.unit == "count"]), separator=" ")]
    if rows.confirmed.all():
        said.append("Confirmed by a paired run.")
    elif ((rows.evidence == "threshold") & (rows.unit != "count")).any():
        said.append("Unconfirmed: there are too few repeats to tell this from noise.")
    return " ".join(filter(None, said))


def _common_shift(rows: pd.DataFrame, say: Phrases) -> str:
    shift = shift_in(rows)
    what = f"{cases(rows)}{'' if shift else on_backends(rows)}"
    size = slower_by(shift or np.expm1(rows.harm.median()))
    return f"{what} got {size} together, at the median, so look for one cause. The largest: {say.examples(rows)}."


def _one_sided_metric(rows: pd.DataFrame, say: Phrases) -> str:
    side = "baseline" if rows.verdict.iloc[0] == "removed" else "target"
    return f"Only the {side} has {titles(rows)} for {say.models(rows)}."


def _removed(rows: pd.DataFrame, say: Phrases) -> str:
    why = listed(filter(None, rows.note.unique()), 2, "; ").rstrip(".") or "A crash may be why"
    return f"The target has no result{on_backends(rows)} for {say.models(rows)}. {why[0].upper()}{why[1:]}."


def _incomparable(rows: pd.DataFrame, say: Phrases) -> str:
    rows = rows.sort_values("backend", key=lambda backend: backend == EAGER, kind="stable")
    which = f"For {say.name(next(first_rows(rows, 1)))}: " if rows.case_id.nunique() > 1 else ""
    return f"Not comparable in {say.models(rows)}. {which}{rows.note.iloc[0]}"


def _implausible(rows: pd.DataFrame, say: Phrases) -> str:
    text = f"Not credible in {cases(rows)}, which moved by over {IMPLAUSIBLE} times: {say.examples(rows)}."
    return f"{text} Suspect a measuring fault, such as a compilation being timed."
