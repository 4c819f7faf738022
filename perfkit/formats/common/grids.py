"""Files as grids of cells, before any header is known: delimited text, workbooks, and sources that have types."""

from __future__ import annotations

import io
import itertools
import re
import zipfile
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from perfkit.formats.common.sheets import Sheet
from perfkit.formats.common.text import MAX_BYTES, Refused, require_fit
from perfkit.metrics import direction

DELIMITERS = "\t;|,"
MAX_COLUMNS = 2000
MAX_WORKBOOK = MAX_BYTES // 4  # its XML, unpacked
_LARGE = 100_000  # characters


class Grid(NamedTuple):
    cells: pd.DataFrame  # text, by line number
    widths: pd.Series  # how many cells each line has
    delimiter: str = ""
    in_page: bool = False  # a line of one cell is then prose, and ends a table
    headers: Collection[int] = ()  # the lines that the page marks as headers


def delimited(text: str, delimiter: str) -> Grid:
    text = text.removesuffix("\n") + "\n"
    quoted = re.compile(rf'(?<![^\n{delimiter}]) *"[^"]*(?:""[^"]*)*"')
    unquoted = quoted.sub(lambda cell: _closed(cell, delimiter), text) if '"' in text else text
    # read_csv pads a short line, so that one which was cut could not be told from one with blanks.
    codes = np.frombuffer(unquoted.encode(), np.uint8)
    widths = 1 + np.diff(np.flatnonzero(codes == ord(delimiter)).searchsorted(np.flatnonzero(codes == 10)), prepend=0)
    if widths.max() > MAX_COLUMNS:
        raise Refused(f"line {widths.argmax() + 1} has over {MAX_COLUMNS} columns, which is the limit.")
    require_fit(len(widths) * widths.max())
    cells = _parsed(text, delimiter, widths.max(), is_regular=unquoted is text and 1 < widths.min() == widths.max())
    columns = [column.str.strip() for _, column in cells.items()]
    if re.search("'|=\"", text):  # what keeps a spreadsheet from running a cell
        columns = [column.str.replace(r"""^="(.*)"$|^'([-=+@\d'])""", r"\1\2", regex=True) for column in columns]
    numbers = pd.RangeIndex(1, len(widths) + 1)
    return Grid(
        pd.concat(columns, axis="columns", ignore_index=True).set_axis(numbers), pd.Series(widths, numbers), delimiter
    )


def _parsed(text: str, delimiter: str, width: int, is_regular: bool) -> pd.DataFrame:
    """Arrow takes a fraction of the time and memory, but only lines of one width."""
    names = list(map(str, range(width)))
    source = io.BytesIO(f"{delimiter.join(names)}\n{text}".encode())
    if is_regular and len(text) > _LARGE:
        from pyarrow import csv

        as_text = csv.ConvertOptions(column_types=dict.fromkeys(names, "large_string"))
        layout = csv.ParseOptions(delimiter=delimiter)
        return csv.read_csv(source, csv.ReadOptions(use_threads=False), layout, as_text).to_pandas()
    options = {"dtype": str, "na_filter": False, "skip_blank_lines": False, "skipinitialspace": True}
    try:
        return pd.read_csv(source, sep=delimiter, index_col=False, **options)
    except pd.errors.ParserError as error:
        raise Refused(f"a quotation mark is never closed ({str(error).split(': ')[-1]}). Close or remove it.") from None


def _closed(cell: re.Match[str], delimiter: str) -> str:
    """A quoted cell is blanked, unless it has run on over rows of the table."""
    if "\n" in cell[0] and re.search(rf"[{delimiter}]\d[\d.]*\n.*[{delimiter}]", cell[0][:2000] + delimiter):
        line = cell.string.count("\n", 0, cell.start()) + 1
        raise Refused(f"a quotation mark in line {line} is never closed. Close or remove it.")
    return ""


def of_rows(rows: list[list[str]], headers: Collection[int] = ()) -> Grid:
    """The grid of a page. `headers` are places in `rows`."""
    numbers = pd.RangeIndex(-len(rows), 0)
    widths = pd.Series(list(map(len, rows)), numbers, int)
    require_fit(len(rows) * widths.max())
    cells = pd.DataFrame(dict(enumerate(itertools.zip_longest(*rows, fillvalue=""))), numbers, dtype=str)
    return Grid(cells, widths, in_page=True, headers={numbers[place] for place in headers})


def of_workbook(data: bytes) -> Grid:
    """Several sheets make a page, with each one's name above its cells. A merged range has its value in each cell."""
    import openpyxl

    if sum(entry.file_size for entry in zipfile.ZipFile(io.BytesIO(data)).infolist()) > MAX_WORKBOOK:
        raise Refused(f"it unpacks to over {MAX_WORKBOOK >> 20} MB, the limit for a workbook. Save it as CSV.")
    book = openpyxl.load_workbook(io.BytesIO(data), data_only=True)
    require_fit(sum(sheet.max_row * sheet.max_column for sheet in book.worksheets))
    for sheet in book.worksheets:
        for cell in (cell for row in sheet.iter_rows() for cell in row if cell.data_type == "e"):
            cell.data_type = "s"  # or pandas would read #DIV/0! as a blank
    frames = pd.read_excel(book, None, header=None, dtype=str, na_filter=False, engine="openpyxl")
    frames = {name: cells.fillna("") for name, cells in frames.items() if not cells.empty}
    rows = []
    for name, cells in frames.items():
        for left, top, right, bottom in (merged.bounds for merged in book[name].merged_cells.ranges):
            if top <= len(cells) and left <= cells.shape[1] and right - left + 1 < cells.shape[1]:  # or it is a title
                cells.iloc[top - 1 : bottom, left - 1 : right] = cells.iat[top - 1, left - 1]
        cells = cells.apply(lambda column: column.str.strip().str.normalize("NFC")).set_axis(cells.index + 1)
        if len(frames) == 1:
            return Grid(cells, pd.Series(cells.shape[1], cells.index))
        rows += [[name], *(row if any(row[1:]) else row[:1] for row in cells.to_numpy().tolist())]
    return of_rows(rows or [[""]])


def parquet_frame(data: bytes) -> pd.DataFrame:
    from pyarrow import parquet

    described = parquet.read_metadata(io.BytesIO(data))
    require_fit(described.num_rows * described.num_columns)
    return pd.read_parquet(io.BytesIO(data), page_checksum_verification=True)


def json_frame(items: list[dict[str, Any]]) -> pd.DataFrame:
    """JSON as `DataFrame.to_json` writes it, in any orientation that has headings."""
    only = items[0] if len(items) == 1 else {}
    if {"columns", "data"} <= only.keys():
        return pd.DataFrame(only["data"], only.get("index"), only["columns"])
    if only and all(isinstance(part, dict) for part in only.values()) and all(map(str.isdecimal, only)):
        return json_frame(list(only.values()))
    if only and {type(part) for part in only.values()} in ({dict}, {list}) and len(set(map(len, only.values()))) == 1:
        if len(only) > 1 or not isinstance(records := next(iter(only.values())), list):
            frame = pd.DataFrame(only)
            return frame.T if _measured(frame.index) > _measured(frame.columns) else frame
        return pd.json_normalize(records, sep="_") if all(isinstance(row, dict) for row in records) else pd.DataFrame()
    records = only["data"] if "schema" in only and "data" in only else items
    require_fit(len(records) * len(set().union(*records)))
    return pd.json_normalize(records, sep="_").rename(columns=lambda name: re.sub("^(metrics|results)_", "", name))


def _measured(names: pd.Index) -> float:
    """The share of them that name a metric."""
    return sum(bool(direction(str(name), "")) for name in names[:100]) / max(len(names[:100]), 1)


def sheet_of(frame: pd.DataFrame) -> Sheet:
    """A DataFrame keeps its numbers as they are."""
    require_fit(frame.size)
    has_names = frame.index.inferred_type == "string" and not frame.index.str.isdecimal().all()
    if has_names or any(name is not None for name in frame.index.names):
        frame = frame.reset_index(names=[name or "" for name in frame.index.names], allow_duplicates=True)
    titles = [" ".join(map(str, name)) if isinstance(name, tuple) else str(name) for name in frame.columns]
    columns = {}
    for place, (_, column) in enumerate(frame.infer_objects().set_axis(range(2, len(frame) + 2)).items()):
        if column.dtype.kind == "m":
            column, titles[place] = column.dt.total_seconds(), f"{titles[place]} (s)"
        if column.dtype.kind not in "iuf":
            column = column.astype(str).str.strip().str.normalize("NFC").where(column.notna(), "")
        columns[place] = column
    cells = pd.DataFrame(columns)
    return Sheet(titles, cells, pd.Series(len(titles), cells.index))
