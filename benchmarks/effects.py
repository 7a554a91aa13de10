"""Effects to put on both sides of a trial. None is built from the code that training draws its effects from."""

import io
import shutil
import subprocess
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import av
import numpy as np
import scipy.signal
import soxr
from numpy.random import Generator

from voxllr.arrays import Floats
from voxllr.audio import SAMPLE_RATE, read_audio

Effect = Callable[[Floats, Generator], Floats]

HOLD_MUSIC = Path("/usr/share/asterisk/moh")  # from Debian's asterisk-moh-opsound-wav


def _rms(samples: Floats) -> float:
    return float(np.sqrt(np.mean(samples**2))) + 1e-9


def _saved(container: str, codec: str, rate: int, bit_rate: int | None, samples: Floats, _: object = None) -> Floats:
    """As voxllr reads it from a file of this format."""
    resampled = soxr.resample((0.5 * samples / np.abs(samples).max()).astype(np.float32), SAMPLE_RATE, rate)
    frame, file = av.AudioFrame.from_ndarray(resampled[None], "flt", "mono"), io.BytesIO()
    frame.sample_rate = rate
    with av.open(file, "w", format=container) as out:
        stream = out.add_stream(codec, rate, {"b": str(bit_rate)} if bit_rate else {}, layout="mono")
        assert isinstance(stream, av.AudioStream)
        out.mux([*stream.encode(frame), *stream.encode(None)])
    return read_audio(file.getvalue()).samples[0]


def _by_spectra(change: Callable[[Floats], Floats], samples: Floats, size: int = 512) -> Floats:
    """`change` maps (bins, frames) complex spectra."""
    return scipy.signal.istft(change(scipy.signal.stft(samples, nperseg=size)[2]), nperseg=size)[1][: len(samples)]


def _steep_band(samples: Floats, _: Generator) -> Floats:
    taps = scipy.signal.firwin(1001, (300, 3400), pass_zero=False, fs=SAMPLE_RATE, window=("kaiser", 9))
    return _saved("wav", "pcm_mulaw", 8000, None, scipy.signal.fftconvolve(samples, taps, "same"))


def _denoised(samples: Floats, rng: Generator) -> Floats:
    """White noise at 10 dB, then a gate two deviations above it."""
    noise = rng.normal(0, _rms(samples) * 10**-0.5, len(samples))
    sizes = np.abs(scipy.signal.stft(noise, nperseg=512)[2])
    gate = sizes.mean() + 2 * sizes.std()
    return _by_spectra(lambda spectra: spectra * (np.abs(spectra) > gate), samples + noise)


def _lost_frames(samples: Floats, rng: Generator) -> Floats:
    return samples * (rng.random(len(samples) // 320 + 1) > 0.15).repeat(320)[: len(samples)]


@cache
def _music() -> Floats:
    return read_audio(min(HOLD_MUSIC.glob("*.wav"))).samples[0]


def _music_behind(samples: Floats, rng: Generator) -> Floats:
    tune = _music()[rng.integers(len(_music()) - len(samples)) :][: len(samples)]
    return samples + tune * _rms(samples) / _rms(tune) * 10**-0.5


def _one_word(samples: Floats, rng: Generator) -> Floats:
    """0.8 s from a loud place, between silences."""
    loudness = scipy.signal.fftconvolve(samples**2, np.ones(12_800), "valid")
    return np.pad(samples[rng.choice(np.flatnonzero(loudness >= np.median(loudness))) :][:12_800], 3200)


def _slew_limited(samples: Floats, _: Generator) -> Floats:
    steps = np.diff(samples, prepend=0)
    return scipy.signal.lfilter([1], [1, -0.98], steps.clip(-0.4 * _rms(steps), 0.4 * _rms(steps)))


def _reversed_blocks(samples: Floats, _: Generator) -> Floats:
    return samples[: len(samples) // 800 * 800].reshape(-1, 800)[:, ::-1].ravel()


def _harmonised(samples: Floats, _: Generator) -> Floats:
    """With a copy a fifth higher, made of 40 ms grains."""
    places = np.arange(len(samples))
    grains = [(places + shift) % 640 for shift in (0, 320)]
    return samples + sum(np.sin(np.pi * at / 640) ** 2 * np.interp(places + at / 2, places, samples) for at in grains)


def _peaks_only(spectra: Floats) -> Floats:
    return spectra * (np.abs(spectra) >= np.sort(np.abs(spectra), axis=0)[-10])


def _left_companded(samples: Floats, _: Generator) -> Floats:
    """Mu-law codes, played as if they were linear."""
    narrow = soxr.resample(samples / np.abs(samples).max(), SAMPLE_RATE, 8000)
    return soxr.resample(np.sign(narrow) * np.log1p(255 * np.abs(narrow)), 8000, SAMPLE_RATE)


def _sox(kind: str, options: str, samples: Floats, _: Generator) -> Floats:
    def run(arguments: str, content: bytes) -> bytes:
        command = ["sox", "-V0", "-R", *arguments.split()]
        return subprocess.run(command, input=content, capture_output=True, check=True).stdout

    raw, loud = f"-t f32 -r {SAMPLE_RATE} -c 1 -", (0.5 * samples / np.abs(samples).max()).astype(np.float32)
    coded = run(f"{raw} -t {kind} -r 8000 {options} -", loud.tobytes())
    return np.frombuffer(run(f"-t {kind} - {raw}", coded), np.float32)


# Training holds effects of these families, with other settings.
FITTED: dict[str, Effect] = {
    "none": lambda samples, _: samples,
    "MP3, 8 kHz, 16 kbit/s": partial(_saved, "mp3", "libmp3lame", 8000, 16_000),
    "Opus, 8 kbit/s": partial(_saved, "ogg", "libopus", 16_000, 8000),
    "WAV at 11,025 Hz": partial(_saved, "wav", "pcm_s16le", 11_025, None),
    "steep 300 to 3400 Hz, mu-law": _steep_band,
    "noise at 10 dB, then spectral gating": _denoised,
    "26 dB of gain, clipped": lambda samples, _: (20 * samples / np.abs(samples).max()).clip(-1, 1),
    "15% of frames lost": _lost_frames,
    **({"hold music 10 dB below": _music_behind} if HOLD_MUSIC.is_dir() else {}),
    "one word (0.8 s)": _one_word,
}

# Nothing is fitted on these, and they must stay out of the augmentation to be worth measuring.
UNSEEN: dict[str, Effect] = {
    "robot voice (zero phase)": lambda samples, _: _by_spectra(
        lambda s: np.abs(s) * (-1) ** np.indices(s.shape)[0], samples, 256
    ),
    "inverted spectrum": lambda samples, _: soxr.resample(
        (narrow := soxr.resample(samples, SAMPLE_RATE, 8000)) * (-1.0) ** np.arange(len(narrow)), 8000, SAMPLE_RATE
    ),
    "50 ms blocks reversed": _reversed_blocks,
    "slew limiting": _slew_limited,
    "harmoniser": _harmonised,
    "median filter": lambda samples, _: scipy.signal.medfilt(samples, 9),
    "integer overflow": lambda samples, _: (samples / (3 * _rms(samples)) + 1) % 2 - 1,
    "ten spectral peaks": lambda samples, _: _by_spectra(_peaks_only, samples),
    "mu-law played as linear": _left_companded,
}
if shutil.which("sox"):
    UNSEEN |= {
        "GSM 06.10": partial(_sox, "gsm", ""),
        "AMR at 4.75 kbit/s": partial(_sox, "amr-nb", "-C 0"),
        "LPC-10": partial(_sox, "lpc10", ""),
    }
