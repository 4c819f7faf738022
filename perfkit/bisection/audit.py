"""Check a published bisection against the signals that it is meant to explain."""

from __future__ import annotations

import math
from typing import Any, TypeGuard

import numpy as np
import pandas as pd

from perfkit.case import CASE
from perfkit.comparison import frames
from perfkit.comparison.answer import ALARMS
from perfkit.comparison.build_names import commit_link
from perfkit.comparison.comparing import Comparison, Supplement
from perfkit.comparison.findings import Finding
from perfkit.comparison.phrases import Phrases, cases, largest_first
from perfkit.comparison.verdicts import MOVED
from perfkit.records import Notice
from perfkit.reporting.columns import Look, signed, table
from perfkit.units import count, listed, percent


def _digest(given: Any) -> dict[str, Any]:
    """Test -> value. The later bisector wraps that in a whole metrics object."""
    inner = given.get("metrics", given) if isinstance(given, dict) else None
    return inner if isinstance(inner, dict) else {}


def _is_positive(value: Any) -> TypeGuard[float]:
    return isinstance(value, int | float) and value > 0


def blames(result: Comparison) -> pd.DataFrame:
    """Every signal that a blamed pair moves by the bisection's threshold or more, in either direction.

    Each is a row of the comparison, whose label is `row`, with the `commit`, the change `at_commit` (NaN for a change
    of status), whether that `agrees` with the signal's direction, and if so its `share` of the signal.
    """
    published = result.target.details.source_text.bisection or {}
    percentage = published.get("threshold")
    limit = math.log1p(percentage / 100 if _is_positive(percentage) else result.thresholds.latency)
    lines = []
    for pair in published.get("result", []):  # two adjacent commits; any field may be missing
        after = _digest(pair.get("commit2_digest"))
        for label, old in _digest(pair.get("commit1_digest")).items():
            new = after.get(label, old)
            if old != new:
                change = new / old - 1 if _is_positive(old) and _is_positive(new) else np.nan
                lines.append((str(pair.get("commit2", "")), label, change))
    moves = pd.DataFrame(lines, columns=["commit", "label", "at_commit"]).astype({"label": str, "at_commit": float})
    signals = frames.having(result.frame, *MOVED, "broke", "fixed").drop_duplicates("label", keep="last")
    found = moves.merge(signals.reset_index(names="row"), on="label")
    found = found[found.change.isna() | (np.log1p(found.at_commit).abs() >= limit)]
    at_commit = found.at_commit.where(found.change.notna())
    agrees = found.change.isna() | ((at_commit > 0) == (found.change > 0))
    whole = np.log1p(found.change.where((found.change > -1) & (found.change != 0)))
    return found.assign(at_commit=at_commit, agrees=agrees, share=(np.log1p(at_commit) / whole).where(agrees))


class Audit(Supplement):
    """What the bisection in a published report explains."""

    def __init__(self, result: Comparison) -> None:
        self.result = result
        self.blames = blames(result)

    def culprit(self) -> str:
        worse = self.blames[self.blames.agrees & self.blames.verdict.isin(ALARMS)]
        named = [f"commit {commit} for {cases(own)}" for commit, own in worse.groupby("commit", sort=False)]
        return f"The bisection blames {listed(named)}." if named else ""

    def tables(self) -> dict[str, pd.DataFrame]:
        return {"What the bisection shows": audit_table(self.result)}

    def warnings(self) -> list[Notice]:
        name = self.result.name
        return [
            Notice("bisection_contradicts", f"The bisection blames {row.commit} for {name(row)}, probably wrongly.")
            for row in self.blames[~self.blames.agrees].itertuples()
        ]

    def findings(self) -> list[Finding]:
        say, rows = self.result.phrases, self.result.frame
        agreeing = self.blames[self.blames.agrees]
        found = [_culprit(commit, own, say) for commit, own in agreeing.groupby("commit", sort=False)]
        rest = rows[(rows.verdict == "regression") & ~rows.index.isin(self.blames.row)]
        if len(rest):
            text = f"No commit is known for {_worse_and_better(rest)}: {say.examples(_worst_first(rest))}."
            found.append(Finding("unexplained", text, rest.index))
        contradicting = self.blames[~self.blames.row.isin(agreeing.row)].drop_duplicates("row")
        for blame in contradicting.itertuples():
            text = (
                f"The bisection blames {blame.commit} for {say.example(blame)}, but that commit moves it "
                f"the other way ({percent(blame.at_commit)}). So it is not the cause; the test is probably noisy."
            )
            found.append(Finding("bisection_contradicts", text, [blame.row]))
        return found


def _culprit(commit: str, explained: pd.DataFrame, say: Phrases) -> Finding:
    noun = f"{explained.device.iloc[0].upper()} case".strip() if explained.device.nunique() == 1 else "case"
    text = f"Commit {commit} explains {_worse_and_better(explained, noun)}"
    shares = 100 * explained.share.dropna()
    if len(shares):
        extremes = listed([str(round(shares.min())), str(round(shares.max()))], separator=" to ")
        text += f". The change at that commit is {extremes}% of the whole"
    return Finding("culprit", f"{text}: {say.examples(_worst_first(explained))}.", explained.row)


def _worse_and_better(rows: pd.DataFrame, noun: str = "case") -> str:
    """Such as `7 cases that got worse and 3 that got better`. As in the headline, a case is worse if any row is."""
    worse = rows.case_id[rows.verdict.isin(ALARMS)].nunique()
    better = rows.case_id.nunique() - worse
    if not worse:
        return f"{count(better, noun)} that got better"
    text = f"{count(worse, noun)} that got worse"
    return f"{text} and {better:,} that got better" if better else text


def _worst_first(rows: pd.DataFrame) -> pd.DataFrame:
    return largest_first(rows).sort_values("verdict", key=lambda verdict: ~verdict.isin(ALARMS), kind="stable")


def audit_table(result: Comparison) -> pd.DataFrame:
    """For each commit that a published bisection blames: whether it moves the test the way that its signal did."""
    found = blames(result)
    audit = found.agrees.map({True: signed("✓", "explains it"), False: signed("✕", "moves the other way")})
    found = found.assign(commit_link=found.commit.map(commit_link), audit=audit)
    return table(
        found[[*CASE, "commit", "commit_link", "backend", "change", "at_commit", "share", "audit"]].to_numpy().tolist(),
        **dict.fromkeys(CASE),
        commit="Commit",
        commit_link=None,
        backend=None,
        signal=Look("Whole change", "%"),
        at_commit=Look("At that commit", "%"),
        share=Look("Share of the change", "{:.0%}"),
        audit="Audit",
    )
