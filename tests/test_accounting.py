"""`not_worse` needs every result of the baseline accounted for, and the words agree. All runs are synthetic."""

import math
import re
from dataclasses import replace

import pandas as pd
import pytest
from conftest import cli, night, rows_of
from hypothesis import given
from hypothesis import strategies as st
from test_answer import compare, measured, tight
from test_compare import paired

import perfkit
from perfkit.records import Run, table
from perfkit.store import Store
from perfkit.units import percent, percent_range, slower_by

RATIOS = ["speedup_ratio", "eager_ratio", "inductor_ratio", "compile_ratio"]


def harness(write, name, lines):
    """A folder with the dynamo harness's CSV. A line is a model, its batch size, speedup and milliseconds."""
    rows = "".join(f"cpu,{model},{size},{speedup},{ms},20\n" for model, size, speedup, ms in lines)
    header = "dev,name,batch_size,speedup,abs_latency,compilation_latency\n"
    return write(f"{name}/inductor_timm_models_float32_inference_cpu_performance.csv", header + rows).parent


def models(count, speedup=1.5, ms=10):
    return [(f"m{number}", 8, speedup, ms) for number in range(count)]


@pytest.mark.parametrize("left", [5, 9])
def test_a_model_that_vanishes_fails_the_gate(store, write, left):
    old, new = harness(write, "old", models(10)), harness(write, "new", models(left))
    done = cli("compare", old, new, "--gate")
    assert done.returncode == 3 and f"{left} of 10 cases are not worse" in done.stdout
    assert cli("compare", old, new, "--gate", "--only", "model=m[0-4]").returncode == 0


def test_a_failing_model_that_vanishes_and_a_new_one_leave_no_doubt():
    assert perfkit.compare(night(a=(1, 1), b="crash"), night(a=(1, 1), b="crash", c=(1, 1))).answer == "not_worse"
    old = night(a=(1, 1), b="crash")
    old = replace(old, samples=old.samples.query("model == 'a' or backend == 'inductor'"))
    assert perfkit.compare(old, night(a=(1, 1))).answer == "not_worse"


results = st.sets(
    st.tuples(
        st.sampled_from("abc"),
        st.sampled_from(["eager", "inductor"]),
        st.sampled_from(["latency", "compile_latency", "peak_memory", "accuracy", "graph_breaks"]),
    ),
    min_size=1,
)


@given(results, results)
def test_no_result_can_be_lost_without_a_doubt(kept, lost):
    def side(keys):
        keys = sorted(keys | {("z", "inductor", "latency")})
        return Run(table({"model": m, "backend": b, "metric": metric, "value": 1.0} for m, b, metric in keys))

    assert perfkit.compare(side(kept | lost), side(kept)).answer == ("cannot_tell" if lost - kept else "not_worse")


@pytest.mark.parametrize(
    ("old", "new", "unit", "verdict"),
    [
        ([10, 10.1, 9.9], [10, 10.1, 100], "ms", "inconclusive"),
        ([10], [10, 10.1, 100], "ms", "inconclusive"),
        ([10, 10.1, 9.9], [5, 5.1, 100], "ms", "inconclusive"),
        ([100, 101, 99], [100, 101, 10], "img/s", "inconclusive"),
        ([100, 101, 99], [100, 101, 0], "img/s", "inconclusive"),
        ([10, 10.1, 9.9], [20, 20.1, 200], "ms", "regression"),
        ([100, 10, 10.1], [102, 10, 10.1], "ms", "unchanged"),  # both warm up
        ([100, 10, 10.1], [10, 10, 10.1], "ms", "unchanged"),
    ],
)
def test_a_wild_repeat_clears_nothing_and_hides_nothing(store, write, old, new, unit, verdict):
    result = compare(write, {"a": old}, {"a": new}, unit)
    answer = {"inconclusive": "cannot_tell", "regression": "worse", "unchanged": "not_worse"}[verdict]
    assert (result.rows.verdict[0], result.answer) == (verdict, answer)
    assert ("far worse than the others" in result.rows.note[0]) == (verdict == "inconclusive")


@pytest.mark.parametrize("speedup", [1.5, 1.5 / 1.09], ids=["eager too", "only the compiled side"])
def test_a_common_shift_for_the_worse_is_never_all_clear(store, write, speedup):
    result = perfkit.compare(harness(write, "old", models(7)), harness(write, "new", models(7, speedup, 10.9)))
    assert result.answer == "cannot_tell" and "7 cases got slower together" in result.headline()
    assert (
        result.findings.kind[0] == "common_shift"
        and "7 cases" in result.findings.text[0]
        and "9.0% slower together" in result.findings.text[0]
    )
    assert perfkit.compare(result, threshold="8%").answer == "worse"


def test_a_common_shift_in_throughput_or_in_pairs_is_not_all_clear_either(store, write):
    rates = compare(write, dict.fromkeys("abcde", [109]), dict.fromkeys("abcde", [100]), unit="img/s")
    sides = [measured("run", dict.fromkeys("abcdefg", tight(level, 4)), "paired") for level in (1, 1.09)]
    pairs = perfkit.compare(replace(sides[1], baseline=sides[0]), threshold="20%")
    assert (rates.answer, pairs.answer) == ("cannot_tell", "cannot_tell")
    assert "lower --threshold" in pairs.headline() and "perfkit" not in pairs.headline()


def test_a_common_shift_for_the_better_is_not_worse(store, write):
    assert (
        perfkit.compare(harness(write, "old", models(7)), harness(write, "new", models(7, ms=9.2))).answer
        == "not_worse"
    )


@pytest.mark.parametrize(
    "neighbours", ["", "convnet,other,inference,50\n", "convnet,jit,inference,50\n", "opt,eager,optimizer,5\n"]
)
@pytest.mark.parametrize("own", ["inductor,inference", "jit,inference", "eager,optimizer"])
def test_a_rows_threshold_does_not_depend_on_its_neighbours(store, write, own, neighbours):
    files = [
        write(f"{ms}.csv", f"model,backend,mode,latency_ms\nown,{own},{ms}\n{neighbours}") for ms in (100, 109, 111)
    ]
    answers = [perfkit.compare(files[0], target).answer for target in files[1:]]
    assert answers == ["not_worse", "worse"]


def test_faster_with_another_result_is_no_improvement(store):
    def side(level):
        return measured("run", {"a": tight(level, 4)}, "paired")

    doubt = {"metric": "doubt", "label": "outputs_differ", "value": 1.0}
    for level, verdict, answer in (
        (0.1, "incomparable", "cannot_tell"),
        (1, "unchanged", "cannot_tell"),
        (2, "regression", "worse"),
    ):
        target = side(level)
        samples = pd.concat([target.samples, target.samples.head(1).assign(**doubt)], ignore_index=True)
        result = perfkit.compare(replace(target, samples=samples, baseline=side(1)))
        assert (result.rows.verdict[0], result.rows["flags"][0], result.answer) == (verdict, ["outputs_differ"], answer)


def test_another_batch_size_or_a_failed_accuracy_check_has_no_ratio(store, write):
    def side(name, size, check):
        checks = f"dev,name,batch_size,accuracy\ncpu,fine,8,pass\ncpu,resized,8,pass\ncpu,wrong,8,{check}\n"
        write(f"{name}/inductor_timm_models_float32_inference_cpu_accuracy.csv", checks)
        return harness(write, name, [("fine", 8, 1.5, 10), ("resized", size, 1.5, 10), ("wrong", 8, 1.5, 10)])

    ratios = perfkit.compare(side("old", 8, "pass"), side("new", 4, "fail_accuracy")).ratios().set_index("model")
    assert list(ratios.loc["fine", RATIOS]) == [1, 1, 1, 1]
    assert ratios.loc[["resized", "wrong"], RATIOS].isna().all(axis=None)
    assert ratios.compiled_new["resized"] == 0.01 and math.isnan(ratios.compiled_new["wrong"])


@pytest.mark.parametrize(("changes", "can_be_settled"), [([0.1, 0.5, 0.3], True), ([0.3, -0.2, 0.02], False)])
def test_the_headline_offers_more_pairs_only_where_the_finding_does(store, changes, can_be_settled):
    sides = [measured("side", {"a": [1.0] * 3}, "paired"), measured("pairs", {"a": [1 + c for c in changes]}, "paired")]
    Store().save(replace(sides[1], baseline=sides[0]))
    result = perfkit.compare("pairs")
    assert ("perfkit ab --extend pairs" in result.headline()) == can_be_settled
    assert ("would settle it" in result.findings.text[0]) == can_be_settled
    assert ("More pairs would not settle 1 case" in result.headline()) != can_be_settled


@pytest.mark.parametrize("format", ["table", "markdown"])
def test_a_change_is_written_in_one_way_everywhere(store, write, format):
    result = compare(write, {"a": [10], "b": [10], "c": [0.01]}, {"a": [118], "b": [85.58], "c": [0.0172]})
    text = perfkit.write(result, format)
    assert "11.8 times slower" in result.headline() and all(size in text for size in ("×11.8", "×8.56", "+72.0%"))
    assert not re.search(r"\+\d{3}|\d,\d{3}%|microseconds", text)
    assert list(result.findings.kind) == ["regression"]


@pytest.mark.parametrize(
    ("change", "figure", "words"),
    [
        (0.72, "+72.0%", "72.0% slower"),
        (1, "×2.00", "2.00 times slower"),
        (-0.2, "-20.0%", "20.0% faster"),
        (1 / 29 - 1, "÷29.0", "29.0 times faster"),
    ],
)
def test_figures_and_words_agree(change, figure, words):
    assert (percent(change), slower_by(change)) == (figure, words)
    assert percent_range(0.8, 1.1) == "×1.80 to ×2.10"


def test_a_large_gain_is_the_headline(store, write):
    headline = compare(write, {"a": tight(290), "b": tight(1)}, {"a": tight(10), "b": tight(1)}).headline()
    assert headline == "Against old, 1 case improved (a, 29.0 times faster), and none regressed."


def test_a_paired_result_shows_its_times_in_a_notebook():
    result = paired([0.05, 0.051, 0.049, 0.05])
    assert percent(rows_of(result)["m", "eager", "latency"].change) in result._repr_html_().partition("<table")[2]


def table_of(column, values, **more):
    return pd.DataFrame({"model": "m", column: values, **more})


@pytest.mark.parametrize("column", ["time_ms", "mean_ms", "p50_ms", "ttft_ms"])
def test_a_time_under_any_name_needs_a_slowdown_ruled_out(store, column):
    seven = [pd.DataFrame({"model": list("abcdefg"), column: level}) for level in (10, 10.9)]
    wild = [table_of(column, values) for values in ([10, 10.1, 9.9], [10, 10.1, 100])]
    resized = [pd.DataFrame({"model": ["m", "n"], "batch_size": [size, 1], column: 10}) for size in (8, 1)]
    assert [perfkit.compare(*sides).answer for sides in (seven, wild, resized)] == ["cannot_tell"] * 3


@pytest.mark.parametrize(
    ("old", "new", "answer"),
    [
        (["OOM", 10, 10, 10], [10, "OOM", "OOM", 10], "cannot_tell"),
        (["OOM", 10, 10, 10], [10, "OOM", 10, 10], "not_worse"),
        ([10, 10, 10], [10, "", ""], "cannot_tell"),
        ([10], [8, 8.05, 8, 100, 100], "cannot_tell"),
        ([10], [5, 16], "cannot_tell"),
        ([10], [10, 10.2], "not_worse"),
        ([10, 10, "skipped"], [100, 100, 100], "worse"),
    ],
)
def test_what_repeats_leave_in_doubt(store, write, old, new, answer):
    assert compare(write, {"a": old, "b": [1]}, {"a": new, "b": [1]}).answer == answer


def test_a_shift_in_one_mode_is_seen_beside_another_that_is_flat(store):
    def side(training):
        times = {"inference": 10, "training": training}
        return pd.concat(
            pd.DataFrame({"model": list("abcdefg"), "mode": mode, "time_ms": ms}) for mode, ms in times.items()
        )

    assert perfkit.compare(side(10), side(10.9)).answer == "cannot_tell"


def test_a_regression_beside_a_smaller_shift_has_its_own_finding(store, write):
    new = dict.fromkeys("abcdef", [10.9]) | {"g": [11.5]}
    result = compare(write, dict.fromkeys("abcdefg", [10]), new)
    assert "1 case regressed (g, 15.0% slower); 6 cases got slower together" in result.headline()
    assert result.findings[["kind", "rows"]].to_numpy().tolist() == [["regression", 1], ["common_shift", 6]]
    assert "together" not in result.where(model="g").headline()


def test_eager_is_missed_where_its_backend_already_failed():
    new = night(a=(1, 1), b="crash")
    new = replace(new, samples=new.samples.query("model == 'a' or backend == 'inductor'"))
    assert perfkit.compare(night(a=(1, 1), b="crash"), new).answer == "cannot_tell"
