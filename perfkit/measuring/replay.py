"""Recover from a stored run what it takes to measure its cases again: their recipes, and the side."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from perfkit.case import EAGER, Case
from perfkit.details import Recipe, RecordedSide
from perfkit.errors import PerfkitError
from perfkit.measuring import cores
from perfkit.measuring.catalog import PACKAGES, SUITES, Catalog
from perfkit.measuring.hidden_values import recall_env
from perfkit.measuring.matrix import AXES, SYNONYMS, expand
from perfkit.measuring.plan import Side
from perfkit.privacy import RECORDED
from perfkit.records import Run
from perfkit.worker import ci_settings
from perfkit.worker.text_models import REMOVED, SHORT_NAMES, UPSTREAM_NAMES, is_class_name

_BUILT_IN_BACKEND = re.compile(
    r"eager|jit|aot_eager|cudagraphs|(inductor_)?aot_inductor|inductor([-_](max|reduce)[-_][a-z_-]+)?"
)


class Replay:
    """A run's cases. One that perfkit measured is rebuilt exactly; an imported one from what its source says."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.measurement = run.details.measurement
        recipes = self.measurement.recipes if self.measurement else []
        self.recipes = {recipe.case: recipe for recipe in recipes}

    def knows(self, case: Case, backend: str = "") -> bool:
        """Whether commands can measure it on another machine."""
        return not self.lack(case, backend)

    def lack(self, case: Case, backend: str = "") -> str:
        """Why perfkit cannot measure the case as its source did. Empty if it can."""
        if case in self.recipes:
            sides = [run.details.measurement for run in (self.run, self.run.baseline) if run]
            files = [self.recipes[case].file, *(one.side.workload.get("file", "") for one in sides if one)]
            return "it was given as an object in Python" if any(file.endswith(".pickle") for file in files) else ""
        is_text_model = case.model in SHORT_NAMES or _is_upstream_text_model(case.model)
        unknown_suite = case.suite not in (*SUITES, "") or (case.suite == "huggingface" and not is_text_model)
        if self.run.kind == "plain" or not (case.device or case.mode) or unknown_suite:
            return "it does not have the code of that benchmark"
        if case.model in REMOVED:
            return "transformers no longer has that model"
        if not _BUILT_IN_BACKEND.fullmatch(backend or EAGER) and ci_settings(backend) is None:
            return f"it cannot install the backend {backend}"
        for name in ("device", "dtype"):
            value = getattr(case, name)
            if value and SYNONYMS.get(value, value) not in AXES[name]:
                return f"it cannot measure on {value}"
        if case.mode != "optimizer" and not re.fullmatch(r"(row \d+|batch=\d+|on \w+)?", case.variant):
            return f"it does not know how {case.variant} was set up"
        return ""

    def _suite(self, case: Case) -> str:
        """Early reports name no suite. The text models are known by their names, and `run` looks for the others."""
        return case.suite or ("huggingface" if _is_upstream_text_model(case.model) else "")

    def needs_torchbench(self, case: Case) -> bool:
        if recipe := self.recipes.get(case):
            return bool(recipe.checkout)
        return self._suite(case) in ("torchbench", "")

    def packages(self, case: Case) -> list[str]:
        """What the case needs besides torch. `torchbench` stands for the requirements of one of its models."""
        if self.needs_torchbench(case):
            return ["torchbench"]
        recipe = self.recipes.get(case)
        package = None if recipe and recipe.file else PACKAGES.get(self._suite(case))
        return [package] if package else []

    def request(self, case: Case, backends: Iterable[str], batch_size: str) -> tuple[str, dict[str, Any]]:
        """The workload and the settings that name `case`, leaving out what is the default."""
        suite = self._suite(case)
        workload = f"{suite}/{case.model}" if suite in SUITES else case.model
        settings = _axis_settings(case)
        names = _with_eager(backends)
        if recipe := self.recipes.get(case):
            if recipe.file:
                workload = f"{recipe.file}:{case.model}"
            if recipe.stmt:  # which has other defaults
                workload = ""
                settings |= {
                    "threads": case.threads,
                    "backends": ",".join(name for name in names if name in recipe.backends),
                }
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
        variables = self._variables(env, flag.replace("python", "env")) | env
        recorded = self.measurement.side if self.measurement else RecordedSide()
        side = Side(python or "", variables, self.options(cases), index_url)
        side = replace(side, workload=recorded.workload, revision=recorded.revision)
        if python:
            return side
        if self.measurement is None:
            raise PerfkitError(
                f"{self.run.name} was not measured by perfkit, so its build is unknown. Name it with {flag}."
            )
        unset = [name for name in RECORDED if name not in variables]
        expects = self.run.software | {"torch commit": self.run.commits.get("torch", "")}
        return replace(side, python=self.measurement.executable, unset=unset, expects=expects)

    def _variables(self, given: Iterable[str], flag: str) -> dict[str, str]:
        """The run's environment variables, without credentials, those `given` again, and those that perfkit sets."""
        if self.measurement is None:
            return {}
        usual = cores.steady_environment(self.measurement.cores or cores.physical(), {})
        variables = {name: value for name, value in self.run.settings.items() if name.isupper()}
        if variables.get("OMP_PROC_BIND") == usual.get("OMP_PROC_BIND"):
            variables.pop("OMP_PLACES", None)  # perfkit pins threads to whichever cores it is given
        variables |= self.measurement.side.env
        own = {name: value for name, value in variables.items() if name not in given and usual.get(name) != value}
        return recall_env(own, self.run.name, flag)


def _is_upstream_text_model(model: str) -> bool:
    return model in UPSTREAM_NAMES or is_class_name(model)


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
