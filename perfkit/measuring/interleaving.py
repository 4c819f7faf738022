"""Time a long call on two sides at once, by letting them run in turns of a few milliseconds.

A machine's speed wanders within a call of 200 ms, so two such calls in turn differ by several percent. Interleaved,
both feel the same wandering. Each is timed on its own CPU clock, which stands still while it is suspended.
"""

from __future__ import annotations

from collections.abc import Sequence

from perfkit.measuring.workers import Worker

SLICE = 0.005  # seconds that one side runs before the other does
SHORTEST_CALL = 0.02  # whole calls below this alternate quickly enough


def interleave(workers: Sequence[Worker], backend: str) -> None:
    """Have each of the suspended workers make one call. Each then has its reply waiting."""
    running = list(workers)
    for worker in running:
        worker.post("cpu_time", backend=backend)
    while running:
        for worker in list(running):
            worker.resume()
            finished = worker.has_replied(within=SLICE)
            worker.suspend()
            if finished:
                running.remove(worker)
