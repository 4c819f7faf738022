"""What `torch.utils.benchmark` gives. Measurements are known by their attributes, without torch."""

from __future__ import annotations

from collections import Counter
from typing import Any

from perfkit.records import Run, table


def measurements_in(given: Any) -> list[Any]:
    """Those of a Measurement, a list of them or a Compare. Empty for anything else."""
    items = getattr(given, "_results", given)
    items = list(items) if isinstance(items, (list, tuple)) else [items]
    return items if all(hasattr(item, "raw_times") and hasattr(item, "task_spec") for item in items) else []


def read(measurements: list[Any]) -> Run:
    """As in `Compare`, the label names the suite and the sub-label the case. One task measured twice is a repeat."""
    environments = {one.task_spec.env for one in measurements}
    repeats: Counter[tuple[str, ...]] = Counter()
    rows = []
    for one in measurements:
        task = one.task_spec
        variant = [task.description, task.env if len(environments) > 1 else None]
        case = {
            "suite": task.label or "",
            "model": task.sub_label or " ".join(task.stmt.split()),
            "threads": "single" if task.num_threads == 1 else str(task.num_threads),
            "variant": ", ".join(filter(None, variant)),
        }
        process = repeats[tuple(case.values())]
        repeats[tuple(case.values())] += 1
        for number, seconds in enumerate(one.times):
            rows.append(case | {"metric": "latency", "value": seconds, "process": process, "round": number})
    name = environments.pop() if len(environments) == 1 else None
    return Run(table(rows), name=name or "measurements", source="torch.utils.benchmark")
