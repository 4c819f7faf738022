"""How long `perfkit history` takes on 1,000 synthetic nights of 50 models, from a store and from one file.

    python tests/evaluation/long_history.py [OTHER_CHECKOUT]

With another checkout, the two take turns, and each ratio is of medians.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import synthetic

import perfkit

NIGHTS, MODELS, TURNS = 1000, 50, 3
SERIES = [("eager", "latency"), ("inductor", "latency"), ("inductor", "compile_latency")]


def write_nights(path):
    names = [(f"model_{model}", *series) for model in range(MODELS) for series in SERIES]
    series = pd.DataFrame(names, columns=["name", "backend", "metric"])
    dates = pd.DataFrame({"date": map(synthetic.day, range(NIGHTS))})
    values = np.exp(synthetic.year(len(names), NIGHTS)).ravel()
    series.merge(dates, "cross").assign(value=values, unit="s").to_csv(path, index=False)


def main():
    checkouts = [Path(perfkit.__file__).parent.parent, *sys.argv[1:]]
    with tempfile.TemporaryDirectory() as folder:
        write_nights(Path(folder, "nights.csv"))
        perfkit.import_runs(Path(folder, "nights.csv"), store=Path(folder, "store"))
        for source, arguments in (("a store", ["--store", "store"]), ("one file", ["nights.csv"])):
            times = {checkout: [] for checkout in checkouts}
            for checkout in checkouts * TURNS:
                env = os.environ | {"PYTHONPATH": os.pathsep.join([str(checkout), os.environ.get("PYTHONPATH", "")])}
                command = [sys.executable, "-m", "perfkit", "history", *arguments]
                started = time.perf_counter()
                subprocess.run(command, cwd=folder, env=env, capture_output=True, check=True)
                times[checkout].append(time.perf_counter() - started)
            own, *others = map(statistics.median, times.values())
            print(
                f"from {source}: {own:.1f} s", *(f"{own / other:.2f} of the other's {other:.1f} s" for other in others)
            )


if __name__ == "__main__":
    main()
