"""Compare what the two sides of a pair return. One side saves its results, and the other reads them."""

from __future__ import annotations

import math
from typing import Any

import torch

from .tensors import tensors

TOLERANCE, TRAINING_TOLERANCE, HALF_TOLERANCE = 1e-3, 1e-2, 5e-2  # of the root mean square of an output
NEGLIGIBLE = 1e-6  # an output this small, such as a gradient that should be 0, is all rounding


def snapshot(outputs: Any) -> list[torch.Tensor]:
    is_array = type(outputs).__module__ == "numpy" and outputs.dtype.kind in "biufc"
    found = [torch.as_tensor(outputs)] if isinstance(outputs, (int, float)) or is_array else tensors(outputs)
    return [(tensor.to_dense() if tensor.is_sparse else tensor).detach().to("cpu", copy=True) for tensor in found]


def digest(given: list[torch.Tensor]) -> list[float]:
    """A number for each input and weight, whatever their order and names."""
    dense = (one.detach() for one in given if one.layout == torch.strided and not (one.is_quantized or one.is_meta))
    return sorted(float(_as_double(one).nan_to_num().square().sum()) for one in dense)


def difference(own: dict[str, Any], other: dict[str, Any], case: dict[str, Any]) -> str:
    """A sentence on how the target's results differ from the baseline's; empty if they agree."""
    problem = _problem(own["results"], other["results"], case)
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
