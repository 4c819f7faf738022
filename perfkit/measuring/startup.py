"""Get workers ready, and refuse before any work starts if a side cannot do what the plan asks."""

from __future__ import annotations

import contextlib
import hashlib
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from perfkit.errors import PerfkitError, suggest
from perfkit.measuring.cache import cache_folder
from perfkit.measuring.catalog import Catalog
from perfkit.measuring.cores import require_granted
from perfkit.measuring.hidden_values import recorded_env
from perfkit.measuring.plan import Plan, Side, file_of, needs_compiler, spell_options
from perfkit.measuring.workers import Failure, Worker
from perfkit.privacy import RECORDED
from perfkit.worker import REMOTE_CACHES

UNPIN_EVERY = 0.05  # seconds
_PACKAGES = {"torchvision": "torchvision", "timm_models": "timm", "huggingface": "transformers.modeling_utils"}


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="perfkit-", ignore_cleanup_errors=True) as folder:
        yield Path(folder)


@contextlib.contextmanager
def _refusing(worker: Worker) -> Iterator[None]:
    try:
        yield
    except Failure as failure:
        if failure.status == "not_installed":
            raise PerfkitError(failure.reason) from None
        raise PerfkitError(
            f"{worker.executable} cannot run PyTorch: {failure.reason}. "
            "Install torch there, or name another interpreter with --python."
        ) from None


@contextlib.contextmanager
def catalog_of(side: Side) -> Iterator[Catalog]:
    """Lists a suite's models by asking the side's interpreter, which is started only if it is asked."""
    with contextlib.ExitStack() as stack:
        started: list[Worker] = []

        def catalog(suite: str, checkout: str) -> dict[str, list[str]]:
            if not started:
                started.append(stack.enter_context(Worker(side, stack.enter_context(scratch_folder()))))
                started[0].begin()
            with _refusing(started[0]):
                return dict(started[0].call("catalog", suite=suite, checkout=checkout))

        yield catalog


def has_torch(side: Side) -> bool:
    """Whether a checkout on the side's path holds a torch of its own."""
    return any(Path(folder, "torch").is_dir() for folder in side.env.get("PYTHONPATH", "").split(os.pathsep) if folder)


def _uses_gpu(plan: Plan) -> bool:
    return any(recipe.case.device.startswith("cuda") for recipe in plan.recipes)


@contextlib.contextmanager
def fresh_workers(plan: Plan, scratch: Path) -> Iterator[list[Worker]]:
    """A new interpreter for each side, with the plan's packages imported."""
    with contextlib.ExitStack() as stack:
        workers = [stack.enter_context(Worker(side, scratch, plan.cores, _uses_gpu(plan))) for side in plan.sides]
        _preload(plan, workers, toolchain=False)
        yield workers


def warm_toolchain(plan: Plan, workers: Sequence[Worker]) -> None:
    if any(needs_compiler(recipe) for recipe in plan.recipes):
        _preload(plan, workers, toolchain=True)


def _can_preload(plan: Plan) -> bool:
    """It is not safe to fork once CUDA or macOS's frameworks are loaded, so there each child imports for itself."""
    return sys.platform == "linux" and not _uses_gpu(plan)


def _preload(plan: Plan, workers: Sequence[Worker], toolchain: bool) -> None:
    if not _can_preload(plan):
        return
    suites = {recipe.case.suite for recipe in plan.recipes if not recipe.file}
    modules = sorted(_PACKAGES[suite] for suite in suites if suite in _PACKAGES)
    modules.append("numpy.random")  # which every case seeds
    if any(recipe.case.mode == "training" for recipe in plan.recipes):
        modules.append("torch.fx.experimental.symbolic_shapes")  # which the first backward pass imports
    toolchain_cache = str(cache_folder() / "toolchain") if toolchain else None
    for worker in workers:
        worker.send("preload", modules=modules, toolchain_cache=toolchain_cache)
    while not all(worker.has_replied(within=UNPIN_EVERY) for worker in workers):
        for worker in workers:
            worker.unpin()
    for worker in workers:
        with _refusing(worker):
            worker.receive()


def describe(plan: Plan, worker: Worker) -> dict[str, Any]:
    """The side's software, commits, machine and settings."""
    side = worker.side
    if not plan.cores and any(recipe.case.threads == "multiple" for recipe in plan.recipes):
        require_granted()
    gpus = sorted({recipe.case.device for recipe in plan.recipes if recipe.case.device.startswith("cuda")})
    options = {name: value for recipe in plan.recipes for name, value in recipe.options.items()} | side.options
    if side.revision and not Path(side.revision.checkout).is_dir():
        raise PerfkitError(f"The checkout of {side.revision.title} is gone from the cache. Run `perfkit ab` again.")
    with _refusing(worker):
        worker.begin()
        found = dict(worker.call("describe", gpus=gpus, variables=RECORDED))
        known = worker.call("option_names") if options else []
        files = {file_of(recipe, side): side.workload.get("model", recipe.case.model) for recipe in plan.recipes}
        for file, name in files.items():
            if file.endswith(".pickle"):
                worker.call("unpickle", file=file, name=name)
        worker.end()
    torch = f"torch {found['software']['torch']} in {worker.executable}"
    if _uses_gpu(plan) and "gpu" not in found["machine"]:
        raise PerfkitError(
            f"The device {gpus[-1]} needs a GPU, and {torch} sees {'no such one' if ':' in gpus[-1] else 'none'}. "
            "Check nvidia-smi, or use --device cpu."
        )
    if "compiler" not in found["software"] and any(needs_compiler(recipe) for recipe in plan.recipes):
        raise PerfkitError(
            f"Inductor needs a C++ compiler, and {worker.env.get('CXX', 'g++')} was not found. Install one "
            "(`apt install g++`, or `conda install cxx-compiler`), name it in CXX, or use --backends eager."
        )
    for name in options:
        if name not in known:
            raise PerfkitError(f"{torch} has no compiler option {name!r}.{suggest(name, known)}")
    for path in sorted(Path(file) for file in files if file.endswith(".py")):
        found["software"][path.name] = "sha256:" + hashlib.sha256(path.read_bytes()).hexdigest()[:10]
    for recipe in plan.recipes if not side.workload else ():
        if (recipe.stmt and not recipe.grid) or recipe.file.endswith(".pickle"):
            code = repr([recipe.stmt, recipe.setup, recipe.reset, recipe.cycle, Path(recipe.file).name])
            found["software"][f"the code of {recipe.case.model}"] = (
                "sha256:" + hashlib.sha256(code.encode()).hexdigest()[:10]
            )
    found["machine"]["cores"] = str(len(worker.cores))
    settings = _settings(plan, worker, found["settings"], options)
    return found | {"settings": settings, "details": {"executable": worker.executable}}


def _settings(plan: Plan, worker: Worker, reported: dict[str, str], options: dict[str, Any]) -> dict[str, str]:
    """What the worker reported and the side was given, with those of `options` that every case has."""
    side = worker.side
    settings = reported | recorded_env({name: reported[name] for name in RECORDED if name in reported} | side.env)
    if side.revision:  # that each has a checkout of its own is no difference in settings
        del settings["PYTHONPATH"]
    if "TORCHINDUCTOR_COMPILE_THREADS" in worker.defaults:
        settings["compile_threads"] = settings.pop("TORCHINDUCTOR_COMPILE_THREADS")
    settings["remote_caches"] = "on" if any(worker.env.get(name) == "1" for name in REMOTE_CACHES) else "off"
    of_cases = [recipe.options | side.options for recipe in plan.recipes]
    shared = {}
    for name, value in options.items():
        if all(own.get(name) == value for own in of_cases):
            shared[name] = value
    settings |= dict(option.split("=", 1) for option in spell_options(shared))
    if any(recipe.case.device != "cpu" and not (recipe.file or recipe.stmt) for recipe in plan.recipes):
        settings["tf32"] = "on in the built-in suites"
    if not settings.get("freezing"):
        settings["freezing"] = _freezing(plan)
    return settings


def _freezing(plan: Plan) -> str:
    frozen = {recipe.freezing for recipe in plan.recipes if recipe.case.mode == "inference"}
    if len(frozen) > 1:
        return "some cases"
    return "on" if any(frozen) else "off"
