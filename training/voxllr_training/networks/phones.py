"""Train the hybrid phone recogniser's network on model-labelled states."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from voxllr.arrays import Floats, Ints
from voxllr.frontends.phones.sphinx import PHONES
from voxllr.frontends.phones.tokenisers import HYBRID_FILTERBANK, STATES, hybrid_features
from voxllr.maths.spectral import HOP
from voxllr.segmentation.windows import Span
from voxllr_training.augmentation.conditions import Condition
from voxllr_training.console import note
from voxllr_training.networks.export import export
from voxllr_training.networks.fitting import fit

_WIDTH, _CROP, _BATCH = 160, 130, 24
_COPIES = (
    (Condition(),),
    (Condition("room", 0.9), Condition("room", 1.1)),
    (Condition("telephone"), Condition(speed=1.15)),
)


class PhoneNetwork(nn.Module):
    """(N, F, T) frames to (N, states, T) log posteriors less log priors, from 31 frames of context."""

    def __init__(self, log_priors: Tensor) -> None:
        super().__init__()
        self.log_priors = log_priors[:, None]
        shapes = (HYBRID_FILTERBANK.bands, 5, 1), (_WIDTH, 3, 2), (_WIDTH, 3, 4), (_WIDTH, 3, 7)
        self.layers = nn.ModuleList(
            nn.Sequential(
                nn.Conv1d(inputs, _WIDTH, size, padding=size // 2 * gap, dilation=gap, bias=False),
                nn.BatchNorm1d(_WIDTH),
                nn.ReLU(),
            )
            for inputs, size, gap in shapes
        )
        self.last = nn.Conv1d(_WIDTH, len(log_priors), 1)

    def forward(self, features: Tensor) -> Tensor:
        first, *rest = self.layers
        values = first(features)
        for layer in rest:
            values = values + layer(values)
        return self.last(values).log_softmax(1) - self.log_priors


def train_phone_network(labelled: Iterable[tuple[Floats, Ints]], out: Path, steps: int = 2500, seed: int = 0) -> None:
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    tracks, targets = [], []
    for samples, labels in labelled:
        for choices in _COPIES if (labels >= STATES).sum() > 50 else ():
            heard = choices[rng.integers(len(choices))].apply(samples, rng)
            indices = np.arange(len(heard) // HOP)
            targets.append(labels[indices * len(labels) // len(indices)])
            tracks.append(hybrid_features(Span.within(heard, indices, targets[-1] >= STATES).cut()))
    frames, states = torch.from_numpy(np.concatenate(tracks)), torch.from_numpy(np.concatenate(targets))
    counts = torch.bincount(states, minlength=STATES * len(PHONES)) + 1
    network = PhoneNetwork((counts / counts.sum()).log())

    def loss(_done: float) -> Tensor:
        rows = torch.randint(len(frames) - _CROP, (_BATCH, 1)) + torch.arange(_CROP)
        kept = (torch.arange(frames.shape[1]) - torch.randint(frames.shape[1], (_BATCH, 1))).abs() > 1
        return functional.nll_loss(network(frames[rows].mT * kept[..., None]) + network.log_priors, states[rows])

    history = fit(network, loss, steps, rate=5e-3, decay=0.1, tables=[network.last.weight])
    note(f"cross-entropy {np.mean(history[-50:]):.2f} over {len(frames):,} frames")
    export(network, torch.zeros(1, HYBRID_FILTERBANK.bands, 100), 2, out)
