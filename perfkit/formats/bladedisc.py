"""BladeDISC's summary.csv, with a row for each model and columns for each backend, and the issue that it files.

The issue has TorchBench's frame, so `torchbench_issues` reads it, and hands its signals to `signal_rows` here.
"""

from __future__ import annotations

import re
from collections import Counter
from pathlib import Path

from perfkit.formats.common.cells import Columns, accuracy, number_in, outcome
from perfkit.formats.common.sheets import BLANKS, Sheet
from perfkit.formats.torchbench_names import DTYPES, MODES
from perfkit.metrics import ABSENT
from perfkit.records import Run, table

_COLUMN = re.compile(r"(.+?)_?\((latency|speedup|correctness|clusters|compiled|subgraphs)\)")
SIGNAL = re.compile(r"(.+)\[(\S+) \((\w+)\)\] (?:status changed, ?)?(\S+?) ?(?:->|→) ?(\S+?)(?:, ?([+-]?[\d.e-]+) ?%)?")
MODEL_LIST_CHANGED = "model list changes, please update baseline files"
BLADE_METRICS = {"latency": "latency", "speedup": "speedup", "clusters": "graphs", "compiled": "operators"}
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
