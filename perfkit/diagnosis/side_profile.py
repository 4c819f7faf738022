"""What was seen inside one side of an explanation: its `inspection.json`, as a record."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec


class OperatorTime(NamedTuple):
    """What one call of the workload spends in one operator or kernel. Both are medians."""

    seconds: float
    calls: float


@dataclass(frozen=True)
class SideProfile:
    """A side that is not compiled, or that failed, leaves the defaults."""

    operators: dict[str, OperatorTime] = field(default_factory=dict)
    outside: float | None = None  # seconds in no operator; None if it could not be profiled
    code: list[str] = field(default_factory=list)  # the generated module of each graph
    graph_breaks: list[str] = field(default_factory=list)  # the reason for each
    recompiles: list[str] = field(default_factory=list)  # the guards that failed
    recompiled: int = 0  # how often, in the first calls
    recompiling: bool = False  # on every call
    phases: dict[str, float] = field(default_factory=dict)  # seconds of one cold compilation
    compile_seconds: float = 0.0  # the whole of that compilation
    problem: str = ""  # why it could not be profiled

    @classmethod
    def read(cls, inspection: Mapping[str, Any]) -> SideProfile:
        return msgspec.convert(inspection, cls)
