"""Float vectors in Kaldi's .ark and .scp files. No command is run, and nothing is unpickled.

An archive is a sequence of `KEY VALUE`. A text value is `[ 1.5 -2 ]`. A binary value is `\\0B`, a type such as `FV `
(float vector) or `DM ` (double matrix), each size as the byte 4 and a little-endian int32, and then the numbers.
"""

import math
import re
import struct
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path

import numpy as np

from voxllr.arrays import Floats
from voxllr.errors import InputError
from voxllr.formats.kaldi import list_search_directories, parse_kaldi_table
from voxllr.formats.names import find_file
from voxllr.formats.tables import decode, locate_errors, read_bytes
from voxllr.runtime.files import replacing

_KEY = re.compile(rb"\s*(\S+)[ \t]?")
_BINARY_HEADER = re.compile(rb"\0B([FD])(?:V \x04(.{4})|M \x04(.{4})\x04(.{4}))", re.DOTALL)
_BINARY_PREFIXES = b"\0B", b"PKL", b"NPY"  # the last two are Python toolkits' entries, which are rejected
_DTYPES = {b"F": "<f4", b"D": "<f8"}
_TEXT_VALUE = re.compile(rb"\s*\[([^\[\]]*)\]")
_SCP_ENTRY = re.compile(r"(.*?)(?::([0-9]{1,18}))?")


def _parse_value(content: bytes, offset: int) -> tuple[Floats, int]:
    """Return the array at `offset` in `content`, and the offset of its end. Raise ValueError if there is none."""
    if header := _BINARY_HEADER.match(content, offset):
        shape = [int.from_bytes(size, "little") for size in header.groups()[1:] if size]
        dtype = np.dtype(_DTYPES[header[1]])
        end = header.end() + math.prod(shape) * dtype.itemsize
        if end > len(content):
            raise ValueError("the file is truncated")
        return np.frombuffer(content[header.end() : end], dtype).reshape(shape), end
    if text := _TEXT_VALUE.match(content, offset):
        rows = [line.split() for line in text[1].decode().strip().splitlines()]
        return np.array(rows, np.float64), text.end()
    raise ValueError("expected an uncompressed Kaldi vector of floats, in binary or as `[ 1.5 -2 ]`")


def _read_entry(content: bytes, offset: int, path: Path, identifier: str) -> tuple[Floats, int]:
    try:
        return _parse_value(content, offset)
    except ValueError as error:
        raise InputError(
            f"{path}: cannot read the entry {identifier[:100]!r}: {error}",
            code="invalid_ark_entry",
            file_name=str(path),
            id=identifier[:100],
            reason=str(error),
        ) from error


def iter_ark_entries(path: Path) -> Iterator[tuple[str, Floats]]:
    """Yield the key and the array of each entry in the binary or text archive at `path`."""
    content = read_bytes(path)
    first_key = _KEY.match(content)
    if not (first_key and content.startswith(_BINARY_PREFIXES, first_key.end())):
        content = decode(content, str(path)).encode()
    offset = 0
    while key := _KEY.match(content, offset):
        identifier = key[1].decode(errors="surrogateescape")
        array, offset = _read_entry(content, key.end(), path, identifier)
        yield identifier, array


def _find_archive(name: str, directory: Path) -> Path:
    if name.startswith("|") or name.endswith("|"):
        raise InputError(
            f"the command `{name}` is not run; give FILE.ark:OFFSET", code="unsupported_kaldi_command", command=name
        )
    if (path := find_file(name.strip("\"'"), *list_search_directories(directory))) is None:
        raise InputError(f"there is no archive {name}", code="ark_not_found", path=name)
    return path


def iter_scp_entries(path: Path) -> Iterator[tuple[str, Floats]]:
    """Yield the key and the array of each `KEY FILE[:OFFSET]` line in `path`, grouped by file."""
    locations = []
    for identifier, (line, entry) in parse_kaldi_table(read_bytes(path), path).items():
        match = _SCP_ENTRY.fullmatch(entry)
        assert match
        locations.append((match[1], line, int(match[2] or 0), identifier))

    @lru_cache(maxsize=1)
    def read_archive(name: str) -> tuple[Path, bytes]:
        archive = _find_archive(name, path.parent)
        return archive, read_bytes(archive)

    for name, line, offset, identifier in sorted(locations):
        with locate_errors(path, line):
            archive, content = read_archive(name)
            array, _ = _read_entry(content, offset, archive, identifier)
        yield identifier, array


def write_kaldi_vectors(path: Path, vectors: Mapping[str, Floats]) -> None:
    """Write a binary archive to `path`. If `path` is an .scp file, it indexes an .ark file of the same stem."""
    is_index = path.suffix.lower() == ".scp"
    archive = path.with_suffix(".ark").absolute() if is_index else path
    lines = []
    with replacing(archive) as scratch, scratch.open("wb") as file:
        offset = 0
        for identifier, vector in vectors.items():
            key = identifier.encode(errors="surrogateescape") + b" "
            lines.append(key + bytes(archive) + b":%d\n" % (offset + len(key)))
            offset += file.write(key + b"\0BFV " + struct.pack("<bi", 4, len(vector)) + vector.astype("<f4").tobytes())
    if is_index:
        with replacing(path) as scratch:
            scratch.write_bytes(b"".join(lines))
