"""Tokenisers: from speech to a phone string and expected n-gram counts."""

import threading
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from voxllr.arrays import Floats, Ints, log_softmax
from voxllr.frontends.frames import centred
from voxllr.frontends.phones import sphinx
from voxllr.frontends.phones.lattice import BASE, best_path, expected_counts, hmm_lattice
from voxllr.maths.gmm import Gmm
from voxllr.maths.spectral import Filterbank
from voxllr.model import OnnxModel, Stage
from voxllr.segmentation.windows import Window

HYBRID_FILTERBANK = Filterbank(bands=32, low=60.0, high=7000.0)
STATES = 3


@dataclass(frozen=True, eq=False, kw_only=True)
class Tokeniser(Stage):
    """Yields a dict: the best `path` of phones; their `ends`, as shares of the window; (M, 2) codes and
    expected `counts` of n-grams up to `order`; and the expected `length` in phones.
    """

    order: Literal[1, 2, 3, 4] = 4

    @property
    def costly(self) -> bool:
        return True

    def lattice(self, source: Any) -> tuple[Floats, Ints]:
        """A (T, D, P) lattice, and the time at which each of its T frames ends, in any unit."""
        raise NotImplementedError

    def __call__(self, source: Any) -> dict[str, np.ndarray]:
        lattice, times = self.lattice(source)
        (path, durations), counts = best_path(lattice), expected_counts(lattice, self.order)
        length = counts[counts[:, 0] < BASE, 1].sum(keepdims=True, dtype=np.float32)
        return {"path": path, "ends": times[durations.cumsum() - 1] / times[-1], "counts": counts, "length": length}


def hybrid_features(window: Window) -> Floats:
    log_mel = HYBRID_FILTERBANK.log_mel(centred(window, HYBRID_FILTERBANK))
    return (log_mel - log_mel[window.voiced].mean(axis=0)) / 3


@dataclass(frozen=True, eq=False, kw_only=True)
class HybridTokeniser(Tokeniser, OnnxModel):
    """A network with 310 ms of context gives scaled likelihoods of three-state phone HMMs."""

    graph: bytes
    scale: float = 0.5
    penalty: float = 3.0

    def onnx(self) -> bytes:
        return self.graph

    def lattice(self, source: Window) -> tuple[Floats, Ints]:
        scores = self.session.run(None, {"features": hybrid_features(source).T[None]})[0][0].T
        return hmm_lattice(self.scale * scores.reshape(len(scores), -1, STATES), 24, self.penalty), np.arange(
            len(scores)
        ) + 1


@dataclass(frozen=True, eq=False, kw_only=True)
class ClusterTokeniser(Tokeniser):
    """The components of a mixture over any frames, such as a Whisper layer's, stand in for phones."""

    gmm: Gmm
    scale: float = 0.25
    penalty: float = 2.0

    def lattice(self, source: Floats) -> tuple[Floats, Ints]:
        return hmm_lattice(self.scale * self.gmm.joint(source)[..., None], 10, self.penalty), np.arange(len(source)) + 1


@dataclass(frozen=True, eq=False, kw_only=True)
class SphinxTokeniser(Tokeniser):
    """pocketsphinx's phone search. It makes no lattice, so the counts are those of its best path."""

    @cached_property
    def _decoders(self) -> threading.local:
        return threading.local()

    def lattice(self, source: Window) -> tuple[Floats, Ints]:
        if not hasattr(self._decoders, "decoder"):
            self._decoders.decoder = sphinx.open_decoder(True, lw=2.0, beam=1e-20, pbeam=1e-20)
        sphinx.decode(decoder := self._decoders.decoder, source.samples)
        found = [(sphinx.phone_index(segment.word), segment.end_frame + 1) for segment in decoder.seg() or ()]
        phones, ends = np.array(found or [(0, 1)]).T
        return np.eye(len(sphinx.PHONES))[phones][:, None], ends


def ctc_lattice(log_posteriors: Floats, blank: int, longest: int = 12) -> tuple[Floats, Ints]:
    """Frames with the same best token merge into one slot, which emits a token or nothing.

    The string opens with `blank` as a token, which stands for the silence before it.
    """
    best = log_posteriors.argmax(axis=1)
    starts = np.flatnonzero(np.append(True, (best[1:] != best[:-1]) | (best[1:] == blank)))
    slots = (
        np.add.reduceat(np.exp(log_posteriors, dtype=np.float64), starts) / np.diff(starts, append=len(best))[:, None]
    )
    spoken = slots[:, blank] < 0.99
    slots = np.vstack([np.eye(1, slots.shape[1], blank), slots[spoken]])
    skips = np.append(slots[:, blank], np.zeros(longest))
    slots[1:, blank] = 0
    runs = np.stack([np.ones(len(slots)), *(skips[ahead : ahead + len(slots)] for ahead in range(1, longest))], axis=1)
    return runs.cumprod(axis=1)[..., None] * slots[:, None], np.append(starts[spoken], len(best))


@dataclass(frozen=True, eq=False, kw_only=True)
class CtcTokeniser(Tokeniser, OnnxModel):
    """Any CTC model from [1, samples] or [1, frames, 80] normalised input to [1, frames, tokens] logits."""

    graph: bytes
    blank: int = 0

    def onnx(self) -> bytes:
        return self.graph

    def lattice(self, source: Window) -> tuple[Floats, Ints]:
        entry = self.session.get_inputs()[0]
        values = source.samples if len(entry.shape) == 2 else Filterbank().log_mel(source.samples)
        logits = self.session.run(None, {entry.name: ((values - values.mean(axis=0)) / values.std(axis=0))[None]})[0][0]
        if not self.blank < logits.shape[1] < BASE:
            raise ValueError(f"a CTC model needs under {BASE} tokens, with the blank among them")
        return ctc_lattice(log_softmax(logits), self.blank)
