"""The data model: one long table of samples, and the run that holds it."""

from __future__ import annotations

import datetime
import hashlib
import html
import json
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

import pandas as pd

from perfkit.errors import PerfkitError

OK = "ok"
SKIPPED = "skipped"  # not supported, so never tried: neither a pass nor a failure
ABSENT = "absent"  # the source says that this side has no such result
EAGER = "eager"


class Case(NamedTuple):
    """What was run. An empty field means that the source does not say."""

    suite: str = ""
    model: str = ""
    mode: str = ""  # inference, training or optimizer
    device: str = ""
    dtype: str = ""
    threads: str = ""  # single or multiple
    shape: str = ""  # static or dynamic
    wrapper: str = ""  # default or cpp
    layout: str = ""  # first or last
    variant: str = ""  # whatever else tells two cases apart, such as an optimizer and its flags


CASE = list(Case._fields)
KEY = [*CASE, "backend", "metric"]

# Every column of the long table, with the value that it has where a source gives none.
COLUMNS: dict[str, Any] = {
    **dict.fromkeys(KEY, ""),
    "batch_size": "",  # text, because upstream files hold lists as well as integers
    "value": math.nan,  # seconds or bytes, where the metric is a time or a size
    "unit": "",
    "better": "",  # lower or higher
    "status": OK,  # anything but ok, skipped and absent is a failure
    "reason": "",
    "log": "",  # the end of the worker's output, for a failure
    "process": 0,  # samples of one process are not independent of each other
    "round": 0,  # samples with the same process and round were timed next to each other
    "change": math.nan,  # new / old - 1, where a report gives that and no values
    "label": "",  # the source's own name for the row
    "machine": "",  # the host that perfkit measured it on
    "hardware": "",  # that host's processor, cores and GPU
}


class Metric(NamedTuple):
    unit: str
    better: str
    title: str


METRICS = {
    "latency": Metric("s", "lower", "latency"),
    "speedup": Metric("x", "higher", "speedup"),
    "compile_latency": Metric("s", "lower", "compile latency"),
    "throughput": Metric("1/s", "higher", "throughput"),
    "peak_memory": Metric("B", "lower", "peak memory"),
    "gpu_peak_memory": Metric("B", "lower", "GPU peak memory"),
    "compression_ratio": Metric("x", "higher", "memory compression"),
    "accuracy": Metric("pass", "higher", "accuracy"),
    "graphs": Metric("count", "lower", "graphs compiled"),
    "operators": Metric("count", "higher", "operators captured"),
    "graph_breaks": Metric("count", "lower", "graph breaks"),
    "recompiles": Metric("count", "lower", "recompilations"),
    "rmse": Metric("", "lower", "error against float64"),
    "probe": Metric("s", "lower", "machine speed probe"),
}
SEARCHABLE = (  # what a bisection can follow
    "latency", "compile_latency", "accuracy", "graph_breaks", "graphs", "recompiles", "peak_memory", "gpu_peak_memory",
)  # fmt: skip
DIAGNOSTICS = ("probe", "rmse")  # kept with a run, never given a verdict
_HIGHER_IS_BETTER = re.compile(
    r"throughput|speed.?up|per.?sec|/ ?(s|sec|seconds?)\b|flops|bandwidth|\b(ops|qps|fps|hz)\b|score|accuracy"
)


def metric_info(name: str, unit: str = "") -> Metric:
    """What is known of a metric. Of an unknown one, lower is better unless its name or unit reads as a rate."""
    if name in METRICS:
        return METRICS[name]
    words = f"{name} {unit}".lower().replace("_", " ")
    cost = unit in ("s", "B") or re.search(r"latency|\btime\b", words)
    return Metric(unit, "higher" if _HIGHER_IS_BETTER.search(words) and not cost else "lower", name)


def table(rows: Iterable[Mapping[str, Any]]) -> pd.DataFrame:
    """The long table for `rows`, each a mapping of some of COLUMNS."""
    complete = []
    for row in rows:
        info = metric_info(row.get("metric", ""), row.get("unit", ""))
        complete.append({**COLUMNS, "unit": info.unit, "better": info.better, **row})
    types = {name: type(default) for name, default in COLUMNS.items()}
    return pd.DataFrame(complete, columns=list(COLUMNS)).astype(types)


def cases_in(rows: pd.DataFrame) -> set[Case]:
    return set(map(Case._make, set(zip(*(rows[name].tolist() for name in CASE), strict=True))))


def kind_of(samples: pd.DataFrame) -> str:
    """The report that suits a table whose source does not settle it."""
    compiled = set(samples["backend"]) - {EAGER, ""}
    if set(samples["mode"]) == {"optimizer"}:
        return "optim"
    return (
        "blade" if len(compiled) > 1 else "torchbench" if compiled == {"jit"} else "inductor" if compiled else "plain"
    )


class Point(NamedTuple):
    """One of the builds or commits that a bisection searches."""

    id: str  # a short hash, or the interpreter as it was named
    commit: str = ""
    time: str = ""
    subject: str = ""


class Notice(NamedTuple):
    """Something that a reader should know before trusting the verdicts."""

    code: str
    text: str


@dataclass(frozen=True, eq=False)
class Run:
    """A table of samples, with what is known of where they came from."""

    samples: pd.DataFrame = field(repr=False)
    name: str = ""
    kind: str = "plain"  # the report that suits it: inductor, torchbench, optim, blade or plain
    origin: str = "imported"  # measured, paired, imported, or published (only the rows that a report flagged)
    date: str = ""  # the nightly's date, else the day of measuring, as YYYY-MM-DD; empty if unknown
    created: str = ""  # when it was stored
    source: str = ""  # the file it was read from, or the command that measured it
    software: dict[str, str] = field(default_factory=dict)  # package -> version
    commits: dict[str, str] = field(default_factory=dict)  # package -> commit
    machine: dict[str, str] = field(default_factory=dict)
    settings: dict[str, str] = field(default_factory=dict)
    notices: tuple[Notice, ...] = ()
    details: dict[str, Any] = field(default_factory=dict, repr=False)  # see docs/store.md
    baseline: Run | None = field(default=None, repr=False)  # the other side of an A/B run or a published report
    files: dict[str, str] = field(default_factory=dict, repr=False)  # name -> text: what `explain` saw, and its trace

    def describe(self) -> dict[str, Any]:
        """Everything but the samples and the files, as JSON values."""
        info = {item.name: getattr(self, item.name) for item in fields(self) if item.name not in ("samples", "files")}
        return {**info, "baseline": self.baseline and self.baseline.describe()}

    def fingerprint(self) -> str:
        """Equal for two runs that hold the same results, whatever they are called and wherever they were read."""
        facts = [self.date, self.software, self.commits, self.machine, self.settings]
        facts.append(self.baseline.fingerprint() if self.baseline else "")
        rows = sorted(self.samples.to_csv(index=False).splitlines())
        return hashlib.sha256(json.dumps([facts, rows], sort_keys=True).encode()).hexdigest()[:16]

    def cases(self) -> set[Case]:
        return cases_in(self.samples)

    def summary(self) -> pd.DataFrame:
        """One row per case, backend and metric: the median of the processes' medians, and the last status."""
        shown = self.samples[self.samples["metric"] != "probe"]
        key = shown.groupby(KEY, sort=False).ngroup()
        last = shown[[*KEY, "batch_size", "unit", "better", "hardware", "status", "reason"]].groupby(key).last()
        alike = (shown["batch_size"] == key.map(last["batch_size"])) & (shown["value"].abs() < math.inf)
        levels = shown["value"].where(alike).groupby([key, shown["process"]]).median().groupby(level=0).median()
        return last.assign(value=levels.where(last["status"] == OK)).reset_index(drop=True)

    def _repr_html_(self) -> str:
        about = ", ".join(filter(None, [self.date, self.software.get("torch"), self.machine.get("cpu")]))
        shown = self.summary().drop(columns=["better", "hardware"])
        shown = shown.loc[:, (shown != "").any()]
        return f"<p><b>{html.escape(self.name)}</b> {html.escape(about)}</p>{shown.to_html(index=False, na_rep='')}"


_DATE = re.compile(r"(?:(?<=dev)|(?<![0-9a-z.]))(20\d\d)([-_/.]?)(\d\d)\2(\d\d)(?:\d{6})?(?![0-9a-su-z])", re.I)


def find_date(text: str) -> str:
    """The first date in a name or version string, as YYYY-MM-DD, or an empty string."""
    for match in _DATE.finditer(text):
        try:
            return datetime.date(int(match[1]), int(match[3]), int(match[4])).isoformat()
        except ValueError:
            continue
    return ""


def require_date(given: object, flag: str) -> str:
    """A date that a user gave, as YYYY-MM-DD; empty if none was given."""
    if given and not find_date(str(given)):
        raise PerfkitError(f"{flag} cannot be {given!r}. Write it as 2023-08-22, or give a nightly's version string.")
    return find_date(str(given or ""))


def days_between(earlier: str, later: str) -> int:
    return (datetime.date.fromisoformat(later) - datetime.date.fromisoformat(earlier)).days
