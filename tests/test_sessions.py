"""Whole commands that measure: the demo, A/B runs, confirmation and interrupted runs."""

import json
import os
import signal
import subprocess
import zipfile
from pathlib import Path

import pytest
from conftest import PATIENCE, WORKLOADS, cli, rows_of, running, wait_until

import perfkit
from perfkit.measuring import interpreters

pytestmark = pytest.mark.measures


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@pytest.mark.slow
def test_the_demo_finds_its_planted_slowdown(store, monkeypatch):
    monkeypatch.setattr("perfkit.measuring.demo.DEMO_WORKLOADS", ("micro/pointwise",))
    report = perfkit.demo(quiet=True)
    rows = rows_of(report.comparison)
    slowed = rows["pointwise", "inductor", "latency"]
    assert slowed.evidence == "paired" and slowed.change > 0.5
    assert slowed.verdict == "regression" or "uncertain" in slowed.flags  # the other tests are a loud neighbour
    assert rows["pointwise", "eager", "latency"].verdict in ("unchanged", "inconclusive")
    assert rows["pointwise", "inductor", "compile_latency"].low is not None
    page = report.path.read_text()
    assert "planted" in page and "Raw samples" in page and "cpp.simdlen" in page
    assert list(perfkit.runs()["name"]) == ["demo", "demo-baseline"]
    assert "<td>pointwise</td>" in cli("compare", "demo", "--format", "inductor").stdout


@pytest.mark.slow
def test_confirm_tells_a_real_change_from_one_that_was_not(store, write, monkeypatch):
    """One workload is slowed by a recorded variable. The other is slow once, through a file that is then gone."""
    fluke = write("fluke.py", "import os, torch\ndef once():\n    n = 40 if os.path.exists('busy') else 4\n"
                  "    return (lambda x: [x @ x for _ in range(n)]), (torch.randn(128, 128),)\n")  # fmt: skip
    names = [f"{WORKLOADS}:scaled", f"{fluke}:once"]
    options = {"backends": "eager", "threads": "single", "processes": 1, "quiet": True}
    perfkit.run(names, name="old", **options)
    busy = write("busy", "")
    perfkit.run(names, name="new", env={"REPEATS": 10}, **options)
    busy.unlink()
    monkeypatch.setenv("OMP_WAIT_POLICY", "active")  # neither run had it, so neither side may
    until_sure = ["--threshold", "50%", "--budget", PATIENCE]  # noise then costs more pairs, and not the verdict
    done = cli("confirm", "old", "new", "--format", "json", *until_sure, "--fail-on-regression")
    assert "OMP_WAIT_POLICY" not in perfkit.load("confirm-new").settings
    flags = {row["model"]: row["flags"] for row in json.loads(done.stdout)["rows"] if row["metric"] == "latency"}
    assert done.returncode == 1
    assert "confirmed" in flags["scaled"] and "not_reproduced" in flags["once"]
    assert "Not reproduced" in cli("compare", "latest").stdout
    fluke.write_text(fluke.read_text() + "# edited")
    assert "fluke.py is now" in cli("confirm", "old", "new").stderr


@pytest.mark.slow
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_an_interrupted_run_leaves_no_worker_and_resumes(store, write, tmp_path, how, monkeypatch):
    hold, spy = write("hold", ""), write("spy", "")
    command = ["run", f"{WORKLOADS}:counted", f"{WORKLOADS}:waits", "--backends", "eager", "--threads", "single"]
    command += ["--processes", "1", "--name", "night", "--env", f"SPY={spy}"]

    def start():
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits "ignore"

    with running(*command, stderr=subprocess.PIPE, text=True, preexec_fn=start) as job:
        wait_until(lambda: spy.read_text().count("\n") == 2, job)
        worker = json.loads(spy.read_text().splitlines()[1])
        os.kill(worker["pid"], signal.SIGSTOP)  # as the idle side of a pair is
        assert "Another perfkit" in cli(*command, "--resume").stderr
        job.send_signal(how)
        said = job.communicate(timeout=PATIENCE)[1]
    wait_until(lambda: not alive(worker["pid"]) and not alive(worker["supervisor"]))
    assert "left" in said and "Traceback" not in said
    assert ("--resume" in said) == (how == signal.SIGINT)
    assert "Unfinished" in cli("runs").stdout
    assert "--resume" in cli(*command).stderr
    hold.unlink()
    monkeypatch.setenv("SPY", str(spy))
    assert cli(*(command if how == signal.SIGINT else ["run"]), "--resume").returncode == 0
    assert {case.model for case in perfkit.load("night").cases()} == {"counted", "waits"}
    assert spy.read_text().count("counted") == 1


@pytest.mark.slow
def test_a_requirement_is_installed_once_from_its_index(tmp_path):
    wheel = tmp_path / "index" / "toy" / "toy-1.0-py3-none-any.whl"
    wheel.parent.mkdir(parents=True)
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("toy.py", "")
        archive.writestr("toy-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: toy\nVersion: 1.0\n")
        archive.writestr("toy-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr("toy-1.0.dist-info/RECORD", "")
    (wheel.parent / "index.html").write_text(f'<a href="{wheel.name}">{wheel.name}</a>')
    index = (tmp_path / "index").as_uri()
    found = interpreters.find("toy==1.0", index)
    subprocess.run([found.executable, "-c", "import toy"], check=True)
    wheel.unlink()
    assert interpreters.find("toy==1.0", index) == found


def test_a_conda_environment_need_not_be_activated(write):
    prefix = write("env/bin/python", "").parents[1]
    write("env/conda-meta/history", "")
    write("env/etc/conda/activate.d/compiler.sh", 'echo noise; export CXX="$CONDA_PREFIX/bin/c++"')
    found = interpreters.find(str(prefix))
    assert (found.env["CONDA_PREFIX"], found.env["CXX"]) == (str(prefix), f"{prefix}/bin/c++")
    assert found.env["PATH"].startswith(f"{prefix}/bin")
