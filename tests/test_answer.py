"""Worse, not worse or cannot tell: no real regression gets "No regression was found". All runs are synthetic."""

import random
import re
import shlex
from dataclasses import replace

import pytest
from conftest import as_json, cli, night, rows_of
from evaluation.synthetic import day
from hypothesis import given
from hypothesis import strategies as st
from test_compare import paired, stored

import perfkit
from perfkit.cli import app
from perfkit.comparison.changes import unsettled
from perfkit.details import Details
from perfkit.notebook import verdict
from perfkit.records import Run, table
from perfkit.store import Store


def compare(write, old, new, unit="ms", **options):
    """Each side is a model's name -> its repeats."""
    files = []
    for name, side in (("old.csv", old), ("new.csv", new)):
        lines = [f"{model},{value},{unit}" for model, values in side.items() for value in values]
        files.append(write(name, "\n".join(["name,value,unit", *lines])))
    return perfkit.compare(*files, **options)


def tight(level, repeats=3):
    return [level * (1 + 0.001 * (number % 3 - 1)) for number in range(repeats)]


def everything(level):
    return dict.fromkeys("abcdefgh", tight(level))


@pytest.mark.parametrize(
    ("old", "new", "answer", "says"),
    [
        (everything(10), everything(100), "worse", "8 cases regressed"),
        (everything(10), everything(12), "cannot_tell", "8 cases may be up to 20.3% slower"),
        (everything(10), everything(8), "not_worse", "got 20.0% faster together"),
        ({"a": tight(10, 5)}, {"a": tight(1500, 5)}, "worse", "150 times slower"),
        (
            {"a": [10], "b": [10]},
            {"a": [80_000], "b": [10]},
            "cannot_tell",
            "1 of 2 cases is not worse; 1 case moved too far",
        ),
        ({"a": [10]}, {"a": [80_000, 81_000]}, "worse", "1 case regressed"),
        ({"a": [10] * 4}, {"a": [30, 30, 30, "", 10]}, "worse", "3.00 times slower"),
        ({"a": [10] * 4}, {"a": [30, 30, 30, ""]}, "worse", "3.00 times slower"),
        ({"a": [10] * 3}, {"a": [10, 10, ""]}, "not_worse", "No regression"),
        ({"a": [10, 10, "OOM"]}, {"a": [20] * 3}, "worse", "2.00 times slower"),
        ({"a": [10] * 3}, {"a": ["OOM", "OOM", 10]}, "cannot_tell", "failed in some repeats"),
        ({"a": [10] * 3}, {"a": [10, 10, "OOM"]}, "worse", "newly failed"),
        ({"a": [100, 10, 10]}, {"a": [100, 20, 20]}, "worse", "2.00 times slower"),
        ({"a": [10]}, {"a": [10.5]}, "not_worse", "unconfirmed"),
        ({"a": [10]}, {"a": [10, 10, 10, 30, 30]}, "cannot_tell", "old: 1 case may be up to"),
        ({"a": [10]}, {"a": [0]}, "cannot_tell", "Cannot tell"),
        ({"a": ["OOM"], "b": ["OOM"]}, {"a": ["OOM"], "b": ["OOM"]}, "cannot_tell", "every case fails on both sides"),
        ({"a": ["OOM"]}, {"a": [10]}, "cannot_tell", "no timing could be compared"),
        ({"a": [10], "b": [10], "c": [10]}, {"a": [10], "b": [10]}, "cannot_tell", "1 case had a result that"),
    ],
)
def test_the_answer_and_its_headline(store, write, old, new, answer, says):
    result = compare(write, old, new)
    assert (result.answer, as_json(result)["answer"]) == (answer, answer)
    assert says in result.headline()
    assert bool(re.search("^No regression was found|none regressed", result.headline())) == (answer == "not_worse")
    assert f'class="verdict {answer}"' in verdict(result).html
    lost = any(
        isinstance(value, str) for values in [*old.values(), *new.values()] if len(values) > 1 for value in values
    )
    assert ("lost_repeats" in dict(result.warnings)) == lost


def test_a_throughput_of_zero_is_worse(store, write):
    result = compare(write, {"a": [100]}, {"a": [0]}, unit="img/s")
    assert result.answer == "worse" and "100 img/s → 0 img/s" in result.findings.text[0]


def test_eager_alone_does_not_clear_a_backend_that_fails_on_both_sides():
    assert perfkit.compare(night(a="crash", b="crash"), night(a="crash", b="crash")).answer == "cannot_tell"


def test_five_times_the_work_in_every_stored_case_is_no_drift():
    rng = random.Random(0)
    result = perfkit.compare(stored(rng), stored(rng, machine=1.05, felt=5))
    assert set(result.rows.query("metric == 'latency'").verdict) == {"regression"}


@given(st.floats(2, 1e6), st.integers(1, 8), st.integers(1, 8), st.integers(1, 4), st.sampled_from([1e-6, 1.0]))
def test_no_doubling_or_more_is_ever_all_clear(factor, models, slower, repeats, seconds):
    def side(slow):
        return Run(
            table(
                {"model": f"m{model}", "metric": "latency", "process": process, "value": value}
                for model in range(models)
                for process, value in enumerate(tight(seconds * (factor if model < slow else 1), repeats))
            )
        )

    answer = perfkit.compare(side(0), side(slower)).answer
    assert answer == ("cannot_tell" if repeats == 1 and factor > 100 else "worse")


def test_a_slowdown_that_is_ruled_out_needs_no_more_pairs():
    result = paired([-0.04, -0.02, -0.03, -0.035, -0.015, -0.03])
    (row,) = result.rows.itertuples()
    assert (row.verdict, result.answer) == ("inconclusive", "not_worse") and row.low < -0.03 and row.high < 0
    assert "so it is not slower" in row.note and unsettled(result.frame).empty
    assert len(unsettled(paired([0.0, 0.05, -0.04]).frame)) == 1


@pytest.mark.parametrize(("changes", "answer"), [([0.0, 0.3, -0.2], "not_worse"), ([0.1, 0.9, 0.3], "cannot_tell")])
def test_another_metric_stops_the_answer_only_past_its_threshold(changes, answer):
    def side(compile_changes):
        case = {"model": "m", "backend": "inductor"}
        rows = [case | {"metric": "latency", "process": p, "value": 1.0} for p in range(3)]
        rows += [
            case | {"metric": "compile_latency", "process": p, "value": 1 + c} for p, c in enumerate(compile_changes)
        ]
        return Run(table(rows), origin="paired")

    result = perfkit.compare(replace(side(changes), baseline=side([0, 0, 0])))
    assert result.answer == answer and "compile latency" in result.headline()


def test_identical_stored_runs_are_unchanged_at_three_percent(store, write):
    assert set(compare(write, everything(10), everything(10), threshold="3%").rows.verdict) == {"unchanged"}


def measured(name, times, origin="measured", **more):
    """As perfkit stores them. `times` is a model -> its time in each process."""
    rows = [
        {"suite": "micro", "model": model, "mode": "inference", "backend": "eager", "metric": "latency"}
        | {"process": process, "value": value}
        for model, values in times.items()
        for process, value in enumerate(values)
    ]
    details = Details({"executable": "python", **more.pop("details", {})})
    return Run(table(rows), name=name, kind="inductor", origin=origin, details=details, **more)


def confirmed(old, new, times):
    """Store both runs, and a confirmation in which the target took `times` for the baseline's 1 s."""
    store = Store()
    old, new = store.save(old), store.save(new)
    confirms = {"runs": [old.fingerprint(), new.fingerprint()], "cases": []}
    baseline = measured("side", {model: [1.0] * len(own) for model, own in times.items()}, "paired")
    store.save(measured("check", times, "paired", details={"confirms": confirms}, baseline=baseline))


def test_cannot_tell_gives_one_command_that_parses(store):
    Store().save(measured("old night", {"a": tight(1), "b": [1, 1.1, 0.9]}))
    Store().save(measured("new", {"a": tight(1), "b": [1, 1.1, 0.9]}))
    headline = perfkit.compare("old night", "new").headline()
    assert "1 of 2 cases is not worse; 1 case may be up to 25.6% slower" in headline
    _, verb, *words = shlex.split(headline.partition("run: ")[2])
    assert list(app.commands[verb].make_context(verb, words).params["runs"]) == [
        "old night",
        "new",
    ]


def test_confirmed_rows_keep_the_comparisons_thresholds(store):
    confirmed(measured("old", {"a": tight(1)}), measured("new", {"a": tight(1.5)}), {"a": tight(1.15, 4)})
    outcomes = [next(perfkit.compare("old", "new", threshold=given).rows.itertuples()) for given in (None, "20%")]
    assert [(row.verdict, row.flags) for row in outcomes] == [
        ("regression", ["confirmed"]),
        ("unchanged", ["not_reproduced"]),
    ]


def test_a_common_shift_that_was_refuted_leaves_the_headline(store):
    confirmed(measured("old", everything(1)), measured("new", everything(1.2)), everything(1))
    result = perfkit.compare("old", "new")
    assert (result.answer, result.shift, result.warnings) == ("not_worse", None, [])


def nights(store, times, probes=None):
    """One run for each of the model's times, beside four steady ones. An outage is None."""
    rng = random.Random(0)
    for number, time in enumerate(times):
        steady = {name: (1, rng.gauss(1, 0.003)) for name in "bcde"}
        models = dict.fromkeys("abcd", "OOM") | {"e": (1, 1)} if time is None else {"a": time, **steady}
        if isinstance(time, (int, float)):
            models["a"] = (1, time * rng.gauss(1, 0.003))
        run = night(f"n{number}", **models)
        run = replace(run, samples=run.samples.assign(suite="timm_models"))  # one that perfkit has commands for
        if probes:
            probe = run.samples.iloc[:1].assign(backend="", metric="probe", value=probes[number])
            run = replace(run, samples=table([*run.samples.to_dict("records"), *probe.to_dict("records")]))
        Store(store).save(replace(run, date=day(number), commits={"torch": f"commit{number}"}))


def test_a_report_of_a_comparison_has_its_answer(tmp_path):
    nights(tmp_path / "own", [1] * 10 + [1.06])
    result = perfkit.compare("latest", store=tmp_path / "own")
    report = perfkit.report(result, out=tmp_path / "out")
    assert "1 case regressed" in result.headline() == report.comparison.headline()
    assert result.headline() in report.path.read_text()


def test_a_history_verdict_allows_twice_the_probe_on_top_of_the_noise(store):
    nights(store, [1] * 10 + [1.105], probes=[1] * 10 + [1.05])
    row = rows_of(perfkit.compare("latest"))["a", "inductor", "latency"]
    assert (row.evidence, row.verdict) == ("history", "inconclusive") and row.low < 0


def test_a_spike_that_lasts_a_second_night_is_a_regression(store):
    nights(store, [1] * 4 + [8000] * 2)
    assert [perfkit.compare(name).answer for name in ("n4", "n5")] == ["cannot_tell", "worse"]
    assert perfkit.compare("n3", "n5").answer == perfkit.compare("rolling", "n5").answer == "worse"


def test_a_rolling_baseline_does_not_absorb_a_slowdown(store):
    nights(store, [1] * 5 + [1.3] * 8)
    row = rows_of(perfkit.compare("rolling", "latest"))["a", "inductor", "latency"]
    assert (row.verdict, row.change) == ("regression", pytest.approx(0.3, abs=0.02))
    assert "absorbed" in row.flags and day(5) in row.note


@pytest.mark.parametrize(
    ("times", "good", "bad"),
    [
        ([1] * 9 + [1.5], 8, 9),
        ([1] * 8 + [1.5] * 2, 7, 8),
        ([1] * 6 + [None, None, 1.5], 5, 8),
        ([1] * 6 + [None, "crash", "crash"], 5, 7),
    ],
)
def test_the_bisect_range_runs_from_the_last_good_night_to_the_first_bad_one(store, times, good, bad):
    nights(store, times)
    assert f"--good commit{good} --bad commit{bad} " in perfkit.write(perfkit.compare("rolling", "latest"), "markdown")


@pytest.mark.parametrize(("new", "gate", "fail"), [(10, 0, 0), (20, 1, 1), (80_000, 3, 0)])
def test_exit_statuses(store, write, new, gate, fail):
    files = write("old.csv", "name,value,unit\na,10,ms"), write("new.csv", f"name,value,unit\na,{new},ms")
    assert cli("compare", *files, "--gate").returncode == gate
    done = cli("compare", *files, "--fail-on-regression")
    assert done.returncode == fail and ("cannot_tell" in done.stderr) == (gate == 3)


@pytest.mark.parametrize("error", [MemoryError, ZeroDivisionError, EOFError, BrokenPipeError])
def test_a_crash_of_perfkit_never_exits_as_a_regression_does(monkeypatch, error):
    def crash(*arguments):
        raise error

    monkeypatch.setattr("perfkit.api.finder_and_thresholds", crash)
    monkeypatch.setattr("traceback.format_exc", lambda: "")
    assert cli("compare", "latest", "--gate").returncode == (141 if error is BrokenPipeError else 70)


@pytest.mark.measures
def test_explain_stops_at_once_if_the_baseline_lacks_the_models_package(store, write):
    write("there/its_package.py", "")
    file = write("model.py", "import torch, its_package\ndef build():\n    return torch.nn.Tanh(), (torch.ones(4),)\n")
    with pytest.raises(perfkit.PerfkitError, match="baseline cannot build .*its_package"):
        perfkit.explain(f"{file}:build", backends="eager", target_env={"PYTHONPATH": file.parent / "there"}, quiet=True)
    assert perfkit.runs().empty
