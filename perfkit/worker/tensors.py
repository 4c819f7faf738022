"""Walk the nested containers that models take and return."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any, Callable

import torch
from torch.utils._pytree import tree_map_only


def tensors(value: Any) -> list[torch.Tensor]:
    """Every tensor in `value`, in order."""
    if isinstance(value, torch.Tensor):
        return [value]
    if isinstance(value, Mapping):
        value = list(value.values())
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = [getattr(value, field.name, None) for field in dataclasses.fields(value)]
    found = []
    if isinstance(value, (list, tuple)):
        for item in value:
            found += tensors(item)
    return found


def convert(value: Any, change: Callable[[torch.Tensor], torch.Tensor]) -> Any:
    """A copy of `value` with `change` applied to each tensor."""
    return tree_map_only(torch.Tensor, change, value)
