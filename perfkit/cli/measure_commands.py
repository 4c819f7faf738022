"""The commands that measure."""

from collections.abc import Sequence
from typing import Any

import click

import perfkit
from perfkit.cli.app import command, comparison_printer, print_frame, print_preview, say
from perfkit.cli.flags import BUILD, CASES, CODE, EFFORT, FLAGS, MACHINES, REVISIONS, SIDES
from perfkit.errors import PerfkitError


@command(
    "run",
    usual=["backends", "threads", "python", "name", "dry_run"],
    others=[
        *(*CODE, *CASES, *BUILD, *MACHINES),
        *("processes", "compiles", "timeout", "cores", "resume", "quiet", "note", "store"),
    ],
    reworded={
        "processes": FLAGS["processes"]._replace(help="For each case.", default="3"),
        "compiles": FLAGS["compiles"]._replace(default="1"),
    },
)
@click.argument("workloads", nargs=-1)
def run(workloads: Sequence[str] = (), dry_run: bool = False, **flags: Any) -> None:
    """Measure workloads, and store the run.

    Each of WORKLOADS is a suite, suite/model, glob, file.py:function, suite file or repro line.
    """
    if dry_run:
        print_preview(perfkit.run, workloads, flags)
        return
    from perfkit.reporting.text_tables import terminal_text

    stored = perfkit.run(*workloads, **flags)
    print(terminal_text(stored.measured()))
    say(*(notice.text for notice in stored.notices), f"Stored as {stored.name}.")


@command(
    "ab",
    usual=["baseline_python", "target_python", "baseline_rev", "backends", "threads", "threshold", "gate", "dry_run"],
    others=[
        *(*CODE, *CASES, *BUILD, *SIDES, *REVISIONS, *EFFORT, *MACHINES),
        *("format", "fail_on_regression", "quiet", "name", "note", "store"),
    ],
)
@click.argument("workloads", nargs=-1)
def ab(
    workloads: Sequence[str] = (),
    format: str = "table",
    fail_on_regression: bool = False,
    gate: bool = False,
    dry_run: bool = False,
    **flags: Any,
) -> None:
    """Compare two builds, settings, workloads or git revisions.

    The two sides are measured in paired processes. WORKLOADS are as for `perfkit run`. A flag that names no side
    holds for both.
    """
    show = comparison_printer(format, fail_on_regression, gate)
    if dry_run:
        print_preview(perfkit.ab, workloads, flags)
        return
    result = perfkit.ab(*workloads, **flags)
    say(f"Stored as {result.target.name}.")
    show(result)


@command(
    "confirm",
    usual=["baseline_python", "target_python", "threshold", "budget", "gate", "dry_run"],
    others=[
        *("torchbench", "index_url", "baseline_env", "target_env", "timeout", "cores", "resume"),
        *("format", "fail_on_regression", "quiet", "name", "store"),
    ],
)
@click.argument("runs", nargs=-1, required=True, metavar="[BASELINE] TARGET")
def confirm(
    runs: Sequence[str],
    format: str = "table",
    fail_on_regression: bool = False,
    gate: bool = False,
    dry_run: bool = False,
    **flags: Any,
) -> None:
    """Measure again, paired, the rows that are flagged or open.

    The runs are as for `perfkit compare`.
    """
    show = comparison_printer(format, fail_on_regression, gate)
    if len(runs) > 2:
        raise PerfkitError(
            f"{len(runs)} runs were named, not one or two. If the shell expanded a glob, put it in quotes."
        )
    if dry_run:
        print_preview(perfkit.confirm, runs, flags)
        return
    show(perfkit.confirm(*runs, **flags))


@command("merge", usual=["store"])
@click.argument("name")
@click.argument("folders", nargs=-1)
def merge(name: str, folders: Sequence[str] = (), **flags: Any) -> None:
    """Join the shards of a run.

    NAME is the --name that the shards share. FOLDERS hold other machines' stores.
    """
    stored = perfkit.merge(name, *folders, **flags)
    say(*(notice.text for notice in stored.notices))
    print(stored.name)


@command("workloads", usual=["python", "torchbench"])
@click.argument("pattern", required=False)
def workloads(pattern: str = "*", **flags: Any) -> None:
    """List the workloads that can be measured.

    PATTERN is a suite, or a glob such as 'timm/resnet*'.
    """
    found = perfkit.workloads(pattern, **flags)
    print(*(f"{item.suite}/{item.model}" for item in found.itertuples() if item.model), sep="\n")
    say(*(f"{item.suite}: {item.note}" for item in found.itertuples() if item.note))


@command("cache", usual=["prune", "limit"])
def cache(**flags: Any) -> None:
    """List or prune the cached environments, builds and kernels."""
    from perfkit.measuring.cache import cache_folder
    from perfkit.units import count, show

    items = perfkit.cache(**flags)
    kept, removed = items[~items["removed"].astype(bool)], items[items["removed"].astype(bool)]
    shown = kept.assign(what=kept["what"].mask(kept["kind"] == "kernels", "all cases"))
    shown = shown.groupby(["kind", "what"], sort=False, as_index=False).agg({"bytes": "sum", "last_used": "max"})
    sizes = shown.assign(size=[show(size, "B") for size in shown["bytes"]])
    print_frame(sizes[["kind", "what", "size", "last_used"]], "")
    if flags.get("prune"):
        say(f"Removed {count(len(removed), 'item')}, of {show(removed['bytes'].sum(), 'B')}.")
    say(f"{cache_folder()} holds {count(len(kept), 'item')}, of {show(kept['bytes'].sum(), 'B')}.")


@command("demo", usual=["out", "store"])
def demo(**flags: Any) -> None:
    """Measure a planted slowdown, and write its report."""
    say("Planting a slowdown: the target runs with Inductor's vectorisation off.")
    written = perfkit.demo(**flags)
    print(perfkit.write(written.comparison))
    print(written.path.absolute())
