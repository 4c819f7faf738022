"""The shell commands that a report prints, for a reader who has neither the runs nor the machine that made them."""

from __future__ import annotations

import shlex
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from perfkit.case import EAGER, KEY, Case, Key, case_of, cases_in, keys_in
from perfkit.comparison import build_names, frames
from perfkit.comparison.changes import unsettled
from perfkit.comparison.comparing import Comparison
from perfkit.comparison.thresholds import GivenThresholds
from perfkit.details import Recipe, RecordedSide, SearchAnswer
from perfkit.measuring.plan import BUDGET
from perfkit.measuring.replay import Replay, batch_sizes, side_of
from perfkit.metrics import SEARCHABLE
from perfkit.records import Run

if TYPE_CHECKING:  # a headline needs only `settling_command`, and does not wait for what writes scripts
    from perfkit.measuring.repro_script import Script

MORE_TIME = 5  # times the budget, for rows that a paired run left open
BUILD_PYTORCH = "python setup.py build_ext --inplace"


def repro_commands(result: Comparison, rows: pd.DataFrame) -> list[str]:
    """One script, with a command for each case of `rows` that compares its two builds."""
    from perfkit.measuring.repro_script import Script

    replay = Replay(result.target)
    by_case: dict[Case, list[Any]] = {}
    for row in _to_measure(rows).itertuples():
        if replay.knows(case_of(row), row.backend):
            by_case.setdefault(case_of(row), []).append(row)
    script = Script()
    for own in by_case.values():
        script.add("ab", *_paired(script, own, result.baseline, result.target, replay))
    return script.lines() if by_case else []


def commands(result: Comparison, most: int | None = None) -> dict[str, list[str]]:
    """A row's name -> the lines of a script that takes it further, for the worst `most` rows that have one."""
    replay = Replay(result.target)
    is_blamed = result.finding_of_rows.map(result.findings.kind.str.startswith("culprit")).astype(bool)
    blamed = cases_in(result.frame[is_blamed])
    rows = [row for row in _leading_rows(result.frame).itertuples() if not _lack(result, row, replay)]
    return {result.name(row, row.backend): _script(result, row, replay, blamed) for row in rows[:most]}


def why_no_commands(result: Comparison) -> str:
    """A sentence, if the worst row has no commands."""
    worst = next(_leading_rows(result.frame).itertuples(), None)
    lack = _lack(result, worst, Replay(result.target)) if worst else ""
    return f"perfkit has no command for {result.name(worst)}: {lack}." if lack else ""


def settling_command(result: Comparison, rows: pd.DataFrame) -> str:
    """The one command that measures `rows` further, for whoever has the runs. Empty if perfkit cannot measure them."""
    old, new = result.baseline, result.target
    replay = Replay(new)
    rows = rows.loc[[key.case in replay.recipes or replay.knows(key.case, key.backend) for key in keys_in(rows)]]
    is_stored_pair = new.baseline is old and new.origin == "paired" and new.created
    extendable = is_stored_pair and not result.searched and not result.was_confirmed
    if extendable:
        rows = _measured_by_extending(result, rows)
    if rows.empty:
        return ""
    runs = [new] if new.baseline is old else [old, new]
    words = ["perfkit", "confirm", *map(_argument_for, runs)]
    if extendable:
        words = ["perfkit", "ab", "--extend", new.name]
    if result.given.threshold is not None:
        words += ["--threshold", result.given.as_options()["threshold"]]
    if not extendable and (rows.evidence == "paired").any():  # pairing was tried, so it takes more time
        spent = max(new.details.measurement.seconds, default=0.0) if new.details.measurement else 0.0
        words += ["--budget", str(round(MORE_TIME * max(spent, BUDGET)))]
    asked = [
        f'--{end}-python "${{{end.upper()}_PYTHON:?a python with the {end} build}}"'
        for end, run in (("baseline", old), ("target", new))
        if not run.details.measurement
    ]
    if any(replay.needs_torchbench(case) for case in cases_in(rows) - replay.recipes.keys()):
        asked.append('--torchbench "${TORCHBENCH:?a clone of pytorch/benchmark}"')
    return " ".join([shlex.join(words), *asked])


def _measured_by_extending(result: Comparison, rows: pd.DataFrame) -> pd.DataFrame:
    """`ab --extend` takes no threshold but `--threshold`, and adds no compilations to those made on one thread."""
    rows = unsettled(rows)
    if result.given != GivenThresholds(threshold=result.given.threshold):
        return rows[rows.is_timing]
    return rows[rows.metric != "compile_latency"] if result.target.compiled_serially else rows


def _leading_rows(rows: pd.DataFrame) -> pd.DataFrame:
    """One row for each backend of a case that got worse or changed its batch size; else, of those in doubt or gone."""
    resized = _compiled_first(rows[rows.batch_size_changed])
    leads = pd.concat([frames.having(rows, "broke"), frames.having(rows, "regression"), resized])
    if leads.empty:
        leads = _compiled_first(rows[rows.doubt != ""])
    if leads.empty:
        leads = _compiled_first(rows[(rows.verdict == "removed") & ~rows.metric_only])  # which may have crashed
    leads = leads.drop_duplicates("backend_id")
    # The commands for a compiled latency follow eager's too.
    with_compiled = leads.case_id[(leads.backend != EAGER) & (leads.metric == "latency")]
    return _to_measure(leads[(leads.backend != EAGER) | ~leads.case_id.isin(with_compiled)])


def _compiled_first(rows: pd.DataFrame) -> pd.DataFrame:
    order = pd.DataFrame(
        {"is_eager": rows.backend == EAGER, "is_other": rows.metric != "latency", "gain": -rows.harm.fillna(0)}
    )
    return rows.loc[order.sort_values(list(order), kind="stable").index]


def _to_measure(rows: pd.DataFrame) -> pd.DataFrame:
    """The columns that commands are made from. The functions below take rows of their `itertuples`."""
    return rows[[*KEY, "verdict", "batch_size_changed"]].assign(batch_size=batch_sizes(rows))


def _lack(result: Comparison, row: Any, replay: Replay) -> str:
    case = case_of(row)
    if case in replay.recipes and replay.recipes[case].stmt:
        runs = result.baseline, result.target
        codes = {run.software.get(f"the code of {case.model}") for run in runs}
        setups = {side_of(run).workload.get("setup") for run in runs if side_of(run).workload.get("stmt")}
        if len(codes) > 1 or len(setups) > 1:
            return "its two sides have different set-ups, which one command cannot give"
    return replay.lack(case, row.backend)


def _script(result: Comparison, row: Any, replay: Replay, blamed: set[Case]) -> list[str]:
    from perfkit.measuring.repro_script import Script

    good, bad = result.ranges.get(Key(case_of(row), row.backend, row.metric), (result.baseline, result.target))
    script = Script()
    if culprit := _culprit_commit(result.target, row):
        return _check_culprit(script, row, culprit, replay)
    words = _paired(script, [row], good, bad, replay)
    if row.batch_size_changed:
        script.comment(f"Compare both builds at one batch size, {row.batch_size}")
        script.add("ab", *words)
        return script.lines()
    script.comment("Compare both sides" if build_names.code_title(side_of(bad)) else "Compare both builds")
    script.add("ab", *words)
    if row.verdict in ("regression", "broke"):
        script.comment("Find what fails" if row.verdict == "broke" else "Find the operator or kernel")
        script.add("explain", *words)
        if case_of(row) not in blamed:
            _bisect(script, row, good, bad, replay)
    return script.lines()


def _culprit_commit(run: Run, row: Any) -> SearchAnswer | None:
    """What a search of a repository's commits blames most for the row."""
    search = run.details.search
    answers = [one for one in search.answers if one.among == "commits"] if search else []
    own = [one for one in answers if (one.key.case, one.key.backend) == (case_of(row), row.backend)]
    return max(own, key=lambda answer: answer.share, default=None)


def _argument_for(run: Run) -> str:
    """How the command line names the run."""
    if run.details.nights > 1:
        return f"rolling:{run.details.nights}"
    return run.name if run.created else run.source or run.name


def _paired(script: Script, rows: list[Any], good: Run, bad: Run, replay: Replay) -> list[str]:
    """The arguments with which `ab` and `explain` set one case's two builds against each other."""
    case = case_of(rows[0])
    workload, settings = replay.request(case, [row.backend for row in rows], rows[0].batch_size)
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


def _bisect(script: Script, row: Any, good: Run, bad: Run, replay: Replay) -> None:
    """Only where both ends are known, and differ."""
    older, newer = side_of(good).revision, side_of(bad).revision
    first, last = (older.commit, newer.commit) if older and newer else (_revision(good), _revision(bad))
    if not (first and last) or first == last or side_of(bad).workload:
        return
    if newer and (newer.edited or good.software != bad.software):  # a bisection sees neither edits nor the file's own
        return
    case = case_of(row)
    workload, settings = replay.request(case, [row.backend], row.batch_size)
    words = script.settings(replay, case, settings)
    if row.metric in SEARCHABLE and row.metric != "latency" and row.verdict != "broke":
        words += ["--metric", row.metric]
    ends = ["--good", shlex.quote(first), "--bad", shlex.quote(last)]
    if newer:
        words += [*script.variables_and_options(side_of(bad), side_of(bad)), *script.repository(newer), *ends]
        script.comment("Find the commit")
    else:
        words += script.interpreter("target", bad, replay.packages(case), flag_prefix="--")
        words += script.variables_and_options(side_of(bad), side_of(bad))
        words += ["--repo", "pytorch", *ends, "--build", shlex.quote(BUILD_PYTORCH)]
        script.comment("Find the commit. This builds PyTorch several times")
        script.shell(f"git clone {build_names.PYTORCH}")
    script.add("bisect", *words, *_workloads(script, workload, replay.recipes.get(case), {}))


def _revision(run: Run) -> str:
    """For git. Each commit of PyTorch's nightly branch opens its message with its date."""
    day = build_names.nightly_date(run)
    return build_names.main_commit(run) or (f"origin/nightly^{{/^{day} nightly release}}" if day else "")


def _check_culprit(script: Script, row: Any, culprit: SearchAnswer, replay: Replay) -> list[str]:
    case = case_of(row)
    workload, settings = replay.request(case, [row.backend], row.batch_size)
    words = script.settings(replay, case, settings)
    words += ["--repo", script.variable("REPO", "a clone of the repository that was searched")]
    words += ["--baseline-rev", shlex.quote(culprit.left.id), "--target-rev", shlex.quote(culprit.right.id)]
    words += ["--build", script.variable("BUILD", "the shell command that builds it in place, or to true for no build")]
    script.comment("Compare what the search blames with the commit before it")
    script.add("ab", *words, *_workloads(script, workload, replay.recipes.get(case), {}))
    return script.lines()
