"""`%%perfkit`: a cell as a workload."""

from __future__ import annotations

import inspect
import shlex
from typing import Any

import click
from IPython.core.magic import no_var_expand

import perfkit
from perfkit.cli import measure_commands
from perfkit.cli.app import given_on_line
from perfkit.errors import PerfkitError
from perfkit.measuring.own_code import split_cell, whole_cell


@no_var_expand  # the line may hold code, in which braces and `$` are the user's own
def perfkit_magic(line: str, cell: str) -> Any:
    """Time the cell's last statement in a fresh interpreter. The rest of the cell is its set-up.

    The line takes the options of `perfkit run`. With any that only `perfkit ab` has, such as --baseline-python or
    --baseline-stmt, it compares two sides. The run or the comparison is shown, and returned as `_`.
    If the line has all the code to time, in --stmt or for both sides, the whole cell is the set-up.
    """
    options = _options(line)
    if _has_all_timed_code(options):
        setup = whole_cell(cell)
    else:
        setup, options["stmt"] = split_cell(cell)
    options["setup"] = [*options.get("setup", []), setup]
    paired = options.keys() - inspect.signature(perfkit.run).parameters.keys()
    return perfkit.ab(**options) if paired else perfkit.run(**options)


def _has_all_timed_code(options: dict[str, Any]) -> bool:
    has_baseline = "baseline_stmt" in options or "baseline" in options
    has_target = "target_stmt" in options or "target" in options
    return "stmt" in options or (has_baseline and has_target)


def _options(line: str) -> dict[str, Any]:
    try:
        given = given_on_line(measure_commands.ab.make_context("%%perfkit", shlex.split(line, comments=True)))
    except click.exceptions.Exit:  # after --help
        raise PerfkitError("Nothing was measured. Leave out --help to measure the cell.") from None
    except (click.UsageError, ValueError) as error:
        said = error.format_message() if isinstance(error, click.UsageError) else f"{error}."
        raise PerfkitError(f"In the line of %%perfkit: {said} It takes the options of `run` and `ab`.") from None
    allowed = inspect.signature(perfkit.ab).parameters.keys() - {"workloads"}
    if unfit := sorted(given.keys() - allowed):
        what = "no workload, since the cell is one" if unfit[0] == "workloads" else f"no --{unfit[0].replace('_', '-')}"
        raise PerfkitError(f"%%perfkit takes {what}. Leave it out.")
    if "baseline" in given and "target" in given:
        raise PerfkitError("With --baseline and --target, the cell has no use. Give them to perfkit.ab instead.")
    return given


def load_ipython_extension(shell: Any) -> None:
    """`%load_ext perfkit` gives the cell magic `%%perfkit`."""
    shell.register_magic_function(perfkit_magic, "cell", "perfkit")
