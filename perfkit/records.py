"""The data model: one long table of samples, and the run that holds it."""

from __future__ import annotations

import datetime
import hashlib
import html
import itertools
import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from perfkit.case import EAGER, KEY, Case, cases_in
from perfkit.details import Details
from perfkit.errors import PerfkitError
from perfkit.grouping import group_numbers
from perfkit.metrics import DOUBT, INTERLEAVED, OK, SCREEN, metric_info
from perfkit.privacy import screen
from perfkit.results import (
    MEASURED,
    measured,
    summarise,
    with_failures_spread,
    with_speedups,
    without_implied_eager_failures,
)
from perfkit.units import MISSING, show

MOST_COMPILE_THREADS = 32  # a measured run compiles on a thread for each core, up to Inductor's own limit
_CHUNK = 20_000
_SPECIAL = re.compile(r'[,"\n\r]')  # a cell of a CSV that has one is quoted

# Every column of the long table, with the value that it has where a source gives none.
COLUMNS: dict[str, Any] = {
    **dict.fromkeys(KEY, ""),
    "batch_size": "",  # text, because upstream files hold lists as well as integers
    "value": math.nan,  # seconds or bytes, where the metric is a time or a size
    "unit": "",
    "better": "",  # lower or higher; empty if that is unknown, and lower is then assumed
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


def table(rows: Iterable[Mapping[str, Any]] | pd.DataFrame) -> pd.DataFrame:
    """The long table for `rows`, which have some of COLUMNS. A missing unit or direction is the metric's usual one."""
    if not isinstance(rows, pd.DataFrame):
        remaining = iter(rows)
        chunks = iter(lambda: list(itertools.islice(remaining, _CHUNK)), [])  # so that few at a time are dictionaries
        tables = [table(pd.DataFrame(chunk, dtype=object)) for chunk in chunks] or [table(pd.DataFrame())]
        return tables[0] if len(tables) == 1 else pd.concat(tables, ignore_index=True)
    rows = rows.reset_index(drop=True)
    blanks = {(type(blank), blank): blank for blank in COLUMNS.values()}
    constants = {key: pd.Series(blank, rows.index, type(blank)) for key, blank in blanks.items()}
    columns = {name: constants[type(blank), blank] for name, blank in COLUMNS.items()}  # which share their memory
    for name, blank in COLUMNS.items():
        if name in ("unit", "better") and (name not in rows or rows[name].hasnans):
            kinds = pd.DataFrame({part: columns[part] for part in ("metric", "unit")})
            numbers = group_numbers(kinds, ["metric", "unit"])
            infos = itertools.starmap(metric_info, kinds[~numbers.duplicated()].to_numpy(object))
            columns[name] = (
                pd.Series([getattr(info, name) for info in infos], dtype=str).take(numbers).set_axis(rows.index)
            )
        if name in rows:
            given = rows[name]
            if given.hasnans:
                given = given.astype(object if given.dtype.kind == "f" and isinstance(blank, str) else given.dtype)
                given = given.where(given.notna(), columns[name])
            columns[name] = given.astype(type(blank))
    return pd.DataFrame(columns)


def _csv_lines(samples: pd.DataFrame) -> Iterator[str]:
    """The lines of `samples.to_csv()`. Each distinct cell is written once, and so are neighbours that never vary."""
    yield ",".join(samples.columns)
    columns: list[Any] = []
    for _, column in samples.items():
        codes, distinct = pd.factorize(column)
        texts = list(map(str, distinct.tolist()))
        if _SPECIAL.search("".join(texts)):
            texts = ['"' + text.replace('"', '""') + '"' if _SPECIAL.search(text) else text for text in texts]
        cells = np.array([*texts, ""], dtype=object)  # the code of a missing value is -1
        if len(codes) and codes.min() < codes.max():
            columns.append(cells[codes])
        elif columns and isinstance(columns[-1], str):
            columns[-1] += "," + cells[0]
        else:
            columns.append(cells[0])
    whole = [itertools.repeat(cells, len(samples)) if isinstance(cells, str) else cells for cells in columns]
    lines = map(",".join, zip(*whole, strict=True))
    while chunk := list(itertools.islice(lines, _CHUNK)):
        yield from ("\n".join(chunk) + "\n").splitlines()


def kind_of(samples: pd.DataFrame) -> str:
    """The kind of a table that is in no upstream's format. These three have the same thresholds."""
    compiled = set(samples["backend"].unique()) - {EAGER, ""}
    if len(compiled) > 1 or compiled == {"jit"} or set(samples["mode"].unique()) == {"optimizer"}:
        return "mixed"
    return "inductor" if compiled else "plain"


class Notice(NamedTuple):
    """Something that a reader should know before trusting the verdicts."""

    code: str
    text: str


@dataclass(frozen=True, eq=False)
class Run:
    """A table of samples, with what is known of where they came from."""

    samples: pd.DataFrame = field(repr=False)
    name: str = ""
    kind: str = "plain"  # the upstream whose format it is in: inductor, torchbench, optim or blade; else mixed or plain
    origin: str = "imported"  # measured, paired, imported, or published (only the rows that a report flagged)
    date: str = ""  # the nightly's date, else the day of measuring, as YYYY-MM-DD; empty if unknown
    created: str = ""  # when it was stored
    source: str = ""  # the file it was read from, or the command that measured it
    software: dict[str, str] = field(default_factory=dict)  # package -> version
    commits: dict[str, str] = field(default_factory=dict)  # package -> commit
    machine: dict[str, str] = field(default_factory=dict)
    settings: dict[str, str] = field(default_factory=dict)
    notices: tuple[Notice, ...] = ()
    details: Details = field(default_factory=Details, repr=False)  # what only some kinds of run have
    baseline: Run | None = field(default=None, repr=False)  # the other side of an A/B run or a published report
    files: dict[str, str] = field(default_factory=dict, repr=False)  # name -> text: what `explain` saw, and its trace
    column_roles: str = field(default="", repr=False)  # what a table's columns were taken for; for errors, not stored

    @property
    def day(self) -> str:
        """Its date, or else the day on which it was stored."""
        return self.date or self.created[:10]

    @property
    def compiled_serially(self) -> bool:
        """Whether pinning kept Inductor to one compile thread, as it did in runs that do not record their number."""
        pinned = self.details.measurement is not None and "OMP_PROC_BIND" in self.settings
        stated = self.settings.keys() & {"compile_threads", "TORCHINDUCTOR_COMPILE_THREADS"}
        return pinned and not stated and self.machine.get("cores") != "1"

    @property
    def screened_settings(self) -> dict[str, str]:
        """Its settings, with a mark for each value that may be a secret. `privacy.shown` makes a mark fit to show."""
        side = self.details.measurement.side if self.details.measurement else None
        given = side.env if side and not side.screened else {}
        return {name: screen(name, value) if name in given else value for name, value in self.settings.items()}

    def describe(self) -> dict[str, Any]:
        """Everything but the samples and the files, as JSON values."""
        left_out = ("samples", "files", "column_roles")
        info = {item.name: getattr(self, item.name) for item in fields(self) if item.name not in left_out}
        return {**info, "details": self.details.stored, "baseline": self.baseline and self.baseline.describe()}

    def fingerprint(self) -> str:
        """Equal for two runs that hold the same results, whatever they are called and wherever they were read."""
        facts = [self.date, self.software, self.commits, self.machine, self.settings]
        facts.append(self.baseline.fingerprint() if self.baseline else "")
        digest = hashlib.sha256(json.dumps([facts, []], sort_keys=True)[:-2].encode())
        lines = sorted(_csv_lines(self.samples.assign(better=self.samples["better"].replace("", "lower"))))
        for start in range(0, len(lines), _CHUNK):  # the digest of json.dumps([facts, lines]), in pieces
            digest.update(((", " if start else "") + json.dumps(lines[start : start + _CHUNK])[1:-1]).encode())
        digest.update(b"]]")
        return digest.hexdigest()[:16]

    def cases(self) -> set[Case]:
        return cases_in(self.samples)

    def results(self, speedups: bool = True) -> pd.DataFrame:
        """One row for each case, backend and metric, with the speedups that its latencies imply.

        `perfkit/results.py` describes the columns.
        """
        samples = with_speedups(self.samples) if speedups and self.origin != "published" else self.samples
        results = summarise(samples)
        if self.kind == "inductor" and self.origin == "imported":
            return without_implied_eager_failures(results)
        return results

    def summary(self) -> pd.DataFrame:
        """One row per case, backend and metric: the median of the processes' medians, and the last status."""
        results = self.results(speedups=False)
        results = results[~results.metric.isin(("probe", INTERLEAVED, DOUBT, SCREEN))].reset_index(drop=True)
        facts = results[[*KEY, "batch_size", "unit", "better", "hardware", "status", "reason"]]
        return facts.assign(better=facts.better.replace("", "lower"), value=results.value.where(results.status == OK))

    def measured(self) -> pd.DataFrame:
        """One row for each case and backend: its latency, speedup, compile time and memory."""
        return measured(with_failures_spread(self.results()))

    def _repr_html_(self) -> str:
        about = ", ".join(filter(None, [self.date, self.software.get("torch"), self.machine.get("cpu")]))
        notices = "".join(f"<p>{html.escape(notice.text)}</p>" for notice in self.notices)
        if self.origin == "measured":
            shown = self.measured()
            for metric in MEASURED:
                shown[metric] = [show(value, metric_info(metric).unit) for value in shown[metric]]
        else:
            shown = self.summary().drop(columns=["better", "hardware"])
        shown = shown.loc[:, ~shown.isin(["", MISSING]).all()]
        table = shown.rename(columns=lambda name: name.replace("_", " ").capitalize()).to_html(index=False, na_rep="")
        return f"<p><b>{html.escape(self.name)}</b> {html.escape(about)}</p>{notices}{table}"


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
