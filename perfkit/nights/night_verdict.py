"""A job's answer and headline for a night, from its open findings and what the comparison has besides them."""

from __future__ import annotations

from dataclasses import replace

import pandas as pd

from perfkit.case import keys_in
from perfkit.comparison.answer import CANNOT_TELL, NOT_WORSE, WORSE
from perfkit.comparison.comparing import Comparison
from perfkit.comparison.headline import SETTLE
from perfkit.nights.ledger import Issue
from perfkit.trends.recent_runs import RecentRuns
from perfkit.units import count

MOST_TOLD = 2  # findings that a headline names


def night_verdict(
    issues: list[Issue], today: str, result: Comparison | None, recent: RecentRuns | None
) -> tuple[str, str]:
    """What is worse but waits to be told leaves the answer in doubt, and so does a removal until it is accepted."""
    issues = [issue for issue in issues if issue.rows and not issue.fixed]
    news = [issue for issue in issues if issue.is_news(today)]
    ongoing = [issue for issue in issues if not issue.accepted and issue not in news]
    accepted = [issue for issue in issues if issue.accepted]

    answer, rest = CANNOT_TELL, ""
    if result and recent:
        is_known = _is_accepted(recent.rows_in(result), accepted, recent)
        settled = result.frame.assign(verdict=result.frame.verdict.mask(is_known, "unchanged"))
        others = replace(
            result,
            frame=settled.assign(doubt=settled.doubt.mask(is_known, ""), not_slower=settled.not_slower & ~is_known),
        )
        rest = others.headline().partition(SETTLE)[0].strip()
        if others.answer == NOT_WORSE and not (news or ongoing):
            answer = NOT_WORSE
            rest = "Nothing is worse, but for what was accepted." if is_known.any() else rest
    if any(issue.kind != "removed" for issue in news + ongoing):
        answer = WORSE

    said = [rest]
    if news:
        said = ["New tonight:", *(issue.headline for issue in news[:MOST_TOLD])]
    elif ongoing:
        said = ["Nothing is new. Still open:", *(issue.headline for issue in ongoing[::-1][:MOST_TOLD])]
    counts = {
        "more new": len(news[MOST_TOLD:]),
        "ongoing": len(ongoing) if news else len(ongoing[MOST_TOLD:]),
        "accepted": len(accepted),
    }
    besides = ", ".join(count(number, f"{state} finding") for state, number in counts.items() if number)
    return answer, " ".join(filter(None, [*said, besides and f"Besides that: {besides}."]))


def _is_accepted(rows: pd.DataFrame, accepted: list[Issue], recent: RecentRuns) -> pd.Series:
    """Whether each row is of an accepted finding, and no worse than was accepted. A removal excuses only that."""
    gone, excused = set(), set()
    for issue in accepted:
        for row in issue.latest_rows:
            series = recent.series_of.get(row.key)
            if issue.kind == "removed":
                gone.add(row.key)
            elif row.is_failure or series is None:
                excused.add(row.key)
            else:
                now = recent.tonight.loc[series]
                if now.harm - recent.history.harm_of(series, row.bad) <= max(now.least, 3 * now.jitter):
                    excused |= {row.key, row.key._replace(metric="speedup")}
    keys = [{key, key._replace(metric="")} for key in keys_in(rows)]
    is_gone = pd.Series([bool(own & gone) for own in keys], rows.index, bool) & (rows.doubt == "missing")
    is_excused = pd.Series([bool(own & excused) for own in keys], rows.index, bool)
    return is_gone | (is_excused & ((rows.doubt != "") | rows.verdict.isin(["regression", "broke"])))
