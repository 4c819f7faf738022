"""The verbs for a first visit: `demo` and `init`."""

from __future__ import annotations

import os
import shutil
from dataclasses import replace
from pathlib import Path

from perfkit.disk import write_all
from perfkit.errors import PerfkitError
from perfkit.shipped import EXAMPLES, NOTEBOOKS, WORKSPACE
from perfkit.store import Store
from perfkit.verbs import measuring, sharing
from perfkit.verbs.selection import StoreLike

DEMO_WORKLOADS = ("micro/pointwise", "micro/mlp", "micro/attention")
DEMO_NOTE = (
    "This slowdown was planted: the target ran with Inductor's vectorisation off (cpp.simdlen=1). "
    "The measurements are real."
)
_GIT_FILES = {".gitignore": "/data/\n/reports/\n.ipynb_checkpoints/\n", ".gitattributes": "ledger.txt merge=union\n"}


def demo(*, out: sharing.Folder = None, store: StoreLike = None, quiet: bool = False) -> sharing.Report:
    """Measure three workloads with and without a planted slowdown, store both sides, and report on them."""
    opened = Store(store)
    name = opened.free_name("demo")
    result = measuring.ab(
        DEMO_WORKLOADS, name=name, note=DEMO_NOTE, store=store, quiet=quiet,
        threads="single", target_options={"cpp.simdlen": 1}, compiles=3, processes=6, budget=40,
    )  # fmt: skip
    opened.save(replace(result.baseline, name=opened.free_name(f"{name}-baseline")))
    return sharing.report(name, out=out, store=store)


def init(folder: str | os.PathLike[str] = ".") -> list[Path]:
    """Make a workspace of notebooks, examples and a nightly config, and return what is new. Nothing is replaced."""
    home = Path(folder).expanduser()
    if home.exists() and not home.is_dir():
        raise PerfkitError(f"{home} is a file. Name a folder, which need not exist yet.")
    files = {f"notebooks/{path.name}": path.read_text("utf-8") for path in sorted(NOTEBOOKS.glob("*.ipynb"))}
    files |= {path.name: path.read_text("utf-8") for path in sorted(WORKSPACE.iterdir())} | _GIT_FILES
    written = write_all(home, {name: text for name, text in files.items() if not (home / name).exists()})
    for example in (path for path in sorted(EXAMPLES.glob("example-*")) if path.is_dir()):
        if not (copy := home / "data" / example.name).exists():
            written.append(Path(shutil.copytree(example, copy)))
    return written
