"""What an unfinished run has measured so far, kept on disk so that it can be resumed."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from perfkit.disk import locked
from perfkit.errors import PerfkitError
from perfkit.measuring.hidden_values import without_values
from perfkit.measuring.plan import Plan
from perfkit.metrics import SCREEN


@dataclass(frozen=True)
class TrialRecord:
    """One finished trial."""

    recipe: int  # its place in the plan
    process: int
    seconds: float  # what it cost, compilation aside
    rows: list[list[dict[str, Any]]]  # for each side
    inherited: bool = False  # from the run that this one extends, whose budget paid for it

    @property
    def cold(self) -> bool:
        return any(row["metric"] == "compile_latency" for row in self.rows[-1])

    @property
    def is_screen(self) -> bool:
        return any(row["metric"] == SCREEN for row in self.rows[-1])


class Journal:
    """A folder that holds the plan, the sides' descriptions and a file for each trial. One process owns it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(locked(folder, wait=False))
            except BlockingIOError:
                raise PerfkitError(
                    f"Another perfkit is measuring {folder.name}. Wait, or choose another --name."
                ) from None
            self.entries = [TrialRecord(**_read(path)) for path in sorted(folder.glob("trial-*.json"))]
            self._lock = stack.pop_all()

    def __enter__(self) -> Journal:
        return self

    def __exit__(self, *exception: object) -> None:
        if not self.entries:
            self.discard()
        self._lock.close()

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    @staticmethod
    def read_plan(folder: Path) -> Plan:
        return Plan.from_json(_read(folder / "plan.json"))

    def descriptions(self) -> list[dict[str, Any]]:
        return list(_read(self.folder / "sides.json"))

    def start(self, plan: Plan, descriptions: list[dict[str, Any]]) -> None:
        self._write("plan.json", asdict(without_values(plan)))
        self._write("sides.json", descriptions)

    def add(self, entry: TrialRecord) -> None:
        self._write(f"trial-{entry.process:03}-{entry.recipe:06}.json", vars(entry), is_durable=not entry.is_screen)
        self.entries.append(entry)

    def _write(self, name: str, data: Any, is_durable: bool = True) -> None:
        """A screen takes less time than waiting for the disk would."""
        partial = self.folder / "partial"
        with partial.open("w") as file:
            file.write(json.dumps(data))
            if is_durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(self.folder / name)


def _read(path: Path) -> Any:
    try:
        return json.loads(path.read_text())
    except (OSError, ValueError) as error:
        raise PerfkitError(f"{path} is damaged ({error}). Delete its folder and start again.") from None
