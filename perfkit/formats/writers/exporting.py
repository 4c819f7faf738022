"""What the formats that hold one run, rather than a comparison, are written from."""

from __future__ import annotations

from perfkit.case import Key
from perfkit.metrics import ABSENT, DIAGNOSTICS, SKIPPED
from perfkit.records import Run
from perfkit.values import Level, levels_of

Files = dict[str, str]  # a file's relative path -> its text


def exported_levels(run: Run) -> dict[Key, Level]:
    """The results that were attempted, without perfkit's own diagnostics."""
    found = levels_of(run).items()
    return {
        key: level for key, level in found if level.status not in (SKIPPED, ABSENT) and key.metric not in DIAGNOSTICS
    }
