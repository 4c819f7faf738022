"""The time and peak memory of comparing and reading large synthetic tables, and of refusing one that cannot fit.

    python tests/evaluation/large_tables.py [OTHER_CHECKOUT]

With another checkout of perfkit, such as the released one, each figure is also given as a ratio to that one's.
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROWS = 250_000
OWN = Path(__file__).parents[2]
COMMANDS = [
    "compare old-tenth.csv new-tenth.csv",
    "compare old.csv new.csv",
    "compare old-dynamo.csv new-dynamo.csv",
    "import old.csv",
    "import huge.csv",
]


def write_tables(folder):
    """Each pair gives a comparison of ROWS rows, or of a tenth of that. One model in twenty gets 30% slower."""
    numbers = random.Random(0)
    old = [numbers.uniform(1, 99) for _ in range(ROWS)]
    new = [ms * numbers.gauss(1.3 if numbers.random() < 0.05 else 1, 0.02) for ms in old]
    for side, times in (("old", old), ("new", new)):
        plain = ["name,value,unit\n", *(f"model_{n},{ms:.4f},ms\n" for n, ms in enumerate(times))]
        (folder / f"{side}.csv").write_text("".join(plain))
        (folder / f"{side}-tenth.csv").write_text("".join(plain[: 1 + ROWS // 10]))
        harness = (
            f"cpu,model_{n},8,{1.5 * old[n] / ms:.4f},{ms:.4f},30.5,0.9\n" for n, ms in enumerate(times[: ROWS // 5])
        )
        header = "dev,name,batch_size,speedup,abs_latency,compilation_latency,compression_ratio\n"
        (folder / f"{side}-dynamo.csv").write_text(header + "".join(harness))
    with (folder / "huge.csv").open("w") as file:
        file.write("name,value,unit\n")
        file.writelines(f"model_{n},12.345678,ms\n" for n in range(4_400_000))


def measure(checkout, words):
    with tempfile.TemporaryDirectory() as store:
        started = time.monotonic()
        command = [sys.executable, "-m", "perfkit", *words, "--store", store]
        process = subprocess.Popen(command, cwd=checkout, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        return time.monotonic() - started, usage.ru_maxrss / 1e6, os.waitstatus_to_exitcode(status)


def main():
    times = []
    with tempfile.TemporaryDirectory() as scratch:
        write_tables(Path(scratch))
        for name in COMMANDS:
            words = [f"{scratch}/{word}" if "." in word else word for word in name.split()]
            seconds, gigabytes, status = measure(OWN, words)
            times.append(seconds)
            text = f"{name}: {seconds:.1f} s, {gigabytes:.2f} GB, exit {status}"
            if sys.argv[1:] and "huge" not in name:
                old_seconds, old_gigabytes, _ = measure(sys.argv[1], words)
                text += f"; {seconds / old_seconds:.2f} of {old_seconds:.1f} s, {gigabytes / old_gigabytes:.2f} of {old_gigabytes:.2f} GB"
            print(text, flush=True)
    print(f"ten times the rows take {times[1] / times[0]:.1f} times as long")


if __name__ == "__main__":
    main()
