"""What each column of a table of any layout is: a metric, a part of the case, or a fact about the run."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from perfkit.case import CASE
from perfkit.formats.common.quantities import split_quantity, split_unit, words_in
from perfkit.formats.common.sheets import BLANKS, is_number
from perfkit.formats.declarations import Declarations, Declared
from perfkit.formats.table_sides import TableSide, declared_side, in_order, split_side, with_partners
from perfkit.metrics import direction

METRIC, TEXT, REPEAT, UNUSED = "(metric)", "(text)", "(repeat)", "(unused)"  # any other role is a field's name
SIDES = "(sides)"  # its cells say which side each row is of
RUN_FIELDS = ("date", "run", "version", "commit")
_FIELDS = (*CASE, *RUN_FIELDS, "backend", "metric", "unit", "better", "batch_size", "status", "reason", "process")
_FIELDS += ("round", "label", "log", "machine", "hardware", "noise_margin")
_NAMES: tuple[str, ...] = (
    "model",
    "name",
    "benchmark",
    "test",
    "series",
    "case_name",
    "test_name",
    "model_name",
    "benchmark_name",
)
_NAMES += ("op_name", "op", "operator", "kernel", "workload", "case")
_SAME = {"timestamp": "date", "nightly": "date", "units": "unit", "sha": "commit", "thread": "threads"}
_SAME |= {"batch": "batch_size", "higher_is_better": "better"}
_SAME |= dict.fromkeys(("torch", "pytorch", "torch_version", "pytorch_version"), "version")

# Tables that do not say what their headings mean: a heading that marks the table -> its headings, said in full.
_SPELLED_OUT = {
    "benchmarking_framework": {"execution_time": "time_us", "case_name": "name"},  # operator_benchmark
    "param_count": {  # timm
        **{f"{mode}_step_time": f"{mode}_step_time_ms" for mode in ("infer", "train")},
        **{f"{mode}_batch_size": "batch_size" for mode in ("infer", "train")},
    },
    "target_inductor": {  # torch-xpu-ops
        **{name: f"{name}_ms" for name in ("target_eager", "target_inductor", "baseline_eager", "baseline_inductor")},
        **{f"inductor_vs._eager_[{side}]": f"{side}_inductor_speedup" for side in ("target", "baseline")},
    },
    "time_xpu_file": {"time_xpu_file": "target_time_us", "time_baseline_file": "baseline_time_us"},
    "speed_up": {"speed_up": "inductor_speedup", "inductor": "inductor_s", "eager": "eager_s"},  # Intel's workbook
}  # fmt: skip

VALUE = re.compile(r"|values?|results?|measurement")
STATISTIC = re.compile(r"mean|avg|average|median|min|max|best|p\d\d+")
CHECK_WORD = re.compile(r"pass\w*|fail_\w+|eager_\w+|\w+_to_(run|load)|infra_error", re.IGNORECASE)
_FAILURE = re.compile(r"oom|out of memory|(fail|crash|skip|timeout|timed out)\w*|\w*error|nan|inf", re.IGNORECASE)
_SPREAD = re.compile(r"(.*_)?(std|stdev|stddev|sd|stderr|sem|iqr|ci|variance)|std.*|err(or)?|±|\+/-")
_REPEAT = re.compile(r"|unnamed.*|index|position|iter(ation)?|rep(eat|etition)?|trial|sample|attempt")
_SETTING = re.compile(
    r"(.*_)?(size|len|length|dims?|heads|layers|threads|workers|gpus|tokens|batch|bs|seq|seqlen|depth|width|height|"
    r"rank|id|concurrency|groups|stride|channels|resolution|params|[bcdhkmnw])"
)
_PASSING_NAME = re.compile(
    r"notes?|comments?|host(name)?|pid|url|link|(run|job|workflow|build)_(id|url)|.*_at|.*timestamp|"
    r"(.*_)?(out|output|log|trace|profile|result|artifact|save|cache)s?(_(path|file|dir|directory|folder))?"
)
_PASSING_CELL = re.compile(
    r"(~|\w+:/?|\w:)?[/\\].*[/\\].*|\d{4}-\d\d-\d\d[T ]\d\d:\d\d.*|\d\d?:\d\d:\d\d.*|[\da-f-]{32,36}"
)
_EPOCH = re.compile(r"1\d{9}(\d{3})?(\.\d+)?")  # in a bare `time`, a clock's
_DURATION = re.compile(r"(\d{1,4}):(\d\d):(\d\d(?:\.\d+)?)")


def changes_every_run(name: str, cell: str) -> bool:
    """Whether it is an output path, a time of day, a host or the like. Those are never part of a case's name."""
    return bool(_PASSING_NAME.fullmatch(name) or _PASSING_CELL.fullmatch(cell[:500]))


@dataclass(eq=False)
class TableColumn:
    heading: str
    cells: list[str]
    declared: Declared
    words: list[str] = field(default_factory=list)  # of its heading, without the unit and the side
    unit: str = ""
    side: TableSide | None = None
    role: str = ""

    @property
    def name(self) -> str:
        return "_".join(self.words)

    @property
    def is_value(self) -> bool:
        """Whether its heading says nothing of what was measured."""
        return bool(VALUE.fullmatch(self.name))

    @property
    def is_known_metric(self) -> bool:
        says = self.unit or self.side or self.declared != Declared() or direction(self.name, "")
        return bool(says or self.is_value or STATISTIC.fullmatch(self.name))

    @property
    def is_setting(self) -> bool:
        """By its heading, a number that was chosen, such as a size."""
        return bool(_SETTING.fullmatch(self.name)) and not (self.unit or self.side or self.declared != Declared())


def holds_results(cells: list[str]) -> bool:
    return any(is_number(split_quantity(cell)[0]) or CHECK_WORD.fullmatch(cell) for cell in cells)


def is_plain_header(header: list[str]) -> bool:
    """Whether its words alone show it to be a header: one names the cases, and one something measured."""
    measured = (name for name in header if name and name not in (*_NAMES, *_FIELDS))
    columns = columns_of([(name, []) for name in measured], Declarations())
    return any(name in (*_NAMES, "metric") for name in header) and any(one.is_known_metric for one in columns)


def columns_of(table: list[tuple[str, list[str]]], declarations: Declarations) -> list[TableColumn]:
    """`table` has each heading with its cells."""
    headings = [heading for heading, _ in table]
    spelled = next((names for mark, names in _SPELLED_OUT.items() if mark in headings), {})
    columns = [
        TableColumn(heading, cells, declarations.of(heading, "_".join(split_unit(heading)[0])))
        for heading, cells in table
    ]
    is_declared = any(column.declared.role in ("baseline", "target") for column in columns)
    may_have_sides = not is_declared and "value" not in headings
    sided: dict[int, tuple[TableSide, tuple[str, ...]]] = {}
    for place, column in enumerate(columns):
        heading = spelled.get(column.heading, column.heading)
        column.words, unit = split_unit(heading)
        column.unit = column.declared.unit or unit
        side, rest = split_side(heading)
        if column.declared.role in ("baseline", "target"):
            others = [one for one in columns if {one.declared.role, column.declared.role} == {"baseline", "target"}]
            shared = (word for word in column.words if any(word in words_in(other.heading) for other in others))
            sided[place] = declared_side(column.declared.role), tuple(shared)
        elif side and may_have_sides:
            sided[place] = side, tuple(split_unit(rest)[0])
    for place in with_partners(sided):
        columns[place].side, columns[place].words = sided[place][0], list(sided[place][1])
    _align_pairs([column for column in columns if column.side])
    for column in columns:
        if column.name and not column.declared.role:
            column.declared = declarations.of(column.heading, column.name)
            column.unit = column.declared.unit or column.unit
        column.role = _role(column)
    if not any(column.role == METRIC and column.is_known_metric for column in columns):
        for column in columns:  # beside `triton`, this is no version
            if column.heading in ("torch", "pytorch") and all(map(is_number, column.cells)):
                column.role = METRIC
    for column in columns:  # a side with no figure at all has failed, and is not text
        if column.side and any(one.side and one.role == METRIC and one.name == column.name for one in columns):
            column.role = METRIC
    _choose_name(columns)
    return columns


def _align_pairs(columns: list[TableColumn]) -> None:
    """`main` and `PR` for one metric, and `old` and `new` for another, are the same two sides."""
    groups: dict[str, list[TableSide]] = {}
    for column in columns:
        groups[column.name] = in_order([*groups.get(column.name, []), *filter(None, [column.side])])
    if groups and all(len(sides) == 2 for sides in groups.values()):
        first = groups[columns[0].name]
        for column in columns:
            is_old = column.side and column.side.label == groups[column.name][0].label
            column.side = first[0] if is_old else first[1]


def _role(column: TableColumn) -> str:
    by_declaration = {"name": "model", "case": TEXT, "value": METRIC, "ignore": UNUSED}
    role = column.declared.role
    if role in by_declaration or role in RUN_FIELDS:
        return by_declaration.get(role, role)
    name = column.name if column.side else column.heading
    name = _SAME.get(name, name) if name in _SAME or name in _FIELDS else column.name
    if name in _NAMES or name in _FIELDS:
        return TEXT if name in _NAMES else name
    if name != "time" and re.search("time|duration|elapsed", name) and not re.search("start|end|stamp|date", name):
        _in_seconds(column)
    filled = [cell for cell in dict.fromkeys(column.cells[:5000]) if cell.lower() not in BLANKS]
    numbers = [cell for cell in filled if is_number(split_quantity(cell)[0])]
    if _REPEAT.fullmatch(column.heading) and len(numbers) == len(filled):
        return REPEAT
    is_clock = name == "time" and not column.unit and any(_EPOCH.fullmatch(cell) for cell in numbers)
    if _SPREAD.fullmatch(name) or is_clock or (not filled and name not in ("value", "latency") and not column.side):
        return UNUSED
    words = [cell for cell in filled if CHECK_WORD.fullmatch(cell) or _FAILURE.fullmatch(cell)]
    is_measured = column.heading and column.is_known_metric and not column.is_setting
    if is_measured and (numbers or words or name in ("value", "latency")):
        return METRIC
    if any(changes_every_run(name, cell) for cell in filled):
        return UNUSED
    if not column.is_setting and len(numbers) >= 2 * (len(filled) - len(numbers)) and numbers:
        return METRIC
    return METRIC if len(numbers) + len(words) == len(filled) or any(map(CHECK_WORD.fullmatch, words)) else TEXT


def _in_seconds(column: TableColumn) -> None:
    for at, cell in enumerate(column.cells):
        if ":" in cell and (parts := _DURATION.fullmatch(cell)):
            column.cells[at] = f"{3600 * int(parts[1]) + 60 * int(parts[2]) + float(parts[3]):.4f} s"


def _choose_name(columns: list[TableColumn]) -> None:
    """The first column with one of the usual headings, or else the first that holds text."""
    texts = [column for column in columns if column.role == TEXT and not column.declared.role]
    named = sorted((column for column in texts if column.name in _NAMES), key=lambda one: _NAMES.index(one.name))
    others = [column for column in texts if not sides_in(column)]
    others += [column for column in columns if column.role in ("label", "shape")]
    for column in (column for column in others[:1] if not column.heading and not named):
        if all(split_unit(cell.lower().replace(" ", "_"))[1] for cell in column.cells):  # each row is a metric
            column.role = "metric"
            others.remove(column)
    if (named or others) and not any(column.role == "model" for column in columns):
        (named or others)[0].role = "model"


def sides_in(column: TableColumn) -> dict[str, TableSide]:
    """Each cell's side, if the column holds nothing but words such as `before` and `after`."""
    distinct = dict.fromkeys(column.cells)
    if not 1 < len(distinct) <= 2:
        return {}
    found = {cell: split_side(cell) for cell in distinct}
    sides = {cell: side for cell, (side, rest) in found.items() if side and not words_in(rest)}
    are_words = len(sides) == 2 and len({side.rank for side in sides.values()}) == 2
    are_torch = len(sides) == 2 and all("torch" in cell.lower() for cell in sides)
    return sides if are_words or are_torch else {}
