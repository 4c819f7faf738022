"""What is written in place of a value that may be a secret, and where the value comes from when it is needed again.

The value is kept nowhere. A file holds a hash of it, whose key stays in the cache. So this machine can tell whether a
value is the one that a run had, and nobody else can test guesses against the hash.
"""

from __future__ import annotations

import hashlib
import hmac
import itertools
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from perfkit.details import RecordedSide
from perfkit.errors import PerfkitError
from perfkit.measuring.cache import hash_key
from perfkit.measuring.plan import Plan, Side
from perfkit.privacy import HIDDEN, differ, is_harmless, is_hidden

# The end of a variable's name that says it holds a credential, which may expire before a run is finished.
_CREDENTIAL = re.compile(r"(^|_)(TOKEN|SECRET|PASSWORD|PAT|(API|ACCESS)_KEY(_ID)?)$", re.IGNORECASE)


def recorded_side(side: Side) -> RecordedSide:
    """What may be stored of a side."""
    python, index_url = (_hide("", text) if "://" in text else text for text in (side.python, side.index_url))
    return RecordedSide(python, recorded_env(side.env), side.options, index_url, True, side.workload, side.revision)


def recorded_env(env: Mapping[str, str]) -> dict[str, str]:
    return {name: _hide(name, value) for name, value in env.items()}


def _hide(name: str, value: str) -> str:
    return value if is_harmless(name, value) or is_hidden(value) else _mark(value)


def _mark(value: str) -> str:
    key = hash_key()
    machine = hashlib.sha256(key).hexdigest()[:6]
    return f"<hidden {machine}.{hmac.new(key, os.fsencode(value), 'sha256').hexdigest()[:16]}>"


def recall_env(stored: Mapping[str, str], run: str, flag: str) -> dict[str, str]:
    """The variables of a run. A hidden one is inherited if its hash matches; if not, `flag` must give it.

    An earlier release stored a credential with no hash. That is inherited whatever its value.
    """
    found = dict(stored)
    for name, value in stored.items():
        if value == HIDDEN and name in os.environ:
            found[name] = os.environ[name]
        elif is_hidden(value):
            found[name] = os.environ.get(name, "")
            if _mark(found[name]) != value:
                why = "cannot be shown to be the same" if name in os.environ else "is not set"
                raise PerfkitError(
                    f"{run} was measured with the variable {name}, whose value is not stored, and {name} in this "
                    f"environment {why}. Give it with {flag} {name}=VALUE."
                )
    return found


def changed(stored: Mapping[str, str], env: Mapping[str, str]) -> list[str]:
    """The variables whose values in `env` are known not to be the `stored` ones, credentials aside."""
    before, now = recorded_env(stored), recorded_env(env)
    names = [name for name in before if name in now and not _CREDENTIAL.search(name)]
    return [name for name in names if differ(before[name], now[name])]


def unmatched(stored: Mapping[str, str], env: Mapping[str, str]) -> list[str]:
    """The variables whose values in `env` differ from the `stored` ones, or cannot be checked against them."""
    before, now = recorded_env(stored), recorded_env(env)
    return [name for name in before if name in now and before[name] != now[name]]


def kept_apart(sides: Sequence[Side]) -> tuple[Side, ...]:
    """For a replay. A hidden value that is exported for one side must not reach the other, which never had it."""
    exported = set()
    for side in sides:
        for name, value in side.env.items():
            if os.environ.get(name) == value and not is_harmless(name, value):
                exported.add(name)
    return tuple(replace(side, unset=sorted({*side.unset, *(exported - side.env.keys())})) for side in sides)


def without_values(plan: Plan) -> Plan:
    """The plan as it may be written to a file."""
    sides = []
    for side in plan.sides:
        recorded = recorded_side(side)
        sides.append(replace(side, python=recorded.python, env=recorded.env, index_url=recorded.index_url))
    return replace(plan, sides=tuple(sides))


def with_values(plan: Plan, given: Sequence[Side], run: str) -> Plan:
    """The plan that `run` was begun with, and its hidden values from the `given` sides or from the environment."""
    prefixes = ("--baseline-", "--target-") if len(plan.sides) == 2 else ("--",)
    sides = []
    inherits = False
    for prefix, side, own in zip(prefixes, plan.sides, itertools.cycle(given or [Side()]), strict=False):
        values = {name: own.env[name] for name in side.env if name in own.env and not is_harmless(name, own.env[name])}
        if names := changed(side.env, values):
            raise PerfkitError(f"{run} was begun with another value of {names[0]}. Give that one, or start a new run.")
        lacking = {name: value for name, value in side.env.items() if name not in values}
        env = recall_env(lacking, run, f"{prefix}env") | values
        inherits |= any(map(is_hidden, lacking.values()))
        python = own.python if is_hidden(side.python) else side.python or own.python
        index_url = own.index_url if is_hidden(side.index_url) else side.index_url or own.index_url
        if (side.python and not python) or (side.index_url and not index_url):
            flag = "index-url" if python or not side.python else "python"
            raise PerfkitError(f"{run} was begun with an address that is not stored. Give it with {prefix}{flag}.")
        unset = sorted({*side.unset, *own.unset})
        sides.append(replace(side, python=python, env=env, index_url=index_url, unset=unset))
    return replace(plan, sides=kept_apart(sides) if inherits else tuple(sides))
