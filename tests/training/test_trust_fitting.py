"""Calibration learns where scores mislead."""

from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.distance import mahalanobis
from scipy.special import expit

from helpers import side_rows
from voxllr.maths.metrics import Detection
from voxllr_training.augmentation.conditions import Condition
from voxllr_training.corpora.clips import Clip
from voxllr_training.data.shards import make_recordings
from voxllr_training.estimators.logistic import fit_bounded
from voxllr_training.tasks.speaker.calibration import ScoredTrials, all_terms, fit_calibration
from voxllr_training.tasks.speaker.estimators.traits import make_reference
from voxllr_training.tasks.speaker.trials import Trials

CLIPS = [Clip(Path(f"{s}-{n}"), f"s{s}", f"{s}-{n // 2}", gender="f") for s in range(60) for n in range(8)]


def test_the_bounded_fit_stops_where_a_plainly_written_cost_is_flat(rng):
    targets, doubt = rng.random(4000) < 0.3, rng.normal(size=4000)
    score = rng.normal(size=4000) * 3 + np.where(targets, 4, -4) * expit(1 - 2 * doubt)
    features, doubts = np.stack([score, np.ones(4000)]), np.stack([np.ones(4000), doubt])

    def cllr(point):
        ratios = np.exp(point[:2] @ features)
        llrs = expit(point[2:4] @ doubts) * np.log((ratios + np.exp(point[4])) / (1 + ratios * np.exp(-4)))
        return Detection(llrs, targets).cllr

    weights, trust, floor = fit_bounded(features, doubts, targets, np.ones(4000), np.array([1.0, 0]), 1e-9, (-9, 4))
    point = np.array([*weights, *trust, floor])
    assert trust[1] < -0.5
    assert min(cllr(point + sign * step) for step in 0.05 * np.eye(5) for sign in (-1, 1)) > cllr(point) - 1e-5


def test_strangers_on_a_strange_line_are_not_accepted_and_clean_pairs_still_are(rng):
    trials = Trials.among(CLIPS)
    strange = np.arange(len(CLIPS)) % 2 == 0
    trials = trials.only(trials.within(strange) | trials.within(~strange))
    on_line = trials.within(strange)
    honest = 4 * rng.normal(size=len(trials)) + np.where(trials.targets, 8, -8)
    raw = np.where(on_line, 8 + 6 * rng.normal(size=len(trials)), honest)
    scored = ScoredTrials(trials, raw[None], side_rows(len(CLIPS), damage=2 * strange, novelty=strange))
    blind, aware = (scored.llrs(fit_calibration(scored, all_terms((), None, traits))) for traits in (None, "traits"))
    assert np.abs(aware[on_line]).max() < 0.5
    clean_targets = ~on_line & trials.targets
    assert (aware[clean_targets] > 2.94).mean() > 0.8 > 0.3 > (blind[clean_targets] > 2.94).mean()


def test_a_reference_measures_mahalanobis_distance_whatever_the_length(rng):
    seconds, mixing = rng.uniform(0.7, 12, 20_000), np.eye(30) + 0.05 * rng.normal(size=(30, 30))
    textures = 3 + rng.normal(size=(20_000, 30)) @ mixing * np.sqrt(1 + 4 / seconds)[:, None]
    reference = make_reference(textures, seconds, *[np.ones(20_000, bool)] * 2)
    excess, precision = reference.excess(textures, seconds), np.linalg.inv(np.cov(textures.T))
    for chosen in (seconds < 1.5, seconds > 8):
        assert excess[chosen].mean() == pytest.approx(0, abs=0.02)
    slow = np.log([mahalanobis(texture, textures.mean(axis=0), precision) for texture in textures[:20]])
    assert np.ptp(reference.excess(textures[:20], np.full(20, 5.0)) - slow) < 0.005


def test_calibration_trials_hold_enrolments_of_several_recordings_from_other_sessions_than_the_test():
    recordings = [item for channel in ("clean", "chain") for item in make_recordings(CLIPS, Condition(channel))]
    trials = Trials.across(recordings, 20_000)
    enrolments = trials.enrolments(recordings)
    several = [(enrolments[first], recordings[second]) for first, second in trials.pairs.T if first >= len(recordings)]
    assert {len(known) for known, _ in several} == {2, 3, 4}
    assert {known[0].speaker == test.speaker for known, test in several} == {True, False}
    for known, test in several:
        assert len({(item.speaker, item.condition, item.line) for item in known}) == 1
        assert test.clip.session not in {item.clip.session for item in known}


def test_clean_enrolments_against_each_other_channel_are_a_pool_of_their_own():
    conditions = Condition(), Condition("mulaw"), Condition("room"), Condition(seconds=2)
    recordings = [item for condition in conditions for item in make_recordings(CLIPS, condition)]
    trials = Trials.across(recordings, 20_000)
    channels = np.array([known[0].condition.channel for known in trials.enrolments(recordings)])
    kinds = [set(zip(*channels[trials.pairs[:, trials.pools == pool]], strict=True)) for pool in set(trials.pools)]
    assert {("clean", "mulaw")} in kinds and {("clean", "room")} in kinds
