"""The shape of the package, as docs/architecture.md describes it."""

import ast
import graphlib
import re
from collections import Counter

from conftest import ROOT

PACKAGE = ROOT / "perfkit"
SOURCES = {path.relative_to(PACKAGE): path.read_text() for path in sorted(PACKAGE.rglob("*.py"))}
TREES = {path: ast.parse(text) for path, text in SOURCES.items()}
# Each layer imports only itself and those before it.
LAYERS = [
    {
        "arguments",
        "case",
        "details",
        "disk",
        "errors",
        "grouping",
        "locations",
        "metrics",
        "privacy",
        "provenance",
        "records",
    }
    | {"results", "shipped", "store", "units"},
    {"comparison"},
    {"reporting"},
]


def part_of(path):
    return path.parts[0].removesuffix(".py")


def module_of(path):
    return ".".join(("perfkit", *path.with_suffix("").parts)).removesuffix(".__init__")


MODULES = {module_of(path) for path in TREES}


def imported_modules(path):
    """Those of perfkit that a file imports: at its top, in a function, or for the type checker."""
    names = set()
    for node in ast.walk(TREES[path]):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            source = node.module
            if node.level:
                source = ".".join(filter(None, ("perfkit", *path.parent.parts, node.module)))
            members = {f"{source}.{alias.name}" for alias in node.names}
            names |= members & MODULES | ({source} if members - MODULES else set())
    return names & MODULES


def imported_parts(path):
    return {name.split(".")[1] for name in imported_modules(path) if "." in name}


def test_imports_run_one_way():
    allowed = set()
    for layer in LAYERS:
        allowed |= layer
        outside = {str(path): imported_parts(path) - allowed for path in TREES if part_of(path) in layer}
        assert outside and {path: parts for path, parts in outside.items() if parts} == {}


def test_there_is_no_import_circle():
    graph = {module_of(path): imported_modules(path) for path in TREES}
    assert "perfkit.comparison.changes" in graph["perfkit.comparison.comparing"]
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(
        graph
    )  # a circle raises, and names itself


def test_the_worker_imports_nothing_else_of_perfkit():
    worker = [imported_parts(path) for path in TREES if part_of(path) == "worker"]
    assert worker and set().union(*worker) <= {"worker"}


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
