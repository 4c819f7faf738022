"""The comparison as the body of a GitHub issue, on which a stranger can act. It always fits."""

from __future__ import annotations

from typing import NamedTuple

import pandas as pd

from perfkit.case import EAGER, Namer
from perfkit.comparison import frames
from perfkit.comparison.comparing import Comparison
from perfkit.comparison.headline import SETTLE
from perfkit.privacy import without_folders
from perfkit.reporting import circumstances, tables
from perfkit.reporting.circumstances import Fact
from perfkit.reporting.markup import fenced, markdown_link, to_markdown, unlinked
from perfkit.reporting.text_tables import markdown_lines
from perfkit.units import count

LIMIT = 65_536  # characters; counted here in UTF-8 bytes, which is never fewer
LONGEST_SENTENCE = 700
MOST_SENTENCES = 30
LONGEST_ROW = 2000
ROWS_OF_A_FINDING = 20  # in one table, so that the issue grows with the findings and not with the suite
MOST_ROWS = 40  # of a table that is not divided into findings
MOST_SOURCE_LINES = 4
RATIOS_KEY = "Below 1 is worse in all four ratios."
_OVERHEAD = 400  # bytes for a section's title, markup and the line that says what was left out


class Section(NamedTuple):
    title: str
    head: list[str]  # always shown
    rows: list[str]  # the worst first
    share: float = 0.5  # of the room that is left, the most that it may take if the sections after it need some
    folded: bool = False
    language: str = ""  # of its rows, if they are code
    more: int = 0  # rows that are left out whatever room there is
    level: int = 3  # of its heading


def _size(lines: list[str]) -> int:
    return sum(len(line.encode()) + 1 for line in lines)


def table_section(
    title: str, table: pd.DataFrame, name: Namer | None, share: float = 0.5, folded: bool = False, intro: str = ""
) -> list[Section]:
    """No section if the table is empty."""
    lines = markdown_lines(table, name)
    head = [intro, "", *lines[:2]] if intro else lines[:2]
    return [Section(title, head, lines[2:], share, folded)] if lines else []


def sentence(text: str) -> str:
    text = without_folders(text)
    if len(text) > LONGEST_SENTENCE:
        text = text[:LONGEST_SENTENCE] + "…"
    return to_markdown(text)


def sentences(texts: list[str], prefix: str) -> list[str]:
    lines = [prefix + sentence(text) for text in texts]
    kept = fitting(lines[:MOST_SENTENCES], LIMIT // 6)
    if left_out := len(lines) - len(kept):
        kept.append(f"{prefix}And {left_out} more; see the HTML report.")
    return kept


def issue_text(result: Comparison) -> str:
    headline = result.headline().partition(SETTLE)[0].strip()  # that command needs the runs, which a reader lacks
    findings = result.findings.text[result.findings.kind != "unchanged"].tolist()
    opening = [
        sentences([headline], "## "),
        sentences(findings if result.has_baseline else [], "- "),
        sentences([notice.text for notice in result.warnings], "> - "),
    ]
    sections = [*circumstance_sections(result), *_news(result), *repro_sections(result)]
    return fitted(opening, sections + _appendix(result))


def circumstance_sections(result: Comparison, headings: tuple[str, str] = ("Baseline", "Target")) -> list[Section]:
    builds = circumstances.builds(result.baseline, result.target, headings)
    links = circumstances.links(result.baseline, result.target) + circumstances.narrower_range(result)
    sections = table_section("Builds", builds, None) + fact_section("Builds", links)
    return sections + fact_section("Machine and configuration", circumstances.conditions(result))


def fact_section(title: str, facts: list[Fact]) -> list[Section]:
    bullets = [f"- {sentence(fact.label)}: {markdown_link(fact.text[:LONGEST_SENTENCE], fact.link)}" for fact in facts]
    return [Section(title, [], bullets)] if facts else []


def _news(result: Comparison) -> list[Section]:
    if not result.has_baseline:
        return _capped("Results", result.measured(), result) + failure_sections(result)
    failures = failure_sections(result) if _failures_are_news(result) else []
    sections = row_sections("Regressions", result, frames.moved(result.frame, "regression"))
    for title, table in tables.of_supplements(result).items():
        sections += _capped(title, table, result)
    if result.answer == "cannot_tell":
        sections += row_sections("Not settled", result, frames.moved(result.frame, "inconclusive", "incomparable"))
    if not result.regressed:
        timed = frames.timed(result.frame).sort_values("harm", ascending=False, kind="stable")
        compiled = timed[(timed.backend != EAGER) & (timed.unit == "s")]
        sections += _latency_section("Latencies, the worst first", result, compiled if len(compiled) else timed)
    return failures + sections


def _failures_are_news(result: Comparison) -> bool:
    """Whether the answer rests on what failed or went missing."""
    rows = result.frame
    if result.answer == "cannot_tell":
        return bool((rows.doubt == "missing").any())
    return result.outage or bool((rows.verdict == "broke").any())


def _appendix(result: Comparison) -> list[Section]:
    """What few readers need, folded."""
    sections = []
    for kernel, lines in filter(None, (supplement.code_diff() for supplement in result.supplements)):
        sections.append(Section(f"Generated code: {unlinked(kernel[:200])}", [], lines, 0.3, language="diff"))
    if result.has_baseline and not _failures_are_news(result):
        sections += failure_sections(result)
    if result.answer != "cannot_tell":
        sections += row_sections("Not settled", result, frames.moved(result.frame, "inconclusive", "incomparable"))
    sections += row_sections("Improvements", result, frames.moved(result.frame, "improvement"))
    sections += _capped("Pass rate and geomean speedup", tables.summary(result), result)
    sections += table_section("SW info", result.software(), result.name)
    return [section._replace(folded=True) for section in sections]


def _capped(title: str, table: pd.DataFrame, result: Comparison) -> list[Section]:
    shown = table_section(title, table.head(MOST_ROWS), result.name)
    return [section._replace(more=max(len(table) - MOST_ROWS, 0)) for section in shown]


def row_sections(title: str, result: Comparison, rows: pd.DataFrame) -> list[Section]:
    """Latencies that moved, with their four ratios, and then the other rows."""
    if rows.empty:
        return []
    is_latency = frames.is_moved_latency(rows)
    others = rows[~is_latency]
    kept = _first_of_each_finding(result, others)
    of_others = table_section(title, _without_repeats(frames.details(kept)), result.name, 0.6)
    of_others = [section._replace(more=len(others) - len(kept)) for section in of_others]
    return _latency_section(title, result, rows[is_latency]) + of_others


def _latency_section(title: str, result: Comparison, rows: pd.DataFrame) -> list[Section]:
    if rows.empty:
        return []
    kept = _first_of_each_finding(result, rows)
    table = _without_repeats(tables.latencies(result, kept))
    intro = "Change is in latency: positive means slower."
    if table["inductor_ratio"].notna().any():
        intro += f" {RATIOS_KEY}"
    return [
        one._replace(more=len(rows) - len(kept)) for one in table_section(title, table, result.name, 0.6, intro=intro)
    ]


def _first_of_each_finding(result: Comparison, rows: pd.DataFrame) -> pd.DataFrame:
    finding = result.finding_of_rows.loc[rows.index]
    return rows[finding.groupby(finding).cumcount() < ROWS_OF_A_FINDING]


def _without_repeats(table: pd.DataFrame) -> pd.DataFrame:
    """A phone shows few columns, so one that only repeats its section's title and the findings goes."""
    table.attrs.setdefault("looks", {})  # it stays one of perfkit's tables
    verdicts = table[["verdict", "evidence"]].drop_duplicates()
    if len(verdicts) == 1 and verdicts["verdict"].iloc[0] in ("regression", "improvement"):
        return table.drop(columns=["verdict", "evidence"])
    return table


def failure_sections(result: Comparison) -> list[Section]:
    """Many failures are grouped by their cause."""
    failures = result.failures()
    if len(failures) > ROWS_OF_A_FINDING:
        failures = tables.grouped_failures(failures)
    return _capped("Failures and missing results", failures, result)


def repro_sections(result: Comparison) -> list[Section]:
    """One script, for the worst row that perfkit can measure, and the source's own commands."""
    head = [sentence(text) for one in result.supplements if (text := one.why_no_commands())]
    sections = script_section(result.commands(most=1), head) or [Section("How to reproduce", head, [])]
    if own := result.target.details.source_text.repro_lines[:MOST_SOURCE_LINES]:
        sections.append(Section("How to reproduce", ["The source's own commands:", ""], own, language="text"))
    return [section for section in sections if section.head]


def script_section(by_row: dict[str, list[str]], head: list[str] | None = None) -> list[Section]:
    """Of the first row alone."""
    for name, lines in by_row.items():
        intro = " ".join([*(head or []), f"For {sentence(name)}:"])
        return [Section("How to reproduce", [intro, ""], lines, 1.0, language="sh")]
    return []


def fitted(opening: list[list[str]], sections: list[Section], limit: int = LIMIT) -> str:
    """The opening's paragraphs, and as much of each section as fits."""
    parts = list(opening)
    room = limit - sum(_size(part) + 1 for part in parts) - sum(_OVERHEAD + _size(s.head) for s in sections)
    for index, own in enumerate(sections):
        later = sum(_size(other.rows) for other in sections[index + 1 :])
        kept = fitting(own.rows, max(room - later, int(room * own.share)))
        repeated = index > 0 and sections[index - 1].title == own.title and not own.folded
        parts.append(_written(own, kept, titled=not repeated))
        room -= _size(kept)
    return "\n\n".join("\n".join(part) for part in parts if part) + "\n"


def fitting(lines: list[str], room: int) -> list[str]:
    kept = []
    for line in (line for line in lines if len(line) <= LONGEST_ROW or line.startswith(("#", ">", "- "))):
        room -= _size([line])
        if room < 0:
            break
        kept.append(line)
    return kept


def _written(section: Section, kept: list[str], titled: bool) -> list[str]:
    body = section.head + kept
    if section.language and kept:
        body = [*section.head, fenced("\n".join(kept).replace("`" * 20, ""), section.language)]
    if left_out := len(section.rows) - len(kept) + section.more:
        body += ["", f"_{count(left_out, 'more row')} left out; the HTML report has them all._"]
    if section.folded:
        return [f"<details><summary>{section.title}</summary>", "", *body, "", "</details>"]
    return [f"{'#' * section.level} {section.title}", "", *body] if titled else body
