"""The text formats and the exports."""

import csv
import io
import json
import re
import subprocess
import sys
from dataclasses import replace

import pytest
import yaml
from conftest import HEADER, ROOT, as_json, night, rows_of, values
from lxml import html
from test_read import BLADE, METRICS

import perfkit
from perfkit.records import Run, table
from perfkit.reporting import markup
from perfkit.units import percent_range

HOSTILE = "=<script>alert(1)</script>|`x`$y$ @name #12 '\"../"


def cells(text):
    return [[cell.text_content() for cell in row] for row in html.fromstring(f"<div>{text}</div>").iter("tr")]


def test_the_example_gives_the_twenty_published_ratios():
    lines = cells(perfkit.write(perfkit.compare("2023_08_22", "example-inductor", store=ROOT / "data"), "inductor"))
    assert len(lines[0]) == 15 and lines[0][-1] == "Compilation_latency_Ratio(old/new)"
    assert [" ".join([line[0], *line[-4:]]) for line in lines if len(line) == 15 and line[0] != "name"] == [
        "doctr_det_predictor 0.71 1.01 0.72 1.12",
        "pytorch_unet 0.82 0.98 0.8 1.52",
        "* * * * *",
        "doctr_det_predictor 0.54 1.01 0.55 0.94",
        "pytorch_unet 0.92 0.97 0.89 1.42",
        "* * * * *",
        "llama 0.51 1.01 0.51 1.15",
        "* * * * *",
        "* * * * *",
    ]


@pytest.mark.parametrize("format", ["inductor-2023", "inductor-2024", "csv"])
def test_what_is_written_reads_back(write, format):
    fine = {f"m{n}": (1, 1) for n in range(5)}
    old, new = (
        night(slow=(1, 1), fast=(1, 2), lost=(1, 1), mended="OOM", **fine),
        night(slow=(1, 2), fast=(1, 1), lost="OOM", mended=(1, 1), **fine),
    )
    rows = rows_of(perfkit.compare(write("out.txt", perfkit.write(perfkit.compare(old, new), format))))
    verdicts = [rows[model, "inductor", "latency"].verdict for model in ("slow", "fast", "lost", "mended")]
    assert verdicts == ["regression", "improvement", "broke", "fixed"]
    assert rows["slow", "inductor", "speedup"].new == 0.5


def test_each_upstream_keeps_its_own_rule_and_sign():
    result = perfkit.compare(night(a=(1, 1), b=(1, 1), c=(1, 1)), night(a=(1, 1.06), b=(1, 1.07), c=(1, 1.5)))

    def bullets(format):
        return re.findall(r"- (\w+\[.*)", perfkit.write(result, format))

    assert bullets("torchbench") == ["test_eval[b-cpu-inductor]: +7.00000%", "test_eval[c-cpu-inductor]: +50.00000%"]
    assert bullets("optim") == ["test_eval[c-cpu-inductor]_latency: +50.00000%"]
    assert bullets("blade")[0] == "a[inductor (latency)] 1000.0 -> 1060.0, -6.0%"


def test_blade_lines_from_two_summaries(write):
    old = write("old/eval-cuda-fp32.csv", BLADE)
    changed = BLADE.replace("4.75,2.0,2,41", "4.5,2.1,2,40").replace("OSError,N/A,N/A,N/A", "1.5,2.0,1,7")
    assert re.findall(
        r"\t- (.*)", perfkit.write(perfkit.compare(old, write("eval-cuda-fp32/summary.csv", changed)), "blade")
    ) == [
        "bad[disc (latency)] status changed, OSError -> 1.5",
        "bad[disc (compiled)] status changed, N/A -> 7.0",
        "bad[disc (clusters)] status changed, N/A -> 1.0",
        "net[disc (latency)] 4.75 -> 4.5, +5.2632%",
        "net[disc (compiled)] 41 -> 40",
    ]
    fewer = write("new/eval-cuda-fp32.csv", BLADE.rpartition("bad")[0])
    assert "- eval-cuda-fp32:\nmodel list changes" in perfkit.write(perfkit.compare(old, fewer), "blade")


def test_userbenchmark_sections_use_the_keys_own_units(write):
    key = "test_eval[c-d-cpu-eager]_cmem"
    new = METRICS | {
        "metrics": {
            name: "err" if "model=a" in name else value for name, value in METRICS["metrics"].items() if name != key
        }
    }
    text = perfkit.write(perfkit.compare(write("a.json", METRICS), write("b.json", new)), "torchbench")
    assert "metric=latencies: 2.5 -> err" in text
    assert f"no longer run on affected commit:\n- {key}: 0.5\n" in text


def test_json_has_the_documented_fields():
    document = as_json(perfkit.compare(night(a=(1, 1)), night(a="crash")))
    fields = {
        "suite",
        "model",
        "backend",
        "threads",
        "metric",
        "old",
        "new",
        "change",
        "low",
        "high",
        "verdict",
        "evidence",
        "flags",
    }
    assert all(fields <= set(row) for row in document["rows"])
    assert sum(finding["rows"] for finding in document["findings"]) == len(document["rows"])
    assert [row["new"] for row in document["rows"] if row["verdict"] == "broke"] == [None, None]


def test_users_text_stays_text(write):
    result = perfkit.compare(night(HOSTILE, **{HOSTILE: (1, 1)}), night(HOSTILE, **{HOSTILE: (1, 2)}))
    for format in ("markdown", "inductor", "torchbench", "optim", "blade"):
        prose, _, code = perfkit.write(result, format).partition("```sh\n")
        assert not re.search(r"<script|@name|#12", prose), format
        assert "```" not in prose.replace("\\`", "") and not code, format  # perfkit has no such benchmark
    text = perfkit.write(result, "csv")
    assert {row["model"] for row in csv.DictReader(io.StringIO(text))} == {f"'{HOSTILE}"}
    assert {row.model for row in perfkit.compare(write("c.csv", text)).frame.itertuples()} == {HOSTILE}


@pytest.mark.parametrize("format", ["dynamo", "userbenchmark", "v3", "csv"])
def test_an_export_reads_back(store, write, tmp_path, format):
    source = write(
        "inductor_torchbench_float32_inference_cpu_performance.csv", HEADER + "cpu,net,8,1.5,20,30,1\ncpu,bad,0,0.0\n"
    )
    run = replace(perfkit.load(source), date="2024-01-02")
    perfkit.export(run, format, out=tmp_path / "out")
    found = values(perfkit.load(tmp_path / "out"))
    assert [found["net", backend, "latency"] for backend in ("eager", "inductor")] == pytest.approx([0.03, 0.02])
    assert found["bad", "inductor", "latency"] == "failed"


def test_exports_keep_configurations_apart(store, tmp_path):
    cases = [(threads, shape) for threads in ("single", "multiple") for shape in ("static", "dynamic")]
    rows = ({"model": "m", "threads": threads, "shape": shape, "backend": backend, "metric": "latency", "value": 1.0}
            for threads, shape in cases for backend in ("eager", "inductor"))  # fmt: skip
    run = Run(table(rows), date="2024-01-02")
    assert len(perfkit.export(run, "dynamo", out=tmp_path / "dynamo")) == 4 * 3  # each with its two summaries
    for format in ("userbenchmark", "v3"):
        assert len(perfkit.load(perfkit.export(run, format, out=tmp_path / format)[0]).cases()) == 4


def test_both_ends_of_an_interval_are_in_one_form():
    assert percent_range(8.813, 9.8) == "×9.81 to ×10.8"
    assert percent_range(-0.02, 0.05) == "-2.0% to +5.0%"


def test_an_own_command_with_a_flag_is_shown_as_code():
    assert markup.to_html("`perfkit ab --extend` adds more.") == "<code>perfkit ab --extend</code> adds more."


def test_the_rows_of_a_plain_table_choose_torchbenchs_names(store, write, tmp_path):
    text = 'model,mode,variant,label,backend,ms\nm,optimizer,"Adam, foreach",small,eager,{}\n'
    result = perfkit.compare(write("a.csv", text.format(1)), write("b.csv", text.format(2)))
    document = yaml.safe_load(perfkit.write(result, "regression-yaml"))
    assert (document["name"], list(document["details"])) == ("optim", ["m, Adam, cpu, foreach"])
    assert "- m, Adam, cpu, foreach: +100.00000%" in perfkit.write(result, "optim")
    (path,) = perfkit.export(result, "userbenchmark", out=tmp_path / "out")
    assert json.loads(path.read_text())["name"] == "optim"


def test_intels_table_has_its_ratios_where_the_batch_size_changed(write):
    old, new = (write(f"{n}.csv", HEADER + f"cpu,m,{n},1.5,{10 * n},30,1") for n in (1, 2))
    assert cells(perfkit.write(perfkit.compare(old, new), "inductor"))[1][-4:] == ["1.0", "0.5", "0.5", "1.0"]


def test_a_plain_comparison_imports_no_other_format(store, write):
    path = write("a.csv", "name,ms\nm,1\n")
    command = [sys.executable, "-X", "importtime", "-m", "perfkit", "compare", path, path]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    unwanted = r"bs4|soupsieve|ftfy|lxml|openpyxl|yaml|perfkit\.formats\.output|perfkit\.reporting\.publishing"
    assert "perfkit.formats.reading" in imports and re.findall(rf"\| +({unwanted})\b", imports) == []
