"""The ledger, the reports, the history and the site tell one story of the same nights."""

import re

import numpy as np
import pandas as pd
import pytest
from conftest import HEADER, cli
from evaluation.synthetic import day
from hypothesis import given, settings
from hypothesis import strategies as st
from lxml import html

import perfkit
from perfkit.nights import finding_page, job
from perfkit.nights.ledger_file import issues_in

MODELS = ["convnet", "deepnet", "textnet", "chatnet", "gan"]


class Nights:
    """A workspace in which each call writes the next night, with 0.8% of noise, and does the job."""

    def __init__(self, folder, baseline="rolling"):
        self.folder, self.number, self.rng = folder, -1, np.random.default_rng(0)
        self.config = folder / "nightly.toml"
        self.config.write_text(f'name = "cpu"\nimport = "results/{{date}}"\nbaseline = "{baseline}"\n')

    def write(self, **factors):
        self.number += 1
        results = self.folder / "results" / day(self.number)
        results.mkdir(parents=True)
        lines = []
        for model in MODELS:
            eager, compiled = self.rng.normal(1, 0.008, 2) * (60, 40 * factors.get(model, 1))
            lines.append(f"cpu,{model},8,{eager / compiled},{compiled},30,1\n")
        (results / "inductor_torchbench_float32_inference_cpu_performance.csv").write_text(HEADER + "".join(lines))
        (results / "version.txt").write_text(f"torch : abcdef{self.number:02}\n")

    def __call__(self, **factors):
        self.write(**factors)
        return perfkit.nightly(self.config, date=day(self.number), quiet=True)

    def history(self):
        return perfkit.history(store=self.folder / "data")

    def main_of(self, page):
        return html.fromstring((self.folder / "reports" / page).read_text()).find(".//main")


@pytest.fixture
def reports(monkeypatch):
    """The comparison of each night's report, in place of running its notebook."""
    found = []
    monkeypatch.setattr(job._Job, "publish", lambda _, result: found.append(result) or {})
    monkeypatch.setattr(finding_page, "MOST_PLOTS", 0)
    return found


def assert_consistent(result):
    ratios = result.ratios().dropna(subset=["speedup_ratio", "eager_ratio", "inductor_ratio"])
    assert len(ratios) and list(ratios.speedup_ratio) == pytest.approx(list(ratios.inductor_ratio / ratios.eager_ratio))


spells = st.tuples(st.sampled_from(MODELS), st.integers(1, 9), st.integers(1, 9), st.sampled_from([1.06, 1.2, 1.6, 3]))


@settings(max_examples=5)
@given(st.lists(spells, min_size=2, max_size=5), st.sets(st.integers(2, 9), max_size=2), st.booleans())
def test_what_is_new_is_a_regression_in_the_report_and_a_step_in_the_history(tmp_path_factory, spells, missed, rolls):
    nights = Nights(tmp_path_factory.mktemp("nights"), "rolling" if rolls else "previous")
    with pytest.MonkeyPatch.context() as patch:
        reports = []
        patch.setattr(job._Job, "publish", lambda _, result: reports.append(result) or {})
        patch.setattr(finding_page, "MOST_PLOTS", 0)
        told = 0
        for number in range(11):
            factors = {model: size for model, start, length, size in spells if start <= number < start + length}
            if number in missed:
                nights.write(**factors)
                continue
            news = [row for issue in nights(**factors).news for row in issue.open_rows]
            if number:
                assert_consistent(reports[-1])
            for row in news:
                own = f"model == '{row.key.case.model}' and backend == 'inductor' and metric == 'latency'"
                assert list(reports[-1].rows.query(own).verdict) == ["regression"], row
                steps = nights.history().changes.query(f"{own} and verdict == 'regression'")
                assert steps.date.between(row.after, row.since, inclusive="right").any(), row
                told += 1
    is_told_for_sure = [
        size > 1.1 and {start, start + 1}.isdisjoint(missed) and length > 1 for _, start, length, size in spells
    ]
    assert told or not any(is_told_for_sure)


def test_the_ratios_of_a_step_stay_true_once_the_median_has_it(tmp_path, reports):
    nights = Nights(tmp_path)
    for number in range(10):
        nights(convnet=1.4 if number >= 3 else 1)
    for result in reports[2:]:
        row = result.ratios().set_index("model").loc["convnet"]
        assert (row.speedup_ratio, row.inductor_ratio) == pytest.approx((1 / 1.4, 1 / 1.4), abs=0.03)
        assert_consistent(result)


@pytest.mark.parametrize("lasts", [2, 3])
def test_a_regression_that_was_fixed_is_two_steps_and_no_noise(tmp_path, reports, lasts):
    nights = Nights(tmp_path)
    for number in range(11):
        nights(textnet=1.6 if 5 <= number < 5 + lasts else 1)
    history = nights.history()
    assert list(zip(history.changes.verdict, history.changes.position, strict=True)) == [
        ("improvement", 5 + lasts),
        ("regression", 5),
    ]
    assert history.answer == "worse" and history.usual_noise().noise.max() < 0.04
    (again,) = nights(textnet=1.6).news
    assert again.headline.startswith("textnet (inductor) is") and "textnet" in reports[-1].headline()


@pytest.mark.parametrize(
    ("earlier", "later", "by_night"),
    [([1, 1, 1, 1.6] * 3 + [1] * 4, 1.6, 2), ([1] * 9 + [0.6] * 3, 1, 1)],
    ids=["after three spikes", "a gain is lost"],
)
def test_a_large_slowdown_is_told_whatever_came_before(tmp_path, reports, earlier, later, by_night):
    nights = Nights(tmp_path)
    nights.config.write_text('name = "cpu"\nimport = "results/*"\n')
    for factor in earlier:
        nights.write(gan=factor)
    night = [nights(gan=later) for _ in range(by_night)][-1]
    assert night.answer == "worse" and list(reports[-1].changes("regression").model.unique()) == ["gan"]


def test_a_creep_is_told_as_a_drift(tmp_path, reports):
    nights = Nights(tmp_path)
    for number in range(19):
        nights.write(gan=1 + 0.01 * max(number - 6, 0))
    (tmp_path / "nightly.toml").write_text('name = "cpu"\nimport = "results/*"\n')
    (issue,) = nights(gan=1.13).news
    assert issue.kind == "drift" and list(nights.history().changes.kind) == ["drift"]
    assert nights.history().changes.change[0] == pytest.approx(0.12, abs=0.025)
    assert list(reports[-1].changes("regression").model.unique()) == ["gan"]


def test_each_row_of_a_finding_keeps_its_own_nights_values_and_commits(tmp_path, reports):
    nights = Nights(tmp_path)
    for factors in [{}] * 3 + [{"convnet": 1.4, "deepnet": 1.4}] * 3 + [{"convnet": 2.2, "deepnet": 1.4}] * 2:
        nights(**factors)
    (issue,) = issues_in(nights.config)
    steps = [(row.key.case.model, row.good_commit, row.bad_commit, round(row.bad / row.good, 1)) for row in issue.rows]
    assert sorted(steps) == [
        ("convnet", "abcdef02", "abcdef03", 1.4),
        ("convnet", "abcdef05", "abcdef06", 1.6),
        ("deepnet", "abcdef02", "abcdef03", 1.4),
    ]
    page = nights.main_of(f"findings/{issue.id}.html")
    assert re.match(
        r"convnet \(inductor\) is 2\.\d+ times slower; deepnet .* is \d\d\.\d% slower",
        page.find_class("verdict")[0].text,
    )
    assert "--good abcdef05 --bad abcdef06" in page.find_class("command")[0].text

    nights(deepnet=1.4)
    page = nights.main_of(f"findings/{issue.id}.html")
    script = page.find_class("command")[0].text
    assert "convnet" not in page.find_class("verdict")[0].text + script and "--good abcdef02 --bad abcdef03" in script


def test_a_missing_night_is_told_once_and_is_over_when_the_next_arrives(tmp_path, reports):
    nights = Nights(tmp_path)
    nights(), nights()
    nights.number += 1
    after = nights()
    assert [(issue.kind, issue.fixed) for issue in after.news] == [("missing_night", day(3))]
    assert after.answer == "not_worse" and not nights().news

    assert perfkit.nightly(nights.config, date=day(nights.number + 1), quiet=True).news
    assert not nights().news  # its file has come after all


def test_a_file_that_comes_late_is_compared_with_the_night_before(store, write, reports):
    write("nightly.toml", 'import = "results/{date}"')
    write(f"results/{day(0)}/a.csv", "model,latency_ms\nconvnet,10\ntextnet,20\n")
    write(f"results/{day(0)}/b.csv", "model,latency_ms\ngan,10\n")
    write(f"results/{day(1)}/a.csv", "model,latency_ms\nconvnet,20\ntextnet,20\n")
    assert [cli("nightly", "--date", day(number), "--gate").returncode for number in (0, 1)] == [3, 1]
    write(f"results/{day(1)}/b.csv", "model,latency_ms\ngan,30\n")
    assert cli("nightly", "--date", day(1), "--fail-on-regression").returncode == 1
    assert dict(zip(*(reports[-1].changes()[name] for name in ("model", "change")), strict=True)) == pytest.approx(
        {"gan": 2, "convnet": 1}
    )
    assert sorted(perfkit.ledger().query("fixed == ''").text.str.split().str[0]) == ["convnet", "gan"]
    assert len(perfkit.history(store="data").runs) == 2


@pytest.mark.slow
def test_a_nights_page_says_what_was_known_then_and_the_history_links_each_step(tmp_path):
    nights = Nights(tmp_path)
    nights.write(), nights.write(), nights.write()
    (first,) = [issue for issue in nights(convnet=3).news if issue.rows]
    page = tmp_path / "reports" / day(3) / "cpu" / "report.html"
    written = page.read_bytes()
    perfkit.accept(first.id, "intended", ledger=nights.config)
    (second,) = nights(convnet=3, chatnet=1.3).news
    nights(convnet=3)
    assert page.read_bytes() == written

    headlines = [nights.main_of(f"{day(number)}/cpu/report.html").find_class("verdict")[0].text for number in (4, 5)]
    assert headlines[0].startswith("New tonight: chatnet") and headlines[1].startswith("Nothing is worse, but for")
    assert "convnet" not in "".join(headlines)
    rows = {row.text_content(): row.xpath(".//a/@href") for row in nights.main_of("history/cpu/report.html").iter("tr")}
    for issue, model in ((first, "convnet"), (second, "chatnet")):
        assert any(model in text and f"../../findings/{issue.id}.html" in links for text, links in rows.items())
    assert any(link.endswith("/compare/abcdef02...abcdef03") for links in rows.values() for link in links)
    assert pd.read_csv(page.with_name("comparison.csv")).query("verdict == 'regression'").model.unique() == ["convnet"]
