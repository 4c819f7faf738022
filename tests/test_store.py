"""The store, choosing runs, and the command line around them."""

import json
import re
import shutil
import subprocess
import sys
import tomllib
from dataclasses import replace

import pytest
from conftest import HEADER, ROOT, cli, night

import perfkit
from perfkit.details import Details
from perfkit.records import find_date
from perfkit.store import Store


@pytest.fixture
def nights(store, write):
    for day, latency in (("2023-08-20", 10), ("2023-08-22", 11), ("2023-08-25", 20)):
        perfkit.import_runs(write(f"{day}.csv", f"{HEADER}cpu,net,1,{20 / latency},{latency},5,1"), name=f"n{day[-2:]}")
    perfkit.import_runs(write("other.csv", f"{HEADER}cpu,other,1,1,1,1,1"), date="2023-08-24")


@pytest.mark.parametrize("given", ["n22", "2023-08-22", "2023_08_22", "20230822", 20230822, "2.1.0.dev20230822+cpu"])
def test_a_run_is_chosen_by_name_date_or_version(nights, given):
    assert perfkit.compare(given, "latest").baseline.name == "n22"


@pytest.mark.parametrize("text", ["a20230822bcd", "20231340", "120230822", "2023-08_22"])
def test_a_hash_or_a_number_is_no_date(text):
    assert find_date(text) == ""


def test_the_default_baseline_is_the_latest_earlier_run_of_the_same_cases(nights):
    assert [perfkit.compare(run).baseline.name for run in ("latest", "n22", "2023-08-25.csv")] == ["n22", "n20", "n22"]


def test_a_date_with_no_run_lists_the_nearest(nights):
    done = cli("compare", "2023-08-21", "latest")
    assert (done.returncode, done.stdout) == (2, "")
    assert "2023-08-22 (n22), 2023-08-20 (n20)" in done.stderr


def test_exit_statuses(nights):
    assert cli("compare", "latest").returncode == 0
    assert cli("compare", "latest", "--fail-on-regression").returncode == 1
    assert cli("compare", "latest", "--fail-on-regression", "--threshold", "90%").returncode == 0
    assert cli("compare", "latest", "--format", "xml").returncode == 2


def test_importing_the_same_results_twice_makes_one_run(store, write):
    text = f"{HEADER}cpu,net,1,2,3,4,5\n"
    assert cli("import", write("a.csv", text)).stdout == "a\n"
    assert "Already stored as a" in cli("import", write("copy.csv", text.encode("utf-16"))).stderr
    assert list(perfkit.runs()["name"]) == ["a"]


def test_a_run_never_changes_and_its_name_is_no_path(store, write):
    (run,) = perfkit.import_runs(write("a.csv", f"{HEADER}cpu,net,1,2,3,4,5"), name="../x")
    assert perfkit.load("../x").fingerprint() == run.fingerprint()
    assert not (store.parent / "x").exists()
    with pytest.raises(perfkit.PerfkitError, match="runs never change"):
        perfkit.import_runs(write("b.csv", f"{HEADER}cpu,net,1,9,9,9,9"), name="../x")


def test_a_damaged_or_newer_run_is_named_and_hides_no_other(nights, store):
    (store / "n22" / "samples.parquet").write_text("cut")
    assert "n22" in cli("compare", "n22", "latest").stderr
    info = store / "other" / "run.json"
    info.write_text(json.dumps(json.loads(info.read_text()) | {"format": 99}))
    notes = dict(perfkit.runs()[["name", "note"]].to_numpy())
    assert "damaged" in notes["n22"] and "Upgrade perfkit" in notes["other"]
    assert perfkit.compare("latest").baseline.name == "n20"


def test_the_tracked_runs_of_format_1_open_whole():
    sizes = {"example-2023-08-22": 20, "example-inductor": 20, "example-backends": 15, "example-optimizers": 8}
    assert {name: len(perfkit.load(name, store=ROOT / "data").samples) for name in sizes} == sizes


def test_installing_keeps_any_torch():
    needs = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert [need for need in needs if need.startswith("torch")] == ["torch"]


def test_only_the_worker_imports_torch():
    code = "import sys, perfkit; [getattr(perfkit, name) for name in perfkit.__all__]; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_run_file_may_lack_keys_and_have_unknown_ones(tmp_path):
    shutil.copytree(ROOT / "tests" / "formats" / "1" / "store", tmp_path / "store")
    path = tmp_path / "store" / "paired" / "run.json"
    stored = json.loads(path.read_text())
    before = perfkit.compare("paired", store=tmp_path / "store")
    for name in ("fingerprint", "source", "notices", "name"):
        del stored[name]
    del stored["details"]["cores"]
    for part in (stored, stored["baseline"], stored["details"], stored["details"]["recipes"][0]):
        part["from_a_later_release"] = {"any": "thing"}
    path.write_text(json.dumps(stored))
    after = perfkit.compare("paired", store=tmp_path / "store")
    assert after.rows.equals(before.rows) and not after.warnings
    assert after.target.details.stored["from_a_later_release"] == {"any": "thing"}
    assert after.target.details.measurement.recipes == before.target.details.measurement.recipes
    assert Store(tmp_path / "store").twin(before.target).name == "paired"


def test_a_wrong_type_in_a_run_file_is_named(nights, store):
    path = store / "n22" / "run.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"software": ["torch"]}))
    assert re.search(r"n22 is damaged.*software", cli("compare", "n22", "latest").stderr)


@pytest.mark.parametrize(
    "details",
    [
        {"workflow": 123, "cc": ["a"]},
        {"search": "grid", "shard": 3},
        {"executable": "python", "cores": 8, "nights": "3"},
    ],
)
def test_details_and_facts_of_a_programs_own_are_stored_and_opened_whole(store, details):
    run = replace(night("own", m=(1, 1)), details=Details(details), machine={"cores": 8})
    Store().save(run)
    opened = perfkit.load("own")
    assert (opened.details.stored, opened.machine) == (details, {"cores": 8})
    assert not perfkit.compare(run, "own").regressed
