"""perfkit as a stranger gets it: from a wheel or a git URL, outside the checkout, with the README's commands."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from dataclasses import replace

import nbformat
import pytest
from conftest import ROOT
from evaluation import library

import perfkit

pytestmark = pytest.mark.slow


def as_if_sure(result):
    """One pair of processes proves no slowdown, and more are slow. So the diagnosis is asked as if it were proven."""
    return replace(result.diagnosis, row=result.diagnosis.row._replace(verdict="regression"))


def install(folder, source):
    """A new environment. It borrows this one's libraries, but not its perfkit, which only a .pth file brings in."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "env"], check=True)
    (site,) = (folder / "env").glob("lib/*/site-packages")
    pip = [sys.executable, "-m", "pip", "--python", folder / "env/bin/python", "install", "--quiet", "--no-deps"]
    subprocess.run([*pip, source], check=True)
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    (folder / "env" / "share").symlink_to(f"{sys.prefix}/share")  # nbconvert's templates
    decoy = folder / "jupyter" / "kernels" / "python3" / "kernel.json"
    decoy.parent.mkdir(parents=True)
    decoy.write_text(json.dumps({"argv": ["false"], "display_name": "another Python", "language": "python"}))
    env = {name: value for name, value in os.environ.items() if name not in ("PERFKIT_STORE", "PYTHONPATH")}
    env |= {"PATH": f"{folder}/env/bin:{env['PATH']}", "JUPYTER_PATH": str(folder / "jupyter")}

    def shell(line, cwd=folder):
        done = subprocess.run(line, shell=True, cwd=cwd, env=env, capture_output=True, text=True, timeout=900)
        assert done.returncode == 0 and "Traceback" not in done.stderr, f"{line}\n{done.stderr}"
        return done.stdout

    assert shell("python -c 'import perfkit; print(perfkit.__file__)'").startswith(str(site))
    return shell


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A repository of what the checkout holds now."""
    folder = tmp_path_factory.mktemp("source")
    for name in ("perfkit", "notebooks", "data"):
        ignore = shutil.ignore_patterns("__pycache__", ".*")
        shutil.copytree(ROOT / name, folder / name, ignore=ignore)
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    for command in ("init --quiet", "add --all", "commit --quiet --message All"):
        library.git(folder, *command.split())
    return folder


def test_from_a_git_url_an_edited_notebook_reports_without_torch(source, tmp_path):
    shell = install(tmp_path, f"git+{source.as_uri()}")
    shell("perfkit init space")
    path = tmp_path / "space" / "notebooks" / "regression.ipynb"
    notebook = nbformat.read(path, 4)
    cell = "import sys\nprint('in', sys.prefix, len(result.rows), 'rows; torch', 'torch' in sys.modules)"
    notebook.cells.append(nbformat.v4.new_code_cell(cell))
    nbformat.write(notebook, path)
    assert shell("perfkit init space").strip() == ""
    page = shell("perfkit report example-inductor --notebook notebooks/regression.ipynb", cwd=path.parent.parent)
    assert f"in {tmp_path}/env 20 rows; torch False" in (tmp_path / "space" / page.strip()).read_text()


@pytest.mark.measures
def test_from_a_wheel_the_commands_of_the_readme_work(source, tmp_path):
    subprocess.run([sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", tmp_path, source], check=True)
    shell, space = install(tmp_path, next(tmp_path.glob("*.whl"))), tmp_path / "space"
    shell("perfkit init space")
    hashes = library.make(space / "mylib", commits=2, first={1: 100})
    library.git(space / "mylib", "tag", "v1.0", hashes[0])
    (space / "bench.py").write_text(library.WORKLOADS.replace("def first", "def model"))
    (space / "nightly.toml").write_text('workloads = "micro/mlp"\nbackends = "eager"\nprocesses = 1\n')
    (space / "envs").mkdir()
    for name in ("monday", "tuesday"):
        (space / "envs" / name).symlink_to(tmp_path / "env")
    # The same commands, with less sampling. Only explain compiles.
    once = " --threads single --processes 1 --compiles 0"
    less = {"run": f"{once} --backends eager", "ab": f"{once} --backends eager", "confirm": " --threshold 90%"}
    less |= {"explain": once, "bisect": " --threads single --backends eager --threshold 50%"}
    blocks = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL))
    lines = re.findall(r"^perfkit [^#\n]+", blocks, re.MULTILINE)
    shown = {verb: shell(line + less.get(verb, ""), space) for line in lines if (verb := shlex.split(line)[1])}
    assert "5 cases regressed" in shown["compare"] and hashes[1][:12] in shown["bisect"] and "paired" in shown["ab"]
    assert all((space / shown[verb].strip()).stat().st_size for verb in ("report", "nightly"))
    found = as_if_sure(perfkit.compare("explain-pointwise", store=space / "data")).conclusion
    assert found.kind == "vectorisation" and "no longer vectorised" in shown["explain"]
    report = space / "reports" / "explain-pointwise"
    assert "-auto tmp = at::vec::Vectorized" in (report / "issue.md").read_text()
    assert json.loads((report / "target.trace.json").read_text())["traceEvents"]
