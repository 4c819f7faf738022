"""Split a plan among machines, and put their runs together again."""

from __future__ import annotations

import hashlib
import json
import re
from dataclasses import asdict, replace
from typing import Any, NamedTuple

import pandas as pd

from perfkit.details import Details
from perfkit.errors import PerfkitError
from perfkit.measuring.plan import Plan
from perfkit.measuring.redact import HIDDEN
from perfkit.measuring.session import shareable
from perfkit.metrics import ABSENT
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
    safe = replace(plan, sides=tuple(replace(side, **shareable(side)) for side in plan.sides))
    about = {"whole": whole, "number": shard.number, "of": shard.of, "identity": identity(plan), "plan": asdict(safe)}
    return replace(plan, recipes=plan.recipes[shard.number - 1 :: shard.of], details=plan.details | {"shard": about})


def needed(plan: Plan, of: int) -> list[Shard]:
    """With more shards than cases, the last ones have nothing to do."""
    return [Shard(number, of) for number in range(1, min(of, len(plan.recipes)) + 1)]


def whole_plan(about: dict[str, Any], to_measure: bool = False) -> Plan:
    plan = Plan.from_json(about["plan"])
    if to_measure and any(HIDDEN in repr(side) for side in plan.sides):
        raise PerfkitError(
            f"{about['whole']} was given a secret, which is not stored. Give its whole command with --resume."
        )
    return plan


def merge(parts: list[Run]) -> Run:
    """The cases of a shard that is not among `parts` are in the result as absent, with the reason."""
    parts = sorted(parts, key=lambda run: run.details["shard"]["number"])
    about = parts[0].details["shard"]
    for run in parts:
        if any(run.details["shard"][name] != about[name] for name in ("of", "identity")):
            raise PerfkitError(f"{parts[0].name} and {run.name} are shards of different plans. Delete the wrong one.")
    plan, here = whole_plan(about), {run.details["shard"]["number"] for run in parts}
    lost = [shard for shard in needed(plan, about["of"]) if shard.number not in here]
    absent = table(
        {**recipe.case._asdict(), "backend": backend, "metric": "latency", "status": ABSENT}
        | {"reason": f"shard {shard.number} of {shard.of} is missing"}
        for shard in lost
        for recipe in part(plan, shard, "").recipes
        for backend in recipe.backends
    )
    merged = _join(parts, absent)
    if parts[0].baseline:
        merged = replace(merged, baseline=_join([run.baseline for run in parts if run.baseline], absent))
    if not lost:
        return replace(merged, name=about["whole"])
    missing = sum(len(part(plan, shard, "").recipes) for shard in lost)
    text = (
        f"{missing} of {count(len(plan.recipes), 'case')} are missing, from shard "
        f"{', '.join(str(shard.number) for shard in lost)} of {about['of']}. "
        f"--resume with the name {about['whole']} fills them."
    )
    return replace(
        merged,
        name=f"{about['whole']}.with-{len(parts)}-of-{about['of']}",
        notices=(*merged.notices, Notice("missing_cases", text)),
        details=Details(merged.details | {"stands_for": about["whole"]}),
    )


def _join(parts: list[Run], absent: pd.DataFrame) -> Run:
    builds = {(run.software["torch"], run.commits.get("torch", "")): run.name for run in parts}
    if len(builds) > 1:
        listed = "; ".join(f"{name} has {version} {commit[:10]}".strip() for (version, commit), name in builds.items())
        raise PerfkitError(f"The shards ran different builds of torch: {listed}. Delete the wrong one, and --resume.")

    def facts(group: str) -> Any:
        found = [getattr(run, group) for run in parts]
        names = dict.fromkeys(name for own in found for name in own)
        return {name: " / ".join(sorted({own[name] for own in found if name in own})) for name in names}

    samples = pd.concat([*(run.samples for run in parts), *[absent] * bool(len(absent))], ignore_index=True)
    details = {name: value for name, value in parts[0].details.items() if name != "shard"}
    details |= {name: [item for run in parts for item in run.details[name]] for name in ("recipes", "seconds")}
    return replace(
        parts[0],
        samples=samples,
        kind=kind_of(samples),
        date=min(run.date for run in parts),
        created="",
        details=Details(details),
        **{group: facts(group) for group in ("software", "commits", "machine", "settings")},
    )
