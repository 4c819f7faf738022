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
    words = "|".join(_CI_WORDS)
    if not re.fullmatch(f"inductor(_({words}))+", backend) or re.fullmatch(
        r"inductor_max_autotune(_no_cudagraphs)?", backend
    ):
        return None
    return {name: value for word in re.findall(words, backend) for name, value in _CI_WORDS[word].items()}
