"""The commands that measure."""

from typing import Annotated, Any

from typer import Argument

import perfkit
from perfkit.cli.app import command, comparison_printer, one_or_two, print_frame, print_preview, say
from perfkit.cli.flags import DryRun, Fail, Format, Gate, Runs, Texts, Workloads
from perfkit.options import (
    AbOptions,
    CacheOptions,
    CasesOptions,
    ConfirmOptions,
    OutOptions,
    RunOptions,
    StoreOptions,
    WorkloadsOptions,
    declared,
)


@command(RunOptions)
def run(
    workloads: Workloads = None,
    dry_run: DryRun = False,
    **options: Any,
) -> None:
    """Measure workloads, and store the run."""
    if dry_run:
        _list_cases(workloads, options)
        return
    from perfkit.comparison.frames import measured
    from perfkit.reporting.text_tables import terminal_text
    from perfkit.values import levels_of

    stored = perfkit.run(*workloads or [], **options)
    print(terminal_text(measured(levels_of(stored))))
    say(*(notice.text for notice in stored.notices), f"Stored as {stored.name}.")


@command(AbOptions)
def ab(
    workloads: Workloads = None,
    format: Format = "table",
    fail_on_regression: Fail = False,
    gate: Gate = False,
    dry_run: DryRun = False,
    **options: Any,
) -> None:
    """Compare two builds, settings, workloads or git revisions in paired processes."""
    if dry_run:
        from perfkit.measuring.measure import preview

        print_preview(preview, *workloads or [], **options)
        return
    show = comparison_printer(format, fail_on_regression, gate)
    result = perfkit.ab(*workloads or [], **options)
    say(f"Stored as {result.target.name}.")
    show(result)


@command(ConfirmOptions)
def confirm(
    runs: Runs,
    format: Format = "table",
    fail_on_regression: Fail = False,
    gate: Gate = False,
    dry_run: DryRun = False,
    **options: Any,
) -> None:
    """Measure again, paired, the rows that a comparison flags or leaves open."""
    show = comparison_printer(format, fail_on_regression, gate)
    if dry_run:
        from perfkit.measuring.confirming import preview

        print_preview(preview, *one_or_two(runs), **options)
        return
    show(perfkit.confirm(*one_or_two(runs), **options))


@command(StoreOptions)
def merge(
    name: Annotated[str, Argument(help="The --name that the shards share.")],
    folders: Annotated[Texts, Argument(metavar="[DIR...]", help="Folders that hold other machines' stores.")] = None,
    **options: Any,
) -> None:
    """Join the shards of a run."""
    stored = perfkit.merge(name, *folders or [], **options)
    say(*(notice.text for notice in stored.notices))
    print(stored.name)


@command(WorkloadsOptions)
def workloads(
    pattern: Annotated[str, Argument(help="A suite, or a glob such as 'timm/resnet*'.")] = "*",
    **options: Any,
) -> None:
    """List the workloads that can be measured."""
    found = perfkit.workloads(pattern, **options)
    print(*(f"{item.suite}/{item.model}" for item in found.itertuples() if item.model), sep="\n")
    say(*(f"{item.suite}: {item.note}" for item in found.itertuples() if item.note))


@command(CacheOptions)
def cache(**options: Any) -> None:
    """List or prune the cached environments, builds and kernels."""
    from perfkit.measuring.cache import cache_folder
    from perfkit.units import count, show

    items = perfkit.cache(**options)
    kept, removed = items[~items["removed"].astype(bool)], items[items["removed"].astype(bool)]
    shown = kept.assign(what=kept["what"].mask(kept["kind"] == "kernels", "all cases"))
    shown = shown.groupby(["kind", "what"], sort=False, as_index=False).agg({"bytes": "sum", "last_used": "max"})
    sizes = shown.assign(size=[show(size, "B") for size in shown["bytes"]])
    print_frame(sizes[["kind", "what", "size", "last_used"]], "")
    if options.get("prune"):
        say(f"Removed {count(len(removed), 'item')}, of {show(removed['bytes'].sum(), 'B')}.")
    say(f"{cache_folder()} holds {count(len(kept), 'item')}, of {show(kept['bytes'].sum(), 'B')}.")


@command(OutOptions, StoreOptions)
def demo(**options: Any) -> None:
    """Measure a planted slowdown, and write its report."""
    say("Planting a slowdown: the target runs with Inductor's vectorisation off.")
    written = perfkit.demo(**options)
    print(perfkit.write(written.comparison))
    print(written.path.absolute())


def _list_cases(workloads: Texts, options: dict[str, Any]) -> None:
    from perfkit.measuring.interpreters import sparing_installs

    wanted = {name: value for name, value in options.items() if name in declared(CasesOptions)}
    with sparing_installs():
        found = perfkit.cases(*workloads or [], **wanted)
    print_frame(found, "")
    say(f"{len(found)} in all.")
