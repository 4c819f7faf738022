"""Recover from a stored run what it takes to measure its cases again: their recipes, and the side."""

from __future__ import annotations

import re
import subprocess
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from perfkit.case import DYNAMO_HARNESS, EAGER, Case
from perfkit.comparison.build_names import nightly_date
from perfkit.details import Recipe, RecordedSide
from perfkit.errors import PerfkitError
from perfkit.measuring import cores
from perfkit.measuring.catalog import MICRO, PACKAGES, SUITES, Catalog
from perfkit.measuring.hidden_values import recall_env
from perfkit.measuring.interpreters import is_requirement
from perfkit.measuring.matrix import AXES, SYNONYMS, as_intel_means, expand
from perfkit.measuring.nightlies import PREFIX, pytorch_index
from perfkit.measuring.plan import Side
from perfkit.privacy import RECORDED, is_hidden
from perfkit.records import Run
from perfkit.worker import ci_settings, dynamo_harness
from perfkit.worker.text_models import REMOVED, SHORT_NAMES, UPSTREAM_NAMES, is_class_name

_BUILT_IN_BACKEND = re.compile(
    r"eager|jit|aot_eager|cudagraphs|(inductor_)?aot_inductor|inductor([-_](max|reduce)[-_][a-z_-]+)?"
)
_PLAIN_VARIANT = re.compile(rf"({DYNAMO_HARNESS}(, )?)?(row \d+|batch=\d+|on \w+)?")  # which changes no setting
_PUBLIC_VERSION = re.compile(r"\d+\.\d+\.\d+(?P<nightly>\.dev\d{8})?(\+(?P<platform>cpu|cu\d+))?")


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
        return self._unknown_setup(case)

    def _unknown_setup(self, case: Case) -> str:
        for name in ("device", "dtype"):
            value = getattr(case, name)
            if value and SYNONYMS.get(value, value.partition(":")[0]) not in AXES[name]:
                return f"it cannot measure on {value}"
        if case.mode != "optimizer" and not re.fullmatch(_PLAIN_VARIANT, case.variant):
            return f"it does not know how {case.variant} was set up"
        is_text_model = self.is_harness(case) and self._suite(case) == "huggingface"
        if is_text_model and case.model not in dynamo_harness.names_in("huggingface"):
            return "it does not know that model's sequence length in the dynamo harness"
        return ""

    def caveat(self, case: Case, backends: Iterable[str]) -> str:
        """Why what perfkit measures for the case may not be the work that its source measured. Empty if it is."""
        if case in self.recipes:
            return ""
        for backend in backends:
            if lack := self.lack(case, backend):
                return f"What perfkit measures under that name may be other work: {lack}."
        is_other_harness = self.run.kind in ("torchbench", "blade") and not self.measurement
        if is_other_harness and (case.mode == "training" or case.dtype in ("bfloat16", "float16")):
            return "That benchmark trains, and uses 16-bit types, in other ways than perfkit does."
        if not self.is_harness(case):
            return ""
        if "own_setup" in dynamo_harness.setup_of(self._suite(case), case.model).quirks:
            return f"The dynamo harness sets {case.model} up in a way that perfkit does not."
        if not case.dtype:
            return "The report does not state its precision, so float32 was assumed."
        if not (case.mode or _is_intels(case)):  # Intel's reports name the mode only for training
            return "The report does not state its mode, so inference was assumed."
        return ""

    def is_harness(self, case: Case) -> bool:
        """Whether PyTorch's benchmarks/dynamo measured it. The dashboard's many backends make its runs `mixed`."""
        if self.measurement or self.run.kind not in ("inductor", "mixed") or case.mode == "optimizer":
            return False
        if case.suite:
            return dynamo_harness.has_suite_of(case.suite, case.model)
        return case.model not in MICRO

    def _suite(self, case: Case) -> str:
        """Early reports name no suite. The harness's models are known by their names, and `run` looks for others."""
        if case.suite:
            return case.suite
        if _is_upstream_text_model(case.model):
            return "huggingface"
        return dynamo_harness.suite_of(case.model) if self.is_harness(case) else ""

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
                settings = {name: value for name, value in settings.items() if name not in recipe.grid}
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
            settings["harness"] = "dynamo" if recipe.harness == "dynamo" else ""
        else:
            intel = self.run.kind == "inductor" and _is_intels(case)
            settings["freezing"] = "on" if intel and case.mode != "training" else ""  # Intel's script freezes inference
            settings["batch_size"] = batch_size if batch_size.isdecimal() else None
            if self.is_harness(case):
                settings["harness"] = "dynamo"
                if intel and case.threads == "single" and not settings["batch_size"]:
                    settings["batch_size"] = "1"
            settings["optimizers"] = case.variant if case.mode == "optimizer" else ""
            names = [name if self._meant(case, name) == name else f"{name}={self._meant(case, name)}" for name in names]
        if names != [EAGER, "inductor"]:
            settings["backends"] = ",".join(names)
        return workload, {name: value for name, value in settings.items() if value}

    def _meant(self, case: Case, backend: str) -> str:
        """The dynamo harness's plain `inductor` has CUDA graphs."""
        if _is_intels(case):
            return as_intel_means(backend)
        has_graphs = self.is_harness(case) and case.device.startswith("cuda")
        return "inductor_with_cudagraphs" if has_graphs and backend == "inductor" else backend

    def recipe(
        self, case: Case, backends: list[str], batch_size: str, torchbench: str | None, catalog: Catalog
    ) -> Recipe:
        if recipe := self.recipes.get(case):
            wanted = {name: spec for name, spec in recipe.backends.items() if name in (EAGER, *backends)}
            return replace(recipe, backends=wanted)
        workload, settings = self.request(case, backends, batch_size)
        if ".py:" in workload or workload.endswith(".toml") or any(":" in name for name in [*backends, case.variant]):
            raise PerfkitError(f"{self.run.name} names the code {workload!r}, and results files are never executed.")
        if self.is_harness(case) and (unknown := self._unknown_setup(case)):
            raise PerfkitError(f"perfkit cannot measure {case.model} as {self.run.name} did: {unknown}.")
        settings["backends"] = [f"{name}={self._meant(case, name)}" for name in _with_eager(backends)]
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
        cases = list(cases)
        variables = self._variables(env, flag.replace("python", "env")) | env
        recorded = self.measurement.side if self.measurement else RecordedSide()
        side = Side(python or "", variables, self.options(cases), index_url)
        side = replace(side, workload=recorded.workload, revision=recorded.revision)
        if python:
            return side
        needed = [package for case in cases for package in self.packages(case)]
        python, index = self._recorded_requirement() or self.requirement(cases, needed)
        if self.measurement:
            side = replace(side, unset=[name for name in RECORDED if name not in variables])
            executable = self.measurement.executable
            if Path(executable).exists() and not (python and _has_other_torch(executable, self.run)):
                expects = self.run.software | {"torch commit": self.run.commits.get("torch", "")}
                return replace(side, python=self.measurement.executable, expects=expects)
        if not python:
            why = f"The interpreter of {self.run.name} is gone"
            if not self.measurement:
                why = f"{self.run.name} was not measured by perfkit"
            raise PerfkitError(f"{why}, and its build is unknown. Name it with {flag}.")
        own_code = {name: digest for name, digest in self.run.software.items() if digest.startswith("sha256:")}
        expects = own_code | {"torch commit": self.run.commits.get("torch", "")} if self.measurement else {}
        return replace(side, python=python, index_url=index_url or index, expects=expects)

    def _recorded_requirement(self) -> tuple[str, str] | None:
        """What the run was installed from, held to the torch that it got then."""
        recorded = self.measurement.side if self.measurement else RecordedSide()
        python, index_url = recorded.python, recorded.index_url
        if is_hidden(python) or is_hidden(index_url) or not (python and is_requirement(python)):
            return None
        pin = f"torch=={self.run.software['torch'].partition('+')[0]}"  # PyPI's wheels do not carry their +cu130
        return (python if python.startswith(PREFIX) or pin in python.split() else f"{python} {pin}"), index_url

    def requirement(self, cases: Iterable[Case], needed: list[str]) -> tuple[str, str]:
        """The public build that the run's version or date names, with the `needed` packages, and its index.

        Both are empty if there is none.
        """
        version = self.run.software.get("torch", "")
        build = _PUBLIC_VERSION.fullmatch(version)
        platform = build["platform"] or "" if build else ""
        packages = [package for package in dict.fromkeys(needed) if package != "torchbench"]
        if build and not build["nightly"]:
            if platform and set(packages) - {"torchvision"}:  # PyTorch's own index lacks the others
                return " ".join([f"torch=={version.partition('+')[0]}", *packages]), ""
            return " ".join([f"torch=={version}", *packages]), f"{pytorch_index()}/{platform}" if platform else ""
        day = nightly_date(self.run) if build or not version else ""
        if not day or (not platform and any(case.device.startswith("cuda") for case in cases)):
            return "", ""
        return " ".join([f"{PREFIX}{day}" + (f"+{platform}" if platform not in ("", "cpu") else ""), *packages]), ""

    def _variables(self, given: Iterable[str], flag: str) -> dict[str, str]:
        """The run's environment variables, without those `given` again and those that perfkit sets."""
        if self.measurement is None:
            return {}
        usual = cores.steady_environment(self.measurement.cores or cores.physical(), {})
        variables = {name: value for name, value in self.run.settings.items() if name.isupper()}
        if variables.get("OMP_PROC_BIND") == usual.get("OMP_PROC_BIND"):
            variables.pop("OMP_PLACES", None)  # perfkit pins threads to whichever cores it is given
        variables |= self.measurement.side.env
        own = {name: value for name, value in variables.items() if name not in given and usual.get(name) != value}
        return recall_env(own, self.run.name, flag)


def side_of(run: Run) -> RecordedSide:
    measurement = run.details.measurement
    return measurement.side if measurement else RecordedSide()


def batch_sizes(rows: pd.DataFrame) -> pd.Series:
    """The size at which to measure each row of a comparison again: the target's, unless a failure lost it."""
    return rows.new_batch_size.mask(rows.new_batch_size == "", rows.old_batch_size)


def _has_other_torch(executable: str, run: Run) -> bool:
    """As on a CI runner, whose one interpreter gets whichever torch is required that night."""
    command = [executable, "-I", "-c", "import importlib.metadata as found; print(found.version('torch'))"]
    version = subprocess.run(command, capture_output=True, text=True).stdout.strip()
    return bool(version) and version.partition("+")[0] != run.software["torch"].partition("+")[0]


def _is_upstream_text_model(model: str) -> bool:
    return model in UPSTREAM_NAMES or is_class_name(model)


def _is_intels(case: Case) -> bool:
    """Only Intel's scripts state the threads."""
    return bool(case.threads) and case.device == "cpu"


def _axis_settings(case: Case) -> dict[str, Any]:
    """The case's dtype, layout and so on, where they are not the default."""
    settings = {}
    for name, choices in AXES.items():
        stored = getattr(case, name, "")
        value = SYNONYMS.get(stored, stored)
        if value.partition(":")[0] in choices[1:]:
            settings[name] = stored if stored.startswith("amp") else value  # amp is not a cast to its type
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
