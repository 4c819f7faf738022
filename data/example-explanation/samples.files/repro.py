"""Time one workload on a baseline and a target, in turns. It needs only torch, and what the workload imports.

    python repro.py [BASELINE_PYTHON [TARGET_PYTHON]]

Each interpreter is by default the one that runs this. SIDES says which torch each side had.
"""

import contextlib
import importlib
import inspect
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

BASELINE_SOURCE = r'''
"""Small workloads that show real changes between PyTorch builds. real_causes.py has the builds and the causes."""

import functools

import torch
import torch.nn.functional as F


def heads_last_softmax():
    """The innermost dimension is narrower than a vector, so OpenMP forks once for each row."""

    def attend(scores, mask):
        return torch.softmax(scores * 0.125 + mask, dim=2)

    heads = 8 if torch.backends.cpu.get_cpu_capability() == "AVX512" else 4  # half a vector
    return attend, (torch.randn(16, 64, 64, heads), torch.randn(16, 64, 64, heads))


class _Scaled(torch.nn.Module):
    def __init__(self, index):
        super().__init__()
        self.gain = 0.9 + index / 1000
        self.shift = 0.01 + index / 10000
        self.damping = 1.1 + index / 2000

    def forward(self, x):
        return (x * self.gain + self.shift) / self.damping


def float_attribute_guards():
    """Float attributes of many layers become symbolic, each with a guard that runs in Python."""
    import torch._dynamo

    # What torch.compile(dynamic=True) sets. It holds for the rest of the process.
    torch._dynamo.config.assume_static_by_default = False
    return torch.nn.Sequential(*(_Scaled(i) for i in range(32))), (torch.randn(6, 48),)


def many_small_graphs():
    """Eight tiny graphs, so that the cost of entering a compiled graph is nearly all there is."""
    import torch._dynamo

    def chain(x):
        x = x * 0.5 + 1
        torch._dynamo.graph_break()
        x = x * 0.5 + 1
        torch._dynamo.graph_break()
        x = x * 0.5 + 1
        torch._dynamo.graph_break()
        x = x * 0.5 + 1
        torch._dynamo.graph_break()
        x = x * 0.5 + 1
        torch._dynamo.graph_break()
        x = x * 0.5 + 1
        torch._dynamo.graph_break()
        x = x * 0.5 + 1
        torch._dynamo.graph_break()
        return x * 0.5 + 1

    return chain, (torch.randn(64),)


def tanh_gelu():
    """Inductor's vector tanh went from a formula on exp to Sleef's."""

    def activate(x, bias):
        return F.gelu(x + bias, approximate="tanh")

    return activate, (torch.randn(256, 1024), torch.randn(1024))


def half_dot():
    """A scalar loop became a vector kernel. float16, because bfloat16 may go to oneDNN here."""

    def inner(a, b):
        return torch.dot(a, b)

    return inner, tuple((torch.randn(1 << 21) * 0.05).half() for _ in range(2))


@functools.cache
def _blend_operator():
    @torch.library.custom_op("field::blend", mutates_args=())
    def blend(a: torch.Tensor, b: torch.Tensor, c: torch.Tensor, d: torch.Tensor) -> torch.Tensor:
        return a + b

    blend.register_fake(lambda a, b, c, d: torch.empty_like(a))
    return blend


def custom_op_calls():
    """Fifty calls of a Python custom operator that does almost nothing."""
    blend = _blend_operator()

    def repeat(a, b, c, d):
        for _ in range(50):
            a = blend(a, b, c, d)
        return a

    return repeat, tuple(torch.randn(8) for _ in range(4))


def attention_5d_bf16():
    """Once measured as 77% slower in 2.16.0 than in 2.13.0, and never again."""

    def attend(q, k, v):
        return F.scaled_dot_product_attention(q, k, v)

    return attend, tuple(torch.randn(1, 4, 4, 196, 32).bfloat16() for _ in range(3))

'''
TARGET_SOURCE = BASELINE_SOURCE

# For a variable of the target's whose value is None here, set TARGET_NAME. Likewise for the baseline.
SIDES = {'baseline': {'torch': '2.7.1', 'factory': 'heads_last_softmax', 'options': {}, 'env': {}},
 'target': {'torch': '2.12.1', 'factory': 'heads_last_softmax', 'options': {}, 'env': {}}}
CASE = {'backend': 'inductor',
 'device': 'cpu',
 'mode': 'inference',
 'dtype': 'float32',
 'layout': 'first',
 'shape': 'static',
 'threads': 'multiple',
 'batch_size': None}
ALLOCATOR = {'MALLOC_MMAP_THRESHOLD_': '33554432', 'MALLOC_TRIM_THRESHOLD_': '17179869184'}  # keeps glibc from differing between processes


def build(side):
    """The model, the arguments and keywords of each call, and what runs before a call."""
    factory = getattr(importlib.import_module(f"{side}_workload"), SIDES[side]["factory"])
    size = inspect.signature(factory).parameters.get("batch_size")
    needs_size = size and (CASE["batch_size"] or size.default is size.empty)
    made = factory(batch_size=CASE["batch_size"] or 1) if needs_size else factory()
    if not isinstance(made, dict):
        made = {"model": made[0], "inputs": made[1]}
    calls = []
    for inputs in made.get("cycle") or [made.get("inputs", ())]:
        if isinstance(inputs, dict):
            calls.append(((), inputs))
        else:
            calls.append((tuple(inputs) if isinstance(inputs, (tuple, list)) else (inputs,), {}))
    return made["model"], calls, made.get("reset")


def prepare(side):
    """A function that makes one call, with the calls and the reset of `build`."""
    import torch
    from torch.utils._pytree import tree_flatten, tree_map_only

    arguments = {}
    for name, value in SIDES[side]["options"].items():
        if name in ("dynamic", "fullgraph"):
            arguments[name] = value
        else:
            config = "torch._dynamo.config" if name.startswith("dynamo.") else "torch._inductor.config"
            setattr(importlib.import_module(config), name.removeprefix("dynamo."), value)
    if CASE["threads"] == "single":
        torch.set_num_threads(1)
    torch.manual_seed(0)
    model, calls, reset = build(side)
    backend, training = CASE["backend"], CASE["mode"] == "training"
    if backend == "as-is":
        return model, calls, reset

    def place(tensor):
        tensor = tensor.to(CASE["device"])
        if CASE["layout"] == "last" and tensor.dim() == 4:
            tensor = tensor.contiguous(memory_format=torch.channels_last)
        if CASE["shape"] == "dynamic" and backend != "eager" and tensor.dim():
            importlib.import_module("torch._dynamo").maybe_mark_dynamic(tensor, 0)
        return tensor

    calls = tree_map_only(torch.Tensor, place, calls)
    torch.set_grad_enabled(training)
    if isinstance(model, torch.nn.Module):
        model.to(CASE["device"]).train(training)
        if CASE["layout"] == "last":
            model.to(memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-5) if training else None
    if backend.startswith("inductor"):
        model = torch.compile(model, mode=backend[len("inductor-") :].replace("_", "-") or None, **arguments)
    elif backend != "eager":
        model = torch.compile(model, backend=backend, **arguments)
    if CASE["dtype"] != "float32":
        model = torch.autocast(CASE["device"].partition(":")[0], dtype=getattr(torch, CASE["dtype"]))(model)

    def training_step(*args, **kwargs):
        optimizer.zero_grad()
        outputs = [one for one in tree_flatten(model(*args, **kwargs))[0] if getattr(one, "requires_grad", False)]
        sum(one.float().square().mean() for one in outputs).backward()
        optimizer.step()

    return training_step if training else model, calls, reset


def time_side(side):
    """The median seconds of a call: of a second's calls, and of ten cycles at least, after ten to warm up."""
    import torch

    function, calls, reset = prepare(side)
    wait = torch.cuda.synchronize if CASE["device"] != "cpu" else contextlib.nullcontext
    cycles, timed = [], 0.0
    while len(cycles) < 20 or timed < 1:
        seconds = 0.0
        for args, kwargs in calls:
            if reset:
                reset()
            start = time.perf_counter()
            function(*args, **kwargs)
            wait()
            seconds += time.perf_counter() - start
        cycles.append(seconds)
        if len(cycles) > 10:
            timed += seconds
    return statistics.median(cycles[10:]) / len(calls)


def run_side(side, python, folder):
    env = {**ALLOCATOR, **os.environ, "TORCHINDUCTOR_CACHE_DIR": str(folder / side)}
    for name, value in SIDES[side]["env"].items():
        given = f"{side.upper()}_{name}"
        if value is None and given not in os.environ:
            sys.exit(f"The {side} needs a value for {name}. Set {given}.")
        env[name] = os.environ[given] if value is None else value
    python = Path(python, "bin", "python") if Path(python).is_dir() else Path(python)
    if (python.parent.parent / "conda-meta").is_dir():  # Inductor looks for conda's compiler and headers
        prefix = python.absolute().parent.parent
        env |= {"CONDA_PREFIX": str(prefix), "PATH": f"{prefix / 'bin'}{os.pathsep}{env['PATH']}"}
    subprocess.run([python, __file__, "--side", side, folder], env=env, check=True)
    version, seconds = (folder / "result").read_text().split()
    print(f"{side:8} torch {version}: {1e6 * float(seconds):,.1f} us", flush=True)
    return float(seconds)


def main():
    pythons = [*sys.argv[1:], sys.executable, sys.executable]
    times = {"baseline": [], "target": []}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "baseline_workload.py").write_text(BASELINE_SOURCE, "utf-8")
        Path(folder, "target_workload.py").write_text(TARGET_SOURCE, "utf-8")
        for _ in range(3):
            for side, python in zip(times, pythons):
                times[side].append(run_side(side, python, Path(folder)))
    print(f"The target takes {min(times['target']) / min(times['baseline']):.2f} times as long as the baseline.")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--side"]:
        side, folder = sys.argv[2:]
        del sys.argv[1:]
        sys.path += [folder, os.getcwd()]
        seconds = time_side(side)
        Path(folder, "result").write_text(f"{sys.modules['torch'].__version__} {seconds}")
    else:
        main()
