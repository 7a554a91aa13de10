"""The synthetic copies of the user's audio that keep a new calibration valid for other lengths and channels."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import zip_longest

import numpy as np

from voxllr_training.augmentation.conditions import Condition
from voxllr_training.corpora.clips import Clip

ORIGINAL = Condition()
JOINED = Condition(seconds=25, join=True)
NARROWBAND = Condition("mulaw", seconds=6)
# Those without a chain are made from `sample_clips` only.
CONDITIONS = (
    NARROWBAND,
    Condition(seconds=1.8),
    Condition(seconds=0.8),
    Condition("room", seconds=5),  # without it, all damaged audio would share a channel
    # Chains take at most 4 clips of a session, from all clips: a sample would leave too few different chains.
    *(Condition(channel, seconds=seconds, most=4) for channel in ("chain", "surprise") for seconds in (7, 3)),
)
_MIN_SAMPLE_SIZE = 256
_SAMPLE_FRACTION = 0.5


def sample_clips(clips: Sequence[Clip]) -> list[Clip]:
    """Return `_SAMPLE_FRACTION` of `clips`, and at least `_MIN_SAMPLE_SIZE`, spread over speakers and sessions.

    A speaker's clips are taken two at a time from alternating sessions, so that the sample holds target trials.
    """
    sessions: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for index, clip in enumerate(clips):
        sessions[clip.speaker][clip.session].append(index)
    rng = np.random.default_rng(0)
    priorities = np.zeros(len(clips))
    for speaker_sessions in sessions.values():
        indices = [index for row in zip_longest(*speaker_sessions.values()) for index in row if index is not None]
        priorities[indices] = np.arange(len(indices)) // 2 + rng.random()
    sample_size = max(_MIN_SAMPLE_SIZE, round(_SAMPLE_FRACTION * len(clips)))
    return [clips[index] for index in np.sort(priorities.argsort(kind="stable")[:sample_size]).tolist()]
