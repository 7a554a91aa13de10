"""A change of code must not move the embedded bundle's scores, nor what its voiceprints hold.

A failure here means that stored voiceprints would be scored differently under the same extractor id. Make the new
behaviour a setting of the model, whose default keeps the old one. tests/pinned/make.py is only for a retrained bundle.
"""

import json
from dataclasses import replace

import numpy as np
import pytest

from helpers import ROOT, SAMPLES
from pinned.make import measure
from voxllr.tasks.speaker.voiceprint import Voiceprint

PINNED = json.loads((ROOT / "tests/pinned/embedded.json").read_bytes())
# The networks run in int8, which processors round differently. Whisper's scores move most.
TOLERANCES = {"speech_seconds": 0.05, "speaker_llrs": 0.05, "language_log_likelihoods": 0.5}


@pytest.fixture(scope="module")
def measured(recognizer):
    return measure(recognizer)


def test_the_ids(recognizer):
    derived_again = replace(recognizer.bundle)
    assert (recognizer.bundle.id, derived_again.extractor) == (PINNED["id"], PINNED["extractor"])


@pytest.mark.parametrize("kind", TOLERANCES)
def test_the_scores_of_the_samples(measured, kind):
    assert measured[kind] == pytest.approx(PINNED[kind], abs=TOLERANCES[kind])


def test_a_saved_voiceprint_holds_what_a_new_one_would(recognizer):
    saved = Voiceprint.from_text((ROOT / "tests/pinned/john-1.voiceprint").read_text())
    [old], [new] = saved.recordings, recognizer.voiceprint(SAMPLES / "john-1.ogg").recordings
    assert old.keys() == new.keys()
    for name, values in old.items():
        assert np.linalg.norm(new[name] - values) < 0.02 * np.linalg.norm(values), name
    llr = recognizer.verify(saved, SAMPLES / "john-2.ogg").llr
    assert llr == pytest.approx(PINNED["speaker_llrs"]["john-1 john-2"], abs=0.05)
    assert recognizer.verify(saved, SAMPLES / "john-1.ogg").status == "shared_audio"
