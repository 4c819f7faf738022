"""A paired run of a large suite, simulated: perfkit's own schedule and verdicts, on synthetic samples.

usage: suites.py [--cases 500] [--planted-reports 10] [--identical-reports 60] [--between 0.008] [--rounds 0.01]

Each case has one latency. Its noise between pairs and between rounds varies about the given figures, and one case in
twenty is five times noisier in both. In a planted report ten cases, chosen at random, are 10% slower.
"""

import argparse
import itertools
import math
import multiprocessing
from collections import Counter
from functools import partial

import numpy as np

from perfkit.case import Case
from perfkit.comparison.changes import unsettled
from perfkit.comparison.comparing import compare_runs
from perfkit.comparison.stats import MOST_PAIRS
from perfkit.details import Recipe
from perfkit.measuring import schedule
from perfkit.measuring.journal import TrialRecord
from perfkit.measuring.plan import BUDGET, Plan, Side
from perfkit.records import Run, table

ROUNDS, SECONDS = 4, 8.0  # of one pair
NOISY_SHARE, NOISY_FACTOR = 0.05, 5
VARIETY = 0.3  # the standard deviation of the logarithm of the ordinary cases' noise


def simulate(seed, cases, slower, between, rounds):
    """Counts for one report."""
    rng = np.random.default_rng(seed)
    noisy = rng.random(cases) < NOISY_SHARE
    scale = np.where(noisy, NOISY_FACTOR, np.exp(rng.normal(0, VARIETY, cases)))
    truth = np.zeros(cases)
    truth[rng.choice(cases, slower, replace=False)] = 0.10
    recipes = tuple(Recipe(Case(model=f"m{index}"), {"eager": "eager"}) for index in range(cases))
    plan = Plan(recipes, (Side(), Side()), MOST_PAIRS, 0, budget=BUDGET)
    samples, records, rows = [], [], None
    for process in itertools.count():
        open_rows = None
        if process >= schedule.MIN_PAIRS:
            rows = compare(table(samples))
            open_rows = unsettled(rows)
        trials = schedule.trials_of_pass(plan, records, open_rows)
        if not trials:
            break
        for index in (trial.recipe for trial in trials):
            effects = math.log1p(truth[index]) + scale[index] * (rng.normal(0, between) + rng.normal(0, rounds, ROUNDS))
            trial = {"model": f"m{index}", "backend": "eager", "metric": "latency", "process": process}
            samples += [trial | {"round": number, "value": value} for number, value in enumerate(np.exp(effects))]
            records.append(TrialRecord(index, process, SECONDS, [[], []]))
    counts = Counter(reports=1, cases=cases, pairs=len(records), planted=slower)
    for row, true in zip(rows.itertuples(), truth, strict=True):
        cleared = row.verdict == "unchanged" or row.not_slower
        counts["intervals that hold the truth"] += bool(row.low <= true <= row.high)
        if true:
            counts["planted found"] += row.verdict == "regression"
            counts["planted cleared"] += cleared
        else:
            counts["false alarms"] += row.verdict in ("regression", "improvement")
            counts["identical cleared"] += cleared
    counts["reports with a false alarm"] = int(counts["false alarms"] > 0)
    return counts


def compare(samples):
    """The target's samples against a baseline that always takes one second."""
    baseline = Run(samples.assign(value=1.0), origin="paired")
    return compare_runs(baseline, Run(samples, origin="paired", baseline=baseline)).frame


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cases", type=int, default=500)
    parser.add_argument("--planted-reports", type=int, default=10)
    parser.add_argument("--identical-reports", type=int, default=60)
    parser.add_argument("--between", type=float, default=0.008)
    parser.add_argument("--rounds", type=float, default=0.01)
    parser.add_argument("--first-seed", type=int, default=1000)
    options = parser.parse_args()
    with multiprocessing.Pool() as pool:
        for slower, reports in ((10, options.planted_reports), (0, options.identical_reports)):
            one = partial(simulate, cases=options.cases, slower=slower, between=options.between, rounds=options.rounds)
            total = sum(pool.map(one, range(options.first_seed, options.first_seed + reports), 1), Counter())
            print(f"{slower} slower, {total['pairs'] / max(total['cases'], 1):.2f} pairs a case: {dict(total)}")


if __name__ == "__main__":
    main()
