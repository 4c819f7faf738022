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
from perfkit.metrics import direction
from perfkit.records import Notice, Run, find_date

OLD, BUILD, EITHER, NEW = range(4)  # `target` is the newer beside `baseline`, and the older beside `actual`
_WORDS = {
    OLD: "old older before without baseline base control ref refer reference expected previous prev prior earlier good "
    "original orig stable yesterday unpatched golden pre was parent upstream",
    BUILD: "last",
    EITHER: "target main master trunk current cur curr latest nightly head",
    NEW: "new newer after treatment actual measured observed pr branch bad regressed candidate now today tonight this "
    "later patched patch fix proposed post test experiment ours mine",
}
_RANKS = {word: rank for rank, words in _WORDS.items() for word in words.split()}
# These yield to any other word, and to those after them, as in `before PR`, `main branch` and `this PR`.
_WEAK = ("this", "test", "patch", "fix", "pr", "branch", "latest", "current", "nightly", "head", "main", "last")
_NO_PREFIXES = ("pre", "post", "experiment", "was")  # `pre_time` and `post_time` are two metrics
_ALONE = {"release": OLD, "commit": NEW}  # sides only where nothing else is said
_CURRENT = {"current", "cur", "curr"}
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_DAY = rf"(?<![a-z])({'|'.join(_MONTHS)})[a-z]{{0,6}}[_ ](\d\d?)(?!\d)|(?<=nightly[-_ ])([01]\d)([0-3]\d)(?!\d)"
_BUILD = re.compile(
    r"20\d\d[-_/]\d\d[-_/]\d\d|(?<![a-z\d.])20[23]\d[01]\d[0-3]\d(?![a-z\d])"
    r"|(?:(?<![a-z\d.])|(?<=torch)|(?<=v)|(?<=pt))(?:[1-9]\d?|0(?=\.\d+\.\d)|(?<=v)0)(?:\.\d+)+"
    r"(?:(?:[-._ ]?rc|[-.]?(?:dev|a|post))\d*)?(?:\+[a-z\d]+)?(?![\d%x])"
    r"|(?<![a-z\d])(?=[a-f]*\d)(?=\d*[a-f])[\da-f]{7,40}(?![a-z\d])|" + _DAY
)
_FILLER = re.compile(
    r"(?<![a-z])((py)?torch|pt|v|cuda|vllm|sglang|transformers|release|version|commit|with|w|on|week|night|month|"
    r"run|first|my|the|change|(higher|lower).is.better)(?![a-z])"
)
_PULL_NUMBER = re.compile(r"(?<![a-z])pr[-_/# ]*\d+(?![\d.a-z])")
_WITHOUT = re.compile(r"(?<![a-z])w/o")
_BETWEEN = re.compile(r"/|-+>|=>|→|(?<![a-z])(vs\.?|versus|over|to)(?![a-z])")


class TableSide(NamedTuple):
    rank: int
    label: str
    build: str = ""  # its version, date or commit


def split_side(text: str) -> tuple[TableSide | None, str]:
    """The side that a heading, cell or caption names, if it names one alone; and the rest of the text."""
    text = _WITHOUT.sub("without", text.lower())
    builds = [match[0] for match in _BUILD.finditer(text)]
    parts = re.split(r"([a-z]+\d*)", _PULL_NUMBER.sub("pr", _BUILD.sub("_", text)))
    words = [part for part in parts if part in _RANKS]
    if (
        alone := "_".join(word for word in split_unit(text)[0] if not direction(word, ""))
    ) in _ALONE and text != "commit":
        return TableSide(_ALONE[alone], alone), text.replace(alone, "")
    if words and (words[0] in _NO_PREFIXES or (words[0] == "test" and words[1:])) and text.startswith(words[0]):
        words = words[1:] if set(split_unit(text)[0]) - _RANKS.keys() else words
    rest = _FILLER.sub("", "".join(part for part in parts if part not in words))
    words = [word for word in words if word not in _WEAK] or sorted(words, key=_WEAK.index)[-1:]
    if len({_RANKS[word] for word in words}) > 1 or re.search(r"(?<![a-z])(vs|ratio)(?![a-z])", text):
        return None, text
    if builds and (not words or (_RANKS[words[0]] in (BUILD, EITHER) and version_key(builds[0]))):
        return TableSide(BUILD, " ".join(builds), builds[0]), rest
    return (TableSide(_RANKS[words[0]], words[0], "".join(builds[:1])), rest) if words else (None, text)


def sides_named(heading: str) -> tuple[list[TableSide], str]:
    """Those of `latency (2.8/2.9/2.10)` or `new vs old`, from left to right, and the rest of the heading."""
    heading = re.sub(r"(?<![a-z])ratio(?![a-z])", "", _WITHOUT.sub("without", heading))
    for between in _BETWEEN.finditer(heading):
        left, start = split_side(heading[: between.start()])
        if left:
            right, end = split_side(heading[between.end() :])
            later, rest = sides_named(heading[between.end() :])
            if later or (right and left.label != right.label):
                return [left, *(later or filter(None, [right]))], f"{start}_{rest if later else end}"
    return [], heading


def two_sides(heading: str) -> tuple[TableSide, TableSide, str] | None:
    sides, rest = sides_named(heading)
    return (sides[0], sides[-1], rest) if sides else None


def in_order(sides: Iterable[TableSide], declarations: Declarations) -> list[TableSide]:
    """The oldest first. The user's word counts most, then versions and dates, then words. Commits keep their order."""
    distinct = list({side.label: side for side in sides}.values())
    places = {side: {"baseline": -1, "target": 1}.get(declarations.of(side.label).role, 0) for side in distinct}
    months = [key[1] for side in distinct for key in version_key(side.build) if key[0] < 0]
    may_span_years = months and max(months) - min(months) > 6
    if len({side.build for side in distinct if version_key(side.build)}) == len(distinct) and not may_span_years:
        return sorted(distinct, key=lambda side: (places[side], version_key(side.build)))
    ordered = sorted(distinct, key=lambda side: (places[side], side.rank, version_key(side.label)))
    for first, second in zip(ordered[:1], ordered[1:2], strict=False):
        ties = (
            may_span_years,
            first.rank == second.rank and not (first.rank == BUILD and first.build and second.build),
            first.build and first.rank == BUILD and second.label == "target",
            first.build and (first.rank, second.rank) == (BUILD, EITHER) and not version_key(first.build),
            first.rank != OLD
            and first.label != "last"
            and _CURRENT & {first.label, second.label}
            and distinct.index(first) > distinct.index(second),
        )
        if any(ties) and places[first] == places[second]:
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
    for version, early, candidate in re.findall(r"(\d{1,9}(?:\.\d{1,9})+)([-._ ]?(?:rc(\d{0,3})|dev|a))?", text):
        key.append((*[*map(int, version.split(".")), 0][:3], 0 if early else 1, int(candidate or 0)))
    if yearless := re.fullmatch(rf"({'|'.join(_MONTHS)}|\d\d(?=\d\d))[a-z]*[_ ]?(\d\d?)", text):
        key.append(
            (-1, _MONTHS.index(yearless[1]) + 1 if yearless[1] in _MONTHS else int(yearless[1]), int(yearless[2]))
        )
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
    if any(side.rank == BUILD and side.build for side in (first, later[0])) and not declarations.of(first.label).role:
        text = f"{first.label} is read as the baseline, and {', '.join(side.label for side in later)} as the target."
        notices = (Notice("order_assumed", f"{text} To choose, give --column NAME=baseline and NAME=target."),)
    named = {}
    for place, (side, of_side) in enumerate(runs.items()):
        facts: dict[str, Any] = {"date": dates[place]} if len(dates) == len(runs) else {}
        if "." in side.build and not side.build.startswith("0"):
            facts = build(side.build) | ({} if find_date(side.build) else facts)
        elif find_date(side.build) or (side.build and not version_key(side.build)):
            facts |= {"date": find_date(side.build)} if find_date(side.build) else {"commits": {"torch": side.build}}
        if len(runs) > 2:
            facts["name"] = side.label
        named[side] = [replace(run, **facts) for run in of_side]
    pairs = (pair for side in later for pair in zip(named[first], named[side], strict=True))
    targets = [replace(new, baseline=old, notices=new.notices + notices) for old, new in pairs]
    return named[first] + targets if len(runs) > 2 else targets
