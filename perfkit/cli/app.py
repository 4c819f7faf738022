"""What all commands share. They only call the public functions, which are imported late so that `--help` is quick."""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import click
from click.core import ParameterSource

import perfkit
from perfkit.cli.flags import FLAGS, GROUPS, Flag
from perfkit.errors import PerfkitError, choose

GATE = {"not_worse": 0, "worse": 1, "cannot_tell": 3}  # the exit status of each answer


@click.group()
@click.version_option(perfkit.__version__, message="perfkit %(version)s")
def app() -> None:
    """Find PyTorch performance regressions, and tell the real ones from noise."""


class Command(click.Command):
    """Its help has the usual flags first, then the others by group. Its function gets only those that are given."""

    def __init__(self, *arguments: Any, usual: Sequence[str], **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self.usual = usual

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        flags = [parameter for parameter in self.get_params(ctx) if isinstance(parameter, click.Option)]
        records = {flag.name: flag.get_help_record(ctx) for flag in flags}
        help_flag = flags[-1].name
        for heading, names in {"Options": [*self.usual, help_flag], **GROUPS}.items():
            rows = [record for name in names if (record := records.pop(name, None))]
            if rows:
                with formatter.section(heading):
                    formatter.write_dl(rows, col_max=28)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """papermill's `-p NAME VALUE` is `--parameter NAME=VALUE`."""
        args = list(args)
        while "-p" in args and any("--parameter" in parameter.opts for parameter in self.params):
            at = args.index("-p")
            if len(args) < at + 3:
                raise PerfkitError("-p takes a name and a value, as in -p title Monday.")
            args[at : at + 3] = [f"--parameter={args[at + 1]}={args[at + 2]}"]
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> None:
        assert self.callback
        try:
            self.callback(**given_on_line(ctx))
        except KeyboardInterrupt as interrupt:
            say(f"\nperfkit: interrupted. {interrupt}")
            sys.exit(130)
        except BrokenPipeError:  # click would exit with 1, which means a regression
            sys.exit(141)
        except EOFError as error:  # and so it would for this
            raise RuntimeError("an input ended early") from error


def given_on_line(ctx: click.Context) -> dict[str, Any]:
    """The arguments and flags that were typed. For the others, the function's own defaults hold."""
    given = {}
    for name, value in ctx.params.items():
        if ctx.get_parameter_source(name) is ParameterSource.COMMANDLINE:
            given[name] = list(value) if isinstance(value, tuple) else value
    return given


def command(
    name: str,
    usual: Sequence[str] = (),
    others: Sequence[str] = (),
    reworded: Mapping[str, Flag] | None = None,
    required: Sequence[str] = (),
) -> Callable[[Callable[..., None]], click.Command]:
    """Register a command with the flags `usual` and `others`. `reworded` has those whose help differs here."""
    flags = FLAGS | dict(reworded or {})
    options = [_option(flag, flags[flag], flag in required) for flag in dict.fromkeys([*usual, *others])]
    return app.command(name, cls=Command, params=options, usual=usual)


def _option(name: str, flag: Flag, required: bool) -> click.Option:
    spellings = [flag.spelling or "--" + name.replace("_", "-"), name]
    repeats = flag.type is list
    help = flag.help
    if repeats:
        help += " May be repeated."
    if flag.default:
        help += f"  [default: {flag.default}]"
    if flag.type is bool:
        return click.Option(spellings, is_flag=True, help=help)
    parsed_as = str if repeats else flag.type
    return click.Option(spellings, type=parsed_as, multiple=repeats, required=required, metavar=flag.metavar, help=help)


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
        sys.exit(GATE[answer])
    if fail_on_regression and regressed:
        sys.exit(1)
    if fail_on_regression and answer == "cannot_tell":
        say(f"perfkit: exiting with 0, though the answer is cannot_tell; --gate would exit with 3. {headline}".strip())


def print_preview(function: Callable[..., Any], arguments: Sequence[str], flags: Mapping[str, Any]) -> None:
    from perfkit.measuring.dry_run import preview_of

    preview = preview_of(lambda: function(*arguments, **flags))
    print_frame(preview.cases, "")
    say(*preview.lines)


def print_frame(frame: Any, if_empty: str) -> None:
    from perfkit.reporting.text_tables import verbatim_text

    if frame.empty:
        say(if_empty)
    else:
        print(verbatim_text(frame))


def say(*lines: str) -> None:
    for line in lines:
        print("".join(c if c.isprintable() or c == "\n" else "?" for c in line), file=sys.stderr)
