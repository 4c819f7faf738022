"""What only some kinds of run have, as typed records. On disk they are the `details` of run.json.

Every field that a release adds must have a default, and keys that are not known here are kept as they are.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar, get_type_hints

import msgspec

from perfkit.case import Case, Key


@dataclass(frozen=True)
class Recipe:
    """A case, with all that it takes to build it again."""

    case: Case
    backends: dict[str, str]  # name in the results -> what the worker is asked for
    file: str = ""  # a user's workload file, or the pickle of a function or module
    checkout: str = ""  # a checkout of pytorch/benchmark
    batch_size: int | None = None  # None keeps the workload's own
    freezing: bool = False
    options: dict[str, Any] = field(default_factory=dict)  # Inductor's
    optimizer: str = ""  # `Adam, foreach`, for the optimizer mode
    stmt: str = ""  # a workload in timeit's form
    setup: str = ""
    reset: str = ""
    cycle: str = ""
    harness: str = "perfkit"  # or dynamo: whose inputs, precisions and training step it has
    grid: dict[str, str] = field(default_factory=dict)  # for a suite file's statement, its value of each parameter
    threshold: float | None = None  # that its suite file gives to a paired run


@dataclass(frozen=True)
class Revision:
    """The commit of a user's repository that one side ran."""

    title: str  # such as `main at 1a2b3c4d5e6f`
    commit: str
    edited: bool = False  # with the working tree's uncommitted edits
    repo: str = ""  # its top folder
    folder: str = ""  # within that, the one that was named
    build: str = ""  # the command
    files: dict[str, str] = field(default_factory=dict)  # a file that the user named -> its copy in the checkout
    checkout: str = ""  # its top folder, in the cache
    working_folder: str = ""  # where in that the workload runs
    packages: list[str] = field(default_factory=list)  # that it holds, and so must be imported from it
    remark: str = ""  # a warning


@dataclass(frozen=True)
class RecordedSide:
    """The build and settings of one side as the user named them, without secrets."""

    python: str = ""
    env: dict[str, str] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)
    index_url: str = ""
    screened: bool = False  # only values known to be harmless are stored; the first release went by their names
    workload: dict[str, str] = field(default_factory=dict)  # if each side had its own: its `title`, and how to build it
    revision: Revision | None = None


@dataclass(frozen=True)
class Measurement:
    """How perfkit measured a run: enough to measure it again."""

    executable: str = ""
    side: RecordedSide = field(default_factory=RecordedSide)
    recipes: list[Recipe] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)  # what each recipe cost, compilation aside
    cores: list[int] = field(default_factory=list)  # empty for every physical core
    threshold: float | None = None  # the one that an A/B run was given


@dataclass(frozen=True)
class Confirmation:
    """What an A/B run measured again."""

    runs: list[str]  # the fingerprints of the baseline and the target
    cases: list[tuple[Case, Case]]  # each case of theirs, and the case that it was measured as
    # Each case of theirs that this run cannot clear, and why. None in a run that did not look for such cases.
    caveats: list[tuple[Case, str]] | None = None


@dataclass(frozen=True)
class ShardOf:
    """The whole that a run is one part of."""

    whole: str  # its name
    number: int  # from 1
    of: int
    identity: str  # equal for the shards of one plan
    plan: dict[str, Any]


@dataclass(frozen=True)
class Point:
    """One of the builds or commits that a bisection searches."""

    id: str  # a short hash, or the interpreter as it was named
    commit: str = ""
    time: str = ""
    subject: str = ""
    place: int = 0  # in the search, from the good end


@dataclass(frozen=True)
class Stretch:
    """One test between two points of a bisection. A side that failed has its status in place of a value."""

    key: Key
    among: str  # builds or commits
    line: str  # the ID of the first point that was searched with these
    left: Point
    right: Point
    old: float | str | None = None
    new: float | str | None = None
    change: float | None = None
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class SearchStep(Stretch):
    stage: str = ""  # ends, step or check
    pairs: int = 0


@dataclass(frozen=True)
class SearchAnswer(Stretch):
    kind: str = ""  # culprit, range, drift or unsettled
    share: float = 0.0  # of the change between the ends
    candidates: list[str] = field(default_factory=list)  # for a range, the IDs of its commits


@dataclass(frozen=True)
class SearchEnd:
    """The first or the last point of a bisection. It is stored without a place."""

    id: str
    commit: str = ""
    time: str = ""
    subject: str = ""


class SearchBuild(msgspec.Struct, frozen=True):  # not a dataclass, since one of its stored keys has a space
    """How a point of a bisection was run: enough for `explain` to run it again."""

    side: RecordedSide = msgspec.field(default_factory=RecordedSide)
    executable: str = ""
    torch_commit: str = msgspec.field(default="", name="torch commit")


@dataclass(frozen=True)
class SearchRecord:
    """What `bisect` did and found."""

    start: SearchEnd
    end: SearchEnd
    outcome: str  # found, not reproduced or inconclusive
    direction: str = "increase"
    timeout: float = 0.0
    steps: list[SearchStep] = field(default_factory=list)
    answers: list[SearchAnswer] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)  # ID -> why
    builds: dict[str, SearchBuild] = field(default_factory=dict)  # by ID, for the points that the answers name
    out_of_time: bool = False  # --time-limit ended it


@dataclass(frozen=True)
class SourceText:
    """What an imported file says besides its results, kept so that it can be written back."""

    userbenchmark: str | None = None  # its name, which may be empty; None for any other source
    bisection: dict[str, Any] | None = None  # TorchBench's result JSON
    sw_tables: list[list[list[str]]] = field(default_factory=list)
    inductor_form: str = "2023"
    wording: str = ""  # `treatment` in the later userbenchmark issues
    errors: str = ""
    workflow: str = ""
    cc: str = ""
    location: str = ""
    model_list_changed: list[str] = field(default_factory=list)
    links: list[tuple[str, str]] = field(default_factory=list)  # a label and an address, of workflows and logs
    repro_lines: list[str] = field(default_factory=list)  # the source's own commands
    margins: list[tuple[str, str, float]] = field(default_factory=list)  # a model, a metric and its own threshold
    part: str = ""  # while reading: what tells several runs of one file apart
    incidental: bool = False  # while reading: beside other results, the file is likely something else
    versions_only: bool = False  # while reading: the file lists packages, and no results

    def main_commits(self) -> dict[str, str]:
        """Package -> its commit on main, from a table that gives that beside the commit of its nightly branch."""
        found = {}
        for header, *lines in filter(None, self.sw_tables):
            place = next((at for at, name in enumerate(header) if re.search(r"main.commit", name, re.IGNORECASE)), 0)
            for line in lines if place else ():
                if len(line) > place and re.fullmatch(r"[0-9a-f]{6,40}", line[place], re.IGNORECASE):
                    found[line[0].lower().replace("pytorch", "torch")] = line[place].lower()
        return found


Record = TypeVar("Record")
_field_types: Callable[[Any], dict[str, Any]] = functools.cache(get_type_hints)


class Details:
    """The `details` of run.json, read once into attributes. A record that the run does not have is None."""

    def __init__(self, stored: Mapping[str, Any] | None = None) -> None:
        self.stored = dict(stored or {})  # as JSON values, with the keys that are not known here
        self.measurement = self._record(Measurement) if self._field("executable", str) else None
        self.source_text = self._record(SourceText)
        self.confirms: Confirmation | None = self._field("confirms", Confirmation)
        self.shard: ShardOf | None = self._field("shard", ShardOf)
        self.search: SearchRecord | None = self._field("search", SearchRecord)
        self.note = self._text("note")  # a sentence that every report shows
        self.same_sides = self._text("same_sides")  # for an A/B run of a side against itself, what to do instead
        self.job = self._text("job")  # the nightly job that made or imported it
        self.stands_for = self._text("stands_for")  # the run that a merge with missing shards is short of
        self.explains = self._text("explains")  # the backend that `explain` looked into
        self.shrinks = self._text("shrinks")  # the backend whose change `shrink` cut down
        self.nights: int = self._field("nights", int) or 1  # how many runs a rolling baseline is the median of

    def _text(self, name: str) -> str:
        return str(self.stored.get(name, ""))

    def _field(self, name: str, form: Any) -> Any:
        """None if it is missing or has another form: a program may store details of its own under any name."""
        if name not in self.stored:
            return None
        try:
            return msgspec.convert(self.stored[name], form)
        except msgspec.ValidationError:
            return None

    def _record(self, record: type[Record]) -> Record:
        """One whose fields are keys of `stored` itself."""
        found = {name: self._field(name, form) for name, form in _field_types(record).items()}
        return record(**{name: value for name, value in found.items() if value is not None})

    def adding(self, measurement: Measurement | None = None, **named: Any) -> Details:
        """A copy with these attributes set. One that is given as None or as empty text is taken out."""
        given = msgspec.to_builtins(measurement or {}) | msgspec.to_builtins(named)
        kept = {name: value for name, value in self.stored.items() if name not in given}
        return Details(kept | {name: value for name, value in given.items() if value not in (None, "")})
