"""A run as records of the PyTorch benchmark database, version 3."""

from __future__ import annotations

import json
from typing import Any

from perfkit.case import CASE, KEY
from perfkit.formats.output.exporting import Files, exported_results
from perfkit.records import Run
from perfkit.results import counted_samples, with_speedups


def export(run: Run) -> Files:
    """One record on each line, in seconds and bytes. Each value is one process's median."""
    medians = counted_samples(with_speedups(run.samples)).groupby([*KEY, "process"], sort=False).value.median()
    medians = medians.groupby(KEY).agg(list).rename("medians")
    records = []
    for row in exported_results(run).join(medians, on=KEY).itertuples():
        extra = {name: getattr(row, name) for name in (*CASE[3:], "batch_size", "unit")}
        benchmark = {"name": "perfkit", "mode": row.mode, "dtype": row.dtype, "extra_info": extra}
        model = {"name": row.model, "type": "OSS model", "backend": row.backend, "origins": [row.suite]}
        records.append({"benchmark": benchmark, "model": model, "metric": {"name": row.metric, **_values(row)}})
    return file_of(records, run)


def file_of(records: list[dict[str, Any]], run: Run) -> Files:
    commit = {"head_sha": run.commits["torch"]} if "torch" in run.commits else {}
    text = "".join(json.dumps(record | commit) + "\n" for record in records)
    return {"benchmark-results.json": text} if records else {}


def _values(row: Any) -> dict[str, Any]:
    """The schema takes only numbers as values, so a word goes under `extra_info`."""
    if row.failed:
        return {"extra_info": {"benchmark_values": [row.status]}}
    if row.unit == "pass":
        return {"extra_info": {"benchmark_values": ["pass"]}}
    return {"benchmark_values": row.medians if row.repeats else []}
