"""What can be checked of the CUDA path without a GPU: its faults are planted in workloads that run on the CPU.

tests/evaluation/gpu.py checks the rest on a GPU.
"""

from types import SimpleNamespace

import pytest
import torch
from conftest import values

import perfkit
from perfkit.comparison import frames
from perfkit.diagnosis import kernels
from perfkit.worker import gpu
from perfkit.worker.profilers import device_times

WORKLOADS = """
import fcntl, os, torch

poisoned = False

def poison(graph, inputs):
    global poisoned
    poisoned = True
    raise RuntimeError("CUDA error: an illegal memory access was encountered")

def unless_poisoned(graph, inputs):
    assert not poisoned, "CUDA error: from an earlier call"
    return graph

def plain():
    return (lambda x: x + 1), (torch.ones(4),)

def large(error="out of memory"):
    global held
    held = open(__file__)
    try:
        fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        raise RuntimeError(f"CUDA error: {error}") from None
    return plain()

def exclusive():
    return large("CUDA-capable device(s) is/are busy or unavailable")
"""
ONCE = {"threads": "single", "processes": 1, "compiles": 0, "quiet": True}


@pytest.mark.measures
def test_an_error_that_poisons_a_process_costs_only_its_own_backend(store, write):
    file = write("planted.py", WORKLOADS)
    run = perfkit.run(f"{file}:plain", backends=["eager", f"{file}:poison", f"{file}:unless_poisoned"], **ONCE)
    found = values(run)
    assert found["plain", "poison", "latency"] == "error" and found["plain", "unless_poisoned", "latency"] > 0


@pytest.mark.measures
@pytest.mark.parametrize(("workload", "why"), [("large", "fit in memory"), ("exclusive", "exclusive-process mode")])
def test_a_side_is_not_blamed_for_what_the_other_holds(store, write, workload, why):
    result = perfkit.ab(f"{write('planted.py', WORKLOADS)}:{workload}", backends="eager", **ONCE)
    (row,) = frames.timed(result.frame).itertuples()
    assert row.old > 0 and row.new > 0 and why in dict(result.warnings)["one_at_a_time"]


def test_a_gpu_is_named_by_its_number(store):
    assert list(perfkit.cases("micro/mlp", device="cuda:0,cuda:1", threads="single")["device"]) == ["cuda:0", "cuda:1"]
    with pytest.raises(perfkit.PerfkitError, match="cuda:99 needs a GPU"):
        perfkit.run("micro/mlp", device="cuda:99", backends="eager", **ONCE)


def test_a_kernel_counts_for_the_operator_that_launched_it():
    def on_cpu(name, parent=None, **launched):
        own = [SimpleNamespace(name=kernel, duration=us) for kernel, us in launched.items()]
        return SimpleNamespace(name=name, device_type="DeviceType.CPU", cpu_parent=parent, kernels=own)

    def on_gpu(name, us):
        return SimpleNamespace(
            name=name, device_type="DeviceType.CUDA", time_range=SimpleNamespace(elapsed_us=lambda: us)
        )

    linear = on_cpu("aten::linear", on_cpu("Torch-Compiled Region: 0/0"))
    events = [linear, on_cpu("aten::addmm", linear, gemm=30), on_cpu("triton_poi_fused_0", triton_poi_fused_0=5)]
    found = device_times([*events, on_gpu("gemm", 30), on_gpu("triton_poi_fused_0", 5)], calls=1)
    assert found == {"aten::linear": pytest.approx([30e-6, 1]), "triton_poi_fused_0": pytest.approx([5e-6, 1])}


def test_tritons_hashes_are_no_difference():
    old, new = (kernels.plain(f"inductor_meta={{'backend_hash': '{digit * 64}'}}") for digit in "AB")
    assert old == new


def test_the_accuracy_check_leaves_the_precision_as_it_was():
    torch.set_float32_matmul_precision("medium")
    try:
        with gpu.deterministic():
            assert not torch.backends.cuda.matmul.allow_tf32 and torch.are_deterministic_algorithms_enabled()
        assert torch.get_float32_matmul_precision() == "medium" and not torch.are_deterministic_algorithms_enabled()
    finally:
        torch.set_float32_matmul_precision("highest")
