"""The micro workloads with a slowdown of known size planted in them, as real extra work.

A call runs the block PERFKIT_REPEATS times (20 by default), so 21 is 5% more work and 22 is 10% more. The loop
stays outside the compiled graph, so both sides run the same kernels. PERFKIT_COMPILED_FACTOR repeats the work on
the compiled side alone.
"""

import os
import time

import torch
from perfkit_worker import micro

REPEATS = int(os.environ.get("PERFKIT_REPEATS", 20))
COMPILED_FACTOR = int(os.environ.get("PERFKIT_COMPILED_FACTOR", 1))


class Repeated(torch.nn.Module):
    def __init__(self, block):
        super().__init__()
        self.block = block

    def once(self, x):
        return self.block(x), torch.compiler.is_compiling()

    @torch.compiler.disable(recursive=False)
    def forward(self, x):
        result, compiled = self.once(x)
        for _ in range(REPEATS * (COMPILED_FACTOR if compiled else 1) - 1):
            result, _ = self.once(x)
        return result


def repeated(build, batch_size):
    block, inputs = build(batch_size)
    return Repeated(block), inputs


def pointwise():
    return repeated(micro.pointwise, 48)


def mlp():
    return repeated(micro.mlp, 32)


def conv():
    return repeated(micro.conv, 1)


def attention():
    return repeated(micro.attention, 1)


def slower_to_compile(build):
    """Each compilation is followed by PERFKIT_COMPILE_EXTRA times as long a spell of work. The kernels stay the same."""
    from torch._dynamo import convert_frame

    extra = float(os.environ.get("PERFKIT_COMPILE_EXTRA", 0))
    compile_frame = convert_frame._compile

    def with_extra_work(*arguments, **keywords):
        start = time.perf_counter()
        result = compile_frame(*arguments, **keywords)
        end = time.perf_counter() + extra * (time.perf_counter() - start)
        while time.perf_counter() < end:
            pass
        return result

    convert_frame._compile = with_extra_work
    return build()


def compiling_pointwise():
    return slower_to_compile(micro.pointwise)


def compiling_mlp():
    return slower_to_compile(micro.mlp)


def compiling_conv():
    return slower_to_compile(micro.conv)


def compiling_attention():
    return slower_to_compile(micro.attention)


# Long calls, each 10% slower with PERFKIT_REPEATS=22, and each bound by something else.


def compute_bound():
    return (lambda x: [(x @ x)[0, 0].item() for _ in range(REPEATS)]), (torch.randn(640, 640),)


def memory_bound():
    """Streams through 128 MB, far more than the caches hold."""
    return (lambda x: [x.neg_()[0].item() for _ in range(REPEATS)]), (torch.randn(1 << 25),)


def cache_bound():
    """Goes over 12 MB again and again, so two sides compete for the last level of cache."""
    return (lambda x: [x.neg_()[0].item() for _ in range(20 * REPEATS)]), (torch.randn(3 << 20),)


def waiting():
    """The extra 10% is sleep."""

    def model(x):
        start = time.thread_time()
        for _ in range(20):
            x @ x
        time.sleep((REPEATS / 20 - 1) * (time.thread_time() - start))

    return model, (torch.randn(640, 640),)
