"""The shell commands that a report prints, to measure a row again and to look into it."""

from __future__ import annotations

from collections.abc import Iterable

from perfkit.case import EAGER, Case
from perfkit.comparison.results import Comparison, Row, Supplement
from perfkit.measuring.replay import Replay
from perfkit.metrics import SEARCHABLE


def repro_commands(result: Comparison, rows: Iterable[Row]) -> list[str]:
    """One command for each case, which measures it again."""
    replay, by_case = Replay(result.target), dict[Case, list[Row]]()
    for row in (row for row in rows if replay.knows(row.case)):
        by_case.setdefault(row.case, []).append(row)
    return [replay.command(case, [r.backend for r in own], own[0].level.batch_size) for case, own in by_case.items()]


def leading_rows(result: Comparison) -> list[Row]:
    """One row for each backend of a case that regressed or broke, if perfkit can build the case."""
    replay, leads = Replay(result.target), dict[tuple[Case, str], Row]()
    for row in result.having("regression", "broke"):
        if replay.knows(row.case):
            leads.setdefault(row.case_and_backend, row)
    return list(leads.values())


class ReproCommands(Supplement):
    def __init__(self, result: Comparison) -> None:
        self.result = result

    def commands(self) -> dict[str, list[str]]:
        """Those that measure, explain and bisect each row."""
        replay, baseline, found = Replay(self.result.target), self.result.baseline, {}
        for row in leading_rows(self.result):
            size, backend = row.level.batch_size, row.backend or EAGER
            metric = row.metric if row.metric in SEARCHABLE and row.verdict != "broke" else "latency"
            found[self.result.name(row.case, row.backend)] = [
                replay.command(row.case, [row.backend], size),
                replay.explain_command(baseline, row.case, backend, size),
                replay.bisect_command(baseline, row.case, backend, metric, size),
            ]
        return found
