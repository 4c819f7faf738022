"""The config file of `perfkit nightly`."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from perfkit.errors import PerfkitError, suggest
from perfkit.measuring.matrix import SETTINGS, read_toml

DEFAULT, LEDGER = "nightly.toml", "ledger.txt"
_TEXTS, _NUMBER = (str, list), (int, float)
_PLACES = {"store": "data", "reports": "reports", "ledger": LEDGER, "site_url": ""}
THRESHOLDS = ("threshold", "compile_threshold", "memory_threshold", "count_threshold")
MEASURING = {
    **dict.fromkeys(SETTINGS, object),
    **{"python": str, "index_url": str, "env": (dict, list), "cores": _TEXTS, "note": str},
    **{"processes": int, "compiles": int, "timeout": _NUMBER, "executor": str, "jobs": int, "slurm": (dict, list)},
}
_JOB: dict[str, Any] = {
    **{"name": str, "workloads": _TEXTS, "import": _TEXTS, "baseline": str, "notebook": str},
    **{"confirm": bool, "budget": _NUMBER, "grace_days": int},
    **dict.fromkeys(THRESHOLDS, (str, int, float)),
    **MEASURING,
}


@dataclass(frozen=True)
class Config:
    folder: Path  # every path in the file is relative to this
    store: Path
    reports: Path
    ledger: Path
    site_url: str
    jobs: list[dict[str, Any]]  # each with the file's top-level settings filled in


def load_config(path: Path) -> Config:
    if not path.is_file():
        raise PerfkitError(f"{path} does not exist. `perfkit init` writes a config to start from.")
    shared = read_toml(path, "docs/nightly.md")
    jobs = shared.pop("job", [{}])
    if not isinstance(jobs, list) or not all(isinstance(job, dict) for job in jobs):
        raise PerfkitError(f"{path}: each job must start with [[job]], in double brackets.")
    places = {name: shared.pop(name, default) for name, default in _PLACES.items()}
    _check(path, places, dict.fromkeys(_PLACES, str))
    jobs = [{"name": "nightly"} | shared | job for job in jobs]
    for job in jobs:
        _check(path, job, _JOB)
        if not re.fullmatch(r"\w[\w.+-]{0,60}", job["name"]) or [j["name"] for j in jobs].count(job["name"]) > 1:
            raise PerfkitError(
                f"{path}: a job cannot be called {job['name']!r}. Give each its own, "
                "with no spaces or slashes, as in cpu-fp32."
            )
        if ("workloads" in job) == ("import" in job):
            raise PerfkitError(f"{path}: the job {job['name']} needs either `workloads` or `import`, and not both.")
    folder = path.absolute().parent
    store, reports, ledger = (folder / Path(places[name]).expanduser() for name in ("store", "reports", "ledger"))
    return Config(folder, store, reports, ledger, places["site_url"].rstrip("/"), jobs)


def _check(path: Path, given: dict[str, Any], known: dict[str, Any]) -> None:
    for name, value in given.items():
        if name not in known:
            where = " Put it above the first [[job]]." if name in _PLACES else suggest(name, [*known, *_PLACES, "job"])
            raise PerfkitError(f"{path}: a job has no setting called {name!r}.{where}")
        if not isinstance(value, known[name]):
            raise PerfkitError(f"{path}: {name} cannot be {value!r}. docs/nightly.md gives each setting's form.")
