"""The commands that work on results."""

from typing import Annotated, Any

from typer import Argument, Option

import perfkit
from perfkit.cli.app import command, comparison_printer, exit_with, print_frame, say
from perfkit.cli.flags import Fail, Format, Gate, SeveralRuns
from perfkit.options import CompareOptions, ImportOptions, OutOptions, ReportOptions, StoreOptions


@command(CompareOptions)
def compare(
    runs: SeveralRuns, format: Format = "table", fail_on_regression: Fail = False, gate: Gate = False, **options: Any
) -> None:
    """Print the comparison of two runs, or of several against the first."""
    show = comparison_printer(format, fail_on_regression, gate)
    show(perfkit.compare(*runs, **options))


@command(ReportOptions)
def report(runs: SeveralRuns, fail_on_regression: Fail = False, gate: Gate = False, **options: Any) -> None:
    """Write report.html, report.ipynb, issue.md and comparison.csv. A run with no baseline gets a page alone."""
    written = perfkit.report(*runs, **options)
    result = written.comparison
    say(*(notice.text for notice in result.warnings), result.headline())
    print(written.path)
    exit_with(result.answer, result.regressed, "", fail_on_regression, gate)


@command(ImportOptions, name="import")
def import_(
    paths: Annotated[
        list[str], Argument(metavar="PATH...", help="Files, folders or globs, in any format that perfkit reads.")
    ],
    **options: Any,
) -> None:
    """Store results that were made elsewhere."""
    before = set(perfkit.runs(store=options.get("store"))["name"])
    for stored in perfkit.import_runs(*paths, **options):
        say(*(notice.text for notice in stored.notices))
        verb = "Already stored" if stored.name in before else "Stored"
        say(f"{verb} as {stored.name}, {stored.date or 'with no date'}.")
        print(stored.name)


@command(OutOptions, StoreOptions)
def export(
    run: Annotated[str, Argument(metavar="RUN")],
    format: Annotated[str, Option("--format", help="dynamo, userbenchmark, v3 or csv.")],
    **options: Any,
) -> None:
    """Write a run in a format that an existing dashboard takes."""
    print(*perfkit.export(run, format, **options), sep="\n")


@command(StoreOptions)
def runs(**options: Any) -> None:
    """List the stored runs."""
    from perfkit.store import Store

    store = Store(options.get("store")).path
    print_frame(perfkit.runs(**options), f"{store} has no runs. Make one with `perfkit run` or `perfkit import`.")


@command()
def init(folder: Annotated[str, Argument(metavar="DIR", help="Where to make it. No file is replaced.")] = ".") -> None:
    """Make a workspace with notebooks to edit."""
    new = perfkit.init(folder)
    print(*new, sep="\n")
    say("The workspace is ready: run `jupyter lab` in it." if new else "The workspace has everything already.")
