"""Whether `perfkit shrink` returns the guilty operator of six real changes, each hidden in a model.

    python tests/evaluation/shrinks.py [WORKLOAD...] [--envs DIR] [--store DIR]

It installs the builds that it lacks, as real_causes.py does. Each script is then run once more on both builds.
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

from real_causes import interpreter

import perfkit
from perfkit.measuring import interpreters

EAGER = {"backends": "eager", "threads": "single"}
# A workload -> the faster build, the slower one, the guilty operators, and the settings
CHANGES = {
    "half_dot": ("2.12.1", "2.7.1", {"aten::dot"}, EAGER),
    "sinh": ("2.13.0", "2.14.1", {"aten::sinh"}, EAGER),
    "columns": ("2.13.0", "2.14.1", {"aten::index"}, EAGER),
    "two_causes": ("2.13.0", "2.14.1", {"aten::cosh", "aten::sinh"}, EAGER),
    "tanh_gelu": (
        "2.13.0",
        "2.13.0",
        {"aten::gelu"},
        {"backends": "inductor", "threads": "single", "baseline_options": {"cpp.use_decompose_tanh": True}},
    ),
    "heads_last_softmax": ("2.7.1", "2.12.1", {"aten::_softmax"}, {"backends": "inductor", "threads": "multiple"}),
}


def seconds_by(reproducer, pythons):
    """On each build, by the reproducer's own command in a fresh shell."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, reproducer.file).write_text(reproducer.source)
        for command, python in zip(reproducer.commands, pythons, strict=True):
            env = {"PATH": f"{Path(python).parent}:/usr/bin:/bin", "TORCHINDUCTOR_CACHE_DIR": f"{folder}/kernels"}
            env |= interpreters.find(str(python), None).env  # a conda environment is activated
            yield float(subprocess.check_output(command, shell=True, cwd=folder, env=env, text=True).split()[-1])


def shrink(name, envs, store):
    faster, slower, guilty, settings = CHANGES[name]
    pythons = interpreter(faster, envs), interpreter(slower, envs)
    workload = f"{Path(__file__).with_name('hidden_changes.py')}:{name}"
    started = time.monotonic()
    result = perfkit.shrink(workload, baseline_python=pythons[0], target_python=pythons[1], store=store, **settings)
    found = {operator for one in result.reproducers for operator in one.operators}
    print(
        f"{name}: {'right' if guilty <= found else 'MISSED'}, in {time.monotonic() - started:.0f} s. {result.headline()}"
    )
    for one in result.reproducers:
        old, new = seconds_by(one, pythons)
        print(f"  {one.title}: {one.new / one.old:.2f} times as reported, {new / old:.2f} in a fresh shell", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workloads", nargs="*", default=list(CHANGES))
    parser.add_argument("--envs", type=Path, default=Path.home() / ".cache" / "perfkit-evaluation")
    parser.add_argument("--store", help="keep the runs there, for `perfkit report`")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.workloads:
            shrink(name, arguments.envs.absolute(), arguments.store or scratch)


if __name__ == "__main__":
    main()
