"""A language result with its timeline: who speaks which language, and when."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from voxllr.arrays import Bools
from voxllr.maths.spectral import FRAME_RATE
from voxllr.pipeline.flow import Pipeline
from voxllr.segmentation.segmenter import Party
from voxllr.segmentation.windows import speech_seconds
from voxllr.tasks.language.backend import LanguageBackend
from voxllr.tasks.language.candidates import Candidates
from voxllr.tasks.language.results import LanguageResult, PartyLanguage, Spoken, TimelineEntry
from voxllr.tasks.language.task import LanguageTask
from voxllr.tasks.language.turns import find_stretches


def with_timeline(
    pipeline: Pipeline,
    backend: LanguageBackend,
    channels: Sequence[Party],
    people: Sequence[tuple[int, Bools]],
    candidates: Candidates,
    offset: float,
) -> LanguageResult:
    """`people` has each party's channel, and its frames there. `offset` is the time at which the audio began."""

    def hear(speech: Party, parts: list[slice]) -> list[LanguageTask]:
        windows = [speech.only(part, pipeline.segmenter.window_seconds).spans for part in parts]
        return pipeline.feed_each([LanguageTask(backend) for _ in parts], windows)

    whole, entries, by_party = LanguageTask(backend), [], [Counter[str]() for _ in people]
    for index, speech in enumerate(channels):
        speakers = np.zeros(len(speech.frames), int)
        for number, (channel, frames) in enumerate(people):
            speakers[frames if channel == index else []] = number
        for stretch in find_stretches(speech, speakers, candidates, partial(hear, speech)) if speech.spans else ():
            whole.windows += stretch.windows
            whole.seconds += stretch.seconds
            best, part = candidates.rank(stretch.log_likelihoods)[0], slice(stretch.start, stretch.end)
            times = (round(offset + int(frame) / FRAME_RATE, 2) for frame in speech.frames[part][[0, -1]] + [0, 1])
            entries.append(TimelineEntry(next(times), next(times), speech.channel, best.language, best.posterior))
            for number, count in Counter(speakers[part][speech.voiced[part]].tolist()).items():
                by_party[number][best.language] += count
    parties = [
        PartyLanguage(number, channels[channel].channel, heard.total() / FRAME_RATE, heard.most_common(1)[0][0])
        for number, ((channel, _), heard) in enumerate(zip(people, by_party, strict=True), 1)
        if heard
    ]
    return replace(
        whole.result(candidates, speech_seconds([span for speech in channels for span in speech.spans])),
        timeline=tuple(sorted(entries, key=lambda entry: entry.start)),
        spoken=tuple(Spoken(name, count / FRAME_RATE) for name, count in sum(by_party, Counter[str]()).most_common()),
        parties=tuple(parties),
    )
