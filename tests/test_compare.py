"""Verdicts and findings, on synthetic runs."""

import random
from dataclasses import replace

import pytest
from conftest import as_json, night, rows_of
from hypothesis import given
from hypothesis import strategies as st

import perfkit
from perfkit.formats.writing import FORMATS
from perfkit.records import Notice, Run, table


def kinds(result):
    return list(result.findings["kind"])


def models_of(result, place):
    """Those that the finding at `place` explains."""
    return set(result.frame["model"][result.finding_of_rows == place])


def codes(result):
    return [notice.code for notice in result.warnings]


def single(metric, old, new, **more):
    runs = (
        Run(table([{"model": "m", "backend": "b", "metric": metric, "value": value, **more}])) for value in (old, new)
    )
    return rows_of(perfkit.compare(*runs))["m", "b", metric]


def test_upstreams_faults_are_avoided():
    old = night(crashes=(1, 1), vanishes="failed", mended="failed", borderline=(1, 1), slow=(1, 2))
    new = night(crashes="failed", mended=(1, 1), borderline=(1, 1.1001), slow=(1, 2))
    result = perfkit.compare(old, new)
    verdicts = {
        model: row.verdict for (model, *rest), row in rows_of(result).items() if rest == ["inductor", "latency"]
    }
    assert verdicts == {
        "crashes": "broke",
        "vanishes": "removed",
        "mended": "fixed",
        "borderline": "regression",
        "slow": "unchanged",
    }
    (summary,) = result.summary().itertuples()
    assert (summary.passed_old, summary.cases_old, summary.passed_new, summary.cases_new) == (3, 5, 3, 4)
    assert summary.geomean_old == pytest.approx(0.5 ** (1 / 3))


@pytest.mark.parametrize(
    ("new", "flag", "regressed"),
    [((1, 1.5), "compiled_only", True), ((1.5, 1.5), "both_sides", True), ((0.5, 1), "eager_faster", False)],
)
def test_which_side_moved(new, flag, regressed):
    result = perfkit.compare(night(m=(1, 1)), night(m=new))
    assert any(flag in flags for flags in result.rows["flags"])
    assert result.regressed == regressed
    assert len([kind for kind in kinds(result) if kind != "unchanged"]) == 1


def test_a_common_shift_does_not_hide_a_model_that_is_worse_still():
    old = night(**{f"m{n}": (1, 1) for n in range(10)})
    result = perfkit.compare(old, night(**{f"m{n}": (1.3, 1.3 if n else 3.9) for n in range(10)}))
    assert codes(result) == ["common_shift"]
    assert kinds(result)[:2] == ["regression", "common_shift"]
    assert models_of(result, 0) == {"m0"}
    assert rows_of(result)["m0", "inductor", "latency"].relative == pytest.approx(2)


def test_a_run_that_mostly_failed_is_one_outage():
    old = night(**{f"m{n}": (1, 1) for n in range(30)})
    result = perfkit.compare(old, night(**{f"m{n}": f"Error{n % 7}" if n else (1, 1) for n in range(30)}))
    assert kinds(result) == ["outage", "unchanged"]


def test_an_empty_run_is_an_outage_and_a_short_one_is_not_all_clear():
    old = night(a=(1, 1), b=(1, 1), c=(1, 1))
    assert perfkit.compare(old, night()).regressed
    short = perfkit.compare(old, night(a=(1, 1)))
    assert short.answer == "cannot_tell" and "2 cases had a result that the target lacks" in short.headline()


def test_failures_are_grouped_by_cause_then_by_model():
    fine = {f"m{n}": (1, 1) for n in range(10)}
    result = perfkit.compare(night(**fine), night(**fine | {"m0": "OOM", "m1": "OOM", "m2": "timeout"}))
    assert kinds(result) == ["broke", "broke", "unchanged"]
    assert [models_of(result, 0), models_of(result, 1)] == [{"m0", "m1"}, {"m2"}]


def test_a_backend_that_vanishes_is_one_finding():
    old = night(a=(1, 1), b=(1, 1))
    result = perfkit.compare(old, replace(old, samples=old.samples.query("backend == 'eager'")))
    assert kinds(result) == ["removed", "unchanged"]
    assert "no result on inductor for 2 cases" in result.findings.text[0]


def test_a_changed_batch_size_is_incomparable_and_shown_per_sample():
    new = night(m=(0.2, 0.2))
    result = perfkit.compare(night(m=(0.1, 0.1)), replace(new, samples=new.samples.assign(batch_size="4")))
    assert set(result.rows.verdict) == {"incomparable"}
    assert "100 ms to 50.0 ms" in result.findings.text[0]


def test_what_else_changed_is_stated():
    old = replace(
        night(m=(1, 1)), date="2024-01-01", software={"torch": "2.4.0+cu121", "numpy": "1"}, machine={"cpu": "A"}
    )
    new = replace(old, date="2024-03-01", software={"torch": "2.5.0+cu124", "numpy": "2"}, machine={"cpu": "B"})
    result = perfkit.compare(old, new)
    assert codes(result) == ["stale_baseline", "environment_changed", "environment_changed"]
    said = " ".join(notice.text for notice in result.warnings)
    assert all(fact in said for fact in ("60 days", "A → B", "cu121 → cu124", "numpy 1 → 2"))


@pytest.mark.parametrize(
    ("metric", "old", "new", "verdict", "flags"),
    [
        ("latency", 1e-3, 8.0, "inconclusive", ["implausible"]),
        ("latency", 8e-6, 12e-6, "regression", ["tiny"]),
        ("throughput", 100, 50, "regression", []),
        ("compile_latency", 10, 11.5, "unchanged", []),
        ("compile_latency", 10, 13, "regression", []),
        ("compile_latency", -1, 13, "inconclusive", []),
        ("peak_memory", 1e9, 1.2e9, "regression", []),
        ("peak_memory", 1e6, 1.5e6, "unchanged", ["tiny"]),
        ("graph_breaks", 0, 1, "regression", []),
        ("graphs", 3, 1, "improvement", []),
        ("graphs", 3, 0, "regression", []),
    ],
)
def test_each_metric_has_its_own_direction_and_threshold(metric, old, new, verdict, flags):
    row = single(metric, old, new)
    assert (row.verdict, row.flags) == (verdict, flags)


def test_thresholds_are_parameters():
    runs = night(m=(1, 1)), night(m=(1, 1.05))
    assert [perfkit.compare(*runs, threshold=given).regressed for given in (None, 0.04, "4%", "6%")] == [
        False,
        True,
        True,
        False,
    ]
    with pytest.raises(perfkit.PerfkitError, match="7%"):
        perfkit.compare(*runs, threshold=7)


def stored(rng, machine=1.0, felt=1.0, compiled=1.0):
    """Three processes on a machine whose probe is `machine` times slower, and its workloads `felt` times."""
    rows = []
    for model in "abcd":
        for process in range(3):
            moment = felt * rng.gauss(1, 0.05)
            times = {"eager": moment, "inductor": moment * compiled * rng.gauss(1, 0.01)}
            rows += [
                {"model": model, "backend": b, "metric": "latency", "value": t, "process": process}
                for b, t in times.items()
            ]
            rows.append({"model": model, "metric": "probe", "value": machine, "process": process})
    return Run(table(rows), origin="measured")


@pytest.mark.parametrize(("machine", "felt"), [(1.3, 1.4), (0.8, 0.7), (1.0, 1.3)])
def test_drift_between_stored_runs_is_no_verdict(machine, felt):
    rng = random.Random(0)
    result = perfkit.compare(stored(rng), stored(rng, machine, felt))
    assert set(result.rows.verdict) <= {"inconclusive", "unchanged"}
    assert set(result.rows.evidence) == {"samples"}
    assert "common_shift" in codes(result)


@pytest.mark.parametrize("machine", [1.0, 1.6, 0.8])
def test_twice_the_compiled_time_is_found_through_drift(machine):
    rng = random.Random(0)
    result = perfkit.compare(stored(rng), stored(rng, machine, machine, compiled=2))
    assert set(result.rows.query("backend == 'inductor'").verdict) == {"regression"}
    assert "regression" not in set(result.rows.query("backend == 'eager'").verdict)


def paired(changes):
    def side(factors):
        rows = (
            {
                "model": "m",
                "backend": "eager",
                "metric": "latency",
                "process": p,
                "round": r,
                "value": (1 + r + p) * factor,
            }
            for p, factor in enumerate(factors)
            for r in range(8)
        )
        return Run(table(rows), origin="paired")

    return perfkit.compare(replace(side([1 + change for change in changes]), baseline=side([1] * len(changes))))


def test_pairing_removes_drift_and_an_uncertain_change_stays_visible():
    (clear,) = paired([0.05, 0.051, 0.049, 0.05]).rows.itertuples()
    assert (clear.verdict, clear.evidence) == ("regression", "paired")
    assert clear.low < clear.change == pytest.approx(clear.new / clear.old - 1) and clear.high < 0.06
    noisy = paired([0.1, 0.5, 0.3])
    assert kinds(noisy) == ["uncertain"] and "It has 3 pairs of processes; about 11 would" in noisy.findings.text[0]


def test_runs_with_nothing_in_common_are_refused():
    with pytest.raises(perfkit.PerfkitError, match="model a against b"):
        perfkit.compare(night(a=(1, 1)), night(b=(1, 1)))


numbers = st.one_of(st.floats(), st.floats(1e-6, 10), st.sampled_from([0.0, 1.0, 1e-300, 1e300]))
any_rows = st.lists(
    st.fixed_dictionaries(
        {
            "model": st.sampled_from("abcd"),
            "backend": st.sampled_from(["eager", "inductor"]),
            "metric": st.sampled_from(
                ["latency", "latency", "compile_latency", "graphs", "accuracy", "peak_memory", "probe"]
            ),
            "value": numbers,
            "status": st.sampled_from(["ok"] * 6 + ["error", "skipped"]),
            "process": st.integers(0, 2),
            "batch_size": st.sampled_from(["1"] * 8 + ["2"]),
        }
    ),
    max_size=60,
)


@given(any_rows, any_rows, st.sampled_from(["imported", "measured", "paired", "published"]))
def test_any_values_give_every_format_and_each_row_one_finding(old, new, origin):
    result = perfkit.compare(Run(table(new), origin=origin, baseline=Run(table(old), origin=origin)))
    assert result.findings["rows"].sum() == len(result.rows)
    assert result.finding_of_rows.isin(result.findings.index).all()
    assert set(result.rows.verdict[(result.findings.kind == "unchanged")[result.finding_of_rows].to_numpy()]) <= {
        "unchanged"
    }
    assert len(as_json(result)["rows"]) == len(result.rows)
    assert all(perfkit.write(result, name) for name in FORMATS if name != "bisection")


def test_the_order_of_the_samples_changes_no_verdict():
    rng = random.Random(0)
    runs = stored(rng), stored(rng, 1.6, 1.6, compiled=2)
    shuffled = [replace(run, samples=run.samples.sample(frac=1, random_state=1)) for run in runs]
    verdicts = [{key: row.verdict for key, row in rows_of(perfkit.compare(*pair)).items()} for pair in (runs, shuffled)]
    assert verdicts[0] == verdicts[1] and len(set(verdicts[0].values())) > 1


def test_runs_that_were_read_by_different_rules_say_so():
    def read_anew(run):
        return replace(run, notices=(Notice("read_anew", "Import the other again."),))

    assert codes(perfkit.compare(night(a=(1, 1)), read_anew(night(a=(1, 1))))) == ["read_anew"]
    assert codes(perfkit.compare(read_anew(night(a=(1, 1))), read_anew(night(a=(1, 1))))) == []
    with pytest.raises(perfkit.PerfkitError, match="Import the other again"):
        perfkit.compare(night(a=(1, 1)), read_anew(night(b=(1, 1))))
