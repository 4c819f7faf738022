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
from perfkit.errors import PerfkitError, choose

app = typer.Typer(
    help="Find PyTorch performance regressions, and tell the real ones from noise.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Text = str | None
Texts = list[str] | None
Runs = Annotated[
    list[str], Argument(metavar="[BASELINE] TARGET", help="Each a name, date, version, `latest`, file, folder or glob.")
]
Workloads = Annotated[
    Texts,
    Argument(metavar="WORKLOAD...", help="A suite, suite/model, glob, file.py:function, suite file or repro line."),
]
Name = Annotated[Text, Option(help="The name to store the run under.")]
Out = Annotated[Text, Option(metavar="DIR", help="Where to write.  [default: reports/NAME]")]
Python = Annotated[Text, Option(help="An interpreter, a venv or conda folder, or a requirement such as torch==2.13.0.")]
IndexUrl = Annotated[Text, Option(help="The package index for a requirement, as nightlies need.")]
Env = Annotated[Texts, Option(metavar="NAME=VALUE", help="An environment variable; may be repeated.")]
Torchbench = Annotated[Text, Option(metavar="DIR", help="A checkout of pytorch/benchmark.  [env: PERFKIT_TORCHBENCH]")]
Threshold = Annotated[Text, Option(help="The smallest change in latency that matters, as 0.05 or 5%.")]
Budget = Annotated[float | None, Option(help="Seconds for each case, cold compilation aside.  [default: 120]")]


def _inductor_option(flag: str) -> Any:
    return Option(flag, metavar="NAME=VALUE", help="An Inductor option, such as cpp.simdlen=1; may be repeated.")


# Groups of options. `command` adds them to a command, which gets those that were given as keywords.


def _store(
    store: Annotated[Text, Option(metavar="DIR", help="The store.  [default: $PERFKIT_STORE or ./data]")] = None,
) -> None: ...


def _configuration(
    backends: Annotated[
        Text, Option(help="Such as eager,jit,inductor,aot_inductor,module:function.  [default: eager,inductor]")
    ] = None,
    threads: Annotated[Text, Option(help="single, multiple or all, which is both.  [default: all]")] = None,
    mode: Annotated[Text, Option(help="inference, training or optimizer. Here and below, a list gives each.")] = None,
    device: Annotated[Text, Option(help="cpu or cuda.")] = None,
    dtype: Annotated[Text, Option(help="float32, or autocast to bfloat16 or float16.")] = None,
    layout: Annotated[Text, Option(help="Channels first or last.")] = None,
    shape: Annotated[Text, Option(help="static or dynamic.")] = None,
    wrapper: Annotated[Text, Option(help="default or cpp.")] = None,
    batch_size: Annotated[Text, Option(help="0 keeps the model's own.")] = None,
    freezing: Annotated[
        bool | None, Option("--freezing/--no-freezing", help="Freeze the weights for inference.")
    ] = None,
    options: Annotated[Texts, _inductor_option("--option")] = None,
    optimizers: Annotated[
        Texts, Option("--optimizer", help="Time step() of: all, Adam, 'Adam, fused' or file.py:Class.")
    ] = None,
    torchbench: Torchbench = None,
    python: Python = None,
    index_url: IndexUrl = None,
) -> None: ...


def _effort(
    env: Env = None,
    processes: Annotated[int | None, Option(help="For each case and side.  [default: 3; for ab, up to 48]")] = None,
    compiles: Annotated[
        int | None, Option(help="How many of them compile cold.  [default: 1; for ab, up to 6]")
    ] = None,
    note: Annotated[Text, Option(help="A sentence that every report of this run will show.")] = None,
) -> None: ...


def _session(
    name: Name = None,
    timeout: Annotated[
        float | None, Option(help="Seconds that one case may take in one process.  [default: 1800]")
    ] = None,
    cores: Annotated[Text, Option(help="The cores to pin to, such as 0-7.  [default: every physical core]")] = None,
    resume: Annotated[bool, Option("--resume", help="Go on with an interrupted run.")] = False,
    quiet: Annotated[bool, Option("--quiet", help="Show no progress.")] = False,
) -> None: ...


def _sides(
    baseline_python: Python = None,
    target_python: Python = None,
    baseline_env: Env = None,
    target_env: Env = None,
    threshold: Threshold = None,
    budget: Budget = None,
) -> None: ...


def _thresholds(
    threshold: Threshold = None,
    compile_threshold: Annotated[Text, Option(help="The same for compile latency.  [default: 20%]")] = None,
    memory_threshold: Annotated[Text, Option(help="The same for memory.  [default: 10%]")] = None,
    count_threshold: Annotated[Text, Option(help="The same for graph counts.  [default: 0]")] = None,
) -> None: ...


Format = Annotated[
    str, Option("--format", help="table, json, csv, markdown, inductor[-2023|-2024], torchbench, optim or blade.")
]
Fail = Annotated[bool, Option("--fail-on-regression", help="Exit with 1 on a regression or a new failure.")]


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


@command(_configuration, _effort, _session, _store)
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


@command(_sides, _configuration, _effort, _session, _store)
def ab(
    workloads: Workloads = None,
    baseline_options: Annotated[Texts, _inductor_option("--baseline-option")] = None,
    target_options: Annotated[Texts, _inductor_option("--target-option")] = None,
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


@command(_sides, _session, _store)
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


@command(_thresholds, _store)
def compare(runs: Runs, format: Format = "table", fail_on_regression: Fail = False, **options: Any) -> None:
    """Print the comparison of two runs."""
    show = _shower(format, fail_on_regression)
    show(perfkit.compare(*_one_or_two(runs), **options))


@command(_thresholds, _store)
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


@command(_store, name="import")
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


@command(_store)
def export(
    run: Annotated[str, Argument(metavar="RUN")],
    format: Annotated[str, Option("--format", help="dynamo, userbenchmark, v3 or csv.")],
    out: Out = None,
    **options: Any,
) -> None:
    """Write a run in a format that an existing dashboard takes."""
    print(*perfkit.export(run, format, out=out, **options), sep="\n")


@command(_store)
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


@command(_store)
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
    wanted = inspect.signature(_configuration).parameters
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
