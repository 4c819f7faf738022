"""The commands of the nightly job."""

import sys
from typing import Any

import click

import perfkit
from perfkit.cli.app import command, exit_with, print_frame, say
from perfkit.cli.flags import FLAGS


@command(
    "history",
    usual=["since", "threshold", "only", "columns", "format", "out", "store"],
    reworded={
        "threshold": FLAGS["threshold"]._replace(help="The smallest lasting change to report.", default="3%"),
        "format": FLAGS["format"]._replace(help="table, json, csv or markdown."),
        "out": FLAGS["out"]._replace(help="Also write an HTML report to this folder.", default=""),
    },
)
@click.argument("source", required=False)
def history(source: str | None = None, format: str = "table", out: str | None = None, **flags: Any) -> None:
    """List the steps and drifts in many runs.

    SOURCE is a run (with earlier runs like it), or files of dated results. Without it, the whole store is used.
    """
    from perfkit.trends.change_list import write

    found = perfkit.history(source, **flags)
    say(*(notice.text for notice in found.notices))
    print(write(found, format), end="")
    if out:
        say(f"Written to {perfkit.history_report(source, out=out, **flags)}")


@command("mark-bad", usual=["why", "undo", "store"])
@click.argument("run")
def mark_bad(run: str, **flags: Any) -> None:
    """Leave a run out of histories and baselines."""
    name = perfkit.mark_bad(run, **flags)
    say(f"{name} is no longer marked bad." if flags.get("undo") else f"{name} is marked bad.")


@command(
    "nightly",
    usual=["date", "gate", "fail_on_regression", "quiet"],
    reworded={
        "date": FLAGS["date"]._replace(help="The date of the nightly run.", default="today"),
        "fail_on_regression": FLAGS["fail_on_regression"]._replace(help="Exit with 1 if something is new."),
    },
)
@click.argument("config", required=False)
def nightly(config: str = "nightly.toml", fail_on_regression: bool = False, gate: bool = False, **flags: Any) -> None:
    """Do the nightly job that a config file describes.

    It measures or imports, compares, confirms, updates the ledger, and writes the site. CONFIG is nightly.toml unless
    it is named; `perfkit init` writes one.
    """
    night = perfkit.nightly(config, **flags)
    say(*(f"New, {issue.id}: {issue.text}" for issue in night.news), *(f"perfkit: {text}" for text in night.failures))
    print(*filter(None, [night.index, night.issue]), sep="\n")
    if night.failures:
        sys.exit(2)
    exit_with(night.answer, bool(night.news), "", fail_on_regression, gate)


@command("ledger", usual=["ledger"])
def ledger(**flags: Any) -> None:
    """List the nightly job's findings."""
    print_frame(perfkit.ledger(**flags), "The ledger has no findings.")


@command(
    "accept",
    usual=["why", "link", "ledger"],
    reworded={"why": FLAGS["why"]._replace(help="Why the finding is acceptable.")},
    required=["why"],
)
@click.argument("id")
def accept(id: str, **flags: Any) -> None:
    """Silence a finding until it gets worse.

    ID is a finding's ID, or the start of it.
    """
    issue = perfkit.accept(id, **flags)
    say(f"Accepted {issue.id}: {issue.text}")
