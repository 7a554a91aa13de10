"""Accuracy and calibration on the corpus's test split. VOXLLR_BUNDLE chooses the bundle."""

import os
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

import voxllr
from benchmarks.common import ALL_CORES, as_wavs, clips, main, row
from benchmarks.peers import ask
from voxllr.audio import Audio
from voxllr.maths.metrics import Detection, cavg
from voxllr.recognizer import Recognizer
from voxllr_training.augmentation.conditions import Condition
from voxllr_training.corpora.clips import Clip
from voxllr_training.data.shards import make_recordings
from voxllr_training.evaluate import evaluate
from voxllr_training.tasks.speaker.trials import Trials

_ASTERISK = Path("/usr/share/asterisk")


@cache
def _recognizer() -> Recognizer:
    return voxllr.load(os.environ.get("VOXLLR_BUNDLE"), threads=1)


def _voiceprints(chosen: list[Clip], condition: Condition) -> tuple[list[Clip], list[Any]]:
    recognizer, recordings = _recognizer(), list(make_recordings(chosen, condition))
    made = ALL_CORES.map(
        lambda _, r: recognizer.voiceprint(Audio(r.degrade(r.clean(recognizer.bundle.segmenter))[None])),
        None,
        recordings,
    )
    return [recording.clip for recording in recordings], list(made)


def speakers() -> None:
    """EER, Cllr, minCllr, actual and minimum SRE 2008 cost, targets. Conditions are made from LibriSpeech test."""
    speaker_rows(clips("librispeech", "test"), {"VoxCeleb dev": clips("voxceleb", "dev")})


def speaker_rows(tests: list[Clip], others: dict[str, list[Clip]]) -> None:
    """A row for each condition that is made from `tests`, and for each of the `others` as it is."""
    wide, narrow = (_voiceprints(tests, condition) for condition in (Condition(), Condition("mulaw")))
    short, long = (
        _voiceprints(tests, condition) for condition in (Condition(seconds=2), Condition(seconds=30, join=True))
    )
    cases = {
        "wideband": (wide, wide),
        "8 kHz mu-law": (narrow, narrow),
        "one side each": (wide, narrow),
        "2 s": (short, short),
        "joined, up to 30 s": (long, long),
    }
    cases |= {name: (made, made) for name, given in others.items() for made in [_voiceprints(given, Condition())]}
    for name, ((chosen, enrolled), (_, tested)) in cases.items():
        if (trials := Trials.among(chosen)).targets.all() or not trials.targets.any():
            row(name, "too few trials")
            continue
        found = Detection(_recognizer().speakers.score_pairs(enrolled, tested, trials.pairs), trials.targets).summary()
        row(
            name,
            f"{found['eer']:.2%}",
            *(f"{found[key]:.3f}" for key in ("cllr", "min_cllr", "actual_dcf_sre08", "min_dcf_sre08")),
            found["targets"],
        )


def languages() -> None:
    """each corpus's test clips, then the same at 8 kHz"""
    for corpus in ("commonvoice", "fleurs"):
        language_rows(corpus, clips(corpus, "test"))


def language_rows(corpus: str, tests: list[Clip]) -> None:
    for condition in (Condition(), Condition("mulaw")):
        scores = evaluate(_recognizer(), list(make_recordings(tests, condition)), ALL_CORES, "language").language
        assert scores
        figures = {name: round(value, 4) for name, value in (scores.closed_set() | scores.open_set()).items()}
        row(corpus, condition.channel, figures, scores.intervals())


def peer_languages() -> None:
    """Cavg of faster-whisper's detect_language (base, int8), over the languages that Whisper knows"""
    known = _recognizer().language_backend.languages
    for corpus in ("commonvoice", "fleurs"):
        chosen = [clip for clip in clips(corpus, "test") if clip.language in known]
        found = [ask("faster_whisper", path)[0] for path in as_wavs(chosen)]
        scores = np.log([[chances["jw" if name == "jv" else name] + 1e-30 for name in known] for chances in found])
        row(corpus, f"{cavg(scores, np.array([known.index(clip.language) for clip in chosen])):.2%}")


def prompts() -> None:
    """Asterisk's 8 kHz prompts with enough speech, under the default prior: right, called `other`, clips"""
    for folder in sorted((_ASTERISK / "sounds").glob("??_??_*")):
        answers = [
            result.language
            for path in sorted(folder.glob("*.wav"))[::5]
            if (result := _recognizer().language(path)).language
        ]
        row(
            folder.name,
            f"{answers.count(folder.name[:2]) / len(answers):.1%}",
            f"{answers.count('other') / len(answers):.1%}",
            len(answers),
        )


if __name__ == "__main__":
    main({part.__name__: part for part in (speakers, languages, peer_languages, prompts)}, __doc__)
