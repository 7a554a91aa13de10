"""Audio that has not been decoded yet."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

from voxllr.audio.decoding import AudioSource, decode_audio, read_audio
from voxllr.audio.samples import Audio
from voxllr.errors import CodedWarning, InputError
from voxllr.excerpt import WHOLE, Excerpt


@dataclass(frozen=True)
class AudioFile:
    """A file, the name that errors give it, and what to read of it."""

    name: str
    source: Path | Callable[[], AbstractContextManager[BinaryIO]]
    excerpt: Excerpt = WHOLE
    max_seconds: float = math.inf

    @property
    def rereadable(self) -> bool:
        """False for a pipe."""
        return not isinstance(self.source, Path) or self.source.is_file()

    def read(self) -> Audio:
        with self.naming_errors(), nullcontext(self.source) if isinstance(self.source, Path) else self.source() as file:
            audio = decode_audio(file, self.excerpt, self.max_seconds, self.name)
        return replace(audio, warnings=tuple(map(self.name_warning, audio.warnings))) if audio.warnings else audio

    def name_warning(self, warning: CodedWarning) -> CodedWarning:
        """Prefix `warning` with the file's name, and add the parameter `file_name`."""
        parameters = warning.parameters | {"file_name": self.name}
        return CodedWarning(f"{self.name}: {warning}", code=warning.code, **parameters)

    @contextmanager
    def naming_errors(self) -> Iterator[None]:
        """Prefix an `InputError` with the file's name, and add the parameter `file_name`."""
        try:
            yield
        except InputError as error:
            parameters = error.parameters | {"file_name": self.name}
            raise type(error)(f"{self.name}: {error}", code=error.code, **parameters) from error


def with_party(excerpt: Excerpt, party: str | None) -> Excerpt:
    """The test side of a verification, whose party may also be given without its prefix."""
    chosen = replace(excerpt, party=party or excerpt.party)
    if excerpt.party not in (None, chosen.party):
        raise InputError(
            f"the test's party is given twice, as {chosen.party} and as {excerpt.party}",
            code="conflicting_party",
            values=(chosen.party, excerpt.party),
        )
    return chosen


AnyAudio = AudioSource | AudioFile | Audio


def as_audio(given: AnyAudio) -> Audio:
    return given if isinstance(given, Audio) else given.read() if isinstance(given, AudioFile) else read_audio(given)
