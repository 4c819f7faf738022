"""Intel's tables of package versions: `SW info` in a report, and version.csv or version.txt in a log folder."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from perfkit.details import Details
from perfkit.formats.common.sheets import Sheet, lines_of
from perfkit.records import Run, find_date, table

_TARGET = ("nightly_commit", "target_commit", "main_commit", "master/main_commit")
_TEXT_LINE = re.compile(r"\s*([\w-]+)\s*:\s*(\S*)\s*")


def recognises(headings: list[str]) -> bool:
    names = {name for name in headings if name and not name.startswith("unnamed")}
    in_report = bool(names & {"sw", "name"} and names & set(_TARGET))
    return in_report or names in ({"item", "commit"}, {"name", "branch", "commit"})


def facts(sheets: list[Sheet], side: str) -> dict[str, Any]:
    """What the tables say of the `old` or the `new` run."""
    versions: list[tuple[str, str]] = []
    for sheet in sheets:
        packages = sheet.text(next(name for name in ("sw", "name", "item") if name in sheet.headings))
        is_of_old = "item" in sheet.headings
        headings = [*_TARGET] if side == "new" else ["refer_commit"]
        for heading in headings + ["commit"] * (is_of_old == (side == "old")):
            versions += zip(packages, sheet.text(heading), strict=True) if heading in sheet.headings else ()
    return _facts(versions)


def _facts(versions: Iterable[tuple[str, str]]) -> dict[str, Any]:
    software: dict[str, str] = {}
    commits: dict[str, str] = {}
    for name, text in versions:
        package = name.lower().replace("pytorch", "torch")
        if re.match(r"\d+\.\d+", text):
            software.setdefault(package, text)
            text = text.partition("+")[2].removeprefix("git")
        if re.fullmatch(r"[0-9a-f]{6,40}", text, re.IGNORECASE):
            commits.setdefault(package, text.lower())
    return {"software": software, "commits": commits, "date": find_date(software.get("torch", ""))}


def as_published(sheets: list[Sheet]) -> list[list[list[str]]]:
    """The distinct tables, to be written back."""
    shown = (sheet for sheet in sheets if "branch" not in sheet.headings or "sw" in sheet.headings)
    tables = [[sheet.titles, *(line.cells for line in lines_of(sheet.cells, sheet.widths))] for sheet in shown]
    return list({str(rows): rows for rows in tables}.values())


def read(sheets: list[Sheet], path: Path) -> list[Run]:
    """A run with no samples, which is merged into the results beside it."""
    old = facts(sheets, "old")
    details = Details({"versions_only": True, "sw_tables": as_published(sheets)})
    baseline = Run(table([]), **old) if any(old.values()) else None
    return [Run(table([]), kind="inductor", details=details, baseline=baseline, **facts(sheets, "new"))]


def read_text(text: str) -> Run | None:
    """version.txt, or None if `text` is something else."""
    lines = [_TEXT_LINE.fullmatch(line) for line in text[:5000].splitlines() if line.strip()]
    versions = [(line[1], line[2]) for line in lines if line]
    if not all(lines) or not any(name.lower() == "torch" for name, _ in versions):
        return None
    return Run(table([]), kind="inductor", details=Details({"versions_only": True}), **_facts(versions))
