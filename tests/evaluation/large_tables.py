"""The time and peak memory of reading a synthetic table of 250,000 rows, and of refusing one that cannot fit.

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


def write_tables(folder):
    numbers = random.Random(0)
    plain = (f"model_{n},{numbers.uniform(1, 99):.4f},ms\n" for n in range(ROWS))
    (folder / "plain.csv").write_text("name,value,unit\n" + "".join(plain))
    harness = (f"cpu,model_{n},8,1.5,{numbers.uniform(1, 99):.4f},30.5,0.9\n" for n in range(ROWS))
    header = "dev,name,batch_size,speedup,abs_latency,compilation_latency,compression_ratio\n"
    (folder / "dynamo.csv").write_text(header + "".join(harness))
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
    with tempfile.TemporaryDirectory() as scratch:
        write_tables(Path(scratch))
        for name in ("import plain.csv", "import dynamo.csv", "compare plain.csv plain.csv", "import huge.csv"):
            words = [f"{scratch}/{word}" if "." in word else word for word in name.split()]
            seconds, gigabytes, status = measure(OWN, words)
            text = f"{name}: {seconds:.1f} s, {gigabytes:.2f} GB, exit {status}"
            if sys.argv[1:] and "huge" not in name:
                old_seconds, old_gigabytes, _ = measure(sys.argv[1], words)
                text += f"; {seconds / old_seconds:.2f} of {old_seconds:.1f} s, {gigabytes / old_gigabytes:.2f} of {old_gigabytes:.2f} GB"
            print(text, flush=True)


if __name__ == "__main__":
    main()
