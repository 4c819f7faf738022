"""What only some kinds of run have, as typed records. On disk they are the `details` of run.json.

Every field that a release adds must have a default, and keys that are not known here are kept as they are.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec

from perfkit.case import Case, Key


@dataclass(frozen=True)
class Recipe:
    """A case, with all that it takes to build it again."""

    case: Case
    backends: dict[str, str]  # name in the results -> what the worker is asked for
    file: str = ""  # a user's workload file
    checkout: str = ""  # a checkout of pytorch/benchmark
    batch_size: int | None = None  # None keeps the workload's own
    freezing: bool = False
    options: dict[str, Any] = field(default_factory=dict)  # Inductor's
    optimizer: str = ""  # `Adam, foreach`, for the optimizer mode


@dataclass(frozen=True)
class RecordedSide:
    """The build and settings of one side as the user named them, without secrets."""

    python: str = ""
    env: dict[str, str] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)
    index_url: str = ""


@dataclass(frozen=True)
class Measurement:
    """How perfkit measured a run: enough to measure it again."""

    executable: str = ""
    side: RecordedSide = field(default_factory=RecordedSide)
    recipes: list[Recipe] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)  # what each recipe cost, cold compilation aside
    cores: list[int] = field(default_factory=list)  # empty for every physical core
    threshold: float | None = None  # the one that an A/B run was given


@dataclass(frozen=True)
class Confirmation:
    """What an A/B run measured again."""

    runs: list[str]  # the fingerprints of the baseline and the target
    cases: list[tuple[Case, Case]]  # each case of theirs, and the case that it was measured as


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
    part: str = ""  # while reading: what tells several runs of one file apart
    versions_only: bool = False  # while reading: the file lists packages, and no results


class Details(dict[str, Any]):
    """The stored dictionary, read once into attributes. A record that the run does not have is None.

    Released programs may index it. perfkit itself uses the attributes, and `adding` to make a changed copy.
    """

    def __init__(self, stored: Mapping[str, Any] | None = None) -> None:
        super().__init__(stored or {})
        measured = "executable" in self
        self.measurement = msgspec.convert(dict(self), Measurement) if measured else None
        self.source_text = SourceText() if measured else msgspec.convert(dict(self), SourceText)
        self.confirms: Confirmation | None = msgspec.convert(self.get("confirms"), Confirmation | None)
        self.shard: ShardOf | None = msgspec.convert(self.get("shard"), ShardOf | None)
        self.search: SearchRecord | None = msgspec.convert(self.get("search"), SearchRecord | None)
        self.note = str(self.get("note", ""))  # a sentence that every report shows
        self.job = str(self.get("job", ""))  # the nightly job that made or imported it
        self.stands_for = str(self.get("stands_for", ""))  # the run that a merge with missing shards is short of
        self.explains = str(self.get("explains", ""))  # the backend that `explain` looked into
        self.nights: int = self.get("nights", 1)  # how many runs a rolling baseline is the median of

    def adding(self, measurement: Measurement | None = None, **named: Any) -> Details:
        """A copy with these attributes set. One that is given as None or as empty text is taken out."""
        given = msgspec.to_builtins(measurement or {}) | msgspec.to_builtins(named)
        kept = {name: value for name, value in self.items() if name not in given}
        return Details(kept | {name: value for name, value in given.items() if value not in (None, "")})
