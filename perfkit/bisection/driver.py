"""Drive a bisection: build and measure what the algorithm asks for, and make a run of what it finds."""

from __future__ import annotations

import hashlib
import json
import math
import sys
import time
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from perfkit.bisection.algorithm import (
    ATTEMPTS,
    Observation,
    OutOfTime,
    Search,
    StopConditions,
    TrackedTest,
    rows_by_key,
)
from perfkit.bisection.builds import BuildSequence, Repository, Unbuildable
from perfkit.bisection.search_records import BLAMING, answer_record, build_record, end_record, step_record
from perfkit.bisection.search_text import change_text
from perfkit.case import Key
from perfkit.comparison.comparing import Comparison, compare_runs
from perfkit.comparison.verdicts import MOVED
from perfkit.details import Point, Recipe, SearchAnswer, SearchBuild, SearchRecord, SearchStep
from perfkit.disk import write_all
from perfkit.errors import PerfkitError
from perfkit.measuring import executing, startup
from perfkit.measuring.plan import Plan, Side
from perfkit.metrics import metric_info
from perfkit.records import Run
from perfkit.store import Store


class CannotStart(PerfkitError):
    """An end of the search does not build, or has nothing to measure."""


class Bisection:
    """Each measurement goes into `store`, so a search that is begun again makes none twice."""

    def __init__(
        self, plan: Plan, store: Store, direction: str, only_failures: bool, quiet: bool, time_limit: float | None
    ) -> None:
        self.deadline = time.monotonic() + (time_limit or math.inf)
        self.out_of_time = False  # something was left undone because of the deadline
        self.plan = plan
        self.store = store
        self.direction = direction
        self.only_failures = only_failures
        self.quiet = quiet
        self.steps: list[SearchStep] = []
        self.answers: list[SearchAnswer] = []
        self.builds: dict[str, SearchBuild] = {}  # by the ID of the point
        self.outcome = ""  # of the first search; those between two builds do not change it
        self.remarks: list[str] = []
        self.skipped_file = store.path / "skipped.json"
        self.skipped: dict[str, str] = {}  # ID -> why
        if self.skipped_file.exists():
            self.skipped = json.loads(self.skipped_file.read_text())
        if store.entries or store.unfinished():
            self.say(f"Going on with an earlier search, which had made {len(store.entries)} comparisons.")

    def say(self, text: str) -> None:
        if not self.quiet:
            print(text, file=sys.stderr)

    def _check_time(self) -> None:
        if time.monotonic() > self.deadline:
            self.out_of_time = True
            raise OutOfTime

    def _measure_in_time(self, sequence: BuildSequence, *step: Any) -> Comparison:
        self._check_time()
        return self.measure(sequence, *step)

    def _usable_in_time(self, sequence: BuildSequence, place: int) -> bool:
        self._check_time()
        return self.usable(sequence, place)

    def _unsettled(self, rules: StopConditions, stage: str, rows: pd.DataFrame) -> pd.DataFrame:
        """A comparison's stopping rule. One that time cuts short stays unfinished, for a later search to resume."""
        rows = rows.loc[[key in rules and not rules[key](row) for key, row in rows_by_key(rows).items()]]
        if len(rows) and stage != "ends":  # a search has no result without its ends
            self._check_time()
        return rows

    def usable(self, sequence: BuildSequence, place: int) -> bool:
        point = sequence.points[place]
        if point.id not in self.skipped:
            try:
                side = sequence.build(place)
                if side.python != self.plan.sides[0].python or startup.has_torch(side):
                    with startup.catalog_of(side) as catalog:
                        catalog("micro", "")  # a torch that does not import would end the whole search
            except (Unbuildable, PerfkitError) as error:
                self.skipped[point.id] = str(error)
                write_all(self.skipped_file.parent, {self.skipped_file.name: json.dumps(self.skipped)})
                self.say(f"Skipping {point.id}: {error}")
        return point.id not in self.skipped

    def measure(
        self, sequence: BuildSequence, left: int, right: int, stage: str, attempt: int, rules: StopConditions
    ) -> Comparison:
        """Compare two places, from the store if an earlier search got that far."""
        left_id, right_id = sequence.points[left].id, sequence.points[right].id
        identity = json.dumps([[left_id, right_id], stage, attempt, sorted(rules)])
        name = hashlib.sha256(identity.encode()).hexdigest()[:16]
        stored = self.store.find(name)
        if stored:
            run = stored.open()
        else:
            more = ", with more samples" if attempt else ""
            self.say(f"{left_id} against {right_id} ({stage}{more})")
            plan = self._plan_for(sequence.build(left), sequence.build(right), attempt, set(rules))
            stopping_rule = partial(self._unsettled, rules, stage)
            run = executing.measure_locally(plan, self.store, name, True, True, stopping_rule)
        assert run.baseline
        self.builds[left_id] = build_record(run.baseline)
        self.builds[right_id] = build_record(run)
        result = compare_runs(run.baseline, run)
        for key, row in rows_by_key(result.frame).items():
            if key in rules and not stored:
                step = step_record(Observation(left, right, stage, key, row), sequence)
                self.say(
                    f"  {result.name(row, row.backend, metric_info(row.metric).title)}: {change_text(step, row.unit)}"
                )
        return result

    def _plan_for(self, left: Side, right: Side, attempt: int, tests: set[Key]) -> Plan:
        """A plan that measures only `tests`, with twice the effort at each attempt."""
        effort = 2**attempt
        recipes = [_only(recipe, tests) for recipe in self.plan.recipes]
        times_compiling = any(key.metric == "compile_latency" for key in tests)
        return replace(
            self.plan,
            recipes=tuple(recipe for recipe in recipes if recipe.backends),
            sides=(left, right),
            compiles=self.plan.compiles * effort if times_compiling else 0,
            budget=self.plan.budget * effort,
        )

    def search(self, sequence: BuildSequence, wanted: set[Key]) -> Comparison:
        """Check the ends, then narrow what differs between them. Returns the comparison of the ends."""
        last = len(sequence.points) - 1
        self.remarks.append(sequence.remark)
        ends = self._compare_ends(sequence, wanted)
        rows = {key: row for key, row in rows_by_key(ends.frame).items() if key in wanted}
        if not any(row.is_comparable or row.verdict in ("broke", "fixed") for row in rows.values()):
            cause = _status_text(next(iter(rows.values()))) if rows else "it has no such metric"
            raise CannotStart(f"Nothing can be measured at either end ({cause}). Try the workload with `perfkit run`.")
        if not self.outcome:
            self.outcome = self._outcome_of(list(rows.values()))

        signals = {key: row for key, row in rows.items() if self.is_signal(row)}
        search = Search(partial(self._measure_in_time, sequence), partial(self._usable_in_time, sequence))
        search.run(last, [TrackedTest.of(key, row) for key, row in signals.items()])
        for place in set().union(*search.unfit.values()):
            self.skipped.setdefault(sequence.points[place].id, "a test fails there for an unrelated reason")
        at_ends = [Observation(0, last, "ends", key, row) for key, row in (signals or rows).items()]
        self.steps += [step_record(seen, sequence) for seen in at_ends + search.observations]
        self.answers += [answer_record(answer, sequence) for answer in search.answers]
        return ends

    def _compare_ends(self, sequence: BuildSequence, wanted: set[Key]) -> Comparison:
        last = len(sequence.points) - 1
        for place in (0, last):
            if not self.usable(sequence, place):
                end = sequence.points[place].id
                reason = self.skipped.pop(end)
                raise CannotStart(f"The search cannot start from {end}: {reason}. Choose another end.")
        for attempt in range(ATTEMPTS):
            ends = self.measure(sequence, 0, last, "ends", attempt, dict.fromkeys(wanted, self.has_verdict))
            if all(self.has_verdict(row) for key, row in rows_by_key(ends.frame).items() if key in wanted):
                break
            if time.monotonic() > self.deadline:
                self.out_of_time = True
                break
        return ends

    def _outcome_of(self, rows: list[Any]) -> str:
        if any(self.is_signal(row) for row in rows):
            return "found"
        if all(self.has_verdict(row) for row in rows):
            return "not reproduced"
        return "inconclusive"

    def matters(self, row: Any) -> bool:
        """With `only_failures`, a latency is followed for its status alone."""
        return not (self.only_failures and row.metric == "latency" and row.is_comparable and row.verdict != "broke")

    def has_verdict(self, row: Any) -> bool:
        if row is None or not self.matters(row) or row.verdict != "inconclusive":
            return True
        return self.direction == "increase" and row.not_slower

    def is_signal(self, row: Any) -> bool:
        """A gain whose outputs differ is no improvement, but it came in with some commit all the same."""
        moved = row.verdict in MOVED or (row.verdict == "incomparable" and row.is_comparable)
        changed = moved or (row.verdict in ("broke", "fixed") and row.metric == "latency")
        unwanted = "decrease" if row.verdict in ("regression", "broke") else "increase"
        return changed and self.matters(row) and self.direction != unwanted

    def look_between(self, repository: Repository, side: Side) -> None:
        """Search the commits between each two builds that remain. If that finds nothing, the builds stay blamed."""
        spans: dict[tuple[str, str], list[SearchAnswer]] = {}
        for answer in self.answers:
            if answer.kind in BLAMING:
                commits = self._commit_of(answer.left), self._commit_of(answer.right)
                spans.setdefault(commits, []).append(answer)
        for (good, bad), among_builds in spans.items():
            known = len(self.answers)
            try:
                self._check_time()
                if not (good and bad):
                    raise PerfkitError("a build does not say which commit it is. Write it as BUILD#REV.")
                self.search(repository.line(good, bad, side), {answer.key for answer in among_builds})
            except OutOfTime:
                return
            except PerfkitError as error:
                self.skipped[f"the commits of {among_builds[0].right.id}"] = str(error)
            earlier, among_commits = self.answers[:known], self.answers[known:]
            for coarse in among_builds:
                if any(fine.key == coarse.key and fine.kind != "unsettled" for fine in among_commits):
                    earlier.remove(coarse)
                    among_commits = [_as_part_of(coarse, fine) for fine in among_commits]
            self.answers = earlier + among_commits

    def _commit_of(self, point: Point) -> str:
        return point.commit or self.builds[point.id].torch_commit

    def run(self, ends: Comparison, sequence: BuildSequence, note: str) -> Run:
        """The comparison of the ends, with the search in its details."""
        details = ends.target.details.adding(search=self._record(sequence))
        note = self._note(note, sequence)
        if note:
            details = details.adding(note=note)
        baseline = _named_after(ends.baseline, sequence.points[0], sequence.among)
        target = _named_after(ends.target, sequence.points[-1], sequence.among)
        return replace(target, details=details, baseline=baseline)

    def _note(self, own: str, sequence: BuildSequence) -> str:
        sentences = [own, *self.remarks]
        from_file = any(recipe.file for recipe in self.plan.recipes)
        if from_file and sequence.among == "commits" and self.outcome == "not reproduced":
            sentences.append(
                "A workload's own file is the same at every commit: only what it imports comes from the checkout."
            )
        return " ".join(sentence for sentence in sentences if sentence)

    def _record(self, sequence: BuildSequence) -> SearchRecord:
        named = {answer.left.id for answer in self.answers} | {answer.right.id for answer in self.answers}
        return SearchRecord(
            start=end_record(sequence.points[0]),
            end=end_record(sequence.points[-1]),
            outcome=self.outcome,
            direction=self.direction,
            timeout=self.plan.timeout,
            out_of_time=self.out_of_time,
            steps=self.steps,
            answers=self.answers,
            skipped={id: _without_log(reason) for id, reason in self.skipped.items()},
            builds={id: build for id, build in self.builds.items() if id in named},
        )


def _status_text(row: Any) -> str:
    if pd.isna(row.new_status):
        return f"{row.old_status}: {row.old_reason}"
    return f"{row.new_status}: {row.new_reason}"


def without_checkout(run: Run) -> Run:
    """That each commit has a folder of its own is no difference in settings."""
    return replace(run, settings={name: value for name, value in run.settings.items() if name != "PYTHONPATH"})


def _named_after(run: Run, point: Point, among: str) -> Run:
    commits = dict(run.commits)
    if among == "commits":
        commits["searched"] = point.commit
    return replace(without_checkout(run), name=point.id, created="", commits=commits)


def _without_log(reason: str) -> str:
    """The path of a build's log is of no use on another machine."""
    return reason.partition("; see ")[0]


def _as_part_of(coarse: SearchAnswer, fine: SearchAnswer) -> SearchAnswer:
    """A commit that holds half of a build's change, which is 80% of the whole, has a share of 40%."""
    if fine.key != coarse.key:
        return fine
    return replace(fine, share=fine.share * coarse.share)


def _only(recipe: Recipe, tests: set[Key]) -> Recipe:
    """The recipe with just those backends that `tests` name."""
    wanted = {key.backend for key in tests if key.case == recipe.case}
    return replace(recipe, backends={name: spec for name, spec in recipe.backends.items() if name in wanted})
