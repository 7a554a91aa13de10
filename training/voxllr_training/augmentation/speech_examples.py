"""Labelled frames for training a speech detector, without transcripts.

Clean recordings are labelled by their energy, then mixed with other sounds at known places.
"""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
from numpy.random import Generator
from scipy.ndimage import binary_closing, binary_dilation, binary_opening, uniform_filter1d

from voxllr.arrays import Bools, Floats
from voxllr.audio import SAMPLE_RATE
from voxllr.errors import InputError
from voxllr.segmentation.detector import FILTERBANK, relative_log_mel
from voxllr_training.augmentation.chains import Chain
from voxllr_training.augmentation.conditions import Condition
from voxllr_training.augmentation.nonspeech import calls, glides, non_speech
from voxllr_training.augmentation.processing import vocoder
from voxllr_training.augmentation.signals import change_speed, change_tempo, excerpt, log_uniform, reverberate
from voxllr_training.augmentation.sounds import Sounds
from voxllr_training.augmentation.vocalisations import synthesise_coughs, synthesise_laughter

_SOUND_SECONDS = 5
_SOUND_SIZE = _SOUND_SECONDS * SAMPLE_RATE
_DELAY = 4  # frames by which a channel may delay its signal
_CHAIN_USES = 4  # drawing a chain costs more than applying it
_WHISPERED = 0.35  # the share of recordings with a further copy that is whispered or buzzed
_STRETCHED = 0.12  # and with one that a phase vocoder has slowed
_HARD = 0.1  # the share of sounds that count as hard
_VOICES = 1500  # recordings kept to make cries and laughs from
# How often each kind of sound is made. Where real ones are lacking, synthetic ones take their place.
_SHARES = {
    "event": 0.19,
    "ambience": 0.05,
    "music": 0.14,
    "plain": 0.1,
    "calls": 0.04,
    "glides": 0.02,
    "voice": 0.03,
    "laughter": 0.06,
    "cough": 0.02,
    "vocal": 0.1,
    "synthetic laughter": 0.17,
    "synthetic cough": 0.08,
}
_SLOWED = 0.3  # the share of utterances that are slowed, of which half are also slurred


def energy_labels(energies: Floats, min_range: float) -> Bools | None:
    """Speech flags for (T, F) energies; None if speech is under `min_range` dB above the pauses."""
    if len(energies) < 25:
        return None
    level = 10 * np.log10(energies.sum(axis=1) + 1e-9)
    floor, peak = np.quantile(level, [0.05, 0.95])
    if peak - floor < min_range:
        return None
    loud = np.pad(level > max(peak - 32, floor + min_range / 2), 10)
    return binary_opening(binary_closing(loud, np.ones(8)), np.ones(5))[10:-10]


def align_labels(labels: Bools, clean: Floats, heard: Floats) -> Bools:
    """Move the (T,) labels of (T, F) `clean` energies onto a copy that a channel has stretched or delayed."""
    places = np.arange(len(heard)) * len(clean) // len(heard)
    before, after = np.sqrt(clean.sum(axis=1))[places], np.sqrt(heard.sum(axis=1))
    delay = int(np.argmax([before[: len(before) - lag] @ after[lag:] for lag in range(_DELAY + 1)]))
    return np.pad(labels[places], (delay, 0))[: len(heard)]


def _unit(energies: Floats, chosen: Bools | slice = slice(None)) -> Floats:
    """Scale (T, F) energies so that the chosen frames average one."""
    return energies / (energies.sum(axis=1)[chosen].mean() + 1e-20)


def interpolate_rows(values: Floats, positions: Floats) -> Floats:
    """The rows of (T, F) `values` at fractional `positions`, which wrap around at T."""
    indices = positions.astype(int)
    weights = (positions - indices).astype(np.float32)[:, None]
    return values.take(indices, 0, mode="wrap") * (1 - weights) + values.take(indices + 1, 0, mode="wrap") * weights


def slow_down(energies: Floats, labels: Bools, rng: Generator) -> tuple[Floats, Bools]:
    """Stretch (T, F) speech unevenly, vowels most. In half of the calls, also smooth it in time, as slurring does."""
    power = energies.sum(axis=1)
    durations = rng.uniform(1, 1.6) + rng.uniform(0, 1) * (power > rng.uniform(0.3, 1.5))
    durations = durations * rng.lognormal(0, 0.25, len(power) // 12 + 1).repeat(12)[: len(power)]
    times = np.cumsum(durations)
    positions = np.interp(np.arange(times[0], times[-1] + 1), times, np.arange(len(power)))
    stretched = interpolate_rows(energies, positions)
    if rng.random() < 0.5:
        stretched = uniform_filter1d(np.sqrt(stretched), int(rng.integers(2, 6)), axis=0) ** 2
    return stretched, labels[np.rint(positions).astype(int)]


class SpeechMixer:
    """Draws stretches of speech, other sounds and both, mixed as band energies."""

    def __init__(self, recordings: Iterable[Floats], sounds: int, rng: Generator, min_range: float = 26) -> None:
        self._rng = rng
        self.speech: list[tuple[Floats, Bools]] = []
        for samples in recordings:
            if (labels := energy_labels(FILTERBANK.energies(samples), min_range)) is None:
                continue
            heard = reverberate(samples, rng) if rng.random() < 0.25 else samples
            energies = FILTERBANK.energies(self._line(heard))
            self.speech.append((energies / energies.sum(axis=1)[labels].mean() if labels.any() else energies, labels))
        made = (non_speech(_SOUND_SIZE, rng) for _ in range(sounds))
        self._sounds = [(found := FILTERBANK.energies(self._line(sound))) / found.sum(axis=1).mean() for sound in made]

    def _line(self, samples: Floats) -> Floats:
        return Condition("mulaw").apply(samples, self._rng) if self._rng.random() < 0.2 else samples

    def _sound(self, frames: int) -> Floats:
        sound = self._sounds[self._rng.integers(len(self._sounds))]
        # Half are left at their own tempo, so that interpolation is no evidence against speech.
        tempo = self._rng.uniform(0.7, 1.3) if self._rng.random() < 0.5 else 1.0
        return interpolate_rows(sound, self._rng.integers(len(sound)) + np.arange(frames) * tempo)

    def _utterance(self) -> tuple[Floats, Bools]:
        return self.speech[self._rng.integers(len(self.speech))]

    def draw(self, frames: int) -> tuple[Floats, Bools]:
        """(T, F) detector features and (T,) labels."""
        rng = self._rng
        energies, labels = self._sound(frames), np.zeros(frames, bool)
        if rng.random() < 0.4:
            energies = energies + self._sound(frames) * 10 ** rng.uniform(-5, 0)
            energies[: max(0, rng.integers(-3 * frames, frames))] = 0
        else:
            speech, flags = self._utterance()
            first = int(rng.integers(max(1, len(speech) - frames // 2)))
            at = max(0, int(rng.integers(-frames, frames * 2 // 3)))
            part = slice(at, min(frames, at + len(speech) - first))
            energies = energies * 10 ** rng.choice([rng.uniform(-2.5, -0.2), rng.uniform(-8, -2)])
            if rng.random() < 0.25:
                energies[:at] = self._sound(at) * 10 ** rng.uniform(-1, 0.5)
            energies[part] += speech[first:][: part.stop - at]
            labels[part] = flags[first:][: part.stop - at]
        response = np.interp(np.linspace(0, 5, energies.shape[1]), np.arange(6), rng.normal(0, 1, 6))
        if rng.random() < 0.25:
            response[:8] -= np.linspace(rng.uniform(0, 9), 0, 8)
        return relative_log_mel((energies * np.exp(response)).astype(np.float32)), labels


class VariedMixer(SpeechMixer):
    """Harder examples, for a network: real sounds, laughter and cries against speech at many pitches and tempos.

    Both pass through the same kinds of channel, so that the channel says nothing about the label.
    """

    def __init__(self, recordings: Iterable[Floats], sounds: Sounds, count: int, rng: Generator) -> None:
        super().__init__((), 0, rng)
        self._real, self._count = sounds, count
        self._voices: list[Floats] = []
        chains = self._chains(sounds)
        for samples in recordings:
            self._add_speech(samples, None)
            self._add_speech(change_speed(samples, log_uniform(rng, 0.85, 1.3)), next(chains))
            if rng.random() < _WHISPERED:
                self._add_speech(samples, Chain({"vocoder": vocoder(rng, sounds)}))
            if rng.random() < _STRETCHED:
                self._add_speech(change_tempo(samples[: 4 * SAMPLE_RATE], rng.uniform(0.5, 0.8)), None)
            if len(samples) > SAMPLE_RATE:
                self._voices.append(excerpt(samples, 3 * SAMPLE_RATE, rng))
                if len(self._voices) > _VOICES:
                    del self._voices[rng.integers(len(self._voices))]
        if not self.speech:
            raise InputError(
                "the speech network needs some training clips with quiet pauses", code="no_clips_with_pauses"
            )
        # Babble holds voices, so it is never part of a sound that is labelled as no speech.
        chains = self._chains(Sounds({kind: held for kind, held in sounds.recordings.items() if kind != "babble"}))
        for _ in range(count):
            sound = self._make_sound().astype(np.float32)
            self._sounds.append(_unit(FILTERBANK.energies(next(chains)(sound, rng) if rng.random() < 0.5 else sound)))

    def favour_hard_sounds(self, score: Callable[[Floats], float]) -> None:
        """From now on, give a quarter of the draws to the sounds whose (T, F) features `score` highest as speech."""
        sounds = self._sounds[: self._count]
        order = np.argsort([-score(relative_log_mel(sound)) for sound in sounds])
        hardest = order[: 1 + int(_HARD * len(order))]
        self._sounds = sounds + [sounds[index] for index in np.resize(hardest, len(order) // 3)]

    def draw(self, frames: int) -> tuple[Floats, Bools]:
        """Half of the examples are moved up or down in frequency, whatever their labels."""
        features, labels = super().draw(frames)
        if self._rng.random() < 0.5:
            positions = np.arange(FILTERBANK.bands) * self._rng.uniform(0.93, 1.07) + self._rng.normal(0, 0.8)
            features = interpolate_rows(features.T, positions.clip(0, FILTERBANK.bands - 1)).T
        return features, labels

    def _chains(self, sounds: Sounds) -> Iterator[Chain]:
        while True:
            yield from [Chain.draw(self._rng, sounds)] * _CHAIN_USES

    def _add_speech(self, samples: Floats, chain: Chain | None) -> None:
        energies = FILTERBANK.energies(samples := samples[: 8 * SAMPLE_RATE])
        if (labels := energy_labels(energies, 26)) is None and (loud := energy_labels(energies, 18)) is not None:
            labels = binary_dilation(loud, iterations=2)  # noise hides the weak edges of words
        if labels is None or not labels.any():
            return
        if chain:
            clean, energies = energies, FILTERBANK.energies(chain(samples, self._rng))
            labels = align_labels(labels, clean, energies)
        if labels.any():
            self.speech.append((_unit(energies, labels), labels))

    def _make_sound(self) -> Floats:
        rng = self._rng
        kind = str(rng.choice(list(_SHARES), p=list(_SHARES.values())))
        if kind in self._real.recordings:
            sound = self._make_real_sound(kind)
        elif kind == "voice" and self._voices:
            sound = self._from_voice(self._choose_voice())
        elif kind.endswith("laughter") and self._voices:
            count = 1 if rng.random() < 0.8 else rng.integers(2, 5)
            laughs = (synthesise_laughter(self._choose_voice(), _SOUND_SIZE, rng) for _ in range(count))
            sound = np.sum([np.roll(laugh, rng.integers(_SOUND_SIZE)) for laugh in laughs], axis=0)
        elif kind.endswith("cough") and self._voices:
            sound = synthesise_coughs(self._choose_voice(), _SOUND_SIZE, rng)
        else:
            generators = {"event": calls, "vocal": calls, "calls": calls, "glides": glides}
            sound = generators.get(kind, non_speech)(_SOUND_SIZE, rng)
        return reverberate(sound, rng) if rng.random() < 0.25 else sound

    def _choose_voice(self) -> Floats:
        """A recording of speech, or sometimes of a real shout or groan."""
        vocal = self._real.pick(self._rng, 0.2, "vocal")
        return self._voices[self._rng.integers(len(self._voices))] if vocal is None else vocal

    def _make_real_sound(self, kind: str) -> Floats:
        """A real recording at another speed. A short one is repeated, or followed by others of its kind."""
        rng, recordings = self._rng, self._real.recordings[kind]
        speed, index = log_uniform(rng, 0.7, 1.4), int(rng.integers(len(recordings)))
        sound = np.zeros(0, np.float32)
        while len(sound) < _SOUND_SIZE:
            real = recordings[index]
            if len(real) > 2 * _SOUND_SIZE:
                real = excerpt(real, int(1.2 * _SOUND_SIZE * speed), rng)
            part = change_speed(self._without_silence(real), speed * rng.uniform(0.92, 1.08))
            sound = np.append(sound, part / (np.abs(part).max() + 1e-9) * rng.uniform(0.4, 1))
            if rng.random() < 0.4:
                index = (index + 1) % len(recordings)  # adjacent rows of a table are usually from one source
        return sound[:_SOUND_SIZE]

    def _without_silence(self, sound: Floats) -> Floats:
        """A short sound with a short pause, so that repeating it fills a stretch."""
        audible = np.flatnonzero(np.abs(sound) >= np.abs(sound).max() / 100)
        return sound[audible[0] : audible[-1] + int(log_uniform(self._rng, 0.02, 1) * SAMPLE_RATE)]

    def _from_voice(self, samples: Floats) -> Floats:
        """Cries and laughs from speech: a voice too high to be human, or its loudest vowel, raised and repeated."""
        rng = self._rng
        if rng.random() < 0.5:
            high = change_tempo(change_speed(samples, speed := rng.uniform(2.2, 3.5)), rng.uniform(0.3, 0.7) / speed)
            return np.resize(high, _SOUND_SIZE)
        size, speed = int(rng.uniform(0.1, 0.2) * SAMPLE_RATE), rng.uniform(1, 1.8)
        vowel = samples[max(0, np.abs(samples[:-size]).argmax() - size // 3) :][:size] * np.hanning(size) ** 0.5
        pause, parts = rng.uniform(0.04, 0.2) * SAMPLE_RATE, []
        for _ in range(12):
            parts.append(change_speed(vowel, speed * rng.uniform(0.9, 1.1)) * rng.uniform(0.4, 1))
            parts.append(np.zeros(int(pause * rng.uniform(0.7, 1.3))))
        return np.resize(np.concatenate(parts), _SOUND_SIZE)

    def _sound(self, frames: int) -> Floats:
        """Sometimes spliced from two sounds or cut to one burst.

        So neither variety nor a lone burst, as a word is, is a sign of speech.
        """
        rng, sound = self._rng, super()._sound(frames)
        if not frames:
            return sound
        if (choice := rng.random()) < 0.15:
            cut = int(rng.integers(frames))
            sound[cut:] = super()._sound(frames - cut)
        elif choice < 0.22:
            after = np.arange(frames) - sound.sum(axis=1).argmax()
            outside = np.maximum(-after - rng.integers(3, 25), after - rng.integers(5, 30)).clip(0)
            sound = sound * np.maximum(np.exp(-outside * log_uniform(rng, 0.3, 3)), 1e-9)[:, None]
        return sound

    def _utterance(self) -> tuple[Floats, Bools]:
        """Sometimes only a word or two, sometimes slow, and sometimes followed at once by another sound."""
        rng = self._rng
        speech, flags = super()._utterance()
        if rng.random() < 0.3:
            starts, ends = np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2).T
            word = int(np.argmin(np.where(ends - starts < 15, np.inf, (ends - starts) * rng.random(len(ends)))))
            part = slice(max(0, starts[word] - 3), ends[word] + 3)
            speech, flags = speech[part], flags[part]
        if (choice := rng.random()) < _SLOWED:
            speech, flags = slow_down(speech, flags, rng)
        elif choice < 2 * _SLOWED:
            positions = np.arange(0, max(1, len(flags) - 1), rng.uniform(0.85, 1.25))
            speech, flags = interpolate_rows(speech, positions), flags[positions.astype(int)]
        if rng.random() < 0.1:
            sound = self._sound(80) * 10 ** rng.uniform(-1, 0.5)
            speech, flags = np.vstack([speech, sound]), np.pad(flags, (0, len(sound)))
        return speech, flags
