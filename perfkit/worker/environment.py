"""Describe the interpreter under test and its machine."""

from __future__ import annotations

import contextlib
import importlib
import importlib.metadata
import os
import platform
import shutil
import subprocess
from pathlib import Path
from typing import Any

import torch

from . import COMPILE_ARGUMENTS, DYNAMO

COMPANIONS = ("torchvision", "torchaudio", "triton", "numpy", "timm", "transformers", "openvino")


def describe(gpus: list[str], variables: list[str]) -> dict[str, Any]:
    software = {"torch": str(torch.__version__), "python": platform.python_version()}
    for name in COMPANIONS:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            software[name] = importlib.metadata.version(name)
    commit = getattr(torch.version, "git_version", "") or ""
    machine = {"cpu": _cpu_name(), "system": f"{platform.system()} {platform.machine()}"}
    with contextlib.suppress(AttributeError):
        machine["instruction_set"] = torch.backends.cpu.get_cpu_capability()
    compiler = os.environ.get("CXX") or ("clang++" if platform.system() == "Darwin" else "g++")
    if shutil.which(compiler) and (version := _first_line(compiler, "--version")):
        software["compiler"] = version
    indexes = [int(name.partition(":")[2] or 0) for name in gpus]
    if gpus and max(indexes) < torch.cuda.device_count():
        machine["gpu"] = ", ".join(dict.fromkeys(torch.cuda.get_device_name(index) for index in indexes))
        software["cuda"] = str(torch.version.cuda)
        software["cudnn"] = str(torch.backends.cudnn.version())
        software["gpu_driver"] = _first_line("nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader")
    settings = {name: os.environ[name] for name in variables if name in os.environ}
    if gpus and "CUDA_VISIBLE_DEVICES" in os.environ:
        settings["visible_gpus"] = os.environ["CUDA_VISIBLE_DEVICES"]
    settings["float32_matmul_precision"] = torch.get_float32_matmul_precision()
    settings["mkldnn"] = str(torch.backends.mkldnn.is_available() and torch.backends.mkldnn.enabled)
    return {
        "software": software,
        "commits": {"torch": commit} if commit.lower() not in ("", "unknown") else {},
        "machine": machine,
        "settings": settings,
    }


def option_names() -> list[str]:
    dynamo = importlib.import_module("torch._dynamo.config")
    of_dynamo = dynamo.get_config_copy() if hasattr(dynamo, "get_config_copy") else dynamo._config
    of_inductor = importlib.import_module("torch._inductor").list_options()
    return [*of_inductor, *COMPILE_ARGUMENTS, *(DYNAMO + name for name in of_dynamo)]


def _cpu_name() -> str:
    with contextlib.suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def _first_line(*command: str) -> str:
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=60, check=True)
    except (OSError, subprocess.SubprocessError):
        return ""
    return done.stdout.partition("\n")[0].strip()
