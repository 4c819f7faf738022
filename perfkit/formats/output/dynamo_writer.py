"""A run as the dynamo harness would have written it: its CSV files, their summaries, and its database records."""

from __future__ import annotations

import re
from collections.abc import Iterable
from statistics import geometric_mean
from typing import Any

import pandas as pd

from perfkit.case import CASE, DYNAMO_HARNESS, EAGER, Case, Namer, case_of
from perfkit.errors import PerfkitError
from perfkit.formats.database_v3 import HARNESS
from perfkit.formats.dynamo_csv import COUNTERS, CPU_MEMORY_FAULT
from perfkit.formats.output.exporting import Files, exported_results
from perfkit.formats.output.v3_writer import file_of
from perfkit.grouping import group_numbers, shared
from perfkit.records import Run
from perfkit.reporting.writers import csv_text

_COUNTS = ["calls_captured", "unique_graphs", "graph_breaks"]
_FIGURES = ["speedup", "abs_latency", "compilation_latency", "compression_ratio", "eager_peak_mem", "dynamo_peak_mem"]
_COLUMNS = {"performance": [*_FIGURES, *_COUNTS], "accuracy": ["accuracy", *_COUNTS]}
_SUITES = ["torchbench", "huggingface", "timm_models"]  # Intel's report takes its columns in this order
# perfkit autocasts. Upstream calls that `amp` in the device's usual type; its `bfloat16` casts the weights.
_AUTOCAST = {
    ("cpu", "bfloat16"): "amp",
    ("cpu", "float16"): "amp_fp16",
    ("cuda", "float16"): "amp",
    ("cuda", "bfloat16"): "amp_bf16",
}
_BY_GRAPHS = {"inductor": "inductor_no_cudagraphs", "inductor-reduce-overhead": "inductor_with_cudagraphs"}
_AMP_DTYPES = {"amp_fp16": "float16", "amp_bf16": "bfloat16"}  # the harness's `--amp --amp-dtype`
_CONFIGURATIONS = {"dynamic": "dynamic", "cpp": "cpp_wrapper", "last": "channels_last"} | {
    name: name for name in _AMP_DTYPES
}


def export(run: Run) -> Files:
    """In Intel's folders where the run has thread modes. Here 0 means missing, as upstream."""
    lines = _lines(run)
    lines["folder"] = [_folder(line, run.day) for line in lines.itertuples()]
    lines["file"] = lines.folder + _file_names(lines, lines.backend, lines.dtype.replace("amp_fp16", "amp"))
    files = {}
    for (file, kind), rows in lines.groupby(["file", "kind"], sort=False):
        cells = rows[["device", "model", "batch_size", *_COLUMNS[kind]]].itertuples(index=False)
        files[file] = csv_text(["dev", "name", "batch_size", *_COLUMNS[kind]], cells)
    return files | _summaries(lines)


def export_records(run: Run) -> Files:
    """The same lines as records for the Inductor dashboard, which tells configurations apart by `output` alone."""
    lines = _lines(run)
    namer = Namer(lines.assign(mode="", device="", dtype="", shape="", wrapper="", layout=""))
    configurations = []
    for line in lines.itertuples():
        switches = (_CONFIGURATIONS.get(word) for word in (line.shape, line.wrapper, line.layout, line.dtype))
        configurations.append("_".join(filter(None, [line.backend, *switches, namer.configuration(line)])))
    dtypes = lines.dtype.replace(list(_AMP_DTYPES), "amp")
    lines = lines.assign(output="./" + _file_names(lines, configurations, dtypes), plain_dtype=dtypes, writer="perfkit")
    records = []
    for line in lines.to_dict("records"):
        extra = {name: line[name] for name in ("device", "batch_size", "output", "writer", *CASE[5:])}
        extra["amp_dtype"] = _AMP_DTYPES.get(line["dtype"])
        benchmark = {"name": HARNESS, "mode": line["mode"], "dtype": line["plain_dtype"], "extra_info": extra}
        model = {"name": line["model"], "type": "OSS model", "backend": line["backend"], "origins": [line["suite"]]}
        for name in _COLUMNS[line["kind"]]:
            values = {"benchmark_values": [line[name]]}
            metric = {"name": name} | ({"extra_info": values} if name == "accuracy" else values)
            records.append({"benchmark": benchmark, "model": model, "metric": metric})
    return file_of(records, run)


def _lines(run: Run) -> pd.DataFrame:
    """A line of each `kind` for each case and compiled backend, in upstream's words and units."""
    results = exported_results(run)
    case_id, backend_id = group_numbers(results, CASE), group_numbers(results, [*CASE, "backend"])

    def of(metric: str, column: str = "value") -> pd.Series:
        return shared(results[column].fillna(0.0), results.metric == metric, backend_id)

    results = results.assign(word=results.status.where(results.failed, "pass"))
    scale = results.device.isin(["", "cpu"]).map({True: CPU_MEMORY_FAULT, False: 1}) / 1e9
    memory = scale * of("gpu_peak_memory").fillna(of("peak_memory")).fillna(0.0)
    eager_memory = shared(memory, results.backend == EAGER, case_id).fillna(0.0)
    compression = (eager_memory / memory).where(memory != 0, of("compression_ratio"))
    figures = [of("speedup"), 1e3 * of("latency"), of("compile_latency"), compression, eager_memory, memory]
    lines = results[[*CASE, "backend"]].assign(
        **pd.concat(figures, axis="columns", keys=_FIGURES).fillna(0.0).round(6).astype(object),
        **{column: of(COUNTERS[column]).fillna(0).round().astype(int) for column in _COUNTS},
        accuracy=of("accuracy", "word"),
    )
    timed = lines.assign(kind="performance", batch_size=of("latency", "batch_size").fillna(of("speedup", "batch_size")))
    timed = timed.astype({"batch_size": object})
    timed.loc[of("latency").fillna(of("speedup")) == 0, ["batch_size", *_FIGURES, *_COUNTS]] = 0
    checked = lines.assign(kind="accuracy", batch_size=of("accuracy", "batch_size"))
    is_line = ~backend_id.duplicated() & (results.backend != EAGER)
    lines = pd.concat([timed[is_line], checked[is_line]], ignore_index=True).dropna(subset="batch_size")
    if len(unpaired := lines.model[(lines.kind == "performance") & (lines.speedup == 0) & (lines.batch_size != 0)]):
        raise PerfkitError(
            f"{run.name} has no eager latency for {unpaired.iloc[0]}, and the dynamo format reads a missing speedup "
            "as a crash. Measure with eager among the --backends, or export as v3."
        )
    namer, names = Namer(results), []
    for line in lines.itertuples():
        case, backend = in_upstream_words(run, case_of(line), line.backend)
        unnamed = Case(
            device=line.device * (":" in line.device), shape=line.shape, wrapper=line.wrapper, variant=line.variant
        )
        names.append([*case, backend, namer.configuration(unnamed)])
    named = pd.DataFrame(names, lines.index, [*CASE, "backend", "configuration"], str)
    return lines.assign(**named, batch_size=lines.batch_size.mask(lines.batch_size == "", "1"))


def in_upstream_words(run: Run, case: Case, backend: str) -> tuple[Case, str]:
    """With upstream's defaults filled in. Its plain `inductor` has CUDA graphs on a GPU, and perfkit's has not."""
    device, dtype = case.device.partition(":")[0] or "cpu", case.dtype or "float32"
    if run.origin in ("measured", "paired"):
        if not case.variant.startswith(DYNAMO_HARNESS):  # whose precisions are in upstream's words already
            dtype = _AUTOCAST.get((device, dtype), dtype)
        backend = _BY_GRAPHS.get(backend, backend) if device == "cuda" else backend
    case = case._replace(suite=case.suite or "torchbench", dtype=dtype, mode=case.mode or "inference", device=device)
    return case, backend.replace("-", "_")


def _summaries(lines: pd.DataFrame) -> Files:
    """passrate.csv and geomean.csv in each of Intel's folders. As upstream, a slowdown counts as 1.00x."""
    lines = lines.assign(speedup=lines.speedup.where(lines.accuracy.fillna("pass") == "pass", 0))
    files = {}
    for folder, rows in lines[(lines.kind == "performance") & (lines.threads != "")].groupby("folder"):
        suites = [suite for suite in dict.fromkeys([*_SUITES, *rows.suite]) if suite in set(rows.suite)]
        for name, summary in (("passrate", _passrate), ("geomean", _geomean)):
            cells = rows.groupby(["backend", "suite"]).speedup.agg(list).map(summary).unstack(fill_value=summary([]))
            table = ([backend, backend, *row] for backend, row in cells.loc[rows.backend.unique(), suites].iterrows())
            files[f"{folder}{name}.csv"] = csv_text(["", "Compiler", *suites], table)
    return files


def _passrate(speedups: list[float]) -> str:
    passed = sum(map(bool, speedups))
    return f"{passed / max(len(speedups), 1):.0%}, {passed}/{len(speedups)}"


def _geomean(speedups: list[float]) -> str:
    clipped = [max(speedup, 1.0) for speedup in speedups if speedup]
    return f"{geometric_mean(clipped):.2f}x" if clipped else "0.0x"


def _folder(line: Any, day: str) -> str:
    """What a file's name has no word for. Intel's scripts name the files of `amp_fp16` as those of `amp`."""
    folders = [_safe(line.configuration), "amp_fp16" if line.dtype == "amp_fp16" else ""]
    if line.threads:
        threads = "single_thread" if line.threads == "single" else "multi_threads"
        layout = "cl" if line.layout == "last" else "cf"
        folders.append(f"{threads}_{layout}_logs_{day.replace('-', '')}_000000")
    return "".join(f"{folder}/" for folder in folders if folder)


def _file_names(lines: pd.DataFrame, backends: Iterable[str], dtypes: pd.Series) -> pd.Series:
    """The names that `dynamo_csv.from_path` reads back."""
    words = zip(backends, lines.suite, dtypes, lines["mode"], lines.device, lines.kind, strict=True)
    return pd.Series(["_".join(map(_safe, name)) + ".csv" for name in words], lines.index, str)


def _safe(text: str) -> str:
    return re.sub(r"[^\w.+=-]+", "_", text).strip("._")[:80]
