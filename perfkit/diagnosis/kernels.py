"""Read the code that Inductor generates: its kernels, which of two sets are the same ones, and how it differs."""

from __future__ import annotations

import difflib
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

LEAST_LIKENESS = 0.45
_DEFINITION = re.compile(r"^(\w+) = async_compile\.\w+\(.*?'''(.*?)'''", re.MULTILINE | re.DOTALL)
_CPP_DEFINITION = re.compile(r'^extern "C" +void (\w*cpp_fused\w*)\((.*?)^\}', re.MULTILINE | re.DOTALL)  # C++ wrapper
_FALLBACK = re.compile(
    r"^ +(?:\w+ = )?torch\.ops\.(\w+)\.(\w+)[.(]|(?:aoti_torch_cpu_|extern_kernels\.)()(\w+)\(", re.MULTILINE
)
_NUMBERED = re.compile(
    r"\b(buf|tmp|tmp_acc|in_ptr|out_ptr|in_out_ptr|arg|primals_|tangents_|s|ks|_frozen_param)\d+(_1\b)?"
)
_NOISE = re.compile(r"\s*(#(?!pragma|include|if|endif|else)|from |import |assert_size_stride|assert_alignment|del |$)")


class Kernel(NamedTuple):
    name: str  # as the profiler shows it: the module's number, then the generated name
    title: str  # without its numbering
    source: str
    place: float  # how far through the generated code it stands, from 0 to 1

    @property
    def operators(self) -> frozenset[str]:
        return frozenset(self.title.partition("fused")[2].split("_")) - {""}

    @property
    def vectorised(self) -> bool:
        return "at::vec::" in self.source

    @property
    def vector_loops(self) -> int:
        return len(re.findall(r"x\d+\+=static_cast<\w+>\((?:4|8|16|32|64)L", self.source))

    @property
    def only_copies(self) -> bool:
        """It loads and stores, and computes nothing."""
        values = re.findall(r"(?:auto )?tmp\d+ = (.*)", self.source)
        return all(re.match(r"(\w*ptr|tmp)\d+(\[|;)|at::vec::[\w:<>, ]*load|tl\.load", value) for value in values)

    @property
    def stores(self) -> int:
        """How many tensors it writes."""
        return len(set(re.findall(r"\b(?:in_)?out_ptr\d+", self.source)))


def kernels(modules: Sequence[str]) -> list[Kernel]:
    found = [
        (f"{number}/{name}", name, source)
        for number, text in enumerate(modules)
        for name, source in _CPP_DEFINITION.findall(text) or _DEFINITION.findall(text)
    ]
    return [
        Kernel(name, re.sub(r"_\d+$", "", own), source, (at + 0.5) / len(found))
        for at, (name, own, source) in enumerate(found)
    ]


def fallbacks(modules: Sequence[str]) -> Counter[str]:
    """The operators that the generated code leaves to ATen or a library, as the profiler names them."""
    found = (match.groups() for text in modules for match in _FALLBACK.finditer(text))
    return Counter(f"{space or 'aten'}::{name or other}" for space, name, _, other in found)


def match(old: Sequence[Kernel], new: Sequence[Kernel]) -> list[tuple[Kernel | None, Kernel | None]]:
    """Pair kernels by what they compute and over which sizes. Names and order change from one build to the next."""
    from scipy.optimize import linear_sum_assignment

    pairs: dict[int, int] = {}
    if old and new:
        traits = [[_traits(kernel) for kernel in side] for side in (old, new)]
        likeness = [
            [_likeness(a, b) - 0.1 * abs(x.place - y.place) for y, b in zip(new, traits[1], strict=True)]
            for x, a in zip(old, traits[0], strict=True)
        ]
        best = zip(*linear_sum_assignment(likeness, maximize=True), strict=True)
        pairs = {int(j): int(i) for i, j in best if likeness[i][j] >= LEAST_LIKENESS}
    matched: list[tuple[Kernel | None, Kernel | None]] = [
        (old[pairs[j]] if j in pairs else None, kernel) for j, kernel in enumerate(new)
    ]
    return matched + [(kernel, None) for i, kernel in enumerate(old) if i not in pairs.values()]


def _traits(kernel: Kernel) -> tuple[frozenset[str], ...]:
    """Its operators, its loop bounds and its arguments. None of these changes with vectorisation."""
    bounds = re.findall(r"; x\d+<(?:static_cast<\w+>)?\(?(\d+)|numel = (\d+)", kernel.source)
    return kernel.operators, frozenset(map("".join, bounds)), frozenset(re.findall(r"\w*ptr\d+", kernel.source))


def _likeness(old: tuple[frozenset[str], ...], new: tuple[frozenset[str], ...]) -> float:
    weights = (0.5 * bool(old[0] and new[0]), 0.35, 0.15)  # kernels need not be named after their operators
    shares = (len(a & b) / len(a | b) if a | b else 1.0 for a, b in zip(old, new, strict=True))
    return sum(weight * share for weight, share in zip(weights, shares, strict=True)) / sum(weights)


def plain(source: str) -> list[str]:
    """The lines of generated code without comments, imports, paths, hashes and numbering."""
    source = re.sub(r'(?<=")/[^"\s]*/|(?<=\')/[^\'\s]*/', "", source)
    source = re.sub(r"\b[a-z0-9]{40,}\b", "HASH", source)
    source = re.sub(r"\b((?:cpp|triton)_\w*?fused\w*?)_\d+\b", r"\1", _NUMBERED.sub(r"\1", source))
    source = re.sub(r"static_cast<(?:int64_t|long)>\(([^()]*)\)", r"\1", source)
    lines = (line.partition("  # ")[0].strip() for line in source.splitlines() if not _NOISE.match(line))
    return [line for line in lines if line not in ("{", "}")]


def calls(modules: Sequence[str]) -> list[str]:
    """The code that allocates the buffers and calls the kernels."""
    bodies = (
        re.search(r"^ *def call\(.*?(?=^\S)|inductor_entry_impl\(.*?^\}", text, re.MULTILINE | re.DOTALL)
        for text in modules
    )
    return [
        line for body in bodies if body for line in plain(body[0]) if not re.match(r"(arg|primals_)\b.* = args", line)
    ]


def diff(old: list[str], new: list[str]) -> Iterator[str]:
    lines = difflib.unified_diff(old, new, n=2, lineterm="")
    return ("…" if line.startswith("@@") else line for line in list(lines)[3:])
