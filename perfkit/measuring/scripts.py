"""A statement as a script of a few lines, which needs only torch and prints the seconds of one call."""

from __future__ import annotations

import ast
import itertools
import re
import shlex
from collections.abc import Collection, Sequence
from typing import Any

from perfkit.case import AS_IS, EAGER
from perfkit.details import Recipe, RecordedSide
from perfkit.measuring.plan import Side, for_worker
from perfkit.privacy import is_harmless, redact
from perfkit.reporting.rendering import render
from perfkit.worker import COMPILE_ARGUMENTS, DYNAMO, ci_settings
from perfkit.worker.statements import keep_output

BLOCK = 0.02  # seconds in each of a script's timings
LONGEST_NAME = 100
AnySide = Side | RecordedSide


def can_script(recipe: Recipe, backend: str) -> bool:
    reference = recipe.backends[backend]
    is_plain = reference in (EAGER, AS_IS, "aot_eager") or re.fullmatch(r"inductor[\w-]*", reference)
    return bool(recipe.stmt and is_plain and not (recipe.reset or recipe.cycle))


def script_of(recipe: Recipe, backend: str, sides: Sequence[AnySide], seconds: float) -> str:
    """`seconds` is about what a call takes. If the sides' options differ, the argument `baseline` chooses."""
    reference = recipe.backends[backend]
    case = for_worker(recipe, Side())
    old, new = (_options(recipe, reference, side) for side in sides)
    differing = [name for name in old | new if old.get(name, ...) != new.get(name, ...)]
    text = render(
        "script.py.j2",
        setup=recipe.setup,
        body=_body(recipe.stmt, recipe.setup),
        shared=_assignments({name: value for name, value in new.items() if name not in differing}),
        own=[_assignments({name: side[name] for name in differing if name in side}) for side in (old, new)],
        has_config=bool((old | new).keys() - set(COMPILE_ARGUMENTS)),
        has_arguments=bool((old | new).keys() & set(COMPILE_ARGUMENTS)),
        compile=_compile_arguments(reference),
        no_grad=reference != AS_IS,
        autocast=case["dtype"] if case["dtype"] in ("bfloat16", "float16") else "",
        device=case["device"],
        single_thread=case["threads"] == "single",
        number=max(1, int(float(f"{BLOCK / seconds:.1g}"))),
    )
    return redact(text, only_long=True)


def file_name(title: str) -> str:
    return "repro_" + "_".join(re.findall(r"[A-Za-z0-9]+", title))[:LONGEST_NAME] + ".py"


def commands_of(file: str, sides: Sequence[AnySide], source: str) -> list[str]:
    """How the baseline and the target run a script. A value that may be a secret is left for the reader to give."""
    commands = []
    for end, side in zip(("baseline", "target"), sides, strict=True):
        variables = [
            f"{name}={shlex.quote(value)}" if is_harmless(name, value) else f'{name}="${name}"'
            for name, value in side.env.items()
            if name != "PYTHONPATH"
        ]
        commands.append(" ".join([*variables, "python", file, *arguments_of(end, source)]))
    return commands


def arguments_of(end: str, source: str) -> list[str]:
    return [end] if end == "baseline" and "sys.argv" in source else []


def _options(recipe: Recipe, reference: str, side: AnySide) -> dict[str, Any]:
    if reference == EAGER:
        return {}
    options = (ci_settings(reference) or {}) | recipe.options | side.options
    if recipe.case.wrapper == "cpp":
        options["cpp_wrapper"] = True
    if recipe.freezing:
        options["freezing"] = True
    return options


def _assignments(options: dict[str, Any]) -> list[str]:
    lines = []
    for name, value in options.items():
        target = f"torch._inductor.config.{name}"
        if name.startswith(DYNAMO):
            target = f"torch._dynamo.config.{name.removeprefix(DYNAMO)}"
        if name in COMPILE_ARGUMENTS:
            target = f'arguments["{name}"]'
        lines.append(f"{target} = {value!r}")
    return lines


def _compile_arguments(reference: str) -> list[str] | None:
    """None if nothing is to be compiled."""
    if reference in (EAGER, AS_IS):
        return None
    if reference.startswith("inductor-"):
        return [f'mode="{reference.removeprefix("inductor-")}"']
    return [] if reference.startswith("inductor") else [f'backend="{reference}"']


def numbered(file: str, taken: Collection[str]) -> str:
    """`file`, or the first of repro2.py, repro3.py and so on that is free."""
    others = (f"{file.removesuffix('.py')}{number}.py" for number in itertools.count(2))
    return next(name for name in itertools.chain([file], others) if name not in taken)


def _body(statement: str, setup: str) -> str:
    """The statement as that of a function. It returns its result, or the compiler would leave the work out."""
    body = ast.parse(statement).body
    last = body[-1]
    if isinstance(last, ast.Expr):
        body[-1] = ast.Return(last.value)
    else:
        keep_output(body, "output")
        body = [*ast.parse("output = None").body, *body, *ast.parse("return output").body]
    if shared := sorted(_assigned(statement) & _assigned(setup)):
        body.insert(0, ast.Global(shared))
    return ast.unparse(ast.fix_missing_locations(ast.Module(body, [])))


def _assigned(source: str) -> set[str]:
    names = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name))
    return {node.id for node in names if isinstance(node.ctx, ast.Store)}
