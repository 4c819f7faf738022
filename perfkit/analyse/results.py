"""The records of a comparison: thresholds in, rows and findings out."""

from __future__ import annotations

import html
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import pandas as pd

from perfkit.analyse.levels import Key, Level
from perfkit.errors import PerfkitError
from perfkit.records import CASE, EAGER, OK, Case, Notice, Run, metric_info
from perfkit.units import count, percent

MOVED = ("regression", "improvement")
COMPARED = (*MOVED, "unchanged", "inconclusive")
SIDES = ("compiled_only", "eager_only", "both_sides")  # the flags that say which latencies of a case moved


class Thresholds(NamedTuple):
    """The smallest change that matters, as a fraction, for each family of metrics."""

    latency: float  # also speedup, throughput and any metric that perfkit does not know
    compile: float
    memory: float
    counts: float

    def of(self, metric: str, unit: str) -> float:
        if metric == "compile_latency":
            return self.compile
        if unit == "B" or metric == "compression_ratio":
            return self.memory
        if metric == "operators":  # drifts a little with every change to PyTorch's decompositions
            return max(self.counts, 0.05)
        return self.counts if unit == "count" else self.latency


def fraction(given: float | str, flag: str) -> float:
    """`0.07` or `7%` as 0.07. A bare 7 could be either 7% or 700%, so it is refused."""
    text = str(given).strip()
    try:
        number = float(text.removesuffix("%"))
    except ValueError:
        number = math.nan
    if not 0 <= number < math.inf or (number >= 1 and not text.endswith("%")):
        raise PerfkitError(f"{flag} cannot be {text!r}. Give a fraction such as 0.07, or a percentage such as 7%.")
    return number / 100 if text.endswith("%") else number


@dataclass
class Row:
    """One case, backend and metric, before and after."""

    key: Key
    before: Level | None  # None if that run has no such result
    after: Level | None
    old: float | None = None
    new: float | None = None
    change: float | None = None  # new / old - 1
    low: float | None = None  # the 95% interval of the change
    high: float | None = None
    verdict: str = "inconclusive"
    evidence: str = "threshold"
    flags: list[str] = field(default_factory=list)
    note: str = ""  # a sentence for the reader, such as what it would take to settle the row
    relative: float | None = None  # the change with a common shift taken out
    pairs: list[float] = field(default_factory=list)  # the change in each pair of processes

    @property
    def case(self) -> Case:
        return self.key.case

    @property
    def backend(self) -> str:
        return self.key.backend

    @property
    def metric(self) -> str:
        return self.key.metric

    @property
    def level(self) -> Level:
        """The later side that there is."""
        level = self.after or self.before
        assert level
        return level

    @property
    def unit(self) -> str:
        return self.level.unit

    @property
    def title(self) -> str:
        return metric_info(self.metric).title

    @property
    def harm(self) -> float:
        """The logarithm of how many times worse it got: negative for better, 0 for unknown."""
        if self.change is None:
            return {"regression": math.inf, "improvement": -math.inf}.get(self.verdict, 0.0)
        effect = math.log1p(self.change) if self.change > -1 else -math.inf
        return effect if self.level.better == "lower" else -effect

    def record(self) -> dict[str, Any]:
        """The row as `--format json` and `--format csv` give it."""
        sides = {"old": self.before, "new": self.after}
        return {
            **self.case._asdict(),
            "backend": self.backend,
            "metric": self.metric,
            "unit": self.unit,
            "better": self.level.better,
            **{name: getattr(self, name) for name in ("old", "new", "change", "low", "high", "verdict", "evidence")},
            "flags": list(self.flags),
            "relative": self.relative,
            **{f"{name}_status": side.status if side else None for name, side in sides.items()},
            **{f"{name}_batch_size": _batch_size(side) for name, side in sides.items()},
            "reason": next((side.reason for side in (self.after, self.before) if side and side.status != OK), ""),
            "note": self.note,
        }


def _batch_size(level: Level | None) -> int | str | None:
    text = level.batch_size if level else ""
    return int(text) if text.isdecimal() else text or None


class Finding(NamedTuple):
    """One thing for a person to act on, and the rows that it explains."""

    kind: str
    text: str
    rows: list[Row]


class Namer:
    """Names a case by its model, plus whatever tells it from the other cases of a comparison."""

    def __init__(self, cases: Iterable[Case]) -> None:
        cases = set(cases)
        values = {name: {getattr(case, name) for case in cases} for name in CASE}
        self.varying = [name for name in CASE[2:] if len(values[name]) > 1]
        self.shared = {name: next(iter(seen)) for name, seen in values.items() if len(seen) == 1 and "" not in seen}
        self.with_suite = len({case[:2] for case in cases}) > len(values["model"])

    def model(self, case: Case) -> str:
        return f"{case.suite}/{case.model}" if self.with_suite and case.suite else case.model

    def configuration(self, case: Case) -> str:
        return ", ".join(spell(name, getattr(case, name)) for name in self.varying if getattr(case, name))

    def __call__(self, case: Case, *more: str) -> str:
        details = ", ".join(filter(None, [self.configuration(case), *more]))
        return f"{self.model(case)} ({details})" if details else self.model(case)


def spell(dimension: str, value: str) -> str:
    """A dimension's value in words that need no column heading."""
    if dimension == "threads":
        return {"single": "1 thread", "multiple": "all threads"}.get(value, f"{value} threads")
    return {"shape": "{} shapes", "wrapper": "{} wrapper", "layout": "channels {}"}.get(dimension, "{}").format(value)


@dataclass(repr=False)
class Comparison:
    baseline: Run
    target: Run
    thresholds: Thresholds
    results: list[Row]  # in the runs' own order; `rows` is the same as a DataFrame
    warnings: list[Notice] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    asked: float | None = None  # the latency threshold, if the user gave one
    shift: float | None = None  # the change that nearly all latencies share
    confirmed: bool = False  # its flagged rows were measured again, paired
    conclusion: str = ""  # what a bisection or an explanation came to
    diagnosis: Any = None  # a `Diagnosis`, for a run that `explain` made

    @cached_property
    def name(self) -> Namer:
        return Namer(row.case for row in self.results)

    @cached_property
    def by_key(self) -> dict[Key, Row]:
        return {row.key: row for row in self.results}

    def sibling(self, row: Row, backend: str, metric: str) -> Row | None:
        return self.by_key.get(Key(row.case, backend, metric))

    @property
    def partial(self) -> bool:
        """A published report lists only what its rule flagged, so it says nothing of rates or averages."""
        return self.target.origin == "published"

    @property
    def searched(self) -> bool:
        """Whether the target holds a bisection of its own, between these two sides or around them."""
        return "search" in self.target.details and self.target.baseline is self.baseline

    @property
    def rows(self) -> pd.DataFrame:
        columns = list(Row(Key(Case(), "", ""), Level(Key(Case(), "", "")), None).record())
        frame = pd.DataFrame([row.record() for row in self.results], columns=columns)
        return frame.astype(dict.fromkeys(("old", "new", "change", "low", "high", "relative"), float))

    @property
    def regressed(self) -> bool:
        """What `--fail-on-regression` tests."""
        outage = any(finding.kind == "outage" for finding in self.findings)
        return outage or any(row.verdict in ("regression", "broke") for row in self.results)

    def having(self, *verdicts: str) -> list[Row]:
        """The rows with one of `verdicts`: latencies before other metrics, and the largest change first."""
        chosen = [row for row in self.results if row.verdict in verdicts]
        return sorted(chosen, key=lambda row: (row.metric not in ("latency", "throughput"), -abs(row.harm)))

    def headline(self) -> str:
        """The verdict in a sentence."""
        if self.conclusion:
            return self.conclusion
        against = f"against {self.baseline.name}"
        if self.findings and self.findings[0].kind == "outage":
            return f"The run mostly failed {against}: this is one outage, not a set of regressions."
        worse, broke = self.having("regression"), self.having("broke")
        unsure = [row for row in self.having("inconclusive") if "uncertain" in row.flags or "implausible" in row.flags]
        news = []
        if broke:
            news.append(f"{count(len({row.case for row in broke}), 'case')} newly failed")
        if worse:
            worst = worse[0]
            size = f" by {math.expm1(abs(worst.harm)):.0%}" if worst.metric == "latency" else ""
            what = f"{worst.backend} slower{size}".strip() if size else f"{worst.backend} {worst.title}".strip()
            cases = len({row.case for row in worse})
            which = f"{'worst: ' * (cases > 1)}{self.name.model(worst.case)}, {what}"
            news.append(f"{count(cases, 'case')} regressed ({which})")
        if gone := {row.case[:2] for row in self.having("removed") if "metric_only" not in row.flags}:
            news.append(f"results are missing for {count(len(gone), 'model')}")
        if self.shift is not None:
            news.append(f"nearly everything moved together, by {percent(self.shift)}")
        if unsure:
            news.append(f"{count(len({row.case for row in unsure}), 'case')} moved but could not be judged")
        if not any(row.verdict in COMPARED and row.change is not None for row in self.results) and not news:
            return f"No timing could be compared {against}."
        mostly_gone = len(gone) > len({row.case[:2] for row in self.results if row.before}) / 2 and not self.partial
        if worse or broke or mostly_gone:
            return f"A{against[1:]}, {'; '.join(news)}."
        return f"No regression was found {against}{'; ' * bool(news)}{'; '.join(news)}."

    def summary(self) -> pd.DataFrame:
        """Pass rate and geomean speedup for each suite, configuration and compiled backend."""
        groups: dict[tuple[str, str, str], dict[Case, list[Row]]] = {}
        for row in self.results:
            if row.backend != EAGER and row.metric in ("latency", "speedup", "accuracy"):
                group = row.case.suite, self.name.configuration(row.case._replace(variant="")), row.backend
                groups.setdefault(group, {}).setdefault(row.case, []).append(row)
        records = []
        for (suite, configuration, backend), cases in groups.items():
            record: dict[str, Any] = {"suite": suite, "configuration": configuration, "backend": backend}
            speedups = [row for rows in cases.values() for row in rows if row.metric == "speedup"]
            for name, side in (("old", "before"), ("new", "after")):
                ran = [[getattr(row, side) for row in rows if getattr(row, side)] for rows in cases.values()]
                ran = [sides for sides in ran if any(level.status == OK or level.failed for level in sides)]
                record[f"passed_{name}"] = sum(not any(level.failed for level in sides) for sides in ran)
                record[f"cases_{name}"] = len(ran)
                good = [row for row in speedups if getattr(row, side) and not getattr(row, side).failed]
                record[f"geomean_{name}"] = _geomean(getattr(row, name) for row in good)
            both = [1 + row.change for row in speedups if row.verdict in COMPARED and row.change is not None]
            records.append(record | {"geomean_change": _geomean(both) - 1})
        return pd.DataFrame(records)

    def timed(self) -> list[Row]:
        """The latencies that have a ratio."""
        compared = (row for row in self.results if row.metric == "latency" and row.verdict in COMPARED)
        return [row for row in compared if row.change is not None and math.isfinite(row.harm)]

    def __repr__(self) -> str:
        return "\n".join([self.headline(), *(f"- {item.text}" for item in self._story())])

    def _repr_html_(self) -> str:
        items = "".join(f"<li>{html.escape(item.text)}</li>" for item in self._story())
        return f"<p><b>{html.escape(self.headline())}</b></p><ul>{items}</ul>"

    def _story(self) -> list[Notice | Finding]:
        return [*self.warnings, *self.findings]


def _geomean(values: Iterable[float | None]) -> float:
    logs = [math.log(value) for value in values if value and value > 0]
    return math.exp(math.fsum(logs) / len(logs)) if logs else math.nan
