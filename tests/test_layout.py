"""The shape of the package, as docs/architecture.md describes it."""

import ast
import re
from collections import Counter

from conftest import ROOT

PACKAGE = ROOT / "perfkit"
SOURCES = {path.relative_to(PACKAGE): path.read_text() for path in sorted(PACKAGE.rglob("*.py"))}
TREES = {path: ast.parse(text) for path, text in SOURCES.items()}
CORE = {
    "case", "comparison", "details", "disk", "errors", "locations", "metrics", "privacy", "records", "reporting",
    "shipped", "store", "units", "values",
}  # fmt: skip


def part_of(path):
    return path.parts[0].removesuffix(".py")


def imported_parts(tree):
    """The files and folders directly under perfkit/ that a module imports, at its top or in a function."""
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names += [f"{node.module}.{alias.name}" for alias in node.names]
    return {name.split(".")[1] for name in names if name.startswith("perfkit.")}


def test_the_core_imports_no_feature():
    core = {path: tree for path, tree in TREES.items() if part_of(path) in CORE}
    assert {part_of(path) for path in core} == CORE
    outside = {str(path): imported_parts(tree) - CORE for path, tree in core.items()}
    assert {path: parts for path, parts in outside.items() if parts} == {}


def test_the_worker_imports_nothing_else_of_perfkit():
    worker = [imported_parts(tree) for path, tree in TREES.items() if part_of(path) == "worker"]
    assert worker and set().union(*worker) == set()


def test_no_two_modules_or_classes_share_a_name():
    modules = [path.parent.name if path.stem == "__init__" else path.stem for path in TREES]
    classes = [node.name for tree in TREES.values() for node in ast.walk(tree) if isinstance(node, ast.ClassDef)]
    assert [name for name, times in Counter(modules + classes).items() if times > 1] == []


def test_no_message_cites_the_docs_which_an_installed_perfkit_lacks():
    cited = []
    for path, tree in TREES.items():
        docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
        texts = (node for node in ast.walk(tree) if isinstance(node, ast.Constant) and node not in docstrings)
        cited += [f"{path}:{node.lineno}" for node in texts if re.search(r"docs/\w+\.md", str(node.value))]
    assert cited == []
