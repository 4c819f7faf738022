"""What a run stores in place of a value that may be a secret, and how this machine gets the value back.

`confirm` must measure with the variables that a run had, or it would clear a real regression. So the values stay in a
folder of the cache that only this user can read, and the run holds a keyed hash of each.
"""

from __future__ import annotations

import hashlib
import hmac
import os
import re
import secrets
from collections.abc import Mapping
from pathlib import Path

from perfkit.details import RecordedSide
from perfkit.disk import locked
from perfkit.errors import PerfkitError
from perfkit.measuring.cache import cache_folder
from perfkit.measuring.plan import Side
from perfkit.privacy import HIDDEN, is_harmless, is_hidden

# These are plainly credentials, which change no timing. They are written nowhere, and a replay inherits them.
_CREDENTIAL = re.compile(r"TOKEN(?!IZER|S\b)|SECRET|PASSW|PASSPHRASE|CREDENTIAL|AUTH(?!OR)|KEY(?!B)|COOKIE", re.I)


def recorded_side(side: Side) -> RecordedSide:
    """What may be stored of a side."""
    python, index_url = (_hide("", text) if "://" in text else text for text in (side.python, side.index_url))
    return RecordedSide(python, recorded_env(side.env), side.options, index_url, True, side.workload, side.revision)


def recorded_env(env: Mapping[str, str]) -> dict[str, str]:
    return {name: _hide(name, value) for name, value in env.items()}


def _hide(name: str, value: str) -> str:
    if is_harmless(name, value):
        return value
    if _CREDENTIAL.search(name) or re.search(r"://[^/\s@]+@", value):
        return HIDDEN
    folder = _folder()
    with locked(folder):
        folder.chmod(0o700)
        key_file = folder / "key"
        if not key_file.exists():
            key_file.write_bytes(secrets.token_bytes(32))
        key = key_file.read_bytes()
        machine = hashlib.sha256(key).hexdigest()[:6]
        digest = hmac.new(key, os.fsencode(value), "sha256").hexdigest()[:16]
        (folder / f"{machine}.{digest}").write_bytes(os.fsencode(value))
    return f"<hidden {machine}.{digest}>"


def _folder() -> Path:
    return cache_folder() / "hidden-values"


def recall(stored: str) -> str | None:
    """The value that a run was given. None if it is hidden, and this machine has not kept it."""
    if not is_hidden(stored):
        return stored
    mark = re.fullmatch(r"<hidden ([0-9a-f]+\.[0-9a-f]+)>", stored)
    if mark and (_folder() / mark[1]).is_file():
        return os.fsdecode((_folder() / mark[1]).read_bytes())
    return None


def recall_env(stored: Mapping[str, str], run: str, flag: str) -> dict[str, str]:
    """The variables of a run, but for its credentials. `flag` is the one with which the user can give them."""
    found = {}
    for name, value in stored.items():
        if (recalled := recall(value)) is not None:
            found[name] = recalled
        elif HIDDEN not in value:
            raise PerfkitError(
                f"{run} was measured with the variable {name}, whose value is hidden and is not kept on this machine. "
                f"Give it with {flag} {name}=VALUE."
            )
    return found
