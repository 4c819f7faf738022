"""A long table of names and values, from anywhere; and perfkit's own CSV files."""

from __future__ import annotations

import datetime
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from perfkit.case import CASE
from perfkit.details import Details
from perfkit.errors import suggest
from perfkit.formats import torchbench_names
from perfkit.formats.common.cells import Columns, accuracy, build, outcome
from perfkit.formats.common.exporting import Files
from perfkit.formats.common.sheets import BLANKS, Sheet, SheetLine
from perfkit.formats.common.text import Refused
from perfkit.metrics import METRICS, OK, SKIPPED, metric_info
from perfkit.records import Notice, Run, find_date, kind_of, table
from perfkit.reporting.writers import csv_text

_NAMES = ("model", "name", "benchmark", "test", "series")
_VALUE = re.compile(r"(value|latency|time|duration|throughput|memory|seconds)(?:_?[(\[]([^)\]]+)[)\]]|_([^_]+))?")
_SAME = {
    "timestamp": "date",
    "nightly": "date",
    "torch": "version",
    "torch_version": "version",
    "units": "unit",
    "pytorch_version": "version",
    "sha": "commit",
    "thread": "threads",
    "batch": "batch_size",
}
_KNOWN = {
    *CASE,
    "backend",
    "metric",
    "unit",
    "better",
    "higher_is_better",
    "batch_size",
    "status",
    "reason",
    "process",
    "round",
    "date",
    "version",
    "commit",
    "run",
    "label",
    "change",
    "log",
}
_REMARKS = re.compile(
    r"|unnamed.*|id|index|position|iter.*|rep(eat.*)?|trial|sample|notes?|comments?|std.*|min|max|err.*"
)
_FINE = ("", OK, "pass", "passed", "success", "succeeded", "successful", "done", "complete", "completed", "true", "yes")

# A unit as people write it -> the unit inside, and the factor to it.
UNITS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), ("s", 1.0)),
    **dict.fromkeys(("ms", "msec", "millisecond", "milliseconds"), ("s", 1e-3)),
    **dict.fromkeys(("us", "µs", "μs", "usec", "microsecond", "microseconds"), ("s", 1e-6)),
    **dict.fromkeys(("ns", "nsec", "nanosecond", "nanoseconds"), ("s", 1e-9)),
    **dict.fromkeys(("min", "minutes"), ("s", 60.0)),
    **dict.fromkeys(("b", "byte", "bytes"), ("B", 1.0)),
    **{f"{prefix}b": ("B", 1000.0**power) for power, prefix in enumerate("kmgt", 1)},
    **{f"{prefix}ib": ("B", 1024.0**power) for power, prefix in enumerate("kmgt", 1)},
}


def recognises(header: list[str]) -> bool:
    named = any(name in header for name in _NAMES) and not {"dev", "speedup"} <= set(header)
    return named and bool(_value_columns(header) or _is_comparison(header))


def _is_comparison(header: list[str]) -> bool:
    return {"metric", "old", "new", "change", "verdict"} <= set(header)


def _value_columns(header: list[str]) -> list[re.Match[str]]:
    """`value` if there is one, else each column that names a metric. Beside another, a bare `time` is a clock's."""
    matches = [m for name in header if (m := _VALUE.fullmatch(name)) and (not m[3] or m[3] in UNITS)]
    return [m for m in matches if m[1] == "value"][:1] or [m for m in matches if m[0] != "time"] or matches


def read(sheets: list[Sheet], path: Path) -> list[Run]:
    """One run for each date, version, commit or run that the table names. A repeated row is one more process."""
    if _is_comparison(sheets[0].header):
        return [_comparison(sheets)]
    groups: dict[tuple[str, ...], list[tuple[Columns, dict[str, str]]]] = defaultdict(list)
    notices: dict[Notice, None] = {}
    for sheet in sheets:
        values = _value_columns(sheet.header)
        name = next(column for column in _NAMES if column in sheet.header)
        used = {*_KNOWN, name, *(value[0] for value in values)}
        lines = [
            (line, {_SAME.get(column, column): cell for column, cell in record.items()})
            for line, record in sheet.records()
        ]
        day_first = _day_first([record.get("date", "") for _, record in lines])
        for line, record in lines:
            if not record.get(name) or values[0][0] not in record:
                sheet.unread.append(line)
                continue
            date = _date(line, record.get("date", ""), day_first)
            others = {key: cell for key, cell in record.items() if key not in used and not _REMARKS.fullmatch(key)}
            for column in (column for column, cell in others.items() if re.fullmatch(r"\d+[.,]\d+", cell)):
                advice = "To compare it, give it rows of its own with `metric` and `value` columns."
                notices[Notice("unread_column", f"The column {column} is not compared. {advice}")] = None
            rows = [_row(sheet, line, record | {"model": record[name]}, value, notices) for value in values]
            if len({row["metric"] for row in rows}) < len(rows):
                rows = [row | {"metric": value[1]} for row, value in zip(rows, values, strict=True)]
            run = date, *(record.get(column, "") for column in ("run", "version", "commit"))
            groups[run] += [(row, dict(others)) for row in rows]
    runs = []
    for (date, label, version, commit), found in groups.items():
        samples = table(_numbered(found, notices))
        facts = build(version, commit)
        facts["date"] = date or facts["date"]
        runs.append(
            Run(
                samples,
                name=label,
                kind=kind_of(samples),
                notices=tuple(notices),
                details=Details({"part": label}),
                **facts,
            )
        )
    return runs or [Run(table([]))]


def _row(
    sheet: Sheet, line: SheetLine, record: dict[str, str], value: re.Match[str], notices: dict[Notice, None]
) -> Columns:
    row: Columns = {name: record.get(name, "") for name in (*CASE, "backend", "label", "reason", "log")}
    row |= {"machine": record.get("machine", ""), "hardware": record.get("hardware", record.get("machine", ""))}
    for name in ("mode", "device", "dtype", "threads", "shape", "wrapper", "layout", "backend"):
        row[name] = torchbench_names.MODES.get(row[name].lower(), row[name].lower())
    written = value[2] or value[3] or record.get("unit") or ("s" if value[1] == "seconds" else "")
    unit, scale = UNITS.get(re.sub(r"/(it|iter|op|call|step|batch)$", "", written.lower()), (written, 1.0))
    by_unit = {"s": "latency", "B": "peak_memory"}.get(
        unit, "throughput" if metric_info("", unit).better == "higher" else ""
    )
    by_column = {"value": "value", "throughput": "throughput", "memory": "peak_memory"}.get(value[1], "latency")
    metric = record.get("metric", "").lower().replace(" ", "_") or by_unit or by_column
    usual = METRICS[metric].unit if metric in METRICS else unit
    if usual in ("s", "B") and not written:
        notices[
            Notice("unit_assumed", f"No unit is given for {metric}, so it is read as {usual}. Add a unit column.")
        ] = None
    elif usual in ("s", "B") and unit != usual:
        raise Refused(f"in {line.quote()}, {written!r} is no unit of {metric}.{suggest(written, UNITS)}")
    row |= {"metric": metric, "unit": unit or usual, "batch_size": sheet.batch_size(line, record.get("batch_size", ""))}
    if direction := (record.get("better") or record.get("higher_is_better", "")).lower():
        if direction not in ("higher", "true", "yes", "1", "lower", "false", "no", "0"):
            raise Refused(f"in {line.quote()}, {direction!r} does not say which way is better. Write higher or lower.")
        row["better"] = "higher" if direction in ("higher", "true", "yes", "1") else "lower"
    for name in ("process", "round"):
        if (index := sheet.number(line, record.get(name, ""))) is not None:
            row[name] = max(0, int(min(index, 1e9)))
    cell, status = record.get(value[0], ""), record.get("status", "")
    number = sheet.number(line, cell)
    if unicodedata.normalize("NFKC", status).lower().rstrip(".!") not in _FINE:
        return row | {"status": SKIPPED if status.lower().startswith("skip") else status}
    if metric == "accuracy" and (number is None or unit == "pass"):
        return row | accuracy(cell if number is None else bool(number))
    row["unit"] = unit if metric == "accuracy" else row["unit"]  # a score, not a pass or a fail
    return row | outcome(number if number is not None else "" if cell.lower() in BLANKS else cell, scale)


def _numbered(found: list[tuple[Columns, dict[str, str]]], notices: dict[Notice, None]) -> Iterator[Columns]:
    """If rows that would be repeats differ in a column that perfkit does not know, that column tells cases apart."""

    def key(row: Columns) -> tuple[Any, ...]:
        return tuple(row.get(name) for name in (*CASE, "backend", "metric", "process", "round"))

    first: dict[tuple[Any, ...], dict[str, str]] = {}
    telling = set()
    for row, others in found:
        others["batch_size"] = row["batch_size"]
        earlier = first.setdefault(key(row), others)
        telling |= {
            name for name in others if others[name] != earlier.get(name) and (name != "batch_size" or others[name])
        }
    if telling:
        text = f"Rows of one name differ in {', '.join(sorted(telling))}, so they are read as different cases."
        notices[Notice("columns_as_variant", text)] = None
    seen: Counter[tuple[Any, ...]] = Counter()
    for row, others in found:
        row["variant"] = ", ".join(
            filter(None, [row["variant"], *(f"{n}={others.get(n, '')}" for n in sorted(telling))])
        )
        repeat = seen[key(row)]
        seen[key(row)] += 1
        free = "round" if "process" in row else "process"
        yield row | {free: row.get(free, 0) + repeat}


_NUMERIC_DATE = re.compile(r"(\d{1,2})([/.-])(\d{1,2})\2(\d{4}|\d\d)\b")


def _day_first(cells: list[str]) -> bool | None:
    """Whether dates such as 01/02/2024 put the day first; None if no date in the column settles it."""
    for match in filter(None, map(_NUMERIC_DATE.match, cells)):
        if match[2] == "." or int(match[1]) > 12 or int(match[3]) > 12:
            return int(match[3]) <= 12
    return None


def _date(line: SheetLine, cell: str, day_first: bool | None) -> str:
    if not cell or (found := find_date(cell)):
        return cell and found
    forms = ["%Y-%m-%d", "%Y/%m/%d", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%d-%b-%Y", "%d-%b-%y"]
    if match := _NUMERIC_DATE.match(cell):
        if day_first is None and int(match[1]) != int(match[3]):
            raise Refused(f"in {line.quote()}, {cell} could have the day or the month first. Write it as YYYY-MM-DD.")
        cell, order = match[0], ("%d", "%m") if day_first else ("%m", "%d")
        forms = [match[2].join([*order, "%Y" if len(match[4]) == 4 else "%y"])]
    for form in forms:
        try:
            return datetime.datetime.strptime(cell, form).date().isoformat()
        except ValueError:
            continue
    raise Refused(f"in {line.quote()}, {cell!r} is not a date. Write it as YYYY-MM-DD.")


def _comparison(sheets: list[Sheet]) -> Run:
    """What `--format csv` wrote: both sides' values and statuses, without their samples."""
    sides: dict[str, list[Columns]] = {"old": [], "new": []}
    percent_only = with_intervals = False
    for sheet in sheets:
        for line, record in sheet.records():
            if not record.get("metric") or "verdict" not in record:
                sheet.unread.append(line)
                continue
            shared = {name: record[name] for name in (*CASE, "backend", "metric", "unit", "better") if record.get(name)}
            with_intervals |= bool(record.get("low"))
            for side, rows in sides.items():
                value, change = sheet.number(line, record[side]), sheet.number(line, record["change"])
                if not (status := record.get(f"{side}_status", "" if value is None and change is None else OK)):
                    continue
                row: Columns = shared | {"status": status, "reason": "" if status == OK else record.get("reason", "")}
                row["batch_size"] = sheet.batch_size(line, record.get(f"{side}_batch_size", ""))
                if value is None and change is not None and not record["new"]:
                    percent_only, row["change"] = True, change
                rows.append(row | ({} if value is None else {"value": value}))
    old, new = table(sides["old"]), table(sides["new"])
    lost = Notice("intervals_lost", "A comparison's CSV holds no samples, so its rows are judged by threshold alone.")
    origin = "published" if percent_only else "imported"
    notices = (lost,) if with_intervals else ()
    return Run(new, kind=kind_of(new), origin=origin, notices=notices, baseline=Run(old))


def export(run: Run) -> Files:
    """perfkit's own long table, with every raw sample."""
    frame = run.samples.drop(columns="log").assign(
        date=run.date, version=run.software.get("torch", ""), commit=run.commits.get("torch", "")
    )
    return {"samples.csv": csv_text(list(frame.columns), zip(*(frame[name].tolist() for name in frame), strict=True))}
