"""What the notebooks call besides `perfkit.style` and `perfkit.plots`.

`load_*` turn a notebook's parameters into a result.
"""

from perfkit.bisection.audit import audit_table as audit
from perfkit.bisection.search_plot import trail_points
from perfkit.bisection.search_report import steps_table as trail_steps
from perfkit.case import CASE
from perfkit.comparison.verdicts import COMPARED
from perfkit.diagnosis.cause_tables import code_counts, operators, phases, reasons
from perfkit.diagnosis.detail_tables import (
    clocks,
    compiler_settings,
    functions,
    kernel_traits,
    onednn_kernels,
    operator_details,
    options_tried,
)
from perfkit.notebook.loading import load_comparison, load_history, load_investigation, load_run, load_runs
from perfkit.notebook.sections import builds, commands, diffs, logs, verdict
from perfkit.notebook.sharing import share, traces
from perfkit.notebook.widgets import browse, pickers
from perfkit.reporting.breakdowns import outcomes, shared_traits
from perfkit.reporting.several_runs import table as side_by_side
from perfkit.reporting.tables import summary
from perfkit.units import listed

__all__ = [
    "CASE",
    "COMPARED",
    "audit",
    "browse",
    "builds",
    "clocks",
    "code_counts",
    "commands",
    "compiler_settings",
    "diffs",
    "functions",
    "kernel_traits",
    "listed",
    "load_comparison",
    "load_history",
    "load_investigation",
    "load_run",
    "load_runs",
    "logs",
    "onednn_kernels",
    "operator_details",
    "operators",
    "options_tried",
    "outcomes",
    "phases",
    "pickers",
    "reasons",
    "share",
    "shared_traits",
    "side_by_side",
    "summary",
    "traces",
    "trail_points",
    "trail_steps",
    "verdict",
]
