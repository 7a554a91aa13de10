"""Batches of crops from a pool of augmented groups, which is renewed as training goes on.

Augmenting a group costs more than a training step on it, so each is used several times, cropped and masked anew.
All random draws here use torch's generator, and run on the training device.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from voxllr_training.networks.speaker.examples import EXAMPLE_FRAMES, FILTERBANK, GROUP_SIZE, Groups

_MAX_LOG_TEMPO = 0.2  # enough to hide the speed of an example
_MAX_MASKED_BANDS = 10
_BABBLE_PROBABILITY = 0.12
_NOISE_PROBABILITY = 0.25
_MAX_OVERLAP_FRAMES = 30


class Batch(NamedTuple):
    """N = G * GROUP_SIZE crops, group by group."""

    log_mel: Tensor  # (N, T, 80)
    utterance_indices: Tensor  # (N,)
    speed_indices: Tensor  # (N,)
    chain_ids: Tensor  # (N,)


def _draw_uniform(count: int, low: float, high: float, device: torch.device) -> Tensor:
    return torch.empty(count, 1, 1, device=device).uniform_(low, high)


def subtract_mean(log_mel: Tensor) -> Tensor:
    return log_mel - log_mel.mean(1, keepdim=True)


class GroupPool:
    """Holds the latest `capacity` groups."""

    def __init__(self, capacity: int, device: torch.device) -> None:
        shape = capacity, GROUP_SIZE
        self._log_mel = torch.empty(*shape, EXAMPLE_FRAMES, FILTERBANK.bands, dtype=torch.half, device=device)
        self._labels = torch.empty(3, *shape, dtype=torch.long, device=device)
        self._capacity = capacity
        self._device = device
        self.added_count = 0

    def add(self, groups: Groups | Sequence[Tensor]) -> None:
        log_mel, utterance_indices, speed_indices, chain_ids = (
            torch.as_tensor(values).to(self._device, non_blocking=True) for values in groups
        )
        slots = (self.added_count + torch.arange(len(log_mel), device=self._device)) % self._capacity
        self._log_mel[slots] = log_mel
        chain_ids = chain_ids[:, None].expand(-1, GROUP_SIZE)
        self._labels[:, slots] = torch.stack([utterance_indices, speed_indices, chain_ids])
        self.added_count += len(log_mel)

    def draw(self, group_count: int, frame_count: int) -> Batch:
        """Crop every example of `group_count` groups to `frame_count` frames, at a random tempo."""
        slots = torch.randperm(min(self.added_count, self._capacity), device=self._device)[:group_count]
        crop_count = len(slots) * GROUP_SIZE
        tempos = _draw_uniform(crop_count, -_MAX_LOG_TEMPO, _MAX_LOG_TEMPO, self._device).exp()
        offsets = torch.arange(frame_count, device=self._device)[:, None] * tempos
        spare_frames = (EXAMPLE_FRAMES - offsets[:, -1:]).clamp(min=0)
        rows = (offsets + spare_frames * _draw_uniform(crop_count, 0, 1, self._device)).long() % EXAMPLE_FRAMES
        log_mel = self._log_mel[slots].flatten(0, 1).gather(1, rows.expand(-1, -1, FILTERBANK.bands))
        return Batch(log_mel.float(), *self._labels[:, slots].flatten(1))


def _draw_band_curves(count: int, knot_count: int, deviation: float, device: torch.device) -> Tensor:
    """Return (count, 1, 80) smooth random functions of the band."""
    knots = deviation * torch.randn(count, 1, knot_count, device=device)
    return functional.interpolate(knots, FILTERBANK.bands, mode="linear", align_corners=True)


def perturb_features(log_mel: Tensor) -> Tensor:
    """Add babble or steady noise to some of (N, T, 80) crops, subtract the means, mask bands and vary the contrast."""
    count, device = len(log_mel), log_mel.device
    power = log_mel.exp()
    babble_mask = _draw_uniform(count, 0, 1, device) < _BABBLE_PROBABILITY
    babble = babble_mask * 10 ** _draw_uniform(count, -3, -1.3, device) * (power.roll(1, 0) + power.roll(2, 0))
    noise_mask = _draw_uniform(count, 0, 1, device) < _NOISE_PROBABILITY
    noise_spectra = power.mean(1, keepdim=True) * _draw_band_curves(count, 6, 1.2, device).exp()
    # The energy of noise varies most from frame to frame in the low bands, which span the fewest bins.
    fluctuations = (torch.randn_like(power) * torch.linspace(1.0, 0.35, FILTERBANK.bands, device=device)).exp()
    noise = noise_mask * 10 ** _draw_uniform(count, -3.5, -1.3, device) * noise_spectra * fluctuations
    band_distances = (torch.arange(FILTERBANK.bands, device=device) - _draw_uniform(count, 0, 80, device)).abs()
    band_mask = band_distances >= _draw_uniform(count, -0.5, 0.5, device) * _MAX_MASKED_BANDS
    contrast = _draw_band_curves(count, 4, 0.07, device).exp()
    return subtract_mean((power + babble + noise).log()) * (band_mask * contrast)


class Dialogues(NamedTuple):
    """K crops in which a second speaker on the same channel takes one turn."""

    log_mel: Tensor  # (K, T, 80) less its mean
    first_indices: Tensor  # (K,) of the first speaker's crop in the batch
    second_indices: Tensor  # (K,)
    second_mask: Tensor  # (K, T) the frames of the second speaker's turn


def splice_dialogues(log_mel: Tensor) -> Dialogues:
    """Make a dialogue of two neighbours in every four of (N, T, 80) crops, sometimes with overlap at the changes."""
    frame_count, device = log_mel.shape[1], log_mel.device
    first_indices = torch.arange(0, len(log_mel), 4, device=device)
    second_indices = first_indices + 1
    count = len(first_indices)
    centres = _draw_uniform(count, 0, frame_count, device)
    half_lengths = _draw_uniform(count, 0.1 * frame_count, 0.5 * frame_count, device)
    distances = (torch.arange(frame_count, device=device)[:, None] - centres).abs() - half_lengths
    half_overlaps = _draw_uniform(count, -_MAX_OVERLAP_FRAMES, _MAX_OVERLAP_FRAMES, device).clamp(min=0) / 2
    second_gains = _draw_uniform(count, -2, 2, device).exp()
    first_power = log_mel[first_indices].exp() * (distances >= -half_overlaps)
    second_power = log_mel[second_indices].exp() * (distances < half_overlaps) * second_gains
    spliced = subtract_mean((first_power + second_power).log())
    return Dialogues(spliced, first_indices, second_indices, distances[..., 0] < 0)
