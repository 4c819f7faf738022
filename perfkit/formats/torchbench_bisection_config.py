"""TorchBench's bisection config: which tests to search, between which commits."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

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
        return _signals(text.yaml_value(text.load(path)))
    except PerfkitError as error:
        raise PerfkitError(f"{path}: {error}") from None
    except OSError as error:
        raise PerfkitError(f"{path} cannot be read: {error.strerror}. Check the path.") from None


def _signals(document: Any) -> Signals:
    if not isinstance(document, dict):
        raise PerfkitError("it is not a bisection config. That has the fields start, end and tests.")
    given = {str(name).lower(): value for name, value in document.items() if value not in ("", "null", "~")}
    if "control_env" in given:  # the regression-*.yaml of TorchBench's detector lists changes in both directions
        if not given.get("details"):
            raise PerfkitError("its `details` list no test that changed, so there is nothing to search for.")
        ends = {"start": _commit(given, "control_env"), "end": _commit(given, "treatment_env")}
        given = ends | {"direction": "both"} | given
    tests = given.get("tests") or given.get("details") or []
    tests = [tests] if isinstance(tests, str) else list(tests)
    if not all(isinstance(value, str) for value in (given.get("start"), given.get("end"), *tests)):
        raise PerfkitError("it needs `start` and `end`, each a commit, and `tests` as a list of names.")
    threshold = given.get("threshold") and f"{_number('threshold', given['threshold'])}%"
    direction = given.get("direction") and choose("direction", str(given["direction"]).lower(), DIRECTIONS)
    timeout = given.get("timeout") and 60 * _number("timeout", given["timeout"])
    return Signals(given["start"], given["end"], threshold, direction, timeout, tuple(tests))


def _commit(document: dict[str, Any], name: str) -> Any:
    environ: Any = document.get(name) if isinstance(document.get(name), dict) else {}
    if commit := environ.get("git_commit_hash") or environ.get("pytorch_git_version"):
        return commit
    raise PerfkitError(f"its {name} names no commit. Add a git_commit_hash to it.")


def _number(name: str, value: object) -> float:
    number = pd.to_numeric(str(value).removesuffix("%" if name == "threshold" else "").strip(), errors="coerce")
    if not 0 < number < math.inf:
        raise PerfkitError(f"{name} cannot be {value!r}. Give a number above 0 (threshold in %, timeout in minutes).")
    return float(number)
