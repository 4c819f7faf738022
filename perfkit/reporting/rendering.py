"""Fill in the Jinja templates of `perfkit/templates`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from perfkit import units
from perfkit.privacy import without_folders
from perfkit.reporting import markup

TEMPLATES = Path(__file__).parent.parent / "templates"

_environment = jinja2.Environment(
    loader=jinja2.FileSystemLoader(TEMPLATES),
    autoescape=jinja2.select_autoescape(["html.j2"]),  # a Markdown template escapes with the filters below
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_environment.filters |= {
    "count": units.count,
    "fenced": markup.fenced,
    "markdown": markup.to_markdown,
    "markdown_link": markup.markdown_link,
    "one_line": markup.one_line,
    "printable": markup.printable,
    "seconds": lambda seconds: units.show(seconds, "s"),
    "unlinked": markup.unlinked,
    "without_folders": without_folders,
    "words": lambda text: Markup(markup.to_html(text)),
}
_environment.tests["safe_address"] = markup.is_safe_address


def template(name: str) -> jinja2.Template:
    return _environment.get_template(name)


def render(name: str, /, **values: Any) -> str:
    return template(name).render(**values)


def macros(name: str) -> Any:
    """A template's macros, as functions that return text."""
    return template(name).module
