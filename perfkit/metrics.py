"""What can be measured of a case, and the statuses that a result can have."""

from __future__ import annotations

import functools
import re
from typing import NamedTuple

# Any other status is a failure.
OK = "ok"
SKIPPED = "skipped"  # not supported, so never tried: neither a pass nor a failure
ABSENT = "absent"  # the source says that this side has no such result

UNSUPPORTED = "unsupported"  # the failure of a backend or metric that the build under test lacks
INTERLEAVED = "interleaved_latency"  # a metric: CPU time for a call, while the two sides ran in short turns
DOUBT = "doubt"  # a metric: its reason says why the times may mislead, and its label is the kind
SCREEN = "screened"  # a metric: the case's latency is from processes that many cases shared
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
    "cudagraph_skips": Metric("count", "lower", "graphs left without CUDA graphs"),
    "rmse": Metric("", "lower", "error against float64"),
    "probe": Metric("s", "lower", "machine speed probe"),
    INTERLEAVED: Metric("s", "lower", "CPU time while interleaved"),
}
SEARCHABLE = (  # what a bisection can follow
    "latency", "compile_latency", "accuracy", "graph_breaks", "graphs", "recompiles", "peak_memory", "gpu_peak_memory",
)  # fmt: skip
DECISIVE = ("latency", "speedup", "throughput", "accuracy")  # a failure of one of these is a failure of the backend
DIAGNOSTICS = ("probe", "rmse", INTERLEAVED, DOUBT, SCREEN)  # kept with a run, never given a verdict
SCORES = re.compile(r"(.*_)?(accuracy|acc|top_?[15])")  # shares of right answers
# Words that say which way is better. Those of the second kind could also be a part of a benchmark's name.
_HIGHER = (
    r"throughputs?|speed ?ups?|bandwidth|accuracy|per (s|sec|second|min|minute|hour)|[fqtirs]ps|[kmgt]?bps|"
    r"(?<!total )(?<!model )(?<!num )[kmgt]flops|mfu|higher is better|↑",
    r"(?<!num )(?<!total )[kmgt]?ops|flops util\w*|(achieved|peak) flops|"
    r"[kmg]?hz|[hm]bu|hfu|bw|top ?[15]|acc|score|f1|auc|m?ap|m?iou|bleu|rouge\w*|psnr|recall|"
    r"goodput|(pass|hit) ?rate|passed|improvement|savings?|saved|compression|(free|available) mem(ory)?",
)
_LOWER = (
    r"latency|latencies|time|runtime|duration|elapsed|lower is better|↓",
    r"(?<!per )([mµμun]s|sec|seconds)|ttft|tpot|itl|[cg]?mem|memory|rss|vram|bytes|[kmg]i?b|loss|err|errors?|"
    r"perplexity|ppl|wer|r?mse|mae|instructions?|cycles|overhead|slowdown|cost|energy|watts|miss|misses|breaks|failures|drop",
)
_RATE = re.compile(r"/ ?(s|sec|seconds?|min|minute|h|hr|hour)$")


def is_speed(metric: str, unit: str) -> bool:
    """Whether it is a latency or a throughput, under whatever name."""
    return metric in ("latency", "throughput") or unit.endswith("/s")


@functools.lru_cache(4096)
def direction(name: str, unit: str, of_case: bool = False) -> str:
    """`higher` or `lower`, whichever is better; empty if neither the unit nor the name is known to say.

    The last telling word counts: `memory_bandwidth` is a bandwidth. `of_case` is for a benchmark's own name.
    """
    if unit in ("s", "B", "count"):
        return "lower"
    if _RATE.search(unit.lower()):
        return "lower" if re.match("errors|fail|miss", unit.lower()) else "higher"
    words = " ".join(re.findall(r"[^\W_]+|[↑↓]", f"{name} {unit}".lower().replace("/", " per ")))
    ends = []
    for better, (sure, likely) in (("higher", _HIGHER), ("lower", _LOWER)):
        form = rf"(?<!\S)(?:{sure}|(?:{likely}){'$' if of_case else ''})(?!\S)"
        ends += [(match.end(), -match.start(), better) for match in re.finditer(form, words)]
    if ends:
        return max(ends)[2]
    return "higher" if unit in ("x", "X", "×", "flops", "FLOPS") else ""  # as a name, `flops` may count the work


def metric_info(name: str, unit: str = "") -> Metric:
    """What is known of a metric. Its `better` is empty if that is unknown."""
    return METRICS.get(name) or Metric(unit, direction(name, unit), name)
