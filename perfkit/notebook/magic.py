"""`%%perfkit`: a cell as a workload."""

from __future__ import annotations

import shlex
from typing import Any

import typer

import perfkit
from perfkit.cli.app import app
from perfkit.errors import PerfkitError
from perfkit.measuring.own_code import split_cell
from perfkit.options import AbOptions, RunOptions, declared


def perfkit_magic(line: str, cell: str) -> Any:
    """Time the cell's last statement in a fresh interpreter. The rest of the cell is its set-up.

    The line takes the options of `perfkit run`. With any that only `perfkit ab` has, such as --baseline-python or
    --baseline-stmt, it compares two sides. The run or the comparison is shown, and returned as `_`.
    """
    options = _options(line)
    setup, statement = split_cell(cell)
    options |= {"setup": [*options.get("setup", []), setup], "stmt": statement}
    paired = options.keys() - declared(RunOptions).keys()
    try:
        return perfkit.ab(**options) if paired else perfkit.run(**options)
    except PerfkitError as error:
        error.in_python = ""  # the line has flags, as a shell does
        raise


def _options(line: str) -> dict[str, Any]:
    command = typer.main.get_command(app).commands["ab"]  # type: ignore[attr-defined]
    try:
        parsed = command.make_context("%%perfkit", shlex.split(line, comments=True)).params
    except typer.Exit:  # after --help
        raise PerfkitError("Nothing was measured. Leave out --help to measure the cell.") from None
    except Exception as error:  # typer does not export the class of its usage errors
        said = error.format_message() if hasattr(error, "format_message") else f"{error}."
        raise PerfkitError(f"In the line of %%perfkit: {said} It takes the options of `run` and `ab`.") from None
    defaults = {parameter.name: parameter.default for parameter in command.params}
    given = {name: value for name, value in parsed.items() if value not in (None, (), []) and value != defaults[name]}
    if unfit := sorted(given.keys() - (declared(AbOptions).keys() - {"stmt"})):
        what = "no workload, since the cell is one" if unfit[0] == "workloads" else f"no --{unfit[0].replace('_', '-')}"
        raise PerfkitError(f"%%perfkit takes {what}. Leave it out.")
    return given
