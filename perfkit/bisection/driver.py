"""Drive a bisection: build and measure what the search asks for, and make a run of what it finds."""

from __future__ import annotations

import contextlib
import hashlib
import json
import math
import sys
import time
from collections import defaultdict
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from perfkit.bisection.builds import Line, Repository
from perfkit.bisection.search import STATUS_CHANGES, IsSettled, Rows, Search
from perfkit.bisection.search_report import BLAMING, change_text, title_of
from perfkit.case import Key, keys_in
from perfkit.comparison.comparing import Comparison, compare_runs
from perfkit.comparison.verdicts import MOVED
from perfkit.details import Point, SearchAnswer, SearchBuild, SearchEnd, SearchRecord, SearchStep
from perfkit.disk import write_all
from perfkit.errors import PerfkitError
from perfkit.measuring import executing, startup
from perfkit.measuring.plan import Plan
from perfkit.records import Run
from perfkit.store import Store

EFFORT = 4  # a step may take this many times the plan's budget and cold compiles
SAME_FILE = "A workload's own file is the same at every commit: only what it imports comes from the checkout."


class CannotStart(PerfkitError):
    """An end of the search does not build, or has nothing to measure."""


class OutOfTime(Exception):
    """Ends a comparison and leaves it unfinished, for a later search to resume."""


class Bisection:
    """Each comparison goes into `store`, so a search that is begun again makes none twice."""

    def __init__(
        self, plan: Plan, store: Store, direction: str, only_failures: bool, quiet: bool, time_limit: float | None
    ) -> None:
        self.plan = plan
        self.store = store
        self.direction = direction
        self.only_failures = only_failures  # a latency is followed for its status alone
        self.quiet = quiet
        self.deadline = time.monotonic() + (time_limit or math.inf)
        self.out_of_time = False  # something was left undone because of the deadline
        self.steps: list[SearchStep] = []
        self.answers: list[SearchAnswer] = []
        self.builds: dict[str, SearchBuild] = {}  # by the ID of the point
        self.remarks: list[str] = []
        skipped = store.path / "skipped.json"
        self.skipped: dict[str, str] = json.loads(skipped.read_text()) if skipped.exists() else {}  # ID -> why
        if store.entries or store.unfinished():
            self._say(f"Going on with an earlier search, which had made {len(store.entries)} comparisons.")

    def run(self, line: Line, tests: list[Key], repository: Repository | None, note: str) -> Run:
        """The comparison of the line's ends, with the search in its details. `repository` has the builds' commits."""
        ends, outcome = self._search(line, tests)
        if repository and line.among == "builds":
            self._search_commits(repository)
        elif outcome == "not reproduced" and repository and any(recipe.file for recipe in self.plan.recipes):
            self.remarks.append(SAME_FILE)
        first, last = line.points[0], line.points[-1]
        start, end = (SearchEnd(point.id, point.commit, point.time, point.subject) for point in (first, last))
        named = {point.id for answer in self.answers for point in (answer.left, answer.right)}
        search = SearchRecord(
            start=start,
            end=end,
            outcome=outcome,
            direction=self.direction,
            timeout=self.plan.timeout,
            out_of_time=self.out_of_time,
            steps=self.steps,
            answers=self.answers,
            skipped={id: why.partition("; see ")[0] for id, why in self.skipped.items()},  # without the log's path
            builds={id: build for id, build in self.builds.items() if id in named},
        )
        details = ends.target.details.adding(search=search, note=" ".join(filter(None, [note, *self.remarks])))
        baseline = _named_after(ends.baseline, first, line)
        return replace(_named_after(ends.target, last, line), details=details, baseline=baseline)

    def _search(self, line: Line, tests: list[Key]) -> tuple[Comparison, str]:
        """Compare the ends, and narrow what differs between them. Returns that comparison and its outcome."""
        self.remarks.append(line.remark)
        ends, rows = self._compare_ends(line, tests)
        if not any(row.is_comparable or row.verdict in STATUS_CHANGES for row in rows.values()):
            cause = _status_text(next(iter(rows.values()))) if rows else "it has no such metric"
            raise CannotStart(f"Nothing can be measured at either end ({cause}). Try the workload with `perfkit run`.")
        signals = {key: row for key, row in rows.items() if self._is_signal(key, row)}
        self._add_steps(line, 0, line.last, "ends", signals or rows, ends)
        if not signals:
            return ends, "not reproduced" if all(map(self._has_verdict, rows, rows.values())) else "inconclusive"
        search = Search(line, signals, partial(self._step, line), lambda at: self._is_late() or self._usable(line, at))
        self.answers += search.run()
        for signal in search.signals.values():
            for place in signal.unfit:
                self.skipped.setdefault(line.points[place].id, "a test fails there for an unrelated reason")
        return ends, "found"

    def _search_commits(self, repository: Repository) -> None:
        """Search the commits between each two builds that are blamed. If that finds nothing, they stay blamed."""
        by_commits: dict[tuple[str, ...], list[SearchAnswer]] = defaultdict(list)
        for answer in self.answers:
            if answer.kind in BLAMING:
                commits = (point.commit or self.builds[point.id].torch_commit for point in (answer.left, answer.right))
                by_commits[tuple(commits)].append(answer)
        for (good, bad), blamed in by_commits.items():
            if self._is_late():
                return
            earlier, self.answers = self.answers, []
            try:
                if not (good and bad):
                    raise PerfkitError("a build does not say which commit it is. Write it as BUILD#REV.")
                self._search(repository.line(good, bad, self.plan.sides[0]), sorted({build.key for build in blamed}))
            except PerfkitError as error:
                self.skipped[f"the commits of {blamed[0].right.id}"] = str(error)
            # A commit that holds half of a build's change, which is 80% of the whole, has a share of 40%.
            shares = {build.key: build.share for build in blamed}
            within = [replace(answer, share=answer.share * shares[answer.key]) for answer in self.answers]
            narrowed = {answer.key for answer in within if answer.kind != "unsettled"}
            self.answers = [answer for answer in earlier if not (answer in blamed and answer.key in narrowed)] + within

    def _compare_ends(self, line: Line, tests: list[Key]) -> tuple[Comparison, Rows]:
        """A search has no result without its ends, so their first budget is spent whatever the time."""
        for place in (0, line.last):
            if not self._usable(line, place):
                end = line.points[place].id
                reason = self.skipped.pop(end).rstrip(".")
                raise CannotStart(f"The search cannot start from {end}: {reason}. Choose another end.")
        ends = self._measure(line, 0, line.last, "ends", tests, self._has_verdict)
        rows = _rows_of(ends.frame, tests)
        if not all(map(self._has_verdict, rows, rows.values())):
            with contextlib.suppress(OutOfTime):
                ends = self._measure(line, 0, line.last, "ends, with more samples", tests, self._has_verdict)
        return ends, _rows_of(ends.frame, tests)

    def _is_ignored(self, key: Key, row: Any) -> bool:
        return self.only_failures and key.metric == "latency" and row.is_comparable and row.verdict != "broke"

    def _has_verdict(self, key: Key, row: Any) -> bool:
        is_cleared = self.direction == "increase" and row.not_slower
        return row.verdict != "inconclusive" or is_cleared or self._is_ignored(key, row)

    def _is_signal(self, key: Key, row: Any) -> bool:
        """A gain whose outputs differ is no improvement, but it came in with some commit all the same."""
        moved = row.verdict in MOVED or (row.verdict == "incomparable" and row.is_comparable)
        changed = moved or (row.verdict in STATUS_CHANGES and key.metric == "latency")
        unwanted = "decrease" if row.verdict in ("regression", "broke") else "increase"
        return changed and self.direction != unwanted and not self._is_ignored(key, row)

    def _usable(self, line: Line, place: int) -> bool:
        id = line.points[place].id
        if id not in self.skipped:
            try:
                side = line.build(place)
                if side.python != self.plan.sides[0].python or startup.has_torch(side):
                    with startup.catalog_of(side) as catalog:
                        catalog("micro", "")  # a torch that does not import would end the whole search
            except PerfkitError as error:
                self.skipped[id] = str(error)
                write_all(self.store.path, {"skipped.json": json.dumps(self.skipped)})
                self._say(f"Skipping {id}: {error}")
        return id not in self.skipped

    def _step(self, line: Line, left: int, right: int, stage: str, tests: list[Key], is_settled: IsSettled) -> Rows:
        try:
            result = self._measure(line, left, right, stage, tests, is_settled)
        except OutOfTime:
            return {}
        rows = _rows_of(result.frame, tests)
        self._add_steps(line, left, right, stage, rows, result)
        return dict.fromkeys(tests) | rows

    def _measure(
        self, line: Line, left: int, right: int, stage: str, tests: list[Key], is_settled: IsSettled
    ) -> Comparison:
        """The paired loop with two places as its sides, or its stored run if an earlier search got that far."""

        def check_time() -> None:
            if stage != "ends" and self._is_late():
                raise OutOfTime

        def unsettled(rows: pd.DataFrame) -> pd.DataFrame:
            waiting = [row.Index for key, row in _rows_of(rows, tests).items() if not is_settled(key, row)]
            if waiting:
                check_time()
            # The forecast is of the pairs to a verdict, and would have a noisy step given up before its budget ends.
            return rows.loc[waiting].assign(pairs_needed=self.plan.processes)

        check_time()
        ids = line.points[left].id, line.points[right].id
        self._say(f"{ids[0]} against {ids[1]} ({stage})")
        name = digest_of([ids, stage, sorted(tests)])
        if stored := self.store.find(name):
            run = stored.open()
        else:
            plan = _plan_for(self.plan, tests, effort=1 if stage == "ends" else EFFORT)
            plan = replace(plan, sides=(line.build(left), line.build(right)))
            run = executing.measure_locally(plan, self.store, name, True, True, unsettled)
        assert run.baseline
        for id, side in zip(ids, (run.baseline, run), strict=True):
            measured = side.details.measurement
            assert measured
            self.builds[id] = SearchBuild(measured.side, measured.executable, side.commits.get("torch", ""))
        return compare_runs(run.baseline, run)

    def _add_steps(self, line: Line, left: int, right: int, stage: str, rows: Rows, result: Comparison) -> None:
        for key, row in rows.items():
            step = SearchStep(**line.stretch(key, left, right, row), stage=stage, pairs=int(row.pairs))
            self.steps.append(step)
            self._say(f"  {title_of(key, result)}: {change_text(step)}")

    def _is_late(self) -> bool:
        """Ask only where there is work to do, since a yes is recorded as work left undone."""
        self.out_of_time = time.monotonic() > self.deadline
        return self.out_of_time

    def _say(self, text: str) -> None:
        if not self.quiet:
            print(text, file=sys.stderr)


def digest_of(facts: list[Any]) -> str:
    return hashlib.sha256(json.dumps(facts, default=vars).encode()).hexdigest()[:16]


def _rows_of(frame: pd.DataFrame, tests: list[Key]) -> Rows:
    return {key: row for key, row in zip(keys_in(frame), frame.itertuples(), strict=True) if key in tests}


def _plan_for(plan: Plan, tests: list[Key], effort: int) -> Plan:
    """A plan that measures only the cases and backends of `tests`."""
    recipes = []
    for recipe in plan.recipes:
        wanted = {key.backend for key in tests if key.case == recipe.case}
        if backends := {name: spec for name, spec in recipe.backends.items() if name in wanted}:
            recipes.append(replace(recipe, backends=backends))
    compiles = plan.compiles if any(key.metric == "compile_latency" for key in tests) else 0
    return replace(plan, recipes=tuple(recipes), compiles=compiles * effort, budget=plan.budget * effort)


def _status_text(row: Any) -> str:
    if pd.isna(row.new_status):
        return f"{row.old_status}: {row.old_reason}"
    return f"{row.new_status}: {row.new_reason}"


def without_checkout(run: Run) -> Run:
    """That each commit has a folder of its own is no difference in settings."""
    return replace(run, settings={name: value for name, value in run.settings.items() if name != "PYTHONPATH"})


def _named_after(run: Run, point: Point, line: Line) -> Run:
    commits = {**run.commits, "searched": point.commit} if line.among == "commits" else run.commits
    return replace(without_checkout(run), name=point.id, created="", commits=commits)
