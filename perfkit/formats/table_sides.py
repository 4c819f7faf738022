"""The sides that one table may hold: before and after, baseline and target, or versions, dates or commits."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

from perfkit.formats.common.outcomes import build
from perfkit.formats.common.quantities import split_unit
from perfkit.formats.common.text import Refused
from perfkit.formats.declarations import Declarations
from perfkit.records import Notice, Run, find_date

OLD, BUILD, EITHER, NEW = range(4)  # `target` is the newer beside `baseline`, and the older beside `actual`
_WORDS = {
    OLD: "old older before without baseline base control ref refer reference expected previous prev prior earlier good "
    "original orig stable yesterday last unpatched golden pre was",
    EITHER: "target main master trunk current cur curr latest nightly head",
    NEW: "new newer after treatment actual measured observed pr branch bad regressed candidate now today tonight this "
    "later patched patch fix proposed post test experiment",
}
_RANKS = {word: rank for rank, words in _WORDS.items() for word in words.split()}
# These yield to any other word, and to those after them, as in `before PR`, `main branch` and `this PR`.
_WEAK = ("this", "test", "patch", "fix", "pr", "branch", "latest", "current", "nightly", "head", "main", "last")
_NO_PREFIXES = ("pre", "post", "test", "experiment", "was")  # `pre_time` and `post_time` are two metrics
_BUILD = re.compile(
    r"20\d\d[-_/]\d\d[-_/]\d\d|(?<![a-z\d.])20[23]\d[01]\d[0-3]\d(?![a-z\d])"
    r"|(?:(?<![a-z\d.])|(?<=torch)|(?<=v)|(?<=pt))[1-9]\d?\.\d+(?:\.\d+)*(?:[-.]?(?:rc|dev|a|post)\d*)?(?:\+[a-z\d]+)?(?![\d%x])"
    r"|(?<![a-z\d])(?=[a-f]*\d)(?=\d*[a-f])[\da-f]{7,40}(?![a-z\d])"
)
_FILLER = re.compile(r"(?<![a-z])((py)?torch|pt|v|cuda|release|version|commit|with|w|on|week|night|month)(?![a-z])")
_WITHOUT = re.compile(r"(?<![a-z])w/o")
_BETWEEN = re.compile(r"/|-+>|=>|→|(?<![a-z])(vs\.?|versus|over|to)(?![a-z])")


class TableSide(NamedTuple):
    rank: int
    label: str
    build: str = ""  # its version, date or commit


def split_side(text: str) -> tuple[TableSide | None, str]:
    """The side that a heading, cell or caption names, if it names one alone; and the rest of the text."""
    text = _WITHOUT.sub("without", text.lower())
    builds = _BUILD.findall(text)
    parts = re.split(r"([a-z]+\d*)", _BUILD.sub("_", text))
    words = [part for part in parts if part in _RANKS]
    if words and words[0] in _NO_PREFIXES and text.startswith(words[0]):
        words = words[1:] if set(split_unit(text)[0]) - _RANKS.keys() else words
    rest = _FILLER.sub("", "".join(part for part in parts if part not in words))
    words = [word for word in words if word not in _WEAK] or sorted(words, key=_WEAK.index)[-1:]
    if len({_RANKS[word] for word in words}) > 1 or re.search(r"(?<![a-z])(vs|ratio)(?![a-z])", text):
        return None, text
    if builds and (not words or (_RANKS[words[0]] == EITHER and version_key(builds[0]))):
        return TableSide(BUILD, " ".join(builds), builds[0]), rest
    return (TableSide(_RANKS[words[0]], words[0], "".join(builds[:1])), rest) if words else (None, text)


def two_sides(heading: str) -> tuple[TableSide, TableSide, str] | None:
    """Those of `latency (2.9/2.10)` or `new vs old`, from left to right, and the rest of the heading."""
    heading = re.sub(r"(?<![a-z])ratio(?![a-z])", "", _WITHOUT.sub("without", heading))
    for between in _BETWEEN.finditer(heading):
        (left, start), (right, end) = split_side(heading[: between.start()]), split_side(heading[between.end() :])
        if left and right and left.label != right.label:
            return left, right, f"{start}_{end}"
    return None


def in_order(sides: Iterable[TableSide], declarations: Declarations) -> list[TableSide]:
    """The oldest first. The user's word counts most, then versions and dates, then words. Commits keep their order."""
    distinct = list({side.label: side for side in sides}.values())
    places = {side: {"baseline": -1, "target": 1}.get(declarations.of(side.label).role, 0) for side in distinct}
    if len({side.build for side in distinct if version_key(side.build)}) == len(distinct):
        return sorted(distinct, key=lambda side: (places[side], version_key(side.build)))
    ordered = sorted(distinct, key=lambda side: (places[side], side.rank, version_key(side.label)))
    for first, second in zip(ordered[:1], ordered[1:2], strict=False):
        is_tie = first.rank == second.rank != BUILD or (first.rank == BUILD and second.label == "target")
        if is_tie and places[first] == places[second]:
            ways = [
                flags({old.label: "baseline", new.label: "target"}) for old, new in ((first, second), (second, first))
            ]
            raise Refused(
                f"either {first.label} or {second.label} could be the baseline. Give {ways[0]}, or {ways[1]}."
            )
    return ordered


def flags(words: dict[str, str]) -> str:
    return " ".join(f"--column {shlex.quote(f'{name}={word}')}" for name, word in words.items())


def version_key(text: str) -> list[tuple[int, ...]]:
    """Puts versions and dates in order. A nightly or a candidate comes before its release."""
    key = []
    for version, early in re.findall(r"(\d{1,9}(?:\.\d{1,9})+)([-.]?(?:rc|dev|a))?", text):
        key.append((*[*map(int, version.split(".")), 0][:3], 0 if early else 1))
    day = find_date(text)
    return [*key, tuple(map(int, day.split("-")))] if day else key


def paired(runs: dict[TableSide, list[Run]], dates: list[str], declarations: Declarations) -> list[Run]:
    """Each later side carries the first as its baseline. Of three or more, the first is a run of its own too.

    `runs` has the oldest side first, and `dates` are those that a caption gives for two sides.
    """
    if len({len(of_side) for of_side in runs.values()}) > 1 or len(runs) < 2:
        raise Refused("its rows do not give both sides for each run. Save one run of each side in a file.")
    first, *later = runs
    notices: tuple[Notice, ...] = ()
    if BUILD in (first.rank, later[0].rank) and not declarations.of(first.label).role:
        text = f"{first.label} is read as the baseline, and {', '.join(side.label for side in later)} as the target."
        notices = (Notice("order_assumed", f"{text} To choose, give --column NAME=baseline and NAME=target."),)
    named = {}
    for place, (side, of_side) in enumerate(runs.items()):
        facts: dict[str, Any] = {"date": dates[place]} if len(dates) == len(runs) else {}
        if "." in side.build:
            facts = build(side.build) | ({} if find_date(side.build) else facts)
        elif side.build:
            facts |= {"date": find_date(side.build)} if find_date(side.build) else {"commits": {"torch": side.build}}
        if len(runs) > 2:
            facts["name"] = side.label
        named[side] = [replace(run, **facts) for run in of_side]
    pairs = (pair for side in later for pair in zip(named[first], named[side], strict=True))
    targets = [replace(new, baseline=old, notices=new.notices + notices) for old, new in pairs]
    return named[first] + targets if len(runs) > 2 else targets
