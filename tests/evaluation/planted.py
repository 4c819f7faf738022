"""The micro workloads with a slowdown of known size planted in them, as real extra work.

A call runs the block PERFKIT_REPEATS times (20 by default), so 21 is 5% more work and 22 is 10% more. The loop
stays outside the compiled graph, so both sides run the same kernels. PERFKIT_COMPILED_FACTOR repeats the work on
the compiled side alone.
"""

import os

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
