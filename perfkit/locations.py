"""Where things are: the root of the workspace, and paths that were typed relative to it."""

from __future__ import annotations

import glob
import os
import re
from pathlib import Path

from perfkit.errors import PerfkitError

STORE = "data"
_OWN_FILES = ("nightly.toml", "notebooks/regression.ipynb")
_RUNS = (f"{STORE}/.unfinished", f"{STORE}/*/samples.parquet")


def workspace_root() -> Path:
    """The nearest folder, from the current one upwards, with perfkit's config, notebooks or runs; else the current one.

    JupyterLab starts a kernel in the notebook's folder, so the current folder is often not the root.
    """
    here = Path.cwd()
    for folder in (here, *here.parents):
        if _holds(folder, _OWN_FILES):
            return folder
        if _holds(folder, _RUNS):
            _refuse_second_store(folder)
            return folder
    return here


def _holds(folder: Path, patterns: tuple[str, ...]) -> bool:
    return any(next(glob.iglob(one, root_dir=folder), None) for one in patterns)  # noqa: PTH207 (it never raises)


def _refuse_second_store(folder: Path) -> None:
    """A workspace has one store. To take either of two would hide the other's runs."""
    if folder.name == "notebooks" and _holds(folder.parent, _OWN_FILES + _RUNS):
        raise PerfkitError(
            f"{folder / STORE} holds runs, but the workspace's store is {folder.parent / STORE}. Move all that it "
            "holds there, hidden folders too, and delete it. Or rename it, and name it with PERFKIT_STORE."
        )


def in_root(*parts: str) -> Path:
    """A path under the workspace's root, as it is reached from the current folder."""
    return Path(os.path.relpath(workspace_root().joinpath(*parts)))


def report_folder(out: str | os.PathLike[str] | None, name: str) -> Path:
    """`out`, or else a folder for `name` in the workspace's reports/."""
    folder = in_root("reports", re.sub(r"[^\w.+-]+", "-", name).strip(".-") or "report")
    if out:
        folder = Path(out).expanduser()
    if folder.exists() and not folder.is_dir():
        raise PerfkitError(f"{folder} is a file. --out takes a folder.")
    return folder


def locate(given: str | os.PathLike[str]) -> Path:
    """A path or glob as it was typed. What the current folder lacks is looked for in the workspace's root."""
    path = Path(given).expanduser()
    if path.is_absolute() or is_there(path):
        return path
    from_root = in_root() / path
    return from_root if is_there(from_root) else path


def is_there(path: Path) -> bool:
    """Whether it exists, or is a glob that matches. Unlike `Path.exists`, this does not raise on an overlong name."""
    return os.path.exists(path) or bool(glob.glob(str(path), recursive=True))  # noqa: PTH110, PTH207


def where_it_looked(given: str | os.PathLike[str]) -> str:
    """A sentence, with a leading space, for a relative path that `locate` did not find."""
    if Path(given).expanduser().is_absolute():
        return ""
    folders = dict.fromkeys([str(Path.cwd()), str(workspace_root())])
    return f" perfkit looked in {' and in '.join(folders)}."
