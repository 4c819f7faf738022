"""The `perfkit` command. It only joins the verbs, and imports them late so that `--help` is quick."""

import functools
import inspect
import os
import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer import Argument, Option

import perfkit
from perfkit import flags
from perfkit.errors import PerfkitError, choose
from perfkit.flags import Fail, Format, IndexUrl, Name, Out, Python, Runs, Text, Texts, Torchbench, Workloads

app = typer.Typer(
    help="Find PyTorch performance regressions, and tell the real ones from noise.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def command(*groups: Callable[..., None], name: str | None = None) -> Callable[[Callable[..., None]], None]:
    def register(function: Callable[..., None]) -> None:
        own = [p for p in inspect.signature(function).parameters.values() if p.kind != p.VAR_KEYWORD]
        shared = [p for group in groups for p in inspect.signature(group).parameters.values()]

        @functools.wraps(function)
        def guarded(**given: Any) -> None:
            try:
                function(**{key: value for key, value in given.items() if value is not None})
            except KeyboardInterrupt as interrupt:
                print(f"\nperfkit: interrupted. {interrupt}", file=sys.stderr)
                raise typer.Exit(130) from None

        guarded.__signature__ = inspect.Signature(own + shared)  # type: ignore[attr-defined]
        guarded.__annotations__ = {parameter.name: parameter.annotation for parameter in own + shared}
        app.command(name)(guarded)

    return register


@app.callback(invoke_without_command=True)
def _version(version: Annotated[bool, Option("--version", help="Show the version.")] = False) -> None:
    if version:
        print(f"perfkit {perfkit.__version__}")


@command(flags.configuration, flags.effort, flags.session, flags.store)
def run(
    workloads: Workloads = None,
    dry_run: Annotated[bool, Option("--dry-run", help="List the cases, and measure nothing.")] = False,
    **options: Any,
) -> None:
    """Measure workloads, and store the run."""
    if dry_run:
        _list_cases(workloads, options)
        return
    from perfkit.render.tables import measured

    stored = perfkit.run(*workloads or [], **options)
    print(measured(stored).text())
    _say(f"Stored as {stored.name}.")


@command(flags.sides, flags.configuration, flags.effort, flags.session, flags.store)
def ab(
    workloads: Workloads = None,
    baseline_options: Annotated[Texts, flags.inductor_option("--baseline-option")] = None,
    target_options: Annotated[Texts, flags.inductor_option("--target-option")] = None,
    baseline_index_url: IndexUrl = None,
    target_index_url: IndexUrl = None,
    format: Format = "table",
    fail_on_regression: Fail = False,
    dry_run: Annotated[bool, Option("--dry-run", help="List the cases, and measure nothing.")] = False,
    **options: Any,
) -> None:
    """Compare two builds or settings in paired processes."""
    if dry_run:
        _list_cases(workloads, options | {"python": options.get("target_python") or options.get("python")})
        return
    show = _shower(format, fail_on_regression)
    result = perfkit.ab(
        *workloads or [],
        baseline_options=baseline_options,
        target_options=target_options,
        baseline_index_url=baseline_index_url,
        target_index_url=target_index_url,
        **options,
    )
    _say(f"Stored as {result.target.name}.")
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
    show = _shower(format, fail_on_regression)
    show(perfkit.confirm(*_one_or_two(runs), index_url=index_url, torchbench=torchbench, **options))


@command(flags.thresholds, flags.store)
def compare(runs: Runs, format: Format = "table", fail_on_regression: Fail = False, **options: Any) -> None:
    """Print the comparison of two runs."""
    show = _shower(format, fail_on_regression)
    show(perfkit.compare(*_one_or_two(runs), **options))


@command(flags.thresholds, flags.store)
def report(
    runs: Runs,
    notebook: Annotated[
        Text, Option(help="regression, backends, optimizers or a path.  [default: what suits the data]")
    ] = None,
    out: Out = None,
    fail_on_regression: Fail = False,
    **options: Any,
) -> None:
    """Write report.html, report.ipynb, issue.md and comparison.csv."""
    written = perfkit.report(*_one_or_two(runs), notebook=notebook, out=out, **options)
    _say(*(notice.text for notice in written.comparison.warnings), written.comparison.headline())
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
        _say(*(notice.text for notice in stored.notices))
        verb = "Already stored" if stored.name in before else "Stored"
        _say(f"{verb} as {stored.name}, {stored.date or 'with no date'}.")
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
    _print_frame(perfkit.runs(**options), "The store has no runs. Make one with `perfkit run` or `perfkit import`.")


@command()
def workloads(
    pattern: Annotated[str, Argument(help="A suite, or a glob such as 'timm/resnet*'.")] = "*",
    python: Python = None,
    torchbench: Torchbench = None,
) -> None:
    """List the workloads that can be measured."""
    found = perfkit.workloads(pattern, python=python, torchbench=torchbench)
    print(*(f"{item.suite}/{item.model}" for item in found.itertuples() if item.model), sep="\n")
    _say(*(f"{item.suite}: {item.note}" for item in found.itertuples() if item.note))


@command(flags.store)
def demo(out: Out = None, **options: Any) -> None:
    """Measure a planted slowdown, and write its report."""
    _say("Planting a slowdown: the target runs with Inductor's vectorisation off.")
    written = perfkit.demo(out=out, **options)
    print(perfkit.write(written.comparison))
    print(written.path.absolute())


def _one_or_two(runs: list[str]) -> list[str]:
    if len(runs) > 2:
        raise PerfkitError(
            f"{len(runs)} runs were named, not one or two. If the shell expanded a glob, put it in quotes."
        )
    return runs


def _shower(format: str, fail_on_regression: bool) -> Callable[[Any], None]:
    """Checks the format now, before any measuring."""
    from perfkit.render.formats import FORMATS

    choose("--format", format, FORMATS)

    def show(result: Any) -> None:
        _say(*(notice.text for notice in result.warnings if format != "table"))  # the table opens with them
        print(perfkit.write(result, format), end="")
        raise typer.Exit(int(fail_on_regression and result.regressed))

    return show


def _list_cases(workloads: Texts, options: dict[str, Any]) -> None:
    wanted = inspect.signature(flags.configuration).parameters
    found = perfkit.cases(*workloads or [], **{name: value for name, value in options.items() if name in wanted})
    _print_frame(found, "")
    _say(f"{len(found)} in all.")


def _print_frame(frame: Any, if_empty: str) -> None:
    from perfkit.render.markup import Table

    if frame.empty:
        _say(if_empty)
    else:
        print(Table(list(frame.columns), frame.astype(str).to_numpy().tolist()).text())


def _say(*lines: str) -> None:
    for line in lines:
        print("".join(c if c.isprintable() or c == "\n" else "?" for c in line), file=sys.stderr)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        app(prog_name="perfkit")
    except PerfkitError as error:
        _say(f"perfkit: {error}")
        sys.exit(2)
    except OSError as error:
        where = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        _say(f"perfkit: {where}{error.strerror or error}. Check the path, its permissions and the free disk space.")
        sys.exit(2)
