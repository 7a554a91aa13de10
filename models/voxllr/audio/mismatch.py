"""Warn of raw audio that is plainly not what `encoding`, `sample_rate` and `channels` declare."""

from typing import BinaryIO

from voxllr.arrays import Floats
from voxllr.audio.encodings import EncodingEstimator, RawLayout
from voxllr.audio.speed import SpeedEstimator
from voxllr.errors import CodedWarning
from voxllr.excerpt import ENCODINGS, FIXED_RATES, Excerpt
from voxllr.runtime.progress import checkpoint

_COMMON_RATES = 8000, 11_025, 16_000, 24_000, 32_000, 48_000, 96_000
_ENCODING_LABELS = {"mulaw": "mu-law", "alaw": "A-law"}
_READ_BYTES = 1 << 16
_CONSEQUENCE = "so no verdict against the speaker is given"


class MismatchDetector:
    """Give the raw bytes to `encoding_estimator` and the decoded samples to `speed_estimator`."""

    def __init__(self, excerpt: Excerpt) -> None:
        self._sample_rate, channel_count = excerpt.layout
        self._declared = RawLayout(str(excerpt.encoding), channel_count)
        self.encoding_estimator = EncodingEstimator(self._declared)
        self.speed_estimator = SpeedEstimator()

    def build_warnings(self) -> tuple[CodedWarning, ...]:
        if (detected := self.encoding_estimator.estimate_layout()) != self._declared:
            return (self._build_encoding_warning(detected),)
        if self._declared.encoding not in FIXED_RATES and (speed := self.speed_estimator.speed) != 1:
            return (self._build_rate_warning(speed),)
        return ()

    def _build_encoding_warning(self, detected: RawLayout) -> CodedWarning:
        declared, label = self._declared.encoding, _ENCODING_LABELS.get(detected.encoding, detected.encoding)
        if detected.encoding == declared:
            cause = f"the audio appears to have {detected.channel_count} interleaved channels"
            remedy = f"set `channels` to {detected.channel_count}"
        else:
            cause = f"the audio was declared as {declared} but appears to be {label}"
            is_supported = detected.encoding in ENCODINGS
            remedy = f"set `encoding` to {detected.encoding}" if is_supported else "convert it to pcm_s16le"
        return CodedWarning(
            f"{cause}, {_CONSEQUENCE}; {remedy}",
            code="encoding_mismatch",
            encoding=declared,
            detected_encoding=detected.encoding,
            detected_channels=detected.channel_count,
        )

    def _build_rate_warning(self, speed: float) -> CodedWarning:
        estimated_rate = min(_COMMON_RATES, key=lambda rate: abs(rate - self._sample_rate / speed))
        return CodedWarning(
            f"at {self._sample_rate} Hz the speech is too {'fast' if speed > 1 else 'slow'}, {_CONSEQUENCE}; check "
            f"`sample_rate`, which appears to be about {estimated_rate}, and `channels`, or send a WAV header",
            code="sample_rate_mismatch",
            sample_rate=self._sample_rate,
            estimated_sample_rate=estimated_rate,
        )


def detect_file_mismatch(file: BinaryIO, excerpt: Excerpt, samples: Floats) -> tuple[CodedWarning, ...]:
    """Check a raw `file`, and the (samples, channels) that were decoded from it."""
    detector = MismatchDetector(excerpt)
    file.seek(0)
    while not detector.encoding_estimator.is_final and (content := file.read(_READ_BYTES)):
        checkpoint()
        detector.encoding_estimator.add_bytes(content)
    detector.speed_estimator.add_samples(samples)
    return detector.build_warnings()
