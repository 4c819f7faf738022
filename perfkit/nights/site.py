"""The nightly job's site, and its issue. A night's pages are written once; the index and the findings move on."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any

import pandas as pd

from perfkit.disk import write_all
from perfkit.nights.finding_page import Evidence, table_html
from perfkit.nights.ledger import Issue, finding_page
from perfkit.privacy import without_folders
from perfkit.reporting.anchors import row_name, slug
from perfkit.reporting.columns import signed, table
from perfkit.reporting.issue import LIMIT, Section, issue_of
from perfkit.reporting.page import page_of
from perfkit.reporting.publishing import PAGE
from perfkit.reporting.rendering import macros

NIGHT, INDEX = "night.json", "index.html"
MOST_IN_FULL, SHARE_IN_FULL = 8, 0.7  # findings in an issue, and their part of its size; the others get a line each
_SIGNS = {"new": "▲", "worse": "▲", "ongoing": "•", "accepted": "=", "fixed": "✓"}  # of each state, in order


def read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_text(encoding="utf-8")))
    except (OSError, ValueError, TypeError):
        return {}


def read_nights(site: Path) -> pd.DataFrame:
    """One row for each date and job, the newest first."""
    nights = []
    for path in sorted(site.glob(f"????-??-??/*/{NIGHT}"), reverse=True):
        date, job = path.parts[-3:-1]
        report = f"{date}/{job}/{PAGE}" if path.with_name(PAGE).is_file() else ""
        nights.append(read_json(path) | {"date": date, "job": job, "report": report})
    return pd.DataFrame(nights, columns=["date", "job", "report", "headline", "answer"]).fillna("")


def _with_part(page: str, name: str, part: str, before: str) -> str:
    """The page with `part` in place of its last one of that name. A first one goes before the pattern `before`."""
    marked = f"<!--{name}-->{part}<!--/{name}-->"
    place = f"<!--{name}-->.*?<!--/{name}-->" if f"<!--{name}-->" in page else f"(?={before})"
    return re.sub(place, lambda _: marked, page, count=1, flags=re.DOTALL)


def finish_night(site: Path, job: str, date: str, issues: list[Issue], headline: str, answer: str) -> None:
    """Give a night's report its links, and what the ledger knew on that night."""
    path, parts = site / date / job / PAGE, macros("site.html.j2")
    if not path.is_file():
        return
    nights = read_nights(site).query("job == @job and date < @date and report != ''")
    links = {f"← {night.date}": night.report for night in nights.head(1).itertuples()}
    links |= {"Next night →": f"{date}/{job}/next.html", f"History of {job}": f"history/{job}/{PAGE}"}
    page = _with_part(path.read_text("utf-8"), "site", parts.navigation("../../", links), "<h1")
    page = re.sub(
        r'<p class="verdict .*?</p>', lambda _: parts.headline(headline, answer), page, count=1, flags=re.DOTALL
    )
    known = [issue for issue in issues if not issue.fixed or issue.is_news(date)]
    marks = [
        (f"{issue.state(date)} · {slug(issue.id)}", [row_name(row.key) for row in issue.open_rows])
        for issue in known
        if not issue.is_news(date)
    ]
    findings = parts.findings_of_night(table_html(_findings(known, date, "../../"), "open"), marks)
    page = _with_part(page, "findings", findings, '<nav class="contents"|<h2|</main>')
    write_all(path.parent, {PAGE: page})
    _leave_out_folders(path.with_suffix(".ipynb"))


def finish_history(site: Path, job: str) -> None:
    path = site / "history" / job / PAGE
    if path.is_file():
        navigation = macros("site.html.j2").navigation("../../", {})
        write_all(path.parent, {PAGE: _with_part(path.read_text("utf-8"), "site", navigation, "<h1")})
        _leave_out_folders(path.with_suffix(".ipynb"))


def _leave_out_folders(path: Path) -> None:
    """An executed notebook names the store in its parameters, and a warning names the file that raised it."""
    notebook = read_json(path)
    if notebook.get("metadata", {}).pop("papermill", None) is None:
        return
    for cell in notebook["cells"]:
        if "injected-parameters" in cell["metadata"].get("tags", []):
            cell["source"] = without_folders("".join(cell["source"]))
        for output in cell.get("outputs", []):
            if "text" in output:
                output["text"] = without_folders("".join(output["text"]))
    write_all(path.parent, {path.name: json.dumps(notebook, indent=1, ensure_ascii=False) + "\n"})


def refresh(site: Path, issues: list[Issue], today: str = "", evidence: dict[str, Evidence] | None = None) -> Path:
    """Write the index, and each finding's state. One with `evidence` gets that anew. Returns the index's path."""
    nights, parts = read_nights(site), macros("site.html.j2")
    today = max([today, *nights.date])
    histories = {
        job: f"history/{job}/{PAGE}" for job in nights.job.unique() if (site / "history" / job / PAGE).is_file()
    }
    reports = nights[nights.report != ""]
    files = {}
    for issue in issues:
        name, title = finding_page(issue), f"Finding {slug(issue.id)}"
        if evidence and issue.id in evidence:
            page = page_of(title, f"<h1>{title}</h1>{evidence[issue.id].html()}")
        elif (site / name).is_file():
            page = (site / name).read_text("utf-8")
        else:
            page = page_of(title, f"<h1>{title}</h1>")
        told = reports[(reports.job == issue.job) & reports.date.isin([issue.since, issue.worse])]
        links = {f"Report of {night.date}": night.report for night in told[::-1].itertuples()}
        links |= {f"History of {issue.job}": histories[issue.job]} if issue.job in histories else {}
        page = _with_part(page, "site", parts.navigation("../", links), "<h1")
        files[name] = _with_part(
            page, "state", parts.state(issue, issue.state(today)), '<nav class="contents"|<h2|</main>'
        )
    later = reports.groupby("job").report.shift(fill_value=INDEX)
    for report, next_report in zip(reports.report, later, strict=True):  # so that no old report need change
        files[report.replace(PAGE, "next.html")] = parts.redirection(f"../../{next_report}")
    files[INDEX] = _index(nights, issues, today, histories)
    write_all(site, files)
    return site / INDEX


def _findings(issues: list[Issue], today: str, root: str = "") -> pd.DataFrame:
    lines = []
    newest_first = issues[::-1]
    for issue in sorted(newest_first, key=lambda issue: list(_SIGNS).index(issue.state(today))):
        state = issue.state(today)
        link = issue.link if issue.accepted and issue.link.startswith(("https://", "http://")) else ""
        lines.append(
            [issue.id, root + finding_page(issue), signed(_SIGNS[state], state), without_folders(issue.text), issue.job]
            + [issue.since, f"fixed on {issue.fixed}" if issue.fixed else ""]
            + [without_folders(issue.why) if issue.accepted else "", link]
        )
    identity = {"id": "ID", "id_link": None, "id_note": None, "finding": "Finding", "job": "Job"}
    return table(lines, **identity, since="Since", since_note=None, why="Accepted because", why_link=None)


def _index(nights: pd.DataFrame, issues: list[Issue], today: str, histories: dict[str, str]) -> str:
    is_open = {issue.id: not (issue.fixed or issue.accepted) for issue in issues}
    answer = "not_worse" if (nights.answer[nights.date == today] == "not_worse").all() else "cannot_tell"
    lines = nights.assign(headline=nights.headline.map(without_folders))[["date", "report", "job", "headline"]]
    sections = {
        "Open findings": _findings([issue for issue in issues if is_open[issue.id]], today),
        "Reports": table(lines.to_numpy(), night="Night", night_link=None, job="Job", headline="Verdict"),
        "Accepted and fixed": _findings([issue for issue in issues if not is_open[issue.id]], today),
    }
    title = "PyTorch performance, night by night"
    body = macros("site.html.j2").index(
        title=title,
        today=today,
        states=[issue.state(today) for issue in issues],
        answer="worse" if any(is_open.values()) else answer,
        histories=histories,
        sections={heading: table_html(frame, slug(heading)) for heading, frame in sections.items()},
    )
    return page_of(title, str(body))


def night_issue(issues: list[Issue], evidence: dict[str, Evidence], today: str, site_url: str) -> str:
    """Each new finding has what any other issue of perfkit's has."""
    parts, news = macros("night_issue.md.j2"), [issue for issue in issues if issue.is_news(today)]
    addresses = {issue.id: f"{site_url}/{finding_page(issue)}" if site_url else "" for issue in issues}
    in_full = []
    for issue in news[:MOST_IN_FULL]:
        report = f"{site_url}/{today}/{issue.job}/{PAGE}" if site_url and issue.id in evidence else ""
        sections = [Section("", parts.finding(issue, addresses[issue.id], report))]
        sections += evidence[issue.id].sections() if issue.id in evidence else []
        in_full.append(issue_of(sections, int(SHARE_IN_FULL * LIMIT / min(len(news), MOST_IN_FULL)), level=4))
    others = {
        "More new findings": news[MOST_IN_FULL:],
        "Fixed tonight": [issue for issue in issues if issue.fixed == today and issue not in news],
        "Ongoing": [issue for issue in issues if issue.state(today) == "ongoing"],
    }
    lists = [Section(title, parts.lines(own, addresses)) for title, own in others.items()]
    return str(parts.whole(len(news), today, in_full, issue_of(lists, int((0.95 - SHARE_IN_FULL) * LIMIT)))).lstrip()
