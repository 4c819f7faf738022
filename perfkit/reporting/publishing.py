"""Write a report's folder: papermill runs a notebook, and the exporter makes the other files from its outputs."""

from __future__ import annotations

import html
import importlib
import os
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

from perfkit.arguments import Assignments
from perfkit.comparison.answer import CANNOT_TELL, worst_of
from perfkit.comparison.comparing import Comparison
from perfkit.comparison.side_by_side import SideBySide
from perfkit.comparison.thresholds import GivenThresholds
from perfkit.disk import locked, write_all
from perfkit.errors import PerfkitError
from perfkit.records import Run
from perfkit.reporting.parameters import own_values
from perfkit.store import Store

PAGE = "report.html"
_RUNNING = "PERFKIT_REPORTING"  # a variable of a report's kernel: the notebooks that are being run for a report


@dataclass(frozen=True)
class Report:
    """A written report. It can be used as the path of its page."""

    path: Path  # report.html; report.ipynb, issue.md and comparison.csv are beside it
    comparison: Any  # a Comparison, or the SideBySide of three or more runs, as `compare` gives it
    notebook: Path  # the one that was run
    headline: str  # the page's. An edited notebook may come to another than `comparison` does.
    answer: str  # the worse of the page's and the comparison's, so that no edit clears a gate

    def __fspath__(self) -> str:
        return str(self.path)

    def _repr_html_(self) -> str:
        folder = Path(os.path.relpath(self.path.parent))  # JupyterLab follows a link from the notebook's folder
        links = " · ".join(f'<a href="{quote(str(folder / name))}">{name}</a>' for name in (PAGE, "issue.md"))
        return f"<p><b>{html.escape(self.headline)}</b></p><p>{links}, from {html.escape(str(self.notebook))}</p>"


def publish(
    result: Comparison | SideBySide,
    store: Store,
    folder: Path,
    notebook: Path,
    named: Sequence[Any] = (),
    own_parameters: Assignments = None,
    with_issue: bool = True,
) -> Report:
    """`named` is how the user named the runs. If it is shorter than they are, it is of the last ones."""
    with tempfile.TemporaryDirectory(prefix="perfkit-") as scratch:
        parameters = _parameters(result, named, store, Path(scratch))
        shown = write_report(folder, notebook, parameters, own_parameters, with_issue)
    shown_answer = shown.get("answer", result.answer).replace("one_run", CANNOT_TELL)
    headline = shown.get("headline", result.headline())
    return Report(folder / PAGE, result, notebook, headline, worst_of([result.answer, shown_answer]))


def write_report(
    folder: Path, path: Path, parameters: dict[str, Any], own_parameters: Assignments = None, with_issue: bool = True
) -> dict[str, str]:
    """Run the notebook at `path`, and write it and its export. Returns the verdict that it shows.

    Each of `parameters` that it declares is passed, even if it is None, so that no value saved there takes its place.
    """
    running = os.environ.get(_RUNNING, "").splitlines()
    if str(path.resolve()) in running:
        return {}  # a saved cell asks for the report that is being made
    from perfkit.reporting import notebooks  # papermill is slow to import, and a comparison alone does not need it

    notebook, declared = notebooks.load(path)
    own = own_values(own_parameters, declared)
    if taken := sorted(own.keys() & parameters.keys()):
        how = "as an argument" if taken[0] in ("baseline", "target", "runs") else f"with --{taken[0].replace('_', '-')}"
        raise PerfkitError(f"The report sets {taken[0]} itself. Give it {how}.")
    for name in ("baseline", "target", "runs"):
        if parameters.get(name) and name not in declared:
            raise PerfkitError(
                f"{path} has no parameter `{name}`, so it cannot show these runs. Choose another notebook."
            )

    given = {name: value for name, value in parameters.items() if name in declared} | own
    with ThreadPoolExecutor(1) as background:  # nbconvert loads while the kernel works
        loading = background.submit(importlib.import_module, "perfkit.reporting.exporter")
        executed = notebooks.execute(path, notebook, given, {_RUNNING: "\n".join([*running, str(path.resolve())])})
        exporter = loading.result()
    page, attached = exporter.exported(executed)
    files = {name: data.decode() for name, data in attached.items() if with_issue or name != "issue.md"}
    with locked(folder):  # or two writers could leave a mix of both their reports
        write_all(folder, files | {"report.ipynb": notebooks.nbformat.writes(executed), PAGE: page})
    return dict(exporter.verdict_in(executed))


def suited_notebook(result: Comparison | SideBySide) -> str:
    if isinstance(result, SideBySide):
        return "runs"
    if not result.has_baseline:
        return "overview"
    details = result.target.details
    if result.target.baseline is not result.baseline:
        return "regression"
    if details.shrinks:
        return "shrink"
    if details.explains or details.search:
        return "investigate"
    recipes = details.measurement.recipes if details.measurement else []
    is_sweep = recipes and all(recipe.grid and len(recipe.backends) == 1 for recipe in recipes)
    return "ops" if is_sweep else "regression"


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
