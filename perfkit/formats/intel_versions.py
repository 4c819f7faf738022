"""Intel's tables of package versions: `SW info` in a report, and version.csv or version.txt in a log folder."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from perfkit.details import Details
from perfkit.formats.common.sheets import Sheet
from perfkit.records import Run, find_date, table

_TARGET = ("nightly_commit", "target_commit", "main_commit", "master/main_commit")
_TEXT_LINE = re.compile(r"\s*([\w-]+)\s*:\s*(\S*)\s*")


def recognises(header: list[str]) -> bool:
    names = {name for name in header if name}
    in_report = bool(names & {"sw", "name"} and names & set(_TARGET))
    return in_report or names in ({"item", "commit"}, {"name", "branch", "commit"})


class Versions:
    """Collects what the tables say of the target and of the baseline."""

    def __init__(self) -> None:
        self.sides: dict[str, dict[str, Any]] = {side: {"software": {}, "commits": {}} for side in ("old", "new")}
        self.tables: list[list[list[str]]] = []  # as published, to be written back

    def add(self, side: str, package: str, text: str) -> None:
        package = {"pytorch": "torch"}.get(package.lower(), package.lower())
        if re.match(r"\d+\.\d+", text):
            self.sides[side]["software"].setdefault(package, text)
            text = text.partition("+")[2].removeprefix("git")
        if re.fullmatch(r"[0-9a-f]{6,40}", text, re.IGNORECASE):
            self.sides[side]["commits"].setdefault(package, text.lower())

    def read(self, sheet: Sheet) -> None:
        lines = []
        for line, record in sheet.records():
            package = record.get("sw") or record.get("name") or record.get("item", "")
            for column in _TARGET:
                self.add("new", package, record.get(column, ""))
            self.add("old", package, record.get("refer_commit", ""))
            self.add("old" if "item" in record else "new", package, record.get("commit", ""))
            lines.append(line.cells)
        if "branch" not in sheet.header or "sw" in sheet.header:
            published = [sheet.heading.cells, *lines]
            if published not in self.tables:
                self.tables.append(published)

    def facts(self, side: str) -> dict[str, Any]:
        return {**self.sides[side], "date": find_date(self.sides[side]["software"].get("torch", ""))}

    def as_run(self) -> Run:
        """A run with no samples, which is merged into the results beside it."""
        baseline = Run(table([]), **self.facts("old")) if any(self.sides["old"].values()) else None
        details = {"versions_only": True, "sw_tables": self.tables}
        return Run(table([]), kind="inductor", details=Details(details), baseline=baseline, **self.facts("new"))


def read(sheets: list[Sheet], path: Path) -> list[Run]:
    versions = Versions()
    for sheet in sheets:
        versions.read(sheet)
    return [versions.as_run()]


def read_text(text: str) -> Run | None:
    """version.txt, or None if `text` is something else."""
    lines = [_TEXT_LINE.fullmatch(line) for line in text[:5000].splitlines() if line.strip()]
    if not all(lines) or not any(line and line[1].lower() == "torch" for line in lines):
        return None
    versions = Versions()
    for line in filter(None, lines):
        versions.add("new", line[1], line[2])
    return versions.as_run()
