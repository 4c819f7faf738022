"""BladeDISC's summary.csv: a row for each model, and columns for each backend."""

from __future__ import annotations

import re
from collections import Counter
from pathlib import Path

from perfkit.formats.common.cells import Columns, accuracy, outcome
from perfkit.formats.common.sheets import BLANKS, Sheet
from perfkit.formats.torchbench_names import BLADE_METRICS, DTYPES, blade_target
from perfkit.metrics import ABSENT
from perfkit.records import Run, table

_COLUMN = re.compile(r"(.+?)_?\((latency|speedup|correctness|clusters|compiled|subgraphs)\)")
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
