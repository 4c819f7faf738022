"""The verbs that write files for others: `report`, `export` and `demo`."""

from __future__ import annotations

import html
import os
import re
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import nbformat

from perfkit import measuring, selection
from perfkit.analyse.results import Comparison
from perfkit.errors import PerfkitError, choose
from perfkit.render import report as notebooks
from perfkit.render.exports import EXPORTS
from perfkit.render.formats import write
from perfkit.selection import RunLike, StoreLike
from perfkit.store import Store

Folder = str | os.PathLike[str] | None

DEMO_WORKLOADS = ("micro/pointwise", "micro/mlp", "micro/attention")
DEMO_NOTE = (
    "This slowdown was planted: the target ran with Inductor's vectorisation off (cpp.simdlen=1). "
    "The measurements are real."
)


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
    result = selection.compare(baseline, target, store=store, **thresholds)
    path = notebooks.find(str(notebook or notebooks.SUITED[result.target.kind]))
    folder = _folder(out, result.target.name)
    with tempfile.TemporaryDirectory(prefix="perfkit-") as scratch:
        runs = _parameters(baseline, target, result, Store(store), Store(scratch))
        executed = notebooks.execute(
            path, runs | {name: value for name, value in thresholds.items() if value is not None}
        )
    files = {
        "report.ipynb": nbformat.writes(executed),
        "issue.md": write(result, "markdown"),
        "comparison.csv": write(result, "csv"),
        "report.html": notebooks.to_html(executed, f"{result.target.name} against {result.baseline.name}"),
    }
    return Report(_write_all(folder, files)[-1], result)


def _parameters(
    baseline: RunLike, target: RunLike | None, result: Comparison, store: Store, scratch: Store
) -> dict[str, Any]:
    """How the notebook finds the same two runs: by their names in the store, by their paths, or else as copies."""
    carried = result.target.baseline is result.baseline
    given = {"baseline": baseline, "target": target} if target is not None else {"baseline": None, "target": baseline}
    found: dict[str, Any] = {"store": str(store.path), "baseline": None}
    for side in ("target",) if carried else ("baseline", "target"):
        run = getattr(result, side)
        entry = store.find(run.name)
        if entry and entry.info["created"] == run.created:
            found[side] = run.name
        elif (
            isinstance(given[side], (str, os.PathLike))
            and (target is not None or carried)
            and not store.find(str(given[side]))
        ):
            found[side] = str(given[side])
        else:
            kept = Store(scratch.path / side)
            kept.save(replace(run, name=kept.free_name(run.name or side)))
            found[side] = str(kept.entries[0].folder)
    return found


def export(run: RunLike, format: str, *, out: Folder = None, store: StoreLike = None) -> list[Path]:
    """Write a run as `dynamo` CSV, `userbenchmark` JSON, database `v3` records or perfkit's own `csv`."""
    exporter = EXPORTS[choose("--format", format, EXPORTS)]
    loaded = selection.load(run, store=store)
    if not (files := exporter(loaded)):
        raise PerfkitError(f"{loaded.name} has nothing that the {format} format can hold. Try --format csv.")
    return _write_all(_folder(out, f"{loaded.name}-{format}"), files)


def demo(*, out: Folder = None, store: StoreLike = None, quiet: bool = False) -> Report:
    """Measure three workloads with and without a planted slowdown, store both sides, and report on them."""
    opened = Store(store)
    name = opened.free_name("demo")
    result = measuring.ab(
        DEMO_WORKLOADS, name=name, note=DEMO_NOTE, store=store, quiet=quiet,
        threads="single", target_options={"cpp.simdlen": 1}, compiles=3, processes=6, budget=40,
    )  # fmt: skip
    opened.save(replace(result.baseline, name=opened.free_name(f"{name}-baseline")))
    return report(name, out=out, store=store)


def _folder(out: Folder, name: str) -> Path:
    folder = Path(out).expanduser() if out else Path("reports", re.sub(r"[^\w.+-]+", "-", name).strip(".-") or "report")
    if folder.exists() and not folder.is_dir():
        raise PerfkitError(f"{folder} is a file. --out takes a folder.")
    return folder


def _write_all(folder: Path, files: Mapping[str, str]) -> list[Path]:
    """No file is put in place until all are whole."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".writing-", dir=folder) as staging:
        for index, text in enumerate(files.values()):
            Path(staging, str(index)).write_text(text, encoding="utf-8")
        for index, name in enumerate(files):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            Path(staging, str(index)).replace(folder / name)
    return [folder / name for name in files]
