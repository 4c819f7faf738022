"""The commands that work on results."""

from collections.abc import Sequence
from typing import Any

import click

import perfkit
from perfkit.cli.app import command, comparison_printer, exit_with, print_frame, say
from perfkit.cli.flags import FLAGS, ROWS, THRESHOLDS


@command(
    "compare", usual=["threshold", "only", "format", "gate"], others=[*ROWS, *THRESHOLDS, "fail_on_regression", "store"]
)
@click.argument("runs", nargs=-1, required=True, metavar="[BASELINE] TARGET...")
def compare(
    runs: Sequence[str], format: str = "table", fail_on_regression: bool = False, gate: bool = False, **flags: Any
) -> None:
    """Compare two runs, or several against the first.

    Each run is a name, date, version, `latest`, file, folder or glob.
    """
    show = comparison_printer(format, fail_on_regression, gate)
    show(perfkit.compare(*runs, **flags))


@command(
    "report",
    usual=["threshold", "only", "out", "notebook", "gate"],
    others=[*ROWS, *THRESHOLDS, "parameters", "fail_on_regression", "store"],
)
@click.argument("runs", nargs=-1, required=True, metavar="[BASELINE] TARGET...")
def report(runs: Sequence[str], fail_on_regression: bool = False, gate: bool = False, **flags: Any) -> None:
    """Write the report of a comparison.

    That is report.html, report.ipynb, issue.md and comparison.csv. The runs are as for `perfkit compare`. A run with
    no baseline gets a page alone.
    """
    written = perfkit.report(*runs, **flags)
    result = written.comparison
    if not written.notebook.is_absolute():  # as perfkit's own copy is
        say(f"The report is made from {written.notebook}.")
    say(*(notice.text for notice in result.warnings), result.headline())
    if written.headline != result.headline():
        say(f"The notebook comes to another headline: {written.headline}")
    print(written.path)
    exit_with(written.answer, written.answer == "worse", "", fail_on_regression, gate)


@command("import", usual=["name", "date", "columns", "store"])
@click.argument("paths", nargs=-1, required=True)
def import_(paths: Sequence[str], **flags: Any) -> None:
    """Store results that were made elsewhere.

    PATHS are files, folders or globs, in any format that perfkit reads.
    """
    before = set(perfkit.runs(store=flags.get("store"))["name"])
    for stored in perfkit.import_runs(*paths, **flags):
        say(*(notice.text for notice in stored.notices))
        verb = "Already stored" if stored.name in before else "Stored"
        say(f"{verb} as {stored.name}, {stored.date or 'with no date'}.")
        print(stored.name)


@command(
    "export",
    usual=["format", "out", "store"],
    reworded={"format": FLAGS["format"]._replace(help="dynamo, userbenchmark, v3 or csv.", default="")},
    required=["format"],
)
@click.argument("run")
def export(run: str, **flags: Any) -> None:
    """Write a run in a format that an existing dashboard takes."""
    print(*perfkit.export(run, **flags), sep="\n")


@command("runs", usual=["store"])
def runs(**flags: Any) -> None:
    """List the stored runs."""
    from perfkit.store import Store

    store = Store(flags.get("store")).path
    print_frame(perfkit.runs(**flags), f"{store} has no runs. Make one with `perfkit run` or `perfkit import`.")


@command("init")
@click.argument("folder", required=False)
def init(folder: str = ".") -> None:
    """Make a workspace with notebooks to edit.

    FOLDER is where to make it, by default the current one. No file is replaced.
    """
    new = perfkit.init(folder)
    print(*new, sep="\n")
    say("The workspace is ready: run `jupyter lab` in it." if new else "The workspace has everything already.")
