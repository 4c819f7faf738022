"""Real pairs of processes: interleaving, what is varied between pairs, compile threads, and extending a run."""

import json
import os
from dataclasses import replace

import pytest
from conftest import PATIENCE, WORKLOADS, cli, rows_of

import perfkit
from perfkit.comparison.headline import SETTLE
from perfkit.comparison.paired_stats import Forecast
from perfkit.comparison.pairs import rounds_of
from perfkit.details import Details
from perfkit.measuring import cores
from perfkit.measuring.replay import Replay
from perfkit.measuring.trial import Trial
from perfkit.measuring.workers import Worker
from perfkit.metrics import INTERLEAVED
from perfkit.privacy import RECORDED
from perfkit.records import Run, table
from perfkit.store import Store

pytestmark = pytest.mark.measures
EAGER = {"backends": "eager", "threads": "single", "quiet": True}


@pytest.fixture(scope="module")
def long_calls(tmp_path_factory):
    folder = tmp_path_factory.mktemp("long")
    names = [f"{WORKLOADS}:{name}" for name in ("sleeps_now_and_then", "sleeps_long", "placed")]
    sides = {"env": {"SPY": folder / "spy"}, "target_env": {"REPEATS": 2}}
    result = perfkit.ab(names, processes=3, store=folder / "store", **sides, **EAGER)
    return result, [json.loads(line) for line in (folder / "spy").read_text().splitlines()]


def test_a_call_that_waits_is_never_timed_on_a_cpu_clock(long_calls):
    result, _ = long_calls
    assert result.target.samples.query("model != 'placed' and metric == @INTERLEAVED").empty
    assert rows_of(result)["sleeps_long", "eager", "latency"].change > 0.3
    assert INTERLEAVED not in {*result.rows["metric"], *result.target.summary()["metric"]}


def test_interleaved_calls_each_get_their_own_time(store, monkeypatch):
    """A busy machine would make the calls seem to wait, so that check is left to the test above."""
    monkeypatch.setattr("perfkit.measuring.trial.Trial._only_computes", lambda trial, backend: True)
    result = perfkit.ab(f"{WORKLOADS}:computes_long", target_env={"REPEATS": 2}, processes=1, **EAGER)
    sides = [run.samples[run.samples["metric"] == INTERLEAVED]["value"] for run in (result.baseline, result.target)]
    assert [side.median() for side in sides] == pytest.approx([0.04, 0.08], rel=0.2)


def test_a_row_whose_interleaving_is_disputed_gets_whole_calls(store, monkeypatch):
    run = Trial.run
    forecasts = {"eager": Forecast(9, spread=1e-9, disputed=True)}
    monkeypatch.setattr(Trial, "run", lambda trial, cold, first, overhead, _: run(trial, cold, first, 1.0, forecasts))
    monkeypatch.setattr(Trial, "_only_computes", lambda trial, backend: True)
    result = perfkit.ab(f"{WORKLOADS}:computes_long", processes=1, **EAGER)
    taken = result.target.samples["metric"].value_counts()
    assert taken[INTERLEAVED] == 2 and taken["latency"] >= 4


@pytest.mark.parametrize(("baseline_alone", "expected"), [(0.010, [0.010, 0.015]), (None, [0.020, 0.030])])
def test_both_sides_of_a_round_are_on_one_clock(store, monkeypatch, baseline_alone, expected):
    """The times are made up, as beside a neighbour that takes half of the core."""
    call = Worker.call

    def beside_a_neighbour(worker, verb, **arguments):
        if verb != "time":
            return call(worker, verb, **arguments)
        return {"wall": 0.030, "alone": 0.015} if worker.side.env else {"wall": 0.020, "alone": baseline_alone}

    monkeypatch.setattr(Worker, "call", beside_a_neighbour)
    result = perfkit.ab(f"{WORKLOADS}:tiny", target_env={"REPEATS": 2}, processes=1, **EAGER)
    row = rows_of(result)["tiny", "eager", "latency"]
    assert [row.old, row.new] == pytest.approx(expected)


def test_pairs_differ_in_environment_heap_and_core(long_calls):
    _, seen = long_calls
    assert len(seen) == 6
    assert len({facts["environment"] for facts in seen}) > 3
    assert len({facts["offset"] for facts in seen}) > 1
    assert len({tuple(facts["cores"]) for facts in seen}) == min(3, len(cores.physical()))


def test_inductor_compiles_on_every_core_and_without_remote_caches(store, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_FX_GRAPH_REMOTE_CACHE", "1")
    run = perfkit.run(f"{WORKLOADS}:configured", processes=1, env={"SPY": tmp_path / "spy"}, **EAGER)
    threads = min(32, len(cores.physical()))
    assert json.loads((tmp_path / "spy").read_text()) == {"compile_threads": threads, "remote": False}
    assert (run.settings["compile_threads"], run.settings["remote_caches"]) == (str(threads), "off")
    assert not run.compiled_serially


def test_extending_adds_pairs_to_the_open_rows_and_keeps_the_old_ones(store, write):
    workload = write("load.py", WORKLOADS.read_text())
    sides = {"env": {"MY_TOKEN": "hunter2-hunter2"}, "target_env": {"REPEATS": 5}}
    first = perfkit.ab(f"{workload}:scaled", processes=1, name="first", threshold="50%", **sides, **EAGER)
    assert first.answer == "cannot_tell" and "perfkit ab --extend first" in first.headline()

    refused = cli("ab", "--extend", "first")
    assert refused.returncode == 2 and "MY_TOKEN" in refused.stderr and "Unfinished" not in cli("runs").stdout
    secret = ["--env", "MY_TOKEN=hunter2-hunter2"]
    assert cli("ab", "--extend", "first", *secret, "--budget", PATIENCE, "--gate").returncode == 1
    longer = perfkit.compare("first-extended")
    row = rows_of(longer)["scaled", "eager", "latency"]
    assert row.verdict == "regression" and row.pairs >= 3 and longer.thresholds.latency == 0.5
    earlier, later = (rounds_of(one.baseline.samples, one.target.samples) for one in (first, longer))
    assert sorted(later.effect[later.process == 0]) == sorted(earlier.effect)
    assert perfkit.load("first").fingerprint() == first.target.fingerprint()
    side = first.target.details.measurement.side
    inherited = {name: os.environ[name] for name in RECORDED if name in os.environ}  # a replay sets these outright
    assert longer.target.details.measurement.side == replace(side, env=inherited | side.env)

    assert "needs more measuring" in cli("ab", "--extend", "first-extended").stderr
    assert list(perfkit.runs()["name"]) == ["first", "first-extended"]
    workload.write_text(workload.read_text() + "# edited")
    assert "load.py was" in cli("ab", "--extend", "first", *secret).stderr


def with_latencies(run, name, seconds):
    """A stored run with made-up latencies. `seconds` gives each one from its model and process."""
    samples = run.samples.query("metric == 'latency'")
    samples = samples.assign(value=list(map(seconds, samples.model, samples.process)))
    return replace(run, name=name, samples=samples, created="")


@pytest.mark.slow
def test_the_command_that_a_headline_offers_measures_the_rows_that_more_pairs_can_settle(store):
    names = [f"{WORKLOADS}:{name}" for name in ("tiny", "small")]
    real = perfkit.ab(names, processes=3, store="elsewhere", **EAGER).target
    times = {"tiny": [1.0, 1.0001, 0.9999], "small": [1.02, 1.06, 1.11]}
    baseline = with_latencies(real.baseline, "old", lambda model, process: 1.0)
    target = with_latencies(real, "open", lambda model, process: times[model][process])
    Store().save(replace(target, baseline=baseline))
    result = perfkit.compare("open")
    assert list(result.frame.query("doubt != '' and pairs_needed > 0").model) == ["small"]
    command = result.headline().partition(SETTLE)[2].split()
    assert command == ["perfkit", "ab", "--extend", "open"]
    assert cli(*command[1:], "--processes", 1).returncode == 0
    longer = perfkit.compare("open-extended")
    assert set(longer.target.samples.query("process == 3").model) == {"small"}
    assert rows_of(longer)["small", "eager", "latency"].pairs == 4


@pytest.mark.slow
def test_confirm_measures_the_rows_whose_doubt_is_a_common_shift(store, write, monkeypatch):
    factory = "def m{}():\n    return torch.sin, (torch.ones(8),)\n"
    file = write("five.py", "import torch\n" + "".join(map(factory.format, range(5))))
    real = perfkit.run([f"{file}:m{number}" for number in range(5)], processes=1, store="elsewhere", **EAGER)
    Store().save(with_latencies(real, "old", lambda model, process: 1.0))
    Store().save(with_latencies(real, "new", lambda model, process: 1.07))
    result = perfkit.compare("old", "new")
    assert set(result.frame.doubt) == {"common_shift"} and result.headline().endswith("perfkit confirm old new")
    monkeypatch.setattr("perfkit.measuring.confirming.MOST_PAIRS", 2)
    rows = perfkit.confirm("old", "new", quiet=True).frame
    assert list(rows.evidence) == ["paired"] * 5 and set(rows.pairs) == {2}


def test_a_run_that_lacks_a_shard_is_not_extended(store):
    perfkit.ab("micro", processes=1, name="split", shard="1/4", **EAGER)
    partial = perfkit.merge("split")
    with pytest.raises(perfkit.PerfkitError, match="lacks some of its shards"):
        perfkit.ab(extend=partial.name)


def test_a_stored_side_is_pinned_to_the_cores_that_it_is_given_next(long_calls):
    run = long_calls[0].target
    given = {"SPY": "elsewhere"}  # its value is hidden
    elsewhere = replace(run, settings=run.settings | {"OMP_PLACES": "{62},{63}"})
    assert "OMP_PLACES" not in Replay(elsewhere).side([], None, given, "", "--python").env


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["micro"], "Leave out the workloads"), (["--threads", "single"], "Leave out --threads"), ([], "not a paired")],
)
def test_what_extending_refuses(store, write, arguments, message):
    done = cli("ab", "--extend", write("old.csv", "name,value,unit\na,1,ms\n"), *arguments)
    assert done.returncode == 2 and message in done.stderr


def night(day, serial, latency=1.0, compiling=1.0):
    """A synthetic run. The release of format 1 compiled on one thread, and did not record it."""
    case, noise = {"model": "m", "backend": "inductor"}, 1 + day % 3 / 1000
    rows = [case | {"metric": "latency", "value": latency * noise}]
    rows += [case | {"metric": "compile_latency", "value": (20.0 if serial else 10.0) * compiling * noise}]
    recorded = {} if serial else {"compile_threads": "4", "remote_caches": "off"}
    date = f"2026-01-{day:02}"
    run = Run(table(rows), f"cpu-{date}", origin="measured", date=date, machine={"cores": "4"})
    details = Details({"executable": os.devnull, "job": "cpu"})
    return Store().save(replace(run, settings={"OMP_PROC_BIND": "close"} | recorded, details=details))


def test_more_compile_threads_do_not_fix_a_finding(store, write, monkeypatch):
    monkeypatch.setattr("perfkit.reporting.publishing.write_report", lambda *arguments, **options: {})
    job = f'store = "{Store().path}"\n[[job]]\nname = "cpu"\nworkloads = ["micro"]\nconfirm = false\n'
    config = write("nightly.toml", job)
    for day in range(1, 11):
        run = night(day, serial=day <= 7, compiling=1.0 if day <= 4 else 1.8)
        assert perfkit.nightly(config, date=run.date, quiet=True).failures == []
    findings = perfkit.ledger(ledger=config.with_name("ledger.txt"))
    assert list(zip(findings["kind"], findings["state"], strict=True)) == [("compile_latency", "ongoing")]


def test_compile_latencies_from_one_thread_and_from_all_form_no_step(store):
    for day in range(1, 21):
        night(day, serial=day <= 10, latency=1.0 if day <= 10 else 1.3)
    assert list(perfkit.history().changes["metric"]) == ["latency"]
    across = perfkit.compare("cpu-2026-01-10", "cpu-2026-01-11")
    assert {row.metric: row.verdict for row in across.frame.itertuples()} == {
        "latency": "regression",
        "compile_latency": "incomparable",
    }
    assert [notice.text for notice in across.warnings] == ["Settings differ: compile_threads 1 → 4."]
