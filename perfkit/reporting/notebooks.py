"""Find a notebook, and run it with papermill."""

from __future__ import annotations

import ast
import logging
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import nbformat
import papermill
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import AsyncKernelManager
from nbclient.exceptions import DeadKernelError

from perfkit.errors import PerfkitError
from perfkit.locations import in_root, locate, where_it_looked
from perfkit.reporting.page import LAB_ONLY
from perfkit.reporting.parameters import NAMING, defaults
from perfkit.shipped import NOTEBOOKS, is_outdated

MERGED = {"backends": "regression", "optimizers": "regression"}  # regression.ipynb has their sections


def find(notebook: str) -> Path:
    """A path, or the name of one of perfkit's. A name means the workspace's copy, if there is one that can be run."""
    if locate(notebook).is_file():
        return locate(notebook)
    name = notebook.removesuffix(".ipynb")
    file_name = f"{MERGED.get(name, name)}.ipynb"
    if not (NOTEBOOKS / file_name).is_file():
        names = ", ".join(sorted([*MERGED, *(path.stem for path in NOTEBOOKS.glob("*.ipynb"))]))
        raise PerfkitError(
            f"There is no notebook {notebook!r}.{where_it_looked(notebook)} Give a path, or one of {names}."
        )
    copy = in_root("notebooks", file_name)
    if copy.is_file() and b"perfkit" in copy.read_bytes() and not is_outdated(copy):
        return copy
    return NOTEBOOKS / file_name


def load(path: Path) -> tuple[Any, dict[str, Any]]:
    """The notebook, and its parameters with their defaults."""
    if is_outdated(path):
        raise PerfkitError(
            f"{path} is of an earlier perfkit. Run `perfkit init` for today's notebooks, and copy your cells over."
        )
    try:
        notebook = nbformat.read(path, as_version=4)
        sources = [cell.source for cell in notebook.cells if "parameters" in cell.metadata.get("tags", [])]
        declared = defaults(ast.parse("\n".join(sources)))
    except (ValueError, SyntaxError, AttributeError, nbformat.ValidationError) as error:
        raise PerfkitError(
            f"{path} is not a notebook that can be run: {str(error)[:200]}. Save it from JupyterLab."
        ) from None
    if not declared.keys() & NAMING:
        raise PerfkitError(
            f"{path} needs a cell tagged `parameters` that sets `target`. Copy it from regression.ipynb."
        )
    return notebook, declared


def execute(path: Path, notebook: Any, parameters: Mapping[str, Any], environment: Mapping[str, str]) -> Any:
    """The executed notebook. Its kernel is perfkit's own interpreter, whatever kernels the user has registered."""
    notebook.metadata.pop("widgets", None)  # what JupyterLab saved of its pickers
    logging.getLogger("papermill").setLevel(logging.ERROR)

    class OwnKernel(AsyncKernelManager):
        @property
        def kernel_spec(self) -> Any:
            launch = [sys.executable, "-P", "-m", "ipykernel", "-f", "{connection_file}", "--log-level=ERROR"]
            return KernelSpec(argv=launch, language="python", display_name="perfkit", env=dict(environment))

    try:
        return papermill.execute_notebook(
            notebook,
            None,
            dict(parameters),
            kernel_name="python3",
            language="python",
            kernel_manager_class=OwnKernel,
            skip_cells_with_tag=LAB_ONLY,
            progress_bar=False,
            request_save_on_cell_execute=False,
            shutdown_kernel="immediate",
        )
    except papermill.PapermillExecutionError as error:
        line = error.source.strip().partition("\n")[0][:80]
        raise PerfkitError(
            f"{path} failed in the cell `{line}`: {error.ename}: {error.evalue}. No report was written. Fix the cell "
            f"in JupyterLab, or give it the tag {LAB_ONLY} to keep it out of reports."
        ) from None
    except (DeadKernelError, RuntimeError) as error:
        raise PerfkitError(f"The kernel died while running {path}: {error}. No report was written.") from None
