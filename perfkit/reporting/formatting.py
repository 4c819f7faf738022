"""A DataFrame in words: the heading, the rounded text and the tone of each column, for every kind of output.

A column is known by its name. What only qualifies another column goes beneath it: a case's configuration under
`model`, `evidence` under `verdict`, `low` and `high` under `change`, and any `X_note` under `X`.
"""

from __future__ import annotations

import math
import numbers
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd

from perfkit.case import AS_IS, CASE, EAGER, Case, Namer
from perfkit.comparison.verdicts import COMPARED, MOVED
from perfkit.metrics import OK, metric_info
from perfkit.units import MISSING, digits, percent, percent_range, show

# Verdict -> its sign. The sign and the word carry the meaning; the tone only repeats it in colour.
SIGNS = {
    "regression": "▲",
    "broke": "✕",
    "improvement": "▼",
    "fixed": "✓",
    "inconclusive": "?",
    "incomparable": "≠",
    "removed": "−",
    "still_failing": "✕",
    "added": "+",
    "unchanged": "=",
}
_TONES = {"▲": "bad", "✕": "bad", "▼": "good", "✓": "good", "?": "unsure", "≠": "unsure", "−": "unsure", "•": "unsure"}
_AFTER_SIGN = "\xa0"
RATIO = "ratio"  # a format


class Look(NamedTuple):
    """How a column is shown."""

    heading: str
    format: str = ""  # a format string, or one of %, ratio, s, B and x; it also aligns the column to the right
    scale: float = 1.0  # from the frame's unit to the heading's


def _sides(name: str, title: str, unit: str = "", scale: float = 1.0) -> dict[str, Look]:
    return {f"{name}_{side}": Look(f"{title} {side}{unit}", scale=scale) for side in ("old", "new")}


# These stay in a page even when they are empty, since they are the columns of the inductor report.
_WIDE_LOOKS = {
    **_sides("batch_size", "Batch size"),
    **_sides("speedup", "Speedup"),
    **_sides("compiled", "{compiled}", " (ms)", 1e3),
    **_sides("eager", "Eager", " (ms)", 1e3),
    **_sides("compile", "Compile", " (s)"),
    "speedup_ratio": Look("Speedup ratio (new/old)", RATIO),
    "eager_ratio": Look("Eager ratio (old/new)", RATIO),
    "inductor_ratio": Look("{compiled} ratio (old/new)", RATIO),
    "compile_ratio": Look("Compile ratio (old/new)", RATIO),
}
_PLAIN = (
    "model backend metric verdict old new value note reason status baseline target item run name date origin cases "
    "models"
)
_LOOKS = {
    **{name: Look(name.capitalize()) for name in (*CASE, *_PLAIN.split())},
    "old_status": Look("From"),
    "new_status": Look("To"),
}
# A user's own columns have these names too, in any unit, so they hold only in a frame that is perfkit's.
_UNIT_LOOKS = {
    "change": Look("Change", "%"),
    "relative": Look("Beyond the median change", "%"),
    "latency": Look("Latency", "s"),
    "throughput": Look("Throughput (1/s)"),
    "speedup": Look("Speedup", "x"),
    "compile_latency": Look("Compile latency", "s"),
    "peak_memory": Look("Peak memory", "B"),
    "gpu_peak_memory": Look("GPU peak memory", "B"),
}
_INDUCTOR_TABLE = {"model", "backend", "verdict", "compiled_old", "compiled_new", "inductor_ratio"}
_VALUES = ("old", "new", "value")  # in the unit that the column `unit` gives


@dataclass
class Column:
    """One column in words. The lists that are not empty have an item for each row."""

    place: int  # in the frame
    heading: str
    texts: list[str]
    is_figures: bool = False
    notes: list[str] = field(default_factory=list)  # a second, quieter line
    tones: list[str] = field(default_factory=list)  # bad, good or unsure
    links: list[str] = field(default_factory=list)
    scales: list[float] = field(default_factory=list)  # from the frame's unit to the one that the table states

    @property
    def is_empty(self) -> bool:
        return all(text in ("", MISSING) for text in self.texts)


def table(lines: Iterable[Sequence[Any]], **looks: Look | str | None) -> pd.DataFrame:
    """A frame that carries the look of each column: a `Look`, a heading, or None for the usual one."""
    frame = pd.DataFrame(list(lines), columns=list(looks))
    frame.attrs["looks"] = {
        name: Look(look) if isinstance(look, str) else look for name, look in looks.items() if look is not None
    }
    return frame


def signed(sign: str, text: str) -> str:
    """Text that is shown in the tone of its sign."""
    return f"{sign}{_AFTER_SIGN}{text}"


def verdict_text(verdict: str) -> str:
    return signed(SIGNS[verdict], verdict.replace("_", " ")) if verdict in SIGNS else verdict


def outcome_text(verdict: str, change: float) -> str:
    """The verdict's sign with the change, or with the verdict itself where the two sides were not compared."""
    if verdict in COMPARED and not math.isnan(change):
        return signed(SIGNS[verdict], percent(change))
    return verdict_text(verdict)


def is_optional(frame: pd.DataFrame, column: Column) -> bool:
    """Whether a page may leave the column out when it is empty. A user's own column is never left out."""
    name = frame.columns[column.place]
    return name in _looks(frame) and name not in _WIDE_LOOKS


def is_perfkits(frame: pd.DataFrame) -> bool:
    """Whether its rows are perfkit's results, in seconds, bytes and fractions."""
    return "looks" in frame.attrs or "verdict" in frame.columns or set(CASE) <= set(frame.columns)


def cases_of(frame: pd.DataFrame) -> list[Case]:
    """The case of each row, from those of a case's columns that the frame has."""
    own = case_columns(frame)
    parts = [frame[name].tolist() if name in own else [""] * len(frame) for name in CASE]
    return list(map(Case._make, zip(*parts, strict=True)))


def case_columns(frame: pd.DataFrame) -> list[str]:
    named = [name for name in CASE if name in frame.columns] if _is_simple(frame) else []
    texts = [name for name in named if all(isinstance(value, str) for value in frame[name].unique())]
    return texts if "model" in texts else []


def in_words(frame: pd.DataFrame, name: Namer | None = None, unit: str = "") -> list[Column]:
    """The columns to show. `name` words the cases, and `unit` is the format of numbers in unknown columns."""
    data = {label: frame[label].tolist() for label in frame.columns} if _is_simple(frame) else {}
    looks = _looks(frame)
    backends = tuple(set(data.get("backend", ())) - {EAGER})
    compiled = {("inductor",): "Inductor", (AS_IS,): "As-is"}.get(backends, "Compiled")
    if not is_perfkits(frame):
        data = {label: values for label, values in data.items() if label not in ("low", "high", "unit")}
    beneath = _beneath(frame, data)
    columns = []
    for place, label in enumerate(frame.columns):
        if label in beneath:
            continue
        series = frame.iloc[:, place]
        is_number = pd.api.types.is_numeric_dtype(series) and not pd.api.types.is_bool_dtype(series)
        look = Look(*looks.get(label, (str(label), unit if is_number else "")))
        if look.scale != 1 and pd.api.types.is_integer_dtype(series):  # a count of times, and no time
            look = Look(str(label))
        heading = look.heading.replace("{compiled}", compiled) if label in _WIDE_LOOKS else look.heading
        column = Column(place, heading, [_text(value, look) for value in series.tolist()])
        column.is_figures = is_number or bool(look.format)
        if look.scale != 1:
            column.scales = [look.scale] * len(series)
        _qualify(column, label, data)
        if label == "model" and case_columns(frame):
            _name_cases(column, cases_of(frame), name)
        columns.append(column)
    if data.keys() >= _INDUCTOR_TABLE:
        return _as_inductor_table({frame.columns[column.place]: column for column in columns})
    return columns


def _looks(frame: pd.DataFrame) -> dict[Hashable, Any]:
    if "count" in frame.index:  # what `describe` returns, whose rows differ in their unit
        return {}
    with_units = _UNIT_LOOKS if is_perfkits(frame) else {}
    return {**_LOOKS, **with_units, **_WIDE_LOOKS, **frame.attrs.get("looks", {})}


def _as_inductor_table(columns: dict[Hashable, Column]) -> list[Column]:
    """There is room for only its 15 columns: the backend goes under the model, and the verdict under its ratio."""
    model, ratio = columns["model"], columns["inductor_ratio"]
    backends = columns.pop("backend").texts
    if set(backends) != {"inductor"}:  # which the headings say
        notes = zip(model.notes or [""] * len(backends), backends, strict=True)
        model.notes = [", ".join(filter(None, parts)) for parts in notes]
    verdicts = columns.pop("verdict")
    ratio.notes, ratio.tones = verdicts.texts, verdicts.tones
    return list(columns.values())


def _is_simple(frame: pd.DataFrame) -> bool:
    return frame.columns.nlevels == 1 and frame.columns.is_unique


def _beneath(frame: pd.DataFrame, data: dict[Hashable, list[Any]]) -> set[Hashable]:
    """The columns that are shown as part of another."""
    found: set[Hashable] = {name for name in case_columns(frame) if name != "model"}
    found |= {f"{name}_{part}" for name in data for part in ("note", "link")}
    parts = {"verdict": ["evidence"], "old": ["old_status"], "new": ["new_status"]}
    parts |= {"baseline": ["old_status"], "target": ["new_status"]}
    if {"low", "high"} <= data.keys():
        parts["change"] = ["low", "high"]
    if "metric" in data:
        parts |= {name: [*parts.get(name, []), "unit"] for name in _VALUES}
    return found | {part for name, own in parts.items() if name in data for part in own}


def _qualify(column: Column, label: Hashable, data: dict[Hashable, list[Any]]) -> None:
    """Add what the row's other columns say of this one."""
    if label == "verdict":
        column.texts = list(map(verdict_text, column.texts))
        column.notes = _texts(data.get("evidence", []))
    elif label == "change" and {"low", "high"} <= data.keys():
        ends = zip(data["low"], data["high"], strict=True)
        column.notes = [percent_range(low, high) if _is_number(low) and low != high else "" for low, high in ends]
    elif {"metric", "unit"} <= data.keys() and data.keys() & _VALUES:
        _with_units(column, label, data)
    if f"{label}_note" in data:
        column.notes = _texts(data[f"{label}_note"])
    column.links = _texts(data.get(f"{label}_link", []))
    if label == "change" and "verdict" in data:  # two sides that did different work have no ratio
        _hide(column, [str(verdict) == "incomparable" for verdict in data["verdict"]])

    if label in ("change", "inductor_ratio") and "verdict" in data:
        column.tones = [_TONES[SIGNS[verdict]] if verdict in MOVED else "" for verdict in data["verdict"]]
    elif any(note[1:2] == _AFTER_SIGN for note in column.notes):
        column.tones = [_TONES.get(note[:1], "") for note in column.notes]
    elif "differs" in column.notes:
        column.tones = ["unsure" if note == "differs" else "" for note in column.notes]
    elif any(text[1:2] == _AFTER_SIGN for text in column.texts):
        _split_signed(column)


def _hide(column: Column, is_hidden: list[bool]) -> None:
    column.texts = [MISSING if hidden else text for text, hidden in zip(column.texts, is_hidden, strict=True)]
    column.notes = ["" if hidden else note for note, hidden in zip(column.notes, is_hidden, strict=False)]


def _split_signed(column: Column) -> None:
    """A signed text takes its sign's tone, and its second line is a note."""
    is_signed = [text[1:2] == _AFTER_SIGN for text in column.texts]
    column.tones = [
        _TONES.get(text[0], "") if own and not text.endswith("still failing") else ""
        for text, own in zip(column.texts, is_signed, strict=True)
    ]
    if not column.notes:
        parts = [
            text.partition("\n") if own else (text, "", "") for text, own in zip(column.texts, is_signed, strict=True)
        ]
        column.texts, column.notes = [part[0] for part in parts], [part[2] for part in parts]


def _with_units(column: Column, label: Hashable, data: dict[Hashable, list[Any]]) -> None:
    """Values go in one unit for each metric, which stands beside the metric's name."""
    metrics = list(zip(data["metric"], data["unit"], strict=True))
    if label == "metric":
        column.heading = "Metric (unit)"
        column.texts = [metric_title(metric, unit) for metric, unit in metrics]
    elif label in _VALUES:
        nothing = [None] * len(metrics)
        rows = zip(
            data[label], metrics, data.get(f"{label}_status", nothing), data.get("verdict", nothing), strict=True
        )
        column.texts = [value_text(value, *metric, status, verdict) for value, metric, status, verdict in rows]
        column.scales = [shown_unit(*metric)[0] for metric in metrics]


def shown_unit(metric: str, unit: str) -> tuple[float, str]:
    """The factor and the name of the one unit that a metric is shown in, so that a column can be read down."""
    if unit == "s":
        return (1.0, "s") if metric == "compile_latency" else (1e3, "ms")
    return {"B": (1e-6, "MB"), "x": (1.0, "×"), "count": (1.0, ""), "pass": (1.0, "")}.get(unit, (1.0, unit))


def metric_title(metric: str, unit: str) -> str:
    _, name = shown_unit(metric, unit)
    return f"{metric_info(metric).title} ({name})" if name else metric_info(metric).title


def value_text(value: Any, metric: str, unit: str, status: Any = None, verdict: Any = None) -> str:
    """A value in its metric's unit, or the status that stands in its place."""
    if isinstance(status, str) and status != OK and verdict not in COMPARED:
        return status
    if not _is_number(value):
        return MISSING
    if unit in ("count", "pass"):
        return show(value, unit)
    return digits(value * shown_unit(metric, unit)[0])


def _name_cases(column: Column, cases: list[Case], name: Namer | None) -> None:
    if name is None:
        name = Namer(cases)
        if "suite" not in name.shared and not name.with_suite:  # the frame's own column is not shown
            name.varying.insert(0, "suite")
    words = {case: (name.model(case), name.configuration(case)) for case in set(cases)}
    column.texts, column.notes = [words[case][0] for case in cases], [words[case][1] for case in cases]


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not math.isnan(value)


def _texts(values: list[Any]) -> list[str]:
    return [value if isinstance(value, str) else "" for value in values]


def _text(value: Any, look: Look) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, (list, tuple)):
        return ", ".join(map(str, value))
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return MISSING
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        return str(value)
    number = float(value) * look.scale
    if "{" in look.format:
        return look.format.format(number)
    if look.format == "%":
        return percent(number)
    if look.format == RATIO:
        return f"{number:.2f}" if 0.01 <= number < 100 else digits(number)
    if look.format:
        return show(number, look.format)
    return str(value) if isinstance(value, numbers.Integral) and look.scale == 1 else digits(number)
