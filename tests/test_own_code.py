"""Statements, cells, Python objects and two workloads, in real workers. Each planted slowdown is many times over."""

import json
import subprocess
import sys
import threading

import nbformat
import papermill
import pytest
import torch
from conftest import PATIENCE, cli, rows_of, values
from IPython.core.interactiveshell import InteractiveShell
from test_repro import commands_of, dry_run

import perfkit
from perfkit.measuring.own_code import split_cell

pytestmark = pytest.mark.measures
ONCE = {"processes": 1, "quiet": True}
FACTORIES = """
import time, torch

def a():
    return torch.nn.Linear(64, 64), (torch.randn(8, 64),)

def b():
    model, inputs = a()
    return (lambda x: [model(x) for _ in range(50)][-1]), inputs

def scaled():
    model, inputs = a()
    return (lambda x: -5 * model(x)), inputs

def only_nan():
    _, inputs = a()
    nan = torch.full((8, 64), torch.nan)
    return (lambda x: nan), inputs

def training():
    model, (x,) = a()
    optimizer = torch.optim.AdamW(model.parameters())
    def step():
        optimizer.zero_grad()
        loss = model(x).square().mean()
        loss.backward()
        optimizer.step()
        return loss
    return step, ()

def compiled():
    return torch.compile(lambda x: x.sin() + 1, backend="aot_eager"), (torch.ones(8),)

class Decoder(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.cache = torch.zeros(0, 256)
    def forward(self, x):
        self.cache = torch.cat([self.cache, x])
        return (self.cache @ x.T).softmax(0).sum()

def growing():
    return Decoder(), (torch.randn(4, 256),)

def with_reset():
    model = Decoder()
    def reset():
        model.cache = torch.zeros(0, 256)
        time.sleep(0.02)
    return dict(model=model, inputs=(torch.randn(4, 256),), reset=reset)

def cycling():
    return dict(model=time.sleep, cycle=[0.001, 0.001, 0.028])

def cache_as_input():
    def model(x, cache):
        assert not cache
        cache.append(x)
    cache = []
    return dict(model=model, inputs=(torch.ones(1), cache), reset=cache.clear)

def lazy():
    return torch.nn.LazyLinear(4), (torch.ones(2, 3),)

def mistyped():
    return (lambda x: x.sinn()), (torch.ones(2),)

def only_small(batch_size):
    return torch.nn.Linear(1, 1), (torch.ones(batch_size).view(1),)

def any_size(batch_size):
    return torch.nn.Linear(1, 1), (torch.ones(batch_size, 1),)

@torch.no_grad()
def bare(x):
    return x
"""


@pytest.fixture
def v(store, write):
    write("v.py", FACTORIES)


@pytest.fixture
def run_cell(store, tmp_path, monkeypatch):
    """Run a cell in IPython, and return its value or raise its error. The notebook has a variable `name`."""
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # the shell replaces it
    shell = InteractiveShell()
    perfkit.load_ipython_extension(shell)
    shell.user_ns["name"] = "the notebook's"
    return lambda cell: shell.ev(shell.transform_cell(cell))


def latency(result):
    (row,) = result.frame.query("metric == 'latency'").itertuples()
    return row


def test_a_statement_is_timed_as_it_stands_and_can_assign(store):
    setup = ["x = torch.ones(4, requires_grad=True)", "calls = 0"]
    run = perfkit.run(stmt=["calls += 1", "(x * calls).sum().backward()"], setup=setup, **ONCE)
    ((model, backend, _),) = (key for key in values(run) if key[2] == "latency")
    assert (model, backend) == ("calls += 1 (x * calls).sum().backward()", "as-is")
    assert 0 < values(run)[model, backend, "latency"] < 0.01 and len(run.cases()) == 1


@pytest.mark.slow
def test_a_statement_compiles_with_torch_compiles_and_dynamos_options(store):
    setup = (
        "def f(x):\n    assert torch._dynamo.config.specialize_float\n    torch._dynamo.graph_break()\n    return x + 1"
    )
    options = {"options": ["dynamo.specialize_float=True"], "target_options": ["fullgraph=True"]}
    result = perfkit.ab(stmt="f(torch.ones(2))", setup=setup, backends="aot_eager", **options, **ONCE)
    assert latency(result).verdict == "broke" and "Unsupported" in latency(result).new_reason


@pytest.mark.slow
def test_two_workloads_are_set_against_each_other(v):
    done = cli("ab", "--baseline", "v.py:a", "--target", "v.py:b", "--backends", "eager", "--threads", "single",
               "--threshold", "50%", "--gate", "--format", "markdown")  # fmt: skip
    assert done.returncode == 1 and done.stdout.startswith("## Against v.py:a, 1 case regressed")
    assert "| Code | v.py:a | v.py:b |" in done.stdout and "different results" not in done.stdout
    for verb, *arguments in commands_of(done.stdout.partition("```sh\n")[2].partition("```")[0].split("\n")):
        assert "Baseline: v.py:a" in dry_run(verb, *arguments)


@pytest.mark.slow
def test_the_same_sides_say_so_first(v):
    done = cli("ab", "v.py:a", "v.py:b", "--backends", "eager", "--threads", "single", "--processes", 1)
    advice = "perfkit ab --baseline v.py:a --target v.py:b"
    assert done.stderr.startswith("Both sides are the same") and advice in done.stderr.partition("\n")[0]
    assert perfkit.compare("latest").headline().startswith("Both sides are the same")


def test_other_results_from_the_same_inputs_and_weights_are_told(v):
    result = perfkit.ab(baseline="v.py:a", target="v.py:scaled", backends="eager", threads="single", **ONCE)
    assert "different results from the same inputs and weights" in dict(result.warnings)["outputs_differ"]
    assert latency(result).doubt == "outputs_differ"


@pytest.mark.slow
@pytest.mark.parametrize(
    "sides",
    [
        ["--baseline-stmt", "x @ x", "--target-stmt", "x * x", "--setup", "x = torch.randn(300, 300)"],
        ["--baseline", "v.py:b", "--target", "v.py:only_nan", "--backends", "eager", "--threads", "single"],
    ],
)
def test_a_target_that_is_faster_by_computing_something_else_does_not_pass(v, sides):
    done = cli("ab", *sides, "--threshold", "50%", "--gate")
    result = perfkit.compare("latest")
    row = latency(result)
    assert (row.verdict, row.outputs_differ, result.answer) == ("incomparable", True, "cannot_tell")
    assert row.high < 0 and done.returncode == 3 and "gave different results" in " ".join(done.stdout.split())


def test_two_functions_have_their_outputs_compared(store):
    result = perfkit.ab(baseline=lambda x: x @ x, target=lambda x: x * x, inputs=(torch.ones(4, 4),), **ONCE)
    assert latency(result).outputs_differ and result.answer == "cannot_tell"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("baseline", "target", "differ"),
    [
        ("x.mul_(2)", "x *= 2", False),
        ("x + 1", "x.add_(1)", False),
        ("x + 1", "x.add_(2)", True),
        ("y = x.sum(); x.add_(1); y", "x.sum()", True),  # the first calls agree, but the target does less
        (
            "torch.rand(9) + random.random() + numpy.random.rand() + x",
            "x + (torch.rand(9) + random.random() + numpy.random.rand())",
            False,
        ),
    ],
)
def test_work_in_place_and_random_numbers_are_no_difference(store, baseline, target, differ):
    setup = "import numpy, random; x = torch.randn(9)"
    result = perfkit.ab(baseline_stmt=baseline, target_stmt=target, setup=setup, **ONCE)
    assert latency(result).outputs_differ == differ and ("outputs_differ" in dict(result.warnings)) == differ


@pytest.mark.slow
def test_the_same_code_on_the_same_build_is_not_in_doubt_whatever_it_returns(store):
    assert not latency(perfkit.ab(stmt="list(os.urandom(16))", setup="import os", **ONCE)).outputs_differ


@pytest.mark.slow
def test_outputs_that_cannot_be_compared_are_not_said_to_differ(store):
    setup = "class Own(torch.Tensor): pass\nx = torch.ones(4).as_subclass(Own)"
    result = perfkit.ab(baseline_stmt="x + x", target_stmt="2 * x", setup=setup, **ONCE)
    assert list(dict(result.warnings)) == ["outputs_unchecked"] and not latency(result).outputs_differ


@pytest.mark.slow
def test_as_is_takes_a_training_step_and_a_compiled_function_which_others_point_to(v):
    run = perfkit.run("v.py:training", "v.py:compiled", backends="as-is,eager,aot_eager", threads="single", **ONCE)
    found = run.summary().query("metric == 'latency'").set_index(["model", "backend"])
    assert (found.xs("as-is", level=1)["value"] > 0).all() and values(run)["compiled", "as-is", "graphs"] == 1
    others = found.drop("as-is", level=1)
    assert len(others) == 4 and others["reason"].str.contains("--backends as-is").all()


@pytest.mark.slow
def test_a_growing_time_is_told_and_a_reset_or_a_cycle_is_not_timed(v):
    run = perfkit.run("v.py:growing", "v.py:with_reset", "v.py:cycling", backends="eager", threads="single", **ONCE)
    ((code, text),) = run.notices
    assert (
        code == "growing" and text.startswith("For growing (eager), its time keeps growing") and "Likewise" not in text
    )
    assert values(run)["with_reset", "eager", "latency"] < 0.02 / 2
    assert 0.01 <= values(run)["cycling", "eager", "latency"] < 0.028


OUTPUTS = """
from perfkit.worker import outputs, statements
for text in ["with torch.no_grad(): k * x", "for _ in x: y = k * x", "a, b = x, {'n': k}", "(k * x).numpy()[::-1]", "x *= k"]:
    function = statements.as_function(text, statements.namespace_of("x = torch.ones(2); k = -5.0"))
    print(float(outputs.snapshot(function())[-1].mean()), outputs.snapshot(10**100))
"""


def test_a_statements_output_is_that_of_its_last_line():
    assert subprocess.run([sys.executable, "-c", OUTPUTS], capture_output=True, text=True).stdout == "-5.0 []\n" * 5


@pytest.mark.slow
def test_confirm_gives_each_run_its_own_set_up(store):
    for name, turns in (("old", 1), ("new", 30)):
        perfkit.run(
            stmt="for _ in range(turns): x.sin()", setup=f"x = torch.ones(999); turns = {turns}", name=name, **ONCE
        )
    assert "the code of" in dict(perfkit.compare("old", "new").warnings)["environment_changed"]
    assert latency(perfkit.confirm("old", "new", threshold="50%", quiet=True)).confirmed


@pytest.mark.slow
def test_a_reset_reaches_the_inputs_and_lazy_weights_are_no_fault(v):
    result = perfkit.ab("v.py:cache_as_input", "v.py:lazy", backends="eager", threads="single", **ONCE)
    assert set(result.frame.new_status) == {"ok"}


@pytest.mark.slow
def test_an_option_that_compiles_nothing_and_an_object_across_commits_clear_nothing(store):
    result = perfkit.ab(stmt="torch.ones(9)", target_options=["cpp.simdlen=1"], **ONCE)
    assert "the options have no effect" in dict(result.warnings)["option_unused"]
    with pytest.raises(perfkit.PerfkitError, match="every commit would run the same code"):
        perfkit.ab(lambda: 1, baseline_rev="main")
    assert list(perfkit.cases(lambda: 1, lambda: 2)["model"]) == ["lambda", "lambda 2"]


@pytest.mark.slow
def test_a_statement_cycles_through_a_list_with_a_reset(store):
    code = {"stmt": "assert not seen; seen.append(t); time.sleep(t)", "reset": "seen = []", "cycle": "t"}
    run = perfkit.run(setup="import time; t = [0.0, 0.02]", **code, **ONCE)
    assert 0.01 <= run.summary().query("metric == 'latency'")["value"].item() < 0.02


OBJECTS = """
import json, torch, perfkit
class Net(torch.nn.Linear):
    def forward(self, x):
        return super().forward(x).relu()
net = Net(64, 64)
def slow(x):
    return [net(x) for _ in range(50)][-1]
result = perfkit.ab(baseline=net, target=slow, inputs=(torch.randn(8, 64),), processes=1, quiet=True)
print(perfkit.write(result, "json"))
"""


@pytest.mark.slow
def test_a_callers_own_module_and_function_are_sent_with_their_inputs(store):
    done = subprocess.run([sys.executable, "-c", OBJECTS], capture_output=True, text=True, timeout=PATIENCE)
    document = json.loads(done.stdout)
    assert document["baseline"]["name"] == "Net" and document["rows"][0]["change"] > 5 and document["warnings"] == []


@pytest.mark.slow
def test_what_cannot_be_sent_points_to_the_magic(store, old_python):
    lock = threading.Lock()
    with pytest.raises(perfkit.PerfkitError, match="cannot be sent.*%%perfkit"):
        perfkit.run(lambda: lock.locked())
    with pytest.raises(
        perfkit.PerfkitError, match="cannot be sent to .*No module named 'pytest'.*%%perfkit|another version"
    ):
        perfkit.run(lambda: pytest.approx(1), python=old_python, **ONCE)


@pytest.mark.slow
def test_a_cell_is_measured_shown_and_returned_and_compares_two_builds(store, tmp_path, old_python):
    cell = "x = torch.ones(64, 64)\nfor _ in range(2):\n    x @ x"
    sources = [
        "%load_ext perfkit",
        f"%%perfkit --processes 1\n{cell}",
        "print(type(_).__name__)",
        f"%%perfkit --processes 1 --baseline-python {old_python}\n{cell}",
        "print(_.baseline.software['torch'], _.target.software['torch'] != _.baseline.software['torch'])",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    cells = papermill.execute_notebook(
        notebook, None, kernel_name="python3", language="python", progress_bar=False
    ).cells
    assert "Latency" in cells[1].outputs[-1].data["text/html"] and "[1/1]" in str(cells[1].outputs)
    assert cells[2].outputs[0].text == "Run\n" and "Change" in cells[3].outputs[-1].data["text/html"]
    assert cells[4].outputs[0].text.startswith("2.7") and cells[4].outputs[0].text.endswith("True\n")


def test_the_code_on_a_cells_line_reaches_the_worker_as_typed(run_cell):
    statement = 'len({1, 2, 3}) + len("$name {name}")'
    result = run_cell(f"%%perfkit --processes 1 --baseline-stmt '{statement}'\n{statement}")
    assert result.baseline.name == f"“{statement}”" and result.headline().startswith("Both sides are the same")


def test_with_both_statements_on_the_line_the_whole_cell_is_the_set_up(run_cell):
    line = "%%perfkit --processes 1 --baseline-stmt 'f(x)' --target-stmt 'x + x'"
    row = latency(run_cell(f"{line}\nx = torch.ones(2)\ndef f(x):\n    return 2 * x"))
    assert (row.model, row.old_status, row.new_status, row.outputs_differ) == ("x + x", "ok", "ok", False)


def test_with_stmt_on_the_line_the_whole_cell_is_the_set_up(run_cell):
    run = run_cell("%%perfkit --processes 1 --stmt 'x + y'\nx = torch.ones(2)\ny = 1")
    assert values(run)["x + y", "as-is", "latency"] > 0


def test_a_typo_in_a_cells_baseline_is_an_error(run_cell):
    message = "The baseline, “x.sinn..”, failed.*AttributeError.*'sinn'. Correct the baseline's code"
    with pytest.raises(perfkit.PerfkitError, match=message):
        run_cell("%%perfkit --baseline-stmt 'x.sinn()'\nx = torch.ones(2)\nx.sin()")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("code", "status", "said"),
    [
        ("--setup x=torch.ones(2) --baseline-stmt x.sinn() --stmt x.sin()", 2, "The baseline, “x.sinn()”, failed"),
        ("--baseline v.py:mistyped --target v.py:a --backends eager", 2, "The baseline, v.py:mistyped, failed"),
        ("--setup x=torch.ones(2) --baseline-stmt x.sin() --target-stmt x.sinn()", 1, "newly failed"),
        ("--setup x=torch.sinn(2) --baseline-stmt x+x --target-stmt 2*x", 2, "Correct the set-up"),
        ("--setup x=torch.sinn(2) --stmt x+x --target-env NEW=1", 3, "fails on both sides"),
    ],
)
def test_a_typo_shows_its_exception_and_does_not_pass_the_gate(v, code, status, said):
    done = cli("ab", *code.split(), "--threads", "single", "--quiet", "--gate")
    text = " ".join((done.stdout + done.stderr).split())
    assert done.returncode == status and said in text
    assert "AttributeError" in text and "no attribute 'sinn'" in text and "Fixed" not in text


@pytest.mark.slow
def test_a_baseline_that_fails_in_a_later_case_names_it_and_leaves_the_name_free(v):
    options = {"target": "v.py:any_size", "backends": "eager", "threads": "single", "name": "sizes", **ONCE}
    with pytest.raises(perfkit.PerfkitError, match=r"v.py:only_small, failed.*RuntimeError.*leave out the case.*7"):
        perfkit.ab(baseline="v.py:only_small", batch_size=[1, 7], **options)
    assert latency(perfkit.ab(baseline="v.py:only_small", batch_size=1, **options)).old_status == "ok"


@pytest.mark.slow
@pytest.mark.parametrize("flags", [["stmt"], ["baseline_stmt", "target_stmt"]])
def test_the_same_code_that_fails_only_on_the_baseline_is_fixed(store, flags):
    code = dict.fromkeys(flags, "os.environ['MENDED']")
    assert latency(perfkit.ab(setup="import os", target_env=["MENDED=1"], **code, **ONCE)).verdict == "fixed"


def test_a_cell_is_split_before_its_last_statement():
    assert split_cell("a = 'é'; f(a)  # timed\n") == ("a = 'é'", "f(a)")
    assert split_cell("a = 1\nwith b:\n    f(a)\n") == ("a = 1", "with b:\n    f(a)")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "--stmt", "f(x"], "--stmt has a syntax error in line 1"),
        (["ab", "--stmt", "1", "--setup", "x ="], "--setup has a syntax error"),
        (["explain", "--stmt", "f(x)", "--setup", "x = 1"], "uses f, and does not define it"),
        (["ab", "--baseline-stmt", "y", "--target-stmt", "1"], "--baseline-stmt or its set-up uses y"),
        (["bisect", "--stmt", "return 1", "--repo", "."], "syntax error"),
        (["run", "v.py:bare"], "--stmt 'bare(x)'"),
        (["run", "v.py:bare(x)"], "is a call"),
        (["run", "broken.py:f"], "broken.py has a syntax error in line 2"),
        (["run", "v.py:a", "--setup", "x = 1"], "Give that with --stmt"),
        (["run", "--stmt", "1", "--dtype", "bfloat16"], "--dtype has no effect"),
        (["run", "--stmt", "1", "--option", "dynamic=True"], "argument of torch.compile"),
        (["ab", "--baseline", "v.py:a"], "the target has 0"),
        (["ab", "--baseline", "micro", "--target", "v.py:a"], "the baseline has 4"),
        (["ab", "v.py:a", "--baseline-rev", "main"], "not a git repository"),
    ],
)
def test_bad_input_is_refused_before_any_worker_starts(v, write, monkeypatch, arguments, message):
    write("broken.py", "def f():\n    return (\n")
    monkeypatch.setattr("perfkit.measuring.workers.Worker.__init__", None)
    done = cli(*arguments)
    assert done.returncode == 2 and message in done.stderr


MEASUREMENTS = """
import json, perfkit
from torch.utils import benchmark
def measured(times):
    options = {"label": "sums", "description": "small", "setup": "x = torch.ones(100)"}
    return [benchmark.Timer(f"for _ in range({times}): x.{name}()", sub_label=name, **options).blocked_autorange(min_run_time=0.05)
            for name in ("sum", "mean")]
old, new = measured(1), measured(30)
assert perfkit.load(old[0]).summary()["value"].item() == __import__("statistics").median(old[0].times)
print(perfkit.write(perfkit.compare(benchmark.Compare(old), new), "json"))
"""


@pytest.mark.slow
def test_measurements_of_torch_utils_benchmark_are_loaded(store):
    done = subprocess.run([sys.executable, "-c", MEASUREMENTS], capture_output=True, text=True, timeout=PATIENCE)
    rows = json.loads(done.stdout)["rows"]
    assert [(row["suite"], row["model"], row["verdict"]) for row in rows] == [
        ("sums", name, "regression") for name in ("sum", "mean")
    ]
    with pytest.raises(perfkit.PerfkitError, match="A dict is not a run"):
        perfkit.load({})


@pytest.mark.slow
def test_explain_takes_two_statements(store):
    setup = "x = torch.randn(300, 300)"
    result = perfkit.explain(baseline_stmt="x + 1", target_stmt="(x + 1).exp().exp() @ x", setup=setup, quiet=True)
    assert rows_of(result) and "aten::mm" in result.headline()
