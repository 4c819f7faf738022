"""The call that is timed: one inference, one training step or one optimizer step, as the case configures it."""

from __future__ import annotations

import contextlib
import copy
from typing import Any, Callable

import torch

from . import Refusal, workloads
from .backends import compile_model
from .tensors import convert, tensors

LEARNING_RATE = 1e-5  # small, so that thousands of timed steps leave the weights much as they were
TimedCall = Callable[[], Any]


class Subject:
    """A private copy of a workload, on the case's device and in its layout."""

    def __init__(self, workload: tuple[Any, Any, Any], case: dict[str, Any], float64: bool = False) -> None:
        self.case = case
        self.float64 = float64
        try:
            self.model = copy.deepcopy(workload[0])
        except Exception:
            self.model = workloads.build(case)[0]
        self.args, self.kwargs = convert(workload[1:], self.place)
        self.state: list[torch.Tensor] = []
        self.trainable: list[torch.Tensor] = []
        if isinstance(self.model, torch.nn.Module):
            self.model.to(case["device"]).train(case["mode"] == "training")
            if float64:
                self.model.double()
            if case["layout"] == "last":
                self.model.to(memory_format=torch.channels_last)
            self.state = [*self.model.parameters(), *self.model.buffers()]
            self.trainable = [parameter for parameter in self.model.parameters() if parameter.requires_grad]
        if case["mode"] != "inference" and not self.trainable:
            raise Refusal("skipped", "the workload has no trainable parameters")
        self.optimizer: Any = None

    def place(self, tensor: torch.Tensor) -> torch.Tensor:
        placed = tensor.detach().to(self.case["device"], copy=True)
        if self.float64 and placed.is_floating_point():
            placed = placed.double()
        if self.case["layout"] == "last" and placed.dim() == 4:
            placed = placed.contiguous(memory_format=torch.channels_last)
        return placed.requires_grad_(tensor.requires_grad)

    def held_bytes(self) -> int:
        """What stays allocated between calls: weights, inputs, gradients and the optimizer's state."""
        gradients = [parameter.grad for parameter in self.trainable]
        moments = list(self.optimizer.state.values()) if self.optimizer else []
        held = tensors((self.state, self.args, self.kwargs, gradients, moments))
        return sum(tensor.numel() * tensor.element_size() for tensor in held)

    def autocast(self) -> Any:
        if self.case["dtype"] == "float32" or self.float64:
            return contextlib.nullcontext()
        return torch.autocast(self.case["device"], dtype=getattr(torch, self.case["dtype"]))

    def step(self, backend: str) -> TimedCall:
        """The step returns what its accuracy is judged by."""
        if self.case["mode"] == "optimizer":
            return self.optimizer_step(backend)
        args, kwargs = self.args, self.kwargs
        with self.autocast():
            model = compile_model(backend, self.model, args, kwargs, self.case)

        def forward() -> Any:
            with self.autocast():
                return model(*args, **kwargs)

        if self.case["mode"] == "training":
            return self.training_step(forward)
        if self.case["dtype"] == "float32":
            return lambda: model(*args, **kwargs)  # spares the timed call an empty context
        return forward

    def training_step(self, forward: TimedCall) -> TimedCall:
        optimizer = self.optimizer = torch.optim.SGD(self.trainable, lr=LEARNING_RATE)
        precision = torch.float64 if self.float64 else torch.float32

        def step() -> Any:
            optimizer.zero_grad()
            outputs = [tensor for tensor in tensors(forward()) if tensor.requires_grad]
            if not outputs:
                raise Refusal("skipped", "no output of the workload has a gradient")
            torch.stack([tensor.to(precision).square().mean() for tensor in outputs]).sum().backward()
            optimizer.step()
            return outputs, [parameter.grad for parameter in self.trainable]

        return step

    def optimizer_step(self, backend: str) -> TimedCall:
        """`step()` alone, on the model's parameters with fixed random gradients."""
        name = self.case["optimizer"]
        flags = self.case["flags"]
        if name == "SparseAdam":
            raise Refusal("skipped", "SparseAdam needs sparse gradients, and these are dense")
        if flags.get("capturable") and self.case["device"] == "cpu":
            raise Refusal("skipped", "capturable optimizers need a GPU")
        if flags.get("differentiable") and backend != "eager":
            raise Refusal("skipped", "torch.compile does not trace differentiable optimizers")
        generator = torch.Generator().manual_seed(0)
        for parameter in self.trainable:
            parameter.requires_grad_(False)
            parameter.grad = torch.empty_like(parameter).copy_(torch.randn(parameter.shape, generator=generator))
        optimizer_class = workloads.import_object(name) if ":" in name else getattr(torch.optim, name)
        required = {"lr": 0.01} if name == "SGD" else {}
        try:
            optimizer = self.optimizer = optimizer_class(self.trainable, **required, **flags)
            optimizer.step()  # creates the state, which would otherwise cost a second compilation
        except (RuntimeError, TypeError) as error:
            if flags.get("fused") and "fused" in str(error):
                raise Refusal("skipped", f"this PyTorch has no fused {name} for {self.case['device']}") from error
            raise
        update = compile_model(backend, lambda: optimizer.step(), (), {}, self.case)

        def step() -> Any:
            update()
            return self.trainable

        return step
