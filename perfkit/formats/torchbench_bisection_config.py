"""TorchBench's bisection config: which tests to search, between which commits."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any, NamedTuple

from perfkit.errors import PerfkitError, choose
from perfkit.formats.common import text

DIRECTIONS = ("increase", "decrease", "both")


class Signals(NamedTuple):
    start: str = ""
    end: str = ""
    threshold: str | None = None  # with its percent sign
    direction: str | None = None
    timeout: float | None = None  # seconds
    tests: tuple[str, ...] = ()


def bisection_config(path: Path) -> Signals:
    try:
        document = text.yaml_value(text.load(path))
        if not isinstance(document, dict):
            raise text.Refused("it is not a bisection config. That has the fields start, end and tests.")
        given = {str(name).lower(): value for name, value in document.items() if value not in ("", "null", "~")}
        if "control_env" in given:
            given = _ends_of_regression(given) | given
        tests = given.get("tests") or given.get("details") or []
        tests = [tests] if isinstance(tests, str) else list(tests)
        if not all(isinstance(value, str) for value in (given.get("start"), given.get("end"), *tests)):
            raise text.Refused("it needs `start` and `end`, each a commit, and `tests` as a list of names.")
        numbers = {name: _number(name, given[name]) for name in ("threshold", "timeout") if name in given}
        direction = given.get("direction") and choose(f"{path}: direction", str(given["direction"]).lower(), DIRECTIONS)
    except text.Refused as refusal:
        raise PerfkitError(f"{path}: {refusal}") from None
    except OSError as error:
        raise PerfkitError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    threshold = f"{numbers['threshold']}%" if "threshold" in numbers else None
    return Signals(
        given["start"], given["end"], threshold, direction, 60 * numbers.get("timeout", 0) or None, tuple(tests)
    )


def _ends_of_regression(document: dict[str, Any]) -> dict[str, Any]:
    """The regression-*.yaml of TorchBench's detector lists changes in both directions."""
    found = {"direction": "both"}
    for end, name in (("start", "control_env"), ("end", "treatment_env")):
        environ: Any = document.get(name) if isinstance(document.get(name), dict) else {}
        commit = environ.get("git_commit_hash") or environ.get("pytorch_git_version")
        if not commit:
            raise text.Refused(f"its {name} names no commit. Add a git_commit_hash to it.")
        found[end] = commit
    if not document.get("details"):
        raise text.Refused("its `details` list no test that changed, so there is nothing to search for.")
    return found


def _number(name: str, value: object) -> float:
    try:
        number = float(str(value).removesuffix("%" if name == "threshold" else ""))
    except ValueError:
        number = math.nan
    if not 0 < number < math.inf:
        raise text.Refused(f"{name} cannot be {value!r}. Give a number above 0 (threshold in %, timeout in minutes).")
    return number
