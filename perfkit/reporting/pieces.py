"""What every page is made of. A piece is the HTML that one cell shows; with nothing to show it is None."""

from __future__ import annotations

import html
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from perfkit.records import Notice
from perfkit.reporting.markup import Table, one_line, printable, to_html

TEMPLATE = Path(__file__).parent / "template"
UNFOLDED_ROWS = 30


@dataclass(frozen=True)
class Html:
    body: str

    def _repr_html_(self) -> str:
        # The last two classes keep JupyterLab from typesetting what stands between dollar signs.
        return f'<div class="perfkit tex2jax_ignore mathjax_ignore">{self.body}</div>'

    def __repr__(self) -> str:
        return "(shown as HTML)"


def piece(*parts: str | Table, otherwise: str = "") -> Html | None:
    body = "".join(part if isinstance(part, str) else folded(part) for part in parts if part)
    if body:
        return Html(body)
    return Html(f'<p class="quiet">{otherwise}</p>') if otherwise else None


def opening(headline: str, answer: str, about: str, cautions: Iterable[Notice] = ()) -> str:
    """The top of a page, which also brings the style of all pieces. `answer` gives its colour; `about` is HTML."""
    subtitle = f'<p class="quiet">{about}</p>' if about else ""
    return (
        f"<style>{(TEMPLATE / 'pieces.css').read_text()}</style>"
        f'<p class="verdict {answer}">{to_html(headline)}</p>'
        + subtitle
        + listing("ul", "cautions", (f"<li>{to_html(notice.text)}</li>" for notice in cautions))
    )


def folded(table: Table, most: int = UNFOLDED_ROWS) -> str:
    """A long table shows its first rows, and holds the whole in a fold."""
    whole = table.html()
    size = len(table.rows)
    if size <= most:
        return whole
    short = table.first(most // 2)
    top = f'<div class="first-rows">{short.html()}</div>' if short.rows else ""
    return f'<div class="long">{top}{fold(f"All {size:,} rows", whole)}</div>'


def fold(summary: str, body: str, shown: bool = False) -> str:
    tag = "<details open>" if shown else "<details>"
    return f"{tag}<summary>{to_html(summary)}</summary>{body}</details>"


def heading(text: str, table: Table, most: int = UNFOLDED_ROWS) -> str:
    return f"<h3>{to_html(text)}</h3>{folded(table, most)}" if table else ""


def listing(tag: str, name: str, items: Iterable[str]) -> str:
    body = "".join(items)
    return f'<{tag} class="{name}">{body}</{tag}>' if body else ""


def code(text: str) -> str:
    return f"<pre>{html.escape(printable(text))}</pre>"


def picker(label: str, options: Mapping[str, Any], show: Callable[[Any], Html | None]) -> Any:
    """A drop-down list for JupyterLab, above what `show` makes of the choice."""
    import ipywidgets

    if not options:
        return None
    values = list(options.values())
    choice = ipywidgets.Dropdown(
        options=[(one_line(name), at) for at, name in enumerate(options)],
        description=label,
        layout={"width": "max-content", "max_width": "100%"},
    )
    shown = ipywidgets.HTML()

    def refresh(*_: Any) -> None:
        shown.value = (show(values[choice.value]) or Html("Nothing."))._repr_html_()

    choice.observe(refresh, "value")
    refresh()
    return ipywidgets.VBox([choice, shown])
