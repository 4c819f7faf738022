"""Check perfkit's whole CUDA path on a GPU. The slowdowns are planted.

    python tests/evaluation/gpu.py [CHECK...]

It prints a line for each check, and exits with 1 if any fails. The other functions here are its workloads.
"""

import os
import statistics
import sys
import tempfile
import time
import traceback

import torch

ON_GPU = {"device": "cuda", "threads": "single", "quiet": True}
ONCE = ON_GPU | {"processes": 1, "compiles": 0}
PAIRED = ON_GPU | {"compiles": 0, "budget": 30, "backends": "eager"}
SIDE = 2048


def products():
    turns = int(os.environ.get("PLANTED_TURNS", "10"))

    def multiply(x, weight):
        for _ in range(turns):
            x = torch.tanh(x @ weight)
        return x

    return multiply, (torch.randn(SIDE, SIDE), torch.randn(SIDE, SIDE) / SIDE**0.5)


def pointwise():
    if os.environ.get("PLANTED_FALLBACK"):
        from torch._inductor.lowering import make_fallback

        make_fallback(torch.ops.aten.erf.default, warn=False, override_decomp=True)
    return (lambda x: torch.erf(x * 2 + 1) * 3 + 2), (torch.randn(1 << 26),)


def illegal_access(graph, inputs):
    def call(*arguments):
        torch.ones(1, device="cuda")[torch.tensor([9], device="cuda")].item()

    return call


def results(run):
    return {(row.backend, row.metric): row for row in run.summary().itertuples()}


def check_events(perfkit):
    ours = results(perfkit.run(f"{__file__}:products", backends="eager", **ONCE))["eager", "latency"].value
    model, inputs = products()
    inputs, times = [tensor.cuda() for tensor in inputs], []
    for _ in range(30):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        model(*inputs)
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) / 1000)
    ratio = ours / statistics.median(times)
    return abs(ratio - 1) < 0.05, f"perfkit's time is {ratio:.3f} of that of CUDA events"


def check_identical(perfkit):
    result = perfkit.ab(f"{__file__}:products", **PAIRED)
    return result.answer == "not_worse", result.headline()


def check_slowdown(perfkit):
    result = perfkit.ab(f"{__file__}:products", target_env={"PLANTED_TURNS": "11"}, **PAIRED)
    return result.answer == "worse" and 0.07 < result.rows.set_index("metric").change[
        "latency"
    ] < 0.13, result.headline()


def check_graphs(perfkit):
    backends = ["inductor", "inductor_with_cudagraphs"]
    run = perfkit.run("micro/mlp", backends=backends, batch_size=4096, mode="training", **ONCE | {"compiles": 1})
    found = results(run)
    plain, graphed = (found[backend, "gpu_peak_memory"].value for backend in backends)
    works = all(row.status == "ok" for row in found.values()) and found[backends[1], "cudagraph_skips"].value == 0
    return (
        works and 0.7 < graphed / plain < 1.5,
        f"peak memory with CUDA graphs is {graphed / plain:.2f} of that without",
    )


def check_optimizers(perfkit):
    run = perfkit.run(
        "micro/mlp", optimizers=["Adam, fused", "Adam, foreach, capturable"], **ONCE | {"device": "cuda:0"}
    )
    failed = run.summary().query("status != 'ok'")
    return failed.empty, "; ".join(failed["reason"]) or "fused and capturable steps ran, eager and compiled"


def check_poison(perfkit):
    found = results(perfkit.run("micro/mlp", backends=[f"{__file__}:illegal_access", "aot_eager"], **ONCE))
    statuses = [found[backend, "latency"].status for backend in ("illegal_access", "aot_eager")]
    return statuses[0] != "ok" and statuses[1] == "ok", f"the faulty backend and the next: {statuses}"


def check_explain(perfkit):
    result = perfkit.explain(
        f"{__file__}:pointwise", target_env={"PLANTED_FALLBACK": "1"}, **PAIRED | {"backends": "inductor"}
    )
    return result.diagnosis.conclusion.kind == "fallback", result.headline()


def main():
    import perfkit

    if not torch.cuda.is_available():
        sys.exit("This needs a GPU, and torch sees none.")
    checks = {name.removeprefix("check_"): check for name, check in globals().items() if name.startswith("check_")}
    failures = 0
    for name in sys.argv[1:] or checks:
        started = time.monotonic()
        try:
            passed, text = checks[name](perfkit)
        except Exception:
            passed, text = False, traceback.format_exc()
        failures += not passed
        print(f"{name}: {'right' if passed else 'WRONG'}, in {time.monotonic() - started:.0f} s. {text}", flush=True)
    sys.exit(bool(failures))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["PERFKIT_STORE"] = folder
        main()
