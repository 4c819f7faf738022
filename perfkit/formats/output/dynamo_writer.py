"""A run as the dynamo harness would have written it: its CSV files, their summaries, and its database records."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import PurePosixPath
from statistics import geometric_mean
from typing import Any, NamedTuple

import pandas as pd

from perfkit.case import CASE, EAGER, Case, Namer, case_of
from perfkit.errors import PerfkitError
from perfkit.formats.dynamo_csv import COUNTERS, CPU_MEMORY_FAULT, SEVEN_COLUMNS
from perfkit.formats.output.exporting import Files, exported_results
from perfkit.formats.output.v3_writer import file_of
from perfkit.grouping import group_numbers, shared
from perfkit.records import Run
from perfkit.reporting.writers import csv_text

_COUNTS = ("calls_captured", "unique_graphs", "graph_breaks")
_FIGURES = [*SEVEN_COLUMNS[3:], "eager_peak_mem", "dynamo_peak_mem"]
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
            records.append(record)
    return file_of(records, run)


def _lines(run: Run) -> Iterator[_HarnessLine]:
    results = exported_results(run)
    namer = Namer(results)
    for row in _harness_columns(results).itertuples():
        case, backend = in_upstream_words(run, case_of(row), row.backend)
        stem = _file_stem(case, backend, namer.configuration(_rest(case_of(row))), run.day.replace("-", ""))
        names = {"dev": case.device, "name": case.model}
        counts = {column: round(getattr(row, column)) for column in _COUNTS}
        if pd.notna(row.timed_size):
            figures = {column: round(getattr(row, column), 6) for column in _FIGURES}
            cells = {"batch_size": row.timed_size or 1, **figures, **counts}
            if not row.has_time:
                cells = dict.fromkeys(cells, 0)
            elif not row.speedup:
                raise PerfkitError(
                    f"{run.name} has no eager latency for {case.model}, and the dynamo format reads a missing speedup "
                    "as a crash. Measure with eager among the --backends, or export as v3."
                )
            yield _HarnessLine(f"{stem}_performance.csv", case, backend, names | cells)
        if pd.notna(row.accuracy):
            cells = {"batch_size": row.checked_size or 1, "accuracy": row.accuracy, **counts}
            yield _HarnessLine(f"{stem}_accuracy.csv", case, backend, names | cells)


def _harness_columns(results: pd.DataFrame) -> pd.DataFrame:
    """One row for each case and compiled backend, with its figures under the harness's names and in its units."""
    case_id, backend_id = group_numbers(results, CASE), group_numbers(results, [*CASE, "backend"])
    values = results.value.fillna(0.0)

    def of(metric: str, column: pd.Series = values) -> pd.Series:
        return shared(column, results.metric == metric, backend_id)

    scale = results.device.isin(["", "cpu"]).map({True: CPU_MEMORY_FAULT, False: 1}) / 1e9
    memory = scale * of("gpu_peak_memory").fillna(of("peak_memory")).fillna(0.0)
    eager_memory = shared(memory, results.backend == EAGER, case_id).fillna(0.0)
    figures = pd.DataFrame(
        {
            "speedup": of("speedup"),
            "abs_latency": 1e3 * of("latency"),
            "compilation_latency": of("compile_latency"),
            "compression_ratio": (eager_memory / memory).where(memory != 0, of("compression_ratio")),
            "eager_peak_mem": eager_memory,
            "dynamo_peak_mem": memory,
            **{column: of(COUNTERS[column]) for column in _COUNTS},
        }
    )
    lines = results[[*CASE, "backend"]].assign(
        **figures.fillna(0.0),
        has_time=of("latency").fillna(of("speedup")) != 0,
        timed_size=of("latency", results.batch_size).fillna(of("speedup", results.batch_size)),
        checked_size=of("accuracy", results.batch_size),
        accuracy=of("accuracy", results.status.where(results.failed, "pass")),
    )
    return lines[~backend_id.duplicated() & (results.backend != EAGER)]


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
