"""Tables of any layout, logs and containers. Every figure is synthetic."""

import gzip
import io
import json
import tarfile
import zipfile

import openpyxl
import pandas as pd
import pytest
from conftest import HEADER, cli, night, values

import perfkit
from perfkit.comparison.frames import having
from perfkit.formats.common import containers
from perfkit.metrics import direction
from perfkit.store import Store


def moves(result):
    """What moved: (model, variant, metric) -> (old, new, verdict)."""
    rows = (row for row in result.frame.itertuples() if row.verdict != "unchanged")
    return {(r.model, r.variant, r.metric): (pytest.approx(r.old), pytest.approx(r.new), r.verdict) for r in rows}


def said(result):
    return " ".join(notice.text for notice in result.warnings)


SLOWER = {("mm", "", "latency"): (0.010, 0.013, "regression")}


@pytest.mark.parametrize(
    "text",
    [
        "| model | latency_old (ms) | latency_new (ms) |\n|---|---|---|\n| `mm` | 10 | 13 |",
        "| op | After | Before | change |\n|:-|-:|-:|-|\n| **mm** | 13 ms | 10000 us | +30% |",
        "name,baseline_ms,target_ms,ratio\nmm,10,13,1.3",
        "name,metric,target,actual\nmm,time(ms),10,13",
        "| | 2.10 | 2.9 |\n|--|--|--|\n| mm | 13 ± 0.3 ms | 10ms ± 0.2ms |",
        "model;2026-01-02 (ms);2026-01-09 (ms)\nmm;10,0;13,0",
        "Test\tTime (PyTorch 2.8) [milliseconds]\tTime (nightly) [milliseconds]\nmm\t10\t13",
        "name,build,time_ms\nmm,after,13\nmm,before,10",
        "name,version,time_ms\nmm,2.10.0,13\nmm,2.9.1,10",
        "Before:\n\n| name | ms |\n|--|--|\n| mm | 10 |\n\nAfter:\n\n| name | ms |\n|--|--|\n| mm | 13 |",
        "# mm is slower\n\n| metric | main | this PR |\n|--|--|--|\n| Latency (ms) | 10 | 13 |",
        "Latency (ms)\n<table><tr><th>model</th><th>old</th><th>new</th></tr><tr><td>mm</td><td>10</td><td>13</td></tr></table>",
        "+-------+--------+-------+\n| model | old ms | new ms |\n+=======+========+=======+\n| mm | 10 | 13 |\n+-------+",
        "<table><tr><th rowspan=2>model</th><th>before</th><th colspan=2>after</th></tr><tr><th>ms</th><th>ms</th></tr>"
        "<tr><td>mm</td><td>10</td><td>13</td></tr></table>",
        "model,without PR (ms),with PR (ms)\nmm,10,13",
        "model,main branch (ms),this PR (ms)\nmm,10,13 🔴",
        "model,nightly (ms),current (2.5.1) (ms)\nmm,13,10",
        "model,2.9.0 (ms),2.9.0-rc1 (ms)\nmm,13,10",
        "model,2.8 stable (ms),2.7 (ms)\nmm,13,10",
        "model,old (MB),new (MB),main time (ms),PR time (ms)\nmm,1,1,10,13",
        "Ran on cpu eval mode\n\n| model | Before PR | After PR |\n|--|--|--|\n| mm | 10 ms | 13 ms |",
        "# mm is slower\n\n| | before | after |\n|--|--|--|\n| Latency (ms) | 10 | 13 |",
        "  model  before_ms  after_ms\n0    mm         10        13",
    ],
)
def test_a_table_with_both_sides(write, text):
    assert moves(perfkit.compare(write("table.txt", text))) == SLOWER


@pytest.mark.parametrize(
    ("old", "edit", "moved"),
    [
        ("name,latency_ms,tokens_per_sec\nm,10,2000", ("2000", "1000"), ("m", "", "tokens_per_sec", 2000, 1000)),
        ("name,p50_ms,p99_ms\nm,10,20", ("20", "40"), ("m", "", "p99", 0.02, 0.04)),
        ("name,id,ms\nm,small,1\nm,large,8", ("8", "9.5"), ("m", "id=large", "latency", 0.008, 0.0095)),
        ("name,label,ms\nm,small,1\nm,large,8", ("8", "9.5"), ("m", "label=large", "latency", 0.008, 0.0095)),
        ("op,order,time_us\nm,2,1\nm,3,8", ("8", "16"), ("m", "order=3", "latency", 8e-6, 16e-6)),
        ("name,speedup,latency_ms\nm,1.5,10", ("10", "13"), ("m", "", "latency", 0.01, 0.013)),
        ("name,accuracy\nm,0.81", ("81", "78"), ("m", "", "accuracy", 0.81, 0.78)),
        ("name,tokens_s\nm,100", ("100", "50"), ("m", "", "tokens_per_s", 100, 50)),
        ("name,status,ms\nm,✅,1", ("1", "5"), ("m", "", "latency", 0.001, 0.005)),
        ("name,train_time\nm,0:01:30", (":01:", ":02:"), ("m", "", "train_time", 90, 150)),
        ("name,variant,value,unit\nm,old,2,s\nm,new,7,s", ("2", "3"), ("m", "old", "latency", 2, 3)),
        ("name,memory\nm,1000", ("1000", "1300"), ("m", "", "peak_memory", 1000, 1300)),
        ("name,out,ms\nm,/tmp/r10/a,10\nm,/tmp/r10/b,10", ("10", "13"), ("m", "", "latency", 0.01, 0.013)),
        (
            "a,compile_time_instruction_count,1000,0.015",
            ("1000", "1020"),
            ("a", "", "compile_time_instruction_count", 1000, 1020),
        ),
        ("cuda eval  m     1.500x\ncuda eval  n\n2.000x", ("1.500", "1.100"), ("m", "", "speedup", 1.5, 1.1)),
        (
            "[-- f --]\n  |  a  |  b\n1 threads: ---\n  m  |  5.0 (! 12%)  |  \n\nTimes are in milliseconds (ms).",
            ("5.0", "7.0"),
            ("m", "a", "latency", 0.005, 0.007),
        ),
    ],
)
def test_each_column_counts(write, old, edit, moved):
    result = perfkit.compare(write("old.txt", old), write("new.txt", old.replace(*edit)))
    assert moves(result) == {moved[:3]: (*moved[3:], "regression")}


def test_whatever_is_left_out_or_pooled_is_named(write):
    run = perfkit.load(write("t.csv", "name,ms,std,owner\nm,1,0.1,x\nm,2,0.1,x\n"))
    notices = dict(run.notices)
    assert "std, owner" in notices["unread_column"] and notices["repeated_rows"].startswith("m:")


def test_two_tables_of_the_same_models_stay_apart(write):
    table = "| model | fp32_old | fp32_new |\n|--|--|--|\n| m | {} | {} |\n"
    text = f"Accuracy:\n\n{table.format(0.56, 0.31)}\nThroughput:\n\n{table.format(48, 195)}"
    found = moves(perfkit.compare(write("a.md", text)))
    assert [(key[2], value[2]) for key, value in found.items()] == [
        ("accuracy", "regression"),
        ("throughput", "improvement"),
    ]
    table = table.replace("fp32", "ms")
    found = moves(perfkit.compare(write("b.md", f"A100\n\n{table.format(1, 2)}\nH100\n\n{table.format(4, 2)}")))
    assert {key[1]: value[2] for key, value in found.items()} == {"A100": "regression", "H100": "improvement"}


def test_intels_quantization_tables_keep_accuracy_and_throughput(write):
    table = "| model_name | ptq_new | ptq_old |\n|--|--|--|\n| m | {} | {} |\n"
    text = f"accuracy drop:\n\n{table.format(0.31, 0.56)}\nperformance improve:\n\n{table.format(195, 48)}"
    assert moves(perfkit.compare(write("a.md", text))) == {
        ("m", "ptq", "accuracy"): (0.56, 0.31, "regression"),
        ("m", "ptq", "throughput"): (48, 195, "improvement"),
    }


def test_the_common_directions_are_known():
    higher = ["gbps", "tps", "mfu", "tokens_per_sec", "top1", "memory_bandwidth(GB/s)", "fwd speedup (x)", "TFLOPS"]
    lower = ["ttft", "ms_per_token", "foreach_ops_latency", "top1_err", "accuracy_loss", "peak_mem", "time_per_step"]
    assert [direction(name, "") for name in higher + lower] == ["higher"] * len(higher) + ["lower"] * len(lower)
    assert direction("score_mod_attention", "", of_case=True) == direction("widgets", "") == ""


def test_a_fall_in_an_unknown_metric_is_not_cleared_until_its_direction_is_given(store, write):
    old, new = (write(f"{n}.csv", f"name,latency_ms,widgets\nm,1,{n}\n") for n in (100, 50))
    unsure = perfkit.compare(old, new)
    assert unsure.answer == "cannot_tell" and "widgets" in said(unsure)
    assert perfkit.compare(old, old).answer == "not_worse" and perfkit.compare(new, old).answer == "worse"
    assert cli("compare", old, new, "--column", "widgets=higher", "--gate").returncode == 1
    perfkit.import_runs(old), perfkit.import_runs(new)
    assert perfkit.compare("100", "50").answer == "cannot_tell"
    assert perfkit.compare("100", "50", columns={"widgets": "lower"}).answer == "not_worse"
    assert "wodgets" in said(perfkit.compare(old, new, columns="wodgets=higher"))
    assert "--column cannot say 'up'" in cli("compare", old, new, "--column", "widgets=up").stderr


def test_the_user_says_what_the_columns_are(write):
    path = write("t.csv", "team,kernel_id,A,B\ncore,mm,10,13\n")
    columns = {"kernel_id": "name", "team": "ignore", "A": "baseline,ms", "B": "target,ms"}
    result = perfkit.compare(path, columns=columns)
    assert moves(result) == SLOWER and not result.warnings


def test_ci_configurations_are_kept_apart_and_can_be_measured(write):
    backends = [
        "inductor_no_cudagraphs",
        "inductor_with_cudagraphs",
        "inductor_with_cudagraphs_freezing",
        "inductor_dynamic",
    ]
    for backend in backends:
        for dtype in ("amp_bf16", "amp_fp16"):
            name = f"ci/{backend}_torchbench_{dtype}_inference_cuda_h100_performance.csv"
            folder = write(name, HEADER + "cuda,m,1,2,4,20,1").parent
    run = perfkit.load(folder)
    assert len(run.summary().query("metric == 'speedup'")) == 8 and not run.notices
    assert perfkit.cases("micro/mlp", backends=backends, threads="single")["backends"][0] == ",".join(backends)


@pytest.mark.slow
@pytest.mark.measures
def test_a_ci_backend_compiles_with_its_settings(store):
    backends = ["inductor_with_cudagraphs_freezing", "inductor_dynamic"]
    run = perfkit.run("micro/mlp", backends=backends, threads="single", processes=1, compiles=0, quiet=True)
    assert [values(run)["mlp", backend, "accuracy"] for backend in backends] == [1, 1]


def test_the_logs_of_a_bad_and_a_good_commit_are_two_sides(write):
    log = "the {} commit: {}\n```\ncpu  eval  m\n2.0x\n" + HEADER + "cpu,m,2,2.0,{},38,0.9\n```\n"
    result = perfkit.compare(write("i.md", log.format("bad", "b" * 9, 60) + log.format("last good", "a" * 9, 40)))
    assert [
        (row.old, row.new) for row in having(result.frame, "regression").itertuples() if row.backend == "inductor"
    ] == [(0.04, 0.06)]
    assert (result.baseline.commits["torch"], result.target.commits["torch"]) == ("a" * 9, "b" * 9)


@pytest.mark.parametrize(
    ("text", "model", "change"),
    [
        ("test_eval[m-cpu-jit]: +25.0%", "m", 0.25),
        ("> m[disc (latency)] 2.0->3.0, -50%", "m", 0.5),
        ("m | 1 | 1.0 | 0.5 | 0.5 | 9 | 1 | 2.0 | 0.25 | 0.5 | 9 | 0.5 | 1.0 | 0.5 | 1.0", "m", 1.0),
        ("[inductor][cpu] hf_T5 AMP performance regression\ninductor_new | inductor_old\n0.5 | 0.25", "hf_T5", 1.0),
    ],
)
def test_lines_that_were_quoted_from_a_report(write, text, model, change):
    row = perfkit.compare(write("quote.txt", text)).changes("regression")
    assert (model, pytest.approx(change)) in [(one.model, one.change) for one in row.itertuples()]


def test_a_records_unit_counts_and_its_output_path_does_not(write):
    def records(us, folder):
        benchmark = [{"name": "ops", "extra_info": {"trace": f"/tmp/{folder}/{n}"}} for n in range(2)]
        metric = {"name": "latency", "unit": "us", "benchmark_values": [us]}
        return write(
            f"{folder}.json", [{"benchmark": one, "model": {"name": "mm"}, "metric": metric} for one in benchmark]
        )

    assert moves(perfkit.compare(records(10_000, "a"), records(13_000, "b"))) == SLOWER


@pytest.mark.parametrize(
    ("tool", "document"),
    [
        ("Google Benchmark", {"context": {}, "benchmarks": [{"name": "a", "real_time": 1}]}),
        ("pyperf", {"benchmarks": [{"runs": [{"values": [1]}]}], "version": "1.0"}),
        ("asv", {"commit_hash": "abc", "results": {}}),
        ("github-action-benchmark", {"entries": {"a": [{"benches": [{"name": "a", "unit": "ms", "value": 1}]}]}}),
    ],
)
def test_another_tools_file_is_named_and_the_rest_of_its_folder_loads(write, tool, document):
    write("all/other.json", document)
    run = perfkit.load(write("all/own.csv", "name,ms\nm,1").parent)
    assert len(run.samples) == 1 and tool in dict(run.notices)["unread_file"]


PLAIN = b"name,latency_ms\nm,12.5\n"


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def tarred(name, data):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        member = tarfile.TarInfo(name)
        member.size = len(data)
        archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def workbook(sheets, merged=()):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        for cells in merged:
            sheet.merge_cells(cells)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


CONTAINERS = {
    "a.csv.gz": gzip.compress(PLAIN),
    "a.zip": zipped({"out/a.csv": PLAIN, "plot.png": b"x", "__MACOSX/._a.csv": b"\0"}),
    "a.tar.gz": tarred("../a.csv", PLAIN),
    "artifact.zip": zipped({"inner.tgz": tarred("a.csv", PLAIN)}),
    "a.parquet": pd.read_csv(io.BytesIO(PLAIN)).to_parquet(),
    "a.xlsx": workbook({"Results": [["name", "latency_ms"], ["m", 12.5]]}),
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_a_container_reads_as_what_it_holds(write, name):
    path = write(f"folder/{name}", CONTAINERS[name])
    assert values(perfkit.load(path)) == values(perfkit.load(path.parent)) == {("m", "", "latency"): 0.0125}
    with pytest.raises(perfkit.PerfkitError, match=name):
        perfkit.load(write(f"cut/{name}", CONTAINERS[name][:-25]))


def test_intels_workbook(write):
    top = ["Suite", "Model", "2024_03_24", "", "2024_03_17", ""]
    header = ["suite", "name", "inductor_new", "eager_new", "inductor_old", "eager_old"]
    sheets = {
        "Single-Socket Multi-threads": [top, header, ["torchbench", "m", 0.1, 0.2, 0.1, 0.2]],
        "Single-Core Single-thread": [top, header, ["torchbench", "m", 0.9, 1.0, 0.6, 1.0]],
    }
    result = perfkit.compare(write("report.xlsx", workbook(sheets, merged=["A1:A2", "B1:B2", "C1:D1"])))
    assert [(row.threads, row.new) for row in having(result.frame, "regression").itertuples()] == [("single", 0.9)]
    assert (result.baseline.date, result.target.date) == ("2024-03-17", "2024-03-24")


def test_what_unpacks_past_the_limit_is_refused(write, monkeypatch):
    with pytest.raises(perfkit.PerfkitError, match="128 MB"):
        perfkit.load(write("a.csv.gz", gzip.compress(b"a" * (129 << 20), 1)))
    monkeypatch.setattr(containers, "MAX_UNPACKED", 1 << 20)
    with pytest.raises(perfkit.PerfkitError, match="unpacks to over 1 MB"):
        perfkit.load(write("a.zip", zipped({f"{n}.csv": b"a" * 600_000 for n in range(2)})))
    with pytest.raises(perfkit.PerfkitError, match="10,000,000 cells"):
        perfkit.load(write("wide.csv", b"name,ms\n" + (b"m,1" + b"," * 100 + b"\n") * 100_001))
    with pytest.raises(perfkit.PerfkitError, match="1,000,000 lines"):
        perfkit.load(write("long.csv", b"name,ms\n" + b"m,1\n" * 1_000_001))


@pytest.mark.parametrize(
    "data",
    ["name,value,unit,note\nm,5,µs,café\n".encode("cp1252"), "name,value,unit,note\nm,5,µs,".encode() + b"\xe9\n"],
)
def test_a_stray_byte_does_not_spoil_a_unit(write, data):
    assert values(perfkit.load(write("a.csv", data))) == {("m", "", "latency"): 5e-6}


def test_a_flipped_bit_in_a_stored_run_is_noticed(store):
    Store().save(night("a", m=(0.003, 0.002)))
    path = store / "a" / "samples.parquet"
    data = path.read_bytes()
    at = data.index(bytes.fromhex("fa7e6abc7493683f")) + 6  # in 0.003
    path.write_bytes(data[:at] + bytes([data[at] ^ 0x20]) + data[at + 1 :])
    with pytest.raises(perfkit.PerfkitError, match="damaged"):
        perfkit.load("a")


@pytest.mark.parametrize("damage", ["samples", "date"])
def test_a_damaged_baseline_is_not_passed_over_in_silence(store, write, damage):
    for day in (1, 2, 3):
        perfkit.import_runs(write(f"d{day}.csv", f"name,ms\nm,{day}"), date=f"2026-01-0{day}")
    if damage == "samples":
        (store / "d2" / "samples.parquet").write_bytes(b"PAR1")
    else:
        facts = json.loads((store / "d2" / "run.json").read_text())
        (store / "d2" / "run.json").write_text(json.dumps(facts | {"date": "2 Jan"}))
    result = perfkit.compare("d3")
    assert result.baseline.name == "d1" and "d2 is damaged" in said(result)


def test_a_page_that_leaves_out_a_repeated_name_or_writes_a_crash_as_zero(write):
    text = "| model | bs | old ms | new ms |\n|--|--|--|--|\n| a | 1 | 1 | 0 |\n|  | 8 | 2 | 4 |"
    assert [(row.variant, row.verdict) for row in perfkit.compare(write("a.md", text)).frame.itertuples()] == [
        ("bs=1", "broke"),
        ("bs=8", "regression"),
    ]


def test_checks_with_a_column_for_each_precision(write):
    old = "name,float32,bfloat16\nm,pass,pass\n# a remark\n"
    result = perfkit.compare(write("a.csv", old), write("b.csv", old.replace(",pass\n", ",fail_accuracy\n")))
    assert [row.dtype for row in having(result.frame, "broke").itertuples()] == ["bfloat16"] and not result.warnings


def test_an_archive_beside_results_neither_doubles_nor_stops_them(write):
    write("night/all.zip", zipped({"a.csv": PLAIN}))
    write("night/weights.tar.gz", b"\x1f\x8b cut short")
    run = perfkit.load(write("night/a.csv", PLAIN).parent)
    assert len(run.samples) == 1 and "weights.tar.gz" in dict(run.notices)["unread_results"]


def test_a_case_that_a_new_row_renames_is_not_cleared(write):
    old = write("a.csv", "model,precision,ms\na,fp32,10\nb,fp32,1\nc,fp32,1")
    new = write("b.csv", "model,precision,ms\na,fp32,20\na,fp16,5\nb,fp32,1\nc,fp32,1")
    assert perfkit.compare(old, new).answer == "cannot_tell"
    assert perfkit.compare(old, new, columns="precision=case").answer == "worse"


def test_declared_sides_go_before_all_others(write):
    path = write("a.csv", "op,2.6 (ms),2.7 (ms),2.8 (ms)\nmm,10,13,13")
    assert moves(perfkit.compare(path, columns={"2.6": "baseline", "2.8": "target"})) == SLOWER


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("config.csv", "key,value\nlr,0.1\nopt,adam"),
        ("smi.csv", "timestamp, name, utilization.gpu [%]\n2026/01/02 10:00:00, A100, 5 %"),
        ("notes.md", "| step | time |\n|--|--|\n| a | 5 |\n| b | 3h20 |"),
        ("stdout.txt", "cpu  eval  m\nloading"),
    ],
)
def test_a_file_of_something_else_beside_results_is_skipped_and_named(write, name, text):
    write(f"night/{name}", text)
    run = perfkit.load(write("night/a.csv", PLAIN).parent)
    assert len(run.samples) == 1 and name in dict(run.notices)["unread_file"]


def test_tables_with_equal_cells_and_other_headings_are_both_read(write):
    table = "| model | old {0} | new {0} |\n|--|--|--|\n| m | 100 | 50 |\n\n"
    result = perfkit.compare(write("a.md", table.format("tps") + table.format("ms")))
    assert {row.metric: row.verdict for row in result.frame.itertuples()} == {
        "tps": "regression",
        "latency": "improvement",
    }


def test_repeats_are_named_where_a_column_holds_the_sides(write):
    result = perfkit.compare(write("a.csv", "name,build,ms\nm,before,1\nm,before,9\nm,after,2\nm,after,9"))
    assert "repeated_rows" in dict(result.warnings)


def test_a_long_aligned_text_is_not_read_in_part(write):
    text = "model     latency_ms\n" + "".join(f"m{n:<8} {1:>10}\n" for n in range(60_000))
    with pytest.raises(perfkit.PerfkitError, match="long.txt"):
        perfkit.load(write("long.txt", text))
