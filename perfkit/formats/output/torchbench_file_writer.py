"""Write TorchBench's files: userbenchmark metrics, regression YAML and bisection results."""

from __future__ import annotations

import json
import re
from typing import Any

import pandas as pd
import yaml

from perfkit.case import AS_IS, EAGER, Namer, case_of
from perfkit.comparison import thresholds
from perfkit.comparison.comparing import Comparison
from perfkit.errors import PerfkitError
from perfkit.formats import torchbench_names
from perfkit.formats.output.dynamo_writer import in_upstream_words
from perfkit.formats.output.exporting import Files, exported_results
from perfkit.formats.output.signals import has_torchbench_key, is_signal, made_keys, torchbench_keys
from perfkit.formats.torchbench_results import LEAST_FAULTY_MEMORY
from perfkit.records import Run

# What a userbenchmark's file has names for.
_OPTIMIZER_METRICS = ("latency", "compile_latency")
_MODEL_METRICS = {
    "latency": "latencies",
    "peak_memory": "cpu_peak_mem",
    "gpu_peak_memory": "gpu_peak_mem",
    "throughput": "throughputs",
}
_BACKEND_ARGUMENTS: dict[str, list[str]] = {"": [], EAGER: [], AS_IS: [], "jit": ["--backend", "torchscript"]}
_PRECISIONS = {dtype: word for word, dtype in torchbench_names.DTYPES.items()}


def export_userbenchmark(run: Run) -> Files:
    """Failures stand apart, since TorchBench's detector divides by every value of `metrics`."""
    results = exported_results(run)
    results = results.assign(key=made_keys(results))[_is_userbenchmark_metric(results)].set_index("key")
    values = results.value / _scales(results.index)
    metrics, failures = values[~results.failed & (values.abs() > 0)], results.status[results.failed]
    if metrics.empty and failures.empty:
        return {}
    document = {"name": _benchmark_name(results), "environ": _environ_of(run), "metrics": metrics.to_dict()}
    if len(failures):
        document["failures"] = failures.to_dict()
    stamp = re.sub(r"\D", "", run.day + run.created[10:19]).ljust(14, "0")
    return {f"metrics-{stamp}.json": json.dumps(document, indent=4) + "\n"}


def write_regression_yaml(result: Comparison) -> str:
    """What TorchBench's detector hands to its bisection. A test that fails on one side is the other's alone."""
    rows = result.frame
    name = result.target.details.source_text.userbenchmark or _benchmark_name(rows)
    threshold = pd.Series(thresholds.UPSTREAM["optim" if name == "optim" else "torchbench"], rows.index, float)
    if name == "optim":
        threshold[rows.metric == "compile_latency"] = thresholds.OPTIM_COMPILE
    rows = rows.assign(key=torchbench_keys(rows), is_signal=is_signal(result, threshold))
    if name != "torch-nightly":
        rows = rows[has_torchbench_key(rows) | _is_userbenchmark_metric(rows)]
    else:
        rows = rows[_is_userbenchmark_metric(rows)]
        rows = rows.assign(key=made_keys(rows))
        is_plain = rows.key.str.fullmatch(r"test_\w+\[\S+-eager\]_\w+") & rows.dtype.isin(["", "float32"])
        if not is_plain.all():  # torch-nightly's bisection runs nothing else
            name, rows = "test_bench", rows.assign(key=_test_bench_keys(rows, result.target))
    rows = rows.drop_duplicates("key").set_index("key")
    scales = _scales(rows.index)
    old, new = rows.old.where(rows.old_worked) / scales, rows.new.where(rows.new_worked) / scales
    details = pd.DataFrame({"control": old, "treatment": new, "delta": rows.change})
    details = details[rows.is_signal & (old.isna() == new.isna())]

    document: dict[str, Any] = {"name": name}
    for side, run in (("control", result.baseline), ("treatment", result.target)):
        document[f"{side}_env"] = _environ_of(run) | {"git_commit_hash": run.commits.get("torch", "")}
    document |= {
        "details": details.astype(object).where(details.notna(), None).to_dict("index"),
        "control_only_metrics": old[new.isna()].dropna().to_dict(),
        "treatment_only_metrics": new[old.isna()].dropna().to_dict(),
        "bisection": "pytorch",
        "bisection_mode": "bisect",
        "bisection_config_file_path": None,
    }
    return yaml.safe_dump(document, sort_keys=False)


def _test_bench_keys(rows: pd.DataFrame, run: Run) -> list[str]:
    """What test_bench has no argument for follows the metric, where its bisection does not look."""
    namer, keys = Namer(rows.assign(mode="", device="", dtype="")), []
    for row in rows.itertuples():
        case, _ = in_upstream_words(run, case_of(row), row.backend)
        compiler = "inductor" if row.backend.startswith("inductor") else row.backend
        arguments = _BACKEND_ARGUMENTS.get(compiler, ["--torchdynamo", compiler.removeprefix("dynamo-")])
        arguments = (
            arguments + ["--dynamic-shapes"] * (row.shape == "dynamic") + ["--channels-last"] * (row.layout == "last")
        )
        if case.dtype != "float32":
            arguments += ["--precision", _PRECISIONS.get(case.dtype, case.dtype)]
        size = row.new_batch_size if str(row.new_batch_size).isdigit() else None
        key = (
            f"model={namer.model(row)}, test={torchbench_names.test_of(case)}, device={case.device}, bs={size}, "
            f"extra_args={arguments}, metric={_MODEL_METRICS.get(row.metric, row.metric)}"
        )
        if row.backend not in ("", EAGER, "inductor"):
            key += f" on {row.backend}"
        keys.append(f"{key} ({detail})" if (detail := namer.configuration(row)) else key)
    return keys


def bisection_record(result: Comparison) -> dict[str, Any] | None:
    """TorchBench's result JSON: that of perfkit's own search, or the one that the target was published with."""
    for supplement in result.supplements:
        if own := supplement.json_fields().get("bisection"):
            return dict(own)
    return result.target.details.source_text.bisection


def write_bisection(result: Comparison) -> str:
    if not (record := bisection_record(result)):
        raise PerfkitError(f"{result.target.name} holds no bisection. Make one with `perfkit bisect`.")
    return json.dumps(record, indent=2, allow_nan=False) + "\n"


def _is_userbenchmark_metric(rows: pd.DataFrame) -> pd.Series:
    return rows.metric.isin(_OPTIMIZER_METRICS).where(rows["mode"] == "optimizer", rows.metric.isin(_MODEL_METRICS))


def _scales(keys: pd.Index) -> list[float]:
    """What one of each key's units is, in seconds or bytes."""
    return [torchbench_names.parse(key).scale for key in keys]


def _benchmark_name(rows: pd.DataFrame) -> str:
    return "optim" if set(rows["mode"]) == {"optimizer"} else "torch-nightly"


def _environ_of(run: Run) -> dict[str, str]:
    environ = {"pytorch_git_version": run.commits.get("torch", ""), "pytorch_version": run.software.get("torch", "")}
    if run.samples.value[run.samples.metric == "peak_memory"].max() >= LEAST_FAULTY_MEMORY:
        environ["cpu_memory_unit"] = "GB"  # so that perfkit does not take it for TorchBench's faulty figure
    return environ | ({"device": run.machine["gpu"]} if "gpu" in run.machine else {})
