"""TorchBench's names for its results, read into the long table's columns and written from them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import pandas as pd

from perfkit.case import EAGER, Case, Namer, split_variant
from perfkit.metrics import metric_info
from perfkit.records import COLUMNS

MODES = {"eval": "inference", "train": "training"}
DTYPES = {"fp32": "float32", "fp16": "float16", "bf16": "bfloat16"}
_MS, _GB = 1e-3, 1e9
# A key's last word -> the metric, and what one of its units is in seconds or bytes.
_METRICS = {
    "latency": ("latency", _MS),
    "latencies": ("latency", _MS),
    "cmem": ("peak_memory", _GB),
    "cpu_peak_mem": ("peak_memory", _GB),
    "gmem": ("gpu_peak_memory", _GB),
    "gpu_peak_mem": ("gpu_peak_memory", _GB),
    "throughputs": ("throughput", 1.0),
}
_DEVICE = r"(?P<device>cpu|cuda|mps|xpu|npu|hpu|xla)"
# The keys of pytest and torch-nightly, test_bench, optim and cpu. The first that fits counts.
_KEYS = [
    re.compile(form)
    for form in (
        rf"test_(?P<test>train|eval)\[(?P<model>.+)-{_DEVICE}(?:-(?P<backend>[^\]]+))?\](?:_(?P<metric>\w+))?",
        r"model=(?P<model>.+?), test=(?P<test>\w+), device=(?P<device>\w+), bs=(?:None|(?P<batch_size>\w+)), "
        r"extra_args=(?P<arguments>.*), metric=(?P<metric>\w+)(?: on (?P<backend>\S+))?(?: \((?P<variant>.+)\))?",
        rf"(?P<compile>compile_time, )?(?P<model>[^,]+), (?P<optimizer>\w+), {_DEVICE}, "
        r"(?P<pt2>\(pt2\) )?(?P<flags>.+)",
        r"(?P<model>.+)-(?P<test>eval|train)(?:-(?P<backend>\w+?))?_(?P<metric>(?:iter_)?[a-z]+)",
    )
]
LONGEST_KEY = 1000


class ParsedName(NamedTuple):
    columns: dict[str, Any]
    scale: float  # a value in the source's unit, times this, is in seconds or bytes


def parse(label: str, benchmark: str = "") -> ParsedName:
    """A key of no known form is a benchmark of its own, in unknown units."""
    match = len(label) <= LONGEST_KEY and next(filter(None, (form.fullmatch(label) for form in _KEYS)), None)
    if not match:
        columns = {"suite": benchmark, "model": label, "metric": "value", "better": metric_info(label).better}
        return ParsedName(columns | {"label": label}, 1.0)
    parts = {name: value for name, value in match.groupdict().items() if value}
    columns = {"suite": "torchbench", "device": "cpu", "backend": EAGER, "metric": "latency", "label": label}
    columns |= _arguments(parts.get("arguments", "")) | {name: parts[name] for name in parts.keys() & COLUMNS.keys()}
    if "optimizer" in parts:
        columns |= {"mode": "optimizer", "variant": f"{parts['optimizer']}, {parts['flags']}"}
        columns["backend"] = "inductor" if "pt2" in parts else EAGER
        columns["metric"] = "compile_latency" if "compile" in parts else "latency"
    else:
        columns["mode"] = MODES.get(parts["test"], parts["test"])
    columns["metric"], scale = _METRICS.get(parts.get("metric", ""), (columns["metric"], 1.0))
    return ParsedName(columns, scale)


def parse_all(labels: pd.Series, benchmark: str = "") -> pd.DataFrame:
    """The columns and the `scale` of each key."""
    names = (parse(label, benchmark) for label in labels)
    rows = [name.columns | {"scale": name.scale} for name in names]
    return pd.DataFrame(rows, labels.index, [*COLUMNS, "scale"], object).astype({"scale": float})


def _arguments(text: str) -> dict[str, str]:
    """The backend and precision among test_bench's extra arguments. The others tell its cases apart."""
    words = [word for word in re.sub(r"""[\[\]'",]""", " ", text).split() if word != "--accuracy"]
    columns = {}
    for flag, column in (("--torchdynamo", "backend"), ("--backend", "backend"), ("--precision", "dtype")):
        if flag in words[:-1] and column not in columns:
            at = words.index(flag)
            columns[column] = (DTYPES | {EAGER: "dynamo-eager"}).get(words[at + 1], words[at + 1])
            del words[at : at + 2]
    return columns | {"variant": " ".join(words)}


def name(case: Case, backend: str, metric: str, detail: str = "", suffix: bool = True) -> str:
    """The key that TorchBench would give. `detail` is what tells the case from others that would share the key."""
    model = f"{case.model} ({detail.replace(', ', ' ')})" if detail else case.model
    device = case.device.partition(":")[0] or "cpu"
    if case.mode == "optimizer":
        optimizer, flags = split_variant(case.variant)
        compiled = {EAGER: "", "inductor": "(pt2) "}.get(backend, f"({backend}) ")
        prefix = "compile_time, " if metric == "compile_latency" else ""
        return f"{prefix}{model}, {optimizer}, {device}, {compiled}{flags}"
    word = {"peak_memory": "cmem", "gpu_peak_memory": "gmem"}.get(metric, metric)
    test = f"test_{test_of(case)}[{model}-{device}-{backend or EAGER}]"
    return f"{test}_{word}" if suffix else test


class Labeller:
    """TorchBench's keys have no room for threads, precision and the like, so what varies goes beside the model."""

    def __init__(self, cases: Iterable[Case] | pd.DataFrame) -> None:
        self.namer = Namer(cases)

    def __call__(self, case: Case, backend: str, metric: str, suffix: bool = True) -> str:
        rest = case._replace(mode="", device="", variant="" if case.mode == "optimizer" else case.variant)
        return name(
            case._replace(model=self.namer.model(case)), backend, metric, self.namer.configuration(rest), suffix
        )


def test_of(case: Case) -> str:
    return "train" if case.mode == "training" else "eval"
