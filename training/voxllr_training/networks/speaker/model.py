"""The embedded speaker network: one branch embeds the speaker, and a small one the channel.

In the speaker branch, residual 2-D convolutions share weights across frequency, which suits a small training set.
Dilated layers over time follow, pooled by attentive statistics as in ECAPA-TDNN (Desplanques et al., 2020).
Every layer before the pooling is a 2-D convolution, so that all of them can run in int8.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

FRAMES_PER_STEP = 4  # the trunk's stride along time
STEPS_PER_SUBSEGMENT = 6
EMBEDDING_SIZE = 192
_OUTPUT_BANDS = 10  # that three strides of two leave of 80

Pair = tuple[int, int]  # along time and frequency


@dataclass(frozen=True)
class Architecture:
    """The 2-D stages run at 50 x 40, 25 x 20 and 25 x 10 positions a second."""

    channel_counts: tuple[int, int, int]
    block_counts: tuple[int, int, int]
    temporal_width: int


def _build_layer(
    input_count: int,
    output_count: int,
    size: Pair = (3, 3),
    stride: Pair = (1, 1),
    dilation: int = 1,
    relu: bool = True,
) -> nn.Sequential:
    """A kernel that spans all `_OUTPUT_BANDS` is not padded, and leaves one band."""
    padding = dilation * (size[0] // 2), 0 if size[1] == _OUTPUT_BANDS else size[1] // 2
    convolution = nn.Conv2d(input_count, output_count, size, stride, padding, (dilation, 1), bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(output_count), *[nn.ReLU(inplace=True)] * relu)


class _ResidualBlock(nn.Module):
    def __init__(self, width: int, first_size: Pair = (3, 3), second_size: Pair = (3, 3), dilation: int = 1) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            _build_layer(width, width, first_size, dilation=dilation),
            _build_layer(width, width, second_size, relu=False),
        )
        nn.init.constant_(self.layers[1][1].weight, 0.3)

    def forward(self, maps: Tensor) -> Tensor:
        return (maps + self.layers(maps)).relu_()


def _to_maps(log_mel: Tensor) -> Tensor:
    """Return channels-last (N, 1, T, F) from (N, T, F)."""
    return log_mel[..., None].permute(0, 3, 1, 2)


def _to_steps(maps: Tensor) -> Tensor:
    """Return (N, T, C) from (N, C, T, 1)."""
    return maps.permute(0, 2, 3, 1).flatten(2)


def _pool_statistics(steps: Tensor, weights: Tensor) -> Tensor:
    """Return the weighted means and deviations of (N, T, C) `steps`. The weights sum to 1 over T."""
    weighted = weights * steps
    means = weighted.sum(1, dtype=torch.float32)
    variances = (weighted * steps).sum(1, dtype=torch.float32) - means**2
    return torch.cat([means, variances.clamp(min=1e-3).sqrt()], 1)


class SpeakerOutputs(NamedTuple):
    embeddings: Tensor  # (N, D)
    step_embeddings: Tensor  # (N, T / 4, D) of whoever speaks at each step, for diarization
    activations: Tensor  # (N, T / 4, C) of the trunk's last hidden layer


class SpeakerBranch(nn.Module):
    """Maps (N, T, 80) mean-normalised log-mel frames to `SpeakerOutputs`."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        width = architecture.temporal_width
        layers: list[nn.Module] = []
        input_count = 1
        stage_shapes = ((5, 5), (2, 2)), ((3, 3), (2, 2)), ((3, 3), (1, 2))
        stages = zip(architecture.channel_counts, architecture.block_counts, stage_shapes, strict=True)
        for channel_count, block_count, (size, stride) in stages:
            layers.append(_build_layer(input_count, channel_count, size, stride))
            layers += [_ResidualBlock(channel_count) for _ in range(block_count)]
            input_count = channel_count
        self.trunk = nn.Sequential(
            *layers,
            _build_layer(input_count, width, (1, _OUTPUT_BANDS)),
            *(_ResidualBlock(width, (3, 1), (1, 1), dilation) for dilation in (1, 2, 3)),
        )
        self.trunk_output = _build_layer(width, 3 * width, (1, 1))
        self.attention = nn.Sequential(_build_layer(3 * width, 64, (1, 1)), nn.Conv2d(64, 3 * width, 1, bias=False))
        self.embedding = nn.Sequential(
            nn.BatchNorm1d(6 * width),
            nn.Linear(6 * width, EMBEDDING_SIZE, bias=False),
            nn.BatchNorm1d(EMBEDDING_SIZE, affine=False),
        )
        self.step_embedding = nn.Conv2d(3 * width, EMBEDDING_SIZE, 1)

    def forward(self, log_mel: Tensor) -> SpeakerOutputs:
        activations = self.trunk(_to_maps(log_mel))
        maps = self.trunk_output(activations)
        weights = _to_steps(self.attention(maps)).softmax(1).to(maps.dtype)
        embeddings = self.embedding(_pool_statistics(_to_steps(maps), weights))
        return SpeakerOutputs(embeddings, _to_steps(self.step_embedding(maps)), _to_steps(activations))


class ChannelBranch(nn.Module):
    """Maps the same frames to (N, K) embeddings that are close for recordings with the same effects."""

    def __init__(self, width: int = 96, embedding_size: int = 48) -> None:
        super().__init__()
        self.trunk = nn.Sequential(
            _build_layer(1, 16, (5, 5), (2, 2)),
            _build_layer(16, 32, stride=(2, 2)),
            _build_layer(32, 32, stride=(1, 2)),
            _build_layer(32, width, (1, _OUTPUT_BANDS)),
        )
        self.embedding = nn.Sequential(
            nn.BatchNorm1d(2 * width),
            nn.Linear(2 * width, 2 * width),
            nn.ReLU(),
            nn.Linear(2 * width, embedding_size, bias=False),
            nn.BatchNorm1d(embedding_size, affine=False),
        )

    def forward(self, log_mel: Tensor) -> Tensor:
        steps = _to_steps(self.trunk(_to_maps(log_mel)))
        weights = torch.ones_like(steps[..., :1]).softmax(1)
        return self.embedding(_pool_statistics(steps, weights))


class SpeakerNetwork(nn.Module):
    """Maps one window's frames to the `OUTPUTS`: a row for each subsegment of about 0.24 s, and then one row each."""

    OUTPUTS = "pieces", "texture", "channel", "voice"

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.speaker = SpeakerBranch(architecture)
        self.channel = ChannelBranch()

    def forward(self, log_mel: Tensor) -> tuple[Tensor, ...]:
        embeddings, step_embeddings, activations = self.speaker(log_mel)
        steps = torch.arange(step_embeddings.shape[1])
        subsegment_count = ((steps[-1] + STEPS_PER_SUBSEGMENT // 2) // STEPS_PER_SUBSEGMENT).clamp(min=1)
        membership = (steps * subsegment_count // (steps[-1] + 1) == torch.arange(subsegment_count)[:, None]).float()
        return membership @ step_embeddings[0], activations.mean(1), self.channel(log_mel), embeddings
