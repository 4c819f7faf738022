"""The call that is timed: one inference, one training step or one optimizer step, as the case configures it."""

from __future__ import annotations

import contextlib
import copy
import functools
import importlib
from dataclasses import replace
from typing import Any, Callable

import torch

from . import AS_IS, Refusal, dynamo_harness, workloads
from .backends import compile_model
from .tensors import convert, tensors
from .workloads import Built

LEARNING_RATE = 1e-5  # small, so that thousands of timed steps leave the weights much as they were
USE_AS_IS = "--backends as-is calls it as it stands."
TimedCall = Callable[[], Any]


class Subject:
    """A private copy of a workload, on the case's device and in its layout. For `as-is` it is left as it was made."""

    def __init__(self, workload: Built, case: dict[str, Any], backend: str, float64: bool = False) -> None:
        self.case = case
        self.backend = backend
        self.float64 = float64
        self.cast_to = getattr(torch, case["dtype"]) if case["cast"] else None
        if float64:
            self.cast_to = torch.float64
        self.autocasts = case["dtype"] != "float32" and self.cast_to is None
        self.optimizer: Any = None
        self.state: list[torch.Tensor] = []
        self.trainable: list[torch.Tensor] = []
        self.built = _own_copy(workload, case, backend)
        self.model, self.inputs, self.reset = self.built.model, self.built.inputs, self.built.reset
        if backend == AS_IS:
            self.state = self.built.given()
            return
        if hasattr(self.model, "_torchdynamo_orig_callable") or hasattr(self.model, "_orig_mod"):
            raise Refusal("skipped", f"the workload is compiled already. {USE_AS_IS}")
        if float64 and (case["stmt"] or self.reset):
            raise Refusal("skipped", "what a statement or a reset refers to cannot be cast to float64")
        in_place = all(tensor.device.type == case["device"] for tensor in tensors(self.inputs))
        if not (self.reset and in_place and case["layout"] == "first"):  # a reset may refer to the inputs themselves
            self.inputs = convert(self.inputs, self.place)
        if isinstance(self.model, torch.nn.Module):
            self.model.to(case["device"]).train(case["mode"] == "training")
            if self.cast_to:
                self.model.to(self.cast_to)
            if case["layout"] == "last":
                self.model.to(memory_format=torch.channels_last)
            self.state = [*self.model.parameters(), *self.model.buffers()]
            self.trainable = [parameter for parameter in self.model.parameters() if parameter.requires_grad]
        if case["mode"] != "inference" and not self.trainable:
            raise Refusal("skipped", f"the workload has no trainable parameters. Is it a training step? {USE_AS_IS}")

    def place(self, tensor: torch.Tensor) -> torch.Tensor:
        placed = tensor.detach().to(self.case["device"], copy=True)
        if self.cast_to and placed.is_floating_point():
            placed = placed.to(self.cast_to)
        if self.case["layout"] == "last" and placed.dim() == 4:
            placed = placed.contiguous(memory_format=torch.channels_last)
        return placed.requires_grad_(tensor.requires_grad)

    def held_bytes(self) -> int:
        """What stays allocated between calls: weights, inputs, gradients and the optimizer's state."""
        gradients = [parameter.grad for parameter in self.trainable]
        moments = list(self.optimizer.state.values()) if self.optimizer else []
        held = {id(tensor): tensor for tensor in tensors((self.state, self.inputs, gradients, moments))}
        return sum(tensor.numel() * tensor.element_size() for tensor in held.values())

    def autocast(self) -> Any:
        if not self.autocasts:
            return contextlib.nullcontext()
        return torch.autocast(self.case["device"], dtype=getattr(torch, self.case["dtype"]))

    def calls(self) -> list[TimedCall]:
        """One for each of the inputs that it cycles through. Each returns what its accuracy is judged by."""
        if self.backend == AS_IS:
            model = self.model if torch.is_grad_enabled() else torch.enable_grad()(self.model)
            return [functools.partial(model, *args, **kwargs) for args, kwargs in self.inputs]
        if self.case["mode"] == "optimizer":
            return [self.optimizer_step(self.backend)]
        if self.case["mode"] == "training" and self.case["harness"] == "dynamo":
            return [self.whole_training_step()]
        with self.autocast():
            model = compile_model(self.backend, self.model, *self.inputs[0], self.case)
        return [self.call_of(functools.partial(model, *args, **kwargs)) for args, kwargs in self.inputs]

    def call_of(self, plain: TimedCall) -> TimedCall:
        def forward() -> Any:
            with self.autocast():
                return plain()

        if self.case["mode"] == "training":
            return self.training_step(forward)
        return forward if self.autocasts else plain  # spares the timed call an empty context

    def step(self, calls: list[TimedCall], keep: Callable[[Any], Any] | None = None) -> TimedCall:
        """A whole cycle, with its resets. `keep` copies outputs, which a CUDA graph's next replay overwrites."""
        if len(calls) == 1 and not self.reset:
            return calls[0]

        def cycle() -> list[Any]:
            outputs = []
            for call in calls:
                if self.reset:
                    with torch.profiler.record_function("(the untimed reset)"):
                        self.reset()
                outputs.append(keep(call()) if keep else call())
            return outputs

        return cycle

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

    def whole_training_step(self) -> TimedCall:
        """The dynamo harness's: the backend gets all of it, and only a GPU has an optimizer."""
        model, autocast, loss_of = self.model, self.autocast, _harness_loss(self.case["suite"])
        optimizer = self.optimizer = harness_optimizer(self.case, self.trainable)

        def train(*args: Any, **kwargs: Any) -> torch.Tensor:
            args = tuple(_cloned(value) for value in args)
            kwargs = {name: _cloned(value) for name, value in kwargs.items()}
            (optimizer or model).zero_grad()
            with autocast():
                loss = loss_of(model(*args, **kwargs))
            loss.backward()
            if optimizer:
                optimizer.step()
            return loss.detach()

        ((args, kwargs),) = self.inputs
        compiled = compile_model(self.backend, train, args, kwargs, self.case)

        def step() -> Any:
            return compiled(*args, **kwargs), [parameter.grad for parameter in self.trainable]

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


def harness_optimizer(case: dict[str, Any], parameters: list[torch.Tensor]) -> Any:
    """The one that the dynamo harness trains the case with, or None."""
    name = dynamo_harness.setup_of(case["suite"], case["model"]).gpu_optimizer
    if case["device"] != "cuda" or name == "none":
        return None
    if name == "Adam":
        return torch.optim.Adam(parameters, lr=LEARNING_RATE, capturable=True, foreach=True)
    optimizer: Any = torch.optim.SGD(parameters, lr=LEARNING_RATE, foreach=True)
    optimizer.step = torch._dynamo.disable(optimizer.step)  # the harness does not compile this one
    return optimizer


def _harness_loss(suite: str) -> Callable[[Any], Any]:
    """A text model's own loss, and else the mean of the outputs: of the first alone, for timm."""
    # The harness's own function, so that Dynamo breaks the graph where it does there.
    mean = importlib.import_module("torch._dynamo.testing").reduce_to_scalar_loss

    def loss_of(outputs: Any) -> Any:
        if suite == "huggingface":
            return outputs[0].sum()  # which is a scalar already, but for the toy model that primes the compiler
        if suite == "timm_models" and isinstance(outputs, tuple):
            return mean(outputs[0])
        return mean(outputs)

    return loss_of


def _cloned(value: Any) -> Any:
    return value.clone() if isinstance(value, torch.Tensor) else value


def _own_copy(workload: Built, case: dict[str, Any], backend: str) -> Built:
    """A statement or a reset refers to the objects that it was made with, so a copy would not do for those."""
    if list(case["backends"].values()) == [AS_IS]:
        return workload
    if not (backend == AS_IS or case["stmt"] or workload.reset):
        with contextlib.suppress(Exception):
            return replace(workload, model=copy.deepcopy(workload.model))
    with torch.enable_grad():
        return workloads.build(case)
