"""What is particular to CUDA: its settings, its memory, its compile pool and its errors."""

from __future__ import annotations

import contextlib
import importlib
import re
import sys
from collections.abc import Iterator
from typing import Any

import torch

# After one of these, every CUDA call of the process fails.
_STICKY = re.compile(r"illegal memory access|device-side assert|launch failure|misaligned address|illegal instruction")


def select(case: dict[str, Any]) -> None:
    """Choose the GPU. The built-in suites use TF32, as benchmarks/dynamo does; a user's own code keeps its settings."""
    if case["gpu"] is not None:
        torch.cuda.set_device(case["gpu"])
    if not (case["file"] or case["stmt"]):
        torch.backends.cuda.matmul.allow_tf32 = True


@contextlib.contextmanager
def deterministic() -> Iterator[None]:
    """As benchmarks/dynamo checks accuracy: with no TF32, and no kernel that differs from call to call."""
    was_deterministic = torch.are_deterministic_algorithms_enabled()
    with contextlib.ExitStack() as undo:
        with contextlib.suppress(
            RuntimeError
        ):  # code that has set `fp32_precision` forbids these, and keeps its choice
            undo.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
            torch.set_float32_matmul_precision("highest")
        for name in ("allow_tf32", "benchmark"):
            with contextlib.suppress(RuntimeError):
                undo.callback(setattr, torch.backends.cudnn, name, getattr(torch.backends.cudnn, name))
                setattr(torch.backends.cudnn, name, False)
        undo.callback(torch.use_deterministic_algorithms, was_deterministic)
        torch.use_deterministic_algorithms(True, warn_only=True)
        yield


class PeakMemory:
    """The most that is allocated from now on, beyond what is held already."""

    def __init__(self) -> None:
        torch.cuda.synchronize()
        torch.cuda.reset_peak_memory_stats()
        self.before = torch.cuda.memory_allocated()

    def read(self) -> int:
        torch.cuda.synchronize()
        return int(torch.cuda.max_memory_allocated() - self.before)


def wait_for_compile_pool() -> None:
    """Triton's processes take seconds to start, and Inductor does not wait for them. A build may lack either call."""
    with contextlib.suppress(ImportError, AttributeError):
        compiler = importlib.import_module("torch._inductor.async_compile").AsyncCompile
        compiler.warm_pool()
        compiler.wait_pool_ready()


def cudagraph_skips() -> int:
    counters = getattr(sys.modules.get("torch._dynamo.utils"), "counters", None)
    return int(counters["inductor"]["cudagraph_skips"]) if counters else 0


def is_poisoned(error: BaseException) -> bool:
    if _STICKY.search(str(error)):
        return True
    try:
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
    except RuntimeError:
        return True
    return False
