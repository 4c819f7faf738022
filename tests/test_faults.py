"""Kills, a full disk, rival writers and odd values: what is finished stays whole, and the next command works."""

import math
import os
import random
import resource
import signal
import subprocess
import sys
import time
import warnings
from dataclasses import replace

import pytest
from conftest import HEADER, as_json, cli, cli_process, command_line, night
from matplotlib.figure import Figure

import perfkit
from perfkit import notebook, plots
from perfkit.formats.writing import FORMATS
from perfkit.reporting.drawing import figure_html
from perfkit.store import Store

MODELS, NIGHTS = 30, 10


@pytest.fixture
def results(store, write):
    for day in range(1, NIGHTS + 1):
        lines = (
            f"cpu,model_{n},1,2,{(10 + n) * (1 + (day == NIGHTS and n < 2)) + day / 100},5,1\n" for n in range(MODELS)
        )
        write(f"results/2026-01-{day:02}.csv", HEADER + "".join(lines))
    write("nightly.toml", 'store = "store"\nimport = "results/*-0[89].csv"\n')


def start(*arguments):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return subprocess.Popen(command_line(*arguments), **quiet)


def whole_runs():
    """Each run that is listed as finished opens, and is what its fingerprint says."""
    store = Store()
    assert all(entry.open().fingerprint() == entry.stored_fingerprint for entry in store.entries)
    assert not store.problems
    return [entry.name for entry in store.entries]


def kill_at_random(command, folder, times, patience):
    """Half of the kills come at any moment, and half just after the command has begun to write something."""
    rng = random.Random(0)
    for turn in range(times):
        before = set(folder.rglob("*"))
        with start(*command) as process:
            while turn % 2 and process.poll() is None and not any(p.is_file() for p in set(walk(folder)) - before):
                time.sleep(0.002)
            time.sleep(rng.uniform(0, 0.01 if turn % 2 else patience))
            process.kill()
        whole_runs()


def walk(folder):
    return (folder / parent / name for parent, _, names in os.walk(folder) for name in names)


@pytest.mark.slow
def test_import_survives_kills(results, tmp_path):
    kill_at_random(["import", "results"], tmp_path, 6, 1.5)
    assert cli("import", "results").returncode == 0 and len(whole_runs()) == NIGHTS


@pytest.mark.slow
def test_report_survives_kills(results, tmp_path):
    """A first report is absent or whole after a kill, and one that is being replaced is always whole."""
    command, page = ["report", "results", "--out", "out"], tmp_path / "out" / "report.html"

    def is_whole():
        return page.read_text().rstrip().endswith("</html>")

    kill_at_random(command, tmp_path, 2, 4)
    assert not page.exists() or is_whole()
    assert cli(*command).returncode == 0
    assert is_whole()
    kill_at_random([*command, "--threshold", "20%"], tmp_path, 2, 4)
    assert is_whole()


@pytest.mark.slow
def test_nightly_survives_kills(results, tmp_path, write):
    write("results/2026-01-09.csv", (tmp_path / "results/2026-01-10.csv").read_text())
    command = ["nightly", "--date", "2026-01-09"]
    kill_at_random(command, tmp_path, 4, 3)
    assert cli(*command).returncode == 0 and len(whole_runs()) == 2
    assert list(perfkit.ledger()["kind"]) == ["regression"] and (tmp_path / "reports/2026-01-09/issue.md").exists()


@pytest.mark.measures
@pytest.mark.slow
def test_run_survives_kills(store, tmp_path):
    command = [
        "run",
        "micro",
        "--backends",
        "eager",
        "--threads",
        "single",
        "--processes",
        1,
        "--name",
        "n",
        "--resume",
    ]
    kill_at_random(command, tmp_path, 4, 2)
    assert whole_runs() == ["n"] or cli(*command).returncode == 0
    assert len(perfkit.load("n").cases()) == 4


def test_two_writers_make_each_run_once(results, write):
    rivals = [start("import", "results"), start("import", "results")]
    rivals += [start("import", write(f"{n}.csv", f"{HEADER}cpu,net,1,{n},1,1,1"), "--name", "same") for n in (1, 2)]
    assert sorted(rival.wait() for rival in rivals) == [0, 0, 0, 2]
    assert len(whole_runs()) == NIGHTS + 1


def test_a_full_disk_loses_nothing(results, tmp_path):
    """A limit on file size refuses writes as a full disk does, and needs no mount."""

    def full():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))

    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}  # under the limit, Python 3.11 would leave cut .pyc files
    perfkit.import_runs("results/2026-01-01.csv")
    perfkit.export("latest", "csv", out="out")
    kept = {path: path.read_bytes() for path in walk(tmp_path)}
    for command in (
        ["import", "results"],
        ["export", "results/2026-01-02.csv", "--format", "csv", "--out", "out"],
        ["report", "results", "--out", "out"],
    ):
        done = cli_process(*command, preexec_fn=full, env=env)
        assert done.returncode == 2 and "disk" in done.stderr, done.stderr
    assert kept == {path: path.read_bytes() for path in walk(tmp_path)}
    assert cli("import", "results").returncode == 0 and len(whole_runs()) == NIGHTS


ODD = [0.0, -1.0, math.nan, math.inf, -math.inf, 1e-320, 1e308]


def show_all(result):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert notebook.verdict(result).html
        notebook.logs(result)._repr_mimebundle_()
        for frame in (result.changes(), result.ratios(), result.failures(), result.summary()):
            perfkit.style(frame).to_html()
        drawn = {
            plots.changes: result.rows,
            plots.sides: result.ratios(),
            plots.compile_latency: result.ratios(),
            plots.samples: result.samples(),
        }
        for plot, frame in drawn.items():
            figure_html(plot(frame, Figure().subplots()).figure)
        return {format: perfkit.write(result, format) for format in FORMATS if format != "bisection"} | as_json(result)


@pytest.mark.parametrize("value", ODD)
def test_an_odd_value_is_never_a_regression_or_an_improvement(store, value):
    runs = night("usual", odd=(1, 1.0), fine=(1, 1)), night("odd", odd=(1, value), fine=(1, 1))
    for old, new in (runs, runs[::-1]):
        assert not {row["verdict"] for row in show_all(perfkit.compare(old, new))["rows"]} & {
            "regression",
            "improvement",
        }


def test_one_row_an_empty_run_and_nothing_in_common(store):
    one = replace(night("one", a=(1, 1)), samples=night(a=(1, 1)).samples[:1])
    assert show_all(perfkit.compare(one, one))["headline"].startswith("No regression")
    emptied = show_all(perfkit.compare(one, night("empty")))
    assert emptied["answer"] == "cannot_tell" and "1 case had a result that the target lacks" in emptied["headline"]
    assert "no timing could be compared" in show_all(perfkit.compare(night(), night()))["headline"]
    with pytest.raises(perfkit.PerfkitError, match="no case in common"):
        perfkit.compare(one, night(b=(1, 1)))


def test_reading_results_runs_no_code(store, write):
    payload = "control_env: !!python/object/apply:os.system ['touch ran']\ntreatment_env: {}\n"
    assert cli("compare", write("r.yaml", payload)).returncode == 2
    write("evil.py", "open('ran', 'w')\ndef f(): pass\n")
    old, new = (write(f"{n}.csv", f"{HEADER}cpu,evil.py:f,1,1,{n},1,1\n") for n in (1, 9))
    assert (
        "never executed"
        in cli("confirm", old, new, "--baseline-python", sys.executable, "--target-python", sys.executable).stderr
    )
    assert not (store.parent / "ran").exists()
