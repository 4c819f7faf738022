"""Split a plan among machines, and put their runs together again."""

from __future__ import annotations

import hashlib
import json
import re
from dataclasses import asdict, replace
from typing import NamedTuple

import pandas as pd

from perfkit.details import Measurement, Recipe, ShardOf
from perfkit.errors import PerfkitError
from perfkit.measuring.hidden_values import without_values
from perfkit.measuring.plan import Plan
from perfkit.metrics import ABSENT
from perfkit.privacy import differ
from perfkit.records import Notice, Run, kind_of, table
from perfkit.units import count


class Shard(NamedTuple):
    number: int  # from 1
    of: int

    @classmethod
    def parse(cls, text: str) -> Shard:
        match = re.fullmatch(r"(\d{1,4})/(\d{1,4})", str(text).strip())
        if not match or not 1 <= int(match[1]) <= int(match[2]):
            raise PerfkitError(f"--shard cannot be {text!r}. Write I/N, with I from 1 to N, as in 2/4.")
        return cls(int(match[1]), int(match[2]))

    def name(self, whole: str) -> str:
        return f"{whole}.shard-{self.number}-of-{self.of}"


def identity(plan: Plan) -> str:
    """Equal for two plans of the same cases, wherever each machine keeps its files."""
    cases = [[r.case, list(r.backends), r.batch_size, r.freezing, r.options] for r in plan.recipes]
    return hashlib.sha256(json.dumps([cases, len(plan.sides)], sort_keys=True).encode()).hexdigest()[:12]


def part(plan: Plan, shard: Shard, whole: str) -> Plan:
    """Cases are dealt out in turn. Each goes with all its backends and both its sides, so pairs stay on one node."""
    about = ShardOf(whole, shard.number, shard.of, identity(plan), asdict(without_values(plan)))
    return replace(plan, recipes=_recipes_of(plan, shard), details=plan.details | {"shard": asdict(about)})


def _recipes_of(plan: Plan, shard: Shard) -> tuple[Recipe, ...]:
    return plan.recipes[shard.number - 1 :: shard.of]


def needed(plan: Plan, of: int) -> list[Shard]:
    """With more shards than cases, the last ones have nothing to do."""
    return [Shard(number, of) for number in range(1, min(of, len(plan.recipes)) + 1)]


def merge(parts: list[Run]) -> Run:
    """The cases of a shard that is not among `parts` are in the result as absent, with the reason."""
    parts = sorted(parts, key=lambda run: _shard_of(run).number)
    about = _shard_of(parts[0])
    for run in parts:
        other = _shard_of(run)
        if other.of != about.of or other.identity != about.identity:
            raise PerfkitError(f"{parts[0].name} and {run.name} are shards of different plans. Delete the wrong one.")
    plan = Plan.from_json(about.plan)
    present = {_shard_of(run).number for run in parts}
    lost = [shard for shard in needed(plan, about.of) if shard.number not in present]
    absent = _absent_rows(plan, lost)
    merged = _join(parts, absent)
    if parts[0].baseline:
        merged = replace(merged, baseline=_join([run.baseline for run in parts if run.baseline], absent))
    if not lost:
        return replace(merged, name=about.whole)
    missing = sum(len(_recipes_of(plan, shard)) for shard in lost)
    text = (
        f"{missing} of {count(len(plan.recipes), 'case')} are missing, from shard "
        f"{', '.join(str(shard.number) for shard in lost)} of {about.of}. "
        f"--resume with the name {about.whole} fills them."
    )
    return replace(
        merged,
        name=f"{about.whole}.with-{len(parts)}-of-{about.of}",
        notices=(*merged.notices, Notice("missing_cases", text)),
        details=merged.details.adding(stands_for=about.whole),
    )


def _shard_of(run: Run) -> ShardOf:
    assert run.details.shard
    return run.details.shard


def _absent_rows(plan: Plan, lost: list[Shard]) -> pd.DataFrame:
    rows = []
    for shard in lost:
        outcome = {"metric": "latency", "status": ABSENT, "reason": f"shard {shard.number} of {shard.of} is missing"}
        for recipe in _recipes_of(plan, shard):
            rows += [{**recipe.case._asdict(), "backend": backend, **outcome} for backend in recipe.backends]
    return table(rows)


def _join(parts: list[Run], absent: pd.DataFrame) -> Run:
    builds = {(run.software["torch"], run.commits.get("torch", "")): run.name for run in parts}
    if len(builds) > 1:
        listed = "; ".join(f"{name} has {version} {commit[:10]}".strip() for (version, commit), name in builds.items())
        raise PerfkitError(f"The shards ran different builds of torch: {listed}. Delete the wrong one, and --resume.")

    tables = [run.samples for run in parts]
    if not absent.empty:
        tables.append(absent)
    samples = pd.concat(tables, ignore_index=True)
    return replace(
        parts[0],
        notices=tuple(dict.fromkeys(notice for run in parts for notice in run.notices)),
        samples=samples,
        kind=kind_of(samples),
        date=min(run.date for run in parts),
        created="",
        details=parts[0].details.adding(_joined_measurement(parts), shard=None),
        software=_joined_facts([run.software for run in parts]),
        commits=_joined_facts([run.commits for run in parts]),
        machine=_joined_facts([run.machine for run in parts]),
        settings=_joined_facts([run.settings for run in parts]),
    )


def _joined_measurement(parts: list[Run]) -> Measurement:
    measurements = [run.details.measurement or Measurement() for run in parts]
    recipes: list[Recipe] = []
    seconds: list[float] = []
    for measurement in measurements:
        recipes += measurement.recipes
        seconds += measurement.seconds
    return replace(measurements[0], recipes=recipes, seconds=seconds)


def _joined_facts(of_parts: list[dict[str, str]]) -> dict[str, str]:
    """Where the shards disagree, every value is kept, as in `node1 / node2`."""
    values: dict[str, list[str]] = {}
    for facts in of_parts:
        for name, value in facts.items():
            seen = values.setdefault(name, [])
            if all(differ(value, other) for other in seen):  # each machine hashes a hidden value in its own way
                seen.append(value)
    return {name: " / ".join(sorted(found)) for name, found in values.items()}
