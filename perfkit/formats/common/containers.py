"""Archives, as the plain files that they hold. Nothing is unpacked onto the disk."""

from __future__ import annotations

import gzip
import io
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from perfkit.formats.common.text import MAX_BYTES, Refused, read_within_limit

SUFFIXES = (".zip", ".tar", ".gz", ".tgz", ".xz", ".bz2", ".xlsx", ".xls", ".parquet")
MAX_UNPACKED = 4 * MAX_BYTES  # all the files of one archive
MAX_MEMBERS = 20_000
DAMAGE = (OSError, EOFError, RuntimeError, zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError)


def is_archive(data: bytes) -> bool:
    is_zip = data.startswith((b"PK\x03\x04", b"PK\x05\x06")) and b"xl/workbook.xml" not in data[-(1 << 16) :]
    return is_zip or data.startswith((b"\x1f\x8b", b"\xfd7zXZ", b"BZh9")) or data[257:262] == b"ustar"


class Unpacker:
    """Counts what comes out of one archive, and of any archives within it."""

    def __init__(self) -> None:
        self.bytes = self.files = 0

    def members(self, path: Path, data: bytes, wanted: tuple[str, ...]) -> Iterator[tuple[Path, bytes]]:
        """Those with a `wanted` suffix, each under the path that it would have if the archive were a folder."""
        try:
            for inner, size, file in _entries(path, data):
                self.files += 1
                self.bytes += size or 0
                if self.bytes > MAX_UNPACKED or self.files > MAX_MEMBERS:
                    limits = f"{MAX_UNPACKED >> 20} MB or {MAX_MEMBERS:,} files"
                    raise Refused(f"it unpacks to over {limits}, which is the limit. Unpack the part that you need.")
                if size is None or inner.name.lower().endswith(wanted):
                    content = read_within_limit(file)
                    self.bytes += len(content) - (size or 0)
                    yield from self.members(inner, content, wanted) if is_archive(content) else [(inner, content)]
        except DAMAGE as error:
            raise Refused(f"it cannot be unpacked ({error}). Copy or download it again.") from None
        if not self.files:
            raise Refused("it is an archive with no files. Check the job that wrote it.")


def _entries(path: Path, data: bytes) -> Iterator[tuple[Path, int | None, IO[bytes]]]:
    """Each file's path, its size if that is known, and its content."""
    if data.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(data)) as packed:
            for entry in packed.infolist():
                if not entry.is_dir():
                    yield path / entry.filename.lstrip("/"), entry.file_size, packed.open(entry)
    elif tarfile.is_tarfile(io.BytesIO(data)):
        with tarfile.open(fileobj=io.BytesIO(data)) as tar:
            for member in tar:
                if member.isfile() and (file := tar.extractfile(member)):
                    yield path / member.name.lstrip("/"), member.size, file
                elif member.issym() and _leads_outside(tar, member):
                    yield path / member.name.lstrip("/"), 0, io.BytesIO()
            _require_end(tar)
    else:
        yield path.with_suffix(""), None, gzip.open(io.BytesIO(data))  # type: ignore[misc]  # noqa: SIM115


def _leads_outside(tar: tarfile.TarFile, link: tarfile.TarInfo) -> bool:
    try:
        tar.extractfile(link)
    except KeyError:
        return True
    return False


def _require_end(tar: Any) -> None:
    """tarfile takes a missing or damaged header for the end of the archive, and checks no checksum of the whole."""
    tar.fileobj.seek(tar.offset)
    if not tar.fileobj.read(MAX_BYTES).startswith(bytes(tarfile.BLOCKSIZE)):
        raise EOFError("it is damaged or cut short")
