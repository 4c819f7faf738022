"""Explanations of faults planted in a small block, with real compilation."""

from dataclasses import replace

import pytest
from conftest import ROOT, as_json, night

import perfkit
from perfkit.diagnosis import kernels
from perfkit.diagnosis.causes import Diagnosis

BLOCK = f"{ROOT}/tests/evaluation/faults.py:block"
ONCE = {"threads": "single", "compiles": 0, "processes": 1, "quiet": True}


def as_if_sure(result):
    """One pair of processes proves no slowdown, and more are slow. So the diagnosis is asked as if it were proven."""
    return replace(result.diagnosis, row=replace(result.diagnosis.row, verdict="regression"))


@pytest.mark.slow
@pytest.mark.measures
def test_a_break_a_fallback_and_a_copy_are_each_seen(store):
    result = perfkit.explain(
        BLOCK, backends="inductor", target_env={"PERFKIT_FAULT": "graph_break fallback copy"}, **ONCE
    )
    seen = as_json(result)["diagnosis"]
    assert seen["new_fallbacks"] == ["aten::relu"] and "graph_break" in seen["new_graph_breaks"][0]
    assert any(cost.copies_more for cost in result.diagnosis.costs)
    assert {"Dynamo tracing", "kernel compilation"} <= {name for name, old, new in result.diagnosis.phases() if old}


@pytest.mark.measures
def test_a_recompilation_on_every_call_is_named_with_its_guard(store):
    result = perfkit.explain(BLOCK, backends="aot_eager", target_env={"PERFKIT_FAULT": "recompilation"}, **ONCE)
    assert result.diagnosis.conclusion.kind == "recompilation" and "label" in result.headline()


def kernel(name, size, body="auto tmp1 = std::max(tmp0, 0);"):
    loop = f"for(int64_t x0=static_cast<int64_t>(0L); x0<static_cast<int64_t>({size}L); x0+=1)"
    return f"{name} = async_compile.cpp_pybinding(['float*'], r'''\n#include \"/tmp/{name}/prefix.h\"\n{loop}\nauto tmp0 = in_ptr0[x0];\n{body}\nout_ptr0[x0] = tmp1;\n''')\n"


def diagnosis(old, new, metric="latency"):
    """From synthetic inspections, for a comparison in which `metric` doubled."""
    result = perfkit.compare(night("old", m=(1, 1)), night("new", m=(1, 2 if metric == "latency" else 1)))
    row = result.results[1]
    result.by_key[row.key._replace(metric=metric)] = replace(row, verdict="regression", change=1.0)
    return Diagnosis(result, row, *({"outside": 0.1, "operators": {}} | side for side in (old, new)))


def test_kernels_are_matched_under_other_names_and_their_diff_is_quiet(store):
    old = kernel("cpp_fused_add_relu_0", 64) + kernel("cpp_fused_add_relu_1", 4096) + kernel("cpp_fused_sum_2", 7)
    new = kernel("cpp_fused_0", 4096) + kernel("cpp_fused_relu_add_1", 64).replace("tmp1", "tmp9")
    pairs = kernels.match(kernels.kernels([old]), kernels.kernels([new]))
    assert [[k and k.name for k in pair] for pair in pairs] == [
        ["0/cpp_fused_add_relu_1", "0/cpp_fused_0"],
        ["0/cpp_fused_add_relu_0", "0/cpp_fused_relu_add_1"],
        ["0/cpp_fused_sum_2", None],
    ]
    assert [name for name, _ in diagnosis({"code": [old]}, {"code": [new]}).diffs()] == ["cpp_fused_sum"]


def test_a_cause_is_named_only_if_it_holds_most_of_the_slowdown(store):
    old = {"operators": {f"aten::op{n}": [1.0, 1] for n in range(4)}}
    even = {"operators": {f"aten::op{n}": [2.0, 1] for n in range(4)}}
    assert "No single cause stands out" in diagnosis(old, even).conclusion.text
    assert (
        "All of the slowdown is in aten::op2"
        in diagnosis(old, {"operators": old["operators"] | {"aten::op2": [5, 1]}}).conclusion.text
    )
    assert diagnosis(old, {"operators": old["operators"] | {"aten::clone": [4, 1]}}).conclusion.kind == "copy"


def test_a_harmless_fallback_or_break_is_not_blamed_for_a_copy(store):
    old = {"operators": {"aten::mm": [1.0, 1]}}
    falls = {
        "code": ["    buf0 = torch.ops.aten.erf.default(x)"],
        "operators": old["operators"] | {"aten::erf": [1.0, 1]},
    }
    breaks = {"graph_breaks": ["print"], "operators": old["operators"] | {"aten::add": [1.0, 1]}}
    for kind, new in (("fallback", falls), ("graph_break", breaks)):
        assert diagnosis(old, new).conclusion.kind == kind
        assert (
            diagnosis(old, new | {"operators": new["operators"] | {"aten::clone": [9.0, 1]}}).conclusion.kind == "copy"
        )


def test_compile_time_is_divided_by_phase(store):
    old, new = ({"phases": {"Dynamo tracing": 1, "kernel compilation": s}, "compile_seconds": 1.5 + s} for s in (2, 6))
    assert "100% of that is in kernel compilation" in diagnosis(old, new, "compile_latency").conclusion.text


def test_more_than_one_case_is_refused(store):
    with pytest.raises(perfkit.PerfkitError, match="one case on one backend"):
        perfkit.explain("micro")
