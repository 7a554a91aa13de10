"""Train the embedded speech detector: dilated convolutions that see 2.5 s around each frame."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import torch
from google.protobuf.message import DecodeError
from torch import Tensor, nn
from torch.nn import functional

from voxllr.arrays import Floats
from voxllr.errors import InputError
from voxllr.segmentation.detector import FILTERBANK
from voxllr_training.augmentation.sounds import Sounds
from voxllr_training.augmentation.speech_examples import VariedMixer
from voxllr_training.corpora.clips import Clip
from voxllr_training.corpora.splits import sample_evenly
from voxllr_training.networks.export import export
from voxllr_training.networks.fitting import fit

_WIDTH, _PATTERNS = 64, 16
_CLIPS = 4000
_CORPUS_EXPONENT = 0.35  # a corpus contributes clips in proportion to this power of its size
_WEIGHT_RMS = 0.15  # of imported filters; batch normalisation makes it matter only to the effective learning rate
_SOUNDS = 7000  # stretches of other sounds, made before training
_BATCH = 4800  # frames
_SURE_FRAMES, _SURE = 20, 2.5  # the detector asks that log odds average about this much over so many frames
_SURE_WEIGHT = 0.3
_MISS_WEIGHT = 3.0  # of a frame or a stretch of speech, against any other
_SEARCHES = 0.15, 0.55  # the shares of training after which the hardest sounds are sought


def _layer(inputs: int, size: int, dilation: int = 1) -> nn.Sequential:
    convolution = nn.Conv1d(inputs, _WIDTH, size, padding=dilation * (size // 2), dilation=dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm1d(_WIDTH), nn.ReLU())


class SpeechNetwork(nn.Module):
    """(N, F, T) relative log-mel frames to (N, T) log odds of speech.

    Its first layers are shared across frequency, to see how partials move at any pitch. It works on pairs of
    frames, which halves its cost.
    """

    def __init__(self) -> None:
        super().__init__()
        self.partials = nn.Sequential(
            nn.Conv2d(1, _PATTERNS, 5, 2, 2, bias=False),
            nn.BatchNorm2d(_PATTERNS),
            nn.ReLU(),
            nn.Conv2d(_PATTERNS, _PATTERNS, 3, (3, 1), (0, 1), bias=False),
            nn.BatchNorm2d(_PATTERNS),
            nn.ReLU(),
        )
        self.first = _layer(_PATTERNS * FILTERBANK.bands // 6, 1)
        self.blocks = nn.ModuleList(_layer(_WIDTH, 3, dilation) for dilation in (1, 2, 4, 8, 16, 1))
        self.last = nn.Conv1d(_WIDTH, 2, 1)

    def forward(self, features: Tensor) -> Tensor:
        values = self.first(self.partials(features[:, None]).flatten(1, 2))
        for block in self.blocks:
            values = values + block(values)
        return self.last(values).transpose(1, 2).flatten(1)[:, : features.shape[2]]


def _read_convolutions(path: Path) -> list[list[Tensor]]:
    """The weight and bias of each convolution in an ONNX file, in order."""
    try:
        graph = onnx.load_model_from_string(path.read_bytes()).graph
    except (OSError, DecodeError) as error:
        raise InputError(f"cannot read {path} as ONNX: {error}", code="unreadable_network", path=str(path)) from error
    arrays = {tensor.name: torch.tensor(onnx.numpy_helper.to_array(tensor)) for tensor in graph.initializer}
    return [[arrays[name] for name in node.input if name in arrays] for node in graph.node if node.op_type == "Conv"]


@torch.no_grad()
def import_network(path: Path, features: Tensor) -> SpeechNetwork:
    """A trainable network that computes the same function as an exported one.

    Export folds batch normalisation into the convolutions. It is restored from the statistics of the (N, F, T)
    `features`, which should be a typical batch.
    """
    network, exported = SpeechNetwork().eval(), _read_convolutions(path)
    convolutions = [module for module in network.modules() if isinstance(module, nn.Conv1d | nn.Conv2d)]
    norms = [module for module in network.modules() if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d)]
    expected_shapes = [[layer.weight.shape, layer.weight.shape[:1]] for layer in convolutions]
    if [[tensor.shape for tensor in tensors] for tensors in exported] != expected_shapes:
        message = f"the convolutions in {path} do not have the shapes of the speech network's"
        raise InputError(message, code="incompatible_network", path=str(path))
    for convolution, norm, (weight, bias) in zip(convolutions, norms, exported, strict=False):
        scale = weight.flatten(1).square().mean(1).sqrt() / _WEIGHT_RMS + 1e-12
        convolution.weight.copy_((weight.flatten(1) / scale[:, None]).view_as(weight))
        outputs: list[Tensor] = []
        with convolution.register_forward_hook(lambda _, __, output, outputs=outputs: outputs.append(output)):
            network(features)
        variance, mean = torch.var_mean(outputs[0].transpose(0, 1).flatten(1), dim=1)
        state = {"weight": scale * (variance + norm.eps).sqrt(), "bias": bias + scale * mean}
        norm.load_state_dict({**state, "running_mean": mean, "running_var": variance}, strict=False)
    network.last.load_state_dict(dict(zip(("weight", "bias"), exported[-1], strict=True)))
    return network


def _surest(values: Tensor) -> Tensor:
    """(N,) highest running means of (N, T) values."""
    return functional.avg_pool1d(values, _SURE_FRAMES, 1).amax(1)


def detection_loss(odds: Tensor, labels: Tensor) -> Tensor:
    """The cross-entropy of (N, T) frames, and of each stretch's surest moment.

    One sure moment lets a sound pass as speech, and speech without one is lost. Stretches with only a
    little speech are judged by their frames alone.
    """
    surest, spoken = _surest(odds), _surest(labels)
    clear = (spoken == 0) | (spoken > 0.7)
    cross_entropy = partial(functional.binary_cross_entropy_with_logits, pos_weight=torch.tensor(_MISS_WEIGHT))
    stretches = cross_entropy(surest - _SURE, (spoken > 0).float(), clear.float())
    frames = cross_entropy(odds, labels)
    return frames + _SURE_WEIGHT * stretches


def _draw_batch(mixer: VariedMixer, size: int, frames: int) -> tuple[Tensor, Tensor]:
    """(N, F, T) features and (N, T) labels."""
    features, labels = zip(*(mixer.draw(frames) for _ in range(size)), strict=True)
    return torch.from_numpy(np.stack(features)).mT, torch.from_numpy(np.stack(labels)).float()


def fit_speech_network(
    mixer: VariedMixer, steps: int, rng: np.random.Generator, initial: Path | None = None
) -> SpeechNetwork:
    network = import_network(initial, _draw_batch(mixer, 128, 120)[0]) if initial else SpeechNetwork()
    searches = list(_SEARCHES)
    network.partials.to(memory_format=torch.channels_last)

    @torch.no_grad()
    def score(features: Floats) -> float:
        return float(_surest(network(torch.from_numpy(features).float().T[None])))

    def loss(done: float) -> Tensor:
        if searches and done > searches[0]:
            del searches[0]
            network.eval()
            mixer.favour_hard_sounds(score)
            network.train()
        frames = int(rng.choice([50, 120, 200]))
        features, labels = _draw_batch(mixer, _BATCH // frames, frames)
        return detection_loss(network(features), labels)

    fit(network, loss, steps, rate=3e-3 if initial else 6e-3, decay=0.05, tables=[network.last.weight])
    return network


def select_speech_clips(clips: Sequence[Clip], count: int = _CLIPS) -> list[Clip]:
    """At most about `count` evenly spaced clips, in which small corpora have more than their proportional share."""
    corpora = defaultdict(list)
    for clip in clips:
        corpora[clip.corpus].append(clip)
    total_weight = sum(len(members) ** _CORPUS_EXPONENT for members in corpora.values())
    selected = []
    for members in corpora.values():
        selected += sample_evenly(members, round(count * len(members) ** _CORPUS_EXPONENT / total_weight))
    return [selected[index] for index in np.random.default_rng(0).permutation(len(selected))]


def train_speech_network(
    recordings: Iterable[Floats],
    sounds: Sounds,
    out: Path,
    steps: int = 9000,
    seed: int = 0,
    initial: Path | None = None,
) -> None:
    """Write the network to `out`. With `initial`, an ONNX file written by this function, continue from its weights."""
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    network = fit_speech_network(VariedMixer(recordings, sounds, min(_SOUNDS, steps), rng), steps, rng, initial)
    export(network, torch.zeros(1, FILTERBANK.bands, 100), 2, out)
