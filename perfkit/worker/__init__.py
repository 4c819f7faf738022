"""The code that runs in the interpreter under test.

It needs the standard library, torch and the workload's own packages, and imports nothing from the rest of
perfkit: that interpreter loads this folder as a package of its own.
"""

from __future__ import annotations

import re

AS_IS = "as-is"  # the backend that calls a workload as it stands
COMPILE_ARGUMENTS = ("dynamic", "fullgraph")  # the options that are torch.compile's own
DYNAMO = "dynamo."  # what the name of an option of Dynamo's starts with
INSIDE = " > "  # between an operator and one that it calls

# Each turns on a compile cache that is shared between machines, and would make a cold compilation warm.
REMOTE_CACHES = """
    TORCHINDUCTOR_FX_GRAPH_REMOTE_CACHE TORCHINDUCTOR_AUTOGRAD_REMOTE_CACHE TORCHINDUCTOR_AUTOTUNE_REMOTE_CACHE
    TORCHINDUCTOR_BUNDLED_AUTOTUNE_REMOTE_CACHE TORCH_DYNAMO_AUTOMATIC_DYNAMIC_REMOTE_PGO
""".split()  # noqa: SIM905


class Refusal(Exception):
    """A failure whose status is known, such as `skipped` or `not_installed`."""

    def __init__(self, status: str, reason: str) -> None:
        super().__init__(reason)
        self.status = status


# The words after `inductor_` in the names of PyTorch's CI -> Inductor's options. `dynamic` stands for --shape dynamic.
_CI_WORDS: dict[str, dict[str, bool]] = {
    "no_cudagraphs": {"triton.cudagraphs": False},
    "with_cudagraphs": {"triton.cudagraphs": True},
    "dynamic": {"triton.cudagraphs": True, "dynamic": True},
    "cpp_wrapper": {"cpp_wrapper": True},
    "freezing": {"freezing": True},
    "max_autotune": {"max_autotune": True},
    "autotune": {"max_autotune": True},
}


def ci_settings(backend: str) -> dict[str, bool] | None:
    """Those of a name such as inductor_with_cudagraphs_freezing. None for any other, such as a compile mode."""
    if backend == "inductor_max_autotune":  # CI leaves CUDA graphs on
        backend += "_with_cudagraphs"
    words = "|".join(_CI_WORDS)
    is_mode = backend == "inductor_max_autotune_no_cudagraphs"  # not CI's name, but that of the harness's runner.py
    if is_mode or not re.fullmatch(f"inductor(_({words}))+", backend):
        return None
    return {name: value for word in re.findall(words, backend) for name, value in _CI_WORDS[word].items()}
