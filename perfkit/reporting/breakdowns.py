"""Frames that cut a comparison another way: by backend, or by what its changes share."""

from __future__ import annotations

from collections import Counter
from typing import Any

import pandas as pd

from perfkit.case import EAGER, split_variant
from perfkit.comparison.results import COMPARED, MOVED, Comparison, Row
from perfkit.reporting.formatting import SIGNS, Look, shown_unit, signed, table, value_text
from perfkit.units import MISSING, percent

MOST_TRAITS = 12


def outcomes(rows: pd.DataFrame) -> pd.Series:
    """For each of a comparison's rows, a text to pivot: its sign and its change, above its two values."""
    texts = []
    for row in rows.itertuples():
        compared = row.verdict in COMPARED and pd.notna(row.change)
        text = signed(SIGNS[row.verdict], percent(row.change) if compared else row.verdict.replace("_", " "))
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
    steps = [row for row in result.results if row.metric == "latency" and row.verdict in COMPARED]
    changed = [row for row in steps if row.verdict in MOVED or "implausible" in row.flags]
    everywhere = Counter(trait for row in steps for trait in _traits(row))
    among = Counter(trait for row in changed for trait in _traits(row))
    faults = Counter(trait for row in changed if "implausible" in row.flags for trait in _traits(row))
    common = [trait for trait in among if among[trait] > 1 and (result.partial or everywhere[trait] < len(steps))]
    common.sort(key=lambda trait: (-among[trait] / everywhere[trait], -among[trait]))
    lines = []
    for trait in common[:MOST_TRAITS]:
        kind, name = trait
        of_its_steps = "" if result.partial else f"{among[trait]} of {everywhere[trait]}"
        lines.append([name, kind, f"{among[trait]} of {len(changed)}", faults[trait] or None, of_its_steps])
    return table(
        lines,
        shared="Shared",
        kind="Kind",
        of_changed=Look("Changed cases with this", "{}"),
        implausible=Look("Of those, changed over 100x", "{:.0f}"),
        of_all=Look("Cases with this that changed", "{}"),
    )


def _traits(row: Row) -> list[tuple[str, str]]:
    optimizer, flags = split_variant(row.case.variant)
    found = [("optimizer", optimizer), ("model", row.case.model)]
    if row.backend != EAGER:
        found.append(("backend", f"{row.backend} (pt2)"))
    return found + [("flag", flag) for flag in flags.split(", ") if flag]
