"""Real workers, real PyTorch. Nothing here asserts a speed that a busy machine could miss."""

import json
import os
import shlex
import time

import pytest
from conftest import PATIENCE, WORKLOADS, cli, new_cache, values

import perfkit
from perfkit.measuring import cores
from perfkit.measuring.catalog import MICRO
from perfkit.measuring.repro_commands import repro_commands

pytestmark = pytest.mark.measures
ONCE = {"processes": 1, "threads": "single", "quiet": True}


def own(*names):
    return [f"{WORKLOADS}:{name}" for name in names]


def failure(run, model, backend="eager"):
    samples = run.samples
    return samples[(samples["model"] == model) & (samples["backend"] == backend) & (samples["status"] != "ok")].iloc[0]


def clock_that_jumps(signal_file, seconds):
    """A `time.monotonic` that jumps ahead once `signal_file` exists.

    It jumps at two readings in a row, since the first may be the start of a wait and not its end.
    """
    real_clock, jumps = time.monotonic, 0

    def clock():
        nonlocal jumps
        if jumps < 2 and signal_file.exists():
            jumps += 1
        return real_clock() + jumps * seconds

    return clock


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """Healthy cases have ample time however busy the machine is, and the time of the hung one runs out at once."""
    spy = tmp_path_factory.mktemp("spy") / "hanging"
    names = own("raises", "segfaults", "is_killed", "hangs", "tiny", "allocates")
    env = {"MY_API_TOKEN": "hunter2-hunter2", "OMP_WAIT_POLICY": "passive", "SPY": spy}
    options = ONCE | {"processes": 2, "store": tmp_path_factory.mktemp("store")}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(time, "monotonic", clock_that_jumps(spy, PATIENCE))
        return perfkit.run(names, backends="eager", timeout=PATIENCE, env=env, **options)


def test_a_failure_costs_only_its_case(mixed):
    found = values(mixed)
    statuses = {name: found[name, "eager", "latency"] for name in ("raises", "segfaults", "is_killed", "hangs")}
    assert statuses == {"raises": "error", "segfaults": "crash", "is_killed": "out_of_memory", "hangs": "timeout"}
    assert failure(mixed, "raises")["reason"] == "ValueError: no such layer"
    assert "about to fail" in failure(mixed, "raises")["log"]
    assert "SIGSEGV" in failure(mixed, "segfaults")["reason"]
    assert "workloads.py" in failure(mixed, "hangs")["log"]
    assert found["tiny", "eager", "latency"] > 0


def test_a_hung_case_times_out_on_the_real_clock(store, tmp_path):
    run = perfkit.run(own("hangs"), backends="eager", timeout=1, env={"SPY": tmp_path / "spy"}, **ONCE)
    assert values(run)["hangs", "eager", "latency"] == "timeout"


def test_every_sample_is_kept_with_its_process_and_round(mixed):
    samples = mixed.samples.query("model == 'tiny' and metric == 'latency'")
    assert set(samples["process"]) == {0, 1}
    assert len(samples) == len(samples.drop_duplicates(["process", "round"])) >= 12


def test_peak_memory_sees_what_is_freed_before_the_call_ends(mixed):
    found = values(mixed)
    assert 60e6 < found["allocates", "eager", "peak_memory"] < 75e6
    assert found["tiny", "eager", "peak_memory"] < 5e6


def test_the_environment_is_recorded_without_secrets(mixed):
    assert {"torch", "python", "compiler", "torchvision"} <= set(mixed.software)
    assert {"cpu", "instruction_set", "cores"} <= set(mixed.machine)
    assert mixed.settings["OMP_WAIT_POLICY"] == "passive"
    assert "PATH" not in mixed.settings
    assert "hunter2" not in json.dumps(mixed.describe()) + mixed.samples.to_csv()


def test_backends_fail_alone_and_wrong_outputs_are_a_failure(store):
    custom = [*own("wrong", "crashing"), "absent.module:compile"]
    run = perfkit.run(own("small"), backends=["eager", "aot_eager", "no_such", *custom], **ONCE)
    found = values(run)
    assert found["small", "aot_eager", "accuracy"] == 1
    assert found["small", "aot_eager", "latency"] > 0
    assert found["small", "crashing", "latency"] == "crash"
    assert found["small", "no_such", "latency"] == found["small", "compile", "latency"] == "not_installed"
    assert found["small", "wrong", "accuracy"] == "fail_accuracy"
    assert found["small", "wrong", "rmse"] == pytest.approx(1, abs=1e-3)
    assert found["small", "eager", "rmse"] < 1e-5
    result = perfkit.compare(run, run)
    assert set(result.frame.verdict[result.frame.backend == "wrong"]) == {"still_failing"}
    assert result.findings.text.str.contains("no_such").sum() == 1


def test_torchscript_runs_on_a_build_that_has_it(store, old_python):
    run = perfkit.run(own("small"), backends=["eager", "jit", f"jit+{WORKLOADS}:scripted"], python=old_python, **ONCE)
    found = values(run)
    for backend in ("jit", "jit+scripted"):
        assert found["small", backend, "accuracy"] == 1
        assert found["small", backend, "latency"] > 0


def test_graphs_are_counted_and_endless_recompiling_is_no_latency(store):
    found = values(perfkit.run(own("breaks_graph", "always_recompiles"), backends="eager,aot_eager", **ONCE))
    counts = [
        found["breaks_graph", "aot_eager", metric] for metric in ("graphs", "operators", "graph_breaks", "recompiles")
    ]
    assert counts == [2, 3, 1, 0]
    assert found["always_recompiles", "aot_eager", "latency"] == "recompiling"
    assert found["always_recompiles", "eager", "latency"] > 0


def test_an_optimizer_step_that_recompiles_late_gives_no_spike(store):
    run = perfkit.run(
        own("small"), optimizers=own("LateOptimizer"), backends=["eager", *own("slow_to_compile")], **ONCE
    )
    compiled = run.samples.query("backend == 'slow_to_compile'").groupby("metric")["value"].max()
    assert compiled["recompiles"] >= 1
    assert compiled["compile_latency"] >= 0.5
    assert compiled["latency"] < 0.5 / 10  # a block of ten calls that held the compilation would be above this


@pytest.mark.slow
def test_the_optimizer_matrix_runs_or_says_why_not(store):
    run = perfkit.run(own("small"), optimizers="Adam,SparseAdam", backends="eager", **ONCE)
    steps = run.summary().query("metric == 'latency'").set_index("variant")
    skipped = steps[steps["status"] == "skipped"]
    assert (len(steps), run.kind) == (12, "mixed")
    assert all("capturable" in variant or "Sparse" in variant for variant in skipped.index)
    assert "GPU" in skipped.loc["Adam, fused, capturable", "reason"]
    assert (steps.drop(skipped.index)["value"] > 0).all()


@pytest.mark.slow
def test_each_configuration_takes_effect(store, write, tmp_path):
    changes = ["", 'mode = "training"', 'dtype = "bfloat16"', 'dtype = "float16"', 'layout = "last"']
    changes += ['shape = "dynamic"', 'threads = "multiple"']
    groups = "".join(
        f"[[group]]\nworkloads = {own('small')}\nbatch_size = {size}\n{change}\n"
        for size, change in enumerate(changes, 2)
    )
    suite = write("suite.toml", f'threads = "single"\nbackends = {own("spy")}\n{groups}')
    perfkit.run(str(suite), processes=1, quiet=True, env={"SPY": tmp_path / "spy"})
    seen = {facts.pop("batch_size"): facts for facts in map(json.loads, (tmp_path / "spy").read_text().splitlines())}
    available = cores.physical()
    usual = {"dtype": "torch.float32", "channels_last": False, "dynamic": False, "stepped": False}
    usual |= {"threads": 1, "cores": available[-1:]}
    effects = [{}, {"stepped": True}, {"dtype": "torch.bfloat16"}, {"dtype": "torch.float16"}, {"channels_last": True}]
    effects += [{"dynamic": True}, {"threads": len(available), "cores": available[:1]}]
    assert seen == {size: usual | effect for size, effect in enumerate(effects, 2)}


@pytest.mark.slow
def test_inductor_settings_reach_the_generated_code(store, write, tmp_path_factory, monkeypatch):
    """With no timed compilation each case keeps its cache, in which the code can be read."""
    cache = new_cache(tmp_path_factory)
    monkeypatch.setenv("PERFKIT_CACHE", str(cache))
    kernels = cache / "kernels"
    changes = ["", 'wrapper = "cpp"', "freezing = true", "options = { cpp.simdlen = 1 }"]
    suite = write("suite.toml", "".join(f"[[group]]\nworkloads = {own('small')}\n{change}\n" for change in changes))
    run = perfkit.run(str(suite), compiles=0, **ONCE)
    assert (run.summary()["status"] == "ok").all()
    assert {case.variant for case in run.cases()} == {"", "freezing", "cpp.simdlen=1"}
    code = ["".join(file.read_text() for file in folder.rglob("*.py")) for folder in kernels.iterdir()]
    traits = sorted(
        ("CppWrapperCodeCache" in text, "_frozen_param" in text, "Vectorized" in text) for text in code if text
    )
    assert [sum(column) for column in zip(*traits, strict=True)][:2] == [1, 1]
    assert (False, False, True) in traits and (False, False, False) in traits


@pytest.mark.slow
def test_inductor_trains_through_dropout_and_aot_inductor_infers(store):
    run = perfkit.run(
        own("dropout"), mode="inference,training", backends="eager,inductor,aot_inductor", compiles=0, **ONCE
    )
    checked = run.summary().query("metric == 'accuracy' or status != 'ok'")
    assert {(row.mode, row.backend): row.status for row in checked.itertuples()} == {
        ("inference", "inductor"): "ok",
        ("inference", "aot_inductor"): "ok",
        ("training", "inductor"): "ok",
        ("training", "aot_inductor"): "skipped",
    }


@pytest.mark.slow
def test_real_suites_by_name_and_a_repro_command_that_runs(store, write):
    model = (
        "import torch\nclass Model:\n    def __init__(self, test, device, batch_size): self.size = batch_size or 5\n"
    )
    model += "    def get_module(self): return torch.nn.Linear(2, 2), (torch.ones(self.size, 2),)\n"
    checkout = write("bench/torchbenchmark/models/toy/__init__.py", model).parents[3]
    names = ["micro", "squeezenet1_1", "timm/test_vit", "transformers/llama", "torchbench/toy"]
    run = perfkit.run(names, backends="eager", torchbench=checkout, **ONCE)
    timed = run.summary().query("metric == 'latency'").set_index("model")
    assert list(timed.index) == [*MICRO, "squeezenet1_1", "test_vit", "llama", "toy"]
    assert (timed["value"] > 0).all()
    assert timed.loc["toy", "batch_size"] == "5"
    case = next(case for case in run.cases() if case.model == "toy")
    result = perfkit.compare(run, run)
    script = repro_commands(result, result.frame[result.frame.model == "toy"])
    assert "git clone https://github.com/pytorch/benchmark" in script
    checkout.rename("benchmark")
    done = cli(*shlex.split(script[-1])[1:], "--processes", 1, "--name", "again")
    assert done.returncode == 0, done.stderr
    assert perfkit.load("again").cases() == {case}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"env": {"CXX": "/no/such/g++"}}, "needs a C.. compiler"),
        ({"options": "cpp.simdlenn=1"}, "Did you mean cpp.simdlen"),
        ({"device": "cuda", "env": {"CUDA_VISIBLE_DEVICES": ""}}, "needs a GPU"),
        ({"python": "/bin/false"}, "Python 3.9 or later"),
    ],
)
def test_what_cannot_work_is_refused_before_any_work(store, options, message):
    with pytest.raises(perfkit.PerfkitError, match=message):
        perfkit.run("micro/mlp", **options, **ONCE)
    assert perfkit.runs().empty


def test_macos_and_cuda_start_each_child_from_nothing(store, monkeypatch):
    monkeypatch.setattr("perfkit.measuring.startup._can_preload", lambda plan: False)
    assert values(perfkit.run(own("tiny"), backends="eager", **ONCE))["tiny", "eager", "latency"] > 0


@pytest.mark.skipif(not os.path.exists("/dev/nvidiactl"), reason="no GPU")  # noqa: PTH110
def test_cuda(store):
    run = perfkit.run("micro/mlp", device="cuda", mode="inference,training", **ONCE)
    assert {"cuda", "gpu_driver"} <= set(run.software) and run.machine["gpu"]
    assert (run.summary()["status"] == "ok").all()
    assert values(run)["mlp", "inductor", "gpu_peak_memory"] > 5e5


def test_a_compilation_that_fails_in_silence_is_a_failure(store, write):
    code = """
import torch, torch._dynamo
torch._dynamo.config.suppress_errors = True

def broken(graph, inputs):
    raise ValueError("no such kernel")

def build():
    return (lambda x: x.sin() + 1), (torch.ones(4),)
"""
    file = write("quiet.py", code)
    run = perfkit.run(f"{file}:build", backends=["eager", "aot_eager", f"{file}:broken"], compiles=0, **ONCE)
    assert values(run)["build", "aot_eager", "latency"] > 0
    assert "no such kernel" in failure(run, "build", "broken").reason


def test_a_file_may_make_its_workloads_in_a_loop(store, write):
    code = """
import torch
from os import getcwd

def make(size):
    return lambda: (torch.sin, (torch.ones(size),))

for size in (4, 8):
    globals()[f"sin_{size}"] = make(size)
"""
    file = write("looped.py", code)
    assert list(perfkit.cases(f"{file}:*", threads="single").model) == ["sin_4", "sin_8"]
    assert values(perfkit.run(f"{file}:sin_8", backends="eager", **ONCE))["sin_8", "eager", "latency"] > 0
    with pytest.raises(perfkit.PerfkitError, match=r"has no 'sin_9'\. Its workloads are: sin_4, sin_8"):
        perfkit.cases(f"{file}:sin_9")
