"""The comparison as the body of a GitHub issue, which always fits."""

from __future__ import annotations

from typing import NamedTuple

import pandas as pd

from perfkit.case import Namer
from perfkit.comparison.results import Comparison
from perfkit.reporting import tables
from perfkit.reporting.markup import fenced, to_markdown, unlinked
from perfkit.reporting.text_tables import markdown_lines
from perfkit.units import count

LIMIT = 65_536  # characters; counted here in UTF-8 bytes, which is never fewer
LONGEST_SENTENCE = 700
MOST_SENTENCES = 30
LONGEST_ROW = 2000
_OVERHEAD = 400  # bytes for a section's title, markup and the line that says what was left out


class Section(NamedTuple):
    title: str
    head: list[str]
    rows: list[str]  # the worst first
    share: float  # of the room that is left, the most that it may take if the sections after it need some
    folded: bool = False
    language: str = "sh"  # of its rows, if it has no head


def _size(lines: list[str]) -> int:
    return sum(len(line.encode()) + 1 for line in lines)


def table_section(title: str, table: pd.DataFrame, name: Namer, share: float, folded: bool = False) -> list[Section]:
    """None if the table is empty."""
    lines = markdown_lines(table, name)
    return [Section(title, lines[:2], lines[2:], share, folded)] if lines else []


def commands_section(by_row: dict[str, list[str]]) -> list[Section]:
    commands = [command for own in by_row.values() for command in own]
    return [Section("Repro, explain, bisect", [], commands, 0.5, folded=len(commands) > 9)] if commands else []


def sentence(text: str) -> str:
    if len(text) > LONGEST_SENTENCE:
        text = text[:LONGEST_SENTENCE] + "…"
    return to_markdown(text)


def sentences(texts: list[str], prefix: str) -> list[str]:
    lines = [prefix + sentence(text) for text in texts]
    kept = fitting(lines[:MOST_SENTENCES], LIMIT // 6)
    if left_out := len(lines) - len(kept):
        kept.append(f"{prefix}And {left_out} more; see the HTML report.")
    return kept


def _opening(result: Comparison) -> list[list[str]]:
    """The paragraphs above the tables, each as its lines."""
    findings = []
    if result.findings:
        findings = ["### Findings", "", *sentences([finding.text for finding in result.findings], "1. ")]
    return [
        sentences([result.headline()], "## "),
        sentences([f"Target: {result.target.name}."], ""),
        sentences([notice.text for notice in result.warnings], "> - "),
        findings,
    ]


def _sections(result: Comparison) -> list[Section]:
    name = result.name
    sections = [] if result.has_baseline else table_section("Results", result.measured(), name, 0.6)
    for table in tables.moved(result, "regression"):
        sections += table_section("Regressions", table, name, 0.6)
    for title, table in tables.of_supplements(result).items():
        sections += table_section(title, table, name, 0.3, folded=len(table) > 15)
    for kernel, lines in filter(None, (supplement.code_diff() for supplement in result.supplements)):
        sections.append(Section(f"Generated code: {unlinked(kernel[:200])}", [], lines, 0.3, True, "diff"))
    sections += table_section("Failures and coverage", result.failures(), name, 0.5)
    sections += table_section("SW info", result.software(), name, 0.5, folded=True)
    sections += commands_section(result.commands())
    sections += table_section("Pass rate and geomean speedup", tables.summary(result), name, 0.5)
    for title, verdicts in (("Not settled", ("inconclusive", "incomparable")), ("Improvements", ("improvement",))):
        for table in tables.moved(result, *verdicts):
            sections += table_section(title, table, name, 0.5, folded=True)
    return sections


def issue_text(result: Comparison) -> str:
    return fitted(_opening(result), _sections(result))


def fitted(opening: list[list[str]], sections: list[Section]) -> str:
    """The opening's paragraphs, and as much of each section as fits."""
    parts = list(opening)
    room = LIMIT - sum(_size(part) + 1 for part in parts) - sum(_OVERHEAD + _size(s.head) for s in sections)
    for index, own in enumerate(sections):
        later = sum(_size(other.rows) for other in sections[index + 1 :])
        kept = fitting(own.rows, max(room - later, int(room * own.share)))
        repeated = index > 0 and sections[index - 1].title == own.title and not own.folded
        parts.append(_written(own, kept, titled=not repeated))
        room -= _size(kept)
    return "\n\n".join("\n".join(part) for part in parts if part) + "\n"


def fitting(lines: list[str], room: int) -> list[str]:
    kept = []
    for line in (line for line in lines if len(line) <= LONGEST_ROW or line.startswith(("#", ">", "1.", "- "))):
        room -= _size([line])
        if room < 0:
            break
        kept.append(line)
    return kept


def _written(section: Section, kept: list[str], titled: bool) -> list[str]:
    if not kept:
        body = []
    elif section.head:
        body = section.head + kept
    else:
        body = [fenced("\n".join(kept).replace("`" * 20, ""), section.language)]
    if left_out := len(section.rows) - len(kept):
        body += [
            "",
            f"_{count(left_out, 'more row')} left out to fit GitHub's size limit; the HTML report has them all._",
        ]
    if section.folded:
        return [f"<details><summary>{section.title} ({len(section.rows)})</summary>", "", *body, "", "</details>"]
    return [f"### {section.title}", "", *body] if titled else body
