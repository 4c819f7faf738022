"""A statement and its set-up, in `timeit`'s form, as a function."""

from __future__ import annotations

import ast
import importlib
import itertools
import linecache
import sys
import types
from typing import Any

from . import Refusal

OUTPUT = "_perfkit_output"
_numbers = itertools.count()


def namespace_of(setup: str) -> dict[str, Any]:
    """That of a new module, in which `torch` is imported and the set-up has run."""
    module = types.ModuleType(f"perfkit_setup_{next(_numbers)}")
    sys.modules[module.__name__] = module  # where dataclasses, pickle and Dynamo look for it
    vars(module)["torch"] = importlib.import_module("torch")  # only now, so that perfkit can use `keep_output`
    exec(compile(setup, _file_of("setup", setup), "exec", dont_inherit=True), vars(module))
    return vars(module)


def as_function(statement: str, namespace: dict[str, Any], parameter: str = "", is_reset: bool = False) -> Any:
    """It assigns to the set-up's variables, and returns the value of its last line. A reset may make new variables."""
    body = ast.parse(statement).body
    names = (node for part in body for node in ast.walk(part) if isinstance(node, ast.Name))
    assigned = {node.id for node in names if isinstance(node.ctx, ast.Store)} - {parameter}
    shared = assigned if is_reset else assigned & namespace.keys()
    keep_output(body, OUTPUT)
    module: Any = ast.parse(f"def statement({parameter}): {OUTPUT} = None; return {OUTPUT}")
    module.body[0].body[1:1] = [ast.Global(sorted(shared)), *body] if shared else body
    defined: dict[str, Any] = {}
    code = compile(ast.fix_missing_locations(module), _file_of("statement", statement), "exec", dont_inherit=True)
    exec(code, namespace, defined)
    return defined["statement"]


def keep_output(block: list[ast.stmt], variable: str) -> None:
    """Give `variable` what the block's last line works out or assigns, within a `with`, a loop or an `if` too."""
    last = block[-1]
    if isinstance(last, ast.Expr):
        block[-1] = ast.copy_location(ast.Assign([ast.Name(variable, ast.Store())], last.value), last)
    elif isinstance(last, (ast.Assign, ast.AugAssign)):
        target = last.targets[0] if isinstance(last, ast.Assign) else last.target
        while isinstance(target, ast.Subscript):  # indexing again would be timed
            target = target.value
        block += ast.parse(f"{variable} = {ast.unparse(target)}").body
    elif isinstance(last, (ast.With, ast.For, ast.While, ast.If, ast.Try)):
        for inner in filter(None, (last.body, getattr(last, "orelse", None))):
            keep_output(inner, variable)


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
