"""The verbs that write files for others: `report`, `history_report` and `export`."""

from __future__ import annotations

import hashlib
import html
import os
import re
import tempfile
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import nbformat

from perfkit.analyse.results import Comparison
from perfkit.disk import turn, write_all
from perfkit.errors import PerfkitError, choose
from perfkit.records import Run
from perfkit.render import changes
from perfkit.render import report as notebooks
from perfkit.render.exports import EXPORTS
from perfkit.render.formats import write
from perfkit.store import Store
from perfkit.verbs import selection, tracking
from perfkit.verbs.selection import RunLike, StoreLike

Folder = str | os.PathLike[str] | None


@dataclass(frozen=True)
class Report:
    """A written report. It can be used as the path of its page."""

    path: Path  # report.html; report.ipynb, issue.md and comparison.csv are beside it
    comparison: Comparison

    def __fspath__(self) -> str:
        return str(self.path)

    def _repr_html_(self) -> str:
        return f"{self.comparison._repr_html_()}<p>Written to <code>{html.escape(str(self.path))}</code></p>"


def report(
    baseline: RunLike,
    target: RunLike | None = None,
    *,
    notebook: str | os.PathLike[str] | None = None,
    out: Folder = None,
    store: StoreLike = None,
    **thresholds: float | str | None,
) -> Report:
    """Write report.html, report.ipynb, issue.md and comparison.csv. Runs and thresholds are as for `compare`."""
    if isinstance(baseline, Comparison) and target is None:
        names = ("threshold", "compile_threshold", "memory_threshold", "count_threshold")
        thresholds = {
            name: f"{100 * value:.12g}%" for name, value in zip(names, baseline.thresholds, strict=True)
        } | thresholds
    opened = Store(store)
    old, new = selection.pair(baseline, target, opened)
    given = {"baseline": baseline, "target": target} if target is not None else {"target": baseline}
    if target is None and new.baseline is not old and Path(notebook or "").stem != "history":
        given = {}  # one path may hold both runs, and only a history wants them all
    return publish(old, new, notebook, _folder(out, new.name), opened, thresholds, given)


def publish(
    old: Run,
    new: Run,
    notebook: Folder,
    folder: Path,
    store: Store,
    thresholds: Mapping[str, Any],
    given: Mapping[str, Any] | None = None,
    issue: bool = True,
) -> Report:
    """`given` is how the user named each side. The other files are made while the notebook runs."""

    def others() -> tuple[Comparison, dict[str, str]]:
        result = selection.compare(old, new, store=store.path, **thresholds)
        sides = {"baseline": old, "target": new}
        files = {
            f"{side}.trace.json": run.files["trace.json"] for side, run in sides.items() if "trace.json" in run.files
        }
        files |= {"comparison.csv": write(result, "csv")} | ({"issue.md": write(result, "markdown")} if issue else {})
        notebooks.exporter()
        return result, files

    investigated = new.baseline is old and {"explains", "search"} & set(new.details)
    path = notebooks.find(str(notebook or ("investigate" if investigated else notebooks.SUITED[new.kind])))
    with tempfile.TemporaryDirectory(prefix="perfkit-") as scratch, ThreadPoolExecutor(1) as pool:
        parameters = _parameters(old, new, given or {}, store, Path(scratch))
        meanwhile = pool.submit(others)
        try:
            executed = notebooks.execute(path, parameters | {k: v for k, v in thresholds.items() if v is not None})
        finally:
            result, files = meanwhile.result()  # bad input is told in its own words, not as a failed cell
    return Report(_with_page(folder, files, executed, f"{new.name} against {old.name}"), result)


def history_report(
    source: str | os.PathLike[str] | None = None,
    *,
    since: str | None = None,
    threshold: float | str | None = None,
    notebook: Folder = None,
    out: Folder = None,
    store: StoreLike = None,
    issue: bool = True,
) -> Path:
    """Write the page of `perfkit.history(source)`, with changes.csv and issue.md beside it, and return its path."""
    history = tracking.history(source, since=since, store=store, threshold=threshold)
    parameters = {"store": str(Store(store).path), "target": source and str(source), "threshold": threshold}
    executed = notebooks.execute(
        notebooks.find(str(notebook or "history")), parameters | {"since": history.since or None}
    )
    files = {"changes.csv": changes.write(history, "csv")}
    files |= {"issue.md": changes.write(history, "markdown")} if issue else {}
    return _with_page(_folder(out, "history"), files, executed, "Performance history")


def _with_page(folder: Path, files: dict[str, str], executed: Any, title: str) -> Path:
    files |= {"report.ipynb": nbformat.writes(executed), "report.html": notebooks.to_html(executed, title)}
    with turn(folder):  # or two writers could leave a mix of both their reports
        return write_all(folder, files)[-1]


def stamp(result: Comparison, notebook: Folder) -> str:
    """Equal for two comparisons whose reports would be the same."""
    return hashlib.sha256(f"{notebook}{write(result, 'json')}".encode()).hexdigest()[:16]


def _parameters(old: Run, new: Run, given: Mapping[str, Any], store: Store, scratch: Path) -> dict[str, Any]:
    """How the notebook finds the same two runs: by their names in the store, by their paths, or else as copies."""
    found: dict[str, Any] = {"store": str(store.path), "baseline": None}
    for side, run in [("baseline", old), ("target", new)][new.baseline is old :]:
        named, entry = given.get(side), store.find(run.name)
        if entry and run.created and entry.info["created"] == run.created:
            found[side] = run.name
        elif "nights" in run.details:
            found[side] = f"rolling:{run.details['nights']}"
        elif isinstance(named, (str, os.PathLike)) and not store.find(str(named)):
            found[side] = str(named)
        else:
            kept = Store(scratch / side)
            kept.save(replace(run, name=kept.free_name(run.name or side)))
            found[side] = str(kept.entries[0].folder)
    return found


def export(run: RunLike, format: str, *, out: Folder = None, store: StoreLike = None) -> list[Path]:
    """Write a run as `dynamo` CSV, `userbenchmark` JSON, database `v3` records or perfkit's own `csv`."""
    exporter = EXPORTS[choose("--format", format, EXPORTS)]
    loaded = selection.load(run, store=store)
    if not (files := exporter(loaded)):
        raise PerfkitError(f"{loaded.name} has nothing that the {format} format can hold. Try --format csv.")
    return write_all(_folder(out, f"{loaded.name}-{format}"), files)


def _folder(out: Folder, name: str) -> Path:
    folder = Path(out).expanduser() if out else Path("reports", re.sub(r"[^\w.+-]+", "-", name).strip(".-") or "report")
    if folder.exists() and not folder.is_dir():
        raise PerfkitError(f"{folder} is a file. --out takes a folder.")
    return folder
