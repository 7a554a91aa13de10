"""Members and non-members that `ignore=group:NAME` removes from two-party calls, by the size of the group.

The parties are scored from their own clips, so diarization errors are not included. A group is filled with other
speakers of the parties' corpus, and then with LibriSpeech speakers, those of `train` last.
VOXLLR_BENCH_CORPUS must name a manifest that has both corpora in three splits, and over 2,000 LibriSpeech speakers.
"""

import argparse
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice

import numpy as np

from benchmarks.common import MANIFEST, SPLIT, recognizer, row, samples
from voxllr.arrays import Floats
from voxllr.audio import SAMPLE_RATE, Audio
from voxllr.runtime.parallel import one_blas_thread
from voxllr.tasks.speaker.ignoring import REMOVAL_COST, compute_ignore_posteriors, compute_log_priors
from voxllr.tasks.speaker.voiceprint import Voiceprint
from voxllr_training.corpora.clips import Clip, select
from voxllr_training.corpora.datasets import read_dataset

_GROUP_SIZES = 1, 40, 200, 2000
_COSTS = 3.0, REMOVAL_COST, 20.0
_MAX_SECONDS = {"librispeech": 10, "harper-valley": 30}  # of audio for one voiceprint; a side of a call is half silence
_FILLER_SECONDS = 3
_MEMBER_PARTY_COUNT = 80  # clips of each corpus, from other sessions than the enrollments
_CALL_COUNT = 2000

type Sessions = list[list[Clip]]


@dataclass(frozen=True, eq=False)
class _Voice:
    speaker: str
    voiceprint: Voiceprint


@cache
def _read_clips() -> list[Clip]:
    return read_dataset(MANIFEST)


def _group_sessions(corpus: str, splits: Iterable[str]) -> dict[str, Sessions]:
    """Return each speaker's sessions, in the order of `splits`."""
    grouped: dict[str, dict[str, list[Clip]]] = defaultdict(lambda: defaultdict(list))
    for split in splits:
        for clip in select(_read_clips(), corpus=corpus, split=split):
            grouped[clip.speaker][clip.session].append(clip)
    return {speaker: list(sessions.values()) for speaker, sessions in grouped.items()}


def _iter_voices(sessions: Iterable[Sequence[Clip]], max_seconds: int) -> Iterator[_Voice]:
    """Yield a voiceprint of the first `max_seconds` of each session that has enough speech."""
    engine = recognizer().speakers
    for session in sessions:
        signal = np.zeros(0, np.float32)
        for clip in session:
            if len(signal) < max_seconds * SAMPLE_RATE:
                signal = np.concatenate([signal, samples(clip)])
        [speech] = engine.pipeline.parties(Audio(signal[None, : max_seconds * SAMPLE_RATE]))
        if (voiceprint := engine.voiceprint_of(speech, check_voices=False)).status == "ok":
            yield _Voice(session[0].speaker, voiceprint)


def _score_voices(members: Sequence[_Voice], parties: Sequence[_Voice]) -> Floats:
    """Return (members, parties) LLRs."""
    shape = len(members), len(parties)
    enrollments, tests = ([voice.voiceprint for voice in voices] for voices in (members, parties))
    return recognizer().speakers.score_pairs(enrollments, tests, np.indices(shape).reshape(2, -1)).reshape(shape)


def _measure_corpus(
    corpus: str, enrolled: Sequence[_Voice], later: Sequence[_Voice], fillers: Sequence[_Voice], sizes: Sequence[int]
) -> None:
    """Print a row for each size. `later` holds clips of other sessions of speakers who are `enrolled`."""
    enrolled_speakers = {voice.speaker for voice in enrolled}
    later = [voice for voice in later if voice.speaker in enrolled_speakers]
    members = [*enrolled, *(voice for voice in fillers if voice.speaker not in enrolled_speakers)]
    tested_speakers = _group_sessions(corpus, [SPLIT]).keys()
    parties = [*later, *(voice for voice in enrolled if voice.speaker in tested_speakers)]
    llrs = _score_voices(members, parties)
    member_indices = {voice.speaker: index for index, voice in enumerate(members)}
    owners = np.array([member_indices[voice.speaker] for voice in parties])  # each party's index in `members`
    rng = np.random.default_rng(0)
    for size in sizes:
        if len(members) < size + 2:
            raise SystemExit(f"a group of {size} needs {size + 2} speakers, but the manifest has {len(members)}")
        log_priors = compute_log_priors(["group"] * size)
        with_member = np.empty((_CALL_COUNT, 2))
        without_member = np.empty((_CALL_COUNT, 2))
        for call_index in range(_CALL_COUNT):
            first = rng.integers(len(later))
            second, third = rng.choice(np.flatnonzero(owners != owners[first]), 2)
            fourth = rng.choice(np.flatnonzero(owners != owners[third]))
            order = np.concatenate([rng.permutation(len(enrolled)), np.arange(len(enrolled), len(members))])
            group = np.append(owners[first], order[~np.isin(order, owners[[first, second]])][: size - 1])
            with_member[call_index] = compute_ignore_posteriors(llrs[np.ix_(group, [first, second])], log_priors)
            group = order[~np.isin(order, owners[[third, fourth]])][:size]
            without_member[call_index] = compute_ignore_posteriors(llrs[np.ix_(group, [third, fourth])], log_priors)
        columns = with_member[:, 0], with_member[:, 1], without_member
        for cost in _COSTS:
            row(corpus, size, cost, *(f"{np.mean(column >= cost / (1 + cost)):.1%}" for column in columns))
    print(f"{corpus}: {len(enrolled)} speakers, {len(later)} parties as members, {len(parties)} as non-members")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--max-members", type=int, default=max(_GROUP_SIZES), help="Skip larger groups.")
    sizes = [size for size in _GROUP_SIZES if size <= parser.parse_args().max_members]
    one_blas_thread()
    row("corpus", "members", "cost", "members removed", "non-members beside a member", "non-members, no member")
    other_splits = [split for split in ("dev", "test", "train") if split != SPLIT]
    fillers: list[_Voice] = []
    for corpus, splits in (("librispeech", [SPLIT]), ("harper-valley", [SPLIT, *other_splits])):
        first_sessions = (sessions[0] for sessions in _group_sessions(corpus, splits).values())
        enrolled = list(_iter_voices(first_sessions, _MAX_SECONDS[corpus]))
        tested = _group_sessions(corpus, [SPLIT]).values()
        later_clips = [clip for sessions in tested for session in sessions[1:] for clip in session]
        chosen = np.random.default_rng(0).permutation(len(later_clips))[:_MEMBER_PARTY_COUNT]
        later_sessions = ([later_clips[index]] for index in chosen)
        later = list(_iter_voices(later_sessions, _MAX_SECONDS[corpus]))
        if not fillers:
            filler_sessions = (sessions[0] for sessions in _group_sessions(corpus, other_splits).values())
            filler_count = max(0, max(sizes) + 2 - len(enrolled))  # the two parties may have to be left out
            fillers = [*enrolled, *islice(_iter_voices(filler_sessions, _FILLER_SECONDS), filler_count)]
        _measure_corpus(corpus, enrolled, later, fillers, sizes)
    print(f"{time.process_time():.0f} s of CPU")


if __name__ == "__main__":
    main()
