"""What all commands share. They only call the public functions, which are imported late so that `--help` is quick."""

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer import Option
from typer.core import TyperCommand

import perfkit
from perfkit.cli.flags import flags_of
from perfkit.errors import PerfkitError, choose
from perfkit.options import Options

GATE = {"not_worse": 0, "worse": 1, "cannot_tell": 3}  # the exit status of each answer

app = typer.Typer(
    help="Find PyTorch performance regressions, and tell the real ones from noise.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """papermill's `-p NAME VALUE` is `--parameter NAME=VALUE`. typer has no flag that repeats with two values."""
        args = list(args)
        while "-p" in args and any("--parameter" in parameter.opts for parameter in self.params):
            at = args.index("-p")
            if len(args) < at + 3:
                raise PerfkitError("-p takes a name and a value, as in -p title Monday.")
            args[at : at + 3] = [f"--parameter={args[at + 1]}={args[at + 2]}"]
        return super().parse_args(ctx, args)


def command(*groups: type[Options], name: str | None = None) -> Callable[[Callable[..., None]], None]:
    """Register a command. It gets a flag for each option of `groups`, and those that were given as keywords."""

    def register(function: Callable[..., None]) -> None:
        parameters = inspect.signature(function).parameters.values()
        own = [parameter for parameter in parameters if parameter.kind != parameter.VAR_KEYWORD]
        shared = [parameter for group in groups for parameter in flags_of(group)]

        @functools.wraps(function)
        def guarded(**given: Any) -> None:
            try:
                function(**{key: value for key, value in given.items() if value is not None})
            except KeyboardInterrupt as interrupt:
                print(f"\nperfkit: interrupted. {getattr(interrupt, 'in_shell', interrupt)}", file=sys.stderr)
                raise typer.Exit(130) from None
            except BrokenPipeError:  # typer would exit with 1, which means a regression
                raise typer.Exit(141) from None
            except EOFError as error:  # and so it would for this
                raise RuntimeError("an input ended early") from error

        guarded.__signature__ = inspect.Signature(own + shared)  # type: ignore[attr-defined]
        guarded.__annotations__ = {parameter.name: parameter.annotation for parameter in own + shared}
        app.command(name, cls=_Command)(guarded)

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


def comparison_printer(format: str, fail_on_regression: bool, gate: bool) -> Callable[[Any], None]:
    """A function that prints a comparison and exits. The format is checked now, before any measuring."""
    from perfkit.formats.writing import FORMATS

    choose("--format", format, FORMATS)

    def show(result: Any) -> None:
        if format != "table":  # the table opens with them
            say(*(notice.text for notice in result.warnings))
        print(perfkit.write(result, format), end="")
        exit_with(result.answer, result.regressed, result.headline(), fail_on_regression, gate)

    return show


def exit_with(answer: str, regressed: bool, headline: str, fail_on_regression: bool, gate: bool) -> None:
    """End with the status that the flags ask for."""
    if gate:
        raise typer.Exit(GATE[answer])
    if fail_on_regression and regressed:
        raise typer.Exit(1)
    if fail_on_regression and answer == "cannot_tell":
        say(f"perfkit: exiting with 0, though the answer is cannot_tell; --gate would exit with 3. {headline}".strip())


def print_preview(preview: Callable[..., Any], *arguments: Any, **options: Any) -> None:
    from perfkit.measuring.interpreters import sparing_installs

    with sparing_installs():
        cases, lines = preview(*arguments, **options)
    print_frame(cases, "")
    say(*lines)


def print_frame(frame: Any, if_empty: str) -> None:
    from perfkit.reporting.text_tables import verbatim_text

    if frame.empty:
        say(if_empty)
    else:
        print(verbatim_text(frame))


def say(*lines: str) -> None:
    for line in lines:
        print("".join(c if c.isprintable() or c == "\n" else "?" for c in line), file=sys.stderr)
