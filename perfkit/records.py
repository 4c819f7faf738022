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
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from perfkit.case import CASE, EAGER, KEY, Case
from perfkit.details import Details
from perfkit.errors import PerfkitError
from perfkit.metrics import DOUBT, INTERLEAVED, OK, metric_info
from perfkit.privacy import screen
from perfkit.values import keys_in, levels_of, reduce_run

MOST_COMPILE_THREADS = 32  # a measured run compiles on a thread for each core, up to Inductor's own limit
_CHUNK = 20_000
_QUOTED = re.compile(r'\A[^,"\n\r]*[,"\n\r].*', re.DOTALL)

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


def table(rows: Iterable[Mapping[str, Any]]) -> pd.DataFrame:
    """The long table for `rows`, each a mapping of some of COLUMNS."""
    rows = iter(rows)
    chunks = [_chunk(list(itertools.islice(rows, _CHUNK)))]
    while len(chunks[-1]) == _CHUNK:  # so that few rows at a time are dictionaries
        chunks.append(_chunk(list(itertools.islice(rows, _CHUNK))))
    return chunks[0] if len(chunks) == 1 else pd.concat(chunks, ignore_index=True)


def _chunk(rows: list[Mapping[str, Any]]) -> pd.DataFrame:
    given = {"metric", "unit"}.union(*rows)
    columns = {name: [row.get(name, COLUMNS[name]) for row in rows] for name in given & COLUMNS.keys()}
    infos = list(map(metric_info, columns["metric"], columns["unit"]))
    columns["unit"] = [row.get("unit", info.unit) for row, info in zip(rows, infos, strict=True)]
    columns["better"] = [row.get("better", info.better) for row, info in zip(rows, infos, strict=True)]
    index = pd.RangeIndex(len(rows))
    return pd.DataFrame({name: pd.Series(columns.get(name, one), index, type(one)) for name, one in COLUMNS.items()})


def _csv_lines(samples: pd.DataFrame) -> Iterator[str]:
    """The lines of `samples.to_csv()`, with each distinct cell written only once."""
    yield ",".join(samples.columns)
    for start in range(0, len(samples), _CHUNK):
        columns = []
        for _, column in samples[start : start + _CHUNK].items():
            codes, distinct = pd.factorize(column)
            texts = [
                _QUOTED.sub(lambda cell: '"' + cell[0].replace('"', '""') + '"', str(one)) for one in distinct.tolist()
            ]
            columns.append(np.array([*texts, ""], dtype=object)[codes])  # the code of a missing value is -1
        yield from ("\n".join(map(",".join, zip(*columns, strict=True))) + "\n").splitlines()


def cases_in(rows: pd.DataFrame) -> set[Case]:
    return set(map(Case._make, set(zip(*(rows[name].tolist() for name in CASE), strict=True))))


def kind_of(samples: pd.DataFrame) -> str:
    """The report that suits a table whose source does not settle it."""
    compiled = set(samples["backend"]) - {EAGER, ""}
    if set(samples["mode"]) == {"optimizer"}:
        return "optim"
    if len(compiled) > 1:
        return "blade"
    if compiled == {"jit"}:
        return "torchbench"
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
    details: Details = field(default_factory=Details, repr=False)  # what only some kinds of run have
    baseline: Run | None = field(default=None, repr=False)  # the other side of an A/B run or a published report
    files: dict[str, str] = field(default_factory=dict, repr=False)  # name -> text: what `explain` saw, and its trace

    def __post_init__(self) -> None:
        if not isinstance(self.details, Details):  # programs may give the plain dictionary of run.json
            object.__setattr__(self, "details", Details(self.details))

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
        info = {item.name: getattr(self, item.name) for item in fields(self) if item.name not in ("samples", "files")}
        return {**info, "baseline": self.baseline and self.baseline.describe()}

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

    def summary(self) -> pd.DataFrame:
        """One row per case, backend and metric: the median of the processes' medians, and the last status."""
        facts = ["batch_size", "unit", "better", "hardware", "status", "reason"]
        columns = [*KEY, *facts, "value"]
        samples = self.samples[~self.samples["metric"].isin(("probe", INTERLEAVED, DOUBT))].reset_index(drop=True)
        is_plain = (samples["status"] == OK) & (samples["reason"] == "") & (samples["value"].abs() < math.inf)
        is_plain &= ~samples.duplicated(KEY, keep=False)  # such a row is its own summary
        plain, others = samples.loc[is_plain, columns], samples[~is_plain]
        firsts = others.drop_duplicates(KEY)
        places = dict(zip(keys_in(firsts), firsts.index, strict=True))
        levels = reduce_run(replace(self, samples=others))
        rows = [
            (*key.case, key.backend, key.metric, *(getattr(level, name) for name in facts))
            + (level.value if level.status == OK else None,)
            for key, level in levels.items()
        ]
        types = {name: type(COLUMNS[name]) for name in columns}
        reduced = pd.DataFrame(rows, columns=columns, index=[places[key] for key in levels]).astype(types)
        plain = plain.assign(better=plain["better"].replace("", "lower")).astype(types)
        return pd.concat([plain, reduced]).sort_index().reset_index(drop=True).astype(types)

    def _repr_html_(self) -> str:
        about = ", ".join(filter(None, [self.date, self.software.get("torch"), self.machine.get("cpu")]))
        if self.origin == "measured":
            from perfkit.comparison.frames import measured  # these import the records
            from perfkit.reporting.styling import style

            notices = "".join(f"<p>{html.escape(notice.text)}</p>" for notice in self.notices)
            times = style(measured(levels_of(self))).to_html()
            return f"<p><b>{html.escape(self.name)}</b> {html.escape(about)}</p>{notices}{times}"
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
