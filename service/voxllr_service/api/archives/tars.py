"""The entries of a tar file, plain or compressed.

tarfile takes a damaged or missing header for the end of the archive, and stops short of a compressed stream's
checksum. So the end marker is checked here, and the stream is read to its last byte.
"""

import bz2
import gzip
import tarfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, Any, BinaryIO, cast

from voxllr.errors import LimitError
from voxllr.runtime.progress import checkpoint
from voxllr_service.api.archives.entries import LONGEST_METADATA, DamageError, Entry, Kind, Pieces, path_of
from voxllr_service.api.archives.xz import open_xz
from voxllr_service.settings import MEGABYTE

_COMPRESSIONS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": open_xz}
_KINDS: dict[bytes, Kind] = {
    **dict.fromkeys(tarfile.REGULAR_TYPES, "file"),
    tarfile.DIRTYPE: "folder",
    b"D": "folder",  # in an incremental archive
    b"V": "folder",  # a volume's label, which holds nothing
    tarfile.SYMTYPE: "symlink",
    tarfile.LNKTYPE: "hardlink",
}


class _Stream:
    """The uncompressed bytes, read forwards only. tarfile reads metadata in one piece, whatever size it claims."""

    def __init__(self, file: IO[bytes], check_size: Callable[[int], None]) -> None:
        self._file, self._check_size, self._position = file, check_size, 0
        self._metadata: int | None = 0  # how much was read of the current entry's; None while its content is read
        self.last = b""

    def _take(self, size: int) -> bytes:
        checkpoint()
        content = self._file.read(size)
        self._position += len(content)
        self._check_size(self._position)
        return content

    def expect(self, *, metadata: bool) -> None:
        self._metadata = 0 if metadata else None

    def read(self, size: int) -> bytes:
        if size < 0:
            raise DamageError("a header gives a negative size", code="archive_negative_size")
        if self._metadata is not None:
            self._metadata += size
            if self._metadata > LONGEST_METADATA:
                raise LimitError(
                    f"an entry's path and metadata are longer than the limit of {LONGEST_METADATA // MEGABYTE} MB",
                    code="archive_metadata_too_long",
                    limit_mb=LONGEST_METADATA // MEGABYTE,
                )
        self.last = self._take(size)
        return self.last

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, position: int) -> None:
        if position < self._position:
            raise DamageError("its entries overlap", code="archive_entries_overlap")
        while self._position < position and self._take(min(position - self._position, MEGABYTE)):
            pass

    def only_zeros_remain(self) -> bool:
        return all(piece.count(0) == len(piece) for piece in iter(partial(self._take, MEGABYTE), b""))


def is_tar_header(head: bytes) -> bool:
    try:
        tarfile.TarInfo.frombuf(head, "utf-8", "surrogateescape")
    except tarfile.HeaderError:
        return False
    return True


def _uncompressed(file: BinaryIO, head: bytes) -> IO[bytes]:
    """A plain tar file starts with its first name, which may look like any format's signature."""
    if is_tar_header(head):
        return file
    return next((unpack(file) for magic, unpack in _COMPRESSIONS.items() if head.startswith(magic)), file)


def _entry(member: tarfile.TarInfo) -> Entry:
    if member.size < 0:
        raise DamageError("a header gives a negative size", code="archive_negative_size")
    written, target = (text.encode(errors="surrogateescape") for text in (member.name, member.linkname))
    kind = _KINDS.get(member.type, "special")
    return Entry(written, path_of(written, "latin-1"), kind, member.size, path_of(target, "latin-1"))


def _pieces(tar: tarfile.TarFile, member: tarfile.TarInfo) -> Iterator[bytes]:
    with cast(IO[bytes], tar.extractfile(member)) as content:
        yield from iter(partial(content.read, MEGABYTE), b"")


def tar_entries(file: BinaryIO, head: bytes, check_size: Callable[[int], None]) -> Iterator[tuple[Entry, Pieces]]:
    """`check_size` is told how far the uncompressed stream has been read."""
    stream = _Stream(_uncompressed(file, head), check_size)
    last_name: str | None = None
    with tarfile.open(fileobj=cast(BinaryIO, stream), mode="r:", encoding="utf-8", errors="surrogateescape") as tar:
        while member := tar.next():
            stream.expect(metadata=False)
            yield (entry := _entry(member)), partial(_pieces, tar, member)
            last_name = entry.name
            stream.expect(metadata=True)
            for kept in ("members", "pax_headers"):  # tarfile would hold every entry's metadata to the end
                getattr(tar, kept).clear()
    location = "its start" if last_name is None else repr(last_name)
    if len(stream.last) < tarfile.BLOCKSIZE:
        raise DamageError(f"it is cut short after {location}", code="archive_truncated", after=last_name)
    if any(stream.last):
        raise DamageError(f"the header after {location} cannot be read", code="archive_header_damaged", after=last_name)
    if not stream.only_zeros_remain():
        raise DamageError(
            f"more data follows the end marker after {location}, as when archives are joined",
            code="archives_concatenated",
            after=last_name,
        )
