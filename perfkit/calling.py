"""What every public function does for a Python caller: it checks keywords, and words its messages in Python."""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Callable
from typing import Any, TypeVar

from perfkit import options
from perfkit.errors import Interrupted, PerfkitError, suggest

Result = TypeVar("Result")

# A flag that stands as a word of its own, and its value if it has one of those that perfkit's messages suggest.
_FLAG = re.compile(r"(?<![^\s(])(--[a-z][a-z-]*)(?![\w=])(?: (cpu|cuda|eager|slurm|both|csv|\d+|[A-Z]{3,})\b)?")
_COMMAND = re.compile(r"`perfkit ([a-z-]+)([^`]*)`")
_ARGUMENT = re.compile(r"(--[a-z-]+)(?: (?!--)(\S+))?|(\S+)")


class UnknownKeyword(PerfkitError, TypeError):
    """Bad input to perfkit, and a bad call to Python: an `except` of either catches it."""


def public(function: Callable[..., Result], module: str = "") -> Callable[..., Result]:
    """`function` as users call it. `module` is where they find it."""
    module = module or function.__module__
    parameters = inspect.signature(function).parameters.values()
    known = [parameter.name for parameter in parameters if parameter.kind != parameter.VAR_POSITIONAL]

    @functools.wraps(function)
    def checked(*arguments: Any, **keywords: Any) -> Result:
        for keyword in keywords:
            if keyword not in known:
                name = f"{module}.{function.__name__}"
                hint = suggest(keyword, known) or f" help({name}) lists what it takes."
                raise UnknownKeyword(f"There is no setting called {keyword!r} in {name}().{hint}")
        try:
            return function(*arguments, **keywords)
        except PerfkitError as error:
            error.in_python = in_python(error.in_shell)
            raise
        except Interrupted:
            raise
        except KeyboardInterrupt as interrupt:
            interrupted = Interrupted(in_python(str(interrupt)))
            interrupted.in_shell = str(interrupt)
            raise interrupted from None

    checked.__module__ = module  # so that pickle finds it, as a process pool needs
    return checked


def in_python(message: str) -> str:
    """A message with its commands as calls and its flags as keywords: `--resume` becomes `resume=True`."""
    message = _COMMAND.sub(_as_call, message)
    return _FLAG.sub(lambda found: _as_keyword(found[1], found[2]) or found[0], message)


def _as_call(command: re.Match[str]) -> str:
    name = "import_runs" if command[1] == "import" else command[1].replace("-", "_")
    arguments = [word or _as_keyword(flag, value) or flag for flag, value, word in _ARGUMENT.findall(command[2])]
    return f"perfkit.{name}({', '.join(arguments)})"


def _as_keyword(flag: str, value: str | None) -> str:
    """Empty for a flag that is not perfkit's, such as one in a quoted command."""
    if flag not in _keywords():
        return ""
    name, is_switch = _keywords()[flag]
    if is_switch:
        return f"{name}=True"
    if not value:
        return f"`{name}`"
    return f"{name}={value}" if value.isdigit() or value.isupper() else f"{name}={value!r}"


@functools.cache
def _keywords() -> dict[str, tuple[str, bool]]:
    """Each flag -> its keyword, and whether it is only on or off."""
    found = {"--format": ("format", False), "--why": ("why", False)}
    for group in vars(options).values():
        if isinstance(group, type) and issubclass(group, options.Options):
            for name, option in options.declared(group).items():
                found[option.flag.spelling or "--" + name.replace("_", "-")] = (name, option.type is bool)
    return found
