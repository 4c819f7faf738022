"""What was seen inside one side of an explanation: its `inspection.json`, as a record."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import msgspec

from perfkit.worker import INSIDE


class OperatorTime(NamedTuple):
    """What one call of the workload spends in one operator or kernel. Both are medians."""

    seconds: float
    calls: float
    rounds: tuple[float, ...] = ()  # its seconds in each round


class FunctionTime(NamedTuple):
    """The same for a Python function, without the functions that it calls."""

    seconds: float
    calls: float
    origin: str  # user, library, generated, python or built-in
    caller: str  # the function that calls it most


class PrimitiveTime(NamedTuple):
    """The same for one problem that oneDNN is given."""

    seconds: float
    calls: float
    kernel: str  # such as jit:avx512_core or ref:any


@dataclass(frozen=True)
class SideProfile:
    """A side that is not compiled, or that failed, leaves the defaults."""

    operators: dict[str, OperatorTime] = field(default_factory=dict)
    outside: float | None = None  # seconds in no operator; None if it could not be profiled
    outside_rounds: tuple[float, ...] = ()
    inner: dict[str, OperatorTime] = field(default_factory=dict)  # by path, as in `aten::linear > aten::addmm`
    inputs: dict[str, list[str]] = field(default_factory=dict)  # an operator's dtypes and shapes, the costliest first
    functions: dict[str, FunctionTime] = field(default_factory=dict)  # by `file:function`
    onednn: dict[str, PrimitiveTime] = field(default_factory=dict)  # by `primitive problem`
    wall: float = 0.0  # seconds in one call, with no profiler
    cpu: float = 0.0  # the same on the CPU clock, summed over all threads
    settings: dict[str, Any] = field(default_factory=dict)  # Dynamo's and Inductor's, if something was compiled
    code: list[str] = field(default_factory=list)  # the generated module of each graph
    graph_breaks: list[str] = field(default_factory=list)  # the reason for each
    recompiles: list[str] = field(default_factory=list)  # the guards that failed
    recompiled: int = 0  # how often, in the first calls
    recompiling: bool = False  # on every call
    phases: dict[str, float] = field(default_factory=dict)  # seconds of one cold compilation
    compile_seconds: float = 0.0  # the whole of that compilation
    problem: str = ""  # why it could not be profiled

    def inside(self, operator: str) -> Iterator[tuple[list[str], float]]:
        """What an operator calls in turn: the rest of each path that leads through it, with its seconds."""
        for path, time in self.inner.items():
            names = path.split(INSIDE)
            if operator in names[:-1]:
                yield names[names.index(operator) + 1 :], time.seconds

    def lasting(self, latency: float) -> SideProfile:
        """With its clocks, and the times inside libraries, scaled to a call of `latency` seconds."""
        if not (self.wall and latency > 0):
            return self
        factor = latency / self.wall
        inner = {path: time._replace(seconds=time.seconds * factor) for path, time in self.inner.items()}
        onednn = {name: time._replace(seconds=time.seconds * factor) for name, time in self.onednn.items()}
        return replace(self, wall=latency, cpu=self.cpu * factor, inner=inner, onednn=onednn)

    @classmethod
    def read(cls, inspection: Mapping[str, Any]) -> SideProfile:
        return msgspec.convert(inspection, cls)
