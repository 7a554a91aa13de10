"""Training examples: groups of different speakers, each group augmented by one new random chain of effects."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from voxllr.arrays import Floats, Ints
from voxllr.maths.spectral import HOP, Filterbank
from voxllr.runtime.parallel import one_blas_thread
from voxllr.segmentation.windows import Span
from voxllr_training.augmentation.chains import Chain
from voxllr_training.augmentation.signals import change_speed, level
from voxllr_training.augmentation.sounds import Sounds
from voxllr_training.networks.speaker.corpus import Utterance

FILTERBANK = Filterbank()
GROUP_SIZE = 8
EXAMPLE_FRAMES = 400
SPEEDS = 0.84, 0.92, 1.0, 1.09, 1.19  # a speaker at each speed is a class of its own
_SPEED_PROBABILITIES = 0.13, 0.2, 0.34, 0.2, 0.13
_EDGE_FRAMES = 12  # dropped at each end, where a codec's delay or an echo brings in the neighbouring example
_CLEAN_PROBABILITY = 0.18
_COMMON_CHAIN_PROBABILITY = 0.55  # of an augmented group; the others take a chain of any effects
_UNLABELLED_PROBABILITY = 0.36


def limit_worker_threads(_worker_id: int) -> None:
    one_blas_thread()


def compute_log_mel(samples: Floats, frame_count: int) -> Floats:
    """Return (frame_count, 80) features from the middle of `samples`, levelled and dithered as for scoring."""
    hop_count = len(samples) // HOP
    window = Span.within(samples, np.arange(hop_count), np.ones(hop_count, bool)).cut()
    log_mel = FILTERBANK.log_mel(window.samples)[_EDGE_FRAMES : 2 - _EDGE_FRAMES]
    return np.resize(log_mel, (frame_count, FILTERBANK.bands))


def count_samples(frame_count: int) -> int:
    """Return the number of samples from which `compute_log_mel` takes `frame_count` frames."""
    return (frame_count + 2 * _EDGE_FRAMES) * HOP


def compute_sampling_probabilities(utterances: Sequence[Utterance]) -> Floats:
    """Draw a speaker, or an unlabelled session, with four times the speech twice as often."""
    speaker_totals = Counter[str]()
    for utterance in utterances:
        speaker_totals[utterance.speaker] += utterance.sample_count
    sample_counts = np.array([utterance.sample_count for utterance in utterances])
    labelled_mask = np.array([bool(utterance.speaker) for utterance in utterances])
    totals = np.where(labelled_mask, [speaker_totals[utterance.speaker] for utterance in utterances], sample_counts)
    weights = sample_counts / np.sqrt(totals)
    for mask, probability in (labelled_mask, 1 - _UNLABELLED_PROBABILITY), (~labelled_mask, _UNLABELLED_PROBABILITY):
        weights[mask] *= probability / max(weights[mask].sum(), 1e-9)
    return weights / weights.sum()


class Groups(NamedTuple):
    """G groups of M = GROUP_SIZE examples."""

    log_mel: Floats  # (G, M, EXAMPLE_FRAMES, 80)
    utterance_indices: Ints  # (G, M)
    speed_indices: Ints  # (G, M)
    chain_ids: Ints  # (G,) 0 for a group without effects


@dataclass(frozen=True, eq=False)
class GroupDataset:
    """A torch data set whose item n is `group_count` groups, drawn with the seed n."""

    utterances: Sequence[Utterance]
    sounds: Sounds
    group_count: int

    @cached_property
    def _cumulative_probabilities(self) -> Floats:
        return compute_sampling_probabilities(self.utterances).cumsum()

    def __getitem__(self, seed: int) -> Groups:
        rng = np.random.default_rng(seed)
        groups = [self._draw_group(rng) for _ in range(self.group_count)]
        return Groups(*map(np.stack, zip(*groups, strict=True)))

    def _draw_group(self, rng: Generator) -> tuple[Floats, Ints, Ints, int]:
        utterance_indices = self._cumulative_probabilities[:-1].searchsorted(rng.random(GROUP_SIZE))
        speed_indices = rng.choice(len(SPEEDS), GROUP_SIZE, p=_SPEED_PROBABILITIES)
        signals = [
            _draw_crop(self.utterances[utterance_index], SPEEDS[speed_index], rng)
            for utterance_index, speed_index in zip(utterance_indices.tolist(), speed_indices.tolist(), strict=True)
        ]
        chain_id = 0
        if rng.random() >= _CLEAN_PROBABILITY:
            chain_id = int(rng.integers(1, 1 << 62))
            draw_chain = Chain.draw_common if rng.random() < _COMMON_CHAIN_PROBABILITY else Chain.draw
            signals = np.array_split(draw_chain(rng, self.sounds)(np.concatenate(signals), rng), GROUP_SIZE)
        log_mel = np.stack([compute_log_mel(samples, EXAMPLE_FRAMES) for samples in signals], dtype=np.float16)
        return log_mel, utterance_indices, speed_indices, chain_id


def _draw_crop(utterance: Utterance, speed: float, rng: Generator) -> Floats:
    output_count = count_samples(EXAMPLE_FRAMES)
    input_count = int(output_count * speed) + 2
    spare_count = utterance.sample_count - input_count
    samples = utterance.read(int(rng.integers(spare_count if spare_count > 0 else utterance.sample_count)), input_count)
    if speed != 1:
        samples = change_speed(samples, speed)
    return samples[:output_count] / np.float32(level(samples))


@dataclass(frozen=True, eq=False)
class CleanDataset:
    """A torch data set of the first `frame_count` frames of each utterance, without augmentation."""

    utterances: Sequence[Utterance]
    frame_count: int

    def __len__(self) -> int:
        return len(self.utterances)

    def __getitem__(self, index: int) -> Floats:
        return compute_log_mel(self.utterances[index].read(0, count_samples(self.frame_count)), self.frame_count)
