"""Shared passages, and strangers in an enrolment: `python -m benchmarks.passages [PART...]`.

Settings are chosen with VOXLLR_BENCH_SPLIT=dev, and reported on `test`, the default. Times are CPU times.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from itertools import combinations, cycle
from typing import Any

import numpy as np
from numpy.random import Generator

import voxllr
from benchmarks.common import MANIFEST, SPLIT, clips, main, row, samples
from voxllr.arrays import Floats, Ints
from voxllr.audio import SAMPLE_RATE, Audio
from voxllr.recognizer import Recognizer
from voxllr.tasks.speaker.comparison import compare
from voxllr.tasks.speaker.decisions import bayes_threshold
from voxllr.tasks.speaker.passages.cuts import plan_cuts
from voxllr.tasks.speaker.passages.fingerprint import STEP_RATE, Fingerprint
from voxllr.tasks.speaker.strangers import STRANGER_LLR, mutual_llrs
from voxllr.tasks.speaker.takes import Take, merged
from voxllr_training.augmentation.codecs import telephone, transcode
from voxllr_training.augmentation.signals import add_noise, excerpt, level, mix, reverberate
from voxllr_training.augmentation.sounds import read_sounds
from voxllr_training.corpora.clips import Clip

SECONDS = 7

Line = Callable[[Floats, Generator], Floats]
LINES: dict[str, Line] = {
    "clean": lambda signal, _: signal,
    "telephone": telephone,
    "MP3, 16 kbit/s": lambda signal, _: transcode(signal, "libmp3lame", 8000, 16_000),
    "Opus, 8 kbit/s": lambda signal, _: transcode(signal, "libopus", 16_000, 8000, {"compression_level": "3"}),
    "G.723.1": lambda signal, _: transcode(signal, "g723_1", 8000, 6300),
    "noise at 15 dB": lambda signal, rng: add_noise(signal, rng, 15),
    "noise at 5 dB": lambda signal, rng: add_noise(signal, rng, 5),
    "a room": reverberate,
}


@cache
def _recognizer() -> Recognizer:
    return voxllr.load(threads=1)


@cache
def _signal(clip: Clip) -> Floats:
    return samples(clip)


def _audio(signal: Floats) -> Audio:
    return Audio(signal[None].astype(np.float32))


def _take(signal: Floats) -> Take:
    return _recognizer().selector().takes(_audio(signal))[0]


def _fingerprint(signal: Floats) -> Fingerprint | None:
    party = _recognizer().pipeline.parties(_audio(signal))[0]
    return Fingerprint.of(party) if party.spans else None


def _by_speaker(chosen: Iterable[Clip]) -> list[list[Clip]]:
    speakers = defaultdict(list)
    for clip in chosen:
        speakers[clip.speaker].append(clip)
    return list(speakers.values())


@cache
def _readers() -> list[list[Clip]]:
    """For each LibriSpeech speaker, a long enough clip of each of up to three sessions. Women come first."""
    readers = []
    for own in _by_speaker(clips("librispeech", SPLIT)):
        sessions: dict[str, Clip] = {}
        for clip in own:
            if clip.session not in sessions and len(_signal(clip)) >= SECONDS * SAMPLE_RATE:
                sessions[clip.session] = clip
        readers.append(list(sessions.values())[:3])
    return sorted(filter(None, readers), key=lambda own: own[0].gender)


def _speech(clip: Clip, seconds: float = SECONDS) -> Floats:
    return _signal(clip)[: round(seconds * SAMPLE_RATE)]


def _passage(clip: Clip, seconds: float) -> Floats:
    """From where the speech begins."""
    start = round(_recognizer().pipeline.parties(_audio(_speech(clip)))[0].spans[0].start * SAMPLE_RATE)
    return _signal(clip)[start:][: round(seconds * SAMPLE_RATE)]


def _insert(passage: Floats, signal: Floats, at: int, rng: Generator) -> Floats:
    gain = level(signal) / level(passage) * 10 ** rng.uniform(-0.3, 0.3)
    return np.concatenate([signal[:at], gain * passage, signal[at:]])


def _cpu(work: Callable[[], Any], repeats: int = 1) -> float:
    times = []
    for _ in range(repeats):
        started = time.process_time()
        work()
        times.append(time.process_time() - started)
    return float(np.median(times))


def _all_pairs(count: int) -> Ints:
    return np.array(np.triu_indices(count, 1), np.int32)


def _share(flags: Any) -> str:
    return f"{np.count_nonzero(flags)} of {len(flags)}"


def found() -> None:
    """Pairs in which a passage is found, each copy at its own place and gain, and each through the line."""
    readers, lengths = _readers(), (1, 2, 4)
    row("line", *(f"{seconds} s" for seconds in lengths), "of a found passage, left", "other speech lost, s")
    for name, line in LINES.items():
        rng, cells, left, lost = np.random.default_rng(0), [], [], []
        for seconds in lengths:
            hits = []
            for place in range(0, len(readers), 2):
                passage, starts = _passage(readers[place][0], seconds), rng.integers(3 * SAMPLE_RATE, size=2)
                first, second = (
                    _fingerprint(line(_insert(passage, _speech(readers[place - side][0], 4), int(at), rng), rng))
                    for side, at in enumerate(starts, 1)
                )
                cuts = plan_cuts([[first]], [[second]], np.zeros((2, 1), np.int32))[0]
                hits.append(bool(cuts))
                if first and cuts and (steps := cuts[0].steps[0]) is not None:
                    since = np.arange(len(first)) / STEP_RATE - starts[0] / SAMPLE_RATE
                    inside = (since >= 0) & (since < seconds)
                    left.append((~steps)[inside & first.voiced].mean())
                    lost.append(np.count_nonzero(steps & ~inside & first.voiced) / STEP_RATE)
            cells.append(_share(hits))
        row(name, *cells, f"{np.mean(left):.0%}", float(np.mean(lost)))


def _wrongly_cut(groups: Iterable[Iterable[Floats]]) -> str:
    """Each pair is searched alone, as `verify` does."""
    pair = np.zeros((2, 1), np.int32)
    return _share(
        [
            any(plan_cuts([[first]], [[second]], pair))
            for group in groups
            for first, second in combinations(map(_fingerprint, group), 2)
        ]
    )


def spared() -> None:
    """Pairs of different recordings of one speaker that lose any speech. Only `train` has repeated words."""
    rng = np.random.default_rng(0)
    row("recordings", "pairs that lose speech")
    for name, chosen in (
        ("LibriSpeech", clips("librispeech", SPLIT)),
        ("CREMA-D: twelve sentences, acted", clips("crema-d", "train")),
        ("AN4: letters and digits", clips("cmu-an4", "train")),
    ):
        row(name, _wrongly_cut(map(samples, own[:8]) for own in _by_speaker(chosen)))
    sounds = read_sounds(MANIFEST.parents[1] / "sounds")  # its `test` rows hold no music
    for kind in ("music", "ambience"):
        behind = (excerpt(sound, SECONDS * SAMPLE_RATE, rng) for sound in cycle(sounds.of(kind)))
        groups = (
            [mix(_speech(clip), sound, 10) for clip in own] for own, sound in zip(_readers(), behind, strict=False)
        )
        row(f"LibriSpeech over the very same {kind}, 10 dB down", _wrongly_cut(groups))


def replayed() -> None:
    """Trials of a recording against its own copy, shifted and through the line, whose status is `shared_audio`."""
    speakers, lengths = _by_speaker(clips("librispeech", SPLIT))[::2], (3, 10, 30)
    row("line", *(f"{seconds} s" for seconds in lengths))
    whole = [np.concatenate([_signal(clip) for clip in own if clip.session == own[0].session]) for own in speakers]
    known = [[(part := signal[: seconds * SAMPLE_RATE], _take(part)) for signal in whole] for seconds in lengths]
    for name, line in LINES.items():
        rng = np.random.default_rng(0)
        statuses = (
            [_recognizer().verify(take, _audio(line(signal[rng.integers(999) :], rng))).status for signal, take in own]
            for own in known
        )
        row(name, *(_share(np.array(found) == "shared_audio") for found in statuses))


def announcement() -> None:
    """Accepted at the default threshold, in one trial list whose recordings all begin with one announcement."""
    recognizer, rng = _recognizer(), np.random.default_rng(0)
    (announcer, *_), *readers = _readers()
    chosen = [clip for own in readers for clip in own[:2]]
    pairs = np.array([(i, j) for i, j in _all_pairs(len(chosen)).T if chosen[i].gender == chosen[j].gender]).T
    targets = np.array([chosen[i].speaker == chosen[j].speaker for i, j in pairs.T])
    columns = "strangers, passage kept", "strangers, set aside", "true pairs, set aside"
    row("announcement", "line", *columns, "LLR in the list against `verify`: median and greatest gap")
    for seconds, name in ((0, "clean"), (2, "clean"), (4, "clean"), (0, "telephone"), (2, "telephone")):
        signals = (
            _insert(_passage(announcer, seconds), _speech(clip), int(rng.integers(320)), rng)
            if seconds
            else _speech(clip)
            for clip in chosen
        )
        sides = [[_take(LINES[name](signal, rng))] for signal in signals]
        whole = list(map(merged, sides))
        before = recognizer.speakers.score_pairs(whole, whole, pairs) >= bayes_threshold()
        llrs = compare(recognizer.speakers, sides, sides, pairs).llrs
        alone = [recognizer.verify(sides[i], sides[j][0]).llr for i, j in pairs.T[::20]]
        after, gaps = llrs >= bayes_threshold(), np.abs(llrs[::20] - alone)
        shares = map(_share, (before[~targets], after[~targets], after[targets]))
        row(f"{seconds} s", name, *shares, f"{np.median(gaps):.2f}, {gaps.max():.2f}")


def enrolments() -> None:
    """Pairs of recordings that are refused as one enrolment, by the LLR that is asked for."""
    readers, rng = _readers(), np.random.default_rng(0)
    chosen = [clip for own in readers for clip in own]
    speakers, genders = (np.array([getattr(clip, name) for clip in chosen]) for name in ("speaker", "gender"))
    first, second = _all_pairs(len(chosen))
    own, alike = speakers[first] == speakers[second], genders[first] == genders[second]
    known = [[_take(_speech(clip))] for clip in chosen]
    limits = STRANGER_LLR + np.array([-1, -0.5, 0, 0.5])
    row("second recording", "whose", *limits.tolist())
    for name, seconds in (("clean", SECONDS), ("clean", 2), ("telephone", SECONDS), ("noise at 15 dB", SECONDS)):
        added = [[_take(LINES[name](_speech(clip, seconds), rng))] for clip in chosen]
        given = [[known[i], added[j]] for i, j in zip(first[alike], second[alike], strict=True)]
        llrs = np.array([matrix[0, 1] for matrix in mutual_llrs(_recognizer().speakers, given)])
        for whose, among in (("own, another session", own[alike]), ("a stranger's, one gender", ~own[alike])):
            row(f"{name}, {seconds} s", whose, *(_share(llrs[among] < least) for least in limits))


def _search(arrays: Sequence[Floats], pairs: Ints) -> None:
    sides = [[Fingerprint.from_array(array)] for array in arrays]
    plan_cuts(sides, sides, pairs)


def speed() -> None:
    """What the search costs."""
    recognizer, rng = _recognizer(), np.random.default_rng(0)
    row("audio, s", "fingerprint, ms a second", "search of one pair, ms", "verify, ms")
    for seconds in (3, 10, 30):
        pair = [
            _audio(np.resize(np.concatenate([_signal(clip) for clip in own]), seconds * SAMPLE_RATE))
            for own in _by_speaker(clips("librispeech", SPLIT))[:2]
        ]
        parties = [recognizer.pipeline.parties(audio)[0] for audio in pair]
        first, second = (Fingerprint.of(found).to_array() for found in parties)
        row(
            seconds,
            1000 * _cpu(partial(Fingerprint.of, parties[0]), 31) / seconds,
            1000 * _cpu(partial(_search, [first, second], _all_pairs(2)), 31),
            1000 * _cpu(partial(recognizer.verify, *pair), 5),
        )
    signals = [_speech(clip) for clip in clips("librispeech", SPLIT)[:400]]
    passage = _passage(clips("librispeech", "train")[0], 2)
    row("list", "files", "trials", "search, s")
    for name, files in (
        ("nothing shared", signals),
        ("one announcement in all", [_insert(passage, signal, int(rng.integers(320)), rng) for signal in signals]),
    ):
        arrays = [item.to_array() for item in map(_fingerprint, files) if item]
        pairs = _all_pairs(len(arrays))
        row(name, len(arrays), pairs.shape[1], _cpu(partial(_search, arrays, pairs)))


if __name__ == "__main__":
    main({part.__name__: part for part in (found, spared, replayed, announcement, enrolments, speed)}, __doc__)
