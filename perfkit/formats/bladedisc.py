"""BladeDISC's summary.csv, with a row for each model and columns for each backend."""

from __future__ import annotations

import re
from pathlib import Path

import pandas as pd

from perfkit.formats.common.cells import Columns, accuracy, joined, mapped, outcome, scaled
from perfkit.formats.common.quantities import BLANKS
from perfkit.formats.common.sheets import SPREADSHEET_ERROR, Sheet
from perfkit.formats.torchbench_names import DTYPES, MODES
from perfkit.metrics import ABSENT
from perfkit.records import Run, table

_COLUMN = re.compile(r"(.+?)_?\((latency|speedup|correctness|clusters|compiled|subgraphs)\)")
MODEL_LIST_CHANGED = "model list changes, please update baseline files"
BLADE_METRICS = {"latency": "latency", "speedup": "speedup", "clusters": "graphs", "compiled": "operators"}
MIN_COSINE = 0.99  # correctness is a cosine similarity in some versions, and True or False in others
_BLANKS = (*BLANKS, "nan")


def recognises(headings: list[str]) -> bool:
    return "model" in headings and any(name.endswith("(latency)") for name in headings)


def read(sheets: list[Sheet], path: Path) -> list[Run]:
    """The target, such as eval-cuda-fp32, is the name of the file or of its folder."""
    target = blade_target(path.stem) or blade_target(path.absolute().parent.name) or {}
    cases, results = [], []
    for sheet in sheets:
        columns = [match for name in sheet.headings if (match := _COLUMN.fullmatch(name))]
        last_latency = max(place for place, name in enumerate(sheet.headings) if name.endswith("(latency)"))
        sheet.set_aside((sheet.text("model") == "") | (sheet.widths <= last_latency))
        dtypes = sheet.text("precision").str.lower().replace(DTYPES | dict.fromkeys(BLANKS, ""))
        case = {"suite": "torchbench", "model": sheet.text("model"), "dtype": dtypes, **target}
        cases.append(pd.DataFrame(case | {"batch_size": sheet.batch_sizes("batch_size")}))
        results += [_results(sheet, column[0], column[1], column[2]) for column in columns]
    lines = pd.concat(cases)
    return [Run(table(joined(lines.assign(process=lines.groupby("model").cumcount()), results)), kind="blade")]


def _results(sheet: Sheet, heading: str, backend: str, field: str) -> pd.DataFrame:
    numbers = sheet.numbers(heading)
    if field == "correctness":
        verdicts = sheet.text(heading).mask(numbers.notna(), (numbers >= MIN_COSINE).astype(str))
        return mapped(accuracy, verdicts[~verdicts.str.lower().isin(_BLANKS)]).assign(
            backend=backend, metric="accuracy"
        )
    rows = {"backend": backend, "metric": BLADE_METRICS.get(field, field)}
    if field == "latency":
        words = mapped(_without_latency, sheet.text(heading, numbers.isna()))
        return pd.DataFrame({"value": scaled(numbers, 1e-3), **rows, **words})
    return pd.DataFrame({"value": numbers.dropna(), **rows, **({"unit": "count"} if field == "subgraphs" else {})})


def _without_latency(word: str) -> Columns:
    return {"status": ABSENT} if word.lower() in _BLANKS or SPREADSHEET_ERROR.fullmatch(word) else outcome(word)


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
