"""Write one run in the formats that existing dashboards take. Each exporter returns file names with their text."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from perfkit.case import CASE, EAGER, Case, Key, Namer
from perfkit.errors import PerfkitError
from perfkit.formats import torchbench_names
from perfkit.formats.dynamo_csv import COUNTERS, CPU_MEMORY_FAULT
from perfkit.formats.torchbench_names import Labeller
from perfkit.metrics import ABSENT, DIAGNOSTICS, SKIPPED
from perfkit.records import Run
from perfkit.reporting.writers import csv_text
from perfkit.values import Level, levels_of

Files = dict[str, str]
_COUNTS = ("calls_captured", "unique_graphs", "graph_breaks")
_PERFORMANCE = [
    "dev",
    "name",
    "batch_size",
    "speedup",
    "abs_latency",
    "compilation_latency",
    "compression_ratio",
    "eager_peak_mem",
    "dynamo_peak_mem",
    *_COUNTS,
]


def _results(run: Run) -> dict[Key, Level]:
    found = levels_of(run).items()
    return {
        key: level for key, level in found if level.status not in (SKIPPED, ABSENT) and key.metric not in DIAGNOSTICS
    }


def _safe(text: str) -> str:
    return re.sub(r"[^\w.+=-]+", "_", text).strip("._")[:80]


def dynamo(run: Run) -> Files:
    """The harness's CSV files, in Intel's folders where the run has thread modes. Here 0 means missing, as upstream."""
    found, lines = _results(run), defaultdict(list)
    namer = Namer(key.case for key in found)
    stamp = f"{(run.date or run.created[:10]).replace('-', '')}_000000"

    def value(case: Case, backend: str, *metrics: str) -> float:
        return next((level.value or 0.0 for m in metrics if (level := found.get(Key(case, backend, m)))), 0.0)

    for case, backend in dict.fromkeys(key[:2] for key in found if key.backend != EAGER):
        own = found.get(Key(case, backend, "latency")) or found.get(Key(case, backend, "speedup"))
        device = case.device or "cpu"
        threads = "single_thread" if case.threads == "single" else "multi_threads"
        folder = f"{threads}_{'cl' if case.layout == 'last' else 'cf'}_logs_{stamp}/"
        extra = namer.configuration(Case(shape=case.shape, wrapper=case.wrapper, variant=case.variant))
        words = [
            backend.replace("-", "_"),
            case.suite or "torchbench",
            case.dtype or "float32",
            case.mode or "inference",
            device,
        ]
        stem = f"{_safe(extra)}/" * bool(extra) + folder * bool(case.threads) + "_".join(map(_safe, words))
        counts = [round(value(case, backend, COUNTERS[column])) for column in _COUNTS]
        if own and own.value and not value(case, backend, "speedup"):
            raise PerfkitError(
                f"{run.name} has no eager latency for {case.model}, and the dynamo format reads a missing speedup as "
                "a crash. Measure with eager among the --backends, or export as v3."
            )
        if own:
            scale = (CPU_MEMORY_FAULT if device == "cpu" else 1) / 1e9
            memory = [scale * value(case, side, "gpu_peak_memory", "peak_memory") for side in (EAGER, backend)]
            times = [
                value(case, backend, "speedup"),
                1e3 * value(case, backend, "latency"),
                value(case, backend, "compile_latency"),
            ]
            compression = memory[0] / memory[1] if memory[1] else value(case, backend, "compression_ratio")
            figures = [own.batch_size or 1, *(round(number, 6) for number in (*times, compression, *memory)), *counts]
            lines[f"{stem}_performance.csv"].append(
                [device, case.model, *(figures if own.value else [0] * len(figures))]
            )
        if accuracy := found.get(Key(case, backend, "accuracy")):
            word = accuracy.status if accuracy.failed else "pass"
            lines[f"{stem}_accuracy.csv"].append([device, case.model, accuracy.batch_size or 1, word, *counts])
    accuracy_header = ["dev", "name", "batch_size", "accuracy", *_COUNTS]
    return {
        name: csv_text(accuracy_header if name.endswith("accuracy.csv") else _PERFORMANCE, own)
        for name, own in lines.items()
    }


def userbenchmark(run: Run) -> Files:
    found = _results(run)
    label, metrics = Labeller(key.case for key in found), dict[str, Any]()
    for key, level in found.items():
        optimizer = key.case.mode == "optimizer"
        if key.metric in (
            ("latency", "compile_latency") if optimizer else ("latency", "peak_memory", "gpu_peak_memory", "throughput")
        ):
            name = label(*key)
            if level.failed or level.value is not None:
                metrics[name] = (
                    level.status if level.failed else (level.value or 0.0) / torchbench_names.parse(name).scale
                )
    environ = {"pytorch_git_version": run.commits.get("torch", ""), "pytorch_version": run.software.get("torch", "")}
    environ |= {"device": run.machine["gpu"]} if "gpu" in run.machine else {}
    document = {"name": "optim" if run.kind == "optim" else "torch-nightly", "environ": environ, "metrics": metrics}
    stamp = re.sub(r"\D", "", (run.date or run.created[:10]) + run.created[10:19]).ljust(14, "0")
    return {f"metrics-{stamp}.json": json.dumps(document, indent=4) + "\n"} if metrics else {}


def database(run: Run) -> Files:
    """Version 3 records, one on each line, in seconds and bytes. Each value is one process's median."""
    records = []
    for (case, backend, metric), level in _results(run).items():
        words = [level.status] if level.failed else ["pass"] * (level.unit == "pass")
        values = (
            {"extra_info": {"benchmark_values": words}}
            if words
            else {"benchmark_values": list(level.by_process.values())}
        )
        extra = {name: getattr(case, name) for name in CASE[3:]} | {"batch_size": level.batch_size, "unit": level.unit}
        benchmark = {"name": "perfkit", "mode": case.mode, "dtype": case.dtype, "extra_info": extra}
        model = {"name": case.model, "type": "OSS model", "backend": backend, "origins": [case.suite]}
        record = {"benchmark": benchmark, "model": model, "metric": {"name": metric, **values}}
        records.append(record | ({"head_sha": run.commits["torch"]} if "torch" in run.commits else {}))
    return {"benchmark-results.json": "".join(json.dumps(record) + "\n" for record in records)} if records else {}


def samples(run: Run) -> Files:
    """perfkit's own long table, with every raw sample."""
    frame = run.samples.drop(columns="log").assign(
        date=run.date, version=run.software.get("torch", ""), commit=run.commits.get("torch", "")
    )
    return {"samples.csv": csv_text(list(frame.columns), zip(*(frame[name].tolist() for name in frame), strict=True))}


EXPORTS: dict[str, Callable[[Run], Files]] = {
    "dynamo": dynamo,
    "userbenchmark": userbenchmark,
    "v3": database,
    "csv": samples,
}
