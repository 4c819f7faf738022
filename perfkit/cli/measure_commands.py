"""The commands that measure."""

import inspect
from typing import Annotated, Any

from typer import Argument, Option

import perfkit
from perfkit.cli import flags
from perfkit.cli.app import command, one_or_two, print_frame, say, shower
from perfkit.cli.flags import Fail, Format, IndexUrl, Out, Python, Runs, Texts, Torchbench, Workloads


@command(flags.configuration, flags.effort, flags.session, flags.spread, flags.store)
def run(
    workloads: Workloads = None,
    dry_run: Annotated[bool, Option("--dry-run", help="List the cases, and measure nothing.")] = False,
    **options: Any,
) -> None:
    """Measure workloads, and store the run."""
    if dry_run:
        _list_cases(workloads, options)
        return
    from perfkit.reporting.tables import measured

    stored = perfkit.run(*workloads or [], **options)
    print(measured(stored).text())
    say(*(notice.text for notice in stored.notices), f"Stored as {stored.name}.")


@command(flags.sides, flags.side_options, flags.configuration, flags.effort, flags.session, flags.spread, flags.store)
def ab(
    workloads: Workloads = None,
    format: Format = "table",
    fail_on_regression: Fail = False,
    dry_run: Annotated[bool, Option("--dry-run", help="List the cases, and measure nothing.")] = False,
    **options: Any,
) -> None:
    """Compare two builds or settings in paired processes."""
    if dry_run:
        _list_cases(workloads, options | {"python": options.get("target_python") or options.get("python")})
        return
    show = shower(format, fail_on_regression)
    result = perfkit.ab(*workloads or [], **options)
    say(f"Stored as {result.target.name}.")
    show(result)


@command(flags.sides, flags.session, flags.store)
def confirm(
    runs: Runs,
    index_url: IndexUrl = None,
    torchbench: Torchbench = None,
    format: Format = "table",
    fail_on_regression: Fail = False,
    **options: Any,
) -> None:
    """Measure again, paired, the rows that a comparison flags."""
    show = shower(format, fail_on_regression)
    show(perfkit.confirm(*one_or_two(runs), index_url=index_url, torchbench=torchbench, **options))


@command(flags.store)
def merge(
    name: Annotated[str, Argument(help="The --name that the shards share.")],
    folders: Annotated[Texts, Argument(metavar="[DIR...]", help="Folders that hold other machines' stores.")] = None,
    **options: Any,
) -> None:
    """Join the shards of a run."""
    stored = perfkit.merge(name, *folders or [], **options)
    say(*(notice.text for notice in stored.notices))
    print(stored.name)


@command()
def workloads(
    pattern: Annotated[str, Argument(help="A suite, or a glob such as 'timm/resnet*'.")] = "*",
    python: Python = None,
    torchbench: Torchbench = None,
) -> None:
    """List the workloads that can be measured."""
    found = perfkit.workloads(pattern, python=python, torchbench=torchbench)
    print(*(f"{item.suite}/{item.model}" for item in found.itertuples() if item.model), sep="\n")
    say(*(f"{item.suite}: {item.note}" for item in found.itertuples() if item.note))


@command(flags.store)
def demo(out: Out = None, **options: Any) -> None:
    """Measure a planted slowdown, and write its report."""
    say("Planting a slowdown: the target runs with Inductor's vectorisation off.")
    written = perfkit.demo(out=out, **options)
    print(perfkit.write(written.comparison))
    print(written.path.absolute())


def _list_cases(workloads: Texts, options: dict[str, Any]) -> None:
    wanted = inspect.signature(flags.configuration).parameters
    found = perfkit.cases(
        *workloads or [], **{name: value for name, value in options.items() if name in (*wanted, "shard")}
    )
    print_frame(found, "")
    say(f"{len(found)} in all.")
