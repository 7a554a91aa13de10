"""Lossy codecs and sample rates, through FFmpeg's own encoders."""

import io
from collections.abc import Mapping

import av
import numpy as np
import scipy.signal
import soxr
from numpy.random import Generator

from voxllr.arrays import Floats
from voxllr.audio import SAMPLE_RATE
from voxllr_training.augmentation.signals import Effect
from voxllr_training.augmentation.sounds import Sounds

_TELEPHONE_RATE = 8000
# How often each encoder is drawn, its sample rates, and its bit rates in kbit/s if they can be chosen.
_CODECS: dict[str, tuple[float, tuple[int, ...], tuple[float, ...]]] = {
    "libmp3lame": (5, (8000, 8000, 11025, 16000, 22050), (8, 16, 16, 24, 32)),
    "libopus": (5, (8000, 16000, 16000), (5, 6, 7, 8, 10, 12, 16)),
    "aac": (1.5, (8000, 16000), (8, 12, 16, 24)),
    "mp2": (0.7, (16000,), (8, 16, 24, 32)),
    "wmav2": (0.5, (8000, 16000), (24,)),
    "pcm_mulaw": (2, (8000,), ()),
    "pcm_alaw": (1, (8000,), ()),
    "g722": (0.7, (16000,), ()),
    "g723_1": (1.5, (8000,), (6.3,)),
    "g726": (1.5, (8000,), (16, 24, 32)),
    "real_144": (0.7, (8000,), ()),
    "adpcm_ima_wav": (0.5, (8000, 11025), ()),
    "dfpwm": (0.3, (16000, 32000, 48000), ()),
}
_CONTAINERS = {"real_144": "matroska", "dfpwm": "wav", "wmav2": "wav", "g726": "wav", "g723_1": "g723_1"}


def transcode(
    samples: Floats, codec: str, rate: int, bit_rate: int | None = None, options: Mapping[str, str] | None = None
) -> Floats:
    """Resample to `rate`, pass through an encoder and its decoder, and resample back."""
    resampled = soxr.resample(samples.astype(np.float32), SAMPLE_RATE, rate)
    frame = av.AudioFrame.from_ndarray(resampled[None] * (0.7 / (np.abs(resampled).max() + 1e-9)), "flt", "mono")
    frame.sample_rate, file, container = rate, io.BytesIO(), _CONTAINERS.get(codec, "nut")
    with av.open(file, "w", format=container) as out:
        stream = out.add_stream(codec, rate, dict(options or {}), layout="mono")
        assert isinstance(stream, av.AudioStream)
        if bit_rate:
            stream.codec_context.bit_rate = bit_rate
        out.mux([*stream.encode(frame), *stream.encode(None)])
    packer = av.AudioResampler("flt", "mono", rate, frame_size=1 << 14)
    with av.open(io.BytesIO(file.getvalue()), "r", format=container) as coded:
        pieces = [part.to_ndarray()[0] for piece in (*coded.decode(audio=0), None) for part in packer.resample(piece)]
    return np.resize(soxr.resample(np.concatenate(pieces).astype(np.float32), rate, SAMPLE_RATE), len(samples))


def telephone(samples: Floats, rng: Generator | None = None) -> Floats:
    """8 kHz mu-law. With `rng`, the line also has a random pass band and sometimes a VoIP codec."""
    if rng is not None and rng.random() < 0.6:
        band = (rng.uniform(100, 320), rng.uniform(3300, 3900))
        samples = scipy.signal.sosfilt(scipy.signal.butter(4, band, "band", fs=SAMPLE_RATE, output="sos"), samples)
    if rng is not None and rng.random() < 0.15:
        samples = transcode(samples, "libopus", _TELEPHONE_RATE, 8_000)
    return transcode(samples, "pcm_mulaw", _TELEPHONE_RATE)


def draw_telephone_line(rng: Generator, _: Sounds) -> Effect:
    return lambda samples, _: telephone(samples, rng)


def codec(rng: Generator, _: Sounds) -> Effect:
    shares = np.array([share for share, _, _ in _CODECS.values()])
    name = str(rng.choice(list(_CODECS), p=shares / shares.sum()))
    rates, kilobits = _CODECS[name][1:]
    rate, bit_rate = int(rng.choice(rates)), round(1000 * rng.choice(kilobits)) if kilobits else None
    options = {
        "libopus": {"application": str(rng.choice(["voip", "audio"])), "compression_level": str(rng.integers(2, 8))},
        "aac": {"aac_coder": "fast"},
    }.get(name)
    return lambda samples, _: transcode(samples, name, rate, bit_rate, options)


def resampling(rng: Generator, _: Sounds) -> Effect:
    """A lower sample rate, by a good resampler or by a crude one that leaves aliases and images."""
    rate = float(rng.choice([8000, 8000, 11025, 12000, 6000, rng.uniform(4000, 15000)]))
    down, up = rng.choice(["HQ", "QQ"], 2, p=[0.75, 0.25])
    return lambda samples, _: soxr.resample(soxr.resample(samples, SAMPLE_RATE, rate, down), rate, SAMPLE_RATE, up)
