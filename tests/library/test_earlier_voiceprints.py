"""A voiceprint of an earlier release is scored with the speaker model that made it."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pytest

import voxllr
from error_codes import raises_code
from helpers import ROOT, SAMPLES, audio, call, speech
from voxllr.bundle.folder import deserialize_bundle, serialize_bundle
from voxllr.bundle.speaker_models import list_retired_extractors, load_retired_model
from voxllr.live import Stream
from voxllr.runtime.settings import RuntimeSettings
from voxllr.tasks.speaker.voiceprint import Voiceprint

RELEASED = ROOT / "tests/released/0.2.0"
RECORDED = json.loads((RELEASED / "recorded.json").read_bytes())
INT8_TOLERANCE = 0.05  # of an LLR: processors round int8 networks differently


@pytest.fixture(scope="module")
def other():
    """A recognizer with another detector and extractor than 0.2.0's."""
    return voxllr.load(ROOT / "tests/released/bundle", threads=1)


def read_voiceprint(name="john-1"):
    return Voiceprint.from_text((RELEASED / f"{name}.voiceprint").read_text())


@pytest.mark.parametrize("extractor", list_retired_extractors())
def test_a_retired_model_keeps_its_extractor_and_needs_no_download(extractor):
    description = load_retired_model(extractor, RuntimeSettings()).describe()
    assert description.extractor == extractor
    assert description.pretrained == []


@pytest.mark.parametrize("current", ["other", "recognizer"])
@pytest.mark.parametrize("name", RECORDED["voiceprints"])
def test_verification_gives_the_recorded_llrs(request, current, name):
    recognizer = request.getfixturevalue(current)
    for test, expected in RECORDED["voiceprints"][name].items():
        result = recognizer.verify(read_voiceprint(name), SAMPLES / f"{test}.ogg")
        assert result.llr == pytest.approx(expected, abs=INT8_TOLERANCE)


def test_the_result_names_the_extractor(other):
    result = other.verify(SAMPLES / "john-2.ogg", read_voiceprint())
    assert result.decision == "same"
    assert result.warning_codes == ("earlier_speaker_model",)
    assert result.warnings[0].parameters == {"extractor": RECORDED["extractor"]}


def test_a_copy_of_the_enrolled_audio_is_still_detected(other):
    assert other.verify(read_voiceprint(), SAMPLES / "john-1.ogg").status == "shared_audio"


def test_only_the_chosen_party_is_scored(other):
    recording = audio(*call("john-2", "ljspeech-2"))
    decisions = [
        other.verify(read_voiceprint(), replace(recording, party=party)).decision for party in ("1", "2", "any")
    ]
    assert decisions == ["same", "different", "same"]


def test_audio_joins_the_voiceprint_under_its_extractor(other):
    voiceprint = other.enrol([read_voiceprint(), SAMPLES / "john-2.ogg"])
    assert voiceprint.extractor == RECORDED["extractor"]
    assert len(voiceprint.recordings) == 2
    with raises_code("mixed_enrollment"):
        other.enrol([read_voiceprint(), SAMPLES / "ljspeech-2.ogg"])


def test_a_stream_verifies_against_it(other):
    stream = Stream(other, language=False, enroll=read_voiceprint(), encoding="pcm_s16le", sample_rate=16000)
    stream.feed((32767 * speech("john-2").clip(-1, 1)).astype("<i2").tobytes())
    assert stream.finish().verify.decision == "same"


def test_voiceprints_of_two_extractors_are_refused(other):
    current = other.voiceprint(SAMPLES / "john-2.ogg")
    extractors = sorted([current.extractor, RECORDED["extractor"]])
    with raises_code("extractor_mismatch", extractors=extractors):
        other.verify(read_voiceprint(), current)
    with raises_code("extractor_mismatch", extractors=extractors):
        other.enrol([read_voiceprint(), current])
    with raises_code("extractor_mismatch", extractors=extractors):
        other.embed(read_voiceprint())


def test_two_earlier_voiceprints_are_compared_by_an_engine_in_a_worker(other):
    engine = pickle.loads(pickle.dumps(other.speakers))
    llrs = engine.score_pairs([read_voiceprint()], [read_voiceprint("ljspeech-1")], np.zeros((2, 1), int))
    assert llrs[0] < -2


@pytest.mark.parametrize("extractor", ["0" * 24, "../embedded/././././././"])
def test_an_unknown_extractor_is_refused(other, extractor):
    with raises_code("unknown_extractor", extractor=extractor):
        other.verify(replace(read_voiceprint(), extractor=extractor), SAMPLES / "john-2.ogg")


def test_a_serialized_bundle_round_trips_and_damage_is_detected(other):
    content = serialize_bundle(other.bundle)
    assert deserialize_bundle(content, RuntimeSettings()).describe() == replace(other.bundle).describe()
    with raises_code("damaged_bundle"):
        deserialize_bundle(content[:-9] + b"damaged!!", RuntimeSettings())
