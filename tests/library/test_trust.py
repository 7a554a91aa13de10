"""Side information, and how far the LLR is trusted."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from helpers import side_rows
from voxllr.arrays import unit_rows
from voxllr.tasks.speaker.calibration import MEASURES, Calibration, SideInformation
from voxllr.tasks.speaker.sides import describe_sides

LIMITS = np.array([[-2.0] * MEASURES, [2.0] * MEASURES])


def calibration(**trust):
    return Calibration(("one",), np.array([[1.0], [0]]), LIMITS, (-5, 8), trust or None, (1.5, 1.0) if trust else None)


@given(st.integers(0, 99))
def test_llrs_match_the_formula_trial_by_trial(seed):
    rng = np.random.default_rng(seed)
    weights, scores = rng.normal(size=(3, 3)), rng.normal(0, 3, (2, 20))
    trust = {"one": 1.0, "both-damaged": -0.7, "channel-gap": 0.5}
    model = Calibration(("one", "several", "novelty*length"), weights, LIMITS, (-5, 8), trust)
    names = "length", "several", "damage", "novelty"
    fields, channels = rng.normal(0, 1.5, (2, 20, 4)), unit_rows(rng.normal(size=(2, 20, 5)))
    rows = [side_rows(20, channels[side], **dict(zip(names, fields[side].T, strict=True))) for side in (0, 1)]
    for trial, found in enumerate(model.llrs(scores, *map(model.clip, rows))):
        length, several, damage, novelty = fields[:, trial].clip(-2, 2).T
        ratio = np.exp(np.append(scores[:, trial], 1) @ weights @ [1, several.sum(), novelty.mean() * length.mean()])
        kept = expit(1 - 0.7 * damage.min() + 0.5 * np.linalg.norm(channels[0, trial] - channels[1, trial]))
        kept *= np.exp(-4 * max(0, fields[:, trial, 2:].max() - 2))
        assert found == pytest.approx(kept * np.log((ratio + np.exp(-5)) / (1 + ratio * np.exp(-8))), abs=1e-3)


@pytest.mark.parametrize("field", ["damage", "novelty"])
@pytest.mark.parametrize("score", [-1e4, 1e4])
def test_audio_far_outside_the_calibrated_range_is_no_evidence_whatever_was_fitted(field, score):
    model = calibration(one=5.0, **{field: 3.0})
    usual, strange = (model.clip(side_rows(1, **{field: value})) for value in (0, 3.5))
    assert abs(model.llrs(np.array([[score]]), usual, usual)[0]) > 4.9
    for sides in ((strange, strange), (usual, strange), (strange, usual)):
        assert abs(model.llrs(np.array([[score]]), *sides)[0]) < 0.03


def test_audio_is_familiar_if_it_is_usual_and_would_keep_half_its_llr_at_an_ordinary_length():
    model = calibration(one=1.0, damage=-1.0, length=3.0)
    rows = side_rows(5, damage=[0.9, 1.1, 0.9, 1.1, 0], length=[-2, -2, 2, 2, 0], novelty=[0, 0, 0, 0, 1.1])
    assert list(map(model.familiar, rows)) == [True, False, True, False, False]
    assert calibration().familiar(rows[0]) is None


def test_an_enrolment_is_described_by_its_recordings_in_proportion_to_their_speech():
    def recording(seconds, narrow, snr, *traits):
        return {"quality": seconds * np.array([1, narrow, snr, 0]), "traits": np.array(traits)}

    long, short = recording(15, 0, 35, 1, 2, 3, 1, 0), recording(5, 1, 15, 5, 2, -1, 0, 1)
    side = SideInformation.of(describe_sides([[short], [long, short]], traits="traits").T)
    expected = {"length": np.log([1, 4]), "narrow": [1, 0.25], "noise": [2, 0.5], "several": np.log([1, 2])}
    expected |= {"damage": [5, 2], "novelty": [2, 2], "strength": [-1, 2], "channel": [[0, 0.9487], [1, 0.3162]]}
    for name, values in expected.items():
        np.testing.assert_allclose(getattr(side, name), values, atol=1e-4)
