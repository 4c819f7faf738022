"""A column of dates, in whatever form. Day and month are never told apart by a guess."""

from __future__ import annotations

import datetime
import re

from dateutil import parser

from perfkit.formats.common.sheets import SheetLine
from perfkit.formats.common.text import Refused
from perfkit.records import find_date

_DEFAULTS = datetime.datetime(2000, 1, 1), datetime.datetime(2004, 3, 3)  # a whole date takes nothing from either


def of_column(lines: list[SheetLine], cells: list[str]) -> list[str]:
    """Each cell as YYYY-MM-DD. One date such as 25/03/2024, or with dots, settles the order for all."""
    readings = {cell: _readings(cell) for cell in dict.fromkeys(cells)}
    day_first = None
    for cell, (by_month, by_day) in readings.items():
        numeric = re.match(r"(\d\d?)([/.-])\d\d?\2\d", cell)
        if numeric and by_day and (numeric[2] == "." or int(by_day[-2:]) > 12 and by_day == by_month):
            day_first = int(numeric[1]) == int(by_day[-2:])
    for line, cell in zip(lines, cells, strict=True):
        by_month, by_day = readings[cell]
        if cell and not by_day:
            raise Refused(f"in {line.quote()}, {cell!r} is not a date. Write it as YYYY-MM-DD.")
        if by_month != by_day and day_first is None:
            raise Refused(f"in {line.quote()}, {cell} could have the day or the month first. Write it as YYYY-MM-DD.")
    return [readings[cell][1 if day_first else 0] for cell in cells]


def _readings(cell: str) -> tuple[str, str]:
    """With the month first, and with the day first. Both are empty if it is no whole date."""
    if found := find_date(cell):
        return found, found
    may_be_day = not re.match(r"\d{4}", cell)
    try:
        by_month, other = (parser.parse(cell, default=default, ignoretz=True).date() for default in _DEFAULTS)
        by_day = parser.parse(cell, dayfirst=may_be_day, ignoretz=True).date()
    except (ValueError, OverflowError):
        return "", ""
    return (by_month.isoformat(), by_day.isoformat()) if by_month == other else ("", "")
