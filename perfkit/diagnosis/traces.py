"""The two traces of a side: the profiler's, which Perfetto opens, and the TORCH_TRACE log, which tlparse reads."""

from __future__ import annotations

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

TORCH_TRACE = "torch_trace.log"
MOST_INPUTS = 5  # different sets of inputs that are kept of one operator
# The profiler gives C++'s names.
_DTYPES = {
    "float": "float32",
    "double": "float64",
    "c10::Half": "float16",
    "c10::BFloat16": "bfloat16",
    "long int": "int64",
    "int": "int32",
    "signed char": "int8",
    "unsigned char": "uint8",
}


def inputs(trace: dict[str, Any]) -> dict[str, list[str]]:
    """An operator -> the tensors that it is called with, as in `float32[8, 64], float32[64]`; the costliest first."""
    durations: dict[str, Counter[str]] = defaultdict(Counter)
    for event in trace["traceEvents"]:
        arguments = event.get("args", {})
        typed = zip(arguments.get("Input type", []), arguments.get("Input Dims", []), strict=False)
        if tensors := [f"{_DTYPES.get(dtype, dtype)}{shape}" for dtype, shape in typed if shape]:
            durations[event["name"]][", ".join(tensors)] += event.get("dur", 0)
    return {name: [text for text, _ in own.most_common(MOST_INPUTS)] for name, own in durations.items()}


def rewritten_log(log: str, change: Callable[[str], str]) -> str:
    """A TORCH_TRACE log with its text changed. tlparse checks each payload against its MD5, so that follows."""
    records = []
    for record in re.split(r"\n(?!\t)", log.rstrip("\n")):
        line, _, payload = change(record).partition("\n\t")
        digest = hashlib.md5(payload.replace("\n\t", "\n").encode(), usedforsecurity=False).hexdigest()
        line, has_payload = re.subn(r'(?<="has_payload": ")[^"]*', digest, line)
        records.append(f"{line}\n\t{payload}" if has_payload else line)
    return "\n".join(records) + "\n"
