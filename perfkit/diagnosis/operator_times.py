"""Capture a workload's operators on one side, and time each of them again, paired, on both."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import msgspec
import pandas as pd

from perfkit.case import AS_IS, EAGER
from perfkit.comparison.comparing import compare_runs
from perfkit.details import Recipe
from perfkit.diagnosis.operator_graph import Graph, Part
from perfkit.measuring import session, startup
from perfkit.measuring.plan import LABELLING, Plan, Side
from perfkit.measuring.trial import Restart, Trial

MOST_PAIRS = 6
BUDGET = 2.0  # seconds for each distinct call, which the calls share


class NotCaptured(Exception):
    """Its text says why."""


def capture(plan: Plan, whole: bool = False) -> list[Graph]:
    """The graph of each side. `whole` keeps an operator that is made of others, such as `linear`, in one piece."""
    recipe = plan.recipes[0]
    backend = AS_IS if AS_IS in recipe.backends else EAGER
    plan = replace(plan, recipes=(replace(recipe, backends={backend: backend}),))
    with startup.scratch_folder() as scratch, startup.fresh_workers(plan, scratch) as workers:
        return _Capture(plan.recipes[0], workers, plan).graphs(backend, whole)


class _Capture(Trial):
    def graphs(self, backend: str, whole: bool) -> list[Graph]:
        found = []
        try:
            self._load()
            sides = [worker for worker in self.workers if self.alive[worker]]
            for worker in sides:
                worker.send("capture", backend=backend, whole=whole)
            for worker in sides:
                with self._asking(worker, backend):
                    found.append(msgspec.convert(worker.receive(), Graph))
        except Restart:
            pass
        for failure in (failure for failures in self.failures.values() for failure in failures):
            raise NotCaptured(failure["reason"])
        return found


def recipe_of(graph: Graph, part: Part, like: Recipe, backends: dict[str, str], name: str = "part") -> Recipe:
    """A statement, on the device and with the threads and compiler settings of `like`."""
    setup, stmt = graph.code_of(part)
    case = like.case._replace(suite="operators", model=name, shape="static", variant="", **LABELLING)
    options = like.options | ({"dynamic": True} if like.case.shape == "dynamic" and EAGER not in backends else {})
    return Recipe(case, backends, freezing=like.freezing, options=options, stmt=stmt, setup=setup, grid={"part": name})


def replayed(graphs: Sequence[Graph], plan: Plan, threshold: float) -> pd.DataFrame:
    """One row for each distinct call in `graphs`, by its `signature`, timed in eager mode on the two sides of `plan`.

    `old` and `new` are the seconds of one call, and `change`, `low` and `high` are as in a comparison. They are missing
    where a side cannot make the call. `graph` and `place` say where it was first seen. A call that seems slower by
    `threshold` is measured in processes of its own.
    """
    calls = pd.concat(graph.distinct_calls().assign(graph=number) for number, graph in enumerate(graphs))
    calls = calls.drop_duplicates("signature", ignore_index=True).drop(columns="calls")
    figures = ["old", "new", "change", "low", "high"]
    if calls.empty:
        return calls.reindex(columns=[*calls.columns, *figures])
    recipes = [
        recipe_of(graphs[call.graph], [call.place], plan.recipes[0], {EAGER: EAGER}, str(call.Index))
        for call in calls.itertuples()
    ]
    run = session.measure_unstored(
        replace(
            plan,
            recipes=tuple(recipes),
            sides=for_statements(plan.sides),
            processes=MOST_PAIRS,
            compiles=0,
            budget=BUDGET,
            screens=True,
            details={"threshold": threshold},
        )
    )
    assert run.baseline
    rows = compare_runs(run.baseline, run).frame.query("metric == 'latency'")
    return calls.join(rows.set_index(rows.model.astype(int))[figures])


def for_statements(sides: Sequence[Side]) -> tuple[Side, ...]:
    """Without a workload of their own, which would take the place of the statement."""
    return tuple(replace(side, workload={}, expects={}) for side in sides)
