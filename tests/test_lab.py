"""Each notebook in a real JupyterLab, in a real browser."""

import contextlib
import json
import os
import re
import secrets
import subprocess
import sys
import time
import zipfile
from urllib.parse import urlsplit

import pytest
from conftest import PATIENCE
from playwright.sync_api import expect

import perfkit

pytestmark = pytest.mark.slow
PATIENCE_MS = 1000 * PATIENCE


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """A server on a new workspace. Yields the address of a notebook, with {} for its name."""
    home, token = tmp_path_factory.mktemp("lab"), secrets.token_hex()
    perfkit.init(home / "space")
    env = {name: value for name, value in os.environ.items() if name != "PERFKIT_STORE"}
    env |= {f"JUPYTER_{name}_DIR": str(home / name) for name in ("CONFIG", "DATA", "RUNTIME")}
    command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0"]
    command += [f"--IdentityProvider.token={token}", "--LabApp.news_url=None", "--LabApp.extension_manager=readonly"]
    command += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    with subprocess.Popen(command, cwd=home / "space", env=env) as server:
        try:
            while not (found := [p for p in home.glob("RUNTIME/jpserver-*.json") if p.read_text().endswith("}")]):
                assert server.poll() is None
                time.sleep(0.2)
            url = json.loads(found[0].read_text())["url"]
            yield f"{url}lab/workspaces/{{0}}/tree/notebooks/{{0}}.ipynb?token={token}"
        finally:
            server.terminate()


def run_menu(page, item):
    page.get_by_text("| Idle").wait_for()
    page.get_by_role("menuitem", name="Run", exact=True).click()
    page.locator(".lm-Menu").get_by_text(item, exact=True).click()


@contextlib.contextmanager
def after_run_all(lab, browser, name):
    """The notebook's page. Nothing may fail, and nothing may be asked of another host."""
    page = browser.new_page(viewport={"width": 1500, "height": 14000})  # JupyterLab draws only the cells in view
    page.set_default_timeout(PATIENCE_MS)
    hosts = set()
    page.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))
    page.goto(lab.format(name))
    run_menu(page, "Run All Cells")
    page.get_by_role("link", name=re.compile(r"\.csv$")).wait_for()
    page.get_by_text("| Idle").wait_for()
    assert page.locator("[data-mime-type='application/vnd.jupyter.stderr'], [data-mime-type$='.error']").count() == 0
    assert page.locator(".verdict").count() == 1
    if folder := os.environ.get("PERFKIT_SCREENSHOTS"):
        page.screenshot(path=f"{folder}/lab-{name}.png")
    yield page
    assert hosts - {None} == {"127.0.0.1"}
    page.close()


def run_cell(page, text):
    page.locator(".jp-CodeCell", has_text=text).first.locator(".jp-InputPrompt").click()
    run_menu(page, "Run Selected Cell")


def menu(page, *items):
    page.get_by_role("menuitem", name=items[0], exact=True).click()
    for item in items[1:]:
        page.locator(".lm-Menu").get_by_text(item, exact=True).click()


def test_a_pick_changes_the_run_of_the_overview(lab, browser):
    with after_run_all(lab, browser, "overview") as page:
        page.get_by_label("Target", exact=True).select_option(label="example-2023-08-22")
        page.get_by_text("Run Selected Cell and All Below in the next cell").wait_for()
        run_cell(page, "perfkit.load(")
        run_cell(page, "notebook.verdict(")
        expect(page.locator(".verdict")).to_contain_text("In example-2023-08-22", timeout=PATIENCE_MS)


def test_a_series_of_the_history_is_picked_by_name(lab, browser):
    with after_run_all(lab, browser, "history") as page:
        box = page.locator(".widget-interact")
        before = box.locator("img").get_attribute("src")
        box.locator("select").select_option(index=1)
        expect(box.locator("img")).not_to_have_attribute("src", before, timeout=PATIENCE_MS)


def test_runs_are_picked_by_name(lab, browser):
    with after_run_all(lab, browser, "runs") as page:
        page.locator("select[multiple]").select_option(label=["example-2023-08-22", "example-inductor"])
        page.get_by_text("Run Selected Cell and All Below in the next cell").wait_for()
        run_cell(page, "perfkit.compare(")
        run_cell(page, "notebook.verdict(")
        expect(page.locator(".verdict")).to_contain_text("example-inductor: worse", timeout=PATIENCE_MS)


def test_a_table_sorts_and_filters_in_both_themes_and_the_menu_exports_the_report(lab, browser):
    with after_run_all(lab, browser, "regression") as page:
        output = page.locator(".perfkit", has=page.locator("summary", has_text="20 rows"))
        output.locator("summary").click()
        for _ in range(2):
            output.locator("th", has_text="Change").click()
        expect(output.locator("tbody tr").first).to_contain_text("-49.4%")
        output.get_by_label("Filter rows").fill("llama")
        expect(output.locator("tbody tr:visible")).to_have_count(4)

        menu(page, "Settings", "Theme", "JupyterLab Dark")
        heading = output.locator("th").first
        expect(heading).to_have_css("color", re.compile(r"rgba?\(255, 255, 255"), timeout=PATIENCE_MS)
        expect(heading).to_have_css("background-color", "rgb(17, 17, 17)")
        if folder := os.environ.get("PERFKIT_SCREENSHOTS"):
            page.screenshot(path=f"{folder}/lab-dark.png")

        with page.expect_download() as download:
            menu(page, "File", "Save and Export Notebook As", "Perfkit")
        with zipfile.ZipFile(download.value.path()) as files:
            assert sorted(files.namelist()) == ["comparison.csv", "issue.md", "regression.html"]
            assert "5 cases regressed" in files.read("issue.md").decode()


def test_every_run_that_the_investigation_offers_can_be_shown_and_its_traces_download(lab, browser):
    with after_run_all(lab, browser, "investigate") as page:
        offered = page.get_by_label("Target", exact=True).locator("option").all_inner_texts()
        assert sorted(offered[1:]) == ["example-explanation", "example-investigation"]
        with page.expect_download() as download:
            page.get_by_role("link", name="target.trace.json").click()
        assert json.loads(download.value.path().read_text())["traceEvents"]
