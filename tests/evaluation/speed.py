"""How long the commands take on synthetic dynamo CSVs, as ratios to their floors in the same run.

    python tests/evaluation/speed.py [TURNS] [compare]

The commands take turns, and each ratio is of medians. With `compare`, the reports are left out.
"""

import compileall
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import nbformat
import numpy as np

import perfkit

BIN = Path(sys.executable).parent
FLOOR = [
    "import pandas as pd, seaborn as sns\nframe = pd.DataFrame({'x': range(10), 'y': range(10)})\nframe",
    "sns.barplot(frame, x='x', y='y')",
]


def write_run(folder, models, seed):
    """Intel's layout. Between two seeds, one model in twenty regresses."""
    rng, levels = np.random.default_rng(seed), np.random.default_rng(0).uniform(5, 500, models)
    for threads in ("multi_threads", "single_thread"):
        path = (
            folder / f"{threads}_cf_logs_20260101_000000" / "inductor_torchbench_float32_inference_cpu_performance.csv"
        )
        path.parent.mkdir(parents=True)
        latency = levels * rng.normal(1, 0.02, models) * np.where(rng.random(models) < 0.05 * seed, 1.3, 1)
        lines = (
            f"cpu,model_{n},8,{1.4 * levels[n] / ms:.4f},{ms:.3f},{rng.normal(30, 1):.2f},0.98\n"
            for n, ms in enumerate(latency)
        )
        path.write_text(
            "dev,name,batch_size,speedup,abs_latency,compilation_latency,compression_ratio\n" + "".join(lines)
        )


def main():
    compileall.compile_dir(Path(perfkit.__file__).parent, quiet=1)  # as an installed package is
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for models in (250, 2500):
            for seed, side in enumerate(("old", "new")):
                write_run(folder / f"{side}{models}", models, seed)
        for side, slower in (("old", 1), ("new", 1.3)):
            lines = (f"model_{n},{(10 + n) * (slower if n == 3 else 1)}\n" for n in range(10))
            (folder / f"{side}.csv").write_text("model,latency_ms\n" + "".join(lines))
        nbformat.write(
            nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, FLOOR))), folder / "floor.ipynb"
        )
        commands = {
            "floor": [
                [BIN / "papermill", "floor.ipynb", "out.ipynb", "-k", "python3", "-l", "python"],
                [BIN / "jupyter-nbconvert", "--to", "html", "out.ipynb"],
            ],
            "report": [[BIN / "perfkit", "report", "old250", "new250", "--out", "small"]],
            "report, ten times the rows": [[BIN / "perfkit", "report", "old2500", "new2500", "--out", "large"]],
            "import pandas": [[sys.executable, "-c", "import pandas"]],
            "compare, two small CSVs": [[BIN / "perfkit", "compare", "old.csv", "new.csv"]],
            "compare, 500 cases": [[BIN / "perfkit", "compare", "old250", "new250"]],
            "--help": [[BIN / "perfkit", "--help"]],
        }
        if "compare" in sys.argv:
            commands = {name: lines for name, lines in commands.items() if not name.startswith(("report", "floor"))}
        times = {name: [] for name in commands}
        for _ in range(1 + int(sys.argv[1] if sys.argv[1:] else 5)):  # the first turn fills the caches
            for name, lines in commands.items():
                started = time.perf_counter()
                for line in lines:
                    subprocess.run(line, cwd=folder, capture_output=True, check=True)
                times[name].append(time.perf_counter() - started)
        medians = {name: statistics.median(own[1:]) for name, own in times.items()}
        for name, value in medians.items():
            floor = "floor" if name.startswith(("report", "floor")) else "import pandas"
            print(f"{name}: {value:.2f} s" + f", {value / medians[floor]:.2f}x {floor}" * (name != floor))
        for page in sorted(folder.glob("*/report.html")):
            print(f"{page.parent.name} page: {page.stat().st_size / 1e6:.2f} MB")


if __name__ == "__main__":
    main()
