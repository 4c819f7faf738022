"""What a user can ask of results: the ratios, a part of them, one run, several runs, and one backend against another."""

import csv
import io
import json
import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT, cli, night

import perfkit
from perfkit import api
from perfkit.case import CASE
from perfkit.notebook import side_by_side
from perfkit.records import Run, table
from perfkit.store import Store

RATIOS = ["speedup_ratio", "eager_ratio", "inductor_ratio", "compile_ratio"]


def suites(name, slower=1.0):
    """Two suites on two backends. Only `hf_bert` on inductor depends on `slower`."""
    rows = []
    for suite, model in (("hf", "hf_bert"), ("hf", "hf_gpt[2]"), ("timm", "vit")):
        for backend, seconds in (("eager", 2.0), ("inductor", slower if model == "hf_bert" else 1.0), ("jit", 1.6)):
            rows.append({"suite": suite, "model": model, "backend": backend, "metric": "latency", "value": seconds})
    return Run(table(rows), name=name, kind="inductor", date="2026-01-01", commits={"torch": name * 10})


def on_backend(run, backend):
    return replace(run, samples=run.samples.replace({"backend": {"inductor": backend}}))


def test_wide_has_every_case_whether_it_moved_or_not(store):
    old = night("old", slower=(2, 1), same=(2, 1), breaks=(2, 1), goes=(2, 1))
    result = perfkit.compare(old, night("new", slower=(1, 2), same=(2, 1), breaks="crash"))
    figures = [
        f"{name}_{side}"
        for name in ("eager", "compiled", "speedup", "compile", "batch_size")
        for side in ("old", "new")
    ]
    assert list(result.wide()) == [
        *CASE,
        "backend",
        "verdict",
        *figures,
        "speedup_verdict",
        "eager_verdict",
        "compile_verdict",
    ]
    ratios = result.ratios().set_index("model")
    assert dict(ratios["verdict"]) == {
        "slower": "regression",
        "same": "unchanged",
        "breaks": "broke",
        "goes": "removed",
    }
    assert list(ratios.loc["slower", RATIOS[:3]]) == [0.25, 2.0, 0.5]
    assert list(ratios.loc["same", RATIOS[:3]]) == [1, 1, 1]
    assert math.isnan(ratios.loc["breaks", "inductor_ratio"]) and ratios.loc["same", "batch_size_new"] == 1


def test_a_case_that_ran_only_on_eager_is_in_the_ratios(store):
    runs = night("old", a=(1, 1)), night("new", a=(2, 1))
    eager = [replace(run, samples=run.samples.query("backend == 'eager'")) for run in runs]
    (line,) = perfkit.compare(*eager).ratios().itertuples()
    assert (line.backend, line.verdict, line.eager_ratio) == ("eager", "regression", 0.5)


def test_where_keeps_dates_and_commits_and_has_its_own_findings(store):
    whole = perfkit.compare(suites("a"), suites("b", 2))
    quiet, loud = whole.where(suite="timm"), whole.where(model="hf_*", backend="inductor")
    assert (whole.answer, quiet.answer, loud.answer) == ("worse", "not_worse", "worse")
    assert quiet.target.commits == whole.target.commits and quiet.baseline.date == "2026-01-01"
    assert list(quiet.findings.kind) == ["unchanged"]
    assert "covers only suite=timm (1 case)" in quiet.warnings[0].text
    assert set(loud.rows["backend"]) == {"eager", "inductor"} and list(loud.ratios()["eager_ratio"]) == [1, 1]
    assert all("timm" not in command for own in loud.commands().values() for command in own)
    assert len(whole.rows) == 15 and not whole.only


def test_a_narrowed_comparison_stays_so_when_it_is_passed_on(store):
    twice = perfkit.compare(suites("a"), suites("b", 2)).where(model="hf_*").where(model=["*2]", "vit"])
    again = perfkit.compare(twice, threshold="1%")
    assert set(again.rows["model"]) == {"hf_gpt[2]"} and again.thresholds.latency == 0.01
    assert [notice.code for notice in again.warnings].count("narrowed") == 1


@pytest.mark.parametrize(
    ("only", "message"),
    [
        ({"suit": "x"}, "Did you mean suite"),
        ({"suite": "torchbench"}, "Their suite is one of: hf, timm"),
        ({"suite": "timm", "model": "hf_bert"}, "no case matches them all"),
        ({"dtype": "float16"}, "do not state their dtype"),
        ("timm", "NAME=GLOB"),
    ],
)
def test_narrowing_to_nothing_is_an_error_and_never_an_all_clear(store, only, message):
    with pytest.raises(perfkit.PerfkitError, match=message):
        perfkit.compare(suites("a"), suites("b", 2), only=only)


def test_only_on_the_command_line(store):
    for run in (suites("a"), suites("b", 2)):
        Store().save(run)
    assert cli("compare", "a", "b", "--gate", "--only", "suite=timm").returncode == 0
    done = cli("compare", "a", "b", "--gate", "--only", "model=vit", "--only", "model=hf_b*", "--format", "json")
    assert done.returncode == 1 and {row["model"] for row in json.loads(done.stdout)["rows"]} == {"vit", "hf_bert"}


def test_one_run_has_speedups_and_failures_but_no_verdict(store):
    result = api.alone(night("first", a=(4, 1), b=(1, 1), c="crash"), Store())
    assert result.headline() == "In first, inductor is 2.00x as fast as eager (geomean of 2 cases); 1 case failed."
    assert result.answer == "cannot_tell" and list(result.failures()["model"]) == ["c"]
    measured = result.measured().set_index(["model", "backend"])
    assert measured.loc[("a", "inductor"), "speedup"] == 4 and measured.loc[("c", "inductor"), "status"] == "crash"
    assert "4.00x" in perfkit.write(result, "markdown") and "added" not in perfkit.write(result, "markdown")


def test_several_runs_stand_against_the_first(store):
    for name, seconds in (("mon", 1), ("tue", 2), ("wed", 1)):
        Store().save(night(name, a=(1, seconds), b=(1, 1)))
    runs = perfkit.compare("mon", "tue", "wed")
    assert runs.headline() == "Against mon, tue: worse; wed: not worse."
    assert list(runs.ratios().query("model == 'a'")["inductor_ratio"]) == [0.5, 1]
    assert runs.where(model="b").answer == "not_worse"
    done = cli("compare", "mon", "tue", "wed", "--gate")
    first = next(line for line in done.stdout.splitlines() if line.startswith("a "))
    assert done.returncode == 1 and " ".join(first.split()[-10:]) == "1.00 s 2.00 s (▲ ×2.00) 1.00 s (= 0.0%)"
    document = json.loads(perfkit.write(runs, "json"))
    assert [one["answer"] for one in document["comparisons"]] == ["worse", "not_worse"]
    assert {line["run"] for line in csv.DictReader(io.StringIO(perfkit.write(runs, "csv")))} == {"tue", "wed"}
    assert "Choose from table" in cli("compare", "mon", "tue", "wed", "--format", "blade").stderr


def test_runs_with_one_backend_each_are_set_against_each_other(store):
    result = perfkit.compare(night("old", a=(2, 1)), on_backend(night("new", a=(2, 1.5)), "aot_inductor"))
    (line,) = result.ratios().itertuples()
    assert (line.backend, line.verdict, line.speedup_ratio) == ("aot_inductor", "regression", pytest.approx(2 / 3))
    assert "old figures are inductor's" in result.warnings[0].text and not result.commands()
    with pytest.raises(perfkit.PerfkitError, match="one backend against another"):
        perfkit.confirm(result)


def test_two_backends_of_one_run(store):
    result = perfkit.compare(suites("a"), baseline_backend="inductor", target_backend="jit")
    assert list(result.ratios()["inductor_ratio"]) == [1 / 1.6] * 3 and result.baseline.name == "a (inductor)"
    assert perfkit.compare(suites("a"), baseline_backend="inductor").headline() == result.headline()
    assert perfkit.compare(result).headline() == result.headline()
    with pytest.raises(perfkit.PerfkitError, match="It has: eager, inductor, jit"):
        perfkit.compare(suites("a"), baseline_backend="tvm")


def test_intels_reference_backend(store, shared):
    folder = shared / "inputs" / "outside" / "two-backends"
    (line,) = perfkit.compare(folder / "old", folder / "new").ratios().itertuples()
    assert line.verdict == "regression" and line.inductor_ratio == pytest.approx(10 / 15)


def drifting():
    """40 nights that each add 0.5%, with a step of 30% on the 31st."""
    nights = np.arange(40)
    dates = pd.date_range("2026-01-01", periods=40).strftime("%Y-%m-%d")
    values = 1.005**nights * np.where(nights >= 30, 1.3, 1)
    lines = [
        pd.DataFrame({"date": dates, "name": name, "value": own, "unit": "s"})
        for name, own in (("a", values), ("b", 1))
    ]
    return pd.concat(lines)


def test_since_counts_only_the_later_part_of_a_drift(store):
    sizes = {
        since: perfkit.history(drifting(), since=since).changes.set_index("kind").change.to_dict()
        for since in ("", "2026-01-21", "2026-02-08")
    }
    assert sizes["2026-01-21"]["drift"] < sizes[""]["drift"] - 0.04
    assert sizes["2026-01-21"]["drift"] == pytest.approx(1.005**20 - 1, abs=0.05)  # the ends of a level are smoothed
    assert sizes["2026-01-21"]["step"] == sizes[""]["step"]
    assert sizes["2026-02-08"] == {}


def test_a_history_can_be_narrowed(store):
    assert perfkit.history(drifting(), only="model=b").headline() == "Nothing regressed in 40 runs."
    assert perfkit.history(drifting(), only={"model": "a"}).answer == "worse"


def test_a_history_says_why_the_stored_runs_do_not_count():
    with pytest.raises(perfkit.PerfkitError, match="only the rows that it flagged") as refusal:
        perfkit.history(store=ROOT / "data")
    assert "example-shrink (a paired run" in str(refusal.value) and "has no runs" not in str(refusal.value)


def test_several_runs_name_a_case_whose_only_result_fails(store):
    def checked(name, status):
        run = suites(name)
        check = table([{"suite": "hf", "model": "unmeasured", "backend": "inductor", "metric": "accuracy"} | status])
        return replace(run, samples=pd.concat([run.samples, check], ignore_index=True))

    passes, fails = {"value": 1.0}, {"status": "fail_accuracy"}
    result = perfkit.compare(checked("a", passes), checked("b", passes), checked("c", fails))
    assert result.failures()[["run", "model", "verdict"]].to_numpy().tolist() == [["c", "unmeasured", "broke"]]
    assert side_by_side(result)["model"][0] == "unmeasured"
    assert "Failures and missing results" in perfkit.write(result, "markdown")


def test_narrowing_several_runs_names_the_one_that_lacks_the_case(store):
    runs = night("a", x=(2, 1)), night("b", x=(2, 1)), night("c", x=(2, 1), y=(2, 1))
    with pytest.raises(perfkit.PerfkitError, match="b against a: No case has model=y"):
        perfkit.compare(*runs, only={"model": "y"})


def test_a_backend_is_not_set_against_itself(store):
    with pytest.raises(perfkit.PerfkitError, match="jit with itself"):
        perfkit.compare(suites("a"), baseline_backend="jit", target_backend="jit")


def test_dropping_a_row_of_the_ratios_narrows_the_comparison(store):
    whole = perfkit.compare(suites("a"), suites("b", 2))
    ratios = whole.ratios()
    assert whole.where(ratios) is whole
    rest = whole.where(ratios[ratios["model"] != "hf_bert"])
    assert rest.answer == "not_worse" and "leaves out results of 1 case: hf_bert" in rest.warnings[0].text
    assert set(rest.rows["backend"]) == {"eager", "inductor", "jit"} and "hf_bert" not in set(rest.rows["model"])
    with pytest.raises(perfkit.PerfkitError, match="has no rows"):
        whole.where(ratios.head(0))
