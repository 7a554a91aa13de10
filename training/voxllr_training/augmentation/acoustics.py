"""What happens before and at the microphone: rooms, other sounds, and the device's own response.

Each function draws the settings of one effect of its family.
"""

import numpy as np
from numpy.random import Generator

from voxllr.arrays import Floats
from voxllr.audio import SAMPLE_RATE
from voxllr_training.augmentation import nonspeech
from voxllr_training.augmentation.signals import (
    NYQUIST,
    Effect,
    change_speed,
    colour,
    coloured_noise,
    convolve,
    excerpt,
    log_uniform,
    mix,
    random_response,
    room_response,
    shaped,
)
from voxllr_training.augmentation.sounds import Sounds

_DIRECT = 40  # samples of an impulse response, from its peak, that count as the direct sound
_HERTZ = np.linspace(1, NYQUIST, 1601)


def room(rng: Generator, sounds: Sounds) -> Effect:
    """A measured room, made smaller and heard from nearer or farther, or a synthetic one."""
    if (measured := sounds.pick(rng, 0.5, "room")) is None:
        response = room_response(rng, longest=rng.choice([0.6, 1.2]), farthest=-10)
    else:
        response = change_speed(measured[max(0, np.abs(measured).argmax() - 8) :][:24_000], rng.uniform(0.8, 1.3))
        response *= 10 ** (-3 * np.arange(len(response)) / SAMPLE_RATE / log_uniform(rng, 0.2, 4))
        response[_DIRECT:] *= 10 ** (-rng.uniform(0, 15) / 20)
    return lambda samples, _: convolve(samples, response)


def device(rng: Generator, sounds: Sounds) -> Effect:
    """A measured microphone or loudspeaker, or a smooth response with a few resonances."""
    if (measured := sounds.pick(rng, 0.5, "device")) is not None:
        response = change_speed(measured[:4000], log_uniform(rng, 0.75, 1.33))
        return lambda samples, _: convolve(samples, response)
    decibels = np.interp(_HERTZ, *random_response(rng, rng.uniform(2, 8)))
    for _ in range(rng.integers(6)):
        octaves = np.log2(_HERTZ / log_uniform(rng, 150, 7000)) / log_uniform(rng, 0.03, 0.5)
        decibels += rng.uniform(-25, 18) / (1 + octaves**2)
    return lambda samples, _: shaped(samples, _HERTZ, decibels)


def band(rng: Generator, _: Sounds) -> Effect:
    """Band edges from gentle to vertical: the telephone's, any others, or a gap in the middle."""
    low, high = log_uniform(rng, 40, 900), log_uniform(rng, 1800, 9000)
    if rng.random() < 0.45:
        low, high = rng.uniform(150, 400), rng.uniform(3000, 3900)
    beyond = np.log2(np.maximum(low / _HERTZ, _HERTZ / high)).clip(0)
    if rng.random() < 0.1:
        beyond = (rng.uniform(0.1, 0.7) - np.abs(np.log2(_HERTZ / log_uniform(rng, 400, 4000)))).clip(0)
    decibels = -np.minimum(beyond * log_uniform(rng, 12, 3000), rng.uniform(40, 120))
    return lambda samples, _: shaped(samples, _HERTZ, decibels)


def _behind(sound: Floats, snr: float) -> Effect:
    return lambda samples, rng: mix(samples, excerpt(sound, len(samples), rng), snr)


def _varied(sound: Floats, rng: Generator) -> Floats:
    """Up to 20 s of a recording at another pitch and colour, so that a few recordings go a long way."""
    return colour(change_speed(excerpt(sound, min(len(sound), 20 * SAMPLE_RATE), rng), log_uniform(rng, 0.7, 1.4)), rng)


def noise(rng: Generator, sounds: Sounds) -> Effect:
    if (real := sounds.pick(rng, 0.55, "ambience", "babble", "event")) is not None:
        return _behind(_varied(real, rng), rng.uniform(2, 25))
    if rng.random() < 0.15:
        return _behind(rng.standard_normal(10 * SAMPLE_RATE, np.float32), rng.uniform(4, 30))
    makers = coloured_noise, nonspeech.hum, nonspeech.tones, nonspeech.knocks
    return _behind(makers[rng.choice(4, p=[0.6, 0.2, 0.1, 0.1])](8 * SAMPLE_RATE, rng), rng.uniform(2, 25))


def music(rng: Generator, sounds: Sounds) -> Effect:
    real = sounds.pick(rng, 0.75, "music")
    return _behind(nonspeech.music(6 * SAMPLE_RATE, rng) if real is None else _varied(real, rng), rng.uniform(3, 22))


def echo(rng: Generator, _: Sounds) -> Effect:
    """A few delayed copies: a comb filter if they come soon, a line's echo if they come late."""
    delay, gain = round(log_uniform(rng, 0.0005, 0.35) * SAMPLE_RATE), rng.uniform(0.25, 0.85) * rng.choice([-1, 1])
    response = np.zeros(delay * rng.choice([1, 1, 2, 5]) + 1)
    response[::delay] = gain ** np.arange(len(response[::delay]))
    return lambda samples, _: convolve(samples, response)
