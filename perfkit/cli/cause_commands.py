"""The commands that find a regression's cause."""

from typing import Annotated, Any

from typer import Argument, Option

import perfkit
from perfkit.cli.app import command, comparison_printer, print_preview, say
from perfkit.cli.flags import DryRun, Fail, Format, Gate, Texts, Workloads
from perfkit.options import BisectOptions, ExplainOptions, OutOptions


@command(BisectOptions)
def bisect(
    workloads: Annotated[
        Texts, Argument(metavar="WORKLOAD...", help="As for `run`, or a TorchBench bisection YAML.")
    ] = None,
    format: Annotated[
        str, Option("--format", help="As for `compare`, but json is TorchBench's result JSON.")
    ] = "table",
    fail_on_regression: Fail = False,
    gate: Gate = False,
    dry_run: DryRun = False,
    **options: Any,
) -> None:
    """Find the commit or nightly that a change came in with."""
    show = comparison_printer("bisection" if format == "json" else format, fail_on_regression, gate)
    if dry_run:
        from perfkit.bisection.bisecting import preview

        print_preview(preview, *workloads or [], **options)
        return
    result = perfkit.bisect(*workloads or [], **options)
    say(f"Stored as {result.target.name}; `perfkit report` and `perfkit explain --from` take that name.")
    show(result)


@command(ExplainOptions, OutOptions)
def explain(
    workloads: Workloads = None,
    format: Format = "table",
    fail_on_regression: Fail = False,
    gate: Gate = False,
    dry_run: DryRun = False,
    **options: Any,
) -> None:
    """Say why one case is slower, and write its report."""
    show = comparison_printer(format, fail_on_regression, gate)
    out = options.pop("out", None)
    if dry_run:
        from perfkit.diagnosis.explaining import preview

        print_preview(preview, *workloads or [], **options)
        return
    result = perfkit.explain(*workloads or [], **options)
    written = perfkit.report(result.target.name, out=out, store=options.get("store"))
    say(f"Stored as {result.target.name}. Its report is {written.path}")
    show(result)
