"""The benchmark database's records and TorchBench's files, as their upstreams write and read them."""

import ast
import json
import re
from dataclasses import replace

import pandas as pd
import pytest
import yaml
from conftest import night, values
from test_upstream import measured

import perfkit
from perfkit.formats.reading import read


def output(configuration, kind="performance"):
    return f"/ci/test-reports/{configuration}_torchbench_amp_inference_cuda_h100_{kind}.csv"


def record(ms, batch_size=8, **extra):
    extra = {"device": "cuda", "batch_size": batch_size} | extra
    return {
        "benchmark": {"name": "TorchInductor", "mode": "inference", "dtype": "amp", "extra_info": extra},
        "model": {"name": "net", "backend": "inductor", "origins": ["torchbench"]},
        "metric": {"name": "abs_latency", "benchmark_values": [ms]},
    }


def regressions(result):
    rows = result.frame[result.frame.verdict == "regression"]
    return [(row.backend, row.old, row.new) for row in rows.itertuples()]


def test_a_slowdown_of_one_configuration_is_not_pooled_away(write):
    def records(name, ms):
        times = {"inductor_no_cudagraphs": 10, "inductor_with_cudagraphs": 8, "inductor_max_autotune": ms}
        return write(name, [record(time, output=output(backend)) for backend, time in times.items()])

    result = perfkit.compare(records("old.json", 6), records("new.json", 9))
    assert regressions(result) == [("inductor_max_autotune", 0.006, 0.009)]
    assert "import again" in dict(result.target.notices)["read_anew"]


def test_outputs_with_other_names_and_other_settings_tell_records_apart(write):
    run = perfkit.load(write("a.json", [record(1, output="/a/b/fused.csv"), record(2, output="/a/b/plain.csv")]))
    assert sorted(run.samples.variant) == ["file=fused", "file=plain"]
    run = perfkit.load(write("b.json", [record(1, unroll=2, seconds=1.25), record(2, None), record(2, seconds=1.5)]))
    assert list(zip(run.samples.variant, run.samples.batch_size, strict=True)).count(("unroll=2", "8")) == 1


def api_rows(workflow, ms, accuracy):
    row = {"workflow_id": workflow, "job_id": 7, "commit": str(workflow) * 40, "suite": "torchbench", "model": "net"}
    row |= {"dtype": "amp", "mode": "inference", "device": "cuda", "arch": "h100", "extra_info": {}}
    row |= {"granularity_bucket": f"2025-09-0{workflow}T08:00:00Z", "output": output("inductor_dynamic")}
    verdict = {"metric": "accuracy", "value": 0, "extra_info": {"benchmark_values": f"['{accuracy}']"}}
    return [
        row | {"metric": "abs_latency", "value": ms},
        row | {"metric": "speedup", "value": 20 / ms},
        row | verdict | {"output": output("inductor_dynamic", "accuracy")},
    ]


ANSWERS = {
    "rows": lambda rows: rows,
    "raw": lambda rows: {"time_range": {}, "data": {"raw": rows}},
    "two forms": lambda rows: {"data": {"raw": rows, "time_series": [{"group_info": {}, "data": rows}]}},
}


@pytest.mark.parametrize("form", ANSWERS)
def test_rows_as_the_dashboards_api_returns_them(write, form):
    old, new = read([str(write("api.json", ANSWERS[form](api_rows(2, 10, "fail_accuracy") + api_rows(1, 5, "pass"))))])
    assert (old.date, old.commits, new.date, old.notices) == ("2025-09-01", {"torch": "1" * 40}, "2025-09-02", ())
    assert values(old)["net", "inductor_dynamic", "latency"] == 0.005
    assert [values(run)["net", "inductor_dynamic", "accuracy"] for run in (old, new)] == [1, "fail_accuracy"]


def test_the_dashboards_other_queries(write):
    row = {"workflow_id": 1, "granularity_bucket": "2024-12-01 00:00:00"}
    wide = {"suite": "torchbench", "compiler": "inductor_dynamic", "name": "net", "accuracy": "pass"}
    run = perfkit.load(write("wide.json", [row | wide | {"speedup": 2.0, "abs_latency": 5.0}]))
    assert (values(run)["net", "inductor_dynamic", "latency"], run.date) == (0.005, "2024-12-01")
    llm = {
        "model": "llama",
        "backend": "",
        "origins": ["pytorch"],
        "metric": "token_per_sec",
        "actual": 95.5,
        "target": 94,
    }
    assert values(perfkit.load(write("llm.json", [row | llm]))) == {("llama", "", "token_per_sec"): 95.5}


def test_the_dashboard_tells_exported_configurations_apart(store, tmp_path):
    run = measured(a=(0.002, 0.001))
    others = [{"shape": "dynamic"}, {"wrapper": "cpp"}, {"threads": "multiple"}, {"dtype": "float16"}, {"variant": "x"}]
    run = replace(run, samples=pd.concat([run.samples.assign(**other) for other in [{}, *others]], ignore_index=True))
    (path,) = perfkit.export(run, "v3-inductor", out=tmp_path)
    benchmarks = [json.loads(line)["benchmark"] for line in path.read_text().splitlines()]
    outputs = {benchmark["extra_info"]["output"] for benchmark in benchmarks}
    assert len({re.sub("_torchbench_amp_inference_cpu_.*", "", name) for name in outputs}) == 6
    assert {benchmark["dtype"] for benchmark in benchmarks} == {"amp"}
    back = perfkit.load(path)
    assert len(back.cases()) == 6 and set(back.samples.backend) == {"eager", "inductor"} and not back.notices


@pytest.mark.parametrize("format", ["dynamo", "v3-inductor"])
@pytest.mark.parametrize(
    ("device", "dtype", "name"),
    [
        ("cpu", "bfloat16", "amp"),
        ("cpu", "float16", "amp_fp16"),
        ("cuda", "float16", "amp"),
        ("cuda", "bfloat16", "amp_bf16"),
    ],
)
def test_autocast_keeps_its_type_through_an_export(store, tmp_path, format, device, dtype, name):
    paths = perfkit.export(measured(device=device, dtype=dtype, a=(4, 1)), format, out=tmp_path / "out")
    assert not any("amp_fp16" in path.name for path in paths)
    assert set(perfkit.load(tmp_path / "out").samples.dtype) == {name}


@pytest.mark.parametrize(
    ("version", "device", "written", "size"),
    [
        ("2.6.0.dev20241120", "cpu", 150.0, 1.5e9),
        ("2.6.0.dev20241120", "cuda", 15.5, 15.5e9),
        ("2.5.0.dev20240801", "cpu", 15.5, 15.5e9),
        ("2.5.0", "cpu", 100 * 4096 * 123_457 / 1e9, 4096 * 123_457),
    ],
)
def test_torchbenchs_cpu_memory(store, write, tmp_path, version, device, written, size):
    metrics = {f"test_eval[m-{device}-eager]_cmem": written}
    run = perfkit.load(write("m.json", {"environ": {"pytorch_version": version}, "metrics": metrics}))
    assert values(run)["m", "eager", "peak_memory"] == pytest.approx(size)
    assert ("read_anew" in dict(run.notices)) == (size < written * 1e9 / 2)


def test_exported_memory_is_not_divided(store, tmp_path):
    run = measured(a=(1, 1))
    run = replace(run, samples=run.samples.assign(metric="peak_memory", unit="B", value=2e10))
    (path,) = perfkit.export(run, "userbenchmark", out=tmp_path)
    assert set(values(perfkit.load(path)).values()) == {2e10}


def test_the_keys_of_the_regression_yaml_are_those_that_its_benchmark_parses(write):
    def document(old, new):
        return yaml.safe_load(perfkit.write(perfkit.compare(old, new), "regression-yaml"))

    eager = document(night(a=(1, 1)), night(a=(2, 1)))
    assert eager["name"] == "test_bench" and "extra_args=[]," in next(iter(eager["details"]))
    sides = [{"benchmarks": [{"name": "test_eval[a_b-cuda-eager]", "stats": {"mean": mean}}]} for mean in (1, 2)]
    nightly = document(write("a.json", sides[0]), write("b.json", sides[1]))
    assert (nightly["name"], list(nightly["details"])) == ("torch-nightly", ["test_eval[a_b-cuda-eager]_latency"])

    def both_threads(run):
        return replace(run, samples=pd.concat([run.samples, run.samples.assign(threads="multiple")], ignore_index=True))

    compiled = document(both_threads(measured(a=(1, 1))), both_threads(measured(a=(1, 2))))
    assert compiled["name"] == "test_bench" and len(compiled["details"]) == 2
    for key in compiled["details"]:
        model, size, arguments = re.match(
            r"model=(.*), test=eval, device=cpu, bs=(.*), extra_args=(.*), metric=", key
        ).groups()
        assert model == "a" and isinstance(ast.literal_eval(size), int | None)
        assert ast.literal_eval(arguments) == ["--torchdynamo", "inductor", "--precision", "amp"]
    back = perfkit.compare(write("r.yaml", yaml.safe_dump(compiled)))
    assert regressions(back) == [("inductor", 1, 2)] * 2
