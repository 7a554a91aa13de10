"""From a file in any common container to 16 kHz samples."""

from voxllr.audio.decoding import read_audio
from voxllr.audio.samples import SAMPLE_RATE, Audio

__all__ = ["SAMPLE_RATE", "Audio", "read_audio"]
