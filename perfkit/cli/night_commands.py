"""The commands of the nightly job."""

from typing import Annotated, Any

import typer
from typer import Argument, Option

import perfkit
from perfkit.cli.app import command, print_frame, say
from perfkit.cli.flags import Ledger, Text
from perfkit.comparison.thresholds import STEP
from perfkit.options import (
    QuietOptions,
    StoreOptions,
)


@command(StoreOptions)
def history(
    source: Annotated[
        Text,
        Argument(
            metavar="[RUN]",
            help="A run and those like it before it, or files of dated results.  [default: the whole store]",
        ),
    ] = None,
    since: Annotated[Text, Option(metavar="DATE", help="Leave out earlier changes.")] = None,
    threshold: Annotated[Text, Option(help=f"The smallest step that matters.  [default: {STEP:.0%}]")] = None,
    format: Annotated[str, Option("--format", help="table, json, csv or markdown.")] = "table",
    out: Annotated[Text, Option(metavar="DIR", help="Also write the page of history.ipynb there.")] = None,
    **options: Any,
) -> None:
    """List the steps and drifts in many runs."""
    from perfkit.trends.change_list import write

    found = perfkit.history(source, since=since, threshold=threshold, **options)
    say(*(notice.text for notice in found.notices))
    print(write(found, format), end="")
    if out:
        say(f"Written to {perfkit.history_report(source, since=since, threshold=threshold, out=out, **options)}")


@command(StoreOptions, name="mark-bad")
def mark_bad(
    run: Annotated[str, Argument(metavar="RUN")],
    why: Annotated[str, Option(help="What went wrong with it.", show_default=False)] = "",
    undo: Annotated[bool, Option("--undo", help="Take the mark off.")] = False,
    **options: Any,
) -> None:
    """Leave a run out of histories and baselines."""
    name = perfkit.mark_bad(run, why, undo=undo, **options)
    say(f"{name} counts again." if undo else f"{name} is marked bad.")


@command(QuietOptions)
def nightly(
    config: Annotated[str, Argument(help="The config file; `perfkit init` writes one.")] = "nightly.toml",
    date: Annotated[Text, Option(help="The night.  [default: today]")] = None,
    fail_on_regression: Annotated[
        bool, Option("--fail-on-regression", help="Exit with 1 if something is new.")
    ] = False,
    **options: Any,
) -> None:
    """Measure or import, compare, confirm, update the ledger, and write the site."""
    night = perfkit.nightly(config, date=date, **options)
    say(*(f"New, {issue.id}: {issue.text}" for issue in night.news), *(f"perfkit: {text}" for text in night.failures))
    print(*filter(None, [night.index, night.issue]), sep="\n")
    if night.failures:
        raise typer.Exit(2)
    if fail_on_regression and night.news:
        raise typer.Exit(1)


@command()
def ledger(ledger: Ledger = None) -> None:
    """List the nightly job's findings."""
    print_frame(perfkit.ledger(ledger=ledger), "The ledger has no findings.")


@command()
def accept(
    id: Annotated[str, Argument(metavar="ID", help="A finding's ID, or the start of it.")],
    why: Annotated[str, Option(help="Why it can stay.")],
    link: Annotated[str, Option(help="Where that was decided.", show_default=False)] = "",
    ledger: Ledger = None,
) -> None:
    """Silence a finding until it gets worse."""
    issue = perfkit.accept(id, why, link, ledger=ledger)
    say(f"Accepted {issue.id}: {issue.text}")
