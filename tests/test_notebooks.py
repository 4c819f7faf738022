"""The notebooks as a user works with them: in a kernel that starts in notebooks/, edited and saved."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace

import nbformat
import pandas as pd
import pytest
from conftest import PATIENCE, ROOT, cli, night
from jupyter_client.manager import start_new_kernel
from lxml import html
from test_issue import cells, rendered
from test_style import with_incomparable_cases
from test_write import HOSTILE

import perfkit
from perfkit.reporting import notebooks
from perfkit.reporting.exporter import exported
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

    def run_all(self):
        shown = [self.run(source) for source in self.cells()]
        assert not [text for text in shown if re.search("^(ERROR|stderr)", text, re.MULTILINE)]
        return shown


@contextlib.contextmanager
def opened(path):
    env = {name: value for name, value in os.environ.items() if name != "PERFKIT_STORE"}
    manager, client = start_new_kernel(cwd=path.parent, env=env)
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
    notebook.cells[-1:-1] = map(nbformat.v4.new_code_cell, added)
    nbformat.write(notebook, path)


def text_of(page):
    return html.fromstring(page.read_text()).find(".//main").text_content()


def run_and_save(path):
    """As Run All and then Save."""
    command = [sys.executable, "-m", "jupyter", "nbconvert", "--execute", "--to", "notebook", "--inplace", path]
    subprocess.run(command, check=True, timeout=PATIENCE)


def export(path):
    """The page, and the folder of the other files."""
    subprocess.run(
        [sys.executable, "-m", "jupyter", "nbconvert", "--to", "perfkit", path], check=True, timeout=PATIENCE
    )
    return path.with_suffix(".html"), path.with_name(f"{path.stem}_files")


def append_to(path, marker, code):
    """Add lines to the cell that has `marker`."""
    notebook = nbformat.read(path, 4)
    next(cell for cell in notebook.cells if cell.cell_type == "code" and marker in cell.source).source += f"\n{code}"
    nbformat.write(notebook, path)


def test_the_committed_notebooks_have_no_outputs():
    paths = sorted((ROOT / "notebooks").glob("*.ipynb"))
    assert paths and not [path for path in paths if any(cell.get("outputs") for cell in nbformat.read(path, 4).cells)]


def test_the_notebook_computes_the_published_ratios_and_leaves_the_kernel_as_it_is(space):
    with opened(space / "notebooks" / "regression.ipynb") as kernel:
        shown = kernel.run_all()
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
        bare = "pandas.DataFrame({'change': [-26.7]})"
        assert kernel.run(f"import pandas; {bare}") == pd.DataFrame({"change": [-26.7]})._repr_html_()
        assert "example-inductor" in kernel.run("perfkit.runs()")
        assert "example-inductor" in kernel.run(f"!{sys.executable} -m perfkit runs")

        sources = kernel.cells()
        pd.to_pickle(with_incomparable_cases(), space / "notebooks" / "runs.pickle")
        kernel.run("comparison = perfkit.compare(*pandas.read_pickle('runs.pickle'))")
        kernel.run(next(source for source in sources if "comparison.wide()" in source))
        kernel.run("ratios.to_pickle('ratios.pickle')")
        ratios = pd.read_pickle(space / "notebooks" / "ratios.pickle")
        pd.testing.assert_frame_equal(ratios.sort_index(), perfkit.compare(*with_incomparable_cases()).ratios())
        assert list(ratios.dropna(subset=RATIOS, how="all")["model"]) == ["slower"]

        compare = next(source for source in sources if "perfkit.compare(" in source)
        kernel.run("# Parameters\ntarget = 'no such run'\nrows = history = 'mine'")
        assert kernel.run(compare).startswith("ERROR perfkit: 'no such run' is not a run")
        assert kernel.run("rows, history, len(ratios)") == "('mine', 'mine', 3)"


def test_an_export_runs_nothing_and_its_three_files_follow_an_edit(space):
    path = (space / "notebooks" / "regression.ipynb").rename(space / "notebooks" / "my own.ipynb")
    edits = "ratios = ratios[ratios.model != 'llama']\nratios['change'] = -26.7\nratios['latency'] = 110.0"
    append_to(path, "comparison.wide()", edits)
    edit(path, "with open('ran', 'a') as mark:\n    mark.write('x')")
    run_and_save(path)
    page, files = export(path)
    issue, rows = (files / "issue.md").read_text(), pd.read_csv(files / "comparison.csv")
    assert (path.parent / "ran").read_text() == "x"
    for text in (text_of(page), issue):
        assert "4 cases regressed (worst: doctr_det_predictor" in text and "unconfirmed" in text
        assert text.count("llama") == 2 and "This leaves out results of 1 case: llama" in text
        assert "-26.7" in text and "2666" not in text and "110 s" not in text
    assert "| change | latency |" in issue and "| -26.7 | 110 |" in issue
    assert set(rows.model) == {"doctr_det_predictor", "pytorch_unet"}
    assert list(rows.columns) == list(perfkit.compare("example-inductor").rows.columns)
    assert html.fromstring(page.read_text()).xpath("//a[@download]/@href") == ["my%20own_files/comparison.csv"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["overview", "runs", "history", "investigate", "ops", "shrink"])
def test_each_notebook_runs_and_exports(space, name):
    path = space / "notebooks" / f"{name}.ipynb"
    run_and_save(path)
    outputs = [output for cell in nbformat.read(path, 4).cells for output in cell.get("outputs", [])]
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []
    page, files = export(path)
    headline = html.fromstring(page.read_text()).find_class("verdict")[0].text
    assert (files / "issue.md").read_text().replace("\\", "").startswith(f"## {headline}")
    assert "perfkit-none" not in html.tostring(html.fromstring(page.read_text()).find(".//main"), encoding=str)
    assert len(pd.read_csv(next(files.glob("*.csv")))) > 0
    if name == "investigate":
        assert json.loads((files / "target.trace.json").read_text())["traceEvents"]


@pytest.mark.slow
def test_a_report_runs_the_workspaces_copy_and_no_edit_clears_its_gate(space):
    append_to(space / "notebooks" / "regression.ipynb", "comparison.wide()", "ratios = ratios[ratios.model == 'calm']")
    edit(space / "notebooks" / "regression.ipynb", "perfkit.report('mon', 'tue', out='never')")
    for name, seconds in (("mon", 1), ("tue", 2)):
        Store().save(night(name, calm=(2, 1), slower=(2, seconds)))
    done = cli("report", "mon", "tue", "--gate")
    assert done.returncode == 1 and "made from notebooks/regression.ipynb" in done.stderr
    assert "The notebook comes to another headline: No regression" in done.stderr
    assert "This leaves out results of 1 case: slower" in text_of(space / "reports" / "tue" / "report.html")
    assert not list(space.rglob("never"))


def test_init_brings_todays_notebooks_and_keeps_an_earlier_releases(space):
    path, mine = space / "notebooks" / "regression.ipynb", space / "notebooks" / "overview.ipynb"
    clean = path.read_text()
    edit(path, "result = notebook.load_comparison(baseline, target)  # and my own work")
    edit(mine, "my_own_work = 1")
    old = path.read_text()
    assert notebooks.find("regression").read_text() == clean
    with pytest.raises(perfkit.PerfkitError, match="Run `perfkit init`"):
        perfkit.report("example-inductor", notebook=path)
    perfkit.init(space)
    assert (path.read_text(), path.with_stem("regression-old").read_text()) == (clean, old)
    assert "my_own_work" in mine.read_text()


@pytest.mark.parametrize("name", ["regression", "backends", "optimizers", "overview", "runs", "history", "investigate"])
def test_each_released_name_means_a_notebook(space, name):
    assert notebooks.find(name).resolve().parent == space / "notebooks"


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
        target="'no such run'",
    )
    own = ["-p", "label", "7", "-p", "top", "3", "-p", "version", "2.10"]
    done = cli("report", "example-inductor", "--notebook", path, *own, "--out", "out")
    assert done.returncode == 0, done.stderr
    assert "('7', 3, '2.10')" in text_of(space / "out" / "report.html") and not (space / "never").exists()
    assert all("5 cases regressed" in (space / "out" / file).read_text() for file in ("report.html", "issue.md"))

    path.write_text(path.read_text().replace("threshold=threshold", "threshold=0.5"))
    report = perfkit.report("example-inductor", notebook=path, out="out")
    assert all("2 cases regressed" in (space / "out" / file).read_text() for file in ("report.html", "issue.md"))
    assert "2 cases regressed" in report.headline and "5 cases regressed" in report.comparison.headline()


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
    script, sharing = (text.replace("jupyter lab", "true") for language, text in blocks if language == "sh")
    subprocess.run(["bash", "-ec", script], env=env, check=True, timeout=PATIENCE)
    settings, to_ratios, *added = [text for language, text in blocks if language == "python"]
    path = space / "perf" / "notebooks" / "regression.ipynb"
    edit(path, *added, **dict(re.findall(r"^(\w+) = (.*)", settings, re.MULTILINE)))
    append_to(path, "comparison.wide()", to_ratios)
    run_and_save(path)
    subprocess.run(["bash", "-ec", sharing], cwd=space / "perf", env=env, check=True, timeout=PATIENCE)
    page, issue = text_of(path.with_suffix(".html")), (path.parent / "regression_files" / "issue.md").read_text()
    assert "Speedup lost since Monday" in page and "Text(" not in page and "None" not in page
    assert "1 case regressed" in issue and "| extra ms |" in issue and "| resnet50" not in issue


@pytest.mark.slow
def test_a_notebook_that_cannot_show_the_runs_writes_no_report(space):
    for name, seconds in (("mon", 1), ("tue", 2)):
        Store().save(night(name, a=(2, seconds)))
    done = cli("report", "mon", "tue", "--notebook", "overview", "--fail-on-regression")
    assert done.returncode == 2 and "has no parameter `baseline`" in done.stderr and not (space / "reports").exists()


@pytest.mark.slow
def test_the_notebook_comes_to_the_same_headline_however_the_runs_are_given(space, write):
    for day in range(1, 5):
        Store().save(replace(night(f"n{day}", a=(2, 1 if day < 4 else 1.3)), date=f"2026-01-0{day}"))
    table = write("table.csv", "model,old tps,new tps\na,100,50\n")
    columns = {"tps": "higher"}
    across = {"baseline_backend": "eager", "target_backend": "inductor"}
    ways = [(["rolling", "n4"], {}), ([night("x", a=(2, 1)), night("y", a=(2, 1.3))], {}), (["n4"], across)]
    for runs, options in [*ways, ([table], {"columns": columns})]:
        report = perfkit.report(*runs, **options)
        assert report.headline == report.comparison.headline() and report.headline in text_of(report.path)

    shutil.copy(space / "notebooks" / "overview.ipynb", space / "mine.ipynb")
    assert perfkit.report("n4", notebook="mine.ipynb").path.parent.name == "n4-overview"


def exported_cells(*cells):
    page, files = exported(nbformat.v4.new_notebook(cells=list(cells)))
    return page, files["issue.md"].decode()


def cell_with(*outputs, tags=()):
    shown = [nbformat.v4.new_output("display_data", data) for data in outputs]
    return nbformat.v4.new_code_cell(outputs=shown, metadata={"tags": list(tags)})


def test_a_users_own_table_and_prose_reach_the_issue_if_they_are_tagged():
    frame = pd.DataFrame({"mine": [HOSTILE], "n": [1.5]})
    styled = perfkit.style(frame).format({"n": "{:.3f}"}).hide(["mine"], axis="columns")
    _, issue = exported_cells(
        nbformat.v4.new_markdown_cell("## My section\n\nMy *words*.", metadata={"tags": ["issue"]}),
        cell_with({"text/html": frame._repr_html_()}, {"text/html": styled._repr_html_()}, tags=["issue"]),
        cell_with({"text/plain": "untagged"}),
        cell_with({"text/plain": "in a fold"}, tags=["issue-folded"]),
    )
    page = rendered(issue)
    assert page.xpath("h3/text() | p/em/text()") == ["My section", "words"] and not page.xpath("//script | //a | //img")
    assert [cells(table)[1:] for table in page.iter("table")][1] == [["1.500"]]
    assert "untagged" not in issue and "in a fold" in page.find("details").text_content()


def test_an_export_says_so_if_the_notebook_was_not_run_or_failed():
    failed = nbformat.v4.new_output("error", ename="KeyError", evalue="'mine'", traceback=[])
    verdict = nbformat.v4.new_output("display_data", {"text/plain": ""}, metadata={"perfkit": {"answer": "worse"}})
    judged = nbformat.v4.new_code_cell("verdict", outputs=[verdict], execution_count=5)
    for outputs, ran, says in (
        ([], None, "were not run"),
        ([failed], 6, "KeyError"),
        ([], 4, "run before its verdict"),
    ):
        later = nbformat.v4.new_code_cell("1", outputs=outputs, execution_count=ran)
        assert all(says in text for text in exported_cells(judged, later))
    assert "not whole" not in exported_cells(judged, nbformat.v4.new_code_cell("1", execution_count=6))[0]


def test_narrowing_by_a_frame_says_what_it_drops_and_refuses_a_renamed_model(store):
    result = perfkit.compare(night("old", hf_a=(2, 1), b=(2, 1)), night("new", hf_a=(2, 2), b=(2, 1)))
    ratios = result.ratios()
    assert "1 case: hf_a got worse" in result.where(ratios[ratios.model == "b"]).warnings[0].text
    with pytest.raises(perfkit.PerfkitError, match="has no case of a"):
        result.where(ratios.assign(model=ratios.model.str.removeprefix("hf_")))


def test_a_page_shows_each_output_in_the_best_form_that_it_can():
    outputs = [
        {"text/latex": "$x^2$", "text/plain": "x squared"},
        {"application/javascript": "draw()", "text/plain": "a drawing"},
        {"image/jpeg": "/9j/4AAQ", "text/plain": "a photo"},
    ]
    page, _ = exported_cells(cell_with(*outputs))
    assert "x squared" in page and "a drawing" in page and "data:image/jpeg;base64,/9j/4AAQ" in page
    assert "draw()" not in page and "a photo" not in page


def test_a_notebooks_imports_leave_out_what_only_writing_a_report_needs():
    code = "import sys; from perfkit import notebook, plots; print({'papermill', 'nbformat'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
