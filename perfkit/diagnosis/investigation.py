"""The parts of an investigation's page that are neither tables nor plots, as HTML."""

from __future__ import annotations

import html
from pathlib import Path
from urllib.parse import quote

from perfkit.comparison.comparing import Comparison
from perfkit.reporting import pieces
from perfkit.reporting.markup import printable, to_html
from perfkit.reporting.publishing import trace_files
from perfkit.units import count

MOST_DIFFS = 12
MOST_DIFF_LINES = 300
SHORT_DIFF = 60  # lines; the first diff is shown unfolded if it has fewer


def diff(changes: list[str]) -> str:
    body = "".join(_diff_line(line) for line in changes[:MOST_DIFF_LINES])
    if len(changes) > MOST_DIFF_LINES:
        body += f"… and {len(changes) - MOST_DIFF_LINES} more lines"
    return f'<pre class="diff">{body}</pre>'


def _diff_line(line: str) -> str:
    text = html.escape(printable(line))
    if line.startswith("+"):
        return f"<ins>{text}</ins>"
    if line.startswith("-"):
        return f"<del>{text}</del>"
    return f"{text}\n"


def findings(result: Comparison) -> str:
    """An explanation's conclusion speaks for the rows, so only a culprit, a workaround and lesser causes follow."""
    if not result.diagnosis:
        return pieces.findings(result)
    found, diagnosis = result.findings, result.diagnosis
    answers = found.text[found.kind.isin(["culprit", "culprit_range"])].tolist()
    others = [cause.text for cause in diagnosis.causes if cause.text not in diagnosis.conclusion.text]
    workarounds = found.text[found.kind == "workaround"].tolist()
    return pieces.listing("ul", "besides", (f"<li>{to_html(text)}</li>" for text in answers + workarounds + others))


def diffs(result: Comparison) -> str:
    """The generated code, old against new, the costliest kernel first."""
    diagnosis = result.diagnosis
    if not (diagnosis and diagnosis.old_profile.code and diagnosis.new_profile.code):
        return ""
    found = list(diagnosis.diffs())
    shown = found
    if len(found) > MOST_DIFFS:
        shown = [*found[: MOST_DIFFS - 1], found[-1]]  # the last is of the code that calls the kernels
    parts = []
    for index, (name, lines) in enumerate(shown):
        changed = [line for line in lines if line.startswith(("+", "-"))]
        unfolded = index == 0 and len(lines) < SHORT_DIFF
        parts.append(pieces.fold(f"{name}: {count(len(changed), 'changed line')}", diff(lines), unfolded))
    if len(found) > len(shown):
        parts.append(pieces.quiet(f"{count(len(found) - len(shown), 'cheaper kernel')} changed too."))
    return "".join(parts) or pieces.quiet("The generated code is the same.")


def trace_links(result: Comparison, folder: Path) -> str:
    """`folder` holds the files, as it is reached from the page."""
    links = [f'<a href="{quote(str(folder / name))}" download="{name}">{name}</a>' for name in trace_files(result)]
    return f"<p>{' · '.join(links)}</p>" if links else ""
