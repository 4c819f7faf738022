"""Inside a kernel: its parallel regions, loops, vector width and maths functions, and how those changed."""

from __future__ import annotations

import math
import re
from collections import Counter
from typing import NamedTuple

from perfkit.units import count, listed

_LOOP = re.compile(r"for ?\(\w+ (x\d+)\w*=\(?(.*?)\)?; \w+<\(?(.*?)\)?; \w+\+=\(?(\d+)")
_MATHS = re.compile(
    r"(?:\.|std::|Sleef_|at::vec::|calc_)"
    r"((?:fast_|f)?(?:exp|expm1|exp2|log|log1p|log2|log10|a?(?:sin|cos|tan)h?|atan2|erfc?|erfinv|r?sqrt|pow|fmod|"
    r"lgamma|digamma|sigmoid|reciprocal|hypot)(?:_u\d+)?)\("
)


class Loop(NamedTuple):
    size: str  # a number, or an expression in dynamic sizes
    step: int

    @property
    def turns(self) -> int | None:
        return math.ceil(int(self.size) / self.step) if self.size.isdecimal() else None


class Structure(NamedTuple):
    regions: list[list[Loop]]  # for each OpenMP parallel region, the serial loops around it
    nests: list[list[Loop]]  # each innermost loop, with those around it
    maths: Counter[str]
    outline: list[str]  # the lines that these come from, indented by their depth in loops

    @classmethod
    def of(cls, source: str) -> Structure:
        found = cls([], [], Counter(), [])
        blocks: list[Loop | None] = []  # the open braces, each with the loop whose body it begins
        opening = None
        for text in re.sub(r"static_cast<(?:int64_t|long)>|(?<=\d)L+\b", "", source).splitlines():
            line = text.strip()
            loops = [loop for loop in blocks if loop]
            functions = _MATHS.findall(line)
            found.maths.update(functions)
            if header := _LOOP.match(line):
                variable, start, size, step = header.groups()
                opening = Loop(size, int(step))
                if found.nests and found.nests[-1] == loops:
                    found.nests.pop()  # that was not the innermost
                found.nests.append([*loops, opening])
                line = f"for {variable} from {start} to {size}" + (f" by {step}" if opening.step > 1 else "")
            elif line.startswith("#pragma omp parallel"):
                found.regions.append(loops)
                line = re.sub(r" num_threads\(.*\)", "", line)
            elif line == "{":
                blocks.append(opening)
                opening = None
            elif line == "}" and blocks:
                blocks.pop()
            if header or functions or line.startswith("#pragma omp"):
                found.outline.append("    " * len(loops) + re.sub(r"(?:auto )?\b(tmp)\d+", r"\1", line))
        return found

    @property
    def depth(self) -> int:
        """The most serial loops that a parallel region is inside."""
        return max(map(len, self.regions), default=0)

    @property
    def forks(self) -> int | None:
        """How often the threads are started in one call; None where that depends on a dynamic size."""
        turns = [[loop.turns for loop in loops] for loops in self.regions]
        if any(None in own for own in turns):
            return None
        return sum(math.prod(filter(None, own)) for own in turns)

    @property
    def vector_width(self) -> int:
        return max((loop.step for nest in self.nests for loop in nest), default=1)

    @property
    def orders(self) -> list[tuple[str, ...]]:
        return list(dict.fromkeys(tuple(loop.size for loop in nest) for nest in self.nests))

    def traits(self) -> dict[str, str]:
        """In words, for a table."""
        place = f"inside {count(self.depth, 'serial loop')}" if self.depth else "outside all loops"
        started = f", started {_times(self.forks)}" if self.forks else ""
        return {
            "parallel region": place + started if self.regions else "none",
            "loop order": listed(map(_order, self.orders), separator="; ") or "none",
            "vector width": str(self.vector_width),
            "maths functions": ", ".join(sorted(self.maths)) or "none",
        }


def structural_changes(old: Structure, new: Structure) -> dict[str, str]:
    """The kinds of change that can slow a kernel down, each with a clause about the kernel; the gravest first."""
    changes = {}
    if new.depth > old.depth:
        clause = f"whose #pragma omp parallel moved inside {count(new.depth, 'serial loop')}"
        if new.forks and old.forks:
            clause += f", so that its threads are started {_times(new.forks)} in a call instead of {_times(old.forks)}"
        changes["parallel_region"] = clause
    elif old.regions and not new.regions:
        changes["parallel_region"] = "which has lost its parallel region, and runs on one thread"
    elif new.regions and not old.regions:
        changes["parallel_region"] = "which now starts threads, where it ran on one"
    if 1 < new.vector_width < old.vector_width:
        changes["vector_width"] = f"whose vectors narrowed from {old.vector_width} to {new.vector_width} elements"
    if gained := sorted(new.maths.keys() - old.maths.keys()):
        lost = sorted(old.maths.keys() - new.maths.keys())
        instead = f" in place of {_functions(lost)}" if lost else ""
        changes["maths"] = (
            f"which now calls {'the vector ' if new.vector_width > 1 else ''}{_functions(gained)}{instead}"
        )
    for before in (order for order in old.orders if order not in new.orders):
        for after in (order for order in new.orders if order not in old.orders):
            if sorted(before) == sorted(after):
                changes.setdefault("loop_order", f"whose loops went from {_order(before)} to {_order(after)}")
    return changes


def _times(number: int) -> str:
    return "once" if number == 1 else count(number, "time")


def _order(sizes: tuple[str, ...]) -> str:
    return " × ".join(sizes)


def _functions(names: list[str]) -> str:
    return " and ".join(names)
