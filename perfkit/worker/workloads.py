"""Find and build a workload: a model with seeded random weights, and its inputs. Nothing is downloaded."""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import inspect
import pickle
import random
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Callable

import torch

from . import Refusal, checkout, dynamo_harness, micro, statements
from .tensors import tensors
from .text_models import IN_DYNAMO_HARNESS, SHORT_NAMES, UPSTREAM_NAMES, is_class_name

IMAGE_BATCH, TEXT_BATCH, TOKENS = 4, 1, 128


def require(package: str) -> Any:
    try:
        return importlib.import_module(package)
    except Exception as error:
        problem = "is not installed" if getattr(error, "name", None) == package else f"does not import ({error})"
        raise Refusal(
            "not_installed",
            f"{package} {problem} in the interpreter under test. Install it there with `pip install {package}`; "
            "beside a torch nightly, take it from the same index, or pip will replace that torch.",
        ) from error


def import_object(reference: str) -> Any:
    """What `file.py:name` or `module:name` refers to."""
    where, _, name = reference.rpartition(":")
    if where.endswith(".py"):
        where = checkout.COPIES.get(where, where)
        key = "perfkit_user_" + "".join(c if c.isalnum() else "_" for c in where)
        if key not in sys.modules:
            sys.path.append(str(Path(where).parent))  # so that the file can import its neighbours
            spec = importlib.util.spec_from_file_location(key, where)
            assert spec and spec.loader
            sys.modules[key] = importlib.util.module_from_spec(spec)
            before = sys.dont_write_bytecode
            sys.dont_write_bytecode = True  # it may lie in the user's repository
            try:
                spec.loader.exec_module(sys.modules[key])
            finally:
                sys.dont_write_bytecode = before
        where = key
    return getattr(importlib.import_module(where), name)


def catalog(suite: str, checkout: str) -> dict[str, list[str]]:
    """The models that a suite lists, and the further names that it accepts."""
    if suite == "micro":
        return {"listed": list(micro.WORKLOADS), "accepted": []}
    if suite == "torchvision":
        models = require("torchvision").models
        return {"listed": models.list_models(models), "accepted": models.list_models()}
    if suite == "timm_models":
        timm = require("timm")
        renamed: dict[str, str] = getattr(timm.models, "get_deprecated_models", dict)()  # PyTorch's suite uses them
        return {"listed": timm.list_models(), "accepted": [*renamed, *dynamo_harness.names_in(suite)]}
    if suite == "huggingface":
        classes = [name for name in dir(require("transformers")) if is_class_name(name)]
        return {"listed": list(SHORT_NAMES), "accepted": [*UPSTREAM_NAMES, *classes]}
    folders = Path(checkout, "torchbenchmark", "models").glob("*/__init__.py")
    return {"listed": sorted(path.parent.name for path in folders), "accepted": []}


def seed() -> None:
    random.seed(0)
    torch.manual_seed(0)
    if "numpy" in sys.modules:
        sys.modules["numpy"].random.seed(0)


@dataclass
class Built:
    """What a workload makes."""

    model: Any
    inputs: list[tuple[tuple[Any, ...], dict[str, Any]]]  # the arguments and keywords of each call of a cycle
    reset: Callable[[], Any] | None = None  # is called before each call, untimed
    variables: dict[str, Any] = field(default_factory=dict)  # those of a statement's set-up

    def given(self) -> list[torch.Tensor]:
        """The inputs and weights, as far as they can be found."""
        holders: list[Any] = [self.inputs, self.model, getattr(self.model, "__self__", None), *self.variables.values()]
        with contextlib.suppress(ValueError, TypeError):  # it is no plain function, or has an empty cell
            used = inspect.getclosurevars(self.model)
            holders += [*used.nonlocals.values(), *used.globals.values()]
        found = []
        for holder in holders:
            with contextlib.suppress(RecursionError):  # a container that holds itself
                is_module = isinstance(holder, torch.nn.Module)
                found += [*holder.parameters(), *holder.buffers()] if is_module else tensors(holder)
        return list({id(one): one for one in found if not torch.nn.parameter.is_lazy(one)}.values())


def build(case: dict[str, Any]) -> Built:
    seed()
    if case["stmt"]:
        return _of_statement(case)
    if case["file"].endswith(".pickle"):
        result = _of_objects(case)
    elif case["file"]:
        result = _call(import_object(f"{case['file']}:{case['model']}"), case["batch_size"])
    else:
        result = _BUILDERS[case["suite"]](case)
    if _is_pair(result):
        return Built(result[0], [_arguments(result[1])])
    if not (isinstance(result, dict) and callable(result.get("model"))):
        raise Refusal("error", f"{case['model']}() returned {type(result).__name__}, not (model, example_inputs)")
    if unknown := sorted(result.keys() - {"model", "inputs", "cycle", "reset"}):
        raise Refusal("error", f"{case['model']}() returned the key {unknown[0]!r}. Use model, inputs, cycle and reset")
    cycle = result.get("cycle") or [result.get("inputs", ())]
    return Built(result["model"], list(map(_arguments, cycle)), result.get("reset"))


def _is_pair(result: Any) -> bool:
    return isinstance(result, (tuple, list)) and len(result) == 2 and callable(result[0])


def _arguments(inputs: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    if isinstance(inputs, dict):
        return (), dict(inputs)
    return (tuple(inputs) if isinstance(inputs, (tuple, list)) else (inputs,)), {}


def _of_statement(case: dict[str, Any]) -> Built:
    namespace = statements.namespace_of(case["setup"])
    reset = statements.as_function(case["reset"], namespace, is_reset=True) if case["reset"] else None
    if reset:
        reset()
    function = statements.as_function(case["stmt"], namespace, case["cycle"])
    inputs = [(value,) for value in statements.values_of(case["cycle"], namespace)] if case["cycle"] else [()]
    return Built(function, [(arguments, {}) for arguments in inputs], reset, namespace)


def _of_objects(case: dict[str, Any]) -> Any:
    sent = unpickle(case["file"], case["model"])
    if sent.keys() == {"model"} and not isinstance(sent["model"], torch.nn.Module):
        made = sent["model"]()  # only a call tells a factory from a function that is to be timed
        if _is_pair(made) or (isinstance(made, dict) and callable(made.get("model"))):
            return made
    return sent


def unpickle(file: str, name: str) -> Any:
    """A caller's own objects, as the dictionary that a factory returns."""
    try:
        with Path(file).open("rb") as stream:
            python, library = pickle.load(stream)
            if tuple(python) != sys.version_info[:2]:
                raise ImportError(f"it was made by Python {'.'.join(map(str, python))}, and this is another version")
            sys.path.insert(0, library)  # a folder that holds only the caller's version of cloudpickle
            return pickle.load(stream)
    except Exception as error:
        raise Refusal(
            "not_installed",
            f"{name} cannot be sent to {sys.executable}: {error}. Put its code in a %%perfkit cell, after "
            "`%load_ext perfkit`, or in a file.",
        ) from error


def _call(function: Any, batch_size: int | None) -> Any:
    parameter = inspect.signature(function).parameters.get("batch_size")
    if parameter is None:
        if batch_size:
            raise Refusal("error", f"{function.__name__}() takes no batch_size. Add that argument, or give no size.")
        return function()
    if batch_size or parameter.default is parameter.empty:
        return function(batch_size=batch_size or 1)
    return function()


def _torchvision(case: dict[str, Any]) -> Any:
    models = require("torchvision").models
    name = case["model"]
    builder = models.get_model_builder(name)
    arguments = {key: None for key in ("weights", "weights_backbone") if key in inspect.signature(builder).parameters}
    size = 299 if "inception" in name else 224
    images = torch.randn(case["batch_size"] or IMAGE_BATCH, 3, size, size)
    inputs: tuple[Any, ...] = (images,)
    if ".video." in builder.__module__:
        size = 112 if ".resnet" in builder.__module__ else 224
        inputs = (torch.randn(case["batch_size"] or 1, 3, 16, size, size),)
    elif ".optical_flow." in builder.__module__:
        inputs = (images, images.flip(-1))
    elif ".detection." in builder.__module__ and case["mode"] == "training":
        raise Refusal("skipped", "detection models need annotated targets to train")
    return builder(**arguments), inputs


def _timm(case: dict[str, Any]) -> Any:
    model = require("timm").create_model(case["model"].replace("SelecSls", "selecsls"), pretrained=False)
    size = model.pretrained_cfg.get("input_size", (3, 224, 224))
    if case["harness"] == "dynamo" and case["mode"] == "inference":
        size = model.pretrained_cfg.get("test_input_size") or size
    return model, (torch.randn(case["batch_size"] or IMAGE_BATCH, *size),)


def _huggingface(case: dict[str, Any]) -> Any:
    transformers = require("transformers")
    class_name, sizes = {**SHORT_NAMES, **UPSTREAM_NAMES}.get(case["model"], (case["model"], {}))
    model_class = getattr(transformers, class_name)
    if case["harness"] == "dynamo":
        sizes = sizes | IN_DYNAMO_HARNESS.get(case["model"], {})
    config = model_class.config_class(**sizes)
    config.use_cache = False
    if getattr(config, "pad_token_id", None) is None:
        config.pad_token_id = 0
    if case["harness"] == "dynamo":
        return model_class(config), labelled_text(case["model"], case["batch_size"], config.vocab_size)
    usual = 2 if case["shape"] == "dynamic" else TEXT_BATCH  # Dynamo never treats a size of 1 as dynamic
    tokens = torch.randint(3, config.vocab_size, (case["batch_size"] or usual, TOKENS))
    inputs = {"input_ids": tokens}
    if "decoder_input_ids" in inspect.signature(model_class.forward).parameters:
        inputs["decoder_input_ids"] = tokens.flip(-1)
    return model_class(config), inputs


def labelled_text(name: str, batch_size: int, vocabulary: int) -> dict[str, torch.Tensor]:
    """The dynamo harness's inputs. They have labels in inference too, so the model always computes its loss."""
    length = dynamo_harness.models()[name].tokens
    assert length
    tokens = torch.randint(vocabulary, (batch_size, length))
    if name.startswith("Roberta"):  # all padding, since its positions end short of the length
        tokens = torch.zeros_like(tokens)
    inputs = {"input_ids": tokens}
    if name.startswith(("T5", "MT5", "M2M100", "BlenderbotForConditional")):  # the others shift their labels
        inputs["decoder_input_ids"] = tokens
    if name.endswith("QuestionAnswering"):
        return inputs | {end: torch.randint(length, (batch_size,)) for end in ("start_positions", "end_positions")}
    if name.endswith("SequenceClassification"):
        return inputs | {"labels": torch.zeros(batch_size, dtype=torch.int64)}
    return inputs | {"labels": torch.randint(vocabulary, (batch_size, length))}


def _torchbench(case: dict[str, Any]) -> Any:
    sys.path.insert(0, case["checkout"])
    try:
        module = importlib.import_module(f"torchbenchmark.models.{case['model']}")
    except ModuleNotFoundError as error:
        raise Refusal("not_installed", f"{error}. Install TorchBench's requirements for this model.") from error
    test = "train" if case["mode"] == "training" else "eval"
    size = case["batch_size"]
    if case["harness"] == "dynamo":  # its reports state a size for those models too that take none
        is_fixed = "fixed_batch" in dynamo_harness.setup_of("torchbench", case["model"]).quirks
        if is_fixed or not getattr(module.Model, "ALLOW_CUSTOMIZE_BSIZE", True):
            size = None
    try:
        model, inputs = module.Model(test=test, device=case["device"], batch_size=size).get_module()
    except NotImplementedError as error:
        raise Refusal("skipped", f"TorchBench does not support it: {error}") from error
    if case["harness"] == "dynamo" and case["model"].startswith("hf") and hasattr(model, "config"):
        model.config.use_cache = False
    return model, inputs


_BUILDERS = {
    "micro": lambda case: _call(micro.WORKLOADS[case["model"]], case["batch_size"]),
    "torchvision": _torchvision,
    "timm_models": _timm,
    "huggingface": _huggingface,
    "torchbench": _torchbench,
}
