"""Decide which trials the next pass over a plan's cases holds."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from perfkit.case import Case
from perfkit.details import Recipe
from perfkit.measuring.journal import TrialRecord
from perfkit.measuring.plan import Plan

MIN_PAIRS = 3  # even past the budget: the interval of two pairs is too wide to settle anything


class ScheduledTrial(NamedTuple):
    recipe: int  # its place in the plan
    backends: list[str]
    cold: bool


def trials_of_pass(
    plan: Plan, earlier: list[TrialRecord], process: int, undecided: set[tuple[Case, str]] | None
) -> Iterator[ScheduledTrial]:
    """`process` numbers the pass, from 0. `undecided` is None until a stopping rule has been asked."""
    if process >= plan.processes:
        return
    by_recipe = defaultdict(list)
    for record in earlier:
        by_recipe[record.recipe].append(record)
    for index, recipe in enumerate(plan.recipes):
        records = by_recipe[index]
        if len(records) < process:  # an earlier pass left it out
            continue
        cold = process < plan.compiles
        if undecided is not None:
            cold = cold and (recipe.case, "compile_latency") in undecided
            if not cold and (recipe.case, "latency") not in undecided:
                continue
        spent = sum(record.seconds for record in records)
        if plan.budget and process >= MIN_PAIRS and spent + spent / process > plan.budget:
            continue
        if backends := _working_backends(recipe, records):
            yield ScheduledTrial(index, backends, cold)


def _working_backends(recipe: Recipe, records: list[TrialRecord]) -> list[str]:
    """A backend that has failed on either side is not tried again."""
    failed = set()
    for record in records:
        for rows in record.rows:
            failed |= {row["backend"] for row in rows if row["metric"] == "latency" and "status" in row}
    return [name for name in recipe.backends if name not in failed]


def passes_to_come(plan: Plan, looks: tuple[int, ...], process: int) -> int:
    """How many passes follow this one before the run ends, or a stopping rule is next asked."""
    later_looks = [look for look in looks if look > process]
    return min([plan.processes, *later_looks]) - process - 1
