"""The shell commands that a report prints, for a reader who has neither the runs nor the machine that made them."""

from __future__ import annotations

import shlex
from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path

from perfkit.case import EAGER, Case
from perfkit.comparison import build_names
from perfkit.comparison.answer import open_rows
from perfkit.comparison.results import Comparison, Row, Supplement
from perfkit.details import Recipe, RecordedSide, SearchAnswer
from perfkit.measuring.plan import BUDGET
from perfkit.measuring.replay import Replay
from perfkit.measuring.repro_script import Script, side_of
from perfkit.metrics import SEARCHABLE
from perfkit.records import Run

MORE_TIME = 5  # times the budget, for rows that a paired run left open
BUILD_PYTORCH = "python setup.py build_ext --inplace"


def repro_commands(result: Comparison, rows: Iterable[Row]) -> list[str]:
    """One script, with a command for each case that compares its two builds."""
    replay = Replay(result.target)
    by_case: dict[Case, list[Row]] = {}
    for row in rows:
        if replay.knows(row.case, row.backend):
            by_case.setdefault(row.case, []).append(row)
    script = Script()
    for own in by_case.values():
        script.add("ab", *_paired(script, own, result.baseline, result.target, replay))
    return script.lines() if by_case else []


def leading_rows(result: Comparison) -> list[Row]:
    """One row for each backend of a case that got worse or changed its batch size; else, of those in doubt or gone."""
    resized = [row for row in result.having("incomparable") if "batch_size_changed" in row.flags]
    rows = [*result.having("broke"), *result.having("regression"), *_compiled_first(resized)]
    leads: dict[tuple[Case, str], Row] = {}
    gone = [row for row in result.having("removed") if "metric_only" not in row.flags]  # which may have crashed
    for row in rows or _compiled_first(open_rows(result)) or _compiled_first(gone):
        leads.setdefault(row.case_and_backend, row)
    # The commands for a compiled latency follow eager's too.
    with_compiled = {row.case for row in leads.values() if row.backend != EAGER and row.metric == "latency"}
    return [row for row in leads.values() if row.backend != EAGER or row.case not in with_compiled]


def _batch_size(row: Row) -> str:
    """The target's. A failure may have lost it."""
    return row.level.batch_size or (row.before.batch_size if row.before else "")


def _compiled_first(rows: list[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: (row.backend == EAGER, row.metric != "latency", -row.harm))


class ReproCommands(Supplement):
    def __init__(self, result: Comparison) -> None:
        self.result = result

    def commands(self, most: int | None = None) -> dict[str, list[str]]:
        result = self.result
        replay = Replay(result.target)
        rows = [row for row in leading_rows(result) if not self._lack(row, replay)]
        blamed = {row.case for found in result.findings if found.kind.startswith("culprit") for row in found.rows}
        return {result.name(row.case, row.backend): self._script(row, replay, blamed) for row in rows[:most]}

    def why_no_commands(self) -> str:
        rows = leading_rows(self.result)
        lack = self._lack(rows[0], Replay(self.result.target)) if rows else ""
        return f"perfkit has no command for {self.result.name(rows[0].case)}: {lack}." if lack else ""

    def _lack(self, row: Row, replay: Replay) -> str:
        if row.case in replay.recipes and replay.recipes[row.case].stmt:
            runs = self.result.baseline, self.result.target
            codes = {run.software.get(f"the code of {row.case.model}") for run in runs}
            setups = {side_of(run).workload.get("setup") for run in runs if side_of(run).workload.get("stmt")}
            if len(codes) > 1 or len(setups) > 1:
                return "its two sides have different set-ups, which one command cannot give"
        return replay.lack(row.case, row.backend)

    def _script(self, row: Row, replay: Replay, blamed: set[Case]) -> list[str]:
        good, bad = self.result.ranges.get(row.key, (self.result.baseline, self.result.target))
        script = Script()
        if culprit := self._culprit_commit(row):
            return _check_culprit(script, row, culprit, replay)
        words = _paired(script, [row], good, bad, replay)
        if "batch_size_changed" in row.flags:
            script.comment(f"Compare both builds at one batch size, {row.level.batch_size}")
            script.add("ab", *words)
            return script.lines()
        script.comment("Compare both sides" if build_names.code_title(side_of(bad)) else "Compare both builds")
        script.add("ab", *words)
        if row.verdict in ("regression", "broke"):
            script.comment("Find what fails" if row.verdict == "broke" else "Find the operator or kernel")
            script.add("explain", *words)
            if row.case not in blamed:
                _bisect(script, row, good, bad, replay)
        return script.lines()

    def _culprit_commit(self, row: Row) -> SearchAnswer | None:
        """What a search of a repository's commits blames most for the row."""
        search = self.result.target.details.search
        answers = [one for one in search.answers if one.among == "commits"] if search else []
        own = [one for one in answers if (one.key.case, one.key.backend) == row.case_and_backend]
        return max(own, key=lambda answer: answer.share, default=None)

    def settling_command(self, rows: list[Row]) -> str:
        """For whoever has the runs."""
        old, new = self.result.baseline, self.result.target
        replay = Replay(new)
        rows = [row for row in rows if row.case in replay.recipes or replay.knows(row.case, row.backend)]
        if not rows:
            return ""
        runs = [new] if new.baseline is old else [old, new]
        words = ["perfkit", "confirm", *map(_argument_for, runs)]
        extendable = new.baseline is old and new.origin == "paired" and new.created and not self.result.searched
        if extendable:
            words = ["perfkit", "ab", "--extend", new.name]
        if self.result.asked is not None:
            words += ["--threshold", self.result.given.as_options()["threshold"]]
        if not extendable and any(row.evidence == "paired" for row in rows):  # pairing was tried, so it takes more time
            spent = max(new.details.measurement.seconds, default=0.0) if new.details.measurement else 0.0
            words += ["--budget", str(round(MORE_TIME * max(spent, BUDGET)))]
        asked = [
            f'--{end}-python "${{{end.upper()}_PYTHON:?a python with the {end} build}}"'
            for end, run in (("baseline", old), ("target", new))
            if not run.details.measurement
        ]
        if any(replay.needs_torchbench(row.case) and row.case not in replay.recipes for row in rows):
            asked.append('--torchbench "${TORCHBENCH:?a clone of pytorch/benchmark}"')
        return " ".join([shlex.join(words), *asked])


def _argument_for(run: Run) -> str:
    """How the command line names the run."""
    if run.details.nights > 1:
        return f"rolling:{run.details.nights}"
    return run.name if run.created else run.source or run.name


def _paired(script: Script, rows: list[Row], good: Run, bad: Run, replay: Replay) -> list[str]:
    """The arguments with which `ab` and `explain` set one case's two builds against each other."""
    case = rows[0].case
    workload, settings = replay.request(case, [row.backend for row in rows], _batch_size(rows[0]))
    sides = {"baseline": side_of(good), "target": side_of(bad)}
    if bad.origin != "paired" and case in replay.recipes:  # each run had options of its own
        settings.pop("options", None)
        settings.pop("freezing", None)
        for end, run in (("baseline", good), ("target", bad)):
            sides[end] = replace(sides[end], options=Replay(run).options([case]))
    if revision := sides["target"].revision:
        script.root = Path(revision.repo)
    return [
        *script.settings(replay, case, settings),
        *script.interpreters(good, bad, replay.packages(case)),
        *script.variables_and_options(sides["baseline"], sides["target"]),
        *script.revisions(sides["baseline"].revision, sides["target"].revision),
        *_workloads(script, workload, replay.recipes.get(case), sides),
    ]


def _workloads(script: Script, name: str, recipe: Recipe | None, sides: dict[str, RecordedSide]) -> list[str]:
    """The words that name what is measured: one workload, or one for each side."""
    own = {f"--{end}": side.workload for end, side in sides.items() if side.workload}
    if not own:
        return script.statement(asdict(recipe)) if recipe and recipe.stmt else script.workload(name)
    words = []
    for flag, workload in own.items():
        if workload["stmt"]:
            words += [f"{flag}-stmt", script.code(workload["stmt"])]
        else:
            path = f"{workload['file']}:{workload['model']}" if workload["file"] else workload["title"]
            words += [flag, script.workload(path)[-1]]
    shared = next((workload for workload in own.values() if workload["stmt"]), None)
    return words + (script.statement(shared | {"stmt": ""}) if shared else [])


def _bisect(script: Script, row: Row, good: Run, bad: Run, replay: Replay) -> None:
    """Only where both ends are known, and differ."""
    older, newer = side_of(good).revision, side_of(bad).revision
    first, last = (older.commit, newer.commit) if older and newer else (_revision(good), _revision(bad))
    if not (first and last) or first == last or side_of(bad).workload:
        return
    if newer and (newer.edited or good.software != bad.software):  # a bisection sees neither edits nor the file's own
        return
    workload, settings = replay.request(row.case, [row.backend], _batch_size(row))
    words = script.settings(replay, row.case, settings)
    if row.metric in SEARCHABLE and row.metric != "latency" and row.verdict != "broke":
        words += ["--metric", row.metric]
    ends = ["--good", shlex.quote(first), "--bad", shlex.quote(last)]
    if newer:
        words += [*script.variables_and_options(side_of(bad), side_of(bad)), *script.repository(newer), *ends]
        script.comment("Find the commit")
    else:
        words += script.interpreter("target", bad, replay.packages(row.case), flag_prefix="--")
        words += script.variables_and_options(side_of(bad), side_of(bad))
        words += ["--repo", "pytorch", *ends, "--build", shlex.quote(BUILD_PYTORCH)]
        script.comment("Find the commit. This builds PyTorch several times")
        script.shell(f"git clone {build_names.PYTORCH}")
    script.add("bisect", *words, *_workloads(script, workload, replay.recipes.get(row.case), {}))


def _revision(run: Run) -> str:
    """For git. Each commit of PyTorch's nightly branch opens its message with its date."""
    day = build_names.nightly_date(run)
    return build_names.main_commit(run) or (f"origin/nightly^{{/^{day} nightly release}}" if day else "")


def _check_culprit(script: Script, row: Row, culprit: SearchAnswer, replay: Replay) -> list[str]:
    workload, settings = replay.request(row.case, [row.backend], _batch_size(row))
    words = script.settings(replay, row.case, settings)
    words += ["--repo", script.variable("REPO", "a clone of the repository that was searched")]
    words += ["--baseline-rev", shlex.quote(culprit.left.id), "--target-rev", shlex.quote(culprit.right.id)]
    words += ["--build", script.variable("BUILD", "the shell command that builds it in place, or to true for no build")]
    script.comment("Compare what the search blames with the commit before it")
    script.add("ab", *words, *_workloads(script, workload, replay.recipes.get(row.case), {}))
    return script.lines()
