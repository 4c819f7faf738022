"""Read a TOML file of settings, and check it with msgspec against the types of the keywords that they set."""

from __future__ import annotations

import tomllib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, get_args, get_origin

import msgspec

from perfkit.disk import as_text
from perfkit.errors import PerfkitError

# A Python type -> the TOML values that stand for it, and their name. As in Python, a boolean counts as a number.
_TOML_FORMS: dict[Any, tuple[Any, str]] = {
    Any: (Any, "any value"),
    str: (str, "text in quotes"),
    bool: (bool, "true or false"),
    int: (int | bool, "a whole number"),
    float: (float | bool, "a number"),
    Mapping: (dict, "a table"),
    Sequence: (list, "a list"),
    Iterable: (list, "a list"),
}


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(as_text(path.read_bytes()))
    except (OSError, ValueError, RecursionError) as error:
        raise PerfkitError(
            f'{path} cannot be read as TOML: {error}. Check the path, and that each line is like threads = "single".'
        ) from None


def require_tables(path: Path, name: str, value: Any) -> list[dict[str, Any]]:
    """The sections of a file that start with `[[name]]`."""
    try:
        return msgspec.convert(value, list[dict[str, Any]])
    except msgspec.ValidationError:
        raise PerfkitError(f"{path}: each {name} must start with [[{name}]], in double brackets.") from None


def require_type(path: Path, name: str, value: Any, python_type: Any) -> None:
    """Refuse a setting whose value is none of the forms that `python_type` has in TOML."""
    members = [get_origin(member) or member for member in get_args(python_type) or [python_type]]
    forms = [_TOML_FORMS[member] for member in members if member in _TOML_FORMS]
    for toml_type, _ in forms:
        try:
            msgspec.convert(value, toml_type)
        except msgspec.ValidationError:
            continue
        return
    wanted = " or ".join(words for _, words in forms)
    raise PerfkitError(f"{path}: {name} cannot be {value!r}. Give {wanted}.")
