"""Joint factor analysis (but-sre2008 section 4.1.2).

    M = m + V y + D z + U x

y and z belong to the speaker, x to each recording. Enrolment finds their joint MAP estimate by Gauss-Seidel
passes. A test recording's x is estimated once, against the UBM, and shared by all its trials.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from voxllr.arrays import Floats, check_shape, log_sum_exp
from voxllr.maths.gmm import Gmm, split_statistics
from voxllr.maths.subspace import Subspace, solve_factored
from voxllr.model import Model, Stage, stored_as
from voxllr.pipeline.graph import Values
from voxllr.tasks.speaker.scorers.scorer import OneInput, Rows


@dataclass(frozen=True, eq=False)
class Jfa(Model):
    eigenvoices: Subspace = stored_as("voices")
    eigenchannels: Subspace = stored_as("channels")
    diagonal: Floats | None = None  # (C, F)
    passes: int = 3

    def validate(self) -> None:
        shape = self.eigenvoices.loadings.shape[:2]
        check_shape("channels", self.eigenchannels.loadings, *shape, None)
        if self.diagonal is not None:
            check_shape("diagonal", self.diagonal, *shape)

    def split(self, statistics: Floats) -> tuple[Floats, Floats]:
        return split_statistics(statistics, self.eigenvoices.loadings.shape[1])

    def speaker(self, statistics: Floats) -> tuple[Floats, Floats]:
        """The (R,) factors y and the (C, F) offset V y + D z, from the statistics of N recordings."""
        counts, sums = self.split(statistics)
        total = counts.sum(axis=0, keepdims=True)
        voice_factors, channel_factors = (
            list(self.eigenvoices.factorise(total)),
            list(self.eigenchannels.factorise(counts)),
        )
        voice = rest = np.zeros_like(sums[:1])
        for _ in range(self.passes):
            x = self.eigenchannels.solve(channel_factors, sums - counts[..., None] * (voice + rest))
            clean = (sums - counts[..., None] * self.eigenchannels.offsets(x)).sum(axis=0, keepdims=True)
            y = self.eigenvoices.solve(voice_factors, clean - total[..., None] * rest)
            voice = self.eigenvoices.offsets(y)
            if self.diagonal is not None:
                prior = self.diagonal**2
                rest = prior * (clean - total[..., None] * voice) / (1 + total[..., None] * prior)
        return y[0], (voice + rest)[0]

    def evidence(self, statistics: Floats) -> Floats:
        """(N, C, F) channel-compensated first moments a frame. Linear scoring is their product with an offset."""
        counts, sums = self.split(statistics)
        return self.eigenchannels.remove(counts, sums) / counts.sum(axis=1)[:, None, None]


@dataclass(frozen=True, eq=False)
class JfaLinear(OneInput):
    """Linear scoring of statistics."""

    model: Jfa

    def enrol(self, enrolments: Sequence[Sequence[Values]]) -> Rows:
        return [np.stack([self.model.speaker(self.stack(recordings))[1].ravel() for recordings in enrolments])]

    def prepare(self, tests: Sequence[Values]) -> Rows:
        return [self.model.evidence(self.stack(tests)).reshape(len(tests), -1)]


@dataclass(frozen=True, eq=False)
class JfaSides(Stage):
    """Without D, linear scoring needs only (2, R) values of a recording: y, and V' times its evidence."""

    model: Jfa

    @property
    def costly(self) -> bool:
        return True

    @cached_property
    def _crossed(self) -> Floats:
        """(C, R * Q) each Gaussian's V_c' U_c."""
        voices, channels = (
            part.loadings.astype(np.float32) for part in (self.model.eigenvoices, self.model.eigenchannels)
        )
        return (voices.transpose(0, 2, 1) @ channels).reshape(len(voices), -1)

    def __call__(self, statistics: Floats) -> Floats:
        """The passes of `Jfa.speaker`, made on the factors alone, so that each large matrix is read once."""
        voices, channels = self.model.eigenvoices, self.model.eigenchannels
        counts, sums = self.model.split(statistics[None].astype(np.float32, copy=False))
        crossed = (counts @ self._crossed).reshape(voices.rank, -1)
        voice_factor, channel_factor = next(voices.factorise(counts)), next(channels.factorise(counts))
        on_voices, on_channels = voices.project(sums)[0], channels.project(sums)[0]
        y, compensated = np.zeros_like(on_voices), []
        for _ in range(self.model.passes):
            compensated.append(on_voices - crossed @ solve_factored(channel_factor, on_channels - y @ crossed))
            y = solve_factored(voice_factor, compensated[-1])
        return np.stack([y, compensated[0] / counts.sum()])


@dataclass(frozen=True, eq=False)
class JfaCompact(OneInput):
    """Linear scoring of `JfaSides` in both directions, averaged over the enrolment recordings."""

    def enrol(self, enrolments: Sequence[Sequence[Values]]) -> Rows:
        return [self.means(enrolments)]

    def prepare(self, tests: Sequence[Values]) -> Rows:
        return [self.stack(tests)[:, ::-1].reshape(len(tests), -1) / 2]


@dataclass(frozen=True, eq=False)
class JfaFrames(OneInput):
    """The mean log-likelihood ratio of a test recording's frames, over each frame's `top` UBM Gaussians."""

    model: Jfa
    ubm: Gmm
    top: int = 10

    def _statistics(self, values: Values) -> Floats:
        return self.ubm.statistics(values[self.input].astype(np.float32))

    def enrol(self, enrolments: Sequence[Sequence[Values]]) -> Rows:
        statistics = (np.stack([self._statistics(values) for values in recordings]) for recordings in enrolments)
        offsets = np.stack([self.model.speaker(stacked)[1] for stacked in statistics])
        return [np.concatenate([offsets, -(offsets**2).sum(axis=2, keepdims=True) / 2], axis=2)]

    def prepare(self, tests: Sequence[Values]) -> Rows:
        """Each recording's frames, and its channel's (C, F) offset."""
        frames = np.empty(len(tests), object)
        for index, values in enumerate(tests):
            frames[index] = values[self.input]
        counts, sums = self.model.split(np.stack([self._statistics(values) for values in tests]))
        return [frames, self.model.eigenchannels.offsets(self.model.eigenchannels.estimate(counts, sums))]

    def score(self, enrolled: Rows, prepared: Rows) -> Floats:
        speakers = np.ascontiguousarray(enrolled[0].transpose(1, 2, 0))  # (C, F + 1, E)
        return np.stack([self._ratios(speakers, *test) for test in zip(*prepared, strict=True)], axis=1)

    def _ratios(self, speakers: Floats, frames: Floats, channel: Floats) -> Floats:
        background = Gmm(self.ubm.weights, self.ubm.means + channel * self.ubm.deviations, self.ubm.variances)
        total = np.zeros(speakers.shape[2])
        for block in np.array_split(frames.astype(np.float32), -(-len(frames) // 1000)):
            joint = background.joint(block)
            top = min(self.top, joint.shape[1])
            best = np.argpartition(joint, -top, axis=1)[:, -top:]
            shares = np.take_along_axis(joint, best, axis=1)
            shares = np.exp(shares - log_sum_exp(shares)[:, None])
            residuals = (block[:, None] - background.means[best]) / background.deviations[best]
            rows = np.concatenate([residuals, np.ones((*best.shape, 1))], axis=2, dtype=np.float32).reshape(
                best.size, -1
            )
            # Moving a mean by d changes a Gaussian's log-density by r.d - |d|^2 / 2: one product a Gaussian.
            gains = np.empty((best.size, speakers.shape[2]), np.float32)
            order = best.argsort(axis=None)
            components, starts = np.unique(best.ravel()[order], return_index=True)
            for component, members in zip(components, np.split(order, starts[1:]), strict=True):
                gains[members] = rows[members] @ speakers[component]
            np.exp(gains.clip(-60, 60, out=gains), out=gains)
            total += np.log(shares[:, None] @ gains.reshape(*best.shape, -1)).sum(axis=(0, 1))
        return total / len(frames)
