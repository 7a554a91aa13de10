"""Recordings in groups small enough to hold in memory: the unit of work and of caching."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice, zip_longest

import numpy as np

from voxllr.arrays import Floats
from voxllr.audio import Audio
from voxllr.errors import ChannelError
from voxllr.runtime.files import digest
from voxllr.segmentation.channels import spoken_channels
from voxllr.segmentation.segmenter import Segmenter
from voxllr.segmentation.windows import MIN_SPEECH_SECONDS, Window, speech_seconds
from voxllr_training.augmentation.conditions import Condition
from voxllr_training.corpora.clips import Clip

_MOST_RECORDINGS = 96
_MOST_BYTES = 16 << 20
_MOST_JOINED = 10
_SPEAKERS_A_LINE = 7


@dataclass(frozen=True)
class Recording:
    """One clip, or several of one session joined, under a condition.

    Recordings with the same condition and `line` pass through the same chain of effects.
    """

    clips: tuple[Clip, ...]
    condition: Condition
    line: int = 0

    @property
    def clip(self) -> Clip:
        return self.clips[0]

    @property
    def speaker(self) -> str:
        """A change of speed makes a new speaker."""
        return self.clip.speaker if self.condition.speed == 1 else f"{self.clip.speaker} at {self.condition.speed}"

    @property
    def channel_type(self) -> str:
        """`chain` or `telephone` for those synthetic channels, or else the manifest's `condition`."""
        if self.condition.chained:
            return "chain"
        return "telephone" if self.condition.channel in ("mulaw", "telephone") else self.clip.condition or "microphone"

    def clean(self, segmenter: Segmenter) -> Floats:
        return np.concatenate([_mono(clip, segmenter) for clip in self.clips])

    def read(self, segmenter: Segmenter) -> Audio:
        """Under its condition. A clip that has none keeps its channels."""
        return self.clip.read() if self.condition == Condition() else Audio(self.degrade(self.clean(segmenter))[None])

    def degrade(self, samples: Floats, babble: Sequence[Floats] = ()) -> Floats:
        """Apply the condition. What is random in it follows from the file's name and the line."""
        return self.condition.apply(
            samples, self.condition.generator(self.clip.path.parts[-3:], self.clip.start), babble, self.line
        )


def _mono(clip: Clip, segmenter: Segmenter) -> Floats:
    audio = clip.read()
    if len(audio.samples) == 1:
        return audio.samples[0]
    channels = spoken_channels(audio, segmenter.detector)
    if len(channels) > 1 and clip.speaker:
        raise ChannelError(f"{clip.path} has a different party on each channel; add a `channel` column")
    return np.concatenate([channel.samples for channel in channels])


@dataclass(frozen=True, eq=False)
class Shard:
    recordings: tuple[Recording, ...]

    @cached_property
    def key(self) -> str:
        """Changes with the audio, but not with its labels."""
        return digest(
            [
                (r.condition, r.line, clip.path, clip.channel, clip.start, clip.end, stat.st_size, stat.st_mtime_ns)
                + ((clip.segments,) if clip.segments else ())
                for r in self.recordings
                for clip in r.clips
                for stat in [clip.path.stat()]
            ]
        )

    def samples(self, segmenter: Segmenter) -> Iterator[Floats]:
        """Each recording as its condition makes it."""
        clean = [recording.clean(segmenter) for recording in self.recordings]
        for index, recording in enumerate(self.recordings):
            others = zip(self.recordings, clean, strict=True)
            babble = [samples for other, samples in others if other.clip.speaker != recording.clip.speaker]
            yield recording.degrade(clean[index], babble)

    def windows(self, segmenter: Segmenter) -> Iterator[tuple[int, Window]]:
        """Each window, with the index of its recording. A recording with too little speech has none."""
        for index, samples in enumerate(self.samples(segmenter)):
            [party] = segmenter(Audio(samples[None]))
            if speech_seconds(party.spans) >= MIN_SPEECH_SECONDS:
                yield from ((index, span.cut()) for span in party.spans)


def _on_lines(recordings: Iterable[Recording], condition: Condition) -> Iterator[Recording]:
    """Put a few speakers of one gender on each line, with one recording from each of their sessions.

    A line then holds both kinds of trial, and sharing it says nothing about who speaks.
    """
    speakers: dict[tuple[str, str], dict[str, list[Recording]]] = defaultdict(lambda: defaultdict(list))
    for recording in recordings:
        clip = recording.clip
        speakers[clip.gender, clip.speaker or str(clip.path)][clip.session].append(recording)
    if not speakers:
        return
    rng = condition.generator(clip.split, clip.corpus)
    order = sorted(speakers, key=lambda speaker: (speaker[0], rng.random()))
    for first in range(0, len(order), _SPEAKERS_A_LINE):
        sessions = [held for speaker in order[first:][:_SPEAKERS_A_LINE] for held in speakers[speaker].values()]
        turns = zip_longest(*([held[index] for index in rng.permutation(len(held))] for held in sessions))
        for members in islice(turns, condition.most):
            line = int(rng.integers(1, 1 << 62))
            yield from (replace(recording, line=line) for recording in members if recording)


def make_recordings(clips: Sequence[Clip], condition: Condition) -> Iterator[Recording]:
    recordings = _joined(clips, condition)
    return _on_lines(recordings, condition) if condition.chained else recordings


def _joined(clips: Sequence[Clip], condition: Condition) -> Iterator[Recording]:
    if not condition.join:
        yield from (Recording((clip,), condition) for clip in clips)
        return
    sessions = defaultdict(list)
    for clip in clips:
        sessions[clip.speaker, clip.session].append(clip)
    for (_, session), members in sessions.items():
        if session and len(members) > 1:
            yield Recording(tuple(members[:_MOST_JOINED]), condition)


def make_shards(clips: Sequence[Clip], condition: Condition) -> list[Shard]:
    """A shard holds one corpus and split, so data sets that select on those share their cached values."""
    groups = defaultdict(list)
    for clip in clips:
        groups[clip.split, clip.corpus].append(clip)
    shards = []
    for _, members in sorted(groups.items()):
        held: list[Recording] = []
        size = 0.0
        for recording in make_recordings(members, condition):
            held.append(recording)
            for clip in recording.clips:
                size += 32_000 * (clip.end - (clip.start or 0)) if clip.end else clip.path.stat().st_size
            if len(held) == _MOST_RECORDINGS or size > _MOST_BYTES:
                shards.append(Shard(tuple(held)))
                held, size = [], 0
        shards += [Shard(tuple(held))] if held else []
    return shards
