"""TorchBench's matrix of optimizer configurations, named as its keys name them."""

from __future__ import annotations

import ast
from typing import Any

_COMMON = ("default", "maximize", "no_foreach", "differentiable", "foreach")
_NO_MAXIMIZE = ("default", "no_foreach", "differentiable", "foreach")
_ADAM = (
    "default",
    "amsgrad, maximize",
    "no_foreach",
    "differentiable",
    "foreach",
    "foreach, maximize, capturable",
    "foreach, maximize, capturable, amsgrad",
    "fused",
    "fused, amsgrad, maximize",
    "fused, capturable",
    "fused, capturable, amsgrad",
)
MATRIX = {
    "Adadelta": _COMMON,
    "Adagrad": _COMMON,
    "Adam": _ADAM,
    "AdamW": _ADAM,
    "Adamax": _COMMON,
    "ASGD": _COMMON,
    "SGD": (*_COMMON, "foreach, momentum=0.9, nesterov", "foreach, momentum=0.9", "fused", "fused, momentum=0.9"),
    "RAdam": _NO_MAXIMIZE,
    "Rprop": _COMMON,
    "RMSprop": _COMMON,
    "NAdam": _NO_MAXIMIZE,
    "SparseAdam": ("default",),
}


def arguments(flags: str) -> dict[str, Any]:
    """`no_foreach, momentum=0.9` as the optimizer's keyword arguments."""
    found: dict[str, Any] = {}
    for flag in flags.split(", "):
        name, equals, value = flag.partition("=")
        if equals:
            found[name] = ast.literal_eval(value)
        elif flag != "default":
            found[flag.removeprefix("no_")] = not flag.startswith("no_")
    return found
