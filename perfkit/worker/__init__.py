"""The code that runs in the interpreter under test.

It needs the standard library, torch and the workload's own packages, and imports nothing from the rest of
perfkit: that interpreter loads this folder as a package of its own.
"""

from __future__ import annotations

# The only environment variables that are recorded.
VARIABLES = """
    ATEN_CPU_CAPABILITY CUDA_LAUNCH_BLOCKING CXX DNNL_MAX_CPU_ISA GLIBC_TUNABLES GOMP_CPU_AFFINITY GOMP_SPINCOUNT
    KMP_AFFINITY KMP_BLOCKTIME LD_PRELOAD MALLOC_ARENA_MAX MALLOC_CONF MALLOC_MMAP_THRESHOLD_ MALLOC_TRIM_THRESHOLD_
    MKL_CBWR MKL_ENABLE_INSTRUCTIONS MKL_NUM_THREADS NVIDIA_TF32_OVERRIDE OMP_NUM_THREADS OMP_PLACES OMP_PROC_BIND
    OMP_WAIT_POLICY ONEDNN_MAX_CPU_ISA OPENBLAS_CORETYPE OPENBLAS_NUM_THREADS PYTORCH_CUDA_ALLOC_CONF
    THP_MEM_ALLOC_ENABLE TORCHDYNAMO_DISABLE TORCH_COMPILE_DISABLE TORCHINDUCTOR_COMPILE_THREADS
    TORCHINDUCTOR_CPP_WRAPPER TORCHINDUCTOR_FORCE_DISABLE_CACHES TORCHINDUCTOR_FREEZING TORCHINDUCTOR_MAX_AUTOTUNE
""".split()  # noqa: SIM905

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
