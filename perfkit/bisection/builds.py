"""The things that a bisection searches: a list of interpreters, or the commits of a repository and their builds."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import math
import os
import re
import shutil
import signal
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from perfkit.case import Key
from perfkit.details import Point
from perfkit.disk import locked
from perfkit.errors import PerfkitError
from perfkit.locations import locate
from perfkit.measuring import cache, interpreters
from perfkit.measuring.plan import Side
from perfkit.privacy import redact

SHORT = 12  # characters of a hash
LOG_END = 100_000  # characters of a build's log in which to find its last line
_BUILD_VARIABLES = re.compile(r"CC|CXX|(C|CXX|CPP|LD)FLAGS|DEBUG|REL_WITH_DEB_INFO|BLAS|(USE|CMAKE|TORCH_CUDA)_\w+")
_OWN_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")  # in a hook these would aim git at the user's tree
_MARKS_OF_NO_CODE = ("pyvenv.cfg", "conda-meta", "samples.parquet", "report.ipynb")


class Unbuildable(PerfkitError):
    """The message says why, and where the log is."""


@dataclass(frozen=True)
class Line:
    """Builds or commits in order, the good one first."""

    among: str  # builds or commits
    points: list[Point]
    build: Callable[[int], Side]  # of a place; raises Unbuildable
    remark: str = ""

    @property
    def last(self) -> int:
        return len(self.points) - 1

    def stretch(self, key: Key, left: int, right: int, row: Any) -> dict[str, Any]:
        """The fields of a `Stretch`. `row` compares its two places, or is None if they were not compared."""
        fields: dict[str, Any] = {"key": key, "among": self.among, "line": self.points[0].id}
        fields |= {"left": self.points[left], "right": self.points[right]}
        if row is not None:
            for name in ("old", "new", "change", "low", "high"):
                if not math.isnan(value := getattr(row, name)):
                    fields[name] = float(value)
            if row.old_failed:
                fields["old"] = row.old_status
            if row.new_failed:
                fields["new"] = row.new_status
        return fields


def of_interpreters(builds: Sequence[str], side: Side) -> Line:
    """Each is a `--python`, with `#REV` after it if its torch does not say which commit it is."""
    if len(builds) < 2 or not all(builds):
        raise PerfkitError("--builds needs two or more builds, the oldest first. Give it once for each.")
    pythons = [re.sub(r"(?<=.)#[\w./~^-]+$", "", build) for build in builds]
    points = [
        Point(redact(python), build[len(python) + 1 :], place=place)
        for place, (python, build) in enumerate(zip(pythons, builds, strict=True))
    ]
    return Line("builds", points, lambda place: replace(side, python=pythons[place]))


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
            self.top = Path(_git(self.path, "rev-parse", "--show-toplevel")) if self._has_tree() else self.path
            self.within = _git(self.path, "rev-parse", "--show-prefix")
        except Unbuildable as error:
            raise PerfkitError(f"{path} is not a git repository ({error}). Name a clone with --repo.") from None

    def _has_tree(self) -> bool:
        return _git(self.path, "rev-parse", "--is-inside-work-tree") == "true"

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

    def line(self, good: str, bad: str, side: Side) -> Line:
        first, last = self.commit(good, "--good"), self.commit(bad, "--bad")
        options = "--no-show-signature", "--format=%H%x00%ci%x00%s"
        later = _git(self.path, "log", *options, "--first-parent", "--reverse", f"{first}..{last}")
        if not later:
            problem = "are the same commit" if first == last else "are in the wrong order"
            raise PerfkitError(f"--good {good} and --bad {bad} {problem}. Were they swapped?")
        oldest = later.partition("\0")[0]
        try:  # `good` itself, unless that is on another branch, as a release is: then where the two branches part
            start = _git(self.path, "log", *options, "-1", f"{oldest}^", "--")
        except Unbuildable:
            raise PerfkitError(f"{good} and {bad} share no history in {self.path}. Is it a shallow clone?") from None
        points = []
        for place, logged in enumerate([start, *later.split("\n")]):
            commit, time, subject = logged.split("\0", 2)
            points.append(Point(commit[:SHORT], commit, time, subject, place))
        remark = ""
        if points[0].commit != first:
            remark = f"{good} is on another branch, so the search starts at {points[0].id}, its merge base with {bad}."
        return Line("commits", points, lambda at: self.side_in(self.checkout(points[at].commit, side), side), remark)

    def branch(self) -> str:
        """Empty if HEAD is detached."""
        return _git(self.path, "branch", "--show-current")

    def default_branch(self) -> str:
        for name in ("origin/HEAD", "main", "master", "origin/main", "origin/master"):
            with contextlib.suppress(Unbuildable):
                return _git(self.path, "rev-parse", "--abbrev-ref", "--verify", "--quiet", name)
        raise PerfkitError(f"{self.path} has no branch main or master. Name the baseline with --baseline-rev.")

    def merge_base(self, name: str, commit: str, other: str) -> str:
        try:
            return _git(self.path, "merge-base", commit, other)
        except Unbuildable:
            raise PerfkitError(
                f"{name} shares no history with the target in {self.path}. In a shallow clone, run "
                "`git fetch --unshallow`. Or name both commits, with --target-rev."
            ) from None

    def edits(self) -> dict[str, bool]:
        """Each file that differs from HEAD -> whether git tracks it. Environments, runs and reports are left out."""
        status = _git(self.top, "--no-optional-locks", "status", "--porcelain", "-z", "--no-renames", "-uall")

        @functools.cache
        def is_no_code(folder: Path) -> bool:
            if folder == self.top:
                return False
            is_marked = any((folder / mark).exists() for mark in _MARKS_OF_NO_CODE)
            return is_marked or folder.name in ("__pycache__", ".unfinished") or is_no_code(folder.parent)

        tracked = {entry[3:]: entry[:2] != "??" for entry in sorted(status.split("\0"), reverse=True) if entry}
        return {name: known for name, known in tracked.items() if known or not is_no_code((self.top / name).parent)}

    def checkout(self, commit: str, side: Side, edits: Sequence[str] = ()) -> Path:
        """The top folder of the commit, built, with the working tree's copy of the files `edits`."""
        interpreter = interpreters.find(side.python, side.index_url)
        key = repr([self.objects, self.recipe, interpreter.executable, sorted(side.env.items())])
        digest = hashlib.sha256(key.encode()).hexdigest()[:SHORT]
        name = f"{commit[:SHORT]}-{self._digest(edits)}" if edits else commit[:SHORT]
        home = cache.cache_folder() / "builds" / digest / name
        checkout = home / "checkout"
        with locked(home) as lock:  # a build that outlived a killed search still holds this
            if not (home / "built").exists():
                shutil.rmtree(checkout, ignore_errors=True)
                self._check_out(commit, checkout)
                self._copy(edits, checkout)
                self._run(checkout / self.within, _environment() | interpreter.env | side.env, home / "build.log", lock)
                (home / "built").touch()
                cache.note_growth()
        cache.note_use(home)
        return checkout

    def _digest(self, edits: Sequence[str]) -> str:
        digest = hashlib.sha256()
        for name in edits:
            path = self.top / name
            for file in sorted(path.rglob("*")) if path.is_dir() and not path.is_symlink() else [path]:
                content = file.read_bytes() if file.is_file() else b"absent"
                digest.update(os.fsencode(file) + hashlib.sha256(content).digest())
        return digest.hexdigest()[:SHORT]

    def _copy(self, edits: Sequence[str], checkout: Path) -> None:
        """An edit that is a folder is a submodule, or another repository within this one."""
        for name in edits:
            shutil.rmtree(checkout / name, ignore_errors=True)
            with contextlib.suppress(OSError):
                (checkout / name).unlink()
        for source, copy in ((self.top / name, checkout / name) for name in edits):
            if source.is_dir() and not source.is_symlink():
                shutil.copytree(source, copy, symlinks=True, ignore=shutil.ignore_patterns(".git"), dirs_exist_ok=True)
            elif source.exists() or source.is_symlink():
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(source, copy, follow_symlinks=False)

    def side_in(self, checkout: Path, side: Side) -> Side:
        """`side`, importing from a checkout, and with the checkout's own environment if its build made one."""
        top = checkout / self.within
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
