"""Decode any common container to 16 kHz float samples, and say what of the file was left out."""

import io
import math
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from itertools import chain, groupby
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO, cast

import av
import numpy as np
import soxr

from voxllr.arrays import Floats
from voxllr.audio.containers import has_header, open_container, parts
from voxllr.audio.marking import silence_unmarked
from voxllr.audio.mismatch import detect_file_mismatch
from voxllr.audio.samples import SAMPLE_RATE, Audio
from voxllr.errors import AudioError, CodedWarning, InputError, LimitError, UnsupportedAudioError
from voxllr.excerpt import Excerpt, check_layout
from voxllr.formats.label_files import SegmentsSource, read_segments
from voxllr.runtime.progress import checkpoint, hold

_BLOCK = 1 << 16
_JITTER = 0.1  # seconds by which timestamps may stray before that counts as a gap
_LONGEST_GAP = 3600.0  # seconds; a longer jump is a clock that was set, or damage

AudioSource = str | PathLike[str] | bytes | BinaryIO


def read_audio(
    source: AudioSource, *, max_seconds: float = math.inf, segments: SegmentsSource | None = None, **excerpt: Any
) -> Audio:
    """Decode a path, bytes or a binary file. The keywords, such as `channel` and `party`, are those of `Excerpt`.

    `segments` is text such as `0-4,8-14`, (start, end) pairs, or the path of a label file.
    """
    options = Excerpt(segments=None if segments is None else read_segments(segments), **excerpt)
    return decode_audio(source, options, max_seconds, str(source) if isinstance(source, str | PathLike) else None)


def _too_long(limit: float) -> LimitError:
    return LimitError(
        f"the audio is longer than the limit of {limit:g} s; split it", code="audio_too_long", limit=limit
    )


def decode_audio(
    source: AudioSource, excerpt: Excerpt, max_seconds: float = math.inf, name: str | None = None
) -> Audio:
    """Decode what `excerpt` selects. `name` finds the recording's turns in an RTTM file."""
    excerpt, ranges = excerpt.resolve_segments(name)
    audio = _decode_range(source, excerpt, max_seconds)
    return silence_unmarked(audio, ranges) if ranges else audio


def _decode_range(source: AudioSource, excerpt: Excerpt, max_seconds: float) -> Audio:
    """Decoding stops with a LimitError as soon as it has passed `max_seconds` of the file.

    With more than two channels that limit shrinks in proportion, so that it bounds memory.
    """
    (start, end), channel, decoder = excerpt.times, int(excerpt.channel or 0), _Decoder(excerpt, max_seconds)
    # A bytearray grows in place, so an hour of audio is never held twice.
    kept, channels, position = bytearray(), 0, 0
    with ExitStack() as stack:
        file = _open(source, stack)
        for block in stack.enter_context(closing(decoder.blocks(file))):
            checkpoint()
            if channel:
                if channel > block.shape[1]:
                    raise InputError(
                        f"channel {channel} was asked for, but the audio has {block.shape[1]}",
                        code="channel_not_found",
                        channel=channel,
                        channel_count=block.shape[1],
                    )
                block = block[:, channel - 1 : channel]
            channels = block.shape[1]
            first, last = np.clip(np.array([start, end]) * SAMPLE_RATE - position, 0, len(block))
            hold("audio", len(kept) + block.nbytes)
            kept += block[round(first) : round(last)].tobytes()
            position += len(block)
            if min(position / SAMPLE_RATE, end) > (limit := max_seconds / max(1, channels / 2)):
                raise _too_long(limit)
            if position >= end * SAMPLE_RATE:
                break
        if kept and excerpt.encoding and not has_header(file):
            decoder.warnings.update(
                detect_file_mismatch(file, excerpt, np.frombuffer(kept, np.float32).reshape(-1, channels))
            )
    if not position:
        raise AudioError("the file holds no audio that can be decoded", code="no_decodable_audio")
    if not kept:
        raise InputError(
            f"nothing lies between start and end: the audio lasts {position / SAMPLE_RATE:g} s",
            code="empty_time_range",
            seconds=position / SAMPLE_RATE,
        )
    samples = np.frombuffer(kept, np.float32).reshape(-1, channels).T
    return Audio(samples, start, excerpt.party, excerpt.parties, tuple(sorted(decoder.warnings)))


def _open(source: AudioSource, stack: ExitStack) -> BinaryIO:
    if isinstance(source, str | PathLike):
        try:
            source = stack.enter_context(Path(source).open("rb"))  # noqa: SIM115
        except OSError as error:
            raise AudioError(
                f"cannot open {source}: {error.strerror}",
                code="cannot_open_file",
                path=str(source),
                reason=error.strerror,
            ) from error
    file = io.BytesIO(source) if isinstance(source, bytes) else source
    if isinstance(file, io.TextIOBase) or not hasattr(file, "read"):
        raise AudioError(
            f"audio is a path, bytes or a file opened in binary mode, not a {type(file).__name__}; "
            "wrap an array with Audio.from_samples(array, rate)",
            code="invalid_audio_source",
            type=type(file).__name__,
        )
    return file if file.seekable() else io.BytesIO(file.read())


class _Decoder:
    def __init__(self, excerpt: Excerpt, max_seconds: float) -> None:
        self._excerpt, self._max_seconds = excerpt, max_seconds
        self._layout: av.AudioLayout | None = None  # the first one holds, if joined files differ
        self.warnings: set[CodedWarning] = set()

    def _warn(self, message: str, code: str, **parameters: int) -> None:
        self.warnings.add(CodedWarning(message, code=code, **parameters))

    def blocks(self, file: BinaryIO) -> Generator[Floats]:
        """(samples, channels) at 16 kHz."""
        for number, part in enumerate(parts(file), 1):
            try:
                with open_container(part, self._excerpt) as container:
                    yield from self._converted(self._timed(container, self._track(container)))
            except (AudioError, av.FFmpegError) as error:
                if self._layout is None:
                    raise (
                        error
                        if isinstance(error, AudioError)
                        else AudioError(f"damaged audio: {error}", code="damaged_audio", reason=str(error))
                    ) from None
                self._warn(
                    f"part {number} of the file cannot be decoded to its end: {error}", "damaged_part", part=number
                )

    def _track(self, container: Any) -> Any:
        if not (tracks := list(container.streams.audio)):
            raise AudioError("the file has no audio stream", code="no_audio_track")
        marked = (at for at, track in enumerate(tracks, 1) if track.disposition & av.stream.Disposition.default)
        if (number := self._excerpt.track or next(marked, 1)) > len(tracks):
            raise InputError(
                f"track {number} was asked for, but the file has {len(tracks)}",
                code="track_not_found",
                track=number,
                track_count=len(tracks),
            )
        if len(tracks) > 1 and not self._excerpt.track:
            others = ", ".join(str(other) for other in range(1, len(tracks) + 1) if other != number)
            self._warn(
                f"only audio track {number} was read; `track` chooses another: {others}",
                "tracks_not_read",
                track=number,
                track_count=len(tracks),
            )
        if container.format.name == "s16le" and self._excerpt.sample_rate is None:
            self._warn(
                "the samples were taken to be at 8000 Hz; if they are not, set `sample_rate`",
                "sample_rate_assumed",
                sample_rate=8000,
            )
        if (track := tracks[number - 1]).codec_context is None:
            raise UnsupportedAudioError(
                "there is no decoder for this file's audio coding; convert it to WAV", code="unsupported_codec"
            )
        # FLAC counts its samples exactly, and hours of silence take it only kilobytes.
        stated = float((track.duration or 0) * track.time_base) if container.format.name == "flac" else 0
        if min(stated, self._excerpt.times[1]) > self._max_seconds:
            raise _too_long(self._max_seconds)
        return track

    def _frames(self, container: Any, track: Any) -> Iterator[av.AudioFrame]:
        """Whatever decodes: a damaged packet or a cut-off end costs only its own samples."""
        try:
            for packet in container.demux(track):
                try:
                    for frame in packet.decode():
                        check_layout(frame.layout.nb_channels, frame.sample_rate)
                        yield frame
                except (av.FFmpegError, UnsupportedAudioError) as error:
                    if self._layout is None and isinstance(error, UnsupportedAudioError):
                        raise
                    checkpoint()
                    self._warn("some of the audio is damaged, and was left out", "damaged_packets")
        except (av.FFmpegError, OSError, IndexError):  # PyAV fails with the last if a stream appears midway
            self._warn("the file is damaged or cut off; only the audio before that point was read", "truncated_file")

    def _timed(self, container: Any, track: Any) -> Iterator[av.AudioFrame | float]:
        """Frames, and the seconds of each gap in their timestamps."""
        expected = None if container.start_time is None else container.start_time / av.time_base
        for frame in self._frames(container, track):
            time = expected if frame.pts is None else float(frame.pts * track.time_base)
            if expected is not None and time is not None and (gap := time - expected) > _JITTER:
                if gap > _LONGEST_GAP:
                    self._warn(
                        "the timestamps jump by over an hour; later times do not count that gap", "timestamp_jump"
                    )
                else:
                    self._warn("the file has gaps or damaged stretches, which count as silence", "timestamp_gaps")
                    yield gap
            if expected is None or time is None or abs(time - expected) > _JITTER:
                expected = time
            expected = None if expected is None else expected + frame.samples / frame.sample_rate
            yield frame

    def _converted(self, items: Iterator[av.AudioFrame | float]) -> Iterator[Floats]:
        gap = 0.0
        for kind, run in groupby(items, _kind):
            if kind is None:
                gap += sum(cast(Iterator[float], run))
                continue
            first = next(frames := cast(Iterator[av.AudioFrame], run))
            self._layout = self._layout or first.layout
            channels, silent, gap = self._layout.nb_channels, round(gap * SAMPLE_RATE), 0.0
            yield from (np.zeros((min(_BLOCK, silent - at), channels), np.float32) for at in range(0, silent, _BLOCK))
            packer = av.AudioResampler("flt", self._layout)
            resampler = soxr.ResampleStream(first.sample_rate, SAMPLE_RATE, channels)
            for frame in _joined(chain([first], frames)):
                for packed in packer.resample(frame):
                    yield resampler.resample_chunk(np.asarray(packed.to_ndarray(), np.float32).reshape(-1, channels))
            yield resampler.resample_chunk(np.zeros((0, channels), np.float32), last=True)


def _kind(item: av.AudioFrame | float) -> tuple[int, str, str] | None:
    return None if isinstance(item, float) else (item.sample_rate, item.layout.name, item.format.name)


def _joined(frames: Iterator[av.AudioFrame]) -> Iterator[av.AudioFrame]:
    """Codec frames last about 20 ms; converting them one by one costs more than decoding them."""
    fifo = av.AudioFifo()
    for frame in frames:
        frame.pts = None
        fifo.write(frame)
        if fifo.samples >= _BLOCK and (block := fifo.read()):
            yield block
    if block := fifo.read():
        yield block
