"""The config file of `perfkit nightly`."""

from __future__ import annotations

import inspect
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_type_hints

from perfkit import api
from perfkit.comparison.thresholds import GivenThresholds
from perfkit.errors import PerfkitError, suggest
from perfkit.measuring import measure
from perfkit.measuring.matrix import SETTINGS
from perfkit.toml_settings import read_toml, require_tables, require_type

DEFAULT = "nightly.toml"
LEDGER = "ledger.txt"
_PLACES = {"store": "data", "reports": "reports", "ledger": LEDGER, "site_url": ""}  # with their defaults
_NOT_SETTINGS = ("workloads", "name", "store", "resume", "quiet", "shard", "inputs", "details")  # of `run`

THRESHOLDS = GivenThresholds._fields
MEASURING = tuple(name for name in inspect.signature(measure.run).parameters if name not in _NOT_SETTINGS)


def _job_types() -> dict[str, Any]:
    """Each setting that a job may have, and its type."""
    types: dict[str, Any] = {
        "name": str,
        "workloads": str | Sequence[str],
        "import": str | Sequence[str],
        "baseline": str,
        "notebook": str,
        "confirm": bool,
        "grace_days": int,
    }
    keywords = get_type_hints(measure.ab) | get_type_hints(api.compare)
    types |= {name: keywords[name] for name in (*MEASURING, *THRESHOLDS, "budget", "columns")}
    # A wrong value of these fails only its own job, when the cases are listed.
    return types | dict.fromkeys(SETTINGS, Any)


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
    shared = read_toml(path)
    sections = require_tables(path, "job", shared.pop("job", [{}]))
    places = {name: shared.pop(name, default) for name, default in _PLACES.items()}
    for name, place in places.items():
        require_type(path, name, place, str)
    jobs = [{"name": "nightly"} | shared | section for section in sections]
    names = [job["name"] for job in jobs]
    for job in jobs:
        _check_settings(path, job)
        if not re.fullmatch(r"\w[\w.+-]{0,60}", job["name"]) or names.count(job["name"]) > 1:
            raise PerfkitError(
                f"{path}: a job cannot be called {job['name']!r}. Give each its own, "
                "with no spaces or slashes, as in cpu-fp32."
            )
        if ("workloads" in job or "stmt" in job) == ("import" in job):
            raise PerfkitError(f"{path}: the job {job['name']} needs either `workloads` or `import`, and not both.")
    folder = path.absolute().parent
    return Config(
        folder,
        store=folder / Path(places["store"]).expanduser(),
        reports=folder / Path(places["reports"]).expanduser(),
        ledger=folder / Path(places["ledger"]).expanduser(),
        site_url=places["site_url"].rstrip("/"),
        jobs=jobs,
    )


def _check_settings(path: Path, job: dict[str, Any]) -> None:
    types = _job_types()
    for name, value in job.items():
        if name in types:
            require_type(path, name, value, types[name])
            continue
        if name in _PLACES:
            hint = " Put it above the first [[job]]."
        else:
            hint = suggest(name, [*types, *_PLACES, "job"]) or f" It takes {', '.join(sorted(types))}."
        raise PerfkitError(f"{path}: a job has no setting called {name!r}.{hint}")
