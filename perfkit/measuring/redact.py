"""Keep secrets out of what is stored and shared."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping

HIDDEN = "<hidden>"
_SECRET_NAME = re.compile(r"TOKEN(?!IZER|S\b)|SECRET|PASSW|PASSPHRASE|CREDENTIAL|AUTH(?!OR)|KEY(?!B)|COOKIE", re.I)
_URL_PASSWORD = re.compile(r"(?<=://)[^/\s@]+(?=@)")
_SHORTEST_SECRET = 6  # hiding every `1` or `true` would only garble a log


def redact(text: str, env: Mapping[str, str] | None = None) -> str:
    """`text` without passwords in URLs, or the values of variables whose names mark them as secret."""
    for name, value in {**os.environ, **(env or {})}.items():
        if len(value) >= _SHORTEST_SECRET and _SECRET_NAME.search(name):
            text = text.replace(value, HIDDEN)
    return _URL_PASSWORD.sub(HIDDEN, text)


def redact_env(env: Mapping[str, str]) -> dict[str, str]:
    return {name: HIDDEN if _SECRET_NAME.search(name) else redact(value) for name, value in env.items()}
