"""Give a bisection its builds and its measurements, and keep its record."""

from __future__ import annotations

import hashlib
import json
import sys
from dataclasses import asdict, replace
from typing import Any

from perfkit.bisection import trail
from perfkit.bisection.algorithm import ATTEMPTS, Search, Test
from perfkit.bisection.builds import BuildSequence, Repository, Unbuildable
from perfkit.case import Case, Key
from perfkit.comparison import comparing
from perfkit.comparison.results import COMPARED, MOVED, Comparison, Row
from perfkit.comparison.stats import LOOKS
from perfkit.details import Details, Recipe
from perfkit.disk import write_all
from perfkit.errors import PerfkitError
from perfkit.measuring import executing, startup
from perfkit.measuring.plan import Plan, Side
from perfkit.measuring.session import StoppingRule
from perfkit.records import Run
from perfkit.store import Store


class CannotStart(PerfkitError):
    """An end of the search does not build, or has nothing to measure."""


class Bisection:
    """Each measurement goes into `store`, so a search that is begun again makes none twice."""

    def __init__(self, plan: Plan, store: Store, direction: str, only_failures: bool, quiet: bool) -> None:
        self.plan, self.store, self.direction, self.only_failures, self.quiet = (
            plan,
            store,
            direction,
            only_failures,
            quiet,
        )
        self.steps: list[trail.Record] = []
        self.answers: list[trail.Record] = []
        self.builds: dict[str, dict[str, Any]] = {}  # id -> how its side was recorded
        self.outcome, self.remarks = "", list[str]()
        self.skips = store.path / "skipped.json"
        self.skipped: dict[str, str] = json.loads(self.skips.read_text()) if self.skips.exists() else {}
        if store.entries or store.unfinished():
            self.say(f"Going on with an earlier search, which had made {len(store.entries)} comparisons.")

    def say(self, text: str) -> None:
        if not self.quiet:
            print(text, file=sys.stderr)

    def usable(self, line: BuildSequence, place: int) -> bool:
        point = line.points[place]
        if point.id not in self.skipped:
            try:
                side = line.build(place)
                if side.python != self.plan.sides[0].python or startup.has_torch(side):
                    with startup.catalog_of(side) as catalog:
                        catalog("micro", "")  # a torch that does not import would end the whole search
            except (Unbuildable, PerfkitError) as error:
                self.skipped[point.id] = str(error)
                write_all(self.skips.parent, {self.skips.name: json.dumps(self.skipped)})
                self.say(f"Skipping {point.id}: {error}")
        return point.id not in self.skipped

    def measure(
        self, line: BuildSequence, left: int, right: int, stage: str, attempt: int, rules: dict[Key, Any]
    ) -> Comparison:
        def undecided(run: Run) -> set[tuple[Case, str]]:
            assert run.baseline
            rows = comparing.compare_runs(run.baseline, run).by_key
            open_ = (key for key, settled in rules.items() if not settled(rows.get(key)))
            return {(key.case, key.metric if key.metric == "compile_latency" else "latency") for key in open_}

        ids = line.points[left].id, line.points[right].id
        name = hashlib.sha256(json.dumps([ids, stage, attempt, sorted(rules)]).encode()).hexdigest()[:16]
        recipes = [
            _only(recipe, {key.backend for key in rules if key.case == recipe.case}) for recipe in self.plan.recipes
        ]
        cold = self.plan.compiles * 2**attempt if any(key.metric == "compile_latency" for key in rules) else 0
        if entry := self.store.find(name):
            run = entry.open()
        else:
            self.say(f"{ids[0]} against {ids[1]} ({stage}{', with more samples' * bool(attempt)})")
            plan = replace(
                self.plan,
                recipes=tuple(recipe for recipe in recipes if recipe.backends),
                sides=(line.build(left), line.build(right)),
                compiles=cold,
                budget=self.plan.budget * 2**attempt,
            )
            run = executing.measure_locally(plan, self.store, name, True, True, StoppingRule(LOOKS, undecided))
        assert run.baseline
        for id, side in zip(ids, (run.baseline, run), strict=True):
            self.builds[id] = {"side": side.details["side"], "executable": side.details["executable"]}
            self.builds[id]["torch commit"] = side.commits.get("torch", "")
        result = comparing.compare_runs(run.baseline, run)
        for row in (row for row in result.results if row.key in rules and not entry):
            self.say(f"  {result.name(row.case, row.backend, row.title)}: {trail.moved(trail.figures(row), row.unit)}")
        return result

    def search(self, line: BuildSequence, wanted: set[Key]) -> Comparison:
        """Check the ends, then narrow what differs between them. Returns the comparison of the ends."""
        last = len(line.points) - 1
        self.remarks.append(line.remark)
        for place in (0, last):
            if not self.usable(line, place):
                reason = self.skipped.pop(line.points[place].id)
                raise CannotStart(
                    f"The search cannot start from {line.points[place].id}: {reason}. Choose another end."
                )
        for attempt in range(ATTEMPTS):
            ends = self.measure(line, 0, last, "ends", attempt, dict.fromkeys(wanted, self.has_verdict))
            rows = [row for row in ends.results if row.key in wanted]
            if all(map(self.has_verdict, rows)):
                break
        tests = [Test.of(row, ends) for row in rows if self.is_signal(row)]
        if not tests and not any(
            row.verdict in (*MOVED, "unchanged", "inconclusive", "broke", "fixed") for row in rows
        ):
            cause = next((f"{row.level.status}: {row.level.reason}" for row in rows), "it has no such metric")
            raise CannotStart(f"Nothing can be measured at either end ({cause}). Try the workload with `perfkit run`.")
        self.outcome = self.outcome or (
            "found" if tests else "not reproduced" if all(map(self.has_verdict, rows)) else "inconclusive"
        )
        search = Search(lambda *step: self.measure(line, *step), lambda place: self.usable(line, place))
        search.run(last, tests)
        for place in set().union(*search.unfit.values()):
            self.skipped.setdefault(line.points[place].id, "a test fails there for a reason of its own")
        steps, answers = trail.record(search, [test.row for test in tests] or rows, line.points, line.among)
        self.steps += steps
        self.answers += answers
        return ends

    def matters(self, row: Row | None) -> bool:
        """With `only_failures`, a latency is followed for its status alone."""
        return row is not None and not (self.only_failures and row.metric == "latency" and row.verdict in COMPARED)

    def has_verdict(self, row: Row | None) -> bool:
        return not (row and self.matters(row)) or row.verdict != "inconclusive"

    def is_signal(self, row: Row) -> bool:
        changed = row.verdict in MOVED or (row.verdict in ("broke", "fixed") and row.metric == "latency")
        unwanted = "decrease" if row.verdict in ("regression", "broke") else "increase"
        return changed and self.matters(row) and self.direction != unwanted

    def look_between(self, repository: Repository, side: Side) -> None:
        """Search the commits between each two builds that remain. If that finds nothing, the builds stay blamed."""
        spans: dict[tuple[str, str], list[trail.Record]] = {}
        for answer in (answer for answer in self.answers if answer["kind"] in ("culprit", "range")):
            ends = [
                answer[end]["commit"] or self.builds[answer[end]["id"]]["torch commit"] for end in ("left", "right")
            ]
            spans.setdefault((ends[0], ends[1]), []).append(answer)
        for (good, bad), coarse in spans.items():
            known = len(self.answers)
            try:
                if not (good and bad):
                    raise PerfkitError("a build does not say which commit it is. Write it as BUILD#REV.")
                self.search(repository.line(good, bad, side), {trail.key_of(answer) for answer in coarse})
            except PerfkitError as error:
                self.skipped[f"the commits of {coarse[0]['right']['id']}"] = str(error)
            for answer in coarse:
                if finer := [other for other in self.answers[known:] if other["key"] == answer["key"]]:
                    self.answers[self.answers.index(answer)] = answer | {"kind": "narrowed"}
                    for other in finer:
                        other["share"] *= answer["share"]
        self.answers = [answer for answer in self.answers if answer["kind"] != "narrowed"]

    def run(self, ends: Comparison, line: BuildSequence, note: str) -> Run:
        """The comparison of the ends, with the search in its details."""

        def tidy(run: Run, place: int) -> Run:
            point = line.points[place]
            commits = run.commits | ({"searched": point.commit} if line.among == "commits" else {})
            return replace(without_checkout(run), name=point.id, created="", commits=commits)

        unversioned = "A workload's own file is the same at every commit: only what it imports comes from the checkout."
        doubt = line.among == "commits" and self.outcome == "not reproduced" and any(r.file for r in self.plan.recipes)
        note = " ".join(filter(None, [note, *self.remarks, unversioned * doubt]))
        blamed = {answer[end]["id"] for answer in self.answers for end in ("left", "right")}
        search = {
            **{"start": asdict(line.points[0]), "end": asdict(line.points[-1]), "outcome": self.outcome},
            **{"direction": self.direction, "timeout": self.plan.timeout, "steps": self.steps, "answers": self.answers},
            "skipped": {id: reason.partition("; see ")[0] for id, reason in self.skipped.items()},
            "builds": {id: build for id, build in self.builds.items() if id in blamed},
        }
        details = ends.target.details | {"search": search} | ({"note": note} if note else {})
        return replace(tidy(ends.target, -1), details=Details(details), baseline=tidy(ends.baseline, 0))


def without_checkout(run: Run) -> Run:
    """That each commit has a folder of its own is no difference in settings."""
    return replace(run, settings={name: value for name, value in run.settings.items() if name != "PYTHONPATH"})


def _only(recipe: Recipe, backends: set[str]) -> Recipe:
    return replace(recipe, backends={name: spec for name, spec in recipe.backends.items() if name in backends})
