"""Folds for cross-validation, which keep each speaker's clips together."""

from collections.abc import Sequence

import numpy as np

from voxllr.arrays import Ints
from voxllr.runtime.files import digest
from voxllr_training.corpora.clips import Clip


def codes(labels: Sequence[object]) -> Ints:
    return np.unique(np.array(list(map(str, labels))), return_inverse=True)[1]


def owner_of(clip: Clip) -> str:
    """What a fold or a split must keep together: the speaker, or failing that the session, or else the file."""
    return clip.speaker or clip.session or str(clip.path)


def folds_of(owners: Sequence[str], strata: Sequence[str], count: int, seed: int = 0) -> Ints:
    """A fold for each row, which keeps an owner's rows together and spreads each stratum evenly."""
    stratum_of = dict(zip(owners, strata, strict=True))
    order = sorted(stratum_of, key=lambda owner: (stratum_of[owner], digest(seed, owner)))
    place = {owner: index % count for index, owner in enumerate(order)}
    return np.array([place[owner] for owner in owners])
