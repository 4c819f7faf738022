"""Archives, workbooks and Parquet files, as the plain files that they hold. Nothing is unpacked onto the disk."""

from __future__ import annotations

import gzip
import html
import io
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import pandas as pd

from perfkit.formats.common.text import MAX_BYTES, Refused, Unreadable, read_within_limit

SUFFIXES = (".zip", ".tar", ".gz", ".tgz", ".xz", ".bz2", ".xlsx", ".xls", ".parquet")
MAX_UNPACKED = 4 * MAX_BYTES  # all the files of one archive
MAX_WORKBOOK = MAX_BYTES // 4  # its XML, unpacked
MAX_CELLS = 10_000_000
MAX_MEMBERS = 20_000
_DAMAGE = (OSError, EOFError, RuntimeError, zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError)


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
        except _DAMAGE as error:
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


def as_text(data: bytes) -> str | None:
    """A Parquet file or a workbook, as text that holds the same tables. None for any other file."""
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise Unreadable("it is an .xls or a protected workbook. Save it as .xlsx or CSV.")
    try:
        if data.startswith(b"PAR1"):
            return _parquet(data)
        return _workbook(data) if data.startswith(b"PK\x03\x04") else None
    except (*_DAMAGE, ValueError, KeyError, TypeError, SyntaxError) as error:
        raise Refused(f"it is damaged or cut short ({error}). Copy or write the file again.") from None


def frame_as_text(frame: pd.DataFrame) -> str:
    if isinstance(frame.columns, pd.MultiIndex):
        frame = frame.set_axis([" ".join(map(str, names)) for names in frame.columns], axis="columns")
    for name in frame.select_dtypes("timedelta"):
        frame = frame.assign(**{str(name): frame[name].dt.total_seconds().map("{:.9f} s".format, na_action="ignore")})
    has_names = any(name is not None for name in frame.index.names) or frame.index.inferred_type == "string"
    return str(frame.to_csv(index=has_names))


def _parquet(data: bytes) -> str:
    from pyarrow import parquet

    file = parquet.ParquetFile(io.BytesIO(data), page_checksum_verification=True)
    require_fit(file.metadata.num_rows * file.metadata.num_columns)
    return frame_as_text(file.read().to_pandas())


def _workbook(data: bytes) -> str:
    """One sheet becomes CSV. Several become a page, with each sheet's name above its table."""
    import openpyxl

    if sum(entry.file_size for entry in zipfile.ZipFile(io.BytesIO(data)).infolist()) > MAX_WORKBOOK:
        raise Refused(f"it unpacks to over {MAX_WORKBOOK >> 20} MB, the limit for a workbook. Save it as CSV.")
    sheets = openpyxl.load_workbook(io.BytesIO(data), data_only=True).worksheets
    require_fit(sum(sheet.max_row * sheet.max_column for sheet in sheets))
    frames = {sheet.title: frame for sheet in sheets if (frame := _cells(sheet)).ne("").any(axis=None)}
    if len(frames) == 1:
        return str(frames.popitem()[1].to_csv(index=False, header=False))
    with pd.option_context("display.max_colwidth", None):
        pages = (
            f"<h2>{html.escape(name)}</h2>{own.to_html(index=False, header=False)}" for name, own in frames.items()
        )
        return "\n".join(pages)


def _cells(sheet: Any) -> pd.DataFrame:
    """As text. Each cell of a merged range has the range's value."""
    frame = pd.DataFrame([["" if value is None else str(value) for value in row] for row in sheet.values], dtype=object)
    for left, top, right, bottom in (merged.bounds for merged in sheet.merged_cells.ranges):
        frame.iloc[top - 1 : bottom, left - 1 : right] = frame.iat[top - 1, left - 1]
    return frame


def require_fit(cells: int) -> None:
    if cells > MAX_CELLS:
        raise Refused(f"it has over {MAX_CELLS:,} cells, which is the limit. Split it into a folder of files.")
