"""A notebook's parameters, which papermill does not check."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from perfkit.errors import PerfkitError, suggest


def assigned(source: str) -> list[str]:
    """The names that a cell sets."""
    nodes = ast.walk(ast.parse(source))
    return [node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]


def refuse_unknown(cells: Sequence[str]) -> None:
    """`cells` are those run so far. papermill only warns of a mistyped name, and would report on the wrong runs."""
    for declaring, injected in zip(cells, cells[1:], strict=False):
        if injected.startswith("# Parameters\n"):
            known = assigned(declaring)
            for name in assigned(injected):
                if name not in known:
                    hint = suggest(name, known) or f" It has {', '.join(known)}."
                    raise PerfkitError(f"This notebook has no parameter {name!r}.{hint}")
