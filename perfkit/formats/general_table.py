"""Any table of results: `melt` turns its cells into samples by the roles of its columns, and `read` makes runs."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import partial
from unicodedata import normalize

import pandas as pd

from perfkit.case import CASE, KEY
from perfkit.details import Details
from perfkit.formats import table_words as words
from perfkit.formats.common import dates
from perfkit.formats.common.cells import Columns, accuracy, beside, joined, mapped, outcome, scaled
from perfkit.formats.common.outcomes import build
from perfkit.formats.common.quantities import BLANKS, is_figure, readings, split_quantity, split_unit
from perfkit.formats.common.sheets import SPREADSHEET_ERROR, Sheet, lines_of
from perfkit.formats.common.text import NotResults, Refused
from perfkit.formats.declarations import Declarations
from perfkit.formats.table_changes import backend_in, metric_in, with_slowdowns
from perfkit.formats.table_metrics import Meanings
from perfkit.formats.table_roles import TableColumn, explained, having, roles, sides_in, unit_of
from perfkit.formats.table_sides import NEW, OLD, TableSide, flags, in_order, paired, sides_named
from perfkit.formats.torchbench_names import MODES
from perfkit.grouping import group_numbers
from perfkit.metrics import ABSENT, DECISIVE, SKIPPED, direction
from perfkit.records import Notice, Run, kind_of, table
from perfkit.units import listed

MAX_RESULTS = 2_000_000
MOST_NAMED = 12  # columns in one warning
_LOWER_CASE = ("mode", "device", "dtype", "threads", "shape", "wrapper", "layout", "backend")
_COPIED = (*CASE, "backend", "label", "reason", "log", "machine", "hardware", "run", "version", "commit")
_DIRECTIONS = {"": "", **dict.fromkeys(("higher", "true", "yes", "1"), "higher")}
_DIRECTIONS |= dict.fromkeys(("lower", "false", "no", "0"), "lower")
_RESULTS = ("value", "ratio", "change")


def read(sheets: list[Sheet], declarations: Declarations) -> list[Run]:
    """One run for each date, version, commit or run that the tables name. A later side carries the first."""
    if len(sheets) > 1:  # a copied page repeats its tables
        sheets = list({(s.caption, *s.headings, str(s.cells.to_numpy().tolist())): s for s in sheets}.values())
    tables = {sheet: roles(with_slowdowns(_with_pairs_split(sheet)), declarations) for sheet in sheets}
    explanation = explained(next((r for r in tables.values() if r["role"].isin(_RESULTS).any()), tables[sheets[0]]))
    try:
        return [replace(run, column_roles=explanation) for run in _runs(tables, declarations)]
    except Refused as refusal:
        raise type(refusal)(f"{refusal} {explanation}") from None


def _runs(tables: dict[Sheet, pd.DataFrame], declarations: Declarations) -> list[Run]:
    notices: list[Notice] = []
    columns: dict[Sheet, list[TableColumn]] = {sheet: list(of_sheet.itertuples()) for sheet, of_sheet in tables.items()}
    prose = next(iter(tables)).prose()
    sides = {sheet: _sides(own, declarations) for sheet, own in columns.items() if having(own, *_RESULTS)}
    if not sides:
        raise NotResults("its table has no column of numbers.")
    if sum(len(sheet.cells) * len(having(columns[sheet], *_RESULTS)) for sheet in sides) > MAX_RESULTS:
        raise Refused(f"it holds over {MAX_RESULTS:,} values, which is the limit. Split it into a folder of files.")
    gives_values = any(sides[sheet] and having(columns[sheet], "value") for sheet in sides)
    for sheet in list(sides) if any(sides.values()) else ():
        if not sides[sheet] or (gives_values and not having(columns[sheet], "value")):
            text = f"The table under “{' | '.join(sheet.titles)[:90]}” gives no values of two sides, as others do."
            notices.append(Notice("unread_lines", f"{text} It is left out."))
            del sides[sheet]
    orders = [order for of_sheet in sides.values() for order in of_sheet.values()]
    are_pairs = all(len(order) == 2 for order in orders)  # `main` and `PR` here are `old` and `new` there
    if not are_pairs and len({order[0].label for order in orders}) > 1:
        firsts = listed(list(dict.fromkeys(order[0].label for order in orders)))
        raise Refused(f"its tables have different baselines: {firsts}. Save each table in a file of its own.")
    order = orders[0] if orders and are_pairs else in_order((side for order in orders for side in order), declarations)
    frames = []
    for number, sheet in enumerate(sides):
        places = {
            (name, side.label): place if are_pairs else [known.label for known in order].index(side.label)
            for name, of_name in sides[sheet].items()
            for place, side in enumerate(of_name)
        }
        name = words.model_in_title(prose[0] if prose else "") or "unnamed"
        frames.append(melt(sheet, columns[sheet], places, name, declarations, notices).assign(table=number))
    melted = pd.concat(frames, ignore_index=True)
    if melted.empty:
        return [Run(table([]))]
    facts = melted[melted.columns.intersection(["side", *words.RUN_FIELDS])].fillna("")
    run_numbers = group_numbers(facts, list(facts))
    samples = _tables_apart(table(melted), list(sides), melted["table"], run_numbers)
    samples = _numbered(samples, [column for sheet in sides for column in columns[sheet]], run_numbers, notices)
    margins = [margin for sheet in sides for margin in _margins(sheet, columns[sheet])]
    runs: dict[int, list[Run]] = {}
    rows_of_runs = run_numbers.groupby(run_numbers).indices
    for first, number in run_numbers.drop_duplicates().items():
        stated = facts.loc[first].to_dict()
        own = samples.take(rows_of_runs[number]).reset_index(drop=True) if len(facts.columns) else samples
        about = build(stated.get("version"), stated.get("commit")) | {"name": stated.get("run", "")}
        about |= {
            "date": stated.get("date") or about["date"],
            "origin": "imported" if gives_values or not order else "published",
        }
        details = Details({"part": about["name"], "margins": margins})
        run = Run(own, kind=kind_of(own), notices=tuple(dict.fromkeys(notices)), details=details, **about)
        runs.setdefault(stated.get("side", 0), []).append(run)
    if not order:
        return runs[0]
    captions = [line for sheet in list(sides)[:1] for line in sheet.prose()]
    return paired({side: runs.get(place, []) for place, side in enumerate(order)}, dates.two_in(captions), declarations)


def _with_pairs_split(sheet: Sheet) -> Sheet:
    """A column of `12.1 -> 15.3`, or of `12.1 / 15.3` under a heading that names two sides, becomes two."""
    has_metric = any(direction(heading, split_unit(heading)[1]) for heading in sheet.headings)
    for heading, title in list(zip(sheet.headings, sheet.titles, strict=True)):
        named, rest = sides_named(heading)
        between = rf"{words.ARROW}|\s*(?:/|vs\.?)\s*(?=[\dA-Z][^/]|\d)" if named else words.ARROW
        pairs = [re.split(between, str(cell)) for cell in sheet.cells[heading].iloc[:20].tolist()]
        halves = [half for pair in pairs if len(pair) > 1 and any(map(words.is_result, pair)) for half in pair]
        is_measured = named or direction(heading, split_unit(heading)[1]) or any(split_quantity(h)[1] for h in halves)
        if not halves or not (is_measured or words.BATCH.fullmatch(heading) or not has_metric):
            continue
        labels = ["old", "new", *(f"new v{number}" for number in range(2, max(map(len, pairs))))]
        titles = [f"{rest} {side.label}" for side in named] or [f"{title} ({label})" for label in labels]
        split = mapped(partial(_parts, between, len(titles)), sheet.text(heading))
        place = sheet.headings.index(heading)
        sheet.titles[place : place + 1] = titles
        sheet.cells = pd.concat([sheet.cells.iloc[:, :place], split, sheet.cells.iloc[:, place + 1 :]], axis="columns")
        sheet.widths = sheet.widths + (sheet.widths > place) * (len(titles) - 1)
        sheet.rename()
    return sheet


def _parts(between: str, count: int, cell: str) -> Columns:
    parts = re.split(between, cell, maxsplit=count - 1)
    parts = [""] * (count - len(parts)) + parts
    unit = split_quantity(parts[-1])[1]  # as in `12.1 -> 15.3 ms`
    return {str(n): f"{part} {unit}".strip() if readings(part) else part for n, part in enumerate(parts)}


def _sides(columns: list[TableColumn], declarations: Declarations) -> dict[str, list[TableSide]]:
    """For each name that has sides, those in order. Sides in a column, and those of changes, are under ``."""
    if unsettled := [column.title for column in having(columns, "ratio", "change") if not column.better]:
        raise Refused(f"its heading {unsettled[0]} does not say which way is worse.")
    if having(columns, "ratio", "change"):
        return {"": [TableSide(OLD, "old"), TableSide(NEW, "new")]}
    for column in having(columns, "side"):
        return {"": in_order(sides_in(column.cells, any_builds=True).values(), declarations)}
    groups: dict[str, list[TableColumn]] = {}
    for column in (column for column in having(columns, "value") if column.side):
        groups.setdefault(column.name, []).append(column)
    orders = {name: in_order(filter(None, (c.side for c in group)), declarations) for name, group in groups.items()}
    for name, group in groups.items():
        if len(orders[name]) == 1:
            raise Refused(f"its table has only the side {orders[name][0].label}. Name the other with --column.")
        bare = [column.title for column in group if not unit_of(column) and any(map(is_figure, column.cells))]
        if bare and (unit := max(map(unit_of, group))):
            raise Refused(
                f"{bare[0]} has no unit, and another side is in {unit}. Give it, as in {flags({bare[0]: unit})}."
            )
    return orders


def melt(
    sheet: Sheet,
    columns: list[TableColumn],
    places: dict[tuple[str, str], int],
    name: str,
    declarations: Declarations,
    notices: list[Notice],
) -> pd.DataFrame:
    """A row for each cell that is a result, with the columns of samples that it has, its run's fields and its `side`.

    `places` numbers the sides, by a column's name and its side's label. `name` is for a table that has no names.
    """
    _set_aside_broken(sheet, columns)
    notices += _notices(columns)
    if changes := having(columns, "ratio", "change"):
        cases = _cases(sheet, columns, name, notices)
        new = joined(cases, [_changes(sheet, column) for column in changes])
        old = new.drop(columns=["change", "status", "reason"], errors="ignore")
        return pd.concat([old.assign(side=0), new.assign(side=1)])
    by_label = {label: place for (_, label), place in places.items()}
    place_of = {c.heading: places.get((c.name, c.side.label), by_label.get(c.side.label)) for c in columns if c.side}
    frames = []
    for place in sorted({place_of.get(column.heading) for column in having(columns, "value")}, key=str):
        own = [column for column in columns if place_of.get(column.heading, place) == place]
        own = [column for column in own if place != 0 or column.side or column.role not in ("error", "note", "status")]
        cases = _cases(sheet, own, name, notices)
        for column in having(own, "side"):
            sides = sides_in(column.cells, any_builds=True)
            cases["side"] = sheet.text(column.heading).map({cell: by_label[side.label] for cell, side in sides.items()})
        if place is not None:
            cases["side"] = place
        meanings = Meanings(having(own, "value"), sheet.caption, declarations, notices)
        results = [part for column in having(own, "value") for part in _values(sheet, column, own, cases, meanings)]
        frames.append(joined(cases, results))
    return pd.concat(frames)


def _set_aside_broken(sheet: Sheet, columns: list[TableColumn]) -> None:
    """Lines with no name or no side, those that end before any result, and a last line that alone ends early."""
    first = sheet.headings.index(having(columns, *_RESULTS)[0].heading)
    is_broken = sheet.widths <= (1 if sheet.in_page else max(first, 1))
    for column in having(columns, "name", "side"):
        is_broken |= sheet.text(column.heading).isin(BLANKS if column.role == "side" else [""])
    for last in lines_of(sheet.cells[-1:], sheet.widths) if len(sheet.cells) else ():
        lacks_results = having(columns[len(last.cells) :], *_RESULTS, "unit") or any(
            direction(column.name, column.unit) and column.role != "error" for column in columns[len(last.cells) :]
        )
        if lacks_results and (not last.cells[-1] or is_figure(last.cells[-1])):
            as_short = lines_of(sheet.cells[sheet.widths <= len(last.cells)][-100:-1], sheet.widths)
            is_broken.iloc[-1] |= not any(line.figures() for line in as_short)
    sheet.set_aside(is_broken if len(columns) > 1 else is_broken & False)


def _notices(columns: list[TableColumn]) -> list[Notice]:
    notices = []
    guessed = [column for column in columns if not column.declared.role]
    if told := sorted(column.heading for column in guessed if column.role.endswith("case") and not column.side):
        text = f"Rows of one name differ in {', '.join(told)}, so they are different cases."
        notices.append(Notice("columns_as_variant", text))
    if unused := [column.heading for column in having(guessed, "ignore") if column.cells]:
        text = f"These columns are not compared, and are no part of a case's name: {listed(unused, MOST_NAMED)}."
        notices.append(Notice("unread_column", f"{text} To change that, give --column NAME=value or NAME=case."))
    return notices


def _cases(sheet: Sheet, columns: list[TableColumn], name: str, notices: list[Notice]) -> pd.DataFrame:
    """What each line says of all its results."""
    cases: Columns = {"model": name}
    for column in columns:
        role, heading = column.role.partition(",")[0], column.heading
        if role == "name":
            cases["model"] = sheet.text(heading)
        elif role in _LOWER_CASE:
            cases[role] = sheet.text(heading).str.lower().replace(MODES)
        elif role in _COPIED:
            cases[role] = sheet.text(heading)
        elif role == "batch_size":
            cases[role] = sheet.batch_sizes(heading)
        elif role in ("process", "round"):
            cases[role] = sheet.numbers(heading).clip(0, 1e9)
        elif role == "date":
            cases[role] = dates.of_column(sheet, heading)
    if "machine" in cases:
        cases.setdefault("hardware", cases["machine"])
    for column in sorted((column for column in columns if column.role.endswith("case")), key=lambda c: c.heading):
        if column.role.startswith("batch_size"):
            part = "batch_size=" + sheet.batch_sizes(column.heading)
        else:
            label = column.name if column.side else column.heading if column.title else ""
            cells = sheet.text(column.heading).str.replace(words.OUTPUT_FLAG, "", regex=True)
            if len({cell.rpartition("/")[0] for cell in column.cells}) == 1:  # each run may have a folder of its own
                cells = cells.str.replace(r"^\S*/([^/ ]+\.[a-z]+)$", r"\1", regex=True)
            part = f"{label}=" + cells
        cases["variant"] = beside(cases["variant"], part) if "variant" in cases else part
    frame = pd.DataFrame(cases, sheet.cells.index)
    for column in having(columns, "error", "note") + having(columns, "status") if len(frame) else ():
        failures = mapped(partial(_failure, column.role, notices), sheet.text(column.heading))
        frame = frame.assign(**{name: cells.fillna(frame.get(name, cells)) for name, cells in failures.items()})
    return frame


def _failure(role: str, notices: list[Notice], cell: str) -> Columns:
    """The status that a cell of a status, an error or a note gives to its row; nothing if the row worked."""
    word = normalize("NFKC", cell).lower().rstrip(".!")
    if role != "status":
        is_fine = word in (*BLANKS, *words.NO_ERROR) or (role == "note" and not re.search(words.SAYS_FAILED, cell))
        return {} if is_fine else {"status": SKIPPED if word.startswith("skip") else "failed", "reason": cell[:400]}
    if word in words.FINE or words.VERDICT.fullmatch(word):
        return {}
    if not re.search("fail|err|crash|oom|skip|time|memory|absent|unsupported|false", word):
        notices.append(
            Notice("status_assumed", f"The status {cell} is read as a failure, so its value is not compared.")
        )
    return {"status": SKIPPED if word.startswith("skip") else cell}


def _values(
    sheet: Sheet, column: TableColumn, columns: list[TableColumn], cases: pd.DataFrame, meanings: Meanings
) -> list[pd.DataFrame]:
    """The results in one column: those that are figures, those that are words or blanks, and those of failed rows."""
    if sheet.cells.empty:
        return []
    if any(":" in cell for cell in column.cells):
        sheet.cells[column.heading] = sheet.text(column.heading).str.replace(
            r"^(\d+):(\d\d):(\d\d(?:\.\d+)?)$", _seconds, regex=True
        )
    values, units = sheet.quantities(column.heading)
    units = units.reindex(values.index, fill_value="")
    if not column.unit and unit_of(column):  # what a word or a blank is in, where each cell has its own unit
        units = units.mask(values.isna(), unit_of(column))
    headings = {other.role: other.heading for other in columns}
    of_row = [sheet.text(headings.get(role, "")) for role in ("unit", "metric", "better")]

    def meaning(cell_unit: str, unit: str, metric: str, better: str) -> Columns:
        if better.lower() not in _DIRECTIONS:
            raise sheet.refusal(
                headings["better"], better, f"{better!r} does not say which way is better. Write higher or lower."
            )
        said = meanings.of(column, cell_unit, unit, metric)
        return said | {"better": _DIRECTIONS[better.lower()] or said["better"]}

    rows = mapped(meaning, units, *of_row)
    rows["value"] = scaled(values, rows.pop("scale"))
    if "variant" in rows and "variant" in cases:
        rows["variant"] = beside(cases["variant"], rows["variant"].fillna(""))
    if (is_unknown := (rows["metric"] == "value") & (rows["better"] == "")).any():
        by_name = {name: direction(name, "", of_case=True) for name in cases["model"][is_unknown].unique()}
        rows["better"] = rows["better"].mask(is_unknown, cases["model"].map(by_name))
    is_crash = (values <= 0) & (rows["unit"] == "s") & bool(column.side)  # as reports write one
    failed = cases["status"].notna() if "status" in cases else is_crash & False
    is_word = (values.isna() | is_crash | (rows["unit"] == "pass")) & ~failed
    if not (is_word | failed).any():
        return [rows]
    is_main = words.VALUE.fullmatch(column.name) or meanings.is_alone
    may_lack = (cases.get("side", 1) == 0) | ~(rows["metric"].isin(DECISIVE) | bool(is_main))
    cells = sheet.text(column.heading, is_word).mask(is_crash, "")
    said = mapped(_word, cells, rows["metric"][is_word], rows["unit"][is_word], may_lack[is_word])
    bare = rows.drop(columns="value")
    return [rows[~is_word & ~failed], bare[is_word].assign(**said), bare[failed]]


def _seconds(duration: re.Match[str]) -> str:
    return f"{3600 * int(duration[1]) + 60 * int(duration[2]) + float(duration[3]):.4f} s"


def _word(cell: str, metric: str, unit: str, may_lack: bool) -> Columns:
    """The result of a cell that holds no measurement."""
    is_blank = cell.lower() in BLANKS
    if (is_blank and may_lack) or SPREADSHEET_ERROR.fullmatch(cell):
        return {"unit": unit, "status": ABSENT}
    if metric == "accuracy" and not is_blank:
        return {"unit": "pass"} | accuracy(bool(re.search("[1-9]", cell)) if is_figure(cell) else cell)
    return {"unit": unit} | outcome("" if is_blank else cell)


def _changes(sheet: Sheet, column: TableColumn) -> pd.DataFrame:
    """A column of ratios or percentages, as each result's new over old, less 1."""
    figures, units = sheet.quantities(column.heading)
    if strange := set(units) - {"%", "x", "X", "×"}:
        raise Refused(f"{column.title} is in {min(strange)}, so it is no ratio or percentage.")
    in_percent = "%" in column.heading + column.unit or re.search("pct|percent", column.heading) or "%" in set(units)
    figures = figures / 100 if in_percent else figures
    metric = metric_in(column.heading, sheet.caption)
    better = direction(metric, "") or column.better
    if column.role == "ratio":
        change = figures - 1 if better == column.better else 1 / figures.where(figures > 0) - 1
    else:
        change = figures if better == column.better else -figures
    sheet.unread += lines_of(sheet.cells[change.isna() & figures.notna()], sheet.widths)
    said = mapped(lambda cell: _word(cell, "", "", False), sheet.text(column.heading, change.isna()))
    rows = {"metric": metric, "better": better, "change": change, **said.drop(columns="unit", errors="ignore")}
    return pd.DataFrame(rows | ({"backend": backend_in(column.heading)} if backend_in(column.heading) else {}))


def _margins(sheet: Sheet, columns: list[TableColumn]) -> list[tuple[str, str, float]]:
    """pr_time_benchmarks gives each row its own threshold."""
    headings = {column.role: column.heading for column in columns}
    if not {"noise_margin", "name", "metric"} <= headings.keys():
        return []
    rows = (
        sheet.text(headings["name"]),
        sheet.text(headings["metric"]).str.lower(),
        sheet.numbers(headings["noise_margin"]),
    )
    return [row for row in zip(*rows, strict=True) if row[2] >= 0]


def _tables_apart(samples: pd.DataFrame, sheets: list[Sheet], tables: pd.Series, runs: pd.Series) -> pd.DataFrame:
    """Where two tables give the same result, their captions tell them apart."""
    if len(sheets) == 1 or not any(sheet.caption or sheet.in_page for sheet in sheets):
        return samples
    captions = [sheet.caption[:60] for sheet in sheets]
    clashes = tables.groupby([group_numbers(samples, KEY), runs]).transform("nunique") > 1
    if len(set(captions)) < tables[clashes].groupby(runs).nunique().max():
        captions = [f"{caption} table {number}".strip() for number, caption in enumerate(captions, 1)]
    named = beside(samples["variant"], tables.map(dict(enumerate(captions))))
    return samples.assign(variant=named.where(tables.isin(tables[clashes]), samples["variant"]))


def _numbered(
    samples: pd.DataFrame, columns: list[TableColumn], runs: pd.Series, notices: list[Notice]
) -> pd.DataFrame:
    """A repeated row is one more process, or one more round of the process that it names."""
    if samples["model"].nunique() == len(samples):
        return samples
    results = group_numbers(samples.assign(run=runs), [*KEY, "run", "process", "round"])
    if results.is_unique:
        return samples
    repeat = results.groupby(results).cumcount()
    if not having(columns, "repeat", "process", "round") and not any(column.is_repeat for column in columns):
        text = f"{listed(samples['model'][repeat > 0].unique())}: several rows are read as repeats of one case."
        notices.append(Notice("repeated_rows", f"{text} If a column tells them apart, give --column NAME=case."))
    free = "round" if having(columns, "process") else "process"
    return samples.assign(**{free: samples[free] + repeat})
