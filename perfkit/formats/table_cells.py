"""From a cell of a table of any layout to a result: its metric, its unit, its direction and its value."""

from __future__ import annotations

import functools
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator

from perfkit.errors import suggest
from perfkit.formats.common.cells import Columns, accuracy, outcome
from perfkit.formats.common.quantities import UNITS, split_quantity, split_unit, unit_inside
from perfkit.formats.common.sheets import BLANKS, Sheet, SheetLine, column_name, is_number
from perfkit.formats.common.text import Refused
from perfkit.formats.declarations import Declarations
from perfkit.formats.table_columns import CHECK_WORD, STATISTIC, VALUE, TableColumn
from perfkit.formats.torchbench_names import DTYPES
from perfkit.metrics import ABSENT, DECISIVE, METRICS, OK, SKIPPED, direction

LONGEST_CAPTION = 6  # words; a sentence may mention a metric that its table does not hold
_USUAL_NAMES = {
    "latency": r"((exec|execution|infer|inference|infer_step|step|wall|elapsed|run|real|avg|mean|median|abs)_)?"
    r"(latency|time|duration|runtime|elapsed)",
    "compile_latency": r"compil(e|ation)_(time|latency)",
    "peak_memory": r"(peak_)?mem(ory)?",
    "throughput": "throughput",
    "speedup": "speed_?up",
    "accuracy": "acc(uracy)?",
}
_BACKENDS = ("eager", "inductor", "compiled", "jit", "aoti")
_DTYPE = re.compile(r"b?float\d\d|[bf][fp]\d\d|amp(_\w+)?")
_FINE = ("", OK, "pass", "passed", "success", "succeeded", "successful", "done", "complete", "completed", "true", "yes")
_VERDICT = re.compile(r"[✅✔✓√🟢🟡🔴⚠]\W*|(regress|improv)\w*|stable|unchanged|neutral|slower|faster|same")
_DIRECTIONS = dict.fromkeys(("higher", "true", "yes", "1"), "higher") | dict.fromkeys(
    ("lower", "false", "no", "0"), "lower"
)


def usual_name(name: str) -> str:
    """perfkit's own name for a metric, or empty text."""
    return next((metric for metric, form in _USUAL_NAMES.items() if re.fullmatch(form, name)), "")


def _holds_checks(column: TableColumn, name: str) -> bool:
    """Whether it holds `pass` and `fail_accuracy`, in place of figures."""
    cells = set(column.cells)
    if any(is_number(split_quantity(cell)[0]) and re.search("[1-9]", cell) for cell in cells):
        return False
    is_timing = column.unit or (direction(name, "") and usual_name(name) != "accuracy")
    return not is_timing and any(re.match("pass|fail_accuracy|eager_", cell, re.IGNORECASE) for cell in cells)


class CellReader:
    """For the columns of metrics of one side. `say` takes a warning's code and text."""

    def __init__(
        self,
        sheet: Sheet,
        columns: list[TableColumn],
        caption: str,
        declarations: Declarations,
        say: Callable[[str, str], None],
    ) -> None:
        self.sheet, self.columns, self.say = sheet, columns, say
        self.declarations = declarations
        self.has_value = any(column.name and column.is_value for column in columns)
        self.claims = Counter((self._backend(one), usual_name(self._name(one))) for one in columns)
        says_enough = any(direction(column.name, column.unit) for column in columns)
        self.caption_words, self.caption_unit = split_unit(column_name(caption))
        named = set(map(usual_name, self.caption_words)) - {""}
        self.caption_metric = min(named, default="")
        if says_enough or len(named) > 1 or len(self.caption_words) > LONGEST_CAPTION:
            self.caption_words, self.caption_metric = [], ""
        if not re.search(r"[(\[]|\bin ", caption):
            self.caption_unit = ""
        # What a failure's word or a blank is in, where each cell has its own unit.
        self.first_units = [
            next(filter(None, (split_quantity(cell)[1] for cell in one.cells[:200])), "") for one in columns
        ]
        self.meaning = functools.cache(self._meaning)

    def rows(
        self, at: int, line: SheetLine, record: dict[str, str], case: Columns, is_baseline: bool
    ) -> Iterator[Columns]:
        status, stated = record.get("status", ""), record.get("better", "").lower()
        if stated and stated not in _DIRECTIONS:
            raise Refused(f"in {line.quote()}, {stated!r} does not say which way is better. Write higher or lower.")
        for place, column in enumerate(self.columns):
            cell, cell_unit = split_quantity(column.cells[at])
            is_check = bool(CHECK_WORD.fullmatch(cell))
            if not cell_unit and not column.unit and self.first_units[place] and not is_number(cell):
                cell_unit = self.first_units[place]
            try:
                meaning, scale = self.meaning(place, cell_unit, record.get("unit", ""), record.get("metric", ""))
            except Refused as refusal:
                raise Refused(f"in {line.quote()}, {refusal}") from None
            row = case | meaning
            if "variant" in meaning and case.get("variant"):
                row["variant"] = f"{case['variant']}, {meaning['variant']}"
            row["better"] = _DIRECTIONS.get(stated) or row["better"]
            if row["metric"] == "value" and not row["better"]:
                row["better"] = direction(case["model"], "", of_case=True)
            number = self.sheet.number(line, cell)
            is_blank = cell.lower() in BLANKS
            if column.side and row["unit"] == "s" and number is not None and number <= 0:  # as reports write a crash
                number, is_blank = None, True
            if (
                status
                and unicodedata.normalize("NFKC", status).lower().rstrip(".!") not in _FINE
                and not (number and _VERDICT.fullmatch(status.lower()))
            ):
                if number and not re.search("fail|err|crash|oom|skip|time|memory", status.lower()):
                    self.say(
                        "status_assumed", f"The status {status} is read as a failure, so its value is not compared."
                    )
                yield row | {"status": SKIPPED if status.lower().startswith("skip") else status}
            elif is_blank and (is_baseline or not (column.is_value or row["metric"] in DECISIVE or self.is_alone)):
                yield row | {"status": ABSENT}
            elif (
                row["metric"] == "accuracy" and (number is None or row["unit"] == "pass") and (is_check or not is_blank)
            ):
                yield row | {"unit": "pass"} | accuracy(cell if number is None else bool(number))
            elif number is None:
                yield row | outcome("" if is_blank else cell)
            else:
                yield row | outcome(number, scale)

    @property
    def is_alone(self) -> bool:
        return len(self.columns) == 1

    def _backend(self, column: TableColumn) -> str:
        return next((word for word in column.words if word in _BACKENDS), "")

    def _name(self, column: TableColumn) -> str:
        return "_".join(word for word in column.words if word != self._backend(column))

    def _meaning(self, place: int, cell_unit: str, row_unit: str, row_metric: str) -> tuple[Columns, float]:
        """The columns of the long table that a heading gives, and the factor from its cells to seconds or bytes."""
        column = self.columns[place]
        name, backend = self._name(column), self._backend(column)
        found: Columns = {"backend": backend} if backend else {}
        row_metric = row_metric.lower().replace(" ", "_")
        if column.heading != "value" and row_metric:
            words, unit_of_row = split_unit(row_metric)
            row_metric, row_unit = usual_name("_".join(words)) or "_".join(words), row_unit or unit_of_row
        row_unit = row_unit or (self.declarations.of(row_metric).unit if row_metric else "")
        is_the_value = VALUE.fullmatch(name) or STATISTIC.fullmatch(name) or self.is_alone
        suits_unit = not self.has_value and direction(name, "") in ("", direction("", row_unit))
        written = cell_unit or column.unit or (row_unit if is_the_value or suits_unit else "") or self.caption_unit
        unit, scale = unit_inside(written)
        if _DTYPE.fullmatch(name) and not row_metric:
            found["dtype"], name = DTYPES.get(name, name), ""
        if not row_metric and _holds_checks(column, name):
            is_only_one = VALUE.fullmatch(name) or usual_name(name)
            return found | {"metric": "accuracy", "unit": "pass", "better": "higher"} | (
                {} if is_only_one else {"variant": name}
            ), 1.0
        metric = self._metric(column, name, unit, row_metric)
        if self.caption_metric and not row_metric and metric in (name, "value") and not direction(name, unit):
            self.say("metric_assumed", f"The table's figures are read as {self.caption_metric}, as its caption says.")
            metric = self.caption_metric
            found |= {"variant": name} if name else {}
        usual = METRICS[metric].unit if metric in METRICS and metric != "accuracy" else unit
        if usual in ("s", "B") and not written:
            text = f"No unit is given for {metric}, so it is read as {usual}."
            self.say("unit_assumed", f"{text} To say otherwise, give --column '{column.name or column.heading}=UNIT'.")
        elif usual in ("s", "B") and unit != usual:
            raise Refused(f"{written!r} is no unit of {metric}.{suggest(written, UNITS)}")
        known = METRICS[metric].better if metric in METRICS else direction(metric, unit)
        known = known or direction(" ".join(self.caption_words[-3:]), "", of_case=True)
        if unit in ("s", "B") and direction(metric, "") == "higher":  # its name and its unit disagree
            known = ""
        better = column.declared.better or known
        return found | {"metric": metric, "unit": unit or usual, "better": better}, scale

    def _metric(self, column: TableColumn, name: str, unit: str, row_metric: str) -> str:
        by_unit = {"s": "latency", "B": "peak_memory"}.get(unit, "")
        if direction("", unit) == "higher":
            by_unit = "speedup" if unit in "xX×" else "throughput"
        if row_metric:
            return row_metric if VALUE.fullmatch(name) or self.is_alone else f"{row_metric}_{name}"
        if VALUE.fullmatch(name):
            return by_unit or "value"
        usual = usual_name(name)
        if usual and (name == usual or (self.claims[self._backend(column), usual] == 1 and not self.has_value)):
            return usual
        return name
