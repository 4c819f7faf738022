"""Any table of results, from CSV, Markdown, HTML, pasted text or a DataFrame. docs/tables.md has the rules."""

from __future__ import annotations

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd

from perfkit.case import CASE, KEY
from perfkit.details import Details
from perfkit.formats import table_columns
from perfkit.formats.common import dates
from perfkit.formats.common.cells import Columns, build
from perfkit.formats.common.documents import model_in_title
from perfkit.formats.common.sheets import Sheet, SheetLine, filled, is_number
from perfkit.formats.common.text import NotResults, Refused
from perfkit.formats.declarations import Declarations, Declared
from perfkit.formats.table_cells import CellReader
from perfkit.formats.table_columns import METRIC, REPEAT, RUN_FIELDS, SIDES, TEXT, UNUSED, TableColumn
from perfkit.formats.table_sides import EITHER, NEW, OLD, TableSide, in_order, split_side
from perfkit.formats.torchbench_names import MODES
from perfkit.metrics import direction
from perfkit.records import Notice, Run, find_date, kind_of, table
from perfkit.units import listed

MAX_RESULTS = 2_000_000
MOST_NAMED = 12  # columns in one warning
_PLAIN_ORDERS = ((OLD, EITHER), (OLD, NEW), (EITHER, NEW))
_LOWER_CASE = ("mode", "device", "dtype", "threads", "shape", "wrapper", "layout", "backend")
_COPIED = (*CASE, "backend", "label", "reason", "log", "machine", "hardware")


class _RunKey(NamedTuple):
    date: str = ""
    run: str = ""
    version: str = ""
    commit: str = ""
    age: int = 0  # among the sides of a table: 0 for the newest


def read(sheets: list[Sheet], declarations: Declarations) -> list[Run]:
    """One run for each date, version, commit or run that the tables name. Two sides make a run and its baseline."""
    notices: dict[Notice, None] = {}
    tables = _with_results([_Table(sheet, sheets, declarations, notices) for sheet in sheets], notices)
    if sum(len(one.lines) * len(one.having(METRIC)) for one in tables) > MAX_RESULTS:
        raise Refused(f"it holds over {MAX_RESULTS:,} values, which is the limit. Split it into a folder of files.")
    for one in tables:
        one.choose_telling_columns()
    runs: dict[_RunKey, int] = {}
    owners: list[tuple[int, int]] = []  # of each result: the numbers of its run and of its table

    def results() -> Iterator[Columns]:
        for number, one in enumerate(tables):
            for key, row in one.results():
                owners.append((runs.setdefault(key, len(runs)), number))
                yield row

    samples = table(results())
    samples[["run", "table"]] = pd.DataFrame(owners, columns=["run", "table"], dtype=int)
    samples = _numbered(_tables_apart(samples, tables), tables, notices)
    margins = [margin for one in tables for margin in one.margins()]
    by_run = dict(list(samples.drop(columns=["run", "table"]).groupby(samples["run"])))
    found = {key: _run(key, by_run[number], tuple(notices), margins) for key, number in runs.items()}
    return _paired(found, tables[0]) if tables[0].sides else list(found.values()) or [Run(table([]))]


def _with_results(tables: list[_Table], notices: dict[Notice, None]) -> list[_Table]:
    """Those that are read. Captions such as `Before` and `After` give whole tables their side."""
    if len(tables) > 1:  # a copied page repeats its tables
        tables = list({one.content(): one for one in tables}.values())
    found = [one for one in tables if one.having(METRIC)]
    if not found:
        raise NotResults(
            "its table has no column of numbers. A CSV with the columns name, value and unit always works."
        )
    by_caption = [split_side(one.caption)[0] for one in found]
    if all(by_caption) and not any(one.sides for one in found) and len(order := in_order(filter(None, by_caption))) > 1:
        for one, side in zip(found, by_caption, strict=True):
            one.sides, one.row_sides, one.caption = (
                order,
                [side] * len(one.lines),
                " ".join(split_side(one.caption)[1].split()),
            )
    kept = [one for one in found if one.sides] or found
    for one in (one for one in found if one not in kept):
        text = f"The table under {one.sheet.heading.quote()} has one side, beside others with two. It is left out."
        notices[Notice("unread_lines", text)] = None
    for order in (one.sides for one in kept if one.sides):
        if len(order) > 2 or (order[0].rank, order[1].rank) not in _PLAIN_ORDERS:
            text = f"{order[-2].label} is read as the baseline, and {order[-1].label} as the target."
            notices[Notice("order_assumed", f"{text} To choose, give --column NAME=baseline and NAME=target.")] = None
    return kept


class _Table:
    def __init__(
        self, sheet: Sheet, sheets: list[Sheet], declarations: Declarations, notices: dict[Notice, None]
    ) -> None:
        self.sheet, self.declarations, self.notices = sheet, declarations, notices
        prose = [line.cells[0].strip("#: ") for line in sheet.before if len(line.cells) == 1]
        has_captions = sheet.in_prose or len(sheets) > 1
        self.caption = prose[-1][:200] if prose and has_captions else ""
        sheet.join_upper_heading()
        self.lines = [line for line in sheet.whole_lines() if not line.is_comment()]
        cells = [[line.cell(place) for line in self.lines] for place in range(len(sheet.header))]
        self.columns = table_columns.columns_of(list(zip(sheet.header, cells, strict=True)), declarations)
        self.row_sides: list[TableSide | None] = [None] * len(self.lines)
        for column in self.having(TEXT, "variant", "label", "run", "version"):
            may_be_sides = "value" not in sheet.header or column.heading in ("side", "build", "when", "stage")
            if may_be_sides and not any(one.side for one in self.columns) and (sides := table_columns.sides_in(column)):
                self.row_sides, column.role = [sides[cell] for cell in column.cells], SIDES
        self.sides = in_order(filter(None, [*(column.side for column in self.having(METRIC)), *self.row_sides]))
        self.has_names = bool(self.having("model"))
        for names in self.having("model") if sheet.in_prose else ():  # a page leaves out a name that repeats
            names.cells = filled(names.cells)
        if len(self.sides) == 1:  # the other side's column was left out
            raise Refused(f"its table has only the side {self.sides[0].label}. Name the other with --column.")
        if self.having(METRIC) and not self.has_names:
            title = next((line.cells[0] for line in sheets[0].before if len(line.cells) == 1), "")
            name = model_in_title(title) or "unnamed"
            self.columns.append(TableColumn("", [name] * len(self.lines), Declared(), role="model"))
        self.telling: list[TableColumn] = []

    def content(self) -> tuple[Any, ...]:
        return self.caption, tuple(self.sheet.header), *(tuple(line.cells) for line in self.lines)

    def having(self, *roles: str) -> list[TableColumn]:
        return [column for column in self.columns if column.role in roles]

    def choose_telling_columns(self) -> None:
        """Where rows would be repeats of each other, the columns in which they differ go into the cases' names."""
        for column in self.having("status", "version", "commit") if self.sides else []:
            column.role = column.role if column.side else UNUSED
        known = self.having(*KEY, *RUN_FIELDS, "process", "round")
        keys = list(zip(self.row_sides, *(column.cells for column in known), strict=True))
        labels = [] if self.having("round") else self.having("label")  # perfkit's own export has both
        settings = [column for column in self.having(METRIC) if column.is_setting]
        sizes = [column for column in self.having("batch_size") if not column.side or column.side == self.sides[-1]]
        self.telling = _differing(keys, self.having(TEXT) + labels + sizes + settings)
        always = [one for one in self.having(TEXT) if one.declared.role] + ([] if self.has_names else sizes + settings)
        self.telling += [column for column in always if column not in self.telling]
        keys = list(zip(keys, *(column.cells for column in self.telling), strict=True))
        self.telling += _differing(keys, [column for column in self._chosen_numbers() if column not in self.telling])
        self.telling.sort(key=lambda column: column.heading)
        for column in self.telling:
            column.role = TEXT if column.role == METRIC else column.role
        if any(column.side for column in self.having(METRIC)):  # the rest are ratios and differences
            for column in (column for column in self.having(METRIC) if not column.side):
                column.role = UNUSED
        if told := [column.heading for column in self.telling if not column.declared.role]:
            self._say(
                "columns_as_variant", f"Rows of one name differ in {', '.join(told)}, so they are different cases."
            )
        unused = [one for one in self.having(UNUSED, TEXT) if one not in self.telling and not one.declared.role]
        if names := [column.heading or "(no heading)" for column in unused if any(column.cells)]:
            text = f"These columns are not compared, and are no part of a case's name: {listed(names, MOST_NAMED)}."
            self._say("unread_column", f"{text} To change that, give --column NAME=value or NAME=case.")

    def _chosen_numbers(self) -> Iterator[TableColumn]:
        """Columns of numbers that may be settings: whole or recurring, and before the first known metric."""
        metrics = self.having(METRIC)
        has_value = any(column.is_value for column in metrics)
        for column in metrics if has_value else metrics[:-1]:
            if column.is_known_metric and not has_value:
                break
            recurs = 2 * len(set(column.cells)) <= len(column.cells)
            if not column.is_known_metric and (recurs or all(cell.isdecimal() for cell in column.cells)):
                yield column

    def _say(self, code: str, text: str) -> None:
        self.notices[Notice(code, text)] = None

    def results(self) -> Iterator[tuple[_RunKey, Columns]]:
        cut_short = self._cut_short()
        for side in dict.fromkeys(column.side for column in self.having(METRIC)):
            own = [column for column in self.columns if column.side in (None, side)]
            fields = {
                column.role: column.cells for column in own if column.role not in (METRIC, TEXT, REPEAT, SIDES, UNUSED)
            }
            if "date" in fields:
                fields["date"] = dates.of_column(self.lines, fields["date"])
            metrics = [column for column in own if column.role == METRIC]
            reader = CellReader(self.sheet, metrics, self.caption, self.declarations, self._say)
            first = min(self.columns.index(column) for column in metrics)
            for at, line in enumerate(self.lines):
                record = {name: cells[at] for name, cells in fields.items()}
                has_no_value = (len(line.cells) <= first and not self.sheet.in_prose) or len(line.cells) < 2
                if not record["model"] or has_no_value or line is cut_short:
                    self.sheet.unread += [line] if line not in self.sheet.unread[-50:] else []
                    continue
                key = self._run_key(record, side or self.row_sides[at])
                case = self._case(at, line, record)
                for row in reader.rows(at, line, record, case, is_baseline=key.age > 0):
                    yield key, row

    def _cut_short(self) -> SheetLine | None:
        """The last line, if it alone ends before the last metric or the unit, and not with a failure's word."""
        if not self.lines:
            return None
        *earlier, last = self.lines
        lacks_results = any(
            column.role in (METRIC, "unit") or direction(column.name, column.unit)
            for column in self.columns[len(last.cells) :]
        )
        is_failure = bool(last.cells[-1]) and not is_number(last.cells[-1])
        if is_failure or not lacks_results:
            return None
        is_alone = not any(len(line.cells) <= len(last.cells) and line.count_numbers() for line in earlier)
        return last if is_alone else None

    def _run_key(self, record: dict[str, str], side: TableSide | None) -> _RunKey:
        key = _RunKey._make([*(record.get(name, "") for name in RUN_FIELDS), 0])
        if side is None:
            return key
        return key._replace(age=[one.label for one in reversed(self.sides)].index(side.label))

    def _case(self, at: int, line: SheetLine, record: dict[str, str]) -> Columns:
        case: Columns = {name: cell for name, cell in record.items() if name in _COPIED}
        for name in case.keys() & _LOWER_CASE:
            case[name] = sys.intern(MODES.get(case[name].lower(), case[name].lower()))
        if "machine" in case:
            case.setdefault("hardware", case["machine"])
        if "batch_size" in record:
            case["batch_size"] = self.sheet.batch_size(line, record["batch_size"])
        for name in ("process", "round"):
            if name in record and (index := self.sheet.number(line, record[name])) is not None:
                case[name] = max(0, int(min(index, 1e9)))
        if self.telling:
            told = [
                f"batch_size={self.sheet.batch_size(line, one.cells[at])}"
                if one.role == "batch_size"
                else f"{one.heading}={one.cells[at]}"
                for one in self.telling
            ]
            case["variant"] = sys.intern(", ".join(filter(None, [case.get("variant"), *told])))
        return case

    def margins(self) -> Iterator[tuple[str, str, float]]:
        for margins, models, metrics in zip(*map(self.having, ("noise_margin", "model", "metric")), strict=False):
            for line, cell, model, metric in zip(self.lines, margins.cells, models.cells, metrics.cells, strict=True):
                if (margin := self.sheet.number(line, cell)) is not None and margin >= 0:
                    yield model, metric.lower(), margin


def _differing(keys: list[Any], columns: list[TableColumn]) -> list[TableColumn]:
    """The columns in which some rows of equal key differ."""
    first: dict[Any, int] = {}
    repeats = [(first[key], at) for at, key in enumerate(keys) if first.setdefault(key, at) != at]
    return [column for column in columns if any(column.cells[a] != column.cells[b] for a, b in repeats)]


def _tables_apart(samples: pd.DataFrame, tables: list[_Table]) -> pd.DataFrame:
    """Where two tables give the same result, their captions tell them apart. A CSV may just repeat its header."""
    if len(tables) == 1 or not any(one.caption or one.sheet.in_prose for one in tables):
        return samples
    captions = [one.caption[:60] for one in tables]
    clashes = samples.groupby([*KEY, "run"])["table"].transform("nunique") > 1
    if len(set(captions)) < samples[clashes].groupby("run")["table"].nunique().max():
        captions = [f"{caption} table {number}".strip() for number, caption in enumerate(captions, 1)]
    named = (samples["variant"] + ", " + samples["table"].map(captions.__getitem__)).str.strip(", ")
    return samples.assign(variant=named.where(samples["table"].isin(samples["table"][clashes]), samples["variant"]))


def _numbered(samples: pd.DataFrame, tables: list[_Table], notices: dict[Notice, None]) -> pd.DataFrame:
    """A repeated row is one more process, or one more round of the process that it names."""
    repeat = samples.groupby([*KEY, "run", "process", "round"], sort=False).cumcount()
    if repeat.any() and not any(one.having(REPEAT, "process", "round") for one in tables):
        text = f"{listed(samples['model'][repeat > 0].unique())}: several rows are read as repeats of one case."
        notices[Notice("repeated_rows", f"{text} If a column tells them apart, give --column NAME=case.")] = None
    free = "round" if any(one.having("process") for one in tables) else "process"
    return samples.assign(**{free: samples[free] + repeat})


def _run(key: _RunKey, samples: pd.DataFrame, notices: tuple[Notice, ...], margins: list[Any]) -> Run:
    facts = build(key.version, key.commit)
    facts["date"] = key.date or facts["date"]
    details = Details({"part": key.run, "margins": margins})
    samples = samples.reset_index(drop=True)
    return Run(samples, name=key.run, kind=kind_of(samples), notices=notices, details=details, **facts)


def _paired(runs: dict[_RunKey, Run], first: _Table) -> list[Run]:
    """The newest side carries the one before it. Sides that are older still are runs of their own."""
    by_age: dict[int, list[Run]] = defaultdict(list)
    for key, run in runs.items():
        named = first.sides[-1 - key.age].build if key.age < len(first.sides) else ""
        if re.fullmatch(r"[\da-f]{7,40}", named):
            run = replace(run, **build(commit=named))
        elif named:
            run = replace(run, **(build(named) if "." in named else {"date": find_date(named)}))
        by_age[key.age].append(run)
    if len(by_age[0]) != len(by_age[1]) or not by_age[0]:
        raise Refused("its rows do not give both sides for each run. Save one run of each side in a file.")
    older = [run for age in sorted(by_age, reverse=True)[:-2] for run in by_age[age]]
    return older + [replace(new, baseline=old) for old, new in zip(by_age[1], by_age[0], strict=True)]
