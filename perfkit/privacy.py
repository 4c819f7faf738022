"""Keep secrets and local folders out of what is shared.

A name cannot tell whether a variable holds a secret, so a value is shown only if it is known to be harmless.
"""

from __future__ import annotations

import functools
import hashlib
import json
import os
import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from perfkit.errors import PerfkitError

if TYPE_CHECKING:
    from kingfisher_sdk import Scanner

HIDDEN = "<hidden>"
SHOW = "PERFKIT_SHOW_ENV"  # more variables whose values may be shown, with commas between their names

# The inherited variables that a run records, since they change how fast it is.
RECORDED = """
    ATEN_CPU_CAPABILITY CUDA_LAUNCH_BLOCKING CXX DNNL_MAX_CPU_ISA GLIBC_TUNABLES GOMP_CPU_AFFINITY GOMP_SPINCOUNT
    KMP_AFFINITY KMP_BLOCKTIME LD_PRELOAD MALLOC_ARENA_MAX MALLOC_CONF MALLOC_MMAP_THRESHOLD_ MALLOC_TRIM_THRESHOLD_
    MKL_CBWR MKL_ENABLE_INSTRUCTIONS MKL_NUM_THREADS NVIDIA_TF32_OVERRIDE OMP_NUM_THREADS OMP_PLACES OMP_PROC_BIND
    OMP_WAIT_POLICY ONEDNN_MAX_CPU_ISA OPENBLAS_CORETYPE OPENBLAS_NUM_THREADS PYTORCH_CUDA_ALLOC_CONF
    THP_MEM_ALLOC_ENABLE TORCHDYNAMO_DISABLE TORCH_COMPILE_DISABLE TORCHINDUCTOR_COMPILE_THREADS
    TORCHINDUCTOR_CPP_WRAPPER TORCHINDUCTOR_FORCE_DISABLE_CACHES TORCHINDUCTOR_FREEZING TORCHINDUCTOR_MAX_AUTOTUNE
""".split()  # noqa: SIM905
_ALSO_HARMLESS = """
    CC CONDA_DEFAULT_ENV CUDA_VISIBLE_DEVICES LANG LC_ALL LD_LIBRARY_PATH PATH PERFKIT_PADDING PERFKIT_SHOW_ENV
    PYTHONPATH PYTORCH_ALLOC_CONF TERM TORCH_CUDA_ARCH_LIST TORCH_LOGS VIRTUAL_ENV_PROMPT
""".split()  # noqa: SIM905
_SWITCH = re.compile(r"|-?\d{1,3}(\.\d{1,6})?|true|false|yes|no|on|off|none", re.IGNORECASE)  # too small for a secret
_PUBLIC_INDEX = re.compile(r"https://(download\.pytorch\.org|pypi\.org)(/[\w./%+-]*)?")
_URL_PASSWORD = re.compile(r"(?<=://)[^/\s@]+(?=@)")
# As a run stores it: maybe with a key for the machine that hid it, and a keyed hash of the value.
_STORED = re.compile(r"<hidden(?: (?P<machine>[0-9a-f]+)\.(?P<digest>[0-9a-f]+))?>")

_SHORTEST_INHERITED, _SHORTEST_GIVEN = 6, 3  # characters; hiding every `main` or `x` would only garble a log
_PIECE = 12  # characters; so much of a token is hidden even where the rest is cut off
_FIELD = re.compile(r"""[^\s=:;,&@"'{}]{6,}""")
_TOKEN = re.compile(r"[\w+/=.-]{20,}")
_LONG_WORD = re.compile(r"[\w+/=-]{16}")  # every known shape of secret has one
# Kingfisher has no rule for a header, passes over an AWS key's ID, and knows only Hugging Face tokens without digits.
_MORE_SHAPES = re.compile(
    r"""(?i:\bbearer|authorization["']?[:=] *["']?(?:basic|token)) +(?![a-z_]+\b)([\w.~+/=-]{12,})"""
    r"|\b(hf_[A-Za-z0-9]{30,}|A[KS]IA[A-Z0-9]{16})\b"
)
_FOLDERS = re.compile(r"(?:(?<![\w.:/~…*)\]}-])|(?<=-[IL])|(?<=:)(?!//)|(?<=file://))~?/(?:[\w.@+=%-]+/)+")
_PACKAGES = re.compile(r".*/(?:site|dist)-packages/")


def is_harmless(name: str, value: str) -> bool:
    if _URL_PASSWORD.search(value):
        return False
    if name in (*RECORDED, *_ALSO_HARMLESS, *os.environ.get(SHOW, "").replace(",", " ").split()):
        return True
    return bool(_SWITCH.fullmatch(value) or _PUBLIC_INDEX.fullmatch(value))


def screen(name: str, value: str) -> str:
    """The value, or else a mark like those that runs store. It is for runs that were stored with all their values."""
    if is_harmless(name, value) or is_hidden(value):
        return value
    return f"<hidden 0.{hashlib.sha256(os.fsencode(value)).hexdigest()}>"


def is_hidden(stored: str) -> bool:
    return bool(_STORED.search(stored))


def shown(stored: Any) -> Any:
    """A stored value as a reader sees it. A program may have stored a number."""
    return _STORED.sub(HIDDEN, stored) if isinstance(stored, str) else stored


def differ(one: Any, other: Any) -> bool:
    """Whether two stored values are known to differ. Of hidden ones, only those of one machine can be compared."""
    marks = _STORED.fullmatch(str(one)), _STORED.fullmatch(str(other))
    if marks[0] and marks[1]:
        return bool(marks[0]["machine"] == marks[1]["machine"] and one != other)
    return bool(shown(one) != shown(other))


def redact(text: str, env: Mapping[str, str] | None = None, only_long: bool = False) -> str:
    """`text` without known shapes of secret, passwords in URLs, or values of `env` and `os.environ` that may be secret.

    Call it before the text is cut. `only_long` is for generated code, whose own words a short value would spoil.
    """
    found = [("", secret) for secret in known_secrets(text)]
    variables = frozenset([*os.environ.items(), *(env or {}).items(), *found])
    parts: list[str] = []
    end = 0
    for match in _secrets_pattern(variables, _PIECE if only_long else 0).finditer(text):
        if match.start() > end or not parts:  # matches may overlap, and then make one mark
            parts += [text[end : match.start()], HIDDEN]
        end = max(end, match.end(1))
    return _URL_PASSWORD.sub(HIDDEN, "".join(parts) + text[end:])


def known_secrets(text: str) -> list[str]:
    """The tokens and keys in `text` that their shape gives away, wherever they came from."""
    found = [match[1] or match[2] for match in _MORE_SHAPES.finditer(text)]
    if _LONG_WORD.search(text):
        found += [finding.secret for finding in _scanner().scan(text.encode(errors="replace"))]
    return found


def refuse_secrets(text: str) -> None:
    """For code and notes, which are stored as they are written."""
    if known_secrets(text):
        raise PerfkitError(
            "The code or the note holds what looks like a token or a key, and would be stored with the run. "
            "Leave it out, or have the code read it from a variable or a file."
        )


@functools.cache
def _scanner() -> Scanner:
    """Scanning uses no network. The rules are slow to load, so that waits for the first text that needs them."""
    from kingfisher_sdk import Scanner

    return Scanner(base64=False)


@functools.lru_cache(maxsize=8)
def _secrets_pattern(variables: frozenset[tuple[str, str]], shortest: int) -> re.Pattern[str]:
    texts = {text for name, value in variables for text in _telling_texts(name, value) if len(text) >= shortest}
    choices = []
    for text in sorted(texts, key=len, reverse=True):
        is_word = len(text) < _PIECE and text.isalnum()  # which may well be a part of a longer one
        choices.append(rf"\b{text}\b" if is_word else re.escape(text))
    return re.compile(f"(?=({'|'.join(choices) or '(?!)'}))")


def _telling_texts(name: str, value: str) -> Iterator[str]:
    """Each line of a value, as it is and as a log may escape it; its fields; and the pieces of a token."""
    if is_harmless(name, value) or (value.startswith("/") and os.path.exists(value)):  # noqa: PTH110
        return
    is_inherited = os.environ.get(name) == value
    shortest = _SHORTEST_INHERITED if is_inherited else _SHORTEST_GIVEN
    for line in map(str.strip, value.splitlines()):
        if len(line) >= shortest:
            yield from (line, repr(line)[1:-1], json.dumps(line)[1:-1], quote(line, safe="", errors="replace"))
        for field in _FIELD.findall(line):  # such as the password in `host=db password=...`
            is_plain = field.isalpha() or field.isdigit() or "/" in field
            is_assigned = re.search(rf"[=:]\W{{0,2}}{re.escape(field)}", line)
            if (is_assigned or re.search(r"\d", field)) and not (is_inherited and is_plain):
                yield field
        for token in _TOKEN.findall(line):
            is_path = line == value and (token.startswith("/") or (token != line and "/" in token))
            if not is_path:
                yield from (token[start : start + _PIECE] for start in range(len(token) - _PIECE + 1))


def without_folders(text: str) -> str:
    """`/home/me/work/bench.py` becomes `…/bench.py`. A file of an installed package keeps its place in the package."""
    if "/" not in text:
        return text

    def shortened(folders: re.Match[str]) -> str:
        packages = _PACKAGES.match(folders[0])
        return "…/" + (folders[0][packages.end() :] if packages else "")

    return _FOLDERS.sub(shortened, text)
