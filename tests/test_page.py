"""A report and the nightly site in Chromium: on a laptop and a phone, light and dark, with scripts and without."""

import itertools
import json
import re
from dataclasses import replace

import pandas as pd
import pytest
from conftest import HEADER, cli, night
from evaluation.synthetic import day
from matplotlib.figure import Figure

import perfkit
from perfkit.records import Run, table

PHONE, LAPTOP = {"width": 390, "height": 800}, {"width": 1200, "height": 800}
WAYS = list(itertools.product((PHONE, LAPTOP), ("light", "dark"), (True, False)))
SMALLEST_LABEL = """Math.min(...[...document.querySelectorAll('svg text')].filter(text => text.checkVisibility()).map(
    text => parseFloat(getComputedStyle(text).fontSize) * Math.hypot(text.getScreenCTM().a, text.getScreenCTM().b)))"""


def opened(browser, address, viewport=LAPTOP, scheme="light", scripts=True):
    """Any request or error of the page's is kept in `page.events`."""
    permissions = ["clipboard-read", "clipboard-write"]
    options = {"viewport": viewport, "color_scheme": scheme, "java_script_enabled": scripts, "permissions": permissions}
    page = browser.new_context(**options).new_page()
    page.events = []
    for event in ("request", "console", "pageerror"):
        page.on(event, lambda item: page.events.append(getattr(item, "url", item)))
    page.goto(address)
    return page


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """Two suites of six models, in both thread modes. Half of them are slower."""

    def run(name, slower):
        parts = []
        for suite, threads in itertools.product(("torchbench", "timm_models"), ("single", "multiple")):
            models = {f"{suite[:2]}_model_{n}": (1, 1 + slower * (n % 2) * n / 4) for n in range(10, 16)}
            parts.append(night(**models).samples.assign(suite=suite, threads=threads))
        return replace(night(name), samples=pd.concat(parts))

    folder = tmp_path_factory.mktemp("report")
    return perfkit.report(run("old", 0), run("new", 1), out=folder, store=folder / "data").path.as_uri()


@pytest.mark.slow
@pytest.mark.parametrize(("viewport", "scheme", "scripts"), WAYS)
def test_a_row_and_a_section_can_be_pointed_at_and_read(browser, report, viewport, scheme, scripts):
    page = opened(browser, report, viewport, scheme, scripts)
    assert page.evaluate("document.documentElement.scrollWidth") == viewport["width"]
    assert page.evaluate(SMALLEST_LABEL) >= 9
    assert page.locator(".findings li > span").nth(1).bounding_box()["width"] > 0.7 * viewport["width"]
    change = page.locator("tr[id^=regressions-] td", has_text="×").first.bounding_box()
    assert change["x"] + change["width"] <= viewport["width"]
    assert page.locator("nav.contents a").all_inner_texts() == page.locator("h2").all_inner_texts()
    assert page.evaluate("[...document.querySelectorAll('h2, tbody tr')].every(one => one.querySelector('a.here'))")
    ids = page.evaluate("[...document.querySelectorAll('h2, tbody tr')].map(one => one.id)")
    assert len(set(ids)) == len(ids)
    page.locator("tr[id^=regressions-] a.here").last.click()
    assert page.url.startswith(f"{report}#regressions-") and page.events == [report]

    colleague = opened(browser, f"{report}#{ids[-20]}", viewport, scheme, scripts)  # in the folded table of all rows
    row = colleague.locator(f"#{ids[-20]}")
    assert ids[-20].startswith("all-rows-") and 0 <= row.bounding_box()["y"] < viewport["height"]
    assert row.evaluate("row => getComputedStyle(row).backgroundColor") != "rgba(0, 0, 0, 0)"


@pytest.mark.slow
def test_filters_and_the_sort_are_kept_in_the_address(browser, report):
    def shown(page):
        return page.locator("tr[id^=the-four-ratios-]:visible td:first-child").all_inner_texts()

    page = opened(browser, report)
    bar = page.locator("#the-four-ratios ~ .output .filter").first
    for query, rows in (("timm_models", 12), ("1 thread", 12), ("all threads torchbench", 6), ("regression _11", 4)):
        bar.get_by_label("Filter rows").fill(query)
        assert len(shown(page)) == rows, query
    bar.get_by_label("Filter rows").fill("")
    for label, value in (("All suites", "torchbench"), ("All thread modes", "single"), ("All verdicts", "regression")):
        bar.get_by_label(label).select_option(value)
    page.locator("th", has_text="Inductor ratio").click()
    assert [text.split()[0] for text in shown(page)] == ["to_model_11", "to_model_13", "to_model_15"]
    page.locator("tr[id^=the-four-ratios-]:visible a.here").first.click()
    colleague = opened(browser, page.url)
    assert shown(colleague) == shown(page) and "to_model_11" in colleague.locator("tr.chosen").inner_text()


@pytest.mark.slow
def test_the_copy_button_copies_the_script(browser, report):
    page = opened(browser, report)
    page.get_by_role("button", name="Copy").first.click()
    page.get_by_role("button", name="Copied").wait_for()
    copied = page.evaluate("navigator.clipboard.readText()")
    assert copied.strip() == page.locator("pre.command").first.text_content() and copied.startswith("# Get perfkit")


@pytest.mark.parametrize("outlier", [1.01, 3, 9, 13, 80, 400, 4000, 1e7, 0.02, 1e-5])
def test_an_axis_has_a_few_ticks_whatever_its_outlier(outlier):
    for others in (1, 9, 0.12):
        ax = Figure().subplots()
        ax.scatter([1, others, outlier], [0, 0, 0])
        assert 3 <= len(perfkit.plots.mark_ratios(ax).get_xticks()) <= 12


def test_a_heatmap_cell_shows_a_slowdown_before_any_speed_up():
    def run(**times):
        case = {"mode": "optimizer", "variant": "Adam, foreach", "backend": "eager", "metric": "latency"}
        return Run(table(case | {"model": model, "value": time} for model, time in times.items()), kind="optim")

    rows = perfkit.compare(run(a=1.0, b=1.0), run(a=4000.0, b=1e-5)).rows
    assert [text.get_text() for text in perfkit.plots.optimizer_changes(rows, Figure().subplots()).texts] == ["×4,000"]


@pytest.mark.slow
def test_the_site_hangs_together(browser, store, write, tmp_path):
    write("nightly.toml", 'site_url = "https://example.org/perf"\nname = "cpu"\nimport = "results/*"\n')
    for number in range(11):
        times = {"steady": 10, "calm": 10, "slower": 10 + 5 * (number >= 9), "later": 10 + 5 * (number >= 10)}
        lines = "".join(f"cpu,{model},8,{20 / time},{time + number % 3 / 100},30,1\n" for model, time in times.items())
        write(f"results/{day(number)}/inductor_torchbench_float32_inference_cpu_performance.csv", HEADER + lines)
        write(f"results/{day(number)}/version.txt", f"torch : abcdef{number:02}\n")
        if number >= 9:
            done = perfkit.nightly(date=day(number), quiet=True)
    site, (new,) = tmp_path / "reports", done.news
    body = done.issue.read_text()
    told = ["/compare/abcdef09...abcdef10", "CPU, float32", "| 0.67 | 1.00 | 0.67 |", "perfkit ab torchbench/later"]
    assert [text for text in told if text not in body] == [] and "torchbench/slower" not in body
    assert f"https://example.org/perf/findings/{new.id}.html" in body

    def links(page):
        found = re.findall(r'<a href="([^"#:]+)"', (site / page).read_text())
        assert all(((site / page).parent / link).is_file() for link in found), page
        return {str(((site / page).parent / link).resolve().relative_to(site)) for link in found}

    first, last, history = (f"{folder}/cpu/report.html" for folder in (day(9), day(10), "history"))
    finding = f"findings/{new.id}.html"
    following = first.replace("report", "next")
    assert links(first) >= {"index.html", following, history} and links(following) == {last}
    assert links(last) >= {"index.html", first, history, finding}
    assert links(finding) >= {"index.html", last, history} and links(history) >= {"index.html", finding}
    assert links("index.html") >= {first, last, history, finding}
    assert [path for path in site.rglob("*.*") if str(tmp_path.parent) in path.read_text()] == []
    assert json.loads((site / last).with_suffix(".ipynb").read_text())["cells"]

    def mark(model):
        row = opened(browser, (site / last).as_uri(), scripts=False).locator(f"tr[id^=regressions-{model}] td").first
        return row.evaluate("cell => getComputedStyle(cell, '::after').content")

    assert "ongoing" in mark("slower") and mark("later") == "none"
    assert cli("accept", new.id, "--why", "it is <intended>").returncode == 0
    assert mark("later") == "none"  # as it was known on that night
    for (viewport, scheme, scripts), name in zip(WAYS, itertools.cycle((finding, "index.html", history)), strict=False):
        page = opened(browser, (site / name).as_uri(), viewport, scheme, scripts)
        assert page.evaluate("document.documentElement.scrollWidth") == viewport["width"] and len(page.events) == 1
        assert page.evaluate(SMALLEST_LABEL) >= 9
        assert name == history or "it is <intended>" in page.inner_text("main")
    page = opened(browser, (site / finding).as_uri())
    assert all(text in page.inner_text("main") for text in ("Accepted", "+50.1%", "abcdef09...abcdef10"))
    assert page.locator("figure svg:visible").count() == 1
