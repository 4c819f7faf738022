"""One root for a workspace, from any folder in it."""

import shutil

import pytest
from conftest import HEADER, cli, night

import perfkit
from perfkit.locations import report_folder
from perfkit.store import Store


@pytest.fixture
def space(tmp_path, monkeypatch):
    perfkit.init(tmp_path)
    monkeypatch.delenv("PERFKIT_STORE")
    monkeypatch.chdir(tmp_path / "notebooks")
    return tmp_path


@pytest.mark.parametrize("folder", ["", "notebooks", "notebooks/mine/deeper", "data"])
def test_every_folder_has_the_same_store_and_reports(space, monkeypatch, folder):
    (space / folder).mkdir(exist_ok=True, parents=True)
    monkeypatch.chdir(space / folder)
    Store().save(night("mine", a=(1, 1)))
    assert (space / "data" / "mine").is_dir() and {"mine", "example-inductor"} <= set(perfkit.runs()["name"])
    assert "example-inductor" in cli("runs").stdout and Store("data").path == space / "data"
    assert report_folder(None, "mine").resolve() == space / "reports" / "mine"


def test_runs_in_the_notebooks_folder_are_refused_until_they_are_moved(space):
    stray = space / "notebooks" / "data"
    Store(stray).save(night("earlier", a=(1, 1)))
    perfkit.mark_bad("earlier", why="a loud fan", store=stray)
    done = cli("runs")
    assert done.returncode == 2 and str(stray) in done.stderr and str(space / "data") in done.stderr
    assert list(perfkit.runs(store=stray)["name"]) == ["earlier"]

    shutil.copytree(stray, space / "data", dirs_exist_ok=True)
    shutil.rmtree(stray)
    notes = perfkit.runs().set_index("name")["note"]
    assert "a loud fan" in notes["earlier"] and "example-inductor" in notes


def test_any_other_folder_with_runs_is_a_workspace_of_its_own(space, monkeypatch):
    Store(space / "trial" / "data").save(night("mine", a=(1, 1)))
    monkeypatch.chdir(space / "trial")
    assert list(perfkit.runs()["name"]) == ["mine"]


def test_outside_a_workspace_the_store_is_here_and_is_named_in_full(tmp_path, monkeypatch):
    monkeypatch.delenv("PERFKIT_STORE")
    (tmp_path / "data" / "mnist").mkdir(parents=True)  # somebody else's
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    assert f"{tmp_path / 'project' / 'data'} has no runs" in cli("runs").stderr


def test_a_path_is_taken_as_the_file_browser_shows_it(space, write):
    write("results/old.csv", HEADER + "cpu,a,1,2,10,5,1\n")
    write("results/new.csv", HEADER + "cpu,a,1,1,20,5,1\n")
    write("bench.py", "def model(): ...\n")
    assert perfkit.compare("results/old.csv", "../results/n*.csv").answer == "worse"
    assert perfkit.load("data/example-inductor").name == "example-inductor"
    assert set(perfkit.cases("bench.py:model")["model"]) == {"model"}
    write("notebooks/results/new.csv", HEADER + "cpu,a,1,2,10,5,1\n")
    assert perfkit.compare("results/old.csv", "results/new.csv").answer == "not_worse"  # the current folder's is first
    for call in (perfkit.load, perfkit.import_runs):
        with pytest.raises(perfkit.PerfkitError, match=f"looked in {space / 'notebooks'} and in {space}"):
            call("results/lost.csv")
