"""What was run: a case, the key of one of its results, and their names in words."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

EAGER = "eager"
AS_IS = "as-is"  # the backend that calls a workload as it stands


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


class Namer:
    """Names a case by its model, plus whatever tells it from the other cases of a comparison."""

    def __init__(self, cases: Iterable[Case]) -> None:
        cases = set(cases)
        values = {name: {getattr(case, name) for case in cases} for name in CASE}
        self.varying = [name for name in CASE[2:] if len(values[name]) > 1]
        self.shared = {name: next(iter(seen)) for name, seen in values.items() if len(seen) == 1 and "" not in seen}
        self.with_suite = len({(case.suite, case.model) for case in cases}) > len(values["model"])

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


def split_variant(variant: str) -> tuple[str, str]:
    """An optimizer case's variant is `Adam, foreach, maximize`: the optimizer, then its flags."""
    optimizer, _, flags = variant.partition(", ")
    return optimizer, flags
