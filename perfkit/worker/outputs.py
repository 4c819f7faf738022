"""Compare what the two sides of a pair return. One side saves its results, and the other reads them."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Mapping
from typing import Any

import torch

from .tensors import tensors

TOLERANCE, TRAINING_TOLERANCE, HALF_TOLERANCE = 1e-3, 1e-2, 5e-2  # of the root mean square of an output
NEGLIGIBLE = 1e-6  # an output this small, such as a gradient that should be 0, is all rounding


def snapshot(outputs: Any) -> list[torch.Tensor]:
    """A copy of each tensor, array and number in `outputs`. A dictionary's are in the order of its keys' names."""
    if isinstance(outputs, torch.Tensor):
        return [(outputs.to_dense() if outputs.is_sparse else outputs).detach().to("cpu", copy=True)]
    if isinstance(outputs, Mapping):
        outputs = [outputs[key] for key in sorted(outputs, key=str)]
    is_sequence = isinstance(outputs, (list, tuple))
    if is_sequence and not all(isinstance(item, (int, float)) for item in outputs):
        return [tensor for item in outputs for tensor in snapshot(item)]
    if is_sequence or isinstance(outputs, (int, float)) or type(outputs).__module__ == "numpy":
        with contextlib.suppress(Exception):  # a number that no tensor can hold, or an array of objects
            return [torch.tensor(outputs.copy() if hasattr(outputs, "copy") else outputs)]
    return [copy for tensor in tensors(outputs) for copy in snapshot(tensor)]


def digest(given: list[torch.Tensor]) -> list[float]:
    """A number for each input and weight, whatever their order and names."""
    numbers = []
    for tensor in given:
        with contextlib.suppress(Exception):  # a subclass or a layout that lacks these operators
            numbers.append(float(_as_double(tensor.detach()).nan_to_num().square().sum()))
    return sorted(numbers)


def is_among(outputs: Any, given: list[torch.Tensor]) -> bool:
    """Whether a call returned one of the tensors that it was given, as an in-place operator does."""
    identities = set(map(id, given))
    return any(id(tensor) in identities for tensor in tensors(outputs))


def difference(own: dict[str, Any], other: dict[str, Any], case: dict[str, Any]) -> str:
    """A sentence on how the target's results differ from the baseline's; empty if they agree.

    The second calls are compared, since they also show what the first left behind, such as an optimizer's step. But
    `x.add_(1)` and `x + 1` have the same input only in their first.
    """
    call = "results" if own["is_in_place"] == other["is_in_place"] else "first_results"
    problem = _problem(own[call], other[call], case)
    if not problem:
        return ""
    same_count = len(own["given"]) == len(other["given"])
    if not (same_count and all(math.isclose(a, b, rel_tol=1e-5) for a, b in zip(own["given"], other["given"]))):
        return f"the two sides return different results ({problem}), but their inputs or weights differ too"
    text = f"the two sides return different results from the same inputs and weights: {problem}"
    return f"{text}. It draws random numbers, which may be why" if own["is_random"] else text


def _problem(new: list[torch.Tensor], old: list[torch.Tensor], case: dict[str, Any]) -> str:
    if len(new) != len(old):
        return f"the target returns {len(new)} tensors, and the baseline {len(old)}"
    for index, (result, expected) in enumerate(zip(new, old)):
        if result.shape != expected.shape:
            return f"output {index} has the shape {list(result.shape)}, and had {list(expected.shape)}"
        ours, theirs = _as_double(result), _as_double(expected)
        finite = theirs.isfinite()
        if not torch.equal(ours.isfinite(), finite):
            return f"output {index} has NaN or infinity in other places"
        error, size = (float(one.square().mean().sqrt()) for one in ((ours - theirs)[finite], theirs[finite]))
        if error > _tolerance(result, expected, case) * size + NEGLIGIBLE:
            return f"output {index} is off by {error:.3g} (RMSE), where the baseline's values are about {size:.3g}"
    return ""


def _tolerance(result: torch.Tensor, expected: torch.Tensor, case: dict[str, Any]) -> float:
    if {result.dtype, expected.dtype} & {torch.float16, torch.bfloat16} or "16" in case["dtype"]:
        return HALF_TOLERANCE
    if not expected.is_floating_point() and not expected.is_complex():
        return 0.0
    return TRAINING_TOLERANCE if case["mode"] in ("training", "optimizer") else TOLERANCE


def _as_double(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.is_quantized:
        tensor = tensor.dequantize()
    return (torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor).double()
