"""One root for a workspace, from any folder in it, and messages that suit the caller."""

import pytest
from conftest import HEADER, cli, night

import perfkit
from perfkit.calling import in_python, public
from perfkit.reporting.publishing import report_folder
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


def test_a_store_in_the_current_folder_keeps_working_and_says_what_it_hides(space):
    Store(space / "notebooks" / "data").save(night("earlier", a=(1, 1)))
    runs = perfkit.runs()
    assert runs["name"][0] == "earlier" and f"instead of {space / 'data'}" in runs["note"][1]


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


@pytest.mark.parametrize(
    ("shell", "python"),
    [
        ("Go on with --resume, or choose another --name.", "Go on with resume=True, or choose another `name`."),
        ("Go on with `perfkit ab --resume --name x`.", "Go on with perfkit.ab(resume=True, name='x')."),
        (
            "Use --device cpu or --compiles 0; `perfkit import`.",
            "Use device='cpu' or compiles=0; perfkit.import_runs().",
        ),
        ("git said: unknown --porcelain in a--name", "git said: unknown --porcelain in a--name"),
    ],
)
def test_flags_become_keywords(shell, python):
    assert in_python(shell) == python


def test_each_caller_gets_a_message_in_its_own_words(store):
    with pytest.raises(perfkit.PerfkitError, match="^`compile_threshold` cannot be"):
        perfkit.compare("a", compile_threshold=7)
    assert "--compile-threshold cannot be" in cli("compare", "a", "--compile-threshold", "7").stderr


def test_an_interrupt_is_one_line_in_a_notebook():
    def measure():
        raise KeyboardInterrupt("Go on with --resume.")

    with pytest.raises(KeyboardInterrupt) as interrupt:
        public(measure)()
    assert interrupt.value._render_traceback_() == ["perfkit: interrupted. Go on with resume=True."]
