"""What a sweep of the `ops` suite finds between two builds, and what it costs. Run it on an otherwise idle machine.

    sweeps.py OLD NEW [--tries 1] [--store DIR]     two interpreters; give one twice to count false alarms

The bare timing is the least of eight calls of each case, in one process for each build, with nothing paired. Each
regression's script is then run twice on each build, in fresh interpreters, and the quicker time counts.
"""

import argparse
import json
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import perfkit
from perfkit.measuring.matrix import expand

BARE = """
import json, sys, time, torch
torch.set_num_threads(1)
for setup, statement in json.load(sys.stdin):
    names = {"torch": torch}
    exec(setup, names)
    code, times = compile(statement, "", "exec"), []
    for _ in range(8):
        start = time.thread_time()
        exec(code, names)
        times.append(time.thread_time() - start)
    print(min(times))
"""


def bare_seconds(builds):
    cases = json.dumps([(recipe.setup, recipe.stmt) for recipe in expand(["ops"], {}, None)])
    started = time.monotonic()
    for python in builds:
        subprocess.run([python, "-c", BARE], input=cases, text=True, check=True, stdout=subprocess.DEVNULL)
    return time.monotonic() - started


def script_ratio(source, builds):
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "repro.py")
        script.write_text(source)
        times = [float(subprocess.check_output([python, script], text=True).split()[-1]) for python in builds * 2]
    return min(times[1::2]) / min(times[::2])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("builds", nargs=2)
    parser.add_argument("--tries", type=int, default=1)
    parser.add_argument("--store")
    options = parser.parse_args()
    old, new = options.builds
    bare = bare_seconds(options.builds)
    for _ in range(options.tries):
        with tempfile.TemporaryDirectory() as folder:
            started = time.monotonic()
            result = perfkit.ab(
                "ops", baseline_python=old, target_python=new, store=options.store or folder, quiet=True
            )
            seconds = time.monotonic() - started
        rows = result.rows.query("metric == 'latency'")
        print(
            f"{seconds:.0f} s, {seconds / bare:.1f} times the bare {bare:.0f} s:", rows.verdict.value_counts().to_dict()
        )
        print(result.answer, *(notice.text for notice in result.warnings if notice.code == "screened"), flush=True)
        with ThreadPoolExecutor(2) as pool:
            ratios = pool.map(lambda one: script_ratio(one.source, options.builds), result.reproducers)
            for one, ratio in zip(result.reproducers, ratios, strict=True):
                print(f"  {one.title}: {one.new / one.old:.2f} times paired, {ratio:.2f} by its script", flush=True)


if __name__ == "__main__":
    main()
