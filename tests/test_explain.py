"""Explanations of faults planted in a small block, with real compilation."""

import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from conftest import ROOT, as_json, cli, rows_of

import perfkit
from perfkit.diagnosis import kernels
from perfkit.diagnosis.causes import Diagnosis
from perfkit.diagnosis.eager_costs import OperatorReplay
from perfkit.diagnosis.kernel_structure import Structure, structural_changes
from perfkit.diagnosis.side_profile import SideProfile
from perfkit.diagnosis.switches import Attempt, OptionSearch, to_try
from perfkit.notebook import clocks, operators, traces
from perfkit.records import Run, table
from perfkit.store import Store

BLOCK = f"{ROOT}/tests/evaluation/faults.py:block"
PAIRED = {"threads": "single", "compiles": 0, "budget": 60, "quiet": True}
ONCE = {"threads": "single", "compiles": 0, "processes": 1, "quiet": True}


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


def diagnosis(old, new, metric="latency", factor=2):
    """From synthetic inspections, for a comparison in which `metric` grew by `factor`."""

    def run(values):
        return Run(
            table({"model": "m", "backend": "inductor", "metric": name, "value": values[name]} for name in values)
        )

    before = {"latency": 1.0, "compile_latency": 1.0}
    result = perfkit.compare(run(before), run(before | {metric: factor}))
    row = rows_of(result)["m", "inductor", "latency"]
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


@pytest.mark.parametrize(
    ("metric", "factor", "words"),
    [
        ("latency", 1.72, "72.0% slower."),
        ("latency", 3.279, "3.28 times slower."),
        ("latency", 12.6, "12.6 times slower."),
        ("compile_latency", 3.279, "3.28 times slower to compile."),
    ],
)
def test_a_conclusion_gives_the_change_as_a_headline_does(store, metric, factor, words):
    assert diagnosis({}, {}, metric, factor).conclusion.text.startswith(f"m on inductor is {words}")


def test_more_than_one_case_is_refused(store):
    with pytest.raises(perfkit.PerfkitError, match="one case on one backend"):
        perfkit.explain("micro")


CHECKS = """
import os, torch

def validate(x):
    return sum(len(str(size)) for size in range(40))

def model():
    checks = int(os.environ["CHECKS"])
    def call(x):
        for _ in range(checks):
            validate(x)
        return x + 1
    return call, (torch.ones(8),)
"""


@pytest.mark.slow
@pytest.mark.measures
def test_time_in_python_is_traced_to_a_function(store, write):
    sides = {"baseline_env": {"CHECKS": "1"}, "target_env": {"CHECKS": "60"}}
    result = perfkit.explain(f"{write('checks.py', CHECKS)}:model", backends="eager", **sides, **PAIRED)
    assert result.diagnosis.conclusion.kind == "python" and "the workload's own code" in result.headline()
    validate = next(cost for cost in result.diagnosis.functions if cost.function == "validate")
    assert (validate.old_calls, validate.new_calls) == (1, 60)


PLANTED = """
import os, torch

@torch.library.custom_op("planted::keep", mutates_args=())
def keep(x: torch.Tensor) -> torch.Tensor:
    return x.clone()

def model():
    repeats = int(os.environ["REPEATS"])
    def call(x, small):
        y = x @ x
        for _ in range(repeats):
            torch.lgamma(x)
        return y, keep(small) if repeats > 1 else small
    return call, (torch.rand(256, 256) + 1, torch.ones(4))
"""


@pytest.mark.slow
@pytest.mark.measures
def test_an_eager_operator_gets_its_share_and_a_call_has_one_time(store, write):
    sides = {"baseline_env": {"REPEATS": "1"}, "target_env": {"REPEATS": "8"}}
    result = perfkit.explain(f"{write('planted.py', PLANTED)}:model", backends="eager", **sides, **PAIRED)
    assert re.search(r"aten::lgamma on float32\[256, 256\], which is called 8 times instead of 1", result.headline())
    times, row = operators(result).set_index("name"), rows_of(result)["model", "eager", "latency"]
    assert times.share["aten::lgamma"] > 0.6 and abs(times.share["aten::mm"]) < 0.1
    assert [times.old.sum(), times.new.sum()] == pytest.approx([row.old, row.new]) == list(clocks(result).wall)
    assert "planted::keep" in dict(result.warnings)["not_replayed"]


def test_a_replayed_operator_has_changed_only_if_its_interval_says_so():
    calls = [
        ["aten::sinh", 1.0, 10.0, 8.0, 10.0],
        ["aten::mm", 2.0, 4.0, -0.1, 3.0],
        ["aten::erf", 1.0, 1.0, -0.1, 0.1],
        ["aten::new", None, 1.0, None, None],
        ["aten::odd", None, None, None, None],
    ]
    times = pd.DataFrame(calls, columns=["operator", "old", "new", "low", "high"]).eval("signature = operator")
    shared = {"aten::sinh": 1, "aten::mm": 2}
    counts = [pd.Series(shared | {"aten::erf": 1}), pd.Series(shared | {"aten::new": 3, "aten::odd": 1})]
    replay = OperatorReplay.of(times, counts, [])
    assert {cost.name: (cost.old, cost.new) for cost in replay.costs(SideProfile(), SideProfile(), 7.0, 19.0)} == {
        "aten::sinh": (1, 10),
        "aten::mm": (4, 4),
        "aten::erf": (1, None),
        "aten::new": (None, 3),
        "(outside operators)": (1, 2),
    }
    assert "aten::odd" in replay.caveat()


def test_a_profile_is_paired_by_round_and_adds_up_to_the_timing(store):
    speeds = [1, 1, 1, 1, 3, 3, 3, 3, 3, 3]  # of the machine
    busy = [3, 3, 1, 1, 3, 3, 3, 3, 1, 1]  # another program lands on one side's operator in some rounds

    def side(kernel, other):
        return {"wall": 9.0, "outside": 0.0, "operators": {"a::slow": kernel, "a::same": other}}

    old = side([3, 1, speeds], [3, 1, speeds])
    new = side([9, 1, [3 * speed for speed in speeds]], [6, 1, busy])
    lines = {cost.name: (cost.old, cost.new, share) for cost, share in diagnosis(old, new).whole_call()}
    assert lines == {"a::slow": pytest.approx((0.5, 1.5, 1)), "a::same": pytest.approx((0.5, 0.5, 0))}


def test_from_takes_the_clearest_regression_and_never_a_row_that_is_only_noisy(store):
    def stored(name, **models):
        case = {"suite": "micro", "device": "cpu", "threads": "single", "backend": "eager", "metric": "latency"}
        samples = (
            case | {"model": model, "process": process, "value": value}
            for model, values in models.items()
            for process, value in enumerate(values)
        )
        Store().save(Run(table(samples), name=name))

    steady = [1.0, 1.01, 0.99, 1.0, 1.01]
    stored("old", mlp=steady, pointwise=steady)
    stored("new", mlp=[0.5, 9, 3, 0.7, 12], pointwise=[1.5 * value for value in steady])
    assert rows_of(perfkit.compare("old", "new"))["mlp", "eager", "latency"].change > 1
    sides = ["--baseline-python", sys.executable, "--target-python", sys.executable]
    command = ["explain", "--from", "old", "--from", "new", *sides, "--dry-run"]
    chosen = cli(*command).stdout
    assert "pointwise" in chosen and "mlp" not in chosen
    assert "No matching case is a regression" in cli(*command, "micro/mlp").stderr


@pytest.mark.slow
@pytest.mark.measures
def test_a_kernels_maths_is_named_with_its_workaround_and_tlparse_reads_the_logs(store, write):
    workload = f"{ROOT}/tests/evaluation/release_changes.py:tanh_gelu"
    result = perfkit.explain(workload, baseline_options={"cpp.use_decompose_tanh": True}, try_options=True, **PAIRED)
    assert "tanh in place of exp" in result.headline()
    assert result.diagnosis.option_search.python() == ["torch._inductor.config.cpp.use_decompose_tanh = True"]
    for side in ("baseline", "target"):
        log = write(f"{side}.log", traces(result)[f"{side}.torch_trace.log"])
        tlparse = Path(sys.executable).with_name("tlparse")
        subprocess.run([tlparse, log, "--strict", "--no-browser", "-o", side], check=True)
        assert list(Path(side).rglob("inductor_output_code*"))


@pytest.mark.slow
@pytest.mark.measures
def test_the_kernel_that_onednn_chose_is_given_for_each_side(store):
    setup = "x, weight = torch.randn(2, 32, 14, 14), torch.randn(32, 32, 3, 3)"
    capped = {"target_env": {"ONEDNN_MAX_CPU_ISA": "SSE41"}, "backends": "eager"}
    result = perfkit.explain(stmt="torch.conv2d(x, weight)", setup=setup, **capped, **PAIRED)
    assert re.search(
        r"aten::convolution on float32\[2, 32, 14, 14\].*oneDNN's convolution now runs .*(ref:any|sse41)",
        result.headline(),
    )


def test_the_example_is_a_real_change_with_its_mechanism_first():
    diagnosis = perfkit.compare("example-explanation", store=ROOT / "data").diagnosis
    assert diagnosis.conclusion.kind == "parallel_region" and "inside 2 serial loops" in diagnosis.conclusion.text
    assert any(line.startswith("+") and "omp parallel" in line for line in next(diagnosis.diffs()).lines)


def test_an_operator_that_replaces_another_costs_only_the_difference(store):
    found = diagnosis({"operators": {"aten::mm": [1.0, 1]}}, {"operators": {"mkl::mm": [2.0, 1]}})
    assert "mkl::mm in place of aten::mm" in found.conclusion.text and found.conclusion.share == 1


def test_no_cause_is_named_for_a_slowdown_that_the_profiler_did_not_see(store):
    found = diagnosis({"operators": {"aten::mm": [1.0, 1]}}, {"operators": {"aten::mm": [1.05, 1]}})
    assert found.conclusion.kind == "none" and not found.causes


def nest(*lines):
    """Synthetic C++. A tuple is a loop's size and step, and everything after it is inside it."""
    text = [
        f"for(int64_t x{n}=0L; x{n}<{line[0]}L; x{n}+={line[1]}L)\n{{" if isinstance(line, tuple) else line
        for n, line in enumerate(lines)
    ]
    return Structure.of("\n".join(text))


@pytest.mark.parametrize(
    ("new", "kind", "words"),
    [
        (nest((4, 1), "#pragma omp parallel", (64, 16), "a.exp();"), "parallel_region", "4 times"),
        (nest((4, 1), (64, 16), "a.exp();"), "parallel_region", "lost its parallel region"),
        (nest("#pragma omp parallel", (4, 1), (64, 8), "a.exp();"), "vector_width", "from 16 to 8"),
        (nest("#pragma omp parallel", (4, 1), (64, 16), "a.tanh();"), "maths", "tanh in place of exp"),
        (nest("#pragma omp parallel", (64, 16), (4, 1), "a.exp();"), "loop_order", "4 × 64 to 64 × 4"),
    ],
)
def test_what_changed_inside_a_kernel(new, kind, words):
    changes = structural_changes(nest("#pragma omp parallel", (4, 1), (64, 16), "a.exp();"), new)
    assert list(changes) == [kind] and words in changes[kind]


def test_suited_options_come_first_and_idle_ones_are_left_out():
    old = {"a": 1, "cpp.use_decompose_tanh": False, "triton.b": True}
    new = {"a": 2, "cpp.use_decompose_tanh": False, "triton.b": False, "fresh": True, "off": False}
    sets = to_try(old, new, ["maths"], "cpu")
    assert sets[0] == {"cpp.use_decompose_tanh": True} and sets[-2:] == [{"a": 1}, {"fresh": False}]


def test_a_workaround_never_recovers_more_than_all():
    text = OptionSearch(checked=[Attempt({"dynamo.x": True}, -0.8, 2.4, 3, 2.2, 2.6)]).text()
    assert "recovers 100%" in text and "faster than the baseline" in text and "torch._dynamo.config.x = True" in text


def test_what_merely_comes_with_a_slowdown_is_not_blamed_for_it(store):
    guards = {"operators": {"aten::mm": [1.0, 1], "TorchDynamo Cache Lookup": [1.0, 1]}, "graph_breaks": ["print"]}
    assert "guards" in diagnosis({"operators": {"aten::mm": [1.0, 1]}}, guards).conclusion.text
    old = {"code": ["    extern_kernels.addmm(x)"], "operators": {"aten::addmm": [1.0, 1]}}
    new = {"code": ["    buf0 = torch.ops.mkl.linear(x)"], "operators": {"mkl::linear": [2.0, 1]}}
    assert "mkl::linear in place of aten::addmm" in diagnosis(old, new).conclusion.text
    old, new = ({"operators": {f"op{n}": [s, 1] for n, s in enumerate(times)}} for times in ((1, 1, 2), (2, 2, 1)))
    assert [cause.share for cause in diagnosis(old, new).causes] == [0.5, 0.5]
