"""A run as the dynamo harness would have written it: its CSV files, their summaries, and its database records."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import PurePosixPath
from statistics import geometric_mean
from typing import Any, NamedTuple

from perfkit.case import EAGER, Case, Key, Namer
from perfkit.errors import PerfkitError
from perfkit.formats.common.exporting import Files, exported_levels
from perfkit.formats.dynamo_csv import COUNTERS, CPU_MEMORY_FAULT, SEVEN_COLUMNS
from perfkit.records import Run
from perfkit.reporting.writers import csv_text
from perfkit.values import Level

_COUNTS = ("calls_captured", "unique_graphs", "graph_breaks")
_PERFORMANCE = [*SEVEN_COLUMNS, "eager_peak_mem", "dynamo_peak_mem", *_COUNTS]
_ACCURACY = ["dev", "name", "batch_size", "accuracy", *_COUNTS]
_SUITES = ["torchbench", "huggingface", "timm_models"]  # Intel's report takes its columns in this order
# perfkit autocasts. Upstream calls that `amp` in the device's usual type; its `bfloat16` casts the weights.
_AUTOCAST = {
    ("cpu", "bfloat16"): "amp",
    ("cpu", "float16"): "amp_fp16",
    ("cuda", "float16"): "amp",
    ("cuda", "bfloat16"): "amp_bf16",
}


class _HarnessLine(NamedTuple):
    file: str
    case: Case  # this and the backend are in upstream's words
    backend: str
    cells: dict[str, Any]


def export(run: Run) -> Files:
    """In Intel's folders where the run has thread modes. Here 0 means missing, as upstream."""
    by_file: dict[str, list[dict[str, Any]]] = defaultdict(list)
    lines = list(_lines(run))
    for line in lines:
        by_file[line.file].append(line.cells)
    files = {name: csv_text(list(own[0]), (list(cells.values()) for cells in own)) for name, own in by_file.items()}
    return files | _summaries(lines)


def export_records(run: Run) -> Files:
    """The same lines as records for the database's Inductor dashboard, which reads the backend from `output`."""
    records = []
    for file, case, backend, cells in _lines(run):
        extra = {"device": case.device, "batch_size": cells["batch_size"], "output": f"./{PurePosixPath(file).name}"}
        extra |= {"threads": 1} if case.threads == "single" else {}
        extra |= {"dynamic_shapes": True} if case.shape == "dynamic" else {}
        extra |= {"cpp_wrapper": True} if case.wrapper == "cpp" else {}
        extra |= {"channels_last": True} if case.layout == "last" else {}
        extra |= {"variant": case.variant} if case.variant else {}
        for name, value in list(cells.items())[3:]:
            values = {"benchmark_values": [value]}
            record = {
                "benchmark": {"name": "TorchInductor", "mode": case.mode, "dtype": case.dtype, "extra_info": extra},
                "model": {"name": case.model, "type": "OSS model", "backend": backend, "origins": [case.suite]},
                "metric": {"name": name} | ({"extra_info": values} if isinstance(value, str) else values),
            }
            records.append(record | ({"head_sha": run.commits["torch"]} if "torch" in run.commits else {}))
    return {"benchmark-results.json": "".join(json.dumps(record) + "\n" for record in records)} if records else {}


def _lines(run: Run) -> Iterator[_HarnessLine]:
    levels = exported_levels(run)
    namer = Namer(key.case for key in levels)
    day = (run.date or run.created[:10]).replace("-", "")
    for case, backend in dict.fromkeys((key.case, key.backend) for key in levels if key.backend != EAGER):
        theirs, their_backend = in_upstream_words(run, case, backend)
        stem = _file_stem(theirs, their_backend, namer.configuration(_rest(case)), day)
        counts = [round(_value(levels, case, backend, COUNTERS[column])) for column in _COUNTS]
        if timing := levels.get(Key(case, backend, "latency")) or levels.get(Key(case, backend, "speedup")):
            figures = [timing.batch_size or 1, *_performance(levels, case, backend), *counts]
            if not timing.value:
                figures = [0] * len(figures)
            elif not _value(levels, case, backend, "speedup"):
                raise PerfkitError(
                    f"{run.name} has no eager latency for {case.model}, and the dynamo format reads a missing speedup "
                    "as a crash. Measure with eager among the --backends, or export as v3."
                )
            cells = dict(zip(_PERFORMANCE, [theirs.device, case.model, *figures], strict=True))
            yield _HarnessLine(f"{stem}_performance.csv", theirs, their_backend, cells)
        if checked := levels.get(Key(case, backend, "accuracy")):
            word = checked.status if checked.failed else "pass"
            cells = dict(
                zip(_ACCURACY, [theirs.device, case.model, checked.batch_size or 1, word, *counts], strict=True)
            )
            yield _HarnessLine(f"{stem}_accuracy.csv", theirs, their_backend, cells)


def in_upstream_words(run: Run, case: Case, backend: str) -> tuple[Case, str]:
    """With upstream's defaults filled in. Its plain `inductor` has CUDA graphs on a GPU, and perfkit's has not."""
    device, dtype = case.device.partition(":")[0] or "cpu", case.dtype or "float32"
    if run.origin in ("measured", "paired"):
        dtype = _AUTOCAST.get((device, dtype), dtype)
        if device == "cuda":
            by_graphs = {"inductor": "inductor_no_cudagraphs", "inductor-reduce-overhead": "inductor_with_cudagraphs"}
            backend = by_graphs.get(backend, backend)
    case = case._replace(suite=case.suite or "torchbench", dtype=dtype, mode=case.mode or "inference", device=device)
    return case, backend.replace("-", "_")


def _summaries(lines: list[_HarnessLine]) -> Files:
    """passrate.csv and geomean.csv in each of Intel's folders. As upstream, a slowdown counts as 1.00x."""
    wrong = {(line.case, line.backend) for line in lines if line.cells.get("accuracy", "pass") != "pass"}
    speedups: dict[str, dict[tuple[str, str], list[float]]] = defaultdict(lambda: defaultdict(list))
    for file, case, backend, cells in lines:
        if "speedup" in cells and case.threads:
            speedup = 0 if (case, backend) in wrong else cells["speedup"]
            speedups[str(PurePosixPath(file).parent)][backend, case.suite].append(speedup)
    files = {}
    for folder, own in speedups.items():
        present = dict.fromkeys(suite for _, suite in own)
        suites = [suite for suite in dict.fromkeys([*_SUITES, *present]) if suite in present]
        backends = list(dict.fromkeys(backend for backend, _ in own))
        for name, summary in (("passrate", _passrate), ("geomean", _geomean)):
            rows = ([one, one, *(summary(own.get((one, suite), [])) for suite in suites)] for one in backends)
            files[f"{folder}/{name}.csv"] = csv_text(["", "Compiler", *suites], rows)
    return files


def _passrate(speedups: list[float]) -> str:
    passed = sum(1 for speedup in speedups if speedup)
    return f"{passed / max(len(speedups), 1):.0%}, {passed}/{len(speedups)}"


def _geomean(speedups: list[float]) -> str:
    clipped = [max(speedup, 1.0) for speedup in speedups if speedup]
    return f"{geometric_mean(clipped):.2f}x" if clipped else "0.0x"


def _value(levels: dict[Key, Level], case: Case, backend: str, *metrics: str) -> float:
    """That of the first of `metrics` that the run has, or 0."""
    for metric in metrics:
        if level := levels.get(Key(case, backend, metric)):
            return level.value or 0.0
    return 0.0


def _performance(levels: dict[Key, Level], case: Case, backend: str) -> list[float]:
    """The columns from speedup to dynamo_peak_mem."""
    scale = (CPU_MEMORY_FAULT if case.device in ("", "cpu") else 1) / 1e9
    eager_memory = scale * _value(levels, case, EAGER, "gpu_peak_memory", "peak_memory")
    memory = scale * _value(levels, case, backend, "gpu_peak_memory", "peak_memory")
    compression = eager_memory / memory if memory else _value(levels, case, backend, "compression_ratio")
    speedup = _value(levels, case, backend, "speedup")
    milliseconds = 1e3 * _value(levels, case, backend, "latency")
    compiling = _value(levels, case, backend, "compile_latency")
    return [round(number, 6) for number in (speedup, milliseconds, compiling, compression, eager_memory, memory)]


def _rest(case: Case) -> Case:
    """What a file's name has no word for."""
    return Case(
        shape=case.shape, wrapper=case.wrapper, variant=case.variant, device=case.device if ":" in case.device else ""
    )


def _file_stem(case: Case, backend: str, configuration: str, day: str) -> str:
    """The path that `dynamo_csv.from_path` reads back, up to `_performance.csv`."""
    folders = [_safe(configuration)] if configuration else []
    if case.threads:
        threads = "single_thread" if case.threads == "single" else "multi_threads"
        layout = "cl" if case.layout == "last" else "cf"
        folders.append(f"{threads}_{layout}_logs_{day}_000000")
    return "/".join([*folders, "_".join(map(_safe, [backend, case.suite, case.dtype, case.mode, case.device]))])


def _safe(text: str) -> str:
    return re.sub(r"[^\w.+=-]+", "_", text).strip("._")[:80]
