"""TorchBench's files: pytest-benchmark results, userbenchmark metrics, regression YAML and bisection results."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from perfkit.details import Details
from perfkit.formats import torchbench_names
from perfkit.formats.common.cells import PASSING, Columns, accuracy, build, number_in, outcome
from perfkit.records import Run, find_date, table


def metric_rows(metrics: Mapping[str, Any], benchmark: str = "") -> Iterator[Columns]:
    """A value is a number, a list of samples, or the text of a failure."""
    for label, value in metrics.items():
        key = torchbench_names.parse(label, benchmark)
        for index, item in enumerate(value if isinstance(value, list) and value else [value]):
            item = number_in(item) if isinstance(item, str) else item
            if isinstance(item, (dict, list)) and item:
                raise TypeError(f"the value of {label!r} is neither a number nor a status")
            judged = "accuracy" in label or str(item).lower() in (*PASSING, "fail_accuracy")
            if judged and isinstance(item, (str, bool)) and key.columns["metric"] in ("accuracy", "value"):
                yield key.columns | {"metric": "accuracy", "better": "higher"} | accuracy(item)
            else:
                score = {"unit": ""} if key.columns["metric"] == "accuracy" else {}
                yield key.columns | outcome(None if item == [] else item, key.scale) | score | {"round": index}


def kind(rows: list[Columns]) -> str:
    return "optim" if rows and all(row.get("mode") == "optimizer" for row in rows) else "torchbench"


def pytest_benchmark(document: Mapping[str, Any]) -> Run:
    """The mean of each test, which is what TorchBench compares."""
    machine, rows = document.get("machine_info") or {}, []
    names = [entry["name"] for entry in document["benchmarks"]]
    ambiguous = len(set(names)) < len(names)
    for entry in document["benchmarks"]:
        columns = torchbench_names.parse(entry["name"]).columns
        if "mode" not in columns:  # not one of TorchBench's tests
            suite = str(entry.get("fullname", "")).rpartition("::")[0]
            columns = {"suite": suite, "model": entry["name"], "label": entry["name"]}
        elif ambiguous:
            columns["variant"] = str(entry.get("fullname", "")).rpartition("::")[0]
        mean = entry["stats"]["mean"]
        rows.append(columns | {"metric": "latency", **outcome(number_in(mean) if isinstance(mean, str) else mean)})
    facts = build(machine.get("pytorch_version"), machine.get("pytorch_git_version"))
    for name in ("python", "cuda", "torchvision", "torchtext"):
        facts["software"] |= {name: str(machine[f"{name}_version"])} if machine.get(f"{name}_version") else {}
    if commit := (document.get("commit_info") or {}).get("id"):
        facts["commits"]["benchmarks"] = str(commit)
    time = str(document.get("datetime", ""))
    facts["date"] = facts["date"] or find_date(time)
    cpu = machine.get("cpu") or {}
    hardware = {
        "cpu": cpu.get("brand_raw") or cpu.get("brand"),
        "cores": cpu.get("count"),
        "system": machine.get("machine"),
    }
    stated = {name: str(value) for name, value in hardware.items() if value}
    # TorchBench measures one build several times into one folder. With no build named, each file is a run.
    part = "" if "torch" in facts["commits"] or "torch" in facts["software"] else time
    return Run(table(rows), kind="torchbench", machine=stated, details=Details({"part": part}), **facts)


def userbenchmark(document: Mapping[str, Any]) -> Run:
    name = str(document.get("name", ""))
    rows = list(metric_rows(document["metrics"] | (document.get("failures") or {}), name))
    return Run(
        table(rows), kind=kind(rows), details=Details({"userbenchmark": name}), **_environ(document.get("environ"))
    )


def _environ(environ: Mapping[str, Any] | None) -> dict[str, Any]:
    environ = environ if isinstance(environ, Mapping) else {}
    facts = build(environ.get("pytorch_version"), environ.get("pytorch_git_version"))
    return facts | {"machine": {"gpu": str(environ["device"])} if environ.get("device") else {}}


def regression_yaml(document: Mapping[str, Any]) -> Run:
    def section(name: str) -> dict[str, Any]:
        found = document.get(name) or {}
        return {} if found in ("null", "~") else dict(found)

    name = re.sub("^null$", "", str(document.get("name", "")))
    sides = []
    for side in ("control", "treatment"):
        values = {label: change[side] for label, change in section("details").items()} | section(f"{side}_only_metrics")
        rows = list(metric_rows(values, name))
        sides.append(Run(table(rows), kind=kind(rows), origin="published", **_environ(document[f"{side}_env"])))
    either = "optim" if "optim" in (side.kind for side in sides) else "torchbench"
    return replace(sides[1], kind=either, details=Details({"userbenchmark": name}), baseline=sides[0])


def bisection(document: Mapping[str, Any]) -> Run:
    """A search with no signals beside it. Each test goes from before its first blamed pair to after its last."""
    old: dict[str, Any] = {}
    new: dict[str, Any] = {}
    alone: dict[str, Any] = {}
    benchmark = ""
    for pair in sorted(document["result"], key=lambda pair: str(pair.get("commit1_time", ""))):
        digests = [pair.get(f"commit{side}_digest") or {} for side in (1, 2)]
        before, after = (dict(digest.get("metrics", digest)) for digest in digests)
        benchmark = str(digests[0].get("name", "")) if "metrics" in digests[0] else benchmark
        shared = [label for label in before if label in after]  # the cache leaves other tests in a digest
        old = {label: before[label] for label in shared} | old
        new |= {label: after[label] for label in shared}
        alone |= {} if after else before
    unknown = [torchbench_names.parse(label, benchmark).columns for label in alone if label not in new]
    rows = list(metric_rows(alone | old, benchmark)), [*metric_rows(new, benchmark), *unknown]
    sides = [
        Run(table(own), kind=kind(own), origin="published", **build(document.get(f"{end}_version"), document.get(end)))
        for own, end in zip(rows, ("start", "end"), strict=True)
    ]
    details = {"bisection": dict(document)} | ({"userbenchmark": benchmark} if benchmark else {})
    return replace(sides[1], details=Details(details), baseline=sides[0])
