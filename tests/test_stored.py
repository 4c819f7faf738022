"""The stores and ledgers that releases wrote open whole. These tests use only public names."""

import json
import shutil
from operator import itemgetter

import pandas as pd
import pytest
from conftest import HEADER, ROOT, cli
from formats.record import KEY, records

import perfkit

FORMATS = ROOT / "tests" / "formats"


def work_in_a_copy(name, tmp_path, monkeypatch):
    folder = shutil.copytree(FORMATS / name, tmp_path / name)
    monkeypatch.chdir(folder)
    monkeypatch.setenv("PERFKIT_STORE", str(folder / "store"))
    return folder


@pytest.fixture(params=sorted(path.parent.name for path in FORMATS.glob("*/store")))
def folder(request, tmp_path, monkeypatch):
    return work_in_a_copy(request.param, tmp_path, monkeypatch)


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    return work_in_a_copy("1-48f2e77", tmp_path, monkeypatch)


@pytest.fixture
def expected(folder):
    return json.loads((folder / "expected.json").read_text())


@pytest.fixture
def stored(folder, expected):
    """Each run's folder, and the run that perfkit opens from it."""
    return [(folder / "store" / run["name"], perfkit.load(run["name"])) for run in expected["runs"]]


def assert_has_facts(run, facts):
    for name in facts.keys() - {"format", "fingerprint", "baseline"}:
        assert json.loads(json.dumps(run.details.stored if name == "details" else getattr(run, name))) == facts[name], (
            run.name,
            name,
        )
    if facts["baseline"]:
        assert_has_facts(run.baseline, facts["baseline"])
    else:
        assert run.baseline is None


def assert_has_table(frame, path):
    written = pd.read_parquet(path)
    pd.testing.assert_frame_equal(frame[written.columns], written, check_dtype=False, obj=str(path))


def test_every_run_is_listed_and_only_the_bad_one_has_a_note(expected):
    runs = perfkit.runs()
    assert records(runs[list(expected["runs"][0])]) == expected["runs"]
    assert list(runs.loc[runs["note"] != "", "name"]) == ["imported"]
    listing = cli("runs").stdout
    assert all(name in listing for name in runs["name"]) and "synthetic figures" in listing


def test_every_sample_and_value_is_there(stored):
    for path, run in stored:
        assert_has_table(run.samples, path / "samples.parquet")
        assert_has_table(run.summary(), path / "summary.parquet")
        if (path / "baseline.parquet").exists():
            assert_has_table(run.baseline.samples, path / "baseline.parquet")


def test_every_key_of_run_json_is_there(stored):
    for path, run in stored:
        facts = json.loads((path / "run.json").read_text())
        assert_has_facts(run, facts)
        assert run.fingerprint() == facts["fingerprint"]


def test_comparisons_keep_their_values_and_verdicts(expected):
    for then in expected["comparisons"]:
        result = perfkit.compare(*then["runs"])
        rows = sorted(then["rows"], key=itemgetter(*KEY))
        now = records(result.rows.sort_values(KEY)[list(rows[0])])
        assert now == [pytest.approx(row) for row in rows], then["runs"]
        assert result.answer == then["answer"]
        assert json.loads(cli("compare", *then["runs"], "--format", "json").stdout)["answer"] == then["answer"]


def test_the_ledger_keeps_its_ids_states_and_acceptances(expected):
    findings = perfkit.ledger(ledger="ledger.txt")
    assert records(findings[list(expected["ledger"][0])]) == expected["ledger"]
    listing = cli("ledger", "--ledger", "ledger.txt").stdout
    assert all(id in listing for id in findings["id"])


def test_the_files_that_were_imported_are_recognised(workspace):
    names = [run.name for path in sorted(workspace.glob("results/*")) for run in perfkit.import_runs(path)]
    assert names == ["imported", *(f"cpu-2026-01-0{day}" for day in range(1, 5)), "published"]


def test_results_that_the_first_release_imported_are_recognised(tmp_path, monkeypatch, write):
    work_in_a_copy("1", tmp_path, monkeypatch)
    path = write("2026-01-01.csv", "model,metric,value,unit\nsynthetic_a,latency,1,ms\nsynthetic_b,latency,1,ms\n")
    assert [run.name for run in perfkit.import_runs(path)] == ["imported"]


def test_a_confirmation_is_found(workspace):
    latency = perfkit.compare("monday", "tuesday").rows.query("metric == 'latency'").iloc[0]
    assert latency["evidence"] == "paired" and "confirmed" in latency["flags"]


def test_a_bisection_names_its_culprit(workspace):
    search = json.loads(cli("compare", "bisection", "--format", "bisection").stdout)
    steps = [(step["commit1"], step["commit2"], step["exact"]) for step in search["result"]]
    assert (search["outcome"], steps) == ("found", [("596912772f96", "144cd5c3eac3", True)])


def test_accepting_a_finding_keeps_every_line_of_the_ledger(workspace):
    lines = set((workspace / "ledger.txt").read_text().splitlines())
    perfkit.accept("f06f6aa1", why="known")
    assert lines < set((workspace / "ledger.txt").read_text().splitlines())
    assert perfkit.ledger().set_index("id").loc["f06f6aa1", "state"] == "accepted"


@pytest.mark.slow
def test_the_nightly_job_goes_on_from_its_store_and_ledger(workspace):
    """The accepted model stays slow, and the one with the open finding recovers."""
    rows = [f"cpu,synthetic_{model},8,{20 / ms},{ms},12.5,1\n" for model, ms in {"a": 15, "b": 10, "c": 10}.items()]
    (workspace / "results" / "2026-01-05.csv").write_text(HEADER + "".join(rows))
    assert cli("nightly", "--date", "2026-01-05", "--fail-on-regression").returncode == 0
    states = perfkit.ledger().set_index("id")["state"].to_dict()
    assert states == {"4ec81a8c": "fixed", "7658a0ea": "accepted", "f06f6aa1": "fixed"}
