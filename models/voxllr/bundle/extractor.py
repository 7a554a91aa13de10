"""The extractor id. Two bundles share it only if they make the same voiceprints.

It is a digest of the models that make them, and of the code that no bundle holds. That code is run on a fixed signal.
While the results are those recorded here it adds nothing to the id; any other result gives every bundle a new id, so
that stored voiceprints are refused or derived again, and not scored wrongly.

A field that a model has gained counts only where it differs from its default, so adding one changes no id.
"""

from collections.abc import Sequence
from dataclasses import MISSING, Field, dataclass
from typing import Any

import numpy as np

from voxllr.arrays import Floats
from voxllr.audio import SAMPLE_RATE, Audio
from voxllr.bundle.packing import Packer
from voxllr.frontends.networks import whisper
from voxllr.maths.spectral import HOP
from voxllr.pipeline.graph import Graph
from voxllr.runtime.files import digest
from voxllr.segmentation import detector
from voxllr.segmentation.detector import Detector
from voxllr.segmentation.segmenter import Segmenter
from voxllr.segmentation.windows import speech_seconds

# The fields with defaults that released ids include whatever their value. Never add to these.
_FILTERBANK = "bands low high frame_ms window preemphasis scale stride"
_ALWAYS_COUNTED = {
    "node": "inputs",
    "segmenter": "window_seconds",
    **dict.fromkeys(("network-detector", "gmm-detector"), "threshold sure wiener crosstalk_db"),
    **dict.fromkeys(("filterbank", "log-mel"), _FILTERBANK),
    "rasta": "skip",
    "cepstra": "count",
    **dict.fromkeys(("deltas", "statistics", "sphinx-tokeniser"), "order"),
    "shifted-deltas": "spread shift blocks",
    "normalise": "width variance",
    "gaussianise": "width",
    "voiced": "every",
    "ivector": "residual",
    "join": "rows unit",
    **dict.fromkeys(("projection", "frame-projection"), "unit"),
    "whisper": "quantised scale_frames",
    "pieces": "seconds",
    **dict.fromkeys(("hybrid-tokeniser", "cluster-tokeniser"), "order scale penalty"),
    "ctc-tokeniser": "order blank",
    "jfa": "diagonal passes",
    "statistics-classifier": "nuisance",
}
_RECORDED = (7, 125, 7.8, 0.0640509, 8.13268e-05, -15371.3, 0.471217)
_ROUNDING = 1e-3  # relative; processors differ by far less


@dataclass(frozen=True, eq=False, kw_only=True)
class _ByLevel(Detector):
    def log_odds(self, features: Floats) -> Floats:
        return 10 * features.max(axis=1) + 20


def _behaviour() -> list[float]:
    """Figures of what detection and cutting make of bursts of noise, the last of which fades away."""
    levels = np.repeat([0, 1, 1, 0, 0, 0.05, 0.05, 0.05, 0, 0, 0, 0, 0, 0, 0.012, 0], SAMPLE_RATE // 4)
    levels = np.append(levels, np.geomspace(1, 1e-4, 8 * SAMPLE_RATE))
    signal = (np.random.RandomState(0).normal(size=len(levels)) * levels).astype(np.float32)
    [party] = Segmenter(_ByLevel(), window_seconds=2)(Audio(signal[None]))
    features, first = detector.relative_log_mel(detector.FILTERBANK.energies(signal)), party.spans[0].cut()
    sizes = [len(party.spans), len(first.voiced), speech_seconds(party.spans)]
    return [*sizes, *map(float, (first.samples.std(), first.samples[:HOP].std(), features.sum(), features.std()))]


def _is_unused_addition(kind: str, item: Field[Any], value: Any) -> bool:
    default = item.default if item.default_factory is MISSING else item.default_factory()
    return item.name not in _ALWAYS_COUNTED.get(kind, "").split() and type(value) is type(default) and value == default


def extractor_id(segmenter: Segmenter, inputs: Sequence[str], graph: Graph) -> str:
    changes: list[object] = []
    if not np.allclose(found := _behaviour(), _RECORDED, rtol=_ROUNDING, atol=0):
        changes += [f"{value:.3g}" for value in found]
    if whisper.GRAPH_VERSION > 1 and any(isinstance(node.stage, whisper.Whisper) for node in graph.nodes.values()):
        changes.append(whisper.GRAPH_VERSION)
    return digest(Packer(_is_unused_addition).pack((segmenter, inputs, dict(sorted(graph.nodes.items())))), *changes)
