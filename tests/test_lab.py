"""Each notebook in a real JupyterLab, in a real browser."""

import json
import os
import secrets
import subprocess
import sys
import time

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


@pytest.mark.parametrize("name", ["regression", "backends", "optimizers", "history", "investigate"])
def test_run_all_succeeds_and_a_picker_changes_what_is_shown(lab, browser, name):
    page = browser.new_page(viewport={"width": 1300, "height": 9000})  # JupyterLab draws only the cells in view
    page.set_default_timeout(PATIENCE_MS)
    page.goto(lab.format(name))
    page.get_by_text("| Idle").wait_for()
    page.get_by_role("menuitem", name="Run", exact=True).click()
    page.locator(".lm-Menu").get_by_text("Run All Cells", exact=True).click()
    box = page.locator(".widget-vbox").last
    box.wait_for()
    expect(page.locator(".jp-InputPrompt", has_text="*")).to_have_count(0, timeout=PATIENCE_MS)
    assert page.locator("[data-mime-type='application/vnd.jupyter.stderr'], [data-mime-type$='.error']").count() == 0
    assert page.locator(".verdict").count() == 1
    shown = box.locator(".widget-html-content")
    before = shown.inner_text()
    box.locator("select").select_option(index=1)
    expect(shown).not_to_have_text(before, use_inner_text=True, timeout=PATIENCE_MS)
    if folder := os.environ.get("PERFKIT_SCREENSHOTS"):
        page.screenshot(path=f"{folder}/lab-{name}.png")
    page.close()
