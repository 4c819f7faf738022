"""`init`: make a workspace of notebooks, examples and the two files beside this one."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from perfkit.disk import write_all
from perfkit.errors import PerfkitError
from perfkit.shipped import EXAMPLES, NOTEBOOKS, is_outdated

_FILES = ("nightly.toml", "workflow.yml")
_GIT_FILES = {".gitignore": "/data/\n/reports/\n.ipynb_checkpoints/\n", ".gitattributes": "ledger.txt merge=union\n"}


def init(folder: str | os.PathLike[str] = ".") -> list[Path]:
    """Make a workspace of notebooks, examples and a nightly config, and return what is new. Nothing is lost.

    An earlier release's copy of a notebook is renamed to NAME-old.ipynb. Any other file that is there stays.

    >>> perfkit.init("perf")
    """
    home = Path(folder).expanduser()
    if home.exists() and not home.is_dir():
        raise PerfkitError(f"{home} is a file. Name a folder, which need not exist yet.")
    files = {f"notebooks/{path.name}": path.read_text("utf-8") for path in sorted(NOTEBOOKS.glob("*.ipynb"))}
    written = [_set_aside(home / name) for name in files if (home / name).is_file() and is_outdated(home / name)]
    files |= {name: Path(__file__).with_name(name).read_text("utf-8") for name in _FILES} | _GIT_FILES
    written += write_all(home, {name: text for name, text in files.items() if not (home / name).exists()})
    for example in sorted(EXAMPLES.glob("example-*")):
        copy = home / "data" / example.name
        if example.is_dir() and not copy.exists():
            written.append(Path(shutil.copytree(example, copy)))
    return written


def _set_aside(notebook: Path) -> Path:
    aside = notebook
    while aside.exists():
        aside = aside.with_stem(f"{aside.stem}-old")
    return notebook.rename(aside)
