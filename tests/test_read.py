"""Each format, on small synthetic files."""

import json

import pandas as pd
import pytest
from conftest import HEADER, rows_of, values
from hypothesis import given
from hypothesis import strategies as st

import perfkit
from perfkit.disk import as_text
from perfkit.formats.reading import read

DYNAMO = HEADER + "cpu,net,8,1.5,20.25,30.5,0.9\ncpu,org/other.v2,4,0.75,1250.5,-2.5,1.1\ncpu,broken,0,0.0000"
BLADE = """Model,precision,batch size,eager (latency),disc (correctness),disc (latency),disc (speedup),disc (clusters),disc (compiled)
net,fp32,1,9.5,0.9999,4.75,2.0,2,41
bad,fp32,1,3.25,N/A,OSError,N/A,N/A,N/A
"""
PLAIN = "name,value,unit,date\nnet,12.5,ms,2024-03-25\nother,0.25,GB,2024-03-25\nthird,1250.5,img/s,2024-03-25\n"
METRICS = {
    "name": "test_bench",
    "environ": {"pytorch_version": "2.6.0.dev20241121+cu124"},
    "metrics": {
        "model=a, test=eval, device=cuda, bs=None, extra_args=['--torchdynamo', 'inductor'], metric=latencies": 2.5,
        "model=b, test=train, device=cuda, bs=4, extra_args=[], metric=gpu_peak_mem": "Exceeded timeout: 3600",
        "test_eval[c-d-cpu-eager]_cmem": 0.5,
        "e-eval_throughput": [10, 30, 20],
        "compile_time, f, SGD, cuda, (pt2) foreach, momentum=0.9": 7.0,
    },
}
REGRESSION = """control_env: {pytorch_git_version: 1234e56}
treatment_env: {pytorch_git_version: 0012345}
details:
  test_eval[a-cuda-eager]_latency: {control: 2.0, treatment: 3.0, delta: 0.5}
control_only_metrics:
  test_eval[b-cuda-eager]_latency: 1.0
treatment_only_metrics: null
"""
SIGNALS = """TorchBench CI has detected a performance signal.
Base PyTorch version: 2.0.0.dev20230101+cu117
Affected PyTorch version: 2.0.0.dev20230102+cu117
Affected Tests:
- test_train[a_b-cuda-jit]: +25.00000%
- test_eval[c-cpu-eager]: -10.50000%
"""
TABLE = """# Slower on the 2023-05-07 nightly: a regression
amp dynamic shape, single thread
name | batch_size_new | speed_up_new | inductor_new | eager_new | batch_size_old | speed_up_old | inductor_old | eager_old
-- | -- | -- | -- | -- | -- | -- | -- | --
net | 8 | 1.0 | 0.5 | 0.5 | 8.0 | 2.0 | 0.25 | 0.5
"""
RECORD = {
    "benchmark": {"name": "TorchInductor", "extra_info": {"device": "cuda"}},
    "model": {"name": "net", "backend": "inductor"},
}
RECORDS = "\n".join(
    json.dumps(RECORD | {"metric": metric})
    for metric in (
        {"name": "speedup", "benchmark_values": [2]},
        {"name": "abs_latency", "benchmark_values": [5]},
        {"name": "accuracy", "extra_info": {"benchmark_values": ["pass"]}},
    )
)
EVERY_FORMAT = [DYNAMO, BLADE, PLAIN, json.dumps(METRICS), REGRESSION, SIGNALS, TABLE, RECORDS]


def test_dynamo_units_and_failures(write):
    found = values(perfkit.load(write("x.csv", DYNAMO)))
    assert found["net", "inductor", "latency"] == 0.02025
    assert found["net", "eager", "latency"] == 1.5 * 0.02025
    assert found["org/other.v2", "inductor", "compile_latency"] == -2.5
    assert found["broken", "inductor", "latency"] == "failed"


@pytest.mark.parametrize(
    ("text", "metric", "value"),
    [
        ("dev,name,batch_size,speedup,compilation_latency,compression_ratio\ncuda,m,1,1.5,30,1", "compile_latency", 30),
        ("cuda,m,1,1.5,30,1\n", "compile_latency", 30),
        ("cuda,m,1,1.5,30,40,1\n", "latency", 0.03),
        ('dev,name,batch_size,tag,speedup,abs_latency\ncuda,m,"[1, 2]",x,1.5,30', "latency", 0.03),
        (HEADER + "cuda,m,0,timeout", "latency", "timeout"),
        (HEADER + "cuda,m,0,0.0\ncuda,m,1,1.5,30,40,1", "latency", 0.03),
        ("dev,name,speedup,dynamo_peak_mem\ncpu,m,1.5,250", "peak_memory", 2.5e9),
        ("dev,name,speedup,dynamo_peak_mem\ncuda,m,1.5,2.5", "gpu_peak_memory", 2.5e9),
        ("dev,name,batch_size,accuracy\ncpu,m,1,0.0000", "accuracy", "failed"),
        ("name,accuracy,graph_breaks\n\n\n\nm,pass_due_to_skip,3\n", "graph_breaks", 3),
    ],
)
def test_dynamo_generations(write, text, metric, value):
    assert values(perfkit.load(write("x.csv", text)))["m", "inductor", metric] == value


def test_intels_log_folder_is_one_run(write):
    stem = "inductor_no_cudagraphs_timm_models_amp_inference_cpu"
    for folder in ("multi_threads_cf_logs_20230822_230000", "single_thread_cf_logs_20230823_040000"):
        write(f"night/inductor_log/{folder}/{stem}_performance.csv", DYNAMO)
        write(
            f"night/inductor_log/{folder}/{stem}_accuracy.csv", "dev,name,batch_size,accuracy\ncpu,net,2,fail_accuracy"
        )
        write(
            f"night/inductor_log/{folder}/{stem}_performance_compilation_metrics.csv",
            "dev,name,batch_size,x\ncpu,net,8,1",
        )
        write(f"night/inductor_log/{folder}/passrate.csv", ",Compiler,timm_models\n0,inductor,1")
    run = perfkit.load(
        write("night/inductor_log/version.txt", "torchbench : 770d5cf7\ntorch  :2.1.0a0+gitf54acf0\n").parents[1]
    )
    assert (run.name, run.date, run.commits["torch"], run.notices) == ("night", "2023-08-22", "f54acf0", ())
    assert {(case.suite, case.dtype, case.threads) for case in run.cases()} == {
        ("timm_models", "amp", t) for t in ("single", "multiple")
    }
    assert rows_of(perfkit.compare(run, run))["net", "inductor_no_cudagraphs", "latency"].verdict == "still_failing"


def test_folders_that_repeat_the_same_cases_are_separate_runs(write):
    write("all/a/x.csv", DYNAMO)
    folder = write("all/b/x.csv", DYNAMO.replace("20.25", "40.5")).parents[1]
    assert [run.name for run in read([str(folder)])] == ["a", "b"]
    with pytest.raises(perfkit.PerfkitError, match="which is newer"):
        perfkit.compare(f"{folder}/*/x.csv")


def test_blade_summary(write):
    run = perfkit.load(write("eval-cuda-fp16/summary.csv", BLADE))
    found = values(run)
    assert [found["net", "disc", metric] for metric in ("latency", "graphs", "operators", "accuracy")] == [
        0.00475,
        2,
        41,
        1,
    ]
    assert found["bad", "disc", "latency"] == "OSError"
    assert {case[2:5] for case in run.cases()} == {("inference", "cuda", "float16")}


def test_userbenchmark_keys(write):
    run = perfkit.load(write("m.json", METRICS))
    assert run.date == "2024-11-21"
    assert values(run) == {
        ("a", "inductor", "latency"): 0.0025,
        ("b", "eager", "gpu_peak_memory"): "failed",
        ("c-d", "eager", "peak_memory"): 5e8,
        ("e", "eager", "throughput"): 20,
        ("f", "inductor", "compile_latency"): 7,
    }


def test_pytest_benchmark_gives_the_mean(write):
    document = {
        "datetime": "2020-12-05T20:30:15",
        "benchmarks": [{"name": "test_eval[a-cpu-jit]", "stats": {"mean": 2, "median": 1}}],
    }
    run = perfkit.load(write("r.json", document))
    assert (values(run), run.date) == ({("a", "jit", "latency"): 2}, "2020-12-05")


def test_regression_yaml_keeps_hashes_as_text(write):
    result = perfkit.compare(write("r.yaml", REGRESSION))
    assert (result.baseline.commits["torch"], result.target.commits["torch"]) == ("1234e56", "0012345")
    assert [(row.verdict, row.old) for row in result.frame.itertuples()] == [("regression", 0.002), ("removed", 0.001)]


def test_database_records(write):
    found = values(perfkit.load(write("r.json", RECORDS)))
    assert [
        found["net", *key] for key in (("inductor", "latency"), ("eager", "latency"), ("inductor", "accuracy"))
    ] == [0.005, 0.01, 1]


def test_a_plain_table_and_a_dataframe(write):
    expected = {
        ("net", "", "latency"): 0.0125,
        ("other", "", "peak_memory"): 2.5e8,
        ("third", "", "throughput"): 1250.5,
    }
    path = write("p.csv", PLAIN)
    assert values(perfkit.load(path)) == values(perfkit.load(pd.read_csv(path).set_index("name"))) == expected
    two_nights = pd.DataFrame({"name": "m", "latency_ms": [1, 2], "date": pd.to_datetime(["2024-01-01", "2024-01-02"])})
    assert perfkit.compare(two_nights).frame.change[0] == 1


def test_an_unknown_column_that_tells_rows_apart_is_not_merged_away(write):
    run = perfkit.load(write("p.csv", "name,size,value,unit\nmm,128,1,ms\nmm,256,8,ms\n"))
    assert {case.variant for case in run.cases()} == {"size=128", "size=256"}


@pytest.mark.parametrize(
    ("old", "new", "verdicts"),
    [
        ("name,value,unit\nm,1000,images/sec", ("1000", "500"), ["regression"]),
        ("name,metric,value,unit\nm,foreach_ops_latency,1,ms", (",1,", ",2,"), ["regression"]),
        ("name,latency_ms,accuracy\nm,12,0.76", ("12", "24"), ["regression", "unchanged"]),
        ("name,memory_mb,latency_ms\nm,100,12", ("12", "24"), ["unchanged", "regression"]),
        ("name,value,unit\nsum,12,us\nmean,3,us", ("12", "24"), ["regression", "unchanged"]),
        ("name,value,status\nm,1,Done\nn,1,done", ("Done", "SKIPPED"), ["removed", "unchanged"]),
        ('{"metrics": {"m_accuracy": "pass"}}', ("pass", "fail_accuracy"), ["broke"]),
        (
            json.dumps(
                {
                    "metrics": {
                        f"model=m, test=eval, device=cpu, bs={n}, extra_args=[], metric=latencies": 7.0 * n
                        for n in (1, 2)
                    }
                }
            ),
            ("7.0", "14.0"),
            ["regression", "unchanged"],
        ),
    ],
)
def test_no_change_is_inverted_or_lost(write, old, new, verdicts):
    result = perfkit.compare(write("old.txt", old), write("new.txt", old.replace(*new)))
    assert [row.verdict for row in result.frame.itertuples()] == verdicts


def as_html(text):
    lines = (f"<li>{line[2:]}</li>" if line.startswith("- ") else f"<p>{line}</p>" for line in text.splitlines())
    return f"<html><script>x = '- test_eval[z-cpu-jit]: +9%'</script>{''.join(lines)}</html>"


@pytest.mark.parametrize(
    "form",
    [
        str,
        as_html,
        lambda t: t.replace("- ", "  • "),
        lambda t: t.replace("- ", "") * 2,
        lambda t: t.replace("_", r"\_"),
    ],
)
def test_signals_in_any_form_give_changes_and_no_values(write, form):
    result = perfkit.compare(write("issue.txt", form(SIGNALS)))
    assert [(r.model, r.change, r.verdict) for r in result.frame.itertuples()] == [
        ("a_b", 0.25, "regression"),
        ("c", -0.105, "improvement"),
    ]
    assert result.frame[["old", "new"]].isna().all(axis=None) and not result.warnings


def test_early_userbenchmark_issues_printed_fractions(write):
    text = "Optim Perf Signal Detected\nAffected Tests:\n- m, Adam, cuda, default: +0.25000%\n"
    assert perfkit.compare(write("i.md", text)).frame.change[0] == pytest.approx(0.25)


@pytest.mark.parametrize(
    "form", [str, lambda t: t.replace(" | ", "\t"), lambda t: t.replace(" | ", "  "), lambda t: t + "\n" + t]
)
def test_an_inductor_table_in_any_form(write, form):
    result = perfkit.compare(write("issue.md", form(TABLE)))
    row = rows_of(result)["net", "inductor", "latency"]
    assert (len(result.frame), row.change, row.verdict, result.target.date) == (3, 1, "regression", "2023-05-07")
    assert (row.dtype, row.shape, row.threads) == ("amp", "dynamic", "single")


SAVED = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-le"),
    "colours": lambda text: f"\x1b[32m{text}\x1b[0m",
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "code fence": lambda text: f"```\n{text}\n```\n",
    "empty rows": lambda text: text.replace("\n", "\n\n"),
}
SPREADSHEET = {
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ",").replace("other,v2", "other.v2"),
    "tabs": lambda text: text.replace(",", "\t"),
    "title": lambda text: "Nightly results, week 12\n,,,\n" + text,
    "capitals": lambda text: text.partition("\n")[0].upper() + "\n" + text.partition("\n")[2],
    "thousands": lambda text: text.replace("1250.5", '"1,250.5"'),
    "padding": lambda text: text.replace(",", " , "),
}


@given(st.sampled_from(EVERY_FORMAT), st.sampled_from(list(SAVED)), st.sampled_from(list(SPREADSHEET)))
def test_a_file_as_people_save_it_gives_the_same_run(write, text, saved, edited):
    changed = SAVED[saved](SPREADSHEET[edited](text) if text in (DYNAMO, BLADE, PLAIN) else text)
    clean, messy = perfkit.load(write("clean.txt", text)), perfkit.load(write("messy.txt", changed))
    assert (messy.fingerprint(), messy.notices) == (clean.fingerprint(), clean.notices)


@pytest.mark.parametrize(
    ("text", "left_out", "code"),
    [
        (DYNAMO + "\ncpu,slipped,1,1,5,20,25,30,5,0,9", "slipped", "unread_results"),
        (DYNAMO + "\ncpu,cut,1,1.5,20", "cut", "unread_results"),
        (DYNAMO + "\ncpu,cut", "cut", "unread_results"),
        ("cpu,early,1,1.5,20.5,1,1\n" + DYNAMO, "early", "unread_results"),
        (PLAIN + "cut,12", "cut", "unread_results"),
        (PLAIN + "cut", "cut", "unread_results"),
        (PLAIN + "odd;12.5;ms\nlast,1,ms,2024-03-25\n", "odd", "unread_results"),
        (SIGNALS + "- test_eval[d-cpu-jit] went up by 12%\n", "went up", "unread_results"),
        (TABLE + "short | 8 | 1.0 | 0.5\n", "short", "unread_results"),
        (BLADE + "Total,,2,12.75,,4.75,,2,41", "Total", "unread_lines"),
        (DYNAMO + "\nGeomean speedup,,,1.06", "Geomean", "unread_lines"),
        (PLAIN + "Measured on the new machine\n", "Measured", "unread_lines"),
        (PLAIN + "Vision\nlast,1,ms,2024-03-25\n", "Vision", "unread_lines"),
        ("torch 2.5 against 2.6\n" + PLAIN, "against", "unread_lines"),
        (SIGNALS + "Note: the machine was down for 2 days\n", "down", "unread_lines"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_line_that_is_not_understood_is_reported(write, text, left_out, code):
    (notice,) = perfkit.load(write("x.txt", text)).notices
    assert notice.code == code and left_out in notice.text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"])
@given(st.text("µ±–×éöß\xa0m1", max_size=6).map(",".join))
def test_a_short_file_is_decoded_exactly(encoding, ending):
    assert as_text(f"name\n{ending};".encode(encoding)) == f"name\n{ending};"


LAUGHS = "control_env: &a0 [x, x]\n" + "".join(f"k{n}: &a{n} [*a{n - 1}, *a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name;value\nm;1,234\n", "could be 1234 or 1.234"),
        ("name;value;version\nm;12,345;2.1\n", "could be 12345 or 12.345"),
        ("name,value,date\nm,1,01/02/2024\n", "day or the month"),
        (HEADER + "cpu,m,1,1.5,2O.5,1,1", "not a number"),
        (HEADER + 'cpu,"m,1,1.5,2,1,1\ncpu,n,1,1.5,2,1,1\n', "never closed"),
        ("name,value,value\nm,1,2\n", "twice"),
        ("name,metric,value,unit\nm,latency,1,furlongs\n", "no unit of latency"),
        ("dev,name,batch_size,convert_frame\ncpu,m,1,2.5", "side files"),
        (json.dumps(METRICS)[:-20], "cut short"),
        ('{"benchmarks": [{"name": "x"}]}', "'stats' is missing"),
        ("[" * 100_000, "nests deeper"),
        ('{"metrics":' * 100 + "1" + "}" * 100, "nests deeper"),
        ("control_env: " + "[" * 500, "nests deeper"),
        ("<div>" * 5000 + "Affected Tests:", "nests deeper"),
        (LAUGHS, "expands past"),
        ("control_env: !!python/object/apply:os.getcwd []", "never loaded"),
        (b"PK\x03\x04", "cannot be unpacked"),
        (" \n", "empty"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_refusal_names_the_file_and_the_cause(write, text, message):
    with pytest.raises(perfkit.PerfkitError, match=f"(?s)bad.txt: .*{message}"):
        perfkit.load(write("bad.txt", text))


def test_a_huge_file_is_refused_unread(write):
    path = write("huge.csv", "")
    with path.open("r+b") as file:
        file.truncate(1 << 36)
    with pytest.raises(perfkit.PerfkitError, match="128 MB"):
        perfkit.load(path)


pieces = st.sampled_from([*",;|\t\n\"'{}[]:-*<>%#&", "1e999", "nan", "0", "null", "<td>", "é", "\0", ""])


@given(st.sampled_from(EVERY_FORMAT), st.lists(st.tuples(st.floats(0, 1), st.integers(0, 12), pieces), max_size=4))
def test_a_damaged_file_is_read_or_refused_but_never_crashes(write, text, edits):
    for where, length, piece in edits:
        at = int(where * len(text))
        text = text[:at] + piece + text[at + length :]
    try:
        runs = read([str(write("fuzz.txt", text))])
    except perfkit.PerfkitError as error:
        assert "fuzz.txt" in str(error)
    else:
        assert all(
            perfkit.write(perfkit.compare(run.baseline or run, run), "json")
            for run in runs
            if run.cases() and not run.baseline
        )
