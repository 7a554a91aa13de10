"""Small operations on signals, which the effects are built from."""

from collections.abc import Callable, Sequence

import numpy as np
import scipy.fft
import scipy.signal
import soxr
from numpy.lib.stride_tricks import sliding_window_view
from numpy.random import Generator

from voxllr.arrays import Floats
from voxllr.audio import SAMPLE_RATE

NYQUIST = SAMPLE_RATE / 2

# An effect's settings are fixed. The generator supplies what differs between recordings, such as the noise itself.
Effect = Callable[[Floats, Generator], Floats]


def level(samples: Floats) -> float:
    """The root mean square, never zero."""
    return float(np.sqrt(np.mean(np.square(samples)))) + 1e-9


def seconds(size: int) -> Floats:
    """The time of each sample."""
    return np.arange(size) / SAMPLE_RATE


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def shaped(samples: Floats, hertz: Floats, decibels: Floats) -> Floats:
    """Filter with the gains given at some frequencies, joined by straight lines."""
    size = scipy.fft.next_fast_len(len(samples), real=True)
    gains = 10 ** (np.interp(np.fft.rfftfreq(size, 1 / SAMPLE_RATE), hertz, decibels).astype(np.float32) / 20)
    return scipy.fft.irfft(scipy.fft.rfft(samples, size) * gains, size)[: len(samples)]


def convolve(samples: Floats, response: Floats) -> Floats:
    return scipy.signal.oaconvolve(samples, response.astype(np.float32))[: len(samples)]


def mix(samples: Floats, sound: Floats, snr: float) -> Floats:
    """Add `sound`, `snr` dB below the samples."""
    return (samples + sound * (level(samples) / level(sound) * 10 ** (-snr / 20))).astype(np.float32)


def excerpt(sound: Floats, size: int, rng: Generator) -> Floats:
    """`size` samples from a random place, going round if the sound is short."""
    return sound.take(rng.integers(len(sound)) + np.arange(size), mode="wrap")


def _taper(size: int) -> Floats:
    return np.sin(np.pi * (np.arange(size, dtype=np.float32) + 0.5) / size)


def spectra(samples: Floats, size: int) -> Floats:
    """(T, size / 2 + 1) complex spectra of frames that overlap by half."""
    hop = size // 2
    padded = np.pad(samples.astype(np.float32), (hop, size - len(samples) % hop))
    return scipy.fft.rfft(sliding_window_view(padded, size)[::hop] * _taper(size))


def from_spectra(frames: Floats, length: int) -> Floats:
    """The inverse of `spectra`."""
    pieces = scipy.fft.irfft(frames)
    pieces *= _taper(size := pieces.shape[1])
    return np.resize((pieces[:-1, size // 2 :] + pieces[1:, : size // 2]).ravel(), length)


def change_speed(samples: Floats, factor: float) -> Floats:
    """Play `factor` times as fast. Pitch and formants move too, so the result is a new voice."""
    return soxr.resample(samples, SAMPLE_RATE * factor, SAMPLE_RATE)


def change_tempo(samples: Floats, factor: float, size: int = 512) -> Floats:
    """Play `factor` times as fast at the same pitch, by a phase vocoder."""
    frames = spectra(samples, size)
    places = np.arange(0, len(frames) - 1, factor).astype(int)
    phases = np.cumsum(np.diff(np.angle(frames), axis=0)[places], axis=0)
    turned = np.abs(frames[places + 1]) * (np.cos(phases) + 1j * np.sin(phases))
    return from_spectra(turned, round(len(samples) / factor))


def random_response(rng: Generator, spread: float) -> tuple[Floats, Floats]:
    """Frequencies and gains of a smooth response, `spread` dB about flat."""
    return np.geomspace(60, NYQUIST, 9), rng.normal(0, spread, 9) + rng.normal(0, spread) * np.linspace(-1, 1, 9)


def colour(samples: Floats, rng: Generator, spread: float = 4.0) -> Floats:
    """Filter with a random smooth response, as of another microphone."""
    return shaped(samples, *random_response(rng, spread))


def room_response(rng: Generator, longest: float = 0.8, nearest: float = 14, farthest: float = -2) -> Floats:
    """A direct path and a decaying tail. The direct sound is `farthest` to `nearest` dB above the tail."""
    size = int(rng.uniform(0.15, longest) * SAMPLE_RATE)
    response = colour((rng.normal(size=size) * 10 ** (-3 * np.arange(size) / size)).astype(np.float32), rng)
    response[: rng.integers(16, 160)] = 0
    response *= 10 ** (-rng.uniform(farthest, nearest) / 20) / np.linalg.norm(response)
    response[0] = 1
    return response


def reverberate(samples: Floats, rng: Generator) -> Floats:
    return convolve(samples, room_response(rng))


def coloured_noise(size: int, rng: Generator) -> Floats:
    """White to brown noise whose level may swell and fade."""
    tilt = rng.uniform(0, 5) * -np.arange(8) + rng.normal(0, 3, 8)
    noise = shaped(rng.standard_normal(size, np.float32), np.geomspace(60, NYQUIST, 8), tilt)
    swell = rng.normal(0, rng.uniform(0, 0.5), size // 4000 + 2)
    noise *= np.exp(np.interp(np.arange(size), np.arange(len(swell)) * 4000, swell))
    return noise


def add_noise(samples: Floats, rng: Generator, snr: float, babble: Sequence[Floats] = ()) -> Floats:
    """Add coloured noise, or a mix of the speech in `babble`, at `snr` dB."""
    size = len(samples)
    if len(babble) >= 3 and rng.random() < 0.4:
        chosen = [babble[index] for index in rng.choice(len(babble), min(len(babble), 6), replace=False).tolist()]
        return mix(samples, np.sum([excerpt(voice, size, rng) / level(voice) for voice in chosen], axis=0), snr)
    return mix(samples, coloured_noise(size, rng), snr)
