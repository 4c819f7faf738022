"""issue.md, as GitHub's own Markdown library renders it."""

import re
from dataclasses import replace

import cmarkgfm
import pytest
from cmarkgfm.cmark import Options
from conftest import HEADER, ROOT, night, rows_of
from lxml import html
from test_write import HOSTILE

import perfkit

CSV = "inductor_torchbench_float32_inference_cpu_performance.csv"


def rendered(markdown):
    """Raw HTML is let through, so that any which was not escaped shows."""
    page = cmarkgfm.github_flavored_markdown_to_html(markdown, options=Options.CMARK_OPT_UNSAFE)
    return html.fromstring(f"<div>{page}</div>")


def issue(*runs, **options):
    return rendered(perfkit.write(perfkit.compare(*runs, **options), "markdown"))


def pasted(shared, name):
    return issue(shared / "reports" / "pasted" / f"{name}.txt")


def cells(table):
    return [[cell.text_content() for cell in row] for row in table.iter("tr")]


def test_it_has_the_answer_the_builds_the_configuration_the_ratios_and_the_repro_in_that_order(shared):
    page = pasted(shared, "inductor-108324")
    assert page[0].text_content().startswith("Against the 2023-08-22 nightly, 5 cases regressed")
    assert page.xpath("h3/text()") == ["Builds", "Regressions", "How to reproduce"]
    text = page.text_content()
    assert "CPU; float32; inference" in text and "Threshold: 10% for latency" in text and "108324" not in text
    assert cells(page.findall("table")[1])[1][:7] == [
        "llama (all threads, static shapes, default wrapper)",
        *["+95.8%", "inductor", "0.51", "1.01", "0.51", "1.15"],
    ]
    script, own = (block.text_content() for block in page.findall("pre"))
    assert (
        script.startswith("# Get perfkit")
        and "perfkit shrink" in script
        and script.count("\n") < 17
        and "--bad bad3f2d" in script
    )
    assert all(f"Set {name} to" in script for name in re.findall(r"\$\{(\w+)", script))
    assert "bash inductor_single_test.sh multiple inference performance torchbench llama float32 first static" in own
    hashes = re.findall(r"<td>([0-9a-f]{7,8})</td>", (shared / "reports" / "inductor-108324.md").read_text())
    assert len(hashes) == 12 and all(commit in text for commit in hashes)
    assert "https://github.com/pytorch/pytorch/commits/bad3f2d?since=2023-08-21" in page.xpath("//a/@href")


def test_a_known_culprit_is_in_the_headline_and_is_not_searched_for_again(shared):
    page = pasted(shared, "v2-1350")
    assert "14 cases regressed" in page[0].text and "commit ba7aeac37be for 12 cases" in page[0].text
    assert re.search(r"explains 12 CUDA cases.*(;.*){2} and 9 more", page[1].text_content())
    assert "What the bisection shows" in page.xpath("h3/text()") and "perfkit bisect" not in page.text_content()
    links = page.xpath("//a/@href")
    assert "https://github.com/pytorch/benchmark/actions/runs/3725850873" in links
    assert any(re.fullmatch(r".*/compare/e689c509\w+\.\.\.e2377c83\w+", link) for link in links)


def test_a_commit_that_the_source_blames_is_kept(shared):
    assert "bad commit: https://github.com/pytorch/pytorch/commit/90ddb33141b8" in (
        issue(shared / "reports" / "inductor-152108.md").text_content()
    )


def test_one_outage_is_a_short_issue(shared):
    text = perfkit.write(perfkit.compare(shared / "reports" / "pasted" / "blade-20230331.txt"), "markdown")
    assert len(text) < 2000 and "56 cases" in text and "NotExist" in text and "```" not in text


def test_a_large_finding_keeps_its_worst_rows_and_counts_the_others():
    names = [f"模型_{n:04}" for n in range(1500)]
    new = night(**{name: (1, 1.2 + n / 100) for n, name in enumerate(names)})
    text = perfkit.write(perfkit.compare(night(**dict.fromkeys(names, (1, 1))), new), "markdown")
    shown = re.findall(r"^\| (模型_\d+)", text.partition("<details>")[0], re.MULTILINE)
    assert shown == names[::-1][: len(shown)] and 20 <= len(shown) <= 40
    assert f"{1500 - len(shown):,} more rows left out" in text


def test_it_fits_however_long_the_names_are():
    names = [f"{n:03}" + "模" * 1500 for n in range(150)]
    outcomes = [(1, 2), (2, 1), (2, 2), (1, 0.5), "crash"]
    new = night(**{name: outcomes[n % 5] for n, name in enumerate(names)})
    text = perfkit.write(perfkit.compare(night(**dict.fromkeys(names, (1, 1))), new), "markdown")
    assert len(text.encode()) <= 65_536 and "more rows left out" in text
    assert "### Regressions" in text and "### How to reproduce" in text


def test_a_model_that_went_missing_is_not_folded_away():
    page = issue(night(a=(1, 1), gone=(1, 1)), night(a=(1, 1)))
    assert page[0].text.startswith("Cannot tell") and "Failures and missing results" in page.xpath("h3/text()")


def test_a_paired_issue_names_its_sides_by_what_they_are():
    def side(name, seconds, **settings):
        facts = {"software": {"torch": "2.13.0"}, "settings": {"mkldnn": "True"} | settings, "origin": "paired"}
        return replace(night(name, a=(1, seconds)), **facts)

    target = replace(side("ab-1", 2, **{"cpp.simdlen": "1"}), baseline=side("the baseline side", 1))
    page = issue(target)
    assert "against torch 2.13.0 without cpp.simdlen=1" in page[0].text.lower()
    assert ["Settings that differ", "none", "cpp.simdlen=1"] in cells(page.find("table"))
    assert "baseline side" not in page.text_content()


def test_a_bisected_explanation_names_its_commit():
    assert "It came in with commit 8867938a5d2a." in issue("example-investigation", store=ROOT / "data")[0].text


@pytest.mark.parametrize("name", [HOSTILE, "[x](y)", "![x](y)", "www.example.org", "https://example.org", r"a\[x](y)"])
@pytest.mark.parametrize("format", ["markdown", "inductor", "torchbench", "optim", "blade"])
def test_a_models_name_stays_text(name, format):
    page = rendered(perfkit.write(perfkit.compare(night(**{name: (1, 1)}), night(**{name: (1, 2)})), format))
    assert page.xpath("//a | //img | //script") == []
    assert name in page.text_content().replace("\u2060", "")


def test_only_web_addresses_of_the_source_become_links(write):
    text = (
        "TorchBench CI has detected a performance signal.\n\nAffected Tests:\n- test_eval[a-cpu-jit]: +17.0%\n\n"
        "Bisection workflow link: javascript:alert(1)\n\n[The log](https://example.org/1.txt)\n\n"
        "[job](https://me:pw@example.org/2) [Pricing](https://example.org/pricing)\n"
    )
    page = issue(write("issue.md", text))
    assert page.xpath("//a/@href") == ["https://example.org/1.txt"] and "pw" not in page.text_content()


def test_a_row_of_zeros_says_nothing_of_eager(write):
    works, zeros = write(f"a/{CSV}", HEADER + "cpu,net,8,2,10,1,1\n"), write(f"b/{CSV}", HEADER + "cpu,net,0,0,0,0,0\n")
    broke, fixed = perfkit.compare(works, zeros), perfkit.compare(zeros, works)
    assert list(broke.findings.text) == [
        "New failure on inductor in 1 case: net. Cause: unknown (its row in the results is all zeros)."
    ]
    assert list(fixed.findings.kind) == ["fixed"]
    assert broke.ratios()["eager_old"][0] == fixed.ratios()["eager_new"][0] == pytest.approx(0.02)
    eager_fails = write(f"c/{CSV}", HEADER + "cpu,net,0,eager_fail_to_run\n")
    assert rows_of(perfkit.compare(works, eager_fails))["net", "eager", "latency"].verdict == "broke"
