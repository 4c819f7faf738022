"""A notebook's parameters, which papermill does not check."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from perfkit.errors import PerfkitError, suggest

NAMING = {"target", "runs"}  # a notebook's parameters cell sets one of these
_INJECTED = "# Parameters\n"  # how papermill's cell begins


def defaults(source: str) -> dict[str, Any]:
    """The names that a cell sets, each with its value if that is a literal, and else with None."""
    tree = ast.parse(source)
    names = (node for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
    found: dict[str, Any] = {node.id: None for node in names}
    for statement in tree.body:
        if isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Name):
            found[statement.targets[0].id] = _literal(ast.unparse(statement.value), None)
    return found


def without_calls(source: str, names: Collection[str]) -> str:
    """The cell with None for each call that sets one of `names`, such as `target = perfkit.explain(...)`.

    The report gives those parameters their values, so the call would measure for minutes, and to no end.
    """
    tree = ast.parse(source)
    calls = [
        statement
        for statement in tree.body
        if isinstance(statement, ast.Assign)
        and isinstance(statement.value, ast.Call)
        and ast.unparse(statement.targets[0]) in names
    ]
    for statement in calls:
        statement.value = ast.Constant(None)
    return ast.unparse(tree) if calls else source


def own_values(given: Mapping[str, Any] | Iterable[str] | str | None, declared: Mapping[str, Any]) -> dict[str, Any]:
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


def refuse_unknown(cells: Sequence[str]) -> None:
    """`cells` are those run so far. papermill only warns of a mistyped name, and would report on the wrong runs."""
    for declaring, injected in zip(cells, cells[1:], strict=False):
        if injected.startswith(_INJECTED):
            try:
                known, given = defaults(declaring), defaults(injected)
            except SyntaxError:  # so they are not papermill's cells
                continue
            if known.keys() & NAMING:
                require_known(given, known)


def _typed(text: str, default: Any) -> Any:
    """Text stays text where the default is text. With no default to go by, so does `2.10` or `2023_08_22`."""
    if isinstance(default, str):
        return text
    value = _literal(text, text)
    loses_spelling = isinstance(value, (int, float)) and str(value) != text
    return text if default is None and loses_spelling else value


def _literal(text: str, otherwise: Any) -> Any:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError):
        return otherwise
