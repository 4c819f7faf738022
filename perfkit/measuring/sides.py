"""From what a user names to the cases and the sides that are measured."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from perfkit.arguments import Assignments, Lines, Location
from perfkit.case import AS_IS
from perfkit.details import Recipe
from perfkit.errors import PerfkitError
from perfkit.measuring import own_code, startup
from perfkit.measuring.catalog import Workload, resolve
from perfkit.measuring.dry_run import is_dry_run
from perfkit.measuring.matrix import expand
from perfkit.measuring.own_code import Code
from perfkit.measuring.plan import Side, inductor_options, pairs
from perfkit.measuring.revisions import Revisions
from perfkit.worker import COMPILE_ARGUMENTS

Workloads = str | os.PathLike[str] | Callable[..., Any] | Sequence[Any]
Named = str | Workload  # a name that the catalog resolves, or code

# The keywords of `ab` and `explain` that say what the sides are, but for their interpreters and environments.
SIDE_KEYWORDS = (
    *("baseline", "target", "baseline_stmt", "target_stmt", "baseline_options", "target_options"),
    *("baseline_rev", "target_rev", "repo", "build"),
)


class Pairing(NamedTuple):
    recipes: tuple[Recipe, ...]
    sides: tuple[Side, ...]  # the baseline first
    same_sides: str = ""  # a warning, if nothing tells them apart


def named_workloads(given: Sequence[Workloads], code: Code, used_elsewhere: bool = False) -> list[Named]:
    """Arguments that are names, functions, modules or lists of those, and `--stmt`, as one list."""
    named = [one for item in given for one in _named(item, code)]
    if code.stmt:
        named.append(own_code.of_statement(code.stmt, code))
    if not used_elsewhere:
        _refuse_unused(named, code)
    return _numbered(named)


def _numbered(named: Sequence[Any]) -> list[Any]:
    """Two lambdas, or two modules of one class, are told apart by a number."""
    files: dict[str, list[str]] = {}
    found = []
    for one in named:
        if isinstance(one, Workload) and one.file.endswith(".pickle"):
            twins = files.setdefault(one.model, [])
            if one.file not in twins:
                twins.append(one.file)
            if place := twins.index(one.file):
                one = one._replace(model=f"{one.model} {place + 1}")
        found.append(one)
    return found


def _named(item: Any, code: Code) -> list[Named]:
    if callable(item):
        return [own_code.of_object(item, code)]
    if not isinstance(item, (list, tuple)):
        script = own_code.of_script(str(item)) if str(item).endswith(".py") else None
        return [script or (item if isinstance(item, Workload) else str(item))]
    if len(item) == 2 and callable(item[0]) and not (callable(item[1]) or isinstance(item[1], (str, os.PathLike))):
        return [own_code.of_object(item[0], code._replace(inputs=item[1]))]  # as a factory returns it
    return [one for part in item for one in _named(part, code)]


def _refuse_unused(named: Sequence[Named], code: Code) -> None:
    given_as_code = [one for one in named if isinstance(one, Workload)]
    if code.setup and not any(one.stmt for one in given_as_code):
        raise PerfkitError("--setup prepares a statement. Give that with --stmt.")
    for name in ("reset", "cycle", "inputs"):
        if getattr(code, name) is not None and not given_as_code:
            raise PerfkitError(
                f"`{name}` goes with --stmt, or with a function in Python. A file's function returns it, as in "
                f"dict(model=model, {name}=...)."
            )


def recipes_of(named: Sequence[Named], settings: Mapping[str, Any], side: Side) -> tuple[Recipe, ...]:
    with startup.catalog_of(side) as catalog:
        recipes = expand(named, settings, catalog)
    for file, model in dict.fromkeys((one.file, one.case.model) for one in recipes if one.file.endswith(".py")):
        own_code.require_factory(Workload("", model, file), own_python=not side.python)
    _require_compiled(recipes, [side])
    return recipes


def _require_compiled(recipes: Sequence[Recipe], sides: Sequence[Side]) -> None:
    given = {name for recipe in recipes for side in sides for name in recipe.options | side.options}
    compiled = any(set(recipe.backends) - {"eager", AS_IS, "jit", "aot_inductor"} for recipe in recipes)
    if (arguments := sorted(given & set(COMPILE_ARGUMENTS))) and not compiled:
        raise PerfkitError(
            f"{arguments[0]} is an argument of torch.compile. Add a backend for it: --backends inductor."
        )


def refuse_given(arguments: Mapping[str, Any], names: Iterable[str], why: str) -> None:
    """Refuse the first of `names` that has a value among a public function's arguments."""
    for name in names:
        if arguments[name] not in (None, "", [], ()):
            flag = name.replace("_", "-").replace("options", "option").replace("optimizers", "optimizer")
            raise PerfkitError(f"{why} Leave out --{flag}.")


def side_of(python: Location, index_url: str | None = None, env: Assignments = None) -> Side:
    variables = {name: str(value) for name, value in pairs(env, "--env").items()}
    return Side(str(python or ""), variables, index_url=index_url or "")


def own_side(
    end: str, shared: Side, python: Location, index_url: str | None, env: Assignments, options: Assignments
) -> Side:
    """The side `shared`, with what the baseline or the target has of its own. `end` says which."""
    side = side_of(python or shared.python, index_url or shared.index_url, shared.env | pairs(env, f"--{end}-env"))
    return replace(side, options=inductor_options(options, f"--{end}-option"))


def own_workload(end: str, workload: Workloads | None, statement: Lines, code: Code) -> list[Named]:
    """What the baseline or the target names for itself."""
    named = [] if workload is None else _named(workload, code)
    return named + ([own_code.of_statement(statement, code, f"--{end}-stmt")] if statement else [])


def pairing_of(
    given: Sequence[Workloads], code: Code, settings: Mapping[str, Any], sides: tuple[Side, ...], own: list[list[Named]]
) -> Pairing:
    """The cases of a paired run, and its sides with their `own` workloads."""
    named = named_workloads(given, code, used_elsewhere=any(own))
    if any(own):
        both = _numbered(_two_workloads(own, named, settings, sides))
        _refuse_unused([one for one in both if one.is_code], code)
        sides = tuple(replace(side, workload=_recorded(one)) for side, one in zip(sides, both, strict=True))
        named = [both[1]]
    recipes = recipes_of(named, settings, sides[1])
    _require_compiled(recipes, sides)
    return Pairing(recipes, sides, _same_sides(named) if sides[0] == sides[1] else "")


def at_revisions(
    pairing: Pairing, repo: Location, baseline_rev: str | None, target_rev: str | None, build: str, build_timeout: float
) -> Pairing:
    """`pairing` with each side at its git revision, if any is named. A dry run only looks them up."""
    if not (baseline_rev or target_rev or repo):
        if build:
            raise PerfkitError("--build builds git revisions. Name the older one with --baseline-rev.")
        return pairing
    recipes, sides, same_sides = pairing
    files = [recipe.file for recipe in recipes]
    require_imported([*files, sides[0].workload.get("file", "")])
    revisions = Revisions(repo, baseline_rev, target_rev, build, build_timeout, files)
    if is_dry_run():
        sides = replace(sides[0], revision=revisions.baseline), replace(sides[1], revision=revisions.target)
    else:
        sides = revisions.built(sides, recipes)
    if same_sides and revisions.are_same:
        return Pairing(
            recipes, sides, f"Both are {revisions.baseline.title}. Name an earlier commit with --baseline-rev."
        )
    return Pairing(recipes, sides)


def require_imported(files: Sequence[str]) -> None:
    if any(file.endswith(".pickle") for file in files):
        raise PerfkitError(
            "An object is sent as it is now, so every commit would run the same code. Give a statement that imports "
            "it instead, with --stmt and --setup."
        )


def _two_workloads(
    own: list[list[Named]], shared: list[Named], settings: Mapping[str, Any], sides: Sequence[Side]
) -> list[Workload]:
    """A side that names none of its own has the one that was named for both."""
    if all(own) and shared:
        raise PerfkitError("Both sides have a workload of their own, so a third has no place. Leave it out.")
    checkout = str(settings.get("torchbench") or os.environ.get("PERFKIT_TORCHBENCH", ""))
    found = []
    for end, named, side in zip(("baseline", "target"), own, sides, strict=True):
        with startup.catalog_of(side) as catalog:
            workloads = [one for name in named or shared for one in resolve(name, checkout, catalog)]
        if len(workloads) != 1:
            raise PerfkitError(
                f"Each side takes one workload, and the {end} has {len(workloads)}. Name it with --{end}."
            )
        if workloads[0].file.endswith(".py"):
            own_code.require_factory(workloads[0], own_python=not side.python)
        found.append(workloads[0])
    return found


def _recorded(workload: Workload) -> dict[str, str]:
    return workload._asdict() | {"title": workload.title}


def _same_sides(named: Sequence[Named]) -> str:
    if len(named) == 2 and all(isinstance(name, str) for name in named):
        first, second = (shlex.quote(str(name)) for name in named)
        return (
            f"Each workload is set against itself. To compare the two: perfkit ab --baseline {first} --target {second}"
        )
    return (
        "To compare two pieces of code, name them with --baseline and --target. "
        "For two builds or commits, use --baseline-python or --baseline-rev."
    )
