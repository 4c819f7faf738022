"""From bytes to text, JSON or YAML, within limits."""

from __future__ import annotations

import json
import re
import unicodedata
from pathlib import Path
from typing import IO, Any

from perfkit.disk import as_text
from perfkit.errors import PerfkitError

MAX_BYTES = 128 * 2**20
MAX_LINES = 1_000_000
MAX_CELLS = 10_000_000
MAX_JSON_NODES = 3_000_000  # objects and lists
MAX_DEPTH = 64
MAX_YAML_NODES = 2_000_000  # counted with every alias expanded

_ADDED = {"\r\r\n": "\n", "\r\n": "\n", "\r": "\n", "\ufeff": "", "\u200b": "", "\xa0": " ", "\u2212": "-"}
_SPACE = re.compile(r"\s*")


class Refused(PerfkitError):
    """A file holds results, but they cannot be trusted. The caller adds the file's name."""


class NotResults(Refused):
    """A file is something else. In a folder it is passed over."""


class Unreadable(NotResults):
    """A file gives nothing, and its content does not show whether it should have. In a folder, its name decides."""


def load(path: Path) -> str:
    return decode(read_bytes(path))


def read_bytes(path: Path) -> bytes:
    if path.stat().st_size > MAX_BYTES:
        raise _too_large()
    with path.open("rb") as file:
        return read_within_limit(file)


def read_within_limit(file: IO[bytes]) -> bytes:
    """A pipe, a device or a compressed stream does not tell its size."""
    data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise _too_large()
    return data


def require_fit(cells: int) -> None:
    if cells > MAX_CELLS:
        raise Refused(f"it has over {MAX_CELLS:,} cells, which is the limit. Split it into a folder of files.")


def _too_large() -> Refused:
    return Refused(f"it is over the limit of {MAX_BYTES >> 20} MB for one file. Split it into a folder of files.")


def _not_text() -> Unreadable:
    return Unreadable("it is not text, or its encoding is damaged. Write it again, as UTF-8.")


def decode(data: bytes) -> str:
    """The text, with `\\n` for its line ends and without what copying and terminals add."""
    if re.match(
        rb"[\s\0\xef\xbb\xbf\xfe\xff]*[\[{]", data
    ):  # counted first, as each takes far more memory than its text
        if data.count(b"{") + data.count(b"[") > MAX_JSON_NODES:
            raise Refused(f"its JSON has over {MAX_JSON_NODES:,} objects and lists, which is the limit. Split it.")
        require_fit(data.count(b","))
    elif data.count(b"\n") > MAX_LINES:
        raise Refused(f"it has over {MAX_LINES:,} lines, which is the limit. Split it into a folder of files.")
    try:
        text = as_text(data)
    except UnicodeError:
        raise _not_text() from None
    text = text.rstrip("\0\x1a")
    if "\0" in text:
        raise _not_text()
    for added, plain in _ADDED.items():
        text = text.replace(added, plain)
    text = unicodedata.normalize("NFC", re.sub(r"\x1b\[[\d;]*m", "", text))  # without a terminal's colours
    if text.count("```") == 2 and (fence := re.fullmatch(r"```\w*\n(.*\n)```", text.strip(), re.DOTALL)):
        text = fence[1]  # a file copied out of a message
    if not text.strip():
        raise Unreadable("it is empty. Check the job that wrote it.")
    return text


def json_values(text: str, only_first: bool = False) -> list[Any]:
    """Each JSON value in `text`: one document, or one on each line."""
    decoder, at = json.JSONDecoder(object_pairs_hook=_object), 0
    values: list[Any] = []
    try:
        while (at := _skip_space(text, at)) < len(text) and not (only_first and values):
            value, at = decoder.raw_decode(text, at)
            values.append(value)
    except RecursionError:
        raise _too_deep() from None
    except ValueError as error:
        raise Refused(f"its JSON is damaged or cut short ({error}). Copy or write the file again.") from None
    level = values
    for _ in range(MAX_DEPTH):
        nested = (item for item in level if isinstance(item, (dict, list)))
        level = [inner for item in nested for inner in (item.values() if isinstance(item, dict) else item)]
    if level:
        raise _too_deep()
    return values


def _skip_space(text: str, at: int) -> int:
    match = _SPACE.match(text, at)
    return match.end() if match else at


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs) and (twice := next((name for name, value in pairs if found[name] != value), None)):
        raise Refused(f"its JSON gives {twice!r} twice, with different values. Keep one.")
    return found


def yaml_value(text: str) -> Any:
    """The document with every scalar left as text: nothing is constructed, and a hash like 1234e56 stays a hash."""
    import yaml

    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
    try:
        opened: list[tuple[str | None, int]] = []  # each open collection's anchor, and the count at its start
        nodes, sizes = 0, {}
        for event in yaml.parse(text, loader):
            if isinstance(event, yaml.CollectionStartEvent):
                opened.append((event.anchor, nodes))
            elif isinstance(event, yaml.CollectionEndEvent):
                anchor, start = opened.pop()
                sizes[anchor] = nodes - start
            nodes += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
            if len(opened) > MAX_DEPTH:
                raise _too_deep()
            if nodes > MAX_YAML_NODES:
                raise Refused(f"its YAML expands past the limit of {MAX_YAML_NODES:,} values. Split it.")
            if str(getattr(event, "tag", "")).startswith("tag:yaml.org,2002:python/object"):
                raise Refused("its YAML holds a Python object, which is never loaded. Write it with yaml.safe_dump.")
        return yaml.load(text, loader)
    except yaml.YAMLError as error:
        raise Refused(f"its YAML is damaged ({' '.join(str(error).split())}). Copy or write the file again.") from None


def _too_deep() -> Refused:
    return Refused(f"it nests deeper than the limit of {MAX_DEPTH} levels, which no results file does.")
