"""The entries of a zip file.

zipfile expands all the bzip2 or LZMA data that it reads in one step, whatever size the entry states. So it is asked
only for those entries' compressed bytes, which are expanded here a piece at a time.
"""

import bz2
import copy
import io
import lzma
import stat
import struct
import zipfile
import zlib
from collections.abc import Iterator
from functools import partial
from typing import IO, Any, BinaryIO, cast

from voxllr_service.api.archives.entries import (
    LARGEST_DICTIONARY,
    LONGEST_PATH,
    DamageError,
    Entry,
    Pieces,
    large_dictionary,
    listing_bytes,
    long_listing,
    path_of,
)
from voxllr_service.settings import MEGABYTE

_ENCRYPTED, _LZMA_END_MARKER, _UTF8 = 0x1, 0x2, 0x800  # flags
_END_RECORD = struct.Struct("<10xH10x")  # with the number of entries
_SPAN_MARKER = 4  # bytes that may precede the first entry


class _Bounded:
    """zipfile reads its whole directory in one piece, whatever size that claims."""

    def __init__(self, file: IO[bytes], most: int) -> None:
        self._file, self._most, self.seek, self.tell, self.seekable = file, most, file.seek, file.tell, file.seekable

    def read(self, size: int = -1) -> bytes:
        if size > self._most:
            raise long_listing()
        return self._file.read(size)


def _open_as(archive: zipfile.ZipFile, info: zipfile.ZipInfo, **changes: Any) -> IO[bytes]:
    """Opening also checks the entry's name against its own header. The checksum is left to `_pieces`."""
    changed = copy.copy(info)
    for name, value in {"CRC": None, **changes}.items():
        setattr(changed, name, value)
    return archive.open(changed)


def _compressed(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> IO[bytes]:
    flags = info.flag_bits & _UTF8
    return _open_as(archive, info, compress_type=zipfile.ZIP_STORED, file_size=info.compress_size, flag_bits=flags)


def _open_lzma(compressed: IO[bytes], size: int) -> IO[bytes]:
    """Its header holds a version, the length of its properties, `(pb * 5 + lp) * 9 + lc` and a dictionary size."""
    packed, dictionary = struct.unpack("<4xBI", compressed.read(9))
    if (dictionary := min(dictionary, size)) > LARGEST_DICTIONARY:
        raise large_dictionary()
    options = {"lc": packed % 9, "lp": packed // 9 % 5, "pb": packed // 45, "dict_size": max(dictionary, 4096)}
    return lzma.LZMAFile(compressed, format=lzma.FORMAT_RAW, filters=[{"id": lzma.FILTER_LZMA1, **options}])


def _open(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> IO[bytes]:
    if info.flag_bits & _ENCRYPTED:
        raise DamageError(f"{info.filename!r} needs a password", code="archive_encrypted", entry=info.filename)
    if info.compress_type == zipfile.ZIP_BZIP2:
        return bz2.BZ2File(_compressed(archive, info))
    if info.compress_type == zipfile.ZIP_LZMA:
        return _open_lzma(_compressed(archive, info), info.file_size)
    if info.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        return _open_as(archive, info, file_size=info.file_size + 1)  # so that an excess shows
    raise DamageError(
        f"{info.filename!r} is compressed by method {info.compress_type}, not deflate, bzip2 or LZMA",
        code="archive_compression_unsupported",
        entry=info.filename,
        method=info.compress_type,
    )


def _pieces(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> Iterator[bytes]:
    left, checksum = info.file_size, 0
    marks_its_end = info.compress_type != zipfile.ZIP_LZMA or info.flag_bits & _LZMA_END_MARKER
    with _open(archive, info) as content:
        while left and (piece := content.read(min(left, MEGABYTE))):
            left, checksum = left - len(piece), zlib.crc32(piece, checksum)
            yield piece
        if left or (marks_its_end and content.read(1)):
            raise DamageError(
                f"{info.filename!r} does not have the size that it states",
                code="archive_size_mismatch",
                entry=info.filename,
            )
    if checksum != info.CRC:
        raise DamageError(
            f"{info.filename!r} fails its checksum", code="archive_checksum_mismatch", entry=info.filename
        )


def _entry(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> Entry:
    """macOS and `zip` write UTF-8 names without the flag that says so."""
    written = info.filename.encode("utf-8" if info.flag_bits & _UTF8 else "cp437", errors="replace")
    name = path_of(written, "cp437")
    _compressed(archive, info).close()  # a damaged name could pass for that of a folder or a note
    if stat.S_ISLNK(info.external_attr >> 16) and info.file_size <= LONGEST_PATH:
        return Entry(written, name, "symlink", target=path_of(b"".join(_pieces(archive, info)), "cp437"))
    return Entry(written, name, "folder" if name.endswith("/") and not info.file_size else "file", info.file_size)


def _check_complete(file: BinaryIO, listed: list[zipfile.ZipInfo]) -> None:
    """zipfile notices neither a directory that has lost entries nor an archive that precedes this one."""
    file.seek(max(0, file.seek(0, io.SEEK_END) - 0x10000 - _END_RECORD.size))
    tail = file.read()
    (stated,) = _END_RECORD.unpack_from(tail, tail.rindex(b"PK\5\6", 0, len(tail) - _END_RECORD.size + 4))
    if stated not in (len(listed) & 0xFFFF, 0xFFFF):
        raise DamageError(
            f"its directory lists {len(listed):,} of {stated:,} entries",
            code="archive_directory_incomplete",
            entry_count=len(listed),
            expected_count=stated,
        )
    if min((info.header_offset for info in listed), default=0) > _SPAN_MARKER:
        raise DamageError(
            "its directory leaves out the first entries, as when archives are joined", code="archives_concatenated"
        )


def zip_entries(file: BinaryIO, most: int) -> Iterator[tuple[Entry, Pieces]]:
    """`most` is the limit on entries."""
    with zipfile.ZipFile(cast(BinaryIO, _Bounded(file, listing_bytes(most)))) as archive:
        _check_complete(file, archive.infolist())
        for info in archive.infolist():
            yield _entry(archive, info), partial(_pieces, archive, info)
