"""The PLDA model of short embeddings that diarization uses. It needs recordings of one person each, but no labels."""

from collections.abc import Sequence

import numpy as np

from voxllr.arrays import Floats
from voxllr.maths.spectral import FRAME_RATE
from voxllr.tasks.speaker.vbx import Diarizer
from voxllr_training.augmentation.conditions import Condition
from voxllr_training.corpora.clips import teaches
from voxllr_training.corpora.folds import codes
from voxllr_training.data.sets import Data
from voxllr_training.estimators.scatter import diagonalise, shrink

_RANK, _SHRINKAGE = 80, 0.3
_BLOCK_SECONDS = 1.0  # pieces that lie further apart are about independent
_FEWEST = 200  # windows


def estimate_diarizer(
    stage: str, windows: Sequence[Floats], channels: Sequence[object], seconds: float
) -> Diarizer | None:
    """From each window's (pieces, D) embeddings of `seconds` each, and its kind of channel. None if there are few."""
    block = max(1, round(_BLOCK_SECONDS / seconds))
    kept = [at for at, pieces in enumerate(windows) if len(pieces) >= 3 * block]
    if len(kept) < _FEWEST:
        return None
    means, kinds = np.stack([windows[at].mean(axis=0) for at in kept]), codes([channels[at] for at in kept])
    # Scaled so that the mean of a block varies as if its pieces were independent.
    within = np.vstack(
        [
            (pieces[: len(pieces) // block * block].reshape(-1, block, len(mean)).mean(axis=1) - mean)
            * np.sqrt(block / (1 - block / len(pieces)))
            for pieces, mean in zip((windows[at] for at in kept), means, strict=True)
        ]
    )
    # The speakers of one recording share a channel, so differences between channels must not count.
    between = means - np.stack([means[kinds == kind].mean(axis=0) for kind in range(kinds.max() + 1)])[kinds]
    variances, transform = diagonalise(
        between.T @ between / len(between), shrink(within.T @ within / len(within), _SHRINKAGE)
    )
    parts = means.mean(axis=0), transform[:, :_RANK], variances[:_RANK] + 1e-6
    mean, transform, variances = (part.astype(np.float32) for part in parts)
    return Diarizer(stage, round(seconds, 2), mean, transform, variances)


def fit_diarizer(stage: str, data: Data) -> Diarizer | None:
    """On the recordings of a data set that are whole, and clean or at 8 kHz."""
    plain = data.where(
        lambda item: (
            teaches(*item.clips)
            and item.condition.channel in ("clean", "mulaw", "telephone")
            and item.condition == Condition(item.condition.channel)
        )
    )
    if not plain.parts:
        return None
    batch = plain.thinned(4000).windows(stage, "window.voiced")
    seconds = sum(map(len, batch.columns[1])) / sum(map(len, batch.values)) / FRAME_RATE
    return estimate_diarizer(stage, batch.values, [item.condition for item in batch.recordings], seconds)
