"""The notebooks as a user works with them: in a kernel that starts in notebooks/, edited and saved."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from urllib.parse import unquote

import nbformat
import pandas as pd
import pytest
from conftest import PATIENCE, ROOT, cli, night
from jupyter_client.manager import start_new_kernel
from lxml import html
from test_style import with_incomparable_cases

import perfkit
from perfkit.reporting import notebooks, parameters
from perfkit.shipped import NOTEBOOKS
from perfkit.store import Store

RATIOS = ["speedup_ratio", "eager_ratio", "inductor_ratio", "compile_ratio"]


class Kernel:
    """Runs cells as JupyterLab does."""

    def __init__(self, client, path):
        self.client, self.path = client, path

    def run(self, source):
        """What the cell shows: HTML, text and tracebacks."""
        shown = []

        def collect(message):
            content = message["content"]
            data = content.get("data", {})
            if message["msg_type"] in ("display_data", "execute_result"):
                shown.append(data.get("text/html") or data["text/plain"])
            elif message["msg_type"] == "error":
                shown.append("ERROR " + "\n".join(content["traceback"]))
            elif message["msg_type"] == "stream":
                shown.append(f"{content['name']}: {content['text']}")

        self.client.execute_interactive(source, output_hook=collect, timeout=PATIENCE, stop_on_error=False)
        return "\n".join(shown)

    def cells(self):
        return [cell.source for cell in nbformat.read(self.path, 4).cells if cell.cell_type == "code"]

    def run_all(self, but=()):
        shown = [self.run(source) for source in self.cells() if not any(word in source for word in but)]
        assert not [text for text in shown if re.search("^(ERROR|stderr)", text, re.MULTILINE)]
        return shown


@contextlib.contextmanager
def opened(path):
    env = {name: value for name, value in os.environ.items() if name != "PERFKIT_STORE"}
    manager, client = start_new_kernel(cwd=path.parent, env=env | {"JPY_SESSION_NAME": str(path)})
    try:
        yield Kernel(client, path)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


@pytest.fixture
def space(tmp_path, monkeypatch):
    perfkit.init(tmp_path)
    monkeypatch.delenv("PERFKIT_STORE")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def edit(path, *added, **values):
    """Set parameters, add cells before the last prose, and save."""
    notebook = nbformat.read(path, 4)
    cell = next(cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", []))
    cell.source += "".join(f"\n{name} = {value}" for name, value in values.items())
    notebook.cells[-2:-2] = map(nbformat.v4.new_code_cell, added)
    nbformat.write(notebook, path)


def text_of(page):
    return html.fromstring(page.read_text()).find(".//main").text_content()


def links_in(shown):
    return [unquote(link) for link in html.fromstring(shown).xpath("//a/@href")]


def test_the_committed_notebooks_are_those_that_reports_run():
    if not (ROOT / ".git").exists():
        pytest.skip("this is no git checkout")
    names = sorted(path.name for path in NOTEBOOKS.glob("*.ipynb"))
    assert len(names) == 7
    for name in names:
        staged = subprocess.run(["git", "show", f":notebooks/{name}"], cwd=ROOT, capture_output=True, text=True)
        assert staged.stdout == (NOTEBOOKS / name).read_text(), f"run `make notebooks`, and `git add` {name}"


def test_the_notebook_computes_the_published_ratios_and_forgets_them_when_refused(space):
    with opened(space / "notebooks" / "regression.ipynb") as kernel:
        shown = kernel.run_all(but=["share"])
        kernel.run("ratios.to_pickle('ratios.pickle')")
        ratios = pd.read_pickle(space / "notebooks" / "ratios.pickle")
        pd.testing.assert_frame_equal(ratios.sort_index(), perfkit.compare("example-inductor").ratios())
        table = html.fromstring(next(text for text in shown if "Speedup ratio" in text))
        assert len(table.xpath("//th")) == 15
        assert [" ".join(cell.text.strip() for cell in row[1:5]) for row in table.xpath("//tbody/tr")] == [
            "0.51 1.01 0.51 1.15",
            "0.54 1.01 0.55 0.94",
            "0.71 1.01 0.72 1.12",
            "0.82 0.98 0.80 1.52",
            "0.92 0.97 0.89 1.42",
        ]
        assert ">none<" in kernel.run("perfkit.style(result.failures())")
        assert ">none<" in kernel.run("plots.samples(result.samples())")
        assert 'class="perfkit' in kernel.run("import pandas; pandas.DataFrame({'a': ['<b>']})")
        assert "example-inductor" in kernel.run("perfkit.runs()")
        assert "example-inductor" in kernel.run(f"!{sys.executable} -m perfkit runs")

        cells = kernel.cells()
        pd.to_pickle(with_incomparable_cases(), space / "notebooks" / "runs.pickle")
        kernel.run("result = perfkit.compare(*pandas.read_pickle('runs.pickle')); rows = result.rows")
        kernel.run(next(source for source in cells if "result.wide()" in source))
        kernel.run("ratios.to_pickle('ratios.pickle')")
        ratios = pd.read_pickle(space / "notebooks" / "ratios.pickle")
        pd.testing.assert_frame_equal(ratios.sort_index(), perfkit.compare(*with_incomparable_cases()).ratios())
        assert list(ratios.dropna(subset=RATIOS, how="all")["model"]) == ["slower"]

        start = next(place for place, source in enumerate(cells) if "load_comparison" in source)
        kernel.run("# Parameters\nthreshold = 7\nmine = 1")
        assert kernel.run(cells[start]).startswith("ERROR perfkit: --threshold cannot be '7'.")
        for source in cells[start + 1 :]:
            assert kernel.run(source).startswith("ERROR perfkit: There is nothing to show"), source
        kernel.run("threshold = '50%'")
        assert "2 cases regressed" in kernel.run(cells[start])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["backends", "optimizers", "overview", "runs", "history", "investigate"])
def test_each_notebook_runs_shares_and_withdraws_its_results(space, name):
    with opened(space / "notebooks" / f"{name}.ipynb") as kernel:
        shown = kernel.run_all()
        page, issue = (space / "notebooks" / link for link in links_in(shown[-1]))
        headline = (
            html.fromstring(next(text for text in shown if 'class="verdict' in text)).find_class("verdict")[0].text
        )
        assert headline in text_of(page) and headline in issue.read_text().replace("\\", "")
        assert page.resolve().parent.parent == space / "reports" and "none" not in text_of(page).split()
        if name == "investigate":
            traces = [
                link for text in shown if "trace.json" in text for link in links_in(text) if link.endswith(".json")
            ]
            assert [bool(json.loads((space / "notebooks" / link).read_text())) for link in traces] == [True, True]
            assert "ERROR" not in kernel.run("perfkit.explain")
        cells = kernel.cells()
        start = next(place for place, source in enumerate(cells) if "notebook.load_" in source)
        kernel.run("target = runs = 'no such run'")
        for source in cells[start:]:
            assert kernel.run(source).startswith("ERROR perfkit: "), source


@pytest.mark.slow
def test_playing_in_a_checkout_changes_no_report(tmp_path):
    for name in ("perfkit", "notebooks", "data"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__", ".*"))
    edit(tmp_path / "notebooks" / "regression.ipynb", "1 / 0", "perfkit.report(result)", threshold="'50%'")
    env = {name: value for name, value in os.environ.items() if name != "PERFKIT_STORE"} | {"PYTHONPATH": str(tmp_path)}
    command = [sys.executable, "-m", "perfkit", "report", "example-inductor"]
    done = subprocess.run(
        command, cwd=tmp_path / "notebooks", env=env, capture_output=True, text=True, timeout=PATIENCE
    )
    assert done.returncode == 0, done.stderr
    for file in ("report.html", "issue.md"):
        assert "5 cases regressed" in (tmp_path / "reports" / "example-inductor" / file).read_text()


@pytest.mark.slow
def test_an_edited_notebook_reports_once_with_its_own_parameter_and_its_files_agree(space):
    path = space / "notebooks" / "regression.ipynb"
    again = "perfkit.report(result, notebook='notebooks/regression.ipynb', out='never')"
    edit(
        path,
        again,
        "print(repr((label, top, version)))",
        threshold="'50%'",
        label="''",
        top=1,
        version=None,
        target="exit()",
    )
    own = ["-p", "label", "7", "-p", "top", "3", "-p", "version", "2.10"]
    done = cli("report", "example-inductor", "--notebook", path, *own, "--out", "out")
    assert done.returncode == 0, done.stderr
    assert "('7', 3, '2.10')" in text_of(space / "out" / "report.html") and not (space / "never").exists()
    assert all("5 cases regressed" in (space / "out" / file).read_text() for file in ("report.html", "issue.md"))

    path.write_text(path.read_text().replace("threshold=threshold", "threshold=0.5"))
    report = perfkit.report("example-inductor", notebook=path, out="out")
    assert all("2 cases regressed" in (space / "out" / file).read_text() for file in ("report.html", "issue.md"))
    assert report.comparison.thresholds.latency == 0.5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-p", "treshold", "5%"], "Did you mean threshold"),
        (["-p", "threshold", "5%"], "Give it with --threshold"),
        (["-p", "threshold"], "takes a name and a value"),
    ],
)
def test_a_parameter_that_cannot_be_used_is_refused(space, arguments, message):
    done = cli("report", "example-inductor", *arguments)
    assert done.returncode == 2 and message in done.stderr and not (space / "reports").exists()


def test_only_papermills_own_cell_is_checked():
    parameters.refuse_unknown(["", "# Parameters\nmine = 1", "%time 1", "# Parameters\n!ls"])
    with pytest.raises(perfkit.PerfkitError, match="Did you mean target"):
        parameters.refuse_unknown(["target = None", "# Parameters\ntraget = 1"])


@pytest.mark.slow
def test_one_run_several_runs_and_a_quiet_night_have_reports(space):
    Store().save(night("mon", a=(2, 1), b="crash"))
    done = cli("report", "mon", "--gate")
    page = text_of(space / "reports" / "mon" / "report.html")
    assert done.returncode == 3 and "2.00x as fast as eager" in page and "crash" in page and "Peak memory" not in page
    for name in ("tue", "wed"):
        Store().save(night(name, a=(2, 1), b="crash"))
    quiet = text_of(perfkit.report("mon", "tue").path)
    assert "Inductor ratio (old/new)" in quiet and "Regressions" not in quiet
    assert "Against mon, tue: not worse; wed: not worse." in text_of(perfkit.report("mon", "tue", "wed").path)


@pytest.mark.slow
def test_the_tutorial(space):
    """Its shell blocks run in the workspace, and its Python blocks in regression.ipynb's kernel."""
    blocks = re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs" / "tutorial.md").read_text(), re.DOTALL)
    env = os.environ | {"PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"}  # noqa: PTH120
    script = "".join(text for language, text in blocks if language == "sh").replace("jupyter lab", "true")
    subprocess.run(["bash", "-ec", script], env=env, check=True, timeout=PATIENCE)
    settings, *cells, share = [text for language, text in blocks if language == "python"]
    path = space / "perf" / "notebooks" / "regression.ipynb"
    edit(path, *cells, **dict(re.findall(r"^(\w+) = (.*)", settings, re.MULTILINE)))
    with opened(path) as kernel:
        assert kernel.cells()[-1] == share.strip()
        shown = kernel.run_all()
    page, issue = (path.parent / link for link in links_in(shown[-1]))
    assert "Speedup lost since Monday" in text_of(page) and "resnet50" not in text_of(page)
    assert "Text(" not in text_of(page) and "None" not in text_of(page)
    assert "1 case regressed" in issue.read_text()


@pytest.mark.slow
def test_a_notebook_that_shows_something_else_writes_no_report(space):
    for name, seconds in (("mon", 1), ("tue", 1.05), ("wed", 2)):
        Store().save(night(name, a=(2, seconds)))
    path = space / "notebooks" / "regression.ipynb"
    clean = path.read_text()

    path.write_text(clean.replace("result = notebook.load_", "target = 'tue'; result = notebook.load_"))
    for notebook, shown in ((path, "mon, tue"), ("overview", "wed")):
        done = cli("report", "mon", "wed", "--notebook", notebook, "--fail-on-regression")
        assert done.returncode == 2 and f"shows {shown}. No report" in done.stderr

    path.write_text(clean)
    edit(path, "result = perfkit.compare(result, threshold='3%')")
    done = cli("report", "mon", "tue", "--notebook", path)
    assert done.returncode == 2 and "changes `result` below its verdict" in done.stderr
    assert not (space / "reports").exists()


@pytest.mark.slow
def test_a_notebook_may_judge_the_same_runs_in_its_own_way(space):
    for day in range(1, 5):
        Store().save(replace(night(f"n{day}", a=(2, 1 if day < 4 else 1.3)), date=f"2026-01-0{day}"))
    path = space / "notebooks" / "regression.ipynb"
    path.write_text(path.read_text().replace("threshold=threshold", "threshold=0.5"))
    for runs in (("rolling", "n4"), (night("x", a=(2, 1)), night("y", a=(2, 1.3)))):
        assert perfkit.report(*runs, notebook=path).comparison.thresholds.latency == 0.5

    shutil.copy(space / "notebooks" / "overview.ipynb", space / "mine.ipynb")
    assert perfkit.report("n4", notebook="mine.ipynb").path.parent.name == "n4-overview"


def test_a_page_shows_each_output_in_the_best_form_that_it_can():
    outputs = [
        {"text/latex": "$x^2$", "text/plain": "x squared"},
        {"application/javascript": "draw()", "text/plain": "a drawing"},
        {"image/jpeg": "/9j/4AAQ", "text/plain": "a photo"},
    ]
    cell = nbformat.v4.new_code_cell(outputs=[nbformat.v4.new_output("display_data", data) for data in outputs])
    page = notebooks.to_html(nbformat.v4.new_notebook(cells=[cell]), "title")
    assert "x squared" in page and "a drawing" in page and "data:image/jpeg;base64,/9j/4AAQ" in page
    assert "draw()" not in page and "a photo" not in page


def test_a_notebooks_imports_leave_out_what_only_writing_a_report_needs():
    code = "import sys; from perfkit import notebook, plots; print({'papermill', 'nbformat'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
