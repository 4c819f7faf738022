"""How to measure a stored case again: as a shell command for a report, or as a plan for `confirm`."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import msgspec

from perfkit.case import EAGER, Case
from perfkit.details import Details, Recipe
from perfkit.errors import PerfkitError
from perfkit.measuring import cores
from perfkit.measuring.catalog import SUITES, Catalog
from perfkit.measuring.matrix import AXES, SYNONYMS, expand
from perfkit.measuring.plan import Side, spell_options
from perfkit.measuring.redact import HIDDEN
from perfkit.records import Run
from perfkit.worker import VARIABLES

NIGHTLY_INDEX = "https://download.pytorch.org/whl/nightly/"
_RELEASE = re.compile(r"\d+\.\d+\.\d+(\.dev\d{8})?(\+(cpu|cu\d+))?")  # a version that pip can install


class Replay:
    """A run's cases. One that perfkit measured is rebuilt exactly; an imported one from what its source says."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.recipes = {recipe.case: recipe for recipe in msgspec.convert(run.details.get("recipes", []), list[Recipe])}

    def knows(self, case: Case) -> bool:
        """False for a benchmark that perfkit cannot build."""
        return case in self.recipes or self.run.kind != "plain" and bool(case.device or case.mode)

    def request(self, case: Case, backends: Iterable[str], batch_size: str) -> tuple[str, dict[str, Any]]:
        """The workload and the settings that name `case`, leaving out what is the default."""
        recipe = self.recipes.get(case)
        workload = f"{case.suite}/{case.model}" if case.suite in SUITES else case.model
        settings: dict[str, Any] = {name: SYNONYMS.get(value := getattr(case, name, ""), value) for name in AXES}
        settings = {name: value for name, value in settings.items() if value in AXES[name][1:]}
        names = list(dict.fromkeys([EAGER, *filter(None, backends)]))
        if recipe:
            workload = f"{recipe.file}:{case.model}" if recipe.file else workload
            names = [
                n if recipe.backends[n] == n else f"{n}={recipe.backends[n]}" for n in names if n in recipe.backends
            ]
            settings |= {"batch_size": recipe.batch_size, "freezing": "on" * recipe.freezing}
            settings |= {"optimizers": recipe.optimizer, "options": recipe.options, "torchbench": recipe.checkout}
        else:
            intel = self.run.kind == "inductor" and case.threads and case.device == "cpu"
            settings["freezing"] = "on" if intel and case.mode != "training" else ""  # Intel's script freezes inference
            settings["batch_size"] = batch_size if batch_size.isdecimal() else None
            settings["optimizers"] = case.variant if case.mode == "optimizer" else ""
        settings["backends"] = ",".join(names) if names != [EAGER, "inductor"] else ""
        return workload, {name: value for name, value in settings.items() if value}

    def command(self, case: Case, backends: Iterable[str], batch_size: str) -> str:
        """The command that measures the case again as this run did."""
        if self.run.origin == "paired" and self.run.baseline:
            sides = _side_words("--baseline-", self.run.baseline) + _side_words("--target-", self.run)
            return self._line("ab", case, backends, batch_size, sides)
        return self._line("run", case, backends, batch_size, _side_words("--", self.run))

    def explain_command(self, baseline: Run, case: Case, backend: str, batch_size: str) -> str:
        """Where a build is not known, the command asks for it in a shell variable."""
        words, unknown = [], ""
        builds = [(run.software.get("torch"), run.commits.get("torch")) for run in (baseline, self.run)]
        if builds[0] != builds[1] and baseline.details.get("executable") == self.run.details.get("executable"):
            side = baseline.details.get("side", {}) | {"python": "", "index_url": ""}  # it was upgraded in place
            baseline = replace(
                baseline, details=Details({"recipes": baseline.details.get("recipes", []), "side": side})
            )
        for end, run in (("baseline", baseline), ("target", self.run)):
            own = Replay(run).options([case]) if run.origin != "paired" else None
            words += _side_words(f"--{end}-", run, own)
            version = run.software.get("torch", "")
            if "executable" not in run.details and _RELEASE.fullmatch(version):
                words += [f"--{end}-python", f"torch=={version}"]
                if ".dev" in version:
                    words += [f"--{end}-index-url", NIGHTLY_INDEX + (version.partition("+")[2] or "cpu")]
            elif "executable" not in run.details:
                unknown += f' --{end}-python "${{{end.upper()}_PYTHON:?}}"'
        return self._line("explain", case, [backend], batch_size, words, unknown, shared=self.run.origin == "paired")

    def bisect_command(self, baseline: Run, case: Case, backend: str, metric: str, batch_size: str) -> str:
        words, unknown = ["--metric", metric] * (metric != "latency"), ' --repo "${REPO:?}" --build "${BUILD:?}"'
        commits = [run.commits.get("torch", "") for run in (baseline, self.run)]
        for flag, commit in zip(("good", "bad"), commits, strict=True):
            if commit and commits[0] != commits[1]:
                words += [f"--{flag}", commit]
            else:
                unknown += f' --{flag} "${{{flag.upper()}:?}}"'
        return self._line("bisect", case, [backend], batch_size, words, unknown)

    def _line(
        self,
        verb: str,
        case: Case,
        backends: Iterable[str],
        size: str,
        more: list[str],
        raw: str = "",
        shared: bool = True,
    ) -> str:
        """Without `shared`, Inductor's options are left to `more`, which gives them for each side."""
        workload, settings = self.request(case, backends, size)
        words = []
        for name, value in settings.items():
            flag = {"options": "--option", "optimizers": "--optimizer"}.get(name, f"--{name.replace('_', '-')}")
            values = spell_options(value) if name == "options" else [str(value)]
            if shared or name not in ("options", "freezing") or case not in self.recipes:
                words += [flag] if name == "freezing" else [word for item in values for word in (flag, item)]
        if pinned := self.run.details.get("cores"):
            more = [*more, "--cores", ",".join(map(str, pinned))]
        if workload.startswith("-"):
            return f"{shlex.join(['perfkit', verb, *words, *more])}{raw} -- {shlex.quote(workload)}"
        return shlex.join(["perfkit", verb, workload, *words, *more]) + raw

    def recipe(
        self, case: Case, backends: list[str], batch_size: str, torchbench: str | None, catalog: Catalog
    ) -> Recipe:
        if recipe := self.recipes.get(case):
            return replace(recipe, backends={n: spec for n, spec in recipe.backends.items() if n in (EAGER, *backends)})
        workload, settings = self.request(case, backends, batch_size)
        if ".py:" in workload or workload.endswith(".toml") or any(":" in name for name in [*backends, case.variant]):
            raise PerfkitError(f"{self.run.name} names the code {workload!r}, and results files are never executed.")
        settings["backends"] = [f"{name}={name}" for name in dict.fromkeys([EAGER, *filter(None, backends)])]
        return expand([workload], {"threads": "multiple", **settings, "torchbench": torchbench}, catalog)[0]

    def options(self, cases: Iterable[Case]) -> dict[str, Any]:
        """The Inductor options that all of `cases` had, freezing included."""
        sets = [r.options | ({"freezing": True} if r.freezing else {}) for c in cases if (r := self.recipes.get(c))]
        shared = {name: value for name, value in (sets or [{}])[0].items() if all(s.get(name) == value for s in sets)}
        return shared | dict(self.run.details.get("side", {}).get("options", {}))

    def side(self, cases: Iterable[Case], python: str | None, env: dict[str, str], index_url: str, flag: str) -> Side:
        """The build and the environment that the run had, unless `python` names another build."""
        recorded = self.run.details.get("side")
        if not (recorded or python):
            raise PerfkitError(
                f"{self.run.name} was not measured by perfkit, so its build is unknown. Name it with {flag}."
            )
        usual = cores.steady_environment(self.run.details.get("cores") or cores.physical(), {})
        variables = {name: value for name, value in self.run.settings.items() if recorded and name.isupper()}
        variables |= recorded["env"] if recorded else {}
        kept = {name: value for name, value in variables.items() if HIDDEN not in value and usual.get(name) != value}
        unset = [name for name in VARIABLES if recorded and not python and name not in kept | env]
        expects = {} if python else self.run.software | {"torch commit": self.run.commits.get("torch", "")}
        executable = python or self.run.details["executable"]
        return Side(executable, kept | env, self.options(cases), index_url, unset, expects)


def _side_words(prefix: str, run: Run, options: dict[str, Any] | None = None) -> list[str]:
    side = run.details.get("side", {})
    given = {"python": [side.get("python")], "index-url": [side.get("index_url")]}
    given["env"] = [f"{name}={value}" for name, value in side.get("env", {}).items() if HIDDEN not in value]
    given["option"] = [*spell_options(side.get("options", {}) if options is None else options)]
    return [word for name, values in given.items() for value in values if value for word in (prefix + name, value)]
