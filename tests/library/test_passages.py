"""Fingerprints, and the search for passages that recordings share."""

from itertools import combinations, product

import numpy as np
import pytest
import scipy.signal
from hypothesis import given
from hypothesis import strategies as st

from helpers import audio, speech
from voxllr.audio import SAMPLE_RATE
from voxllr.segmentation.segmenter import Party
from voxllr.segmentation.windows import find_spans
from voxllr.tasks.speaker.passages import alignment, fingerprint, index
from voxllr.tasks.speaker.passages.cuts import plan_cuts
from voxllr.tasks.speaker.passages.fingerprint import STEP_RATE, Fingerprint, apart
from voxllr_training.augmentation.codecs import transcode
from voxllr_training.augmentation.signals import change_speed, mix

NAMES = "john-1", "john-2", "ljspeech-1", "ljspeech-2", "cori-1"
ONE = np.zeros((2, 1), np.int32)
CHANGES = {
    "nothing": lambda signal: signal,
    "gain": lambda signal: -0.02 * signal,
    "mu-law": lambda signal: transcode(signal, "pcm_mulaw", 8000),
    "mp3": lambda signal: transcode(signal, "libmp3lame", 8000, 16_000),
    "opus": lambda signal: transcode(signal, "libopus", 16_000, 8000),
    "noise": lambda signal: mix(signal, np.random.default_rng(0).normal(size=len(signal)), 10),
}


def whole(signal):
    """With every frame taken for speech."""
    return Fingerprint.of(
        Party(signal := signal.astype(np.float32), find_spans(signal, np.ones(len(signal) // 160, bool), 15))
    )


def invented(rng, steps):
    """Syllables of 200 ms, with random peaks."""
    depths = np.resize([0, 0, 0, 0, 0, 0, 0, 30, 40, 30], steps).astype(np.uint8)
    return Fingerprint(rng.integers(256, size=(2, steps), dtype=np.uint8), depths, np.ones(steps, bool))


def joined(*parts):
    return Fingerprint.from_array(np.concatenate([part.to_array() for part in parts]))


def test_spectra_are_those_of_a_plain_filter_and_transform(rng):
    samples = rng.normal(size=8000).astype(np.float32)
    taps = np.sinc((np.arange(32) - 15.5) * 0.95 / 4) * np.hamming(32)
    filtered = np.correlate(np.pad(samples, (368, 2000)), taps)
    slow = [np.abs(np.fft.rfft(filtered[320 * step :: 4][:256] * np.hanning(256))) for step in range(25)]
    np.testing.assert_allclose(fingerprint._spectra(samples, 0, 25), slow, atol=1e-3)  # float32, on values near 20
    np.testing.assert_allclose(fingerprint._spectra(samples, 9, 4), slow[9:13], atol=1e-3)


def test_peaks_lie_at_the_two_strongest_tones():
    times = np.arange(SAMPLE_RATE) / SAMPLE_RATE
    found = whole(np.sin(2 * np.pi * 733 * times) + 0.3 * np.sin(2 * np.pi * 1210 * times)).peaks[:, 5:-5]
    hertz = (312.5 + found * (500 / 256)) % 500
    np.testing.assert_allclose(hertz, np.broadcast_to([[233], [210]], hertz.shape), atol=2)


def test_distances_go_the_short_way_round():
    first, second = np.indices((256, 256))
    slow = np.minimum((first - second) % 256, (second - first) % 256)
    np.testing.assert_array_equal(apart(first.astype(np.uint8), second.astype(np.uint8)), slow)


@given(st.lists(st.integers(-5, 5), min_size=1, max_size=30))
def test_the_best_stretch_is_the_best_of_all(values):
    total, start, end = alignment._best(np.array(values, float))
    assert total == sum(values[start:end]) == max(0, *(sum(values[i:j]) for i, j in combinations(range(31), 2)))


def test_hits_are_all_pairs_of_equal_keys(rng):
    own, others = (index._Postings.joined([index._Postings(*rng.integers(9, size=(3, size)))]) for size in (20, 50))
    slow = [
        (owner, there - here, here)
        for (key, _, here), (other, owner, there) in product(zip(*own, strict=True), zip(*others, strict=True))
        if key == other
    ]
    assert sorted(map(tuple, index._hits(own, others).T)) == sorted(slow)


def test_a_fingerprint_survives_as_float32():
    made = whole(speech())
    restored = Fingerprint.from_array(made.to_array())
    for name in ("peaks", "depths", "voiced"):
        np.testing.assert_array_equal(getattr(restored, name), getattr(made, name))


@given(st.lists(st.lists(st.integers(-(10**9), 10**9), min_size=1, max_size=40), min_size=2, max_size=2))
def test_any_array_can_be_searched(arrays):
    first, second = (Fingerprint.from_array(np.array(array, np.float32)) for array in arrays)
    plan_cuts([[first], [second]], [[first]], np.array([[0, 1], [0, 0]]))


@pytest.mark.parametrize("offset", [0, 77, 160])
@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_copy_is_cut_where_it_lies(change, offset):
    passage, at = speech("cori-1")[:48_000], 32_000 + offset
    first = whole(np.concatenate([passage, speech("john-1")]))
    second = whole(CHANGES[change](np.insert(speech("ljspeech-1"), at, passage)))
    for (cut,), item, start in zip(plan_cuts([[first]], [[second]], ONE), (first, second), (0, 2), strict=True):
        inside = np.abs(np.arange(len(item)) / STEP_RATE - start - 1.5) < 1.5
        assert np.average(cut.steps[0][inside], weights=item.weights[inside]) > 0.9
        assert np.count_nonzero(cut.steps[0][~inside]) < 0.7 * STEP_RATE


def test_other_recordings_and_other_renderings_of_the_same_words_lose_nothing():
    signals = [*map(speech, NAMES), change_speed(speech(), 1.04), change_speed(speech(), 0.96)]
    for first, second in combinations(map(whole, signals), 2):
        assert plan_cuts([[first]], [[second]], ONE) == ([], [])


def test_a_hum_or_a_tone_behind_two_recordings_is_no_passage(recognizer):
    times = np.arange(len(speech("john-1")) + len(speech("john-2"))) / SAMPLE_RATE
    for sound in (scipy.signal.square(2 * np.pi * 50 * times), np.sin(2 * np.pi * 1000 * times)):
        first, second = (
            Fingerprint.of(recognizer.pipeline.parties(audio(mix(signal, sound[: len(signal)], 10)))[0])
            for signal in map(speech, NAMES[:2])
        )
        assert plan_cuts([[first]], [[second]], ONE) == ([], [])


def test_a_list_loses_what_its_pairs_would_lose_alone(rng):
    passages, held = [invented(rng, 80) for _ in range(3)], rng.random((150, 3)) < 0.3
    sides = [
        [joined(*(part for at in np.flatnonzero(row) for part in (invented(rng, 40), passages[at])), invented(rng, 60))]
        for row in held
    ]
    pairs = np.array(np.triu_indices(len(sides), 1))
    lost = {trial: cut.steps[0] for cut in plan_cuts(sides, sides, pairs)[0] for trial in cut.trials}
    assert sorted(lost) == np.flatnonzero((held[pairs[0]] & held[pairs[1]]).any(axis=1)).tolist()
    for trial in rng.choice(sorted(lost), 60):
        (alone,), _ = plan_cuts([sides[pairs[0, trial]]], [sides[pairs[1, trial]]], ONE)
        # Chance agreement beside a passage may add a piece, of 10 steps, at each of its ends.
        shared = np.count_nonzero(held[pairs[:, trial]].all(axis=0))
        assert np.count_nonzero(alone.steps[0] != lost[trial]) <= 20 * shared


def test_one_announcement_in_every_file_takes_a_few_alignments_a_file(rng, monkeypatch):
    calls, passage = [], invented(rng, 100)
    monkeypatch.setattr(index, "shared_stretches", lambda *args: calls.append(1) or alignment.shared_stretches(*args))
    copies = index.find_copies([joined(passage, invented(rng, 200)) for _ in range(200)])
    assert all(any(copy.origin == 0 for copy in found) for found in copies[1:]) and len(calls) < 5 * len(copies)
