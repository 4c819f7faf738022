"""How often `ab` answers rightly on a millisecond function, beside %timeit and torch.utils.benchmark.

The planted slowdown is real work: the target takes 11 turns of a loop where the baseline takes 10. Odd tries are made
from a shell and even ones from a %%perfkit cell. The other two tools then time one side after the other, for as long in
all as perfkit's median try. They give no verdict, so a ratio above a threshold counts as `worse`.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time

from IPython.core.interactiveshell import InteractiveShell

SETUP = """
x, weight = torch.randn(64, 192), torch.randn(192, 192) / 14
def f(turns):
    y = x
    for _ in range(turns):
        y = torch.tanh(x @ weight)
    return y
"""
BASELINE = "f(10)"
TARGETS = {"worse": "f(11)", "not_worse": "f(10)"}  # the right answer -> the target
THRESHOLDS = (0.03, 0.05)  # perfkit's, and half way to the slowdown


def from_a_shell(shell, target):
    command = [sys.executable, "-m", "perfkit", "ab", "--setup", SETUP, "--baseline-stmt", BASELINE]
    command += ["--target-stmt", target, "--backends", "eager", "--format", "json"]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["answer"]


def from_a_cell(shell, target):
    return shell.run_cell_magic(
        "perfkit", f"--baseline-stmt '{BASELINE}' --backends eager --quiet", SETUP + target
    ).answer


def with_timeit(shell, statement, seconds):
    loops = round(seconds / 7 / shell.run_line_magic("timeit", f"-o -q -r 1 -n 20 {statement}").average)
    return shell.run_line_magic("timeit", f"-o -q -r 7 -n {loops} {statement}").average


def with_torch_benchmark(shell, statement, seconds):
    from torch.utils.benchmark import Timer

    return Timer(statement, globals=shell.user_ns).blocked_autorange(min_run_time=seconds).median


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tries", type=int, default=20)
    tries = parser.parse_args().tries
    shell = InteractiveShell.instance()
    shell.run_line_magic("load_ext", "perfkit")
    answers, seconds = ({right: [] for right in TARGETS} for _ in range(2))
    for number in range(tries):
        for right, target in TARGETS.items():
            started = time.monotonic()
            answers[right].append((from_a_shell, from_a_cell)[number % 2](shell, target))
            seconds[right].append(time.monotonic() - started)
            print(f"try {number + 1}, {target}: {answers[right][-1]}, {seconds[right][-1]:.1f} s", flush=True)
    for right in TARGETS:
        times = f"median {statistics.median(seconds[right]):.1f} s, longest {max(seconds[right]):.1f} s"
        print(f"perfkit, {right}: {answers[right].count(right)} of {tries}; {times}", flush=True)

    shell.ex(f"import torch\ntorch.set_num_threads(1)\n{SETUP}")
    print(f"One call takes {1e3 * with_timeit(shell, BASELINE, 1):.2f} ms.")
    for tool in (with_timeit, with_torch_benchmark):
        for right, target in TARGETS.items():
            half = statistics.median(seconds[right]) / 2
            changes = []
            for _ in range(tries):
                old = tool(shell, BASELINE, half)
                changes.append(tool(shell, target, half) / old - 1)
            scores = [
                f"{sum((change > limit) == (right == 'worse') for change in changes)} at {limit:.0%}"
                for limit in THRESHOLDS
            ]
            spread = f"{min(changes):+.1%} to {max(changes):+.1%}"
            print(f"{tool.__name__}, {right}: {', '.join(scores)}, of {tries}; changes of {spread}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["PERFKIT_STORE"] = folder
        main()
