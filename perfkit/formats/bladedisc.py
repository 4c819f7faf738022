"""BladeDISC's summary.csv, with a row for each model and columns for each backend, and the issue that it files.

The issue has TorchBench's frame, so `torchbench_issues` reads it, and hands its signals to `signal_rows` here.
"""

from __future__ import annotations

import re
from collections import Counter
from pathlib import Path

from perfkit.case import EAGER
from perfkit.comparison import thresholds
from perfkit.comparison.results import Comparison, Row
from perfkit.formats.common.cells import Columns, accuracy, number_in, outcome
from perfkit.formats.common.sheets import BLANKS, Sheet
from perfkit.formats.common.upstream_issues import escape, is_signal
from perfkit.formats.torchbench_names import DTYPES, MODES, test_of
from perfkit.metrics import ABSENT, OK, SKIPPED
from perfkit.records import Run, table
from perfkit.values import Level

_COLUMN = re.compile(r"(.+?)_?\((latency|speedup|correctness|clusters|compiled|subgraphs)\)")
SIGNAL = re.compile(r"(.+)\[(\S+) \((\w+)\)\] (?:status changed, ?)?(\S+?) ?(?:->|→) ?(\S+?)(?:, ?([+-]?[\d.e-]+) ?%)?")
MODEL_LIST_CHANGED = "model list changes, please update baseline files"
BLADE_METRICS = {"latency": "latency", "speedup": "speedup", "clusters": "graphs", "compiled": "operators"}
# The backends and metrics that upstream's issue lists, in its order.
_ISSUE_FIELDS = [(backend, "latency") for backend in ("disc", "blade", "dynamo-blade", "dynamo-disc")]
_ISSUE_FIELDS += [("disc", "operators"), ("disc", "graphs"), ("dynamo-disc", "graphs"), ("dynamo-disc", "operators")]
MIN_COSINE = 0.99  # correctness is a cosine similarity in some versions, and True or False in others


def recognises(header: list[str]) -> bool:
    return "model" in header and any(name.endswith("(latency)") for name in header)


def read(sheets: list[Sheet], path: Path) -> list[Run]:
    """The target, such as eval-cuda-fp32, is the name of the file or of its folder."""
    target = blade_target(path.stem) or blade_target(path.absolute().parent.name) or {}
    rows: list[Columns] = []
    seen: Counter[str] = Counter()
    for sheet in sheets:
        columns = [match for name in sheet.header if (match := _COLUMN.fullmatch(name))]
        for line, record in sheet.records():
            if not record.get("model") or any(column[0] not in record for column in columns if column[2] == "latency"):
                sheet.unread.append(line)
                continue
            precision = record.get("precision", "").lower()
            case: Columns = {"dtype": "" if precision in BLANKS else DTYPES.get(precision, precision), **target}
            case |= {"suite": "torchbench", "model": record["model"], "process": seen[record["model"]]}
            case["batch_size"] = sheet.batch_size(line, record.get("batch_size", ""))
            seen[record["model"]] += 1
            for column in columns:
                cell, (backend, field) = record.get(column[0], ""), column.groups()
                number, blank = sheet.number(line, cell), cell.lower() in (*BLANKS, "nan")
                row = case | {"backend": backend, "metric": BLADE_METRICS.get(field, field)}
                if field == "latency":
                    rows.append(
                        row | ({"status": ABSENT} if blank else outcome(cell if number is None else number, 1e-3))
                    )
                elif field == "correctness" and not blank:
                    rows.append(
                        row | {"metric": "accuracy", **accuracy(cell if number is None else number >= MIN_COSINE)}
                    )
                elif number is not None:
                    rows.append(row | outcome(number) | ({"unit": "count"} if field == "subgraphs" else {}))
    return [Run(table(rows), kind="blade")]


def blade_target(text: str) -> dict[str, str] | None:
    """The columns that BladeDISC's `eval-cuda-fp32` or `eval-cpu-fp32_8` stands for."""
    match = re.fullmatch(r"(eval|train)-(\w+)-([a-z0-9]+)(?:[_-](.+))?", text, re.IGNORECASE)
    if not match:
        return None
    test, device, dtype = (word.lower() for word in match.groups()[:3])
    return {
        "mode": MODES[test],
        "device": device,
        "dtype": DTYPES.get(dtype, dtype),
        "variant": match[4] or "",
        "label": text,
    }


def signal_rows(signal: re.Match[str], target: dict[str, str]) -> tuple[Columns, Columns]:
    """The old and the new row of a line of the issue that matches SIGNAL."""
    model, backend, field, old, new = signal.groups()[:5]
    row = {"suite": "torchbench", "model": model, "backend": backend, "metric": BLADE_METRICS[field], **target}
    scale = 1e-3 if field == "latency" else 1.0
    return row | outcome(number_in(old), scale), row | outcome(number_in(new), scale)


def write_issue(result: Comparison) -> str:
    """Here a plus sign means faster."""
    source = result.target.details.source_text
    place = {field: at for at, field in enumerate(_listed_fields(result))}
    targets: dict[str, list[Row]] = {name: [] for name in source.model_list_changed}
    for row in result.results:
        targets.setdefault(_target_name(result, row), []).append(row)
    lines = []
    for target, rows in targets.items():
        old_models = {row.case.model for row in rows if row.before}
        new_models = {row.case.model for row in rows if row.after}
        if not rows or old_models != new_models:
            lines += [f"- {escape(target)}:", MODEL_LIST_CHANGED]
            continue
        rows = [row for row in rows if (row.backend, row.metric) in place]
        if not result.partial:
            rows.sort(key=lambda row: (row.case.model.lower(), place[row.backend, row.metric]))
        if own := [f"\t- {line}" for row in rows if (line := _signal_line(result, row))]:
            lines += [f"- {escape(target)}:", *own]
    if lines:
        parts = ["# [TorchBench] Performance Signal Detected", "TorchBench CI has detected a performance signal."]
        parts += ["Affected Tests:", "\n".join(lines)]
    else:
        parts = ["TorchBench CI has detected no performance signal.", "Affected Tests:"]
    location = escape(source.location or result.target.name)
    parts.append(f"detail data can be seen in {location}\ncreated by TorchBench CI automatically\n")
    return "\n\n".join(parts)


def _listed_fields(result: Comparison) -> list[tuple[str, str]]:
    """For BladeDISC's own results, the backends and metrics that upstream lists; for others, those of every backend."""
    backends = list(dict.fromkeys(row.backend for row in result.results if row.backend != EAGER))
    upstream = [(backend, metric) for backend, metric in _ISSUE_FIELDS if backend in backends]
    if upstream and result.target.origin == "imported":
        return _ISSUE_FIELDS
    every = [(backend, metric) for metric in ("latency", "operators", "graphs") for backend in backends]
    return list(dict.fromkeys(upstream + every))


def _target_name(result: Comparison, row: Row) -> str:
    if blade_target(row.level.label):
        return row.level.label
    case = row.case
    precision = {long: short for short, long in DTYPES.items()}.get(case.dtype, case.dtype or "fp32")
    name = f"{test_of(case)}-{case.device or 'cpu'}-{precision}"
    rest = re.sub(r",? ", "_", result.name.configuration(case._replace(mode="", device="", dtype="")))
    return f"{name}_{rest}" if rest else name


def _signal_line(result: Comparison, row: Row) -> str:
    """Empty if the row is no signal."""

    def cell(level: Level | None, value: float | None) -> float | str:
        if value is not None:
            return round(value * 1000, 3) if row.metric == "latency" else float(value)
        if level and row.metric == "latency" and level.status not in (OK, ABSENT, SKIPPED):
            return escape(level.status)
        return "N/A"

    old, new = cell(row.before, row.old), cell(row.after, row.new)
    if row.after and row.after.status == "fail_accuracy" and result.target.origin != "imported":
        new = row.after.status if row.metric == "latency" else "N/A"
    field = {metric: word for word, metric in BLADE_METRICS.items()}[row.metric]
    name = f"{escape(row.case.model)}[{escape(row.backend)} ({field})]"
    if isinstance(old, str) and isinstance(new, str):
        return ""
    if isinstance(old, str) or isinstance(new, str):
        return f"{name} status changed, {old} -> {new}"
    if row.metric != "latency":
        return f"{name} {old:.0f} -> {new:.0f}" if old != new else ""
    if old and is_signal(result, row, thresholds.UPSTREAM["blade"]):
        return f"{name} {old} -> {new}, {round((old - new) / old * 100, 4):+}%"
    return ""
