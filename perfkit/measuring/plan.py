"""What to measure, and how much: the records that a measurement starts from."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import msgspec

from perfkit.case import AS_IS, EAGER, split_variant
from perfkit.comparison.thresholds import PAIRED
from perfkit.details import Recipe, Revision
from perfkit.errors import PerfkitError
from perfkit.measuring.optimizers import arguments
from perfkit.worker import dynamo_harness

TIMEOUT = 1800.0  # seconds for one case in one process
BUDGET = 120.0  # seconds for each case of a paired run
AB_COMPILES = 6  # cold compiles for each side of a paired run
BUILD_TIMEOUT = 4 * 3600.0

MANY = 20  # short cases; a run of more than this screens them first
# A grid's parameter of such a name says what its statement does already, so the worker is to add nothing.
LABELLING = {"mode": "inference", "dtype": "float32", "layout": "first"}

_NEEDS_COMPILER = re.compile(r"(aot_)?inductor[^:]*")


def needs_compiler(recipe: Recipe) -> bool:
    return any(_NEEDS_COMPILER.fullmatch(backend) for backend in recipe.backends.values())


def is_short(recipe: Recipe) -> bool:
    """Whether it can share a process with other cases: a suite file's statement, not compiled or autocast."""
    return (
        bool(recipe.grid)
        and list(recipe.backends) in ([EAGER], [AS_IS])
        and not for_worker(recipe, Side())["dtype"].endswith("16")
    )


def file_of(recipe: Recipe, side: Side) -> str:
    """The workload's file, as that side has it."""
    file = side.workload.get("file", recipe.file)
    return side.revision.files.get(file, file) if side.revision else file


def for_worker(recipe: Recipe, side: Side) -> dict[str, Any]:
    device, _, gpu = recipe.case.device.partition(":")
    optimizer, flags = split_variant(recipe.optimizer)
    return {
        **asdict(recipe),
        **recipe.case._asdict(),
        "device": device,
        "gpu": int(gpu) if gpu else None,
        **_as_its_harness_means(recipe),
        **{name: plain for name, plain in LABELLING.items() if name in recipe.grid},
        **side.workload,
        "revision": asdict(side.revision) if side.revision else None,
        "options": recipe.options | side.options,
        "optimizer": optimizer,
        "flags": arguments(flags or "default"),
    }


def _as_its_harness_means(recipe: Recipe) -> dict[str, Any]:
    """With `cast`, the model and its inputs are cast to `dtype`. Without it, a 16-bit `dtype` is autocast's."""
    case = recipe.case
    if recipe.harness != "dynamo":
        return {"cast": False}
    dtype, cast = dynamo_harness.precision(case.suite, case.model, case.device, case.dtype)
    layout = case.layout if case.suite == "timm_models" else "first"  # its other suites ignore --channels-last
    return {"dtype": dtype, "cast": cast, "layout": layout}


def title_of(recipe: Recipe) -> str:
    case = recipe.case
    usual = ("inference", "cpu", "float32", "static", "default", "first", "")
    words = []
    for name, value in case._asdict().items():
        if name in ("suite", "model") or value in usual:
            continue
        if name != "threads":
            words.append(value)
        elif value == "single":
            words.append("single thread")
        else:
            words.append(f"{value} threads")
    name = case.model if recipe.stmt else f"{case.suite}/{case.model}"
    return f"{name} ({', '.join(words)})"


@dataclass(frozen=True)
class Side:
    """One build or setting under test. A run has one side, an A/B run has two."""

    python: str = ""  # as the user gave it; empty for perfkit's own interpreter
    env: dict[str, str] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)
    index_url: str = ""
    unset: list[str] = field(default_factory=list)  # variables that it must not inherit
    expects: dict[str, str] = field(default_factory=dict)  # versions that it must have, to stand for an earlier run
    workload: dict[str, str] = field(default_factory=dict)  # what it builds in place of the recipe's
    revision: Revision | None = None


@dataclass(frozen=True)
class Plan:
    recipes: tuple[Recipe, ...]
    sides: tuple[Side, ...]  # the baseline first
    processes: int = 3  # for each case and side; an A/B run may stop sooner
    compiles: int = 1  # how many of those processes compile from a cold cache
    timeout: float = TIMEOUT  # seconds that one process may take
    cores: tuple[int, ...] = ()  # empty for every physical core
    budget: float = 0.0  # seconds for each case of an A/B run, compilation aside
    details: dict[str, Any] = field(default_factory=dict)  # stored with the run
    screens: bool = False  # its short cases share their processes, unless they seem slower

    def __post_init__(self) -> None:
        if self.compiles < 0:
            raise PerfkitError(f"--compiles must be 0 or more, not {self.compiles}.")
        if len(self.sides) == 2 and not self.budget > 0:
            raise PerfkitError(f"--budget must be above 0 seconds, not {self.budget}.")
        for name in ("processes", "timeout"):
            if not getattr(self, name) > 0:
                raise PerfkitError(f"--{name} must be above 0, not {getattr(self, name)}.")

    @property
    def threshold(self) -> float:
        """The smallest change in latency that a paired run is to settle."""
        return float(self.details.get("threshold", PAIRED))

    @property
    def compares_two_workloads(self) -> bool:
        """Whether each side runs other code. The same code under two titles is one workload."""
        if len(self.sides) != 2 or not all(side.workload for side in self.sides):
            return False
        baseline, target = (side.workload | {"title": ""} for side in self.sides)
        return baseline != target

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Plan:
        recipes = msgspec.convert(data["recipes"], tuple[Recipe, ...])
        sides = msgspec.convert(data["sides"], tuple[Side, ...])
        return cls(**{**data, "recipes": recipes, "sides": sides, "cores": tuple(data["cores"])})


def pairs(given: Mapping[str, Any] | Iterable[str] | str | None, flag: str) -> dict[str, Any]:
    """`NAME=VALUE` arguments as a dictionary."""
    if given is None or isinstance(given, Mapping):
        return dict(given or {})
    found = {}
    for item in [given] if isinstance(given, str) else given:
        name, equals, value = item.partition("=")
        if not (equals and name.strip()):
            raise PerfkitError(f"{flag} takes NAME=VALUE, not {item!r}.")
        found[name.strip()] = value
    return found


def inductor_options(given: Mapping[str, Any] | Iterable[str] | str | None, flag: str = "--option") -> dict[str, Any]:
    """As `pairs`, with text such as `1`, `True` or `None` read as the value that it spells."""
    options = pairs(given, flag)
    if not isinstance(given, Mapping):
        for name, text in options.items():
            spelled = {"true": "true", "false": "false", "none": "null"}.get(text.lower(), text)
            try:
                options[name] = json.loads(spelled)
            except ValueError:
                continue
    return options


def spell_options(options: Mapping[str, Any]) -> list[str]:
    """The `NAME=VALUE` arguments that `inductor_options` reads back."""
    return [f"{name}={value if isinstance(value, str) else json.dumps(value)}" for name, value in options.items()]
