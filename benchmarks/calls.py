"""Simulated conversations between LibriSpeech speakers of one gender, as one channel of 8 kHz mu-law."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from benchmarks.common import SPLIT, clips, samples
from voxllr.arrays import Floats, Ints
from voxllr.audio import SAMPLE_RATE, Audio
from voxllr.maths.hmm import runs
from voxllr.maths.spectral import HOP, hops
from voxllr_training.augmentation.codecs import telephone
from voxllr_training.augmentation.signals import level
from voxllr_training.corpora.rttm import Turn


@dataclass(frozen=True, eq=False)
class Session:
    speaker: str
    gender: str
    samples: Floats


@dataclass(frozen=True, eq=False)
class Call:
    sessions: Sequence[Session]
    audio: Audio
    talker: Ints  # for each 10 ms, an index of the sessions, or -1 between turns


@cache
def sessions() -> list[Session]:
    """Each chapter's clips joined, if that gives 20 s, at one level."""
    found = defaultdict(list)
    for clip in clips("librispeech", SPLIT):
        found[clip.speaker, clip.gender, clip.session].append(samples(clip))
    joined = {key: np.concatenate(parts) for key, parts in found.items()}
    return [Session(*key[:2], 0.05 * x / level(x)) for key, x in joined.items() if len(x) > 20 * SAMPLE_RATE]


def on_a_line(signal: Floats) -> Audio:
    return Audio(np.resize(telephone(signal), len(signal))[None].astype(np.float32))


def converse(people: Sequence[Session], rng: np.random.Generator, seconds: float = 60) -> Call:
    """Turns of 1 to 6 s. Half of them follow at once, and the rest after up to 0.5 s."""
    used, parts, talker, who = [0] * len(people), list[Floats](), list[int](), 0
    while len(talker) < 100 * seconds and used[who] + 600 * HOP < len(people[who].samples):
        frames, gap = int(rng.integers(100, 600)), max(0, int(rng.integers(-50, 50)))
        parts += [people[who].samples[used[who] :][: frames * HOP], np.zeros(gap * HOP, np.float32)]
        talker += [who] * frames + [-1] * gap
        used[who] += frames * HOP
        who = (
            who + 1
            if who + 1 < len(people) and not used[who + 1]
            else (who + int(rng.integers(1, len(people)))) % len(people)
        )
    return Call(people, on_a_line(np.concatenate(parts)), np.array(talker))


def strangers(first: Session, count: int, rng: np.random.Generator) -> list[Session]:
    """A session each of other speakers of the same gender."""
    shuffled = (sessions()[index] for index in rng.permutation(len(sessions())))
    others = {s.speaker: s for s in shuffled if s.gender == first.gender and s.speaker != first.speaker}
    return list(others.values())[:count]


def calls(count: int, parties: int = 2, seconds: float = 60) -> Iterator[Call]:
    rng = np.random.default_rng(parties)
    for index in np.resize(rng.permutation(len(sessions())), count):
        first = sessions()[index]
        yield converse([first, *strangers(first, parties - 1, rng)], rng, seconds)


def turns(call: Call) -> list[Turn]:
    return [
        Turn(start / 100, end / 100, str(call.talker[start]))
        for start, end in runs(call.talker)
        if call.talker[start] >= 0
    ]


def other_session(session: Session) -> Session | None:
    return next((other for other in sessions() if other.speaker == session.speaker and other is not session), None)


def said_by(call: Call, person: int) -> Audio:
    """The call with everything but one person's true turns cut out."""
    return Audio(hops(call.audio.samples[0])[call.talker == person].reshape(1, -1))
