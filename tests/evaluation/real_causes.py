"""Whether `perfkit explain` names the mechanism of six real changes between PyTorch builds.

    python tests/evaluation/real_causes.py [WORKLOAD...] [--envs DIR] [--store DIR]

It installs the builds that it lacks into --envs: conda-forge's with micromamba, and the others with pip.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import perfkit

FROM_CONDA = ("2.7.1", "2.12.1")


class Change(NamedTuple):
    faster: str
    slower: str
    mechanism: str  # what the conclusion must say, as a regular expression
    settings: dict
    workaround: str = ""  # the option that --try-options must find


CHANGES = {
    "float_attribute_guards": Change(
        "2.7.1", "2.12.1", r"96 calls of torch\.as_tensor", {}, workaround="dynamo.specialize_float"
    ),
    "many_small_graphs": Change("2.7.1", "2.12.1", r"wrappers.*torch/_dynamo/eval_frame\.py", {}),
    "heads_last_softmax": Change(
        "2.7.1", "2.12.1", "omp parallel moved inside 2 serial loops", {"threads": "multiple"}
    ),
    "custom_op_calls": Change(
        "2.16.0", "2.13.0", "in Python, in the dispatch of custom operators", {"backends": "eager"}
    ),
    "half_dot": Change("2.12.1", "2.7.1", "aten::dot on float16", {"backends": "eager"}),
    "tanh_gelu": Change(
        "2.16.0",
        "2.16.0",
        "vector tanh in place of exp",
        {"baseline_options": {"cpp.use_decompose_tanh": True}},
        workaround="cpp.use_decompose_tanh",
    ),
}


def has_torch(python, version):
    check = f"import torch; assert torch.__version__.partition('+')[0] == {version!r}"
    return Path(python).exists() and subprocess.run([python, "-c", check], capture_output=True).returncode == 0


def interpreter(version, envs):
    folder = envs / f"torch-{version}"
    python = folder / "bin" / "python"
    for installed in (python, sys.executable):
        if has_torch(installed, version):
            return installed
    if version in FROM_CONDA:
        packages = ["python=3.11", f"pytorch-cpu={version}", "cxx-compiler"]
        subprocess.run(["micromamba", "create", "-q", "-y", "-p", folder, "-c", "conda-forge", *packages], check=True)
    else:
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", f"torch=={version}", "numpy"], check=True)
    return python


def explain(name, envs, store):
    change = CHANGES[name]
    pythons = interpreter(change.faster, envs), interpreter(change.slower, envs)
    started = time.monotonic()
    diagnosis = perfkit.explain(
        f"{Path(__file__).with_name('release_changes.py')}:{name}",
        baseline_python=pythons[0],
        target_python=pythons[1],
        try_options=bool(change.workaround),
        **{"threads": "single", "compiles": 0, "store": store, "quiet": True} | change.settings,
    ).diagnosis
    found = diagnosis.conclusion
    outcome = "right" if re.search(change.mechanism, found.text) else "NO CAUSE" if found.kind == "none" else "WRONG"
    print(f"{name}: {outcome}, in {time.monotonic() - started:.0f} s. {found.text}", flush=True)
    if search := diagnosis.option_search:
        is_found = search.workaround and list(search.workaround.options) == [change.workaround]
        print(f"    workaround: {'right' if is_found else 'MISSED'}. {search.text()}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workloads", nargs="*", default=list(CHANGES))
    parser.add_argument("--envs", type=Path, default=Path.home() / ".cache" / "perfkit-evaluation")
    parser.add_argument("--store", help="keep the runs there, for `perfkit report`")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.workloads:
            explain(name, arguments.envs.absolute(), arguments.store or scratch)


if __name__ == "__main__":
    main()
