"""Reading xz under a limit on memory, which `lzma.open` lacks."""

import io
import lzma
from typing import Any, BinaryIO

from voxllr_service.api.archives.entries import LARGEST_DICTIONARY, large_dictionary
from voxllr_service.settings import MEGABYTE

_PIECE = 1 << 16


def _decompressor() -> lzma.LZMADecompressor:
    return lzma.LZMADecompressor(lzma.FORMAT_XZ, memlimit=LARGEST_DICTIONARY + MEGABYTE)


class _Streams(io.RawIOBase):
    """A file may hold several streams, with zeros between them."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._stream = file, _decompressor()

    def readable(self) -> bool:
        return True

    def _input(self) -> bytes | None:
        """What to decompress next, or None at the end of the file."""
        if self._stream.eof:
            rest = self._stream.unused_data
            while not (rest := rest.lstrip(b"\0")):
                if not (rest := self._file.read(_PIECE)):
                    return None
            self._stream = _decompressor()
            return rest
        if not self._stream.needs_input:
            return b""
        if not (piece := self._file.read(_PIECE)):
            raise EOFError
        return piece

    def readinto(self, buffer: Any) -> int:
        while (compressed := self._input()) is not None:
            try:
                content = self._stream.decompress(compressed, len(buffer))
            except lzma.LZMAError as error:
                raise (large_dictionary() if "limit" in str(error) else error) from None
            if content:
                buffer[: len(content)] = content
                return len(content)
        return 0


def open_xz(file: BinaryIO) -> BinaryIO:
    return io.BufferedReader(_Streams(file))
