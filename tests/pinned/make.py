"""Records what the embedded bundle gives for the samples. Run it after retraining that bundle, and only then."""

import json
from pathlib import Path

import numpy as np

import voxllr
from voxllr.audio import SAMPLE_RATE, Audio, read_audio

HERE = Path(__file__).parent
SAMPLES = HERE.parents[1] / "samples"
NAMES = "john-1", "john-2", "ljspeech-1", "ljspeech-2", "cori-1"


def recordings():
    """The samples, and two of them joined, which takes several windows."""
    found = {name: read_audio(SAMPLES / f"{name}.ogg") for name in NAMES}
    joined = [found[name].samples[0] for name in ("ljspeech-1", "ljspeech-2")]
    return found | {"long": Audio.from_samples(np.concatenate([*joined, joined[0][::-1]]), SAMPLE_RATE)}


def measure(recognizer):
    given = recordings()
    voiceprints = {name: recognizer.voiceprint(audio) for name, audio in given.items()}
    languages = {name: recognizer.language(audio, languages="de,en,fr") for name, audio in given.items()}
    return {
        "speech_seconds": {name: voiceprint.speech_seconds for name, voiceprint in voiceprints.items()},
        "speaker_llrs": {
            f"{first} {second}": round(recognizer.verify(voiceprints[first], voiceprints[second]).llr, 3)
            for at, first in enumerate(given)
            for second in list(given)[at + 1 :]
        },
        "language_log_likelihoods": {
            f"{name} {score.language}": round(score.log_likelihood, 3)
            for name, result in languages.items()
            for score in result.scores
        },
    }


if __name__ == "__main__":
    embedded = voxllr.load(threads=1)
    ids = {"id": embedded.bundle.id, "extractor": embedded.bundle.extractor}
    (HERE / "embedded.json").write_text(json.dumps(ids | measure(embedded), indent=1) + "\n")
    (HERE / "john-1.voiceprint").write_text(embedded.voiceprint(SAMPLES / "john-1.ogg").to_text())
