"""Real changes between PyTorch builds, each hidden in a model of over 100 operators. shrinks.py has their builds."""

import torch
import torch.nn.functional as F
from torch import nn


class Host(nn.Module):
    """Six blocks of a small transformer, with `guest` after the fourth. The guest has inputs of its own."""

    def __init__(self, guest):
        super().__init__()
        self.guest = guest
        self.blocks = nn.ModuleList(Block() for _ in range(6))

    def forward(self, x, *others):
        for block in self.blocks[:4]:
            x = block(x)
        extra = self.guest(*others)
        x = x + extra.flatten()[:64].float().mean()
        for block in self.blocks[4:]:
            x = block(x)
        return x, extra


class Block(nn.Module):
    def __init__(self, width=64):
        super().__init__()
        self.norm, self.query, self.key, self.value = nn.LayerNorm(width), *(nn.Linear(width, width) for _ in range(3))
        self.up, self.gate, self.down = nn.Linear(width, 128), nn.Linear(width, 128), nn.Linear(128, width)

    def forward(self, x):
        y = self.norm(x)
        weights = (self.query(y) @ self.key(y).mT * 0.125).softmax(-1)
        x = x + weights @ self.value(y)
        y = x * (x.square().mean(-1, keepdim=True) + 1e-6).rsqrt()
        return x + self.down(F.silu(self.gate(y)) * self.up(y))


def hosted(guest, *inputs):
    return Host(guest), (torch.randn(2, 48, 64), *inputs)


def half_dot():
    return hosted(torch.dot, *((torch.randn(1 << 18) * 0.05).half() for _ in range(2)))


def sinh():
    return hosted(lambda a: (a * 0.5).sinh() + 1, torch.randn(256, 512))


def columns():
    return hosted(lambda a, order: a[:, order] * 2, torch.randn(1024, 1024), torch.randperm(1024))


def two_causes():
    return hosted(lambda a, b: a.cosh() + b.sinh(), torch.randn(256, 512), torch.randn(256, 512))


def tanh_gelu():
    return hosted(lambda a, b: F.gelu(a + b, approximate="tanh"), torch.randn(1024, 1024), torch.randn(1024))


def heads_last_softmax():
    heads = 8 if torch.backends.cpu.get_cpu_capability() == "AVX512" else 4  # the change needs under one vector
    return hosted(lambda a, b: (a * 0.125 + b).softmax(2), *torch.randn(2, 16, 64, 64, heads))
