"""Progress on standard error: a bar in a terminal or notebook, a line for each trial in a log."""

from __future__ import annotations

import math

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

REDRAW_EVERY = 50  # trials that say the same, as those of a screen do


class ProgressDisplay:
    """Counts trials. With `open_ended`, more may follow than are expected so far."""

    def __init__(self, quiet: bool, open_ended: bool) -> None:
        self.console = Console(stderr=True, quiet=quiet, markup=False, highlight=False, emoji=False, soft_wrap=True)
        self.qualifier = "at least" if open_ended else "about"
        live = (self.console.is_terminal or self.console.is_jupyter) and not quiet
        self.bar = Progress(
            BarColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.description}", markup=False),
            console=self.console,
            transient=True,
            auto_refresh=False,  # a thread that redraws it during a trial would disturb the timing
            speed_estimate_period=math.inf,  # one trial can outlast the default of 30 s
            disable=not live,
        )
        self.bar.add_task("", total=None)
        self.task = self.bar.tasks[0]
        self.last = ""

    def __enter__(self) -> ProgressDisplay:
        if not self.bar.disable:
            self.bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if not self.bar.disable:
            self.bar.stop()

    def expect(self, trials: int) -> None:
        """Say how many trials are left, and estimate their time afresh: earlier ones may have compiled cold."""
        done = int(self.task.completed)
        started = self.task.start_time
        self.bar.reset(self.task.id, total=done + trials, completed=done)
        self.task.start_time = started  # the elapsed time is that of the whole run
        self.bar.advance(self.task.id, 0)  # rich measures speed from its first sample

    def doing(self, text: str) -> None:
        if text != self.last or self.task.completed % REDRAW_EVERY == 0:
            self.bar.update(self.task.id, description=f"{self._time_left()}{text}", refresh=True)
        self.last = text

    def done(self, text: str) -> None:
        """A trial with no `text` gets no line."""
        self.bar.advance(self.task.id)
        if text:
            self.say(text)

    def say(self, text: str) -> None:
        self.console.print(f"[{self.task.completed:.0f}/{self.task.total:.0f}] {self._time_left()}{text}")

    def _time_left(self) -> str:
        if not self.task.time_remaining:
            return ""
        minutes, seconds = divmod(round(self.task.time_remaining), 60)
        return f"{self.qualifier} {minutes}:{seconds:02} left  "
