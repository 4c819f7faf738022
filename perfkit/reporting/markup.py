"""Text in HTML, in Markdown or in a terminal. Whatever it holds, it stays text."""

from __future__ import annotations

import html
import re

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_OWN_COMMAND = re.compile(r"\\?`(perfkit [a-z]+(?: --[a-z]+)?)\\?`")  # the only markup in perfkit's sentences
_SPECIAL = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])")


def printable(text: str) -> str:
    return _CONTROL.sub("\ufffd", text)


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def to_html(text: str) -> str:
    return _OWN_COMMAND.sub(r"<code>\1</code>", html.escape(printable(text)))


def unlinked(text: str) -> str:
    """HTML that GitHub will not turn into a mention or a link to an issue: a word joiner follows `@` and `#`."""
    return re.sub(r"(@|(?<!&)#)(?=\w)", r"\1&#8288;", html.escape(one_line(text), quote=False))


def to_markdown(text: str) -> str:
    return _OWN_COMMAND.sub(r"`\1`", _SPECIAL.sub(r"\\\g<0>", unlinked(text)))


def fenced(text: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall(r"`+", text))])
    return f"{fence}{language}\n{printable(text)}\n{fence}"
