"""What was released goes on working: its outputs, its names, and the notebooks that `perfkit init` copied."""

import json
import re

import pytest
from released import pin

import perfkit


def only_released(now, then):
    """`now` without the JSON fields that were added since."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {name: only_released(now[name], then[name]) for name in then if name in now}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return [only_released(*pair) for pair in zip(now, then, strict=True)]
    if isinstance(then, float):
        return pytest.approx(now)
    return now


@pytest.mark.parametrize("name", pin.NAMES)
def test_every_format_gives_what_it_gave(name):
    folder = pin.HERE / "outputs" / name
    pinned = {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*.*")}
    now = pin.outputs(name)
    assert sorted(now) == sorted(pinned)
    for file, text in pinned.items():
        if file == "json.txt":
            assert json.loads(text) == only_released(json.loads(now[file]), json.loads(text))
        else:
            assert rounded(now[file]) == rounded(text), file


def rounded(text):
    """The last digits of a float depend on the processor and on SciPy's version."""
    return re.sub(r"\d\.\d{10,}(e-\d+)?", lambda number: f"{float(number[0]):.8g}", text)


def test_every_public_name_is_still_there():
    now, then = pin.surface(), json.loads((pin.HERE / "surface.json").read_text())
    lost = [
        (group, owner, name)
        for group, owners in then.items()
        for owner, names in owners.items()
        for name in names
        if name not in now[group][owner]
    ]
    assert lost == []


@pytest.mark.parametrize(
    ("name", "run", "shown"),
    [
        ("regression", "example-inductor", "Inductor ratio (old/new)"),
        ("backends", "example-backends", "Model by backend"),
        ("optimizers", "example-optimizers", "Change in step time"),
        ("investigate", "example-investigation", "no longer vectorised"),
    ],
)
def test_a_released_notebook_still_reports(tmp_path, name, run, shown):
    report = perfkit.report(run, notebook=pin.HERE / "notebooks" / f"{name}.ipynb", out=tmp_path, store=pin.EXAMPLES)
    assert shown in report.path.read_text()


def test_the_released_history_notebook_still_reports(tmp_path):
    source, notebook = pin.EXAMPLES / "example-history.csv", pin.HERE / "notebooks" / "history.ipynb"
    assert "synthetic_conv" in perfkit.history_report(source, notebook=notebook, out=tmp_path).read_text()
