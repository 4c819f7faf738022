"""What the upstreams' own code needs of perfkit's output. The runs are synthetic."""

import io
import json
from dataclasses import replace

import pandas as pd
import pytest
import yaml
from conftest import night, values

import perfkit
from perfkit.formats.torchbench_bisection_config import bisection_config
from perfkit.measuring import cores


def measured(commit="a" * 40, device="cpu", dtype="bfloat16", **models):
    run = night(**models)
    samples = run.samples.assign(suite="torchbench", threads="single", mode="inference", dtype=dtype, device=device)
    return replace(run, samples=samples, origin="measured", date="2026-01-02", commits={"torch": commit})


def test_torchbenchs_detector_can_divide_by_every_metric(tmp_path):
    (path,) = perfkit.export(measured(a=(0.002, 0.001), b="crash"), "userbenchmark", out=tmp_path)
    assert all(isinstance(value, float) and value for value in json.loads(path.read_text())["metrics"].values())
    assert values(perfkit.load(path))["b", "inductor", "latency"] == "crash"


def test_the_regression_yaml_is_written_and_bisect_takes_it(write):
    old, new = measured(a=(1, 0.002), b=(1, 1)), measured("b" * 40, a=(1, 0.003), b="crash")
    text = perfkit.write(perfkit.compare(old, new), "regression-yaml")
    key = "model={}, test=eval, device=cpu, bs=1, extra_args=['--torchdynamo', 'inductor', '--precision', 'amp']"
    document, test = yaml.safe_load(text), key.format("a") + ", metric=latencies"
    assert document["details"] == {test: {"control": 2.0, "treatment": 3.0, "delta": 0.5}}
    assert list(document["control_only_metrics"]) == [test.replace("model=a", "model=b")]
    assert (document["treatment_env"]["git_commit_hash"], document["bisection_mode"]) == ("b" * 40, "bisect")
    config = bisection_config(write("regression.yaml", text))
    assert (config.start, config.end, config.tests) == ("a" * 40, "b" * 40, (test,))


def test_the_inductor_dashboards_records_survive_two_decimals(tmp_path):
    (path,) = perfkit.export(measured(a=(0.002, 0.001)), "v3-inductor", out=tmp_path)
    records = {record["metric"]["name"]: record for record in map(json.loads, path.read_text().splitlines())}
    assert records["abs_latency"]["metric"]["benchmark_values"] == [1.0] and "compilation_latency" in records
    benchmark = records["speedup"]["benchmark"]
    assert (
        benchmark["name"] == "TorchInductor"
        and "inductor_torchbench_amp_inference_cpu_" in benchmark["extra_info"]["output"]
    )
    assert values(perfkit.load(path))["a", "eager", "latency"] == 0.002


@pytest.mark.parametrize(
    ("device", "dtype", "stem"),
    [
        ("cpu", "bfloat16", "inductor_torchbench_amp_inference_cpu"),
        ("cuda", "float16", "inductor_no_cudagraphs_torchbench_amp_inference_cuda"),
        ("cuda:1", "bfloat16", "inductor_no_cudagraphs_torchbench_amp_bf16_inference_cuda"),
    ],
)
def test_the_dynamo_export_has_upstreams_names_and_summaries(tmp_path, device, dtype, stem):
    run = measured(device=device, dtype=dtype, a=(4, 1), b=(1, 2), c="crash")
    files = {path.name: path for path in perfkit.export(run, "dynamo", out=tmp_path)}
    backend = stem.partition("_torchbench")[0]
    passrate, geomean = (pd.read_csv(files[name], index_col=0).loc[backend] for name in ("passrate.csv", "geomean.csv"))
    assert f"{stem}_performance.csv" in files and list(passrate) == [backend, "67%, 2/3"] and geomean.iloc[1] == "2.00x"


def test_the_list_from_which_intels_job_bisects():
    old, new = measured(a=(1, 1), b=(1, 1), c="crash", d=(1, 1)), measured(a=(1, 2), b="crash", c=(1, 1), d=(1, 1))
    found = pd.read_csv(io.StringIO(perfkit.write(perfkit.compare(old, new), "guilty-commits")))
    assert dict(zip(found["name"], found["kind"], strict=True)) == {"a": "drop", "b": "crash", "c": "fixed"}
    assert list(found.iloc[0]) == ["torchbench", "a", "performance", "single", "drop", "amp"]


def test_a_slurm_step_with_fewer_cores_than_its_job_is_refused(store, monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", str(len(cores.allowed()) + 1))
    with pytest.raises(perfkit.PerfkitError, match="--cpus-per-task"):
        perfkit.run("micro/mlp", backends="eager", threads="multiple", quiet=True)
