"""Read the code that Inductor generates: its kernels, which of two sets are the same ones, and how it differs."""

from __future__ import annotations

import difflib
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from perfkit.diagnosis.kernel_structure import Structure

LEAST_LIKENESS = 0.45
PLACE_PENALTY = 0.1  # taken from the likeness of two kernels at opposite ends of the code
_DEFINITION = re.compile(r"^(\w+) = async_compile\.\w+\(.*?'''(.*?)'''", re.MULTILINE | re.DOTALL)
_CPP_DEFINITION = re.compile(r'^extern "C" +void (\w*cpp_fused\w*)\((.*?)^\}', re.MULTILINE | re.DOTALL)  # C++ wrapper
_FALLBACK = re.compile(
    r"^ +(?:\w+ = )?torch\.ops\.(?P<namespace>\w+)\.(?P<operator>\w+)[.(]"
    r"|(?:aoti_torch_(?:cpu|cuda)_|extern_kernels\.)(?P<external>\w+)\(",
    re.MULTILINE,
)
_CALLER = re.compile(r"^ *def call\(.*?(?=^\S)|inductor_entry_impl\(.*?^\}", re.MULTILINE | re.DOTALL)
_UNPACKING = re.compile(r"(arg|primals_)\b.* = args")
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
        if re.search(r"tl\.dot\(|micro_gemm", self.source):  # a template, whose values have other names
            return False
        return all(re.match(r"(\w*ptr|tmp)\d+(\[|;)|at::vec::[\w:<>, ]*load|tl\.load", value) for value in values)

    @property
    def stores(self) -> int:
        """How many tensors it writes."""
        return len(set(re.findall(r"\b(?:in_)?out_ptr\d+", self.source)))


class KernelPair(NamedTuple):
    """One kernel on the two sides. At most one of them lacks it."""

    before: Kernel | None
    after: Kernel | None

    @property
    def title(self) -> str:
        kernel = self.after or self.before
        assert kernel
        return kernel.title

    def outline_diff(self) -> list[str]:
        """Only of its loops, its OpenMP pragmas and its calls of maths functions."""
        if not (self.before and self.after):
            return []
        return diff(Structure.of(self.before.source).outline, Structure.of(self.after.source).outline)

    def diff(self) -> list[str]:
        old = plain(self.before.source) if self.before else []
        new = plain(self.after.source) if self.after else []
        return diff(old, new)


def kernels(modules: Sequence[str]) -> list[Kernel]:
    found = []
    for number, text in enumerate(modules):
        for name, source in _CPP_DEFINITION.findall(text) or _DEFINITION.findall(text):
            found.append(Kernel(f"{number}/{name}", re.sub(r"_\d+$", "", name), source, place=0.0))
    return [kernel._replace(place=(index + 0.5) / len(found)) for index, kernel in enumerate(found)]


def fallbacks(modules: Sequence[str]) -> Counter[str]:
    """The operators that the generated code leaves to ATen or a library, as the profiler names them."""
    found = Counter[str]()
    for text in modules:
        for call in _FALLBACK.finditer(text):
            if call["external"]:
                found[f"aten::{call['external']}"] += 1
            else:
                found[f"{call['namespace']}::{call['operator']}"] += 1
    return found


def graph_inputs(modules: Sequence[str]) -> int:
    """How many tensors and sizes the graphs are called with."""
    unpacked = [re.search(r"^ +((?:\w+, )*\w+,?) += args$", text, re.MULTILINE) for text in modules]
    return sum(len(re.findall(r"\w+", names[1])) for names in unpacked if names)


def match(old: Sequence[Kernel], new: Sequence[Kernel]) -> list[KernelPair]:
    """Pair kernels by what they compute and over which sizes. Names and order change from one build to the next."""
    partners = _partners(old, new)
    pairs = []
    for index, kernel in enumerate(new):
        before = old[partners[index]] if index in partners else None
        pairs.append(KernelPair(before, kernel))
    vanished = [KernelPair(kernel, None) for index, kernel in enumerate(old) if index not in partners.values()]
    return pairs + vanished


def _partners(old: Sequence[Kernel], new: Sequence[Kernel]) -> dict[int, int]:
    """The index of a new kernel -> that of the old one which it is."""
    from scipy.optimize import linear_sum_assignment

    if not (old and new):
        return {}
    old_traits = [_Traits.of(kernel) for kernel in old]
    new_traits = [_Traits.of(kernel) for kernel in new]
    likeness = [[before.likeness(after) for after in new_traits] for before in old_traits]
    old_indexes, new_indexes = linear_sum_assignment(likeness, maximize=True)
    partners = {}
    for old_index, new_index in zip(old_indexes, new_indexes, strict=True):
        if likeness[old_index][new_index] >= LEAST_LIKENESS:
            partners[int(new_index)] = int(old_index)
    return partners


class _Traits(NamedTuple):
    """What a kernel is recognised by. None of these changes with vectorisation."""

    operators: frozenset[str]
    loop_bounds: frozenset[str]
    arguments: frozenset[str]
    place: float

    @classmethod
    def of(cls, kernel: Kernel) -> _Traits:
        bounds = re.findall(r"(?:; x\d+<(?:static_cast<\w+>)?\(?|numel = )(\d+)", kernel.source)
        arguments = re.findall(r"\w*ptr\d+", kernel.source)
        return cls(kernel.operators, frozenset(bounds), frozenset(arguments), kernel.place)

    def likeness(self, other: _Traits) -> float:
        """At most 1: a weighted mean of how far the traits overlap, less a little for standing far apart."""
        weighted = []
        if self.operators and other.operators:  # kernels need not be named after their operators
            weighted.append((0.5, _overlap(self.operators, other.operators)))
        weighted.append((0.35, _overlap(self.loop_bounds, other.loop_bounds)))
        weighted.append((0.15, _overlap(self.arguments, other.arguments)))
        mean = sum(weight * overlap for weight, overlap in weighted) / sum(weight for weight, _ in weighted)
        return mean - PLACE_PENALTY * abs(self.place - other.place)


def _overlap(one: frozenset[str], other: frozenset[str]) -> float:
    """The Jaccard index."""
    union = one | other
    return len(one & other) / len(union) if union else 1.0


def plain(source: str) -> list[str]:
    """The lines of generated code without comments, imports, paths, hashes and numbering."""
    source = re.sub(r'(?<=")/[^"\s]*/|(?<=\')/[^\'\s]*/', "", source)
    source = re.sub(r"\b[a-zA-Z0-9]{40,}\b", "HASH", source)
    source = re.sub(r"\b((?:cpp|triton)_\w*?fused\w*?)_\d+\b", r"\1", _NUMBERED.sub(r"\1", source))
    source = re.sub(r"static_cast<(?:int64_t|long)>\(([^()]*)\)", r"\1", source)
    lines = (line.partition("  # ")[0].strip() for line in source.splitlines() if not _NOISE.match(line))
    return [line for line in lines if line not in ("{", "}")]


def calls(modules: Sequence[str]) -> list[str]:
    """The code that allocates the buffers and calls the kernels."""
    lines = []
    for text in modules:
        caller = _CALLER.search(text)
        if caller:
            lines += [line for line in plain(caller.group()) if not _UNPACKING.match(line)]
    return lines


def diff(old: list[str], new: list[str]) -> list[str]:
    """A unified diff without its heading, and with an ellipsis between its hunks."""
    heading = 3  # the two file names, and the line numbers of the first hunk
    lines = list(difflib.unified_diff(old, new, n=2, lineterm=""))[heading:]
    return ["…" if line.startswith("@@") else line for line in lines]
