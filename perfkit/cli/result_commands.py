"""The commands that work on results."""

from typing import Annotated, Any

import typer
from typer import Argument, Option

import perfkit
from perfkit.cli import flags
from perfkit.cli.app import command, one_or_two, print_frame, say, shower
from perfkit.cli.flags import Fail, Format, Name, Out, Runs, Text


@command(flags.thresholds, flags.store)
def compare(runs: Runs, format: Format = "table", fail_on_regression: Fail = False, **options: Any) -> None:
    """Print the comparison of two runs."""
    show = shower(format, fail_on_regression)
    show(perfkit.compare(*one_or_two(runs), **options))


@command(flags.thresholds, flags.store)
def report(
    runs: Runs,
    notebook: Annotated[
        Text,
        Option(
            help="regression, backends, optimizers, history, investigate or a path.  [default: what suits the data]"
        ),
    ] = None,
    out: Out = None,
    fail_on_regression: Fail = False,
    **options: Any,
) -> None:
    """Write report.html, report.ipynb, issue.md and comparison.csv."""
    written = perfkit.report(*one_or_two(runs), notebook=notebook, out=out, **options)
    say(*(notice.text for notice in written.comparison.warnings), written.comparison.headline())
    print(written.path)
    raise typer.Exit(int(fail_on_regression and written.comparison.regressed))


@command(flags.store, name="import")
def import_(
    paths: Annotated[
        list[str], Argument(metavar="PATH...", help="Files, folders or globs, in any format that perfkit reads.")
    ],
    name: Name = None,
    date: Annotated[Text, Option(help="The nightly's date, if the files do not give it.")] = None,
    **options: Any,
) -> None:
    """Store results that were made elsewhere."""
    before = set(perfkit.runs(**options)["name"])
    for stored in perfkit.import_runs(*paths, name=name, date=date, **options):
        say(*(notice.text for notice in stored.notices))
        verb = "Already stored" if stored.name in before else "Stored"
        say(f"{verb} as {stored.name}, {stored.date or 'with no date'}.")
        print(stored.name)


@command(flags.store)
def export(
    run: Annotated[str, Argument(metavar="RUN")],
    format: Annotated[str, Option("--format", help="dynamo, userbenchmark, v3 or csv.")],
    out: Out = None,
    **options: Any,
) -> None:
    """Write a run in a format that an existing dashboard takes."""
    print(*perfkit.export(run, format, out=out, **options), sep="\n")


@command(flags.store)
def runs(**options: Any) -> None:
    """List the stored runs."""
    print_frame(perfkit.runs(**options), "The store has no runs. Make one with `perfkit run` or `perfkit import`.")


@command()
def init(folder: Annotated[str, Argument(metavar="DIR", help="Where to make it. No file is replaced.")] = ".") -> None:
    """Make a workspace with notebooks to edit."""
    new = perfkit.init(folder)
    print(*new, sep="\n")
    say("The workspace is ready: run `jupyter lab` in it." if new else "The workspace has everything already.")
