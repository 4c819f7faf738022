"""Choose the cores to measure on, and the environment that keeps a worker steady on them."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from perfkit.errors import PerfkitError
from perfkit.records import MOST_COMPILE_THREADS

# Left to itself, glibc decides anew in each process whether to hand freed tensors back to the kernel, and pays
# page faults on every call if it does. That alone makes identical processes differ.
ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(1 << 25), "MALLOC_TRIM_THRESHOLD_": str(1 << 34)}
_AFFINITY_VARIABLES = ("OMP_PLACES", "OMP_PROC_BIND", "KMP_AFFINITY", "GOMP_CPU_AFFINITY")


def allowed() -> list[int]:
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def physical() -> list[int]:
    """One hardware thread of each core that this process may use."""
    first: dict[str, int] = {}
    for cpu in allowed():
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        first.setdefault(siblings.read_text() if siblings.exists() else str(cpu), cpu)
    return list(first.values())


def require_granted() -> None:
    """Under Slurm, `all threads` must not quietly mean fewer cores than the job asked for."""
    asked = os.environ.get("SLURM_CPUS_PER_TASK", "")
    if asked.isdecimal() and len(allowed()) < int(asked):
        raise PerfkitError(
            f"The Slurm job asked for {asked} cores, and this process has {len(allowed())}. "
            f"Give srun --cpus-per-task={asked}, or name the cores with --cores."
        )


def parse(given: str | Sequence[int] | None) -> tuple[int, ...]:
    """`0-3,8` as core numbers."""
    if not given:
        return ()
    text = given if isinstance(given, str) else ",".join(map(str, given))
    ranges = [re.fullmatch(r"(\d{1,5})(?:-(\d{1,5}))?", part.strip()) for part in text.split(",")]
    cores: list[int] = []
    for match in filter(None, ranges):
        first = int(match[1])
        last = int(match[2] or first)
        cores += range(first, last + 1)
    if not (all(ranges) and cores and set(cores) <= set(allowed())):
        raise PerfkitError(f"--cores cannot be {text!r}. Choose from {','.join(map(str, allowed()))}, as in 0-3,8.")
    return tuple(dict.fromkeys(cores))


def steady_environment(cores: Sequence[int], env: Mapping[str, str]) -> dict[str, str]:
    """Defaults that pin each OpenMP thread to a core and calm the allocator. What `env` sets is left alone."""
    defaults = dict(ALLOCATOR)
    # Inductor would count the cores of the main thread, which OpenMP has by then pinned to one.
    defaults["TORCHINDUCTOR_COMPILE_THREADS"] = str(min(len(cores), MOST_COMPILE_THREADS))
    if hasattr(os, "sched_setaffinity") and not any(name in env for name in _AFFINITY_VARIABLES):
        defaults |= {"OMP_PLACES": ",".join(f"{{{core}}}" for core in cores), "OMP_PROC_BIND": "close"}
    return {name: value for name, value in defaults.items() if name not in env}
