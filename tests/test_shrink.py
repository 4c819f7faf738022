"""`perfkit shrink`. A slowdown is planted by turning PyTorch's vector kernels off on one side."""

import json
import os
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest
from conftest import cli
from hypothesis import given
from hypothesis import strategies as st

import perfkit
from perfkit.diagnosis.culprits import Timing, when_compiled
from perfkit.diagnosis.operator_graph import Graph, OperatorCall

SCALAR = {"ATEN_CPU_CAPABILITY": "default"}
MODELS = """
import os
import torch
from torch import nn


def gelu_inside():
    layers = [nn.Linear(16, 16) for _ in range(4)]
    model = nn.Sequential(*layers)
    return lambda x, y: (model(x), nn.functional.gelu(y.t())), (torch.randn(4, 16), torch.randn(300, 400).bfloat16())


class Trained(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(300, 400))

    def forward(self, x):
        return nn.functional.silu(self.weight)[:4] + x


def trained():
    return Trained(), torch.randn(400)


def python_only():
    turns = 40_000 if os.environ.get("EXTRA") else 0
    return lambda x: x @ x + sum(range(turns)), torch.randn(64, 64)


def fused():
    def model(x, y):
        for _ in range(2):
            x = (x @ x).relu()
        y = (y * 2).erf().tanh()
        return x + y[0, :16], y  # a part that lost y as a result would work out only 16 of its values

    return model, (torch.randn(16, 16), torch.randn(512, 512))
"""


@pytest.fixture
def models(store, write):
    return write("models.py", MODELS)


def seconds_by(script, env):
    printed = subprocess.check_output([sys.executable, "-I", script], text=True, env=os.environ | env)
    return float(printed.splitlines()[-1])


@pytest.mark.measures
def test_the_slower_operator_comes_back_as_a_script_that_needs_only_torch(models):
    flags = ["--backends", "eager", "--threads", "single", "--target-env", "ATEN_CPU_CAPABILITY=default"]
    done = cli("shrink", f"{models}:gelu_inside", *flags, "--format", "json", "--out", "report")
    (reproducer,) = json.loads(done.stdout)["reproducers"]
    assert reproducer["operators"] == ["aten::gelu"] and reproducer["share"] > 0.5
    source = Path(reproducer["script"]).read_text()
    assert len([line for line in source.splitlines() if line]) <= 12 and "perfkit" not in source
    assert "bfloat16" in source and "as_strided((400, 300), (1, 400))" in source
    assert seconds_by(reproducer["script"], SCALAR) > 1.5 * seconds_by(reproducer["script"], {})
    issue = Path("report/issue.md").read_text()
    assert source.strip() in issue and "ATEN_CPU_CAPABILITY=default python repro.py" in issue
    assert all(output in issue for output in reproducer["outputs"])


@pytest.mark.measures
@pytest.mark.slow
def test_a_gain_is_shrunk_too_and_a_backward_operator_has_its_own_name(models):
    result = perfkit.shrink(
        f"{models}:trained", backends="eager", threads="single", mode="training", baseline_env=SCALAR
    )
    assert "aten::silu_backward" in [name for one in result.reproducers for name in one.operators]
    assert all(one.new < one.old for one in result.reproducers)


@pytest.mark.measures
@pytest.mark.slow
def test_a_slowdown_in_python_gets_no_script_and_points_to_explain(models):
    perfkit.ab(f"{models}:python_only", backends="eager", threads="single", target_env={"EXTRA": "1"}, name="seen")
    result = perfkit.shrink(runs="seen")
    assert result.answer == "worse" and result.reproducers == []
    assert "in no single operator" in result.headline() and "perfkit explain" in result.headline()


@pytest.mark.measures
@pytest.mark.slow
def test_a_compiled_slowdown_is_shrunk_to_what_is_fused(models):
    result = perfkit.shrink(f"{models}:fused", backends="inductor", threads="single", target_options={"cpp.simdlen": 1})
    operators = {name for one in result.reproducers for name in one.operators}
    assert operators & {"aten::erf", "aten::tanh"} and "aten::mm" not in operators
    assert "@torch.compile" in result.reproducers[0].source and "cpp.simdlen = 1" in result.reproducers[0].source


def chain(length):
    calls = [OperatorCall(f"aten::op{place}", "", [place], [place + 1], False, False) for place in range(length)]
    return Graph(calls, [], [], [])


@given(st.data(), st.integers(8, 300), st.integers(1, 3))
def test_the_search_finds_operators_that_are_slow_only_together(data, length, width):
    start = data.draw(st.integers(0, length - width))
    guilty = set(range(start, start + width))

    def time(part):
        return Timing(1, 1 + (guilty <= set(part)))

    (culprit,) = when_compiled(chain(length), time, extra=1)
    assert set(culprit.part) == guilty


def test_the_search_finds_independent_causes_and_blames_nothing_for_a_spread_slowdown():
    def two(part):
        return Timing(1, 1 + 0.6 * (7 in part) + 0.4 * (90 in part))

    assert [list(one.part) for one in when_compiled(chain(120), two, extra=1)] == [[7], [90]]
    assert list(when_compiled(chain(120), lambda part: Timing(1, 1 + len(part) / 120), extra=1)) == []


@pytest.mark.measures
def test_every_captured_call_can_be_made_again_and_again():
    import torch
    import torch.nn.functional as F

    from perfkit.worker import graphs

    labels, offsets = torch.tensor([-100, 3] * 20), torch.arange(0, 80, 2)

    def call():
        bags = F.embedding_bag(torch.arange(80) % 7, torch.randn(7, 9), offsets)
        return F.cross_entropy(bags.cosh_(), labels)

    graph = msgspec.convert(graphs.capture(call, whole=False), Graph)
    assert {"aten::cosh_", "aten::nll_loss_forward"} <= set(graph.operators(range(len(graph.calls))))
    for place, one in enumerate(graph.calls):
        setup, statement = graph.code_of([place])
        names = {"torch": torch}
        exec(setup, names)
        results = [eval(statement, names) for _ in range(10)]
        assert one.operator != "aten::cosh_" or torch.equal(results[0], results[-1]) and results[-1].isfinite().all()
