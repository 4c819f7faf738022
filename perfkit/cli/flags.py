"""Typer's flags for the declared options, and the arguments that only the command line has."""

import inspect
from typing import Annotated, Any, get_args

from typer import Argument, Option

from perfkit.options import Declaration, Options, declared

Text = str | None
Texts = list[str] | None
Runs = Annotated[
    list[str], Argument(metavar="[BASELINE] TARGET", help="Each a name, date, version, `latest`, file, folder or glob.")
]
SeveralRuns = Annotated[
    list[str],
    Argument(metavar="[BASELINE] TARGET...", help="Each a name, date, version, `latest`, file, folder or glob."),
]
Workloads = Annotated[
    Texts,
    Argument(metavar="WORKLOAD...", help="A suite, suite/model, glob, file.py:function, suite file or repro line."),
]
Format = Annotated[
    str, Option("--format", help="table, json, csv, markdown, inductor[-2023|-2024], torchbench, optim or blade.")
]
Fail = Annotated[bool, Option("--fail-on-regression", help="Exit with 1 on a regression or a new failure.")]
Gate = Annotated[bool, Option("--gate", help="Exit with 0 for not worse, 1 for worse, and 3 for cannot tell.")]
DryRun = Annotated[bool, Option("--dry-run", help="Check the arguments and list the cases. Measure nothing.")]


def flags_of(group: type[Options]) -> list[inspect.Parameter]:
    """A parameter for each option, as typer reads them. Each is None unless given, so the group's default holds."""
    parameters = []
    for name, option in declared(group).items():
        if option.flag.python_only:
            continue
        spelling = option.flag.spelling or "--" + name.replace("_", "-")
        flag = Option(spelling, metavar=option.flag.metavar, help=option.described(), show_default=False)
        annotation = Annotated[_parsed_as(option) | None, flag]  # type: ignore[valid-type]
        parameters.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation))
    return parameters


def _parsed_as(option: Declaration) -> Any:
    """The type that the command line gives an option."""
    if option.flag.repeats:
        return list[str]
    if "/--no-" in option.flag.spelling:
        return bool
    members = get_args(option.type) or [option.type]
    if str not in members:
        for simple in (bool, int, float):
            if simple in members:
                return simple
    return str
