"""Score only as many windows of a long recording as its language needs.

Windows are taken in an order that spreads them over the recording, so that each language has about its true share of
any number of them. The rule reads no priors, so a language's log-likelihood does not depend on the caller's list.
"""

import math
from collections.abc import Sequence

import numpy as np

from voxllr.arrays import log_softmax
from voxllr.pipeline.flow import Pipeline
from voxllr.segmentation.windows import Span
from voxllr.tasks.language.task import LanguageTask

_GOLDEN = (math.sqrt(5) - 1) / 2  # steps of this share never fall in with regular turns
_SURE = math.log(0.99)
_AGREES = 2.0  # a window agrees with a language whose log-likelihood is within this of its best
_PLENTY = 16  # windows, after which more will not part two languages that are still close


def spread(count: int) -> list[int]:
    """Every index once, beginning in the middle."""
    early = (int((0.5 + step * _GOLDEN) % 1 * count) for step in range(4 * count))
    return list(dict.fromkeys([*early, *range(count)]))


def settled(task: LanguageTask, lead: int) -> bool:
    """Whether one language is sure, and `lead` more windows agree with it than do not."""
    if not task.windows:
        return False
    combined, windows = log_softmax(task.log_likelihoods()), np.stack(task.windows)
    agreeing = np.count_nonzero(windows[:, combined.argmax()] > windows.max(axis=1) - _AGREES)
    return bool(2 * agreeing - len(windows) >= lead and (combined.max() > _SURE or len(windows) >= _PLENTY))


def feed_until_settled(pipeline: Pipeline, task: LanguageTask, spans: Sequence[Span]) -> LanguageTask:
    """The lead that is asked for grows with the recording: 2 windows of 4, 3 of 8, and 9 of an hour's."""
    waiting, lead = [spans[index] for index in spread(len(spans))], max(2, math.ceil(math.log2(len(spans) or 1)))
    size = lead
    while waiting and not settled(task, lead):
        pipeline.feed(task, waiting[:size])
        waiting, size = waiting[size:], lead // 2
    return task
