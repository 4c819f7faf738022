"""Measure how often `perfkit ab` is wrong, on real workloads, beside the usual 7% rule.

    python tests/evaluation/error_rates.py [PART...] [--reports N] [--results FILE]

Each part adds its rows to FILE, and the table of all rows so far is printed at the end. A row is the latency of one
case on one backend. Run it on an otherwise idle machine; all parts take about two hours on two cores.
"""

import argparse
import contextlib
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

import perfkit
from perfkit.case import keys_in
from perfkit.comparison.thresholds import PAIRED
from perfkit.measuring import startup
from perfkit.measuring.catalog import MICRO
from perfkit.measuring.matrix import expand
from perfkit.measuring.plan import Plan, Side, for_worker

PLANTED = [f"{Path(__file__).with_name('planted.py')}:{name}" for name in MICRO]
WORKLOADS = ["micro", *PLANTED]
SLOWDOWNS = {"single": 0.05, "multiple": 0.10}
IDENTICAL_REPORTS, PLANTED_REPORTS = 7, 3  # 16 and 8 rows each, for each thread mode
MOVED = ["regression", "improvement"]
RULE = 0.07


def slowed(by):
    return {"PERFKIT_REPEATS": str(round(20 * (1 + by)))}


def paired(store, workloads, truth, **options):
    result = perfkit.ab(workloads, store=store, compiles=0, quiet=True, **options)
    measurement = result.target.details.measurement
    seconds = dict(zip((recipe.case for recipe in measurement.recipes), measurement.seconds, strict=True))
    rows = result.rows.assign(truth=truth, pairs=result.frame.pairs.to_numpy())
    rows["seconds"] = [seconds[key.case] for key in keys_in(rows)]
    yield from records(rows[rows.metric == "latency"])


def records(rows):
    return json.loads(rows.to_json(orient="records", double_precision=15))


def identical(store, earlier, reports):
    for _ in range(reports):
        yield from paired(store, WORKLOADS, 0.0)


def planted(store, earlier, reports):
    for _ in range(min(reports, PLANTED_REPORTS)):
        for threads, slowdown in SLOWDOWNS.items():
            yield from paired(store, PLANTED, slowdown, threads=threads, target_env=slowed(slowdown))


@contextlib.contextmanager
def neighbour():
    """A process that copies memory flat out for random spells, and rests for shorter ones."""
    code = """
import random, time
a, b, end = bytearray(1 << 24), bytearray(1 << 24), time.time() + 7200
while time.time() < end:
    spell = time.time() + random.uniform(0.05, 2)
    while time.time() < spell:
        a[:] = b
    time.sleep(random.uniform(0, 0.5))
"""
    with subprocess.Popen([sys.executable, "-c", code]) as process:
        try:
            yield
        finally:
            process.kill()


def busy(store, earlier, reports):
    with neighbour():
        for _ in range(reports):
            yield from paired(store, WORKLOADS, 0.0, processes=4)


def one_process_each(workloads, threads, env, seconds):
    """What a nightly job does: each case in a process of its own, here given `seconds[threads]` of wall time."""
    plan = Plan(expand(workloads, {"threads": threads}, None), (Side(env=env),))
    cache, medians = str(startup.cache_folder() / "kernels" / "evaluation"), {}
    with startup.scratch_folder() as scratch, startup.fresh_workers(plan, scratch) as (worker,):
        startup.warm_toolchain(plan, [worker])
        for recipe in plan.recipes:
            started, single = time.monotonic(), recipe.case.threads == "single"
            worker.begin()
            cores = {"all_cores": worker.cores, "main_cores": worker.cores[-1:] if single else worker.cores[:1]}
            worker.call(
                "load", case=for_worker(recipe, worker.side), threads=1 if single else len(worker.cores), **cores
            )
            times = {backend: [] for backend in recipe.backends}
            for backend in times:
                worker.call("prepare", backend=backend, cache=cache)
                worker.call("warm_up", backend=backend)
            while len(times["eager"]) < 30 or time.monotonic() - started < seconds[recipe.case.threads]:
                for backend, samples in times.items():
                    samples.append(worker.call("time", backend=backend, loops=1)["wall"])
            medians |= {(recipe.case, backend): statistics.median(samples) for backend, samples in times.items()}
    return medians


def rule(store, earlier, reports):
    """The 7% rule, with each side given half the time that `ab` took for a case. Run it after those parts."""

    def judge(old, new, truth):
        for (case, backend), value in new.items():
            change = value / old[case, backend] - 1
            verdict = "unchanged" if abs(change) < RULE else MOVED[change < 0]
            yield case._asdict() | {"backend": backend, "change": change, "verdict": verdict, "truth": truth}

    half = (earlier[earlier["part"] == "identical"].groupby("threads")["seconds"].mean() / 2).to_dict()
    night = one_process_each(WORKLOADS, "all", {}, half)
    for number in range(reports):
        before, night = night, one_process_each(WORKLOADS, "all", {}, half)
        yield from judge(before, night, 0.0)
        if number < reports * PLANTED_REPORTS // IDENTICAL_REPORTS:
            longer = (earlier[earlier["part"] == "planted"].groupby("threads")["seconds"].mean() / 2).to_dict()
            for threads, slowdown in SLOWDOWNS.items():
                yield from judge(night, one_process_each(PLANTED, threads, slowed(slowdown), longer), slowdown)


def stored(store, earlier, reports):
    """Stored runs of identical code, each against the one before; then one with twice the work when compiled."""

    def night(**options):
        return perfkit.run(PLANTED, store=store, quiet=True, **options)

    runs = [night(), night(), night()]
    doubled = night(env={"PERFKIT_COMPILED_FACTOR": 2}, compiles=0)
    for old, new in zip(runs, [*runs[1:], doubled], strict=True):
        rows = perfkit.compare(old, new).rows
        if new is doubled:
            yield from records(rows.query("backend == 'inductor' and metric == 'latency'").assign(truth=1.0))
        else:
            yield from records(rows.assign(truth=0.0))


PARTS = {part.__name__: part for part in (identical, planted, rule, stored, busy)}


def summary(rows):
    def share(mask):
        return f"{mask.sum()}/{len(mask)} ({mask.mean():.1%})"

    for (part, threads, truth), own in rows.groupby(["part", "threads", "truth"]):
        facts = {"called regression": share(own["verdict"] == "regression")}
        if not truth:
            facts = {
                "false alarms": share(own["verdict"].isin(MOVED)),
                "unchanged": share(own["verdict"] == "unchanged"),
            }
        if part in ("identical", "busy"):
            facts["a slowdown ruled out"] = share(own["high"] <= PAIRED)
        if part in ("identical", "planted", "busy"):
            facts["intervals holding the truth"] = share((own["low"] <= truth) & (truth <= own["high"]))
            facts["mean cost"] = f"{own['seconds'].mean():.1f} s, {own['pairs'].mean():.1f} pairs"
        if part != "stored":
            facts["median error"] = f"{(own['change'] - truth).abs().median():.2%}"
        yield f"{part:10} {threads:9} true change {truth:+.0%}: " + ", ".join(f"{k} {v}" for k, v in facts.items())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=f"{', '.join(PARTS)}, or `none` to only print")
    parser.add_argument("--results", type=Path, default=Path("reports/error_rates.jsonl"))
    parser.add_argument("--reports", type=int, default=IDENTICAL_REPORTS, help="fewer make a shorter run")
    arguments = parser.parse_args()
    arguments.results.parent.mkdir(parents=True, exist_ok=True)
    arguments.results.touch()

    def so_far():
        return pd.DataFrame(map(json.loads, arguments.results.read_text().splitlines()))

    for part in (name for name in arguments.parts if name != "none"):
        with tempfile.TemporaryDirectory() as store, arguments.results.open("a") as results:
            for row in PARTS[part](store, so_far(), arguments.reports):
                print(json.dumps(row | {"part": part}), file=results, flush=True)
    print("\n".join(summary(so_far())))


if __name__ == "__main__":
    main()
