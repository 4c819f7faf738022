"""`style`: a DataFrame in the reports' dress."""

from __future__ import annotations

import functools
import html
import re
from typing import Any

import pandas as pd
from pandas.io.formats.style import Styler

from perfkit.case import Key, Namer, spell
from perfkit.errors import PerfkitError
from perfkit.reporting.anchors import row_name, slug
from perfkit.reporting.formatting import Column, case_columns, cases_of, in_words, is_optional, is_perfkits
from perfkit.reporting.markup import linked, to_html
from perfkit.reporting.pieces import NONE, STYLE, TEMPLATE, dressed
from perfkit.units import MISSING, count

LONG = 30  # rows; a longer table scrolls within the page, and says how many it has
WIDE = 12  # columns; a wider table is set more tightly
_LONG_WORD = 14  # characters; a longer name may be broken after an underscore, and a version between its parts
_PROSE = 36  # characters; a longer text keeps a column wide enough to read it in
_DATE = re.compile(r"\d{4}-\d\d-\d\d")


def style(frame: pd.DataFrame | pd.Series, *, unit: str = "", fold: bool = False) -> Styler:
    """A pandas Styler that looks the same in JupyterLab and in a report. Whatever the frame holds stays text.

    perfkit's own columns get their headings and units. `unit` says what the numbers in other columns are: "%" for
    changes, "ratio", "s", "B", "x", or a format such as "{:.1f}". With `fold`, a report shows the table closed.

    >>> perfkit.style(perfkit.compare("monday", "tuesday").ratios(), fold=True)
    """
    if isinstance(frame, pd.Series):
        frame = frame.to_frame()
    if not isinstance(frame, pd.DataFrame):
        raise PerfkitError(f"style takes a DataFrame, such as result.ratios(), and not a {type(frame).__name__}.")
    if "model" in frame.index.names and "model" not in frame.columns:
        frame = frame.reset_index()
    columns = [own for own in in_words(frame, unit=unit) if not (own.is_empty and is_optional(frame, own))]

    styler = _in_stated_units(frame, columns).style
    styler.format = functools.partial(_format, styler)
    styler.cell_ids = False
    styler.format_index(escape="html", axis="index").format_index(escape="html", axis="columns")
    if _only_numbers_rows(frame):
        styler.hide(axis="index")
    if frame.columns.nlevels == 1:
        styler.relabel_index([_braces_kept(to_html(column.heading)) for column in columns], axis="columns")
    for place, column in enumerate(columns):
        _fill(styler, place, column)

    styler.set_caption(to_html(_caption(frame)))
    styler.set_table_attributes('class="wide"' if len(columns) > WIDE else "")
    styler.template_html_table = table_template(styler.env)
    styler.template_html = _page_template(styler, _row_attributes(frame, columns), fold)
    return styler


def fixed_html(frame: pd.DataFrame, name: str) -> str:
    """For a page that has the style already. A table's ID is otherwise random, and the same page would differ."""
    return str(style(frame).to_html(table_uuid=name)).replace(STYLE, "")


def _in_stated_units(frame: pd.DataFrame, columns: list[Column]) -> Any:
    """The Styler's own methods work on these numbers, so a column whose heading says ms must hold ms."""
    shown = frame.iloc[:, [column.place for column in columns]].copy()
    for place, column in enumerate(columns):
        if column.scales and pd.api.types.is_numeric_dtype(shown.iloc[:, place]):
            shown.isetitem(place, shown.iloc[:, place].mul(column.scales).array)
    return shown


def _format(styler: Any, formatter: Any = None, subset: Any = None, **options: Any) -> Any:
    """pandas would reset every cell. This keeps to the columns that are named, or else to the numbers, and escapes."""
    if subset is None:
        named = formatter if isinstance(formatter, dict) else styler.data.select_dtypes("number").columns
        subset = [name for name in styler.data.columns if name in named]
    return type(styler).format(styler, formatter, subset, **{"escape": "html", "na_rep": MISSING, **options})


def _only_numbers_rows(frame: pd.DataFrame) -> bool:
    """Whether the index says nothing: it is the default one, or what filtering has left of it in a table of results."""
    if frame.index.names != [None] or not pd.api.types.is_integer_dtype(frame.index):
        return False
    return is_perfkits(frame) or bool(case_columns(frame)) or sorted(frame.index) == list(range(len(frame)))


def _fill(styler: Any, place: int, column: Column) -> None:
    """`Styler.format` sees one value at a time, but a cell here shows its note too, so each gets its own function."""
    alignment = ""
    if column.is_figures:
        alignment = "n" if pd.api.types.is_numeric_dtype(styler.data.iloc[:, place]) else "n text"
    blank = [""] * len(column.texts)
    rows = zip(column.texts, column.notes or blank, column.links or blank, column.tones or blank, strict=True)
    for row, (text, note, link, tone) in enumerate(rows):
        styler._display_funcs[row, place] = _showing(text, note, link)
        kind = alignment or _kind_of(text)
        if kind or tone:
            styler.cell_context[row, place] = f"{kind} {tone}"


def _kind_of(text: str) -> str:
    if len(text) > _PROSE and " " in text:
        return "prose"
    return "date" if _DATE.fullmatch(text) else ""


@functools.lru_cache(maxsize=4096)  # most cells of a long table repeat
def _showing(text: str, note: str, link: str) -> Any:
    shown = to_html(text)
    if len(text) > _LONG_WORD:
        shown = shown.replace("_", "_<wbr/>").replace(".dev", "<wbr/>.dev").replace("+", "<wbr/>+")
    shown = linked(shown, link)
    if note:
        shown += f"<small>{to_html(note)}</small>"
    return lambda _: shown


def _braces_kept(heading: str) -> str:
    """`relabel_index` takes its labels as format strings."""
    return heading.replace("{", "{{").replace("}", "}}")


def _caption(frame: pd.DataFrame) -> str:
    """How long the table is, and what all its cases share, since those columns are not shown."""
    cases = set(cases_of(frame))
    shared = Namer(cases).shared
    parts = [count(len(frame), "row")] if len(frame) > LONG else []
    if case_columns(frame) and 1 < len(cases) < len(frame):  # the headline counts cases
        parts = [f"{count(len(cases), 'case')} in {count(len(frame), 'row')}"]
    parts.append(", ".join(spell(name, value) for name, value in shared.items() if name != "model"))
    return " · ".join(filter(None, parts))


@functools.cache
def table_template(environment: Any, with_id: bool = True) -> Any:
    return environment.from_string((TEMPLATE / "table.html.j2").read_text("utf-8"), {"with_id": with_id})


def _row_attributes(frame: pd.DataFrame, columns: list[Column]) -> list[str]:
    """For each row, the name that its address ends in, and what a reader can filter it by."""
    if not case_columns(frame):
        firsts = columns[0].texts if columns else [""] * len(frame)
        names = frame["id"] if "id" in frame.columns and frame.columns.is_unique else firsts
        return [f' data-row="{slug(str(name))}"' for name in names]
    others = [frame[name].tolist() if name in frame else [""] * len(frame) for name in ("backend", "metric", "verdict")]
    found = []
    for case, backend, metric, verdict in zip(cases_of(frame), *others, strict=True):
        facts = {"row": row_name(Key(case, str(backend), str(metric))), "suite": case.suite, "threads": case.threads}
        facts["verdict"] = verdict if isinstance(verdict, str) else ""
        found.append("".join(f' data-{name}="{html.escape(value)}"' for name, value in facts.items() if value))
    return found


def _page_template(styler: Any, row_attributes: list[str], fold: bool) -> Any:
    """What stands around the table. It is written here, so nothing of the frame is ever read as a template."""
    body = NONE
    if rows := len(row_attributes):
        body = f'<div class="{"scroll long" if rows > LONG else "scroll"}">{{% include html_table_tpl %}}</div>'
        if fold:
            body = f"<details><summary>{count(rows, 'row')}</summary>{body}</details>"
        body = "{% include html_style_tpl %}" + body
    return styler.env.from_string(dressed(body), {"row_attributes": row_attributes})
