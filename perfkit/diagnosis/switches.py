"""Dynamo's and Inductor's settings: which differ between the sides, which to try, and what trying them gave."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from perfkit.records import Run
from perfkit.units import count
from perfkit.worker import DYNAMO

SEARCH_FILE = "options.json"
CLEARLY_MORE = 1.25  # than the whole slowdown, which was itself timed with some error
Options = dict[str, Any]

_VECTORS: Options = {"cpp.enable_tiling_heuristics": False, "cpp.enable_loop_tail_vec": False}
_LAYOUT: Options = {"layout_optimization": False, "comprehensive_padding": False, "cpp.weight_prepack": False}
# A kind of cause -> the settings that bear on it, whether or not the sides differ in them.
SUITED: dict[str, Options] = {
    "python": {
        "dynamo.specialize_float": True,
        "dynamo.specialize_int": True,
        "dynamo.assume_static_by_default": True,
        "size_asserts": False,
        "cpp_wrapper": True,
    },
    "parallel_region": {"cpp.min_chunk_size": 65536, "cpp.dynamic_threads": True, "cpp.simdlen": 256, **_VECTORS},
    "vectorisation": _VECTORS,
    "vector_width": _VECTORS,
    "maths": {"cpp.use_decompose_tanh": True, "cpp.enable_floating_point_contract_flag": "fast"},
    "loop_order": {"loop_ordering_after_fusion": False, "pick_loop_orders": False},
    "graph_break": {"dynamo.capture_scalar_outputs": True, "dynamo.capture_dynamic_output_shape_ops": True},
    "fallback": {"fallback_random": False, "cpp.fallback_scatter_reduce_sum": False},
    "copy": {"keep_output_stride": False, **_LAYOUT},
    "library_kernel": _LAYOUT,
    "operator": {"pattern_matcher": False, **_LAYOUT},
}
# Settings that start like this do nothing for torch.compile on that device.
_NEVER = ("aot_inductor", "rocm.", "xpu.", "halide.", "test_configs.", "trace.", "aten_distributed", "lookup_table.")
_IDLE_ON = {"cpu": (*_NEVER, "triton.", "cuda.", "cutlass."), "cuda": (*_NEVER, "cpp.")}


class Difference(NamedTuple):
    name: str
    old: Any
    new: Any
    is_new: bool  # the baseline has no such setting, and the target has it switched on

    @property
    def undone(self) -> Any:
        return False if self.is_new else self.old


def setting_differences(old: Options, new: Options) -> list[Difference]:
    """Those that changed, and then the new switches that are on. Empty unless both sides compiled something."""
    if not (old and new):
        return []
    changed = [Difference(name, old[name], new[name], False) for name in new if old.get(name, new[name]) != new[name]]
    return changed + [Difference(name, None, True, True) for name in new if name not in old and new[name] is True]


def to_try(old: Options, new: Options, kinds: Iterable[str], device: str) -> list[Options]:
    """Sets of options, in the order to try them in: each suited one alone, then the changed, then the new ones."""
    suited = {name: value for kind in kinds for name, value in SUITED.get(kind, {}).items()}
    differences = setting_differences(old, new)
    changed = {one.name: one.undone for one in differences if not one.is_new}
    switched_on = {one.name: one.undone for one in differences if one.is_new}
    idle = _IDLE_ON[device.partition(":")[0]]
    sets: list[Options] = []
    for options in [*({name: value} for name, value in suited.items()), changed, switched_on]:
        useful = {name: value for name, value in options.items() if new.get(name, value) != value}
        useful = {name: value for name, value in useful.items() if not name.startswith(idle)}
        if useful and useful not in sets:
            sets.append(useful)
    return sets


def python_line(name: str, value: Any) -> str:
    module = "_dynamo" if name.startswith(DYNAMO) else "_inductor"
    return f"torch.{module}.config.{name.removeprefix(DYNAMO)} = {value!r}"


@dataclass(frozen=True)
class Attempt:
    """The target with some options, against the target as it is."""

    options: Options
    change: float | None = None  # in latency; None if it failed
    recovers: float | None = None  # this share of the slowdown
    pairs: int = 1
    least: float | None = None  # the 95% interval of `recovers`, from fresh pairs
    most: float | None = None
    problem: str = ""  # why it failed, or why it is no workaround

    @property
    def title(self) -> str:
        return ", ".join(f"{name}={value!r}" for name, value in self.options.items())


@dataclass(frozen=True)
class OptionSearch:
    """What `--try-options` did."""

    screened: list[Attempt] = field(default_factory=list)  # in one pair of processes each
    checked: list[Attempt] = field(default_factory=list)  # the best of those, in fresh pairs
    untried: list[str] = field(default_factory=list)  # the names that the budget left out
    skipped: str = ""  # why nothing was tried

    @classmethod
    def of(cls, run: Run) -> OptionSearch | None:
        return msgspec.json.decode(run.files[SEARCH_FILE], type=cls) if SEARCH_FILE in run.files else None

    @property
    def workaround(self) -> Attempt | None:
        return next((attempt for attempt in self.checked if not attempt.problem), None)

    def python(self) -> list[str]:
        """The lines to run before torch.compile."""
        options = self.workaround.options if self.workaround else {}
        return [python_line(name, value) for name, value in options.items()]

    def text(self) -> str:
        if self.skipped:
            return f"No option was tried: {self.skipped}."
        if best := self.workaround:
            recovered, least, most = (f"{min(share or 0, 1):.0%}" for share in (best.recovers, best.least, best.most))
            spread = "" if least == most else f"{least} to {most}, "
            beyond = ", and leaves the target faster than the baseline" if (best.least or 0) > CLEARLY_MORE else ""
            return (
                f"Setting {best.title} recovers {recovered} of the slowdown ({spread}in {best.pairs} fresh pairs)"
                f"{beyond}. Before compiling, run: {'; '.join(self.python())}"
            )
        tried = {name for attempt in self.screened for name in attempt.options}
        text = f"No workaround was found among {count(len(tried), 'option')}."
        for attempt in self.checked:
            text += f" {attempt.title} seemed to help, but {attempt.problem}."
        if self.untried:
            text += f" The budget left {len(self.untried)} unsettled; raise --options-budget."
        return text
