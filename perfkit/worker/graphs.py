"""Capture one call of a workload as its ATen operators, in a form from which a script can call them again."""

from __future__ import annotations

import contextlib
import math
from typing import Any, Callable

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.weak import WeakTensorKeyDictionary

from .tensors import tensors

FEW = 16  # integers that are written out, since so few are often offsets or sizes, which must be just so
IGNORED_LABEL = -100  # in PyTorch's losses; no label between it and 0 is valid


def capture(call: Callable[[], Any], whole: bool) -> dict[str, Any]:
    """`calls` in their order, and for each tensor's number the code that makes one like it.

    With `whole`, an operator that is made of others, such as `linear`, is kept in one piece.
    """
    with torch.inference_mode() if whole else contextlib.nullcontext(), _Recorder() as recorder:
        returned = call()
    results = [recorder.numbers[tensor] for tensor in tensors(returned) if tensor in recorder.numbers]
    left_out = sorted(recorder.left_out)
    return {"calls": recorder.calls, "tensors": recorder.tensors, "left_out": left_out, "results": results}


class _Recorder(TorchDispatchMode):
    """In a call's `code`, {3} stands for the tensor with the number 3."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: list[dict[str, Any]] = []
        self.tensors: list[dict[str, str]] = []
        self.numbers = WeakTensorKeyDictionary()
        self.left_out: set[str] = set()  # what a script with only torch cannot call

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        try:
            arguments = [*map(self.spelled, args), *(f"{name}={self.spelled(one)}" for name, one in kwargs.items())]
        except NotImplementedError:
            arguments = None
        inputs = [self.numbers[one] for one in tensors((args, kwargs)) if one in self.numbers]
        result = operator(*args, **kwargs)
        if operator.namespace in ("profiler", "prim") or operator.__name__.startswith("detach"):
            if _is_tensor(result) and inputs:
                self.numbers[result] = inputs[0]
        elif arguments is None or operator.namespace not in ("aten", "quantized"):
            self.left_out.add(operator.name())
        else:
            outputs = result if isinstance(result, (tuple, list)) else [result]
            with contextlib.suppress(NotImplementedError):
                call = {
                    "operator": operator.name().partition(".")[0],
                    "code": f"torch.ops.{_to_replay(operator)}({', '.join(arguments)})",
                    "inputs": inputs,
                    "outputs": [self.added(one) if _is_tensor(one) else None for one in outputs],
                    "unpacks": isinstance(result, (tuple, list)),
                    "is_view": operator.is_view,
                }
                self.calls.append(call)
        return result

    def added(self, tensor: torch.Tensor) -> int:
        """A tensor that was changed in place gets a new number too."""
        self.tensors.append({"shape": _maker(tensor, values=False), "code": _maker(tensor, values=True)})
        self.numbers[tensor] = len(self.tensors) - 1
        return len(self.tensors) - 1

    def spelled(self, value: Any) -> str:
        if _is_tensor(value):
            return f"{{{self.numbers[value] if value in self.numbers else self.added(value)}}}"
        if isinstance(value, (list, tuple)):
            return f"[{', '.join(map(self.spelled, value))}]"
        if isinstance(value, torch.device):
            return repr(str(value))
        if isinstance(value, float) and not math.isfinite(value):
            return f"float('{value}')"
        if isinstance(value, (torch.dtype, torch.layout, torch.memory_format, str, int, float, complex, type(None))):
            return repr(value).replace("{", "{{").replace("}", "}}")
        raise NotImplementedError


def _to_replay(operator: Any) -> str:
    """Repeated in place, pointwise maths would soon work on infinities or denormals. Its twin has the same kernel."""
    namespace, name, overload = str(operator).split(".")
    twin = getattr(torch.ops.aten, name.removesuffix("_"), None)
    if torch.Tag.pointwise in operator.tags and hasattr(twin, overload):
        name = name.removesuffix("_")
    return f"{namespace}.{name}.{overload}".removesuffix(".default")


def _is_tensor(value: Any) -> bool:
    return isinstance(value, torch.Tensor)


def _maker(tensor: torch.Tensor, values: bool) -> str:
    """Code for a tensor of the same shape, strides and dtype. With `values`, those are in the same range too."""
    if tensor.layout != torch.strided or tensor.is_nested or type(tensor) not in (torch.Tensor, torch.nn.Parameter):
        raise NotImplementedError
    if tensor.is_quantized:
        if tensor.qscheme() != torch.per_tensor_affine:
            raise NotImplementedError
        settings = f"{tensor.q_scale():.6g}, {tensor.q_zero_point()}, {tensor.dtype}"
        return f"torch.quantize_per_tensor({_maker(tensor.dequantize(), values)}, {settings})"
    kind = "" if tensor.dtype == torch.float32 else f", dtype={tensor.dtype}"
    if tensor.device.type != "cpu":
        kind += f", device='{tensor.device}'"
    is_integer = not (tensor.is_floating_point() or tensor.is_complex())
    if is_integer and 0 < tensor.numel() <= FEW and tensor.is_contiguous() and values:
        return f"torch.tensor({tensor.tolist()}{kind})"
    if is_integer and values and tensor.dim() == 1 and len(tensor) and _rises(tensor):  # as offsets must
        return f"torch.linspace({int(tensor[0])}, {int(tensor[-1])}, {len(tensor)}{kind})"
    shape, strides = tuple(tensor.shape), tensor.stride()
    fill = _fill(tensor, is_integer) if values and tensor.numel() else ""
    if tensor.is_contiguous():
        return f"torch.empty({shape}{kind}){fill}"
    length = 1 + sum((size - 1) * stride for size, stride in zip(shape, strides))
    return f"torch.empty({length}{kind}){fill}.as_strided({shape}, {strides})"


def _rises(vector: torch.Tensor) -> bool:
    is_index = vector.dtype in (torch.int32, torch.int64) and vector.is_contiguous()
    return is_index and bool(vector[0] >= 0 and (vector.diff() >= 0).all())


def _fill(tensor: torch.Tensor, is_integer: bool) -> str:
    """The range matters: an index must be valid, and many functions have a slow path for large or negative values."""
    if tensor.dtype == torch.bool:
        return f".bernoulli_({float(tensor.float().mean()):.2g})"
    if is_integer:
        integers = tensor.long().masked_fill(tensor.long() == IGNORED_LABEL, 0)
        return f".random_({int(integers.min())}, {int(integers.max()) + 1})"
    numbers = (tensor.abs() if tensor.is_complex() else tensor).float().nan_to_num(0, 0, 0).clamp(-6e4, 6e4)
    least, most = (float(f"{float(end):.2g}") for end in numbers.aminmax())
    if least < 0 < most:
        return f".normal_({float(numbers.mean()):.2g}, {float(numbers.std()):.2g})"
    return f".uniform_({least:g}, {most:g})"
