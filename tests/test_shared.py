"""Real upstream files and reports. These tests skip where that folder is absent."""

import json
import re

import pytest
from conftest import rows_of

import perfkit
from perfkit.case import cases_in
from perfkit.formats.reading import read

NOT_RESULTS = ("SOURCES.md", "_compilation_metrics.csv", "sw_info.csv", "bisection-config.sample.yaml")


def pasted(shared, name):
    return perfkit.compare(shared / "reports" / "pasted" / f"{name}.txt")


def story(result):
    return list(zip(result.findings.kind, result.findings.rows, strict=True))


def test_every_sample_is_read_whole_or_named_as_something_else(shared):
    paths = sorted((shared / "samples").rglob("*.*"))
    assert paths
    for path in paths:
        if path.name.endswith(NOT_RESULTS):
            with pytest.raises(perfkit.PerfkitError, match=re.escape(path.name)):
                read([str(path)])
        else:
            (run,) = read([str(path)])
            assert len(run.samples) and not dict(run.notices).keys() & {"unread_lines", "unread_results"}, path


def test_every_report_has_its_entries_and_spot_values(shared):
    for name, expected in json.loads((shared / "reports" / "expected.json").read_text()).items():
        result = perfkit.compare(shared / "reports" / name)
        entries = cases_in(result.frame) if expected["family"] == "inductor" else result.frame
        assert len(entries) == expected["entries"] and "unread_results" not in dict(result.warnings), name
        for spot in expected["spot"]:
            if "inductor_new" in spot:
                figures = {(row.model, row.old, row.new) for row in result.frame.itertuples()}
                assert all(
                    (spot["name"], float(spot[f"{side}_old"]), float(spot[f"{side}_new"])) in figures
                    for side in ("inductor", "eager")
                )
            elif "delta" in spot or "section" in spot:
                written = perfkit.write(result, {"v2": "torchbench"}.get(expected["family"], expected["family"]))
                assert spot.get("delta", spot.get("value")) in written, name


def test_the_five_reports_give_their_findings(shared):
    inductor = pasted(shared, "inductor-108324")
    slower = inductor.rows.query("verdict == 'regression' and metric == 'latency'")
    assert list(slower["flags"]) == [["compiled_only"]] * 5
    assert inductor.baseline.date == "2023-08-22"
    v2 = pasted(shared, "v2-1350")
    assert story(v2) == [("culprit", 16), ("unexplained", 1), ("bisection_contradicts", 1)]
    assert all(
        word in text for word, text in zip(("ba7aeac37be", "tts_angular", "mnasnet1_0"), v2.findings.text, strict=True)
    )
    assert [code for code, _ in pasted(shared, "v2-2456").warnings] == [
        "stale_baseline",
        "environment_changed",
        "bisection_contradicts",
    ]
    assert story(pasted(shared, "optim-a618118")) == [
        ("regression", 4),
        ("removed", 134),
        ("implausible", 3),
        ("improvement", 1),
    ]
    assert story(pasted(shared, "blade-20230331")) == [("outage", 370)]


@pytest.mark.parametrize(
    ("name", "format", "pattern", "lines"),
    [
        ("inductor-108324", "inductor", r"<t[dh]>[^*].*", 7 * 15 + 8 * 3),
        ("v2-1350", "torchbench", r'test_\w+\[.*|(?:Base|Affected) PyTorch.*|"\w+": .*', None),
        ("v2-2456", "torchbench", r'test_\w+\[.*|(?:Base|Affected) PyTorch.*|"\w+": .*', None),
        ("optim-a618118", "optim", r"\w+, \w+, cuda, .*", 142),
        ("blade-20230331", "blade", r"\w+\[.* -> .*", 370),
    ],
)
def test_writing_a_report_in_its_own_format_gives_back_every_data_line(shared, name, format, pattern, lines):
    published = re.findall(pattern, (shared / "reports" / "pasted" / f"{name}.txt").read_text())
    written = re.findall(pattern, perfkit.write(pasted(shared, name), format))
    assert sorted(written) == sorted(published)
    assert len(published) == lines or (lines is None and len(published) > 20)


def test_triton_ci(shared):
    result = perfkit.compare(*sorted((shared / "samples" / "dynamo-performance").glob("triton-ci-*")))
    models = result.frame.model.groupby(result.finding_of_rows.map(result.findings.kind)).agg(set)
    assert result.findings.kind[0] == "common_shift" and not result.regressed
    assert models["incomparable"] == {"timm_vision_transformer"}
    assert models["fixed"] == {"timm_vision_transformer_large"}
    assert models["added_failing"] == {"doctr_det_predictor", "doctr_reco_predictor"}
    assert rows_of(result)["alexnet", "inductor", "latency"].relative == pytest.approx(0, abs=0.03)
