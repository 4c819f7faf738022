"""Workloads that are given as code: a statement with its set-up, or a caller's own function or module."""

from __future__ import annotations

import ast
import builtins
import contextlib
import hashlib
import inspect
import pickle
import re
import symtable
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from perfkit.disk import write_through
from perfkit.errors import PerfkitError
from perfkit.locations import locate
from perfkit.measuring.cache import cache_folder
from perfkit.measuring.catalog import Workload

LONGEST_NAME = 60
_DYNAMIC = re.compile(r"import \*|\b(exec|globals|vars|locals)\(")  # after these, any name may be defined


class Code(NamedTuple):
    """A workload that is given as code: a statement and its set-up, or what goes with a function or module."""

    stmt: Any
    setup: Any
    reset: Any
    cycle: Any
    inputs: Any


def of_statement(statement: Any, code: Code, flag: str = "--stmt") -> Workload:
    stmt, setup, reset = map(as_lines, (statement, code.setup, code.reset))
    if callable(code.reset) or not isinstance(code.cycle or "", str) or code.inputs is not None:
        raise PerfkitError(f"With {flag}, the set-up makes the inputs; --reset is a statement, and --cycle a name.")
    if not _parsed(stmt, flag).body:
        raise PerfkitError(f"{flag} holds no statement. Give the code to time, as in 'x @ x'.")
    _parsed(setup, "--setup")
    if reset and not _parsed(reset, "--reset").body:
        reset = ""
    what = "The code" if flag == "--stmt" else f"{flag} or its set-up"
    _require_defined("\n".join([setup, reset, stmt, code.cycle or ""]), what)
    name = " ".join(stmt.split())
    if len(name) > LONGEST_NAME:
        name = f"{name[:LONGEST_NAME]}… {hashlib.sha256(stmt.encode()).hexdigest()[:4]}"
    return Workload("statement", name, stmt=stmt, setup=setup, reset=reset, cycle=code.cycle or "")


def of_script(file: str) -> Workload | None:
    """A script of `shrink` or of a sweep, whose function `call` is timed. None for any other file."""
    path = locate(file)
    source = path.read_text("utf-8", errors="replace") if path.is_file() else ""
    if not re.search(r"^def call\(\):", source, re.MULTILINE):
        return None
    _parsed(source, path.name)
    return Workload("script", path.stem, stmt="call()", setup=source)


def as_lines(given: Any) -> str:
    """As `timeit` takes them: a flag that is given several times makes several lines."""
    lines = given if isinstance(given, (list, tuple)) else [given or ""]
    return textwrap.dedent("\n".join(map(str, lines))).strip("\n")


def _parsed(source: str, what: str) -> ast.Module:
    try:
        compile(source, what, "exec", dont_inherit=True)  # this also finds a `return` or an `await` that is astray
    except SyntaxError as error:
        line = f" `{error.text.strip()}`" if error.text else ""
        raise PerfkitError(
            f"{what} has a syntax error in line {error.lineno}{line}: {error.msg}. Correct it."
        ) from None
    return ast.parse(source)


def _require_defined(source: str, what: str) -> None:
    """The code runs in another interpreter, so a variable of the caller's or of a notebook's is not there."""
    if _DYNAMIC.search(source):
        return
    used, defined = [], {"torch", "__name__", *dir(builtins)}
    for scope in _scopes(symtable.symtable(source, "code", "exec")):
        for symbol in scope.get_symbols():
            if scope.get_type() != "module" and not symbol.is_global():
                continue
            if symbol.is_assigned() or symbol.is_imported():
                defined.add(symbol.get_name())
            elif symbol.is_referenced():
                used.append(symbol.get_name())
    if unknown := [name for name in used if name not in defined and not name.startswith("__")]:
        raise PerfkitError(
            f"{what} uses {unknown[0]}, and does not define it. It runs in a fresh interpreter, so its set-up must "
            "import or make all that it needs."
        )


def _scopes(scope: symtable.SymbolTable) -> Iterator[symtable.SymbolTable]:
    yield scope
    for inner in scope.get_children():
        yield from _scopes(inner)


def whole_cell(cell: str) -> str:
    """A notebook cell that is all set-up."""
    cell = textwrap.dedent(cell)
    _parsed(cell, "The cell")
    return cell


def split_cell(cell: str) -> tuple[str, str]:
    """A notebook cell's set-up, and its last statement."""
    cell = textwrap.dedent(cell)
    body = _parsed(cell, "The cell").body
    if not body:
        raise PerfkitError("The cell is empty. Put the set-up in it, and then the statement to time.")
    last = body[-1]
    if isinstance(last, (ast.FunctionDef, ast.ClassDef, ast.Import, ast.ImportFrom)):
        raise PerfkitError("The cell's last statement is the one that is timed, and it only defines. End with a call.")
    lines = cell.encode().splitlines(keepends=True)
    start = sum(map(len, lines[: last.lineno - 1])) + last.col_offset
    return cell.encode()[:start].decode().rstrip("; \n"), ast.get_source_segment(cell, last) or ""


def of_object(model: Any, code: Code) -> Workload:
    """A function or a module, pickled with its inputs. Each interpreter under test loads its own copy."""
    import cloudpickle

    name = getattr(model, "__name__", type(model).__name__).strip("<>")
    if isinstance(code.cycle, str) or (code.reset is not None and not callable(code.reset)):
        raise PerfkitError(f"For {name}, `cycle` is a list of inputs, and `reset` is a function.")
    parts = {"model": model, "inputs": code.inputs, "cycle": code.cycle, "reset": code.reset}
    parts = {key: value for key, value in parts.items() if value is not None}
    if code.inputs is None and code.cycle is None:
        _require_no_arguments(model, name)
    try:
        with _by_value(cloudpickle, model, code.reset):
            data = cloudpickle.dumps(parts)
    except Exception as error:  # an object's own __reduce__ may raise anything
        raise PerfkitError(
            f"{name} cannot be sent to another interpreter: {error}. Put its code in a %%perfkit cell, after "
            "`%load_ext perfkit`, or in a file."
        ) from None
    folder = cache_folder() / "objects"
    library = folder / f"cloudpickle-{cloudpickle.__version__}"  # for an interpreter that lacks it
    for source in Path(cloudpickle.__file__).parent.glob("*.py"):
        if not (library / "cloudpickle" / source.name).exists():
            write_through(library / "cloudpickle" / source.name, source.read_bytes())
    folder.chmod(0o700)
    path = folder / f"{hashlib.sha256(data).hexdigest()[:16]}.pickle"
    write_through(path, pickle.dumps((sys.version_info[:2], str(library)), protocol=4) + data)
    return Workload("python", name, str(path))


def _require_no_arguments(model: Any, name: str) -> None:
    with contextlib.suppress(ValueError):  # a built-in function has no signature
        try:
            inspect.signature(getattr(model, "forward", model)).bind()
        except TypeError:
            raise PerfkitError(f"{name} takes arguments. Give them too, as in inputs=(x,).") from None


@contextlib.contextmanager
def _by_value(cloudpickle: Any, *objects: Any) -> Iterator[None]:
    """cloudpickle would send only the name of what a module defines, and the other interpreter may not find that."""
    modules = {sys.modules.get(getattr(one, "__module__", None) or "") for one in objects}
    own = [module for module in modules if module and _is_users(module)]
    for module in own:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in own:
            cloudpickle.unregister_pickle_by_value(module)


def _is_users(module: Any) -> bool:
    file = getattr(module, "__file__", None) or ""
    package = module.__name__.partition(".")[0]
    return file.endswith(".py") and "-packages/" not in file and package not in ("torch", *sys.stdlib_module_names)


def require_factory(workload: Workload, own_python: bool) -> None:
    """Refuse a file that cannot build a model. Another interpreter may know syntax that perfkit's own does not."""
    path = Path(workload.file)
    try:
        tree = ast.parse(path.read_bytes(), path.name)
    except SyntaxError as error:
        if own_python:
            raise PerfkitError(
                f"{path.name} has a syntax error in line {error.lineno}: {error.msg}. Correct it."
            ) from None
        return
    # A decorator that is not torch's may supply the arguments.
    functions = {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}
    function = functions.get(workload.model)
    if function is None or not all(ast.unparse(one).startswith("torch.") for one in function.decorator_list):
        return
    positional = [*function.args.posonlyargs, *function.args.args]
    required = [
        one.arg for one in positional[: len(positional) - len(function.args.defaults)] if one.arg != "batch_size"
    ]
    if required:
        call = f"{workload.model}({', '.join(required)})"
        raise PerfkitError(
            f"{path.name}:{workload.model} takes {', '.join(required)}, so it cannot build a workload. Name a function "
            f"that returns ({workload.model}, inputs), or time it with --stmt '{call}' "
            f"--setup 'from {path.stem} import {workload.model}; {required[0]} = ...'."
        )
