"""Progress on standard error: a bar in a terminal or notebook, a line for each trial in a log."""

from __future__ import annotations

import time

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

COLD_WEIGHT = 4  # until both kinds have been timed, a trial that compiles is taken to cost this many others


class ProgressDisplay:
    def __init__(self, quiet: bool, open_ended: bool) -> None:
        self.console = Console(stderr=True, quiet=quiet, markup=False, highlight=False, emoji=False, soft_wrap=True)
        self.at_least = "at least" if open_ended else "about"
        columns = BarColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
        live = (self.console.is_terminal or self.console.is_jupyter) and not quiet
        # Drawn only between trials: a thread that redraws it would disturb the timing.
        self.bar = Progress(*columns, console=self.console, transient=True, auto_refresh=False, disable=not live)
        self.task = self.bar.add_task("", total=None)
        self.started = self.last = time.monotonic()
        self.costs: dict[bool, list[float]] = {True: [], False: []}
        self.left = {True: 0, False: 0}

    def __enter__(self) -> ProgressDisplay:
        if not self.bar.disable:
            self.bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if not self.bar.disable:
            self.bar.stop()

    def expect(self, cold: int, warm: int) -> None:
        self.left = {True: cold, False: warm}

    def doing(self, text: str) -> None:
        done = sum(map(len, self.costs.values()))
        total = done + sum(self.left.values()) or None
        self.bar.update(self.task, description=f"{self._remaining()}{text}", completed=done, total=total, refresh=True)

    def restart_clock(self) -> None:
        self.last = time.monotonic()

    def done(self, cold: bool, text: str) -> None:
        self.costs[cold].append(time.monotonic() - self.last)
        self.restart_clock()
        self.left[cold] = max(0, self.left[cold] - 1)
        done = sum(map(len, self.costs.values()))
        self.console.print(f"[{done}/{done + sum(self.left.values())}] {self._remaining()}{text}")

    def _remaining(self) -> str:
        mean = {cold: sum(costs) / len(costs) for cold, costs in self.costs.items() if costs}
        if not mean or not any(self.left.values()):
            return ""
        mean.setdefault(False, mean.get(True, 0) / COLD_WEIGHT)
        mean.setdefault(True, mean[False] * COLD_WEIGHT)
        minutes, seconds = divmod(round(sum(mean[cold] * count for cold, count in self.left.items())), 60)
        return f"{self.at_least} {minutes}:{seconds:02} left  "
