"""Time a stretch of work, and tell its own time from that which other programs took from it."""

from __future__ import annotations

import os
import resource
from time import perf_counter, process_time, thread_time
from typing import NamedTuple


class Reading(NamedTuple):
    """In seconds."""

    wall: float
    thread: float  # on the CPU clock of the calling thread
    alone: float | None  # the wall time without what other programs took, if that can be told
    slept: bool  # the thread gave up the CPU of its own accord


def total(readings: list[Reading]) -> Reading:
    wall, thread, alone, slept = zip(*readings)
    return Reading(sum(wall), sum(thread), None if None in alone else sum(alone), any(slept))


class Stopwatch:
    """Starts when it is made."""

    def __init__(self) -> None:
        self.usage = _usage()
        self.process = process_time()
        self.thread = thread_time()
        self.wall = perf_counter()

    def read(self) -> Reading:
        wall = perf_counter() - self.wall
        thread = thread_time() - self.thread
        process = process_time() - self.process
        usage = _usage()
        slept = usage.ru_nvcsw > self.usage.ru_nvcsw
        preempted = usage.ru_nivcsw > self.usage.ru_nivcsw
        if slept or _has_children():
            return Reading(wall, thread, None, slept)
        # The work's own threads are no other programs, so the time that they take stays in.
        return Reading(wall, thread, min(wall, process) if preempted else wall, slept)


def page_faults() -> int:
    return _usage().ru_minflt


def _usage() -> resource.struct_rusage:
    return resource.getrusage(getattr(resource, "RUSAGE_THREAD", resource.RUSAGE_SELF))


def _has_children() -> bool:
    """True also where that cannot be asked."""
    if not hasattr(os, "waitid"):
        return True
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True
