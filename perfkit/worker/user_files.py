"""Which workloads a user's file has. Only importing it shows those that it makes in a loop."""

from __future__ import annotations

import functools
import inspect
import sys
from typing import Any

from . import Refusal
from .workloads import import_object


def factories(file: str) -> list[str]:
    """The names of its own public functions that need no argument but `batch_size`."""
    try:
        module = sys.modules[import_object(f"{file}:__name__")]
    except Exception as error:
        raise Refusal("not_installed", f"{file} does not import ({type(error).__name__}: {error}). Mend it.") from error
    public = {name: value for name, value in vars(module).items() if not name.startswith("_")}
    return [name for name, value in public.items() if _is_own(value, module) and _needs_nothing(value)]


def _is_own(value: Any, module: Any) -> bool:
    if isinstance(value, functools.partial):
        return True
    return inspect.isfunction(value) and value.__module__ == module.__name__


def _needs_nothing(function: Any) -> bool:
    signature = inspect.signature(function)
    try:
        signature.bind(**dict.fromkeys({"batch_size"} & signature.parameters.keys()))
    except TypeError:
        return False
    return True
