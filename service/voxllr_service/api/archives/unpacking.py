"""Unpacking an archive under the service's limits. Every entry that may be audio is returned, readable or not."""

import lzma
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import BinaryIO, NoReturn

from voxllr.errors import AudioError, InputError, LimitError
from voxllr.formats.names import may_be_audio
from voxllr.runtime.progress import checkpoint
from voxllr_service.api.archives.entries import DamageError, Entry, Pieces, listing_bytes, long_listing
from voxllr_service.api.archives.links import Links
from voxllr_service.api.archives.tars import is_tar_header, tar_entries
from voxllr_service.api.archives.zips import zip_entries
from voxllr_service.api.uploads import Upload
from voxllr_service.settings import MEGABYTE, ServiceSettings

_DAMAGE = (
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    struct.error,
    EOFError,
    IndexError,
    OSError,
    OverflowError,
    RuntimeError,
    ValueError,
)
_UNREADABLE = "the archive is not a zip or tar file, or is damaged or encrypted"
_TAR_OVERHEAD = 8 * tarfile.BLOCKSIZE  # of headers and padding, for an entry


@dataclass(frozen=True)
class _Absent(Upload):
    """An entry without content. It fails when it is read, as a damaged file does."""

    entry: Entry = field(kw_only=True)

    def read(self) -> NoReturn:
        raise _build_absent_error(self.entry)

    def open(self) -> NoReturn:
        raise _build_absent_error(self.entry)


def _build_absent_error(entry: Entry) -> AudioError:
    if entry.kind == "special":
        return AudioError(
            "the archive holds it as a device, a pipe or another entry that is not a file",
            code="archive_entry_not_file",
        )
    return AudioError(
        f"it is a link to {entry.target!r}, which is not a file in the archive; "
        "pack what links lead to, as `tar -h` does, and `zip` without `-y`",
        code="archive_link_broken",
        target=entry.target,
    )


def _check_size(size: int, settings: ServiceSettings) -> None:
    if size > settings.max_expanded_mb * MEGABYTE:
        raise LimitError(
            f"the archive expands past the limit of {settings.max_expanded_mb:g} MB; split it",
            code="archive_too_large",
            limit_mb=settings.max_expanded_mb,
        )


def _entries(file: BinaryIO, settings: ServiceSettings) -> Iterator[tuple[Entry, Pieces]]:
    """Each entry, once it is known to be within the limits and to have a name that no other spelling shares."""
    most, count, size, listing = settings.max_archive_entries, 0, 0, 0
    spellings: dict[str, bytes] = {}
    head = file.read(tarfile.BLOCKSIZE)
    file.seek(0)
    if head.startswith(b"PK") and not is_tar_header(head):
        entries = zip_entries(file, most)
    else:
        entries = tar_entries(
            file, head, lambda read: _check_size(read - listing_bytes(0) - _TAR_OVERHEAD * count, settings)
        )
    for count, (entry, pieces) in enumerate(entries, 1):
        checkpoint()
        if count > most:
            raise LimitError(
                f"the archive has more than the limit of {most:,} entries; split it",
                code="too_many_archive_entries",
                limit=most,
            )
        if (listing := listing + len(entry.written) + len(entry.target)) > listing_bytes(most):
            raise long_listing()
        _check_size(size := size + entry.size, settings)
        if entry.kind == "file" and entry.size and not entry.name.rpartition("/")[2].strip("."):
            raise InputError(
                f"entry {count} of the archive has content but no file name",
                code="archive_entry_unnamed",
                entry_number=count,
            )
        written = entry.written.replace(b"\\", b"/").removeprefix(b"./")
        if entry.kind != "folder" and spellings.setdefault(entry.name, written) != written:
            raise InputError(
                f"two entries of the archive spell {entry.name!r} in different encodings; rename one",
                code="archive_name_ambiguous",
                entry=entry.name,
            )
        yield entry, pieces


def _unpack(
    archive: Upload, settings: ServiceSettings, wanted: Callable[[int, Entry], bool]
) -> tuple[list[Entry], dict[int, int]]:
    """Every entry, and by its place, where each wanted file starts in the spool."""
    entries, starts = [], {}
    try:
        with archive.open() as file:
            for place, (entry, pieces) in enumerate(_entries(file, settings)):
                entries.append(entry)
                if entry.kind == "file" and wanted(place, entry):
                    starts[place] = archive.spool.size
                    for piece in pieces():
                        checkpoint()
                        archive.spool.append(piece)
                    if archive.spool.size - starts[place] != entry.size:
                        raise DamageError(
                            f"{entry.name!r} does not have the size that it states",
                            code="archive_size_mismatch",
                            entry=entry.name,
                        )
    except DamageError as error:
        raise DamageError(f"{_UNREADABLE}: {error}", code=error.code, **error.parameters) from error
    except InputError:
        raise
    except _DAMAGE as error:
        cause = str(error) or "it is cut short"
        raise DamageError(f"{_UNREADABLE}: {cause}", reason=cause) from error
    return entries, starts


def expand(archive: Upload, settings: ServiceSettings) -> list[Upload]:
    """Unpack into the request's own spool."""
    entries, starts = _unpack(archive, settings, lambda _, entry: may_be_audio(entry.name))
    links, sources = Links(entries), {}
    for place, entry in enumerate(entries):
        checkpoint()
        if entry.kind != "folder" and may_be_audio(entry.name):
            sources[place] = links.file_of(place)
    if not sources:
        raise InputError("the archive holds no audio files", code="archive_without_audio")
    files = [source for source in sources.values() if source is not None]
    _check_size(sum(entries[source].size for source in files), settings)
    if passed_over := set(files) - starts.keys():  # such as a hidden file that a link leads to
        starts |= _unpack(archive, settings, lambda place, _: place in passed_over)[1]
    return [
        _Absent(entries[place].name, archive.spool, 0, 0, entry=entries[place])
        if source is None
        else Upload(entries[place].name, archive.spool, starts[source], entries[source].size)
        for place, source in sources.items()
    ]
