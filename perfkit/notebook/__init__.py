"""What the notebooks call besides `perfkit.compare`, `perfkit.style` and `perfkit.plots`."""

from perfkit.bisection.audit import audit_table
from perfkit.bisection.search_plot import trail_points
from perfkit.bisection.search_report import steps_table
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
from perfkit.notebook.choosing import (
    check_parameters,
    choose_history,
    choose_investigation,
    choose_runs,
    choose_several,
    investigations,
)
from perfkit.notebook.sections import diffs, findings, on_its_own, scripts, traces, verdict
from perfkit.notebook.widgets import pickers
from perfkit.reporting.pieces import attach, builds, commands, logs, reproducers
from perfkit.reporting.tables import side_by_side
from perfkit.units import listed

__all__ = [
    "CASE",
    "COMPARED",
    "attach",
    "audit_table",
    "builds",
    "check_parameters",
    "choose_history",
    "choose_investigation",
    "choose_runs",
    "choose_several",
    "clocks",
    "code_counts",
    "commands",
    "compiler_settings",
    "diffs",
    "findings",
    "functions",
    "investigations",
    "kernel_traits",
    "listed",
    "logs",
    "on_its_own",
    "onednn_kernels",
    "operator_details",
    "operators",
    "options_tried",
    "phases",
    "pickers",
    "reasons",
    "reproducers",
    "scripts",
    "side_by_side",
    "steps_table",
    "traces",
    "trail_points",
    "verdict",
]
