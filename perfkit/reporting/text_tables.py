"""A DataFrame as a table in a terminal or in Markdown. Columns with nothing in them are left out."""

from __future__ import annotations

import pandas as pd

from perfkit.case import Namer
from perfkit.reporting.formatting import Column, in_words
from perfkit.reporting.markup import markdown_link, one_line

LONGEST_RULE = 60


def markdown_lines(frame: pd.DataFrame, name: Namer | None = None) -> list[str]:
    """Two lines of heading, then one for each row. None at all for an empty frame."""
    columns = filled_columns(frame, name)
    if not columns:
        return []
    lines = [list(line) for line in zip(*map(_markdown_cells, columns), strict=True)]
    lines.insert(1, ["--:" if column.is_figures else "---" for column in columns])
    return [f"| {' | '.join(cells)} |" for cells in lines]


def _markdown_cells(column: Column) -> list[str]:
    links = ["", *(column.links or [""] * len(column.texts))]
    return list(map(markdown_link, _cells(column), links))


def terminal_text(frame: pd.DataFrame, name: Namer | None = None) -> str:
    return _aligned(filled_columns(frame, name))


def verbatim_text(frame: pd.DataFrame) -> str:
    """With the frame's own headings and values, for a list whose columns are also those of a Python function."""
    columns = [Column(place, name, list(map(str, frame[name]))) for place, name in enumerate(frame.columns)]
    return _aligned([column for column in columns if not column.is_empty])


def filled_columns(frame: pd.DataFrame, name: Namer | None = None) -> list[Column]:
    return [column for column in in_words(frame, name) if not column.is_empty]


def _cells(column: Column) -> list[str]:
    """The heading, then each text with its note."""
    notes = column.notes or [""] * len(column.texts)
    texts = [f"{text} ({note})" if note else text for text, note in zip(column.texts, notes, strict=True)]
    return [one_line(text) for text in (column.heading, *texts)]


def _aligned(columns: list[Column]) -> str:
    padded = []
    for column in columns:
        cells = _cells(column)
        width = max(map(len, cells))
        cells.insert(1, "-" * min(width, LONGEST_RULE))
        padded.append([cell.rjust(width) if column.is_figures else cell.ljust(width) for cell in cells])
    return "\n".join("  ".join(line).rstrip() for line in zip(*padded, strict=True))
