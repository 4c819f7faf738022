"""Find, or install once, the interpreter that a side names."""

from __future__ import annotations

import contextlib
import hashlib
import importlib.util
import os
import re
import shutil
import subprocess
import sys
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

from perfkit.disk import locked
from perfkit.errors import PerfkitError
from perfkit.locations import locate
from perfkit.measuring import cache
from perfkit.measuring.nightlies import PREFIX, DatedBuild, Install, installers_reason
from perfkit.privacy import redact

PIP = "pip>=23.2.1"  # 23.0.1 rejects a wheel of PyTorch's index that spells its name otherwise, as Jinja2 does
_REQUIREMENT = re.compile(r"nightly:|[A-Za-z][\w.\[\],-]*\s*(==|>=|<=|~=|<|>|@)|torch(\s|$)|.*\.whl(\s|$)")
# In a dry run, perfkit's own interpreter stands in for a requirement whose packages it has, in any version.
DRY_RUN = ContextVar("dry_run", default=False)


class Interpreter(NamedTuple):
    executable: str
    env: dict[str, str]  # what activating its environment would set


def find(python: str, index_url: str = "") -> Interpreter:
    """`python` is an executable, a venv's or conda environment's folder, a conda name, requirements or a nightly."""
    # Never resolve links: a venv's python is a link to the one that it was made from.
    path = locate(python or sys.executable).absolute()
    if path.is_dir() and (path / "bin" / "python").exists():
        path = path / "bin" / "python"
    elif not path.is_file() or path.suffix == ".whl":
        if is_requirement(python):
            path = _install(python, index_url)
        elif found := shutil.which(python) or _conda_named(python):
            path = Path(found)
        else:
            raise PerfkitError(
                f"{python} is no interpreter. Give a python executable, the folder of a venv or conda environment, "
                "a requirement such as torch==2.13.0, or nightly:2026-08-22."
            )
    cache.note_use(path)
    prefix = path.parent.parent
    env = {"PATH": f"{path.parent}{os.pathsep}{os.environ.get('PATH', os.defpath)}"}
    if (prefix / "conda-meta").is_dir() and os.environ.get("CONDA_PREFIX") != str(prefix):
        env |= _activate(prefix, env)
    return Interpreter(str(path), env)


def is_requirement(python: str) -> bool:
    path = locate(python)
    return bool(_REQUIREMENT.match(python)) and (path.suffix == ".whl" or not os.path.isfile(path))  # noqa: PTH113


def _has_packages(requirements: list[str]) -> bool:
    names = (re.split(r"\W", requirement)[0] for requirement in requirements)
    return all(name and importlib.util.find_spec(name) for name in names)


def _conda_named(name: str) -> Path | None:
    with contextlib.suppress(OSError):
        for line in (Path.home() / ".conda" / "environments.txt").read_text().splitlines():
            if Path(line).name == name and Path(line, "bin", "python").exists():
                return Path(line, "bin", "python")
    return None


def _activate(prefix: Path, env: dict[str, str]) -> dict[str, str]:
    """Run a conda environment's activation scripts, which is where its compiler is named."""
    env = {**env, "CONDA_PREFIX": str(prefix)}
    script = 'for f in "$CONDA_PREFIX"/etc/conda/activate.d/*.sh; do [ -f "$f" ] && . "$f" >&2; done; env -0'
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        done = subprocess.run(["bash", "-c", script], env=os.environ | env, capture_output=True, timeout=60)
        for entry in filter(None, done.stdout.split(b"\0")):
            name, _, value = os.fsdecode(entry).partition("=")
            if os.environ.get(name) != value:
                env[name] = value
    return env


def _install(name: str, index_url: str) -> Path:
    """A cached venv that holds a nightly, or pip's requirements."""
    requirements = name.split()
    nightly = DatedBuild.parse(name, index_url) if name.startswith(PREFIX) else None
    identity = tuple(nightly) if nightly else (requirements, index_url)
    key = hashlib.sha256(repr((*identity, sys.version_info[:2])).encode()).hexdigest()[:16]
    folder = cache.cache_folder() / "environments" / key
    python = folder / "bin" / "python"
    finished = folder / cache.DESCRIPTION
    if (
        DRY_RUN.get()
        and not finished.exists()
        and _has_packages(["torch", *nightly.packages] if nightly else requirements)
    ):
        return Path(sys.executable)
    with locked(folder.with_suffix(".installing")):  # not the venv's own folder, which a failure deletes
        if finished.exists() and python.exists():
            return python
        print(f"Installing {redact(name)} into {folder}", file=sys.stderr)
        try:
            _run(name, [sys.executable, "-m", "venv", "--clear", str(folder)], "Python needs its venv module.")
            _upgrade_pip(python)
            plain = Install(requirements, index_url, "Check the version. For a nightly, write nightly:DATE.")
            for wanted, index, advice in nightly.installs(python) if nightly else [plain]:
                where = ["--index-url", index] if index else []
                _run(name, [str(python), "-m", "pip", "install", *where, "--", *wanted], advice)
        except PerfkitError:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        finished.write_text(redact(name))
    cache.note_growth()
    return python


def _upgrade_pip(python: Path) -> None:
    """Only if it is too old. The install goes on if this fails, since the old pip can install most things."""
    command = [str(python), "-m", "pip", "install", "--retries", "1", PIP]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        print(f"pip could not be upgraded, and may reject some wheels:\n{installers_reason(done)}", file=sys.stderr)


def _run(name: str, command: list[str], advice: str) -> None:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise PerfkitError(f"{redact(name)} could not be installed:\n{installers_reason(done)}\n{advice}".rstrip())
