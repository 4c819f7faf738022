"""TorchBench's names for the cases of one run or comparison."""

from __future__ import annotations

from collections.abc import Iterable

from perfkit.case import Case, Namer
from perfkit.formats import keys


class Labeller:
    """TorchBench's keys have no room for threads, precision and the like, so what varies goes beside the model."""

    def __init__(self, cases: Iterable[Case]) -> None:
        self.namer = Namer(cases)

    def __call__(self, case: Case, backend: str, metric: str, suffix: bool = True) -> str:
        rest = case._replace(mode="", device="", variant="" if case.mode == "optimizer" else case.variant)
        return keys.name(
            case._replace(model=self.namer.model(case)), backend, metric, self.namer.configuration(rest), suffix
        )
