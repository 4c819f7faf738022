"""The metric, unit and direction of a table's figures, from their heading, their row and the caption."""

from __future__ import annotations

import re

from perfkit.errors import suggest
from perfkit.formats import table_words as words
from perfkit.formats.common.cells import Columns
from perfkit.formats.common.quantities import UNITS, is_figure, split_unit, unit_inside
from perfkit.formats.common.sheets import heading_of
from perfkit.formats.common.text import Refused
from perfkit.formats.declarations import Declarations
from perfkit.formats.table_roles import TableColumn
from perfkit.formats.table_sides import flags
from perfkit.formats.table_words import usual_name
from perfkit.formats.torchbench_names import DTYPES
from perfkit.metrics import METRICS, direction
from perfkit.records import Notice

LONGEST_CAPTION = 6  # words; a sentence may mention a metric that its table does not hold
_DTYPE = re.compile(r"b?float\d\d|[bf][fp]\d\d|amp(_\w+)?")


def _split_backend(name: str) -> tuple[str, str]:
    backend = next((word for word in name.split("_") if word in words.BACKENDS), "")
    return backend, "_".join(word for word in name.split("_") if word != backend)


class Meanings:
    """For the columns of values of one side. What is assumed is added to `notices`."""

    def __init__(
        self, columns: list[TableColumn], caption: str, declarations: Declarations, notices: list[Notice]
    ) -> None:
        self.declarations, self.notices = declarations, notices
        names = {(column.name, column.is_repeat or column.heading) for column in columns}
        self.has_time = any(
            unit_inside(column.unit)[0] == "s" or usual_name(column.name) == "latency" for column in columns
        )
        self.is_alone = len(names) == 1
        self.has_value = any(name and words.VALUE.fullmatch(name) for name, _ in names)
        self.usual_names = [
            (backend, usual_name(rest)) for backend, rest in (_split_backend(name) for name, _ in names)
        ]
        self.caption_words, unit = split_unit(heading_of(caption))
        self.caption_unit = unit if re.search(r"[(\[]|\bin ", caption) else ""
        named = set(map(usual_name, self.caption_words)) - {""}
        says_enough = any(direction(column.name, column.unit) for column in columns)
        if says_enough or len(named) > 1 or len(self.caption_words) > LONGEST_CAPTION:
            self.caption_words, named = [], set()
        self.caption_metric = min(named, default="")

    def of(self, column: TableColumn, cell_unit: str, row_unit: str, row_metric: str) -> Columns:
        """Some columns of the samples, and the `scale` from the figures to seconds or bytes."""
        backend, name = _split_backend(column.name)
        meaning: Columns = {"backend": backend} if backend else {}
        row_metric = row_metric.lower().replace(" ", "_")
        if column.heading != "value" and row_metric:
            parts, unit_of_row = split_unit(row_metric)
            row_metric, row_unit = usual_name("_".join(parts)) or "_".join(parts), row_unit or unit_of_row
        row_unit = row_unit or (self.declarations.of(row_metric).unit if row_metric else "")
        is_the_value = words.VALUE.fullmatch(name) or words.STATISTIC.fullmatch(name) or self.is_alone
        suits_unit = not self.has_value and direction(name, "") in ("", direction("", row_unit))
        written = cell_unit or column.unit or (row_unit if is_the_value or suits_unit else "") or self.caption_unit
        unit, scale = unit_inside(written)
        if _DTYPE.fullmatch(name) and not row_metric:
            meaning["dtype"], name = DTYPES.get(name, name), ""
        if not row_metric and _holds_checks(column, name):
            meaning |= {} if words.VALUE.fullmatch(name) or usual_name(name) else {"variant": name}
            return meaning | {"metric": "accuracy", "unit": "pass", "better": "higher", "scale": 1.0}
        metric = self._metric(backend, name, unit, row_metric)
        if self.caption_metric and not row_metric and metric in (name, "value") and not direction(name, unit):
            metric = self.caption_metric
            meaning |= {"variant": name} if name else {}
            self.notices.append(
                Notice("metric_assumed", f"The table's figures are read as {metric}, as its caption says.")
            )
        usual = METRICS[metric].unit if metric in METRICS and metric != "accuracy" else unit
        if usual in ("s", "B") and not written:
            mend = flags({row_metric or column.name or column.heading: "UNIT"})
            text = f"No unit is given for {metric}, so it is read as {usual}. To say otherwise, give {mend}."
            self.notices.append(Notice("unit_assumed", text))
        elif usual in ("s", "B") and unit != usual:
            raise Refused(f"{written!r} is no unit of {metric}.{suggest(written, UNITS)}")
        better = METRICS[metric].better if metric in METRICS else direction(metric, unit)
        better = better or direction(" ".join(self.caption_words[-3:]), "", of_case=True)
        is_work = re.search("FLOPs(?!/| per)", column.title) or (self.has_time and name.endswith("flops") and not unit)
        if (unit in ("s", "B") and direction(metric, "") == "higher") or is_work:
            better = ""  # its name and its unit disagree, or it counts the work and is no rate
        if stated := re.search("(higher|lower)_is_better", column.heading):
            better = stated[1]
        return meaning | {
            "metric": metric,
            "unit": unit or usual,
            "better": column.declared.better or better,
            "scale": scale,
        }

    def _metric(self, backend: str, name: str, unit: str, row_metric: str) -> str:
        if row_metric:
            return row_metric if words.VALUE.fullmatch(name) or self.is_alone else f"{row_metric}_{name}"
        if words.VALUE.fullmatch(name):
            if direction("", unit) == "higher":
                return "speedup" if unit in "xX×" else "throughput"
            return {"s": "latency", "B": "peak_memory"}.get(unit, "value")
        usual = usual_name(name)
        is_only_claim = self.usual_names.count((backend, usual)) == 1 and not self.has_value
        return usual if usual and is_only_claim else name


def _holds_checks(column: TableColumn, name: str) -> bool:
    """Whether it holds `pass` and `fail_accuracy`, in place of figures."""
    has_figures = any(is_figure(cell) and re.search("[1-9]", cell) for cell in column.cells)
    is_timing = column.unit or (direction(name, "") and usual_name(name) != "accuracy")
    return not (has_figures or is_timing) and any(
        re.match("(?i)pass|fail_accuracy|eager_", cell) for cell in column.cells
    )
