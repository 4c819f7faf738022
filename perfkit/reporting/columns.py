"""The heading, unit and rounding of each column, for a page, for Markdown and for the terminal.

A column is known by its name. What only qualifies another column goes beneath it: a case's configuration under
`model`, `evidence` under `verdict`, `low` and `high` under `change`, and `X_note` or `X_verdict` under `X`.
"""

from __future__ import annotations

import functools
import numbers
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from perfkit.case import CASE, EAGER, Case, Namer
from perfkit.comparison.frames import RATIOS
from perfkit.comparison.verdicts import COMPARED, MOVED
from perfkit.metrics import OK, metric_info
from perfkit.provenance import as_original, is_original
from perfkit.units import MISSING, digits, percent, percent_range, show

Formatter = Callable[[Any], str]
ROWS_UNIT = "unit"  # a format: the unit that the row's column `unit` gives

# The sign and the word carry the meaning. The tone only repeats it in colour.
SIGNS = {
    "regression": "▲",
    "broke": "✕",
    "improvement": "▼",
    "fixed": "✓",
    "inconclusive": "?",
    "incomparable": "≠",
    "removed": "−",
    "still_failing": "×",
    "added": "+",
    "unchanged": "=",
}
TONES = {"▲": "bad", "✕": "bad", "▼": "good", "✓": "good", "?": "unsure", "≠": "unsure", "−": "unsure", "•": "unsure"}


class Look(NamedTuple):
    heading: str
    format: str = ""  # a format string, or one of %, ratio, s, B and x; it also aligns the column to the right


def _old_and_new(name: str, heading: str, format: str = "") -> dict[Hashable, Look]:
    return {f"{name}_{side}": Look(f"{heading} {side}", format) for side in ("old", "new")}


_PLAIN = "backend metric verdict note reason status baseline target item run name date origin cases models backends"
LOOKS: dict[Hashable, Look] = {
    **{name: Look(name.capitalize()) for name in (*CASE, *_PLAIN.split(), "configuration")},
    "old": Look("Old", ROWS_UNIT),
    "new": Look("New", ROWS_UNIT),
    "value": Look("Value", ROWS_UNIT),
    "change": Look("Change", "%"),
    "low": Look("Low", "%"),
    "high": Look("High", "%"),
    "relative": Look("Beyond the median change", "%"),
    "old_status": Look("From"),
    "new_status": Look("To"),
    # result.ratios()
    **_old_and_new("batch_size", "Batch size"),
    **_old_and_new("speedup", "Speedup", "x"),
    **_old_and_new("compiled", "{compiled}", "s"),
    **_old_and_new("eager", "Eager", "s"),
    **_old_and_new("compile", "Compile", "s"),
    "speedup_ratio": Look("Speedup ratio (new/old)", "ratio"),
    "eager_ratio": Look("Eager ratio (old/new)", "ratio"),
    "inductor_ratio": Look("{compiled} ratio (old/new)", "ratio"),
    "compile_ratio": Look("Compile ratio (old/new)", "ratio"),
    # result.measured()
    "latency": Look("Latency", "s"),
    "throughput": Look("Throughput (1/s)"),
    "speedup": Look("Speedup", "x"),
    "compile_latency": Look("Compile latency", "s"),
    "peak_memory": Look("Peak memory", "B"),
    "gpu_peak_memory": Look("GPU peak memory", "B"),
    # result.summary()
    **_old_and_new("cases", "Cases"),
    **_old_and_new("passed", "Passed"),
    **_old_and_new("pass_rate", "Pass rate", "{:.1%}"),
    **_old_and_new("geomean", "Geomean speedup", "x"),
    "geomean_change": Look("Change, same models", "%"),
}


@dataclass
class Column:
    """One column, ready to be written. Each list has an item for each row."""

    place: int  # in the frame
    heading: str
    is_figures: bool
    values: list[Any]
    formatters: list[Formatter]
    notes: list[str]  # a second, quieter line
    links: list[str]
    tones: list[str]  # bad, good, unsure or none

    @functools.cached_property
    def texts(self) -> list[str]:
        return [formatter(value) for formatter, value in zip(self.formatters, self.values, strict=True)]

    @property
    def is_empty(self) -> bool:
        return not any(self.notes) and all(text in ("", MISSING) for text in self.texts)


def table(lines: Iterable[Sequence[Any]], **looks: Look | str | None) -> pd.DataFrame:
    """A feature's own frame, which carries the look of each column: a `Look`, a heading, or None for the usual one."""
    frame = pd.DataFrame(list(lines), columns=list(looks))
    frame.attrs["looks"] = {name: Look(look) if isinstance(look, str) else look for name, look in looks.items() if look}
    return as_original(frame)


def signed(sign: str, text: str) -> str:
    """Text that is shown in the tone of its sign."""
    return f"{sign}\xa0{text}"


def verdict_text(verdict: Any) -> str:
    return signed(SIGNS[verdict], verdict.replace("_", " ")) if verdict in SIGNS else text_of(verdict)


def text_of(value: Any, format: str = "") -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, (list, tuple)):
        return ", ".join(map(str, value))
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return MISSING
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        return str(value)
    number = float(value)
    if "{" in format:
        return format.format(number)
    if format == "%":
        return percent(number)
    if format == "ratio" and 0.01 <= number < 100:
        return f"{number:.2f}"
    if format in ("s", "B", "x"):
        return show(number, format)
    return str(value) if isinstance(value, numbers.Integral) else digits(number)


def cases_of(frame: pd.DataFrame) -> list[Case]:
    """The case of each row, from those of a case's columns that the frame has."""
    own = case_columns(frame)
    parts = [frame[name].tolist() if name in own else [""] * len(frame) for name in CASE]
    return list(map(Case._make, zip(*parts, strict=True)))


def case_columns(frame: pd.DataFrame) -> list[str]:
    """Empty for a frame whose rows are not cases."""
    named = [name for name in CASE if name in _named_columns(frame)]
    texts = [name for name in named if pd.api.types.infer_dtype(frame[name], skipna=False) == "string"]
    return texts if "model" in texts else []


def columns_of(frame: pd.DataFrame, name: Namer | None = None, unit: str = "") -> list[Column]:
    """The columns to show. `name` words the cases, and `unit` is the format of numbers that are not perfkit's."""
    data = {label: frame[label].tolist() for label in _named_columns(frame)}
    looks = _looks(frame)
    columns = {}
    for place, (label, values) in enumerate(frame.items()):
        is_number = _is_numeric(values)
        look = looks.get(label, Look(str(label), unit if is_number else ""))
        rows = len(values)
        column = Column(
            place,
            look.heading,
            is_figures=is_number or look.format not in ("", ROWS_UNIT),
            values=values.tolist(),
            formatters=[_formatter(look.format)] * rows,
            notes=_texts(data.get(f"{label}_note", [""] * rows)),
            links=_texts(data.get(f"{label}_link", [""] * rows)),
            tones=[""] * rows,
        )
        columns[label if data else place] = column
    beneath: set[Hashable] = {f"{label}_{part}" for label in data for part in ("note", "link")}
    beneath -= set(frame.select_dtypes("number").dropna(axis="columns", how="all"))
    beneath |= _name_cases(columns, frame, name)
    beneath |= _qualify_values(columns, data, looks)
    beneath |= _qualify_verdicts(columns, data)
    for column in columns.values():
        column.tones = list(map(_tone, column.tones, column.notes, column.texts))
    shown = {label: column for label, column in columns.items() if label not in beneath}
    return [column for label, column in shown.items() if not (label in looks and column.is_empty)]


def _named_columns(frame: pd.DataFrame) -> list[Hashable]:
    """None where a label does not name one column."""
    return list(frame.columns) if frame.columns.nlevels == 1 and frame.columns.is_unique else []


def _is_numeric(values: pd.Series) -> bool:
    return pd.api.types.is_numeric_dtype(values) and not pd.api.types.is_bool_dtype(values)


def _looks(frame: pd.DataFrame) -> dict[Hashable, Look]:
    """Numbers keep their look only while they are perfkit's. A ratio has no unit, so the notebook may work it out."""
    if "count" in frame.index:  # what `describe` returns, whose rows differ in their unit
        return {}
    known = LOOKS | frame.attrs.get("looks", {})
    compiled = "Compiled"
    if "backend" in _named_columns(frame) and set(frame["backend"]) - {EAGER} == {"inductor"}:
        compiled = "Inductor"
    looks = {}
    for label in known.keys() & set(_named_columns(frame)):
        heading, format = known[label]
        is_ratio = label in RATIOS and pd.api.types.is_float_dtype(frame[label])
        if is_ratio or not _is_numeric(frame[label]) or is_original(frame, label):
            looks[label] = Look(heading.replace("{compiled}", compiled), format)
    return looks


# Each of the next three adds to some columns what others say of them, and returns the names of those others.


def _name_cases(columns: dict[Hashable, Column], frame: pd.DataFrame, name: Namer | None) -> set[str]:
    if not case_columns(frame):
        return set()
    cases = cases_of(frame)
    with_suite = name.with_suite if name else len({case.suite for case in cases}) > 1
    name = name or Namer(cases)
    words = {case: [case.suite if with_suite else "", name.configuration(case)] for case in set(cases)}
    columns["model"].notes = [", ".join(filter(None, words[case])) for case in cases]
    return set(case_columns(frame)) - {"model"}


def _qualify_values(columns: dict[Hashable, Column], data: dict[Hashable, list], looks: dict) -> set[str]:
    """A value is in its row's unit, or else a failure stands in its place. A change has its interval."""
    used = set()
    verdicts = data.get("verdict", [""] * len(next(iter(data.values()), [])))
    for label in ("old", "new", "value"):
        if label in looks and looks[label].format == ROWS_UNIT and "unit" in data:
            statuses = _texts(data.get(f"{label}_status", [OK] * len(verdicts)))
            columns[label].formatters = list(map(value_formatter, data["unit"], statuses, verdicts))
            used |= {"unit", f"{label}_status"}
    if {"baseline", "target"} <= data.keys():  # result.failures(), which has the statuses in those
        used |= {"old_status", "new_status"}
    if "metric" in looks:
        columns["metric"].formatters = [_metric_title] * len(verdicts)
    if "change" in looks:
        change = columns["change"]
        change.tones = [_tone_of_move(verdict) for verdict in verdicts]
        if {"low", "high"} <= looks.keys() and not any(_texts(data["low"] + data["high"])):
            ends = zip(data["low"], data["high"], strict=True)
            change.notes = [percent_range(low, high) if low < high else "" for low, high in ends]
            used |= {"low", "high"}
        for row, verdict in enumerate(verdicts):
            if verdict == "incomparable":  # two sides that did different work have no ratio
                change.formatters[row], change.notes[row] = _constant(MISSING), ""
    return used


def _qualify_verdicts(columns: dict[Hashable, Column], data: dict[Hashable, list]) -> set[Hashable]:
    """A ratio, or any column X, has its own verdict beneath it unless that is `unchanged`."""
    judged = {label: f"{str(label).removesuffix('_ratio')}_verdict" for label in data}
    used: set[Hashable] = set()
    if "inductor_ratio" in data and "compile_verdict" in data:  # the whole table of ratios, which is wide enough
        judged["inductor_ratio"] = "verdict"
        if set(data.get("backend", ())) == {"inductor"}:  # as its headings say
            used.add("backend")
    for label, source in judged.items():
        if source in data:
            columns[label].notes = [
                verdict_text(one) if one not in ("", "unchanged") else "" for one in _texts(data[source])
            ]
            used.add(source)
    if "verdict" in data:
        columns["verdict"].formatters = [verdict_text] * len(data["verdict"])
        if "evidence" in data:
            columns["verdict"].notes = _texts(data["evidence"])
            used.add("evidence")
    return used


def _tone(given: str, note: str, text: str) -> str:
    if note == "differs":
        return "unsure"
    for words in (note, text):
        if words[1:2] == "\xa0":
            return TONES.get(words[0], "")
    return given


def _tone_of_move(verdict: Any) -> str:
    return TONES[SIGNS[verdict]] if verdict in MOVED else ""


def _texts(values: list[Any]) -> list[str]:
    return [value if isinstance(value, str) else "" for value in values]


def _metric_title(metric: Any) -> str:
    return metric_info(text_of(metric)).title


# Rows that are written alike share one formatter, so that a Styler needs only a few calls of `format`.


@functools.cache
def _formatter(format: str) -> Formatter:
    return functools.partial(text_of, format=format)


@functools.cache
def _constant(text: str) -> Formatter:
    return lambda _: text


@functools.cache
def value_formatter(unit: str, status: str, verdict: str = "") -> Formatter:
    if status not in (OK, "") and verdict not in COMPARED:
        return _constant(status)
    return functools.partial(show, unit=unit)
