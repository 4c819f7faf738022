"""What all commands share. They only join the verbs, and import them late so that `--help` is quick."""

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer import Option

import perfkit
from perfkit.errors import PerfkitError, choose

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


def one_or_two(runs: list[str]) -> list[str]:
    if len(runs) > 2:
        raise PerfkitError(
            f"{len(runs)} runs were named, not one or two. If the shell expanded a glob, put it in quotes."
        )
    return runs


def shower(format: str, fail_on_regression: bool) -> Callable[[Any], None]:
    """Checks the format now, before any measuring."""
    from perfkit.formats.writing import FORMATS

    choose("--format", format, FORMATS)

    def show(result: Any) -> None:
        say(*(notice.text for notice in result.warnings if format != "table"))  # the table opens with them
        print(perfkit.write(result, format), end="")
        raise typer.Exit(int(fail_on_regression and result.regressed))

    return show


def print_frame(frame: Any, if_empty: str) -> None:
    from perfkit.reporting.markup import Table

    if frame.empty:
        say(if_empty)
    else:
        print(Table(list(frame.columns), frame.astype(str).to_numpy().tolist()).text())


def say(*lines: str) -> None:
    for line in lines:
        print("".join(c if c.isprintable() or c == "\n" else "?" for c in line), file=sys.stderr)
