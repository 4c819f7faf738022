"""`perfkit.style` and `perfkit.plots`."""

import io
import math
from dataclasses import replace

import pandas as pd
import pytest
from conftest import ROOT, night
from lxml import html
from matplotlib import pyplot
from matplotlib.axes import Axes
from pandas.io.formats.style import Styler
from test_write import HOSTILE

import perfkit
from perfkit import notebook, plots
from perfkit.records import table
from perfkit.reporting.drawing import figure_html


@pytest.fixture(autouse=True)
def no_figures_left():
    yield
    pyplot.close("all")


def parsed(styler):
    return html.fromstring(f"<div>{styler.to_html()}</div>")


def lines(styler):
    return [[cell.text_content().strip() for cell in row] for row in parsed(styler).iter("tr")]


def test_every_part_of_a_users_frame_stays_text():
    text = HOSTILE + "{0}{{ 7 * 7 }}"
    frame = pd.DataFrame({text: [text], "n": [1.23456]}, index=pd.Index([text], name=text)).rename_axis(columns=text)
    shapes = [frame, frame.T, frame[text], pd.concat({text: frame}, axis=1), pd.concat([frame, frame], axis=1)]
    shapes.append(pd.DataFrame({"model": [text], "suite": [text], "verdict": [text], "model_link": ["javascript:x"]}))
    for shape in shapes:
        page = parsed(perfkit.style(shape))
        assert not page.xpath("//script[not(@data-perfkit)] | //a") and text in page.text_content()


def test_it_is_a_styler_of_the_numbers_themselves():
    styler = perfkit.style(pd.DataFrame({"mine": [1234.5678, math.nan], "empty": None, "n": [2026, 7]}))
    assert isinstance(styler, Styler) and styler.data["mine"][0] == 1234.5678
    assert lines(styler) == [["mine", "empty", "n"], ["1,235", "–", "2026"], ["–", "–", "7"]]
    page = parsed(styler.format("{:.1f}", subset="mine").highlight_max("n"))
    assert "1234.6" in page.text_content() and f"#{page.xpath('//td/@id')[0]}" in page.text_content()
    assert lines(perfkit.style(pd.DataFrame({"t": [0.002]}), unit="s"))[1] == ["2.00 ms"]


def test_nothing_of_a_case_is_hidden(store):
    rows = perfkit.compare("example-inductor", store=ROOT / "data").changes("regression")
    assert lines(perfkit.style(rows))[1][0] == "llamaall threads, static shapes, default wrapper"
    assert "all threads, static shapes" in parsed(perfkit.style(rows.head(1))).findtext(".//caption")


def test_an_empty_frame_says_none_and_anything_else_is_refused():
    assert parsed(perfkit.style(pd.DataFrame({"a": []}))).find_class("perfkit-none")[0].text == "none"
    with pytest.raises(perfkit.PerfkitError, match="takes a DataFrame"):
        perfkit.style([1, 2])


def frames():
    paired = perfkit.compare("example-investigation", store=ROOT / "data")
    inductor = perfkit.compare("example-inductor", store=ROOT / "data")
    optimizers = perfkit.compare("example-optimizers", store=ROOT / "data").rows
    history = perfkit.history(ROOT / "data" / "example-history.csv")
    return {
        plots.changes: inductor.rows,
        plots.sides: inductor.ratios(),
        plots.compile_latency: inductor.wide(),
        plots.bars: inductor.measured(),
        plots.samples: paired.samples(),
        plots.operators: notebook.operators(paired),
        plots.trail: notebook.trail_points(paired),
        plots.optimizer_changes: optimizers,
        plots.optimizer_times: optimizers,
        plots.trend: history.trends(),
        plots.series: history.levels(0),
    }


def test_a_plot_draws_on_the_axes_that_it_is_given_and_returns_them():
    for plot, frame in frames().items():
        _, (mine, other) = pyplot.subplots(2)
        assert plot(frame, ax=mine) is mine and mine.has_data() and not other.has_data(), plot
        empty = plot(frame.iloc[:0])
        assert isinstance(empty, Axes) and 'id="perfkit-none"' in figure_html(empty.figure), plot
        with pytest.raises(perfkit.PerfkitError, match="needs a DataFrame with"):
            plot(pd.DataFrame({"x": [1]}))
        pyplot.close("all")


def test_a_threshold_is_not_rounded_and_a_name_is_not_mathematics(store):
    name = r"$\nosuch$"
    result = perfkit.compare(night("old", **{name: (1, 1)}), night("new", **{name: (1, 2)}), threshold="2.5%")
    ax = plots.changes(result.rows, threshold=result.thresholds.latency)
    ax.figure.savefig(io.BytesIO(), format="png")
    assert "2.5% threshold" in ax.get_xlabel() and "threshold 2.5%" in notebook.verdict(result).html


def with_incomparable_cases():
    """Three models take three times as long. One has a new batch size, and one gives wrong outputs."""
    models = ("slower", "resized", "wrong")
    old, new = (night(name, **dict.fromkeys(models, (4, time))) for name, time in (("old", 1), ("new", 3)))
    check = {"suite": "suite", "model": "wrong", "device": "cpu", "backend": "inductor", "metric": "accuracy"}
    samples = pd.concat([new.samples, table([check | {"status": "fail_accuracy"}])], ignore_index=True)
    samples.loc[samples["model"] == "resized", "batch_size"] = "3"
    return old, replace(new, samples=samples)


def test_a_case_with_a_new_batch_size_or_wrong_outputs_has_no_change_in_any_table_or_plot(store):
    old, new = with_incomparable_cases()
    result, several = perfkit.compare(old, new), perfkit.compare(old, new, replace(new, name="again"))
    texts = [perfkit.write(one, format) for one in (result, several) for format in ("table", "markdown")]
    shown = [line for text in texts for line in text.splitlines() if "inductor" in line and "latency" in line]
    shown += [" ".join(line) for line in lines(perfkit.style(result.rows.drop(columns="note")))]
    assert {line.strip("| ").split()[0] for line in shown if "×3.00" in line} == {"slower"}
    compiled = result.rows.query("backend == 'inductor'")
    assert [label.get_text() for label in plots.changes(compiled).get_yticklabels()] == ["slower"]
    assert [text.get_text() for text in plots.sides(result.ratios()).texts] == ["slower"]


def test_several_runs_have_a_column_each_and_the_worst_line_first(store):
    old, new = with_incomparable_cases()
    later = night("later", slower=(4, 0.5), resized=(4, 1.5))
    shown = notebook.side_by_side(perfkit.compare(old, new, later)).query("backend == 'inductor'")
    columns = ["model", "run_0", "run_1", "run_1_note", "run_2", "run_2_note"]
    assert shown[columns].replace("\xa0", " ", regex=True).to_numpy().tolist() == [
        ["slower", "1.00 s", "3.00 s", "▲ ×3.00", "500 ms", "▼ ÷2.00"],
        ["resized", "1.00 s", "3.00 s", "≠ incomparable", "1.50 s", "▲ +50.0%"],
        ["wrong", "1.00 s", "fail_accuracy", "✕ broke", "–", "− removed"],
    ]


def test_a_slowdown_of_microseconds_is_shown_as_any_other(store):
    result = perfkit.compare(night("old", a=(4e-6, 2e-6)), night("new", a=(4e-6, 6e-6)))
    (finding,) = html.fromstring(notebook.verdict(result).html).find_class("alarm")
    assert finding[0].text == "regression" and "×3.00" in finding.text_content()
    assert "microsecond" not in finding.text_content()
    for text in (
        perfkit.write(result, "table"),
        perfkit.write(result, "markdown"),
        perfkit.style(result.rows).to_html(),
    ):
        assert "2.00 µs" in text and "6.00 µs" in text


def test_format_changes_only_what_it_names(store):
    result = perfkit.compare(night("old", **{"<i>": (0.2, 0.1)}), night("new", **{"<i>": (0.2, 0.11)}))
    ratios = result.ratios()[["model", "compiled_new", "speedup_ratio"]]
    assert lines(perfkit.style(ratios).format({"speedup_ratio": "{:.4f}"}))[1] == ["<i>", "110 ms", "0.9091"]
    assert lines(perfkit.style(ratios).format(precision=2))[1] == ["<i>", "0.11", "0.91"]
    assert lines(perfkit.style(ratios).format("{}", subset="model"))[1][0] == "<i>"


def test_a_value_that_was_made_or_rescaled_is_shown_as_it_is(store, tmp_path):
    result = perfkit.compare(night("old", a=(0.2, 0.1), b=(0.2, 0.1)), night("new", a=(0.2, 0.11), b=(0.2, 0.15)))
    ratios = result.ratios().query("model == 'a'")[["model", "verdict", "compiled_old", "compiled_new"]]
    ratios["change"], ratios["latency"] = -26.7, 1000 * ratios["compiled_new"]
    ratios["compiled_new"] *= 1000
    assert [line[2:] for line in lines(perfkit.style(ratios))] == [
        ["Compiled old", "compiled_new", "change", "latency"],
        ["100 ms", "110", "-26.7", "110"],
    ]
    rows = result.changes().query("model == 'b'")[["model", "unit", "new", "change"]]
    assert lines(perfkit.style(rows))[1] == ["b", "150 ms", "+50.0%"]
    assert lines(perfkit.style(rows.assign(new=rows.new * 1000, change=rows.change * 100)))[1][2:] == ["150", "50.0"]
    assert lines(perfkit.style(rows[["model", "change"]].assign(low=70.0, high="x")))[1] == ["b", "+50.0%", "70.0", "x"]
    ratios.to_parquet(tmp_path / "ratios.parquet")  # the mark on perfkit's own numbers is in no one's way
    assert pd.read_parquet(tmp_path / "ratios.parquet").equals(ratios)


def test_each_ratio_has_its_own_verdict_and_empty_columns_are_left_out(store):
    def run(name, compiling):
        timed = night(name, a=(2, 1))
        compile_time = timed.samples.tail(1).assign(metric="compile_latency", value=compiling)
        return replace(timed, samples=pd.concat([timed.samples, compile_time]))

    page = parsed(perfkit.style(perfkit.compare(run("old", 10.0), run("new", 20.0)).ratios()))
    assert [cell.text_content().strip() for cell in page.find_class("bad")] == ["0.50▲\xa0regression"]
    assert "unchanged" not in page.find(".//table").text_content() and page.xpath("//tr/@data-verdict") == [
        "regression"
    ]
    plain = perfkit.compare(night("old", a=(2, 1)), night("new", a=(2, 1)))
    assert not [heading for heading in lines(perfkit.style(plain.ratios()))[0] if heading.startswith("Compile ")]


def test_a_terminals_control_characters_do_not_reach_the_csv(store):
    name = "a\x1b[31m\x07"
    text = perfkit.write(perfkit.compare(night("old", **{name: (1, 1)}), night("new", **{name: (1, 2)})), "csv")
    assert "a\ufffd[31m\ufffd" in text and "\x1b" not in text


def test_a_users_own_numbers_get_no_unit_and_keep_their_index(store):
    own = pd.DataFrame({"change": [5], "low": [1], "high": [3], "latency": [12.5]}, index=[64])
    assert lines(perfkit.style(own)) == [["", "change", "low", "high", "latency"], ["64", "5", "1", "3", "12.5"]]
    ratios = perfkit.compare(night("old", a=(2, 1)), night("new", a=(2, 1))).ratios()
    assert lines(perfkit.style(ratios[["compiled_new"]].describe()))[1] == ["count", "1.00"]
    assert lines(perfkit.style(ratios.groupby("backend")[["compiled_new"]].count()))[-1] == ["inductor", "1"]
