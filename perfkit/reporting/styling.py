"""`style`: a DataFrame as the reports show it."""

from __future__ import annotations

import functools
import re
from typing import Any

import numpy as np
import pandas as pd
from pandas.io.formats.style import Styler

from perfkit.case import Key, Namer, spell
from perfkit.errors import PerfkitError
from perfkit.reporting import rendering
from perfkit.reporting.anchors import row_name, slug
from perfkit.reporting.columns import Column, Formatter, case_columns, cases_of, columns_of
from perfkit.reporting.markup import is_safe_address, to_html
from perfkit.units import MISSING, count

LONG = 30  # rows; a longer table scrolls within the page, and says how many it has
WIDE = 12  # columns; a wider table is set more tightly
LONG_WORD = 14  # characters; a longer name may be broken after an underscore, and a version between its parts
PROSE = 36  # characters; a longer text keeps a column wide enough to read it in
_DATE = re.compile(r"\d{4}-\d\d-\d\d")


def style(frame: pd.DataFrame | pd.Series, *, unit: str = "", fold: bool = False) -> Styler:
    """A pandas Styler that looks the same in JupyterLab and in a report. Whatever the frame holds stays text.

    perfkit's own figures get their headings and units. Numbers that you made or rescaled are shown as they are, unless
    `unit` says what they are: "%" for changes, "ratio", "s", "B", "x", or a format such as "{:.1f}". With `fold`, the
    table is shown closed.

    >>> perfkit.style(perfkit.compare("monday", "tuesday").ratios(), fold=True)
    """
    if isinstance(frame, pd.Series):
        frame = frame.to_frame()
    if not isinstance(frame, pd.DataFrame):
        raise PerfkitError(f"style takes a DataFrame, such as result.ratios(), and not a {type(frame).__name__}.")
    hides_index = _index_says_nothing(frame)
    if hides_index or not frame.index.is_unique or "model" in frame.index.names:
        frame = frame.reset_index(drop=hides_index, allow_duplicates=True)
        hides_index = True
    columns = columns_of(frame, unit=unit)

    styler = ReportStyler(frame.iloc[:, [column.place for column in columns]], cell_ids=False)
    styler.format_index(escape="html", axis="index").format_index(escape="html", axis="columns")
    if hides_index:
        styler.hide(axis="index")
    if frame.columns.nlevels == 1:  # the labels are taken as format strings
        headings = [to_html(column.heading).replace("{", "{{").replace("}", "}}") for column in columns]
        styler.relabel_index(headings, axis="columns")
    for column in columns:
        places, formatters = pd.factorize(np.array(column.formatters, object))
        for place, formatter in enumerate(formatters):
            cells = (places == place, [frame.columns[column.place]])
            Styler.format(styler, functools.partial(_as_html, formatter), cells)
    styler.set_caption(to_html(_caption(frame)))
    styler.beside_values = {
        "columns": [_beside_cells(column) for column in columns],
        "row_facts": _row_facts(frame, columns),
        "fold": fold,
        "is_long": len(frame) > LONG,
        "is_wide": len(columns) > WIDE,
    }
    return styler


class ReportStyler(Styler):
    """Its template adds what a Styler has no place for: notes, links, tones, and each row's address."""

    template_html = rendering.template("table.html.j2")
    beside_values: dict[str, Any]

    def format(self, formatter: Any = None, subset: Any = None, **options: Any) -> ReportStyler:
        """pandas would reset every cell. This keeps to the columns that are named, or else to the numbers."""
        if subset is None:
            named = formatter if isinstance(formatter, dict) else self.data.select_dtypes("number").columns
            subset = [name for name in self.data.columns if name in named]
        return super().format(formatter, subset, **{"escape": "html", "na_rep": MISSING, **options})

    def to_html(self, *arguments: Any, **options: Any) -> Any:
        with pd.option_context("styler.render.max_elements", 2**40):  # or a long table is cut short
            return super().to_html(*arguments, **self.beside_values, **options)


def _index_says_nothing(frame: pd.DataFrame) -> bool:
    """Whether it is the default one, or what filtering has left of that in a table of results."""
    if frame.index.names != [None] or not pd.api.types.is_integer_dtype(frame.index):
        return False
    return "original" in frame.attrs or bool(case_columns(frame)) or sorted(frame.index) == list(range(len(frame)))


def _as_html(formatter: Formatter, value: Any) -> str:
    return _breakable(formatter(value))


@functools.lru_cache(maxsize=4096)  # most cells of a long table repeat
def _breakable(text: str) -> str:
    if len(text) <= LONG_WORD:
        return to_html(text)
    return to_html(text).replace("_", "_<wbr/>").replace(".dev", "<wbr/>.dev").replace("+", "<wbr/>+")


def _beside_cells(column: Column) -> list[tuple[str, str, str]]:
    """For each row, the cell's classes, its note as HTML, and its link."""
    cells = []
    for text, tone, note, link in zip(column.texts, column.tones, column.notes, column.links, strict=True):
        kind = "n" if column.is_figures else _kind_of(text)
        cells.append((f"{kind} {tone}".strip(), note and to_html(note), link if is_safe_address(link) else ""))
    return cells


def _kind_of(text: str) -> str:
    if len(text) > PROSE and " " in text:
        return "prose"
    return "date" if _DATE.fullmatch(text) else ""


def _caption(frame: pd.DataFrame) -> str:
    """How long the table is, and what all its cases share, since those columns are not shown."""
    cases = set(cases_of(frame))
    size = count(len(frame), "row") if len(frame) > LONG else ""
    if 1 < len(cases) < len(frame):  # the headline counts cases
        size = f"{count(len(cases), 'case')} in {count(len(frame), 'row')}"
    shared = [spell(name, value) for name, value in Namer(cases).shared.items() if name != "model"]
    return " · ".join(filter(None, [size, ", ".join(shared)]))


def _row_facts(frame: pd.DataFrame, columns: list[Column]) -> list[dict[str, str | None]]:
    """For each row, the name that its address ends in, and what a reader can filter it by."""
    if not case_columns(frame):
        return [{"data-row": slug(text)} for text in (columns[0].texts if columns else [""] * len(frame))]
    named = frame.reindex(columns=["backend", "metric", "verdict"]).astype(object).fillna("").astype(str)
    if "compile_verdict" in frame:
        named["verdict"] = named.verdict.mask(frame.compile_verdict == "regression", "regression")
    return [
        {
            "data-row": row_name(Key(case, backend, metric)),
            "data-suite": case.suite or None,
            "data-threads": case.threads or None,
            "data-verdict": verdict or None,
        }
        for case, (backend, metric, verdict) in zip(cases_of(frame), named.to_numpy().tolist(), strict=True)
    ]
