"""The comparison as the body of a GitHub issue, which always fits."""

from __future__ import annotations

from typing import NamedTuple

from perfkit.comparison.results import Comparison
from perfkit.reporting import tables
from perfkit.reporting.markup import Table, fenced, to_markdown, unlinked
from perfkit.units import count

LIMIT = 65_536  # characters; counted here in UTF-8 bytes, which is never fewer
LONGEST_SENTENCE = 700
MOST_SENTENCES = 30
LONGEST_ROW = 2000
_OVERHEAD = 400  # bytes for a section's title, markup and the line that says what was left out


class _Section(NamedTuple):
    title: str
    head: list[str]
    rows: list[str]  # the worst first
    share: float  # of the room that is left, the most that it may take if the sections after it need some
    folded: bool = False
    language: str = "sh"  # of its rows, if it has no head


def _size(lines: list[str]) -> int:
    return sum(len(line.encode()) + 1 for line in lines)


def _section(title: str, table: Table, share: float, folded: bool = False) -> list[_Section]:
    lines = table.markdown_lines()
    return [_Section(title, lines[:2], lines[2:], share, folded)] if table else []


def sentence(text: str) -> str:
    if len(text) > LONGEST_SENTENCE:
        text = text[:LONGEST_SENTENCE] + "…"
    return to_markdown(text)


def _sentences(texts: list[str], prefix: str) -> list[str]:
    lines = [prefix + sentence(text) for text in texts]
    kept = fitting(lines[:MOST_SENTENCES], LIMIT // 6)
    if left_out := len(lines) - len(kept):
        kept.append(f"{prefix}And {left_out} more; see the HTML report.")
    return kept


def _opening(result: Comparison) -> list[list[str]]:
    """The paragraphs above the tables, each as its lines."""
    findings = []
    if result.findings:
        findings = ["### Findings", "", *_sentences([finding.text for finding in result.findings], "1. ")]
    return [
        _sentences([result.headline()], "## "),
        _sentences([f"Target: {result.target.name}."], ""),
        _sentences([notice.text for notice in result.warnings], "> - "),
        findings,
    ]


def _sections(result: Comparison) -> list[_Section]:
    sections = [s for table in tables.moved(result, "regression") for s in _section("Regressions", table, 0.6)]
    for title, table in tables.of_supplements(result).items():
        sections += _section(title, table, 0.3, folded=len(table.rows) > 15)
    for name, lines in filter(None, (supplement.code_diff() for supplement in result.supplements)):
        sections.append(_Section(f"Generated code: {unlinked(name[:200])}", [], lines, 0.3, True, "diff"))
    sections += _section("Failures and coverage", tables.failures(result, tables.failing(result)), 0.5)
    sections += _section("SW info", tables.software(result), 0.5, folded=True)
    if commands := [command for own in result.commands().values() for command in own]:
        sections.append(_Section("Repro, explain, bisect", [], commands, 0.5, folded=len(commands) > 9))
    sections += _section("Pass rate and geomean speedup", tables.summary(result), 0.5)
    for title, verdicts in (("Not settled", ("inconclusive", "incomparable")), ("Improvements", ("improvement",))):
        sections += [s for table in tables.moved(result, *verdicts) for s in _section(title, table, 0.5, folded=True)]
    return sections


def issue_text(result: Comparison) -> str:
    parts = _opening(result)
    sections = _sections(result)
    room = LIMIT - sum(_size(part) + 1 for part in parts) - sum(_OVERHEAD + _size(s.head) for s in sections)
    for index, section in enumerate(sections):
        later = sum(_size(other.rows) for other in sections[index + 1 :])
        kept = fitting(section.rows, max(room - later, int(room * section.share)))
        repeated = index > 0 and sections[index - 1].title == section.title and not section.folded
        parts.append(_written(section, kept, titled=not repeated))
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


def _written(section: _Section, kept: list[str], titled: bool) -> list[str]:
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
