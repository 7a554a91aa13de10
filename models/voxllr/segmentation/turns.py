"""Parties and their turns, as replies give them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field
from scipy.ndimage import uniform_filter1d

from voxllr.arrays import Floats, Ints
from voxllr.maths.spectral import FRAME_RATE, hop_power
from voxllr.segmentation.segmenter import Party
from voxllr.segmentation.windows import speech_seconds
from voxllr.warning_fields import WarningCodes, WarningFields, WarningParameters

_BRIDGED = 30  # frames between the margins of two stretches of speech that are still one turn

Channel = Annotated[int | None, Field(description="Set for a call with a party on each channel.")]
Warnings = Annotated[tuple[str, ...], Field(description="What was sent but not scored, and what to do about it.")]


@dataclass(frozen=True)
class PartySummary:
    party: Annotated[int, Field(description="From 1, in order of first speech.")]
    channel: Channel
    speech_seconds: float


@dataclass(frozen=True)
class Turn:
    """Times are seconds from the start of the file."""

    start: float
    end: float
    party: int


@dataclass(frozen=True)
class Diarization(WarningFields):
    parties: tuple[PartySummary, ...]
    turns: tuple[Turn, ...]
    warnings: Warnings = ()
    warning_codes: WarningCodes = ()
    warning_parameters: WarningParameters = ()

    @classmethod
    def of(cls, parties: Sequence[Party], offset: float, warnings: tuple[str, ...]) -> Diarization:
        turns = [
            Turn(round(offset + start, 2), round(offset + end, 2), number)
            for number, party in enumerate(parties, 1)
            for start, end in _stretches(party.frames)
        ]
        return cls(summaries(parties), tuple(sorted(turns, key=lambda turn: turn.start)), warnings)


def summaries(parties: Sequence[Party]) -> tuple[PartySummary, ...]:
    return tuple(PartySummary(at, party.channel, speech_seconds(party.spans)) for at, party in enumerate(parties, 1))


def _stretches(frames: Ints) -> Iterator[tuple[float, float]]:
    for stretch in np.split(frames, np.flatnonzero(np.diff(frames) > _BRIDGED) + 1):
        yield float(stretch[0]) / FRAME_RATE, float(stretch[-1] + 1) / FRAME_RATE


def loudness(party: Party) -> Floats:
    """Of each of a party's frames, over 0.1 s; 0 where a pause was cut out. People take turns where it is low."""
    power = uniform_filter1d(hop_power(party.samples)[party.frames].astype(np.float64), 10).clip(0)
    return np.where(np.diff(party.frames, prepend=party.frames[0] - 1) > 1, 0, power)
