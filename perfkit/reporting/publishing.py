"""Write a report's folder: the executed notebook, its page, the issue text and the rows."""

from __future__ import annotations

import html
import os
import re
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from perfkit.comparison.results import Comparison
from perfkit.disk import locked, write_all
from perfkit.errors import PerfkitError
from perfkit.records import Run
from perfkit.reporting import writers
from perfkit.reporting.issue import issue_text
from perfkit.store import Store

Folder = str | os.PathLike[str] | None

# A run's kind -> the notebook that suits it.
NOTEBOOK_FOR = {
    "inductor": "regression",
    "plain": "regression",
    "torchbench": "backends",
    "blade": "backends",
    "optim": "optimizers",
}


@dataclass(frozen=True)
class Report:
    """A written report. It can be used as the path of its page."""

    path: Path  # report.html; report.ipynb, issue.md and comparison.csv are beside it
    comparison: Comparison

    def __fspath__(self) -> str:
        return str(self.path)

    def _repr_html_(self) -> str:
        return f"{self.comparison._repr_html_()}<p>Written to <code>{html.escape(str(self.path))}</code></p>"


def publish(
    result: Comparison,
    store: Store,
    folder: Path,
    notebook: Folder = None,
    named: Mapping[str, Any] | None = None,
    with_issue: bool = True,
) -> Report:
    """`named` is how the user named the baseline and the target."""
    old, new = result.baseline, result.target
    files = {"comparison.csv": writers.as_csv(result)}
    if with_issue:
        files["issue.md"] = issue_text(result)
    for side, run in (("baseline", old), ("target", new)):
        if "trace.json" in run.files:
            files[f"{side}.trace.json"] = run.files["trace.json"]
    if not notebook:
        investigated = new.baseline is old and (new.details.explains or new.details.search)
        notebook = "investigate" if investigated else NOTEBOOK_FOR[new.kind]
    with tempfile.TemporaryDirectory(prefix="perfkit-") as scratch:
        parameters = _run_parameters(old, new, named or {}, store, Path(scratch)) | result.given.as_options()
        page = write_page(folder, str(notebook), parameters, f"{new.name} against {old.name}", files)
    return Report(page, result)


def write_page(folder: Path, notebook: str, parameters: dict[str, Any], title: str, files: dict[str, str]) -> Path:
    """Run the notebook, write it and its page with `files` beside them, and return the page's path."""
    from perfkit.reporting import notebooks  # papermill is slow to import, and a comparison alone does not need it

    executed = notebooks.execute(notebooks.find(notebook), parameters)
    files = files | {"report.ipynb": notebooks.to_json(executed), "report.html": notebooks.to_html(executed, title)}
    with locked(folder):  # or two writers could leave a mix of both their reports
        write_all(folder, files)
    return folder / "report.html"


def _run_parameters(old: Run, new: Run, named: Mapping[str, Any], store: Store, scratch: Path) -> dict[str, Any]:
    """How the notebook finds the same two runs: by their names in the store, by their paths, or else as copies."""
    found: dict[str, Any] = {"store": str(store.path), "baseline": None}
    sides = {"target": new} if new.baseline is old else {"baseline": old, "target": new}
    for side, run in sides.items():
        given, entry = named.get(side), store.find(run.name)
        if entry and run.created and entry.header.created == run.created:
            found[side] = run.name
        elif run.details.nights > 1:
            found[side] = f"rolling:{run.details.nights}"
        elif isinstance(given, (str, os.PathLike)) and not store.find(str(given)):
            found[side] = str(given)
        else:
            kept = Store(scratch / side)
            kept.save(replace(run, name=kept.free_name(run.name or side)))
            found[side] = str(kept.entries[0].folder)
    return found


def report_folder(out: Folder, name: str) -> Path:
    folder = Path(out).expanduser() if out else Path("reports", re.sub(r"[^\w.+-]+", "-", name).strip(".-") or "report")
    if folder.exists() and not folder.is_dir():
        raise PerfkitError(f"{folder} is a file. --out takes a folder.")
    return folder
