"""An option is declared once, and reaches the command, the Python function and the TOML files."""

import inspect
import pickle
import subprocess
import sys

import pytest
import typer

import perfkit
from perfkit import notebook, options
from perfkit.cli import app
from perfkit.nights.config import load_config

FUNCTIONS = [name for name in perfkit.__all__ if name.islower()]
GROUPS = {
    "run": options.RunOptions,
    "ab": options.AbOptions,
    "confirm": options.ConfirmOptions,
    "bisect": options.BisectOptions,
    "explain": options.ExplainOptions,
    "compare": options.CompareOptions,
    "report": options.ReportOptions,
}


@pytest.mark.parametrize(("name", "group"), GROUPS.items())
def test_a_declared_option_is_a_flag_and_a_keyword(name, group):
    function = getattr(perfkit, name)
    keywords = inspect.signature(function).parameters
    flags = [flag.name for flag in typer.main.get_command(app).commands[name].params]
    for keyword, option in options.declared(group).items():
        assert keywords[keyword].default == option.default
        assert option.flag.help in function.__doc__
        assert (keyword in flags) != option.flag.python_only


@pytest.mark.parametrize(
    ("name", "defaults"),
    [
        ("run", {"processes": 3, "compiles": 1, "timeout": 1800}),
        ("ab", {"processes": 48, "compiles": 6, "timeout": 1800, "budget": 120}),
        ("confirm", {"timeout": 1800, "budget": 120}),
        ("bisect", {"processes": 48, "compiles": 6, "timeout": None, "budget": 120, "build_timeout": 14400}),
        ("explain", {"processes": 48, "compiles": None, "timeout": None, "budget": 300}),
    ],
)
def test_each_function_keeps_its_released_defaults(name, defaults):
    keywords = inspect.signature(getattr(perfkit, name)).parameters
    assert {keyword: keywords[keyword].default for keyword in defaults} == defaults


@pytest.mark.parametrize("name", FUNCTIONS)
def test_an_unknown_keyword_names_the_function(name):
    with pytest.raises(perfkit.PerfkitError, match=rf"'zzz' in perfkit\.{name}\(\)") as caught:
        getattr(perfkit, name)(zzz=1)
    assert isinstance(caught.value, TypeError)


def test_an_unknown_keyword_is_refused_before_any_work_with_the_nearest():
    with pytest.raises(TypeError, match=r"perfkit\.report\(\)\. Did you mean threshold"):
        perfkit.report("no-such-run", treshold="5%")
    with pytest.raises(TypeError, match=r"perfkit\.notebook\.page\(\)\. Did you mean threshold"):
        notebook.page(None, "no-such-run", example="", treshold="5%")


def test_a_public_function_can_be_sent_to_a_process_pool():
    for function in (perfkit.load, perfkit.compare, notebook.page):
        assert pickle.loads(pickle.dumps(function)) is function


def test_help_does_not_wait_for_pandas():
    code = "import sys, perfkit.cli; sys.exit(bool({'pandas', 'numpy', 'scipy'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    "line",
    [
        "timeout = 5",
        "budget = 1.5",
        "threshold = 0",
        'threshold = "5%"',
        "processes = true",
        'cores = ["0-3", 5]',
        'env = ["A=1"]',
        "env = {A = 1}",
        "freezing = [true, false]",
        "options = [{cpp.simdlen = 1}, {}]",
    ],
)
def test_a_config_takes_each_released_form(write, line):
    (job,) = load_config(write("nightly.toml", f'workloads = "micro"\n{line}')).jobs
    assert set(job) == {"name", "workloads", line.split()[0]}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("processes = 1.5", "processes cannot be 1.5. Give a whole number."),
        ("python = 3", "python cannot be 3. Give text in quotes."),
        ("confirm = 1", "confirm cannot be 1. Give true or false."),
        ("store = 1", "store cannot be 1. Give text in quotes."),
        ("proceses = 1", "a job has no setting called 'proceses'. Did you mean processes"),
        ('shard = "1/2"', "a job has no setting called 'shard'."),
        ('[[job]]\nstore = "x"', "a job has no setting called 'store'. Put it above the first [[job]]."),
    ],
)
def test_a_wrong_setting_is_refused_with_its_file_and_the_next_step(write, line, message):
    path = write("nightly.toml", f'workloads = "micro"\n{line}')
    with pytest.raises(perfkit.PerfkitError) as caught:
        load_config(path)
    assert f"{path}: {message}" in str(caught.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('workloads = "micro"\nthread = "single"', "Did you mean threads"),
        ('[group]\nworkloads = "micro"', "double brackets"),
        ("workloads =", "cannot be read as TOML"),
    ],
)
def test_a_wrong_suite_file_is_refused(write, text, message):
    with pytest.raises(perfkit.PerfkitError, match=rf"suite\.toml.*{message}"):
        perfkit.cases(str(write("suite.toml", text)))
