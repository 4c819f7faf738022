"""What passes between `report` and the kernel that runs its notebook, so that a report's files always agree.

The kernel is handed what was compared, and need not work it out again. If the notebook opens with something else,
such as the same runs at a threshold of its own, the kernel hands that back, and the other files are written from it.
"""

from __future__ import annotations

import functools
import os
import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any

VARIABLE = "PERFKIT_HANDOVER"  # names a folder that only this user can write to
_GIVEN, _SHOWN, _CONTRADICTED = "given.pickle", "shown.pickle", "contradicted.txt"


@dataclass(frozen=True)
class Handover:
    subject: Any  # a Comparison, a SideBySide or a History
    parameters: dict[str, Any]  # by which a notebook names it
    notebooks: tuple[Path, ...]  # those that are being run for a report, the outermost first

    def send(self, folder: Path) -> dict[str, str]:
        """Returns the environment of the kernel that is to receive it."""
        (folder / _GIVEN).write_bytes(pickle.dumps(self))
        return {VARIABLE: str(folder)}

    def shown(self, folder: Path) -> Any:
        """What the notebook opened with, once it has run."""
        path = folder / _SHOWN
        other = pickle.loads(path.read_bytes()) if path.exists() else None
        return other if isinstance(other, type(self.subject)) else self.subject

    def contradicting_cell(self, folder: Path) -> str:
        """The first line of the cell that went on with another result than the verdict's, if one did."""
        path = folder / _CONTRADICTED
        return path.read_text("utf-8") if path.exists() else ""


@functools.cache
def received() -> Handover | None:
    """None, unless this is the kernel of a report."""
    folder = os.environ.get(VARIABLE)
    if folder and Path(folder, _GIVEN).exists():
        return pickle.loads(Path(folder, _GIVEN).read_bytes())
    return None


def subject_named(kind: type, parameters: dict[str, Any]) -> Any:
    """What was handed over, if it is of this kind and these parameters name it; else None."""
    handover = received()
    if not (handover and isinstance(handover.subject, kind)):
        return None
    for name, value in parameters.items():
        given = handover.parameters.get(name)
        if type(value) is not type(given) or value != given:
            return None
    return handover.subject


def tell_shown(subject: Any) -> None:
    """The first verdict of a page is the one that counts."""
    if handover := received():
        path = Path(os.environ[VARIABLE], _SHOWN)
        if not path.exists():
            path.write_bytes(pickle.dumps(None if subject is handover.subject else subject))
            _watch_result(subject, path.with_name(_CONTRADICTED))


def _watch_result(subject: Any, record: Path) -> None:
    """The cells below a verdict draw the variable `result`, so it must keep that verdict's headline."""
    from IPython import get_ipython

    shell = get_ipython()

    def check(ran: Any) -> None:
        now = shell.user_ns.get("result")
        if isinstance(now, type(subject)) and now is not subject and now.headline() != subject.headline():
            record.write_text(ran.info.raw_cell.strip().partition("\n")[0][:80], "utf-8")
            shell.events.unregister("post_run_cell", check)

    if shell and shell.user_ns.get("result") is subject:
        shell.events.register("post_run_cell", check)
