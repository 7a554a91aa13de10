"""Speaker embedding networks in ONNX: WeSpeaker's, 3D-Speaker's, voxllr's own, and any that takes a waveform.

The first three take [1, frames, 80] Kaldi log-mel filterbanks less their mean. None has a length input, so each
window runs alone: padding a batch would change its embedding.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from voxllr.arrays import Floats, unit_rows
from voxllr.audio import SAMPLE_RATE
from voxllr.frontends.networks.weights import Weights
from voxllr.maths.spectral import FRAME_RATE, Filterbank
from voxllr.model import OnnxModel, Stage
from voxllr.segmentation.windows import Window

PRESETS = {
    "wespeaker": Filterbank(window="hamming", scale=32768.0),
    "3dspeaker": Filterbank(window="povey", scale=1.0),
    "voxllr": Filterbank(),
}


@dataclass(frozen=True, eq=False)
class Network(OnnxModel):
    graph: bytes | Weights
    filterbank: Filterbank | None  # None if the graph takes the samples themselves

    def onnx(self) -> bytes | Path:
        return self.graph.path() if isinstance(self.graph, Weights) else self.graph

    @property
    def rate(self) -> float:
        """Rows of `features` a second."""
        return FRAME_RATE if self.filterbank else SAMPLE_RATE

    def features(self, samples: Floats) -> Floats:
        """(T, 80) frames, or else the (T,) samples."""
        return self.filterbank.log_mel(samples) if self.filterbank else samples.astype(np.float32, copy=False)

    def feed(self, features: Floats) -> dict[str, Floats]:
        """The graph's input for `features`."""
        port = self.session.get_inputs()[0]
        if self.filterbank:
            return {port.name: (features - features.mean(axis=0))[None]}
        return {port.name: features.reshape(*[1] * (len(port.shape) - 1), -1)}

    def outputs(self, features: Floats) -> list[Floats]:
        return self.session.run(None, self.feed(features))

    def embed(self, features: Floats) -> Floats:
        """(D,) of unit length."""
        return unit_rows(self.outputs(features)[-1].ravel())


@dataclass(frozen=True, eq=False)
class Embedding(Stage):
    """The window's direction, weighted by its seconds of speech."""

    pooling = "sum"

    network: Network

    @property
    def costly(self) -> bool:
        return True

    def __call__(self, window: Window) -> Floats:
        return self.network.embed(self.network.features(window.samples)) * np.float32(window.seconds)


@dataclass(frozen=True, eq=False)
class Pieces(Stage):
    """(pieces, D) embeddings of each few seconds of the window."""

    pooling = "concatenate"

    network: Network
    seconds: float = 2.0

    def __call__(self, window: Window) -> Floats:
        features = self.network.features(window.samples)
        pieces = np.array_split(features, max(1, round(len(features) / self.network.rate / self.seconds)))
        return np.stack([self.network.embed(piece) for piece in pieces])


@dataclass(frozen=True, eq=False)
class VoiceAndChannel(Stage):
    """Everything that voxllr's own network gives in one pass.

    `pieces` has a direction for each short piece of the window. The rest are one row each: `voice` and `channel` are
    directions, weighted by the seconds of speech, `strength` is the log length of the embedding, and `texture` the
    mean of a hidden layer.
    """

    pooling = "concatenate"

    network: Network

    @property
    def costly(self) -> bool:
        return True

    def __call__(self, window: Window) -> dict[str, Floats]:
        pieces, texture, channel, voice = self.network.outputs(self.network.features(window.samples))
        seconds = np.float32(window.seconds)
        return {
            "pieces": unit_rows(pieces),
            "texture": texture,
            "strength": np.log(np.mean(voice**2, axis=1, keepdims=True) + np.float32(1e-9)) / 2,
            "channel": unit_rows(channel) * seconds,
            "voice": unit_rows(voice) * seconds,
        }
