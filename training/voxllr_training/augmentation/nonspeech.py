"""Synthetic sounds that a speech detector must reject: noise, hum, line tones, music, calls and sirens."""

import numpy as np
from numpy.random import Generator

from voxllr.arrays import Floats
from voxllr.audio import SAMPLE_RATE
from voxllr_training.augmentation.signals import (
    add_noise,
    colour,
    coloured_noise,
    log_uniform,
    reverberate,
    seconds,
    shaped,
)

_TABLE = 1024
_DTMF = (697, 770, 852, 941), (1209, 1336, 1477, 1633)
_LINE_TONES = (440, 480), (350, 440), (480, 620), (400, 450), (425,), (400,), (1000,), (1100,), (2100,)
_SCALES = (0, 2, 4, 5, 7, 9, 11), (0, 2, 3, 5, 7, 8, 10), (0, 3, 5, 7, 10)


def _voice(hertz: Floats, partials: Floats) -> Floats:
    """A periodic wave that follows a pitch track, with no partial above the Nyquist frequency."""
    table = np.fft.irfft(np.append(0, partials[: max(1, int(7500 / hertz.max()))]), _TABLE) * _TABLE
    return table[(np.cumsum(hertz) * (_TABLE / SAMPLE_RATE)).astype(np.int64) % _TABLE]


def hum(size: int, rng: Generator) -> Floats:
    partials = rng.random(40) * np.arange(1, 41) ** -rng.uniform(0, 2.5)
    return _voice(np.full(size, rng.choice([50, 60, 100, 120, rng.uniform(30, 400)])), partials)


def tones(size: int, rng: Generator) -> Floats:
    """Keypad digits, or a dial, ringing or busy tone with its cadence."""
    keypad = rng.random() < 0.5
    on, off = rng.uniform(0.04, 0.4, 2) if keypad else rng.uniform(0.2, 3, 2)
    sound, pitches = np.zeros(size), _LINE_TONES[rng.integers(len(_LINE_TONES))]
    for start in range(0, size, int((on + off) * SAMPLE_RATE)):
        piece = sound[start : start + int(on * SAMPLE_RATE)]
        for hertz in [rng.choice(group) for group in _DTMF] if keypad else pitches:
            piece += np.sin(2 * np.pi * hertz * seconds(len(piece)))
    return sound


def knocks(size: int, rng: Generator, beat: float | None = None) -> Floats:
    """Decaying bursts of noise and low thumps: drums on a `beat`, or else clicks and bangs at random."""
    sound, length = np.zeros(size), SAMPLE_RATE // 2
    kit = [colour(coloured_noise(length, rng), rng, 8) for _ in range(3)]
    kit.append(_voice(rng.uniform(50, 200) * (1 + np.exp(-30 * seconds(length))), np.ones(1)))
    kit = [hit / hit.std() * np.exp(-seconds(length) / rng.uniform(0.005, 0.15)) for hit in kit]
    times = np.arange(0, size / SAMPLE_RATE, beat) if beat else rng.uniform(0, size / SAMPLE_RATE, rng.integers(2, 40))
    for start in (times * SAMPLE_RATE).astype(int):
        sound[start : start + length] += rng.uniform(0.2, 1) * kit[rng.integers(4)][: size - start]
    return sound


def _part(size: int, rng: Generator, notes: Floats, beat: float) -> Floats:
    """One instrument. Notes start bright and mellow, and may be plucked, held, bent or wavering."""
    order = np.arange(1, 31)
    bright = np.exp(rng.normal(0, 0.8, 30)) * order ** -rng.uniform(0.2, 2.2)
    mellow = bright * np.exp(-order * rng.uniform(0, 0.5))
    attack, decay, release = np.exp(rng.uniform(np.log([0.002, 0.1, 0.02]), np.log([0.15, 5, 0.5])))
    waver, bend = rng.choice([0, 0, rng.uniform(0, 0.02)]), rng.choice([0, 0, 0, rng.uniform(-0.1, 0.1)])
    chord, stretch, rests = rng.choice([1, 1, 2, 3]), rng.choice([1, 1, 2, 4]), rng.uniform(0, 0.4)
    sound, start, degree = np.zeros(size), 0, int(rng.integers(len(notes)))
    while start < size:
        held = beat * stretch * rng.choice([1, 1, 1, 2, 3])
        time = seconds(min(size - start, int((held + 3 * release) * SAMPLE_RATE)))
        degree = int(np.clip(degree + rng.integers(-3, 4), 0, len(notes) - 1))
        if rng.random() > rests:
            pitch = 1 + waver * np.sin(35 * time) + bend * np.exp(-15 * time)
            envelope = np.minimum(1, time / attack) * np.exp(-time / decay - (time - held).clip(0) / release)
            fade = np.exp(-3 * time / decay)
            for hertz in notes[degree::2][:chord]:
                note = fade * _voice(hertz * pitch, bright) + (1 - fade) * _voice(hertz * pitch, mellow)
                sound[start : start + len(time)] += rng.uniform(0.4, 1) * envelope * note
        start += int(held * SAMPLE_RATE)
    return sound


def music(size: int, rng: Generator) -> Floats:
    scale = np.array(_SCALES[rng.integers(len(_SCALES))])
    notes = rng.uniform(40, 80) * 2 ** (np.add.outer(np.arange(6), scale / 12).ravel())
    beat = rng.uniform(0.09, 0.4)
    parts = [_part(size, rng, notes[rng.integers(len(notes) - 12) :][:12], beat) for _ in range(rng.integers(1, 5))]
    if rng.random() < 0.5:
        parts.append(knocks(size, rng, beat))
    sound = sum(part / (part.std() + 1e-9) * rng.uniform(0.2, 1) for part in parts)
    return np.asarray(np.tanh(sound * rng.uniform(0.5, 3)) if rng.random() < 0.2 else sound)


def non_speech(size: int, rng: Generator) -> Floats:
    """`size` samples of a random kind of sound, at unit level."""
    kinds = music, tones, hum, knocks, coloured_noise
    sound: Floats = kinds[rng.choice(len(kinds), p=[0.6, 0.12, 0.06, 0.1, 0.12])](size, rng).astype(np.float32)
    if rng.random() < 0.6:
        sound = reverberate(sound, rng)
    sound = add_noise(colour(sound, rng, 6), rng, rng.uniform(10, 70))
    return sound / (sound.std() + 1e-9)


def _curve(size: int, points: Floats) -> Floats:
    """`size` values on straight lines between evenly spaced points."""
    return np.interp(np.linspace(0, len(points) - 1, size), np.arange(len(points)), points)


def calls(size: int, rng: Generator) -> Floats:
    """Cries, barks, coughs or laughs: bursts of a gliding, rough or breathy voice through one fixed throat."""
    length, pause = log_uniform(rng, 0.08, 1.8), log_uniform(rng, 0.04, 0.8)
    pitch, glide = log_uniform(rng, 200, 1100), rng.normal(0, 0.17, rng.integers(3, 7))
    jitter, breath, decay = log_uniform(rng, 0.002, 0.06), log_uniform(rng, 0.01, 5), rng.choice([0, 0, 2, 5])
    partials = np.arange(1, 41) ** -rng.uniform(0, 1.5)
    sound, start = np.zeros(size), 0
    while start < size:
        count = int(length * rng.uniform(0.6, 1.4) * SAMPLE_RATE)
        track = _curve(count, glide + rng.normal(0, 0.07, len(glide)))
        hertz = pitch * np.exp(track + _curve(count, rng.normal(0, jitter, count // 200 + 2)))
        voice = _voice(hertz, partials * np.exp(rng.normal(0, 0.3, 40)))
        if rng.random() < 0.2:
            voice *= 1 + rng.random() * _voice(hertz / 2, np.ones(1))
        place = np.linspace(0, 1, count)
        envelope = (np.minimum(place / rng.uniform(0.02, 0.3), (1 - place) / rng.uniform(0.05, 0.5))).clip(0, 1)
        envelope *= np.exp(_curve(count, rng.normal(0, 0.4, 5)) - decay * place)
        sound[start : start + count] = (envelope * (voice + breath * rng.normal(size=count)))[: size - start]
        start += count + int(pause * log_uniform(rng, 0.5, 2) * SAMPLE_RATE)
    grid, first = np.linspace(0, SAMPLE_RATE / 2, 200), log_uniform(rng, 500, 1500)
    resonances = first * np.cumsum([1, *rng.uniform(0.6, 2, 3)])
    gains = sum(rng.uniform(8, 25) / (1 + ((grid - peak) / rng.uniform(100, 350)) ** 2) for peak in resonances)
    return shaped(sound, grid, gains - grid * rng.uniform(0, 0.004))


def glides(size: int, rng: Generator) -> Floats:
    """Sirens, alarms, whistles and birdsong: one sweep of pitch, repeated, perhaps with gaps."""
    period = log_uniform(rng, 0.08, 4)
    phase = (seconds(size) / period + _curve(size, rng.normal(0, rng.choice([0, 0.3]), 8))) % 1
    sweep = rng.normal(0, rng.uniform(0.05, 0.35), rng.integers(2, 6))
    track = np.interp(phase, np.linspace(0, 1, len(sweep) + 1), np.append(sweep, sweep[0]))
    partials = np.exp(rng.normal(0, 0.7, 20)) * np.arange(1, 21) ** -rng.uniform(0.5, 5)
    sound = _voice(log_uniform(rng, 300, 3000) * np.exp(track), partials)
    return sound if rng.random() < 0.4 else sound * np.sin(np.pi * (phase / rng.uniform(0.3, 1)).clip(0, 1))
