"""Turn a model into its compiled form, for each kind of backend."""

from __future__ import annotations

import contextlib
import importlib
import os
import sys
from pathlib import Path
from typing import Any

import torch

from . import AS_IS, COMPILE_ARGUMENTS, DYNAMO, Refusal, capabilities, ci_settings
from .tensors import tensors
from .workloads import Built, import_object


def is_inductor(backend: str) -> bool:
    return backend.startswith(("inductor", "aot_inductor")) and ":" not in backend


def uses_dynamo(backend: str) -> bool:
    return backend not in ("eager", AS_IS, "jit", "aot_inductor") and not backend.startswith("jit+")


def configure(case: dict[str, Any]) -> None:
    """Set Dynamo's and Inductor's options for the whole process: Dynamo reads some of Inductor's too."""
    options = {name: value for name, value in case["options"].items() if name not in COMPILE_ARGUMENTS}
    if case["wrapper"] == "cpp":
        options["cpp_wrapper"] = True
        if case.get("inspecting"):  # there is no Python call for the profiler to see
            options["cpp.enable_kernel_profile"] = True
    if case["freezing"] and case["mode"] == "inference":
        options["freezing"] = True
    for name, value in options.items():
        module = "torch._dynamo.config" if name.startswith(DYNAMO) else "torch._inductor.config"
        try:
            setattr(importlib.import_module(module), name.removeprefix(DYNAMO), value)
        except (AttributeError, ImportError) as error:
            raise capabilities.Unsupported(f"this build of PyTorch has no option {name}") from error


def while_tracing(backend: str, case: dict[str, Any]) -> Any:
    """A context for the first call. Dynamo reads `freezing` before a backend's own options take effect."""
    if "freezing" in (ci_settings(backend) or {}) and case["mode"] == "inference":
        return importlib.import_module("torch._inductor.config").patch(freezing=True)
    return contextlib.nullcontext()


def use_cache(folder: str) -> None:
    """Point every compile cache at `folder`, and forget what is cached in memory."""
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = folder
    os.environ["TRITON_CACHE_DIR"] = str(Path(folder, "triton"))
    Path(folder).mkdir(parents=True, exist_ok=True)
    clear_caches = capabilities.cache_clearer()
    if clear_caches:
        clear_caches()


def primer() -> Built:
    """A model whose odd sizes keep its kernels apart from those of any workload."""
    return Built(torch.nn.Sequential(torch.nn.Linear(7, 13), torch.nn.Softsign()), [((torch.ones(3, 7),), {})])


def warm_toolchain(folder: str) -> None:
    """Compile once without starting a thread, which would not survive the fork."""
    if not capabilities.has("torch.compile"):
        return
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    config = importlib.import_module("torch._inductor.config")
    use_cache(folder)
    toy = primer()
    with contextlib.suppress(Exception), config.patch(compile_threads=1), torch.no_grad():
        torch.compile(toy.model)(*toy.inputs[0][0])  # a broken compiler is reported by each case that needs it
    torch._dynamo.reset()
    torch.set_num_threads(threads)


def compile_model(backend: str, model: Any, args: tuple[Any, ...], kwargs: dict[str, Any], case: dict[str, Any]) -> Any:
    """`backend` is a built-in name, a registered torch.compile backend, or `[jit+]module:function`."""
    if backend == "eager":
        return model
    if backend == "jit":
        return _script(model, args, kwargs, case)
    if backend.startswith("jit+"):
        return _user_backend(backend.removeprefix("jit+"))(
            _script(model, args, kwargs, case), [*args, *kwargs.values()]
        )
    if backend == "aot_inductor":
        return _ahead_of_time(model, args, kwargs, case)
    capabilities.require("this backend", "torch.compile")
    settings = ci_settings(backend)
    if (settings and settings.pop("dynamic", False)) or case["shape"] == "dynamic":
        capabilities.require("--shape dynamic", "torch._dynamo.maybe_mark_dynamic")
        for tensor in tensors((args, kwargs)):
            if tensor.dim():
                importlib.import_module("torch._dynamo").maybe_mark_dynamic(tensor, 0)
    arguments = {name: value for name, value in case["options"].items() if name in COMPILE_ARGUMENTS}
    if ":" in backend:
        return torch.compile(model, backend=_user_backend(backend), **arguments)
    if settings is not None:
        if case["mode"] != "inference":
            settings.pop("freezing", None)
        return torch.compile(model, options=settings, **arguments)
    if is_inductor(backend):
        mode = backend[len("inductor-") :].replace("_", "-")
        if mode:
            capabilities.require_mode(mode)
        return torch.compile(model, mode=mode or None, **arguments)
    return torch.compile(model, backend=_registered(backend), **arguments)


def _user_backend(reference: str) -> Any:
    try:
        return import_object(reference)
    except ModuleNotFoundError as error:
        raise Refusal("not_installed", f"the backend {reference} is not installed: {error}") from error


def _registered(name: str) -> str:
    capabilities.require("finding a backend by name", "torch.compiler.list_backends")

    def known() -> bool:
        return name in torch.compiler.list_backends(exclude_tags=())

    for module in (name, f"{name}.torch", f"torch_{name}"):  # some register themselves only when imported
        if not known():
            with contextlib.suppress(ImportError):
                importlib.import_module(module)
    if not known():
        raise Refusal("not_installed", f"torch.compile has no backend called {name}. Install the package that has it.")
    return name


def _script(model: Any, args: tuple[Any, ...], kwargs: dict[str, Any], case: dict[str, Any]) -> Any:
    if case["mode"] == "optimizer":
        raise Refusal("skipped", "TorchScript does not compile optimizers")
    capabilities.require("TorchScript", "torch.jit.script")
    jit: Any = torch.jit  # the build that is type-checked may lack these functions
    try:
        scripted = jit.script(model)
    except Exception as error:
        print(f"torch.jit.script failed, so the model is traced: {error}", file=sys.stderr)
        capabilities.require("a model that cannot be scripted", "torch.jit.trace")
        example = {"example_kwarg_inputs": kwargs} if kwargs else {"example_inputs": args}
        scripted = jit.trace(model, **example, strict=False, check_trace=False)
    if case["freezing"] and case["mode"] == "inference" and isinstance(scripted, jit.ScriptModule):
        capabilities.require("--freezing", "torch.jit.freeze")
        return jit.freeze(scripted)
    return scripted


def aot_package() -> Path:
    return Path(os.environ["TORCHINDUCTOR_CACHE_DIR"], "model.pt2")


def _ahead_of_time(model: Any, args: tuple[Any, ...], kwargs: dict[str, Any], case: dict[str, Any]) -> Any:
    if case["mode"] != "inference" or not isinstance(model, torch.nn.Module):
        raise Refusal("skipped", "AOTInductor compiles only the inference of a torch.nn.Module")
    capabilities.require(
        "AOTInductor",
        "torch.export.export",
        "torch._inductor.aoti_compile_and_package",
        "torch._inductor.aoti_load_package",
    )
    inductor = importlib.import_module("torch._inductor")
    package = aot_package()
    if not package.exists():
        shapes = None
        if case["shape"] == "dynamic":
            capabilities.require("--shape dynamic", "torch.export.ShapesCollection", "torch.export.Dim.AUTO")
            shapes = torch.export.ShapesCollection()
            for tensor in tensors((args, kwargs)):
                shapes[tensor] = {0: torch.export.Dim.AUTO} if tensor.dim() else {}
        program = torch.export.export(model, args, kwargs, dynamic_shapes=shapes)
        inductor.aoti_compile_and_package(program, package_path=str(package))
    return inductor.aoti_load_package(str(package))


def graph_counts() -> dict[str, int]:
    """Dynamo's running totals for this process; zeros before Dynamo is loaded."""
    counters = getattr(sys.modules.get("torch._dynamo.utils"), "counters", None)
    if counters is None:
        return dict.fromkeys(capabilities.GRAPH_COUNTS, 0)
    return {
        "graphs": counters["stats"]["unique_graphs"],
        "operators": counters["stats"]["calls_captured"],
        "graph_breaks": sum(counters["graph_break"].values()),
    }


def frames_compiled() -> int:
    """Not Dynamo's counters["frames"], which also counts each call of a frame that it was told to leave alone."""
    by_frame = getattr(sys.modules.get("torch._dynamo.convert_frame"), "FRAME_COMPILE_COUNTER", {})
    return sum(by_frame.values())
