"""How PyTorch's benchmarks/dynamo sets each model up. This imports no torch, so perfkit can plan with it.

dynamo_harness.csv has a row for each model that the harness has listed since 2024, with the figures that it last had.
A batch size there is the listed one over its divisor. A TorchBench model needs a row only where it is an exception.
"""

from __future__ import annotations

import csv
import functools
from pathlib import Path
from typing import NamedTuple

from .text_models import SHORT_NAMES

SUITES = ("huggingface", "timm_models", "torchbench")
AUTOCAST = {"amp_bf16": "bfloat16", "amp_fp16": "float16"}  # plain `amp` depends on the device


class HarnessModel(NamedTuple):
    suite: str = "torchbench"
    inference_batch: int | None = None  # None keeps the model's own
    training_batch: int | None = None
    tokens: int | None = None  # in each sequence
    gpu_optimizer: str = "Adam"  # or SGD, or none. On the CPU there is never one
    # float32_only; never_cast: autocast stands in for a cast; fixed_batch: it takes no batch size;
    # own_setup: the harness has code for this one model, which perfkit lacks
    quirks: tuple[str, ...] = ()


@functools.cache
def models() -> dict[str, HarnessModel]:
    with Path(__file__).with_suffix(".csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    found = {}
    for row in rows:
        numbers = {name: int(row[name]) for name in ("inference_batch", "training_batch", "tokens") if row[name]}
        found[row["model"]] = HarnessModel(
            row["suite"],
            numbers.get("inference_batch"),
            numbers.get("training_batch"),
            numbers.get("tokens"),
            row["gpu_optimizer"],
            tuple(row["quirks"].split()),
        )
    return found


def names_in(suite: str) -> list[str]:
    return [name for name, model in models().items() if model.suite == suite]


def suite_of(model: str) -> str:
    """No two suites share a name, and only TorchBench has models that the table lacks."""
    return models().get(model, HarnessModel()).suite


def has_suite_of(suite: str, model: str) -> bool:
    """A short name such as huggingface/bert is perfkit's own."""
    return suite in SUITES and not (suite == "huggingface" and model in SHORT_NAMES)


def setup_of(suite: str, model: str) -> HarnessModel:
    if model in names_in(suite):
        return models()[model]
    return HarnessModel(suite)


def usual_autocast(device: str) -> str:
    return "float16" if device.startswith("cuda") else "bfloat16"


def precision(suite: str, model: str, device: str, dtype: str) -> tuple[str, bool]:
    """The type that the harness means by `dtype`, and whether it casts the model to that, as against autocast."""
    quirks = setup_of(suite, model).quirks
    if dtype == "float32" or "float32_only" in quirks:
        return "float32", False
    if dtype in AUTOCAST:
        return AUTOCAST[dtype], False
    if dtype == "amp" or "never_cast" in quirks:
        return usual_autocast(device), False
    return dtype, True
