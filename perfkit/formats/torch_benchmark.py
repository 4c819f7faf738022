"""What `torch.utils.benchmark` gives or prints. Measurements are known by their attributes, without torch."""

from __future__ import annotations

import re
from collections import Counter
from typing import Any

import pandas as pd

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


def printed_as_csv(text: str) -> str:
    """The tables that `Compare.print` wrote, as one long table. Empty for any other text."""
    if "Times are in " not in text:
        return ""
    lines: list[list[str]] = []
    waiting: list[list[str]] = []  # for their unit, which follows the table
    label, threads = "", ""
    descriptions: list[str] | None = None
    environment = ""
    for line in text.split("\n"):
        name, *cells = (cell.strip() for cell in line.split("|"))
        if title := re.fullmatch(r"\[-+ ?(.*?) ?-+\]", name):
            label, descriptions = title[1], None
        elif group := re.match(r"(\d+) threads?: -*", name):
            threads = "single" if group[1] == "1" else group[1]
        elif unit := re.match(r"Times are in \w+ \((\w+)\)", name):
            lines += [[*cells, unit[1]] for cells in waiting]
            waiting = []
        elif cells and descriptions is None:
            descriptions = cells
        elif cells and descriptions:
            if named := re.fullmatch(r"\((.+?)\) {2,}(.+)", name):
                environment, name = named.groups()
            for description, cell in zip(descriptions, cells, strict=False):
                if cell:
                    waiting.append([label, name, threads, description, environment, cell.partition("(")[0].strip()])
    header = ["suite", "name", "threads", "variant", "env", "time", "unit"]
    return pd.DataFrame(lines, columns=header).to_csv(index=False) if lines else ""
