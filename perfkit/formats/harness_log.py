"""The console log of benchmarks/dynamo, alone or as the `bad commit` and `last good commit` logs of an issue."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from perfkit.details import Details
from perfkit.formats import dynamo_csv, table_finding
from perfkit.formats.common import documents, sheets
from perfkit.formats.common.outcomes import build, outcomes
from perfkit.formats.common.text import Refused
from perfkit.formats.intel_repro_line import find_repro
from perfkit.formats.torchbench_names import MODES
from perfkit.records import Notice, Run, table

_DEVICE = "|".join(dynamo_csv.DEVICES)
_START = re.compile(
    rf"(?:^|[\]Z] )[ >]*({_DEVICE}) +(eval|train) +([\w./-]+)(?= *$| +\d+\.\d+x| +[A-Za-z\[]| {{8}})", re.MULTILINE
)
_RESULT = re.compile(
    r"(?:^|\s)(?:(?P<speedup>\d+\.\d{2,})x|(?P<verdict>pass\w*|fail_\w+|eager_\w+|PASS|FAIL))(?: p=\S+| SAME)? *$",
    re.MULTILINE,
)
_CSV_LINE = re.compile(rf"(?<![^\s])(?:dev,name|{_DEVICE}),\S+")
_SIDE = re.compile(
    r"^[^\n,]{0,40}?\b(bad|guilty|good) commit\b\W{0,9}(?:\S*/)?([0-9a-f]{7,40})?", re.IGNORECASE | re.MULTILINE
)
_CRASH = re.compile(r"traceback|error|exception|fail|fault|abort|time(d ?)?out|out of memory|skip", re.IGNORECASE)
_FROM_REPRO = ("suite", "dtype", "layout", "shape", "wrapper", "threads", "backend")


def recognises(text: str) -> bool:
    has_sides = "good commit" in text[:1_000_000].lower() and "dev,name," in text
    start = _START.search(text) if " eval " in text or " train " in text else None
    if has_sides or start is None:
        return has_sides
    return bool(_RESULT.search(text, start.end())) or not re.search(r"^\|.*\|", text, re.MULTILINE)


def read(text: str, path: Path) -> Run:
    text = documents.plain(text)
    marks = list(_SIDE.finditer(text))
    sections: dict[bool, Run] = {}  # by whether it is the good one
    for mark, end in zip(marks, [*(mark.start() for mark in marks[1:]), len(text)], strict=False):
        run = replace(_run(text[mark.end() : end], text, path), **build(commit=mark[2]))
        if len(run.samples) and sections.setdefault(mark[1].lower() == "good", run) is not run:
            raise Refused(
                f"it has two logs of a {mark[1].lower()} commit. Save each pair of logs in a file of its own."
            )
    return replace(sections[False], baseline=sections[True]) if len(sections) == 2 else _run(text, text, path)


def _run(log: str, whole: str, path: Path) -> Run:
    """A model's CSV line says more than its line on the console, and takes its place."""
    repro = find_repro(log) or find_repro(whole) or {}
    named = dynamo_csv.from_path(path) | {name: repro[name] for name in _FROM_REPRO if repro.get(name, "all") != "all"}
    pieces = np.array(_START.split(log)[1:], object).reshape(-1, 4)
    models = pd.DataFrame(pieces, columns=["device", "mode", "model", "output"], dtype=object).replace({"mode": MODES})
    of_csv = _of_csv(log, path, named | ({"mode": models["mode"][0]} if models["mode"].nunique() == 1 else {}))
    models = models.join(models.output.str.extract(_RESULT)).assign(process=models.index)
    models = models[~models.model.isin(of_csv.samples.model)]

    is_verdict = models.verdict.notna()
    cells = models.verdict.str.lower().where(is_verdict, models.speedup)
    cells = cells.where(cells.notna() & (models.speedup.astype(float) != 0), "the log gives no result")
    rows = models.assign(**{name: named[name] for name in named.keys() - {"device", "mode"}})
    rows = rows.assign(metric=np.where(is_verdict, "accuracy", "speedup"), **outcomes(cells, 1.0, is_verdict))
    notices = of_csv.notices
    last = models[models.process == len(pieces) - 1]
    if len(last) and not (_RESULT.search(last.output.item()) or _CRASH.search(last.output.item())):
        text = f"{path.name} breaks off at {last.model.item()}, so that result and any later ones are missing."
        notices += (Notice("unread_results", f"{text} Run the job again, or copy the whole log."),)
    samples = pd.concat([of_csv.samples, table(rows)], ignore_index=True)
    return replace(of_csv, details=Details({"incidental": of_csv.samples.empty}), samples=samples, notices=notices)


def _of_csv(log: str, path: Path, named: dict[str, str]) -> Run:
    lines = "\n".join(_CSV_LINE.findall(log))
    tables = table_finding.in_delimited(lines[lines.find("dev,name") :]).sheets if "dev,name" in lines else []
    tables = [sheet for sheet in tables if dynamo_csv.recognises(sheet.headings)]
    run = dynamo_csv.read(tables, path, named)[0] if tables else Run(table([]), kind="inductor")
    cut_short = [line for sheet in tables for line in sheet.unread]
    return replace(run, notices=run.notices + sheets.unread_notices(cut_short, [], path.name))
