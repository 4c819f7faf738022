"""The arguments that measure a row again on another machine, as plain data. `commands.sh.j2` quotes and prints them."""

from __future__ import annotations

import datetime
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from perfkit.bisection.builds import SHORT
from perfkit.case import case_of
from perfkit.comparison.build_names import build_title, main_commit, nightly_date
from perfkit.details import RecordedSide, Revision
from perfkit.locations import workspace_root
from perfkit.measuring.nightlies import PREFIX
from perfkit.measuring.plan import spell_options
from perfkit.measuring.replay import Replay, side_of
from perfkit.metrics import SEARCHABLE
from perfkit.privacy import is_hidden, redact, screen, without_folders
from perfkit.records import Run, days_between, find_date

NIGHTLIES_KEPT = 55  # days; the index keeps about 60 versions
_FILE = re.compile(r"(?:^|(?<=[=,+]))(/[^,]+?\.py)(?=:)")  # in a workload, a backend or an optimizer
_SET_UP = ("setup", "reset", "cycle")


class Argument(NamedTuple):
    """With neither a value nor a variable, it stays off the command line, and only its note is printed."""

    flag: str  # empty for the workload
    value: str | bool = ""  # True for a switch
    note: str = ""  # what the reader must know first; for a variable, what to set it to
    variable: str = ""  # a shell variable that follows the value. The shell stops at the command until it is set
    packages: Sequence[str] = ()  # to install beside perfkit


def for_pair(rows: list[Any], good: Run, bad: Run, replay: Replay) -> Iterator[Argument]:
    """With which `ab` and `explain` set the two builds against each other, for rows of one case."""
    case = case_of(rows[0])
    old, new = side_of(good), side_of(bad)
    arguments = list(for_case(rows, replay, old, new))
    if bad.origin != "paired" and case in replay.recipes:  # each run had options of its own
        arguments = [argument for argument in arguments if argument.flag not in ("option", "freezing")]
        old, new = (replace(side_of(run), options=Replay(run).options([case])) for run in (good, bad))
    yield from [*arguments, *_environment(old, new), *_options(old, new)]
    packages = replay.packages(case)
    if _same_interpreter(good, bad):  # the sides differ in their settings, so perfkit's own will do for both
        yield Argument("python", note=f"Both sides were measured with torch {bad.software.get('torch', '')}")
        if replay.needs_torchbench(case):
            yield Argument("python", note="The model needs its requirements: see benchmark/install.py")
        else:
            yield Argument("python", packages=packages)
    else:
        yield from _interpreter("baseline-", "baseline", good, packages)
        yield from _interpreter("target-", "target", bad, packages)
    if old.revision and new.revision:
        yield from [*_repository(new.revision), Argument("baseline-rev", old.revision.commit[:SHORT])]
        if new.revision.edited:
            yield Argument("target-rev", note=f"The target was the working tree: {new.revision.title}")
        else:
            yield Argument("target-rev", new.revision.commit[:SHORT])


def for_bisection(row: Any, good: Run, bad: Run, replay: Replay) -> Iterator[Argument]:
    """Nothing unless both ends are known, and differ. If the runs have no revisions, the commits are PyTorch's."""
    side, first, last = side_of(bad), _commit(good), _commit(bad)
    if not (first and last) or first == last or side.workload or bool(side_of(good).revision) != bool(side.revision):
        return
    if side.revision and (side.revision.edited or good.software != bad.software):
        return  # a bisection sees neither edits nor the code in the workload's file
    yield from [*for_case([row], replay, side, side), *_environment(side, side), *_options(side, side)]
    if row.metric in SEARCHABLE and row.metric != "latency" and row.verdict != "broke":
        yield Argument("metric", row.metric)
    if side.revision:
        yield from _repository(side.revision)
    else:
        yield from _interpreter("", "target", bad, replay.packages(case_of(row)))
    yield from [Argument("good", first), Argument("bad", last)]


def for_case(rows: list[Any], replay: Replay, old: RecordedSide, new: RecordedSide) -> Iterator[Argument]:
    """The workload, or one for each side, and its settings."""
    case = case_of(rows[0])
    workload, settings = replay.request(case, [row.backend for row in rows], rows[0].batch_size)
    recipe = replay.recipes.get(case)
    if caveat := replay.caveat(case, [row.backend for row in rows]):
        yield Argument("harness", note=caveat)
    if old.workload or new.workload:
        yield from _own_workloads({"baseline": old.workload, "target": new.workload}, new.revision)
    elif recipe and recipe.stmt:
        yield from (_code(part, getattr(recipe, part)) for part in ("stmt", *_SET_UP))
    else:
        yield from _portable("", workload, new.revision)
    for name, value in settings.items():
        flag = "optimizer" if name == "optimizers" else name.replace("_", "-")
        if name == "freezing" or value is True:
            yield Argument(flag, True)
        elif name == "options":
            yield from (Argument("option", option) for option in spell_options(value))
        elif name != "torchbench":
            yield from _portable(flag, str(value), new.revision)
    if replay.needs_torchbench(case):
        yield Argument("torchbench", "benchmark")


def _own_workloads(workloads: dict[str, dict[str, Any]], revision: Revision | None) -> Iterator[Argument]:
    set_up = []  # which statements share
    for end, workload in workloads.items():
        if workload.get("stmt"):
            yield _code(f"{end}-stmt", workload["stmt"])
            set_up = [_code(part, workload[part]) for part in _SET_UP]
        elif workload:
            name = f"{workload['file']}:{workload['model']}" if workload["file"] else workload["title"]
            yield from _portable(end, name, revision)
    yield from set_up


def _code(flag: str, code: str) -> Argument:
    shown = without_folders(redact(code))
    return Argument(flag, shown, "" if shown == code else "Fill in what reads <hidden> or …/ in the code")


def _portable(flag: str, text: str, revision: Revision | None) -> Iterator[Argument]:
    """With each of the user's files as it is reached from the repository or workspace, or else by its name alone."""
    root = Path(revision.repo) if revision else workspace_root().resolve()
    names = {}
    for file in _FILE.findall(text):
        is_within = Path(file).is_relative_to(root) and root != root.parent
        names[file] = str(Path(file).relative_to(root)) if is_within else Path(file).name
        if not (revision and is_within):
            yield Argument(flag, note=f"You need {names[file]}: get it from whoever measured this")
    yield Argument(flag, _FILE.sub(lambda match: names[match[1]], text))


def _environment(old: RecordedSide, new: RecordedSide) -> Iterator[Argument]:
    for name in old.env | new.env:
        if name == "PYTHONPATH" and new.revision:  # that of its checkout
            continue
        sides = {"": new} if old.env.get(name) == new.env.get(name) else {"baseline-": old, "target-": new}
        yield from (_assignment(prefix, name, side) for prefix, side in sides.items() if name in side.env)


def _assignment(prefix: str, name: str, side: RecordedSide) -> Argument:
    value = side.env[name] if side.screened else screen(name, side.env[name])
    if not is_hidden(value) and without_folders(value) == value:
        return Argument(f"{prefix}env", f"{name}={value}")
    was = "is not shared" if is_hidden(value) else f"was {without_folders(value)}"
    variable = re.sub(r"\W", "_", f"{prefix or 'shared-'}{name}", flags=re.ASCII).upper()
    return Argument(f"{prefix}env", f"{name}=", f"the value of {name}, which {was}", variable)


def _options(old: RecordedSide, new: RecordedSide) -> Iterator[Argument]:
    baseline, target = spell_options(old.options), spell_options(new.options)
    yield from (Argument("option" if option in target else "baseline-option", option) for option in baseline)
    yield from (Argument("target-option", option) for option in target if option not in baseline)


def _repository(revision: Revision) -> Iterator[Argument]:
    yield Argument("repo", revision.folder or ".", "Run this at the top of a clone of the repository")
    if is_hidden(revision.build) or without_folders(revision.build) != revision.build:
        yield Argument("build", note=f"the build command, {without_folders(revision.build)}", variable="BUILD")
    else:
        yield Argument("build", revision.build)


def _interpreter(prefix: str, end: str, run: Run, packages: list[str]) -> list[Argument]:
    """A requirement if a public index has all that the run takes, and else a variable."""
    requirement, index_url = Replay(run).requirement(run.cases() if len(run.samples) else (), packages)
    today = str(datetime.date.today())
    is_gone = requirement.startswith(PREFIX) and days_between(find_date(requirement), today) > NIGHTLIES_KEPT
    if "torchbench" in packages:
        packages = ["the model, which benchmark/install.py installs"]
    elif requirement and not is_gone:
        return [Argument(f"{prefix}python", requirement), Argument(f"{prefix}index-url", index_url)]
    build = run.software.get("torch") or f"({build_title(run, run) or f'the {end} build'})"
    note = " and ".join([f"a python with torch {build}", *packages])
    return [Argument(f"{prefix}python", note=note, variable=f"{end.upper()}_PYTHON")]


def _same_interpreter(baseline: Run, target: Run) -> bool:
    old, new = baseline.details.measurement, target.details.measurement
    if not (old and new):
        return False
    if old.side.revision and new.side.revision and old.side.revision.build:  # which may make an interpreter for each
        return True
    same_version = baseline.software.get("torch") == target.software.get("torch")
    same_commit = baseline.commits.get("torch") == target.commits.get("torch")
    return old.executable == new.executable and same_version and same_commit


def _commit(run: Run) -> str:
    """For git: the run's own revision, or else PyTorch's. A commit of its nightly branch opens with its date."""
    if revision := side_of(run).revision:
        return revision.commit
    day = nightly_date(run)
    return main_commit(run) or (f"origin/nightly^{{/^{day} nightly release}}" if day else "")
