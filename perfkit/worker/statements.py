"""A statement and its set-up, in `timeit`'s form, as a function."""

from __future__ import annotations

import ast
import itertools
import linecache
import sys
import types
from typing import Any, Callable

import torch

from . import Refusal

_numbers = itertools.count()


def namespace_of(setup: str) -> dict[str, Any]:
    """That of a new module, in which `torch` is imported and the set-up has run."""
    module = types.ModuleType(f"perfkit_setup_{next(_numbers)}")
    sys.modules[module.__name__] = module  # where dataclasses, pickle and Dynamo look for it
    vars(module)["torch"] = torch
    exec(compile(setup, _file_of("setup", setup), "exec", dont_inherit=True), vars(module))
    return vars(module)


def as_function(statement: str, namespace: dict[str, Any], parameter: str = "") -> Callable[..., Any]:
    """It assigns to the set-up's variables, and returns the value of its last line, which is its output."""
    body = ast.parse(statement).body
    stored = (node for part in body for node in ast.walk(part) if isinstance(node, ast.Name))
    shared = {node.id for node in stored if isinstance(node.ctx, ast.Store)} & namespace.keys() - {parameter}
    last = body[-1]
    if isinstance(last, ast.Expr):
        body[-1] = ast.copy_location(ast.Return(last.value), last)
    elif isinstance(last, ast.Assign) and isinstance(last.targets[0], ast.Name):
        body.append(ast.copy_location(ast.Return(ast.Name(last.targets[0].id, ast.Load())), last))
    module: Any = ast.parse(f"def statement({parameter}): pass")
    module.body[0].body = [ast.Global(sorted(shared)), *body] if shared else body
    defined: dict[str, Any] = {}
    code = compile(ast.fix_missing_locations(module), _file_of("statement", statement), "exec", dont_inherit=True)
    exec(code, namespace, defined)
    return defined["statement"]


def values_of(name: str, namespace: dict[str, Any]) -> list[Any]:
    values = namespace.get(name)
    if not isinstance(values, (list, tuple)) or not values:
        raise Refusal("error", f"--cycle needs a list, and the set-up makes {name} a {type(values).__name__}")
    return list(values)


def _file_of(kind: str, source: str) -> str:
    """A name under which tracebacks and compilers find the source."""
    name = f"<{kind} {next(_numbers)}>"
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    return name
