"""A report of PyTorch's benchmarks/dynamo is measured again as that harness measured it, or it is not cleared."""

import json
import shlex
import subprocess
import sys
from dataclasses import asdict, replace

import pytest
from conftest import HEADER, ROOT, cli, rows_of

import perfkit
from perfkit.case import Case
from perfkit.details import Details, Recipe
from perfkit.measuring.matrix import expand
from perfkit.measuring.plan import Side, for_worker
from perfkit.measuring.replay import Replay
from perfkit.records import Run, table
from perfkit.store import Store
from perfkit.worker import ci_settings

TINY_MODEL = """
import json, os, torch

class Net(torch.nn.Linear):
    def forward(self, x):
        y = super().forward(x)
        if not hasattr(self, "seen"):
            self.seen = [len(x), *(str(one.dtype)[6:] for one in (self.weight, x, y))]
            with open(os.environ["SEEN"], "a") as file:
                print(json.dumps(self.seen), file=file)
        return y

class Model:
    def __init__(self, test, device, batch_size):
        self.size = batch_size or 3

    def get_module(self):
        return Net(4, 4), (torch.ones(self.size, 4),)
"""


class Everything(list):
    def __contains__(self, name):
        return True


def anything(suite, checkout):
    return {"listed": [], "accepted": Everything()}


def recipe_of(workload, **settings):
    (recipe,) = expand([workload], {"harness": "dynamo", "threads": "multiple", **settings}, anything)
    return recipe


def in_torch(code, **cases):
    """Run `code` in a process of its own, with each keyword's recipe as the worker gets it."""
    given = json.dumps({name: for_worker(recipe, Side()) for name, recipe in cases.items()})
    opening = "import json, sys, torch\nfrom perfkit.worker import subject, workloads\n"
    opening += "globals().update(json.loads(sys.argv[1]))\n"
    done = subprocess.run([sys.executable, "-c", opening + code, given], capture_output=True, text=True, cwd=ROOT)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


@pytest.fixture
def torchbench(write):
    write("benchmark/torchbenchmark/__init__.py", "")
    return write("benchmark/torchbenchmark/models/tiny/__init__.py", TINY_MODEL).parents[3]


@pytest.fixture
def report(store, write):
    """Two nights of the harness's file `name`, in which the compiled side of each model took twice as long."""

    def report(name, *models, size=""):
        device = "cuda" if name.endswith("cuda") else "cpu"
        nights = []
        for night, figures in (("old", "2,10"), ("new", "1,20")):
            lines = "".join(f"{device},{model},{size},{figures},0,0\n" for model in models)
            nights.append(perfkit.load(write(f"{night}/{name}_performance.csv", HEADER + lines)))
        return nights

    return report


def replayed(nights):
    (row,) = perfkit.compare(*nights).frame.query("metric == 'latency' and backend != 'eager'").itertuples()
    (case,) = nights[1].cases()
    return Replay(nights[1]).recipe(case, [row.backend], row.new_batch_size, None, anything)


@pytest.mark.parametrize(
    ("workload", "size"),
    [
        ("timm_models/mixnet_l", 128),
        ("timm_models/jx_nest_base", 32),
        ("huggingface/BertForMaskedLM", 16),
        ("huggingface/OPTForCausalLM", 2),
    ],
)
def test_a_report_with_no_batch_size_gets_the_harnesss(report, workload, size):
    suite, model = workload.split("/")
    recipe = replayed(report(f"inductor_{suite}_float32_inference_cpu", model))
    assert (recipe.harness, recipe.batch_size) == ("dynamo", size)
    assert recipe_of(f"multiple inference performance {suite} {model} float32", harness=None).batch_size == size


def test_a_reports_own_batch_size_comes_first_and_one_thread_means_one_sample(report):
    name = "inductor_timm_models_float32_inference_cpu"
    assert replayed(report(name, "mixnet_l", size=5)).batch_size == 5
    assert replayed(report(f"single_thread_cf_logs/{name}", "mixnet_l")).batch_size == 1


def test_a_model_of_no_stated_suite_is_taken_from_the_harnesss_own(report):
    assert replayed(report("inductor_float32_inference_cpu", "inception_v3")).case.suite == "timm_models"
    for model in ("resnet18", "llama"):  # perfkit has other models of these names
        with pytest.raises(perfkit.PerfkitError, match="--torchbench"):
            replayed(report("inductor_float32_inference_cpu", model))


@pytest.mark.parametrize(
    ("model", "device", "word", "dtype", "cast"),
    [
        ("BertForMaskedLM", "cpu", "bfloat16", "bfloat16", True),
        ("BertForMaskedLM", "cuda", "float16", "float16", True),
        ("BertForMaskedLM", "cpu", "amp", "bfloat16", False),
        ("BertForMaskedLM", "cuda", "amp", "float16", False),
        ("BertForMaskedLM", "cpu", "amp_fp16", "float16", False),
        ("BertForMaskedLM", "cuda", "amp_bf16", "bfloat16", False),
        ("GoogleFnet", "cuda", "amp", "float32", False),
        ("convit_base", "cuda", "bfloat16", "float16", False),
    ],
)
def test_each_precision_means_what_it_does_in_the_harness(report, model, device, word, dtype, cast):
    case = for_worker(replayed(report(f"inductor_{word}_inference_{device}", model)), Side())
    assert (case["dtype"], case["cast"]) == (dtype, cast)


def test_models_get_the_harnesss_inputs():
    lengths = {"BertForQuestionAnswering": 512, "T5Small": 1024, "OPTForCausalLM": 2048, "DistilBertForMaskedLM": 128}
    code = """
shapes = {}
for case in (BertForQuestionAnswering, T5Small, OPTForCausalLM, DistilBertForMaskedLM, own, tested, trained):
    with torch.device("meta"):
        ((args, kwargs),) = workloads.build(case).inputs
    inputs = kwargs or {case["mode"]: args[0]}
    shapes.setdefault(case["model"], {}).update({name: list(one.shape) for name, one in inputs.items()})
print(json.dumps(shapes))
"""
    shapes = in_torch(
        code,
        **{model: recipe_of(f"huggingface/{model}") for model in lengths},
        own=recipe_of("huggingface/BertForMaskedLM", harness="perfkit"),
        tested=recipe_of("timm/nfnet_l0"),
        trained=recipe_of("timm/nfnet_l0", mode="training"),
    )
    assert {model: shapes[model]["input_ids"][1] for model in lengths} == lengths
    assert shapes["T5Small"] == dict.fromkeys(["input_ids", "decoder_input_ids", "labels"], [4, 1024])
    assert shapes["BertForQuestionAnswering"]["start_positions"] == [16]
    assert shapes["BertForMaskedLM"] == {"input_ids": [1, 128]}
    assert shapes["nfnet_l0"] == {"inference": [128, 3, 288, 288], "training": [128, 3, 224, 224]}


def test_the_whole_training_step_is_compiled_and_only_a_gpu_has_an_optimizer(torchbench):
    code = """
graphs = []
def spy(graph, inputs):
    graphs.append(graph.code)
    return graph

built = workloads.Built(torch.nn.Linear(4, 4), [((torch.ones(2, 4),), {})])
subject.Subject(built, text, "__main__:spy").calls()[0]()
trained = subject.Subject(built, cpu, "eager")
(step,) = trained.calls()
step(), step()
found = {"loss is compiled": any("linear" in code and ".sum(" in code for code in graphs), "gradient": trained.model.bias.grad.tolist()}
found["stepped"] = not torch.equal(trained.model.weight, built.model.weight)
for case in (adam, sgd, none):
    optimizer = subject.harness_optimizer(case, trained.trainable)
    settings = optimizer and [name for name in ("capturable", "foreach") if optimizer.defaults.get(name)]
    found[case["model"]] = optimizer and [type(optimizer).__name__, *settings]
print(json.dumps(found))
"""
    models = {"adam": "BertForMaskedLM", "sgd": "OPTForCausalLM", "none": "MobileBertForMaskedLM"}
    on_gpu = {name: recipe_of(f"huggingface/{model}", mode="training", device="cuda") for name, model in models.items()}
    cpu = recipe_of("torchbench/tiny", mode="training", torchbench=torchbench)
    assert in_torch(code, cpu=cpu, text=recipe_of("huggingface/T5Small", mode="training"), **on_gpu) == {
        "loss is compiled": True,
        "gradient": [0.25] * 4,  # of the outputs' mean, and of one step alone
        "stepped": False,
        "BertForMaskedLM": ["Adam", "capturable", "foreach"],
        "OPTForCausalLM": ["SGD", "foreach"],
        "MobileBertForMaskedLM": None,
    }


def test_confirm_casts_the_model_and_leaves_what_it_cannot_match(store, write, torchbench, tmp_path, monkeypatch):
    monkeypatch.setenv("SEEN", str(tmp_path / "seen"))
    cases = [
        {"suite": "torchbench", "model": "tiny", "dtype": "bfloat16", "batch_size": "7"},
        {"suite": "torchbench", "model": "tiny", "dtype": "amp", "batch_size": "5"},
        {"suite": "torchbench", "model": "tiny", "dtype": "", "batch_size": "2"},
        {"suite": "torchbench", "model": "tiny", "dtype": "quant", "batch_size": "9"},
        {"suite": "huggingface", "model": "NewForCausalLM", "dtype": "float32", "batch_size": "1"},
    ]
    shared = {"mode": "inference", "device": "cpu", "threads": "single", "backend": "eager", "metric": "latency"}
    old, new = (
        Run(table([case | shared | {"value": seconds} for case in cases]), name=name, kind="inductor")
        for name, seconds in (("old", 1.0), ("new", 9.0))
    )
    builds = {"baseline_python": sys.executable, "target_python": sys.executable}
    result = perfkit.confirm(old, new, **builds, torchbench=torchbench, threshold="300%", quiet=True)

    seen = {tuple(json.loads(line)) for line in (tmp_path / "seen").read_text().splitlines()}
    assert {call for call in seen if "float64" not in call} == {
        (7, "bfloat16", "bfloat16", "bfloat16"),
        (5, "float32", "float32", "bfloat16"),
        (2, "float32", "float32", "float32"),
    }
    rows = result.frame.set_index("dtype")
    assert rows.not_reproduced.to_dict() == {"bfloat16": True, "amp": True, "": False, "quant": False, "float32": False}
    assert set(rows.verdict[~rows.not_reproduced]) == {"regression"} and result.answer == "worse"
    assert "does not state its precision" in rows.note[""] and "cannot measure on quant" in rows.note["quant"]
    assert "sequence length" in rows.note["float32"]


@pytest.mark.parametrize(
    ("caveats", "status", "verdict", "note"),
    [
        ({"caveats": []}, "ok", "unchanged", "The first comparison gave"),
        ({}, "ok", "regression", "An earlier perfkit"),
        ({"caveats": []}, "crash", "regression", "The baseline failed"),
    ],
)
def test_neither_an_earlier_confirmation_nor_a_failed_one_clears_a_report(report, caveats, status, verdict, note):
    old, new = report("inductor_huggingface_float32_inference_cpu", "BertForMaskedLM", size=16)
    (case,) = new.cases()
    row = case._asdict() | {"backend": "inductor", "metric": "latency", "status": status}
    sides = [
        table([row | {"process": at, "value": 1 + sign * 1e-4 * (-1) ** at} for at in range(8)]) for sign in (1, -1)
    ]
    confirms = {"runs": [old.fingerprint(), new.fingerprint()], "cases": [], **caveats}
    check = Run(sides[1], name="check", origin="paired", details=Details({"confirms": confirms}))
    Store().save(replace(check, baseline=Run(sides[0], origin="paired")))
    row = rows_of(perfkit.compare(old, new))["BertForMaskedLM", "inductor", "latency"]
    assert row.verdict == verdict and note in row.note


@pytest.mark.parametrize("verb", ["confirm", "explain", "shrink", "bisect"])
def test_a_table_that_only_shares_a_workloads_name_is_said_to_be_other_work(store, write, verb):
    old, new = (write(f"{name}.csv", f"model,latency_ms\nmlp,{ms}\n") for name, ms in (("old", 10), ("new", 20)))
    runs = [old, new] if verb == "confirm" else ["--from", old, "--from", new]
    builds = ["--baseline-python", sys.executable, "--target-python", sys.executable]
    if verb == "bisect":
        builds = ["--builds", "torch==2.7.1", "--builds", sys.executable]
    done = cli(verb, *runs, *builds, "--dry-run")
    said = " ".join(done.stdout.split() + done.stderr.split())
    assert done.returncode == 0 and "does not have the code of that benchmark" in said, said
    assert ("Not cleared by measuring again: mlp" in said) == (verb == "confirm")


def test_the_printed_command_says_what_was_assumed(report):
    (script,) = perfkit.compare(*report("inductor_timm_models_inference_cpu", "mixnet_l")).commands().values()
    assert "# The report does not state its precision, so float32 was assumed." in script


def test_the_printed_command_and_a_suite_file_spell_the_harness(report, write):
    nights = report("inductor_timm_models_bfloat16_training_cpu", "mixnet_l")
    (script,) = perfkit.compare(*nights).commands().values()
    words = shlex.split(next(line for line in script if line.startswith("perfkit ab")))
    flags = dict(zip(words[3::2], words[4::2], strict=True))
    assert (flags["--harness"], flags["--dtype"], flags["--mode"]) == ("dynamo", "bfloat16", "training")
    suite = write("suite.toml", 'workloads = ["timm/mixnet_l"]\nharness = "dynamo"\n')
    assert recipe_of(str(suite), harness=None).batch_size == 128
    assert "dynamo harness" in cli("run", "timm/mixnet_l", "--harness", "dynamo", "--dry-run").stdout


@pytest.mark.parametrize(
    ("workload", "cause"),
    [
        ("micro/mlp", "has no inference benchmark"),
        ("huggingface/bert", "has no inference benchmark"),
        ("huggingface/NewForCausalLM", "sequence length"),
        ("timm/resnet18", "--batch-size"),
    ],
)
def test_what_the_harness_lacks_is_refused(workload, cause):
    with pytest.raises(perfkit.PerfkitError, match=cause):
        recipe_of(workload)


def measured_run(name, recipe, seconds):
    stored = {key: value for key, value in asdict(recipe).items() if (key, value) != ("harness", "perfkit")}
    row = recipe.case._asdict() | {"backend": "inductor", "metric": "latency", "batch_size": "1", "value": seconds}
    details = Details(json.loads(json.dumps({"executable": sys.executable, "recipes": [stored]})))
    return Run(table([row]), name=name, kind="inductor", origin="measured", details=details)


def test_runs_of_the_two_harnesses_are_not_compared_and_each_is_replayed_as_it_was(store):
    line = "single inference performance huggingface BertForMaskedLM bfloat16"
    (now,) = expand([line], {}, anything)
    (before,) = expand([line], {"harness": "perfkit"}, anything)
    case = Case(
        "huggingface", "BertForMaskedLM", "inference", "cpu", "bfloat16", "single", "static", "default", "first"
    )
    assert before == Recipe(case, {"eager": "eager", "inductor": "inductor"}, batch_size=1, freezing=True)
    old, new = (Store().save(measured_run(*run)) for run in (("old", before, 1.0), ("new", now, 4.0)))
    with pytest.raises(perfkit.PerfkitError, match="no case in common.*dynamo harness"):
        perfkit.compare(old, new)
    with pytest.raises(perfkit.PerfkitError, match="no rolling baseline"):
        perfkit.compare("rolling", new)
    for run, recipe in ((old, before), (new, now)):
        assert Replay(run).recipe(recipe.case, ["inductor"], "1", None, anything) == recipe
        workload, settings = Replay(run).request(recipe.case, ["inductor"], "1")
        assert expand([workload], settings, anything) == (recipe,)


def test_cis_max_autotune_is_one_option_and_intels_is_the_compile_mode(report):
    name = "inductor_max_autotune_timm_models_amp_inference"
    reference = replayed(report(f"{name}_cuda", "mixnet_l")).backends["inductor_max_autotune"]
    assert ci_settings(reference) == {"max_autotune": True, "triton.cudagraphs": True}
    intels = replayed(report(f"multi_threads_cf_logs/{name}_cpu", "mixnet_l"))
    assert intels.backends["inductor_max_autotune"] == "inductor-max-autotune"
    line = "multiple inference performance timm_models mixnet_l amp first static default 0 inductor_max_autotune"
    assert list(recipe_of(line).backends) == ["eager", "inductor-max-autotune"]
