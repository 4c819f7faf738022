"""Run in the checkout of a git revision, and notice code that comes from somewhere else."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import Any

COPIES: dict[str, str] = {}  # a file that the user named -> the checkout's own


def enter(revision: dict[str, Any]) -> None:
    """Relative paths then mean the checkout's files, and C++ extensions of one name are not built in one place."""
    COPIES.update(revision["files"])
    os.chdir(revision["working_folder"])
    os.environ["TORCH_EXTENSIONS_DIR"] = str(Path(revision["checkout"]).with_name("extensions"))


def stray_module(revision: dict[str, Any]) -> str:
    """The name of one that the repository holds, and that was imported from the working tree or an installed copy."""
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if not isinstance(file, str) or name.startswith("perfkit_") or Path(file).is_relative_to(revision["checkout"]):
            continue
        is_installed = "site-packages" in Path(file).parts or Path(file).is_relative_to(sys.prefix)
        if name in revision["packages"] or (Path(file).is_relative_to(revision["repo"]) and not is_installed):
            return name
    return ""
