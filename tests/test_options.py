"""The public functions' signatures, and the flags and TOML settings that stand for their keywords."""

import ast
import inspect
import pickle
import re
import subprocess
import sys
import typing

import pytest
from conftest import cli

import perfkit
from perfkit import notebook
from perfkit.cli import app, cause_commands
from perfkit.cli.flags import FLAGS
from perfkit.measuring.matrix import AXES
from perfkit.nights.config import load_config
from perfkit.notebook.magic import perfkit_magic

FUNCTIONS = [name for name in perfkit.__all__ if name.islower()]
PYTHON_ONLY = {"inputs", "details", "suite", "model", "variant"}


def keywords_of(command):
    name = "import_runs" if command == "import" else command.replace("-", "_")
    return inspect.signature(getattr(perfkit, name)).parameters


def flags_of(command):
    return {flag.name: flag for flag in app.commands[command].params if flag.param_type_name == "option"}


@pytest.mark.parametrize("command", app.commands)
def test_a_commands_flags_are_keywords_of_its_function(command):
    callback = cause_commands._look_into if command in ("explain", "shrink") else app.commands[command].callback
    used_by_the_command = inspect.signature(callback).parameters
    assert flags_of(command).keys() - used_by_the_command.keys() <= keywords_of(command).keys()


@pytest.mark.parametrize("command", sorted(app.commands.keys() - {"demo"}))
def test_a_functions_keywords_are_flags_of_its_command(command):
    keywords = {name for name, keyword in keywords_of(command).items() if keyword.kind == keyword.KEYWORD_ONLY}
    assert keywords - PYTHON_ONLY <= flags_of(command).keys()


@pytest.mark.parametrize("command", app.commands)
def test_help_lists_every_flag_with_the_functions_default_in_80_columns(command, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    text = cli(command, "--help").stdout
    assert max(map(len, text.splitlines())) <= 80
    keywords = keywords_of(command)
    for name, flag in flags_of(command).items():
        assert re.search(rf"^  {flag.opts[0]}\s", text, re.MULTILINE)
        if name in keywords and type(keywords[name].default) in (int, float):
            assert flag.help.endswith(f"[default: {keywords[name].default:g}]")


def test_help_gives_each_axis_its_default():
    assert {name: FLAGS[name].default for name in AXES} == {name: values[0] for name, values in AXES.items()}


def test_help_has_the_usual_flags_first_and_the_others_in_groups():
    _, usual, *groups = re.split(r"^\S.*:\n", cli("ab", "--help").stdout, flags=re.MULTILINE)
    assert "--baseline-python" in usual and "--slurm" not in usual
    assert any("--shard" in group and "--slurm" in group and "--dtype" not in group for group in groups)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_public_function_has_a_plain_typed_signature(name):
    function = getattr(perfkit, name)
    assert not hasattr(function, "__wrapped__") and not hasattr(function, "__signature__")
    assert typing.get_type_hints(function).keys() == {*inspect.signature(function).parameters, "return"}
    with pytest.raises(TypeError, match=rf"{name}\(\) got an unexpected keyword argument 'zzz'"):
        function(zzz=1)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_public_function_has_a_return_type_and_an_example_that_fits_it(name):
    function = getattr(perfkit, name)
    assert typing.get_type_hints(function)["return"] is not typing.Any
    examples = ast.parse("\n".join(re.findall(r">>> (.*)", function.__doc__)))
    calls = [node for node in ast.walk(examples) if isinstance(node, ast.Call)]
    calls = [call for call in calls if ast.unparse(call.func) == f"perfkit.{name}"]
    assert calls
    for call in calls:
        inspect.signature(function).bind(*call.args, **{keyword.arg: None for keyword in call.keywords})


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


def test_a_message_names_the_flag_in_python_too(store):
    with pytest.raises(perfkit.PerfkitError, match="^--compile-threshold cannot be"):
        perfkit.compare("a", compile_threshold=7)
    assert "--compile-threshold cannot be" in cli("compare", "a", "--compile-threshold", "7").stderr


def test_an_interrupt_is_one_line_in_a_notebook_and_says_what_is_kept(store, monkeypatch):
    def interrupt(plan, journal, *arguments):
        journal.entries.append(None)
        raise KeyboardInterrupt

    monkeypatch.setattr("perfkit.measuring.session.measure", interrupt)
    with pytest.raises(KeyboardInterrupt) as caught:
        perfkit.run("micro/mlp", name="monday")
    (line,) = caught.value._render_traceback_()
    assert line.startswith("perfkit: interrupted. What monday has measured is kept.") and "--resume" in line


@pytest.mark.parametrize(
    ("arguments", "flag"),
    [
        (["ab", "--extend", "a", "--optimizer", "Adam"], "--optimizer"),
        (["ab", "--extend", "a", "--target-python", "b"], "--target-python"),
        (["explain", "--from", "a", "--target-option", "b=1"], "--target-option"),
        (["explain", "--from", "a", "--python", "b"], "--python"),
    ],
)
def test_what_a_stored_run_decides_cannot_be_given(store, arguments, flag):
    assert f"Leave out {flag}." in cli(*arguments).stderr


@pytest.mark.parametrize("command", ["run", "ab"])
def test_a_dry_run_never_resumes(store, command):
    done = cli(command, "--resume", "--dry-run")
    assert done.returncode == 2 and "No workload was named" in done.stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--proceses 1", "Did you mean.*--processes"),
        ("--note 'open", "No closing quotation"),
        ("micro", "takes no workload"),
        ("--gate", "takes no --gate"),
        ("--baseline micro/mlp --target micro/conv", "the cell has no use"),
        ("--stmt 1 --baseline-stmt 2 --target-stmt 3", "a third has no place"),
        ("--help", "Nothing was measured"),
    ],
)
def test_the_magic_refuses_a_wrong_line(store, line, message):
    with pytest.raises(perfkit.PerfkitError, match=message):
        perfkit_magic(line, "1 + 1")


def test_a_public_function_can_be_sent_to_a_process_pool():
    for function in (perfkit.load, perfkit.compare, notebook.choose_runs):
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
