"""Recordings of several languages and long recordings, made by joining FLEURS and Common Voice clips."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from benchmarks.common import SPLIT, clips, cpu_seconds, main, recognizer, row, samples
from voxllr.arrays import Floats
from voxllr.audio import SAMPLE_RATE, Audio
from voxllr.maths.metrics import cavg
from voxllr.maths.spectral import HOP
from voxllr_training.augmentation.signals import level

_CLOSE = 1.5  # seconds by which a switch may be off


@cache
def _speech() -> dict[str, list[Floats]]:
    """The clips of each language that the bundle names, at one level and without their leading and trailing silence."""
    found, detector = defaultdict(list), recognizer().bundle.segmenter.detector
    for clip in clips("fleurs,commonvoice", SPLIT):
        if clip.language in recognizer().language_backend.languages and (voiced := detector(x := samples(clip))).any():
            first, last = np.flatnonzero(voiced)[[0, -1]] * HOP
            found[clip.language].append(0.05 * x[max(0, first - 10 * HOP) : last + 10 * HOP] / level(x))
    return dict(found)


def _having(seconds: float) -> list[str]:
    return [name for name, parts in _speech().items() if sum(map(len, parts)) >= seconds * SAMPLE_RATE]


def _stretch(language: str, seconds: float, rng: np.random.Generator) -> Floats:
    parts = _speech()[language]
    return np.concatenate([parts[index] for index in rng.permutation(len(parts)).tolist()])[
        : round(seconds * SAMPLE_RATE)
    ]


def _joined(languages: Sequence[str], seconds: float, rng: np.random.Generator) -> Audio:
    return Audio(np.concatenate([_stretch(name, seconds, rng) for name in languages])[None].astype(np.float32))


def turn_cases(count: int, languages: int) -> Iterator[tuple[list[str], Audio]]:
    """14 s of one language, or 7 s each of two."""
    rng = np.random.default_rng(languages)
    for _ in range(count):
        names = rng.choice(_having(14), languages, replace=False).tolist()
        yield names, _joined(names, 14 / languages, rng)


def turns() -> None:
    """7 s each of two languages, and 14 s of one"""
    for listed in (False, True):
        both = timely = false = 0
        for names, audio in turn_cases(50, 2):
            timeline = recognizer().language(audio, timeline=True, languages=names if listed else None).timeline or ()
            right = [entry.language for entry in timeline] == names
            both, timely = (
                both + right,
                timely + (right and abs((timeline[0].end + timeline[1].start) / 2 - 7) < _CLOSE),
            )
        row("the two given as candidates" if listed else "no list", f"both found {both} of 50", f"and on time {timely}")
    for _, audio in turn_cases(70, 1):
        false += len(recognizer().language(audio, timeline=True).timeline or ()) > 1
    row("one language", f"a false switch in {false} of 70")
    minutes = [_joined([name], 60, np.random.default_rng(0)) for name in _having(60)[::3]]
    switches = [len(recognizer().language(audio, timeline=True).timeline or ()) > 1 for audio in minutes]
    row("a minute of one language, by several speakers", f"a false switch in {sum(switches)} of {len(switches)}")


def headlines() -> None:
    """a minute each of two or three languages: how often the headline is one of them"""
    rng = np.random.default_rng(0)
    for count in (2, 3):
        drawn = [rng.choice(_having(60), count, replace=False).tolist() for _ in range(12)]
        row(
            f"{count} languages",
            f"{sum(recognizer().language(_joined(names, 60, rng)).language in names for names in drawn)} of 12",
        )


def early_stop() -> None:
    """one language: right, mean posterior of the answer, Cavg, speech scored; stopping early, and scoring everything"""
    for seconds, least in ((30, 30), (300, 75)):
        names = _having(least)[: 40 if seconds == 30 else 20]
        recordings = [_joined([name], seconds, np.random.default_rng(0)) for name in names]
        for exhaustive in (False, True):
            found = [recognizer().language(audio, exhaustive=exhaustive) for audio in recordings]
            scores = [{score.language: score.log_likelihood for score in result.scores} for result in found]
            row(
                f"{np.mean([audio.seconds for audio in recordings]):.0f} s" + ", everything" * exhaustive,
                f"{sum(result.language == name for result, name in zip(found, names, strict=True))} of {len(names)}",
                f"{np.mean([result.scores[0].posterior for result in found]):.2f}",
                f"{cavg(np.array([[each[name] for name in names] for each in scores]), np.arange(len(names))):.2%}",
                f"{sum(item.scored_seconds for item in found) / sum(item.speech_seconds for item in found):.0%}",
            )


def hour() -> None:
    """CPU time for the language of an hour, decoded already, and the seconds of speech that were scored"""
    speech = np.concatenate([samples(clip) for clip in clips("librispeech", "test")])
    result, seconds = cpu_seconds(recognizer().language, Audio(np.resize(speech, 3600 * SAMPLE_RATE)[None]))
    everything, minute = cpu_seconds(recognizer().language, Audio(speech[None, : 120 * SAMPLE_RATE]), exhaustive=True)
    row(
        result.language,
        f"{seconds:.1f} s",
        result.scored_seconds,
        f"all of two minutes: {minute:.1f} s",
        everything.language,
    )


def cantonese() -> None:
    """with languages=yue,zh: how many of each are right"""
    for name in ("yue", "zh"):
        chosen = [clip for clip in clips(None, SPLIT) if clip.language == name]
        answers = [recognizer().language(clip.read(), languages="yue,zh", open_set=False).language for clip in chosen]
        row(name, f"{answers.count(name)} of {len(answers)}")


if __name__ == "__main__":
    main({part.__name__: part for part in (turns, headlines, early_stop, hour, cantonese)}, __doc__)
