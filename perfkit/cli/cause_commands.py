"""The commands that find a regression's cause."""

from typing import Annotated, Any

from typer import Argument, Option

import perfkit
from perfkit.cli import flags
from perfkit.cli.app import command, say, shower
from perfkit.cli.flags import Fail, Format, From, Name, Out, Texts, Workloads


@command(flags.search, flags.configuration, flags.effort, flags.session, flags.store)
def bisect(
    workloads: Annotated[
        Texts, Argument(metavar="WORKLOAD...", help="As for `run`, or a TorchBench bisection YAML.")
    ] = None,
    runs: From = None,
    format: Annotated[
        str, Option("--format", help="As for `compare`, but json is TorchBench's result JSON.")
    ] = "table",
    fail_on_regression: Fail = False,
    **options: Any,
) -> None:
    """Find the commit or nightly that a change came in with."""
    show = shower("bisection" if format == "json" else format, fail_on_regression)
    result = perfkit.bisect(*workloads or [], runs=runs, **options)
    say(f"Stored as {result.target.name}; `perfkit report` and `perfkit explain --from` take that name.")
    show(result)


@command(flags.sides, flags.side_options, flags.configuration, flags.effort, flags.store)
def explain(
    workloads: Workloads = None,
    runs: From = None,
    name: Name = None,
    timeout: flags.Timeout = None,
    cores: flags.Cores = None,
    quiet: flags.Quiet = False,
    out: Out = None,
    format: Format = "table",
    fail_on_regression: Fail = False,
    **options: Any,
) -> None:
    """Say why one case is slower, and write its report."""
    show = shower(format, fail_on_regression)
    result = perfkit.explain(
        *workloads or [], runs=runs, name=name, timeout=timeout, cores=cores, quiet=quiet, **options
    )
    written = perfkit.report(result.target.name, out=out, store=options.get("store"))
    say(f"Stored as {result.target.name}. Its report is {written.path}")
    show(result)
