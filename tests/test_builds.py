"""What happens when the build under test lacks a backend or a metric."""

import pytest
from conftest import WORKLOADS, rows_of, values

import perfkit
from perfkit.records import Run, table

ONCE = {"threads": "single", "processes": 1, "quiet": True}
MODELS = ["micro/mlp", "micro/pointwise"]
LACKING = {"status": "unsupported", "reason": "this build of PyTorch has no such thing"}
WORKING = {"value": 1.0}


def news(comparison):
    """The findings, but for those that noise can cause."""
    about_status = {"backend_unavailable", "outage", "broke", "fixed", "still_failing"}
    about_coverage = {"added", "added_failing", "removed", "metrics_changed"}
    return [finding for finding in comparison.findings.itertuples() if finding.kind in about_status | about_coverage]


def synthetic(metric, outcome):
    """Four models on eager and inductor, with `outcome` for one metric of inductor."""
    rows = []
    for model in "abcd":
        case = {"suite": "suite", "model": model}
        rows.append(case | {"backend": "eager", "metric": "latency"} | WORKING)
        results = {"latency": WORKING, metric: outcome}
        if results["latency"] == WORKING:
            results["peak_memory"] = WORKING
        rows += [case | {"backend": "inductor", "metric": name} | result for name, result in results.items()]
    return Run(table(rows))


@pytest.mark.parametrize("metric", ["latency", "compile_latency"])
@pytest.mark.parametrize(
    ("old", "new", "where"),
    [(WORKING, LACKING, "target"), (LACKING, WORKING, "baseline"), (LACKING, LACKING, "baseline and the target")],
)
def test_what_a_build_lacks_is_one_finding(store, metric, old, new, where):
    (finding,) = news(perfkit.compare(synthetic(metric, old), synthetic(metric, new)))
    assert finding.kind == "backend_unavailable"
    assert f"in 4 cases of the {where}: {LACKING['reason']}." in finding.text
    assert ("It worked in the baseline" in finding.text) == (old == WORKING)


def test_a_baseline_that_lacks_a_backend_does_not_hide_its_failure_in_the_target(store):
    result = perfkit.compare(synthetic("latency", LACKING), synthetic("latency", {"status": "crash"}))
    (finding,) = news(result)
    assert finding.kind == "still_failing" and "Cause: crash." in finding.text
    assert rows_of(result)["a", "inductor", "latency"].cause_changed


def skip_if_torch_has_jit():
    import torch

    if hasattr(torch.jit, "script"):
        pytest.skip("this PyTorch still has torch.jit.script")


def test_jit_is_unsupported_on_a_build_without_it(store):
    skip_if_torch_has_jit()
    run = perfkit.run(MODELS, backends=["eager", "jit", f"jit+{WORKLOADS}:scripted"], **ONCE)
    found = values(run)
    for model in ("mlp", "pointwise"):
        assert found[model, "eager", "latency"] > 0
        assert found[model, "jit", "latency"] == found[model, "jit+scripted", "latency"] == "unsupported"
    reason = "this build of PyTorch has no torch.jit.script, which TorchScript needs"
    assert sorted(finding.text for finding in news(perfkit.compare(run, run))) == [
        f"{backend} did not run in 2 cases of the baseline and the target: {reason}."
        for backend in ("jit", "jit+scripted")
    ]


def test_jit_works_on_a_build_that_has_it(store, old_python):
    found = values(perfkit.run("micro/mlp", backends="eager,jit", freezing=True, python=old_python, **ONCE))
    assert found["mlp", "jit", "latency"] > 0
    assert found["mlp", "jit", "compile_latency"] > 0
    assert found["mlp", "jit", "accuracy"] == 1


def test_ab_of_two_builds_reports_the_backend_that_went(store, old_python):
    skip_if_torch_has_jit()
    result = perfkit.ab(MODELS, backends="eager,jit", baseline_python=old_python, **ONCE | {"processes": 2})
    assert result.baseline.software["torch"] != result.target.software["torch"]
    rows = rows_of(result)
    assert rows["mlp", "eager", "latency"].pairs == 2 and not result.frame.outputs_differ.any()
    assert rows["mlp", "jit", "latency"].verdict == "broke"
    (finding,) = news(result)
    assert finding.text.startswith("jit did not run in 2 cases of the target")
    assert finding.text.endswith("It worked in the baseline.")


def test_two_builds_have_their_outputs_compared(store, old_python):
    stmt = "torch.ones(4) * torch.__version__.startswith('2.7')"
    result = perfkit.ab(stmt=stmt, baseline_python=old_python, processes=1, quiet=True)
    assert set(result.frame.doubt) == {"outputs_differ"} and "is off by" in dict(result.warnings)["outputs_differ"]


# A workload that takes from the real build what older ones lack.
STRIPPED = """
import torch, torch._inductor.utils

def build():
    for name in ("clear_caches", "clear_inductor_caches"):
        vars(torch._inductor.utils).pop(name, None)
    vars(torch._inductor).pop("aoti_load_package", None)
    return torch.nn.ReLU(), (torch.randn(8, 8),)
"""


@pytest.mark.slow
def test_a_build_that_cannot_compile_cold_gives_no_compile_latency(store, write):
    workload = f"{write('stripped.py', STRIPPED)}:build"
    found = values(perfkit.run(workload, backends="eager,inductor,aot_inductor", **ONCE))
    assert found["build", "inductor", "latency"] > 0
    assert found["build", "inductor", "graphs"] == 1
    assert found["build", "inductor", "compile_latency"] == "unsupported"
    assert found["build", "aot_inductor", "latency"] == "unsupported"
