"""Where a job's run for a night comes from: it is measured, or imported."""

from __future__ import annotations

import datetime
import glob
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from perfkit.formats.reading import read
from perfkit.measuring import measure
from perfkit.nights.config import MEASURING
from perfkit.records import Run
from perfkit.store import Store

LATE_DAYS = 2  # results that came after their night are still taken in for this long


def measured(job: Mapping[str, Any], today: str, store: Store, quiet: bool) -> Run:
    name = f"{job['name']}-{today}"
    if entry := store.find(name):
        return entry.open()
    options = {key: value for key, value in job.items() if key in MEASURING}
    if "python" in options:
        options["python"] = _dated(options["python"], today)
    tags = {"job": job["name"], "night": today}
    workloads = job.get("workloads", [])
    return measure.run(workloads, name=name, store=store.path, resume=True, quiet=quiet, details=tags, **options)


def importable(job: Mapping[str, Any], today: str) -> list[Run]:
    tonight, reach = datetime.date.fromisoformat(today), LATE_DAYS + job.get("grace_days", 0)
    recent = [str(tonight - datetime.timedelta(back)) for back in range(reach, -1, -1)]
    patterns = [job["import"]] if isinstance(job["import"], str) else job["import"]
    sources = dict.fromkeys(str(Path(_dated(str(one), day)).expanduser()) for day in recent for one in patterns)
    found = [source for source in sources if Path(source).exists() or glob.glob(source, recursive=True)]  # noqa: PTH207
    return read(found, columns=job.get("columns")) if found else []


def imported(job: Mapping[str, Any], today: str, store: Store) -> Run | None:
    """The job's newest run up to tonight. A file with no date is tonight's, unless it is an earlier one again."""
    own = [entry for entry in store.entries if entry.header.details.job == job["name"]]
    for run in importable(job, today):
        days = [run.date] if run.date else [*(entry.header.date for entry in own[-1:]), today]
        entry = next(filter(None, (store.twin(replace(run, date=day)) for day in days)), None)
        if entry is None and days[-1] <= today:
            name, details = store.free_name(f"{job['name']}-{days[-1]}"), run.details.adding(job=job["name"])
            entry = store.find(store.save(replace(run, name=name, date=days[-1], details=details)).name)
        own += [entry] if entry else []
    bad = store.bad
    own = [entry for entry in own if entry.header.date <= today and entry.name not in bad]
    return max(own, key=lambda entry: entry.order).open() if own else None


def _dated(text: str, day: str) -> str:
    for mark, separator in (("{date}", "-"), ("{yyyymmdd}", ""), ("{yyyy_mm_dd}", "_")):
        text = text.replace(mark, day.replace("-", separator))
    return text
