"""How often `perfkit bisect` names the planted commit of 64, beside TorchBench's rule on the same repositories.

    python tests/evaluation/bisection.py [planted] [clean] [hard] [drift] [--searches N] [--python P]

TorchBench's rule measures each commit once, and follows every half whose ends differ by 7%.
"""

import argparse
import functools
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter, deque
from pathlib import Path

import library

import perfkit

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
    if "hard" in arguments.parts:
        trial(arguments.python, first={13: 2, 47: 2})
        trial(arguments.python, first={40: 2}, unbuildable=[31])
        trial(arguments.python, first={21: 2}, unbuildable=[21])
        trial(arguments.python, "50%", commits=8, first=dict.fromkeys(range(1, 8), 4))
    if "drift" in arguments.parts:
        trial(arguments.python, passes=630, first=dict.fromkeys(range(1, 64), 1))


if __name__ == "__main__":
    main()
