"""Bisection of real git repositories, with real workers."""

import json
import sys
from dataclasses import replace

import pytest
from conftest import PATIENCE, cli, night, rows_of, running, wait_until
from evaluation import library

import perfkit
from perfkit.bisection.builds import Repository
from perfkit.details import Details
from perfkit.formats.torchbench_bisection_config import bisection_config
from perfkit.measuring.plan import Side
from perfkit.records import Run, table

pytestmark = pytest.mark.measures
QUICK = {"backends": "eager", "threads": "single", "threshold": "40%", "quiet": True}
# The library's first workload, behind a gate. Both sides of a pair build it, so the fifth build is in the third pair.
GATED = """import pathlib, time
import torch
import tinynet


def first():
    gate = pathlib.Path({gate!r})
    with (gate / "arrivals").open("a") as arrivals:
        arrivals.write("x")
    while (gate / "hold").exists() and len((gate / "arrivals").read_text()) >= 5:
        time.sleep(0.05)
    return tinynet.Smoother("first"), (torch.randn(64, 96),)
"""


@pytest.mark.slow
def test_a_search_survives_a_kill_skips_a_broken_build_and_leaves_the_tree_alone(store, tmp_path, write):
    repository = tmp_path / "my library"
    hashes = library.make(repository, commits=5, first={4: 60}, unbuildable=[2])
    (repository / "tinynet" / "__init__.py").write_text("work in progress")
    hold, arrivals = write("gate/hold", ""), write("gate/arrivals", "")
    (repository / "bench.py").write_text(GATED.format(gate=str(hold.parent)))
    before = {path: path.read_bytes() for path in repository.rglob("*") if path.is_file()}
    config = write(
        "signal.yaml",
        f"start: {hashes[0][:8]}\nend: main\nthreshold: 40\ndirection: increase\ntimeout: 5\ntests:\n - test_eval[first-cpu-eager]\n",
    )
    command = [
        "bisect",
        config,
        f"{repository}/bench.py:first",
        "--repo",
        repository,
        "--threads",
        "single",
        "--format",
        "json",
    ]
    command += [
        "--build",
        f"git rev-parse HEAD >> '{tmp_path}/built'; {library.BUILD}",
    ]
    with running(*command) as first:
        wait_until(lambda: len(arrivals.read_text()) >= 5, first)
        first.kill()
    assert list(store.glob(".searches/*/.unfinished/*/trial-001*"))
    hold.unlink()
    done = cli(*command)
    assert "Going on with an earlier search" in done.stderr
    result = json.loads(done.stdout)
    (found,) = result["result"]
    assert (result["start"], result["end"], result["threshold"], result["timeout"]) == (hashes[0], hashes[4], 40, 5)
    assert [found["commit1"], found["commit2"]] == [hashes[3][:12], hashes[4][:12]] and list(result["skipped"]) == [
        hashes[2][:12]
    ]
    test = "test_eval[first-cpu-eager]"
    assert found["commit2_digest"][test] > 2 * found["commit1_digest"][test] and found["tests"][test]["low"] > 0
    built = (tmp_path / "built").read_text().split()
    assert len(built) == len(set(built))
    assert before == {path: path.read_bytes() for path in repository.rglob("*") if path.is_file()}
    issue = write("issue.md", cli("compare", "bisect", "--format", "torchbench").stdout)
    assert f"Commit {hashes[4][:12]} explains 1 CPU case that got worse" in perfkit.compare(issue).findings.text[0]


@pytest.mark.slow
def test_ends_that_do_not_differ_blame_nobody(store, tmp_path):
    hashes = library.make(tmp_path / "library", commits=8)
    result = perfkit.bisect(
        f"{tmp_path}/library/bench.py:first", repo=tmp_path / "library", good=hashes[0], bad="main", **QUICK
    )
    assert (
        result.headline().startswith("Not reproduced")
        and json.loads(perfkit.write(result, "bisection"))["result"] == []
    )


@pytest.mark.slow
def test_a_search_stops_at_its_time_limit_and_the_same_command_goes_on(store, tmp_path):
    hashes = library.make(tmp_path / "library", commits=3, first={2: 60})
    search = {"repo": tmp_path / "library", "good": hashes[0], "bad": "main", "name": "hunt", **QUICK}
    workload = f"{tmp_path}/library/bench.py:first"
    cut_short = perfkit.bisect(workload, time_limit=0.001, **search)
    assert "--time-limit" in cut_short.headline() and "culprit" not in set(cut_short.findings.kind)
    assert list(store.glob(".searches/*/*/run.json"))
    assert perfkit.bisect(workload, time_limit=PATIENCE, **search).headline().endswith(f"blames {hashes[2][:12]}.")
    assert list(perfkit.runs()["name"]) == ["hunt-partial", "hunt"]


@pytest.mark.slow
def test_builds_come_first_then_their_commits_and_wrong_outputs_are_followed(store, tmp_path, write):
    """A build here is an interpreter that has one release of the library on its path."""
    repository = tmp_path / "library"
    hashes = library.make(repository, commits=5, passes=1, extra={4: "y = y + torch.compiler.is_compiling()"})
    builds = []
    for place in (0, 2, 4):
        write(
            f"nightly{place}/tinynet/__init__.py",
            library.git(repository, "show", f"{hashes[place]}:tinynet/__init__.py"),
        )
        python = write(
            f"nightly{place}/bin/python",
            f'#!/bin/sh\nPYTHONPATH={tmp_path}/nightly{place} exec {sys.executable} "$@"\n',
        )
        python.chmod(0o755)
        builds.append(f"nightly{place}#{hashes[place]}")
    options = QUICK | {"backends": "aot_eager", "metric": "accuracy", "processes": 1}
    result = perfkit.bisect(f"{repository}/bench.py:first", builds=builds, repo=repository, **options)
    (answer,) = result.target.details.stored["search"]["answers"]
    assert (answer["kind"], answer["right"]["commit"], answer["new"]) == ("culprit", hashes[4], "fail_accuracy")
    assert {step["among"] for step in result.target.details.stored["search"]["steps"]} == {"builds", "commits"}


@pytest.mark.slow
def test_a_search_starts_from_a_comparison_and_follows_graph_breaks(store, tmp_path):
    repository = tmp_path / "library"
    hashes = library.make(repository, commits=3, passes=1, extra={1: "torch._dynamo.graph_break()"})
    library.git(tmp_path, "clone", "--quiet", str(repository), "old")
    library.git(tmp_path / "old", "checkout", "--quiet", hashes[0])
    sides = {"baseline_env": {"PYTHONPATH": tmp_path / "old"}, "target_env": {"PYTHONPATH": repository}}
    perfkit.ab(
        f"{repository}/bench.py:first",
        name="night",
        backends="aot_eager",
        threads="single",
        processes=1,
        compiles=0,
        quiet=True,
        **sides,
    )
    result = perfkit.bisect(
        runs="night", repo=repository, good=hashes[0], bad="main", metric="graph_breaks", processes=1, quiet=True
    )
    assert (
        f"Commit {hashes[1][:12]} (Release 0.1) did it" in result.findings.text[0]
        and "0 → 1" in result.findings.text[0]
    )


@pytest.mark.slow
def test_a_search_follows_a_gain_whose_outputs_differ(store, tmp_path, write):
    repository = write(
        "library/bench.py", "import torch, lib\ndef model():\n    return lib.f, (torch.ones(300, 300),)\n"
    ).parent
    library.git(repository, "init", "--quiet", "--initial-branch=main")
    for number, body in enumerate(["x @ x", "x * x", "x * x"]):
        write("library/lib.py", f"def f(x):  # {number}\n    return {body}\n")
        library.git(repository, "add", ".")
        library.git(repository, "commit", "--quiet", "--message", f"Release {number}")
    ends = {"repo": repository, "good": "main~2", "bad": "main", "direction": "decrease"}
    result = perfkit.bisect(f"{repository}/bench.py:model", **ends, **QUICK)
    assert rows_of(result)["model", "eager", "latency"].verdict == "incomparable"
    assert result.findings.kind[0] == "culprit" and "(Release 1) did it" in result.findings.text[0]
    again = cli(
        "bisect",
        "--from",
        "latest",
        "--repo",
        repository,
        "--direction",
        "decrease",
        "--good",
        "main~2",
        "--bad",
        "main",
        "--dry-run",
    )
    assert again.returncode == 0, again.stderr


def test_the_findings_of_a_published_bisection_add_up_to_its_headline(shared, store):
    result = perfkit.compare(shared / "reports" / "pasted" / "v2-2456.txt")
    assert "7 cases regressed" in result.headline() and "bisection_contradicts" in dict(result.warnings)
    assert (
        list(result.findings.kind) == ["unexplained", "bisection_contradicts", "improvement"]
        and result.findings.rows[1] == 1
    )
    assert "6 cases that got worse: " in result.findings.text[0]


def test_a_culprit_counts_worse_and_better_cases_apart(store):
    def run(seconds, **more):
        rows = ({"model": name, "label": name, "metric": "latency", "value": seconds[name]} for name in seconds)
        return Run(table(rows), **more)

    old, new = {"a": 1.0, "b": 1.0, "c": 1.0}, {"a": 2.0, "b": 4.0, "c": 0.1}
    pair = {"commit1": "abc", "commit2": "def", "commit1_digest": old, "commit2_digest": new | {"b": 2.0}}
    result = perfkit.compare(run(old), run(new, details=Details({"bisection": {"result": [pair]}})))
    assert "2 cases regressed" in result.headline() and result.headline().endswith("commit def for 2 cases.")
    assert result.findings.text[0].startswith(
        "Commit def explains 2 cases that got worse and 1 that got better. "
        "The change at that commit is 50 to 100% of the whole: b "
    )


def test_what_no_commit_explains_is_counted_apart_too(store):
    old, new = night("old", a=(1, 1), b=(1, 1), c=(1, 1)), night("new", a=(1, 2), b=(1, 3), c=(1, 0.1))
    result = perfkit.compare(old, replace(new, details=Details({"bisection": {"result": []}})))
    assert "2 cases regressed" in result.headline()
    assert result.findings.text[0].startswith("No commit is known for 2 cases that got worse: b ")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--good", "main", "--bad", "main~1"], "Were they swapped"),
        (["--good", "--help", "--bad", "main"], "has no commit"),
        (["--good", "main~1"], "--good REV and --bad REV"),
        (["--good", "main~1", "--bad", "main", "--build", "echo no compiler; exit 3"], "exited with 3 (no compiler)"),
        (["--good", "main~1", "--bad", "main", "--build", "sleep 60", "--build-timeout", "0.2"], "took over 0.2 s"),
        (["--good", "a", "--bad", "b", "--repo", "/"], "not a git repository"),
    ],
)
def test_a_search_that_cannot_start_says_why(store, tmp_path, arguments, message):
    library.make(tmp_path / "library", commits=2)
    done = cli("bisect", "micro/mlp", "--repo", "library", *arguments)
    assert done.returncode == 2 and message in done.stderr


def test_a_good_commit_on_another_branch_moves_to_where_the_branches_part(tmp_path):
    hashes = library.make(tmp_path / "library", commits=4)
    library.git(tmp_path / "library", "checkout", "--quiet", "-b", "release", hashes[1])
    library.git(tmp_path / "library", "commit", "--quiet", "--allow-empty", "--message", "Only here")
    line = Repository(tmp_path / "library", "", 1).line("release", "main", Side())
    assert [point.commit for point in line.points] == hashes[1:] and "another branch" in line.remark


def test_a_config_keeps_its_hashes_as_text(write):
    signals = bisection_config(
        write("c.yaml", "\ufeffstart: 1234e56\r\nend: 0012345\r\ntimeout: 2\r\ndetails:\r\n  a: 9.1\r\n")
    )
    assert (signals.start, signals.end, signals.timeout, signals.tests) == ("1234e56", "0012345", 120, ("a",))
    with pytest.raises(perfkit.PerfkitError, match="threshold cannot be"):
        bisection_config(write("c.yaml", "start: a\nend: b\nthreshold: large\n"))
