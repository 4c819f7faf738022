"""The shell commands that a report prints, to measure a row again and to look into it."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from perfkit.case import EAGER, Case
from perfkit.comparison.results import Comparison, Row, Supplement
from perfkit.details import RecordedSide
from perfkit.measuring.plan import spell_options
from perfkit.measuring.redact import HIDDEN
from perfkit.measuring.replay import Replay
from perfkit.metrics import SEARCHABLE
from perfkit.options import ConfirmOptions
from perfkit.records import Run

MORE_TIME = 5  # times the budget, for rows that a paired run left open
NIGHTLY_INDEX = "https://download.pytorch.org/whl/nightly/"
_RELEASE = re.compile(r"\d+\.\d+\.\d+(\.dev\d{8})?(\+(cpu|cu\d+))?")  # a version that pip can install


def repro_commands(result: Comparison, rows: Iterable[Row]) -> list[str]:
    """One command for each case, which measures it again."""
    writer = CommandWriter(result.target)
    by_case: dict[Case, list[Row]] = {}
    for row in rows:
        if writer.replay.knows(row.case):
            by_case.setdefault(row.case, []).append(row)
    commands = []
    for case, own in by_case.items():
        commands.append(writer.measure(case, [row.backend for row in own], own[0].level.batch_size))
    return commands


def leading_rows(result: Comparison) -> list[Row]:
    """One row for each backend of a case that regressed or broke, if perfkit can build the case."""
    replay = Replay(result.target)
    leads: dict[tuple[Case, str], Row] = {}
    for row in result.having("regression", "broke"):
        if replay.knows(row.case):
            leads.setdefault(row.case_and_backend, row)
    return list(leads.values())


class ReproCommands(Supplement):
    def __init__(self, result: Comparison) -> None:
        self.result = result

    def commands(self) -> dict[str, list[str]]:
        """Those that measure, explain and bisect each row."""
        writer = CommandWriter(self.result.target)
        baseline = self.result.baseline
        found = {}
        for row in leading_rows(self.result):
            batch_size = row.level.batch_size
            backend = row.backend or EAGER
            metric = row.metric if row.metric in SEARCHABLE and row.verdict != "broke" else "latency"
            good, bad = self.result.ranges.get(row.key, (baseline, self.result.target))
            found[self.result.name(row.case, row.backend)] = [
                writer.measure(row.case, [row.backend], batch_size),
                writer.explain(baseline, row.case, backend, batch_size),
                writer.bisect(good, bad, row.case, backend, metric, batch_size),
            ]
        return found

    def settling_command(self, rows: list[Row]) -> str:
        old, new = self.result.baseline, self.result.target
        replay = Replay(new)
        if not any(replay.knows(row.case) for row in rows):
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
            words += ["--budget", str(round(MORE_TIME * max(spent, ConfirmOptions().budget)))]
        unknown = [
            _ask_shell(f"--{end}-python")
            for end, run in (("baseline", old), ("target", new))
            if not run.details.measurement
        ]
        return " ".join([shlex.join(words), *unknown])


def _argument_for(run: Run) -> str:
    """How the command line names the run."""
    if run.details.nights > 1:
        return f"rolling:{run.details.nights}"
    return run.name if run.created else run.source or run.name


class CommandWriter:
    """Spells the commands for one run's cases. What is not known, a command asks for in a shell variable."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.replay = Replay(run)

    def measure(self, case: Case, backends: Iterable[str], batch_size: str) -> str:
        """The command that measures the case again as this run did."""
        workload, settings = self.replay.request(case, backends, batch_size)
        flags = _setting_flags(settings)
        if self.run.origin == "paired" and self.run.baseline:
            flags += _side_flags("--baseline-", _side_of(self.run.baseline))
            flags += _side_flags("--target-", _side_of(self.run))
            return self._line("ab", workload, flags)
        return self._line("run", workload, flags + _side_flags("--", _side_of(self.run)))

    def explain(self, baseline: Run, case: Case, backend: str, batch_size: str) -> str:
        workload, settings = self.replay.request(case, [backend], batch_size)
        if self.run.origin != "paired" and case in self.replay.recipes:  # each side gives its own, below
            settings.pop("options", None)
            settings.pop("freezing", None)
        flags = _setting_flags(settings)
        unknown = []
        for end, run in (("baseline", baseline), ("target", self.run)):
            side = _side_of(run)
            if run.origin != "paired":
                side = replace(side, options=Replay(run).options([case]))
            overwritten = end == "baseline" and _upgraded_in_place(baseline, self.run)
            if overwritten:
                side = replace(side, python="", index_url="")
            flags += _side_flags(f"--{end}-", side)
            if run.details.measurement and not overwritten:
                continue
            version = run.software.get("torch", "")
            if _RELEASE.fullmatch(version):
                flags += _install_flags(f"--{end}-", version)
            else:
                unknown.append(_ask_shell(f"--{end}-python"))
        return self._line("explain", workload, flags, unknown)

    def bisect(self, last_good: Run, first_bad: Run, case: Case, backend: str, metric: str, batch_size: str) -> str:
        workload, settings = self.replay.request(case, [backend], batch_size)
        flags = _setting_flags(settings)
        if metric != "latency":
            flags += ["--metric", metric]
        unknown = [_ask_shell("--repo"), _ask_shell("--build")]
        good = last_good.commits.get("torch", "")
        bad = first_bad.commits.get("torch", "")
        for flag, commit in (("--good", good), ("--bad", bad)):
            if commit and good != bad:
                flags += [flag, commit]
            else:
                unknown.append(_ask_shell(flag))
        return self._line("bisect", workload, flags, unknown)

    def _line(self, verb: str, workload: str, flags: list[str], unquoted: Sequence[str] = ()) -> str:
        measurement = self.run.details.measurement
        if measurement and measurement.cores:
            flags = [*flags, "--cores", ",".join(map(str, measurement.cores))]
        if workload.startswith("-"):
            return " ".join([shlex.join(["perfkit", verb, *flags]), *unquoted, "--", shlex.quote(workload)])
        return " ".join([shlex.join(["perfkit", verb, workload, *flags]), *unquoted])


def _side_of(run: Run) -> RecordedSide:
    measurement = run.details.measurement
    return measurement.side if measurement else RecordedSide()


def _upgraded_in_place(baseline: Run, target: Run) -> bool:
    """Whether the baseline's interpreter now holds the target's build."""
    old = baseline.details.measurement
    new = target.details.measurement
    if not (old and new) or old.executable != new.executable:
        return False
    same_version = baseline.software.get("torch") == target.software.get("torch")
    same_commit = baseline.commits.get("torch") == target.commits.get("torch")
    return not (same_version and same_commit)


def _setting_flags(settings: dict[str, Any]) -> list[str]:
    flags = []
    for name, value in settings.items():
        if name == "freezing":
            flags.append("--freezing")
        elif name == "options":
            for option in spell_options(value):
                flags += ["--option", option]
        elif name == "optimizers":
            flags += ["--optimizer", value]
        else:
            flags += [f"--{name.replace('_', '-')}", str(value)]
    return flags


def _side_flags(prefix: str, side: RecordedSide) -> list[str]:
    flags = []
    if side.python:
        flags += [f"{prefix}python", side.python]
    if side.index_url:
        flags += [f"{prefix}index-url", side.index_url]
    for name, value in side.env.items():
        if HIDDEN not in value:
            flags += [f"{prefix}env", f"{name}={value}"]
    for option in spell_options(side.options):
        flags += [f"{prefix}option", option]
    return flags


def _install_flags(prefix: str, version: str) -> list[str]:
    flags = [f"{prefix}python", f"torch=={version}"]
    if ".dev" in version:
        platform = version.partition("+")[2] or "cpu"
        flags += [f"{prefix}index-url", NIGHTLY_INDEX + platform]
    return flags


def _ask_shell(flag: str) -> str:
    """`--repo "${REPO:?}"`, which stops the shell until the variable is set."""
    variable = flag.removeprefix("--").replace("-", "_").upper()
    return f'{flag} "${{{variable}:?}}"'
