"""Tables as people post them, each kind in several spellings. Every figure is synthetic."""

import json
import re
import shlex

import pandas as pd
import pytest
from conftest import HEADER, cli, values
from test_tables import SLOWER, moves, said, workbook

import perfkit


def markdown(header, *rows):
    lines = [header, ",".join("---" for _ in header.split(",")), *rows]
    return "".join(f"| {line.replace(',', ' | ')} |\n" for line in lines)


def offered(refusal):
    """The `--column` flags that an error offers, as `columns` takes them."""
    return [shlex.split(flag)[0] for flag in re.findall(r"--column ('[^']+'|[^\s=]+=[\w,]*\w)", str(refusal.value))]


SIDES = [
    ("ref", "cur"), ("Yesterday", "Today"), ("prev", "curr"), ("last week", "this week"), ("pre", "post"),
    ("base", "test"), ("without fix", "with fix"), ("reference", "measured"), ("v2.9", "v2.10"), ("pt2.9", "nightly"),
    ("nightly 2026-01-02", "nightly 2026-01-09"), ("20260102", "20260109"), ("main", "patch"),
    ("last good", "first bad"), ("main", "my branch"), ("release", "nightly"), ("2.9.1", "2.10 RC1"),
    ("2.10 rc1", "2.10 rc2"), ("Sep 30", "Oct 1"), ("nightly 0821", "nightly 0822"), ("upstream", "ours"),
    ("master", "pr/123"), ("vLLM 0.9.1", "vLLM 0.10.0"), ("previous run", "last run"),
    ("without this change", "with this change"),
]  # fmt: skip


@pytest.mark.parametrize(("old", "new"), SIDES)
def test_sides_in_headings_in_a_column_and_above_blocks(write, old, new):
    texts = [
        markdown(f"model,{new} (ms),{old} (ms)", "mm,13,10"),
        f"op,latency_{old},latency_{new}\nmm,10 ms,13 ms",
        f"name,build,ms\nmm,{new},13\nmm,{old},10",
        f"**{new}**\n\n```\nname,ms\nmm,13\n```\n\n**{old}**\n\n```\nname,ms\nmm,10\n```\n",
        f"{old}:\nname,ms\nmm,10\n\n{new}:\nname,ms\nmm,13\n",
    ]
    assert [moves(perfkit.compare(write("a.txt", text))) for text in texts] == [SLOWER] * len(texts)


@pytest.mark.parametrize(
    "text",
    [
        *(markdown("op,time", f"mm,10 ms {arrow} 13 ms") for arrow in ("->", "→", "=>", "-->", "to")),
        markdown("op,latency (ms)", "mm,10→13 (+30%)"),
        markdown("op,time", "mm,10 -> 13 ms"),
        "op,time_ms\nmm,10->13",
        markdown("op,latency (2.9/2.10) [ms]", "mm,10 / 13"),
        markdown("op,ms (new vs old)", "mm,13 vs 10"),
        markdown("op,latency (2.9),latency (2.10),latency (2.9/2.10)", "mm,10 ms,13 ms,0.77"),
        markdown("Model,Baseline (ms),Trial 1 (ms),Trial 2 (ms),Trial 3 (ms),avg", "mm,10,13,12.9,13.1,13"),
        markdown("Model,old run1,old run2,new run1,new run2", "mm,10 ms,10 ms,13 ms,13 ms"),
        markdown("Model,1st run (ms),2nd run (ms),PR (ms)", "mm,10,10,13"),
        markdown("op,baseline,#1,#2", "mm,10 ms,13 ms,13 ms"),
        "op,before_ms,after_ms\n,ms,ms\nmm,10,13",
        "Before\nmm: 10 ms\n\nAfter\nmm: 13 ms\n",
        "torch 2.8\n```\nname    Latency (ms)\nmm      10\n```\ntorch 2.9\n```\nname    Latency (ms)\nmm      13\n```",
        "## Before\n\n" + markdown("op,ms", "mm,10") + "\n## After\n\n| mm | 13 |\n",
        "model,before,after\n,ms,ms\nmm,10,13",
        markdown("name,old_bs,old_ms,new_bs,new_ms", "mm,8,10,8,13"),
    ],
)
def test_more_ways_to_give_both_sides(write, text):
    assert moves(perfkit.compare(write("a.md", text))) == SLOWER


def test_the_harness_lines_of_two_builds(write):
    for header in (HEADER, ""):
        block = "{}\n```\n" + header + "xpu,m,8,1.5,{},30,1\n```\n"
        result = perfkit.compare(write("a.md", block.format("PT 2.8", 10) + block.format("PT 2.9", 14)))
        assert result.answer == "worse" and result.baseline.software == {"torch": "2.8"}


@pytest.mark.parametrize("pair", ["nightly,target", "current,main", "latest,master", "ref,baseline", "2.9,target"])
def test_sides_in_no_certain_order_are_asked_about(write, pair):
    path = write("a.md", markdown("model," + ",".join(f"{side} (ms)" for side in pair.split(",")), "mm,10,13"))
    with pytest.raises(perfkit.PerfkitError, match="could be the baseline.*model: name") as refusal:
        perfkit.compare(path)
    flags = offered(refusal)
    assert {perfkit.compare(path, columns=way).answer for way in (flags[:2], flags[2:4])} == {"worse", "not_worse"}


def test_a_refusal_offers_the_flags_that_mend_it(write):
    path = write("a.md", markdown("op,Mine (ms),Yours (ms)", "mm,10,13"))
    with pytest.raises(perfkit.PerfkitError, match=r"op: name; Mine \(ms\): value, ms") as refusal:
        perfkit.compare(path)
    assert moves(perfkit.compare(path, columns=offered(refusal))) == SLOWER


@pytest.mark.parametrize(
    "text",
    [
        markdown("op,2.9 (ms),2.6 (ms),2.8 (ms)", "mm,85,2,86"),
        markdown("op,baseline (ms),main (ms),PR (ms)", "mm,2,86,85"),
        "op,version,ms\nmm,2.6.0,2\nmm,2.8.0,86\nmm,2.9.0,85",
        "".join(f"torch 2.{n}\n\n{markdown('op,ms', f'mm,{ms}')}\n" for n, ms in ((6, 2), (8, 86), (9, 85))),
    ],
)
def test_every_build_is_compared_with_the_first(write, text):
    result = perfkit.compare(write("a.md", text))
    document = json.loads(perfkit.write(result, "json"))
    assert document["answer"] == "worse" and len(set(result.names)) == 3 and "two sides" not in said(result)
    assert sorted((row["old"], row["new"]) for row in document["rows"]) == [(0.002, 0.085), (0.002, 0.086)]


@pytest.mark.parametrize(
    ("header", "row", "metric", "change"),
    [
        ("Latency change", "+25%", "latency", 0.25),
        ("Δ time (%)", "25", "latency", 0.25),
        ("Throughput diff", "-20%", "throughput", -0.2),
        ("throughput drop", "20%", "throughput", -0.2),
        ("perf", "25% slower", "latency", 0.25),
        ("Slowdown", "1.25x", "latency", 0.25),
        ("Regression (%)", "25", "value", 0.25),
        ("latency (2.9/2.10)", "0.8", "latency", 0.25),
        ("time ratio (new/old)", "1.25", "latency", 0.25),
        ("Eager ratio,Inductor ratio", "1.0,0.8", "latency", 0.25),
    ],
)
def test_a_table_of_changes_alone(write, header, row, metric, change):
    path = write("a.md", markdown(f"model,{header}", f"m,{row}"))
    (worse,) = perfkit.compare(path).changes("regression").itertuples()
    assert (worse.metric, worse.change) == (metric, pytest.approx(change))
    with pytest.raises(perfkit.PerfkitError, match="only changes"):
        perfkit.compare(path, path)


@pytest.mark.parametrize(
    ("heading", "cell"),
    [("Ratio", "0.7"), ("Speedup", "0.7"), ("Latency ratio", "0.7"), ("Change", "-30%"), ("Regression", "-30%")],
)
def test_a_change_that_could_go_either_way_is_asked_about(write, heading, cell):
    path = write("a.md", markdown(f"model,{heading}", f"m,{cell}"))
    with pytest.raises(perfkit.PerfkitError, match=f"Is a higher {heading} worse") as refusal:
        perfkit.compare(path)
    assert [perfkit.compare(path, columns=flag).answer for flag in offered(refusal)] == ["not_worse", "worse"]


@pytest.mark.parametrize(
    ("heading", "fine", "failed"),
    [
        ("error", "", "CUDA out of memory"),
        ("Error message", "none", "RuntimeError: no kernel"),
        ("exception", "-", "Timeout"),
        ("oom", "False", "True"),
        ("success", "True", "False"),
        ("exit_code", "0", "137"),
        ("notes", "warm cache", "OOM at step 3"),
    ],
)
def test_a_row_that_says_it_failed_is_no_faster(write, heading, fine, failed):
    old, new = (f"model,ms,{heading}\na,10,{fine}\nb,{rest}\n" for rest in (f"20,{fine}", f"1.2,{failed}"))
    assert list(perfkit.compare(write("a.csv", old), write("b.csv", new)).frame.verdict) == ["unchanged", "broke"]


def test_a_unit_on_one_side_only_is_asked_for(write):
    old, new = write("a.csv", "model,time\nm,0.9"), write("b.csv", "model,time_ms\nm,20")
    for sides in ((old, new), (new, old), (write("c.csv", "model,old_time,new_time_ms\nm,0.9,20"),)):
        with pytest.raises(perfkit.PerfkitError, match="unit.*--column"):
            perfkit.compare(*sides)
    assert perfkit.compare(old, new, columns="time=ms").answer == "worse"


@pytest.mark.parametrize("heading", ["flops", "GFLOPs", "total_gflops", "macs"])
def test_more_work_is_no_improvement(write, heading):
    assert perfkit.compare(*(write(f"{n}.csv", f"model,{heading}\nm,{n}") for n in (4, 8))).answer == "worse"


@pytest.mark.parametrize("setting", ["bs", "batch", "batch size", "seq_len"])
def test_a_changed_setting_is_no_regression(write, setting):
    text = markdown(f"name,{setting} (old),old ms,{setting} (new),new ms", "m,8,10,16,20")
    assert perfkit.compare(write("a.md", text)).answer == "cannot_tell"


@pytest.mark.parametrize("orient", ["records", "columns", "index", "split", "table", "lines"])
def test_json_as_pandas_writes_it(write, orient):
    frame = pd.DataFrame({"name": ["a", "b"], "value": [12.5, 3], "unit": "ms", "date": pd.Timestamp("2026-01-02")})
    options = {"orient": "records", "lines": True} if orient == "lines" else {"orient": orient}
    run = perfkit.load(write("a.json", frame.to_json(date_format="iso", **options)))
    assert (values(run), run.date) == ({("a", "", "latency"): 0.0125, ("b", "", "latency"): 0.003}, "2026-01-02")


@pytest.mark.parametrize("error", ["#DIV/0!", "#VALUE!", "#NAME?"])
def test_a_spreadsheets_error_costs_one_result(write, error):
    old = write("a.csv", "model,ms\na,10\nb,20")
    book = workbook({"Results": [["model", "ms"], ["a", error], ["b", 20]]})
    for new in (write("b.csv", f"model,ms\na,{error}\nb,20"), write("b.xlsx", book)):
        result = perfkit.compare(old, new)
        assert result.answer == "cannot_tell" and error in said(result) and "unchanged" in set(result.frame.verdict)


OPERATOR = "# Benchmarking PyTorch: add\n# Mode: Eager\n# Name: mm\n# Input: M: 8\nForward Execution Time (us) : {}\n\n"
PYTEST = """----------- benchmark: 1 tests -----------
Name (time in us)          Min            Mean     Outliers  OPS (Kops/s)  Rounds
------------------------------------------
mm              9,000.0000 (1.0)   {:,.4f} (1.0)   1;2     0.1 (1.0)    20
------------------------------------------

Legend:
  Outliers: 1 Standard Deviation from Mean; 1.5 IQR (InterQuartile Range) from 1st Quartile and 3rd Quartile.
"""


@pytest.mark.parametrize("printed", [OPERATOR, PYTEST])
def test_console_output(write, printed):
    old, new = printed.format(10_000), printed.format(13_000)
    assert moves(perfkit.compare(write("a.txt", old), write("b.txt", new))) == SLOWER
    assert moves(perfkit.compare(write("c.md", f"Before:\n```\n{old}```\nAfter:\n```\n{new}```"))) == SLOWER


@pytest.mark.parametrize(
    "caption", ["2026-01-09 vs 2026-01-02", "From 2026/01/02 to 2026/01/09:", "new: 2026_01_09\nold: 2026_01_02"]
)
@pytest.mark.parametrize("header", ["name,old ms,new ms", "name,inductor_old,inductor_new"])
def test_two_dates_in_a_caption(write, caption, header):
    result = perfkit.compare(write("a.md", f"{caption}\n\n{markdown(header, 'mm,10,13')}"))
    assert (result.baseline.date, result.target.date, result.answer) == ("2026-01-02", "2026-01-09", "worse")


@pytest.mark.parametrize("column", ["file,r{}/{}.json", "saved_to,r{}-{}", "cmd,bench.py --output=r{}/{}.csv"])
def test_an_output_path_is_no_part_of_a_name(write, column):
    heading, cell = column.split(",")
    texts = (f"name,{heading},ms\n" + "".join(f"mm,{cell.format(ms, n)},{ms}\n" for n in "ab") for ms in (10, 13))
    assert perfkit.compare(*(write(f"{n}.csv", text) for n, text in enumerate(texts))).answer == "worse"


def test_no_case_in_common_shows_a_name_from_each_side(store, write):
    done = cli("compare", write("a.csv", "name,ms\nresnet,1"), write("b.csv", "name,ms\nResNet-50,1"))
    assert "“resnet”" in done.stderr and "“ResNet-50”" in done.stderr


def test_a_large_file_reads_as_a_small_one_does(write):
    rows = [f"m{n:05}, 0{n % 7}.50 ,ms\n" for n in range(10_000)]
    large, small = (perfkit.load(write("a.csv", "name,value,unit\n" + "".join(part))) for part in (rows, rows[:9]))
    assert len(large.samples) == 10_000 and large.samples[:9].equals(small.samples)


def test_json_with_too_many_objects_is_refused_unparsed(write):
    with pytest.raises(perfkit.PerfkitError, match="3,000,000 objects"):
        perfkit.load(write("a.json", "[" + "{}," * 3_000_000 + "not JSON"))


@pytest.mark.parametrize(
    "text",
    [
        markdown("op,base_time,test_time", "mm,10 ms,13 ms"),
        markdown("op,parent (ms),commit (ms)", "mm,10,13"),
        markdown("op,before ms (lower is better),after ms (lower is better)", "mm,10,13"),
    ],
)
def test_words_beside_a_side_are_no_metric(write, text):
    assert moves(perfkit.compare(write("a.md", text))) == SLOWER


@pytest.mark.parametrize(
    "text",
    [
        "Ratio = new time / old time\n\n" + markdown("op,Eager Ratio,Inductor Ratio", "mm,1.0,1.4"),
        markdown("op,old (ms),new (ms),status", "mm,10,1,OOM"),
        markdown("op,before (img/s),after (img/s),passed", "mm,10,90,False"),
        markdown("op,before (higher is better),after (higher is better)", "mm,100,60"),
        markdown("op,main (ms),PR (ms),PR v2 (ms)", "mm,10,10,40"),
        markdown("op,before (ms),after (ms),after fix (ms)", "mm,10,40,10"),
        markdown("op,commit,ms", "mm,abc1234,2", "mm,bcd2345,8", "mm,cde3456,8"),
        markdown("op,time", "mm,2 ms -> 8 ms -> 2 ms"),
        markdown("op,ms (2.8/2.9/2.10)", "mm,10/15/10"),
        markdown("op,bs,result", "mm,8,30% slower"),
        markdown("op,Latency change", "mm,↑18%"),
    ],
)
def test_a_posted_slowdown_or_failure_is_worse(write, text):
    assert perfkit.compare(write("a.md", text)).answer == "worse"


@pytest.mark.parametrize(
    "text",
    [
        markdown("op,Eager latency ratio,Inductor latency ratio", "mm,1.0,1.4"),
        markdown("op,main (ms),abc1234 (ms)", "mm,10,15"),
        markdown("op,current (ms),2.10 (ms)", "mm,10,15"),
        markdown("op,new (ms),current (ms)", "mm,10,15"),
        markdown("op,Dec 31 (ms),Jan 2 (ms)", "mm,10,15"),
        markdown("op,2.8 (ms),2.9 (ms),source build (ms)", "mm,10,10,40"),
        markdown("op,size (GB),foo (ms),bar (ms)", "mm,3,10,40"),
    ],
)
def test_a_table_with_two_readings_gets_a_question_whose_flags_answer_it(write, text):
    with pytest.raises(perfkit.PerfkitError) as refusal:
        perfkit.compare(write("a.md", text))
    flags = offered(refusal)[: 3 if "source" in text else 2]
    assert "size" not in str(flags)
    assert perfkit.compare(write("a.md", text), columns=flags).rows["change"].abs().max() > 0.3


def test_tables_with_different_baselines_are_not_pooled(write):
    text = markdown("op,2.7,2.8,2.9", "mm,1 ms,1 ms,2 ms") + "\n" + markdown("op,ref,cur", "mm,5 ms,5 ms")
    with pytest.raises(perfkit.PerfkitError, match="different baselines"):
        perfkit.compare(write("a.md", text))


@pytest.mark.parametrize(
    ("heading", "fine", "failed"),
    [
        *((name, "", "CUDA out of memory") for name in ("reason", "stderr")),
        ("result", "", "OOM"),
        ("state", "done", "FAILED"),
        ("notes", "inference only", "ran out of memory"),
        ("comment", "", "torch.OutOfMemoryError: no room"),
        ("passed", "True", "False"),
    ],
)
def test_a_failures_words_in_any_column_fail_the_row(write, heading, fine, failed):
    top = f"op,ms,{heading}\nadd,5,{fine}\n"
    result = perfkit.compare(write("old.csv", f"{top}mm,20,{fine}\n"), write("new.csv", f"{top}mm,1,{failed}\n"))
    assert dict(zip(result.rows["model"], result.rows["verdict"], strict=True)) == {"add": "unchanged", "mm": "broke"}


@pytest.mark.parametrize(
    "text",
    [
        '{"mm": {"latency_ms": TIME}}',
        '[{"name": "mm", "metrics": {"latency_ms": TIME}}]',
        "  # Benchmarking PyTorch: mm\n  # Name: mm\n  Forward Execution Time (ms) : TIME\n",
        "".join(
            f"2026-01-01T10:00:00.1Z {line}\n" for line in ("Name (time in ms)  Mean", "-" * 30, "mm  TIME.0 (1.0)")
        ),
    ],
)
def test_nested_json_and_console_output_from_a_log(write, text):
    old, new = (write(f"{name}.txt", text.replace("TIME", time)) for name, time in (("old", "10"), ("new", "13")))
    assert moves(perfkit.compare(old, new)) == SLOWER


def test_more_gflops_beside_a_time_is_no_improvement(write):
    old, new = (write(f"{work}.csv", f"op,gflops,latency_ms\nmm,{work},10") for work in (4, 8))
    assert "improvement" not in set(perfkit.compare(old, new).rows["verdict"])


def test_a_checkpoints_folder_is_no_part_of_the_case(write):
    old, new = (write(f"{n}.csv", f"op,ckpt,ms\nmm,exp{n}/a.pt,{n}\nmm,exp{n}/b.pt,{n}") for n in (10, 13))
    assert perfkit.compare(old, new).rows["verdict"].tolist() == ["regression"] * 2


def test_a_captions_dates_in_words(write):
    result = perfkit.compare(write("a.md", "March 1, 2024 vs 5 Mar 2024\n\n" + markdown("op,old,new", "mm,1 ms,2 ms")))
    assert (result.baseline.date, result.target.date) == ("2024-03-01", "2024-03-05")
