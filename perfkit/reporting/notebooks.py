"""Run a notebook with papermill, and export it with nbconvert."""

from __future__ import annotations

import base64
import functools
import hashlib
import logging
import sys
from pathlib import Path
from typing import Any

import nbformat
import papermill
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import AsyncKernelManager
from nbclient.exceptions import DeadKernelError

import perfkit
from perfkit.errors import PerfkitError
from perfkit.reporting.parameters import assigned
from perfkit.reporting.pieces import TEMPLATE, Html
from perfkit.shipped import NOTEBOOKS


class _OwnKernel(AsyncKernelManager):
    """perfkit's own interpreter, whatever kernels the user has registered."""

    @property
    def kernel_spec(self) -> Any:
        launch = [sys.executable, "-P", "-m", "ipykernel_launcher", "-f", "{connection_file}", "--log-level=ERROR"]
        return KernelSpec(argv=launch, language="python", display_name="perfkit")


def find(notebook: str) -> Path:
    """One of perfkit's notebooks by name, or any notebook by path."""
    shipped = NOTEBOOKS / f"{notebook.removesuffix('.ipynb')}.ipynb"
    for path in (Path(notebook).expanduser(), shipped):
        if path.is_file():
            return path
    names = ", ".join(sorted(path.stem for path in NOTEBOOKS.glob("*.ipynb")))
    raise PerfkitError(f"There is no notebook {notebook!r}. Give a path, or one of {names}.")


def execute(path: Path, parameters: dict[str, Any]) -> Any:
    """The executed notebook. It gets those of `parameters` that it declares."""
    try:
        notebook = nbformat.read(path, as_version=4)
        cells = [cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", [])]
        declared = assigned(cells[0].source) if cells else []
    except (ValueError, SyntaxError, AttributeError, nbformat.ValidationError) as error:
        raise PerfkitError(
            f"{path} is not a notebook that can be run: {str(error)[:200]}. Save it from JupyterLab."
        ) from None
    if "target" not in declared:
        raise PerfkitError(
            f"{path} needs a cell tagged `parameters` that sets `target`. Copy it from regression.ipynb."
        )
    logging.getLogger("papermill").setLevel(logging.ERROR)
    given = {name: value for name, value in parameters.items() if name in declared}
    options = {
        "kernel_name": "python3",
        "language": "python",
        "kernel_manager_class": _OwnKernel,
        "progress_bar": False,
        "skip_cells_with_tag": "lab-only",
        "shutdown_kernel": "immediate",
    }
    try:
        return papermill.execute_notebook(notebook, None, given, request_save_on_cell_execute=False, **options)
    except papermill.PapermillExecutionError as error:
        line = error.source.strip().partition("\n")[0][:80]
        cause = f"{error.ename}: {error.evalue}"
        raise PerfkitError(
            f"{path} failed in the cell `{line}`: {cause}. No report was written; run it in JupyterLab to see more."
        ) from None
    except (DeadKernelError, RuntimeError) as error:
        raise PerfkitError(f"The kernel died while running {path}: {error}. No report was written.") from None


@functools.cache
def exporter() -> Any:
    """Slow to make, and a nightly job exports many pages."""
    from nbconvert import HTMLExporter

    made = HTMLExporter(template_name="basic", template_file=str(TEMPLATE / "report.html.j2"), exclude_input=True)
    assert made.template
    return made


def to_json(notebook: Any) -> str:
    return str(nbformat.writes(notebook))


def to_html(notebook: Any, title: str) -> str:
    """Prose tagged `optional` is dropped where the cell after it shows nothing."""
    cells = notebook.cells
    empty = [cell.cell_type == "code" and not cell.outputs for cell in cells[1:]] + [False]
    tags = [cell.metadata.get("tags", []) for cell in cells]
    kept = [
        cell
        for cell, own, unused in zip(cells, tags, empty, strict=True)
        if not ("optional" in own and unused or "lab-only" in own)
    ]
    script = (TEMPLATE / "tables.js").read_text("utf-8")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    resources = {"title": title, "version": perfkit.__version__, "script": script, "digest": digest}
    shown = nbformat.v4.new_notebook(cells=kept, metadata=notebook.metadata)
    return str(exporter().from_notebook_node(shown, resources)[0])


def plain_page(title: str, body: str) -> str:
    """A page in the reports' dress, for HTML that needs no kernel."""
    output = nbformat.v4.new_output("display_data", {"text/html": Html(body)._repr_html_()})
    cells = [nbformat.v4.new_markdown_cell(f"# {title}"), nbformat.v4.new_code_cell(outputs=[output])]
    return to_html(nbformat.v4.new_notebook(cells=cells), title)
