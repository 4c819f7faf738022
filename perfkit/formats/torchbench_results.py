"""TorchBench's files: pytest-benchmark results, userbenchmark metrics, regression YAML and bisection results."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from perfkit.details import Details
from perfkit.formats.common.cells import PASSING
from perfkit.formats.common.outcomes import build, outcomes, stated
from perfkit.formats.torchbench_names import parse_all
from perfkit.records import Notice, Run, find_date, table

MEMORY_FAULT_SINCE = "2024-10-16"  # pytorch/benchmark#2501
LEAST_FAULTY_MEMORY = 5e9  # bytes: a process that has loaded torch takes over 50 MB
_PAGE = 4096


def metric_rows(labels: pd.Series, values: pd.Series, benchmark: str = "") -> pd.DataFrame:
    """A row for each sample. A value is a number, a list of samples, or the text of a failure."""
    rows = parse_all(labels, benchmark).assign(cell=values).explode("cell")
    rows = rows.assign(round=rows.groupby(level=0).cumcount()).reset_index(names="place")
    if len(nested := rows.label[rows.cell.map(type).isin([dict, list])]):
        raise TypeError(f"the value of {nested.iloc[0]!r} is neither a number nor a status")
    words = rows.cell.map(str).astype(object).str.lower()
    is_verdict = rows.label.str.contains("accuracy") | words.isin([*PASSING, "fail_accuracy"])
    is_verdict &= rows.metric.isin(["accuracy", "value"]) & pd.to_numeric(words, errors="coerce").isna()
    rows.loc[rows.metric == "accuracy", "unit"] = ""  # a score
    rows.loc[is_verdict, ["metric", "unit", "better"]] = ["accuracy", "pass", "higher"]
    return rows.assign(**outcomes(rows.cell, rows.scale, is_verdict)).set_index("place")


def _run(metrics: Mapping[str, Any], benchmark: str, **facts: Any) -> Run:
    values = pd.Series(list(metrics.values()), dtype=object)
    samples = table(metric_rows(pd.Series(list(metrics), dtype=object), values, benchmark))
    return Run(samples, kind=kind(samples), **facts)


def kind(*sides: pd.DataFrame) -> str:
    return "optim" if {mode for side in sides for mode in side["mode"].unique()} == {"optimizer"} else "torchbench"


def pytest_benchmark(document: Mapping[str, Any]) -> Run:
    """The mean of each test, which is what TorchBench compares."""
    entries = [
        (str(entry["name"]), entry["stats"]["mean"], str(entry.get("fullname", "")).rpartition("::")[0])
        for entry in document["benchmarks"]
    ]
    tests = pd.DataFrame(entries, columns=["name", "seconds", "file"], dtype=object)
    rows = metric_rows(tests.name, tests.seconds).assign(metric="latency", better="lower", unit="s")
    rows["suite"] = rows.suite.where(rows["mode"].notna(), tests.file)  # the others are not TorchBench's tests
    if tests.name.duplicated().any():
        rows["variant"] = tests.file.where(rows["mode"].notna())
    machine, time = document.get("machine_info") or {}, str(document.get("datetime", ""))
    facts = build(machine.get("pytorch_version"), machine.get("pytorch_git_version"))
    # TorchBench measures one build several times into one folder. With no build named, each file is a run.
    details = Details({"part": "" if facts["commits"] or facts["software"] else time})
    packages = ("python", "cuda", "torchvision", "torchtext")
    facts["software"] |= stated(**{name: machine.get(f"{name}_version") for name in packages})
    facts["commits"] |= stated(benchmarks=(document.get("commit_info") or {}).get("id"))
    facts["date"] = facts["date"] or find_date(time)
    cpu = machine.get("cpu") or {}
    hardware = stated(cpu=cpu.get("brand_raw", cpu.get("brand")), cores=cpu.get("count"), system=machine.get("machine"))
    return Run(table(rows), kind="torchbench", machine=hardware, details=details, **facts)


def userbenchmark(document: Mapping[str, Any]) -> Run:
    metrics = document["metrics"] | (document.get("failures") or {})
    return _userbenchmark_run(metrics, str(document.get("name", "")), _section(document, "environ"))


def _userbenchmark_run(metrics: Mapping[str, Any], name: str, environ: Mapping[str, Any]) -> Run:
    facts = build(environ.get("pytorch_version"), environ.get("pytorch_git_version"))
    details = Details({"userbenchmark": name} | stated(cpu_memory_unit=environ.get("cpu_memory_unit")))
    return _run(metrics, name, machine=stated(gpu=environ.get("device")), details=details, **facts)


def _section(document: Mapping[str, Any], name: str) -> dict[str, Any]:
    """YAML is loaded as text, so an empty section may be the word `null`."""
    section = document.get(name) or {}
    return {} if section in ("null", "~") else dict(section)


def regression_yaml(document: Mapping[str, Any]) -> Run:
    name = str(document.get("name", "")).removeprefix("null")
    sides = []
    for side in ("control", "treatment"):
        metrics = {label: change[side] for label, change in _section(document, "details").items()}
        metrics |= _section(document, f"{side}_only_metrics")
        environ = _section({side: document[f"{side}_env"]}, side)
        sides.append(replace(_userbenchmark_run(metrics, name, environ), origin="published"))
    old, new = sides
    return replace(new, kind=kind(old.samples, new.samples), baseline=old)


def bisection(document: Mapping[str, Any]) -> Run:
    """A search with no signals beside it. Each test goes from before its first blamed pair to after its last."""
    old: dict[str, Any] = {}
    new: dict[str, Any] = {}
    benchmark = ""
    for pair in sorted(document["result"], key=lambda pair: str(pair.get("commit1_time", ""))):
        digests = [pair.get(f"commit{side}_digest") or {} for side in (1, 2)]
        before, after = (dict(digest.get("metrics", digest)) for digest in digests)
        benchmark = str(digests[0].get("name", "")) if "metrics" in digests[0] else benchmark
        # The cache leaves other tests in a digest. An empty one is of a commit that was not measured.
        old = {label: value for label, value in before.items() if label in after or not after} | old
        new |= {label: value for label, value in after.items() if label in before}
    start, end = (
        _run(metrics, benchmark, origin="published", **build(document.get(f"{name}_version"), document.get(name)))
        for metrics, name in ((old, "start"), (new, "end"))
    )
    unknown = start.samples[~start.samples.label.isin(new)].assign(value=float("nan"))
    samples = pd.concat([end.samples, unknown], ignore_index=True)
    details = Details({"bisection": dict(document)} | stated(userbenchmark=benchmark))
    return replace(end, samples=samples, kind=start.kind, details=details, baseline=start)


def with_true_memory(run: Run, date: str) -> Run:
    """Except on CUDA, TorchBench now multiplies a percentage, not a fraction, by the machine's memory.

    An older or undated build that a newer TorchBench measured shows by its figure, 100 times a number of pages.
    """
    if "cpu_memory_unit" in run.details.stored:
        return run
    samples = run.samples
    pages = samples.value / (100 * _PAGE)
    is_faulty = ((pages - pages.round()).abs() < 1e-6) | (date >= MEMORY_FAULT_SINCE)
    is_faulty &= (samples.metric == "peak_memory") & (samples.device != "cuda") & (samples.value >= LEAST_FAULTY_MEMORY)
    if not is_faulty.any():
        return run
    text = (
        f"TorchBench has written CPU memory 100 times too large since {MEMORY_FAULT_SINCE}, so it is divided by 100. "
        "Earlier versions of perfkit did not do that: import again the files of any run that they stored."
    )
    samples = samples.assign(value=samples.value.mask(is_faulty, samples.value / 100))
    return replace(run, samples=samples, notices=(*run.notices, Notice("read_anew", text)))
