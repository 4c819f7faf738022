"""Narrow a comparison or a history to some cases: `where`, `--only` and the notebooks' `only`."""

from __future__ import annotations

import fnmatch
import glob
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from perfkit.case import CASE, EAGER
from perfkit.comparison.answer import ALARMS
from perfkit.comparison.phrases import Phrases
from perfkit.errors import PerfkitError, suggest
from perfkit.grouping import group_numbers
from perfkit.records import Notice
from perfkit.units import count, listed

DIMENSIONS = (*CASE, "backend")
MOST_VALUES = 8  # that a message lists


@dataclass(frozen=True)
class Only:
    """For some dimensions, the globs of which a case must match one."""

    globs: dict[str, list[str]] = field(default_factory=dict)

    @classmethod
    def parse(cls, given: Mapping[str, Any] | Iterable[str] | str | None) -> Only:
        """From NAME=GLOB texts, or from a dictionary whose values are globs or lists of them."""
        globs: dict[str, list[str]] = {}
        if isinstance(given, Mapping):
            for name, wanted in given.items():
                several = isinstance(wanted, Iterable) and not isinstance(wanted, str)
                globs[name] = list(map(str, wanted if several else [wanted]))
        elif given:
            for text in given if isinstance(given, (list, tuple)) else [given]:
                name, equals, pattern = str(text).partition("=")
                if not equals:
                    raise PerfkitError(f"--only cannot be {text!r}. Write NAME=GLOB, such as model=hf_*.")
                globs.setdefault(name.strip(), []).append(pattern.strip())
        for name in globs:
            if name not in DIMENSIONS:
                hint = suggest(str(name), DIMENSIONS, most=2) or f" Choose from {', '.join(DIMENSIONS)}."
                raise PerfkitError(f"Cases cannot be narrowed by {name!r}.{hint}")
        return cls(globs)

    def __bool__(self) -> bool:
        return bool(self.globs)

    def __str__(self) -> str:
        return ", ".join(f"{name}={listed(globs, separator=' or ')}" for name, globs in self.globs.items())

    def keeps(self, rows: pd.DataFrame) -> pd.Series:
        """For each row, whether it stays."""
        matches = pd.Series(True, rows.index)
        for name in self.globs:
            matches &= rows[name].isin(self._matching(name, rows))
        if not matches.any():
            raise PerfkitError(f"No case has {self}. {self._what_there_is(rows)}")
        return _with_eager(rows, matches)

    def after(self, earlier: Only, kept: pd.DataFrame) -> Only:
        """One filter that does what `earlier` and then this one did, to leave `kept`."""
        globs = earlier.globs | self.globs
        for name in earlier.globs.keys() & self.globs.keys():
            globs[name] = list(map(glob.escape, self._matching(name, kept)))
        return Only(globs)

    def notice(self, kept: pd.DataFrame) -> Notice:
        cases = count(len(kept.drop_duplicates(CASE)), "case")
        return Notice("narrowed", f"This covers only {self} ({cases}). It says nothing of other cases.")

    def _matching(self, name: str, rows: pd.DataFrame) -> list[str]:
        """The values that `rows` have of one dimension, and that one of its globs matches."""
        globs = self.globs[name]
        return [
            value
            for value in rows[name].unique()
            if value in globs or any(fnmatch.fnmatchcase(value, one) for one in globs)
        ]

    def _what_there_is(self, rows: pd.DataFrame) -> str:
        unmatched = [name for name in self.globs if not self._matching(name, rows)]
        if not unmatched:
            return "Each filter matches some case, but no case matches them all."
        name = unmatched[0]
        values = sorted(set(rows[name].unique()) - {""})
        if not values:
            return f"These results do not state their {name}."
        return f"Their {name} is one of: {listed(values, MOST_VALUES)}."


def rows_among(rows: pd.DataFrame, cases: pd.DataFrame) -> pd.Series:
    """For each row, whether `cases` has its case and backend, going by those of their columns that `cases` has."""
    cases = cases.reset_index() if "model" in cases.index.names and "model" not in cases else cases
    if "model" not in cases:
        raise PerfkitError("That frame has no column `model`, so it names no case. Start from result.wide().")
    columns = [name for name in DIMENSIONS if name in cases]
    both = group_numbers(pd.concat([rows[columns], cases[columns].astype(str)], ignore_index=True), columns)
    known, wanted = both[: len(rows)], both[len(rows) :]
    if unknown := list(cases.model[~wanted.isin(known).to_numpy()].astype(str)):
        raise PerfkitError(
            f"The comparison has no case of {listed(unknown)}. Drop rows, but do not rename their models."
        )
    if len(rows) and cases.empty:
        raise PerfkitError("That frame has no rows, so nothing is left to judge. Filter only the table that you show.")
    return _with_eager(rows, known.isin(wanted).set_axis(rows.index))


def left_out(rows: pd.DataFrame, say: Phrases) -> Notice:
    is_bad = rows.verdict.isin(ALARMS) | (rows.doubt == "missing")
    about = (
        f"Among them, {say.models(rows[is_bad])} got worse or vanished."
        if is_bad.any()
        else "It says nothing of those."
    )
    return Notice("narrowed", f"This leaves out results of {say.models(rows)}. {about}")


def _with_eager(rows: pd.DataFrame, matches: pd.Series) -> pd.Series:
    """Eager stays beside a backend that does, because the ratios need it."""
    return matches | ((rows.backend == EAGER) & matches.groupby(group_numbers(rows, CASE)).transform("any"))
