"""A DataFrame as a table in a terminal or in Markdown. Columns with nothing in them are left out."""

from __future__ import annotations

import pandas as pd

from perfkit.case import Namer
from perfkit.reporting.columns import Column, columns_of
from perfkit.reporting.markup import markdown_link, markdown_table, one_line

LONGEST_RULE = 60


def markdown_text(frame: pd.DataFrame, name: Namer | None = None) -> str:
    columns = _filled(frame, name)
    cells = [map(markdown_link, _cells(column), ["", *column.links]) for column in columns]
    return markdown_table(list(zip(*cells, strict=True)), [column.is_figures for column in columns])


def terminal_text(frame: pd.DataFrame, name: Namer | None = None) -> str:
    return _aligned([(_cells(column), column.is_figures) for column in _filled(frame, name)])


def verbatim_text(frame: pd.DataFrame) -> str:
    """With the frame's own headings and values, for a list whose columns are also those of a Python function."""
    filled = {name: values for name, values in frame.astype(str).items() if values.ne("").any()}
    return _aligned([(list(map(one_line, [name, *values])), False) for name, values in filled.items()])


def _filled(frame: pd.DataFrame, name: Namer | None) -> list[Column]:
    return [column for column in columns_of(frame, name) if not column.is_empty]


def _cells(column: Column) -> list[str]:
    """The heading, then each text with its note."""
    texts = [f"{text} ({note})" if note else text for text, note in zip(column.texts, column.notes, strict=True)]
    return [one_line(text) for text in (column.heading, *texts)]


def _aligned(columns: list[tuple[list[str], bool]]) -> str:
    """Each column is its heading and cells, and whether it is aligned to the right."""
    padded = []
    for cells, is_figures in columns:
        width = max(map(len, cells))
        cells.insert(1, "-" * min(width, LONGEST_RULE))
        padded.append([cell.rjust(width) if is_figures else cell.ljust(width) for cell in cells])
    return "\n".join("  ".join(line).rstrip() for line in zip(*padded, strict=True))
