"""What was run: a case, the key of one of its results, and their names in words."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import pandas as pd

EAGER = "eager"
AS_IS = "as-is"  # the backend that calls a workload as it stands
DYNAMO_HARNESS = "dynamo harness"  # opens the variant of a case that perfkit ran as benchmarks/dynamo does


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


class Key(NamedTuple):
    """One result of a case."""

    case: Case
    backend: str
    metric: str


CASE = list(Case._fields)
KEY = [*CASE, "backend", "metric"]


def keys_in(rows: pd.DataFrame) -> list[Key]:
    """The key of each row."""
    cases = map(Case._make, zip(*(rows[name].tolist() for name in CASE), strict=True))
    return list(map(Key, cases, rows["backend"].tolist(), rows["metric"].tolist()))


def cases_in(rows: pd.DataFrame) -> set[Case]:
    return set(map(Case._make, set(zip(*(rows[name].tolist() for name in CASE), strict=True))))


def case_of(row: Any) -> Case:
    """The case of a row that `itertuples` gave."""
    return Case._make(getattr(row, name) for name in CASE)


class Namer:
    """Names a case by its model, plus whatever tells it from the other cases. A case may be a row of `itertuples`."""

    def __init__(self, cases: Iterable[Case] | pd.DataFrame) -> None:
        if not isinstance(cases, pd.DataFrame):
            cases = pd.DataFrame(list(cases), columns=CASE)
        values = {name: cases[name].unique() for name in CASE}
        self.varying = [name for name in CASE[2:] if len(values[name]) > 1]
        self.shared = {name: seen[0] for name, seen in values.items() if len(seen) == 1 and seen[0]}
        self.with_suite = False
        if len(values["suite"]) > 1:
            self.with_suite = len(cases.drop_duplicates(["suite", "model"])) > len(values["model"])

    def model(self, case: Any) -> str:
        return f"{case.suite}/{case.model}" if self.with_suite and case.suite else case.model

    def configuration(self, case: Any) -> str:
        return ", ".join(spell(name, getattr(case, name)) for name in self.varying if getattr(case, name))

    def __call__(self, case: Any, *more: str) -> str:
        details = ", ".join(filter(None, [self.configuration(case), *more]))
        return f"{self.model(case)} ({details})" if details else self.model(case)


def spell(dimension: str, value: str) -> str:
    """A dimension's value in words that need no column heading."""
    if dimension == "threads":
        return {"single": "1 thread", "multiple": "all threads"}.get(value, f"{value} threads")
    return {"shape": "{} shapes", "wrapper": "{} wrapper", "layout": "channels {}"}.get(dimension, "{}").format(value)


def split_variant(variant: str) -> tuple[str, str]:
    """An optimizer case's variant is `Adam, foreach, maximize`: the optimizer, then its flags."""
    optimizer, _, flags = variant.partition(", ")
    return optimizer, flags
