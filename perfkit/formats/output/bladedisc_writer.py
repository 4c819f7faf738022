"""Write the issue that BladeDISC files. In it a plus sign means faster."""

from __future__ import annotations

import math
import re
from typing import Any

import pandas as pd

from perfkit.case import EAGER, Namer, case_of
from perfkit.comparison import thresholds
from perfkit.comparison.comparing import Comparison
from perfkit.formats.bladedisc import BLADE_METRICS, MODEL_LIST_CHANGED, blade_target
from perfkit.formats.output.signals import escape, is_signal
from perfkit.formats.torchbench_names import DTYPES, test_of

# The backends and metrics that upstream's issue lists, in its order.
_ISSUE_FIELDS = [(backend, "latency") for backend in ("disc", "blade", "dynamo-blade", "dynamo-disc")]
_ISSUE_FIELDS += [("disc", "operators"), ("disc", "graphs"), ("dynamo-disc", "graphs"), ("dynamo-disc", "operators")]
_FIELD_NAMES = {metric: word for word, metric in BLADE_METRICS.items()}
_PRECISIONS = {long: short for short, long in DTYPES.items()}


def write_issue(result: Comparison) -> str:
    source = result.target.details.source_text
    rows = _listed_rows(result)
    lines = []
    for target in dict.fromkeys([*source.model_list_changed, *rows.target.sort_index()]):
        own = rows[rows.target == target]
        if own.empty or set(own.model[own.old_status.notna()]) != set(own.model[own.new_status.notna()]):
            lines += [f"- {escape(target)}:", MODEL_LIST_CHANGED]
        elif signals := [f"\t- {line}" for line in map(_signal_line, own[own.place.notna()].itertuples()) if line]:
            lines += [f"- {escape(target)}:", *signals]
    if lines:
        parts = ["# [TorchBench] Performance Signal Detected", "TorchBench CI has detected a performance signal."]
        parts += ["Affected Tests:", "\n".join(lines)]
    else:
        parts = ["TorchBench CI has detected no performance signal.", "Affected Tests:"]
    location = escape(source.location or result.target.name)
    parts.append(f"detail data can be seen in {location}\ncreated by TorchBench CI automatically\n")
    return "\n\n".join(parts)


def _listed_rows(result: Comparison) -> pd.DataFrame:
    """The rows in the issue's order, each with its `target` and its `place` among a model's lines, if it has one."""
    rows = result.frame
    places = {field: place for place, field in enumerate(_listed_fields(result))}
    rows = rows.assign(
        target=[_target_name(row, result.name) for row in rows.itertuples()],
        place=[places.get(field, math.nan) for field in zip(rows.backend, rows.metric, strict=True)],
        is_signal=is_signal(result, thresholds.UPSTREAM["blade"]),
        lower_name=rows.model.str.lower(),
    )
    if result.target.origin != "imported":  # upstream's own files give a time even for wrong outputs
        rows["new"] = rows.new.mask(rows.new_status == "fail_accuracy")
    return rows if result.partial else rows.sort_values(["lower_name", "place"], kind="stable")


def _listed_fields(result: Comparison) -> list[tuple[str, str]]:
    """For BladeDISC's own results, the backends and metrics that upstream lists; for others, those of every backend."""
    backends = [backend for backend in result.frame.backend.unique() if backend != EAGER]
    upstream = [(backend, metric) for backend, metric in _ISSUE_FIELDS if backend in backends]
    if upstream and result.target.origin == "imported":
        return _ISSUE_FIELDS
    every = [(backend, metric) for metric in ("latency", "operators", "graphs") for backend in backends]
    return list(dict.fromkeys(upstream + every))


def _target_name(row: Any, name: Namer) -> str:
    """Such as `eval-cuda-fp32`."""
    if blade_target(row.label):
        return row.label
    case = case_of(row)
    target = f"{test_of(case)}-{case.device or 'cpu'}-{_PRECISIONS.get(case.dtype, case.dtype or 'fp32')}"
    rest = re.sub(r",? ", "_", name.configuration(case._replace(mode="", device="", dtype="")))
    return f"{target}_{rest}" if rest else target


def _signal_line(row: Any) -> str:
    """Empty if the row is no signal."""

    def cell(value: float, failed: bool, status: str) -> float | str:
        if not math.isnan(value):
            return round(value * 1000, 3) if row.metric == "latency" else value
        return escape(status) if failed and row.metric == "latency" else "N/A"

    old, new = cell(row.old, row.old_failed, row.old_status), cell(row.new, row.new_failed, row.new_status)
    name = f"{escape(row.model)}[{escape(row.backend)} ({_FIELD_NAMES[row.metric]})]"
    if isinstance(old, str) and isinstance(new, str):
        return ""
    if isinstance(old, str) or isinstance(new, str):
        return f"{name} status changed, {old} -> {new}"
    if row.metric != "latency":
        return f"{name} {old:.0f} -> {new:.0f}" if old != new else ""
    if old and row.is_signal:
        return f"{name} {old} -> {new}, {round((old - new) / old * 100, 4):+}%"
    return ""
