"""The sides that one table may hold: before and after, baseline and target, or versions, dates or commits."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from perfkit.records import find_date

OLD, BUILD, EITHER, NEW = range(4)  # `target` is the newer beside `baseline`, and the older beside `actual`
_RANKS = {
    **dict.fromkeys(("old", "before", "baseline", "base", "control", "ref", "refer", "reference"), OLD),
    **dict.fromkeys(("expected", "previous", "prev", "good", "original", "stable"), OLD),
    **dict.fromkeys(("target", "main", "master", "trunk", "nightly"), EITHER),
    **dict.fromkeys(("new", "after", "treatment", "actual", "current", "pr", "branch", "bad", "candidate"), NEW),
    **dict.fromkeys(("head", "latest", "now", "patched"), NEW),
}
_BUILD = re.compile(
    r"20\d\d[-_/]\d\d[-_/]\d\d"
    r"|(?:(?<![a-z\d.])|(?<=torch)|(?<=v))[1-9]\d?\.\d+(?:\.\d+)*(?:[-.]?(?:rc|dev|a|post)\d*)?(?:\+[a-z\d]+)?(?![\d%x])"
    r"|(?<![a-z\d])(?=[a-f]*\d)(?=\d*[a-f])[\da-f]{7,40}(?![a-z\d])"
)
_FILLER = re.compile(r"(?<![a-z])(?:(?:py)?torch|pt|v|cuda|release|version|commit|this|last|with|on)(?![a-z])")


class TableSide(NamedTuple):
    rank: int
    label: str
    build: str = ""  # its version, date or commit


def split_side(text: str) -> tuple[TableSide | None, str]:
    """The side that a heading, cell or caption names, if it names one alone; and the rest of the text."""
    text = text.lower()
    builds = _BUILD.findall(text)
    parts = re.split(r"([a-z]+\d*)", _BUILD.sub("_", text))
    words = sorted({part for part in parts if part in _RANKS}, key=lambda word: _RANKS[word] == EITHER)
    rest = _FILLER.sub("", "".join(part for part in parts if part not in _RANKS))
    if len({_RANKS[word] for word in words}) > 1 or re.search(r"(?<![a-z])(vs|ratio)(?![a-z])", text):
        return None, text
    if builds and (not words or _RANKS[words[0]] == EITHER):
        return TableSide(BUILD, " ".join(builds), builds[0]), rest
    return (TableSide(_RANKS[words[0]], words[0], "".join(builds[:1])), rest) if words else (None, text)


def declared_side(role: str) -> TableSide:
    return TableSide(OLD if role == "baseline" else NEW, role)


def with_partners(sided: dict[int, tuple[TableSide, tuple[str, ...]]]) -> set[int]:
    """Of the columns, each with its side and its other words, those that another side has too."""
    sides_of = defaultdict(set)
    for side, words in sided.values():
        sides_of[words].add(side.label)
    return {place for place, (_, words) in sided.items() if len(sides_of[words]) > 1}


def in_order(sides: Iterable[TableSide]) -> list[TableSide]:
    """The oldest first. Those that nothing puts in order, such as commits, stay as they stand."""
    return sorted({side.label: side for side in sides}.values(), key=lambda side: (side.rank, version_key(side.label)))


def version_key(text: str) -> list[tuple[int, ...]]:
    """Puts versions and dates in order."""
    numbers = [tuple(map(int, version.split("."))) for version in re.findall(r"\d{1,9}(?:\.\d{1,9})+", text)]
    day = find_date(text)
    return numbers + [tuple(map(int, day.split("-")))] if day else numbers
