"""The scripts that a report offers: those that `shrink` found, and that of each statement which got slower."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np

from perfkit.case import case_of, cases_in, keys_in
from perfkit.comparison import frames
from perfkit.comparison.comparing import Comparison, Supplement
from perfkit.comparison.findings import Finding
from perfkit.measuring import scripts
from perfkit.measuring.replay import side_of
from perfkit.metrics import SCREEN
from perfkit.records import Notice
from perfkit.store import Store
from perfkit.units import count, listed, percent, show, slower_by

FILE = "shrink.json"


@dataclass(frozen=True)
class Reproducer:
    title: str
    file: str  # its name
    source: str
    commands: list[str]  # that run it on the baseline, and on the target
    old: float  # the seconds of one call
    new: float
    # Only `shrink` has these.
    outputs: list[str] = field(default_factory=list)  # what the commands printed
    operators: list[str] = field(default_factory=list)
    share: float | None = None  # of the workload's change
    calls: int = 1  # how often the workload runs those operators


@dataclass(frozen=True)
class Shrunk:
    """What `shrink` came to."""

    backend: str
    reproducers: list[Reproducer] = field(default_factory=list)
    remark: str = ""  # why there is none, or what they leave out


class ShrinkReport(Supplement):
    """What `shrink` adds to the comparison of its two sides."""

    def __init__(self, result: Comparison) -> None:
        self.result = result
        self.shrunk = msgspec.json.decode(result.target.files[FILE], type=Shrunk)

    def conclusion(self) -> str:
        rows = self.result.frame
        row = next(rows[(rows.metric == "latency") & (rows.backend == self.shrunk.backend)].itertuples(), None)
        if row is None or row.verdict not in ("regression", "improvement"):
            return ""
        name = f"{row.model} on {row.backend}"
        moved = f"is {slower_by(row.change)}" if row.change > 0 else f"changed by {percent(row.change)}"
        if not self.shrunk.reproducers:
            return f"{name} {moved}. {self.shrunk.remark}"
        shares = (f"{one.share:.0%} of that is in {one.title}" for one in self.shrunk.reproducers)
        return f"{name} {moved}. {listed(shares, separator=', and ')}."

    def findings(self) -> list[Finding]:
        texts = [
            f"{one.title} takes {show(one.new, 's')} in place of {show(one.old, 's')} in {one.file}, which needs only "
            f"torch. The workload runs it {'once' if one.calls == 1 else count(one.calls, 'time')}."
            for one in self.shrunk.reproducers
        ]
        if self.shrunk.remark and self.shrunk.remark not in self.conclusion():
            texts.append(self.shrunk.remark)
        return [Finding("reproducer", text, []) for text in texts]

    def reproducers(self) -> list[Reproducer]:
        return self.shrunk.reproducers

    def json_fields(self) -> dict[str, Any]:
        entry = Store(self.result.store).find(self.result.target.name)
        records = [msgspec.to_builtins(one) for one in self.shrunk.reproducers]
        for record in records:
            record["script"] = str(entry.path_of(record["file"])) if entry else None
        return {"reproducers": records}


class StatementScripts(Supplement):
    """For a paired run whose two sides ran the same statements."""

    def __init__(self, result: Comparison) -> None:
        self.result = result

    def warnings(self) -> list[Notice]:
        """How small a change the screen could see."""
        samples, rows = self.result.target.samples, self.result.frame
        screened = cases_in(samples[samples.metric == SCREEN])
        rows = rows.loc[[key.case in screened and key.metric == "latency" for key in keys_in(rows)]]
        reach = np.expm1((rows.most_harm - rows.least_harm) / 2).dropna()
        if reach.empty:
            return []
        text = (
            f"{count(len(rows), 'case')} were only screened, in shared processes, for a slowdown of "
            f"{self.result.thresholds.latency:.0%}. The screen could see a change of {reach.median():.0%} in half of "
            f"them, and of {reach.quantile(0.95):.0%} in 95%."
        )
        return [Notice("screened", text)]

    def reproducers(self) -> list[Reproducer]:
        """The worst first."""
        result, measurement = self.result, self.result.target.details.measurement
        sides = [side_of(result.baseline), side_of(result.target)]
        if not measurement or any(side.workload or side.revision for side in sides):
            return []
        recipes = {recipe.case: recipe for recipe in measurement.recipes}
        rows = frames.having(result.frame, "regression")
        found: list[Reproducer] = []
        for row in rows[rows.metric == "latency"].itertuples():
            recipe = recipes.get(case_of(row))
            if recipe and scripts.can_script(recipe, row.backend):
                title = result.name(row, row.backend if len(recipe.backends) > 1 else "")
                file = scripts.file_name(title) if recipe.grid else "repro.py"
                file = scripts.numbered(file, [one.file for one in found])
                source = scripts.script_of(recipe, row.backend, sides, row.new)
                found.append(
                    Reproducer(title, file, source, scripts.commands_of(file, sides, source), row.old, row.new)
                )
        return found
