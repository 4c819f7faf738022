"""What `perfkit ab` settles on real models, and how long it takes. Run it on an otherwise idle machine.

    paired_trials.py models --threads single --slower 0 5 10 20     six models, eager and Inductor
    paired_trials.py models --slower 0 1 2 --threshold 1%           the same, for small changes
    paired_trials.py rule --slower 0 2 --budget 40                  the 7% rule on them, given that long for a model
    paired_trials.py eager                  eight torchvision models, 20% slower, at --budget 45
    paired_trials.py micro --slower 0 5     the micro workloads, eager and Inductor
    paired_trials.py compile                the micro workloads, each 40% slower to compile
    paired_trials.py interleaving           interleaved rounds beside whole calls, for four kinds of slowdown
    paired_trials.py repeat OLD NEW         attention_5d_bf16 on two builds, 20 times

Every slowdown is planted, as models.py and planted.py describe.
"""

import argparse
import math
import os
import statistics
import tempfile
import time
from collections import Counter
from pathlib import Path
from unittest import mock

import pandas as pd
from error_rates import one_process_each

import perfkit
from perfkit.case import KEY
from perfkit.comparison.frames import flags_of
from perfkit.comparison.paired_stats import pair
from perfkit.comparison.pairs import rounds_of
from perfkit.measuring import rounds
from perfkit.measuring.cache import cache_folder
from perfkit.measuring.catalog import MICRO
from perfkit.measuring.trial import Trial
from perfkit.metrics import INTERLEAVED

MODELS = "resnet18 shufflenet_v2_x1_0 mobilenet_v2 squeezenet1_1 vit_tiny bert_mini"
TORCHVISION = "resnet18 resnet34 resnet50 mobilenet_v2 squeezenet1_1 regnet_y_400mf shufflenet_v2_x1_0 efficientnet_b0"


def rows_with_pairs(result, metric):
    """Each row of `metric` with its `flags`, and its `changes`: one for each pair, from the whole calls."""
    effects = rounds_of(result.baseline.samples, result.target.samples).groupby([*KEY, "process"]).effect
    changes = effects.agg(lambda own: math.expm1(pair(own.tolist()).effect)).groupby(KEY).agg(list)
    rows = result.frame.assign(flags=flags_of(result.frame)).join(changes.rename("changes"), on=KEY)
    return rows[rows.metric == metric].itertuples()


def named(file, names):
    return [f"{Path(__file__).with_name(file)}:{name}" for name in names]


def ab(workloads, **options):
    with tempfile.TemporaryDirectory() as store:
        return perfkit.ab(workloads, store=store, quiet=True, **options)


def trial(workloads, truth, metric="latency", **options):
    """Print each row of `metric`, and the totals."""
    sample, sampling = Trial._sample, []

    def timed_sample(*arguments):
        started = time.monotonic()
        sample(*arguments)
        sampling.append(time.monotonic() - started)

    started = time.monotonic()
    with mock.patch.object(Trial, "_sample", timed_sample):
        result = ab(workloads, **options)
    seconds = time.monotonic() - started
    counts = Counter()
    for row in rows_with_pairs(result, metric):
        print(
            f"  {row.model:20} {row.backend:9} {1000 * row.old:7.0f} ms {row.change:+7.1%} "
            f"({row.low:+.1%} to {row.high:+.1%}), {row.pairs} pairs that scatter by "
            f"{statistics.stdev(row.changes):.1%}: {row.verdict} {' '.join(row.flags)}"
        )
        counts["rows"] += 1
        counts[row.verdict] += 1
        counts["slowdown ruled out"] += row.verdict == "unchanged" or row.not_slower
        counts["intervals that hold the truth"] += row.low <= truth <= row.high
    charged = sum(result.target.details.measurement.seconds)
    print(
        f"{truth:+.0%}, {options['threads']}: {dict(counts)}; {seconds:.0f} s, {charged:.0f} s of it compilation aside, "
        f"{sum(sampling) / charged:.0%} of that in samples",
        flush=True,
    )


def slowed_by(percent, fine=False):
    """The target's environment. Both sides inherit the baseline's number of inputs. A `fine` slowdown is a busy loop."""
    repeats = 20 if percent % 10 else 10
    if fine:
        repeats = 4
    os.environ["PERFKIT_REPEATS"] = str(repeats)
    file = cache_folder() / "evaluation-repeats"
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(f"{repeats} {percent / 100}" if fine else f"{repeats + repeats * percent // 100} 0")
    return {"PERFKIT_REPEATS_FILE": file}


def models(options):
    for percent in options.slower:
        settings = {"threads": options.threads, "threshold": options.threshold, "compiles": 0}
        settings |= {"budget": options.budget, "backends": options.backends}
        env = slowed_by(percent, fine=bool(options.threshold))
        trial(named("models.py", options.models), percent / 100, target_env=env, **settings)


def rule(options):
    """One process after the other, each with half the budget. A change of 7% between their medians counts."""
    workloads, seconds = named("models.py", options.models), {options.threads: options.budget / 2}
    slowed_by(0, fine=True)
    old = one_process_each(workloads, options.threads, {}, seconds)
    for percent in options.slower:
        new = one_process_each(workloads, options.threads, slowed_by(percent, fine=True), seconds)
        changes = [value / old[key] - 1 for key, value in new.items()]
        slower, faster = sum(change > 0.07 for change in changes), sum(change < -0.07 for change in changes)
        print(
            f"+{percent}%: of {len(changes)} rows, {slower} slower and {faster} faster:",
            *map("{:+.0%}".format, changes),
        )


def eager(options):
    workloads = named("models.py", TORCHVISION.split())
    trial(workloads, 0.2, threads=options.threads, backends="eager", budget=45, target_env=slowed_by(20))


def micro(options):
    for percent in options.slower:
        workloads = named("planted.py", MICRO) if percent else "micro"
        slower = {"PERFKIT_REPEATS": 20 + percent // 5} if percent else {}
        for _ in range(options.reports or 1):
            trial(workloads, percent / 100, threads=options.threads, compiles=0, target_env=slower)


def compile(options):
    workloads = named("planted.py", [f"compiling_{name}" for name in MICRO])
    for _ in range(options.reports or 3):
        trial(workloads, 0.4, "compile_latency", threads=options.threads, target_env={"PERFKIT_COMPILE_EXTRA": 0.4})


def interleaving(options):
    workloads = named("planted.py", ["compute_bound", "memory_bound", "cache_bound", "waiting"])
    with mock.patch.object(rounds, "FIRST_ROUNDS", 16):
        result = ab(
            workloads, threads=options.threads, backends="eager", processes=3, target_env={"PERFKIT_REPEATS": 22}
        )
    place = ["model", "metric", "process", "round"]
    old, new = (run.samples.set_index(place)["value"] for run in (result.baseline, result.target))
    changes = (100 * (new / old - 1)).loc[pd.IndexSlice[:, ["latency", INTERLEAVED]]]
    print(changes.groupby(["model", "metric"]).agg(["median", "std", "count"]).round(1))
    print(result.rows.query("metric == 'latency'")[["model", "change", "low", "high", "verdict"]])


def repeat(options):
    old, new = options.builds
    sides = {"baseline_python": old, "target_python": new}
    for _ in range(options.reports or 20):
        result = ab(
            named("release_changes.py", ["attention_5d_bf16"]), backends="eager", threads=options.threads, **sides
        )
        (row,) = rows_with_pairs(result, "latency")
        pairs = " ".join(f"{change:+.1%}" for change in row.changes)
        print(
            f"{row.verdict} {' '.join(row.flags)} {row.change:+.1%} ({row.low:+.1%} to {row.high:+.1%}): {pairs}",
            flush=True,
        )


def main():
    parts = {part.__name__: part for part in (models, rule, eager, micro, compile, interleaving, repeat)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("builds", nargs="*")
    parser.add_argument("--threads", default="single")
    parser.add_argument("--slower", type=int, nargs="+", default=[0, 5, 10, 20], help="percent")
    parser.add_argument("--models", nargs="+", default=MODELS.split())
    parser.add_argument("--threshold")
    parser.add_argument("--backends")
    parser.add_argument("--budget", type=float, default=120)
    parser.add_argument("--reports", type=int)
    options = parser.parse_args()
    parts[options.part](options)


if __name__ == "__main__":
    main()
