"""Text in HTML, in Markdown or in a terminal. Whatever it holds, it stays text."""

from __future__ import annotations

import html
import re
from collections.abc import Sequence
from urllib.parse import quote

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_OWN_COMMAND = re.compile(r"\\?`(perfkit [a-z]+(?: --[a-z]+)?)\\?`")  # the only markup in perfkit's sentences
_AUTOLINK = re.compile(r"@(?=\w)|(?<!&)#(?=\d)|(?:https?|ftp):(?=//)|\bwww(?=\.)", re.IGNORECASE)
_SAFE_ADDRESS = re.compile(r"https?://[^\s/@]+(/\S*)?|(?!//)[\w%./+#-]+")  # none holds a password
_SPECIAL = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])")


def printable(text: str) -> str:
    return _CONTROL.sub("\ufffd", text)


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def to_html(text: str) -> str:
    return _OWN_COMMAND.sub(r"<code>\1</code>", html.escape(printable(text)))


def unlinked(text: str) -> str:
    """HTML that GitHub will not turn into a mention or a link."""
    return without_autolinks(html.escape(one_line(text), quote=False))


def without_autolinks(escaped: str) -> str:
    """A word joiner follows what would begin a mention, the number of an issue or an address."""
    return _AUTOLINK.sub(r"\g<0>&#8288;", escaped)


def is_safe_address(address: str) -> bool:
    """Whether it is that of a web page, or is relative."""
    return bool(_SAFE_ADDRESS.fullmatch(address))


def linked(shown: str, address: str) -> str:
    """`shown` is HTML."""
    return f'<a href="{html.escape(address)}">{shown}</a>' if is_safe_address(address) else shown


def markdown_link(text: str, address: str) -> str:
    if not (address.startswith("http") and is_safe_address(address)):
        return to_markdown(text)
    quoted = quote(address, safe=":/?=&%#+,;@")
    return f"<{quoted}>" if text == address else f"[{to_markdown(text)}]({quoted})"


def to_markdown(text: str) -> str:
    return _OWN_COMMAND.sub(r"`\1`", _SPECIAL.sub(r"\\\g<0>", unlinked(text)))


def markdown_table(lines: Sequence[Sequence[str]], is_figures: Sequence[bool]) -> str:
    """The first line is the heading. Cells are Markdown already."""
    if not lines:
        return ""
    rule = ["--:" if right else "---" for right in is_figures]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (lines[0], rule, *lines[1:]))


def fenced(text: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall(r"`+", text))])
    return f"{fence}{language}\n{printable(text)}\n{fence}"
