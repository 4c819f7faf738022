"""The nightly job's own pages: the index of dated reports, and the issue body for what is new."""

from __future__ import annotations

import html
import json
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pandas as pd

from perfkit.nights.ledger import Issue
from perfkit.reporting import notebooks
from perfkit.reporting.formatting import signed, table
from perfkit.reporting.issue import LIMIT, fitting, sentence
from perfkit.reporting.markup import to_html, to_markdown
from perfkit.reporting.pieces import dressed, opening
from perfkit.reporting.styling import style
from perfkit.units import count

NIGHT = "night.json"
_SIGNS = {"new": "▲", "worse": "▲", "ongoing": "•", "accepted": "=", "fixed": "✓"}  # of each state, in order
NightPage = dict[str, Any]


def read_night(path: Path) -> NightPage:
    try:
        return dict(json.loads(path.read_text(encoding="utf-8")))
    except (OSError, ValueError, TypeError):
        return {}


def read_nights(site: Path) -> list[NightPage]:
    """One record for each date and job, the newest first."""
    nights = []
    for path in sorted(site.glob(f"????-??-??/*/{NIGHT}")):
        date, job = path.parent.parent.name, path.parent.name
        pages = {"report": f"{date}/{job}/report.html", "history": f"history/{job}/report.html"}
        links = {name: quote(page) if (site / page).is_file() else "" for name, page in pages.items()}
        nights.append({"headline": "", "run": ""} | read_night(path) | {"date": date, "job": job} | links)
    return sorted(nights, key=lambda night: night["date"], reverse=True)


def _report_of(issue: Issue, nights: list[NightPage]) -> str:
    day = issue.worse or issue.since
    return next((night["report"] for night in nights if (night["date"], night["job"]) == (day, issue.job)), "")


def ledger_table(issues: list[Issue], nights: list[NightPage], today: str) -> pd.DataFrame:
    lines = []
    for state, sign in _SIGNS.items():
        for issue in (issue for issue in reversed(issues) if issue.state(today) == state):
            remaining = ""
            if len(issue.watches) < issue.size and not issue.fixed:
                remaining = f"{len(issue.watches)} of {issue.size} rows remain"
            accepted = ["", "", ""]
            if issue.accepted:
                accepted = [issue.why, issue.link, issue.link if issue.link.startswith(("https://", "http://")) else ""]
            since = [issue.since, _report_of(issue, nights)]
            lines.append(
                [signed(sign, state), issue.fixed, issue.id, issue.job, *since, issue.text, remaining, *accepted]
            )
    return table(
        lines,
        state="State",
        state_note=None,
        id="ID",
        job="Job",
        since="Since",
        since_link=None,
        finding="Finding",
        finding_note=None,
        why="Accepted because",
        why_note=None,
        why_link=None,
    )


def _answer(fresh: int, states: list[str], nights: list[NightPage]) -> str:
    """For the index's colour: that of the open findings, or else that of the latest night."""
    if fresh or "ongoing" in states:
        return "worse"
    latest = [night for night in nights if night["date"] == nights[0]["date"]]
    return "not_worse" if all(night.get("answer") == "not_worse" for night in latest) else "cannot_tell"


def index(nights: list[NightPage], issues: list[Issue], today: str) -> str:
    today = max([today, *(night["date"] for night in nights)])
    states = [issue.state(today) for issue in issues]
    fresh = states.count("new") + states.count("worse")
    headline = f"{count(fresh, 'new finding') if fresh else 'Nothing is new'} on {today}"
    headline += f"; {states.count('ongoing')} ongoing." if "ongoing" in states else "."
    histories = {night["job"]: night["history"] for night in nights if night["history"]}
    links = " · ".join(f'<a href="{html.escape(page)}">{to_html(job)}</a>' for job, page in histories.items())
    lines = ([night["date"], night["report"], night["job"], str(night["headline"])] for night in nights)
    sections = {
        "Open findings": ledger_table([i for i in issues if not i.fixed and not i.accepted], nights, today),
        "Reports": table(lines, night="Night", night_link=None, job="Job", headline="Verdict"),
        "Accepted and fixed": ledger_table([issue for issue in issues if issue.fixed or issue.accepted], nights, today),
    }
    body = dressed(opening(headline, _answer(fresh, states, nights), f"History of {links}" if links else ""))
    for place, (title, frame) in enumerate(sections.items()):
        if len(frame):  # a table's ID is otherwise random, and the same night must give the same page
            body += f"<h2>{title}</h2>{style(frame).to_html(table_uuid=str(place))}"
    return notebooks.plain_page("PyTorch performance, night by night", body)


def issue(news: list[Issue], issues: list[Issue], nights: list[NightPage], today: str, site_url: str) -> str:
    def line(item: Issue) -> str:
        page = _report_of(item, nights)
        link = f" [Report]({site_url}/{page})" if page and site_url else ""
        was = f" It was accepted: {sentence(item.why)}" if item.why and not item.accepted else ""
        since = "" if item.since == today else f", since {item.since}"
        return f"- {to_markdown(item.id)} **{to_markdown(item.job)}**{since}: {sentence(item.text)}{was}{link}"

    sections = {
        "New": news,
        "Fixed tonight": [item for item in issues if item.fixed == today and item not in news],
        "Ongoing": [item for item in issues if item.state(today) == "ongoing"],
    }
    parts = [f"## {count(len(news), 'new performance finding')} on {today}"]
    for (title, items), share in zip(sections.items(), (0.6, 0.15, 0.15), strict=True):
        kept = fitting([line(item) for item in items], int(share * LIMIT))
        if left_out := len(items) - len(kept):
            kept.append(f"- And {left_out} more; see the site.")
        if items:
            parts.append("\n".join([f"### {title}", "", *kept]))
    parts.append("A finding that is intended can be silenced until it gets worse: `perfkit accept ID --why '...'`.")
    return "\n\n".join(parts) + "\n"
