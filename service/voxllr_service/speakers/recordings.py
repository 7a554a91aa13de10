"""From an upload to what the store keeps of it, and the link from a part of a voiceprint back to its recording."""

import hashlib
import io
import re
import wave
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import av
import numpy as np
from safetensors.numpy import save

from voxllr.arrays import Floats
from voxllr.audio import SAMPLE_RATE, read_audio
from voxllr.audio.files import AudioFile
from voxllr.errors import CodedWarning, InputError
from voxllr.maths.spectral import hops
from voxllr.runtime.progress import checkpoint
from voxllr.segmentation.segmenter import Party
from voxllr.segmentation.windows import MIN_SPEECH_SECONDS
from voxllr.tasks.speaker.conversion import convert_take
from voxllr.tasks.speaker.engine import SpeakerEngine
from voxllr.tasks.speaker.selection import Selector, name_warnings
from voxllr.tasks.speaker.takes import Take
from voxllr.tasks.speaker.voiceprint import NOTE, Voiceprint, build_mismatch_error
from voxllr_service.store.speakers import NewRecording

ID_DIGITS = 16  # of its digest, by which callers know a recording
_MAX_LABEL_LENGTH = 200
_BLOCK = 1 << 18
_LINK = NOTE + "recording"  # the bytes of its id, and then whether its audio is kept


@dataclass(frozen=True, eq=False)
class Prepared:
    """One recording of an upload. The last two fields are None if only its voiceprint was sent."""

    recording: NewRecording
    take: Take
    frame_sums: Floats | None = None
    prepare_again: Callable[[str], Prepared] | None = None  # with another extractor

    def convert(self, extractor: str) -> Prepared:
        if self.take.voiceprint.extractor == extractor:
            return self
        if not self.prepare_again:
            raise build_mismatch_error([self.take.voiceprint.extractor, extractor])
        return self.prepare_again(extractor)


def compute_frame_sums(samples: Floats) -> Floats:
    """Return the (T,) sum of each 10 ms frame, which identifies it. A frame that was not kept has 0."""
    return hops(samples).sum(axis=1)


def encode_wav(audio: bytes) -> bytes:
    """Convert stored `audio` to 16-bit PCM WAV, which browsers play."""
    samples = read_audio(audio).samples[0]
    scale = np.iinfo(np.int16).max / max(1.0, float(np.abs(samples).max()))
    output = io.BytesIO()
    with wave.open(output, "wb") as file:
        file.setparams((1, 2, SAMPLE_RATE, len(samples), "NONE", ""))
        file.writeframes((samples * scale).round().astype(np.int16).tobytes())
    return output.getvalue()


def lossless(samples: Floats) -> bytes:
    """16 kHz float samples as a WavPack file, which decodes to the same bits."""
    out = io.BytesIO()
    with av.open(out, "w", format="wv") as container:
        stream = container.add_stream("wavpack", SAMPLE_RATE, layout="mono", format="fltp")
        assert isinstance(stream, av.AudioStream)
        for first in range(0, len(samples), _BLOCK):
            checkpoint()
            frame = av.AudioFrame.from_ndarray(
                np.array(samples[None, first : first + _BLOCK], np.float32), "fltp", "mono"
            )
            frame.sample_rate, frame.pts = SAMPLE_RATE, first
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return out.getvalue()


def speech_of(engine: SpeakerEngine, audio: bytes) -> Party:
    """Stored audio is one channel, and one person's."""
    return engine.pipeline.parties(read_audio(audio))[0]


def require_one_voice(voiceprint: Voiceprint, warnings: Sequence[str]) -> None:
    warning_codes = [warning.code for warning in warnings if isinstance(warning, CodedWarning)]
    if voiceprint.status == "insufficient_speech":
        cause = (
            f"insufficient speech: {voiceprint.speech_seconds:g} s, where at least {MIN_SPEECH_SECONDS:g} s is needed"
        )
        raise InputError(
            "; ".join([cause, *warnings]),
            code="insufficient_speech",
            speech_seconds=voiceprint.speech_seconds,
            min_seconds=MIN_SPEECH_SECONDS,
            warning_codes=warning_codes,
        )
    if voiceprint.status == "multiple_speakers":
        remedy = "; ".join(warnings) or "the recording holds two voices; choose one with `start` and `end`"
        raise InputError(
            f"multiple speakers: {remedy}. If it is one person, set `parties=1`",
            code="multiple_speakers",
            warning_codes=warning_codes,
        )


def linked(voiceprint: Voiceprint, digest: str, audio_kept: bool) -> Voiceprint:
    return voiceprint.noting(_LINK, np.array([*bytes.fromhex(digest[:ID_DIGITS]), audio_kept], np.float32))


def is_linked(voiceprint: Voiceprint) -> bool:
    return sum(_LINK in notes for notes in voiceprint.notes) == len(voiceprint.recordings)


def recording_id(part: Voiceprint) -> str:
    return part.notes[0][_LINK][:-1].astype(np.uint8).tobytes().hex()


def has_audio(part: Voiceprint) -> bool:
    return bool(part.notes[0][_LINK][-1])


def values_digest(part: Voiceprint) -> str:
    return hashlib.sha256(save(dict(part.recordings[0]))).hexdigest()


def _clean_label(text: str) -> str:
    """Replace what a database cannot store, such as NUL and the undecodable bytes of a file name."""
    return re.sub(r"[\x00-\x1f\x7f\ud800-\udfff]", "\N{REPLACEMENT CHARACTER}", text[-_MAX_LABEL_LENGTH:])


def _prepare_audio(selector: Selector, file: AudioFile, keep_audio: bool, label: str, extractor: str) -> Prepared:
    audio = file.read()
    with file.naming_errors():
        [(_, take)] = selector.choose(audio)
        take = convert_take(selector.engine, take, extractor)
        require_one_voice(take.voiceprint, take.warnings)
    assert take.read
    speech = take.read().alone()
    digest = hashlib.sha256(speech.data).hexdigest()
    kept = lossless(speech) if keep_audio else b""
    read = partial(speech_of, selector.engine.get_engine(extractor), kept) if kept else None
    return Prepared(
        NewRecording(digest, kept, linked(take.voiceprint, digest, keep_audio), label),
        replace(take, name=file.name, read=read, warnings=name_warnings(file, audio, take)),
        compute_frame_sums(speech),
        partial(_prepare_audio, selector, file, keep_audio, label),
    )


def prepare(
    selector: Selector, given: AudioFile | Voiceprint, keep_audio: bool, label: str | None, extractor: str
) -> Iterator[Prepared]:
    """Only the chosen party's speech is kept: never the upload, its tags, its pauses or another voice."""
    if isinstance(given, AudioFile):
        yield _prepare_audio(selector, given, keep_audio, _clean_label(label or given.name), extractor)
        return
    for take in selector.takes(given):
        digest = values_digest(take.voiceprint)
        voiceprint = linked(take.voiceprint, digest, False)
        yield Prepared(NewRecording(digest, b"", voiceprint, _clean_label(label) if label else None), take)
