"""What is measured beside time: peak memory, and accuracy against float64."""

from __future__ import annotations

import contextlib
import ctypes
import gc
import math
from pathlib import Path
from typing import Any, Callable

import torch

from .gpu import PeakMemory

MIN_COSINE = 0.99


def peak_bytes(step: Callable[[], Any], device: str) -> int | None:
    """The most memory that one call needs beyond what was held before it; None where the system cannot say."""
    gc.collect()
    if device == "cuda":
        peak = PeakMemory()
        step()
        return peak.read()
    # The kernel's high-water mark also sees what a backend allocates behind PyTorch's back.
    with contextlib.suppress(OSError, AttributeError):
        ctypes.CDLL(None).malloc_trim(0)
    try:
        Path("/proc/self/clear_refs").write_text("5")
    except OSError:
        return None
    before = _status_bytes("VmRSS")
    step()
    return max(0, _status_bytes("VmHWM") - before)


def _status_bytes(field: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return 1024 * next(int(line.split()[1]) for line in lines if line.startswith(field))


def tolerance(case: dict[str, Any]) -> float:
    """The tolerances of PyTorch's benchmarks/dynamo, by suite, mode and precision."""
    training = case["mode"] == "training"
    if case["suite"] in ("huggingface", "timm_models"):
        return 1e-2 if training else 1e-3
    if case["dtype"] != "float32" or (training and case["device"] == "cuda"):
        return 1e-3
    return 1e-4


def _rmse(reference: torch.Tensor, result: torch.Tensor) -> float:
    return float((reference.double() - result.double()).square().mean().sqrt())


def judge(results: list[Any], eager: list[Any], exact: list[Any] | None, tol: float) -> dict[str, Any]:
    """Compare a backend's tensors with eager's, by the rule of benchmarks/dynamo.

    `exact` holds the float64 results, or is None if the model does not run in float64. The answer has `problem`
    (empty for a pass) and `rmse`, the largest error of any tensor against float64.
    """
    if [tensor.shape for tensor in results] != [tensor.shape for tensor in eager]:
        return {"problem": "its outputs differ from eager's in number or shape", "rmse": None}
    if exact is not None and [tensor.shape for tensor in exact] != [tensor.shape for tensor in eager]:
        exact = None
    problem = ""
    errors = []
    for index, (result, expected) in enumerate(zip(results, eager)):
        if not result.numel():
            continue
        if not expected.is_floating_point():
            if not torch.allclose(result.to(expected.dtype), expected, atol=tol, rtol=tol):
                problem = problem or f"output {index} differs from eager's"
            continue
        close = torch.allclose(result.double(), expected.double(), atol=tol, rtol=tol, equal_nan=True)
        if exact is None:
            cosine = float(torch.cosine_similarity(result.double().flatten(), expected.double().flatten(), dim=0))
            if not (close or cosine >= MIN_COSINE):
                problem = problem or f"output {index} has cosine similarity {cosine:.3f} with eager's"
            continue
        error = _rmse(exact[index], result)
        eager_error = _rmse(exact[index], expected)
        errors.append(error)
        lenient = (
            result.dtype in (torch.float16, torch.bfloat16)
            or result.numel() < 1000
            or (result.dim() == 4 and result.shape[-2:] == (1, 1))
            or tol >= 0.02
        )
        multiplier = 3 if lenient else 2
        if not (close or error <= multiplier * eager_error + tol / 10):
            problem = problem or f"output {index} has RMSE {error:.3g} against float64; eager has {eager_error:.3g}"
    return {"problem": problem, "rmse": max(filter(math.isfinite, errors), default=None)}
