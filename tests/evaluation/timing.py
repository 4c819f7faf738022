"""Check the two clocks: latency against torch.utils.benchmark, and compile latency against a case's place in the run.

python tests/evaluation/timing.py [latency] [order]
"""

import statistics
import subprocess
import sys
import tempfile

import perfkit
from perfkit.measuring import cores

SIZES = {"ten_microseconds": 2_000, "hundred_microseconds": 30_000, "millisecond": 300_000}
WORKLOADS = "import torch\n" + "".join(
    f"def {name}():\n    return torch.nn.Tanh(), (torch.randn({size}),)\n" for name, size in SIZES.items()
)
REFERENCE = """
import os, sys
from torch.utils.benchmark import Timer
os.sched_setaffinity(0, [{core}])
torch.set_grad_enabled(False)
model, inputs = globals()[sys.argv[1]]()
print(Timer("model(*inputs)", globals=globals(), num_threads=1).blocked_autorange(min_run_time=0.5).median)
"""
REPEATS = 3


def latency(folder):
    """The two tools take turns, each in fresh processes, so that the spread between turns shows the noise."""
    path = f"{folder}/kernels.py"
    with open(path, "w") as file:  # noqa: PTH123
        file.write(WORKLOADS)
    reference = WORKLOADS + REFERENCE.format(core=cores.physical()[-1])
    ours, theirs = {name: [] for name in SIZES}, {name: [] for name in SIZES}
    for _ in range(REPEATS):
        names = [f"{path}:{name}" for name in SIZES]
        run = perfkit.run(names, backends="eager", threads="single", processes=1, store=folder, quiet=True)
        for row in run.summary().query("metric == 'latency'").itertuples():
            ours[row.model].append(row.value)
            theirs[row.model].append(float(subprocess.check_output([sys.executable, "-c", reference, row.model])))
    for name in SIZES:
        spans = [f"{1e6 * min(times):.1f} to {1e6 * max(times):.1f} µs" for times in (ours[name], theirs[name])]
        ratio = statistics.median(ours[name]) / statistics.median(theirs[name])
        print(f"{name}: perfkit {spans[0]}, torch.utils.benchmark {spans[1]}, ratio of medians {ratio:.3f}")


def order(folder):
    """Three models, each in each place, where its figure is the median of three cold compilations."""
    names = ["pointwise", "mlp", "conv"]
    seconds = {name: {} for name in names}
    for turn in range(len(names)):
        rotated = names[turn:] + names[:turn]
        run = perfkit.run([f"micro/{n}" for n in rotated], threads="single", compiles=3, store=folder, quiet=True)
        for row in run.summary().query("metric == 'compile_latency'").itertuples():
            seconds[row.model][rotated.index(row.model) + 1] = row.value
    for name, by_place in seconds.items():
        print(f"{name}: " + ", ".join(f"place {place} {value:.2f} s" for place, value in sorted(by_place.items())))


if __name__ == "__main__":
    for part in sys.argv[1:] or ["latency", "order"]:
        with tempfile.TemporaryDirectory() as scratch:
            {"latency": latency, "order": order}[part](scratch)
