"""The body of the issue for what is new in a night. Each finding has what any other issue of perfkit's has."""

from __future__ import annotations

from perfkit.nights import site
from perfkit.nights.failures import KINDS
from perfkit.nights.incidents import Incident
from perfkit.nights.ledger import Issue
from perfkit.reporting import issue as text
from perfkit.reporting.markup import markdown_link, to_markdown
from perfkit.units import count

MOST_IN_FULL = 8  # findings; the others get a line each
SHARE_IN_FULL = 0.7  # of the issue's size


def night_issue(
    news: list[Issue], issues: list[Issue], incidents: dict[str, Incident], today: str, site_url: str
) -> str:
    in_full = news[:MOST_IN_FULL]
    parts = [f"## {count(len(news), 'new performance finding')} on {today}"]
    for item in in_full:
        room = int(SHARE_IN_FULL * text.LIMIT / len(in_full))
        parts.append(_in_full(item, incidents.get(item.id), today, site_url, room))
    lists = {
        "More new findings": news[MOST_IN_FULL:],
        "Fixed tonight": [item for item in issues if item.fixed == today and item not in news],
        "Ongoing": [item for item in issues if item.state(today) == "ongoing"],
    }
    for title, items in lists.items():
        lines = [f"- {_title(item, today, site_url)}: {_said(item)}" for item in items]
        kept = text.fitting(lines, int(0.09 * text.LIMIT))
        if left_out := len(items) - len(kept):
            kept.append(f"- And {left_out} more; see the site.")
        if items:
            parts.append("\n".join([f"### {title}", "", *kept]))
    parts.append("A finding that is intended can be silenced until it gets worse: `perfkit accept ID --why '...'`.")
    return "\n\n".join(parts) + "\n"


def _title(item: Issue, today: str, site_url: str) -> str:
    since = "" if item.since == today else f", since {item.since}"
    address = f"{site_url}/{site.finding_page(item)}" if site_url else ""
    return f"{markdown_link(item.id, address)} in the job {to_markdown(item.job)}{since}"


def _said(item: Issue) -> str:
    was = f" It was accepted: {text.sentence(item.why)}" if item.why and not item.accepted else ""
    return text.sentence(item.text) + was


def _in_full(item: Issue, incident: Incident | None, today: str, site_url: str, room: int) -> str:
    opening = [[f"### Finding {_title(item, today, site_url)}"], [_said(item)]]
    if incident is None:
        return text.fitted(opening, [], room).rstrip()
    if site_url:
        opening[1][0] += " " + markdown_link("The night's report", f"{site_url}/{site.night_page(today, item.job)}")
    result = incident.comparison
    sections = text.circumstance_sections(result, incident.headings)
    if item.kind in KINDS:
        sections += text.failure_sections(result)
    else:
        sections += text.row_sections("Results on the last good and first bad night", result, incident.rows)
    sections += text.repro_sections(result)
    return text.fitted(opening, [section._replace(level=4) for section in sections], room).rstrip()
