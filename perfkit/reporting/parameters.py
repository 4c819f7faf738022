"""A notebook's parameters, which papermill does not check."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from perfkit.arguments import Assignments
from perfkit.errors import PerfkitError, suggest

NAMING = {"target", "runs"}  # a notebook's parameters cell sets one of these


def defaults(cell: ast.Module) -> dict[str, Any]:
    """The names that a cell sets, each with its value if that is a literal, and else with None."""
    found = {}
    for statement in cell.body:
        if isinstance(statement, ast.AnnAssign) and statement.value:
            found[ast.unparse(statement.target)] = _literal(statement.value, None)
        elif isinstance(statement, ast.Assign):
            found |= {ast.unparse(target): _literal(statement.value, None) for target in statement.targets}
    return found


def own_values(given: Assignments, declared: Mapping[str, Any]) -> dict[str, Any]:
    """A user's own parameters, from a dictionary or from NAME=VALUE texts."""
    if isinstance(given, Mapping):
        values = dict(given)
    else:
        values = {}
        for text in [given] if isinstance(given, str) else given or ():
            name, equals, value = text.partition("=")
            if not equals:
                raise PerfkitError(f"--parameter takes NAME=VALUE, not {text!r}.")
            values[name] = _typed(value, declared.get(name))
    require_known(values, declared)
    return values


def require_known(names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            hint = suggest(name, known, most=1) or f" Its cell tagged `parameters` sets {', '.join(known)}."
            raise PerfkitError(f"This notebook has no parameter {name!r}.{hint}")


def _typed(text: str, default: Any) -> Any:
    """Text stays text where the default is text. With no default to go by, so does `2.10` or `2023_08_22`."""
    if isinstance(default, str):
        return text
    value = _literal(text, text)
    loses_spelling = isinstance(value, (int, float)) and str(value) != text
    return text if default is None and loses_spelling else value


def _literal(code: str | ast.expr, otherwise: Any) -> Any:
    try:
        return ast.literal_eval(code)
    except (ValueError, SyntaxError, TypeError):
        return otherwise
