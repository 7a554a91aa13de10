import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

import voxllr
from error_codes import raises_code
from helpers import SAMPLES, audio, call, silence, speech
from voxllr.audio import read_audio
from voxllr.bundle.folder import EMBEDDED, read_bundle, write_bundle
from voxllr.runtime.settings import RuntimeSettings
from voxllr.tasks.language.mixture import combine_windows
from voxllr.tasks.speaker.voiceprint import Voiceprint
from voxllr_training.augmentation.nonspeech import music

NAMES = "john-1", "john-2", "ljspeech-1", "ljspeech-2", "cori-1"


@pytest.fixture(scope="module")
def prints(recognizer):
    return [recognizer.voiceprint(SAMPLES / f"{name}.ogg") for name in NAMES]


def likelihoods(result):
    return {score.language: score.log_likelihood for score in result.scores}


def test_language_scores_are_ranked_and_do_not_depend_on_the_list(recognizer):
    result = recognizer.language(audio(speech()))
    posteriors = [score.posterior for score in result.scores]
    assert result.language == "en" and len(posteriors) == 101 and {"jv", "yue", "other"} <= set(likelihoods(result))
    assert posteriors == sorted(posteriors, reverse=True) and sum(posteriors) == pytest.approx(1)
    listed = recognizer.language(audio(speech()), priors={"de": 0.7, "nl": 0.3})
    assert listed.language == "other" and likelihoods(listed)["de"] == likelihoods(result)["de"]
    assert listed.pairwise_llr("de", "nl") == result.pairwise_llr("de", "nl")


def test_a_later_tier_takes_nothing_from_the_languages_it_lacks(recognizer):
    backend = recognizer.language_backend
    values = {name: value[None] for name, value in recognizer.language_task(audio(speech())).raw_scores().items()}
    lacking = [
        place for name, place in backend.places.items() if not any(name in tier.languages for tier in backend.tiers[1:])
    ]
    np.testing.assert_allclose(
        backend.named(values)[:, lacking], replace(backend, tiers=backend.tiers[:1]).named(values)[:, lacking]
    )


def test_most_of_the_speech_decides_however_sure_one_window_is():
    assert combine_windows(np.array([[900.0, 0, 0], [0, 9, 0], [0, 9, 0]]), np.ones(3)).argmax() == 1


def test_evidence_grows_with_the_root_of_the_number_of_windows():
    def llr(seconds):
        return np.subtract(*combine_windows(np.tile([0.3, -0.3], (len(seconds), 1)), np.array(seconds, float)))

    assert llr([9]) == pytest.approx(0.6)
    assert llr([9] * 4) == pytest.approx(2 * 0.6, rel=0.06) and llr([9] * 8) == pytest.approx(2 * llr([9] * 2))
    assert llr([9] * 100) == pytest.approx(llr([9] * 8))
    assert llr([9, 0.01]) == pytest.approx(0.6, rel=0.05)


def test_opening_music_and_the_first_half_minute_do_not_decide(recognizer, formats, rng):
    both = read_audio(formats / "mp3_english_then_german.mp3").samples[0]
    timeline = recognizer.language(audio(both), timeline=True).timeline
    assert (timeline[0].language, timeline[-1].language) == ("en", "de")
    recording = np.concatenate([0.05 * music(30 * 16000, rng), both[: 10 * 16000], both[31 * 16000 :]])
    assert recognizer.language(audio(recording)).language == "de"


def test_a_timeline_covers_a_long_recording_even_if_it_repeats(recognizer):
    whole = audio(np.tile(np.concatenate([speech(name) for name in NAMES[:3]]), 3))
    assert recognizer.language(whole, timeline=True).timeline[-1].end > whole.seconds - 1
    once, looped = (recognizer.language(audio(np.tile(speech()[:50_000], count))).scores[0].llr for count in (1, 20))
    assert looped == pytest.approx(once, abs=1.5, rel=0.3)


def test_a_call_has_a_language_but_not_one_voice(recognizer):
    result = recognizer.language(audio(*call()), timeline=True)
    assert result.language == "en" and [entry.channel for entry in result.timeline] == [1, 2]
    with raises_code("channel_required"):
        recognizer.voiceprint(audio(*call()))


def test_two_voices_in_one_channel_are_not_scored(recognizer):
    result = recognizer.verify(audio(speech("cori-1")), audio(np.concatenate([speech(name) for name in NAMES[:4]])))
    assert (result.status, result.llr, result.decision) == ("multiple_speakers", 0, "inconclusive")
    assert recognizer.voiceprint(audio(np.concatenate([speech("john-1"), speech("john-2")]))).status == "ok"


def test_scores_tell_the_samples_apart_alone_and_in_any_batch(recognizer, prints):
    matrix = recognizer.score_matrix(prints, prints)
    assert min(matrix[0, 1], matrix[2, 3]) > 3 and matrix[:2, 2:].max() < 0
    alone = [[recognizer.verify(enrolled, test).llr for test in prints] for enrolled in prints]
    np.testing.assert_allclose(matrix, alone, atol=1e-3)


def test_threads_do_not_change_a_score(recognizer):
    long = audio(np.concatenate([speech(name) for name in NAMES]))
    assert voxllr.load(threads=3).language(long) == recognizer.language(long)


@pytest.mark.parametrize("other", ["john-2", "cori-1"])
def test_looping_padding_and_gain_hardly_move_an_llr(other, recognizer, prints):
    clip, enrolled = speech()[:70_001], prints[NAMES.index(other)]
    llr = recognizer.verify(enrolled, audio(clip)).llr
    for changed in (np.tile(clip, 20), np.concatenate([silence(20), clip, silence(20)]), clip / 100, 3 * clip):
        assert recognizer.verify(enrolled, audio(changed)).llr == pytest.approx(llr, abs=1.5, rel=0.3)


@pytest.mark.parametrize("seconds", [0.01, 0.3, 0.7, 1.0])
def test_one_word_never_gives_nan(seconds, recognizer, prints):
    word = audio(speech()[4000:][: round(16000 * seconds)])
    assert np.isfinite([recognizer.verify(prints[1], word).llr, *likelihoods(recognizer.language(word)).values()]).all()


def test_voiceprints_round_trip_and_a_recording_counts_once(recognizer, prints):
    merged = Voiceprint.merge([prints[0], prints[1], prints[0], recognizer.voiceprint(audio(silence(1)))])
    restored = Voiceprint.from_text(f'"{merged.to_text()}"\n')
    assert len(restored.recordings) == 2
    assert recognizer.verify(restored, prints[4]) == recognizer.verify(prints[:2], prints[4])


def test_foreign_and_damaged_voiceprints_are_never_scored(recognizer, prints):
    with raises_code("unknown_extractor", extractor="0" * 24):
        recognizer.verify(replace(prints[0], extractor="0" * 24), prints[1])
    with raises_code("damaged_voiceprint"):
        Voiceprint.from_bytes(prints[0].to_bytes()[:-1] + b"?")
    with raises_code("damaged_voiceprint"):
        recognizer.verify(replace(prints[0], recordings=({"quality": np.ones(3)},)), prints[1])


def test_the_embedded_bundle_is_small_and_survives_saving(recognizer, tmp_path):
    assert sum(file.stat().st_size for file in EMBEDDED.iterdir()) < 30e6
    write_bundle(replace(recognizer.bundle, language=None), tmp_path)
    write_bundle(replace(recognizer.bundle), tmp_path)
    assert read_bundle(tmp_path, RuntimeSettings()).describe() == recognizer.bundle.describe()
    assert {file.name for file in tmp_path.iterdir()} == {file.name for file in EMBEDDED.iterdir()}


def test_a_bundle_is_not_written_among_other_files(recognizer, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with raises_code("bundle_directory_not_empty", file_name="notes.txt"):
        write_bundle(recognizer.bundle, tmp_path)


@pytest.mark.parametrize(
    ("pattern", "change", "code"),
    [
        ("*.safetensors", lambda old: old[:-9] + b"damaged!!", "damaged_bundle"),
        ("*.safetensors", lambda old: old[:999], "damaged_bundle"),
        ("*.onnx", lambda old: old + b"?", "damaged_bundle"),
        ("bundle.json", lambda old: old[:999], "damaged_bundle"),
        ("bundle.json", lambda old: b"[]", "damaged_bundle"),
        ("bundle.json", lambda old: old.replace(b'"window_seconds": 15', b'"window_seconds": 14'), "damaged_bundle"),
        ("bundle.json", lambda old: json.dumps({**json.loads(old), "format": 99}).encode(), "bundle_too_new"),
    ],
)
def test_a_damaged_or_newer_bundle_is_refused_with_the_reason(pattern, change, code, tmp_path):
    file = next(shutil.copytree(EMBEDDED, tmp_path / "copy").glob(pattern))
    file.write_bytes(change(file.read_bytes()))
    with raises_code(code):
        voxllr.load(file.parent)
