"""Write the issue that BladeDISC files. In it a plus sign means faster."""

from __future__ import annotations

import re
from typing import Any

import pandas as pd

from perfkit.case import EAGER, Namer, case_of
from perfkit.comparison import frames, thresholds
from perfkit.comparison.comparing import Comparison
from perfkit.formats.bladedisc import BLADE_METRICS, MODEL_LIST_CHANGED, blade_target
from perfkit.formats.output.signals import escape, is_signal
from perfkit.formats.torchbench_names import DTYPES, test_of
from perfkit.reporting.rendering import render

# The backends and metrics that upstream's issue lists, in its order.
_ISSUE_FIELDS = [(backend, "latency") for backend in ("disc", "blade", "dynamo-blade", "dynamo-disc")]
_ISSUE_FIELDS += [("disc", "operators"), ("disc", "graphs"), ("dynamo-disc", "graphs"), ("dynamo-disc", "operators")]
_FIELD_NAMES = {metric: word for word, metric in BLADE_METRICS.items()}
_PRECISIONS = {long: short for short, long in DTYPES.items()}


def write_issue(result: Comparison) -> str:
    source = result.target.details.source_text
    rows = _listed_rows(result)
    targets: dict[str, list[Any]] = {}  # the signals of each; none if its list of models changed
    for target in dict.fromkeys([*source.model_list_changed, *rows.target.sort_index()]):
        own = rows[rows.target == target]
        if own.empty or set(own.model[own.old_status.notna()]) != set(own.model[own.new_status.notna()]):
            targets[target] = []
        elif own.is_signal.any():
            targets[target] = list(own[own.is_signal].itertuples())
    return render(
        "bladedisc_issue.md.j2",
        targets=targets,
        location=source.location or result.target.name,
        model_list_changed=MODEL_LIST_CHANGED,
        fields=_FIELD_NAMES,
        escape=escape,
    )


def _listed_rows(result: Comparison) -> pd.DataFrame:
    """The rows in the issue's order, with latencies in milliseconds as it rounds them."""
    rows = result.frame.copy()
    is_latency = rows.metric == "latency"
    if result.target.origin != "imported":  # upstream's own files give a time even for wrong outputs
        rows["new"] = rows.new.mask(rows.new_status == "fail_accuracy")
    for side in frames.SIDES:
        rows[side] = rows[side].mask(is_latency, rows[side].map(lambda seconds: round(seconds * 1000, 3)))
        failure = rows[f"{side}_status"].where(rows[f"{side}_failed"] & is_latency, "N/A")
        rows[f"{side}_text"] = rows[side].astype("string").fillna(failure)

    places = {field: place for place, field in enumerate(_listed_fields(result))}
    rows = rows.assign(
        target=[_target_name(row, result.name) for row in rows.itertuples()],
        place=pd.MultiIndex.from_frame(rows[["backend", "metric"]]).map(places),
        lower_name=rows.model.str.lower(),
        status_changed=rows.old.isna() != rows.new.isna(),
    )
    time_moved = (rows.old != 0) & is_signal(result, thresholds.UPSTREAM["blade"])
    moved = time_moved.where(is_latency, rows.old != rows.new) & rows.old.notna()
    rows["is_signal"] = rows.place.notna() & (rows.status_changed | moved)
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
