"""The cells of a notebook that show neither a table nor a plot, where those depend on a feature."""

from __future__ import annotations

from perfkit import api
from perfkit.arguments import Assignments
from perfkit.comparison.comparing import Comparison
from perfkit.comparison.side_by_side import SideBySide
from perfkit.notebook.choosing import EXAMPLE_HISTORY, SYNTHETIC
from perfkit.records import Run
from perfkit.reporting import pieces
from perfkit.store import Store
from perfkit.trends import change_list
from perfkit.trends.history import History


def verdict(result: Comparison | SideBySide | History) -> pieces.Piece:
    """The answer in a sentence, what qualifies it, and the findings."""
    if isinstance(result, History):
        is_example = result.asked.get("source") == EXAMPLE_HISTORY
        return change_list.verdict(result, [SYNTHETIC] if is_example else [])
    return pieces.verdict(result)


def on_its_own(run: Run, only: Assignments = None) -> Comparison:
    """One run, as a comparison with no baseline."""
    return api.alone(run, Store(None), only)


def diffs(result: Comparison) -> pieces.Piece:
    """The generated code of an explanation, old against new, the costliest kernel first."""
    return pieces.diffs(result.diagnosis.diffs() if result.diagnosis else [])


def traces(result: Comparison) -> dict[str, str]:
    """What an explanation keeps for other tools to read: each side's traces, and a script."""
    files: dict[str, str] = {}
    for side, run in (("baseline", result.baseline), ("target", result.target)):
        files |= {f"{side}.{name}": run.files[name] for name in ("trace.json", "torch_trace.log") if name in run.files}
    if "repro.py" in result.target.files:
        files["repro.py"] = result.target.files["repro.py"]
    return files
