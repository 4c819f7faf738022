"""`ab` between two git revisions, and the pull-request gate that the manual gives."""

import re
import shutil
import subprocess

import pytest
from conftest import ROOT, cli
from evaluation.library import git
from test_repro import commands_of, dry_run

import perfkit

pytestmark = pytest.mark.measures
LIBRARY = "def work(x):\n    return [x.sin() for _ in range({})][-1]\n"
BENCH = "import torch\nfrom mylib import work\n\ndef model():\n    return work, (torch.ones(2000),)\n"
EAGER = ["--backends", "eager", "--threads", "single"]
ONCE = {"backends": "eager", "threads": "single", "processes": 1, "quiet": True}


@pytest.fixture
def repo(tmp_path, write, monkeypatch):
    """On the branch `feature`. Since it left main, main has become very slow."""
    folder = write("repo/mylib.py", LIBRARY.format(1)).parent
    write("repo/bench.py", BENCH)
    git(folder, "init", "--quiet", "--initial-branch=main")
    git(folder, "add", ".")
    git(folder, "commit", "--quiet", "--message", "Start")
    git(folder, "branch", "feature")
    write("repo/mylib.py", LIBRARY.format(2000))
    git(folder, "commit", "--quiet", "--all", "--message", "Slow main down")
    git(folder, "checkout", "--quiet", "feature")
    monkeypatch.chdir(folder)
    monkeypatch.delenv("PERFKIT_STORE")
    return folder


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and "data" not in path.parts}


def change(result):
    return result.frame.query("metric == 'latency'").change.iloc[0]


@pytest.mark.slow
def test_the_gate_sets_uncommitted_edits_against_the_merge_base_and_leaves_the_tree_alone(repo, write):
    write("repo/mylib.py", "from helper import work\n")
    write("repo/helper.py", LIBRARY.format(40))
    status, before = git(repo, "status", "--porcelain"), files(repo)
    done = cli(
        "ab", "bench.py:model", "--baseline-rev", "main", "--gate", "--format", "markdown", "--threshold", "50%", *EAGER
    )
    assert files(repo) == before and git(repo, "status", "--porcelain") == status
    base = git(repo, "rev-parse", "feature")[:12]
    assert done.returncode == 1 and f"Against the merge base with main ({base}), 1 case regressed" in done.stdout
    assert f"feature at {base} with uncommitted edits" in done.stdout and str(repo.parent) not in done.stdout
    (verb, *arguments), *_ = commands_of(done.stdout.partition("```sh\n")[2].partition("```")[0].split("\n"))
    assert arguments[0] == "bench.py:model" and "with uncommitted edits" in dry_run(verb, *arguments)


def test_two_named_revisions_are_built_and_compared_as_they_are(repo):
    setup = "from built import work; x = torch.ones(2000)"
    revisions = {"baseline_rev": "main", "target_rev": "feature", "build": "cp mylib.py built.py"}
    result = perfkit.ab(stmt="work(x)", setup=setup, **revisions, processes=1, quiet=True)
    assert change(result) < -0.9 and result.baseline.name.startswith("main at ") and result.warnings == []


@pytest.mark.slow
def test_a_revision_that_is_faster_by_returning_something_else_does_not_pass(repo, write):
    write("repo/mylib.py", "def work(x):\n    return x\n")
    git(repo, "commit", "--quiet", "--all", "--message", "Skip the work")
    revisions = ["--baseline-rev", "main", "--target-rev", "feature"]
    done = cli("ab", "bench.py:model", *revisions, "--threshold", "50%", "--gate", *EAGER)
    assert done.returncode == 3 and "gave different results" in " ".join(done.stdout.split())
    assert list(perfkit.compare("latest").frame.query("metric == 'latency'").verdict) == ["incomparable"]


@pytest.mark.slow
def test_each_side_runs_its_own_copy_of_the_workloads_file(repo, write):
    write("repo/bench.py", BENCH.replace("return work,", "return (lambda x: [work(x) for _ in range(40)][-1]),"))
    result = perfkit.ab("bench.py:model", repo=".", **ONCE)
    assert change(result) > 5 and "bench.py" in dict(result.warnings)["environment_changed"]


@pytest.mark.slow
def test_each_side_reads_its_own_data_and_runs_its_own_optimizer(repo, write):
    optimizer = "import torch\nclass Own(torch.optim.SGD):\n    def step(self):\n        [torch.ones(999).sin() for _ in range({})]\n"
    write("repo/opt.py", optimizer.format("int(open('turns.txt').read())"))
    write("repo/turns.txt", "10")
    git(repo, "add", ".")
    git(repo, "commit", "--quiet", "--message", "Add an optimizer")
    write("repo/turns.txt", "100")
    write("repo/opt.py", optimizer.format("10 * int(open('turns.txt').read())"))
    assert change(perfkit.ab("micro/mlp", optimizers="opt.py:Own", baseline_rev="HEAD", **ONCE)) > 20


@pytest.mark.slow
def test_an_installed_copy_of_the_repositorys_package_is_told(repo, write):
    write("repo/lib/yaml/__init__.py", "")
    result = perfkit.ab(stmt="1", setup="import yaml", baseline_rev="main", processes=1, quiet=True)
    assert "imported yaml" in dict(result.warnings)["wrong_checkout"] and result.answer == "cannot_tell"


@pytest.mark.slow
def test_code_that_both_sides_import_from_the_working_tree_clears_nothing(repo, write):
    write("repo/lib/hidden.py", LIBRARY.format(1))
    write(
        "repo/bench.py", f"import sys; sys.path.insert(0, {str(repo / 'lib')!r})\n" + BENCH.replace("mylib", "hidden")
    )
    result = perfkit.ab("bench.py:model", baseline_rev="main", **ONCE)
    assert "imported hidden from the working tree" in dict(result.warnings)["wrong_checkout"]


def test_a_clean_branch_at_its_base_says_that_the_sides_are_the_same(repo, write):
    write("repo/comment.md", "")
    assert "Both sides are the same" in dry_run("ab", "bench.py:model", "--baseline-rev", "main")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--baseline-rev", "mian"], "has no commit 'mian'"),
        (["--baseline-rev", "main", "--target-rev", "nope"], "Check --target-rev"),
        (["--baseline-rev", "main", "--build", "exit 3"], "its build exited with 3"),
    ],
)
def test_a_bad_revision_or_build_is_refused_before_any_worker_starts(repo, monkeypatch, arguments, message):
    monkeypatch.setattr("perfkit.measuring.workers.Worker.__init__", None)
    done = cli("ab", "bench.py:model", *arguments)
    assert done.returncode == 2 and message in done.stderr


def test_the_manuals_workflow_passes_actionlint_and_its_command_parses(repo, write):
    if not shutil.which("actionlint"):
        pytest.skip("no actionlint on the PATH")
    workflow = re.search(r"```yaml\n(.*?)```", (ROOT / "docs" / "measuring.md").read_text(), re.DOTALL)[1]
    done = subprocess.run(["actionlint", write("gate.yml", workflow)], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")
    git(repo, "update-ref", "refs/remotes/origin/main", "main")
    command = re.search(r"perfkit ab [^>]*", workflow)[0]
    ((verb, *arguments),) = commands_of([command], GITHUB_BASE_REF="main")
    assert "merge base with origin/main" in dry_run(verb, *arguments)
