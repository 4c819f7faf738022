"""The commands that reports print, as a stranger's shell would take them."""

import contextlib
import datetime
import functools
import json
import os
import shlex
import subprocess
import sys
from dataclasses import replace

import pytest
from conftest import HEADER, WORKLOADS, cli
from evaluation.library import git
from test_nightlies import index, wheel  # noqa: F401
from test_write import HOSTILE

import perfkit
from perfkit.bisection.builds import Repository
from perfkit.case import cases_in
from perfkit.comparison.build_names import main_commit, nightly_date
from perfkit.comparison.headline import SETTLE
from perfkit.measuring import interpreters, startup
from perfkit.measuring.cache import cache_folder
from perfkit.measuring.plan import Side
from perfkit.measuring.replay import Replay
from perfkit.worker.text_models import UPSTREAM_NAMES

RECORDING = """
pip() { :; }; git() { :; }
perfkit() { "$PYTHON" -S -c 'import json, sys; print(json.dumps(sys.argv[1:]))' "$@"; }
"""


def commands_of(lines, **variables):
    """The arguments that bash gives to each perfkit command, with the variables set that the comments ask for."""
    known = dict.fromkeys(("PYTHON", "BASELINE_PYTHON", "TARGET_PYTHON"), sys.executable)
    env = os.environ | known | {"PERFKIT": ".", "TORCHBENCH": "benchmark"} | variables
    script = RECORDING + "\n".join(lines)
    done = subprocess.run(["bash", "-euc", script], env=env, capture_output=True, text=True, check=True)
    return [json.loads(line) for line in done.stdout.splitlines()]


def dry_run(verb, *arguments):
    done = cli(verb, "--dry-run", *arguments)
    assert done.returncode == 0, (verb, arguments, done.stderr)
    return done.stdout + done.stderr


def nightly(write, day, model, milliseconds, size=2, suite="huggingface", version="2.9.0.dev{}+cpu"):
    name = f"{day}/inductor_{suite}_float32_inference_cpu_performance.csv"
    run = perfkit.load(write(name, f'{HEADER}cpu,"{model.replace(chr(34), 2 * chr(34))}",{size},1,{milliseconds},1,1'))
    return replace(run, software={"torch": version.format(day)}, commits={"torch": f"abc{day}"})


@pytest.fixture
def one_lister(monkeypatch):
    """A real worker lists the models, but only one is started, and it is asked once about each suite."""

    with startup.catalog_of(Side()) as catalog:
        cached = functools.cache(catalog)
        monkeypatch.setattr(startup, "catalog_of", lambda side: contextlib.nullcontext(cached))
        yield


def stand_in_for_pytorch(folder, result):
    """A repository with a branch for each commit that the report names, and PyTorch's nightly branch."""
    git(folder.parent, "init", "--quiet", "--initial-branch=main", folder.name)
    parent = []
    for run in (result.baseline, result.target):
        git(folder, "commit", "--quiet", "--allow-empty", "--message", "A commit")
        commit = git(folder, "rev-parse", "HEAD").strip()
        if named := main_commit(run):
            (folder / ".git" / "refs" / "heads" / named[:39]).write_text(commit)
        else:
            message = f"{nightly_date(run)} nightly release ({commit})"
            cut = git(folder, "commit-tree", "HEAD^{tree}", *parent, "-m", message).strip()
            parent = ["-p", cut]
            git(folder, "update-ref", "refs/remotes/origin/nightly", cut)


@pytest.mark.slow
def test_every_command_that_the_shared_reports_print_can_run(shared, store, write, one_lister, tmp_path):
    paths = [*(shared / "reports").glob("*-*.md"), *(shared / "reports" / "pasted").iterdir()]
    results = [perfkit.compare(path) for path in sorted(paths)]
    triton = sorted((shared / "samples" / "dynamo-performance").glob("triton-ci-*"))
    results += [perfkit.compare(*triton), perfkit.compare(*triton[::-1])]
    for model in {
        case.model for result in results for case in cases_in(result.frame) if case.suite in ("", "torchbench")
    }:
        write(f"benchmark/torchbenchmark/models/{model}/__init__.py", "")
    verbs = []
    for number, result in enumerate(results):
        repository = tmp_path / f"pytorch-{number}"
        stand_in_for_pytorch(repository, result)
        scripts = [*result.commands().values(), [result.headline().partition(SETTLE)[2]]]
        scripts.append(perfkit.write(result, "inductor").partition("```sh\n")[2].partition("```")[0].split("\n"))
        # git takes 40 digits for an object's ID, so the branches that stand for commits have one fewer.
        swaps = {"pytorch": str(repository)} | {
            main_commit(run): main_commit(run)[:39] for run in (result.baseline, result.target)
        }
        swaps |= {path.name: str(path) for path in paths}
        for verb, *arguments in commands_of([line for script in scripts for line in script]):
            said = dry_run(verb, *(swaps.get(word, word) for word in arguments))
            assert verb != "bisect" or "2 commits" in said
            verbs.append(verb)
    assert min(map(verbs.count, ("ab", "explain", "bisect"))) > 20 and "confirm" in verbs
    assert perfkit.runs().empty


def test_a_recent_nightly_is_installed_and_an_old_one_is_asked_for(store, write):
    days = [f"{datetime.date.today() - datetime.timedelta(back):%Y%m%d}" for back in (200, 1)]
    old, new = (
        nightly(write, day, "resnet18", time, suite="torchbench") for day, time in zip(days, (1, 2), strict=True)
    )
    old, new = (replace(run, samples=run.samples.assign(suite="torchvision")) for run in (old, new))
    (script,) = perfkit.compare(old, new).commands().values()
    ab, explain, shrink, bisect = map(shlex.join, commands_of(script))
    assert f"--baseline-python {sys.executable}" in ab and f"torch 2.9.0.dev{days[0]}+cpu and torchvision" in str(
        script
    )
    assert f"--target-python 'nightly:{datetime.date.fromisoformat(days[1])} torchvision'" in ab
    assert f"--good abc{days[0]} --bad abc{days[1]}" in bisect
    assert "installed with pip" in dry_run(*shlex.split(explain))
    assert "installed with pip" in dry_run(*shlex.split(shrink))
    assert not list(cache_folder().glob("environments/*/installed"))


# As PyTorch's build, it has no setup.py, and needs a submodule and packages that are installed beforehand.
PYPROJECT = """
[build-system]
requires = ["builder"]
build-backend = "backend"
backend-path = ["."]

[dependency-groups]
dev = ["builder"]
"""
BACKEND = """
import importlib.metadata, pathlib, zipfile

def build_editable(folder, config_settings=None, metadata_directory=None):
    importlib.metadata.version("builder")
    pathlib.Path("torch/_C.py").write_text(pathlib.Path("third_party/kernels/source").read_text())
    with zipfile.ZipFile(f"{folder}/torch-9-py3-none-any.whl", "w") as file:
        file.writestr("torch-9.dist-info/METADATA", "Metadata-Version: 2.1\\nName: torch\\nVersion: 9\\n")
        file.writestr("torch-9.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        file.writestr("torch-9.dist-info/RECORD", "")
    return "torch-9-py3-none-any.whl"
"""


@pytest.mark.slow
def test_the_printed_build_gives_a_checkout_its_own_torch_and_the_models_packages(index, store, write, monkeypatch):  # noqa: F811
    for name in ("builder", "mkl_static", "mkl_include"):
        wheel(index / "simple", name, "1.0")
    for part, value in {"COUNT": "1", "KEY_0": "protocol.file.allow", "VALUE_0": "always"}.items():
        monkeypatch.setenv(f"GIT_CONFIG_{part}", value)
    write("pytorch/pyproject.toml", PYPROJECT)
    write("pytorch/requirements.txt", "builder")
    write("pytorch/torch/__init__.py", "from torch._C import BUILT")
    pytorch, kernels = write("pytorch/backend.py", BACKEND).parent, write("kernels/source", "BUILT = 'here'").parent
    for folder in (kernels, pytorch):
        git(folder, "init", "--quiet")
        if folder == pytorch:
            git(folder, "submodule", "add", str(kernels), "third_party/kernels")
        git(folder, "add", ".")
        git(folder, "commit", "--message", "A commit")
    result = perfkit.compare(nightly(write, 20250810, "bert", 1), nightly(write, 20250811, "bert", 2))
    *_, bisect = commands_of(*result.commands().values())
    command = bisect[bisect.index("--build") + 1]
    assert "pip install --no-build-isolation -v -e ." in command

    repository = Repository(pytorch, command, 600)
    side = repository.side_in(repository.checkout(git(pytorch, "rev-parse", "HEAD"), Side()), Side())
    code = "import torch, pandas, importlib.metadata as found; print(torch.BUILT, found.version('torch'))"
    python = interpreters.find(side.python).executable
    assert subprocess.check_output([python, "-c", code], env=os.environ | side.env, text=True) == "here 9\n"


def test_any_setting_is_a_flag_and_its_text_stays_text(store, write, monkeypatch):
    text = f"{HOSTILE}\n\n  $(exit 1) '\r"
    monkeypatch.setattr(Replay, "request", lambda *_: ("-name", {"some_text": text, "a_switch": True, "a_size": 2}))
    result = perfkit.compare(nightly(write, 20250810, "bert", 1), nightly(write, 20250811, "bert", 2))
    result.target.software["torch"] += "\nexit 1"
    for _, *arguments in commands_of(*result.commands().values()):
        assert arguments[:5] == ["--some-text", text, "--a-switch", "--a-size", "2"]
        assert arguments[-2:] == ["--", "-name"]


def test_a_changed_batch_size_gets_the_command_for_one_size(store, write):
    result = perfkit.compare(nightly(write, 20250810, "bert", 1, size=1), nightly(write, 20250811, "bert", 3, size=4))
    ((verb, *arguments),) = commands_of(*result.commands().values())
    assert (
        verb == "ab"
        and arguments[arguments.index("--batch-size") + 1] == "4"
        and "the same batch size" in result.headline()
    )


def test_the_script_is_for_the_row_that_the_headline_names_or_else_for_one_that_is_gone(shared):
    result = perfkit.compare(shared / "inputs" / "outside" / "regression-20260402000000.yaml")
    assert "resnet50 on eager, 50.0% slower" in result.headline() and "eager" in next(iter(result.commands()))
    assert "alexnet" in next(iter(result.where(model="alexnet").commands()))


def test_a_name_reaches_the_command_as_it_is_and_an_unknown_one_gets_no_command(store, write):
    def result(suite):
        return perfkit.compare(*(nightly(write, 20250810 + n, HOSTILE, 1 + n, suite=suite) for n in (0, 1)))

    assert {words[1] for words in commands_of(*result("timm").commands().values())} == {f"timm_models/{HOSTILE}"}
    assert result("huggingface").commands() == {}
    assert "does not have the code" in perfkit.write(result("huggingface"), "markdown")


@pytest.mark.measures
@pytest.mark.slow
def test_the_repro_of_a_paired_run_runs_in_another_folder(store, write, tmp_path, monkeypatch):
    monkeypatch.setenv("PERFKIT_INSTALL", "git+https://example.org/perfkit")
    workload = write("my code/load.py", WORKLOADS.read_text())
    once = {"backends": "eager", "threads": "single", "processes": 1, "quiet": True}
    (script,) = perfkit.ab(f"{workload}:scaled", target_env={"REPEATS": "0005"}, **once).commands().values()
    assert script[1] == "pip install git+https://example.org/perfkit" and str(tmp_path) not in str(script)
    monkeypatch.chdir(write("elsewhere/my code/load.py", WORKLOADS.read_text()).parent.parent)
    ((verb, *arguments),) = commands_of(script, TARGET_REPEATS="5")
    done = cli(verb, *arguments, "--processes", 1, "--format", "json")
    assert json.loads(done.stdout)["rows"][0]["change"] > 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["explain", "micro/mlp", "--baseline-python", "/no/python"], "is no interpreter"),
        (["explain", "micro"], "Choose one"),
        (["bisect", "micro/mlp", "--repo", ".", "--good", "a", "--bad", "b"], "not a git repository"),
    ],
)
def test_a_dry_run_refuses_what_the_command_would(store, arguments, message):
    done = cli(*arguments, "--dry-run")
    assert done.returncode == 2 and message in done.stderr


@pytest.mark.slow
@pytest.mark.measures
def test_the_names_of_pytorchs_own_suites_can_be_measured(store):
    assert len(perfkit.cases([f"huggingface/{name}" for name in UPSTREAM_NAMES], threads="single")) == len(
        UPSTREAM_NAMES
    )
    names = ["huggingface/YituTechConvBert", "huggingface/GoogleFnet", "timm/jx_nest_tiny"]
    run = perfkit.run(names, backends="eager", threads="single", batch_size=1, processes=1, quiet=True)
    assert set(run.summary()["status"]) == {"ok"}
