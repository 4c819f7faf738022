"""Narrow a comparison or a history to some cases: `where`, `--only` and the notebooks' `only`."""

from __future__ import annotations

import fnmatch
import glob
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from perfkit.case import CASE, EAGER, Key
from perfkit.errors import PerfkitError, suggest
from perfkit.records import Notice
from perfkit.units import count, listed

DIMENSIONS = (*CASE, "backend")
MOST_VALUES = 8  # that a message lists


class NoSuchCase(PerfkitError):
    """A filter that leaves nothing."""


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

    def keeps(self, keys: list[Key]) -> list[bool]:
        """For each key, whether it stays. Eager stays beside a backend that does, because the ratios need it."""
        matching = [all(self._matches(name, key) for name in self.globs) for key in keys]
        cases = {key.case for key, matches in zip(keys, matching, strict=True) if matches}
        if not cases:
            raise NoSuchCase(f"No case has {self}. {self._what_there_is(keys)}")
        return [
            matches or (key.backend == EAGER and key.case in cases) for key, matches in zip(keys, matching, strict=True)
        ]

    def after(self, earlier: Only, kept: list[Key]) -> Only:
        """One filter that does what `earlier` and then this one did, to leave `kept`."""
        globs = earlier.globs | self.globs
        for name in earlier.globs.keys() & self.globs.keys():
            values = dict.fromkeys(_value(name, key) for key in kept if self._matches(name, key))
            globs[name] = list(map(glob.escape, values))
        return Only(globs)

    def notice(self, kept: Iterable[Key]) -> Notice:
        cases = count(len({key.case for key in kept}), "case")
        return Notice("narrowed", f"This covers only {self} ({cases}). It says nothing of other cases.")

    def _matches(self, name: str, key: Key) -> bool:
        value = _value(name, key)
        return any(value == pattern or fnmatch.fnmatchcase(value, pattern) for pattern in self.globs[name])

    def _what_there_is(self, keys: list[Key]) -> str:
        unmatched = [name for name in self.globs if not any(self._matches(name, key) for key in keys)]
        if not unmatched:
            return "Each filter matches some case, but no case matches them all."
        name = unmatched[0]
        values = sorted({_value(name, key) for key in keys} - {""})
        if not values:
            return f"These results do not state their {name}."
        return f"Their {name} is one of: {listed(values, MOST_VALUES)}."


def _value(name: str, key: Key) -> str:
    return key.backend if name == "backend" else getattr(key.case, name)
