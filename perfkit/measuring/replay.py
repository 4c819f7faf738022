"""Recover from a stored run what it takes to measure its cases again: their recipes, and the side."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from perfkit.case import EAGER, Case
from perfkit.details import Recipe
from perfkit.errors import PerfkitError
from perfkit.measuring import cores
from perfkit.measuring.catalog import SUITES, Catalog
from perfkit.measuring.matrix import AXES, SYNONYMS, expand
from perfkit.measuring.plan import Side
from perfkit.measuring.redact import HIDDEN
from perfkit.records import Run
from perfkit.worker import VARIABLES


class Replay:
    """A run's cases. One that perfkit measured is rebuilt exactly; an imported one from what its source says."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.measurement = run.details.measurement
        recipes = self.measurement.recipes if self.measurement else []
        self.recipes = {recipe.case: recipe for recipe in recipes}

    def knows(self, case: Case) -> bool:
        """False for a benchmark that perfkit cannot build."""
        if case in self.recipes:
            return True
        return self.run.kind != "plain" and bool(case.device or case.mode)

    def request(self, case: Case, backends: Iterable[str], batch_size: str) -> tuple[str, dict[str, Any]]:
        """The workload and the settings that name `case`, leaving out what is the default."""
        workload = f"{case.suite}/{case.model}" if case.suite in SUITES else case.model
        settings = _axis_settings(case)
        names = _with_eager(backends)
        if recipe := self.recipes.get(case):
            if recipe.file:
                workload = f"{recipe.file}:{case.model}"
            names = [_spell_backend(name, recipe) for name in names if name in recipe.backends]
            settings["batch_size"] = recipe.batch_size
            settings["freezing"] = "on" if recipe.freezing else ""
            settings["optimizers"] = recipe.optimizer
            settings["options"] = recipe.options
            settings["torchbench"] = recipe.checkout
        else:
            intel = self.run.kind == "inductor" and case.threads and case.device == "cpu"
            settings["freezing"] = "on" if intel and case.mode != "training" else ""  # Intel's script freezes inference
            settings["batch_size"] = batch_size if batch_size.isdecimal() else None
            settings["optimizers"] = case.variant if case.mode == "optimizer" else ""
        if names != [EAGER, "inductor"]:
            settings["backends"] = ",".join(names)
        return workload, {name: value for name, value in settings.items() if value}

    def recipe(
        self, case: Case, backends: list[str], batch_size: str, torchbench: str | None, catalog: Catalog
    ) -> Recipe:
        if recipe := self.recipes.get(case):
            wanted = {name: spec for name, spec in recipe.backends.items() if name in (EAGER, *backends)}
            return replace(recipe, backends=wanted)
        workload, settings = self.request(case, backends, batch_size)
        if ".py:" in workload or workload.endswith(".toml") or any(":" in name for name in [*backends, case.variant]):
            raise PerfkitError(f"{self.run.name} names the code {workload!r}, and results files are never executed.")
        settings["backends"] = [f"{name}={name}" for name in _with_eager(backends)]
        return expand([workload], {"threads": "multiple", **settings, "torchbench": torchbench}, catalog)[0]

    def options(self, cases: Iterable[Case]) -> dict[str, Any]:
        """The Inductor options that all of `cases` had, freezing included."""
        if self.measurement is None:
            return {}
        of_cases = [_options_of(self.recipes[case]) for case in cases if case in self.recipes]
        shared = {}
        if of_cases:
            for name, value in of_cases[0].items():
                if all(options.get(name) == value for options in of_cases):
                    shared[name] = value
        return shared | self.measurement.side.options

    def side(self, cases: Iterable[Case], python: str | None, env: dict[str, str], index_url: str, flag: str) -> Side:
        """The build and the environment that the run had, unless `python` names another build."""
        variables = self._variables() | env
        if python:
            return Side(python, variables, self.options(cases), index_url)
        if self.measurement is None:
            raise PerfkitError(
                f"{self.run.name} was not measured by perfkit, so its build is unknown. Name it with {flag}."
            )
        unset = [name for name in VARIABLES if name not in variables]
        expects = self.run.software | {"torch commit": self.run.commits.get("torch", "")}
        return Side(self.measurement.executable, variables, self.options(cases), index_url, unset, expects)

    def _variables(self) -> dict[str, str]:
        """The run's environment variables, without secrets and those that perfkit sets by itself."""
        if self.measurement is None:
            return {}
        usual = cores.steady_environment(self.measurement.cores or cores.physical(), {})
        variables = {name: value for name, value in self.run.settings.items() if name.isupper()}
        if variables.get("OMP_PROC_BIND") == usual.get("OMP_PROC_BIND"):
            variables.pop("OMP_PLACES", None)  # perfkit pins threads to whichever cores it is given
        variables |= self.measurement.side.env
        return {name: value for name, value in variables.items() if HIDDEN not in value and usual.get(name) != value}


def _axis_settings(case: Case) -> dict[str, Any]:
    """The case's dtype, layout and so on, where they are not the default."""
    settings = {}
    for name, choices in AXES.items():
        stored = getattr(case, name, "")
        value = SYNONYMS.get(stored, stored)
        if value in choices[1:]:
            settings[name] = value
    return settings


def _with_eager(backends: Iterable[str]) -> list[str]:
    return list(dict.fromkeys([EAGER, *filter(None, backends)]))


def _spell_backend(name: str, recipe: Recipe) -> str:
    reference = recipe.backends[name]
    return name if reference == name else f"{name}={reference}"


def _options_of(recipe: Recipe) -> dict[str, Any]:
    if recipe.freezing:
        return recipe.options | {"freezing": True}
    return recipe.options
