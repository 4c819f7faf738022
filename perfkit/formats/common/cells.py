"""What every reader needs to turn a source's value into columns of the long table."""

from __future__ import annotations

import math
import re
from typing import Any

from perfkit.metrics import NO_VALUE, OK
from perfkit.records import find_date

Columns = dict[str, Any]

PASSING = ("pass", "pass_due_to_skip")
# In `round`, marks a row that counts only if no other file of the run gives the same case, backend and metric.
SECOND_HAND = -1


def outcome(value: Any, scale: float = 1.0) -> Columns:
    """A number is a value. Anything else is a failure, and its text is the status or the reason."""
    if isinstance(value, (int, float)) and not isinstance(value, bool):
        number = float(value)
        # Dividing by 1000 gives the very digits that the upstream scripts print; multiplying by 0.001 does not.
        scaled = number / round(1 / scale) if scale < 1 else number * scale
        return {"value": scaled} if math.isfinite(scaled) else {"status": "failed", "reason": f"the value is {value}"}
    text = "" if value is None else str(value).strip()
    if text.lower() in ("", "nan", "inf", "-inf", OK):
        return {"status": "failed", "reason": NO_VALUE}
    return {"status": text} if re.fullmatch(r"[\w./]{1,60}", text) else {"status": "failed", "reason": text[:400]}


def accuracy(word: Any) -> Columns:
    text = str(word).strip()
    if text.lower() in (*PASSING, "true"):
        return {"value": 1.0, "reason": "not checked" if text.lower() == "pass_due_to_skip" else ""}
    if re.fullmatch(r"0([.,]0*)?", text):
        return {"status": "failed", "reason": "the harness wrote zeros and no cause"}
    return outcome({"false": "fail_accuracy"}.get(text.lower(), text.lower() if "OOM" not in text.upper() else text))


def number_in(text: str) -> float | str:
    """A number that a program wrote, or else the text."""
    try:
        return float(text)
    except ValueError:
        return text


def build(version: Any = "", commit: Any = "") -> dict[str, Any]:
    """The fields of a run that torch's version and commit give."""
    version, commit = (str(text or "").strip() for text in (version, commit))
    return {
        "software": {"torch": version} if version else {},
        "commits": {"torch": commit} if commit else {},
        "date": find_date(version),
    }
