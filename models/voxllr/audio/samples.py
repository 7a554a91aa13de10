"""Audio in memory."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import soxr

from voxllr.arrays import Floats, Ints
from voxllr.errors import AudioError, CodedWarning
from voxllr.excerpt import MAX_CHANNELS, Excerpt, check_layout

SAMPLE_RATE = 16_000


@dataclass(frozen=True, eq=False)
class Audio:
    """Samples at 16 kHz, (channels, samples), that begin `offset` seconds into their file."""

    samples: Floats
    offset: float = 0.0
    party: str | None = None  # whose speech is wanted, and how many people speak, as in `Excerpt`
    parties: int | None = None
    warnings: tuple[CodedWarning, ...] = ()  # what of the file is not in the samples
    marked_bounds: Ints | None = None  # (segments, 2) the first and the past-the-end sample of each; None for all

    def __post_init__(self) -> None:
        if self.samples.ndim != 2 or not 1 <= len(self.samples) <= MAX_CHANNELS:
            raise AudioError(
                f"expected (1 to {MAX_CHANNELS} channels, samples), got {self.samples.shape}",
                code="invalid_sample_shape",
                shape=self.samples.shape,
                max_channels=MAX_CHANNELS,
            )
        if not np.isfinite(self.samples.sum(dtype=np.float64)):
            raise AudioError(
                "the audio holds samples that are NaN or infinite; export it again", code="non_finite_samples"
            )

    @classmethod
    def from_samples(cls, samples: Floats, rate: int, party: int | str | None = None) -> Audio:
        """Wrap (samples,), (channels, samples) or (samples, channels) at any level."""
        planes = np.atleast_2d(np.asarray(samples, np.float32))
        # soundfile and scipy put the channels last, librosa and torchaudio first.
        given = cls(
            planes.T if planes.shape[-1] <= MAX_CHANNELS < len(planes) else planes,
            party=Excerpt(party=None if party is None else str(party)).party,
        )
        check_layout(len(given.samples), rate)
        return (
            given
            if rate == SAMPLE_RATE
            else replace(given, samples=soxr.resample(given.samples.T, rate, SAMPLE_RATE).T)
        )

    @property
    def seconds(self) -> float:
        return self.samples.shape[1] / SAMPLE_RATE
