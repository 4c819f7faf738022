"""The sides that one table may hold: before and after, baseline and target, or versions, dates or commits."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from perfkit.records import find_date

OLD, BUILD, EITHER, NEW = range(4)  # `target` is the newer beside `baseline`, and the older beside `actual`
_RANKS = {
    **dict.fromkeys(("old", "before", "without", "baseline", "base", "control", "ref", "refer", "reference"), OLD),
    **dict.fromkeys(("expected", "previous", "prev", "good", "original", "stable"), OLD),
    **dict.fromkeys(("target", "main", "master", "trunk", "current", "latest"), EITHER),
    **dict.fromkeys(("new", "after", "treatment", "actual", "pr", "branch", "bad", "candidate"), NEW),
    **dict.fromkeys(("nightly", "head", "now", "patched"), NEW),
}
_WEAK = ("pr", "branch", "latest", "current", "nightly", "head", "main")  # as in `before PR` and `main branch`
_BUILD = re.compile(
    r"20\d\d[-_/]\d\d[-_/]\d\d"
    r"|(?:(?<![a-z\d.])|(?<=torch)|(?<=v))[1-9]\d?\.\d+(?:\.\d+)*(?:[-.]?(?:rc|dev|a|post)\d*)?(?:\+[a-z\d]+)?(?![\d%x])"
    r"|(?<![a-z\d])(?=[a-f]*\d)(?=\d*[a-f])[\da-f]{7,40}(?![a-z\d])"
)
_FILLER = re.compile(r"(?<![a-z])(?:(?:py)?torch|pt|v|cuda|release|version|commit|this|last|with|w|on)(?![a-z])")


class TableSide(NamedTuple):
    rank: int
    label: str
    build: str = ""  # its version, date or commit


def split_side(text: str) -> tuple[TableSide | None, str]:
    """The side that a heading, cell or caption names, if it names one alone; and the rest of the text."""
    text = text.lower().replace("w/o", "without")
    builds = _BUILD.findall(text)
    parts = re.split(r"([a-z]+\d*)", _BUILD.sub("_", text))
    words = [part for part in parts if part in _RANKS]
    words = [word for word in words if word not in _WEAK] or sorted(words, key=_WEAK.index)[-1:]
    rest = _FILLER.sub("", "".join(part for part in parts if part not in _RANKS))
    if len({_RANKS[word] for word in words}) > 1 or re.search(r"(?<![a-z])(vs|ratio)(?![a-z])", text):
        return None, text
    if builds and not words:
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
    """The oldest first; versions count for more than words. Those in no order, such as commits, stay as they stand."""
    distinct = list({side.label: side for side in sides}.values())
    if len({side.build for side in distinct if version_key(side.build)}) == len(distinct):
        return sorted(distinct, key=lambda side: version_key(side.build))
    return sorted(distinct, key=lambda side: (side.rank, version_key(side.label)))


def version_key(text: str) -> list[tuple[int, ...]]:
    """Puts versions and dates in order. A nightly or a candidate comes before its release."""
    key = []
    for version, early in re.findall(r"(\d{1,9}(?:\.\d{1,9})+)([-.]?(?:rc|dev|a))?", text):
        key.append((*[*map(int, version.split(".")), 0][:3], 0 if early else 1))
    day = find_date(text)
    return [*key, tuple(map(int, day.split("-")))] if day else key
