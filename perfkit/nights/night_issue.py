"""The body of the issue for what is new in a night. Each finding has what any other issue of perfkit's has."""

from __future__ import annotations

from perfkit.nights import site
from perfkit.nights.failures import KINDS
from perfkit.nights.incidents import Incident
from perfkit.nights.ledger import Issue
from perfkit.reporting import pieces, tables
from perfkit.reporting.issue import LIMIT, Section, issue_of, table_sections
from perfkit.reporting.markup import markdown_link, to_markdown
from perfkit.reporting.rendering import macros
from perfkit.units import count

MOST_IN_FULL = 8  # findings; the others get a line each
SHARE_IN_FULL = 0.7  # of the issue's size


def night_issue(
    news: list[Issue], issues: list[Issue], incidents: dict[str, Incident], today: str, site_url: str
) -> str:
    in_full = news[:MOST_IN_FULL]
    parts = [f"## {count(len(news), 'new performance finding')} on {today}"]
    for item in in_full:
        room = int(SHARE_IN_FULL * LIMIT / len(in_full))
        parts.append(_in_full(item, incidents.get(item.id), today, site_url, room))
    lists = {
        "More new findings": news[MOST_IN_FULL:],
        "Fixed tonight": [item for item in issues if item.fixed == today and item not in news],
        "Ongoing": [item for item in issues if item.state(today) == "ongoing"],
    }
    for title, items in lists.items():
        lines = [f"- {_title(item, today, site_url)}: {_said(item)}" for item in items]
        parts.append(issue_of([Section(title, "\n".join(lines))], int(0.09 * LIMIT)).strip())
    parts.append("A finding that is intended can be silenced until it gets worse: `perfkit accept ID --why '...'`.")
    return "\n\n".join(filter(None, parts)) + "\n"


def _title(item: Issue, today: str, site_url: str) -> str:
    since = "" if item.since == today else f", since {item.since}"
    address = f"{site_url}/{site.finding_page(item)}" if site_url else ""
    return f"{markdown_link(item.id, address)} in the job {to_markdown(item.job)}{since}"


def _said(item: Issue) -> str:
    sentence = macros("pieces.md.j2").sentence
    was = f" It was accepted: {sentence(item.why)}" if item.why and not item.accepted else ""
    return str(sentence(item.text) + was)


def _in_full(item: Issue, incident: Incident | None, today: str, site_url: str, room: int) -> str:
    opening = f"### Finding {_title(item, today, site_url)}\n\n{_said(item)}"
    if incident is None:
        return opening
    if site_url:
        opening += " " + markdown_link("The night's report", f"{site_url}/{site.night_page(today, item.job)}")
    result = incident.comparison
    if item.kind in KINDS:
        shown = tables.failure_tables(result)
    else:
        shown = tables.moved_tables("Results on the last good and first bad night", result, incident.rows)
    sections = [
        Section("", opening),
        Section("Builds", pieces.builds(result, incident.headings).markdown),
        *table_sections(shown, result.name),
        Section("How to reproduce", pieces.commands(result, most=1).markdown),
    ]
    return issue_of(sections, room, level=4).rstrip()
