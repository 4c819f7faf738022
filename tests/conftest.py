import contextlib
import io
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import HealthCheck, Phase, settings

import perfkit
from perfkit.cli import main
from perfkit.comparison.frames import flags_of
from perfkit.records import Run, table

ROOT = Path(__file__).parent.parent
WORKLOADS = ROOT / "tests" / "workloads.py"
HEADER = "dev,name,batch_size,speedup,abs_latency,compilation_latency,compression_ratio\n"
PATIENCE = 600  # seconds to wait for what must happen; only a failing test waits that long

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def new_cache(tmp_path_factory):
    """A cache that is empty but for Inductor's probes of the compiler, which all xdist workers share."""
    session_folder = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        session_folder = session_folder.parent
    toolchain = session_folder / "toolchain"
    toolchain.mkdir(exist_ok=True)
    cache = tmp_path_factory.mktemp("cache")
    (cache / "toolchain").symlink_to(toolchain)
    return cache


@pytest.fixture(scope="session", autouse=True)
def private_folders(tmp_path_factory):
    """No test touches the user's store or cache."""
    os.environ["PERFKIT_CACHE"] = str(new_cache(tmp_path_factory))
    os.environ["PERFKIT_STORE"] = str(tmp_path_factory.mktemp("unused") / "store")
    for name in ("PERFKIT_TORCHBENCH", "PERFKIT_INSTALL", "PERFKIT_SHOW_ENV"):
        os.environ.pop(name, None)


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("PERFKIT_STORE", str(tmp_path / "store"))
    monkeypatch.chdir(tmp_path)
    return tmp_path / "store"


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, (str, bytes)) else json.dumps(content)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return write


@pytest.fixture
def shared():
    folder = ROOT.parent / "shared"
    if not (folder / "samples").is_dir():
        pytest.skip("the folder of real upstream files is absent")
    return folder


@pytest.fixture(scope="session")
def old_python():
    """The path of an interpreter with an older PyTorch, which still has torch.jit."""
    python = os.environ.get("PERFKIT_TEST_OLD_PYTHON")
    if not python:
        pytest.skip("set PERFKIT_TEST_OLD_PYTHON to a python that has PyTorch 2.7, as .ci/run does")
    return str(Path(python).expanduser().absolute())


def cli(*arguments):
    """Call the command in this process, which saves a second or two of imports. An uncaught exception fails the test."""
    command = ["perfkit", *map(str, arguments)]
    stdout = io.TextIOWrapper(io.BytesIO(), encoding="utf-8", write_through=True)
    stderr = io.TextIOWrapper(io.BytesIO(), encoding="utf-8", write_through=True)
    status = 0
    with (
        mock.patch.object(sys, "argv", command),
        contextlib.redirect_stdout(stdout),
        contextlib.redirect_stderr(stderr),
    ):
        try:
            main()
        except SystemExit as exit:
            status = exit.code or 0
    done = subprocess.CompletedProcess(command, status, written(stdout), written(stderr))
    assert "Traceback" not in done.stderr, done.stderr
    return done


def written(stream):
    stream.flush()
    return stream.buffer.getvalue().decode()


def command_line(*arguments):
    return [sys.executable, "-m", "perfkit", *map(str, arguments)]


def cli_process(*arguments, **options):
    """Run the command as a process of its own, with any options of `subprocess.run`."""
    done = subprocess.run(command_line(*arguments), capture_output=True, text=True, timeout=900, **options)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def wait_until(condition, process=None):
    """Poll `condition`. Fail at once if `process`, which should bring it about, ends first."""
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if process is not None:
            assert process.poll() is None, f"the process ended early, with status {process.returncode}"
        assert time.monotonic() < deadline, f"still waiting after {PATIENCE} s"
        time.sleep(0.05)


@contextlib.contextmanager
def running(*arguments, **options):
    """The command as a process in the background. It is killed at the end, so a failed test cannot wait on a gate."""
    with subprocess.Popen(command_line(*arguments), **options) as process:
        try:
            yield process
        finally:
            process.kill()


def values(run):
    """(model, backend, metric) -> the value, or the status if it is not ok."""
    rows = run.summary().itertuples()
    return {(row.model, row.backend, row.metric): row.value if row.status == "ok" else row.status for row in rows}


def rows_of(comparison):
    """(model, backend, metric) -> the row, with every column of the comparison's frame and the list of its flags."""
    rows = comparison.frame.assign(flags=flags_of(comparison.frame)).itertuples()
    return {(row.model, row.backend, row.metric): row for row in rows}


def night(name="night", **models):
    """A synthetic run. A model is (eager seconds, compiled seconds), or a status for its compiled side."""
    rows = []
    for model, result in models.items():
        case = {"suite": "suite", "model": model, "device": "cpu", "metric": "latency", "batch_size": "1"}
        eager, compiled = (1.0, result) if isinstance(result, str) else result
        outcome = {"status": compiled} if isinstance(compiled, str) else {"value": compiled}
        rows += [case | {"backend": "eager", "value": eager}, case | {"backend": "inductor"} | outcome]
    return Run(table(rows), name=name, kind="inductor")


def as_json(comparison):
    def refuse(constant):
        raise AssertionError(f"{constant} is not strict JSON")

    return json.loads(perfkit.write(comparison, "json"), parse_constant=refuse)


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not path:
        pytest.skip("no Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-background-networking"])
