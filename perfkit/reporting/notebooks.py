"""Run a notebook with papermill, and export it with nbconvert."""

from __future__ import annotations

import base64
import functools
import hashlib
import logging
import re
import sys
from pathlib import Path
from typing import Any, NamedTuple

import nbformat
import papermill
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import AsyncKernelManager
from nbclient.exceptions import DeadKernelError

import perfkit
from perfkit.errors import PerfkitError
from perfkit.locations import locate, where_it_looked
from perfkit.reporting import parameters
from perfkit.reporting.anchors import with_anchors
from perfkit.reporting.pieces import NONE, STYLE, TEMPLATE
from perfkit.shipped import NOTEBOOKS

LAB_ONLY = "lab-only"  # the tag of a cell that a report neither runs nor shows
_ARTIST = re.compile(r"\[?(Text\(|<matplotlib\.)")  # what a cell returns that ends with `ax.set(...)` or the like
# What a page can show of an output, the best first. It runs no script of an output's, and typesets no LaTeX.
_SHOWN_TYPES = ["text/html", "text/markdown", "image/svg+xml", "image/png", "image/jpeg", "text/plain"]


class Loaded(NamedTuple):
    path: Path
    notebook: Any
    parameters_cell: Any
    declared: dict[str, Any]  # its parameters, with their defaults


def find(notebook: str) -> Path:
    """One of perfkit's notebooks by name, or any notebook by path. A name never means a workspace's copy."""
    shipped = NOTEBOOKS / f"{notebook.removesuffix('.ipynb')}.ipynb"
    for path in (locate(notebook), shipped):
        if path.is_file():
            return path
    names = ", ".join(sorted(path.stem for path in NOTEBOOKS.glob("*.ipynb")))
    raise PerfkitError(f"There is no notebook {notebook!r}.{where_it_looked(notebook)} Give a path, or one of {names}.")


def load(path: Path) -> Loaded:
    try:
        notebook = nbformat.read(path, as_version=4)
        cell = next((cell for cell in notebook.cells if "parameters" in _tags(cell)), None)
        declared = parameters.defaults(cell.source) if cell else {}
    except (ValueError, SyntaxError, AttributeError, nbformat.ValidationError) as error:
        raise PerfkitError(
            f"{path} is not a notebook that can be run: {str(error)[:200]}. Save it from JupyterLab."
        ) from None
    if not declared.keys() & parameters.NAMING:
        raise PerfkitError(
            f"{path} needs a cell tagged `parameters` that sets `target`. Copy it from regression.ipynb."
        )
    return Loaded(path, notebook, cell, declared)


def has_parameters(path: Path) -> bool:
    try:
        return bool(load(path))
    except PerfkitError:
        return False


def execute(loaded: Loaded, values: dict[str, Any], environment: dict[str, str]) -> Any:
    """The executed notebook. It gets those of `values` that it declares, and its kernel gets `environment`."""
    path, notebook, parameters_cell, declared = loaded
    given = {name: value for name, value in values.items() if name in declared}
    parameters_cell.source = parameters.without_calls(parameters_cell.source, given)
    notebook.metadata.pop("widgets", None)  # what JupyterLab saved of its pickers
    logging.getLogger("papermill").setLevel(logging.ERROR)

    class OwnKernel(AsyncKernelManager):
        """perfkit's own interpreter, whatever kernels the user has registered."""

        @property
        def kernel_spec(self) -> Any:
            launch = [sys.executable, "-P", "-m", "ipykernel_launcher", "-f", "{connection_file}", "--log-level=ERROR"]
            return KernelSpec(argv=launch, language="python", display_name="perfkit", env=environment)

    options = {
        "kernel_name": "python3",
        "language": "python",
        "kernel_manager_class": OwnKernel,
        "progress_bar": False,
        "skip_cells_with_tag": LAB_ONLY,
        "shutdown_kernel": "immediate",
    }
    try:
        return papermill.execute_notebook(notebook, None, given, request_save_on_cell_execute=False, **options)
    except papermill.PapermillExecutionError as error:
        line = error.source.strip().partition("\n")[0][:80]
        raise PerfkitError(
            f"{path} failed in the cell `{line}`: {error.ename}: {error.evalue}. No report was written. Fix the cell "
            f"in JupyterLab, or give it the tag {LAB_ONLY} to keep it out of reports."
        ) from None
    except (DeadKernelError, RuntimeError) as error:
        raise PerfkitError(f"The kernel died while running {path}: {error}. No report was written.") from None


@functools.cache
def exporter() -> Any:
    """Slow to make, and a nightly job exports many pages."""
    from nbconvert import HTMLExporter, TemplateExporter
    from nbconvert.filters import DataTypeFilter

    class PageExporter(HTMLExporter):
        """nbconvert would parse the finished page again, to adjust its own templates. With long tables that is slow."""

        from_notebook_node: Any = TemplateExporter.from_notebook_node

    return PageExporter(
        template_name="basic",
        template_file=str(TEMPLATE / "report.html.j2"),
        exclude_input=True,
        filters={"filter_data_type": DataTypeFilter(display_data_priority=_SHOWN_TYPES)},
    )


def to_json(notebook: Any) -> str:
    return str(nbformat.writes(notebook))


def _tags(cell: Any) -> list[str]:
    return list(cell.metadata.get("tags", []))


def _for_the_page(cells: list[Any]) -> list[Any]:
    """Without what is only for JupyterLab, what says "none", and prose tagged `optional` whose cells show nothing.

    A prose cell's cells reach to the next prose. A heading also stays if anything in its section does.
    """
    kept: list[Any] = []
    before_prose = before_heading = False  # whether a cell shows anything between here and the next of each
    for cell in reversed([cell for cell in cells if LAB_ONLY not in _tags(cell)]):
        if cell.cell_type == "code":
            outputs = [_without_style(output) for output in cell.outputs if _says_something(output)]
            if outputs:
                before_prose = before_heading = True
            kept.append(nbformat.from_dict({**cell, "outputs": outputs}))
        else:
            is_heading = cell.source.startswith("#")
            if before_prose or (is_heading and before_heading) or "optional" not in _tags(cell):
                kept.append(cell)
            before_prose = False
            before_heading = before_heading and not is_heading
    return kept[::-1]


def _says_something(output: Any) -> bool:
    is_artist = output.output_type == "execute_result" and _ARTIST.match(output.data.get("text/plain", ""))
    return not is_artist and NONE not in _html_of(output)


def _html_of(output: Any) -> str:
    return str(output.get("data", {}).get("text/html", ""))


def _without_style(output: Any) -> Any:
    """Each output brings the style for JupyterLab's sake; a page needs it once."""
    if STYLE not in _html_of(output):
        return output
    return {**output, "data": {"text/html": _html_of(output).replace(STYLE, "")}}


def to_html(notebook: Any, title: str) -> str:
    script = (TEMPLATE / "page.js").read_text("utf-8")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    resources = {"title": title, "version": perfkit.__version__, "style": STYLE, "script": script, "digest": digest}
    shown = nbformat.v4.new_notebook(cells=_for_the_page(notebook.cells), metadata=notebook.metadata)
    return with_anchors(str(exporter().from_notebook_node(shown, resources)[0]))


def plain_page(title: str, body: str) -> str:
    """A page in the reports' dress, for HTML that needs no kernel."""
    output = nbformat.v4.new_output("display_data", {"text/html": STYLE + body})
    cells = [nbformat.v4.new_markdown_cell(f"# {title}"), nbformat.v4.new_code_cell(outputs=[output])]
    return to_html(nbformat.v4.new_notebook(cells=cells), title)
