"""The records of a comparison: its rows, its findings, and the whole."""

from __future__ import annotations

import html
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from perfkit.case import EAGER, Case, Key, Namer
from perfkit.comparison import build_names
from perfkit.comparison.narrowing import Only
from perfkit.comparison.paired_stats import Forecast
from perfkit.comparison.thresholds import GivenThresholds, Thresholds
from perfkit.metrics import OK, metric_info
from perfkit.records import Notice, Run
from perfkit.values import Level

MOVED = ("regression", "improvement")
COMPARED = (*MOVED, "unchanged", "inconclusive")
FEW_TIMES = 6  # a paired comparison of no more shows them when it is displayed
SIDES = ("compiled_only", "eager_only", "both_sides")  # the flags that say which latencies of a case moved


def harm_of(change: float | None, better: str) -> float:
    """The logarithm of how many times worse a change makes a metric: negative for better, 0 for unknown."""
    if change is None:
        return 0.0
    effect = math.log1p(change) if change > -1 else -math.inf
    return effect if better == "lower" else -effect


@dataclass(slots=True)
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
    forecast: Forecast | None = None  # what more pairs would do for it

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
    def model(self) -> tuple[str, str]:
        """Its suite and model."""
        return self.case.suite, self.case.model

    @property
    def case_and_backend(self) -> tuple[Case, str]:
        return self.case, self.backend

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
        return harm_of(self.change, self.level.better)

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


class Supplement:
    """What a feature adds to a comparison, such as a bisection's answers. The core shows it without knowing more.

    A feature overrides what it has. `perfkit/api.py` lists the supplements; where two disagree, the first one counts.
    """

    explains_failures = False  # its findings come before those of an outage, and not after
    diagnosis: Any = None  # what `Comparison.diagnosis` gives

    def findings(self, rules: Any) -> Iterable[Finding]:
        """`rules` is the comparison's `FindingRules`, from which rows are claimed."""
        return ()

    def conclusion(self) -> str:
        """A sentence to stand in place of the headline."""
        return ""

    def culprit(self) -> str:
        """A sentence to follow the headline, on the commit that is to blame."""
        return ""

    def tables(self) -> dict[str, pd.DataFrame]:
        """Title -> a table for the terminal and the issue."""
        return {}

    def code_diff(self) -> tuple[str, list[str]] | None:
        """A name and the lines of a diff, for the issue."""
        return None

    def json_fields(self) -> dict[str, Any]:
        return {}

    def settling_command(self, rows: list[Row]) -> str:
        """The one shell command that would settle these rows, if there is one."""
        return ""

    def commands(self, most: int | None = None) -> dict[str, list[str]]:
        """A row's name -> the lines of a shell script that takes it further, for the worst `most` rows."""
        return {}

    def why_no_commands(self) -> str:
        """A sentence, if the worst row has no commands."""
        return ""


def timed_rows(rows: Iterable[Row]) -> list[Row]:
    """The latencies that have a ratio."""
    compared = (row for row in rows if row.metric == "latency" and row.verdict in COMPARED)
    return [row for row in compared if row.change is not None and math.isfinite(row.harm)]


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
    given: GivenThresholds = GivenThresholds()  # those of the thresholds that the user gave
    store: Path | None = None  # the one whose earlier runs and confirmations it used
    ranges: dict[Key, tuple[Run, Run]] = field(default_factory=dict)  # a worse row's last good and first bad stored run
    supplements: list[Supplement] = field(default_factory=list)
    supplement_sources: Sequence[Callable[[Comparison], Supplement | None]] = ()  # asked again when it is narrowed
    only: Only = field(default_factory=Only)  # what it was narrowed to

    # The modules that these methods call import the records above, so they are imported late.

    def where(self, **dimensions: Any) -> Comparison:
        """The comparison narrowed to some cases, as in `where(suite="torchbench", model="hf_*")`.

        A value is a glob or a list of them. Rows keep their verdicts; the findings and the answer are of what is left.
        """
        from perfkit.comparison.comparing import narrowed

        return narrowed(self, Only.parse(dimensions))

    def wide(self) -> pd.DataFrame:
        """One row for each case and compiled backend, with the verdict of its latency.

        `eager_`, `compiled_`, `speedup_`, `compile_` and `batch_size_` each end in `old` and `new`. Times are seconds.
        """
        return _frames().wide(self)

    def ratios(self) -> pd.DataFrame:
        """`wide()`, with `speedup_ratio` (new / old), and `eager_`, `inductor_` and `compile_ratio` (old / new)."""
        return _frames().with_ratios(self.wide())

    def changes(self, *verdicts: str) -> pd.DataFrame:
        """The rows that are news, largest first: by default regressions and improvements, else those of `verdicts`."""
        return _frames().details(_frames().moved(self, *(verdicts or MOVED)))

    def measured_again(self) -> pd.DataFrame:
        """The rows that `confirm` has measured again, paired."""
        return _frames().details(_frames().measured_again(self))

    def failures(self) -> pd.DataFrame:
        """One row for each case and backend that fails, was fixed, or is in only one of the runs."""
        return _frames().failures(self)

    def software(self) -> pd.DataFrame:
        """What each side was measured with."""
        return _frames().software(self)

    def samples(self) -> pd.DataFrame:
        """Each timed block of both runs, in `seconds`, and as a `ratio` to the baseline's value."""
        return _frames().samples(self)

    def measured(self) -> pd.DataFrame:
        """The target on its own: for each case and backend, its latency, speedup, compile time and memory."""
        return _frames().measured({row.key: row.after for row in self.results if row.after})

    @property
    def has_baseline(self) -> bool:
        """False for the page of one run, whose every row is `added`."""
        return bool(self.baseline.name) or not self.baseline.samples.empty

    def commands(self, most: int | None = None) -> dict[str, list[str]]:
        """For each row that got worse, the worst first, the lines of a script that compares its two builds again."""
        return {name: lines for one in self.supplements for name, lines in one.commands(most).items()}

    @property
    def baseline_title(self) -> str:
        """Its name, or else its build in words."""
        return build_names.baseline_title(self.baseline, self.target)

    @property
    def target_title(self) -> str:
        return build_names.target_title(self.baseline, self.target)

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
        return self.target.details.search is not None and self.target.baseline is self.baseline

    @property
    def rows(self) -> pd.DataFrame:
        columns = list(Row(Key(Case(), "", ""), Level(Key(Case(), "", "")), None).record())
        frame = pd.DataFrame([row.record() for row in self.results], columns=columns)
        return frame.astype(dict.fromkeys(("old", "new", "change", "low", "high", "relative"), float))

    @property
    def outage(self) -> bool:
        """Whether most of the run stopped working at once, so that its rows all say the same."""
        return any(finding.kind == "outage" for finding in self.findings)

    @property
    def regressed(self) -> bool:
        """What `--fail-on-regression` tests."""
        return self.outage or any(row.verdict in ("regression", "broke") for row in self.results)

    @property
    def answer(self) -> str:
        """`worse`, `not_worse` or `cannot_tell`. The headline, its colour and `--gate` follow it."""
        from perfkit.comparison.answer import answer_of

        return answer_of(self)

    def having(self, *verdicts: str) -> list[Row]:
        """The rows with one of `verdicts`: latencies before other metrics, and the largest change first."""
        chosen = [row for row in self.results if row.verdict in verdicts]
        return sorted(chosen, key=lambda row: (row.metric not in ("latency", "throughput"), -abs(row.harm)))

    def headline(self) -> str:
        """The answer in words."""
        from perfkit.comparison.headline import headline

        culprits = (supplement.culprit() for supplement in self.supplements)
        return " ".join([self.conclusion or headline(self), *filter(None, culprits)])

    def summary(self) -> pd.DataFrame:
        """Pass rate and geomean speedup for each suite, configuration and compiled backend."""
        groups: dict[tuple[str, str, str], list[Row]] = {}
        for row in self.results:
            if row.backend != EAGER and row.metric in ("latency", "speedup", "accuracy"):
                group = row.case.suite, self.name.configuration(row.case._replace(variant="")), row.backend
                groups.setdefault(group, []).append(row)
        return pd.DataFrame(
            {"suite": suite, "configuration": configuration, "backend": backend} | _rates(rows)
            for (suite, configuration, backend), rows in groups.items()
        )

    def timed(self) -> list[Row]:
        """The latencies that have a ratio."""
        return timed_rows(self.results)

    def __repr__(self) -> str:
        return "\n".join([self.headline(), *(f"- {item.text}" for item in self._story())])

    def _repr_html_(self) -> str:
        items = "".join(f"<li>{html.escape(item.text)}</li>" for item in self._story())
        page = f"<p><b>{html.escape(self.headline())}</b></p><ul>{items}</ul>"
        timed = self.timed()
        if self.target.origin == "paired" and 0 < len(timed) <= FEW_TIMES:
            from perfkit.reporting.styling import style

            page += style(_frames().details(timed)).to_html()
        return page

    def _story(self) -> list[Notice | Finding]:
        return [*self.warnings, *self.findings]


def _frames() -> Any:
    from perfkit.comparison import frames

    return frames


def _rates(rows: list[Row]) -> dict[str, float]:
    """The figures of one line of a summary."""
    figures: dict[str, float] = {}
    sides = {"old": [(row, row.before, row.old) for row in rows], "new": [(row, row.after, row.new) for row in rows]}
    for name, side in sides.items():
        ran = {row.case for row, level, _ in side if level and level.ran}
        failed = {row.case for row, level, _ in side if level and level.failed}
        speedups = [value for row, level, value in side if row.metric == "speedup" and level and not level.failed]
        figures |= {
            f"passed_{name}": len(ran - failed),
            f"cases_{name}": len(ran),
            f"geomean_{name}": geomean(speedups),
        }
    compared = [row.change for row in rows if row.metric == "speedup" and row.verdict in COMPARED]
    return figures | {"geomean_change": geomean(1 + change for change in compared if change is not None) - 1}


def geomean(values: Iterable[float | None]) -> float:
    logs = [math.log(value) for value in values if value and value > 0]
    return math.exp(math.fsum(logs) / len(logs)) if logs else math.nan
