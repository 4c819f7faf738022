"""The shell commands that a report prints, for a reader who has neither the runs nor the machine that made them."""

from __future__ import annotations

import functools
import importlib.metadata
import json
import os
import re
import shlex
from typing import Any

import pandas as pd

from perfkit import __version__
from perfkit.case import EAGER, KEY, Case, Key, case_of, cases_in, keys_in
from perfkit.comparison import frames
from perfkit.comparison.changes import unsettled
from perfkit.comparison.comparing import Comparison
from perfkit.comparison.thresholds import GivenThresholds
from perfkit.details import RecordedSide, SearchAnswer
from perfkit.measuring.plan import BUDGET
from perfkit.measuring.replay import Replay, batch_sizes, side_of
from perfkit.measuring.repro_script import Argument, for_bisection, for_case, for_pair
from perfkit.records import Run

MORE_TIME = 5  # times the budget, for rows that a paired run left open


def repro_commands(result: Comparison, rows: pd.DataFrame) -> list[str]:
    """One script, with a command for each case of `rows` that compares its two builds."""
    replay = Replay(result.target)
    by_case: dict[Case, list[Any]] = {}
    for row in _to_measure(rows).itertuples():
        if replay.knows(case_of(row), row.backend):
            by_case.setdefault(case_of(row), []).append(row)
    comparisons = [list(for_pair(case_rows, result.baseline, result.target, replay)) for case_rows in by_case.values()]
    return _render(comparisons) if comparisons else []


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
    if culprit := _culprit_commit(result.target, row):
        return _render([list(for_case([row], replay, RecordedSide(), RecordedSide()))], culprit=culprit)
    good, bad = result.ranges.get(Key(case_of(row), row.backend, row.metric), (result.baseline, result.target))
    explains = row.verdict in ("regression", "broke") and not row.batch_size_changed
    bisection = list(for_bisection(row, good, bad, replay)) if explains and case_of(row) not in blamed else []
    return _render([list(for_pair([row], good, bad, replay))], row=row, explains=explains, bisection=bisection)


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


def _render(comparisons: list[list[Argument]], **steps: Any) -> list[str]:
    from perfkit.reporting.rendering import render  # a headline does not wait for Jinja

    source = os.environ.get("PERFKIT_INSTALL") or _installed_from()
    values = {"comparisons": comparisons, "row": None, "culprit": None, "explains": False, "bisection": []} | steps
    return render("commands.sh.j2", **values, source=source, version=__version__, quote=shlex.quote).split("\n")[:-1]


@functools.cache
def _installed_from() -> str:
    """Where pip gets this perfkit, if that is a place that others can reach."""
    try:
        origin = json.loads(importlib.metadata.distribution("perfkit").read_text("direct_url.json") or "{}")
    except importlib.metadata.PackageNotFoundError:
        return ""
    if not re.fullmatch(r"https://[^@?]+", origin.get("url", "")):
        return ""
    if "vcs_info" in origin:
        return f"{origin['vcs_info']['vcs']}+{origin['url']}@{origin['vcs_info']['commit_id']}"
    return str(origin["url"])
