"""The calibration of a case's ratio on the speakers of its validation."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import scipy.optimize

from helpers import SAMPLES, page_text, run
from voxllr.audio.files import AudioFile
from voxllr.maths.metrics import Detection
from voxllr.reports.case import Case
from voxllr.reports.validation import Validation
from voxllr_training.tasks.speaker import case_calibration
from voxllr_training.tasks.speaker.case_calibration import cross_validate_llrs, fit_calibrator
from voxllr_training.tasks.speaker.evaluation import SpeakerScores
from voxllr_training.validate import calibrate_case


def draw_trials(rng, speaker_count, separation=3.0, repeat_count=2):
    """Return scores, targets and speakers. A score is 2 x + 5, where the true LLR is `separation` times x."""
    speakers = np.tile(np.indices((speaker_count, speaker_count)).reshape(2, -1), repeat_count)
    target_mask = speakers[0] == speakers[1]
    return 2 * rng.normal(np.where(target_mask, 0.5, -0.5) * separation) + 5, target_mask, speakers


def build_scores(rng, speaker_count):
    design = {"sessions": 2 * speaker_count, "recordings": 3 * speaker_count, "pairing": ""}
    return SpeakerScores(*draw_trials(rng, speaker_count), design)


def fit_reference(trials):
    """Return the calibration of (score, speaker, speaker) `trials` by a general optimizer, one trial at a time."""
    counts = Counter(frozenset(pair) for _, *pair in trials)
    n, m = (sum(len(pair) == size for pair in counts) for size in (1, 2))
    a, b = 1 / (n + 2), 1 / (m + 2)

    def compute_cost(point):
        cost = 0.0
        for score, *pair in trials:
            llr = point[0] * score + point[1]
            same, different = ((1 - a) / n, b / n) if pair[0] == pair[1] else (a / m, (1 - b) / m)
            cost += (same * np.logaddexp(0, -llr) + different * np.logaddexp(0, llr)) / counts[frozenset(pair)]
        return cost

    slope, offset = scipy.optimize.minimize(compute_cost, [0, 0]).x
    scores = [trial[0] for trial in trials]
    return lambda score: np.clip(
        slope * np.clip(score, min(scores), max(scores)) + offset, math.log(a / (1 - b)), math.log((1 - a) / b)
    )


def test_cross_validation_equals_a_refit_for_each_trial(rng):
    scores, target_mask, speakers = (array[..., :-11] for array in draw_trials(rng, 5))
    trials = list(zip(scores, *speakers, strict=True))
    expected = [
        fit_reference([other for other in trials if set(pair).isdisjoint(other[1:])])(score) for score, *pair in trials
    ]
    # The tolerance allows for the ridge penalty of `fit_binary`.
    np.testing.assert_allclose(cross_validate_llrs(scores, target_mask, speakers), expected, atol=5e-3)


@pytest.mark.parametrize("max_folds", [3, 30])
def test_other_trials_of_a_speaker_do_not_affect_their_llr(rng, monkeypatch, max_folds):
    monkeypatch.setattr(case_calibration, "MAX_FOLDS", max_folds)
    scores, target_mask, speakers = draw_trials(rng, 8)
    changed_mask = np.isin(speakers, speakers[:, 1]).any(axis=0) & (np.arange(len(scores)) != 1)
    before = cross_validate_llrs(scores, target_mask, speakers)
    after = cross_validate_llrs(scores + 3 * changed_mask, target_mask, speakers)
    assert after[1] == before[1] != 0
    assert not np.allclose(after[~changed_mask], before[~changed_mask])


def test_many_speakers_recover_the_true_llr(rng):
    pairs = np.concatenate([np.tile(np.arange(4000), (2, 1)), np.arange(8000).reshape(2, -1)], axis=1)
    target_mask = pairs[0] == pairs[1]
    calibrator = fit_calibrator(2 * rng.normal(np.where(target_mask, 1, -1)) + 5, target_mask, pairs)
    true_llrs = np.array([-3.0, 0.0, 3.0])
    # Three standard errors of the fit at these points are about 0.2.
    np.testing.assert_allclose(calibrator.compute_llrs(true_llrs + 5), true_llrs, atol=0.2)


@pytest.mark.parametrize("separation", [0.0, 1.5, 3.0, 8.0])
def test_twelve_speakers_do_not_overstate_the_evidence_on_new_trials(rng, separation):
    """A calibrated ratio has a mean of 1 on non-targets, as has its inverse on targets."""
    means = []
    for _ in range(40):
        calibrator = fit_calibrator(*draw_trials(rng, 12, separation))
        target_llrs, nontarget_llrs = (
            calibrator.compute_llrs(2 * rng.normal(sign * separation / 2, size=2000) + 5) for sign in (1, -1)
        )
        means.append([np.exp(-target_llrs).mean(), np.exp(nontarget_llrs).mean()])
    assert np.mean(means, axis=0).max() < 1.1


def test_bounds_depend_on_speakers_and_not_on_trials(rng):
    for repeat_count in 1, 20:
        calibrator = fit_calibrator(*draw_trials(rng, 12, 50, repeat_count))
        assert np.exp(calibrator.bounds) == pytest.approx([68 / 14 / 67, 13 * 68 / 14])


def test_reversed_scores_give_no_evidence(rng):
    scores, target_mask, speakers = draw_trials(rng, 12)
    assert not fit_calibrator(-scores, target_mask, speakers).compute_llrs(scores).any()


def test_shifted_scores_are_repaired(rng):
    scores = build_scores(rng, 12)
    calibration, warnings = calibrate_case(2.0, scores)
    assert Detection(scores.scores, scores.targets).cllr > 1
    assert calibration.figures["fusion"]["cllr"] < 0.45
    assert calibration.llr < 0
    assert calibration.is_reported
    assert not warnings


def test_withheld_evidence_stays_zero(rng):
    assert calibrate_case(0.0, build_scores(rng, 5))[0].llr == 0


def test_three_speakers_do_not_calibrate(rng):
    calibration, [warning] = calibrate_case(2.0, build_scores(rng, 3))
    assert calibration is None
    assert warning.code == "case_not_calibrated"


@pytest.mark.parametrize(("system_llr", "is_reported"), [(9.0, True), (0.1, False)])
def test_few_speakers_warn_and_only_weaken_the_evidence(rng, system_llr, is_reported):
    calibration, [warning] = calibrate_case(system_llr, build_scores(rng, 6))
    assert warning.code == "few_calibration_speakers"
    assert warning.parameters == {"speaker_count": 6, "minimum": 10}
    assert calibration.is_reported == is_reported


def test_report_gives_both_ratios_and_names_the_one_it_stands_on(rng, recognizer):
    known, questioned = (AudioFile(name, SAMPLES / name) for name in ("john-1.ogg", "john-2.ogg"))
    case = Case.of(recognizer, [known], questioned, recognizer.verify(known, questioned))
    scores = build_scores(rng, 12)
    calibration, _ = calibrate_case(case.result.llr, scores)
    text = page_text(case.report("script", validation=Validation({}, scores.summary(), [], [], "", calibration)))
    assert f"likelihood ratio: {calibration.llr / math.log(10):+.2f}" in text
    assert f"The system's own {case.result.llr / math.log(10):+.2f}" in text
    assert "stands on the calibrated ratio" in text


@pytest.mark.usefixtures("loaded")
def test_validation_flag_calibrates_and_states_the_limitations(tmp_path):
    rows = [
        f"{SAMPLES}/{name}.ogg,{name},{role},{segments}"
        for name in ("john-1", "ljspeech-1", "ljspeech-2", "cori-1")
        for role, segments in (("known", "0-2"), ("questioned", "2.5-4.5"))
    ]
    # Each role is its own session, so that the two parts of a file form a same-speaker trial.
    rows = [f"{row},{row.split(',')[-2]}" for row in rows]
    (tmp_path / "data.csv").write_text("\n".join(["path,speaker,role,segments,session", *rows]))
    flags = "--report", tmp_path / "case.html", "--validation", tmp_path / "data.csv"
    run("verify", SAMPLES / "john-1.ogg", SAMPLES / "john-2.ogg", *flags)
    text = page_text((tmp_path / "case.html").read_text())
    reasons = text.partition("it is the weaker of the two")[2].partition("Recordings")[0]
    assert "4 speakers are too few for a reliable calibration" in reasons
    assert "the case differs from the validation in known speech" in reasons
    assert "holds the case's own file" in reasons


@pytest.mark.parametrize("factor", [-0.5, -2.0])
def test_opposite_ratios_with_limitations_report_zero(factor, rng, recognizer):
    known, questioned = (AudioFile(name, SAMPLES / name) for name in ("john-1.ogg", "john-2.ogg"))
    case = Case.of(recognizer, [known], questioned, recognizer.verify(known, questioned))
    scores = build_scores(rng, 6)
    calibration = replace(calibrate_case(case.result.llr, scores)[0], llr=factor * case.result.llr)
    text = page_text(case.report("script", validation=Validation({}, scores.summary(), [], [], "", calibration)))
    assert "likelihood ratio: +0.00" in text
    assert "stands on neither ratio" in text
    assert "(reported)" not in text
    assert replace(calibration, limitations=[]).reported_llr == calibration.llr
