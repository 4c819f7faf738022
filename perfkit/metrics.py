"""What can be measured of a case, and the statuses that a result can have."""

from __future__ import annotations

import re
from typing import NamedTuple

# Any other status is a failure.
OK = "ok"
SKIPPED = "skipped"  # not supported, so never tried: neither a pass nor a failure
ABSENT = "absent"  # the source says that this side has no such result

UNSUPPORTED = "unsupported"  # the failure of a backend or metric that the build under test lacks
INTERLEAVED = "interleaved_latency"  # a metric: CPU time for a call, while the two sides ran in short turns
DOUBT = "doubt"  # a metric: its reason says why the times may mislead, and its label is the kind
NO_VALUE = "the source gives no value"  # the reason of a blank cell


class Metric(NamedTuple):
    unit: str
    better: str
    title: str


METRICS = {
    "latency": Metric("s", "lower", "latency"),
    "speedup": Metric("x", "higher", "speedup"),
    "compile_latency": Metric("s", "lower", "compile latency"),
    "throughput": Metric("1/s", "higher", "throughput"),
    "peak_memory": Metric("B", "lower", "peak memory"),
    "gpu_peak_memory": Metric("B", "lower", "GPU peak memory"),
    "compression_ratio": Metric("x", "higher", "memory compression"),
    "accuracy": Metric("pass", "higher", "accuracy"),
    "graphs": Metric("count", "lower", "graphs compiled"),
    "operators": Metric("count", "higher", "operators captured"),
    "graph_breaks": Metric("count", "lower", "graph breaks"),
    "recompiles": Metric("count", "lower", "recompilations"),
    "rmse": Metric("", "lower", "error against float64"),
    "probe": Metric("s", "lower", "machine speed probe"),
    INTERLEAVED: Metric("s", "lower", "CPU time while interleaved"),
}
SEARCHABLE = (  # what a bisection can follow
    "latency", "compile_latency", "accuracy", "graph_breaks", "graphs", "recompiles", "peak_memory", "gpu_peak_memory",
)  # fmt: skip
DECISIVE = ("latency", "speedup", "throughput", "accuracy")  # a failure of one of these is a failure of the backend
DIAGNOSTICS = ("probe", "rmse", INTERLEAVED, DOUBT)  # kept with a run, never given a verdict
_HIGHER_IS_BETTER = re.compile(
    r"throughput|speed.?up|per.?sec|/ ?(s|sec|seconds?)\b|flops|bandwidth|\b(ops|qps|fps|hz)\b|score|accuracy"
)


def is_speed(metric: str, unit: str) -> bool:
    """Whether it is a latency or a throughput, under whatever name."""
    return metric in ("latency", "throughput") or unit.endswith("/s")


def metric_info(name: str, unit: str = "") -> Metric:
    """What is known of a metric. Of an unknown one, lower is better unless its name or unit reads as a rate."""
    if name in METRICS:
        return METRICS[name]
    words = f"{name} {unit}".lower().replace("_", " ")
    cost = unit in ("s", "B") or re.search(r"latency|\btime\b", words)
    return Metric(unit, "higher" if _HIGHER_IS_BETTER.search(words) and not cost else "lower", name)
