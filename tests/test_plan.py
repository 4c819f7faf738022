"""From names and settings to cases, with no interpreter started."""

import pytest

import perfkit
from perfkit.measuring.matrix import SUITE_FILES, expand
from perfkit.measuring.optimizers import MATRIX, arguments


def anything(suite, checkout):
    class Every(list):
        def __contains__(self, name):
            return bool(name)

    return {"listed": ["bert"], "accepted": Every()}


def test_the_default_is_eager_and_inductor_in_both_thread_modes():
    found = perfkit.cases("micro/m*")
    assert found[["model", "threads", "backends"]].to_numpy().tolist() == [
        ["mlp", "multiple", "eager,inductor"],
        ["mlp", "single", "eager,inductor"],
    ]


@pytest.mark.parametrize("split", [str.split, lambda line: [line]])
def test_a_repro_line_is_taken_as_it_stands(split):
    line = "bash [inductor_single_run.sh](https://example.org/x.sh)\n"
    line += "all inference performance timm_models mixnet_l amp last dynamic cpp 16"
    multiple, single = expand(split(line), {}, anything)
    assert multiple.case == (
        "timm_models",
        "mixnet_l",
        "inference",
        "cpu",
        "amp",
        "multiple",
        "dynamic",
        "cpp",
        "last",
        "dynamo harness",
    )
    assert (multiple.batch_size, single.batch_size, multiple.freezing) == (16, 1, True)


def test_a_repro_line_may_name_freezing_and_a_backend():
    (recipe,) = expand(
        ["multiple inference accuracy huggingface T5Small amp_fp16 first static default 0 off aot_inductor"],
        {},
        anything,
    )
    assert (recipe.case.dtype, recipe.freezing, list(recipe.backends)) == ("amp_fp16", False, ["eager", "aot_inductor"])


def test_a_suite_file_names_what_varies_and_the_command_line_overrides_it(write):
    write("models/own.py", "def build(batch_size): ...")
    text = 'threads = "all"\n[[group]]\nworkloads = ["../models/own.py:build"]\n'
    text += "batch_size = [1, 8]\noptions = [{}, {max_autotune = true}]\n"
    found = perfkit.cases(str(write("suites/a.toml", "\ufeff" + text.replace("\n", "\r\n"))), threads="single")
    assert list(found["variant"]) == ["batch=1", "batch=1, max_autotune=true", "batch=8", "batch=8, max_autotune=true"]
    assert set(found["threads"]) == {"single"}


@pytest.mark.parametrize("name", ["full", "quick"])
def test_the_shipped_suites_expand(name):
    assert sorted(path.stem for path in SUITE_FILES.glob("*.toml")) == ["full", "ops", "quick"]
    cases = [recipe.case for recipe in expand([name], {}, anything)]
    assert len(cases) == len(set(cases)) >= 8


def test_the_optimizer_matrix_is_upstreams():
    assert sum(map(len, MATRIX.values())) == len(perfkit.cases("micro/mlp", optimizers="all", threads="single")) == 70
    assert arguments("no_foreach, momentum=0.9, nesterov") == {"foreach": False, "momentum": 0.9, "nesterov": True}


@pytest.mark.parametrize(
    ("workload", "settings", "message"),
    [
        ("micro/mpl", {}, "Did you mean micro/mlp"),
        ("macro/mlp", {}, "no suite called"),
        ("gone.py:build", {}, "gone.py does not exist"),
        ("torchbench/llama", {}, "--torchbench DIR"),
        ("micro", {"dtype": "int4"}, "Choose from float32"),
        ("micro", {"batch_size": "-1"}, "whole numbers"),
        ("micro", {"backends": "inductor-fast"}, "max-autotune"),
        ("micro", {"optimizers": "Adan"}, "Did you mean Adam"),
        ("multiple inference performance suite model float32 first dynamic cpp 0", {}, "template"),
        ("multiple inference performance micro mlp float64 first", {}, "not understood from 'float64"),
    ],
)
def test_bad_names_say_what_to_do(workload, settings, message):
    with pytest.raises(perfkit.PerfkitError, match=message):
        perfkit.cases(workload, **settings)


def test_amp_is_each_devices_usual_type():
    cases = perfkit.cases("micro/mlp", dtype="amp", device="cpu,cuda", threads="multiple")
    assert dict(zip(cases["device"], cases["dtype"], strict=True)) == {"cpu": "bfloat16", "cuda": "float16"}
