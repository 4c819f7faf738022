"""The one error that users are meant to see."""

from __future__ import annotations

import difflib
from collections.abc import Iterable


class PerfkitError(Exception):
    """Bad input. The message names the file or argument, the cause and the next step."""

    def _render_traceback_(self) -> list[str]:
        """IPython shows this in place of a traceback."""
        return [f"perfkit: {self}"]


class Interrupted(KeyboardInterrupt):
    """An interrupt of a measurement. Its message says what is kept."""

    def _render_traceback_(self) -> list[str]:
        return [f"perfkit: interrupted. {self}".strip()]


def suggest(word: str, known: Iterable[str], most: int = 3) -> str:
    """A sentence naming the closest of `known`, with a leading space, or nothing."""
    by_case = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word.lower(), by_case, n=most)
    return f" Did you mean {' or '.join(by_case[name] for name in close)}?" if close else ""


def choose(what: str, word: str, known: Iterable[str]) -> str:
    """Return `word` if it is one of `known`; otherwise refuse it, listing the choices."""
    known = list(known)
    if word not in known:
        raise PerfkitError(f"{what} cannot be {word!r}. Choose from {', '.join(known)}.")
    return word
