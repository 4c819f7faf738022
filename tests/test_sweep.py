"""Suite files with statements and grids, and the screen that comes before their verdicts."""

import subprocess
import sys

import pytest
from conftest import cli

import perfkit
from perfkit.measuring import scripts
from perfkit.measuring.matrix import expand
from perfkit.measuring.plan import Side

# The slowdown is planted: with EXTRA set, `slowed` does its work eight times. As in torch 2.14.1, another operator
# hides it for as long as the process lives.
PLANTED = '''
backends = "eager"
threads = "single"
threshold = "50%"
setup = """
import os
x = torch.randn($n, 64).to(torch.$dtype)
turns = 8 if os.environ.get("EXTRA") and not hasattr(torch, "is_hidden") else 1
"""
grid = { dtype = ["float32", "float64"] }

[[group]]
name = "$op"
stmt = "torch.$op(x)"
grid = { op = ["sin", "cos", "exp", "tanh"], n = [32, 48, 64] }

[[group]]
name = "hiding"
stmt = "torch.is_hidden = x.sum()"
grid.n = [8, 16]

[[group]]
name = "slowed"
stmt = "[x.erf() for _ in range(turns)][0]"
grid.n = { large = 256 }

[[group]]
name = "breaking"
stmt = "x.view(turns + 63, -1)"
grid = { n = [64], dtype = ["float32"] }
'''


def cases(*workloads, **settings):
    return [recipe.case for recipe in expand(list(workloads), settings, None)]


def test_the_ops_suite_is_broad():
    ops = cases("ops")
    assert len(ops) == len(set(ops)) >= 1000
    assert {case.dtype for case in ops} >= {"float32", "bfloat16", "float16", "int64", "uint8"}
    assert {case.layout for case in ops} == {"first", "last"}
    assert {case.mode for case in ops} == {"inference", "training"}
    kinds = {"exp", "sum", "gather", "sort", "to_int32", "max_pool2d", "layer_norm", "conv2d", "mm", "attention"}
    assert kinds | {"conv2d_backward"} <= {case.model for case in ops}


def test_a_glob_and_a_dtype_pick_some_of_the_suite():
    picked = {(case.model, case.dtype) for case in cases("ops/*_norm", dtype="float16")}
    assert picked == {(f"{kind}_norm", "float16") for kind in ("batch", "group", "instance", "layer", "rms")}


def test_a_grid_gives_a_case_for_each_point(write):
    suite = write(
        "s.toml", '[[group]]\nsetup = "x = torch.ones($n)"\nstmt = "x.$op()"\ngrid = { n = [1, 2], op = ["sum"] }'
    )
    recipes = expand([str(suite)], {}, None)
    assert [(one.case.model, one.case.variant, one.setup, one.stmt) for one in recipes] == [
        ("x.sum()", f"n={n}", f"x = torch.ones({n})", "x.sum()") for n in (1, 2)
    ]


def test_a_grid_takes_shapes(write):
    suite = write("s.toml", '[[group]]\nstmt = "torch.ones($size)"\ngrid.size = [[32, 64], [8]]')
    assert [one.stmt for one in expand([str(suite)], {}, None)] == ["torch.ones([32, 64])", "torch.ones([8])"]


def test_a_script_returns_what_its_statement_works_out_without_gradients(write):
    group = 'backends = "eager"\nsetup = "x = torch.ones(1, requires_grad=True)"\nstmt = "if True: x * 3"\ngrid.n = [1]'
    (recipe,) = expand([str(write("s.toml", f"[[group]]\n{group}"))], {}, None)
    source = scripts.script_of(recipe, "eager", [Side(), Side()], 1.0) + "print(call())"
    assert subprocess.check_output([sys.executable, "-c", source], text=True).endswith("tensor([3.])\n")


def test_two_scripts_never_share_a_name():
    first = scripts.file_name("sum (dim=1)")
    assert scripts.numbered(scripts.file_name("sum (dim=-1)"), [first]) != first


@pytest.mark.parametrize(
    ("group", "says"),
    [
        ('stmt = "1 + $m"\ngrid.n = [1]', r"s\.toml.*\$m"),
        ('stmt = "1 + $n"\ngrid = [1]', r"s\.toml.*`grid` must be a table"),
        ('stmt = "1 + $n"\ngrid.n = []', r"s\.toml.*\bn\b.*no value"),
        ('stmt = "1"\ngrid = { a = %s, b = %s }' % ((list(range(400)),) * 2), "over 100,000 points"),
    ],
    ids=["unknown parameter", "no table", "no values", "too many"],
)
def test_a_bad_grid_is_refused(store, write, group, says):
    with pytest.raises(perfkit.PerfkitError, match=says):
        perfkit.run(str(write("s.toml", f"[[group]]\n{group}")), quiet=True)


@pytest.mark.measures
@pytest.mark.slow
def test_every_case_of_the_ops_suite_runs(store):
    run = perfkit.run("ops", processes=1, quiet=True)
    latencies = run.summary().query("metric == 'latency'")
    assert len(latencies) == len(cases("ops"))
    assert latencies.query("status != 'ok'").model.tolist() == []


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    (folder / "planted.toml").write_text(PLANTED)
    return perfkit.ab(str(folder / "planted.toml"), target_env={"EXTRA": "1"}, store=folder / "data", quiet=True)


@pytest.mark.measures
def test_the_screen_finds_a_slowdown_that_another_operator_would_hide(swept):
    flagged = swept.rows.query("metric == 'latency' and verdict in ['regression', 'broke']")
    assert sorted(zip(flagged.model, flagged.dtype, flagged.verdict, strict=True)) == [
        ("breaking", "float32", "broke"),
        ("slowed", "float32", "regression"),
        ("slowed", "float64", "regression"),
    ]
    assert swept.answer == "worse"


@pytest.mark.measures
def test_only_suspects_get_processes_of_their_own(swept):
    with_memory = set(swept.rows.query("metric == 'peak_memory'").model)
    assert "slowed" in with_memory and len(swept.rows.query("metric == 'peak_memory'")) < 15
    (screened,) = (warning.text for warning in swept.warnings if warning.code == "screened")
    assert "for a slowdown of 50%" in screened and "could see a change of" in screened


@pytest.mark.measures
def test_the_report_of_a_sweep_has_a_script_that_reproduces_each_regression(swept, tmp_path, monkeypatch):
    done = cli("report", "latest", "--store", swept.store, "--out", tmp_path)
    assert done.returncode == 0, done.stderr
    assert "Operator by dtype" in (tmp_path / "report.html").read_text()
    assert "x.erf()" in (tmp_path / "issue.md").read_text()
    files = sorted(tmp_path.glob("repro*.py"))
    assert len(files) == 2

    def seconds():
        return float(subprocess.check_output([sys.executable, "-I", files[0]], text=True).split()[-1])

    old = seconds()
    monkeypatch.setenv("EXTRA", "1")
    assert seconds() > 2 * old
