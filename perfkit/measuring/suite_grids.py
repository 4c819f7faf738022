"""A suite file's statements: one case for each point of a grid of parameters."""

from __future__ import annotations

import fnmatch
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from string import Template
from typing import Any

from perfkit.details import Recipe
from perfkit.errors import PerfkitError
from perfkit.measuring import own_code
from perfkit.measuring.plan import LABELLING

KEYS = ("stmt", "setup", "name", "grid")  # of a group that has a statement
MOST_POINTS = 100_000

Grid = dict[str, dict[str, str]]  # a parameter -> the label of each value -> its code


def grid_of(tables: Sequence[Any], narrowed: Mapping[str, list[str]]) -> Grid:
    """From the file's grid and the group's. `narrowed` has the only labels that are wanted of some parameters."""
    grid = {}
    for table in tables:
        if not isinstance(table, Mapping):
            raise PerfkitError("`grid` must be a table, as in grid = { n = [64, 256] }.")
        for name, values in table.items():
            if not isinstance(values, Mapping):
                values = {str(value): value for value in (values if isinstance(values, list) else [values])}
            if not values:
                raise PerfkitError(f"The grid gives {name} no value. Give it some, or remove it.")
            grid[name] = {str(label): str(code) for label, code in values.items()}
    for name in narrowed.keys() & grid.keys():
        grid[name] = {label: code for label, code in grid[name].items() if label in narrowed[name]}
    return grid


def recipes_at_points(group: Mapping[str, Any], grid: Grid, bases: Sequence[Recipe], pattern: str) -> Iterator[Recipe]:
    """`bases` has a recipe for each configuration, still without code. `pattern` is a glob of the names to keep."""
    stmt, setup = (Template(own_code.as_lines(group.get(key))) for key in ("stmt", "setup"))
    title = Template(str(group.get("name", " ".join(stmt.template.split()))))
    points = list(itertools.islice(itertools.product(*grid.values()), MOST_POINTS + 1))
    if len(points) > MOST_POINTS:
        raise PerfkitError(f"The grid of {title.template} has over {MOST_POINTS:,} points. Give it fewer values.")
    for point, base in itertools.product(points, bases):
        labels = dict(zip(grid, point, strict=True))
        name = title.safe_substitute(labels)
        if not fnmatch.fnmatchcase(name, pattern):
            continue
        codes = {"device": base.case.device} | {
            parameter: grid[parameter][label] for parameter, label in labels.items()
        }
        code = own_code.Code(None, setup.safe_substitute(codes), None, None, None)
        workload = own_code.of_statement(stmt.safe_substitute(codes), code, f"The statement of {name}")
        others = [parameter for parameter in grid if parameter not in (*LABELLING, *title.get_identifiers())]
        variant = ", ".join(_in_words(parameter, labels[parameter], codes[parameter]) for parameter in others)
        dimensions = {parameter: labels[parameter] for parameter in LABELLING if parameter in labels}
        case = base.case._replace(model=name, variant=variant, **dimensions)
        yield replace(base, case=case, stmt=workload.stmt, setup=workload.setup, grid=labels | {"name": name})


def _in_words(parameter: str, label: str, code: str) -> str:
    """A value that the file has given a label, such as `large`, needs no parameter's name."""
    return f"{parameter}={label}" if label == code else label
