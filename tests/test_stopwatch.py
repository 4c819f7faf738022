"""What a sample counts while another program runs on its core."""

import json
import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs two programs on one core")

PINNED = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])\n"
SPIN = "print(flush=True)\nwhile True: pass"
MEASURE = """
import json, subprocess, sys, time
from perfkit.worker.stopwatch import Stopwatch
{before}
stopwatch, end = Stopwatch(), time.thread_time() + 0.1
{during}
while time.thread_time() < end:
    pass
print(json.dumps(stopwatch.read()._asdict()))
"""


def beside_a_neighbour(before="", during=""):
    with subprocess.Popen([sys.executable, "-c", PINNED + SPIN], stdout=subprocess.PIPE) as neighbour:
        try:
            neighbour.stdout.readline()
            code = PINNED + MEASURE.format(before=before, during=during)
            return json.loads(subprocess.check_output([sys.executable, "-c", code]))
        finally:
            neighbour.kill()


def test_time_that_another_program_took_is_left_out():
    reading = beside_a_neighbour()
    assert reading["wall"] > 1.2 * reading["thread"]
    assert reading["alone"] == pytest.approx(reading["thread"], rel=0.05)


def test_work_that_sleeps_keeps_all_its_time():
    reading = beside_a_neighbour(during="time.sleep(0.05)")
    assert reading["alone"] is None and reading["wall"] > reading["thread"] + 0.04


def test_work_with_a_child_process_keeps_all_its_time():
    reading = beside_a_neighbour(before="child = subprocess.Popen(['cat'], stdin=subprocess.PIPE)")
    assert reading["alone"] is None and reading["wall"] > 1.2 * reading["thread"]


def test_time_that_the_works_own_thread_took_stays_in():
    hashing = "threading.Thread(target=hashlib.pbkdf2_hmac, args=('sha256', b'', b'', 10**8), daemon=True).start()"
    reading = beside_a_neighbour(before=f"import hashlib, threading; {hashing}; time.sleep(0.1)")
    assert reading["wall"] > reading["alone"] > 1.3 * reading["thread"]
