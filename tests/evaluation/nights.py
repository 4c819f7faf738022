"""The whole nightly job, without notebooks, on random sequences of synthetic nights with planted changes.

usage: nights.py [--sequences 500] [--first-seed 2000] [--jobs 2] [--in-memory]

Each sequence has 30 nights of 8 models, each with a noise of 0.5% to 4%. It mixes steps at any night, fixes and
returns, shifts of everything, crashes, spikes, bad nights, outages, missing results and nights on which the job did
not run. The ledger is then scored against what was planted.

With --in-memory, only the detector and the ledger's rules run: no file is read, and no comparison is made.
"""

import argparse
import functools
import math
import multiprocessing
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
import pyarrow as pa

import perfkit
from perfkit.comparison.thresholds import GivenThresholds
from perfkit.nights import job, ledger, site, triage
from perfkit.nights.sightings import failures_in, slowdowns_in
from perfkit.records import Run, table
from perfkit.store import Entry
from perfkit.trends.history import History
from perfkit.trends.recent_runs import RecentRuns

try:
    from evaluation.synthetic import day
except ImportError:  # run as a script
    from synthetic import day

NIGHTS, MODELS = 30, 8
MUST_FIND, SIGMAS = 0.15, 6  # a slowdown must be found if it is at least this, and this many times its noise


class Plant(NamedTuple):
    kind: str  # step, shift or crash
    models: tuple[int, ...]
    start: int
    end: int  # the first night without it
    size: float = 0.0


class Sequence(NamedTuple):
    noise: np.ndarray
    logs: np.ndarray  # model by night
    plants: list[Plant]
    spikes: np.ndarray  # model by night: what lasts for that night only
    outages: set[int]
    no_results: set[int]
    no_job: set[int]  # the results are there, but the job did not run

    def failing(self, model, night):
        crashed = any(p.kind == "crash" and model in p.models and p.start <= night < p.end for p in self.plants)
        return crashed or (night in self.outages and model != 0)

    def measured(self, model, night):
        return night not in self.no_results and not self.failing(model, night)


def plant(seed):
    rng = np.random.default_rng(seed)
    noise = rng.uniform(0.005, 0.04, MODELS)
    plants = []

    def size():
        return math.exp(rng.uniform(math.log(0.05), math.log(2.0)))  # 5% to three times

    def with_fixes(kind, models, size):
        """It begins on any night but the first. Half are fixed, and half of those return, often the next night."""
        start = int(rng.integers(1, NIGHTS - 1))
        while start < NIGHTS:
            end = start + int(rng.integers(2, 11)) if rng.random() < 0.5 else NIGHTS
            plants.append(Plant(kind, models, start, min(end, NIGHTS), size))
            start = end + int(rng.choice([1, 1, 2, 3, 6])) if rng.random() < 0.5 else NIGHTS

    for model in range(MODELS):
        if rng.random() < 0.4:
            with_fixes("step", (model,), size())
        if rng.random() < 0.1:
            with_fixes("crash", (model,), 0.0)
    if rng.random() < 0.3:
        with_fixes("shift", tuple(range(MODELS)), size())
    spikes = np.where(rng.random((MODELS, NIGHTS)) < 0.005, np.log1p(rng.uniform(0.05, 0.4, (MODELS, NIGHTS))), 0.0)
    spikes[rng.random((MODELS, NIGHTS)) < 0.0005] = math.log(8000)
    spikes += np.where(rng.random(NIGHTS) < 0.02, np.log1p(rng.uniform(0.05, 0.25, NIGHTS)), 0.0)  # bad nights
    logs = rng.normal(size=(MODELS, NIGHTS)) * noise[:, None] + spikes
    for one in plants:
        logs[list(one.models), one.start : one.end] += math.log1p(one.size)
    outages, no_results, no_job = ({n for n in range(1, NIGHTS) if rng.random() < rate} for rate in (0.02, 0.03, 0.02))
    return Sequence(noise, logs, plants, spikes, outages, no_results, no_job)


def run_job(sequence, folder):
    """The ledger's events after the last night."""
    config = folder / "nightly.toml"
    config.write_text('import = "results/{date}.csv"\n')
    (folder / "results").mkdir()
    summaries, read_summary = {}, Entry.summary

    def read_once(entry):
        """A run never changes, and reading each one's summary every night would take most of the time."""
        if entry.folder not in summaries:
            summaries[entry.folder] = read_summary(entry)
        return summaries[entry.folder]

    with (
        mock.patch.object(job._Job, "publish", return_value={}),
        mock.patch.object(site, "refresh"),
        mock.patch.object(site, "night_issue", return_value=""),
        mock.patch.object(job, "Evidence"),  # which makes a finding's page
        mock.patch.object(Entry, "summary", read_once),
    ):
        for night in range(NIGHTS):
            if night not in sequence.no_results:
                lines = ["name,value,unit"]
                for model in range(MODELS):
                    value = "OOM" if sequence.failing(model, night) else 10 * math.exp(sequence.logs[model, night])
                    lines.append(f"m{model},{value},ms")
                (folder / "results" / f"{day(night)}.csv").write_text("\n".join(lines) + "\n")
            if night not in sequence.no_job:
                assert perfkit.nightly(config, date=day(night), quiet=True).failures == []
    return ledger.parse((folder / "ledger.txt").read_text(), "the ledger")


def run_in_memory(sequence):
    """As `run_job`, and six times as fast."""
    samples = table({"model": f"m{model}", "metric": "latency", "value": 1.0} for model in range(MODELS))
    summary, runs, events = Run(samples).summary(), [], []
    for night in sorted(set(range(NIGHTS)) - sequence.no_results):
        fails = np.array([sequence.failing(model, night) for model in range(MODELS)])
        values = np.where(fails, np.nan, np.exp(sequence.logs[:, night]))
        own = pa.Table.from_pandas(summary.assign(value=values, status=np.where(fails, "OOM", "ok")))
        runs.append((Run(samples, name=day(night), date=day(night)), own))
        if night not in sequence.no_job and len(runs) > 1:
            recent = RecentRuns(runs[-1][0], None, GivenThresholds())
            recent.history = History.of(runs)
            seen = [*slowdowns_in(recent, set(), set()), *failures_in(recent, {}, {})]
            events += triage.result_events(events, "nightly", day(night), recent, seen)
    return events


def score(sequence, events):
    """Counts, and a line for each fault."""
    counts, faults = Counter(), []
    judged = [night for night in range(NIGHTS) if night not in sequence.no_job | sequence.no_results]
    kinds = {event.id: event.facts["kind"] for event in events if event.what == "found"}
    open_rows = {}  # night -> (model, whether it is a failure)
    for night in range(NIGHTS):
        issues = ledger.replay(event for event in events if event.date <= day(night))
        open_rows[night] = {
            (int(row.key.case.model[1:]), row.is_failure) for issue in issues for row in issue.open_rows
        }
    tellings = [  # (night, model, whether it is a failure, the event)
        (night, int(row["model"][1:]), "good" not in row, event)
        for night in range(NIGHTS)
        for event in events
        if event.date == day(night) and event.what in ("found", "worse")
        for row in event.facts["rows"]
    ]

    def fault(name, what):
        counts[name] += 1
        faults.append(f"{name}: {what}")

    for one in sequence.plants:
        is_crash = one.kind == "crash"
        for model in one.models:
            # A night counts if the job ran and had the model's result. It must have had one before the change too.
            seen = [n for n in judged if one.start <= n < one.end and (is_crash or sequence.measured(model, n))]
            before = [n for n in range(one.start) if sequence.measured(model, n)]
            large = is_crash or one.size >= max(MUST_FIND, SIGMAS * sequence.noise[model])
            if not (large and before and len(seen) >= 2):
                continue
            what = f"{one.kind} of m{model}, nights {one.start} to {one.end - 1}, {one.size:+.0%} at {sequence.noise[model]:.1%}"
            name = "failures" if is_crash else "slowdowns"
            counts[name] += 1
            found = [night for night in seen if (model, is_crash) in open_rows[night]]
            if not found or found[0] > seen[1]:
                fault(f"{name} late" if found else f"{name} missed", what)
            if found and len(found) < len([night for night in seen if night >= found[0]]):
                fault("marked fixed while it lasts", what)

    def causes(night, model, is_failure):
        """What a telling can be of: the changes that are under way, the latest first."""
        found = [p for p in sequence.plants if model in p.models and (p.kind == "crash") == is_failure]
        found = [(p.start, p) for p in found if p.start <= night < p.end]
        if is_failure and night in sequence.outages:
            found.append((night, "outage"))
        return sorted(found, key=lambda cause: -cause[0])

    used, by_event = set(), {}
    for night, model, is_failure, event in tellings:
        under_way = causes(night, model, is_failure)
        if (
            kinds[event.id] == "outage"
        ):  # a crash that began on the same night is still to be told, once the outage ends
            under_way.sort(key=lambda cause: cause[1] != "outage")
        untold = [cause for cause in under_way if (cause, model) not in used]
        (row,) = [row for row in event.facts["rows"] if row["model"] == f"m{model}"]
        one_night = not is_failure and row["since"] == day(night)
        if one_night and sequence.spikes[model, night] > 0 and not any(start >= night - 1 for start, _ in untold):
            outcome = "spike"
        elif untold:
            used.add((untold[0], model))
            outcome = "true"
        elif any(is_failure or row["since"] <= day(start + 1) for start, _ in under_way):  # it names the same start
            outcome = "told twice"
        else:
            outcome = "false"
        by_event.setdefault((event.id, night), []).append((outcome, model))
    for (id, night), outcomes in by_event.items():
        outcome = next(name for name in ("true", "spike", "told twice", "false") if name in dict(outcomes))
        what = f"{kinds[id]} on night {night}, of {' '.join(f'm{model}' for _, model in outcomes)}"
        if outcome == "true":
            counts["true findings"] += 1
        elif outcome == "spike":
            counts["large spikes told"] += 1
        else:
            fault(outcome, what)
            if outcome == "false" and night < 7:
                counts["false in the first week"] += 1
    counts["series-nights"] = MODELS * len(judged)
    counts["series-nights in the first week"] = MODELS * sum(night < 7 for night in judged)
    return counts, faults


def simulate(seed, in_memory=False):
    sequence = plant(seed)
    with tempfile.TemporaryDirectory() as folder:
        counts, faults = score(sequence, run_in_memory(sequence) if in_memory else run_job(sequence, Path(folder)))
    return counts, [f"seed {seed}, {fault}" for fault in faults]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sequences", type=int, default=500)
    parser.add_argument("--first-seed", type=int, default=2000)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--in-memory", action="store_true")
    options = parser.parse_args()
    total = Counter()
    with multiprocessing.Pool(options.jobs) as pool:
        seeds = range(options.first_seed, options.first_seed + options.sequences)
        for counts, faults in pool.imap(functools.partial(simulate, in_memory=options.in_memory), seeds):
            total.update(counts)
            for fault in faults:
                print(fault, flush=True)
    for name, number in sorted(total.items()):
        print(f"{name}: {number}")


if __name__ == "__main__":
    main()
