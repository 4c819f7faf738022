"""The nightly job's site: its index, and the parts of every other page that later nights and the ledger change."""

from __future__ import annotations

import json
import os
import re
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pandas as pd

from perfkit.comparison.headline import SETTLE
from perfkit.disk import write_all
from perfkit.nights.finding_page import fixed_html
from perfkit.nights.ledger import Issue
from perfkit.privacy import without_folders
from perfkit.reporting.anchors import row_name, slug
from perfkit.reporting.columns import signed, table
from perfkit.reporting.markup import linked, to_html
from perfkit.reporting.page import page_of
from perfkit.reporting.pieces import opening
from perfkit.units import count

NIGHT = "night.json"
INDEX = "index.html"
_SIGNS = {"new": "▲", "worse": "▲", "ongoing": "•", "accepted": "=", "fixed": "✓"}  # of each state, in order
_INSERTED = re.compile(r"<!--site-->.*?<!--/site-->", re.DOTALL)
_TOP = re.compile("(?<=<main>)")
_BEFORE_CONTENTS = re.compile(r'(?=<nav class="contents"|<h2|</main>)')
_BEFORE_SECTIONS = re.compile("(?=<h2|</main>)")
NightPage = dict[str, Any]


def night_page(date: str, job: str) -> str:
    return f"{date}/{job}/report.html"


def history_page(job: str) -> str:
    return f"history/{job}/report.html"


def finding_page(issue: Issue) -> str:
    return f"findings/{slug(issue.id)}.html"


def _page(title: str, body: str) -> str:
    return page_of(title, f"<h1>{title}</h1>{body}")


def write_finding(site: Path, issue: Issue, evidence: str = "") -> None:
    """The page is left alone if its evidence is the same, so that a second run of a night writes nothing."""
    path = site / finding_page(issue)
    page = _page(f"Finding {slug(issue.id)}", evidence)
    if not path.exists() or _INSERTED.sub("", path.read_text("utf-8", "replace")) != page:
        write_all(path.parent, {path.name: page})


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
        pages = {"report": night_page(date, job), "history": history_page(job)}
        links = {name: page if (site / page).is_file() else "" for name, page in pages.items()}
        nights.append({"headline": "", "run": ""} | read_night(path) | {"date": date, "job": job} | links)
    return sorted(nights, key=lambda night: night["date"], reverse=True)


def refresh(site: Path, issues: list[Issue], today: str = "") -> Path:
    """Write the index, and bring every page's links and findings up to date. Returns the index's path."""
    nights = read_nights(site)
    today = max([today, *(night["date"] for night in nights)])
    for night in nights:
        if page := night["report"]:
            below = _findings_of_night(issues, night, page)
            _insert(site / page, _navigation(page, nights, night["job"], night["date"]), below, _BEFORE_SECTIONS)
    for job, page in {night["job"]: night["history"] for night in nights if night["history"]}.items():
        _insert(site / page, _navigation(page, nights, job, ""))
    for issue in issues:
        page = finding_page(issue)
        if not (site / page).exists():
            write_finding(site, issue)
        told = issue.worse or issue.since
        _insert(site / page, _navigation(page, nights, issue.job, told), _state(issue, today))
    return write_all(site, {INDEX: _index(nights, issues, today)})[0]


def _insert(path: Path, top: str, below: str = "", place: re.Pattern[str] = _BEFORE_CONTENTS) -> None:
    page = path.read_text("utf-8", "replace")
    if "<!--site-->" not in page:
        _leave_out_folders(path.with_suffix(".ipynb"))
    page = _INSERTED.sub("", page)
    page = place.sub(lambda _: f"<!--site-->{below}<!--/site-->", page, count=1)
    page = _TOP.sub(lambda _: f"<!--site-->{top}<!--/site-->", page, count=1)
    write_all(path.parent, {path.name: page})


def _leave_out_folders(path: Path) -> None:
    """An executed notebook names the store in its parameters, and a warning names the file that raised it."""
    if not path.is_file():
        return
    notebook = read_night(path)
    notebook.get("metadata", {}).pop("papermill", None)
    for cell in notebook.get("cells", []):
        if "injected-parameters" in cell["metadata"].get("tags", []):
            cell["source"] = without_folders("".join(cell["source"]))
        for output in cell.get("outputs", []):
            if "text" in output:
                output["text"] = without_folders("".join(output["text"]))
    if notebook:
        write_all(path.parent, {path.name: json.dumps(notebook, indent=1, ensure_ascii=False) + "\n"})


def _address(page: str, on_page: str) -> str:
    return quote(os.path.relpath(page, Path(on_page).parent)) if page else ""


def _navigation(page: str, nights: list[NightPage], job: str, date: str) -> str:
    """Links to the index, the job's reports around `date` or else its last two, and its history."""
    reports = {night["date"]: night["report"] for night in nights if night["job"] == job and night["report"]}
    links = {"All nights": INDEX}
    if date:
        if before := max((day for day in reports if day < date), default=""):
            links[f"← {before}"] = reports[before]
        if reports.get(date, page) != page:
            links[f"Report of {date}"] = reports[date]
        if after := min((day for day in reports if day > date), default=""):
            links[f"{after} →"] = reports[after]
    else:
        links |= {f"Report of {day}": reports[day] for day in sorted(reports)[-2:]}
    history = next((night["history"] for night in nights if night["job"] == job), "")
    if history not in ("", page):
        links[f"History of {job}"] = history
    items = "".join(f"<li>{linked(to_html(label), _address(to, page))}</li>" for label, to in links.items())
    return f'<nav aria-label="Site"><ul>{items}</ul></nav>'


def _state(issue: Issue, today: str) -> str:
    state = issue.state(today)
    about = [f"<b>{state.capitalize()}</b>", f"job {to_html(issue.job)}", f"found on {issue.since}"]
    if issue.worse:
        about.append(f"worse on {issue.worse}")
    if issue.fixed:
        about.append(f"fixed on {issue.fixed}")
    if issue.why:
        why = f"{'reason' if issue.accepted else 'it was accepted'}: {to_html(without_folders(issue.why))}"
        about.append(f"{why} {linked(to_html(without_folders(issue.link)), _web_address(issue.link))}")
    colour = {"fixed": "not_worse", "accepted": "one_run"}.get(state, "worse")
    first, _, rest = without_folders(issue.text).partition(": ")
    body = (
        opening("", first, colour, [], []).html
        + f'<p class="quiet">{" · ".join(about)}</p>'
        + (f"<p>{to_html(rest)}</p>" if rest else "")
    )
    return f'<div class="perfkit">{body}</div>'


def _web_address(link: str) -> str:
    return link if link.startswith(("https://", "http://")) else ""


def _findings_of_night(issues: list[Issue], night: NightPage, page: str) -> str:
    """The findings that were open on that night, and a mark on each of their rows that was no news."""
    date = night["date"]
    states = {}
    marks = []
    for issue in issues:
        if issue.job != night["job"] or issue.since > date or "" < issue.fixed <= date:
            continue
        state = {issue.worse: "worse", issue.since: "new"}.get(date, "ongoing")
        states[issue.id] = state = "accepted" if issue.accepted else state
        keys = [key for key in issue.began | issue.watches if not "" < issue.recovered.get(key, "") <= date]
        if keys and state in ("ongoing", "accepted"):
            rows = ", ".join(f'[id$="-{row_name(key)}"]' for key in keys)
            marks.append(f'tr:is({rows}) > :first-child::after {{ content: "{state} · {slug(issue.id)}"; }}')
    if not states:
        return ""
    frame = _ledger_table([issue for issue in issues if issue.id in states], states, page).drop(columns=["job"])
    return f"<style>{' '.join(marks)}</style><h3>Findings that were open on this night</h3>{fixed_html(frame, 'open')}"


def _ledger_table(issues: list[Issue], states: dict[str, str], page: str) -> pd.DataFrame:
    lines = []
    for state, sign in _SIGNS.items():
        for issue in (issue for issue in reversed(issues) if states[issue.id] == state):
            remaining = ""
            if len(issue.watches) < issue.size and not issue.fixed:
                remaining = f"{len(issue.watches)} of its {issue.size} results have not recovered"
            accepted = ["", "", ""]
            if issue.accepted:
                accepted = [without_folders(issue.why), without_folders(issue.link), _web_address(issue.link)]
            identity = [issue.id, _address(finding_page(issue), page), signed(sign, state)]
            since = [issue.since, f"fixed on {issue.fixed}" if issue.fixed else ""]
            lines.append([*identity, without_folders(issue.text), remaining, issue.job, *since, *accepted])
    return table(
        lines,
        id="ID",
        id_link=None,
        id_note=None,
        finding="Finding",
        finding_note=None,
        job="Job",
        since="Since",
        since_note=None,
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


def _index(nights: list[NightPage], issues: list[Issue], today: str) -> str:
    by_id = {issue.id: issue.state(today) for issue in issues}
    states = list(by_id.values())
    fresh = states.count("new") + states.count("worse")
    headline = f"{count(fresh, 'new finding') if fresh else 'Nothing is new'} on {today}"
    headline += f"; {states.count('ongoing')} ongoing." if "ongoing" in states else "."
    histories = {night["job"]: night["history"] for night in nights if night["history"]}
    links = " · ".join(linked(to_html(job), quote(page)) for job, page in histories.items())
    lines = ([night["date"], quote(night["report"]), night["job"], _verdict(night)] for night in nights)
    sections = {
        "Open findings": _ledger_table([one for one in issues if not one.fixed and not one.accepted], by_id, INDEX),
        "Reports": table(lines, night="Night", night_link=None, job="Job", headline="Verdict"),
        "Accepted and fixed": _ledger_table([one for one in issues if one.fixed or one.accepted], by_id, INDEX),
    }
    body = opening("", headline, _answer(fresh, states, nights), [], []).html + (
        f"<p>History of {links}</p>" if links else ""
    )
    body = f'<div class="perfkit">{body}</div>'
    for title, frame in sections.items():
        if len(frame):
            body += f"<h2>{title}</h2>{fixed_html(frame, slug(title))}"
    return _page("PyTorch performance, night by night", body)


def _verdict(night: NightPage) -> str:
    return without_folders(str(night["headline"]).partition(SETTLE)[0].strip())
