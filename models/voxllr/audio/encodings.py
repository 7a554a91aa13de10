"""Detect raw audio whose bytes are in another encoding than the declared one.

Each candidate encoding turns a block of bytes into samples. Linear prediction, with a Laplacian residual, then gives
the bits per byte that the block costs under that candidate. Only the true encoding makes the samples predictable.
"""

import zlib
from collections import Counter
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from voxllr.arrays import Floats, Ints

_BLOCK_BYTES = 3840  # of each channel; a multiple of every sample width
_PREDICTION_ORDER = 8
_SUBFRAME_SAMPLES = 32  # that share one scale of the residual
_MIN_COMPRESSED_RATIO = 0.2  # below which a block is digital silence or exactly periodic, under any encoding
_MIN_MISMATCH_BITS = 4.5  # per byte; a declared encoding that costs less is plausible
_MARGIN_BITS, _DECLARED_MARGIN_BITS = 0.7, 0.2  # per byte, by which an alternative or the declared one must win a block
_MIN_VOTES, _FINAL_VOTES = 2, 8
_MAX_BLOCK_COUNT = 200  # that are analyzed, if no candidate reaches `_FINAL_VOTES`
_LINEAR_TYPES = {"pcm_s16le": "<i2", "pcm_s16be": ">i2", "pcm_u8": "u1", "pcm_s8": "i1", "pcm_s32le": "<i4"}
_CANDIDATES = "mulaw", "alaw", *_LINEAR_TYPES, "pcm_s24le", "pcm_f32le"


class RawLayout(NamedTuple):
    encoding: str
    channel_count: int


def _decode_g711(codes: Ints, encoding: str) -> tuple[Floats, Floats]:
    """Return the samples and the quantization step at each, as ITU-T G.711 defines them."""
    bits = codes ^ (0x7F if encoding == "mulaw" else 0x55)
    signs, exponents, mantissas = (bits >> 7) * 2 - 1, bits >> 4 & 7, bits & 15
    if encoding == "mulaw":
        steps = 8 << exponents
        return signs * ((mantissas + 16.5) * steps - 132), steps.astype(np.float64)
    steps = 8 << exponents.clip(1)
    return signs * (mantissas + 0.5 + 16 * (exponents > 0)) * steps, steps.astype(np.float64)


def _decode_block(block: bytes, encoding: str) -> tuple[Floats, Floats] | None:
    """Return the samples and the quantization step at each, or None if `block` is impossible in `encoding`."""
    if encoding in ("mulaw", "alaw"):
        return _decode_g711(np.frombuffer(block, np.uint8).astype(np.int64), encoding)
    if encoding == "pcm_s24le":
        values = np.pad(np.frombuffer(block, np.uint8).reshape(-1, 3), ((0, 0), (1, 0))).view("<i4").ravel()
    elif encoding == "pcm_f32le":
        floats = np.frombuffer(block, "<f4")
        if not (np.isfinite(floats).all() and 1e-3 < np.abs(floats).max() < 4):
            return None
        values = floats * (1 << 23)
    else:
        values = np.frombuffer(block, _LINEAR_TYPES[encoding])
    integers = values.astype(np.int64)
    # Audio that was converted from fewer bits has a coarser step than its width allows.
    return integers.astype(np.float64), np.full(len(integers), max(1, np.gcd.reduce(np.diff(integers))))


def _compute_channel_bits(samples: Floats, steps: Floats) -> float:
    """Compute the mean bits per sample."""
    lagged = sliding_window_view(samples - samples.mean(), _PREDICTION_ORDER + 1)
    covariance = lagged.T @ lagged
    ridge = (1e-10 * covariance[0, 0] + 1e-6) * np.eye(_PREDICTION_ORDER)
    coefficients = np.linalg.solve(covariance[:-1, :-1] + ridge, covariance[:-1, -1])
    residuals = np.abs(lagged @ np.append(-coefficients, 1))
    count = len(residuals) // _SUBFRAME_SAMPLES * _SUBFRAME_SAMPLES
    scales = residuals[-count:].reshape(-1, _SUBFRAME_SAMPLES).mean(axis=1, keepdims=True)
    return float(np.log2(1 + 2 * np.e * scales / steps[-count:].reshape(-1, _SUBFRAME_SAMPLES)).mean())


def compute_bits_per_byte(block: bytes, layout: RawLayout) -> float:
    if layout.encoding not in _CANDIDATES:  # a codec, whose output no predictor improves on
        _, counts = np.unique(np.frombuffer(block, np.uint8), return_counts=True)
        return float(counts @ np.log2(len(block) / counts)) / len(block)
    if (decoded := _decode_block(block, layout.encoding)) is None:
        return np.inf
    samples, steps = (array.reshape(-1, layout.channel_count).T for array in decoded)
    return float(np.mean(list(map(_compute_channel_bits, samples, steps, strict=True)))) * samples.size / len(block)


class EncodingEstimator:
    """Counts which candidate wins each block of one recording, until the result is final."""

    def __init__(self, declared: RawLayout) -> None:
        self._declared = declared
        self._alternatives = [
            RawLayout(name, declared.channel_count) for name in _CANDIDATES if name != declared.encoding
        ]
        if declared.channel_count == 1 and declared.encoding in _CANDIDATES:
            self._alternatives.append(RawLayout(declared.encoding, 2))
        self._buffer = bytearray()
        self._votes = Counter[RawLayout]()
        self._block_count = 0

    @property
    def is_final(self) -> bool:
        return self._block_count >= _MAX_BLOCK_COUNT or max(self._votes.values(), default=0) >= _FINAL_VOTES

    def add_bytes(self, content: bytes) -> None:
        block_size = _BLOCK_BYTES * self._declared.channel_count
        if not self.is_final:
            self._buffer += content
        while len(self._buffer) >= block_size and not self.is_final:
            self._add_block(bytes(self._buffer[:block_size]))
            del self._buffer[:block_size]

    def _add_block(self, block: bytes) -> None:
        if len(zlib.compress(block, 1)) < _MIN_COMPRESSED_RATIO * len(block):
            return
        self._block_count += 1
        declared_bits = compute_bits_per_byte(block, self._declared)
        best_bits, best = min((compute_bits_per_byte(block, layout), layout) for layout in self._alternatives)
        if declared_bits < best_bits - _DECLARED_MARGIN_BITS:
            self._votes[self._declared] += 1
        elif declared_bits > max(best_bits + _MARGIN_BITS, _MIN_MISMATCH_BITS):
            self._votes[best] += 1

    def estimate_layout(self) -> RawLayout:
        """Return the declared layout unless the bytes plainly have another."""
        for layout, vote_count in self._votes.most_common(1):
            if vote_count >= _MIN_VOTES + 2 * self._votes[self._declared]:
                return layout
        return self._declared
