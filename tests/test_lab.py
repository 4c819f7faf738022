"""Each notebook in a real JupyterLab, in a real browser."""

import contextlib
import json
import os
import secrets
import subprocess
import sys
import time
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
    page = browser.new_page(viewport={"width": 1500, "height": 11000})  # JupyterLab draws only the cells in view
    page.set_default_timeout(PATIENCE_MS)
    hosts = set()
    page.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))
    page.goto(lab.format(name))
    run_menu(page, "Run All Cells")
    page.get_by_role("link", name="issue.md").wait_for()
    assert page.locator("[data-mime-type='application/vnd.jupyter.stderr'], [data-mime-type$='.error']").count() == 0
    assert page.locator(".verdict").count() == 1
    if folder := os.environ.get("PERFKIT_SCREENSHOTS"):
        page.screenshot(path=f"{folder}/lab-{name}.png")
    yield page
    assert hosts - {None} == {"127.0.0.1"}
    page.close()


def picks_another(page):
    box = page.locator(".widget-vbox").last
    shown = box.locator(".widget-html-content")
    before = shown.inner_text()
    box.locator("select").first.select_option(index=1)
    expect(shown).not_to_have_text(before, use_inner_text=True, timeout=PATIENCE_MS)


@pytest.mark.parametrize("name", ["backends", "optimizers", "overview", "history"])
def test_run_all_succeeds_and_a_picker_changes_what_is_shown(lab, browser, name):
    with after_run_all(lab, browser, name) as page:
        picks_another(page)


def test_runs_are_picked_by_name(lab, browser):
    with after_run_all(lab, browser, "runs") as page:
        page.locator("select[multiple]").select_option(label=["example-2023-08-22", "example-inductor"])
        page.get_by_text("Run Selected Cell and All Below in the next cell").wait_for()
        page.locator(".jp-CodeCell", has_text="load_runs").locator(".jp-InputPrompt").click()
        run_menu(page, "Run Selected Cell")
        expect(page.locator(".verdict")).to_contain_text("example-inductor: worse", timeout=PATIENCE_MS)


def test_a_long_table_sorts_and_filters_and_a_pick_sets_the_parameter(lab, browser):
    with after_run_all(lab, browser, "regression") as page:
        picks_another(page)
        table = page.locator(".dt-container", has_text="Metric (unit)")
        table.first.get_by_role("button", name="Change: Activate to sort").click()
        expect(table.locator("tbody tr").first).to_contain_text("-49.4%")
        table.locator("input[type=search]").fill("llama")
        expect(table.locator("tbody tr")).to_have_count(4)

        page.get_by_label("Target", exact=True).select_option(label="example-backends")
        page.get_by_text("example-backends: Against the baseline").wait_for()
        page.locator(".jp-CodeCell", has_text="load_comparison").locator(".jp-InputPrompt").click()
        run_menu(page, "Run Selected Cell")
        expect(page.locator(".verdict")).to_contain_text("1 case newly failed", timeout=PATIENCE_MS)


def test_the_links_to_traces_and_to_the_report_lead_to_files(lab, browser):
    with after_run_all(lab, browser, "investigate") as page:
        picks_another(page)
        with page.expect_download() as download:
            page.get_by_role("link", name="target.trace.json").click()
        assert json.loads(download.value.path().read_text())["traceEvents"]
        page.get_by_role("link", name="issue.md").click()
        page.locator(".lm-TabBar-tabLabel", has_text="issue.md").wait_for()
