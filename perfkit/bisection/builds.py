"""The things that a bisection searches: a list of interpreters, or the commits of a repository and their builds."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import shutil
import signal
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from perfkit.details import Point
from perfkit.disk import locked
from perfkit.errors import PerfkitError
from perfkit.locations import locate
from perfkit.measuring import interpreters
from perfkit.measuring.plan import Side
from perfkit.privacy import redact

SHORT = 12  # characters of a hash
LOG_END = 100_000  # characters of a build's log in which to find its last line
_BUILD_VARIABLES = re.compile(r"CC|CXX|(C|CXX|CPP|LD)FLAGS|DEBUG|REL_WITH_DEB_INFO|BLAS|(USE|CMAKE|TORCH_CUDA)_\w+")
_OWN_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")  # in a hook these would aim git at the user's tree
_TOO_FEW_BUILDS = "--builds needs two or more builds, the oldest first. Give it once for each."


class Unbuildable(Exception):
    """The message says why, and where the log is."""


@dataclass(frozen=True)
class BuildSequence:
    """Builds in order, the good one first."""

    among: str  # builds or commits
    points: list[Point]
    build: Callable[[int], Side]  # raises Unbuildable
    remark: str = ""


def of_interpreters(pythons: list[str], side: Side) -> BuildSequence:
    """Each is a `--python`, with `#REV` after it if its torch does not say which commit it is."""
    if len(pythons) < 2:
        raise PerfkitError(_TOO_FEW_BUILDS)
    executables = []
    points = []
    for python in pythons:
        parts = re.fullmatch(r"(?P<python>.+?)(?:#(?P<commit>[\w./~^-]+))?", python, re.DOTALL)
        if not parts:
            raise PerfkitError(_TOO_FEW_BUILDS)
        executables.append(parts["python"])
        points.append(Point(redact(parts["python"]), parts["commit"] or ""))

    def build(place: int) -> Side:
        try:
            interpreters.find(executables[place], side.index_url)
        except PerfkitError as error:
            raise Unbuildable(str(error)) from None
        return replace(side, python=executables[place])

    return BuildSequence("builds", points, build)


class Repository:
    """The user's repository is only ever read. Each commit is checked out and built in the cache."""

    def __init__(self, path: str | os.PathLike[str], command: str, timeout: float) -> None:
        self.path = locate(path).absolute()
        self.command = command
        self.timeout = timeout
        self.recipe = _recipe(command)
        self.folders = [""]  # those of a checkout that go on the PYTHONPATH
        if not shutil.which("git"):
            raise PerfkitError("--repo needs git, and it is not on the PATH. Install it.")
        try:
            self.objects = _git(self.path, "rev-parse", "--path-format=absolute", "--git-common-dir")
            self.within = _git(self.path, "rev-parse", "--show-prefix")
        except Unbuildable as error:
            raise PerfkitError(f"{path} is not a git repository ({error}). Name a clone with --repo.") from None

    def look_beside(self, file: str) -> None:
        """A workload file in the repository imports its neighbours from the checkout, not from the working tree."""
        if Path(file).is_relative_to(self.path.resolve()):
            self.folders.append(str(Path(file).parent.relative_to(self.path.resolve())))

    def commit(self, revision: str, flag: str) -> str:
        """A PyTorch nightly is built on a side branch, from the commit that its message names."""
        try:
            found = _git(self.path, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
            subject = _git(self.path, "log", "-1", "--format=%s", found)
            source = re.search(r"nightly release \(([0-9a-f]{40})\)", subject)
            return self.commit(source[1], flag) if source else found
        except Unbuildable:
            raise PerfkitError(f"{self.path} has no commit {revision!r}. Check {flag}, or `git fetch` it.") from None

    def line(self, good: str, bad: str, side: Side) -> BuildSequence:
        first, last = self.commit(good, "--good"), self.commit(bad, "--bad")
        options = "--no-show-signature", "--format=%H%x00%ci%x00%s"
        later = _git(self.path, "log", *options, "--first-parent", "--reverse", f"{first}..{last}")
        if not later:
            problem = "are the same commit" if first == last else "are in the wrong order"
            raise PerfkitError(f"--good {good} and --bad {bad} {problem}. Were they swapped?")
        later_points = [_point(line) for line in later.split("\n")]
        try:  # `good` itself, unless that is on another branch, as a release is: then where the two branches part
            start = _point(_git(self.path, "log", *options, "-1", f"{later_points[0].commit}^", "--"))
        except Unbuildable:
            raise PerfkitError(f"{good} and {bad} share no history in {self.path}. Is it a shallow clone?") from None
        points = [start, *later_points]
        remark = ""
        if start.commit != first:
            remark = f"{good} is on another branch, so the search starts at {start.id}, its merge base with {bad}."
        return BuildSequence("commits", points, lambda place: self.build(points[place].commit, side), remark)

    def build(self, commit: str, side: Side) -> Side:
        interpreter = interpreters.find(side.python, side.index_url)
        key = repr([self.objects, self.recipe, interpreter.executable, sorted(side.env.items())])
        digest = hashlib.sha256(key.encode()).hexdigest()[:SHORT]
        home = interpreters.cache_folder() / "builds" / digest / commit[:SHORT]
        checkout = home / "checkout"
        with locked(home) as lock:  # a build that outlived a killed search still holds this
            if not (home / "built").exists():
                shutil.rmtree(checkout, ignore_errors=True)
                self._check_out(commit, checkout)
                self._run(checkout / self.within, _environment() | interpreter.env | side.env, home / "build.log", lock)
                (home / "built").touch()
        return self._side_in(checkout / self.within, side)

    def _side_in(self, top: Path, side: Side) -> Side:
        """`side`, importing from a checkout, and with the checkout's own environment if its build made one."""
        folders = dict.fromkeys(top / name for name in [*self.folders, "src", "python"])
        path = [str(folder) for folder in folders if folder.is_dir()]
        inherited = side.env.get("PYTHONPATH", os.environ.get("PYTHONPATH"))
        if inherited:
            path.append(inherited)
        python = str(top / ".venv") if (top / ".venv" / "bin" / "python").exists() else side.python
        return replace(side, python=python, env=side.env | {"PYTHONPATH": os.pathsep.join(path)})

    def _check_out(self, commit: str, checkout: Path) -> None:
        _git(checkout.parent, "clone", "--quiet", "--shared", "--no-checkout", self.objects, str(checkout))
        _git(checkout, "checkout", "--quiet", "--detach", commit)
        if (checkout / ".gitmodules").exists():
            with contextlib.suppress(Unbuildable):  # a submodule's address may be relative to the real origin
                _git(checkout, "remote", "set-url", "origin", _git(self.path, "remote", "get-url", "origin"))
            _git(checkout, "submodule", "update", "--quiet", "--init", "--recursive")

    def _run(self, folder: Path, env: dict[str, str], log: Path, lock: int) -> None:
        if not self.command:
            return
        with log.open("wb") as output:
            try:
                process = subprocess.Popen(
                    self.command, shell=True, cwd=folder, env=env, pass_fds=[lock], start_new_session=True,
                    stdin=subprocess.DEVNULL, stdout=output, stderr=output,
                )  # fmt: skip
            except FileNotFoundError:
                raise Unbuildable(f"it has no folder {self.within}") from None
            try:
                status = process.wait(self.timeout)
            except subprocess.TimeoutExpired:
                raise Unbuildable(f"its build took over {self.timeout:g} s (--build-timeout); see {log}") from None
            finally:
                with contextlib.suppress(OSError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        if status:
            lines = redact(log.read_text(errors="replace")[-LOG_END:], env).strip().splitlines()
            last = lines[-1] if lines else "no output"
            raise Unbuildable(f"its build exited with {status} ({last[:200]}); see {log}")


def _point(logged: str) -> Point:
    commit, time, subject = logged.split("\0", 2)
    return Point(commit[:SHORT], commit, time, subject)


def _recipe(command: str) -> str:
    """What decides a build, besides its commit: the command, the scripts that it names, and the usual variables."""
    scripts = []
    for word in re.findall(r"""'[^']*'|"[^"]*"|[^\s;&|]+""", command):
        path = Path(word.strip("'\"")).expanduser()
        if _is_script(path):
            scripts.append(path.read_bytes())
    variables = sorted((name, value) for name, value in os.environ.items() if _BUILD_VARIABLES.fullmatch(name))
    return hashlib.sha256(repr([command, variables, scripts]).encode()).hexdigest()


def _is_script(path: Path) -> bool:
    if not (path.is_absolute() and os.access(path, os.R_OK) and path.is_file()):
        return False
    return path.suffix in (".sh", ".py") or os.access(path, os.X_OK)


def _environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _OWN_VARIABLES}


def _git(folder: Path, *arguments: str) -> str:
    command = ["git", "-C", str(folder), *arguments]
    done = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, env=_environment())
    if done.returncode:
        raise Unbuildable(redact(done.stderr.decode(errors="replace")).strip().rpartition("\n")[2])
    return done.stdout.decode(errors="replace").strip("\n")
