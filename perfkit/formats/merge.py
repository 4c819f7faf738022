"""Put the files of one run together, and keep the files of different runs apart."""

from __future__ import annotations

import re
from collections import ChainMap, Counter
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from perfkit.case import EAGER, KEY
from perfkit.details import Details
from perfkit.formats.bladedisc import blade_target
from perfkit.formats.common.cells import SECOND_HAND
from perfkit.formats.dynamo_csv import THREAD_FOLDER
from perfkit.formats.table_sides import version_key
from perfkit.formats.torchbench_results import with_true_memory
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
        names = [self.path] if self.run.baseline else [self.path, self.home, *folders]
        return self.run.date or find_date(" ".join(path.name for path in names))


def merge(parts: list[Part], one_date: bool) -> list[Run]:
    """The runs, oldest first. Files are of one run if they agree on its date and build."""
    listings = [part for part in parts if part.run.details.source_text.versions_only]
    results = [part for part in parts if not part.run.details.source_text.versions_only]
    # Intel's scripts leave a report beside the results.
    raw_homes = {part.home for part in results if not part.run.baseline and "inductor_log" in part.path.parts}
    results = [part for part in results if not (part.run.baseline and part.home in raw_homes)]
    files = pd.DataFrame({"part": pd.Series(results, dtype=object), "home": [str(part.home) for part in results]})
    files["run"] = [_identity(part, one_date) for part in results] if len(results) > 1 else ""
    runs = []
    for _, group in files.groupby("run", sort=False):
        # Folders that hold the same results twice are different runs. Others are parts of one.
        if group.home.nunique() > 1 and not group.part.iloc[0].run.baseline and len(_repeats(group, "home")):
            runs += [_join(folder, listings) for _, folder in group.groupby("home", sort=False)]
        else:
            runs.append(_join(group, listings))
    names = Counter(run.name for run in runs)
    runs = [replace(run, name=f"{run.name}-{run.date}") if names[run.name] > 1 and run.date else run for run in runs]
    return sorted(runs, key=lambda run: (run.date, bool(run.baseline), version_key(run.software.get("torch", ""))))


def _identity(part: Part, one_date: bool) -> str:
    """A file with two sides is a run of its own."""
    run, source = part.run, part.run.details.source_text
    build = run.software.get("torch"), run.commits.get("torch"), run.machine.get("gpu")
    content = run.fingerprint() if run.baseline else source.part
    return repr([run.date if one_date else part.date, build, content, source.userbenchmark])


def _repeats(files: pd.DataFrame, owner: str) -> pd.DataFrame:
    """The keys of the results that several owners give, each with its `owner`."""
    tables = [
        part.run.samples.loc[part.run.samples["round"] != SECOND_HAND, KEY].assign(owner=name)
        for part, name in zip(files.part, files[owner], strict=True)
    ]
    keys = pd.concat(tables).drop_duplicates()
    return keys[keys.duplicated(KEY, keep=False)]


def _join(files: pd.DataFrame, listings: list[Part]) -> Run:
    beside = [part.run for part in listings if any(Path(home).is_relative_to(part.home) for home in files.home)]
    notices = [notice for run in [*(part.run for part in files.part), *beside] for notice in run.notices]
    sizes = {(len(part.run.samples), str(part.run.samples.value.max())) for part in files.part if len(files) > 1}
    if 0 < len(sizes) < len(files):
        files = files[~files.part.map(lambda part: part.run.fingerprint()).duplicated()]  # a copy adds nothing
    first, runs = files.part.iloc[0], [part.run for part in files.part]
    if len(files) > 1:
        repeats = _repeats(files.assign(path=[part.path for part in files.part]), "path")
        if len(repeats := repeats[(repeats.backend != EAGER) | (first.run.kind != "inductor")]):
            names = " and ".join(path.name for path in repeats.owner.unique()[:2])
            text = f"{names} give results for the same cases, and are read as repeats of one run."
            notices.append(Notice("repeated_rows", f"{text} If they are different runs, name them one at a time."))
    if not any(len(run.samples) or run.baseline for run in runs):
        notices.append(Notice("empty_run", f"{first.path.name} has no results. Check the job that wrote it."))
    date = next((run.date for run in beside if run.date), first.date)
    if not date and not first.run.baseline:
        date = find_date(" ".join(part.path.absolute().parent.name for part in files.part))
    joined = replace(
        first.run,
        **_facts(runs + beside),
        samples=_samples(runs),
        name=first.run.name or _name(files),
        date=date,
        source=first.path.name if len(files) == 1 else first.home.name,
        notices=tuple(dict.fromkeys(notices)),
        details=_details(runs, beside),
    )
    is_torchbench = joined.details.source_text.userbenchmark is not None
    if baseline := joined.baseline:
        facts = _facts([baseline, *(run.baseline for run in beside if run.baseline)])
        baseline = replace(baseline, **facts, samples=_samples([baseline]), source=first.path.name)
        baseline = with_true_memory(baseline, baseline.date or date) if is_torchbench else baseline
        joined = replace(joined, baseline=replace(baseline, name=_describe(baseline)))
    return with_true_memory(joined, date) if is_torchbench else joined


def _details(runs: list[Run], beside: list[Run]) -> Details:
    stored = [item for run in beside + runs for item in run.details.stored.items()]
    details = {name: value for name, value in stored if value or name == "userbenchmark"}
    for name in details.keys() & {"sw_tables", "margins"}:
        details[name] = [item for run in runs + beside for item in getattr(run.details.source_text, name)]
    return Details({name: details[name] for name in details if name not in ("part", "incidental", "versions_only")})


def _name(files: pd.DataFrame) -> str:
    first = files.part.iloc[0]
    alone = len(files) == 1 and (first.top == first.path or first.run.baseline or first.run.details.source_text.part)
    name = first.path.stem if alone and first.path.stem != "summary" else first.home.name
    name = first.top.absolute().name if files.home.nunique() > 1 else re.sub(r"\.(zip|tar|tgz|tar\.\w+)$", "", name)
    return re.sub(r"\s+", " ", "".join(filter(str.isprintable, name)))[:60] or "results"


def _describe(baseline: Run) -> str:
    if baseline.date:
        return f"the {baseline.date} nightly"
    commit = baseline.commits.get("torch", "")[:10]
    return baseline.software.get("torch") or (f"commit {commit}" if commit else "its baseline")


def _facts(runs: list[Run]) -> dict[str, Any]:
    groups = ("software", "commits", "machine", "settings")
    return {group: dict(ChainMap(*(getattr(run, group) for run in runs))) for group in groups}


def _samples(runs: list[Run]) -> pd.DataFrame:
    """Each file's processes are numbered after those of the file before."""
    samples = runs[0].samples
    if len(runs) > 1:
        offsets = pd.Series([run.samples.process.max() + 1 for run in runs]).fillna(0).cumsum().shift(fill_value=0)
        samples = pd.concat([run.samples for run in runs], ignore_index=True)
        samples["process"] += offsets.repeat([len(run.samples) for run in runs]).to_numpy(int)
    is_second_hand = samples["round"] == SECOND_HAND
    if not is_second_hand.any():
        return samples
    if len(runs) > 1:
        samples = samples[~is_second_hand | (samples.groupby(KEY)["round"].transform("max") == SECOND_HAND)]
    return samples.assign(round=samples["round"].clip(lower=0)).reset_index(drop=True)
