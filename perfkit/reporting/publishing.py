"""Write a report's folder: the executed notebook, its page, the issue text and the rows."""

from __future__ import annotations

import html
import os
import re
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from perfkit.case import EAGER
from perfkit.comparison.comparing import Comparison
from perfkit.comparison.side_by_side import SideBySide
from perfkit.comparison.thresholds import GivenThresholds
from perfkit.disk import locked, write_all
from perfkit.errors import PerfkitError
from perfkit.locations import in_root
from perfkit.records import Run
from perfkit.reporting import handover, several_runs, writers
from perfkit.reporting.issue import issue_text
from perfkit.reporting.parameters import own_values
from perfkit.store import Store
from perfkit.units import listed

Folder = str | os.PathLike[str] | None
PAGE = "report.html"
LONGEST_NAME = 120  # of the folder of a narrowed report

# An upstream format -> the notebook that suits it. For a run of any other kind, its content decides.
NOTEBOOK_FOR = {"torchbench": "backends", "blade": "backends", "optim": "optimizers"}


@dataclass(frozen=True)
class Report:
    """A written report. It can be used as the path of its page."""

    path: Path  # report.html; report.ipynb, issue.md and comparison.csv are beside it
    comparison: Any  # a Comparison, or the SideBySide of three or more runs

    def __fspath__(self) -> str:
        return str(self.path)

    def _repr_html_(self) -> str:
        return f"{self.comparison._repr_html_()}<p>{links_to(self.path)}</p>"


class Contents(NamedTuple):
    """What a report has besides its notebook."""

    title: str
    files: dict[str, str]


def links_to(page: Path) -> str:
    """HTML for JupyterLab, which follows a link from the notebook's folder."""
    folder = Path(os.path.relpath(page.parent))
    links = [f'<a href="{quote(str(folder / name))}">{name}</a>' for name in (PAGE, "issue.md")]
    return f"Written to <code>{html.escape(str(page.parent.resolve()))}</code>: {' · '.join(links)}"


def publish(
    result: Comparison | SideBySide,
    store: Store,
    folder: Path,
    notebook: Folder = None,
    named: Sequence[Any] = (),
    with_issue: bool = True,
    own_parameters: Any = None,
) -> Report:
    """`named` is how the user named the runs. If it is shorter than they are, it is of the last ones."""

    def contents(shown: Comparison | SideBySide) -> Contents:
        _require_same_runs(result, shown, notebook)
        title, files = _contents(shown)
        return Contents(title, {name: text for name, text in files.items() if with_issue or name != "issue.md"})

    with tempfile.TemporaryDirectory(prefix="perfkit-") as scratch:
        parameters = _parameters(result, named, store, Path(scratch))
        shown = write_page(folder, str(notebook or _suited(result)), result, parameters, contents, own_parameters)
    return Report(folder / PAGE, shown)


def write_page(
    folder: Path,
    notebook: str,
    subject: Any,
    parameters: dict[str, Any],
    contents: Callable[[Any], Contents],
    own_parameters: Any = None,
) -> Any:
    """Run the notebook, and write it, its page and the `contents` of what it showed. Returns what it showed.

    Every one of `parameters` is passed, even if it is None, so that no value saved in the notebook takes its place.
    """
    from perfkit.reporting import notebooks  # papermill is slow to import, and a comparison alone does not need it

    path = notebooks.find(notebook)
    outer = handover.received()
    running = outer.notebooks if outer else ()
    if path.resolve() in running:
        return subject  # a saved cell asks for the report that is being made
    loaded = notebooks.load(path)
    own = own_values(own_parameters, loaded.declared)
    if taken := sorted(own.keys() & parameters.keys()):
        how = "as an argument" if taken[0] in ("baseline", "target", "runs") else f"with --{taken[0].replace('_', '-')}"
        raise PerfkitError(f"The report sets {taken[0]} itself, so that all its files agree. Give it {how}.")
    if "runs" in parameters and "runs" not in loaded.declared:
        raise PerfkitError(f"{path} has no parameter `runs`, so it cannot show several. Start from runs.ipynb.")

    sent = handover.Handover(subject, parameters, (*running, path.resolve()))
    with tempfile.TemporaryDirectory(prefix="perfkit-") as scratch, ThreadPoolExecutor(1) as background:
        background.submit(notebooks.plain_page, "", "")  # loads the exporter while the kernel starts
        executed = notebooks.execute(loaded, parameters | own, sent.send(Path(scratch)))
        shown = sent.shown(Path(scratch))
        if cell := sent.contradicting_cell(Path(scratch)):
            raise PerfkitError(
                f"In {path}, the cell `{cell}` changes `result` below its verdict, so the page would contradict "
                "itself. No report was written. Change it before notebook.verdict, use another name, or tag the cell "
                f"{notebooks.LAB_ONLY}."
            )
    title, files = contents(shown)
    files = files | {"report.ipynb": notebooks.to_json(executed), PAGE: notebooks.to_html(executed, title)}
    with locked(folder):  # or two writers could leave a mix of both their reports
        write_all(folder, files)
    return shown


def _require_same_runs(asked: Comparison | SideBySide, shown: Comparison | SideBySide, notebook: Folder) -> None:
    """Or the exit status, which follows the page, would clear runs that the page never looked at."""
    if shown is asked or [run.fingerprint() for run in _runs(asked)] == [run.fingerprint() for run in _runs(shown)]:
        return
    wanted, found = (listed(run.name for run in _runs(result)) for result in (asked, shown))
    raise PerfkitError(
        f"This report is of {wanted}, but the notebook {notebook} shows {found}. No report was written. Choose a "
        "notebook that compares the runs of its parameters; --notebook overview takes one run."
    )


def _runs(result: Comparison | SideBySide) -> list[Run]:
    if isinstance(result, SideBySide):
        return result.runs
    return [result.baseline, result.target] if result.has_baseline else [result.target]


def trace_files(result: Comparison) -> dict[str, str]:
    """What an explanation keeps for other tools to read: each side's traces, and a script."""
    files = {}
    for name in ("trace.json", "torch_trace.log"):
        for side, run in (("baseline", result.baseline), ("target", result.target)):
            if name in run.files:
                files[f"{side}.{name}"] = run.files[name]
    if "repro.py" in result.target.files:
        files["repro.py"] = result.target.files["repro.py"]
    return files


def _contents(result: Comparison | SideBySide) -> Contents:
    if isinstance(result, SideBySide):
        files = {"comparison.csv": writers.as_csv(result), "issue.md": several_runs.issue_text(result)}
        return Contents(f"{len(result.runs)} runs against {result.names[0]}", files)
    files = {"comparison.csv": writers.as_csv(result), "issue.md": issue_text(result)} | trace_files(result)
    against = f" against {result.baseline_title}" if result.has_baseline else ""
    return Contents(result.target_title + against, files)


def shows_one_run(notebook: Folder) -> bool:
    """Whether it is the overview notebook, or a copy of it."""
    from perfkit.reporting import notebooks

    cells = notebooks.load(notebooks.find(str(notebook))).notebook.cells if notebook else []
    return any("load_run(" in cell.source for cell in cells)


def _suited(result: Comparison | SideBySide) -> str:
    if isinstance(result, SideBySide):
        return "runs"
    if not result.has_baseline:
        return "overview"
    new = result.target
    if new.baseline is result.baseline and (new.details.explains or new.details.search):
        return "investigate"
    if new.kind in NOTEBOOK_FOR:
        return NOTEBOOK_FOR[new.kind]
    if set(new.samples["mode"].unique()) == {"optimizer"}:
        return "optimizers"
    compiled = set(new.samples["backend"].unique()) - {EAGER, ""}
    return "backends" if len(compiled) > 1 or compiled == {"jit"} else "regression"


def _parameters(result: Comparison | SideBySide, named: Sequence[Any], store: Store, scratch: Path) -> dict[str, Any]:
    """The parameters by which a notebook comes to the same result."""
    if isinstance(result, SideBySide):
        first, runs = result.comparisons[0], result.runs
    elif result.has_baseline and result.target.baseline is not result.baseline:
        first, runs = result, [result.baseline, result.target]
    else:
        first, runs = result, [result.target]
    given = [*[None] * len(runs), *named][-len(runs) :]
    references = [_reference(run, given[place], store, scratch / str(place)) for place, run in enumerate(runs)]

    found: dict[str, Any] = {"store": str(store.path), "only": first.only.globs or None}
    found |= dict.fromkeys([*GivenThresholds._fields, "baseline_backend", "target_backend"]) | first.given.as_options()
    if isinstance(result, SideBySide):
        return found | {"runs": references}
    return found | {"baseline": references[0] if len(runs) == 2 else None, "target": references[-1]}


def _reference(run: Run, given: Any, store: Store, scratch: Path) -> str:
    """How a notebook finds the same run: by its name in the store, by its path, or else as a copy."""
    entry = store.find(run.name)
    if entry and run.created and entry.header.created == run.created:
        return run.name
    if run.details.nights > 1:
        return f"rolling:{run.details.nights}"
    if isinstance(given, (str, os.PathLike)) and not store.find(str(given)):
        return str(given)
    kept = Store(scratch)
    kept.save(replace(run, name=kept.free_name(run.name or "run")))
    return str(kept.entries[0].folder)


def report_folder(out: Folder, name: str) -> Path:
    """`out`, or else a folder for `name` in the workspace's reports/."""
    folder = (
        Path(out).expanduser() if out else in_root("reports", re.sub(r"[^\w.+-]+", "-", name).strip(".-") or "report")
    )
    if folder.exists() and not folder.is_dir():
        raise PerfkitError(f"{folder} is a file. --out takes a folder.")
    return folder


def name_of(result: Comparison | SideBySide) -> str:
    """The name of its folder. A narrowed report, or one of several runs, does not replace a run's own."""
    if isinstance(result, SideBySide):
        return f"{name_of(result.comparisons[-1])}-of-{len(result.runs)}"
    return f"{result.target.name}-{result.only}"[:LONGEST_NAME] if result.only else result.target.name
