"""Frames that cut a comparison another way: by backend, or by what its changes share."""

from __future__ import annotations

from typing import Any

import pandas as pd

from perfkit.case import EAGER, split_variant
from perfkit.comparison.comparing import Comparison
from perfkit.comparison.verdicts import COMPARED, MOVED
from perfkit.reporting.formatting import Look, outcome_text, shown_unit, table, value_text
from perfkit.units import MISSING

MOST_TRAITS = 12


def outcomes(rows: pd.DataFrame) -> pd.Series:
    """For each of a comparison's rows, a text to pivot: its sign and its change, above its two values."""
    texts = []
    for row in rows.itertuples():
        text = outcome_text(row.verdict, row.change)
        sides = [_with_unit(row, row.old, row.old_status), _with_unit(row, row.new, row.new_status)]
        if sides != [MISSING, MISSING]:
            text += "\n" + " → ".join(sides)
        texts.append(text)
    return pd.Series(texts, index=rows.index, dtype=object)


def _with_unit(row: Any, value: float, status: Any) -> str:
    text = value_text(value, row.metric, row.unit, status, row.verdict)
    return text if text in (MISSING, status) else f"{text} {shown_unit(row.metric, row.unit)[1]}".rstrip()


def shared_traits(result: Comparison) -> pd.DataFrame:
    """The optimizers, flags and models that several changed steps share, the most concentrated first."""
    rows = result.frame
    steps = rows[(rows.metric == "latency") & rows.verdict.isin(COMPARED)]
    traits = pd.Series(list(map(_traits, steps.variant, steps.model, steps.backend)), steps.index, object)
    has_changed = steps.verdict.isin(MOVED) | steps.implausible
    cases = steps.case_id
    cases = pd.DataFrame({"steps": cases, "changed": cases[has_changed], "faults": cases[steps.implausible]})
    total = cases.nunique()
    counts = cases.assign(trait=traits).explode("trait").groupby("trait", sort=False).nunique()
    counts = counts[(counts.changed > 1) & (result.partial | (counts.steps < total.steps))]
    counts = counts.assign(share=counts.changed / counts.steps)
    lines = []
    for trait in counts.sort_values(["share", "changed"], ascending=False).head(MOST_TRAITS).itertuples():
        kind, name = trait.Index
        of_its_steps = "" if result.partial else f"{trait.changed} of {trait.steps}"
        lines.append([name, kind, f"{trait.changed} of {total.changed}", trait.faults or None, of_its_steps])
    return table(
        lines,
        shared="Shared",
        kind="Kind",
        of_changed=Look("Changed cases with this", "{}"),
        implausible=Look("Of those, changed over 100 times", "{:.0f}"),
        of_all=Look("Cases with this that changed", "{}"),
    )


def _traits(variant: str, model: str, backend: str) -> list[tuple[str, str]]:
    optimizer, flags = split_variant(variant)
    found = [("optimizer", optimizer), ("model", model)]
    if backend != EAGER:
        found.append(("backend", f"{backend} (pt2)"))
    return found + [("flag", flag) for flag in flags.split(", ") if flag]
