"""Four small workloads, each a millisecond or so, that cover what Inductor does to a model."""

from __future__ import annotations

from typing import Any

import torch
from torch import nn
from torch.nn import functional

ModelAndInputs = tuple[nn.Module, tuple[Any, ...]]


class Pointwise(nn.Module):
    """A chain of element-wise operators and a sum, which Inductor fuses into one vectorised loop."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.scale = nn.Parameter(torch.rand(width))
        self.shift = nn.Parameter(torch.rand(width))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y = x * self.scale + self.shift
        return (torch.sigmoid(y) * y + torch.cos(x)).sum(dim=-1)


class ConvBlock(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv2d(channels, channels, 3, padding=1, bias=False),
            nn.BatchNorm2d(channels),
            nn.SiLU(),
            nn.Conv2d(channels, channels, 1, bias=False),
            nn.BatchNorm2d(channels),
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.relu(x + self.body(x))


class Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm = nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * width)
        self.out = nn.Linear(width, width)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        q, k, v = self.qkv(self.norm(x)).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(q, k, v)
        return x + self.out(mixed.transpose(1, 2).flatten(2))


def pointwise(batch_size: int = 256) -> ModelAndInputs:
    return Pointwise(1024), (torch.randn(batch_size, 1024),)


def mlp(batch_size: int = 128) -> ModelAndInputs:
    model = nn.Sequential(nn.Linear(128, 512), nn.GELU(), nn.Linear(512, 128), nn.LayerNorm(128))
    return model, (torch.randn(batch_size, 128),)


def conv(batch_size: int = 4) -> ModelAndInputs:
    return ConvBlock(32), (torch.randn(batch_size, 32, 28, 28),)


def attention(batch_size: int = 4) -> ModelAndInputs:
    return Attention(128, 4), (torch.randn(batch_size, 64, 128),)


WORKLOADS = {build.__name__: build for build in (pointwise, mlp, conv, attention)}
