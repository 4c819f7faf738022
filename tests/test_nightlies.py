"""Naming a build by its date, against a small package index on loopback. Its wheels are stand-ins."""

import ensurepip
import functools
import http.server
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import threading
import time
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from conftest import cli, new_cache

import perfkit
from perfkit.comparison.build_names import commit_range
from perfkit.details import Details
from perfkit.measuring import cache, interpreters
from perfkit.measuring.replay import Replay
from perfkit.records import Run, table

TORCH = {"0820": "2.15.0.dev20260820", "0821": "2.15.0.dev20260821", "0822": "2.16.0.dev20260822"}
RELEASES = {"2.11.0": "2026-03-23", "2.12.0": "2026-05-13", "2.12.1": "2026-06-17", "2.13.0": "2026-07-08"}
ISSUE = """[inductor][cpu] performance regression in 2026-08-22 nightly release, compare with 2026-08-20 nightly

| suite | name | thread | batch_size_new | inductor_new | batch_size_old | inductor_old |
|--|--|--|--|--|--|--|
| micro | mlp | single | 8 | 0.2 | 8 | 0.1 |
| torchbench | llama | single | 1 | 0.2 | 1 | 0.1 |
| | no_such_model | single | 1 | 0.2 | 1 | 0.1 |
"""


def wheel(index, name, version, requires=""):
    """It holds nothing. That of torch puts the tests' own packages on the path, so that it can be measured with.

    As on PyTorch's index, its metadata lies beside it.
    """
    path = index / name.replace("_", "-") / f"{name}-{version}-py3-none-any.whl"
    path.parent.mkdir(parents=True, exist_ok=True)
    info = f"{name}-{version}.dist-info"
    needs = f"Requires-Dist: {requires}\n" if requires else ""
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}"
    Path(f"{path}.metadata").write_text(metadata)
    with (path.parent / "index.html").open("a") as page:
        page.write(f'<a href="{path.name}" data-dist-info-metadata="true">{path.name}</a>\n')
    with zipfile.ZipFile(path, "w") as file:
        file.writestr(f"{info}/METADATA", metadata)
        file.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        file.writestr(f"{info}/RECORD", "")
        if name == "torch":
            file.writestr("real_torch.pth", sysconfig.get_path("purelib") + "\n")


class Index(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.path != "/simple/torch/" or self.headers["Accept"] != "application/vnd.pypi.simple.v1+json":
            super().do_GET()
            return
        files = [
            {"filename": f"torch-{version}-py3.whl", "upload-time": f"{day}T10:00Z"}
            for version, day in RELEASES.items()
        ]
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"files": files}).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def index(tmp_path_factory, monkeypatch):
    root = tmp_path_factory.mktemp("index")
    for version in TORCH.values():
        wheel(root / "nightly" / "cpu", "torch", f"{version}+cpu")
    for day, built_on in (("0821", "0820"), ("0822", "0821")):  # each pins the torch of the day before
        wheel(root / "nightly" / "cpu", "torchvision", f"0.30.0.dev2026{day}+cpu", f"torch=={TORCH[built_on]}")
    wheel(root / "simple", "torch", torch.__version__)
    wheel(root / "simple", "extra", "1.0")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Index, directory=root)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        for name in [name for name in os.environ if name.startswith("PIP_")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
        monkeypatch.setenv("PIP_DISABLE_PIP_VERSION_CHECK", "1")
        monkeypatch.setenv("PIP_INDEX_URL", f"{address}/simple")
        monkeypatch.setenv("PERFKIT_TORCH_INDEX", address)
        monkeypatch.setenv("PERFKIT_CACHE", str(new_cache(tmp_path_factory)))
        yield root
        server.shutdown()


def installed(name):
    prefix = Path(interpreters.find(name).executable).parents[1]
    return sorted(path.stem for path in prefix.glob("lib/*/site-packages/[te]*.dist-info"))


@pytest.mark.slow
def test_a_date_gives_its_torch_and_the_companion_that_pins_it(index):
    name = "nightly:2026-08-21 torchvision extra"
    wanted = ["extra-1.0", "torch-2.15.0.dev20260821+cpu", "torchvision-0.30.0.dev20260822+cpu"]
    assert installed(name) == wanted
    shutil.rmtree(index / "nightly")
    assert installed(name.replace("2026-08-21", "20260821")) == wanted
    assert list(perfkit.cache()["what"]) == [name]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("nightly:2026-06-30", r"nearest: nightly:2026-08-20\. .*torch==2.12.0 \(2026-05-13\) and torch==2.13.0"),
        ("nightly:2026-08-22 torchvision", "(?s)depends on torch==2.15.0.dev20260821.*no build on that day's torch"),
        ("nightly:2026-08-22+cu999", "(?s)cu999 lists no nightly.*No matching distribution found for torch"),
        ("nightly:yesterday", "names no nightly"),
    ],
)
def test_a_nightly_that_cannot_be_had(index, name, message, monkeypatch):
    monkeypatch.delenv("PYTEST_CURRENT_TEST")  # it holds the message, which would be masked as a secret
    with pytest.raises(perfkit.PerfkitError, match=message):
        interpreters.find(name)
    assert perfkit.cache().empty


@pytest.fixture
def debian_12(index, monkeypatch):
    """New environments get pip 23.0.1, and a nightly needs a package that spells its own name in another way."""
    python = "/usr/bin/python3"
    probe = [python, "-c", "import ensurepip; print(ensurepip.version())"]
    if not Path(python).exists() or subprocess.run(probe, capture_output=True, text=True).stdout.strip() != "23.0.1":
        pytest.skip("this needs Debian 12's python3-venv")
    monkeypatch.setattr(sys, "executable", python)
    wheel(index / "nightly" / "cpu", "torch", "2.16.0.dev20260823+cpu", "typing-extensions")
    wheel(index / "nightly" / "cpu", "typing_extensions", "4.15.0")


@pytest.mark.slow
def test_a_nightly_is_installed_where_python_brings_an_old_pip(index, debian_12):
    pip = next(Path(ensurepip.__file__).parent.glob("_bundled/pip-*.whl"), None)
    if not pip or ensurepip.version() < "23.2.1":
        pytest.skip("this needs a Python that brings a later pip, for the index to offer")
    (index / "simple" / "pip").mkdir()
    shutil.copy(pip, index / "simple" / "pip")
    assert installed("nightly:2026-08-23") == ["torch-2.16.0.dev20260823+cpu", "typing_extensions-4.15.0"]


@pytest.mark.slow
def test_a_failed_install_gives_pips_reason_without_secrets(debian_12, monkeypatch, capsys):
    address = os.environ["PERFKIT_TORCH_INDEX"].replace("//", "//me:hunter22@")
    monkeypatch.delenv("PERFKIT_TORCH_INDEX")
    monkeypatch.setenv("SOME_TOKEN", "dev20260823")
    with pytest.raises(perfkit.PerfkitError, match="expected 'typing-extensions', but metadata has") as raised:
        interpreters.find("nightly:2026-08-23", f"{address}/nightly/cpu")
    assert "torch==2.16.0.<hidden>" in str(raised.value) and "hunter22" not in str(raised.value)
    assert "pip could not be upgraded" in capsys.readouterr().err


def test_confirm_takes_its_builds_from_an_issue_and_leaves_out_what_it_cannot_measure(store, write):
    done = cli("confirm", write("issue.md", ISSUE), "--dry-run")
    shown = " ".join((done.stdout + done.stderr).split())
    assert "Baseline: nightly:2026-08-20" in shown and "Target: nightly:2026-08-22" in shown and "mlp" in done.stdout
    assert "Not measured again: llama" in shown and "Not measured again: no_such_model" in shown


@pytest.mark.slow
@pytest.mark.measures
def test_a_run_is_measured_again_after_its_interpreter_is_gone(index, store):
    quick = {"backends": "eager", "threads": "single", "processes": 1, "quiet": True}
    run = perfkit.run("micro/mlp", python="nightly:2026-08-20", **quick)
    assert perfkit.cache(prune=True, limit="0")["removed"].all()
    assert not Path(run.details.measurement.executable).exists()
    side = Replay(run).side(run.cases(), None, {}, "", "--baseline-python")
    assert side.python == "nightly:2026-08-20"
    assert subprocess.run([interpreters.find(side.python).executable, "-c", "import torch"]).returncode == 0


def build(version, commit, origin="measured"):
    return Run(table([]), origin=origin, software={"torch": version}, commits={"torch": commit * 40})


MONDAY, TUESDAY = build("2.15.0.dev20260817+cpu", "a"), build("2.15.0.dev20260818+cpu", "b")
FROM_SOURCE = build("2.15.0a0+gitccccccc", "c")


@pytest.mark.parametrize(
    ("good", "bad", "page"),
    [
        (MONDAY, TUESDAY, "commits/main?since=2026-08-16&until=2026-08-18"),
        (TUESDAY, MONDAY, "commits/main?since=2026-08-16&until=2026-08-18"),
        (replace(MONDAY, origin="imported"), TUESDAY, "commits/main?since=2026-08-16&until=2026-08-18"),
        (MONDAY, FROM_SOURCE, f"commits/{'c' * 40}?since=2026-08-16"),
        (FROM_SOURCE, TUESDAY, "commits/main?until=2026-08-18"),
        (FROM_SOURCE, build("2.15.0a0+gitddddddd", "d"), f"compare/{'c' * 40}...{'d' * 40}"),
        (replace(MONDAY, origin="published"), replace(TUESDAY, origin="published"), f"compare/{'a' * 40}...{'b' * 40}"),
        (MONDAY, MONDAY, ""),
    ],
)
def test_the_link_between_two_builds_is_never_to_commits_of_the_nightly_branch(good, bad, page):
    assert commit_range(good, bad)[1].removeprefix("https://github.com/pytorch/pytorch/") == page


def test_the_cache_drops_what_was_used_least_recently(tmp_path, monkeypatch, write):
    monkeypatch.setenv("PERFKIT_CACHE", str(tmp_path))
    for days, name in enumerate(["kernels/today", "environments/a", "builds/repo/b", "environments/c"]):
        then = time.time() - 2 * days * cache.DAY
        os.utime(write(f"{name}/file", b"x" * 1000).parent, (then, then))
    cache.note_use(tmp_path / "environments/c/bin/python")
    cache.keep_within_limit(cache.size_limit("3.5kB"))
    assert list(perfkit.cache()["what"]) == ["c", "today", "a"]
    monkeypatch.setenv("PERFKIT_CACHE_LIMIT", "0")
    cache.note_growth()
    cache.keep_within_limit(cache.size_limit())
    assert list(perfkit.cache()["what"]) == ["c", "today"]  # a run may still need these
    assert "Removed 2 items" in cli("cache", "--prune").stderr and "holds 0 items" in cli("cache").stderr
    assert "as in 20GB" in cli("cache", "--prune", "--limit", "20").stderr


@pytest.mark.parametrize(
    ("executable", "recorded", "replayed"),
    [("/gone/python", "torch numpy", "torch numpy torch==2.1.0"), (sys.executable, "", "torch==2.1.0+cu121")],
)
def test_a_run_is_replayed_on_its_own_torch_where_that_is_no_longer_installed(executable, recorded, replayed):
    run = Run(
        table([]),
        software={"torch": "2.1.0+cu121"},
        details=Details({"executable": executable, "side": {"python": recorded}}),
    )
    assert Replay(run).side([], None, {}, "", "--baseline-python").python == replayed
