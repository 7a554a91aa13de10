"""The calibration of a new embedding on simulated scores, and the sample of clips that its copies are made from."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from voxllr.maths.metrics import Detection
from voxllr.tasks.speaker.calibration import SCALARS, SideInformation
from voxllr.tasks.speaker.decisions import bayes_threshold
from voxllr_training.corpora.clips import Clip
from voxllr_training.tasks.speaker.adaptation import embedding_calibration
from voxllr_training.tasks.speaker.adaptation.copies import sample_clips
from voxllr_training.tasks.speaker.calibration import ScoredTrials
from voxllr_training.tasks.speaker.trials import Trials

BACKEND = SimpleNamespace(language=None, traits="traits")
DAMAGE, NOVELTY, STRENGTH = (SideInformation._fields.index(name) for name in ("damage", "novelty", "strength"))


def simulate_trials(seed, line_count):
    """Return trials and each clip's line. Line 0 is ordinary audio; any other raises its non-target scores."""
    rng = np.random.default_rng(seed)
    keys = [
        (line, speaker, session)
        for line in range(line_count + 1)
        for speaker in range(7 if line else 40)
        for session in range(4)
    ]
    clips = [Clip(Path(), f"s{speaker}", str(session), corpus=str(line)) for line, speaker, session in keys]
    lines = np.array([line for line, _, _ in keys])
    sides = np.zeros((len(clips), SCALARS + 8), np.float32)
    sides[:, [DAMAGE, NOVELTY, STRENGTH]] = rng.normal(0, 0.3, (len(clips), 3))
    sides[:, DAMAGE] += np.where(lines, 1.5, -1)
    channels = rng.normal(size=(line_count + 1, 8))[lines] + 0.2 * rng.normal(size=(len(clips), 8))
    sides[:, SCALARS:] = channels / np.linalg.norm(channels, axis=1, keepdims=True)
    trials = Trials.among(clips)
    shifts = np.append(0, rng.uniform(0, 0.5, line_count))[lines[trials.pairs[0]]]
    scores = np.where(trials.targets, 0.6, 0.15 + shifts) + rng.normal(0, 0.11, len(trials))
    return ScoredTrials(trials, scores[None], sides), lines


def fit_on_simulation():
    scored, lines = simulate_trials(0, 20)
    return embedding_calibration.fit_embedding_calibration(BACKEND, lines, scored)


def compute_shared_false_alarm_rate(calibration):
    scored, lines = simulate_trials(1, 40)
    mask = scored.trials.within(lines > 0) & ~scored.trials.targets
    return np.mean(scored.llrs(calibration)[mask] >= bayes_threshold())


@pytest.fixture(scope="module")
def calibration():
    return fit_on_simulation()


def test_traits_of_undamaged_audio_change_no_sign(calibration, rng):
    scored, _ = simulate_trials(1, 0)
    sides = scored.sides.copy()
    sides[:, [DAMAGE, NOVELTY, STRENGTH]] = rng.permutation(sides[:, [DAMAGE, NOVELTY, STRENGTH]])
    assert np.array_equal(np.sign(replace(scored, sides=sides).llrs(calibration)), np.sign(scored.llrs(calibration)))


def test_ordinary_audio_keeps_the_eer_of_the_raw_scores(calibration):
    scored, _ = simulate_trials(1, 0)
    raw_eer = Detection(scored.scores[0], scored.trials.targets).eer
    assert Detection(scored.llrs(calibration), scored.trials.targets).eer < 1.1 * raw_eer


def test_false_alarms_on_shared_lines_are_rare_and_fall_with_their_weight(calibration, monkeypatch):
    monkeypatch.setattr(embedding_calibration, "_SHARED_CHANNEL_WEIGHT", 1.0)
    rate = compute_shared_false_alarm_rate(calibration)
    assert rate < 0.01
    assert rate <= compute_shared_false_alarm_rate(fit_on_simulation())


def build_clips(speaker_count, session_count, clip_count):
    return [
        Clip(Path(f"{speaker}-{session}-{index}"), str(speaker), str(session))
        for speaker in range(speaker_count)
        for session in range(session_count)
        for index in range(clip_count)
    ]


def test_small_data_set_is_sampled_whole():
    assert sample_clips(clips := build_clips(20, 2, 5)) == clips


def test_sample_is_spread_over_speakers_and_sessions():
    sample = sample_clips(build_clips(50, 2, 10))
    counts = Counter((clip.speaker, clip.session) for clip in sample)
    assert len(counts) == 100
    assert set(counts.values()) == {5}


def test_sample_of_speakers_with_two_clips_keeps_their_target_trials():
    assert Trials.among(sample_clips(build_clips(400, 2, 1))).targets.sum() == 200
