"""A workload as the ATen operators that one call of it runs, and any part of those as a statement."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

Part = Sequence[int]  # places in a graph's calls, in their order


@dataclass(frozen=True)
class OperatorCall:
    operator: str  # such as aten::dot
    code: str  # in which {3} stands for the tensor with the number 3
    inputs: list[int]
    outputs: list[int | None]  # None for what is no tensor
    unpacks: bool  # it returns a tuple or a list
    is_view: bool


@dataclass(frozen=True)
class TensorMaker:
    """Code for a tensor like one that the workload had."""

    shape: str  # of the same shape, strides and dtype
    code: str  # and with values in the same range


@dataclass(frozen=True)
class Graph:
    """As `worker/graphs.py` captures it."""

    calls: list[OperatorCall]
    tensors: list[TensorMaker]
    left_out: list[str]  # the operators that a script with only torch cannot call
    results: list[int]  # the tensors that the workload returns

    def working(self, part: Part) -> list[int]:
        """Without the views, which compute nothing."""
        return [place for place in part if not self.calls[place].is_view]

    def operators(self, part: Part) -> list[str]:
        return [self.calls[place].operator for place in self.working(part)]

    def distinct_calls(self) -> pd.DataFrame:
        """One row for each operator with one set of shapes and arguments: its first `place`, and how many `calls`."""
        shapes = [tensor.shape for tensor in self.tensors]
        lines = []
        for place in self.working(range(len(self.calls))):
            call = self.calls[place]
            lines.append([call.operator, call.code.format(*shapes), place])
        frame = pd.DataFrame(lines, columns=["operator", "signature", "place"])
        return frame.groupby(["operator", "signature"], as_index=False).place.agg(place="min", calls="size")

    def repeats_of(self, part: Part, within: Part) -> list[int]:
        """Every run of the same operators as those of `part`, whatever their shapes."""
        wanted, places = self.operators(part), self.working(within)
        names = self.operators(within)
        found: set[int] = set()
        for start in range(len(places) - len(wanted) + 1):
            if names[start : start + len(wanted)] == wanted:
                found |= set(range(places[start], places[start + len(wanted) - 1] + 1))
        return [place for place in within if place in found]

    def code_of(self, part: Part) -> tuple[str, str]:
        """A set-up that makes the part's inputs, and a statement whose value is what the rest of the graph needs."""
        calls = [self.calls[place] for place in part]
        made = [number for call in calls for number in call.outputs if number is not None]
        given = list(dict.fromkeys(number for call in calls for number in call.inputs if number not in made))
        names = dict(zip(given + made, _names(), strict=False))
        spelling = [names.get(number, "") for number in range(len(self.tensors))]
        setup = "\n".join(f"{names[number]} = {self.tensors[number].code}" for number in given)
        if len(calls) == 1:
            return setup, calls[0].code.format(*spelling)

        lines, results = [], []
        for call in calls:
            targets = ", ".join("_" if number is None else names[number] for number in call.outputs)
            lines.append(f"{f'[{targets}]' if call.unpacks else targets} = {call.code.format(*spelling)}")
            results += self._needed(call, set(part))
        return setup, "\n".join([*lines, ", ".join(names[number] for number in results) or "None"])

    def _needed(self, call: OperatorCall, part: set[int]) -> list[int]:
        """Its results that are used outside the part. If none is used at all, as of a gradient, it is the first."""
        outputs = [number for number in call.outputs if number is not None]
        if not any(number in self._users for number in outputs):
            return outputs[:1]
        return [number for number in outputs if number in self.results or self._users.get(number, set()) - part]

    @cached_property
    def _users(self) -> dict[int, set[int]]:
        users: dict[int, set[int]] = {}
        for place, call in enumerate(self.calls):
            for number in call.inputs:
                users.setdefault(number, set()).add(place)
        return users


def _names() -> Iterator[str]:
    return itertools.chain("abcdefgh", (f"t{number}" for number in itertools.count()))
