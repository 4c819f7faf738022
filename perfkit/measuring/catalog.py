"""Resolve the name of a workload: a suite, `suite/model`, a glob of those, or `file.py:function`."""

from __future__ import annotations

import fnmatch
import glob
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from perfkit.errors import PerfkitError, suggest
from perfkit.locations import locate, where_it_looked
from perfkit.units import listed

SUITES = ("micro", "torchvision", "timm_models", "huggingface", "torchbench")
MICRO = ["pointwise", "mlp", "conv", "attention"]  # known here, so that naming one starts no interpreter
PACKAGES = {"torchvision": "torchvision", "timm_models": "timm", "huggingface": "transformers"}  # of each suite
_SUITE_SYNONYMS = {"timm": "timm_models", "transformers": "huggingface"}
_MAKES_NAMES = re.compile(rb"import \*|\b(globals|locals|vars|setattr|exec)\(")

# (suite or file, TorchBench checkout) -> the names that it lists and the further ones that it accepts
Catalog = Callable[[str, str], dict[str, list[str]]]


class Workload(NamedTuple):
    suite: str
    model: str
    file: str = ""
    checkout: str = ""
    stmt: str = ""
    setup: str = ""
    reset: str = ""
    cycle: str = ""

    @property
    def is_code(self) -> bool:
        """Whether it was given as a statement, or as an object in Python."""
        return bool(self.stmt) or self.file.endswith(".pickle")

    @property
    def title(self) -> str:
        if self.is_code:
            return f"“{self.model}”" if self.stmt else self.model
        return f"{Path(self.file).name}:{self.model}" if self.file else f"{self.suite}/{self.model}"


def absolute(reference: str, folder: Path | None = None) -> str:
    """`file.py:name` with the file's full path, which must exist. Any other reference is returned as it is."""
    file, _, name = reference.rpartition(":")
    if not file.endswith(".py"):
        return reference
    path = (folder / Path(file).expanduser() if folder else locate(file)).resolve()
    if not path.is_file():
        looked = "" if folder else where_it_looked(file)
        raise PerfkitError(f"{file} does not exist.{looked} Check the path in {reference!r}.")
    if not (_is_written_in(path, name) or glob.has_magic(name) or _MAKES_NAMES.search(path.read_bytes())):
        defined = re.findall(r"^(?:def|class) (\w+)", path.read_text(errors="replace"), re.MULTILINE)
        raise PerfkitError(f"{file} has no {name!r}. It defines: {', '.join(defined) or 'nothing'}.")
    return f"{path}:{name}"


def _is_written_in(path: Path, name: str) -> bool:
    return name.isidentifier() and bool(re.search(rb"\b%s\b" % name.encode(), path.read_bytes()))


def _of_file(reference: str, catalog: Catalog) -> list[Workload]:
    """The file is imported only for a glob, or for a name that its text does not show."""
    file, _, pattern = absolute(reference).rpartition(":")
    path, functions = Path(file), [pattern]
    if glob.has_magic(pattern) or not (_is_written_in(path, pattern) or b"import *" in path.read_bytes()):
        known = catalog(file, "")["listed"]
        if not (functions := fnmatch.filter(known, pattern)):
            raise PerfkitError(f"{path.name} has no {pattern!r}. Its workloads are: {listed(known, 20) or 'none'}.")
    return [Workload(path.stem, function, file) for function in functions]


def resolve(name: str | Workload, checkout: str, catalog: Catalog) -> list[Workload]:
    if isinstance(name, Workload):
        return [name]
    if re.search(r"\w\(.*\)$", name):
        raise PerfkitError(
            f"{name!r} is a call, and a workload is a name. Time a call with --stmt and --setup, or name a function "
            "that returns (model, inputs), as in bench.py:build."
        )
    if ".py:" in name:
        return _of_file(name, catalog)
    if name.endswith(".py"):
        raise PerfkitError(f"Name the function that builds the model, as in {name}:build.")
    suite, slash, model = name.partition("/")
    suite = _SUITE_SYNONYMS.get(suite, suite)
    suites = fnmatch.filter(SUITES, suite)
    if not suites and slash:
        raise PerfkitError(f"There is no suite called {suite!r}. The suites are {', '.join(SUITES)}.")
    if not suites:  # a bare model name: the first suite that has it
        model = name
        if checkout:
            suites = list(reversed(SUITES))  # TorchBench first
        else:
            suites = [candidate for candidate in SUITES if candidate != "torchbench"]
    found: list[Workload] = []
    known: list[str] = []
    for candidate in suites:
        try:
            names = _names(candidate, checkout, catalog)
        except PerfkitError:
            if len(suites) == 1:
                raise
            continue
        known += [f"{candidate}/{item}" for item in names["listed"]]
        matches = [model] if model in names["accepted"] else fnmatch.filter(names["listed"], model or "*")
        source = str(Path(checkout).expanduser().resolve()) if candidate == "torchbench" else ""
        found += [Workload(candidate, match, checkout=source) for match in matches]
        if found and model == name:
            break
    if not found:
        hint = (
            suggest(name, [*known, *SUITES]) or " `perfkit workloads` lists them; TorchBench's need --torchbench DIR."
        )
        raise PerfkitError(f"No workload matches {name!r}.{hint}")
    return found


def _names(suite: str, checkout: str, catalog: Catalog) -> dict[str, list[str]]:
    if suite == "micro":
        return {"listed": MICRO, "accepted": []}
    if suite == "torchbench" and not (checkout and Path(checkout, "torchbenchmark").expanduser().is_dir()):
        problem = f"{checkout} has no torchbenchmark folder" if checkout else "TorchBench models need a checkout"
        raise PerfkitError(
            f"{problem}. Clone https://github.com/pytorch/benchmark, and name it with --torchbench DIR "
            "or PERFKIT_TORCHBENCH."
        )
    return catalog(suite, str(Path(checkout).expanduser()))
