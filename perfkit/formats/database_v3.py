"""Records of the PyTorch benchmark database, version 3. One record is one metric."""

from __future__ import annotations

import datetime
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from perfkit.case import CASE, EAGER
from perfkit.details import Details
from perfkit.formats import dynamo_csv
from perfkit.formats.common.cells import Columns, accuracy, build, number_in, outcome
from perfkit.formats.common.quantities import unit_inside
from perfkit.formats.table_columns import changes_every_run
from perfkit.metrics import METRICS, direction
from perfkit.records import Run, find_date, kind_of, table

Record = Mapping[str, Any]
_NOT_SETTINGS = {
    "description",
    "output",
    "only",
    "filter",
    "exclude",
    "exclude_exact",
    "partition_id",
    "total_partitions",
    "accuracy",
    "performance",
    "batch_size",
    "unit",
    "status",
    "reason",
    "process",
}


def recognises(record: Any) -> bool:
    return (
        isinstance(record, dict)
        and isinstance(record.get("metric"), dict)
        and ("benchmark" in record or "model" in record)
    )


def read(records: list[Record], path: Path) -> list[Run]:
    """One run for each commit and workflow that the records name; most files name none."""
    by_run = defaultdict(list)
    for record in records:
        by_run[str(record.get("head_sha") or ""), str(record.get("workflow_id") or "")].append(record)
    runs = []
    for (commit, workflow), own in by_run.items():
        samples = table(_rows(own, dynamo_csv.from_path(path)["suite"]))
        facts: dict[str, Any] = build(commit=commit) | {"date": _date(own[0].get("timestamp"))}
        runs.append(Run(samples, kind=kind_of(samples), details=Details({"part": workflow}), **facts))
    return runs


def _date(stamp: Any) -> str:
    stamp = number_in(str(stamp or ""))
    if isinstance(stamp, str) or stamp < 1e9:
        return find_date(str(stamp).removesuffix(".0"))
    return datetime.datetime.fromtimestamp(stamp / (1000 if stamp > 1e11 else 1), datetime.UTC).date().isoformat()


def _case(record: Record, suite_of_file: str) -> tuple[Columns, dict[str, str]]:
    """The record's columns, and its other settings as text."""
    benchmark, model = record.get("benchmark") or {}, record.get("model") or {}
    extra = {**(benchmark.get("extra_info") or {}), **(model.get("extra_info") or {})}

    def on(*names: str) -> bool:
        return any(str(extra.get(name)).lower() == "true" for name in names)

    harness = benchmark.get("name") == "TorchInductor"
    origin = next(filter(None, model.get("origins") or []), suite_of_file if harness else benchmark.get("name", ""))
    case = {
        "suite": origin,
        "model": model.get("name") or benchmark["name"],
        "mode": benchmark.get("mode"),
        "dtype": benchmark.get("dtype"),
        "backend": "dynamo-eager" if harness and model.get("backend") == EAGER else model.get("backend"),
        "device": extra.get("device"),
        "batch_size": extra.get("batch_size"),
        "shape": "dynamic" if on("is_dynamic", "dynamic_shapes", "dynamic_batch_only") else "",
        "wrapper": "cpp" if on("cpp_wrapper") else "",
        "layout": "last" if on("channels_last") else "",
        "threads": {"1": "single"}.get(str(extra.get("threads")), ""),
    }
    if benchmark.get("name") == "perfkit":
        case |= {name: extra[name] for name in CASE[3:] if name in extra}
    settings = {name: json.dumps(value).strip('"') for name, value in extra.items() if name not in _NOT_SETTINGS}
    settings = {name: text for name, text in settings.items() if not _is_passing(name, text)}
    return {name: str(value or "") for name, value in case.items()}, settings


def _is_passing(name: str, text: str) -> bool:
    """Whether it is a measurement or the like, which is another in each run."""
    is_measured = isinstance(number_in(text), float) and (direction(name, "") or re.search(r"\.\d{3}", text))
    return bool(is_measured) or changes_every_run(name, text)


def _rows(records: list[Record], suite_of_file: str) -> Iterator[Columns]:
    described = [(*_case(record, suite_of_file), record) for record in records]
    first: dict[tuple[str, ...], dict[str, str]] = {}
    telling: set[str] = set()  # the settings in which otherwise equal records differ
    for case, settings, record in described:
        earlier = first.setdefault((*case.values(), record["metric"]["name"]), settings)
        telling |= {name for name in settings | earlier if settings.get(name) != earlier.get(name)}
    repeats: Counter[tuple[Any, ...]] = Counter()
    lines: dict[tuple[Any, ...], dict[str, Any]] = defaultdict(dict)  # the harness's CSV lines, put together again
    for case, settings, record in described:
        if telling:
            case["variant"] = ", ".join(f"{name}={settings[name]}" for name in sorted(telling) if name in settings)
        metric, extra = record["metric"], record["metric"].get("extra_info") or {}
        values = metric.get("benchmark_values") or extra.get("benchmark_values") or [None]
        values = values if isinstance(values, list) else [values]
        values = [number_in(value) if isinstance(value, str) else value for value in values]
        name, source = str(metric["name"]), (record.get("benchmark") or {}).get("name")
        process = repeats[*case.values(), name]
        repeats[*case.values(), name] += 1
        if source == "TorchInductor":
            if name in (*dynamo_csv.NUMBERS, "accuracy") and values[0] is not None:
                lines[*case.items(), ("process", process)][name] = values[0]
            continue
        unit, scale = unit_inside(str(metric.get("unit") or extra.get("unit") or ""))
        if source == "perfkit" and name in METRICS:
            unit = METRICS[name].unit
        for index, value in enumerate(values):
            row = case | {"metric": name, "unit": unit, "process": process, "round": index}
            passes = name == "accuracy" and isinstance(value, str)
            yield row | (accuracy(value) | {"unit": "pass"} if passes else outcome(value, scale))
    for columns, values_by_name in lines.items():
        yield from dynamo_csv.results(dict(columns), values_by_name)
