from collections import Counter
from itertools import pairwise, product

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import helper, numpy_helper

from helpers import draw, random_gmm, speech
from voxllr.arrays import log_softmax
from voxllr.frontends.phones.lattice import BASE, best_path, decode_ngrams, expected_counts, hmm_lattice
from voxllr.frontends.phones.tokenisers import CtcTokeniser, HybridTokeniser, SphinxTokeniser, ctc_lattice
from voxllr.runtime.sessions import ASSETS
from voxllr.segmentation.windows import find_spans
from voxllr.tasks.language.ngrams import NgramVector
from voxllr.tasks.speaker.scorers.mllr import MllrTransforms, PhoneGmm, PhoneStatistics


def paths(lattice, start=0):
    """Every phone string, with its likelihood."""
    if start == len(lattice):
        yield (), 1.0
    for extra, phone in product(range(min(lattice.shape[1], len(lattice) - start)), range(lattice.shape[2])):
        for rest, weight in paths(lattice, start + extra + 1):
            yield (phone, *rest), weight * lattice[start, extra, phone]


def enumerated_counts(strings):
    counts, total = Counter(), sum(weight for _, weight in strings)
    for (string, weight), order in product(strings, range(1, 5)):
        for first in range(len(string) - order + 1):
            counts[string[first : first + order]] += weight / total
    return counts


def assert_counts(found, expected):
    ngrams = [tuple(row[row >= 0].tolist()) for row in decode_ngrams(found[:, 0].astype(int), 4)]
    table = dict(zip(ngrams, found[:, 1], strict=True))
    for ngram in {*table, *expected}:
        assert table.get(ngram, 0) == pytest.approx(expected[ngram], abs=1e-4)


@given(st.integers(0, 999), st.integers(1, 6))
def test_soft_counts_and_the_best_path_match_enumeration(seed, count):
    lattice = hmm_lattice(np.random.default_rng(seed).normal(0, 2, (count, 3, 1)), 3, 0.5)
    strings = list(paths(lattice))
    assert_counts(expected_counts(lattice, 4, floor=1e-7), enumerated_counts(strings))
    assert tuple(best_path(lattice)[0]) == max(strings, key=lambda item: item[1])[0]


def test_a_lattice_sums_over_state_paths(rng):
    emissions = rng.normal(size=(6, 2, 3))
    relative = np.exp(emissions - emissions.max(axis=(1, 2), keepdims=True))
    states = [(0, 0, 1, 2), (0, 1, 1, 2), (0, 1, 2, 2)]
    lattice = hmm_lattice(emissions, 5, 0.0)
    assert lattice[1, 3, 0] == pytest.approx(sum(relative[range(1, 5), 0, path].prod() for path in states))
    assert not lattice[:, :2].any() and not lattice[4:].any()


def test_ctc_merges_repeats_and_drops_blanks():
    frames = np.log(np.array([[1, 0, 0], [0, 1, 0], [0, 1, 0], [1, 0, 0], [0, 1, 0], [0.3, 0, 0.7]]) + 1e-12)
    expected = enumerated_counts([((0, 1, 1, 2), 0.7), ((0, 1, 1), 0.3)])
    assert_counts(expected_counts(ctc_lattice(frames, 0)[0], 4, floor=1e-6), expected)


@pytest.fixture(scope="module")
def window(recognizer):
    return find_spans(speech(), recognizer.bundle.segmenter.detector(speech()), 15)[0].cut()


def test_the_hybrid_recogniser_hears_much_of_what_pocketsphinx_does(window):
    ours, theirs = (HybridTokeniser(graph=(ASSETS / "phones.onnx").read_bytes())(window), SphinxTokeniser()(window))
    assert ours["length"][0] == pytest.approx(len(theirs["path"]), rel=0.3)
    # Chance would share about one bigram in twenty.
    assert len(set(pairwise(ours["path"])) & set(pairwise(theirs["path"]))) > len(theirs["path"]) / 4


def test_any_ctc_model_plugs_in(window, rng):
    weights = rng.normal(size=(80, 6)).astype(np.float32)
    ports = [
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, "frames", size])
        for name, size in (("x", 80), ("y", 6))
    ]
    graph = helper.make_graph(
        [helper.make_node("MatMul", ["x", "w"], ["y"])],
        "ctc",
        ports[:1],
        ports[1:],
        [numpy_helper.from_array(weights, "w")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    tokens = CtcTokeniser(graph=model.SerializeToString())(window)
    assert tokens["length"][0] == pytest.approx(len(tokens["path"]), rel=0.3) and tokens["ends"][-1] == 1


def test_ngram_vectors_use_shares_within_each_order():
    counts = np.array([[1, 3.0], [2, 1.0], [BASE + 2, 2.0], [2 * BASE + 2, 6.0]])
    vector = NgramVector(np.array([1, 3, BASE + 2]), np.array([1.0, 1, 2]), 0.5)(counts)
    np.testing.assert_allclose(vector, np.sqrt([0.75, 0, 1]) / np.sqrt(1.75), atol=1e-6)


def test_mllr_recovers_planted_transforms(rng):
    gmm = random_gmm(rng, 24, 3, spread=6)
    model = PhoneGmm(gmm, np.arange(24) + 1, np.arange(24) % 2)
    frames = draw(gmm, 30_000, rng)
    aligned = log_softmax(gmm.joint(frames)).argmax(axis=1) + 1
    planted = np.eye(3, 4) + rng.normal(0, 0.1, (3, 4))
    distorted = np.linalg.solve(planted[:, :3], (frames - planted[:, 3]).T).T.astype(np.float32)
    statistics = PhoneStatistics(model)(distorted, aligned, np.arange(1, 30_001) / 30_000)
    found = MllrTransforms(model, 1.0)(statistics).reshape(3, 3, 4)
    np.testing.assert_allclose(found, [planted, np.eye(3, 4), np.eye(3, 4)], atol=0.05)
    moved = np.pad(gmm.means, ((0, 0), (0, 1)), constant_values=1) @ planted.T
    np.testing.assert_allclose(model.mllr(np.full(24, 50.0), 50 * moved), [planted] * 2, atol=1e-3)
    np.testing.assert_allclose(
        MllrTransforms(model, 10.0)(0 * statistics).reshape(3, 3, 4), [np.eye(3, 4)] * 3, atol=1e-5
    )
