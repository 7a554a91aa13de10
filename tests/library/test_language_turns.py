"""Recordings of several languages, stopping early, and languages' names."""

import numpy as np
import pytest

from error_codes import raises_code
from helpers import audio, speech
from voxllr.audio import read_audio
from voxllr.tasks.language.mixture import combine_windows
from voxllr.tasks.language.sampling import spread


def fleurs(corpus, language, count=5):
    return np.concatenate([read_audio(path).samples[0] for path in sorted(corpus.glob(f"fleurs/{language}/*"))[:count]])


def test_everyones_second_choice_is_not_elected():
    windows = np.array([[8.0, 0, 0, 6], [0, 8, 0, 6], [0, 0, 8, 6]]).repeat([3, 2, 2], axis=0)
    assert windows.mean(axis=0).argmax() == 3 and combine_windows(windows, np.ones(7)).argmax() == 0


@pytest.mark.parametrize("count", [1, 2, 7, 64, 361])
def test_windows_are_sampled_once_each_and_evenly(count):
    order = spread(count)
    assert sorted(order) == list(range(count))
    assert count < 64 or np.ptp(np.bincount(np.array(order[:12]) * 3 // count)) <= 2


def test_scoring_stops_once_the_language_is_sure(recognizer):
    parts = [speech(name) for name in ("john-1", "ljspeech-1", "cori-1", "john-2", "ljspeech-2")]
    recording = audio(np.concatenate([*parts, *parts[::-1]]))
    early, whole = (recognizer.language(recording, exhaustive=exhaustive) for exhaustive in (False, True))
    assert early.language == whole.language == "en" and early.speech_seconds == whole.speech_seconds
    assert early.scored_seconds < 0.7 * whole.scored_seconds and whole.scored_seconds == whole.speech_seconds


def test_the_headline_and_the_timeline_name_what_was_spoken(recognizer, corpus):
    first, second = fleurs(corpus, "de", 2), fleurs(corpus, "tr", 4)
    recording = audio(np.concatenate([first, second]))
    found = recognizer.language(recording, timeline=True)
    assert found.language == recognizer.language(recording).language == "tr"
    assert [entry.language for entry in found.timeline] == ["de", "tr"]
    assert found.timeline[0].end - 1 < len(first) / 16000 < found.timeline[1].start + 1
    assert [item.language for item in found.spoken] == ["tr", "de"] and found.parties[0].language == "de"
    assert recognizer.language(audio(np.append(fleurs(corpus, "ru"), fleurs(corpus, "tr")))).language in ("ru", "tr")


def test_names_and_locales_stand_for_codes(recognizer):
    assert recognizer.candidates("German, de-DE, nld, pt_BR, Cantonese", open_set=False).names == (
        "de",
        "nl",
        "pt",
        "yue",
    )
    with raises_code("unknown_language", language="germanish"):
        recognizer.candidates("germanish")
