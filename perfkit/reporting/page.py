"""A report's page: one file that loads nothing, and runs only its own script."""

from __future__ import annotations

import base64
import hashlib
import re

import perfkit
from perfkit.reporting.anchors import with_anchors
from perfkit.reporting.rendering import render

# A plot is drawn in these, which the page swaps for its own colours.
INK, PAPER = "#010203", "#fffffe"
LAB_ONLY = "lab-only"  # the tag of a cell that a report neither runs nor shows
EMPTY = "perfkit-none"  # the class of an output that only says "none", and the ID of such a figure
_FOR_JUPYTERLAB = re.compile(r"<(style|script) data-perfkit>.*?</\1>", re.DOTALL)


def page_of(title: str, body: str) -> str:
    """`body` is HTML."""
    script = render("tables.js") + render("page.js")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    body = with_anchors(without_dress(body))
    return render("page.html.j2", title=title, body=body, script=script, digest=digest, version=perfkit.__version__)


def without_dress(body: str) -> str:
    """Each output brings the style and the script for JupyterLab's sake. A page needs them once."""
    return _FOR_JUPYTERLAB.sub("", body)


def inline_figure(svg: str) -> str:
    """A drawing of matplotlib's as HTML that scales, in the page's font and colours."""
    svg = re.sub(r"<metadata>.*?</metadata>", "", svg[svg.index("<svg") :], flags=re.DOTALL)
    svg = re.sub(r"font-family: [^;\"]+", "font-family: inherit", svg)
    svg = svg.replace(INK, "currentColor").replace(PAPER, "none")
    width = re.search(r'width="([\d.]+)pt"', svg)  # at 1.07 pixels to a point, its labels can still be read
    least = f' style="--least: {1.07 * float(width[1]):.0f}px"' if width else ""
    return f'<div class="perfkit"><figure role="img" aria-label="A plot"{least}>{svg}</figure></div>'
