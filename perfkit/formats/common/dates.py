"""Dates in a column or a caption, in whatever form. Day and month are never told apart by a guess."""

from __future__ import annotations

import datetime
import re

import pandas as pd
from dateutil import parser

from perfkit.formats.common.sheets import Sheet
from perfkit.records import find_date

_IN_WORDS = re.compile(r"\b(?:[A-Z][a-z]{2,8}\.? \d\d?(?:st|nd|rd|th)?|\d\d? [A-Z][a-z]{2,8}),? 20\d\d\b")
_DEFAULTS = datetime.datetime(2000, 1, 1), datetime.datetime(2004, 3, 3)  # a whole date takes nothing from either


def of_column(sheet: Sheet, heading: str) -> pd.Series:
    """Each cell as YYYY-MM-DD. One date such as 25/03/2024, or with dots, settles the order for all."""
    readings = {cell: _readings(cell) for cell in sheet.text(heading).unique()}
    day_first = None
    for cell, (by_month, by_day) in readings.items():
        numeric = re.match(r"(\d\d?)([/.-])\d\d?\2\d", cell)
        if numeric and by_day and (numeric[2] == "." or int(by_day[-2:]) > 12 and by_day == by_month):
            day_first = int(numeric[1]) == int(by_day[-2:])
    for cell, (by_month, by_day) in readings.items():
        if cell and not by_day:
            raise sheet.refusal(heading, cell, f"{cell!r} is not a date. Write it as YYYY-MM-DD.")
        if by_month != by_day and day_first is None:
            raise sheet.refusal(heading, cell, f"{cell} could have the day or the month first. Write it as YYYY-MM-DD.")
    return sheet.text(heading).map({cell: both[bool(day_first)] for cell, both in readings.items()})


def _readings(cell: str) -> tuple[str, str]:
    """With the month first, and with the day first. Both are empty if it is no whole date."""
    if re.fullmatch(r"1\d{9}(\d{3})?(\.\d+)?", cell):  # since 1970, as pandas writes dates in JSON
        cell = str(pd.Timestamp(int(cell[:10]), unit="s").date())
    if day := find_date(cell):
        return day, day
    try:
        by_month, other = (parser.parse(cell, default=default, ignoretz=True).date() for default in _DEFAULTS)
        by_day = parser.parse(cell, dayfirst=not re.match(r"\d{4}", cell), ignoretz=True).date()
    except (ValueError, OverflowError):
        return "", ""
    return (by_month.isoformat(), by_day.isoformat()) if by_month == other else ("", "")


def two_in(prose: list[str]) -> list[str]:
    """The baseline's and the target's, from the last line that has two dates, or else the last three lines."""
    for text in [*reversed(prose), " ".join(prose[-3:])]:
        parts = re.split(r"(?<!\d)(?=20\d\d[-_/.]?\d\d)", text)
        days = sorted({*map(find_date, parts), *(_readings(day)[0] for day in _IN_WORDS.findall(text))} - {""})
        if len(days) == 2:
            return days
    return []
