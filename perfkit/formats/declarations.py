"""`--column NAME=WORDS`: the user's word on what a column is, on its unit, and on which way is better."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import NamedTuple

from perfkit.arguments import Assignments
from perfkit.errors import PerfkitError, suggest
from perfkit.formats.common.quantities import UNITS, is_unit, split_unit, unit_inside, words_in
from perfkit.metrics import direction
from perfkit.records import Notice, Run

ROLES = ("name", "case", "value", "ratio", "change", "ignore", "baseline", "target", "date", "version", "commit")
DIRECTIONS = ("higher", "lower")


class Declared(NamedTuple):
    role: str = ""
    unit: str = ""
    better: str = ""


@dataclass
class Declarations:
    by_name: dict[str, Declared] = field(default_factory=dict)
    used: set[str] = field(default_factory=set)  # the names that something has matched

    @classmethod
    def parse(cls, given: Assignments) -> Declarations:
        if not isinstance(given, Mapping):
            texts = [given] if isinstance(given, str) else list(given or ())
            given = dict(str(text).rpartition("=")[::2] for text in texts)
        return cls({str(name): _declared(str(name), words) for name, words in given.items()})

    def of(self, *texts: str) -> Declared:
        """What is said of a column or metric that goes by any of `texts`. A name may be a glob."""
        found = Declared()
        for name, declared in self.by_name.items():
            plain = "_".join(words_in(name))
            if any(fnmatchcase(text.lower(), name.lower()) or "_".join(words_in(text)) == plain for text in texts):
                self.used.add(name)
                found = Declared(*(new or old for new, old in zip(declared, found, strict=True)))
        return found

    def applied(self, run: Run) -> Run:
        """The run, whatever its format, with the directions of its metrics, and the units of those that have none."""
        if not self.by_name:
            return run
        samples = run.samples.copy()
        names = samples["metric"].where(samples["metric"] != "value", samples["model"])
        for (name, metric), rows in samples.groupby([names, samples["metric"]]).groups.items():
            declared = self.of(name, metric, "_".join(split_unit(name)[0]))
            if declared.unit:
                unit, scale = unit_inside(declared.unit)
                bare = rows[samples.loc[rows, "unit"] == ""]
                samples.loc[bare, "value"] *= scale
                samples.loc[bare, "unit"] = unit
                samples.loc[bare, "better"] = direction("", unit) or samples.loc[bare, "better"]
            if declared.better and declared.role not in ("ratio", "change"):  # that is said of the ratio itself
                samples.loc[rows, "better"] = declared.better
            if declared.role == "ignore":
                samples = samples.drop(rows)
        return replace(
            run, samples=samples.reset_index(drop=True), baseline=run.baseline and self.applied(run.baseline)
        )

    def unused(self) -> tuple[Notice, ...]:
        return tuple(
            Notice("unused_column", f"--column {name} names no column or metric. Check its spelling.")
            for name in self.by_name
            if name not in self.used
        )


def _declared(name: str, words: object) -> Declared:
    found = {}
    for word in map(str.strip, map(str, words if isinstance(words, (list, tuple)) else str(words).split(","))):
        if name and word in ROLES:
            found["role"] = word
        elif name and word in DIRECTIONS:
            found["better"] = word
        elif name and is_unit(word):
            found["unit"] = word
        else:
            raise PerfkitError(
                f"--column cannot say {word!r} of {name or 'nothing'}.{suggest(word, [*ROLES, *DIRECTIONS, *UNITS])} "
                f"Write NAME=WORDS, with higher or lower, a unit such as ms or tokens/s, or one of {', '.join(ROLES)}."
            )
    return Declared(**found)
