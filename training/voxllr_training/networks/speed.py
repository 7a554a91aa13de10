"""Train the classifier of `voxllr.audio.speed` on the `train` split of a manifest.

Usage: python -m voxllr_training.networks.speed MANIFEST models/voxllr/assets/speed.safetensors
"""

import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from safetensors.numpy import save_file
from torch import Tensor, nn

from voxllr.arrays import Floats
from voxllr.audio import SAMPLE_RATE
from voxllr.audio.speed import SPEEDS, STACKED_FRAMES, compute_features, split_seconds
from voxllr_training.augmentation.nonspeech import calls, glides, non_speech
from voxllr_training.augmentation.signals import add_noise, change_speed, colour, reverberate, shaped
from voxllr_training.corpora.clips import Clip, select
from voxllr_training.corpora.datasets import read_dataset

_WIDTHS = 120, 64, 96, 96
_NON_SPEECH = len(SPEEDS)
_CLIPS_PER_CORPUS = 600
_CLIP_SECONDS = 5
_SECONDS_PER_SPEED = 3  # examples from one clip at one wrong speed
_SPEECH_DB, _PAUSE_DB = -12, -35  # of a second's peak, relative to that of its clip
_BATCH_SIZE = 128


class SpeedNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        shapes = zip(STACKED_FRAMES, _WIDTHS, _WIDTHS[1:], strict=False)
        self.hidden = nn.ModuleList(nn.Linear(count * inputs, outputs) for count, inputs, outputs in shapes)
        self.output = nn.Linear(_WIDTHS[-1], len(SPEEDS) + 1)

    def forward(self, features: Tensor) -> Tensor:
        """Map (N, T, F) features to (N, classes) logits."""
        for layer, frame_count in zip(self.hidden, STACKED_FRAMES, strict=True):
            features = layer(features.reshape(len(features), features.shape[1] // frame_count, -1)).relu()
        logits: Tensor = self.output(features.mean(dim=1))
        return logits


def _augment_channel(samples: Floats, rng: Generator) -> Floats:
    if rng.random() < 0.15:
        samples = reverberate(samples, rng)
    if rng.random() < 0.4:
        samples = add_noise(samples, rng, rng.uniform(3, 30))
    if rng.random() < 0.4:
        low, high = rng.uniform(100, 400), rng.uniform(2900, 3900)
        return shaped(samples, np.array([low / 2, low, high, high + 300]), np.array([-50.0, 0, 0, -80]))
    return colour(samples, rng)


def _iter_examples(samples: Floats, rng: Generator) -> Iterator[tuple[Floats, int]]:
    """Yield seconds and their classes: `samples` twice at about their own speed, and at four wrong ones."""
    for label in (0, 0, *rng.choice(np.arange(1, len(SPEEDS)), 4, replace=False)):
        speed = SPEEDS[label] * rng.uniform(0.93, 1.08)
        signal = change_speed(_augment_channel(samples, rng), speed)
        seconds = split_seconds(signal[rng.integers(SAMPLE_RATE // 2) :])
        peaks = np.abs(seconds).max(axis=1)
        levels = 20 * np.log10(peaks / (peaks.max(initial=0) + 1e-9) + 1e-9)
        speech_indices = rng.permutation(np.flatnonzero(levels > _SPEECH_DB))
        yield from ((seconds[index], label) for index in speech_indices[: _SECONDS_PER_SPEED if label else None])
        yield from ((seconds[index], _NON_SPEECH) for index in np.flatnonzero(levels < _PAUSE_DB)[:1])
    generate = (non_speech, non_speech, non_speech, calls, glides)[rng.integers(5)]
    sound = _augment_channel(generate(2 * SAMPLE_RATE, rng).astype(np.float32), rng)
    yield from ((second, _NON_SPEECH) for second in split_seconds(sound))


def _crop_loudest(samples: Floats) -> Floats:
    """One side of a call is mostly silence."""
    seconds = split_seconds(samples)
    if len(seconds) <= _CLIP_SECONDS:
        return samples
    start = int(np.convolve(seconds.std(axis=1), np.ones(_CLIP_SECONDS), "valid").argmax())
    return seconds[start : start + _CLIP_SECONDS].ravel()


def _iter_balanced_clips(clips: Iterable[Clip], rng: Generator) -> Iterator[Clip]:
    by_corpus = defaultdict(list)
    for clip in clips:
        by_corpus[clip.corpus].append(clip)
    for corpus_clips in by_corpus.values():
        yield from (corpus_clips[index] for index in rng.permutation(len(corpus_clips))[:_CLIPS_PER_CORPUS])


def train_speed_network(recordings: Iterable[Floats], output_path: Path, step_count: int = 8000) -> None:
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    examples = [
        (torch.from_numpy(compute_features(second)).half(), label)
        for samples in recordings
        for second, label in _iter_examples(_crop_loudest(samples), rng)
    ]
    network = SpeedNetwork()
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 4e-3, total_steps=step_count, pct_start=0.1)
    for _ in range(step_count):
        features, labels = zip(
            *(examples[index] for index in rng.integers(len(examples), size=_BATCH_SIZE)), strict=True
        )
        loss = nn.functional.cross_entropy(network(torch.stack(features).float()), torch.tensor(labels))
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
        schedule.step()
    save_file({name: tensor.half().numpy() for name, tensor in network.state_dict().items()}, output_path)


def main(manifest: str, output_path: str) -> None:
    clips = _iter_balanced_clips(select(read_dataset(Path(manifest)), split="train"), np.random.default_rng(0))
    train_speed_network((clip.read().samples[0] for clip in clips), Path(output_path))


if __name__ == "__main__":
    main(*sys.argv[1:])
