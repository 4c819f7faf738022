"""Put the files of one run together, and keep the files of different runs apart."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from perfkit.case import KEY
from perfkit.details import Details
from perfkit.formats.bladedisc import blade_target
from perfkit.formats.common.cells import SECOND_HAND
from perfkit.formats.dynamo_csv import THREAD_FOLDER
from perfkit.formats.table_sides import version_key
from perfkit.records import Notice, Run, find_date


class Part(NamedTuple):
    """What one file held."""

    run: Run
    path: Path
    top: Path  # what the user named: the file itself, or a folder above it

    @property
    def home(self) -> Path:
        """The folder of the whole run, above the folders that the harnesses make within it."""
        folder = self.path.absolute().parent
        while THREAD_FOLDER.fullmatch(folder.name) or folder.name == "inductor_log" or blade_target(folder.name):
            folder = folder.parent
        return folder

    @property
    def date(self) -> str:
        """Its own date, else that in its name, else that of its folders up to the one that was named."""
        folders = [folder for folder in self.home.parents if folder.is_relative_to(self.top.absolute())]
        names = [self.path.name] + ([] if self.run.baseline else [folder.name for folder in (self.home, *folders)])
        return self.run.date or next(filter(None, map(find_date, names)), "")


def merge(parts: list[Part], one_date: bool) -> list[Run]:
    listings = [part for part in parts if part.run.details.source_text.versions_only]
    results = [part for part in parts if not part.run.details.source_text.versions_only]
    raw_homes = {part.home for part in results if not part.run.baseline and "inductor_log" in part.path.parts}
    groups: dict[tuple[Any, ...], list[Part]] = defaultdict(list)
    for part in results:
        run = part.run
        if run.baseline and part.home in raw_homes:
            continue  # the report that Intel's scripts leave beside the results
        own = run.fingerprint() if run.baseline else run.details.source_text.part
        build = run.software.get("torch"), run.commits.get("torch"), run.machine.get("gpu")
        groups[run.date if one_date else part.date, build, own, run.details.source_text.userbenchmark].append(part)
    runs = [_join(same, listings) for group in groups.values() for same in _by_home(group)]
    names = Counter(run.name for run in runs)
    runs = [replace(run, name=f"{run.name}-{run.date}") if names[run.name] > 1 and run.date else run for run in runs]
    return sorted(runs, key=lambda run: (run.date, bool(run.baseline), version_key(run.software.get("torch", ""))))


def _keys(run: Run) -> set[tuple[str, ...]]:
    own = run.samples.loc[run.samples["round"] != SECOND_HAND, KEY]
    return set(zip(*(own[name].tolist() for name in KEY), strict=True))


def _by_home(parts: list[Part]) -> list[list[Part]]:
    """Folders that hold the same results twice are different runs. Others are parts of one."""
    homes = defaultdict(list)
    for part in parts:
        homes[part.home].append(part)
    if len(homes) == 1 or parts[0].run.baseline:
        return [parts]
    keys = [{key for part in own for key in _keys(part.run)} for own in homes.values()]
    return list(homes.values()) if len(set().union(*keys)) < sum(map(len, keys)) else [parts]


def _join(parts: list[Part], listings: list[Part]) -> Run:
    notices = [notice for part in parts for notice in part.run.notices]
    if len({(len(part.run.samples), str(part.run.samples["value"].max())) for part in parts}) < len(parts):
        parts = list({part.run.fingerprint(): part for part in parts}.values())  # a copy of a file adds nothing
    first = parts[0]
    beside = [part.run for part in listings if any(result.home.is_relative_to(part.home) for result in parts)]
    runs = [part.run for part in parts]
    notices += [notice for run in beside for notice in run.notices]
    if len(parts) > 1 and (repeated := _repeated(parts)):
        text = f"{repeated} give results for the same cases, and are read as repeats of one run."
        notices.append(Notice("repeated_rows", f"{text} If they are different runs, name them one at a time."))
    if not any(len(run.samples) or run.baseline for run in runs):
        notices.append(Notice("empty_run", f"{first.path.name} has no results. Check the job that wrote it."))
    stamp = next((date for part in parts if (date := find_date(part.path.absolute().parent.name))), "")
    date = next((run.date for run in beside if run.date), "") or first.date
    if not date and not first.run.baseline:
        date = stamp
    name = first.run.name or _name(parts)
    stored = [item for run in beside + runs for item in run.details.stored.items()]
    details = {name: value for name, value in stored if value or name == "userbenchmark"}
    details["sw_tables"] = [found for run in runs + beside for found in run.details.source_text.sw_tables]
    details["margins"] = [margin for run in runs for margin in run.details.source_text.margins]
    details = {
        key: value
        for key, value in details.items()
        if key not in ("part", "incidental", "versions_only") and value != []
    }
    baseline = first.run.baseline
    if baseline:
        facts = _facts([baseline, *(run.baseline for run in beside if run.baseline)])
        baseline = replace(baseline, **facts, samples=_samples([baseline]), source=first.path.name)
        baseline = replace(baseline, name=_describe(baseline) or "its baseline")
    source = first.path.name if len(parts) == 1 else first.home.name
    joined = replace(first.run, **_facts(runs + beside), samples=_samples(runs), name=name, date=date, source=source)
    return replace(joined, notices=tuple(dict.fromkeys(notices)), details=Details(details), baseline=baseline)


def _repeated(parts: list[Part]) -> str:
    owners: dict[tuple[str, ...], Part] = {}
    for part in parts:
        for key in (key for key in _keys(part.run) if key[-2] != "eager" or part.run.kind != "inductor"):
            if owners.setdefault(key, part) is not part:
                return f"{owners[key].path.name} and {part.path.name}"
    return ""


def _name(parts: list[Part]) -> str:
    first = parts[0]
    alone = len(parts) == 1 and (first.top == first.path or first.run.baseline or first.run.details.source_text.part)
    name = first.path.stem if alone and first.path.stem != "summary" else first.home.name
    name = re.sub(r"\.(zip|tar|tgz|tar\.\w+)$", "", name)
    if not alone and len({part.home for part in parts}) > 1:
        name = first.top.absolute().name
    return re.sub(r"\s+", " ", "".join(filter(str.isprintable, name)))[:60] or "results"


def _describe(baseline: Run) -> str:
    if baseline.date:
        return f"the {baseline.date} nightly"
    commit = baseline.commits.get("torch", "")[:10]
    return baseline.software.get("torch") or (commit and f"commit {commit}")


def _facts(runs: list[Run]) -> dict[str, Any]:
    groups = ("software", "commits", "machine", "settings")
    return {group: {k: v for run in reversed(runs) for k, v in getattr(run, group).items()} for group in groups}


def _samples(runs: list[Run]) -> pd.DataFrame:
    """Each file's processes are numbered after those of the file before."""
    tables, offset = [], 0
    for run in runs:
        tables.append(run.samples.assign(process=run.samples["process"] + offset))
        offset += int(run.samples["process"].max()) + 1 if len(run.samples) else 0
    samples = pd.concat(tables, ignore_index=True)
    second_hand = samples["round"] == SECOND_HAND
    if len(runs) > 1 and second_hand.any():
        first_hand = set().union(*map(_keys, runs))
        known = [key in first_hand for key in zip(*(samples[name].tolist() for name in KEY), strict=True)]
        samples = samples[~(second_hand & pd.Series(known))].reset_index(drop=True)
    return samples.assign(round=samples["round"].clip(lower=0))
