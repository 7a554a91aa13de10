"""From the bytes of a stream, in frames of any size, to seconds of 16 kHz samples."""

from collections.abc import Iterator
from typing import cast

import av
import numpy as np
import soxr

from voxllr.arrays import Floats
from voxllr.audio import SAMPLE_RATE
from voxllr.audio.headers import HEAD_BYTES, detect_container
from voxllr.audio.mismatch import MismatchDetector
from voxllr.errors import AudioError, CodedWarning, InputError, UnsupportedAudioError
from voxllr.excerpt import ENCODINGS, FIXED_RATES, Excerpt
from voxllr.live.wav import SAMPLE_BYTES, StreamFormat, WavFilter

_DECODERS = {"mulaw": "pcm_mulaw", "alaw": "pcm_alaw"}
_CODED_BYTES = {"g722": (1, 8000), "gsm": (33, 1650)}  # of the smallest unit, and of a second
_MAX_BLOCK_BYTES = 1 << 18  # that are buffered before they are decoded; a second may take 49 MB


class _Converter:
    """Decodes whole units of one format to (samples, channels) at 16 kHz."""

    def __init__(self, stream_format: StreamFormat, channel: int) -> None:
        encoding, sample_rate, channel_count = self.format = stream_format
        self.channel_count = 1 if channel else channel_count
        self._columns = slice(channel - 1, channel) if channel else slice(channel_count)
        frame_bytes = channel_count * SAMPLE_BYTES.get(encoding, 0)
        self.unit_bytes, self.bytes_per_second = _CODED_BYTES.get(encoding, (frame_bytes, frame_bytes * sample_rate))
        self._codec = cast(av.AudioCodecContext, av.CodecContext.create(_DECODERS.get(encoding, encoding), "r"))
        self._codec.sample_rate = sample_rate
        self._codec.layout = f"{channel_count}c"
        self._float_converter = av.AudioResampler("flt")
        self._resampler = soxr.ResampleStream(sample_rate, SAMPLE_RATE, self.channel_count)

    def convert(self, content: bytes, last: bool) -> Floats:
        try:
            frames = self._codec.decode(av.Packet(content)) if content else []
            arrays = [
                packed.to_ndarray().ravel() for frame in frames for packed in self._float_converter.resample(frame)
            ]
        except av.FFmpegError as error:
            raise AudioError("the audio cannot be decoded; check `encoding`", code="no_decodable_audio") from error
        samples = np.concatenate([np.zeros(0, np.float32), *arrays]).reshape(-1, self.format.channel_count)
        if not np.isfinite(samples).all():
            raise AudioError("the audio holds samples that are NaN or infinite", code="non_finite_samples")
        return self._resampler.resample_chunk(np.ascontiguousarray(samples[:, self._columns]), last)


class LiveDecoder:
    """Bytes are decoded in blocks that end at each second, so the result does not depend on how they were framed.

    A WAV header before the first sample takes the place of the declared format.
    """

    def __init__(self, excerpt: Excerpt) -> None:
        if not (encoding := excerpt.encoding):
            raise InputError(
                f"a stream needs `encoding`: one of {', '.join(ENCODINGS)}",
                code="encoding_required",
                encodings=ENCODINGS,
            )
        sample_rate, channel_count = excerpt.layout
        self._channel = int(excerpt.channel or 0)
        declared = StreamFormat(encoding, FIXED_RATES.get(encoding, sample_rate), channel_count)
        self._converter = _Converter(declared, self._channel)
        self._mismatch: MismatchDetector | None = MismatchDetector(excerpt)  # None once a header has stated the format
        self._header_warnings: tuple[CodedWarning, ...] = ()
        self._wav_filter = WavFilter()
        self._buffer = bytearray()
        self._decoded_bytes = 0
        self._blocks: list[Floats] = []  # of the current second

    def _validate_channel(self) -> None:
        """Call this only once no header can change the channel count."""
        channel_count = self._converter.format.channel_count
        if self._channel > channel_count:
            raise InputError(
                f"channel {self._channel} was requested, but the stream has {channel_count}",
                code="channel_not_found",
                channel=self._channel,
                channel_count=channel_count,
            )

    @property
    def channel_count(self) -> int:
        return self._converter.channel_count

    @property
    def received_seconds(self) -> float:
        return (self._decoded_bytes + len(self._buffer)) / self._converter.bytes_per_second

    @property
    def ready(self) -> bool:
        """Whether `iter_seconds` has a block to decode."""
        return len(self._buffer) >= self._next_block_bytes

    @property
    def _next_block_bytes(self) -> int:
        unit_bytes, second_bytes = self._converter.unit_bytes, self._converter.bytes_per_second
        return min(_MAX_BLOCK_BYTES // unit_bytes * unit_bytes, second_bytes - self._decoded_bytes % second_bytes)

    def build_warnings(self) -> tuple[CodedWarning, ...]:
        return self._mismatch.build_warnings() if self._mismatch else self._header_warnings

    def add(self, content: bytes) -> None:
        self._wav_filter.add_bytes(content)
        while (item := self._wav_filter.take_item()) is not None:
            if isinstance(item, StreamFormat):
                self._apply_header(item)
            else:
                self._buffer += item

    def _apply_header(self, stated: StreamFormat) -> None:
        current = self._converter.format
        if stated != current and self.received_seconds:
            raise InputError(
                f"a WAV header states {stated}, but the stream so far is {current}; open another stream",
                code="stream_format_changed",
                **_describe_format(stated),
            )
        if stated != current:
            self._converter = _Converter(stated, self._channel)
            message = f"the stream's WAV header states {stated}, which is used in place of {current}"
            self._header_warnings = (
                CodedWarning(message, code="header_overrides_settings", **_describe_format(stated)),
            )
        self._mismatch = None
        # An incomplete sample before the header would shift every later one.
        del self._buffer[len(self._buffer) // self._converter.unit_bytes * self._converter.unit_bytes :]

    def iter_seconds(self) -> Iterator[Floats]:
        """Decode the buffered blocks, and yield (samples, channels) for each second that they complete."""
        while self.ready:
            self._decode_block(self._next_block_bytes, last=False)
            if not self._decoded_bytes % self._converter.bytes_per_second:
                yield self._take_samples()

    def flush_input(self) -> None:
        """End the input. `iter_seconds` and then `decode_rest` return what is left."""
        self._buffer += self._wav_filter.take_rest()

    def decode_rest(self) -> Floats:
        self._decode_block(len(self._buffer) // self._converter.unit_bytes * self._converter.unit_bytes, last=True)
        return self._take_samples()

    def _decode_block(self, size: int, last: bool) -> None:
        self._validate_channel()
        content = bytes(self._buffer[:size])
        if self._mismatch:
            if not self._decoded_bytes:
                _reject_container(content)
            self._mismatch.encoding_estimator.add_bytes(content)
        del self._buffer[:size]
        self._decoded_bytes += size
        self._blocks.append(self._converter.convert(content, last))

    def _take_samples(self) -> Floats:
        samples = np.concatenate(self._blocks)
        self._blocks.clear()
        if self._mismatch:
            self._mismatch.speed_estimator.add_samples(samples)
        return samples


def _describe_format(stream_format: StreamFormat) -> dict[str, str | int]:
    return dict(zip(("encoding", "sample_rate", "channels"), stream_format, strict=True))


def _reject_container(head: bytes) -> None:
    if container := detect_container(head[:HEAD_BYTES]):
        raise UnsupportedAudioError(
            f"the stream starts with a header of the format {container}, which a stream cannot decode; send raw "
            "samples or little-endian WAV, or post the file to an HTTP endpoint",
            code="unsupported_stream_container",
            container=container,
        )
