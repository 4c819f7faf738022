"""Carry out a plan and store its run: here, as one shard of it, or spread over Slurm; anew or resumed."""

from __future__ import annotations

import contextlib
import datetime
import functools
import json
import os
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec
import pandas as pd

from perfkit.case import Namer, keys_in
from perfkit.comparison.build_names import code_of
from perfkit.comparison.changes import unsettled
from perfkit.comparison.headline import SAME_SIDES
from perfkit.details import ShardOf
from perfkit.disk import locked
from perfkit.errors import Interrupted, PerfkitError, choose
from perfkit.measuring import session, shards, slurm
from perfkit.measuring.hidden_values import with_values, without_values
from perfkit.measuring.journal import Journal
from perfkit.measuring.plan import Plan, Side
from perfkit.measuring.session import StoppingRule
from perfkit.measuring.shards import Shard
from perfkit.metrics import DOUBT
from perfkit.privacy import shown
from perfkit.records import Notice, Run
from perfkit.store import Entry, Store
from perfkit.units import listed

MOST_JOBS = 16


@dataclass(frozen=True)
class Distribution:
    """Where the work is done."""

    shard: str | None = None
    executor: str = "local"
    jobs: int | None = None
    slurm: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        on_slurm = choose("--executor", self.executor, ("local", "slurm")) == "slurm"
        if self.shard and on_slurm:
            raise PerfkitError("--shard and --executor slurm each split the work. Give only one.")
        has_slurm_options = self.jobs is not None or bool(self.slurm)
        too_few_jobs = self.jobs is not None and self.jobs < 1
        if too_few_jobs or (has_slurm_options and not on_slurm):
            raise PerfkitError("--jobs takes a number above 0, and it and --slurm need --executor slurm.")


def execute_plan(
    plan: Plan | None,
    store: Store,
    name: str | None,
    resume: bool,
    quiet: bool,
    distribution: Distribution,
    given: Sequence[Side] = (),
) -> Run:
    """`plan` may be None with `resume`: it is then the one that the unfinished run was begun with.

    Its hidden values then come from the `given` sides, or from the environment.
    """
    if distribution.shard:
        if not (name and plan):
            raise PerfkitError("--shard needs the workloads, and the --name that all the shards share.")
        return _one_shard(plan, store, name, Shard.parse(distribution.shard), resume, quiet)
    if resume and name is None:
        name = _latest_unmerged(store, plan)
    stored_shards = _shards_of(store, name) if name else []
    if name and stored_shards and not resume:
        store.require_free(name)
        raise PerfkitError(
            f"Some shards of {name} are stored. Fill in the rest with --resume, or choose another --name."
        )
    if stored_shards:
        begun = stored_shards[0].header.details.shard
        assert begun
        plan = _plan_to_resume(begun, plan, given)
        jobs = begun.of
    elif distribution.executor == "local":
        return measure_locally(plan, store, name, resume, quiet, given=given)
    elif plan is None:
        raise PerfkitError(f"No shard of {name or 'any run'} is stored. Give the whole command again, with --resume.")
    else:
        jobs = distribution.jobs or min(len(plan.recipes), MOST_JOBS)
    name = name or _new_name(plan, store)
    store.require_free(name)
    return _all_shards(plan, store, name, jobs, quiet, distribution)


def _plan_to_resume(begun: ShardOf, plan: Plan | None, given: Sequence[Side]) -> Plan:
    if plan and begun.identity != shards.identity(plan):
        raise PerfkitError(
            f"{begun.whole} was begun with other workloads or settings. Give only --resume and its --name."
        )
    stored = with_values(Plan.from_json(begun.plan), plan.sides if plan else given, begun.whole)
    return plan or stored


def merge(name: str, *folders: str | os.PathLike[str], store: str | os.PathLike[str] | None = None) -> Run:
    """Join the shards of the run `name`, from the store and from `folders`, such as a CI matrix's artifacts.

    Returns the stored run. If some shards are missing, it has another name and says which cases it lacks.

    >>> perfkit.merge("monday", "artifacts/")
    """
    opened = Store(store)
    for folder in map(Path, folders):
        if not folder.is_dir():
            raise PerfkitError(f"{folder} is not a folder. Name the folders that hold the shards' stores.")
        for path in sorted(folder.rglob("run.json")):
            entry = Entry.at(path.parent)
            if _is_shard_of(entry, name):
                known = opened.find(entry.name)
                if not known or known.fingerprint != entry.fingerprint:
                    opened.save(entry.open())
    with locked(opened.path / ".merging"):  # the last two shards may finish together
        opened = Store(opened.path)
        if not (parts := _shards_of(opened, name)):
            raise PerfkitError(
                f"{opened.path} has no shard of {name}. Name the folders that hold them; see `perfkit runs`."
            )
        merged = shards.merge([entry.open() for entry in parts])
        stored = opened.find(merged.name)
        if stored and stored.fingerprint == merged.fingerprint():
            return stored.open()
        return opened.save(merged)


def _is_shard_of(entry: Entry, name: str) -> bool:
    shard = entry.header.details.shard
    return shard is not None and shard.whole == name


def _shards_of(store: Store, name: str) -> list[Entry]:
    return [entry for entry in store.entries if _is_shard_of(entry, name)]


def _latest_unmerged(store: Store, plan: Plan | None) -> str | None:
    """The name of the last run that has shards in the store and was never merged. With `plan`, a run of that plan."""
    for entry in reversed(store.entries):
        shard = entry.header.details.shard
        if shard is None or store.find(shard.whole):
            continue
        if plan is None or shard.identity == shards.identity(plan):
            return shard.whole
    return None


def _one_shard(plan: Plan, store: Store, name: str, shard: Shard, resume: bool, quiet: bool) -> Run:
    """The whole run, if this was its last shard in the store."""
    store.require_free(name)
    run = measure_locally(shards.part(plan, shard, name), store, shard.name(name), resume, quiet)
    stored = Store(store.path)
    if all(stored.find(other.name(name)) for other in shards.needed(plan, shard.of)):
        return merge(name, store=store.path)
    return run


def _all_shards(plan: Plan, store: Store, name: str, of: int, quiet: bool, distribution: Distribution) -> Run:
    def say(text: str) -> None:
        if not quiet:
            print(text, file=sys.stderr)

    logs = store.workplace("jobs", name)
    slurm.wait(logs, say)  # jobs that an earlier perfkit sent out may still be running
    store = Store(store.path.absolute())
    parts = {shard.name(name): shards.part(plan, shard, name) for shard in shards.needed(plan, of)}
    todo = {part_name: part for part_name, part in parts.items() if not store.find(part_name)}
    if todo and distribution.executor == "slurm":
        calls = [functools.partial(_in_job, without_values(todo[part]), store, part, quiet) for part in todo]
        slurm.run_all(calls, json.dumps([asdict(side) for side in plan.sides]), logs, distribution.slurm, say)
    else:
        for part_name, part in todo.items():
            measure_locally(part, store, part_name, True, quiet)
    if not _shards_of(Store(store.path), name):
        cause = _last_error(logs)
        raise PerfkitError(f"No job of {name} finished. {cause} Their logs are in {logs}; --resume tries again.")
    run = merge(name, store=store.path)
    if run.name == name:
        shutil.rmtree(logs, ignore_errors=True)
    return run


def _last_error(logs: Path) -> str:
    """The last message that `_in_job` wrote to any of the jobs' logs."""
    message = ""
    for path in logs.glob("*.err"):
        for line in path.read_text(errors="replace").splitlines():
            if line.startswith("perfkit: "):
                message = line.removeprefix("perfkit: ")
    return message


def _in_job(plan: Plan, store: Store, name: str, quiet: bool) -> None:
    given = msgspec.convert(json.loads(os.environ.pop(slurm.PRIVATE, "[]")), list[Side])
    try:
        measure_locally(with_values(plan, given, name), store, name, True, quiet)
    except PerfkitError as error:
        print(f"perfkit: {error}", file=sys.stderr)
        raise SystemExit(2) from None


def _new_name(plan: Plan, store: Store) -> str:
    verb = "ab" if len(plan.sides) == 2 else "run"
    return store.free_name(f"{verb}-{datetime.datetime.now():%Y%m%d-%H%M%S}")


def measure_locally(
    plan: Plan | None,
    store: Store,
    name: str | None,
    resume: bool,
    quiet: bool,
    stopping_rule: StoppingRule = unsettled,
    given: Sequence[Side] = (),
) -> Run:
    """Measure `plan` on this machine, or go on with an unfinished run, and store the result."""
    if resume:
        name = _resumable(store, name, plan)
    elif name in store.unfinished():
        raise PerfkitError(f"The run {name} is unfinished. Go on with --resume, or delete {store.journal(name)}.")
    if name is None:
        assert plan
        name = _new_name(plan, store)
    store.require_free(name)
    with Journal(store.journal(name)) as journal:
        if resume and name in store.unfinished():
            begun = Journal.read_plan(journal.folder)
            if plan and not _same_work(plan, begun):
                raise PerfkitError(
                    f"{name} was begun with other workloads or settings. Give only --resume and its --name."
                )
            plan = with_values(begun, plan.sides if plan else given, name)
        assert plan
        with _explaining_interruption(name, journal):
            saved = store.save(with_name(session.measure(plan, journal, stopping_rule, quiet), name))
        journal.discard()
    keep_out_of_git(saved, store)
    return saved


def keep_out_of_git(run: Run, store: Store) -> None:
    """A comparison of revisions must not show as a change to the tree that it measured."""
    revision = run.details.measurement.side.revision if run.details.measurement else None
    entry = Store(store.path).find(run.name) if revision else None
    if revision and entry and entry.folder.resolve().is_relative_to(revision.repo):
        (entry.folder / ".gitignore").write_text("*\n")


@contextlib.contextmanager
def _explaining_interruption(name: str, journal: Journal) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        kept = f"What {name} has measured is kept. Run the same command with --resume to go on."
        raise Interrupted(kept if journal.entries else "Nothing had been measured.") from None


def with_name(run: Run, name: str) -> Run:
    """A run that has just been measured, with its name, its note, and a name for its baseline side."""
    notices: tuple[Notice, ...] = (Notice("note", run.details.note),) if run.details.note else ()
    if run.details.same_sides:
        notices = (Notice("same_sides", f"{SAME_SIDES} {run.details.same_sides}"), *notices)
    sides = [one.details.measurement.side for one in (run.baseline, run) if one and one.details.measurement]
    notices += tuple(Notice("note", side.revision.remark) for side in sides if side.revision and side.revision.remark)
    notices += doubts(run)
    baseline = run.baseline
    if baseline and not baseline.name and (code := code_of(baseline)):
        baseline = replace(baseline, name=code)
    if baseline and not baseline.name:
        version = baseline.software["torch"]
        baseline = replace(
            baseline, name="the baseline side" if version == run.software["torch"] else f"torch {version}"
        )
    return replace(run, name=name, notices=notices, baseline=baseline)


def doubts(run: Run) -> tuple[Notice, ...]:
    """One for each kind of doubt that the workers had, with the first case that it is about."""
    rows = pd.concat([side.samples for side in (run, run.baseline) if side])
    name = Namer(run.cases())
    found = []
    for kind, own in rows[rows["metric"] == DOUBT].groupby("label", sort=False):
        first, *others = dict.fromkeys(name(key.case, key.backend) for key in keys_in(own))
        text = f"For {first}, {own['reason'].iloc[0].rstrip('.')}."
        found.append(Notice(kind, f"{text} Likewise for {listed(others)}." if others else text))
    return tuple(found)


def _same_work(plan: Plan, other: Plan) -> bool:
    """Hidden values aside, which `with_values` compares."""

    def outline(side: Side) -> str:
        return shown(json.dumps(asdict(replace(side, unset=[])), sort_keys=True))

    sides, other_sides = (list(map(outline, without_values(one).sides)) for one in (plan, other))
    return plan.recipes == other.recipes and sides == other_sides


def _resumable(store: Store, name: str | None, plan: Plan | None) -> str | None:
    """The run to go on with. With a plan and nothing of it begun, `--resume` simply starts."""
    unfinished = store.unfinished()
    if name is None and plan:
        for candidate in reversed(unfinished):
            if _same_work(plan, Journal.read_plan(store.journal(candidate))):
                return candidate
        return None
    if plan or name in unfinished:
        return name
    if name is None and unfinished:
        return unfinished[-1]
    others = f" Unfinished: {', '.join(unfinished)}." if unfinished else " Name the workloads to start one."
    called = f" called {name}" if name else ""
    raise PerfkitError(f"{store.path} has no unfinished run{called}.{others}")
