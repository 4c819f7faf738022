"""`%%perfkit`: a cell as a workload."""

from __future__ import annotations

import inspect
import shlex
from typing import Any

import click

import perfkit
from perfkit.cli import measure_commands
from perfkit.cli.app import given_on_line
from perfkit.errors import PerfkitError
from perfkit.measuring.own_code import split_cell


def perfkit_magic(line: str, cell: str) -> Any:
    """Time the cell's last statement in a fresh interpreter. The rest of the cell is its set-up.

    The line takes the options of `perfkit run`. With any that only `perfkit ab` has, such as --baseline-python or
    --baseline-stmt, it compares two sides. The run or the comparison is shown, and returned as `_`.
    """
    options = _options(line)
    setup, statement = split_cell(cell)
    options |= {"setup": [*options.get("setup", []), setup], "stmt": statement}
    paired = options.keys() - inspect.signature(perfkit.run).parameters.keys()
    return perfkit.ab(**options) if paired else perfkit.run(**options)


def _options(line: str) -> dict[str, Any]:
    try:
        given = given_on_line(measure_commands.ab.make_context("%%perfkit", shlex.split(line, comments=True)))
    except click.exceptions.Exit:  # after --help
        raise PerfkitError("Nothing was measured. Leave out --help to measure the cell.") from None
    except (click.UsageError, ValueError) as error:
        said = error.format_message() if isinstance(error, click.UsageError) else f"{error}."
        raise PerfkitError(f"In the line of %%perfkit: {said} It takes the options of `run` and `ab`.") from None
    allowed = inspect.signature(perfkit.ab).parameters.keys() - {"workloads", "stmt"}
    if unfit := sorted(given.keys() - allowed):
        what = "no workload, since the cell is one" if unfit[0] == "workloads" else f"no --{unfit[0].replace('_', '-')}"
        raise PerfkitError(f"%%perfkit takes {what}. Leave it out.")
    return given


def load_ipython_extension(shell: Any) -> None:
    """`%load_ext perfkit` gives the cell magic `%%perfkit`."""
    shell.register_magic_function(perfkit_magic, "cell", "perfkit")
