"""What the issues of TorchBench and BladeDISC share: when a row is a signal, and how text is escaped."""

from __future__ import annotations

import html
import re

from perfkit.comparison.results import MOVED, Comparison, Row
from perfkit.reporting.markup import one_line, without_autolinks


def escape(text: str) -> str:
    """Scripts read these lines as well as people, so only what could act is escaped."""
    escaped = html.escape(one_line(text), quote=False).replace("-&gt;", "->")
    return without_autolinks(re.sub(r"[`*$~\\]|(?<=\])\(", r"\\\g<0>", escaped))


def is_signal(result: Comparison, row: Row, threshold: float, inclusive: bool = False) -> bool:
    if row.change is None or row.verdict in ("added", "removed"):
        return False
    if row.evidence == "paired":
        return row.verdict in MOVED
    if result.asked is not None and row.metric != "compile_latency":
        threshold = result.asked
    elif result.partial:  # it was published, so it passed the rule of its day
        return True
    size = round(abs(row.change), 12)
    return size >= threshold if inclusive else size > threshold
