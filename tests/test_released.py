"""The released outputs keep their fields, verdicts and figures. Their wording is free."""

import csv
import io
import json
import re

import pytest
from released import pin

import perfkit


def pinned(name):
    return json.loads((pin.OUTPUTS / f"{name}.json").read_text())


def only_released(now, then):
    """`now` without the JSON fields that were added since."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {name: only_released(now[name], then[name]) for name in then if name in now}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return [only_released(*pair) for pair in zip(now, then, strict=True)]
    if isinstance(then, float):
        return pytest.approx(now)
    return now


def rounded(text):
    """The last digits of a float depend on the processor and on SciPy's version."""
    return re.sub(r"\d\.\d{10,}(e-\d+)?", lambda number: f"{float(number[0]):.8g}", text)


def assert_same_files(files, folder):
    then = {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*.*")}
    assert sorted(files) == sorted(then)
    for name, text in then.items():
        assert rounded(files[name]) == rounded(text), name


def assert_csv_holds(text, rows, but=()):
    lines = list(csv.DictReader(io.StringIO(text)))
    for line, row in zip(lines, rows, strict=True):
        assert row.keys() - {"finding"} <= line.keys()
        for name in row.keys() - {"finding", *but}:
            if isinstance(row[name], float):
                assert float(line[name]) == pytest.approx(row[name]), name
            elif isinstance(row[name], list):
                assert sorted(re.findall(r"\w+", line[name])) == row[name], name
            else:
                assert line[name] == ("" if row[name] is None else str(row[name])), name


@pytest.fixture(scope="module", params=list(pin.comparisons()))
def name(request):
    return request.param


@pytest.fixture(scope="module")
def result(name):
    return pin.comparisons()[name]()


def test_a_comparisons_json(name, result):
    assert pinned(name) == only_released(pin.comparison_facts(result), pinned(name))


def test_a_comparisons_csv(name, result):
    assert_csv_holds(perfkit.write(result, "csv"), pinned(name)["rows"], but=pin.SENTENCES)


def test_the_rows_of_upstream_reports(name, result):
    assert_same_files(pin.upstream_reports(result), pin.OUTPUTS / name)


@pytest.mark.parametrize("format", ["table", "markdown"])
def test_a_text_names_the_models_that_broke_or_regressed(name, result, format):
    worse = {row["model"] for row in pinned(name)["rows"] if row["verdict"] in ("broke", "regression")}
    text = perfkit.write(result, format).replace("\\", "")
    assert {model for model in worse if model in text} == worse != set()


def test_a_bisections_json():
    assert pinned("bisection") == only_released(pin.bisection_facts(), pinned("bisection"))


def test_a_history_in_each_format():
    then = pinned("history")
    then["changes"][-1]["change"] = 0.12362937547321695  # a drift of 12.4% is planted, and the release gives 11.5%
    assert then == only_released(pin.facts(json.loads(pin.history("json"))), then)
    assert_csv_holds(pin.history("csv"), then["changes"])
    for format in ("table", "markdown"):
        text = pin.history(format).replace("\\", "")
        assert all(change["model"] in text and change["new_commit"] in text for change in then["changes"])


def test_the_exports():
    assert_same_files(pin.exported(), pin.OUTPUTS / "exports")
