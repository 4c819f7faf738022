"""`roles`: what each column of a table is, from the vocabulary and the user's `--column`.

A role is a word of `--column` (name, case, value, ratio, change, ignore), a field of the samples such as `dtype` or
`date`, or one of these: side (its cells name the row's side), repeat (they number repeats), error, note.
"""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, field

import pandas as pd

from perfkit.case import KEY
from perfkit.formats import table_words as words
from perfkit.formats.common.quantities import BLANKS, is_figure, split_quantity, split_unit, unit_inside, words_in
from perfkit.formats.common.sheets import Sheet
from perfkit.formats.common.text import Refused
from perfkit.formats.declarations import Declarations, Declared
from perfkit.formats.table_changes import change_in
from perfkit.formats.table_sides import EITHER, NEW, OLD, TableSide, flags, split_side, two_sides
from perfkit.grouping import group_numbers
from perfkit.metrics import direction

LOOKED_AT = 200  # distinct cells of a column
MOST_SHOWN = 20  # columns in a message
_TEXT = "text"  # not yet known to be the name, a part of the case, or nothing


@dataclass(eq=False)
class TableColumn:
    heading: str
    title: str = ""  # the heading as it was written
    cells: list[str] = field(default_factory=list)  # some distinct ones, without blanks
    declared: Declared = Declared()
    name: str = ""  # the heading without its unit, its side and the number of its repeat
    unit: str = ""
    side: TableSide | None = None
    is_repeat: bool = False
    role: str = ""
    better: str = ""  # of a ratio or a change, which way is better; empty if that is not settled
    may_be: str = ""  # `ratio` or `change`, for figures that look like those between two builds

    @property
    def is_measured(self) -> bool:
        """By its heading or the user's word."""
        says = self.unit or self.side or self.is_repeat or self.declared != Declared() or direction(self.name, "")
        return bool(says or words.VALUE.fullmatch(self.name) or words.STATISTIC.fullmatch(self.name))

    @property
    def is_setting(self) -> bool:
        """By its heading, a number that was chosen, such as a size."""
        return bool(words.SETTING.fullmatch(self.name)) and not (self.unit or self.side or self.declared != Declared())


def roles(sheet: Sheet, declarations: Declarations) -> pd.DataFrame:
    """A row for each column of the sheet, with the fields of `TableColumn`."""
    spelled = next((names for mark, names in words.SPELLED_OUT.items() if mark in sheet.headings), {})
    columns = []
    for heading, title in zip(sheet.headings, sheet.titles, strict=True):
        if re.match(r"#\d", title):
            spelled = spelled | {heading: f"run_{heading}"}
        distinct = map(str, sheet.cells[heading].dropna().unique()[:LOOKED_AT].tolist())
        declared = declarations.of(heading, "_".join(split_unit(heading)[0]))
        columns.append(TableColumn(heading, title, [cell for cell in distinct if cell.lower() not in BLANKS], declared))
    _read_headings(columns, [spelled.get(heading, heading) for heading in sheet.headings])
    for column in columns:
        if column.name and not column.declared.role:
            column.declared = declarations.of(column.heading, column.name)
        column.unit = column.declared.unit or column.unit
        column.role = _role(column)
    _choose_sides(columns, sheet)
    _choose_name(columns, sheet)
    _choose_notes(columns, sheet)
    _choose_changes(columns, sheet.caption)
    _choose_cases(columns, sheet)
    return pd.DataFrame(map(vars, columns), dtype=object)


def having(columns: list[TableColumn], *wanted: str) -> list[TableColumn]:
    return [column for column in columns if column.role in wanted]


def is_plain_header(headings: list[str], needs_name: bool = True) -> bool:
    """Whether its words alone show it to be a header: one names the cases, and one something measured."""
    if needs_name and not any(heading in (*words.NAMES, "metric") for heading in headings):
        return False
    columns = [TableColumn(heading) for heading in headings if heading and heading not in (*words.NAMES, *words.FIELDS)]
    _read_headings(columns, [column.heading for column in columns])
    return any(column.is_measured for column in columns)


def _read_headings(columns: list[TableColumn], headings: list[str]) -> None:
    """Give each its name and unit; and a side or a repeat, where another column has the same name but for that."""
    unnumbered = [words.NUMBERED_REPEAT.sub("", heading) for heading in headings]
    declared = [column for column in columns if column.declared.role in ("baseline", "target")]
    sided: dict[TableColumn, tuple[TableSide, str]] = {}
    for column, heading, shorter in zip(columns, headings, unnumbered, strict=True):
        column.is_repeat = shorter != heading and unnumbered.count(shorter) > 1
        heading = shorter if column.is_repeat else heading
        parts, column.unit = split_unit(heading)
        column.name = "_".join(parts)
        side, rest = split_side(heading)
        if column in declared:
            others = [other for other in declared if other.declared.role != column.declared.role]
            shared = [word for word in parts if any(word in words_in(other.heading) for other in others)]
            rank, label = (OLD, "the baseline") if column.declared.role == "baseline" else (NEW, "the target")
            if rank == NEW and not shared and not column.is_repeat and len(declared) - len(others) > 1:
                label = column.title  # one of several targets
            sided[column] = TableSide(rank, label), "_".join(shared)
        elif side and not declared and "value" not in headings and not two_sides(heading):
            name = "_".join(split_unit(rest)[0])
            if (
                name
                or not column.cells
                or any(words.is_result(cell) or words.FAILURE.match(cell) for cell in column.cells)
            ):
                sided[column] = side, name
    for column in columns:  # `Run 1` and `Run 2` beside `Expected` are the other side
        ranks = {side.rank for other, (side, name) in sided.items() if name == column.name and not other.is_repeat}
        if column.is_repeat and column not in sided and len(ranks) == 1:
            sided[column] = TableSide({OLD: NEW, NEW: OLD}.get(min(ranks), EITHER), "run*"), column.name
    sides_of = Counter(name for _, name in {(side.label, name) for side, name in sided.values()})
    for column, (side, name) in sided.items():  # `PR v2` beside `main` and `PR`
        shorter = re.sub(r"_?v?\d+$", "", name)
        if sides_of[name] == 1 and sides_of[shorter] > 1:
            sided[column] = side, shorter
    alike = Counter((side.label, name) for column, (side, name) in sided.items() if not column.is_repeat)
    for column, (side, name) in sided.items():
        if alike[side.label, name] > 1 and not column.is_repeat and not declared:  # `after` and `after fix`
            said = [word for word in split_unit(column.heading)[0] if word not in name.split("_")]
            side = side._replace(label=" ".join(said))
        if sides_of[name] > 1 or declared:
            column.side, column.name = side, name


def _role(column: TableColumn) -> str:
    """The first rule that holds gives the role."""
    name, cells = column.name, column.cells
    field_name = name if column.side else column.heading
    field_name = words.SYNONYMS.get(field_name, field_name if field_name in words.FIELDS else name)
    figures = [
        cell for cell in cells if is_figure(cell) or re.fullmatch(r"\d+:\d\d:[\d.]+", cell) and direction(name, "")
    ]
    failures = [cell for cell in cells if words.CHECK_WORD.fullmatch(cell) or words.FAILURE.fullmatch(cell)]
    is_clock = name == "time" and not column.unit and any(re.fullmatch(r"1\d{9}[\d.]*|.*:.*", cell) for cell in figures)
    is_clock |= bool(re.search("start|end|stamp|date", name)) and any(":" in cell for cell in figures)
    is_measured = column.is_measured and not column.is_setting and not column.heading.startswith("unnamed")
    messages = [cell for cell in cells if cell not in figures and cell.lower() not in words.NO_ERROR]
    is_error = words.ERROR.fullmatch(name) and not column.unit and (messages or not figures)
    rules = [
        (column.declared.role not in ("", "baseline", "target"), column.declared.role),
        (column.side and words.BATCH.fullmatch(name), "batch_size"),
        (name in words.HOLDS_SIDES and sides_in(cells, any_builds=True), "side"),
        (field_name in words.NAMES, _TEXT),
        (field_name in words.FIELDS, field_name),
        (is_error or words.EXIT_CODE.fullmatch(name), "error"),
        (name in ("passed", "pass") and {cell.lower() for cell in cells} <= {"true", "false", "yes", "no"}, "status"),
        (words.COUNTER.fullmatch(column.heading) and len(figures) == len(cells), "repeat"),
        (words.SPREAD.fullmatch(name) or is_clock, "ignore"),
        (name in ("value", "latency") or (is_measured and (figures or failures)), "value"),
        (not cells or any(words.changes_every_run(name, cell) for cell in cells), "ignore"),
        (not column.is_setting and 3 * len(figures) >= 2 * len(cells), "value"),
        (len(figures) + len(failures) == len(cells) or any(map(words.CHECK_WORD.fullmatch, failures)), "value"),
    ]
    return next((role for holds, role in rules if holds), _TEXT)


def sides_in(cells: list[str], any_builds: bool = False) -> dict[str, TableSide]:
    """Each cell's side, if they are all words such as `before` and `after`, or versions of torch."""
    named = {cell: split_side(cell) for cell in cells[:10]}
    sides = {cell: side for cell, (side, rest) in named.items() if side and not words_in(rest)}
    are_words = any(not side.build for side in sides.values()) and "test" not in cells
    is_plain = are_words or any_builds or all("torch" in cell.lower() for cell in cells)
    return sides if is_plain and len(sides) == len(cells) and len(set(sides.values())) > 1 else {}


def _choose_sides(columns: list[TableColumn], sheet: Sheet) -> None:
    values = having(columns, "value")
    if not any(column.is_measured for column in values):  # beside `triton`, `torch` is no version
        for column in columns:
            if column.heading in ("torch", "pytorch") and all(map(is_figure, column.cells)):
                column.role = "value"
    sided = {column.name for column in values if column.side}
    settings = {name for name in sided if words.SETTING.fullmatch(name)}
    for column in columns:
        if column.side and column.name in settings and sided - settings and not column.unit:
            column.role = "case"
        elif column.side and column.name in sided:  # a side with no figure at all has failed, and is not text
            column.role = "value"
    if not sided and not having(columns, "side") and not any(column.heading == "value" for column in columns):
        candidates = having(columns, _TEXT, "variant", "label", "run", "version")
        for column in [column for column in candidates if sides_in(column.cells)][:1]:
            column.role = "side"
        of_runs = having(columns, "side", *words.RUN_FIELDS)
        if sheet.in_page and [column.role for column in of_runs] == ["commit"] and sides_in(of_runs[0].cells, True):
            of_runs[0].role = "side"
    for column in having(columns, "status", "version", "commit") if sided or having(columns, "side") else ():
        if not column.side and (column.role != "status" or (sided and column.name in ("status", "outcome"))):
            column.role = "ignore"


def _choose_notes(columns: list[TableColumn], sheet: Sheet) -> None:
    """A failure's words fail their row, in any column of text that is not its name or its case."""
    values = having(columns, "value")
    wordy = [column for column in values if not any(map(words.is_result, column.cells))]
    candidates = having(columns, _TEXT, "ignore") + ([] if having(columns, "status") else having(columns, "reason"))
    for column in wordy if len(wordy) < len(values) else ():
        if column.name == "result" or not (column.is_measured or column.name in words.BACKENDS):
            candidates.append(column)
    for column in candidates:
        if not column.declared.role and sheet.text(column.heading).str.contains(words.SAYS_FAILED).any():
            column.role = "note"


def _choose_name(columns: list[TableColumn], sheet: Sheet) -> None:
    """The first column with one of the usual headings, or else the first that holds text."""
    texts = having(columns, _TEXT)
    named = sorted((column for column in texts if column.name in words.NAMES), key=lambda c: words.NAMES.index(c.name))
    candidates = having(columns, "name") or named or texts + having(columns, "label", "shape")
    lacks_heading = candidates and candidates[0].heading.startswith("unnamed")
    if lacks_heading and all(split_unit("_".join(cell.lower().split()))[1] for cell in candidates[0].cells):
        candidates.pop(0).role = "metric"
    for column in candidates[:1]:
        column.role = "name"
        if sheet.in_page:  # a page leaves out a name that repeats
            names = sheet.text(column.heading)
            sheet.cells[column.heading] = names.where(names != "").ffill().fillna("")


def _choose_changes(columns: list[TableColumn], caption: str) -> None:
    """Ratios and changes are the results only where a table has no others, or where the user says so."""
    figures = having(columns, "value", "ratio", "change")
    headings = [column.heading for column in figures]
    for column in figures:
        column.may_be, column.better = change_in(column.heading, column.cells, column.unit, headings, caption)
        column.better = column.declared.better or column.better
    chosen = having(columns, "ratio", "change")
    changes = [column for column in figures if column.may_be and column.declared.role != "value"]
    has_others = any(column.is_measured and not column.is_setting for column in figures if column not in changes)
    if not chosen and not has_others and any(column.better and not column.declared.better for column in changes):
        chosen = changes
    for column in chosen:
        column.role = column.declared.role or column.may_be


def _choose_cases(columns: list[TableColumn], sheet: Sheet) -> None:
    """Where rows would be repeats of each other, the columns in which they differ go into the cases' names."""
    values = having(columns, "value")
    sizes = having(columns, "batch_size")[-1:] + [column for column in values if column.is_setting]
    labels = [] if having(columns, "round") else having(columns, "label")  # perfkit's own export has both
    keys = having(columns, "name", "side", "process", "round", *KEY, *words.RUN_FIELDS)
    telling = _differing(sheet, keys, having(columns, _TEXT) + labels + sizes) + having(columns, "case")
    telling += [] if having(columns, "name") else sizes
    numbers = [column for column in _chosen_numbers(values, sheet) if column not in telling]
    telling += _differing(sheet, keys + telling, numbers)
    _require_sides(values)
    has_better = any(column.side for column in values) or having(columns, "ratio", "change")
    for column in columns:
        if column in telling:
            column.role = f"{column.role}, case" if column.role in ("batch_size", "label") else "case"
        elif column.role == _TEXT or (column.role == "value" and has_better and not column.side):
            column.role = "ignore"


def _require_sides(values: list[TableColumn]) -> None:
    """Ask about a column that is in the sides' unit, and is neither a side nor a metric of its own."""
    sided = [column for column in values if column.side]
    if any(column.declared.role in ("baseline", "target") for column in sided):
        return
    for column in values:
        alike = [
            other
            for other in sided
            if unit_of(other) and unit_inside(unit_of(other))[0] == unit_inside(unit_of(column))[0]
        ]
        if column.side or column.may_be or not alike:
            continue
        said = set(column.name.split("_")) - set(alike[0].name.split("_"))
        if not any(direction(word, "") or words.STATISTIC.fullmatch(word) or word in words.BACKENDS for word in said):
            first, *later = (
                other.title for other in sorted(alike, key=lambda other: other.side.rank if other.side else 0)
            )
            as_side = flags({first: "baseline"} | dict.fromkeys([*later, column.title], "target"))
            raise Refused(f"{column.title} may be one more side. Give {as_side}, or {flags({column.title: 'ignore'})}.")


def _chosen_numbers(values: list[TableColumn], sheet: Sheet) -> list[TableColumn]:
    """Columns of numbers that may be settings: whole or recurring, and before the first known metric."""
    if not any(words.VALUE.fullmatch(column.name) for column in values):
        first = next((place for place, column in enumerate(values) if column.is_measured), len(values) - 1)
        values = values[:first]
    return [
        column
        for column in values
        if not column.is_measured
        and (all(map(str.isdecimal, column.cells)) or 2 * sheet.cells[column.heading].nunique() <= len(sheet.cells))
    ]


def _differing(sheet: Sheet, keys: list[TableColumn], candidates: list[TableColumn]) -> list[TableColumn]:
    """The candidates in which some rows of equal keys differ."""
    if not candidates:
        return []
    groups = group_numbers(sheet.cells, [column.heading for column in keys])
    if groups.is_unique:
        return []
    distinct = sheet.cells[[column.heading for column in candidates]].groupby(groups).nunique(dropna=False).max()
    return [column for column in candidates if distinct[column.heading] > 1]


def unit_of(column: TableColumn) -> str:
    """That of its heading, or else of its first cell that has one."""
    return column.unit or next(filter(None, (split_quantity(cell)[1] for cell in column.cells)), "")


def explained(table_roles: pd.DataFrame) -> str:
    """What each column was taken for, and the flags that would change it. It ends every refusal of a table."""
    columns: list[TableColumn] = list(table_roles.itertuples())
    shown = []
    for column in columns[:MOST_SHOWN]:
        better = column.better or direction(column.name, "") if column.role in ("value", "ratio", "change") else ""
        facts = [
            column.role,
            column.unit,
            better and f"{better} is better",
            column.side and f"side {column.side.label}",
        ]
        shown.append(f"{column.title or '(no heading)'}: {', '.join(filter(None, facts))}")
    text = f"Its columns were taken as: {'; '.join(shown)}."
    values = having(columns, "value", "ratio", "change")
    units = Counter(unit_of(column) for column in values if not column.may_be)
    plain = [
        column.title for column in values if not column.may_be and unit_of(column) == max(units, key=units.__getitem__)
    ]
    if len(plain) > 1 and not any(column.side for column in values):
        sides = flags({plain[0]: "baseline", plain[1]: "target"})
        return f"{text} If two of them are the sides, name those, as in {sides}."
    if changes := [column for column in values if column.may_be and not (column.better and column.role != "value")]:
        title, role = changes[0].title, changes[0].may_be
        ways = [
            flags({c.title: f"{c.may_be},{better}" for c in changes if c.may_be == role})
            for better in ("lower", "higher")
        ]
        question = f"Is a higher {title} worse? If it is a {role} between two builds"
        return f"{text} {question}, give {ways[0]} for yes, or {ways[1]} for no."
    return f"{text} To change one, give --column NAME=WORD with name, case, value, baseline, target, ignore or a unit."
