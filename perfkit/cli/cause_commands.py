"""The commands that find a regression's cause."""

from collections.abc import Sequence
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


@command(
    "explain",
    usual=["runs", "baseline_python", "target_python", "baseline_rev", "try_options", "out", "dry_run"],
    others=[
        *("options_budget", *CODE, *CASES, *BUILD, *SIDES, *REVISIONS),
        *("budget", "processes", "compiles", "timeout", "cores", "threshold"),
        *("format", "gate", "fail_on_regression", "quiet", "name", "note", "store"),
    ],
    reworded={
        "threads": FLAGS["threads"]._replace(help="single or multiple.", default="multiple"),
        "budget": FLAGS["budget"]._replace(default="300"),
        "compiles": FLAGS["compiles"]._replace(default="6 if compiling seems slower"),
    },
)
@click.argument("workloads", nargs=-1)
def explain(
    workloads: Sequence[str] = (),
    format: str = "table",
    fail_on_regression: bool = False,
    gate: bool = False,
    dry_run: bool = False,
    out: str | None = None,
    **flags: Any,
) -> None:
    """Say why one case is slower, and write its report.

    WORKLOADS are as for `perfkit run`, and must come to one case.
    """
    show = comparison_printer(format, fail_on_regression, gate)
    if dry_run:
        print_preview(perfkit.explain, workloads, flags)
        return
    result = perfkit.explain(*workloads, **flags)
    written = perfkit.report(result.target.name, out=out, store=flags.get("store"))
    say(f"Stored as {result.target.name}. Its report is {written.path}")
    show(result)
