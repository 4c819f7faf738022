"""Notebooks in a real kernel, and their pages in a real browser."""

import os
import subprocess
import sys

import nbformat
import pytest
from conftest import PATIENCE, ROOT, cli, night
from test_write import HOSTILE

import perfkit


def papermill(tmp_path, name, *arguments, cwd=ROOT):
    env = {key: value for key, value in os.environ.items() if key != "PERFKIT_STORE"}
    command = [
        sys.executable,
        "-m",
        "papermill",
        ROOT / "notebooks" / f"{name}.ipynb",
        tmp_path / "out.ipynb",
        *arguments,
    ]
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=PATIENCE)
    return done, (tmp_path / "out.ipynb").read_text()


@pytest.mark.parametrize(
    ("name", "arguments", "shown"),
    [
        ("regression", ["-p", "baseline", "2023_08_22"], "Against example-2023-08-22, 5 cases regressed"),
        pytest.param("history", ["-p", "since", "2026_02_01"], "regressions since 2026-02-01", marks=pytest.mark.slow),
    ],
)
def test_plain_papermill_runs_on_the_tracked_examples(tmp_path, name, arguments, shown):
    perfkit.init(tmp_path / "space")
    done, notebook = papermill(tmp_path, name, *arguments, cwd=tmp_path / "space" / "notebooks")
    assert done.returncode == 0, done.stderr
    assert shown in notebook


def test_a_mistyped_parameter_is_an_error(tmp_path):
    done, _ = papermill(tmp_path, "regression", "-p", "basline", "2023_08_22")
    assert done.returncode and "Did you mean baseline?" in done.stderr


def test_a_notebook_that_fails_leaves_the_old_report_alone(store, write):
    notebook = nbformat.read(ROOT / "notebooks" / "regression.ipynb", 4)
    notebook.cells.insert(2, nbformat.v4.new_code_cell("open('/no/such/file')"))
    old = write("out/report.html", "the old report")
    done = cli(
        "report",
        ROOT / "data" / "example-inductor",
        "--notebook",
        write("own.ipynb", nbformat.writes(notebook)),
        "--out",
        "out",
    )
    assert done.returncode == 2 and "FileNotFoundError" in done.stderr
    assert (list(old.parent.iterdir()), old.read_text()) == ([old], "the old report")


def test_the_writers_of_compare_import_nothing_of_a_reports():
    heavy = "{'papermill', 'nbformat', 'matplotlib', 'jinja2', 'perfkit.reporting.publishing'}"
    code = f"import sys; from perfkit.reporting import writers; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def look_at(browser, path, scheme):
    """Open a page at laptop width, check what every report must satisfy, and return its text and background."""
    page, events = browser.new_page(viewport={"width": 1200, "height": 800}, color_scheme=scheme), []
    for event in ("request", "console", "pageerror", "dialog"):
        page.on(event, lambda item: events.append(getattr(item, "url", item)))
    page.goto(path.absolute().as_uri())
    page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")
    assert events == [path.absolute().as_uri()]
    assert page.evaluate(
        "[...document.querySelectorAll('html, .scroll')].every(box => box.scrollWidth <= box.clientWidth)"
    )
    assert page.locator("script").count() == 1  # its own
    text = page.inner_text("body")
    assert "notebook.verdict" not in text and "papermill" not in text
    return text, page.evaluate("getComputedStyle(document.body).backgroundColor")


@pytest.mark.slow
def test_a_typical_report_is_small_whole_and_safe(store, browser):
    names = [HOSTILE, *(f"some_model_{n}" for n in range(250))]
    old = night("old", **dict.fromkeys(names, (1, 1)))
    new = night("{new}/$x", **{name: "crash" if n == 7 else (1, 2 - n / 250) for n, name in enumerate(names)})
    report = perfkit.report(old, new, threshold="20%")
    assert sorted(path.name for path in report.path.parent.iterdir()) == [
        "comparison.csv",
        "issue.md",
        "report.html",
        "report.ipynb",
    ]
    assert report.path.parent.parent.name == "reports" and report.path.stat().st_size < 1e6
    (text, light), (_, dark) = (look_at(browser, report.path, scheme) for scheme in ("light", "dark"))
    assert light != dark
    assert report.comparison.headline() in text and "threshold 20%" in text
    assert HOSTILE in text and "some_model_249" in text
    sections = [
        text.index(f"\n{title}\n")
        for title in (
            "Regressions",
            "The four ratios",
            "Changes by model",
            "Which side moved",
            "Failures and missing results",
            "All rows",
            "SW info",
        )
    ]
    assert sections == sorted(sections) and "Raw samples" not in text
    sorts_and_filters(browser, report.path)


def sorts_and_filters(browser, path):
    page = browser.new_page()
    page.goto(path.absolute().as_uri())
    long = page.locator(".long").first
    rows = long.locator("tbody tr")
    size = rows.count()
    for _ in range(2):
        long.locator("th", has_text="New").click()
    times = [float(text.split()[0]) for text in rows.locator("td:nth-child(7)").all_inner_texts()]
    assert times == sorted(times) and times[0] < times[-1]
    page.get_by_label("Filter rows").first.fill("MODEL_12")
    assert long.locator("tbody tr:visible").count() == 11
    plain = browser.new_context(java_script_enabled=False).new_page()
    plain.goto(path.absolute().as_uri())
    assert plain.locator(".long").first.locator("tbody tr:visible").count() == size > 150
    assert plain.locator("input").count() == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("run", "section"),
    [
        ("example-backends", "Model by backend"),
        ("example-optimizers", "Optimizer by flags"),
        ("example-investigation", "The bisection's steps"),
    ],
)
def test_a_report_has_the_sections_that_suit_its_data(tmp_path, browser, run, section):
    done = cli("report", run, "--store", ROOT / "data", "--out", tmp_path)
    assert done.stdout == f"{tmp_path / 'report.html'}\n"
    assert section in look_at(browser, tmp_path / "report.html", "dark")[0]


@pytest.mark.slow
def test_the_history_page_and_the_index_are_whole_and_safe(store, browser, write):
    lines = (
        (ROOT / "data" / "example-history.csv")
        .read_text()
        .replace("synthetic_conv", '"' + HOSTILE.replace('"', '""') + '"')
    )
    write("results.csv", lines)
    night = perfkit.nightly(write("nightly.toml", 'import = "results.csv"'), date="2026-02-10", quiet=True)
    text, _ = look_at(browser, night.index.parent / "history" / "nightly" / "report.html", "light")
    assert HOSTILE in text and "The noisiest benchmarks" in text and "Pick" not in text
    assert HOSTILE in look_at(browser, night.index, "dark")[0]
    assert "<script" not in night.issue.read_text() and "@name" not in night.issue.read_text()
