import kaldi_native_fbank as knf
import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from helpers import draw, random_gmm, speech
from voxllr.frontends.adaptive import Compensation, Rdlt
from voxllr.frontends.networks.embedding import PRESETS
from voxllr.maths import transforms
from voxllr.maths.spectral import Filterbank, cepstra
from voxllr.maths.subspace import Subspace


def kaldi(options, extractor, samples):
    options.frame_opts.dither = 0
    online = extractor(options)
    online.accept_waveform(16000, samples.tolist())
    online.input_finished()
    return np.array([online.get_frame(index) for index in range(online.num_frames_ready)])


def track(seed, count):
    return np.random.default_rng(seed).normal(size=(count, 3)).astype(np.float32)


def at(frames, index):
    return frames[np.clip(index, 0, len(frames) - 1)]


@pytest.mark.parametrize(("preset", "window", "scale"), [("wespeaker", "hamming", 32768), ("3dspeaker", "povey", 1)])
def test_each_embedding_family_gets_kaldis_filterbank(preset, window, scale, rng):
    samples = (speech()[:60000] + rng.normal(0, 1e-3, 60000)).astype(np.float32)
    options = knf.FbankOptions()
    options.mel_opts.num_bins, options.frame_opts.window_type = 80, window
    # Both sides work in float32, which leaves about three digits in the weakest bands.
    np.testing.assert_allclose(
        PRESETS[preset].log_mel(samples), kaldi(options, knf.OnlineFbank, samples * scale), atol=5e-3
    )


def test_mfcc_match_kaldi(rng):
    samples = (speech()[:20000] + rng.normal(0, 1e-3, 20000)).astype(np.float32)
    options = knf.MfccOptions()
    options.use_energy = False
    expected = kaldi(options, knf.OnlineMfcc, samples * 32768)
    np.testing.assert_allclose(cepstra(Filterbank(bands=23).log_mel(samples), 13), expected, atol=1e-2)


@given(st.integers(0, 99), st.integers(1, 40))
def test_deltas_and_shifted_deltas_match_their_definitions(seed, count):
    frames = track(seed, count)

    def slope(value, time):
        return sum(step * value(time + step) for step in range(-2, 3)) / 10

    def first(time):
        return slope(lambda index: at(frames, index), time)

    deltas = [[*frames[time], *first(time), *slope(first, time)] for time in range(count)]
    np.testing.assert_allclose(transforms.with_deltas(frames), deltas, atol=1e-5)
    blocks = [
        [at(frames, time + 3 * block + 1) - at(frames, time + 3 * block - 1) for block in range(7)]
        for time in range(count)
    ]
    np.testing.assert_allclose(
        transforms.with_shifted_deltas(frames), np.hstack([frames, np.reshape(blocks, (count, -1))])
    )


@given(st.integers(0, 99), st.integers(4, 60), st.integers(4, 30))
def test_sliding_normalisations_match_loops(seed, count, width):
    frames, size = track(seed, count), min(width, count)
    normalised, warped = transforms.normalise(frames, width), transforms.gaussianise(frames, width)
    for time, frame in enumerate(frames):
        near = frames[np.clip(time - size // 2, 0, count - size) :][:size]
        np.testing.assert_allclose(normalised[time], (frame - near.mean(0)) / near.std(0), atol=1e-3)
        np.testing.assert_allclose(warped[time], scipy.stats.norm.ppf(((near < frame).sum(0) + 0.5) / size), atol=1e-5)


def test_rasta_removes_a_fixed_channel_and_keeps_syllable_rates():
    wave = np.sin(2 * np.pi * 4 * np.arange(400) / 100)[:, None].astype(np.float32)
    np.testing.assert_allclose(transforms.rasta(wave + 7), transforms.rasta(wave), atol=1e-5)
    assert transforms.rasta(wave)[100:].std() == pytest.approx(wave.std(), rel=0.1)


def test_compensation_removes_a_planted_channel(rng):
    ubm, loadings = random_gmm(rng, spread=8), rng.normal(0, 0.4, (4, 3, 2))
    frames = draw(ubm, 4000, rng, loadings @ [1.5, -1])
    before, after = (
        np.abs(ubm.statistics(x)[:, 1:]).mean() for x in (frames, Compensation(ubm, Subspace(loadings))(frames))
    )
    assert after < before / 8


def test_rdlt_mixes_its_transforms_by_posterior(rng):
    regions, transforms_ = random_gmm(rng), rng.normal(size=(4, 4, 3))
    frames = draw(regions, 5, rng)
    expected = [
        x + sum(p * (x @ a[:3] + a[3]) for p, a in zip(shares, transforms_, strict=True))
        for x, shares in zip(frames, regions.posteriors(frames), strict=True)
    ]
    np.testing.assert_allclose(Rdlt(regions, transforms_.reshape(16, 3))(frames), expected, atol=1e-4)
