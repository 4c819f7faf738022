"""`perfkit shrink`: cut a workload that got slower down to the operators that did, as scripts that need only torch."""

from __future__ import annotations

import contextlib
import functools
import itertools
import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import msgspec

from perfkit.arguments import Assignments, Cores, Lines, Location, Values
from perfkit.case import AS_IS, EAGER
from perfkit.comparison.comparing import Comparison, compare_runs
from perfkit.comparison.selection import RunLike
from perfkit.comparison.stats import MOST_PAIRS
from perfkit.comparison.thresholds import Threshold
from perfkit.details import Recipe
from perfkit.diagnosis.culprits import MOST, Culprit, Timing, in_eager, when_compiled
from perfkit.diagnosis.one_case import case_and_plan, stored
from perfkit.diagnosis.operator_graph import Graph
from perfkit.diagnosis.operator_times import NotCaptured, capture, for_statements, recipe_of, replayed
from perfkit.diagnosis.reproducers import FILE, Reproducer, Shrunk
from perfkit.diagnosis.script_runs import outputs_if_reproduced, seconds_in
from perfkit.measuring import session, startup
from perfkit.measuring.plan import BUDGET, BUILD_TIMEOUT, Plan
from perfkit.measuring.scripts import can_script, commands_of, numbered, script_of
from perfkit.measuring.sides import Workloads
from perfkit.measuring.trial import Trial
from perfkit.store import StoreLike
from perfkit.units import count, listed, show

LEAST_CHANGE = 0.1  # in an operator, for it to get processes of its own
_EXPLAIN = "`perfkit explain` takes the same arguments, and looks there."


def shrink(
    *workloads: Workloads,
    runs: RunLike | Sequence[RunLike] | None = None,
    suite: Values = None,
    model: Values = None,
    variant: Values = None,
    stmt: Lines = None,
    setup: Lines = None,
    reset: Lines | Callable[..., Any] = None,
    cycle: str | Sequence[Any] | None = None,
    inputs: Any = None,
    backends: Values = None,
    mode: Values = None,
    device: Values = None,
    dtype: Values = None,
    threads: Values = None,
    shape: Values = None,
    wrapper: Values = None,
    layout: Values = None,
    freezing: Values = None,
    batch_size: Values = None,
    harness: Values = None,
    options: Assignments | Sequence[Mapping[str, Any]] = None,
    optimizers: Values = None,
    torchbench: Location = None,
    python: Location = None,
    index_url: str | None = None,
    env: Assignments = None,
    baseline: Workloads | None = None,
    target: Workloads | None = None,
    baseline_stmt: Lines = None,
    target_stmt: Lines = None,
    baseline_python: Location = None,
    target_python: Location = None,
    baseline_index_url: str | None = None,
    target_index_url: str | None = None,
    baseline_env: Assignments = None,
    target_env: Assignments = None,
    baseline_options: Assignments = None,
    target_options: Assignments = None,
    baseline_rev: str | None = None,
    target_rev: str | None = None,
    repo: Location = None,
    build: str = "",
    build_timeout: float = BUILD_TIMEOUT,
    threshold: Threshold = None,
    budget: float = BUDGET,
    processes: int = MOST_PAIRS,
    timeout: float | None = None,
    cores: Cores = None,
    name: str | None = None,
    note: str = "",
    store: StoreLike = None,
    quiet: bool = False,
) -> Comparison:
    """Find the smallest parts of a workload that carry its change, store them, and return the `Comparison`.

    Its `reproducers` each have `operators`, a `share` of the change, and the `source` of a script that was run on
    both sides. The keywords are those of `explain`, and `perfkit shrink --help` describes each, as a flag.

    >>> result = perfkit.shrink("bench.py:build", backends="eager", baseline_python="torch==2.13.0")
    >>> print(result.reproducers[0].source)
    """
    case, plan = case_and_plan(locals())

    def say(text: str) -> None:
        if not quiet:
            print(text, file=sys.stderr)

    run = session.measure_unstored(replace(plan, details=plan.details | {"shrinks": case.backend}), quiet=quiet)
    assert run.baseline
    rows = compare_runs(run.baseline, run).frame
    row = next(rows[rows.metric == "latency"].itertuples())
    shrunk = _shrunk(plan, row, (rows.metric == "graphs").any(), say)
    files = {one.file: one.source for one in shrunk.reproducers} | {FILE: msgspec.json.encode(shrunk).decode()}
    return stored(replace(run, files=files), case, name, "shrink", store)


def _shrunk(plan: Plan, row: Any, is_compiled: bool, say: Callable[[str], None]) -> Shrunk:
    """`row` is the workload's latency. The search always follows a slowdown, so for a gain it swaps the sides."""
    if row.verdict not in ("regression", "improvement"):
        return Shrunk(row.backend, remark="There is no change in latency to shrink.")
    is_gain = row.verdict == "improvement"
    slowing = replace(plan, sides=plan.sides[::-1]) if is_gain else plan
    workload = Timing(min(row.old, row.new), max(row.old, row.new))
    backends = {row.backend: plan.recipes[0].backends[row.backend]}
    if row.backend == AS_IS:
        backends = {"inductor": "inductor"} if is_compiled else {EAGER: EAGER}
    if not can_script(replace(plan.recipes[0], backends=backends, stmt="pass", reset="", cycle=""), *backends):
        return Shrunk(row.backend, remark=f"A script with only torch cannot use that backend. {_EXPLAIN}")

    say("Capturing the workload's operators.")
    try:
        graphs = capture(slowing)
    except NotCaptured as error:
        return Shrunk(row.backend, remark=f"It could not be captured as a graph: {str(error).rstrip('.')}. {_EXPLAIN}")
    graph = graphs[1]
    say(f"Searching its {count(len(graph.operators(range(len(graph.calls)))), 'operator')}.")
    if EAGER in backends:
        graph, culprits, untimed = _eager_culprits(slowing, graph, workload)
    else:
        culprits, untimed = _compiled_culprits(slowing, graph, backends, workload, say)

    reproducers: list[Reproducer] = []
    lost = []
    whole = max(workload.extra, sum(culprit.extra for culprit in culprits))  # they were timed at another moment
    for culprit in culprits:
        operators = graph.operators(culprit.part)
        title = " + ".join(operators)
        say(f"Running the script of {title} on both sides.")
        recipe = recipe_of(graph, culprit.part, plan.recipes[0], backends)
        source = script_of(recipe, next(iter(backends)), plan.sides, culprit.timing.new)
        ratio = culprit.timing.new / culprit.timing.old
        outputs = outputs_if_reproduced(source, plan.sides, 1 / ratio if is_gain else ratio, plan.timeout)
        if outputs is None:
            lost.append(title)
            continue
        file = numbered("repro.py", [one.file for one in reproducers])
        old, new = map(seconds_in, outputs)
        share = float(culprit.extra / whole)
        commands = commands_of(file, plan.sides, source)
        reproducers.append(
            Reproducer(title, file, source, commands, old, new, outputs, operators, share, culprit.calls)
        )
    return Shrunk(row.backend, reproducers, _remark(graphs, reproducers, lost, untimed))


def _eager_culprits(plan: Plan, graph: Graph, workload: Timing) -> tuple[Graph, list[Culprit], list[str]]:
    """If no operator is slower, one that is made of others, such as `matmul`, may now choose slower ones.

    It also returns the operators that could not be timed.
    """
    threshold = max(LEAST_CHANGE, workload.extra / workload.old / 2)
    times = replayed([graph], plan, threshold)
    untimed = sorted(set(times.operator[times.change.isna()]))
    culprits = in_eager(graph, times, workload.extra)
    if not culprits and plan.recipes[0].case.mode != "training":
        with contextlib.suppress(NotCaptured):
            graph = capture(plan, whole=True)[1]
            culprits = in_eager(graph, replayed([graph], plan, threshold), workload.extra)
    return graph, culprits, untimed


def _compiled_culprits(
    plan: Plan, graph: Graph, backends: dict[str, str], workload: Timing, say: Callable[[str], None]
) -> tuple[list[Culprit], list[str]]:
    """Each part gets one pair of processes, from the same supervisors. It also returns the parts that failed."""
    untimed = []
    (backend,) = backends
    like = plan.recipes[0]
    nothing = replace(recipe_of(graph, [], like, backends), setup="a = torch.ones(1)", stmt="a + 1")
    plan = replace(plan, recipes=(nothing,), sides=for_statements(plan.sides), compiles=0)
    with startup.scratch_folder() as scratch, startup.fresh_workers(plan, scratch) as workers:
        startup.warm_toolchain(plan, workers)
        numbers = itertools.count()

        def in_one_pair(recipe: Recipe) -> Timing:
            seconds = Trial(recipe, workers, plan, next(numbers)).latencies(backend)
            return Timing(*seconds) if seconds else Timing(0, 0)

        overhead = in_one_pair(nothing).extra  # of entering any compiled graph, which is no operator's

        @functools.cache
        def time(part: tuple[int, ...]) -> Timing:
            old, new = in_one_pair(recipe_of(graph, part, like, backends))
            operators = count(len(graph.operators(part)), "operator")
            if not old:
                untimed.append(f"the {operators} from {graph.operators(part)[0]} on")
            say(f"  {operators} from place {part[0]}: {show(old, 's')} -> {show(new, 's')}")
            return Timing(old, new - overhead)

        return list(when_compiled(graph, lambda part: time(tuple(part)), workload.extra)), untimed


def _remark(graphs: list[Graph], reproducers: list[Reproducer], lost: list[str], untimed: list[str]) -> str:
    """Why there is no script, or why the scripts are not the whole story."""
    if lost:
        return f"{listed(lost)} also changed when paired, but its script did not show that, so it has none. {_EXPLAIN}"
    if sum(one.share or 0 for one in reproducers) >= MOST:
        return ""
    subject = "The rest" if reproducers else "The change"
    if untimed:
        return f"{subject} may be in {listed(untimed)}, which failed on random inputs. {_EXPLAIN}"
    fast, slow = (Counter(graph.operators(range(len(graph.calls)))) for graph in graphs)
    if more := list(slow - fast):
        return (
            f"{subject} is in no single operator: the slower side runs more of them, such as {listed(more)}. {_EXPLAIN}"
        )
    places = "guards, Python or the allocator"
    if graphs[1].left_out:
        places = f"{listed(graphs[1].left_out)}, which a script with only torch cannot call, or in {places}"
    return f"{subject} is in no single operator. It may be spread over many, or be in {places}. {_EXPLAIN}"
