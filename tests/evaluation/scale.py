"""A year of synthetic nightlies: memory, speed against asv's detect_steps, and what a comparison reads.

pip install asv; python tests/evaluation/scale.py
"""

import gc
import subprocess
import sys
import tempfile
import timeit
from dataclasses import replace

import numpy as np
import synthetic
from asv.step_detect import detect_steps

import perfkit
from perfkit.records import Run, table
from perfkit.store import Store

SERIES, RUNS, ASV_SERIES, TURNS = 5000, 365, 100, 7
CHILD = """
import resource, sys, time, perfkit
opened = []
sys.addaudithook(lambda event, arguments: opened.append(str(arguments[0])) if event == "open" else None)
started = time.perf_counter()
print({call}, end="; ")
tables = sum(name.endswith("samples.parquet") for name in opened)
peak = int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1e6
print(f"{{time.perf_counter() - started:.1f}} s, peak {{peak:.2f}} GB, samples read of {{tables}} runs")
"""


def seconds(*calls):
    """The median time of each call, over turns in which they alternate."""
    times = [[timeit.timeit(call, gc.enable, number=1) for call in calls] for _ in range(TURNS)]
    return np.median(times, axis=0)


def main():
    logs = synthetic.year(SERIES, RUNS)
    whole, tenths = synthetic.as_frame(logs), [synthetic.as_frame(part) for part in np.split(logs, 10)]
    # All three take seconds, so that none fits into one of the machine's fast spells.
    large, small, asv = seconds(
        lambda: perfkit.find_steps(whole),
        lambda: [perfkit.find_steps(tenth) for tenth in tenths],
        lambda: [detect_steps(list(np.exp(row))) for row in logs[:ASV_SERIES]],
    ) / (1, len(tenths), ASV_SERIES)
    print(
        f"find_steps {1e3 * large / SERIES:.2f} ms a series, asv {1e3 * asv:.1f} ms: {asv * SERIES / large:.0f}x faster"
    )
    print(f"ten times the series: {large / small:.1f} times the time ({small:.2f} s, {large:.2f} s)")
    case = {"suite": "synthetic", "metric": "latency"}
    rows = table(case | {"model": f"m{n // 2}", "backend": ("eager", "inductor")[n % 2]} for n in range(SERIES))
    with tempfile.TemporaryDirectory() as folder:
        store, run = Store(folder), Run(rows, kind="inductor")
        for night in range(RUNS):
            samples = rows.assign(value=np.exp(logs[:, night]))
            store.save(replace(run, samples=samples, name=f"night-{night}", date=synthetic.day(night)))
        for call in (
            f"(lambda h: f'history: {{len(h.changes)}} changes, {{len(h.trends())}} trend rows')(perfkit.history(store={folder!r}))",
            f"'compare: evidence ' + perfkit.compare('latest', store={folder!r}).rows.evidence[0]",
        ):
            subprocess.run([sys.executable, "-c", CHILD.format(call=call)], check=True)


if __name__ == "__main__":
    main()
