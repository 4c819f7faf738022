"""Tables that cut a comparison another way: by backend, status, commit, flag or model."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from perfkit.case import EAGER, Key, Namer, split_variant
from perfkit.comparison.results import COMPARED, MOVED, Comparison, Row
from perfkit.reporting.markup import Cell, Table
from perfkit.reporting.tables import MARKS, failing, scale, value_cell
from perfkit.units import MISSING, percent


def matrix(result: Comparison, metric: str, mode: str) -> Table:
    """Models down, backends across. The models whose rows moved or broke come first."""
    rows = [row for row in result.results if row.metric == metric and row.case.mode == mode]
    backends = list(dict.fromkeys(sorted((row.backend for row in rows), key=lambda name: name != EAGER)))
    urgent = ("broke", "regression", "removed")
    cases = dict.fromkeys(row.case for row in sorted(rows, key=lambda row: (row.verdict not in urgent, -abs(row.harm))))

    def cell(row: Row | None) -> Cell:
        if row is None:
            return Cell("")
        sign, tone = MARKS[row.verdict]
        old, new = value_cell(row, row.before, row.old), value_cell(row, row.after, row.new)
        if row.change is not None and row.verdict in COMPARED:
            what = percent(row.change)
        else:
            what = row.verdict.replace("_", " ")
        return Cell(f"{sign}\xa0{what}", "" if old == new == MISSING else f"{old} → {new}", tone)

    unit = ""
    if any(row.old or row.new for row in rows):
        _, unit = scale(rows[0])
    in_unit = f" ({unit})" if unit else ""
    name = Namer(cases)
    lines = (
        [
            Cell(name.model(case), result.name.configuration(case._replace(mode=""))),
            *(cell(result.by_key.get(Key(case, backend, metric))) for backend in backends),
        ]
        for case in cases
    )
    return Table(["Model", *(f">{backend or 'result'}{in_unit}" for backend in backends)], lines)


def status_changes(result: Comparison) -> Table:
    """How many cases of each backend went from one status to another."""
    steps: dict[tuple[str, str, str, str], list[str]] = {}
    for row in failing(result):
        if row.verdict != "still_failing" or "cause_changed" in row.flags:
            old, new = (level.status if level else "not run" for level in (row.before, row.after))
            steps.setdefault((row.verdict, row.backend, old, new), []).append(result.name.model(row.case))
    lines: list[list[str | Cell]] = []
    for (verdict, backend, old, new), models in steps.items():
        names = list(dict.fromkeys(models))
        listed = ", ".join(names[:6])
        if len(names) > 6:
            listed += f" and {len(names) - 6} more"
        sign, tone = MARKS[verdict]
        marked = Cell(f"{sign}\xa0{verdict.replace('_', ' ')}", tone=tone)
        lines.append([backend, marked, old, new, str(len(models)), listed])
    return Table(["Backend", "Verdict", "From", "To", ">Cases", "Models"], lines)


def shared_traits(result: Comparison) -> Table:
    """The optimizers, flags and models that several changed steps share, the most concentrated first."""

    def traits(row: Row) -> list[tuple[str, str]]:
        optimizer, flags = split_variant(row.case.variant)
        found = [("optimizer", optimizer), ("model", row.case.model)]
        if row.backend != EAGER:
            found.append(("backend", f"{row.backend} (pt2)"))
        return found + [("flag", flag) for flag in flags.split(", ") if flag]

    steps = [row for row in result.results if row.metric == "latency" and row.verdict in COMPARED]
    changed = [row for row in steps if row.verdict in MOVED or "implausible" in row.flags]
    everywhere = Counter(trait for row in steps for trait in traits(row))
    among = Counter(trait for row in changed for trait in traits(row))
    faults = Counter(trait for row in changed if "implausible" in row.flags for trait in traits(row))
    common = [trait for trait in among if among[trait] > 1 and (result.partial or everywhere[trait] < len(steps))]
    common.sort(key=lambda trait: (-among[trait] / everywhere[trait], -among[trait]))
    lines = (
        [
            trait[1],
            trait[0],
            f"{among[trait]} of {len(changed)}",
            str(faults[trait] or ""),
            "" if result.partial else f"{among[trait]} of {everywhere[trait]}",
        ]
        for trait in common[:12]
    )
    return Table(
        ["Shared", "Kind", ">Changed steps that have it", ">Of those, over 100x", ">Steps with it that changed"], lines
    )


def tests_by_model(result: Comparison, rows: Iterable[Row]) -> Table:
    sizes = Counter(result.name.model(row.case) for row in rows)
    return Table(["Model", ">Tests"], ([model, str(size)] for model, size in sizes.items()))
