"""Who spoke when, in each of many files."""

from collections.abc import Iterator, Sequence

from voxllr.audio.files import AudioFile
from voxllr.batch.failures import Failure
from voxllr.errors import InputError
from voxllr.excerpt import Excerpt
from voxllr.recognizer import Recognizer
from voxllr.runtime.parallel import Executor
from voxllr.segmentation.turns import Diarization
from voxllr.tasks.speaker.selection import CANNOT_DIARIZE, EVERY_PARTY


def check_everyone(excerpt: Excerpt) -> None:
    if excerpt.party:
        raise InputError(EVERY_PARTY, code="party_not_allowed")


def _diarize(recognizer: Recognizer, file: AudioFile) -> Diarization | Failure:
    try:
        audio = file.read()
        with file.naming_errors():
            return recognizer.diarize(audio)
    except Exception as error:
        return Failure.of(error, file.name)


def diarize_files(
    recognizer: Recognizer, files: Sequence[AudioFile], executor: Executor
) -> Iterator[Diarization | Failure]:
    if not recognizer.speakers.backend.diarizer:
        raise InputError(CANNOT_DIARIZE, code="diarization_unsupported")
    return executor.map(_diarize, recognizer, files)
