"""Three or more runs side by side, each against the first."""

from __future__ import annotations

import html
from dataclasses import dataclass
from typing import Any

import pandas as pd

from perfkit.comparison.answer import CANNOT_TELL, NOT_WORSE, WORSE, worst_of
from perfkit.comparison.comparing import Comparison
from perfkit.comparison.differences import facts_of
from perfkit.errors import PerfkitError
from perfkit.provenance import as_original
from perfkit.records import Notice, Run


@dataclass(repr=False)
class SideBySide:
    """Three or more runs. Its tables are a `Comparison`'s with one more column, `run`, which names the target.

    >>> perfkit.compare("monday", "tuesday", "friday").ratios().query("run == 'friday'")
    """

    comparisons: list[Comparison]  # of each later run against the first

    @property
    def runs(self) -> list[Run]:
        return [self.comparisons[0].baseline, *(one.target for one in self.comparisons)]

    @property
    def names(self) -> list[str]:
        """The runs' names, with its place after any that occurs twice."""
        names = [run.name for run in self.runs]
        return [name if names.count(name) == 1 else f"{name} ({place})" for place, name in enumerate(names, 1)]

    @property
    def answer(self) -> str:
        """The worst of the comparisons' answers."""
        return worst_of(one.answer for one in self.comparisons)

    @property
    def regressed(self) -> bool:
        return self.answer == WORSE

    @property
    def warnings(self) -> list[Notice]:
        """One that only some of the comparisons have names its run."""
        found = []
        for name, one in self.by_name().items():
            for notice in one.warnings:
                shared = all(notice in other.warnings for other in self.comparisons)
                found.append(notice if shared else Notice(notice.code, f"{name}: {notice.text}"))
        return list(dict.fromkeys(found))

    @property
    def frame(self) -> pd.DataFrame:
        return self._stacked([one.frame for one in self.comparisons])

    @property
    def rows(self) -> pd.DataFrame:
        return as_original(self._stacked([one.rows for one in self.comparisons]))

    def by_name(self) -> dict[str, Comparison]:
        return dict(zip(self.names[1:], self.comparisons, strict=True))

    def ratios(self) -> pd.DataFrame:
        return as_original(self._stacked([one.ratios() for one in self.comparisons]))

    def failures(self) -> pd.DataFrame:
        return self._stacked([one.failures() for one in self.comparisons])

    def commands(self, most: int | None = None) -> dict[str, list[str]]:
        """For each row that got worse in any run, the shell commands that take it further."""
        of_runs = {run: one.commands(most) for run, one in self.by_name().items()}
        return dict([(f"{run}: {row}", lines) for run, own in of_runs.items() for row, lines in own.items()][:most])

    def software(self) -> pd.DataFrame:
        """What each run was measured with, in a column of its own."""
        facts = pd.DataFrame({name: facts_of(run) for name, run in zip(self.names, self.runs, strict=True)})
        stated = facts.drop("run").fillna("").ne("").any(axis="columns")
        return facts.drop("run")[stated].rename_axis("item")

    def where(self, cases: pd.DataFrame | None = None, /, **dimensions: Any) -> SideBySide:
        """As a comparison's."""
        parts = []
        for name, one in self.by_name().items():
            own = cases
            if cases is not None and "run" in cases and len(cases):
                own = cases[cases["run"] == name]
                if own.empty:
                    continue
            try:
                parts.append(one.where(own, **dimensions))
            except PerfkitError as lack:
                raise PerfkitError(f"{name} against {self.names[0]}: {lack}") from None
        return SideBySide(parts)

    def headline(self) -> str:
        wording = {WORSE: "worse", CANNOT_TELL: "cannot tell", NOT_WORSE: "not worse"}
        answers = "; ".join(f"{name}: {wording[one.answer]}" for name, one in self.by_name().items())
        return f"Against {self.names[0]}, {answers}."

    def _stacked(self, frames: list[pd.DataFrame]) -> pd.DataFrame:
        return pd.concat(frames, keys=self.names[1:], names=["run"]).reset_index("run").reset_index(drop=True)

    def __repr__(self) -> str:
        return "\n".join([self.headline(), *(f"- {name}: {one.headline()}" for name, one in self.by_name().items())])

    def _repr_html_(self) -> str:
        items = "".join(f"<li>{html.escape(f'{name}: {one.headline()}')}</li>" for name, one in self.by_name().items())
        return f"<p><b>{html.escape(self.headline())}</b></p><ul>{items}</ul>"
