"""The commands of the nightly job."""

from typing import Annotated, Any

import typer
from typer import Argument, Option

import perfkit
from perfkit.cli.app import command, exit_with, print_frame, say
from perfkit.cli.flags import Gate, Text
from perfkit.options import HistoryOptions, LedgerOptions, MarkBadOptions, NightlyOptions


@command(HistoryOptions)
def history(
    source: Annotated[
        Text,
        Argument(
            metavar="[RUN]",
            help="A run (with earlier runs like it), or files of dated results.  [default: the whole store]",
        ),
    ] = None,
    format: Annotated[str, Option("--format", help="table, json, csv or markdown.")] = "table",
    out: Annotated[Text, Option(metavar="DIR", help="Also write an HTML report to this folder.")] = None,
    **options: Any,
) -> None:
    """List the steps and drifts in many runs."""
    from perfkit.trends.change_list import write

    found = perfkit.history(source, **options)
    say(*(notice.text for notice in found.notices))
    print(write(found, format), end="")
    if out:
        say(f"Written to {perfkit.history_report(source, out=out, **options)}")


@command(MarkBadOptions, name="mark-bad")
def mark_bad(
    run: Annotated[str, Argument(metavar="RUN")],
    why: Annotated[str, Option(help="What went wrong with it.", show_default=False)] = "",
    **options: Any,
) -> None:
    """Leave a run out of histories and baselines."""
    name = perfkit.mark_bad(run, why, **options)
    say(f"{name} is no longer marked bad." if options.get("undo") else f"{name} is marked bad.")


@command(NightlyOptions)
def nightly(
    config: Annotated[str, Argument(help="The config file; `perfkit init` writes one.")] = "nightly.toml",
    fail_on_regression: Annotated[
        bool, Option("--fail-on-regression", help="Exit with 1 if something is new.")
    ] = False,
    gate: Gate = False,
    **options: Any,
) -> None:
    """Measure or import, compare, confirm, update the ledger, and write the site."""
    night = perfkit.nightly(config, **options)
    say(*(f"New, {issue.id}: {issue.text}" for issue in night.news), *(f"perfkit: {text}" for text in night.failures))
    print(*filter(None, [night.index, night.issue]), sep="\n")
    if night.failures:
        raise typer.Exit(2)
    exit_with(night.answer, bool(night.news), "", fail_on_regression, gate)


@command(LedgerOptions)
def ledger(**options: Any) -> None:
    """List the nightly job's findings."""
    print_frame(perfkit.ledger(**options), "The ledger has no findings.")


@command(LedgerOptions)
def accept(
    id: Annotated[str, Argument(metavar="ID", help="A finding's ID, or the start of it.")],
    why: Annotated[str, Option(help="Why the finding is acceptable.")],
    link: Annotated[str, Option(help="Where that was decided.", show_default=False)] = "",
    **options: Any,
) -> None:
    """Silence a finding until it gets worse."""
    issue = perfkit.accept(id, why, link, **options)
    say(f"Accepted {issue.id}: {issue.text}")
