"""Steps, noise and baselines, on synthetic histories with planted changes."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT, cli, night, rows_of
from evaluation.synthetic import as_frame, day, noise
from hypothesis import given
from hypothesis import strategies as st

import perfkit
from perfkit.store import Store


def found(logs):
    return [tuple(row) for row in perfkit.find_steps(as_frame(logs), kinds=True).itertuples(index=False)]


def quiet(series=40, runs=60, seed=0):
    return np.random.default_rng(seed).normal(0, 0.005, (series, runs))


def test_steps_are_placed_and_sized_through_gaps_spikes_and_earlier_steps():
    logs = quiet()
    logs[0, 20:] += np.log(1.2)
    logs[0, 45:] -= np.log(1.2)
    logs[1, 30:] += np.log(1.06)
    logs[1, 27:33] = np.nan
    logs[2, [10, 33]] += 0.5
    logs[3, :50] = np.nan
    logs[3, 56:] += np.log(1.3)
    steps = perfkit.find_steps(as_frame(logs).sample(frac=1, random_state=0))
    assert list(steps.columns) == ["series", "position", "ratio"]
    assert list(zip(steps["series"], steps["position"], strict=True)) == [
        ("s0", 20),
        ("s1", 33),
        ("s0", 45),
        ("s3", 56),
    ]
    assert list(steps["ratio"]) == pytest.approx([1.2, 1.06, 1 / 1.2, 1.3], rel=0.015)


def test_each_series_is_judged_by_its_own_noise():
    logs = quiet(runs=30)
    logs[0] *= 12
    logs[:2, 27:] += 0.08
    assert [row[:2] for row in found(logs)] == [("s1", 27)]


@pytest.mark.parametrize(("stay", "allowed"), [(0.5, 0), (0.85, 3)])
def test_two_level_noise_is_no_step(stay, allowed):
    """The series swap levels about 300 times, or 90 times with long stays, a few of which look like steps."""
    logs, rng = quiet(runs=120), np.random.default_rng(1)
    logs[:5] += 0.15 * ((rng.random((5, 120)) > stay).cumsum(1) % 2)
    logs[0, 90:] += 0.6
    steps = [row[:2] for row in found(logs)]
    assert ("s0", 90) in steps and len(steps) <= 1 + allowed


def test_a_bad_night_is_no_step_and_hides_none():
    logs = quiet(runs=30)
    logs[:, [12, 27]] += 0.2
    logs[7, 26:] += 0.1
    assert [row[:2] for row in found(logs)] == [("s7", 26)]


@pytest.mark.parametrize("position", [25, 57, 59])
def test_a_slowdown_of_everything_is_one_row(position):
    logs = quiet()
    logs[3:, position:] += np.random.default_rng(2).normal(0.1, 0.01, (37, 1))
    logs[9, position:] += 0.4
    common, worse = found(logs)
    assert common == ("(common shift)", position, pytest.approx(1.105, rel=0.02), "common_shift")
    assert worse[:2] == ("s9", position)


@pytest.mark.parametrize("position", [25, 56, 59])
@pytest.mark.parametrize("slower", [22, 30])
def test_a_slowdown_of_most_series_but_not_nearly_all_is_a_step_in_each(position, slower):
    logs = quiet()
    logs[:slower, position:] += 0.2
    assert [(row[0], row[1], row[3]) for row in found(logs)] == [(f"s{n}", position, "step") for n in range(slower)]


def test_a_small_slowdown_of_most_series_waits_for_a_second_run():
    logs = quiet()
    logs[:26, 58:] += 0.08
    assert found(logs[:, :59]) == [] and len(found(logs)) == 26


@pytest.mark.parametrize(("rate", "start"), [(0.001, 0), (0.002, 50), (0.006, 80)])
def test_slow_drift_is_one_row(rate, start):
    logs = quiet(runs=120)
    logs[4] += rate * np.clip(np.arange(120) - start, 0, None)
    ((series, position, ratio, kind),) = found(logs)
    assert (series, kind) == ("s4", "drift") and abs(position - start) <= 20
    assert np.log(ratio) == pytest.approx(rate * (120 - start), rel=0.25)


def test_drift_of_everything_is_one_row():
    assert [row[::3] for row in found(quiet(runs=100) + 0.001 * np.arange(100))] == [("(common shift)", "common_drift")]


def test_noise_alone_raises_few_alarms():
    assert len(found(noise(500, 100))) <= 5


@given(
    st.lists(st.tuples(st.sampled_from("abcdefghij"), st.integers(0, 14), st.floats() | st.floats(1, 2)), max_size=150)
)
@pytest.mark.filterwarnings("error")
def test_any_frame_gives_steps_of_its_own(rows):
    frame = pd.DataFrame(rows, columns=["series", "position", "value"])
    steps = perfkit.find_steps(frame)
    assert set(steps["position"]) <= set(frame["position"]) and (steps["ratio"] >= 0).all()


def test_a_wrong_frame_is_refused():
    with pytest.raises(perfkit.PerfkitError, match="lacks position"):
        perfkit.find_steps(pd.DataFrame({"series": ["a"], "value": [1]}))
    with pytest.raises(perfkit.PerfkitError, match="numbers in `value`"):
        perfkit.find_steps(pd.DataFrame({"series": ["a"], "position": [1], "value": ["fast"]}))


@pytest.mark.slow
def test_the_scorer_targets_hold_on_real_histories(shared):
    command = [sys.executable, shared / "tools/score_history.py", *(shared / "histories").iterdir()]
    lines = subprocess.check_output([*command, "--detector", "perfkit"], text=True).splitlines()
    first, third = (float(line.split(",")[-1]) for line in lines[1:])
    assert first >= 0.52 and third >= 0.82


def fill(store, nights, last=None, **facts):
    """`calm` has a noise of 0.3% and `wild` of 8%. `last` multiplies their compiled times on the last night."""
    rng, opened = np.random.default_rng(0), Store(store)
    start = len(opened.entries)
    for number in range(start, start + nights):
        factors = (last or {}) if number == start + nights - 1 else {}
        times = {"calm": rng.normal(1, 0.003), "wild": rng.normal(1, 0.08)} | factors
        run = night(f"n{number}", **{name: (2.0, time) for name, time in times.items()})
        opened.save(replace(run, date=day(number), commits={"torch": f"{number:07}"}, **facts))


def test_compare_uses_the_noise_once_there_are_enough_runs(store):
    fill(store, 20, last={"calm": 1.06, "wild": 1.2})
    early, late = rows_of(perfkit.compare("n4")), rows_of(perfkit.compare("latest"))
    assert early["calm", "inductor", "latency"].evidence == "threshold"
    calm, wild = (late[name, "inductor", "latency"] for name in ("calm", "wild"))
    assert (calm.verdict, calm.evidence) == ("regression", "history") and calm.low < 0.06 < calm.high
    assert (wild.verdict, wild.evidence) == ("inconclusive", "history")
    assert rows_of(perfkit.compare("latest", threshold="10%"))["calm", "inductor", "latency"].verdict == "unchanged"


def test_a_comparison_reads_only_its_own_samples(store):
    fill(store, 12)
    for number in range(10):
        (store / f"n{number}" / "samples.parquet").write_bytes(b"unreadable")
    assert set(perfkit.compare("latest").rows.evidence) == {"history"}


def test_a_rolling_baseline_outvotes_one_odd_night(store):
    fill(store, 10, last={"calm": 0.7, "wild": "crash"})
    fill(store, 1)
    assert rows_of(perfkit.compare("latest"))["calm", "inductor", "latency"].verdict == "regression"
    result = perfkit.compare("rolling", "latest")
    assert result.baseline.name == "the median of 7 runs, 2026-01-04 to 2026-01-10"
    assert not result.rows.verdict.isin(["regression", "fixed"]).any()
    assert "median of 3 runs" in cli("compare", "rolling:3", "latest").stdout


def test_a_bad_run_is_left_out_until_it_is_taken_back(store):
    fill(store, 10, last={"calm": 0.7})
    fill(store, 1)
    assert cli("mark-bad", "2026-01-10", "--why", "the fan failed").returncode == 0
    assert perfkit.compare("latest").baseline.name == "n8" and "n9" not in set(perfkit.history().runs["name"])
    assert "the fan failed" in cli("runs").stdout
    assert "marked_bad" in [notice.code for notice in perfkit.compare("n9", "n10").warnings]
    perfkit.mark_bad("n9", undo=True)
    assert perfkit.compare("latest").baseline.name == "n9"


@pytest.mark.parametrize("facts", [{"machine": {"cpu": "other"}}, {"settings": {"freezing": "on"}}])
def test_other_machines_and_settings_are_other_series(store, facts):
    fill(store, 12)
    for _ in range(6):
        fill(store, 1, last={"calm": 2.0}, **facts)
    history = perfkit.history()
    assert history.changes.empty and len(history.series) == 2 * len(perfkit.history("n11").series)
    assert set(perfkit.compare("latest").rows.evidence) == {"threshold"}


def test_the_example_history_shows_what_was_planted_in_it(store):
    source = ROOT / "data" / "example-history.csv"
    changes = json.loads(cli("history", source, "--format", "json").stdout)["changes"]
    assert sorted((c["model"], c["metric"], c["kind"], c["verdict"]) for c in changes) == [
        ("synthetic_conv", "latency", "step", "regression"),
        ("synthetic_decoder", "latency", "drift", "regression"),
        ("synthetic_encoder", "latency", "step", "improvement"),
        ("synthetic_encoder", "latency", "step", "regression"),
        ("synthetic_unet", "compile_latency", "step", "regression"),
    ]
    history = perfkit.history(source, since="2026-01-31")
    assert "synthetic_encoder" not in set(history.changes["model"])
    step = history.changes.query("model == 'synthetic_conv'").iloc[0]
    assert [step["old_commit"], step["new_commit"]] == list(history.runs["commit"][29:31])
    assert sorted(history.trends()["pass_rate"].value_counts().items()) == [(5 / 6, 4), (1.0, 44)]


def dated(levels, seed=0):
    """One series with a noise of 1%."""
    values = np.array(levels) * np.random.default_rng(seed).lognormal(0, 0.01, len(levels))
    return pd.DataFrame({"date": map(day, range(len(levels))), "name": "m", "value": values, "unit": "s"})


@pytest.mark.parametrize("before", [2, 4, 5])
def test_an_early_step_is_found_at_every_length_and_is_no_noise(store, before):
    for runs in range(8, 21):
        history = perfkit.history(dated([1] * before + [1.25] * (runs - before), seed=runs))
        (change,) = history.changes.itertuples()
        assert (change.position, change.change) == (before, pytest.approx(0.25, abs=0.04)), runs
        assert change.noise < 0.02 and history.answer == "worse", runs


def test_a_step_hides_no_further_one(store):
    frame = dated([1] * 5 + [1.25] * 7 + [1.25 * 1.26])
    perfkit.import_runs(frame)
    (row,) = perfkit.compare("latest").rows.itertuples()
    assert (row.verdict, row.evidence) == ("regression", "history")


@pytest.mark.parametrize(("unit", "last"), [("s", "OOM"), ("img/s", 0)])
def test_a_history_that_ends_in_a_failure_is_not_all_clear(store, unit, last):
    frame = dated([1] * 10).astype({"value": object}).assign(unit=unit)
    frame.loc[9, "value"] = last
    history = perfkit.history(frame)
    assert history.answer == "worse" and "failed in the last run: m" in history.headline()


@pytest.mark.parametrize(("models", "slower", "is_common"), [(10, 8, True), (10, 7, False), (2, 6, False)])
def test_a_history_and_a_comparison_agree_on_a_common_shift(store, models, slower, is_common):
    cases = [(f"m{model}", backend) for model in range(models) for backend in ("abc" if models == 2 else "a")]
    runs = []
    for place, (model, backend) in enumerate(cases):
        levels = [1] * 12 + [1.3 if place < slower else 1] * 4
        runs.append(dated(levels, seed=place).assign(name=model, backend=backend))
    names = [run.name for run in perfkit.import_runs(pd.concat(runs))]
    assert list(perfkit.history().changes["kind"]) == (["common_shift"] if is_common else ["step"] * slower)
    assert (perfkit.compare(names[11], names[12]).shift is not None) == is_common
