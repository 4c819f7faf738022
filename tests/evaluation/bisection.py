"""How often `perfkit bisect` names the planted commit of 64, beside TorchBench's rule on the same repositories.

    python tests/evaluation/bisection.py [planted] [clean] [hard] [drift] [simulated] [--searches N] [--python P]

TorchBench's rule measures each commit once, and follows every half whose ends differ by 7%.
`simulated` measures nothing: it runs the search on random pairs, for error rates and the number of pairs it takes.
"""

import argparse
import functools
import itertools
import math
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter, deque
from pathlib import Path
from types import SimpleNamespace

import numpy as np

import perfkit
from perfkit.bisection.builds import Line
from perfkit.bisection.search import Search
from perfkit.comparison.paired_stats import Pair, estimate_together
from perfkit.comparison.stats import ALPHA, MOST_PAIRS
from perfkit.comparison.thresholds import PAIRED
from perfkit.details import Point

if __package__:
    from . import library
else:
    import library

LINE = Line("commits", [Point(str(place), place=place) for place in range(64)], build=None)
# What is planted in a simulated search: the factor of a drift over all commits, and those of single commits.
PLANTED = {
    "drift of 10%": (1.1, []),
    "drift of 5%": (1.05, []),
    "drift of 20%": (1.2, []),
    "10%": (1, [1.1]),
    "4%": (1, [1.04]),
    "5% and 5%": (1, [1.05, 1.05]),
    "3.5% and 3.5%": (1, [1.035, 1.035]),
    "20% and 4%": (1, [1.2, 1.04]),
    "4%, 4% and 4%": (1, [1.04, 1.04, 1.04]),
    "5% in a drift of 5%": (1.05, [1.05]),
}

# Each line names a checkout, which is measured for half a second in a process of its own.
ONCE = """
import os, sys, time, torch
for folder in sys.stdin:
    if os.fork():
        os.wait()
        continue
    try:
        sys.path.insert(0, folder.strip())
        import bench
        torch.set_num_threads(1)
        torch.set_grad_enabled(False)
        model, inputs = bench.first()
        for _ in range(3):
            model(*inputs)
        start, calls = time.perf_counter(), 0
        while calls < 20 or time.perf_counter() - start < 0.5:
            model(*inputs)
            calls += 1
        print((time.perf_counter() - start) / calls, flush=True)
    except SyntaxError:
        print("does not build", flush=True)
    os._exit(0)
"""


def upstream(repository, hashes, timer):
    """The commits that it blames. It has no way to skip one, so a commit that does not build ends it."""

    @functools.cache
    def seconds(place):
        with tempfile.TemporaryDirectory() as folder:
            library.git(folder, "clone", "--quiet", "--shared", str(repository), ".")
            library.git(folder, "checkout", "--quiet", hashes[place])
            print(folder, file=timer.stdin, flush=True)
            return float(timer.stdout.readline())

    queue, blamed = deque([(0, len(hashes) - 1)]), set()
    while queue:
        left, right = queue.popleft()
        if abs(seconds(left) - seconds(right)) / min(seconds(left), seconds(right)) >= 0.07:
            middle = (left + right) // 2
            queue += [(left, middle), (middle, right)] if right > left + 1 else []
            blamed |= {right} if right == left + 1 else set()
    return blamed


def ours(repository, hashes, python, threshold):
    result = perfkit.bisect(
        f"{repository}/bench.py:first", repo=repository, good=hashes[0], bad=hashes[-1], build=library.BUILD,
        backends="eager", threads="single", python=python, store=repository.parent / "store", quiet=True,
        threshold=threshold,
    )  # fmt: skip
    return result.target.details.stored["search"]["answers"]


def trial(python, threshold=None, **planted):
    with tempfile.TemporaryDirectory() as folder:
        os.environ["PERFKIT_CACHE"] = f"{folder}/cache"
        repository = Path(folder, "library")
        hashes, started = library.make(repository, **planted), time.monotonic()
        answers = ours(repository, hashes, python, threshold)
        seconds = time.monotonic() - started
        with subprocess.Popen([python, "-c", ONCE], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as timer:
            try:
                theirs = sorted(upstream(repository, hashes, timer))
            except ValueError:
                theirs = None
    told = [f"{a['kind']} {a['left']['place']}..{a['right']['place']} ({a['share']:.0%})" for a in answers]
    print(
        f"{str(planted)[:80]}: perfkit {told} in {seconds:.0f} s; 7% rule {'failed' if theirs is None else theirs}",
        flush=True,
    )
    return {a["right"]["place"] for a in answers if a["kind"] in ("culprit", "range")}, set(theirs or ())


@functools.cache
def radius(pairs, log_spread):
    """Of the interval that a paired run gives for so many pairs with this standard deviation."""
    scale = math.exp(log_spread) / statistics.stdev(range(pairs))
    (estimate,) = estimate_together([[Pair(scale * number) for number in range(pairs)]])
    return estimate.interval(ALPHA).high - estimate.effect


class SimulatedMachine:
    """A pair's log ratio is that of the commits between its sides, plus normal noise. Every pair is a look."""

    def __init__(self, factors, noise, rng):
        self.factors, self.noise, self.rng, self.pairs = factors, noise, rng, 0

    def measure(self, left, right, stage, tests, is_settled):
        truth = math.log(math.prod(self.factors[left + 1 : right + 1]))
        effects = [self.rng.gauss(truth, self.noise) for _ in range(2)]
        while len(effects) < MOST_PAIRS:
            effects.append(self.rng.gauss(truth, self.noise))
            harm = statistics.fmean(effects)
            reach = radius(len(effects), round(math.log(np.std(effects, ddof=1)), 1))
            row = SimpleNamespace(
                harm=harm, least_harm=harm - reach, most_harm=harm + reach, limit=math.log1p(PAIRED), unit="s",
                old=1, new=math.exp(harm), change=math.expm1(harm), low=math.nan, high=math.nan, verdict="",
                old_status="ok", new_status="ok", old_failed=False, new_failed=False, is_comparable=True,
            )  # fmt: skip
            if is_settled("test", row):
                break
        self.pairs += len(effects)
        return {"test": row}

    def search(self):
        ends = self.measure(0, 63, "ends", [], lambda _, row: row.least_harm > 0 and row.harm > row.limit)
        return Search(LINE, ends, self.measure, lambda place: True).run()


def simulate(planted, noise, searches):
    """How many searches are right, blame an innocent commit, or put a culprit that they missed down to drift."""
    drift, sizes = PLANTED[planted]
    tally, pairs = Counter(), []
    for seed in range(searches):
        rng = random.Random(seed)
        culprits = dict(zip(rng.sample(range(1, 64), len(sizes)), sizes, strict=True))
        machine = SimulatedMachine([drift ** (1 / 63) * culprits.get(place, 1) for place in range(64)], noise, rng)
        answers = machine.search()
        blamed = {answer.right.place for answer in answers if answer.kind == "culprit"}
        drifts = [range(answer.left.place + 1, answer.right.place + 1) for answer in answers if answer.kind == "drift"]
        tally["right"] += blamed == set(culprits) if culprits else [answer.kind for answer in answers] == ["drift"]
        tally["wrong"] += not blamed <= set(culprits)
        tally["called drift"] += any(missed in stretch for missed in set(culprits) - blamed for stretch in drifts)
        pairs.append(machine.pairs)
    return {**tally, "median pairs": round(np.median(pairs)), "95% of searches": round(np.quantile(pairs, 0.95))}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["planted", "clean", "hard", "drift"])
    parser.add_argument("--searches", type=int, default=10)
    parser.add_argument("--python", default=sys.executable, help="the interpreter to measure in")
    arguments = parser.parse_args()
    rng = random.Random(0)
    for part in (part for part in arguments.parts if part in ("planted", "clean")):
        tallies = {"perfkit": Counter(), "7% rule": Counter()}
        for _ in range(arguments.searches):
            truth = {rng.randrange(1, 64)} if part == "planted" else set()
            for tally, blamed in zip(
                tallies.values(), trial(arguments.python, first=dict.fromkeys(truth, 2)), strict=True
            ):
                tally.update(right=blamed == truth, wrong=bool(blamed - truth))
        for name, tally in tallies.items():
            print(
                f"{part}, {name}: right in {tally['right']}, a wrong commit in {tally['wrong']}, of {arguments.searches}"
            )
    if "simulated" in arguments.parts:
        for planted, noise in itertools.product(PLANTED, (0.01, 0.02, 0.03)):
            print(f"{planted}, noise {noise:.0%}, of 200: {simulate(planted, noise, 200)}", flush=True)
    if "hard" in arguments.parts:
        trial(arguments.python, first={13: 2, 47: 2})
        trial(arguments.python, first={40: 2}, unbuildable=[31])
        trial(arguments.python, first={21: 2}, unbuildable=[21])
        trial(arguments.python, "50%", commits=8, first=dict.fromkeys(range(1, 8), 4))
    if "drift" in arguments.parts:
        trial(arguments.python, passes=630, first=dict.fromkeys(range(1, 64), 1))


if __name__ == "__main__":
    main()
