"""The cells of a notebook that show neither a table nor a plot, where those depend on a feature."""

from __future__ import annotations

import pandas as pd

from perfkit import api
from perfkit.arguments import Assignments, Location
from perfkit.case import KEY
from perfkit.comparison.comparing import Comparison
from perfkit.comparison.side_by_side import SideBySide
from perfkit.nights.ledger import finding_page
from perfkit.nights.ledger_file import issues_in
from perfkit.notebook.choosing import EXAMPLE_HISTORY, SYNTHETIC
from perfkit.records import Run
from perfkit.reporting import pieces
from perfkit.store import Store
from perfkit.trends import change_list
from perfkit.trends.history import History


def verdict(result: Comparison | SideBySide | History) -> pieces.Piece:
    """The answer in a sentence, what qualifies it, and the findings."""
    if isinstance(result, History):
        is_example = result.headers[0].name.startswith(EXAMPLE_HISTORY.stem)
        return change_list.verdict(result, [SYNTHETIC] if is_example else [])
    return pieces.verdict(result)


def findings(history: History, ledger: Location) -> pd.DataFrame | None:
    """The rows of the ledger's findings for the history's job, each with its page as the site's history reaches it."""
    if ledger is None:
        return None
    lines = [
        [*row.key.case, *row.key[1:], row.since, issue.kind, issue.id, f"../../{finding_page(issue)}"]
        for issue in issues_in(ledger)
        for row in issue.rows
        if history.headers[-1].details.job in ("", issue.job)
    ]
    return pd.DataFrame(lines, columns=[*KEY, "since", "kind", "id", "link"])


def on_its_own(run: Run, only: Assignments = None) -> Comparison:
    """One run, as a comparison with no baseline."""
    return api.alone(run, Store(None), only)


def diffs(result: Comparison) -> pieces.Piece:
    """The generated code of an explanation, old against new, the costliest kernel first."""
    return pieces.diffs(result.diagnosis.diffs() if result.diagnosis else [])


def traces(result: Comparison) -> dict[str, str]:
    """What an explanation keeps for other tools to read: each side's traces, and a script."""
    files: dict[str, str] = {}
    for side, run in (("baseline", result.baseline), ("target", result.target)):
        files |= {f"{side}.{name}": run.files[name] for name in ("trace.json", "torch_trace.log") if name in run.files}
    return files | scripts(result)


def scripts(result: Comparison) -> dict[str, str]:
    """The source of each reproducer, by the name of its file."""
    kept = {name: text for name, text in result.target.files.items() if name.endswith(".py")}
    return {one.file: one.source for one in result.reproducers} | kept
