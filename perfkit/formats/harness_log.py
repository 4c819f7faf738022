"""The console log of benchmarks/dynamo, alone or as the `bad commit` and `last good commit` logs of an issue."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path

from perfkit.details import Details
from perfkit.formats import dynamo_csv
from perfkit.formats.common import documents, sheets
from perfkit.formats.common.cells import Columns, build
from perfkit.formats.common.text import Refused
from perfkit.formats.intel_repro_line import find_repro
from perfkit.formats.torchbench_names import MODES
from perfkit.records import Notice, Run, table

_DEVICE = "|".join(dynamo_csv.DEVICES)
_START = re.compile(
    rf"(?:^|[\]Z] )[ >]*({_DEVICE}) +(eval|train) +([\w./-]+)(?= *$| +\d+\.\d+x| +[A-Za-z\[]| {{8}})", re.MULTILINE
)
_RESULT = re.compile(
    r"(?:^|\s)(?:(\d+\.\d{2,})x|(pass\w*|fail_\w+|eager_\w+|PASS|FAIL))(?: p=\S+| SAME)? *$", re.MULTILINE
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
    starts = list(_START.finditer(log))
    modes = {MODES[start[2]] for start in starts}
    lines = sheets.delimited("\n".join(_CSV_LINE.findall(log)), ",")
    found, _ = sheets.split(lines, lambda line, _: dynamo_csv.recognises(line.header), ",", prose=False)
    of_csv = dynamo_csv.read(found, path, named | ({"mode": modes.pop()} if len(modes) == 1 else {}))[0]
    in_csv = set(of_csv.samples["model"])
    rows: list[Columns] = []
    for process, (start, end) in enumerate(zip(starts, [*(one.start() for one in starts[1:]), len(log)], strict=False)):
        if start[3] in in_csv:
            continue
        case = named | {"device": start[1], "mode": MODES[start[2]], "model": start[3], "process": process}
        result = _RESULT.search(log, start.end(), end)
        if result and result[2]:
            rows += dynamo_csv.results(case, {"accuracy": result[2]})
        elif result:
            rows += dynamo_csv.results(case, {"speedup": float(result[1])})
        else:
            rows.append(case | {"metric": "speedup", "status": "failed", "reason": "the log gives no result"})
    cut_short = [line for sheet in found for line in sheet.unread]
    notices = of_csv.notices + sheets.unread_notices(cut_short, [], path.name)
    if starts and starts[-1][3] not in in_csv and _breaks_off(log[starts[-1].end() :]):
        text = f"{path.name} breaks off at {starts[-1][3]}, so that result and any later ones are missing."
        notices += (Notice("unread_results", f"{text} Run the job again, or copy the whole log."),)
    samples = table([*of_csv.samples.to_dict("records"), *rows])
    return replace(of_csv, details=Details({"incidental": not in_csv}), samples=samples, notices=notices)


def _breaks_off(end: str) -> bool:
    """Whether what follows the last model's name holds neither its result nor its failure."""
    return not (_RESULT.search(end) or _CRASH.search(end))
