"""The commands that find a regression's cause."""

from collections.abc import Callable, Sequence
from typing import Any

import click

import perfkit
from perfkit.cli.app import command, comparison_printer, print_preview, say
from perfkit.cli.flags import BUILD, CASES, CODE, FLAGS, REVISIONS, SIDES


@command(
    "bisect",
    usual=["runs", "repo", "good", "bad", "build", "builds", "threshold", "dry_run"],
    others=[
        *("metric", "direction", "time_limit", "build_timeout", *CODE, *CASES, *BUILD),
        *("budget", "processes", "compiles", "timeout", "cores", "resume"),
        *("format", "gate", "fail_on_regression", "quiet", "name", "note", "store"),
    ],
    reworded={"format": FLAGS["format"]._replace(help="As for `compare`, but json is TorchBench's result JSON.")},
)
@click.argument("workloads", nargs=-1)
def bisect(
    workloads: Sequence[str] = (),
    format: str = "table",
    fail_on_regression: bool = False,
    gate: bool = False,
    dry_run: bool = False,
    **flags: Any,
) -> None:
    """Find the commit or nightly that a change came in with.

    WORKLOADS are as for `perfkit run`, or a TorchBench bisection YAML.
    """
    show = comparison_printer("bisection" if format == "json" else format, fail_on_regression, gate)
    if dry_run:
        print_preview(perfkit.bisect, workloads, flags)
        return
    result = perfkit.bisect(*workloads, **flags)
    say(f"Stored as {result.target.name}; `perfkit report` and `perfkit explain --from` take that name.")
    show(result)


_ONE_CASE = [
    *(*CODE, *CASES, *BUILD, *SIDES, *REVISIONS, "budget", "processes", "timeout", "cores", "threshold"),
    *("format", "gate", "fail_on_regression", "quiet", "name", "note", "store"),
]
_ONE_THREAD_MODE = FLAGS["threads"]._replace(help="single or multiple.", default="multiple")


@command(
    "explain",
    usual=["runs", "baseline_python", "target_python", "baseline_rev", "try_options", "out", "dry_run"],
    others=["options_budget", "compiles", *_ONE_CASE],
    reworded={
        "threads": _ONE_THREAD_MODE,
        "budget": FLAGS["budget"]._replace(default="300"),
        "compiles": FLAGS["compiles"]._replace(default="6 if compiling seems slower"),
    },
)
@click.argument("workloads", nargs=-1)
def explain(**flags: Any) -> None:
    """Say why one case is slower, and write its report.

    WORKLOADS are as for `perfkit run`, and must come to one case.
    """
    _look_into(perfkit.explain, **flags)


@command(
    "shrink",
    usual=["runs", "baseline_python", "target_python", "backends", "out", "dry_run"],
    others=_ONE_CASE,
    reworded={"threads": _ONE_THREAD_MODE, "backends": FLAGS["backends"]._replace(default="inductor")},
)
@click.argument("workloads", nargs=-1)
def shrink(**flags: Any) -> None:
    """Cut a slowdown down to scripts that need only torch, and write its report.

    WORKLOADS are as for `perfkit run`, and must come to one case.
    """
    _look_into(perfkit.shrink, **flags)


def _look_into(
    function: Callable[..., Any],
    workloads: Sequence[str] = (),
    format: str = "table",
    fail_on_regression: bool = False,
    gate: bool = False,
    dry_run: bool = False,
    out: str | None = None,
    **flags: Any,
) -> None:
    show = comparison_printer(format, fail_on_regression, gate)
    if dry_run:
        print_preview(function, workloads, flags)
        return
    result = function(*workloads, **flags)
    written = perfkit.report(result.target.name, out=out, store=flags.get("store"))
    say(f"Stored as {result.target.name}. Its report is {written.path}")
    show(result)
