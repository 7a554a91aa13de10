"""Strangers who share a channel. VOXLLR_BUNDLE chooses the bundle in place of the embedded one.

LibriSpeech test speakers give 7 s clips, and the same effect is put on both sides of every trial. A row holds the
shares of same-gender strangers and of true pairs that the default threshold accepts, Cllr, EER, the highest LLR of
strangers, and the share of clips that replies call familiar.
"""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import zip_longest

import numpy as np

import voxllr
from benchmarks import effects
from benchmarks.common import ALL_CORES, SPLIT, clips, main, row, samples
from benchmarks.speed import adapted_bundle
from voxllr.arrays import Floats, Ints
from voxllr.audio import SAMPLE_RATE, Audio
from voxllr.maths.metrics import Detection
from voxllr.recognizer import Recognizer
from voxllr.tasks.speaker.comparison import compare
from voxllr.tasks.speaker.decisions import bayes_threshold
from voxllr.tasks.speaker.takes import Take
from voxllr.tasks.speaker.voiceprint import Voiceprint
from voxllr_training.augmentation.codecs import telephone
from voxllr_training.corpora.clips import Clip
from voxllr_training.tasks.speaker.trials import Trials

_SIZE = 7 * SAMPLE_RATE
_CLIPS_A_SPEAKER = 6


@cache
def _chosen() -> tuple[list[Clip], list[Floats]]:
    """A few clips of each speaker, from each session in turn."""
    found: dict[str, dict[str, list[tuple[Clip, Floats]]]] = defaultdict(lambda: defaultdict(list))
    for clip in clips("librispeech", SPLIT):
        if len(signal := samples(clip)) >= _SIZE:
            found[clip.speaker][clip.session].append((clip, signal[:_SIZE]))
    in_turn = ([item for turn in zip_longest(*held.values()) for item in turn if item] for held in found.values())
    kept = [item for items in in_turn for item in items[:_CLIPS_A_SPEAKER]]
    return [clip for clip, _ in kept], [signal for _, signal in kept]


def _score(
    recognizer: Recognizer, effect: effects.Effect, signals: Sequence[Floats], pairs: Ints
) -> tuple[Floats, str]:
    def take(_: None, index: int) -> list[Take]:
        heard = effect(signals[index], np.random.default_rng(index))
        return recognizer.selector().takes(Audio((0.5 * heard / np.abs(heard).max()).astype(np.float32)[None]))

    sides = list(ALL_CORES.map(take, None, range(len(signals))))
    qualities = [recognizer.quality(side[0].voiceprint) for side in sides]
    familiar = np.mean([bool(quality and quality.familiar) for quality in qualities])
    return compare(recognizer.speakers, sides, sides, pairs, ALL_CORES).llrs, f"{familiar:.0%}"


def _rows(recognizer: Recognizer, named: Mapping[str, effects.Effect]) -> None:
    chosen, signals = _chosen()
    trials = Trials.among(chosen)
    for name, effect in named.items():
        llrs, familiar = _score(recognizer, effect, signals, trials.pairs)
        found, accepted = Detection(llrs, trials.targets).summary(), llrs >= bayes_threshold()
        shares = (f"{accepted[kind].mean():.1%}" for kind in (~trials.targets, trials.targets))
        row(
            name, *shares, f"{found['cllr']:.2f}", f"{found['eer']:.1%}", f"{llrs[~trials.targets].max():.1f}", familiar
        )


def _real_calls(recognizer: Recognizer) -> None:
    """Each side of a call, in 15 s parts that hold about as much speech as a clip. Nobody is in two calls."""
    parts = [(clip, part) for clip in clips("harper-valley", "test") for part in np.array_split(samples(clip), 3)]
    speakers = np.array([clip.speaker for clip, _ in parts])
    pairs = np.array(np.nonzero(np.triu(speakers[:, None] != speakers)))
    llrs, familiar = _score(recognizer, effects.FITTED["none"], [part for _, part in parts], pairs)
    row(
        "real calls, any gender", f"{(llrs >= bayes_threshold()).mean():.1%}", "", "", "", f"{llrs.max():.1f}", familiar
    )


def _table(recognizer: Recognizer) -> None:
    chosen, _ = _chosen()
    trials = Trials.among(chosen)
    print(f"{len(chosen)} clips, {trials.targets.sum()} true pairs, {(~trials.targets).sum()} pairs of strangers")
    announcement = next(x for clip in clips("commonvoice", "test") if 4 < len(x := samples(clip)) / SAMPLE_RATE < 5)
    _rows(recognizer, effects.FITTED)
    _rows(recognizer, {"the same announcement first": lambda signal, _: np.append(announcement, signal)})
    _real_calls(recognizer)
    print("Never fitted on:")
    _rows(recognizer, effects.UNSEEN)


def embedded() -> None:
    """the embedded bundle"""
    _table(voxllr.load(os.environ.get("VOXLLR_BUNDLE"), threads=1))


def several() -> None:
    """the embedded bundle: one, or three, clean recordings known, against a telephone test from another session"""
    recognizer, (chosen, signals) = voxllr.load(os.environ.get("VOXLLR_BUNDLE"), threads=1), _chosen()
    known = [recognizer.voiceprint(Audio(signal[None])) for signal in signals]
    tests = [recognizer.voiceprint(Audio(telephone(signal)[None])) for signal in signals]
    sessions = defaultdict(list)
    for index, clip in enumerate(chosen):
        sessions[clip.speaker, clip.session].append(index)
    groups = np.array([members[:3] for members in sessions.values() if len(members) >= 3])
    speaker, session, gender = (
        (labels := np.array([getattr(clip, key) for clip in chosen]))[groups[:, :1]] == labels
        for key in ("speaker", "session", "gender")
    )
    trials = gender & ~(speaker & session)
    singles, targets = recognizer.score_matrix(known, tests)[groups], speaker[trials]
    pooled = recognizer.score_matrix([Voiceprint.merge(known[at] for at in members) for members in groups], tests)
    for name, llrs in (("one", singles[:, 0][trials]), ("three", pooled[trials])):
        found = Detection(llrs, targets).summary()
        row(name, "EER, Cllr, minCllr", f"{found['eer']:.1%}", found["cllr"], found["min_cllr"])
    lower = (pooled < singles.min(axis=1))[trials][targets]
    row("true trials where three give less than each alone", f"{lower.sum()} of {len(lower)}")


def campplus() -> None:
    """the embedded bundle with CAM++, adapted on LibriSpeech dev"""
    _table(voxllr.load(adapted_bundle(), threads=1))


if __name__ == "__main__":
    main({part.__name__: part for part in (embedded, several, campplus)}, __doc__)
